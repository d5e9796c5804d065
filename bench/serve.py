#!/usr/bin/python3
"""Measures `cordon serve` through E2B's SDK, beside `docker run --rm`.

Usage, as root: tests/conformance/engines.sh bench/serve.py [CYCLES]
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from backends import bare_run, make_root
from harness import REPOSITORY, World, alternate, report, report_times, seconds, throwaway_world

CLIENTS = REPOSITORY / "build/clients"
AT_ONCE = 16


def holdings(world: World, server: int) -> list[int]:
    """After a rest. The namespaces are those of engines.sh, so all that is in them counts."""
    time.sleep(6)
    return [
        len(os.listdir(f"/proc/{server}/fd")),
        len(os.listdir(f"/proc/{server}/task")),
        len(list(Path("/proc").glob("[0-9]*"))),
        len(Path("/proc/self/mountinfo").read_text().splitlines()),
        len(list(Path("/sys/fs/cgroup").rglob("cgroup.procs"))),
        len(list((world.root / "home/.local/state/cordon").glob("s*/*/*"))),
    ]


def measure(world: World, server: int, client: "subprocess.Popen[str]", cycles: int) -> None:
    def run(count: int, clients: int) -> tuple[float, int]:
        assert client.stdin and client.stdout
        print(count, clients, file=client.stdin, flush=True)
        elapsed, errors = client.stdout.readline().split()
        return float(elapsed), int(errors)

    def one() -> float:
        elapsed, errors = run(1, 1)
        assert errors == 0
        return elapsed

    peer = bare_run("docker", make_root(world)).split()
    run(100, 1)
    times = alternate(one, lambda: seconds(peer), 30, 0.05)
    report_times("create, a command and kill", times, "docker run", 0.1)
    before = holdings(world, server)
    elapsed, errors = run(cycles, AT_ONCE)
    figures = f"{cycles} in {elapsed:.1f} s, by {AT_ONCE} clients"
    report("such cycles a second", figures, cycles / elapsed, "", 100, False)
    report("errors in them", f"of {cycles}", errors, "", 0, True)
    left = sum(max(now - then, 0) for now, then in zip(holdings(world, server), before))
    report("left after them", "descriptors, tasks, mounts, cgroups, files", left, "", 0, True)


def main() -> None:
    if not os.environ.get("CORDON_TEST_ENGINES") or not (CLIENTS / "node").exists():
        print("the server is left out: that needs root, engines.sh and scripts/need-clients.sh")
        return
    with throwaway_world() as world:
        script = shutil.copy(REPOSITORY / "bench/cycles.mjs", world.root)
        (world.root / "node_modules").symlink_to(CLIENTS / "node_modules")
        os.chdir(world.project("served"))
        command = [world.cordon, "serve", "--quiet", "--listen=127.0.0.1:0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                for _ in range(3):
                    name, value = server.stdout.readline().strip().split("=")
                    os.environ[name] = value
                node = [CLIENTS / "node/bin/node", script]
                with subprocess.Popen(node, stdin=-1, stdout=-1, text=True) as client:
                    measure(world, server.pid, client, int(sys.argv[1]) if sys.argv[1:] else 10_000)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()

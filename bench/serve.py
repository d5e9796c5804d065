#!/usr/bin/python3
"""Measures `cordon serve` through E2B's SDK, beside `docker run --rm` and the last release.

Usage, as root: tests/conformance/engines.sh bench/serve.py [--cycles N] [GROUP...]
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backends import bare_run, make_root
from harness import (
    REPOSITORY,
    World,
    alternate,
    note,
    report,
    report_times,
    seconds,
    throwaway_world,
)

CLIENTS = REPOSITORY / "build/clients"
RELEASE = REPOSITORY / "build/baselines/e987b9b"
CLIENTS_AT_ONCE = 16
MANY = 100
POOL = ("--pool", "16")
# 500 MB in 2,000 files.
PREPARE = (
    "for d in $(seq 20); do mkdir ~/$d; cd ~/$d;"
    " head -c 25000000 /dev/urandom | split -b 250000; done"
)


@dataclass(frozen=True)
class Server:
    pid: int
    state: Path
    cgroup: Path
    options: dict[str, str]
    client: "subprocess.Popen[str]"

    def ask(self, task: str, *arguments: object) -> Any:
        """Has bench/cycles.mjs do one of its tasks."""
        assert self.client.stdin and self.client.stdout
        print(json.dumps([task, self.options, *arguments]), file=self.client.stdin, flush=True)
        return json.loads(self.client.stdout.readline())

    def cpu_seconds(self) -> float:
        """Of the server, its sandboxes and their commands, once they are at rest."""

        def read() -> float:
            if (self.cgroup / "cpuacct.usage").exists():
                return int((self.cgroup / "cpuacct.usage").read_text()) / 1e9
            return int((self.cgroup / "cpu.stat").read_text().split()[1]) / 1e6

        before = -1.0
        while (now := read()) - before > 0.002:
            before = now
            time.sleep(0.15)
        return now

    def holdings(self) -> list[int]:
        """After a rest. The namespaces are those of engines.sh, so all that is in them counts."""
        time.sleep(6)
        return [
            len(os.listdir(f"/proc/{self.pid}/fd")),
            len(os.listdir(f"/proc/{self.pid}/task")),
            len(list(Path("/proc").glob("[0-9]*"))),
            len(Path("/proc/self/mountinfo").read_text().splitlines()),
            len(list(Path("/sys/fs/cgroup").rglob("cgroup.procs"))),
            len(list(self.state.glob("s*/*/*"))),
        ]


class Bench:
    def __init__(self, world: World, client: "subprocess.Popen[str]", cycles: int) -> None:
        self.world, self.client, self.cycle_count = world, client, cycles
        self.served = 0

    @contextmanager
    def serve(self, *flags: str, program: str = "") -> Iterator[Server]:
        """In a state directory and a cgroup of its own."""
        self.served += 1
        state = self.world.root / f"state-{self.served}"
        tops = [Path("/sys/fs/cgroup", name) for name in ("cpuacct", "cpu,cpuacct", "")]
        cgroup = next(top for top in tops if (top / "cgroup.procs").exists()) / state.name
        cgroup.mkdir()
        command = ["sh", "-c", 'echo $$ > "$0/cgroup.procs"; exec "$@"', str(cgroup)]
        command += [program or self.world.cordon, "serve", "--quiet", "--listen=127.0.0.1:0"]
        command += ["--max-sandboxes=200", *flags]
        environment = os.environ | {"CORDON_STATE_DIR": str(state)}
        with subprocess.Popen(command, stdout=-1, text=True, env=environment) as process:
            try:
                assert process.stdout
                values = [process.stdout.readline().strip().split("=")[1] for _ in range(3)]
                options = dict(zip(("apiUrl", "sandboxUrl", "apiKey"), values))
                yield Server(process.pid, state, cgroup, options, self.client)
            finally:
                process.terminate()

    def first(self) -> None:
        peer = bare_run("docker", make_root(self.world)).split()
        with self.serve(*POOL) as server:
            server.ask("cycles", 200, 1)
            times = alternate(lambda: float(server.ask("first")), lambda: seconds(peer), 30, 0.05)
        report_times("create and a first command", times, "docker run", 0.03)

    def cpu(self) -> None:
        count = 100
        command = login_shell_seconds()

        def own(server: Server) -> float:
            before = server.cpu_seconds()
            assert server.ask("cycles", count, 1)[1] == 0
            return (server.cpu_seconds() - before) / count - command

        release = str(self.world.root / "release/bin/cordon")
        with self.serve(*POOL) as ours, self.serve(program=release) as theirs:
            for server in (ours, theirs):
                server.ask("cycles", 300, 4)  # until old logs are being removed, as they are later
            times = alternate(lambda: own(ours), lambda: own(theirs), 5)
        report_times("Cordon's own CPU in a cycle", times, "the release", 0.5)

    def burst(self) -> None:
        node = (CLIENTS / "node").resolve()
        for name, pool in (("a pool of 100", str(MANY)), ("no pool", "0")):
            with self.serve("--ro", str(node), "--pool", pool) as server:
                server.cpu_seconds()
                times = server.ask("burst", MANY, f"{node}/bin/node -v")
            figures = f"the worst {max(times) * 1000:.0f} ms; the median"
            note(f"100 creates, node -v, {name}", figures, statistics.median(times) * 1000, "ms")

    def forks(self) -> None:
        """The first call for a parent copies its files once, and later calls use that copy."""

        def fork(parent: str, check: str) -> float:
            os.sync()
            return float(server.ask("forks", parent, MANY, check))

        samples = []
        with self.serve() as server:
            for _ in range(3):
                empty, full = (server.ask("prepare", script) for script in ("true", PREPARE))
                check = "test -s ~/20/xdv"
                samples.append((fork(empty, "true"), fork(full, check), fork(full, check)))
                for parent in (empty, full):
                    server.ask("kill", parent)
        none, first, again = (statistics.median(each) for each in zip(*samples))
        report_times("100 forks of 500 MB", (first, none), "empty", 2)
        report_times("100 more of the same parent", (again, none), "empty", 2)

    def cycles(self) -> None:
        count = self.cycle_count
        with self.serve(*POOL) as server:
            server.ask("cycles", 100, 1)
            before = server.holdings()
            elapsed, errors = server.ask("cycles", count, CLIENTS_AT_ONCE)
            left = sum(max(now - then, 0) for now, then in zip(server.holdings(), before))
        figures = f"{count} in {elapsed:.1f} s, by {CLIENTS_AT_ONCE} clients"
        report("cycles a second", figures, count / elapsed, "", 100, False)
        report("errors in them", f"of {count}", errors, "", 0, True)
        report("left after them", "descriptors, tasks, mounts, cgroups, files", left, "", 0, True)


def login_shell_seconds() -> float:
    """The CPU time of a cycle's command outside any sandbox."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, count = used(), 200
    for _ in range(count):
        seconds(["/bin/bash", "-l", "-c", "echo ran"])
    return (used() - before) / count


def main() -> None:
    groups = {each.__name__: each for each in (Bench.first, Bench.cpu, Bench.burst, Bench.forks)}
    groups["cycles"] = Bench.cycles
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=10_000)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(groups))
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(groups):
        parser.error(f"there is no group {unknown.pop()}")
    if not os.environ.get("CORDON_TEST_ENGINES") or not (CLIENTS / "node").exists():
        print("the server is left out: that needs root, engines.sh and scripts/need-clients.sh")
        return
    if not RELEASE.exists():
        print(f"the server's CPU is left out: that needs scripts/need-baseline.sh {RELEASE.name}")
        del groups["cpu"]
    with throwaway_world(extras={"release": RELEASE} if RELEASE.exists() else {}) as world:
        script = shutil.copy(REPOSITORY / "bench/cycles.mjs", world.root)
        (world.root / "node_modules").symlink_to(CLIENTS / "node_modules")
        os.chdir(world.project("served"))
        node = [CLIENTS / "node/bin/node", script]
        with subprocess.Popen(node, stdin=-1, stdout=-1, text=True) as client:
            bench = Bench(world, client, arguments.cycles)
            for name, group in groups.items():
                if name in (arguments.groups or groups):
                    group(bench)


if __name__ == "__main__":
    main()

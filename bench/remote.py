#!/usr/bin/python3
"""Measures the transfer over ssh, and Pods beside kubectl, on the servers of the tests.

Usage, as root: tests/conformance/engines.sh bench/remote.py
"""

import importlib
import json
import os
import random
import sys
from pathlib import Path
from typing import Any

from harness import (
    REPOSITORY,
    World,
    alternate,
    at_once,
    report,
    report_times,
    seconds,
    throwaway_world,
)

FILES = 10_000
AT_ONCE = 20


def remote_hosts() -> Any:
    sys.path += [str(REPOSITORY / "tests" / name) for name in ("e2e", "conformance")]
    return importlib.import_module("remote_hosts")


def source_tree(world: World) -> Path:
    """Each file is twenty lines of Cordon's own source, drawn at random."""
    lines = [line for path in (world.root / "sources").rglob("*.cc") for line in path.open()]
    project, draw = world.project("transfer", FILES), random.Random(1)
    for path in project.rglob("f*"):
        path.write_text("".join(draw.choices(lines, k=20)))
    return project


def transfer(world: World, sides: Any) -> None:
    (top := world.root / "sshd").mkdir()
    sshd = sides.Sshd(top)
    (top / "known").write_text(f"[127.0.0.1]:{sshd.port} {sshd.host_key}")
    (top / "config").write_text(
        f"Port {sshd.port}\nIdentityFile {top}/key\nUserKnownHostsFile {top}/known\n"
    )
    options = ["host=127.0.0.1", f"ssh-config={top}/config", f"folder={top}/remote"]
    flags = ["--backend=ssh", *(f"--backend-option={each}" for each in options)]

    def run() -> tuple[int, float]:
        elapsed = world.command("run", *flags, "--report", str(top / "report"), "--", "true")
        return sum(json.loads((top / "report").read_text())["transfer"].values()), elapsed

    os.chdir(source_tree(world))
    with sides.serving(sshd.command, sshd.port):
        first, first_time = run()
        with open("d0/d7/f777", "a") as file:
            file.write("// one more line\n")
        second, second_time = run()
    figures = f"{second} B in {second_time:.1f} s; first {first} B in {first_time:.1f} s"
    report("second transfer of 10,000 files", figures, 100 * second / first, "%", 1, True)


def pods(world: World, sides: Any) -> None:
    (top := world.root / "cluster").mkdir()
    cluster = sides.Cluster(top)
    os.environ["PATH"] = f"{top}:{os.environ['PATH']}"
    os.environ["KUBECONFIG"] = str(sides.CLUSTER / "tester")
    os.chdir(world.project("pods"))
    flags = ["--backend=kubernetes", "--backend-option=node-mounts=/usr", "--image", sides.TOOLS]
    with sides.serving(cluster.relay, 6443):
        world.command("create", *flags)
        try:
            listed = json.loads(cluster.kubectl("get", "pods", "-l!cordon/canary", "-ojson"))
            name = listed["items"][0]["metadata"]["name"]
            ours = [world.cordon, "exec", "--", "true"]
            peer = ["kubectl", "exec", name, "--container=sandbox", "--", "true"]
            times = alternate(lambda: seconds(ours), lambda: seconds(peer), 50, 0.02)
            report_times("exec in a live Pod", times, "kubectl exec", 0.1)
        finally:
            world.command("rm", "--force", ".")
        with at_once(world, "Pods", AT_ONCE, *flags):
            pass


def main() -> None:
    if not os.environ.get("CORDON_TEST_ENGINES"):
        print("other machines are left out: that needs root, and tests/conformance/engines.sh")
        return
    sides = remote_hosts()
    if sides.KUBERNETES.exists():
        sides.start_cluster()
    with throwaway_world() as world:
        transfer(world, sides)
        if sides.KUBERNETES.exists():
            pods(world, sides)
        else:
            print("Pods are left out: scripts/need-remote.sh has not been run")


if __name__ == "__main__":
    main()

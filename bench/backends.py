#!/usr/bin/python3
"""Times each backend beside its engine's own bare run of the same root.

Usage, as root: tests/conformance/engines.sh bench/backends.py [BACKEND...]
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness import World, alternate, report, report_times, seconds, throwaway_world

ROUNDS = 30
IMAGE = "cordon-bench"
TRUE = "/bin/true"


def quietly(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def make_root(world: World) -> Path:
    root = world.root / "bundle/rootfs"
    for name in ("usr/bin", "etc", "proc", "sys", "dev", "run", "tmp", "var/tmp"):
        (root / name).mkdir(parents=True)
    (root / "bin").symlink_to("usr/bin")
    for name in ("true", "sleep"):
        shutil.copy("/bin/busybox", root / "bin" / name)
    (root / "etc/os-release").write_text("ID=bench\n")
    world.command("image", "import", str(root), IMAGE)
    return root


def bare_run(backend: str, root: Path) -> str:
    """With no network, as Cordon's has none."""
    if backend == "docker":
        quietly("tar", "-cf", f"{root}.tar", "-C", str(root), ".")
        quietly("docker", "import", f"{root}.tar", IMAGE)
    if backend == "gvisor":
        quietly("runsc", "spec", "--bundle", str(root.parent), "--", TRUE)
    nspawn = "--quiet --register=no --keep-unit --private-network --read-only --console=pipe"
    nspawn += " --timezone=off"
    return {
        "chroot": f"chroot {root} {TRUE}",
        "namespace": f"bwrap --unshare-all --ro-bind {root} / --proc /proc --dev /dev {TRUE}",
        "landlock": TRUE,
        "nspawn": f"systemd-nspawn {nspawn} --directory {root} {TRUE}",
        "containerd": f"ctr run --rm --rootfs {root} bare {TRUE}",
        "podman": f"podman run --rm --network=none --rootfs {root} {TRUE}",
        "gvisor": f"runsc --network=none --ignore-cgroups run --bundle {root.parent} bare",
        "docker": f"docker run --rm --network=none {IMAGE} {TRUE}",
    }[backend]


def start(world: World, backend: str, root: Path) -> None:
    os.chdir(world.project(backend))
    image = [] if backend == "landlock" else ["--image", IMAGE]
    ours = [world.cordon, "run", "--quiet", "--backend", backend, *image, "--", TRUE]
    peer = bare_run(backend, root).split()
    mine, bare = alternate(lambda: seconds(ours), lambda: seconds(peer), ROUNDS, 0.05)
    figures = f"{mine * 1000:.1f} ms; {Path(peer[0]).name} {bare * 1000:.1f} ms; {mine / bare:.2f}x"
    bound = round(max(20, 0.15 * bare * 1000))
    report(f"start on {backend}, added", figures, (mine - bare) * 1000, " ms", bound, True)
    if backend == "containerd":
        # Docker and Podman load a filter of their own unasked, and this one does not.
        peer.insert(2, "--seccomp")
        mine, bare = alternate(lambda: seconds(ours), lambda: seconds(peer), ROUNDS, 0.05)
        figures = f"{mine * 1000:.1f} ms; ctr --seccomp {bare * 1000:.1f} ms"
        report("  beside its own filter, added", figures, (mine - bare) * 1000, " ms", bound, True)


def join_docker(world: World) -> None:
    world.command("create", "--backend", "docker", "--image", IMAGE)
    name = quietly(*f"docker run --detach --rm --network=none {IMAGE} sleep 600".split()).strip()
    try:
        ours, peer = [world.cordon, "exec", "--", TRUE], ["docker", "exec", name, TRUE]
        times = alternate(lambda: seconds(ours), lambda: seconds(peer), 100, 0.02)
        report_times("exec in a live Docker sandbox", times, "docker exec", 0.1)
    finally:
        quietly("docker", "rm", "--force", name)
        world.command("rm", "--force", ".")


def main() -> None:
    if not os.environ.get("CORDON_TEST_ENGINES"):
        print("the backends are left out: that needs root, and tests/conformance/engines.sh")
        return
    with throwaway_world() as world:
        os.chdir(world.project("doctor"))
        root = make_root(world)
        for each in json.loads(quietly(world.cordon, "doctor", "--json"))["backends"]:
            # machines.py and remote.py have those with a machine.
            if each["risk"] == "high" or each["name"] not in (sys.argv[1:] or [each["name"]]):
                continue
            if each["obstacle"]:
                print(f"{each['name']} is left out: {each['obstacle']}")
                continue
            start(world, each["name"], root)
            if each["name"] == "docker":
                join_docker(world)


if __name__ == "__main__":
    main()

#!/usr/bin/python3
"""Times `image build` beside `docker build` with BuildKit, and beside buildah if it is installed.

Usage, as root: tests/conformance/engines.sh bench/builds.py [small|large]
"""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

from harness import World, alternate, note, report_times, seconds, throwaway_world

BASE = "cordon-bench-base"
DOCKERFILE = f"""FROM {BASE} AS build
WORKDIR /src
COPY lock .
RUN mkdir deps && for n in $(seq 200); do cp lock deps/$n; done
COPY . .
RUN mkdir /out && find . -type f | wc -l > /out/count

FROM {BASE}
RUN echo app:x:1000:1000::/app:/bin/sh >> /etc/passwd
COPY --from=build --chown=app /out /app
COPY --chown=app . /app/src
USER app
RUN test -s /app/count
"""
# The number of files, the size of each, and the rounds.
CONTEXTS = {"small": (50, 2000, 7), "large": (10_000, 10_000, 3)}


def quietly(*command: str) -> None:
    subprocess.run(command, capture_output=True, check=True)


def make_base(world: World) -> Path:
    root = world.root / "base"
    for name in ("bin", "etc", "tmp"):
        (root / name).mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "bin")
    for name in ("sh", "mkdir", "seq", "cp", "find", "wc"):
        (root / "bin" / name).symlink_to("busybox")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    archive = world.root / "base.tar"
    quietly("tar", "-cf", str(archive), "-C", str(root), ".")
    world.command("image", "import", str(archive), BASE)
    quietly("docker", "import", str(archive), BASE)
    return archive


def measure(world: World, name: str, has_buildah: bool) -> None:
    files, size, rounds = CONTEXTS[name]
    project = world.project(name, files)
    os.chdir(project)
    for path in project.glob("*/*/*"):
        path.write_bytes(random.randbytes(size))
    (project / "lock").write_text("lock\n")
    (project / "Dockerfile").write_text(DOCKERFILE)
    ours = [world.cordon, "image", "build", "--quiet", ".", name]
    docker = ["/usr/bin/docker", "build", "--quiet", "--network=none", "-t", name, "."]

    def cold(clear: str, command: list[str]) -> float:
        quietly("sh", "-c", clear)
        os.sync()
        return seconds(command)

    def ours_cold() -> float:
        return cold(f"{world.cordon} image rm {name}; {world.cordon} gc --build-cache", ours)

    # Pruning also drops BuildKit's copy of the context.
    prune = f"/usr/bin/docker rmi {name}; /usr/bin/docker builder prune --all --force"
    times = alternate(ours_cold, lambda: cold(prune, docker), rounds)
    report_times(f"build, {name} context, cold", times, "docker build", 0.5)
    times = alternate(lambda: seconds(ours), lambda: seconds(docker), rounds)
    report_times(f"build, {name} context, cached", times, "docker build", 0.5)
    if has_buildah and name == "small":
        buildah = ["buildah", "build", "--quiet", "--isolation=chroot", "--layers", "--no-cache"]
        mine, peer = alternate(ours_cold, lambda: seconds(buildah), 3)
        note(
            "  beside buildah, cold",
            f"{mine * 1000:.0f} ms; {peer * 1000:.0f} ms",
            mine / peer,
            "x",
        )


def main() -> None:
    if not os.environ.get("CORDON_TEST_ENGINES"):
        print("the builds are left out: that needs root, and tests/conformance/engines.sh")
        return
    with throwaway_world() as world:
        os.environ["DOCKER_BUILDKIT"] = "1"
        os.chdir(world.project("start"))
        archive = make_base(world)
        has_buildah = shutil.which("buildah") is not None
        if has_buildah:
            quietly("podman", "import", str(archive), BASE)
        for name in sys.argv[1:] or CONTEXTS:
            measure(world, name, has_buildah)


if __name__ == "__main__":
    main()

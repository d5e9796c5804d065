"""What reviewing and applying staged changes cost."""

import os
import subprocess
from pathlib import Path

from harness import World, alternate, peak_mebibytes, report, report_times, seconds

TEN_CHANGES = "for n in 0 1 2 3 4 5 6 7 8 9; do echo more >> d0/d0/f$n; done"


def stage_ten_changes(world: World, project: Path, name: str) -> None:
    os.chdir(project)
    world.command("run", "--name", name, "sh", "-c", TEN_CHANGES)


def diff(world: World) -> None:
    os.chdir(world.large_project())
    # Git's status reads no blob, so none is written.
    script = """
        git init -q; git add -N .; git ls-files -z | git update-index -z --info-only --stdin
        git update-ref HEAD $(git commit-tree -m first $(git write-tree --missing-ok))
        sleep 1; git status; sync
    """
    seconds(["sh", "-ec", script])
    stage_ten_changes(world, world.large_project(), "diffed")
    times = alternate(
        lambda: world.command("diff", "diffed"), lambda: seconds(["git", "status"]), 15
    )
    report_times("diff of 10 in 100,000 files", times, "git status", 1.0)


def apply(world: World) -> None:
    """Adds files to directories that the host has, so that each is a step of the transaction."""

    def seconds_for(count: int, name: str) -> float:
        project = world.root / name
        for number in range(count // 100):
            (project / str(number)).mkdir(parents=True)
        os.chdir(project)
        code = f"for n in range({count}): open(f'{{n // 100}}/{{n}}', 'w').write(str(n))"
        world.command("run", "/usr/bin/python3", "-c", code)
        os.sync()
        return world.command("apply")

    before = seconds_for(10_000, "before")
    large = seconds_for(100_000, "applied")
    small = (before + seconds_for(10_000, "after")) / 2
    report_times("apply of 100,000 files", (large, small), "10,000", 12)


def large_file(world: World) -> None:
    os.chdir(world.project("video"))
    subprocess.run("yes | head -c 2G > big", shell=True, check=True)
    peaks = {}
    for command in ("run sh -c", "diff", "apply", "undo"):
        script = ["echo more >> big"] if command.startswith("run") else []
        arguments = [world.cordon, "--quiet", *command.split(), *script]
        peaks[command.split()[0]] = peak_mebibytes(arguments)
    figures = ", ".join(f"{name} {peak:.1f}" for name, peak in peaks.items())
    report("peak memory for a 2 GiB file", figures, max(peaks.values()), " MiB", 64, at_most=True)


BENCHMARKS = [diff, apply, large_file]

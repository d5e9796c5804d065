"""What checkpoints, merges and applies cost, with many files staged and beside git's work trees."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import World, alternate, note, peak_mebibytes, report, report_times, seconds
from tree import (
    PYTHON,
    STAGED_FILES,
    each_project,
    fresh_state,
    kibibytes,
    make_files,
    names,
    note_times,
    settle,
    small_source,
)

# For each line of input, prints the longest time in which it has not run since the last one.
TICKER = """
import select, sys, time
longest, last = 0, time.perf_counter()
while True:
    asked = select.select([sys.stdin], [], [], 0.001)[0]
    now = time.perf_counter()
    longest, last = max(longest, now - last), now
    if asked:
        if not sys.stdin.readline():
            break
        print(longest, flush=True)
        longest = 0
"""


@contextmanager
def running(world: World, name: str, *command: str) -> Iterator[subprocess.Popen[str]]:
    pipe = subprocess.PIPE
    start = [world.cordon, "exec", name, "--", *command]
    with subprocess.Popen(start, stdin=pipe, stdout=pipe, text=True, bufsize=1) as process:
        yield process


def answer(process: subprocess.Popen[str]) -> float:
    assert process.stdin and process.stdout
    process.stdin.write("\n")
    return float(process.stdout.readline())


def merge_checkpoint(world: World) -> None:
    """The sandbox runs. The pause is the longest of 11 that a process inside has felt."""
    original = world.root / next(names)
    original.mkdir()
    os.chdir(original)
    seconds(make_files(STAGED_FILES))
    with fresh_state(world, small_source(world)) as state:
        world.command("create", "--name", "full")
        world.command("exec", "full", "--", *make_files(STAGED_FILES))
        settle()
        with running(world, "full", PYTHON, "-c", TICKER) as ticker:
            pauses = []

            def checkpoint() -> float:
                world.command("exec", "full", "--", "sh", "-c", "echo more >> made/0/0")
                time.sleep(0.1)
                answer(ticker)
                elapsed = world.command("checkpoint", "full")
                pauses.append(answer(ticker) * 1000)
                return elapsed

            def link() -> float:
                return seconds(["cp", "-al", str(original), str(world.root / next(names))])

            note_times(
                f"first checkpoint, {STAGED_FILES:,} staged", (checkpoint(), link()), "cp -al"
            )
            before = kibibytes(state)
            report_times("the next, after one edit", alternate(checkpoint, link, 9), "cp -al", 0.5)
            note("the disk space that it adds", "", (kibibytes(state) - before) / 10, " KiB")
            figures = f"median {statistics.median(pauses):.1f} ms"
            report("the workload's pause", figures, max(pauses), " ms", 50, at_most=True)


def merge_apply(world: World) -> None:
    """Nothing is removed until the end, because ext4 is slow to allocate near freed inodes."""
    original = world.root / next(names)
    original.mkdir()
    os.chdir(original)
    seconds(make_files(STAGED_FILES))

    def apply() -> float:
        os.chdir(world.project(next(names)))
        world.command("run", "--", *make_files(STAGED_FILES))
        time.sleep(0.5)
        os.sync()
        return world.command("apply")

    def copy() -> float:
        os.sync()
        return seconds(["sh", "-ec", f"cp -a {original} {world.root / next(names)}; sync"])

    with fresh_state(world, original):
        report_times(
            f"apply of {STAGED_FILES:,} files", alternate(apply, copy, 5), "cp -a, sync", 1
        )


def merge_memory(world: World) -> None:
    peaks: dict[str, list[float]] = {"checkpoint .": [], "diff": [], "apply": []}
    for count in (STAGED_FILES, 10 * STAGED_FILES):
        with fresh_state(world, world.project(next(names))):
            world.command("run", "--", *make_files(count))
            for command, each in peaks.items():
                each.append(peak_mebibytes([world.cordon, "--quiet", *command.split()]))
    for command, (small, large) in peaks.items():
        figures = f"{large:.1f} MiB; a tenth of the files {small:.1f} MiB"
        name = f"memory of {command.split()[0]}, {10 * STAGED_FILES:,} files"
        report(name, figures, large / small, "x", 1.5, at_most=True)


def merge_commits(world: World) -> None:
    """Three commits reach a branch that has moved, from a sandbox or from a git work tree."""
    work = "for n in 1 2 3; do echo $n >> {0}; git add {0}; git commit -qm {0}; done"

    def move_branch() -> None:
        seconds(["sh", "-ec", "echo more >> users; git add users; git commit -qm users"])
        settle()

    for label, _ in each_project(world):
        tree = world.root / next(names)
        seconds(["git", "worktree", "add", "-q", str(tree)])

        def apply() -> float:
            world.command("run", "--", "sh", "-ec", work.format("sandboxs"))
            move_branch()
            return world.command("apply")

        def rebase(tree: Path = tree) -> float:
            seconds(["sh", "-ec", f"cd {tree}; git merge -q main; {work.format('trees')}"])
            move_branch()
            return seconds(["sh", "-ec", f"git -C {tree} rebase -q main; git merge -q {tree.name}"])

        note_times(f"3 commits replayed, {label}", alternate(apply, rebase, 5), "rebase, merge")


def merge_automatic(world: World) -> None:
    """From before a write inside until the host's file has it: the slowest of 11."""
    writer = "while read line; do echo $line > automatic; done"
    for label, _ in each_project(world):
        world.command("create", "--name", "auto", "--auto-apply")
        file = Path("automatic")
        delays = []
        with running(world, "auto", "sh", "-c", writer) as process:
            assert process.stdin
            for number in range(11):
                time.sleep(1)
                start = time.perf_counter()
                process.stdin.write(f"{number}\n")
                while not file.exists() or file.read_text() != f"{number}\n":
                    assert time.perf_counter() < start + 30, "the change was not applied"
                    time.sleep(0.002)
                delays.append((time.perf_counter() - start) * 1000)
        figures = f"median {statistics.median(delays):.0f} ms"
        report(f"--auto-apply of a save, {label}", figures, max(delays), " ms", 1000, True)
        file.unlink()


PARTS = [merge_checkpoint, merge_apply, merge_memory, merge_commits, merge_automatic]


def merge(world: World) -> None:
    for part in PARTS:
        part(world)


BENCHMARKS = [merge]

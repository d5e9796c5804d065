"""What the private tree costs beside the same work outside, in a large and in a small project."""

import itertools
import os
import select
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import World, alternate, note, report, report_times, seconds

# About 24,000 files, which take 300 MB.
LINUX_PARTS = ("arch", "fs", "kernel", "mm", "net", "sound")
PACKAGES = 1200
STAGED_FILES = 30_000
FORKS = 30
STATUS = ("git", "status")
PYTHON = "/usr/bin/python3"
PAUSE = 0.02

RENAMES = """
import os, sys, time
file, directory = sys.argv[1:]
start = time.perf_counter()
for _ in range(5000):
    for path in (file, directory):
        os.rename(path, path + ".moved")
        os.rename(path + ".moved", path)
print(time.perf_counter() - start)
"""

# Prints a file at first, and again after each inotify event that comes with other content.
WATCHER = """
import ctypes, os, select, sys
IN_CLOSE_WRITE, IN_MOVED_TO = 0x8, 0x80
libc, path, seen = ctypes.CDLL(None), sys.argv[1], None
events = libc.inotify_init()
libc.inotify_add_watch(events, os.path.dirname(path).encode(), IN_CLOSE_WRITE | IN_MOVED_TO)
while True:
    with open(path) as file:
        content = file.read()
    if content and content != seen:
        print(seen := content, flush=True)
    if 0 in select.select([0, events], [], [])[0]:
        break
    os.read(events, 65536)
"""

names = (f"n{number}" for number in itertools.count())


def output(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def settle() -> None:
    """Git and Cordon both read a file again while its time is too recent to be trusted."""
    time.sleep(1)
    seconds(STATUS)
    os.sync()


def commit_all(project: Path) -> Path:
    """The objects are packed, as in a clone."""
    os.chdir(project)
    script = """
        git init -q -b main; git config gc.auto 0; git config core.compression 1
        git add -f .; git commit -qm first; git repack -adq --window=0
    """
    seconds(["sh", "-ec", script])
    settle()
    return project


def linux_source(world: World) -> Path:
    project = world.root / "linux"
    if project.exists():
        return project
    archive = max(Path("/usr/src").glob("linux-source-*.tar.xz"), default=None)
    if not archive:
        sys.exit("Linux's source is missing; run scripts/need-packages.sh bench")
    project.mkdir()
    parts = [f"{archive.name.removesuffix('.tar.xz')}/{part}" for part in LINUX_PARTS]
    seconds(["tar", "-xf", str(archive), "-C", str(project), "--strip-components=1", *parts])
    return commit_all(project)


def small_source(world: World) -> Path:
    project = world.root / "small-repository"
    return project if project.exists() else commit_all(world.project(project.name, 100))


@contextmanager
def fresh_state(world: World, project: Path) -> Iterator[Path]:
    """Enters the project with no sandboxes and no spare trees, and frees their space afterwards."""
    os.chdir(project)
    state = world.root / f"state-{next(names)}"
    os.environ["CORDON_STATE_DIR"] = str(state)
    try:
        yield state
    finally:
        world.command("stop", "--all", "--grace", "0")
        del os.environ["CORDON_STATE_DIR"]
        seconds(["chmod", "-R", "u+rwX", str(state)])
        shutil.rmtree(state)
        os.sync()


def each_project(world: World) -> Iterator[tuple[str, int]]:
    """Enters each in turn, and gives its label and the number of rounds for a short command."""
    for label, make, rounds in (("large", linux_source, 21), ("small", small_source, 101)):
        with fresh_state(world, make(world)):
            yield label, rounds


def against_worktree(world: World, ours: Callable[[], float]) -> tuple[float, float]:
    """Nothing is removed until the end, because ext4 is slow to allocate near freed inodes."""
    worktrees = world.root / "worktrees"

    def add_worktree() -> float:
        os.sync()
        return seconds(["git", "worktree", "add", "-q", "--detach", str(worktrees / next(names))])

    def flushed() -> float:
        os.sync()
        return ours()

    times = alternate(flushed, add_worktree, 5)
    shutil.rmtree(worktrees)
    seconds(["git", "worktree", "prune"])
    return times


def first_start(world: World, *flags: str) -> float:
    """A named sandbox leaves no spare tree, so each of these copies the project."""
    return world.command("run", *flags, "--name", next(names), "--", "/bin/true")


def against_status(world: World, rounds: int, *arguments: str) -> tuple[float, float]:
    world.command(*arguments)
    settle()
    return alternate(lambda: world.command(*arguments), lambda: seconds(STATUS), rounds, PAUSE)


def note_times(name: str, times: tuple[float, float], peer: str) -> None:
    figures = f"{times[0] * 1000:.2f} ms; {peer} {times[1] * 1000:.2f} ms"
    note(name, figures, times[0] / times[1], "x")


def tree_frozen(world: World) -> None:
    for label, rounds in each_project(world):
        times = against_worktree(world, lambda: first_start(world, "--mode", "copy"))
        report_times(f"new frozen sandbox, {label}", times, "git worktree", 0.7)
        again = ("run", "--mode", "copy", "--name", "again", "--", "/bin/true")
        times = against_status(world, rounds, *again)
        report_times(f"its next start, {label}", times, "git status", 1.0)


def tree_first_start(world: World) -> None:
    with fresh_state(world, linux_source(world)):
        files = output("git", "ls-files").count("\n")
        size = kibibytes(*map(Path, LINUX_PARTS)) / 1024
        ours, peer = against_worktree(world, lambda: first_start(world))
    figures = f"{files:,} files, {size:.0f} MiB; {ours / peer:.2f}x git worktree"
    note("first start, large", figures, ours, " s")


def tree_status(world: World) -> None:
    for label, rounds in each_project(world):
        times = against_status(world, rounds, "run", "--", *STATUS)
        report_times(f"git status, {label}", times, "bare", 2.0)
        times = against_status(world, rounds, "run", "--rm", "--", *STATUS)
        report_times(f"git status with --rm, {label}", times, "bare", 2.5)
        world.command("create", "--name", "live")
        times = against_status(world, rounds, "exec", "live", "--", *STATUS)
        report_times(f"git status through exec, {label}", times, "bare", 1.15)


def tree_renames(world: World) -> None:
    """Renames one of the project's files and its directory. The loop times itself."""
    for label, _ in each_project(world):
        file = Path(output("git", "ls-files").splitlines()[-1])
        loop = (PYTHON, "-c", RENAMES, str(file), str(file.parent))
        times = alternate(
            lambda: float(output(*world.sandboxed(*loop))), lambda: float(output(*loop)), 7
        )
        report_times(f"20,000 renames, {label}", times, "bare", 1.25)
        settle()


def make_files(count: int) -> list[str]:
    """A command that makes small files beneath `made`, a hundred to a directory."""
    code = f"""
import os
for n in range({count}):
    os.makedirs(f"made/{{n // 100}}", exist_ok=True)
    open(f"made/{{n // 100}}/{{n}}", "w").write(str(n))
"""
    return [PYTHON, "-c", code]


def tree_staged(world: World) -> None:
    def start(name: str) -> Callable[[], float]:
        return lambda: world.command("run", "--name", name, "--", "/bin/true")

    for label, rounds in each_project(world):
        world.command("run", "--name", "full", "--", *make_files(STAGED_FILES))
        start("empty")()
        settle()
        times = alternate(start("full"), start("empty"), rounds, PAUSE)
        report_times(f"start, {STAGED_FILES:,} staged, {label}", times, "none", 1.5)


def kibibytes(*paths: Path) -> int:
    """Counts a file with several links once, and a reflink as a copy.

    Leaves out the state's fixed reserve, and an overlay's work directory, which cannot be read.
    """
    command = ["du", "-skc", "--exclude=reserve", "--exclude=trees/*/work", *map(str, paths)]
    return int(output(*command).splitlines()[-1].split()[0])


def tree_forks(world: World) -> None:
    with fresh_state(world, linux_source(world)) as state:
        world.command("run", "--name", "parent", "sh", "-c", "echo more >> mm/Makefile")
        parent = kibibytes(state)
        forks = []
        for name in itertools.islice(names, FORKS):
            forks.append(world.command("fork", "parent", name))
            world.command("run", "--name", name, "--", "/bin/true")
        added = kibibytes(state) - parent
        figures = f"{added / 1024:.0f} MiB more; parent {parent / 1024:.0f} MiB"
        report(f"disk space of {FORKS} forks", figures, added / parent, "x", 1.2, at_most=True)
        figures = f"the first {forks[0] * 1000:.0f} ms"
        note("a further fork, large", figures, statistics.median(forks[1:]) * 1000, " ms")

        def checkpoint() -> float:
            world.command("run", "--name", "parent", "sh", "-c", "echo more >> mm/Makefile")
            return world.command("checkpoint", "parent", next(names))

        times = against_worktree(world, checkpoint)
        note_times("checkpoint after an edit, large", times, "git worktree")


def save_delays(watcher: list[str], file: Path) -> list[float]:
    """From before each save until the watcher has printed the new content."""
    file.write_text("first")
    delays = []
    pipe = subprocess.PIPE
    with subprocess.Popen(watcher, stdin=pipe, stdout=pipe, bufsize=0) as process:
        assert process.stdout and process.stdout.readline() == b"first\n"
        for number in range(21):
            time.sleep(0.3)
            start = time.perf_counter()
            file.write_text(str(number))
            if not select.select([process.stdout], [], [], 30)[0]:
                raise RuntimeError(f"{watcher[0]} saw no event for {file}")
            delays.append(time.perf_counter() - start)
            assert process.stdout.readline() == f"{number}\n".encode()
    return delays


def tree_saves(world: World) -> None:
    """The figure is the slowest of 21 saves."""
    for label, _ in each_project(world):
        file = Path(output("git", "ls-files").splitlines()[-1]).absolute()
        watcher = [PYTHON, "-c", WATCHER, str(file)]
        inside, bare = save_delays(world.sandboxed(*watcher), file), save_delays(watcher, file)
        ours, peer = statistics.median(inside) * 1000, statistics.median(bare) * 1000
        figures = f"median {ours:.1f} ms; bare {peer:.2f} ms"
        report(f"host save to event, {label}", figures, max(inside) * 1000, " ms", 200, True)
        seconds(["git", "checkout", "-q", "."])
        settle()


def tree_shared(world: World) -> None:
    """A small project with 30,000 generated files in node_modules, which pass the limit."""
    project = world.project("with-modules", 100)
    (project / ".gitignore").write_text("node_modules\n")
    commit_all(project)
    for package in range(PACKAGES):
        directory = project / f"node_modules/p{package}/lib"
        directory.mkdir(parents=True)
        for number in range(25):
            (directory / f"{number}.js").write_text(f"exports.n = {number};\n" * 200)
    settle()
    limit = ("--copy-limit", "64M")
    with fresh_state(world, project) as state:
        first_start(world, *limit)
        assert kibibytes(state) < kibibytes(project) / 4, "node_modules was copied"
        times = alternate(lambda: first_start(world, *limit), lambda: first_start(world), 5)
        note_times("first start, shared node_modules", times, "copied")
        times = against_status(world, 51, "run", *limit, "--", *STATUS)
        note_times("git status, shared node_modules", times, "bare")


PARTS = [
    tree_frozen,
    tree_first_start,
    tree_status,
    tree_renames,
    tree_staged,
    tree_forks,
    tree_saves,
    tree_shared,
]


def tree(world: World) -> None:
    for part in PARTS:
        part(world)


BENCHMARKS = [tree]

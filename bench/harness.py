"""What the benchmarks share: a throwaway account's world, alternating timings and the table."""

import ctypes
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
UNUSED_ID = 61234
CLONE_NEWNET = 0x40000000


@dataclass(frozen=True)
class World:
    root: Path
    cordon: str

    def project(self, name: str, files: int = 10) -> Path:
        """A directory of small files, a hundred to a subdirectory."""
        project = self.root / name
        for number in range(files):
            directory = project / f"d{number // 10000}" / f"d{number // 100}"
            if number % 100 == 0:
                directory.mkdir(parents=True)
            (directory / f"f{number}").write_text(f"file {number}\n")
        return project

    def large_project(self) -> Path:
        """100,000 files, made once, and on the disk before anything is timed."""
        if not (self.root / "large").exists():
            self.project("large", 100_000)
            os.sync()
        return self.root / "large"

    def command(self, *arguments: str) -> float:
        return seconds([self.cordon, "--quiet", *arguments])

    def sandboxed(self, *command: str) -> list[str]:
        return [self.cordon, "run", "--quiet", "--", *command]


@contextmanager
def throwaway_world(
    ordinary: bool = False, extras: dict[str, Path] | None = None
) -> Iterator[World]:
    """Installs the build in a throwaway directory. With `ordinary`, root then drops its id."""
    root = Path(tempfile.mkdtemp(prefix="cordon-bench-", dir="/var/tmp"))
    for part in ("bin", "libexec"):
        shutil.copytree(REPOSITORY / "build" / part, root / "install" / part)
    shutil.copytree(REPOSITORY / "src", root / "sources")
    for name, extra in (extras or {}).items():
        shutil.copytree(extra, root / name)
    if ordinary and os.geteuid() == 0:
        if ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        for path in (root, *root.rglob("*")):
            os.chown(path, UNUSED_ID, UNUSED_ID)
        os.setgroups([])
        os.setgid(UNUSED_ID)
        os.setuid(UNUSED_ID)
    home = root / "home"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n")
    os.environ.clear()
    os.environ.update(HOME=str(home), PATH="/usr/local/bin:/usr/bin:/usr/sbin:/bin", LANG="C.UTF-8")
    try:
        yield World(root, str(root / "install/bin/cordon"))
    finally:
        os.chdir("/")
        subprocess.run(["chmod", "-R", "u+rwX", root], check=True)
        shutil.rmtree(root)


def seconds(command: Sequence[str]) -> float:
    """Wall time from the spawn to the exit, in the current directory, with no input or output."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
    program = shutil.which(command[0]) or command[0]
    environment = dict(os.environ)
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(program, [*command], environment, file_actions=quiet), 0)
    elapsed = time.perf_counter() - start
    if status != 0:
        raise RuntimeError(f"{command} failed with wait status {status}")
    return elapsed


def peak_mebibytes(command: Sequence[str]) -> float:
    """Through GNU time, because a direct child's peak would include this interpreter's."""
    timed = ["/usr/bin/time", "-f", "%M", *command]
    result = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return int(result.stderr.splitlines()[-1]) / 1024


def alternate(
    ours: Callable[[], float], peer: Callable[[], float], rounds: int, pause: float = 0
) -> tuple[float, float]:
    """The two medians. Each goes first in every other round, after one round to warm up.

    `pause` lets the kernel finish one's deferred teardown before the other is timed.
    """
    samples: tuple[list[float], list[float]] = ([], [])
    for number in range(rounds + 1):
        for side in (0, 1) if number % 2 else (1, 0):
            time.sleep(pause)
            samples[side].append((ours, peer)[side]())
    return statistics.median(samples[0][1:]), statistics.median(samples[1][1:])


def report(name: str, figures: str, value: float, unit: str, bound: float, at_most: bool) -> None:
    met = value <= bound if at_most else value >= bound
    target = f"{'<=' if at_most else '>='} {bound:g}{unit}"
    verdict = "met" if met else "MISSED"
    print(f"{name:<36} {figures:<42} {value:6.2f}{unit:<4} {target:<10} {verdict}", flush=True)


def note(name: str, figures: str, value: float, unit: str) -> None:
    """A row with no target."""
    print(f"{name:<36} {figures:<42} {value:6.2f}{unit}", flush=True)


@contextmanager
def at_once(world: World, name: str, count: int, *flags: str) -> Iterator[list[int]]:
    """Starts that many runs together, and gives their process ids once each has answered."""
    command = [world.cordon, "run", "--quiet", "--rm", *flags, "--", "cat"]
    start = time.perf_counter()
    runs = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        for _ in range(count)
    ]
    answered = 0
    for run in runs:
        assert run.stdin and run.stdout
        run.stdin.write(b"x\n")
        answered += run.stdout.readline() == b"x\n"
    elapsed = time.perf_counter() - start
    yield [run.pid for run in runs]
    for run in runs:
        run.communicate()
    good = min(answered, sum(run.returncode == 0 for run in runs))
    report(f"{name} at once", f"all answering after {elapsed:.1f} s", good, "", count, False)


def report_times(name: str, times: tuple[float, float], peer: str, bound: float) -> None:
    figures = f"{times[0] * 1000:.2f} ms; {peer} {times[1] * 1000:.2f} ms"
    report(name, figures, times[0] / times[1], "x", bound, at_most=True)

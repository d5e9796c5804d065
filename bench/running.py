"""What running inside a sandbox costs: the start, a build, a pipe and idle memory."""

import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import World, alternate, report, report_times, seconds

MIB = 1 << 20


def bubblewrap(workspace: Path, *command: str) -> list[str]:
    arguments = ["bwrap", "--unshare-all"]
    for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "etc", "opt"):
        directory = Path("/", name)
        if directory.is_symlink():
            arguments += ["--symlink", os.readlink(directory), str(directory)]
        elif directory.is_dir():
            arguments += ["--ro-bind", str(directory), str(directory)]
    arguments += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    return [*arguments, "--bind", str(workspace), str(workspace), "--", *command]


def compare_starts(world: World, name: str, workspace: Path, pause: float = 0.02) -> None:
    os.chdir(workspace)
    ours, peer = world.sandboxed("/bin/true"), bubblewrap(workspace, "/bin/true")
    times = alternate(lambda: seconds(ours), lambda: seconds(peer), 200, pause)
    report_times(name, times, "bubblewrap", 0.8)


@contextmanager
def unwritten_data(path: Path) -> Iterator[None]:
    """Keeps 500 MB dirty in the page cache, by writing it again every two seconds."""
    done = threading.Event()
    command = ["dd", "if=/dev/zero", f"of={path}", "bs=1M", "count=500", "conv=notrunc"]

    def write() -> None:
        subprocess.run([*command, "status=none"], check=True)

    def keep_dirty() -> None:
        while not done.wait(2):
            write()

    write()
    writer = threading.Thread(target=keep_dirty)
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()
        path.unlink()


def start(world: World) -> None:
    small = world.project("small")
    compare_starts(world, "start", small)
    compare_starts(world, "start, back to back", small, pause=0)
    with unwritten_data(world.root / "dirty"):
        compare_starts(world, "start, 500 MB unwritten", small)


def build(world: World) -> None:
    """Compiles part of Cordon's own source. The time inside includes the start and the summary."""
    os.chdir(world.root / "sources")
    script = "for f in policy/[su]*.cc; do g++ -std=c++20 -O1 -iquote . -c $f; done"
    command = ["sh", "-ec", script]

    def inside() -> float:
        elapsed = seconds(world.sandboxed(*command))
        world.command("discard")
        return elapsed

    def bare() -> float:
        elapsed = seconds(command)
        seconds(["sh", "-c", "rm *.o"])
        return elapsed

    report_times("C++ build", alternate(inside, bare, 15), "bare", 1.03)


def pipe(world: World) -> None:
    os.chdir(world.project("pipe"))
    size = 2048

    def through(*middle: str) -> float:
        script = f'dd if=/dev/zero bs=1M count={size} status=none | "$@" | cat >/dev/null'
        return seconds(["sh", "-c", script, "sh", *middle])

    ours, bare = alternate(lambda: through(*world.sandboxed("cat")), lambda: through("cat"), 9)
    figures = f"{size / ours:.0f} MiB/s; bare {size / bare:.0f} MiB/s"
    report("pipe throughput", figures, bare / ours, "x", 0.8, at_most=False)


def family(*pids: int) -> list[int]:
    parents = {}
    for entry in Path("/proc").glob("[0-9]*/stat"):
        try:
            parents[int(entry.parent.name)] = int(entry.read_text().rsplit(")", 1)[1].split()[1])
        except OSError:
            continue
    members = list(pids)
    for member in members:
        members += [child for child, parent in parents.items() if parent == member]
    return members


def pss_kibibytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])


def idle_mebibytes(command: list[str], own_prefix: str) -> float:
    """The PSS of the processes that `command` keeps for itself while its workload sleeps."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        time.sleep(1)
        kilobytes = 0
        for pid in family(process.pid):
            if Path(f"/proc/{pid}/comm").read_text().startswith(own_prefix):
                kilobytes += pss_kibibytes(pid)
    return kilobytes * 1024 / MIB


def memory(world: World) -> None:
    workspace = world.project("idle")
    os.chdir(workspace)
    ours = idle_mebibytes(world.sandboxed("cat"), "cordon")
    peer = idle_mebibytes(bubblewrap(workspace, "cat"), "bwrap")
    figures = f"{ours / peer:.2f}x bubblewrap's {peer:.2f} MiB"
    report("idle memory (PSS)", figures, ours, " MiB", 2, at_most=True)


BENCHMARKS = [start, build, pipe, memory]

"""What a sandbox that stays costs: a command in it, and a thousand of them at rest."""

import os
import subprocess
import time
from pathlib import Path

from harness import World, alternate, report, report_times, seconds
from running import bubblewrap, family, pss_kibibytes

SANDBOXES = 1000
REST_SECONDS = 10


def join(world: World) -> None:
    workspace = world.project("join")
    os.chdir(workspace)
    world.command("create")
    try:
        ours = [world.cordon, "exec", "--", "/bin/true"]
        peer = bubblewrap(workspace, "/bin/true")
        times = alternate(lambda: seconds(ours), lambda: seconds(peer), 200, 0.02)
        report_times("exec in a live sandbox", times, "bubblewrap", 0.5)
    finally:
        world.command("rm", "--force", ".")


def supervisors(world: World) -> list[int]:
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if entry.read_bytes().startswith(f"{world.cordon}\0".encode()):
                found.append(int(entry.parent.name))
        except OSError:
            continue
    return found


def kernel_kibibytes() -> int:
    fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    return sum(
        int(fields[name].split()[0]) for name in ("Slab", "KernelStack", "PageTables", "Percpu")
    )


def wakings(pids: list[int]) -> int:
    """A process that is never switched to uses no processor time at all."""
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)


def is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


def crowd(world: World) -> None:
    os.chdir(world.project("crowd"))
    state = world.root / "crowd-state"
    os.environ["CORDON_STATE_DIR"] = str(state)
    names = [f"s{number}" for number in range(SANDBOXES)]
    mounts = Path("/proc/self/mountinfo").read_text()
    kernel = kernel_kibibytes()
    try:
        for name in names:
            world.command("create", "--name", name)
            world.command("exec", name, "--", "/bin/true")
        time.sleep(3)
        pids = family(*supervisors(world))
        kernel = kernel_kibibytes() - kernel
        before = wakings(pids)
        time.sleep(REST_SECONDS)
        woken = wakings(pids) - before
        each = sum(map(pss_kibibytes, pids)) / 1024 / SANDBOXES
        listing = subprocess.run([world.cordon, "ls"], capture_output=True, text=True, check=True)
        running = listing.stdout.count(" running ")
        world.command("rm", *names)
    finally:
        world.command("stop", "--all", "--grace", "0")
        del os.environ["CORDON_STATE_DIR"]
    time.sleep(1)
    left = sum(map(is_alive, pids))
    left += sum(path.parent.name != "reserve" for path in state.glob("*/*"))
    left += Path("/proc/self/mountinfo").read_text() != mounts

    report("live sandboxes at once", f"{len(pids)} processes", running, "", SANDBOXES, False)
    figures = f"and {kernel / 1024 / SANDBOXES:.2f} MiB of the kernel's"
    report("memory of each (PSS)", figures, each, " MiB", 2, at_most=True)
    report("wakings at rest", f"of all, in {REST_SECONDS} s", woken, "", 0, at_most=True)
    report("left after rm", "processes, files and mounts", left, "", 0, at_most=True)


BENCHMARKS = [join, crowd]

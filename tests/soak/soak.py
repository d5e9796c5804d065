"""Mixed runs, 16 at a time, while parts of Cordon are killed and its disk fills.

Usage, as root: soak.py [RUNS [SEED]]. It moves into namespaces of its own, and has a small disk.
"""

import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

from box import REPOSITORY, UNUSED_ID, Box, cordon_cgroups
from worker import GATEWAY, GUEST, SUPERVISOR, Worker

AT_ONCE = 16
# Or the run has shown less than it claims.
MUST_HAPPEN = [f"killed: {name}" for name in (SUPERVISOR, GUEST, GATEWAY)]
MUST_HAPPEN += ["met a full disk", "changes that were confirmed", "applies"]


def holdings():
    return {
        "processes": sorted(path.read_text() for path in Path("/proc").glob("[0-9]*/comm")),
        "mounts": Path("/proc/self/mounts").read_text(),
        "cgroups": sorted(map(str, cordon_cgroups())),
        "temporary files": os.listdir("/tmp"),
    }


def accept_all(listener):
    while True:
        listener.accept()[0].close()


def fill_now_and_then(disk, is_over):
    draw = random.Random(0)
    while not is_over.wait(draw.uniform(2, 6)):
        with open(disk / "filler", "wb", buffering=0) as filler:
            os.unlink(filler.name)
            until = time.monotonic() + draw.uniform(0.2, 1.5)
            while time.monotonic() < until:
                room = os.statvfs(disk)
                try:
                    size = max(room.f_bavail * room.f_bsize // 2, 4096)
                    os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, size)
                except OSError:
                    time.sleep(0.01)


def make_boxes(top, disk):
    boxes = []
    for number in range(AT_ONCE):
        (root := top / f"user-{number}").mkdir()
        box = Box(root, top / "bin/cordon", UNUSED_ID + number if number % 4 else 0)
        box.state = box.directory(disk / root.name) / "state"
        box.env["CORDON_STATE_DIR"] = str(box.state)
        boxes.append(box)
    return boxes


def soak(top, runs, seed):
    for part in ("bin", "libexec"):
        shutil.copytree(REPOSITORY / "build" / part, top / part)
    (disk := top / "disk").mkdir()
    (top / "image").touch()
    subprocess.run(
        ["mkfs.ext4", "-q", "-m0", "-b4096", "-N65536", top / "image", "512M"], check=True
    )
    subprocess.run(["mount", "-o", "loop", top / "image", disk], check=True)
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=accept_all, args=[listener], daemon=True).start()
    boxes, before = make_boxes(top, disk), holdings()
    counts, lock, faults, is_over = Counter(), threading.Lock(), [], threading.Event()

    def count(what, amount=1):
        with lock:
            counts[what] += amount

    def work(number):
        worker = Worker(boxes[number], listener.getsockname()[1], f"{seed}/{number}", count)
        try:
            while counts["runs"] < runs and not faults:
                worker.step()
            worker.finish()
        except Exception:
            faults.append(f"user-{number}: {traceback.format_exc()}")

    filler = threading.Thread(target=fill_now_and_then, args=[disk, is_over])
    workers = [threading.Thread(target=work, args=[number]) for number in range(AT_ONCE)]
    for thread in (filler, *workers):
        thread.start()
    for thread in workers:
        thread.join()
    is_over.set()
    filler.join()

    time.sleep(3)
    print("".join(f"{amount:>7} {what}\n" for what, amount in sorted(counts.items())), end="")
    if not faults:
        faults += [f"never: {what}" for what in MUST_HAPPEN if not counts[what]]
        faults += [
            f"leaked {what}: {now}" for what, now in holdings().items() if now != before[what]
        ]
        for box in boxes:
            for part in ("applying", "undo", "logs", "containers", "sandboxes"):
                faults += [f"left: {path}" for path in box.state.glob(f"{part}/*")]
    return faults


def main():
    if os.geteuid() != 0:
        sys.exit("the soak test needs root, for its namespaces and its disk")
    if "CORDON_SOAK_TOP" not in os.environ:
        with tempfile.TemporaryDirectory(prefix="cordon-soak-", dir="/var/tmp") as top:
            os.chmod(top, 0o755)
            # The shell is process 1, and reaps the orphans.
            setup = 'ip link set lo up; mount -t tmpfs none /tmp; "$@"; exit'
            command = [
                "unshare",
                "--net",
                "--pid",
                "--kill-child",
                "--mount-proc",
                "sh",
                "-ec",
                setup,
            ]
            command += ["sh", sys.executable, *sys.argv]
            sys.exit(subprocess.run(command, env=os.environ | {"CORDON_SOAK_TOP": top}).returncode)
    os.umask(0o022)
    runs = int(sys.argv[1]) if sys.argv[1:] else 10_000
    seed = sys.argv[2] if sys.argv[2:] else str(random.randrange(1 << 32))
    print(f"soak: {runs} runs from the seed {seed}", flush=True)
    faults = soak(Path(os.environ["CORDON_SOAK_TOP"]), runs, seed)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()

"""Gives the test's users subordinate ids."""

import contextlib
import subprocess
from pathlib import Path

from box import UNUSED_ID

FIRST = 1_910_000_000


def lend(first):
    for name in ("subuid", "subgid"):
        lines = [f"{who}:{first}:65536\n" for who in ("root", "tester") if first]
        Path("/etc", name).write_text("".join(lines))


@contextlib.contextmanager
def lent_ids(internet, box):
    """The tables are in a layer over /etc that only this process's mounts have."""
    upper, work = box.root / "etc-upper", box.root / "etc-work"
    (upper / "cordon").mkdir(parents=True)
    work.mkdir()
    (upper / "resolv.conf").write_text((internet.directory / "resolv.conf").read_text())
    options = f"lowerdir=/etc,upperdir={upper},workdir={work}"
    subprocess.run(["mount", "-t", "overlay", "-o", options, "none", "/etc"], check=True)
    with open("/etc/passwd", "a") as accounts:
        accounts.write(f"tester:x:{UNUSED_ID}:{UNUSED_ID}::/nonexistent:/bin/sh\n")
    lend(FIRST)
    try:
        yield
    finally:
        box.cordon("stop", "--all", "--grace", "0")
        subprocess.run(["umount", "-l", "/etc"], check=True)

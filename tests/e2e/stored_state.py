#!/usr/bin/python3
"""Archives of a home directory with a project and a state directory, as a release wrote them.

To make one, run as root: stored_state.py PATH/TO/bin/cordon tests/e2e/stored/format-N.tar.xz
Never make an archive again with a later build: it stands for what users have on their disks.

Records hold absolute paths and the log is hash-chained, so an archive is made and used at /mnt, in
a private mount namespace. Only what no archive can restore is replaced when it is unpacked: the
boot id, and each file's inode number and change time where a baseline has them.
"""

import ctypes
import io
import os
import shutil
import stat
import struct
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

from box import UNUSED_ID, Box, wait_until
from serving import serve

ROOT = Path("/mnt")
BOOT = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
ARCHIVED_BOOT = b"00000000-0000-0000-0000-000000000000"
# The image has only links to this program, which keeps the archive small.
BUSYBOX = ROOT / "outside/busybox"
SHOW_BUSYBOX = ("--ro", BUSYBOX)
CHANGES = """
    echo box >> a.txt; rm gone.txt; rm -r src; mkdir src; echo new > src/new.txt; ln -s a.txt link
    echo note > ~/note
"""


@contextmanager
def box_at_root(directory, program, uid):
    """The caller must have a mount namespace of its own."""
    subprocess.run(["mount", "--bind", directory, ROOT], check=True)
    try:
        box = Box(ROOT, program, uid)
        box.write(BUSYBOX, Path("/bin/busybox").read_bytes(), 0o755)
        yield box
    finally:
        subprocess.run(["umount", "-l", ROOT], check=True)


def populate(box):
    for name in ("gone.txt", "applied.txt", "untouched.txt", "secret.txt"):
        box.write(name, "old\n")
    box.host("git init -q --template= -b main; git add -A; git commit -qm first").ok()
    box.run("echo applied > applied.txt; echo added > added.txt", "--name", "applied").ok()
    box.cordon("apply", "applied").ok()

    for name, mode in (("overlay", "staged"), ("copy", "copy")):
        flags = ("--name", name, "--mode", mode, "--hide", "secret.txt")
        box.run("echo early > early.txt", *flags).ok()
        box.cordon("checkpoint", name, "early").ok()
        box.run(CHANGES + "git commit -qm second a.txt", *flags).ok()
    box.run("echo moved > moved.txt", "--name", "moved", "--timeout", "1h").ok()
    box.cordon("move", "moved", "--backend", "chroot").ok()

    box.write(box.outside / "image/etc/os-release", "ID=stored\n")
    box.link(box.outside / "image/bin/sh", BUSYBOX)
    box.cordon("image", "import", box.outside / "image", "tiny").ok()
    box.run("echo layer > /etc/layer", "--name", "imaged", "--image", "tiny", *SHOW_BUSYBOX).ok()
    box.cordon("fork", "imaged", "forked").ok()

    with serve(box, "--name", "api") as server:
        sandbox = server.create(metadata={"owner": "ada"}, envVars={"GREETING": "hello"})
        server.run(sandbox, f"echo served > {box.project}/served.txt")
        path = f"/sandboxes/{sandbox['sandboxID']}/pause"
        assert server.ask("POST", path, {"memory": False})[0] == 204
    wait_until(lambda: all(each["flushed"] for each in box.listed().values()))

    # Last, because any later command would settle it.
    flags = ("--name", "killed", "--hide", "secret.txt")
    with box.live("echo killed > killed.txt", ":", *flags, status=-9) as run:
        run.kill()


def stamp_of(status):
    """The end of a stamp in a baseline."""
    return struct.pack("<Qqq", status.st_ino, status.st_mtime_ns, status.st_ctime_ns)


def pack(home, archive):
    with tarfile.open(archive, "w:xz", format=tarfile.PAX_FORMAT) as output:
        for path in sorted(home.rglob("*")):
            status = path.lstat()
            if stat.S_ISSOCK(status.st_mode):
                continue
            entry = output.gettarinfo(path, str(path.relative_to(home)))
            entry.pax_headers = {"CORDON.stamp": stamp_of(status).hex()}
            for name in os.listxattr(path, follow_symlinks=False):
                entry.pax_headers[f"CORDON.xattr.{name}"] = os.getxattr(path, name).hex()
            content = path.read_bytes().replace(BOOT, ARCHIVED_BOOT) if entry.isreg() else b""
            output.addfile(entry, io.BytesIO(content))


def unpack(archive, box):
    shutil.rmtree(box.home)
    box.directory(box.home)
    stamps = {}
    with tarfile.open(fileobj=io.BytesIO(archive)) as source:
        for entry in source:
            path = box.home / entry.name
            if entry.isdir():
                path.mkdir()
            elif entry.issym():
                path.symlink_to(entry.linkname)
            elif entry.isreg():
                path.write_bytes(source.extractfile(entry).read().replace(ARCHIVED_BOOT, BOOT))
            else:
                # A whiteout, or a hard link to one: overlayfs shares one inode among them.
                os.mknod(path, stat.S_IFCHR, 0)
            for key, value in entry.pax_headers.items():
                if key.startswith("CORDON.xattr."):
                    os.setxattr(path, key.removeprefix("CORDON.xattr."), bytes.fromhex(value))
            box.own(path)
            if not entry.issym():
                path.chmod(entry.mode)
            stamp = bytes.fromhex(entry.pax_headers["CORDON.stamp"])
            modified = struct.unpack("<Qqq", stamp)[1]
            os.utime(path, ns=(modified, modified), follow_symlinks=False)
            stamps[stamp] = stamp_of(path.lstat())
    for baseline in box.state.glob("sandboxes/**/baseline"):
        content = baseline.read_bytes()
        for then, now in stamps.items():
            content = content.replace(then, now)
        baseline.write_bytes(content)


def main(program, archive):
    new_mounts, new_network = 0x20000, 0x40000000
    assert ctypes.CDLL(None).unshare(new_mounts | new_network) == 0
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        os.chmod(directory, 0o755)
        with box_at_root(directory, Path(program).resolve(), UNUSED_ID) as box:
            populate(box)
            pack(box.home, archive)


if __name__ == "__main__":
    main(*sys.argv[1:])

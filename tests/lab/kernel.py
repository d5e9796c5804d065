"""Fetches Debian's stock kernel and unpacks it into a cache, without installing it."""

import fcntl
import lzma
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

BUSYBOX = Path("/bin/busybox")
XZ_MAGIC = b"\xfd7zXZ\x00"


class LabError(Exception):
    """The harness failed, as opposed to the command that it was given."""


def call(*command: str | Path, cwd: Path | None = None, stdin: bytes = b"") -> bytes:
    try:
        done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True)
    except FileNotFoundError:
        raise LabError(f"{command[0]} is missing; install what packages.txt lists") from None
    if done.returncode != 0:
        raise LabError(f"{' '.join(map(str, command))} failed: {done.stderr.decode().strip()}")
    return done.stdout


def fetch(cache: Path) -> Path:
    """Returns a folder that holds vmlinux, lib/modules and a busybox to load them with."""
    cache.mkdir(parents=True, exist_ok=True)
    (cache / ".gitignore").write_text("*\n")
    package = _current_package()
    kernel = cache / package
    with open(cache / "kernel.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kernel.exists():
            with tempfile.TemporaryDirectory(dir=cache) as staging:
                _unpack(package, Path(staging)).rename(kernel)
    return kernel


def load_order(kernel: Path, names: list[str]) -> list[Path]:
    """Returns the files of the named modules, each after those that it depends on."""
    (index,) = kernel.glob("lib/modules/*/modules.dep")
    chains = {}
    for line in index.read_text().splitlines():
        chain = [index.parent / path for path in line.replace(":", "").split()]
        chains[chain[0].name.partition(".")[0]] = chain

    def after_dependencies(name: str) -> list[Path]:
        module, *needed = chains[name]
        earlier = [after_dependencies(path.name.partition(".")[0]) for path in needed]
        return [*sum(earlier, []), module]

    return list(dict.fromkeys(path for name in names for path in after_dependencies(name)))


def _current_package() -> str:
    listing = call("env", "LC_ALL=C", "apt-cache", "depends", "linux-image-amd64").decode()
    match = re.search(r"Depends: (linux-image-\S+)", listing)
    if not match:
        raise LabError("apt does not know linux-image-amd64; run apt-get update")
    return match[1]


def _unpack(package: str, staging: Path) -> Path:
    tree = staging / "tree"
    call("apt-get", "download", package, cwd=staging)
    call("dpkg", "-x", next(staging.glob("*.deb")), tree)
    release = package.removeprefix("linux-image-")
    # Under emulation a kernel takes seconds to decompress itself; QEMU can boot the bare ELF.
    image = (tree / "boot" / f"vmlinuz-{release}").read_bytes()
    start = image.index(XZ_MAGIC)
    (tree / "vmlinux").write_bytes(lzma.LZMADecompressor().decompress(image[start:]))
    call(BUSYBOX, "depmod", "-b", tree, release)
    (tree / "bin").mkdir()
    shutil.copy(BUSYBOX, tree / "bin")
    return tree

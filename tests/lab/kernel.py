"""Readies Debian's stock kernel for the lab, as the vm backend does, but with all its modules."""

import fcntl
import shutil
import subprocess
import tempfile
from pathlib import Path

BUSYBOX = Path("/bin/busybox")
REPOSITORY = Path(__file__).resolve().parents[2]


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


def fetch() -> Path:
    """Returns a directory that holds vmlinux, lib/modules and a busybox to load them with."""
    tree = REPOSITORY / "build/kernel/whole"
    with open(REPOSITORY / "build/kernel.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        call(REPOSITORY / "scripts/need-kernel.sh")
        if not (tree / "vmlinux").exists():
            _complete(tree)
    return tree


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


def _complete(tree: Path) -> None:
    (image,) = tree.glob("boot/vmlinuz-*")
    call(BUSYBOX, "depmod", "-b", tree, image.name.removeprefix("vmlinuz-"))
    (tree / "bin").mkdir(exist_ok=True)
    shutil.copy(BUSYBOX, tree / "bin")
    with tempfile.TemporaryDirectory(dir=tree) as draft:
        call(REPOSITORY / "build/libexec/cordon/cordon-vm-pack", "kernel", image, draft)
        Path(draft, "kernel").rename(tree / "vmlinux")

#!/usr/bin/python3
"""Runs commands on Debian 12's stock kernel, under real systemd, in a throwaway QEMU guest.

The guest sees the host's /usr, /etc, /opt and this repository read-only. The rest of its tree is
an empty ext4 disk, and it has no network device. It caches what it reads from the host, so build
before booting.

    with Vm() as vm:
        vm.run(["touch", "/tmp/decoy"])
        assert vm.run(["rm", "-f", "/tmp/decoy"], user=True).status == 1
"""

import argparse
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NoReturn, Self

import kernel
from kernel import REPOSITORY, LabError, call

HERE = Path(__file__).resolve().parent
CACHE = REPOSITORY / "build" / "lab"
USER = "tester"

DEFAULT_TIMEOUT = 600.0
MEMORY_MIB = 2048
DISK_BYTES = 8 << 30
TIMED_OUT = 124
HARNESS_FAILED = 125

# ext4 asks for crc32c at mount time, so modules.dep does not list it.
BOOT_MODULES = "virtio_pci virtio_blk virtio_console 9pnet_virtio 9p crc32c_generic ext4 overlay"
KERNEL_ARGUMENTS = (
    "console=ttyS0 quiet panic=-1 systemd.unified_cgroup_hierarchy=1"
    # These only cost time under emulation, and the timer check can fail on a busy host.
    " mitigations=off cryptomgr.notests no_timer_check tsc=reliable"
)


class LabTimeout(LabError):
    """The guest reached its time limit and was ended."""


@dataclass(frozen=True)
class Result:
    status: int  # As in a shell: 128 + N after signal N.
    output: str  # Standard output and standard error, interleaved.


class Vm:
    """One boot, which lasts for the `with` block but never longer than `timeout` seconds."""

    def __init__(self, *, timeout: float = DEFAULT_TIMEOUT, cpus: int = 1) -> None:
        if timeout <= 0:
            raise LabError("the timeout must be positive")
        self._timeout = timeout
        self._cpus = cpus

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._boot(stack)
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(
        self, command: Sequence[str], *, user: bool = False, echo: IO[bytes] | None = None
    ) -> Result:
        """Runs `command` in the repository root, copying its output to `echo` as it arrives."""
        try:
            self._channel.sendall(json.dumps(_guest_command(command, user)).encode() + b"\n")
        except ConnectionError:
            self._report_end()
        output = bytearray()
        while True:
            kind, number = self._receive_header()
            if kind == b"exit":
                return Result(number, output.decode(errors="replace"))
            chunk = self._replies.read(number)
            output += chunk
            if echo:
                echo.write(chunk)
                echo.flush()

    def _boot(self, stack: contextlib.ExitStack) -> None:
        tree = kernel.fetch()
        CACHE.mkdir(exist_ok=True)
        # Files without names leave nothing behind, however this process ends.
        disk, initramfs, self._console = (
            stack.enter_context(tempfile.TemporaryFile(dir=CACHE)) for _ in range(3)
        )
        _format(disk)
        _write_initramfs(initramfs, tree)
        self._channel, guest_end = socket.socketpair()
        with guest_end:
            qemu = _qemu_command(tree, _path(initramfs), _path(disk), guest_end, self._cpus)
            self._deadline = time.monotonic() + self._timeout
            # timeout(1) still ends the guest if this process is killed.
            self._qemu = subprocess.Popen(
                ["timeout", "--kill-after=5", str(self._timeout), *qemu],
                stdin=subprocess.DEVNULL,
                stdout=self._console,
                stderr=self._console,
                pass_fds=[guest_end.fileno()],
            )
        stack.callback(self._await_power_off)
        stack.enter_context(self._channel)
        self._replies = stack.enter_context(self._channel.makefile("rb"))
        self._receive_header()

    def _receive_header(self) -> tuple[bytes, int]:
        try:
            line = self._replies.readline()
        except ConnectionError:
            self._report_end()
        if not line.endswith(b"\n"):
            self._report_end()
        kind, number = line.split()
        return kind, int(number)

    def _report_end(self) -> NoReturn:
        timed_out = time.monotonic() >= self._deadline
        self._await_power_off()
        console = _path(self._console).read_text(errors="replace").splitlines()
        tail = "\n".join(["Its console ends with:", *console[-40:]])
        if timed_out:
            raise LabTimeout(f"the guest reached its limit of {self._timeout:g} s. {tail}")
        raise LabError(f"the guest stopped early. {tail}")

    def _await_power_off(self) -> None:
        try:
            self._qemu.wait(timeout=3)
        except subprocess.TimeoutExpired:
            self._qemu.terminate()
            self._qemu.wait()


def _path(file: IO[bytes]) -> Path:
    return Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")


def _format(disk: IO[bytes]) -> None:
    disk.truncate(DISK_BYTES)
    call("/usr/sbin/mkfs.ext4", "-q", "-E", "lazy_itable_init,lazy_journal_init", _path(disk))


def _write_initramfs(archive: IO[bytes], tree: Path) -> None:
    with tempfile.TemporaryDirectory() as staging:
        root = Path(staging)
        shutil.copytree(tree / "bin", root / "bin")
        shutil.copy(HERE / "agent.py", root)
        shutil.copy(HERE / "init.sh", root / "init")
        (root / "init").chmod(0o755)
        (root / "repository").write_text(str(REPOSITORY))
        (root / "user").write_text(USER)
        (root / "modules").mkdir()
        for position, module in enumerate(kernel.load_order(tree, BOOT_MODULES.split())):
            shutil.copy(module, root / "modules" / f"{position:02}-{module.name}")
        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        archive.write(call("cpio", "-o", "-H", "newc", cwd=root, stdin=names.encode()))
        archive.flush()


def _qemu_command(
    tree: Path, initramfs: Path, disk: Path, channel: socket.socket, cpus: int
) -> list[str]:
    command = ["qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot"]
    command += ["-accel", "tcg", "-cpu", "max,la57=off", "-smp", str(cpus), "-m", str(MEMORY_MIB)]
    command += ["-sandbox", "on", "-nic", "none", "-display", "none", "-serial", "stdio"]
    command += ["-kernel", str(tree / "vmlinux"), "-initrd", str(initramfs)]
    command += ["-append", KERNEL_ARGUMENTS]
    command += ["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"]
    command += ["-chardev", f"socket,id=agent,fd={channel.fileno()}"]
    command += ["-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent"]
    shares = dict(usr="/usr", etc="/etc", opt="/opt", kernel=tree, repository=REPOSITORY)
    for tag, directory in shares.items():
        path = str(directory).replace(",", ",,")
        options = "security_model=none,readonly=on,multidevs=remap"
        command += ["-virtfs", f"local,path={path},mount_tag={tag},{options}"]
    return command


def _guest_command(command: Sequence[str], user: bool) -> list[str]:
    # Python ignores SIGPIPE and SIGXFSZ, and the agent's children would inherit that.
    setup = ["--default-signal", f"--chdir={REPOSITORY}", "LANG=C.UTF-8", "SHELL=/bin/bash"]
    if user:
        # A login passes through pam_systemd, which makes the session scope and starts the user's
        # manager. With env for a shell, the host's profile stays out and nothing needs quoting.
        return ["runuser", "--login", "--shell=/usr/bin/env", "--", USER, *setup, *command]
    setup += ["HOME=/root", "USER=root", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"]
    return ["systemd-run", "--quiet", "--scope", "--collect", "env", *setup, *command]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__.partition("\n")[0],
        epilog=f"Exits with the command's status, {TIMED_OUT} on timeout, "
        f"or {HARNESS_FAILED} if the harness fails.",
    )
    parser.add_argument("--user", action="store_true", help="run as a logged-in ordinary user")
    parser.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT, metavar="SECONDS")
    parser.add_argument("--cpus", type=int, default=1)
    parser.add_argument("command", nargs="+", metavar="COMMAND")
    arguments = parser.parse_args()
    try:
        with Vm(timeout=arguments.timeout, cpus=arguments.cpus) as vm:
            return vm.run(arguments.command, user=arguments.user, echo=sys.stdout.buffer).status
    except LabError as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return TIMED_OUT if isinstance(error, LabTimeout) else HARNESS_FAILED


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/python3
"""Times the vm backend under emulation, beside a cold boot that does the same with its kernel."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from harness import (
    REPOSITORY,
    World,
    alternate,
    at_once,
    report,
    report_times,
    seconds,
    throwaway_world,
)

ROUNDS = 15
AT_ONCE = 50

INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mkdir /usr
/busybox mount -t 9p -o ro,trans=virtio,msize=262144,cache=loose usr /usr
/busybox ln -s usr/lib usr/lib64 /
/usr/bin/true && /busybox reboot -f
/busybox sleep 600
"""


def cold_boot(world: World) -> list[str]:
    """Plain QEMU, with the kernel already unpacked, and the same hardware and kernel arguments."""
    [kernel] = Path.home().glob(".local/state/cordon/cache/vm/kernel-*")
    init, initramfs = world.root / "init", world.root / "initramfs"
    init.write_text(INIT)
    pack = world.root / "install/libexec/cordon/cordon-vm-pack"
    files = f"init {init} busybox /bin/busybox modules {kernel}/modules"
    subprocess.run([pack, "initramfs", initramfs, *files.split()], check=True)
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    megahertz = next(float(line.split(":")[1]) for line in lines if "MHz" in line)
    arguments = (
        "console=ttyS0 loglevel=3 reboot=t transparent_hugepage=never no_timer_check "
        "cryptomgr.notests lsm=landlock,yama audit=0 psi=0 mitigations=off tsc=reliable nowatchdog "
        f"tsc_early_khz={megahertz * 1000:.0f}"
    )
    command = f"""timeout 60 qemu-system-x86_64 -nodefaults -no-reboot -display none -serial null
        -machine microvm,acpi=on,pcie=off,usb=off,rtc=on -accel tcg -cpu max,la57=off,erms=off -m 4G
        -fsdev local,id=usr,path=/usr,security_model=none,readonly=on
        -device virtio-9p-device,fsdev=usr,mount_tag=usr
        -kernel {kernel}/kernel -initrd {initramfs}"""
    return [*command.split(), "-append", arguments]


def private_mebibytes(pid: int) -> float:
    """Of a process and all beneath it."""
    process = Path(f"/proc/{pid}")
    lines = (process / "smaps_rollup").read_text().splitlines()
    own = sum(int(line.split()[1]) for line in lines if "Private_" in line) / 1024
    children = " ".join(path.read_text() for path in process.glob("task/*/children"))
    return own + sum(private_mebibytes(int(child)) for child in children.split())


def many(world: World) -> None:
    with at_once(world, "machines", AT_ONCE, "--risk", "high") as pids:
        time.sleep(10)
        each = sum(map(private_mebibytes, pids)) / AT_ONCE
    report("private memory of an idle machine", f"the mean of {AT_ONCE}", each, " MiB", 40, True)


def main() -> None:
    with throwaway_world(ordinary=True, extra=REPOSITORY / "build/kernel/small") as world:
        if not shutil.which("qemu-system-x86_64"):
            print("the vm backend is left out: qemu-system-x86_64 is missing")
            return
        os.environ["CORDON_VM_ACCEL"] = "tcg"
        settings = Path.home() / ".config/cordon/policy.toml"
        settings.parent.mkdir(parents=True)
        settings.write_text(f'[backend-option]\nkernel = "{world.root}/extra"\n')
        os.chdir(world.project("project"))
        ours = [world.cordon, "run", "--quiet", "--backend", "vm", "--", "/bin/true"]
        seconds(ours)
        peer = cold_boot(world)
        times = alternate(lambda: seconds(ours), lambda: seconds(peer), ROUNDS, 0.05)
        report_times("start on vm", times, "cold boot", 0.15)
        many(world)


if __name__ == "__main__":
    main()

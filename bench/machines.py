#!/usr/bin/python3
"""Times the vm backend under emulation, beside a cold boot, and beside Cordon with 9p."""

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
    note,
    report,
    report_times,
    seconds,
    throwaway_world,
)

ROUNDS = 15
AT_ONCE = 50

BASELINE = REPOSITORY / "build/baselines/65a14ae"  # the last whose VMs used 9p

MAKEFILE = """CPPFLAGS = -MMD -Iinclude -Isrc
app: $(patsubst %.c,%.o,$(wildcard src/*/*.c))
\tcc -o $@ $^
"""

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
    [kernel] = (world.root / "baseline-state").glob("cache/vm/kernel-*")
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


def make_work_project(world: World) -> Path:
    """2,300 files in git, of which some are a C program with 6 units and 20 headers."""
    project = world.root / "work"
    files = {f"data/m{n // 200}/p{n // 10}/f{n}.txt": f"line {n}\n" * 300 for n in range(2273)}
    files |= {f"include/app/h{n}.h": f"#pragma once\nint g{n}(void);\n" for n in range(20)}
    includes = "#include <stdio.h>\n" + "".join(f'#include "app/h{n}.h"\n' for n in range(20))
    for name in ("main", "a", "b", "c", "d", "e"):
        files[f"src/{name}/{name}.c"] = includes + f'int {name}(void) {{ return puts("x"); }}\n'
    for path, text in (files | {"Makefile": MAKEFILE}).items():
        (project / path).parent.mkdir(parents=True, exist_ok=True)
        (project / path).write_text(text)
    subprocess.run("git init -q; git add -A; git commit -qm first", shell=True, cwd=project)
    return project


def seconds_inside(cordon: list[str], command: str, before: str = ":", after: str = ":") -> float:
    """In a new machine, whose caches are empty."""
    script = f"{before}; TIMEFORMAT=%R; time {command} > /dev/null; {after}"
    return float(subprocess.run([*cordon, "bash", "-ec", script], capture_output=True).stderr)


def work(ours: list[str], baseline: list[str]) -> None:
    def compare(name: str, command: str, after: str = ":") -> tuple[float, float]:
        times = alternate(
            lambda: seconds_inside(ours, command, after=after),
            lambda: seconds_inside(baseline, command, after=after),
            3,
        )
        report_times(name, times, "over 9p", 0.5)
        return times

    compare("git status in a machine", "git status")
    compare("copying 200 files in a machine", "cp -r data/m0 copy", "rm -r copy")
    _, over_9p = compare("a small build in a machine", "make", "rm app src/*/*.[od]")
    # With its files in memory and its programs cached, the build waits for no file system at all.
    warmed = "cp -r Makefile include src /tmp; cd /tmp; make > /dev/null"
    floor = seconds_inside(ours, "make -B", before=warmed)
    note("the same with all files in memory", f"{floor * 1000:.2f} ms", floor / over_9p, "x")


def main() -> None:
    if not shutil.which("qemu-system-x86_64") or not BASELINE.exists():
        print("the vm backend is left out: it needs qemu-system-x86_64 and need-baseline.sh")
        return
    extras = {"kernel": REPOSITORY / "build/kernel/whole", "baseline": BASELINE}
    with throwaway_world(ordinary=True, extras=extras) as world:
        os.environ["CORDON_VM_ACCEL"] = "tcg"
        settings = Path.home() / ".config/cordon/policy.toml"
        settings.parent.mkdir(parents=True)
        settings.write_text(f'[backend-option]\nkernel = "{world.root}/kernel"\n')
        run = ["run", "--quiet", "--backend", "vm", "--"]
        ours = ["env", world.cordon, *run]
        state = f"CORDON_STATE_DIR={world.root}/baseline-state"
        baseline = ["env", state, f"{world.root}/baseline/bin/cordon", *run]

        def start(cordon: list[str]) -> float:
            return seconds([*cordon, "/bin/true"])

        os.chdir(make_work_project(world))
        times = alternate(lambda: start(ours), lambda: start(baseline), ROUNDS, 0.05)
        report_times("start on vm, with 2,300 files", times, "over 9p", 1)
        work(ours, baseline)
        os.chdir(world.project("project"))
        peer = cold_boot(world)
        times = alternate(lambda: start(ours), lambda: seconds(peer), ROUNDS, 0.05)
        report_times("start on vm", times, "cold boot", 0.15)
        many(world)


if __name__ == "__main__":
    main()

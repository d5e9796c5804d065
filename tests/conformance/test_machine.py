"""What the vm backend adds: its first use, its snapshots, its outer sandbox and its failures."""

import ctypes
import json
import os
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from backends import only_for
from box import PYTHON, attempt, descendants, process_state, tree_of, wait_until

pytestmark = only_for("machine")
smoke = pytest.mark.smoke

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
BOOTING = "booting a machine"
PIDFD_GETFD = 438
RNDADDENTROPY, RNDRESEEDCRNG = 0x40085203, 0x5207


def qemu_of(run):
    [pid] = [
        pid
        for pid in descendants(run.pid)
        if Path(f"/proc/{pid}/comm").read_text().startswith("qemu")
    ]
    return pid


def entries(box, kind):
    return sorted((box.state / "cache/vm").glob(f"{kind}-*"))


@pytest.fixture
def newcomer(box):
    """With nothing prepared, and with all that Cordon says."""
    del box.env["CORDON_CACHE_DIR"]
    box.notice = "^$"
    return box


@smoke
def test_high_risk_gets_a_kernel_of_its_own_with_fresh_randomness_and_the_right_time(box):
    box.write(box.settings, box.settings.read_text().replace('backend = "vm"', ""))
    script = f"head -c 16 /dev/urandom | od -An -tx8; cat {BOOT_ID}; date +%s"
    seen = []
    for _ in range(2):
        before = int(time.time())
        result, report = box.reported(script, "--risk", "high")
        first, second, boot, now = result.ok().split()
        assert before <= int(now) <= time.time() + 1
        assert (report["backend"], report["machine"]["accelerator"]) == ("vm", "tcg")
        seen += [first, second, boot]
        time.sleep(2)
    assert len({*seen, BOOT_ID.read_text().strip()}) == 7
    assert "accelerator tcg" in box.cordon("explain", "--risk", "high").ok()
    assert "accelerator tcg" in box.cordon("doctor", timeout=600).out


def test_each_clone_gets_a_seed_of_its_own(box):
    """Clones also drift apart by their timing, so the kernel is asked to print what it is given."""
    probe = "kprobe_event=p,random_ioctl,call=$arg2:x32,seed=+u8($arg3):x64 tp_printk loglevel=8"
    seeds = set()
    for _ in range(2):
        with box.live(":", ":", "--backend-option", f"kernel-arguments={probe}", status=125) as run:
            os.kill(qemu_of(run), signal.SIGKILL)
        console = "\n".join(box.log(event="console")[-1]["lines"])
        calls = re.findall(r"call=(\w+) seed=(\S+)", console)
        assert [int(call, 16) for call, _ in calls] == [RNDADDENTROPY, RNDRESEEDCRNG], console
        seeds.add(calls[0][1])
    assert len(seeds) == 2


@smoke
def test_qemu_has_a_sandbox_with_just_the_plans_files_and_cannot_write_its_snapshot(box):
    box.write(".env", "made-up\n")
    flags = ("--hide", ".env", "--hide", "/usr/lib/os-release")
    flags += ("--ro", box.directory(box.outside / "shown"))
    with box.live(":", ":", *flags) as run:
        qemu = Path(f"/proc/{qemu_of(run)}")
        status = dict(line.split(":\t") for line in (qemu / "status").read_text().splitlines())
        assert (status["NoNewPrivs"], int(status["CapPrm"], 16)) == ("1", 0)
        assert int(status["Seccomp_filters"]) >= 2 and status["Uid"].split()[0] != "0"
        words = (qemu / "cmdline").read_text().split("\0")
        assert words[words.index("-sandbox") + 1].startswith("on,") and "-nodefaults" in words
        devices = {
            words[at + 1].split(",")[0] for at, word in enumerate(words) if word == "-device"
        }
        assert devices == {"virtio-serial-device", "virtserialport"}
        assert not {"-net", "-nic", "-netdev", "-drive", "-blockdev", "-fsdev"} & set(words)
        for kind in ("user", "mnt", "net", "pid", "ipc"):
            assert os.readlink(qemu / "ns" / kind) != os.readlink(f"/proc/self/ns/{kind}")
        root, view = Path(f"{qemu}/root"), Path(f"{qemu}/root/view")
        project = Path(f"{view}{box.project}")
        assert sorted(os.listdir(project)) == ["a.txt", "src"]
        assert os.listdir(f"{view}{box.outside}") == ["shown"] and not os.listdir(view / "proc")
        assert not Path(f"{root}{box.root}").exists() and not (root / "opt").exists()
        for path in (view / "usr/lib/os-release", root / "usr/lib/os-release", root / "proc/keys"):
            assert path.read_text() == "", path
        for path in (view, view / "usr", f"{view}{box.outside}/shown", root / "snapshot/memory"):
            assert os.statvfs(path).f_flag & os.ST_RDONLY, path
        [memory] = [fd for fd in qemu.glob("fd/*") if os.readlink(fd) == "/snapshot/memory"]
        assert not memory.lstat().st_mode & 0o200


def test_memory_and_cpus_size_the_machine(box):
    script = "nproc; awk '/MemTotal/ { print $2 }' /proc/meminfo"
    result, report = box.reported(script, "--memory", "300M", "--cpus", "2")
    processors, kibibytes = map(int, result.ok().split())
    assert processors == report["machine"]["processors"] == min(2, os.cpu_count())
    assert 300 << 20 < kibibytes << 10 < report["machine"]["memory_bytes"] == 512 << 20


def test_no_limit_makes_a_machine_larger_than_its_host(box):
    box.write("cordon.toml", '[limits]\nmemory = "900T"\ncpus = 999\n')
    plan = box.plan()
    hosts = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    assert hosts / 2 < plan["machine"]["memory_bytes"] <= hosts
    assert plan["machine"]["processors"] == os.cpu_count()
    assert any("this host has no more" in notice for notice in plan["notices"])


def test_a_sandbox_can_be_nested_and_the_workload_is_no_root_of_the_kernel(box):
    nested = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev echo nested"
    assert box.run(nested).status != 0 and box.run(nested, "--allow-nesting").ok() == "nested\n"
    code = attempt("open('/proc/sys/kernel/core_pattern', 'w')")
    assert box.python(code, "--user", "0").ok() == "EACCES"


@pytest.mark.parametrize("flags", ["--device /dev/full", "--cap-add NET_RAW", "--hide /proc/stat"])
def test_what_cannot_cross_into_a_machine_is_refused(box, flags):
    box.run("true", *flags.split()).refused("the vm backend", "namespace")


def test_stop_kills_a_command_that_will_not_end(box):
    with box.live("trap '' TERM", status=137) as run:
        qemu = qemu_of(run)
        box.cordon("stop", "--grace", "0").ok()
    assert process_state(qemu) is None and b"stopped by" in run.complained


def test_a_shared_mapping_reaches_the_staged_file(box):
    code = """import mmap, os
with open('a.txt', 'r+b') as file:
    mmap.mmap(file.fileno(), 0)[:3] = b'two'
    os._exit(0)"""
    box.python(code).ok()
    assert "+two" in box.cordon("diff").ok()


def test_a_shared_mapping_is_written_out_at_the_time_limit(box):
    code = """import itertools, mmap, time
with open('a.txt', 'r+b') as file:
    shared = mmap.mmap(file.fileno(), 0)
for count in itertools.count():
    shared[:3] = b'%03d' % count
    print(count, flush=True)
    time.sleep(0.2)"""
    result = box.python(code, "--timeout", "20s")
    assert result.status == 124
    assert int(box.run("head -c 3 a.txt").ok()) >= int(result.out.split()[-1])


def test_a_sparse_read_only_file_can_be_copied(box):
    script = "truncate -s 1M a; chmod 444 a; cp --sparse=always a b; stat -c '%s %a' b"
    assert box.run(script + "; ! echo x 2>/dev/null >> b").ok() == "1048576 444\n"


def check_failure(box, said, *words):
    assert len(box.log(event="console")) == 1
    assert all(word in said for word in words), said
    assert box.changes() == ["A\tnew"] and box.log()[-1]["outcome"] == "error"
    box.cordon("log", "--verify").ok()
    assert box.run("cat new").ok() == "x\n"


@smoke
def test_a_panic_ends_the_run_with_the_console_in_the_log(box):
    flags = ("--memory", "32M", "--backend-option", "kernel-arguments=sysctl.vm.panic_on_oom=2")
    result = box.run("echo x > new; head -c 64M /dev/zero > /tmp/hog", *flags)
    assert result.status == 125
    [console] = box.log(event="console")
    assert any("Kernel panic" in line for line in console["lines"])
    check_failure(box, result.err, "has crashed: Kernel panic")


@pytest.mark.parametrize(
    "number, words", [(signal.SIGSTOP, "has not answered"), (signal.SIGKILL, "ended before")]
)
def test_a_machine_that_hangs_or_is_killed(box, number, words):
    with box.live("echo x > new", status=125) as run:
        qemu = qemu_of(run)
        os.kill(qemu, number)
    assert process_state(qemu) is None
    check_failure(box, run.complained.decode(), words)


def test_a_suspended_supervisor_does_not_take_its_machine_for_hung(box):
    with box.live() as run:
        run.send_signal(signal.SIGSTOP)
        time.sleep(36)
        run.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("garbage", [b"\xff" * 64, b"\2\0\0\0\xee\xee"])
def test_garbage_from_the_machine(box, garbage):
    with box.live("echo x > new", status=125) as run:
        qemu = qemu_of(run)
        with open(os.pidfd_open(qemu), "rb", buffering=0) as process:
            channel = ctypes.CDLL(None).syscall(PIDFD_GETFD, process.fileno(), 3, 0)
        with open(channel, "wb", buffering=0) as file:
            file.write(garbage)
        wait_until(lambda: run.poll() is not None)
    assert process_state(qemu) is None
    check_failure(box, run.complained.decode(), "a message on the sandbox's channel")


@smoke
def test_first_uses_at_once_prepare_once_and_say_so(newcomer):
    assert "not started" in newcomer.cordon("doctor", timeout=600).out
    assert not newcomer.plan()["machine"]["prepared"] and not entries(newcomer, "*")
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: newcomer.run("echo ran", "--rm"), range(4)))
    assert [result.ok() for result in results] == ["ran\n"] * 4
    said = "".join(result.err for result in results)
    assert (said.count("preparing a kernel"), said.count(BOOTING)) == (1, 1)
    assert newcomer.run("true").err == "" and len(entries(newcomer, "*")) == 2


def test_an_interrupt_ends_the_first_boot_and_the_next_run_works(newcomer):
    with newcomer.start([newcomer.program, "run", "--debug", "true"]) as run:
        next(line for line in run.stderr if b"in a jail" in line)
        family = descendants(run.pid)
        run.send_signal(signal.SIGINT)
        said = run.stderr.read().decode()
        assert run.wait() == -signal.SIGINT
    assert "refused" not in said
    wait_until(lambda: not any(map(process_state, family)))
    assert newcomer.run("echo ran").ok() == "ran\n"


def test_a_damaged_cache_is_rebuilt(newcomer):
    def cut(path):
        os.truncate(path, path.stat().st_size // 2)

    def rot(path):
        status = path.stat()
        path.write_bytes(bytes(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    newcomer.run("true").ok()
    for kind, name, damage in (
        ("snapshot", "memory", cut),
        ("snapshot", "devices", Path.unlink),
        ("snapshot", "devices", rot),
        ("kernel", "kernel", cut),
    ):
        [entry] = entries(newcomer, kind)
        (entry / name).chmod(0o644)
        damage(entry / name)
        result = newcomer.run("echo ran")
        assert result.ok() == "ran\n" and BOOTING in result.err, name
    (newcomer.state / "cache/vm").chmod(0o777)
    newcomer.run("true").refused("others can write")


def test_a_change_of_anything_in_a_snapshot_gives_another_and_gc_removes_old_ones(newcomer, kernel):
    for part in ("bin", "libexec"):
        shutil.copytree(Path(newcomer.program).parents[1] / part, newcomer.outside / part)
    shutil.copytree(kernel, newcomer.outside / "kernel")
    newcomer.program = str(newcomer.outside / "bin/cordon")
    flags = ("--backend-option", f"kernel={newcomer.outside}/kernel")
    newcomer.run("true", *flags).ok()

    def is_prepared(*more):
        return newcomer.plan(*flags, *more)["machine"]["prepared"]

    for pattern in ("libexec/*/cordon-guest", "libexec/*/cordon-vm-init", "kernel/boot/*"):
        [path] = newcomer.outside.glob(pattern)
        status = path.stat()
        os.utime(path)
        assert not is_prepared(), pattern
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not is_prepared("--memory", "1G")
    assert not is_prepared("--backend-option", "kernel-arguments=quiet")
    newcomer.cordon("gc").ok()
    assert is_prepared()
    for entry in entries(newcomer, "*"):
        os.utime(entry, (0, 0))
    newcomer.cordon("gc").ok()
    assert not entries(newcomer, "*")


@pytest.fixture
def without_setting(newcomer):
    newcomer.write(newcomer.settings, 'backend = "vm"\n')
    return newcomer


def test_the_hosts_kernel_serves_if_it_can(as_root, without_setting, kernel):
    box = without_setting
    [image], [modules] = kernel.glob("boot/*"), kernel.glob("lib/modules/*")
    root = box.directory(box.outside / "root")
    shutil.copytree(kernel / "lib", root / "lib")
    box.write(root / f"boot/vmlinuz-{os.uname().release}", image.read_bytes())
    script = f"""mount --bind {root}/boot /boot
        mount -t overlay -o lowerdir={root}/lib:/usr/lib none /usr/lib
        exec setpriv --reuid {box.uid} --regid {box.gid} --clear-groups \
            {box.program} run uname -r"""
    result = box.call(["unshare", "--mount", "sh", "-ec", script], user=0, group=0)
    assert result.ok() == modules.name + "\n" and "fetching" not in result.err


@pytest.fixture
def repository(without_setting, kernel):
    """Debian's kernel as a package, in a repository that the real apt reads from the disk."""
    box = without_setting
    top = box.directory(box.outside / "apt")
    shutil.copytree(kernel, top / "tree")
    fields = "Version: 1\nArchitecture: amd64\nMaintainer: Test\nDescription: test\n"
    box.write(top / "tree/DEBIAN/control", "Package: linux-image-test\n" + fields)
    box.write(top / "sources", f"deb [trusted=yes] copy:{top} ./\n")
    box.write(top / "status", "")
    box.directory(top / "lists/partial")
    box.env["APT_CONFIG"] = str(top / "config")
    places = {"State": top, "State::status": top / "status", "Cache": top, "Etc": top}
    places["Etc::sourcelist"] = top / "sources"
    box.write(top / "config", "".join(f'Dir::{key} "{path}";\n' for key, path in places.items()))
    script = f"""dpkg-deb -Znone --build tree kernel.deb
        printf 'Package: linux-image-amd64\n{fields}Depends: linux-image-test\n\n' > Packages
        printf 'Package: linux-image-test\n{fields}Filename: ./kernel.deb\n' >> Packages
        echo "Size: $(stat -c %s kernel.deb)" >> Packages
        echo "SHA256: $(sha256sum < kernel.deb | cut -c-64)" >> Packages"""
    box.host(script, cwd=top).ok()
    if Path(f"/boot/vmlinuz-{os.uname().release}").exists():
        pytest.skip("this machine's own kernel would come first")
    return top


def test_else_the_distributions_package_is_fetched_and_not_installed(without_setting, repository):
    box = without_setting
    result = box.run("true")
    assert result.status == 125 and "--backend-option kernel=PATH" in result.err
    assert not os.listdir(box.state / "cache/vm")
    box.host("apt-get update").ok()
    result = box.run("uname -r")
    assert "-amd64" in result.ok() and "fetching linux-image-test" in result.err
    assert (repository / "status").read_text() == ""
    box.run("true", "--backend-option", f"kernel={repository}/kernel.deb").ok()


def test_a_kernel_that_cannot_serve_is_named(newcomer, kernel):
    shutil.copytree(kernel, newcomer.outside / "k", ignore=shutil.ignore_patterns("fuse.ko*"))
    before = tree_of(newcomer.project)
    for path, words in (("k", "lacks the module fuse"), ("decoy", "is no Linux kernel")):
        result = newcomer.run("rm a.txt", "--backend-option", f"kernel={newcomer.outside}/{path}")
        assert result.status == 125 and words in result.err
    shutil.rmtree(newcomer.outside / "k/lib")
    result = newcomer.run("rm a.txt", "--backend-option", f"kernel={newcomer.outside}/k")
    assert result.status == 125 and "no virtio-serial port" in result.err
    assert tree_of(newcomer.project) == before and newcomer.sandboxes() == []
    shutil.copytree(kernel / "lib", newcomer.outside / "k/lib")
    newcomer.run("true", "--backend-option", f"kernel={newcomer.outside}/k").ok()


def test_a_qemu_or_an_accelerator_that_cannot_serve_is_named(newcomer):
    newcomer.run("true", "--backend-option", "accel=KVM").refused("accel is 'KVM'")
    newcomer.env["CORDON_VM_QEMU"] = "qemu"
    newcomer.run("true").refused("CORDON_VM_QEMU is 'qemu'")
    newcomer.env["CORDON_VM_QEMU"] = "/usr/bin/false"
    result = newcomer.run("true")
    assert result.status == 125 and "/usr/bin/false said nothing" in result.err


@pytest.fixture
def with_false_kvm(as_root, newcomer):
    """The start of a command line for root, which runs Cordon where /dev/kvm is /dev/null."""
    devices = newcomer.directory(newcomer.outside / "dev")
    script = f"""mount -t tmpfs -o mode=755 none {devices}
        cp -a /dev/null /dev/zero /dev/full /dev/*random /dev/tty /dev/ptmx /dev/fd {devices}
        cp -a /dev/null {devices}/kvm
        for each in pts shm; do mkdir {devices}/$each; mount -B /dev/$each {devices}/$each; done
        mount --move {devices} /dev
        exec setpriv --reuid {newcomer.uid} --regid {newcomer.gid} --clear-groups "$@" """
    del newcomer.env["CORDON_VM_ACCEL"]
    return ["unshare", "--mount", "sh", "-ec", script, "-", newcomer.program]


# Stands in for a QEMU whose KVM works, by emulating.
EMULATING_QEMU = r"""
#include <string.h>
#include <unistd.h>
int main(int count, char** words) {
  for (int at = 1; at < count; ++at) {
    if (strcmp(words[at], "kvm") == 0) words[at] = "tcg";
    if (strncmp(words[at], "host,", 5) == 0) words[at] = "max,la57=off";
    if (strncmp(words[at], "console=", 8) == 0) words[at] = ARGUMENTS;
  }
  words[0] = QEMU;
  return execv(QEMU, words);
}
"""


def test_one_slow_boot_does_not_count_against_kvm(newcomer, with_false_kvm):
    box, prefix = newcomer, newcomer.directory(newcomer.outside / "qemu")
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    rate = next(float(line.split(":")[1]) for line in lines if "MHz" in line) * 1000
    arguments = (
        f"console=ttyS0 quiet tsc=reliable no_timer_check tsc_early_khz={rate:.0f} -- --boot"
    )
    defines = f'#define QEMU "{prefix}/lib/qemu"\n#define ARGUMENTS "{arguments}"\n'
    box.write(prefix / "main.c", defines + EMULATING_QEMU)
    script = "mkdir bin lib; cc main.c -o bin/qemu; cp /usr/bin/qemu-system-x86_64 lib/qemu"
    box.host(script + "; ln -s /usr/lib/x86_64-linux-gnu lib; ln -s /usr/share .", cwd=prefix).ok()
    box.env["CORDON_VM_QEMU"] = str(prefix / "bin/qemu")
    with box.start([*with_false_kvm, "run", "--debug", "true"], user=0, group=0) as run:
        line = next(line for line in run.stderr if b"the jail's first process is" in line)
        os.kill(int(re.search(rb"process is (\d+)", line)[1]), signal.SIGSTOP)
        said = run.stderr.read().decode()
        assert run.wait() == 0, said
    assert "trying once more" in said and "is emulated" not in said
    assert box.log(event="start")[-1]["accelerator"] == "kvm"


def test_kvm_that_does_not_work_is_found_out_once(newcomer, with_false_kvm):
    def run(*arguments):
        return newcomer.call([*with_false_kvm, *arguments], user=0, group=0)

    first, second = run("run", "true"), run("run", PYTHON, "-c", "print('ran')")
    assert first.status == 0 and "checking that KVM works" in first.err
    assert second.ok() == "ran\n" and second.err.count("\n") == 1
    assert "is emulated" in second.err and "KVM has failed its check" in second.err
    assert json.loads(run("explain", "--json").ok())["machine"]["accelerator"] == "tcg"
    forced = run("run", "--backend-option", "accel=kvm", "true")
    assert forced.status == 125 and "kvm" in forced.err
    [verdict] = entries(newcomer, "kvm")
    os.utime(verdict, (time.time() - 8 * 24 * 3600,) * 2)
    assert json.loads(run("explain", "--json").ok())["machine"]["accelerator"] == "kvm"
    os.utime(verdict)
    run("gc").ok()
    assert json.loads(run("explain", "--json").ok())["machine"]["accelerator"] == "kvm"

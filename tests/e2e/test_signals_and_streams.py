"""Exit statuses, signals, and the three standard descriptors."""

import ctypes
import os
import random
import select
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from box import TIMEOUT, PYTHON, cordon_cgroups, descendants, process_state, sandboxed, wait_until

pytestmark = pytest.mark.uid_matters

NOISE = random.Random(1).randbytes(3_000_001)


@pytest.mark.parametrize("status", [0, 1, 42, 255])
def test_the_commands_status_is_passed_on(box, status):
    result = box.run(f"exit {status}")
    assert (result.status, result.err) == (status, "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV])
def test_death_by_a_signal_is_128_plus_its_number(box, number):
    result, report = box.reported(f"kill -{int(number)} $$")
    assert result.status == report["exit_code"] == 128 + number
    assert report["outcome"] == "signaled"


def test_not_found_and_not_executable(box):
    result = box.cordon("run", "--", "no-such-program")
    assert result.status == 127 and "no-such-program: not found" in result.err
    assert box.cordon("run", "--", "./a.txt").status == 126


def test_the_first_word_that_is_no_option_starts_the_command(box):
    words = ["--memory", "", "[a,b]", "--", "x y"]
    assert box.cordon("run", "--rm", "printf", "%s|", *words).ok() == "|".join(words) + "|"


def test_without_a_command_it_is_a_shell(box):
    assert box.cordon("run", input=b"echo $0", env={"SHELL": "/bin/bash"}).ok() == "/bin/bash\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_to_cordon_reaches_the_command(box, number):
    # Not in `read`: dash puts off a trap that comes just before that blocks.
    script = f"trap 'echo caught; exit 7' {int(number)}; echo ready; while :; do sleep 0.05; done"
    with box.live(script, status=7) as run:
        run.send_signal(number)
        run.wait(TIMEOUT)
    assert run.said == b"caught\n"
    with box.live(status=128 + number) as run:
        run.send_signal(number)
        run.wait(TIMEOUT)


def test_a_signal_that_the_caller_ignores_is_not_passed_on(box):
    def ignore():
        for number in (signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)

    with box.live(after="grep -E 'Sig(Ign|Blk)' /proc/self/status", preexec_fn=ignore) as run:
        run.send_signal(signal.SIGHUP)
    assert [int(line.split()[1], 16) for line in run.said.splitlines()] == [0, 0]


@pytest.mark.parametrize("flags", [(), ("--memory", "256M", "--pids", "50", "--disk", "1G")])
def test_nothing_outlives_a_killed_cordon(box, flags):
    cgroups, mounts = cordon_cgroups(), Path("/proc/self/mountinfo").read_text()
    script = "echo x > new; setsid sleep 100 & (sleep 100 &)"
    with box.live(script, ":", *flags, status=-9) as run:
        family = descendants(run.pid)
        assert len(family) >= 4
        run.kill()
        wait_until(lambda: not any(process_state(pid) for pid in family))
    wait_until(lambda: cordon_cgroups() <= cgroups)
    assert Path("/proc/self/mountinfo").read_text() == mounts
    assert box.changes() == ["A\tnew"]


def test_background_processes_end_with_the_command(box):
    with box.live("setsid sleep 100 & :") as run:
        family = sandboxed(run.pid)
    assert len(family) == 3 and not any(process_state(pid) for pid in family)


def test_the_mounts_end_with_the_run(box):
    """A watch does not keep a file system alive, and tells of its end."""
    libc, unmounted = ctypes.CDLL(None), 0x2000
    with open(libc.inotify_init(), "rb", buffering=0) as events:
        with box.live() as run:
            path = f"/proc/{descendants(run.pid)[-1]}/root/tmp".encode()
            assert libc.inotify_add_watch(events.fileno(), path, unmounted) > 0
            assert not select.select([events], [], [], 0)[0]
        assert select.select([events], [], [], 0)[0]
        assert struct.unpack_from("iI", events.read(4096))[1] & unmounted


def test_orphans_are_reaped(box):
    box.run("(true &); sleep 0.3; ! grep -q '^State:.Z' /proc/[0-9]*/status").ok()


def test_binary_data_passes_through_pipes(box):
    assert box.cordon("run", "cat", input=NOISE).data == NOISE


def test_binary_data_passes_through_files(box):
    source, target = box.write(box.outside / "in", NOISE), box.outside / "out"
    box.host(f"$CORDON run cat < {source} > {target}").ok()
    assert target.read_bytes() == NOISE


def test_binary_data_passes_through_sockets(box):
    source = box.write(box.outside / "in", NOISE)
    ours, theirs = socket.socketpair()
    with source.open() as file, box.start([box.program, "run", "cat"], stdin=file, stdout=theirs):
        theirs.close()
        assert ours.makefile("rb").read() == NOISE


def test_output_and_errors_in_one_file_keep_their_order(box):
    script = "for i in $(seq 200); do echo $i; echo $i >&2; done"
    box.host(f"$CORDON run sh -c '{script}' > {box.outside}/log 2>&1").ok()
    assert (box.outside / "log").read_text().split() == [str(n // 2 + 1) for n in range(400)]


def test_unread_input_is_left_for_the_next_reader(box):
    lines = box.write(box.outside / "lines", "1\n2\n3\n")
    script = f"{{ $CORDON run true; $CORDON run sh -c 'read x; echo in $x'; cat; }} < {lines}"
    assert box.host(script).ok() == "in 1\n2\n3\n"


def test_closed_standard_descriptors(box):
    assert box.host("$CORDON run cat <&-").ok() == ""
    box.host("$CORDON run sh -c 'echo x; echo y >&2' <&- >&- 2>&-").ok()


def test_the_standard_names_in_dev_work(box):
    script = "cat /dev/stdin > /dev/stdout; echo e > /dev/stderr"
    assert box.host(f"echo x | $CORDON run sh -c '{script}' 2>&1 | cat").ok() == "x\ne\n"


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_the_reader_of_the_output_goes_away(box, kind):
    ours, theirs = os.pipe() if kind == "pipe" else [s.detach() for s in socket.socketpair()]
    with box.start([box.program, "run", "--timeout", "1m", "yes"], stdout=theirs) as run:
        os.close(theirs)
        assert os.read(ours, 2) == b"y\n"
        os.close(ours)
        assert run.wait(TIMEOUT) == 128 + signal.SIGPIPE


def test_output_that_cannot_be_written_is_an_error(box):
    with open("/dev/full", "w") as full:
        box.run("echo lost", stdout=full).refused("No space left")


def test_a_command_that_never_reads_its_input(box):
    with open("/dev/zero") as zeros:
        assert box.run("sleep 0.2; echo done", stdin=zeros).ok() == "done\n"


def test_sigtstp_without_a_terminal_stops_and_continues_both(box):
    """Job control needs a parent in the same session, or the kernel ignores the signal."""
    driver = f"""
import os, signal, subprocess, sys
run = subprocess.Popen(["{box.program}", "run", "cat"], process_group=0)
print(run.pid, file=sys.stderr, flush=True)
sys.exit(run.wait())
"""
    with box.start([PYTHON, "-c", driver], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stderr.readline())
        parent.stdin.write(b"x\n")
        parent.stdin.flush()
        assert parent.stdout.readline() == b"x\n"
        command = descendants(pid)[-1]
        os.kill(pid, signal.SIGTSTP)
        wait_until(lambda: process_state(pid) == process_state(command) == "T")
        os.kill(pid, signal.SIGCONT)
        assert parent.communicate(b"y\n", TIMEOUT)[0] == b"y\n"


@pytest.mark.parametrize("feed", ["seq 3 |", "mkfifo ../f; seq 3 > ../f & < ../f"])
def test_unread_input_stays_in_a_pipe_too(box, feed):
    box.write("s", "$CORDON run sleep 0.1; $CORDON run sh -c 'read x; echo in $x'; cat")
    assert box.host(f"{feed} sh s").ok() == "in 1\n2\n3\n"


def test_a_time_limit_ends_cordon_even_if_nobody_reads(box):
    with box.start([box.program, "run", "--timeout", "0.5s", "yes"]) as run:
        assert run.wait(TIMEOUT) == 124

"""A sandbox on a terminal behaves as a plain command there does."""

import os
import termios

import pexpect
import pytest
from box import PYTHON, descendants, process_state, sandboxed, wait_until


@pytest.fixture
def shell(box):
    child = box.terminal(["bash", "--norc", "--noediting", "-i"])
    child.expect("host> ")
    yield child
    child.close(force=True)


def enter(shell, line, *expected):
    shell.sendline(line)
    for pattern in expected:
        shell.expect(pattern)


def expect_status(shell, status):
    shell.expect("host> ")
    enter(shell, "echo status=$?", f"status={status}\r\n", "host> ")


def inner_shell(shell):
    enter(shell, "$CORDON run --env 'PS1=in''side> ' bash --norc", "inside> ")


def running(shell, name):
    def names():
        for pid in descendants(shell.pid):
            try:
                yield open(f"/proc/{pid}/comm").read().strip()
            except OSError:
                continue

    box = shell.box
    wait_until(
        lambda: box.exec(f"pgrep -x {name}").status == 0 if box.is_apart else name in names()
    )


@pytest.mark.uid_matters
def test_it_gets_a_terminal_of_its_own(box, shell):
    look = "stat -L -c dev=%d. /proc/self/fd/0"
    enter(shell, look, r"dev=(\d+)\.")
    outer = shell.match.group(1)
    enter(shell, f"$CORDON run {look}", r"dev=(\d+)\.")
    assert shell.match.group(1) != outer


@pytest.mark.uid_matters
def test_dev_tty(shell):
    enter(shell, "$CORDON run sh -c 'echo a$?sk >/dev/tty; read x </dev/tty; echo got-$x'", "a0sk")
    enter(shell, "word", "got-word")
    expect_status(shell, 0)


def test_ctrl_c_ends_the_command(shell):
    enter(shell, "$CORDON run sleep 100")
    running(shell, "sleep")
    shell.sendintr()
    expect_status(shell, 130)


def test_ctrl_c_and_ctrl_z_work_in_an_inner_shell(shell):
    inner_shell(shell)
    enter(shell, "sleep 100")
    running(shell, "sleep")
    shell.sendcontrol("z")
    shell.expect("Stopped.*inside> ")
    enter(shell, "fg", "sleep 100")
    wait_until(lambda: all(process_state(pid) != "T" for pid in descendants(shell.pid)))
    shell.sendintr()
    shell.expect("inside> ")
    enter(shell, "exit 3")
    expect_status(shell, 3)


@pytest.mark.uid_matters
def test_ctrl_z_suspends_the_whole_job(shell):
    modes = termios.tcgetattr(shell.child_fd)
    enter(shell, "$CORDON run sed s/in/out/")
    running(shell, "sed")
    shell.sendcontrol("z")
    shell.expect("Stopped.*host> ")
    assert termios.tcgetattr(shell.child_fd) == modes
    enter(shell, "fg", "sed")
    wait_until(lambda: termios.tcgetattr(shell.child_fd) != modes)
    enter(shell, "input", "output")
    shell.sendeof()
    expect_status(shell, 0)


def test_a_resize_reaches_the_command(shell):
    shell.setwinsize(31, 91)
    script = 'trap "stty size; exit" WINCH; stty size; while :; do sleep 0.05; done'
    enter(shell, f"$CORDON run sh -c '{script}'", "31 91")
    shell.setwinsize(40, 120)
    shell.expect("40 120")
    expect_status(shell, 0)


def test_vim(box, shell):
    enter(shell, "$CORDON run vim.tiny -u NONE a.txt", '"a.txt" 1')
    shell.sendcontrol("z")
    shell.expect("Stopped.*host> ")
    enter(shell, "fg", "one")
    shell.send("A more\x1b:wq\r")
    shell.expect("M a.txt")
    expect_status(shell, 0)
    assert "+one more" in box.cordon("diff").ok()


def test_less_inside_with_piped_input(shell):
    enter(shell, "seq 1000 1999 | $CORDON run less", "1022")
    shell.send("G")
    shell.expect("1998")
    shell.send("q")
    expect_status(shell, 0)


def test_a_pager_outside_keeps_the_keyboard(shell):
    enter(shell, "$CORDON run sh -c 'seq 1000 1999; exec sleep 100' | less", "1022")
    shell.send(" ")
    shell.expect("1045")
    # If less is interrupted before it waits for a key, it drops the next one.
    wait_until(lambda: all(process_state(pid) != "R" for pid in descendants(shell.pid)))
    shell.sendintr()
    wait_until(lambda: len(descendants(shell.pid)) == 1)
    shell.send("q")
    expect_status(shell, 0)


def test_a_prompt_works_in_a_pipeline(shell):
    enter(shell, "$CORDON run sh -c 'read x; echo got-$x' | cat")
    enter(shell, "word", "got-word\r\n")
    expect_status(shell, 0)
    waits = "import select; select.select([0], [], []); print('got-' + input())"
    enter(shell, f'$CORDON run {PYTHON} -c "{waits}" | cat')
    enter(shell, "more", "got-more\r\n")


def test_a_background_job_runs_and_leaves_the_keyboard(shell):
    enter(shell, "$CORDON run sh -c 'sleep 0.3; echo d$?ne' &")
    enter(shell, "echo $((6*7))", "42", "d0ne")


@pytest.mark.parametrize("ending", ["exit 0", "kill -9 $$", "sleep 100"])
def test_the_terminals_modes_are_restored(box, ending):
    script = f"$CORDON run --timeout 2s sh -c 'stty raw -echo; {ending}'"
    child = box.terminal(["sh", "-c", f"a=$(stty -g); {script}; [ $a = $(stty -g) ] && echo same"])
    child.expect("same")


def test_closing_the_terminal_ends_the_sandbox(box):
    child = box.terminal([box.program, "run", "sleep", "100"])
    running(child, "sleep")
    family = [child.pid, *descendants(child.pid)]
    with open(os.devnull) as null:
        os.dup2(null.fileno(), child.child_fd)
    wait_until(lambda: not any(process_state(pid) for pid in family))


def test_a_command_that_suspends_itself_does_not_escape_its_time_limit(shell):
    limit = 6 if shell.box.backend == "vm" else 1  # emulation is slow to get as far as `kill`
    script = "setsid sleep 100 & kill -TSTP $$"
    enter(shell, f"$CORDON run --timeout {limit}s sh -c '{script}'", "Stopped")
    wait_until(lambda: not any(map(process_state, sandboxed(shell.pid))))
    enter(shell, "fg", "time limit")
    expect_status(shell, 124)


def test_tty_and_no_tty(box):
    assert box.run("test -t 0 && test -t 1 && cat", "--tty", input=b"x").ok().count("x") == 2
    assert box.run("test -t 1").status == 1
    child = box.terminal([box.program, "run", "--no-tty", "sh", "-c", "test -t 1 || echo piped"])
    child.expect("piped")
    child.expect(pexpect.EOF)


@pytest.mark.parametrize("redirect", ["", "</dev/null"])
def test_ctrl_c_stops_the_script_that_called_cordon(box, shell, redirect):
    enter(shell, f"bash -c '$CORDON run sleep 100 {redirect}; touch next'")
    running(shell, "sleep")
    shell.sendintr()
    expect_status(shell, 130)
    assert not (box.project / "next").exists()


def test_overlapping_runs_restore_the_modes(box):
    runs = "$CORDON run sleep 0.6 <&3 & sleep 0.3; $CORDON run sleep 1; wait"
    child = box.terminal(["sh", "-c", f"exec 3<&0; a=$(stty -g); {runs}; [ $a = $(stty -g) ]"])
    child.expect(pexpect.EOF)
    assert child.wait() == 0


def test_a_stopped_session_leader_hangs_nothing(box):
    assert box.run("kill -STOP $PPID; exit 3", "--tty").status == 3

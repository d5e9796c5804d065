"""Processes that a command leaves behind get a moment to finish their output."""

import subprocess
import time

import pexpect
import pytest
from box import TIMEOUT, wait_until

# The helper has certainly not written when the shell exits: it waits for that first.
LATE = "(while kill -0 $$ 2>/dev/null; do :; done; {}) &"
TEE = "exec > >(tee log) 2>&1; seq 20000; echo DONE"


@pytest.fixture(params=["run", "exec"])
def verb(request, box):
    if request.param == "exec":
        box.create()
    return request.param


def test_late_output_reaches_a_pipe(box, verb):
    assert box.cordon(verb, "--", "sh", "-c", LATE.format("echo late")).ok() == "late\n"
    assert box.cordon(verb, "--", "bash", "-c", TEE).ok().endswith("20000\nDONE\n")


def test_late_output_reaches_a_file(box, verb):
    with open(box.root / "output", "wb") as file:
        script = LATE.format("echo late") + " exit 3"
        assert box.cordon(verb, "--", "sh", "-c", script, stdout=file).status == 3
    assert (box.root / "output").read_text() == "late\n"


def test_late_output_reaches_a_terminal(box, verb):
    script = LATE.format("echo la''te")
    with box.terminal([box.program, verb, "--", "sh", "-c", script]) as screen:
        screen.expect("late")
        screen.expect(pexpect.EOF)


def test_a_late_write_to_the_workspace_is_staged(box):
    box.run(LATE.format("echo late > log"), stdout=subprocess.DEVNULL).ok()
    assert "+late" in box.cordon("diff").out


@pytest.mark.parametrize("flag", ["--no-tty", "--tty"])
def test_late_output_waits_for_a_slow_reader(box, verb, flag):
    script = LATE.format("head -c 450000 /dev/zero") + " echo ready"
    command = [box.program, verb, "--quiet", flag, "--", "sh", "-c", script]
    with box.start(command, bufsize=0) as process:
        while b"ready" not in process.stdout.readline():
            assert process.poll() is None
        time.sleep(3)  # longer than any grace
        assert process.communicate(timeout=TIMEOUT)[0].count(0) == 450000


@pytest.mark.parametrize("daemon", ["sleep 1000", "while :; do :; done", "yes"])
def test_a_daemon_does_not_keep_the_run_going(box, daemon):
    box.run(f"({daemon}) & exit 0", "--timeout=50s").ok()


def test_a_terminals_hang_up_still_reaches_what_is_left(box):
    box.create()
    helper = "sh -c 'trap \"touch hung-up; exit\" HUP; touch set; while :; do sleep 0.1; done' &"
    box.exec(f"{helper} until [ -e set ]; do sleep 0.1; done", "--tty").ok()
    wait_until(lambda: box.exec("test -e hung-up").status == 0)

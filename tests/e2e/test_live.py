"""Sandboxes that stay: create, exec, stop, inspect and ls, and who may reach their supervisor."""

import hashlib
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from box import TIMEOUT, PYTHON, UNUSED_ID, attempt, descendants, process_state, wait_until

VISIT = "import socket; peer = socket.socket(1); peer.connect('control'); "
VISIT += "reply = peer.makefile('rb')"


def running(box, program, *name):
    return box.exec(f"pgrep -x {program}", *name).status == 0


@pytest.mark.uid_matters
def test_commands_share_the_sandbox_and_its_changes_are_staged(box, mode):
    name = box.create(*mode)
    box.exec("echo kept > /tmp/note; rm a.txt; sleep 100 >/dev/null 2>&1 &").ok()
    assert box.exec("cat /tmp/note; pgrep -c sleep", name).ok() == "kept\n1\n"
    assert box.changes() == ["D\ta.txt"] and box.read("a.txt") == "one\n"
    box.cordon("stop").ok()
    box.cordon("apply").ok()
    assert not (box.project / "a.txt").exists()
    box.exec("true").refused("not running", "cordon create")


def test_exit_statuses(box):
    box.create()
    assert box.exec("exit 7").status == 7
    assert box.exec("kill -TERM $$").status == 143
    assert box.cordon("exec", "--", "no-such-program").status == 127
    assert box.cordon("exec", "--", "./a.txt").status == 126
    assert box.cordon("exec", "--detach", "--", "no-such-program").status == 127
    box.exec("true", "--workdir", "/absent").refused("/absent")
    assert box.exec("echo still").ok() == "still\n"


def test_bad_usage(box):
    box.exec("true").refused("no default sandbox", "cordon create")
    box.cordon("create", "--", "true").refused("takes no command")
    box.cordon("create", "--ro", "/absent").refused("/absent")
    assert box.sandboxes() == []
    box.create("--name", "one")
    box.cordon("create", "--name", "one").refused("in use", "cordon exec one")
    box.cordon("exec", "ls").refused("no sandbox named ls", "after --")
    box.cordon("exec", "one", "--detach").refused("needs a command")
    box.cordon("stop", "one", "two").refused("no sandbox named two")
    assert box.listed()["one"]["state"] == "running"


def test_a_second_create_gets_a_separate_sandbox(box):
    first, second = box.create(), box.create()
    box.exec("touch /tmp/mine", second).ok()
    assert first != second and box.exec("test -e /tmp/mine").status == 1


def test_directory_and_variables(box):
    box.create("--env", "FIRST=1", env={"DECOY": "decoy"})
    script = 'pwd; echo "$FIRST ${SECOND-} ${DECOY-}"'
    inner = box.project / "src"
    assert (
        box.exec(script, cwd=inner, env={"DECOY": "decoy"}, *["--workspace", ".."]).ok()
        == f"{inner}\n1  \n"
    )
    flags = ("--workdir", "src", "--env", "FIRST=2", "--env", "SECOND")
    assert box.exec(script, *flags, env={"SECOND": "mine"}).ok() == f"{inner}\n2 mine \n"


@pytest.mark.uid_matters
def test_a_command_is_as_confined_as_a_runs(box):
    script = (
        "grep -E '^(Cap|NoNewPrivs|Seccomp)' /proc/self/status; ls /proc/self/fd; ulimit -n; env"
    )
    expected = box.run(script).ok()
    box.create()
    assert sorted(box.exec(script).ok().splitlines()) == sorted(expected.splitlines())


@pytest.mark.parametrize("wiring", ["pipes", "files"])
def test_many_commands_at_once_keep_their_bytes_apart(box, wiring):
    box.create()
    count = 40

    def one(number):
        data = hashlib.shake_128(bytes([number])).digest(1 << 20)
        barrier = (
            f"touch /tmp/here{number}; until [ $(ls /tmp | wc -l) = {count} ]; do sleep 0.3; done"
        )
        if wiring == "pipes":
            return box.exec(f"{barrier}; cat", input=data).data == data
        source, target = box.write(box.outside / f"in{number}", data), box.outside / f"out{number}"
        with source.open("rb") as reading, target.open("wb") as writing:
            box.exec(f"{barrier}; cat", stdin=reading, stdout=writing).ok()
        return target.read_bytes() == data

    with ThreadPoolExecutor(count) as pool:
        assert all(pool.map(one, range(count)))


def test_a_reader_that_stalls_holds_up_nobody_else(box):
    box.create()
    with box.start([box.program, "exec", "--tty", "--", "yes"]) as stalled:
        stalled.stdout.read(1)
        stalled.send_signal(signal.SIGSTOP)
        assert box.exec("echo free").ok() == "free\n"
        stalled.kill()
    wait_until(lambda: not running(box, "yes"))


def test_signals_reach_the_command_and_a_killed_caller_takes_it_along(box):
    box.create()
    script = "trap 'exit 9' TERM; echo ready; sleep 100 & wait"
    with box.start([box.program, "exec", "--", "sh", "-c", script]) as caller:
        caller.stdout.readline()
        caller.terminate()
        assert caller.wait(TIMEOUT) == 9
    with box.start(
        [box.program, "exec", "--", "sh", "-c", "echo ready; tail -f /dev/null"]
    ) as caller:
        caller.stdout.readline()
        wait_until(lambda: running(box, "tail"))
        caller.kill()
    wait_until(lambda: not running(box, "tail"))


@pytest.mark.uid_matters
def test_a_terminal(box):
    box.create()
    shell = box.terminal([box.program, "exec", "--", "env", "PS1=in> ", "bash", "--norc"])
    shell.expect("in> ")
    shell.sendline("tty; sleep 100")
    shell.expect("/dev/pts/0")
    wait_until(lambda: running(box, "sleep"))
    shell.sendintr()
    shell.expect("in> ")
    shell.setwinsize(31, 101)
    shell.sendline("until [ \"$(stty size)\" = '31 101' ]; do sleep 0.1; done; exit 4")
    shell.expect_exact("exit\r\n")
    assert shell.wait() == 4


def test_a_detached_command_goes_on(box):
    box.create()
    pid = int(box.cordon("exec", "--detach", "--", "sleep", "100").ok())
    assert box.exec(f"cat /proc/{pid}/comm").ok() == "sleep\n"
    [command] = box.json("inspect")["commands"]
    assert (command["arguments"], command["pid"], command["kind"]) == (
        ["sleep", "100"],
        pid,
        "detached",
    )


def test_exec_joins_a_run_and_ends_with_it(box):
    with box.live("echo inside > /tmp/note"):
        assert box.exec("cat /tmp/note").ok() == "inside\n"
        joined = box.start([box.program, "exec", "--", "sh", "-c", "echo ready; exec sleep 100"])
        joined.stdout.readline()
        box.cordon("rm", "--force", ".").refused("while it is running")
    with joined:
        assert joined.wait(TIMEOUT) == 137 and b"had joined" in joined.stderr.read()


def test_stop_gives_a_runs_other_processes_their_time(box):
    slow = "(trap 'sleep 1; touch saved; exit' TERM; touch /tmp/up; sleep 100 & wait) &"
    with box.live(f"{slow} until [ -e /tmp/up ]; do sleep 0.1; done", status=143):
        box.cordon("stop", "--grace", "60s").ok()
    assert box.changes() == ["A\tsaved"]


def test_one_that_cannot_be_reached_keeps_no_other_from_stopping(root):
    root.host('unshare --net "$CORDON" create --name apart').ok()
    [apart] = root.supervisors()
    try:
        root.create("--name", "near")
        root.cordon("stop", "--all").refused("apart", f"`kill {apart}`")
        assert root.listed()["near"]["state"] == "stopped"
    finally:
        os.kill(apart, signal.SIGTERM)
    wait_until(lambda: not root.supervisors())


def test_stop_asks_first_and_then_kills(box):
    box.create()
    polite = "trap 'echo bye > last-words; exit' TERM; touch /tmp/one; sleep 100 & wait"
    box.exec(polite, "--detach").ok()
    box.exec("trap '' TERM; touch /tmp/two; sleep 100", "--detach").ok()
    wait_until(lambda: box.exec("ls /tmp/one /tmp/two").status == 0)
    family = [pid for each in box.supervisors() for pid in descendants(each)]
    box.cordon("stop", "--grace", "2s").ok()
    assert len(family) >= 3 and not any(map(process_state, family))
    assert box.changes() == ["A\tlast-words"]
    assert "not running" in box.cordon("stop").err


@pytest.mark.parametrize("is_suspended", [False, True])
def test_stop_ends_a_run(box, is_suspended):
    with box.live(status=143) as run:
        if is_suspended:
            run.send_signal(signal.SIGSTOP)
            [info] = box.listed().values()
            assert (info["state"], info["usage"]) == ("running", None)
        box.cordon("stop").ok()
    assert b"cordon stop" in run.complained


def test_a_limit_ends_the_whole_sandbox_and_says_so(box):
    box.create("--timeout", "3s", "--report", box.root / "report.json")
    result = box.exec("sleep 100")
    assert result.status == 124 and "time limit" in result.err
    wait_until(lambda: not box.supervisors())
    assert json.loads((box.root / "report.json").read_text())["outcome"] == "timeout"
    assert [each["limit"] for each in box.log(event="limit")] == ["timeout"]


@pytest.mark.uid_matters
def test_ls_shows_what_is_used_now(box):
    busy, idle = box.create("--name", "busy"), box.create("--name", "idle")
    hog = "import time; data = b'x' * (64 << 20); open('one', 'w'); open('two', 'w')\n"
    hog += "while time.process_time() < 60: pass"
    box.cordon("exec", busy, "--detach", "--", PYTHON, "-c", hog).ok()
    wait_until(lambda: box.listed()[busy]["changes"] == 2)
    wait_until(lambda: box.listed()[busy]["usage"]["cpu_percent"] > 10)
    found = box.listed()
    assert 64 << 20 < found[busy]["usage"]["memory_bytes"] < 128 << 20
    assert (found[idle]["changes"], found[idle]["usage"]["processes"]) == (0, 0)
    assert "MiB" in box.cordon("ls").ok() and "python3" in box.cordon("inspect", busy).ok()


@pytest.mark.parametrize("victim", ["supervisor", "guest"])
@pytest.mark.uid_matters
def test_after_a_crash_ls_tells_the_truth_and_the_changes_are_there(box, mode, victim):
    name = box.create(*mode)
    box.exec("echo new > b.txt; sleep 100 >/dev/null 2>&1 &").ok()
    [supervisor] = box.supervisors()
    family = [supervisor, *descendants(supervisor)]
    guests = [pid for pid in family if Path(f"/proc/{pid}/comm").read_text() == "cordon-guest\n"]
    os.kill((guests or family[1:])[0] if victim == "guest" else supervisor, signal.SIGKILL)
    wait_until(lambda: not any(map(process_state, family)))
    assert (box.listed()[name]["state"], box.listed()[name]["changes"]) == ("stopped", 1)
    assert box.log()[-1]["outcome"] == ("lost" if victim == "supervisor" else "error")
    box.exec("true").refused("not running")
    box.create(*mode)
    assert box.exec("cat b.txt").ok() == "new\n"
    box.cordon("log", "--verify").ok()


def test_after_a_restart_the_changes_are_there_and_marked(box):
    name = box.create()
    box.exec("echo new > b.txt").ok()
    [supervisor] = box.supervisors()
    family = [supervisor, *descendants(supervisor)]
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not any(map(process_state, family)))
    status = box.state / "sandboxes" / name / "status"
    with open("/proc/sys/kernel/random/boot_id", "rb") as file:
        boot = file.read().strip()
    status.write_bytes(status.read_bytes().replace(boot, b"0" * len(boot)))
    assert box.listed()[name]["state"] == "suspect"
    assert box.changes() == ["A\tb.txt"]


@pytest.mark.uid_matters
def test_rm_stops_a_created_sandbox_and_leaves_nothing(box):
    box.create("--name", "idle")
    box.create("--name", "busy")
    box.create("--name", "brief", "--rm")
    box.exec("sleep 100", "busy", "--detach").ok()
    box.cordon("rm", "busy").refused("commands are running", "--force")
    box.cordon("rm", "idle", "brief").ok()
    box.cordon("rm", "--force", "busy").ok()
    wait_until(lambda: not box.supervisors())
    assert {path.parent.name for path in box.state.glob("*/*")} <= {"cache", "reserve", "spares"}


def test_create_holds_none_of_the_callers_descriptors(box):
    script = '"$CORDON" create 5>&1 2>&1 | cat'
    assert box.host(script).ok().strip() in box.listed()


def test_created_sandboxes_share_one_empty_keyring(user):
    for _ in range(3):
        user.create("--new")
    keys = user.call(["cat", "/proc/keys"]).ok()
    assert [line.split()[-1] for line in keys.splitlines() if "cordon-empty" in line] == ["empty"]


@pytest.mark.uid_matters
def test_the_socket_is_out_of_a_sandboxs_sight(box):
    name = box.create()
    socket = box.state / "sandboxes" / name / "control"
    code = attempt(
        f"os.chdir({str(socket.parent)!r}); socket.socket(1).connect('control')", "os, socket"
    )
    assert box.call([PYTHON, "-c", code]).ok() == "done"
    assert box.cordon("exec", "--", PYTHON, "-c", code).ok() == "ENOENT"


def test_a_sandbox_that_is_shown_the_socket_still_gives_no_orders(user):
    name = user.create()
    socket = user.state / "sandboxes" / name / "control"
    flags = ("--rw", user.state, "--socket", socket, "--ro", os.path.dirname(user.program))
    order = f"CORDON_STATE_DIR={user.state} {user.program} exec {name} -- touch /tmp/forged"
    other = {"CORDON_STATE_DIR": str(user.directory(user.outside / "state"))}
    result = user.run(order, *flags, "--mode", "readonly", env=other)
    assert result.status == 125 and "no control requests from inside a sandbox" in result.err
    assert user.exec("test -e /tmp/forged").status == 1
    user.host(order).ok()
    user.exec("test -e /tmp/forged").ok()


def test_the_socket_serves_its_owner_only(as_root, user):
    name = user.create()
    code = f"import sys; {VISIT}; peer.shutdown(1); sys.stdout.buffer.write(reply.read())"
    directory = user.state / "sandboxes" / name

    def visit(**who):
        return subprocess.run(
            [PYTHON, "-c", code], cwd=directory, capture_output=True, timeout=TIMEOUT, **who
        )

    assert str(user.project).encode() in visit(user=UNUSED_ID).stdout
    assert b"PermissionError" in visit(user=UNUSED_ID + 1).stderr
    answer = visit().stdout
    assert b"belongs to another user" in answer and str(user.project).encode() not in answer


def test_garbage_on_the_socket_ends_only_that_visit(box):
    name = box.create()
    code = f"{VISIT}; peer.sendall(bytes([1, 0, 0, 0, 255])); reply.read()"
    box.call([PYTHON, "-c", code], cwd=box.state / "sandboxes" / name).ok()
    assert box.exec("echo still").ok() == "still\n"


def test_a_secrets_value_is_refused_in_a_command(box):
    box.create("--secret", "TOKEN@api.test", env={"TOKEN": "made-up-key"})
    box.exec("echo made-up-key").refused("the secret TOKEN")
    box.exec("true", "--env", "TOKEN", env={"TOKEN": "made-up-key"}).refused("the secret TOKEN")
    assert "made-up-key" not in box.cordon("log", "--json").ok()

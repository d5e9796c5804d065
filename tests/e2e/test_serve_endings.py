"""What a client is told when a process or a served sandbox ends, or a request is refused."""

import os
import signal
from pathlib import Path

import pytest
from box import descendants, wait_until
from served_calls import HOG, Served, assert_cut_short
from serving import serve

WAIT = "while [ ! -e /tmp/go ]; do sleep 0.05; done"


def supervisor_and_guest(box):
    """The fork server has the same name as the supervisor, and is its parent."""
    families = {pid: descendants(pid) for pid in box.supervisors()}
    supervisor = min((pid for pid in families if families[pid]), key=lambda pid: len(families[pid]))
    names = ((pid, Path(f"/proc/{pid}/comm").read_text()) for pid in families[supervisor])
    return supervisor, next(pid for pid, name in names if name == "cordon-guest\n")


# Root has cgroups, and the ordinary user has the watchdog.
@pytest.mark.uid_matters
def test_a_process_that_runs_out_of_memory_dies_alone(box):
    with serve(box, "--memory", "128M") as server:
        sandbox = Served(server)
        sandbox.run("echo home > note; echo temporary > /tmp/note").ok()
        bystander = sandbox.start(WAIT)
        ran = sandbox.run(f"exec {HOG}")
        assert ran.end["exitCode"] == 137
        assert all(
            "out of memory" in text and "128 MiB" in text for text in (ran.end["error"], ran.err)
        )
        assert sandbox.run("cat note /tmp/note; touch /tmp/go").ok() == "home\ntemporary\n"
        assert bystander.wait().end == {"exitCode": 0, "exited": True, "status": "exit status 0"}
        ran = sandbox.run(f"{HOG} | cat; echo after")
        assert ran.ok() == "after\n" and "out of memory" in ran.end["error"]
        assert "memory" not in sandbox.run("kill -9 $$").end["error"]
        assert [entry["limit"] for entry in box.log(sandbox.name, event="limit")] == ["memory"] * 2


@pytest.mark.uid_matters
def test_a_full_temp_directory_fails_the_write_and_not_the_sandbox(box):
    with serve(box, "--memory", "128M") as server:
        sandbox = Served(server)
        assert "No space left" in sandbox.run("head -c 200M /dev/zero > /tmp/large").err
        sandbox.run("rm /tmp/large").ok()


def test_code_that_runs_out_of_memory_is_told_so_and_its_context_starts_again(user):
    with serve(user, "--memory", "256M") as server:
        request, sandbox = ("POST", "/execute"), server.create()
        hog = "x = [b'x' * (8 << 20) for _ in range(64)]"
        assert b"out of memory" in server.ask(*request, {"code": hog}, sandbox)[1]
        assert b'"42"' in server.ask(*request, {"code": "6 * 7"}, sandbox)[1]


def test_exec_names_the_memory_limit_and_the_sandbox_goes_on(user):
    user.create("--memory", "128M")
    result = user.exec(f"exec {HOG}")
    assert result.status == 137 and "out of memory" in result.err
    user.exec("true").ok()


@pytest.mark.parametrize("how", ["kill", "timeout", "stop", "crash"])
def test_a_sandboxs_end_is_no_exit_status(user, how):
    with serve(user) as server:
        sandbox = Served(server)
        commands = [sandbox.start(script) for script in (WAIT, f"trap 'exit 0' TERM; {WAIT}")]
        if how == "crash":
            os.kill(supervisor_and_guest(user)[0], signal.SIGKILL)
        else:
            request = {
                "kill": ("", None, "DELETE"),
                "timeout": ("timeout", {"timeout": 0}),
                "stop": ("pause", {"memory": False}),
            }[how]
            assert sandbox.control(*request)[0] == 204
        for command in commands:
            assert_cut_short(command.wait(), "killed or reached its end of life")
        assert_cut_short(sandbox.run("true"))


def test_a_pause_that_keeps_memory_ends_no_command(user):
    with serve(user) as server:
        sandbox = Served(server)
        command = sandbox.start(f"{WAIT}; exit 7")
        assert sandbox.control("pause")[0] == 204
        assert_cut_short(sandbox.run("true"), "paused")
        sandbox.control("connect")
        sandbox.run("touch /tmp/go").ok()
        assert command.wait().end["exitCode"] == 7


def test_a_commands_timeout_is_no_exit_status_for_a_later_listener(user):
    with serve(user) as server:
        sandbox = Served(server)
        command = sandbox.start(WAIT, headers={"Connect-Timeout-Ms": "1500"})
        later = sandbox.follow(command.pid).wait()
        assert command.wait().error["code"] == "deadline_exceeded" and later.end is None


def test_a_sandbox_that_crashes_keeps_its_files_until_its_timeout(user):
    def crash():
        os.kill(supervisor_and_guest(user)[1], signal.SIGKILL)

    with serve(user) as server:
        sandbox = Served(server)
        sandbox.run("echo kept > note").ok()
        crash()
        sandbox.await_state("paused")
        assert_cut_short(sandbox.run("true"), "died", "connect")
        assert sandbox.control("connect")[0] in (200, 201)
        assert sandbox.run("cat note").ok() == "kept\n"
        assert sandbox.control("timeout", {"timeout": 2})[0] == 204
        crash()
        wait_until(lambda: user.sandboxes() == [])


def test_the_cause_of_a_crash_outlasts_the_server_until_a_client_pauses(user):
    with serve(user) as server:
        sandbox = Served(server)
        sandbox.run("echo kept > note").ok()
        os.kill(supervisor_and_guest(user)[0], signal.SIGKILL)
        sandbox.await_state("paused")
    with serve(user) as server:
        sandbox.server = server
        assert_cut_short(sandbox.run("true"), "supervisor died")
        assert [sandbox.control("pause")[0] for _ in range(2)] == [204, 409]
        assert_cut_short(sandbox.run("true"), "is paused")
        assert sandbox.control("connect")[0] in (200, 201)
        assert sandbox.run("cat note").ok() == "kept\n"


def test_the_disk_limit_is_named_and_the_files_stay(user):
    with serve(user, "--disk", "8M") as server:
        sandbox = Served(server)
        ran = sandbox.run("echo kept > note; head -c 20M /dev/zero > large; sleep 20")
        assert_cut_short(ran, "--disk")
        sandbox.await_state("paused")
        assert_cut_short(sandbox.run("true"), "--disk", "cordon cp")
        user.cordon("cp", f"{sandbox.name}:/home/user/note", "copied").ok()
        assert user.read("copied") == "kept\n"
        status, body = sandbox.control("connect")
        assert status == 422 and "--disk" in body["message"]


def test_the_process_limit_refuses_a_command_and_ends_nothing(user):
    with serve(user, "--pids", "4") as server:
        sandbox = Served(server)
        commands = [sandbox.start("exec sleep 60") for _ in range(8)]
        error = commands[-1].wait().error
        assert error["code"] == "resource_exhausted" and "--pids" in error["message"]
        request = {"process": {"pid": commands[0].pid}, "signal": "SIGNAL_SIGKILL"}
        assert server.ask("POST", "/process.Process/SendSignal", request, sandbox.sandbox)[0] == 200
        assert commands[0].wait().end["exitCode"] == 137
        sandbox.run(":").ok()
        sandbox.control(method="DELETE")
        for command in commands:
            command.wait()


def test_a_refusal_is_a_4xx(user):
    with serve(user) as server:
        sandbox = Served(server)
        assert server.ask("POST", "/sandboxes", {"volumeMounts": [{"name": "a"}]})[0] == 400
        assert server.ask("GET", "/volumes")[0] == 400
        assert server.ask("POST", "/sandboxes", b"{}", Transfer_Encoding="gzip")[0] == 400
        assert sandbox.call("Unknown")[0] == 400
        assert sandbox.call("Move", source="/home/user", destination="/home/other")[0] // 100 == 4
        assert sandbox.call("Remove", path="/tmp")[0] // 100 == 4
        sandbox.run(
            "cp /usr/bin/sleep busy; ./busy 60 >&- 2>&- &"
            " until cmp -s busy /proc/$!/exe; do :; done"
        ).ok()
        status, body = sandbox.file("busy", b"text")
        assert status == 400 and b"busy" in body
        # Someone else runs the paused sandbox.
        assert sandbox.control("pause", {"memory": False})[0] == 204
        user.create("--name", sandbox.name)
        status, body = sandbox.control("connect")
        assert status == 422 and "in use" in body["message"]


def test_successful_file_calls_are_not_logged_as_killed(user):
    with serve(user) as server:
        sandbox = Served(server)
        for index in range(10):
            assert sandbox.file(f"note{index}", b"text")[0] == 200
            assert sandbox.call("Stat", path=f"note{index}")[0] == 200
            assert sandbox.file(f"note{index}") == (200, b"text")
        assert sandbox.control("pause", {"memory": False})[0] == 204
        assert [entry["exit_code"] for entry in user.log(sandbox.name, event="exit")] == [0] * 30

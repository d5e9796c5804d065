"""A served sandbox's users and endings, on each backend."""

import pytest
from backends import TRAITS, not_for, only_for
from images import directory
from served_calls import HOG, Served, assert_cut_short
from serving import serve
from user_images import import_image

WHO = "echo $(whoami) $HOME $(pwd -P)"


def test_the_user_is_honoured_or_refused(box):
    with serve(box) as server:
        sandbox = Served(server)
        assert sandbox.file("/home/user/note", b"text")[0] == 200
        assert sandbox.run("cat ~/note").ok() == "text"
        ran = sandbox.run(WHO, "user")
        if "moves-paths" in TRAITS[box.backend]:
            assert ran.error["code"] == "invalid_argument"
        else:
            assert sandbox.run(WHO).ok() == ran.ok() == "user /home/user /home/user\n"
            assert sandbox.run("true", "root").error["code"] == "invalid_argument"
        command = sandbox.start("sleep 600")
        assert sandbox.control(method="DELETE")[0] == 204
        assert_cut_short(command.wait())


@not_for("moves-paths remote")
def test_sudo_gives_a_served_sandbox_root(box):
    with serve(box, *import_image(box, directory("root")), "--sudo") as server:
        sandbox = Served(server)
        assert sandbox.run("whoami; sudo whoami").ok() == "user\nroot\n"
        assert sandbox.run(WHO, "root").ok() == "root /root /root\n"
        assert sandbox.file("/etc/new", b"text", "root")[0] == 200
        assert sandbox.control(method="DELETE")[0] == 204


@not_for("moves-paths remote")
def test_without_an_image_there_is_a_workspace_directory_that_lasts(box):
    with serve(box) as server:
        sandbox = Served(server)
        sandbox.run("echo kept >/workspace/note").ok()
        sandbox.restart()
        assert sandbox.run("cat /workspace/note").ok() == "kept\n"
        assert sandbox.control(method="DELETE")[0] == 204


@pytest.fixture
def limited(box):
    with serve(box, "--memory", "256M") as server:
        sandbox = Served(server)
        sandbox.run("echo kept > note").ok()
        yield sandbox
        assert sandbox.run("cat note").ok() == "kept\n"
        assert sandbox.control(method="DELETE")[0] == 204


@not_for("emulated pod")
def test_a_process_that_runs_out_of_memory_dies_alone(limited):
    bystander = limited.start("exec cat", stdin=True)
    ran = limited.run(f"exec {HOG}")
    assert ran.end["exitCode"] == 137 and "out of memory" in ran.end["error"]
    assert "memory" not in limited.run("kill -9 $$").end["error"]
    request = ("POST", "/process.Process/CloseStdin", {"process": {"pid": bystander.pid}})
    assert limited.server.ask(*request, limited.sandbox)[0] == 200
    bystander.wait().ok()


@only_for("emulated")
def test_a_sandbox_that_runs_out_of_memory_is_paused(limited):
    assert_cut_short(limited.run(HOG), "--memory")
    limited.await_state("paused")
    assert limited.control("connect")[0] in (200, 201)

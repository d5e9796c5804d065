"""What an earlier release stored, or left running, works with this build."""

import fcntl
import json
import os
import socket
import struct
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from box import TIMEOUT, tree_of
from serving import serve
from stored_state import SHOW_BUSYBOX, box_at_root, unpack

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("*.tar.xz"))
CHANGES = ["M\ta.txt", "A\tearly.txt", "D\tgone.txt", "A\tlink", "D\tsrc/b.txt", "A\tsrc/new.txt"]


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.partition(".")[0])
def stored(request, as_root, user):
    archive = request.param.read_bytes()
    with box_at_root(user.directory(user.root / "stored"), user.program, user.uid) as restored:
        unpack(archive, restored)
        yield restored
        restored.cordon("stop", "--all", "--grace", "0")


def test_every_sandbox_is_listed_and_its_log_goes_on(stored):
    listed = stored.listed()
    [served] = os.listdir(stored.state / "servers/api")
    assert {name: each["changes"] for name, each in listed.items()} == {
        **{"applied": 0, "imaged": 0, "forked": 0, "overlay": 7, "copy": 7},
        **{"moved": 1, "killed": 1, served: 1},
    }
    assert {each["state"] for each in listed.values()} == {"stopped"}
    assert listed["overlay"]["checkpoints"] == listed["copy"]["checkpoints"] == ["early"]
    stored.run("true", "--name", "applied").ok()
    assert len(stored.log("applied", event="start")) == 2
    for name in listed:
        stored.cordon("log", name, "--verify").ok()


@pytest.mark.parametrize("name", ["overlay", "copy"])
def test_a_sandbox_is_continued_applied_and_undone(stored, name):
    def host_state():
        return stored.host("git log --format=%s; git status --short; cat a.txt; ls . src").ok()

    stored.write("untouched.txt", "edited on the host\n")
    before = host_state()
    assert stored.changes(name) == CHANGES
    script = "cat ~/note a.txt; ls src; test ! -e gone.txt -a ! -e secret.txt; echo more >> a.txt"
    assert stored.run(script, "--name", name).ok() == "note\none\nbox\nnew.txt\n"
    stored.cordon("apply", name).ok()
    assert stored.read("a.txt") == "one\nbox\nmore\n" and stored.read("secret.txt") == "old\n"
    assert stored.read("untouched.txt") == "edited on the host\n"
    assert os.listdir(stored.project / "src") == ["new.txt"]
    assert stored.host("git fsck --no-dangling; git log --format=%s").ok() == "second\nfirst\n"
    stored.cordon("undo", name).ok()
    assert host_state() == before


@pytest.mark.parametrize("name", ["overlay", "copy"])
def test_baselines_still_show_conflicts_and_checkpoints_roll_back(stored, name):
    stored.host("echo host >> a.txt; git commit -qm host a.txt").ok()
    report = json.loads(stored.cordon("apply", name, "--json").out)
    assert "a.txt" in [each["path"] for each in report["conflicts"]]
    assert [each["name"] for each in report["conflicting_refs"]] == ["refs/heads/main"]
    stored.cordon("rollback", name, "early").ok()
    assert stored.changes(name) == ["A\tearly.txt"]


@pytest.mark.parametrize("name", ["overlay", "copy"])
def test_cp_keeps_the_view_of_the_last_start(stored, name):
    stored.cordon("cp", f"{name}:secret.txt", "../out").refused("No such file")
    stored.cordon("cp", f"{name}:early.txt", "../out").ok()


def test_an_earlier_apply_is_undone(stored):
    stored.write("added.txt", "edited\n")
    assert "added.txt: edited since" in stored.cordon("undo").err
    stored.write("added.txt", "added\n")
    stored.cordon("undo").ok()
    assert stored.host("git status --short; cat applied.txt").ok() == "old\n"


def test_a_move_and_a_killed_run_are_remembered(stored):
    report = stored.reported("test -e moved.txt", "--name", "moved")[1]
    assert (report["backend"], report["limits"]["timeout"]["value"]) == ("chroot", 3600)
    assert [each["path"] for each in stored.json("diff", "killed")["changes"]] == ["killed.txt"]


@pytest.mark.parametrize("name", ["imaged", "forked"])
def test_a_sandbox_goes_on_with_its_image_and_its_changes_to_it(stored, name):
    assert stored.json("image", "ls")["images"][0]["names"] == ["tiny:latest"]
    script = "read a < /etc/os-release; read b < /etc/layer; echo $a $b"
    flags = ("--name", name, *SHOW_BUSYBOX)
    assert stored.run(script, *flags).ok() == "ID=stored layer\n"


def test_a_served_sandbox_resumes(stored):
    [name] = os.listdir(stored.state / "servers/api")
    with serve(stored, "--name", "api") as server:
        found = json.loads(server.ask("GET", f"/sandboxes/{name}")[1])
        assert (found["state"], found["metadata"]) == ("paused", {"owner": "ada"})
        sandbox = json.loads(server.ask("POST", f"/sandboxes/{name}/connect", {"timeout": 60})[1])
        server.run(sandbox, f"echo $GREETING >> {stored.project}/served.txt")
        assert server.ask("DELETE", f"/sandboxes/{name}")[0] == 204
    stored.cordon("apply", name).ok()
    assert stored.read("served.txt") == "served\nhello\n"


def test_the_format_is_raised_so_that_the_earlier_release_refuses_it(stored):
    assert os.readlink(stored.state / "format") == "1"
    stored.cordon("ls").ok()
    assert os.readlink(stored.state / "format") == "2"


def test_a_killed_runs_container_is_removed_by_its_record_of_version_1(user):
    def words(*texts):
        return struct.pack("<I", len(texts)) + b"".join(map(text, texts))

    user.run("true").ok()
    removed = user.outside / "removed"
    record = text("left") + struct.pack("<I", 1) + words("/bin/touch", str(removed)) + words("A=1")
    user.write(user.state / "containers/left", record)
    assert "removed 1 container" in user.cordon("gc").ok() and removed.exists()


@pytest.mark.parametrize("record", ["status", "trees/workspace/manifest", "moved"])
def test_a_newer_record_is_refused_and_left_alone(user, record):
    user.run("echo box >> a.txt", "--name", "s", "--hide", "src").ok()
    user.cordon("move", "s", "--backend", "chroot").ok()
    path = user.state / "sandboxes/s" / record
    content = path.read_bytes()
    assert content.startswith(b"\xff\xff\xff\xffREC")
    newer = content[:7] + b"\x63" + content[8:]
    path.write_bytes(newer)
    before = tree_of(user.project)
    command = ["run", "--name", "s", "true"] if record == "moved" else ["apply", "s"]
    user.cordon(*command).refused("version 99", "upgrade Cordon")
    assert path.read_bytes() == newer and tree_of(user.project) == before


def text(value):
    value = value.encode() if isinstance(value, str) else value
    return struct.pack("<I", len(value)) + value


def control(body):
    return text(b"\x13" + text(body))


# As a supervisor of the first release sends and expects them. They must never change.
WELCOME = bytes.fromhex("00 00 02000000 01 01 f7100000 f7100000") + text("/p") + text("/p")
STATUS = bytes.fromhex(
    "02 67bf5831b198f618 01000000 01000000 02 02000000 05000000736c656570 020000003630"
    "f9eb0632b198f618 02000000 00000000 00000000 0000000000000000 0064030000000000 01000000"
)
INSPECT = bytes.fromhex("00 01")
STOP_IN_2_SECONDS = bytes.fromhex("01 d007000000000000")


@contextmanager
def earlier_supervisor(box, name, version):
    """Holds a sandbox as a running one, and yields the frames that it receives."""
    directory = box.state / "sandboxes" / name
    hello, received = text(struct.pack("<BI", 0, version)), []

    def attend(connection):
        connection.sendall(hello + control(WELCOME))
        while size := connection.recv(4, socket.MSG_WAITALL):
            frame = size + connection.recv(struct.unpack("<I", size)[0], socket.MSG_WAITALL)
            received.append("hello" if frame == hello else frame)
            if frame == control(INSPECT):
                connection.sendall(control(STATUS))
            elif frame != hello:
                return True
        return False

    def supervise():
        with status, listener:
            while True:
                with listener.accept()[0] as connection:
                    if attend(connection):
                        return status.close()

    status = open(directory / "status", "r+b")
    fcntl.fcntl(status, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 1, 0))
    listener = socket.socket(socket.AF_UNIX)
    listener.settimeout(TIMEOUT)
    listener.bind(str(directory / "control"))
    listener.listen()
    box.own(directory / "control")
    thread = threading.Thread(target=supervise, daemon=True)
    thread.start()
    yield received
    thread.join(TIMEOUT)


@pytest.mark.parametrize("version", [2, 1000], ids=["first-release", "any-other"])
def test_a_sandbox_that_another_release_runs_is_listed_and_stopped(stored, version):
    with earlier_supervisor(stored, "overlay", version) as received:
        assert stored.listed()["overlay"]["state"] == "running"
        assert "sleep 60  (process 2, detached)" in stored.cordon("inspect", "overlay").ok()
        stored.exec("true", "overlay").refused("another release", "cordon stop overlay")
        stored.cordon("stop", "overlay", "--grace", "2s").ok()
    assert received[-2:] == ["hello", control(STOP_IN_2_SECONDS)]
    assert set(received[:-1]) == {"hello", control(INSPECT)}
    assert stored.listed()["overlay"]["state"] == "stopped"

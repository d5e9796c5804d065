"""What an earlier release stored, or left running, works with this build."""

import json
import os
from pathlib import Path

import pytest
from serving import serve
from stored_state import SHOW_BUSYBOX, box_at_root, unpack

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("*.tar.xz"))
CHANGES = ["M\ta.txt", "A\tearly.txt", "D\tgone.txt", "A\tlink", "D\tsrc/b.txt", "A\tsrc/new.txt"]


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.partition(".")[0])
def stored(request, as_root, user):
    archive = request.param.read_bytes()
    with box_at_root(user.folder(user.root / "stored"), user.program, user.uid) as restored:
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
def test_an_image_and_the_changes_to_it_are_there(stored, name):
    assert stored.json("image", "ls")["images"][0]["names"] == ["tiny:latest"]
    script = "read a < /etc/os-release; read b < /etc/layer; echo $a $b"
    flags = ("--name", name, "--image", "tiny", *SHOW_BUSYBOX)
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

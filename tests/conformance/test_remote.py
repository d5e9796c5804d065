"""What every backend for another machine owes: only what is shown leaves, and nothing is lost."""

import subprocess

import pytest
from backends import only_for
from box import descendants, process_state, wait_until

pytestmark = [pytest.mark.smoke, only_for("remote")]


def remote_has(box, text):
    top = box.remote if box.backend == "ssh" else "/var/lib/containerd/kube/kubelet/pods"
    search = ["grep", "-rqsF", "--devices=skip", f"{box.root.name} {text}", top]
    return subprocess.run(search).returncode == 0


def test_only_what_the_plan_shows_leaves(box):
    mark = box.root.name
    for name in ("shown", ".env", "src/.env", "../parent", "../.ssh/key"):
        box.write(name, f"{mark} {name}\n")
    for name in ("shown", "hidden"):
        box.write(box.outside / "data" / name, f"{mark} data/{name}\n")
    flags = ("--hide", ".env", "--ro", box.outside / "data", "--hide", box.outside / "data/hidden")
    flags += ("--allow", "api.test", "--secret", "KEY@api.test")
    with box.live(":", ":", *flags, env={"KEY": f"{mark} secret"}):
        assert remote_has(box, "shown") and remote_has(box, "data/shown")
        for name in (".env", "src/.env", "../", "data/hidden", "secret"):
            assert not remote_has(box, name), name
    inner = box.write(box.outside / "data/work/.env", f"{mark} covered\n").parent
    with box.live("cat ../shown", ":", "--hide", ".env", "--ro", "..", cwd=inner):
        assert not remote_has(box, "covered")


def test_changes_are_fetched_as_the_run_goes_and_even_after_cordon_is_killed(box):
    with box.live("echo early > early", ":", status=None) as run:
        [copy] = box.state.glob("sandboxes/*/trees/workspace/files")
        wait_until((copy / "early").exists)
        box.exec("echo late > late; mkdir locked; echo x > locked/f; chmod 0 locked").ok()
        family = descendants(run.pid)
        run.kill()
    assert box.changes() == ["A\tearly", "A\tlate", "A\tlocked/f"]
    wait_until(lambda: not any(map(process_state, family)))
    assert box.json("gc")["containers"] == (box.backend == "kubernetes")


def test_a_hidden_file_does_not_leave_in_gits_history_unasked(box):
    box.init_git()
    box.run("true", "--hide", "a.txt").refused("git tracks the hidden", "send-history=true")
    box.run("test ! -e .git -a ! -e a.txt", "--hide", "a.txt", "--hide", ".git").ok()
    box.run("git rm -q --cached a.txt").ok()
    box.run("true", "--hide", "a.txt").refused("git tracks the hidden")


def test_what_cannot_work_there_is_refused(box):
    for flags in (("--mode", "direct"), ("--rw", box.outside)):
        box.run("true", *flags).refused("writes no real file", "namespace" * (box.backend == "ssh"))
    box.run("true", "--risk", "high").refused("this machine's own kernel")
    assert box.sandboxes() == []

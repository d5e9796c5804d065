"""What every backend for another machine owes: only what is shown leaves, and nothing is lost."""

import os
from pathlib import Path

import pytest
from backends import only_for
from box import descendants, process_state, wait_until

pytestmark = [pytest.mark.smoke, only_for("far")]


def far_files():
    """Every file that a far side holds, of any test."""
    for top in ("/var/lib/containerd/kube/kubelet/pods", "/var/tmp"):
        for folder, folders, files in os.walk(top):
            if top == "/var/tmp" and folder.count("/") == 3:
                folders[:] = [name for name in folders if name == "far"]
            yield from (Path(folder, name) for name in files if folder.count("/") > 3)


def far_side_has(text):
    def holds_it(path):
        try:
            return path.is_file() and path.stat().st_size < 1000 and text in path.read_bytes()
        except OSError:
            return False

    return any(map(holds_it, far_files()))


def test_only_what_the_plan_shows_leaves(box):
    mark = box.root.name
    for name in ("shown", ".env", "src/.env", "../parent", "../.ssh/key"):
        box.write(name, f"{mark} {name}\n")
    for name in ("shown", "hidden"):
        box.write(box.outside / "data" / name, f"{mark} data/{name}\n")
    box.write(box.outside / "data/work/.env", f"{mark} covered\n")
    flags = ("--hide", ".env", "--ro", box.outside / "data", "--hide", box.outside / "data/hidden")
    flags += ("--allow", "api.test", "--secret", "KEY@api.test")
    with box.live(":", ":", *flags, env={"KEY": f"{mark} secret"}):
        assert far_side_has(f"{mark} shown".encode()) and far_side_has(
            f"{mark} data/shown".encode()
        )
        for name in (".env", "src/.env", "../", "data/hidden", "covered", "secret"):
            assert not far_side_has(f"{mark} {name}".encode()), name


def test_changes_are_fetched_as_the_run_goes_and_even_after_cordon_is_killed(box):
    with box.live("echo early > early", ":", status=None) as run:
        [copy] = box.state.glob("sandboxes/*/trees/workspace/copy")
        wait_until((copy / "early").exists)
        box.exec("echo late > late; mkdir locked; echo x > locked/f; chmod 0 locked").ok()
        family = descendants(run.pid)
        run.kill()
    assert box.changes() == ["A\tearly", "A\tlate", "A\tlocked/f"]
    wait_until(lambda: not any(map(process_state, family)))
    assert box.json("gc")["containers"] == (box.backend == "kubernetes")


def test_what_cannot_work_there_is_refused(box):
    for flags in (("--mode", "direct"), ("--rw", box.outside)):
        box.run("true", *flags).refused("writes no real file", "namespace" * (box.backend == "ssh"))
    box.run("true", "--risk", "high").refused("this machine's own kernel")
    assert box.sandboxes() == []

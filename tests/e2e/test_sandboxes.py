"""Checkpoints, forks, flushing, and the upkeep of the state directory."""

import json
import os
from pathlib import Path

import pytest
from box import tree_of, wait_until

pytestmark = pytest.mark.uid_matters


def test_checkpoint_and_rollback(box, mode):
    box.run("rm -r src; mkdir src; echo 1 > f; echo 1 > ~/f", *mode).ok()
    changes = box.changes()
    assert box.cordon("checkpoint", ".").ok() == "1\n"
    box.run("echo 2 > f; echo 2 > ~/f; rm a.txt", *mode).ok()
    box.cordon("checkpoint", ".", "1").refused("taken")
    box.cordon("rollback", ".", "absent").refused("no checkpoint absent", "1")
    box.cordon("rollback", ".", "1").ok()
    assert box.changes() == changes
    assert box.run("cat f ~/f; ls src", *mode).ok() == "1\n1\n"
    box.cordon("rollback", ".", "before-rollback").ok()
    assert box.run("cat f ~/f", *mode).ok() == "2\n2\n"


def test_several_attempts_start_from_one_point_and_one_is_applied(box, mode):
    box.run("echo base >> a.txt; touch ~/login", "--name", "base", *mode).ok()
    for name in ("left", "right"):
        box.cordon("fork", "base", name).ok()
        box.run(f"test -e ~/login; echo {name} >> a.txt", "--name", name, *mode).ok()
    box.cordon("fork", "base", "left").refused("exists already")
    box.cordon("apply", "left").ok()
    assert box.read("a.txt") == "one\nbase\nleft\n"
    assert box.cordon("apply", "right").status == 1
    box.cordon("undo").ok()
    box.cordon("apply", "right").ok()
    assert box.read("a.txt") == "one\nbase\nright\n"


def test_a_fork_of_a_copy_does_not_revert_the_hosts_edits(box):
    box.run("touch new", "--mode", "copy").ok()
    box.write("a.txt", "host\n")
    box.cordon("fork", ".", "twin").ok()
    assert box.changes("twin") == ["A\tnew"]


def test_a_running_sandbox_is_not_removed(box):
    with box.live("touch new"):
        box.cordon("rm", "--force", ".").refused("running")
        assert [each["state"] for each in box.listed().values()] == ["running"]
        box.cordon("gc", "--older-than", "0", "--force").ok()
    assert box.changes() == ["A\tnew"]


def test_ls_and_rm(box):
    assert box.listed() == {} and not box.state.exists()
    box.run("touch 1 2", "--name", "busy").ok()
    box.run("true", "--name", "idle").ok()
    assert {name: each["changes"] for name, each in box.listed().items()} == {"busy": 2, "idle": 0}
    assert box.cordon("ls").ok().splitlines()[1].split()[:3] == ["busy", "stopped", "2"]
    box.cordon("rm", "idle", "absent").refused("absent")
    assert box.cordon("rm", "idle", "busy").status == 1 and box.sandboxes() == ["busy"]
    box.cordon("rm", "--force", "busy").ok()
    assert box.sandboxes() == []


def test_gc_takes_what_is_old_and_never_unapplied_changes_unasked(box):
    box.run("rm a.txt", "--name", "applied").ok()
    box.cordon("apply", "applied").ok()
    box.run("touch new", "--name", "staged").ok()
    with box.live("touch new", ":", "--name", "killed", status=-9) as run:
        run.kill()

    def collect(*flags):
        return json.loads(box.cordon("gc", "--json", *flags).ok())

    expected = {
        "sandboxes": [],
        "kept": [],
        "undo_records": 0,
        "logs": 0,
        "build_cache": 0,
        "containers": 0,
    }
    expected["machines"] = 0
    assert collect() == expected
    expected |= {"sandboxes": ["applied"], "kept": ["killed", "staged"], "undo_records": 1}
    assert collect("--older-than", "0", "--dry-run") == expected == collect("--older-than", "0")
    assert box.cordon("undo").status == 1 and box.changes("staged") == ["A\tnew"]
    collect("--older-than", "0", "--force")
    assert box.sandboxes() == []


def test_a_newer_format_is_refused_and_left_alone(box):
    box.run("touch new").ok()
    wait_until(lambda: all(each["flushed"] for each in box.listed().values()))
    assert os.readlink(box.state / "format") == "2" and box.state.stat().st_mode & 0o777 == 0o700
    (box.state / "format").unlink()
    box.link(box.state / "format", "3")
    before = tree_of(box.state)
    for command in (["run", "true"], ["diff"], ["apply"], ["undo"], ["ls"], ["gc"]):
        box.cordon(*command).refused("format 3", "upgrade")
    assert tree_of(box.state) == before


def restart(box):
    """Makes the sandbox look as if it was last used before the machine started again."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    status = box.state / "sandboxes" / box.sandboxes()[0] / "status"
    status.write_bytes(status.read_bytes().replace(boot, b"0" * len(boot)))
    return status.parent


def test_flushed_changes_survive_a_restart(box, mode):
    box.run("echo x > new", *mode).ok()
    wait_until(lambda: all(each["flushed"] for each in box.listed().values()))
    restart(box)
    assert "suspect" not in box.cordon("diff").err
    box.cordon("apply").ok()


def test_unflushed_changes_are_suspect_after_a_restart(box, mode):
    with box.live("echo x > new", ":", *mode, status=-9) as run:
        run.kill()
    restart(box)
    assert "suspect" in box.cordon("diff").err and "suspect" in box.run("true", *mode).err
    assert [each["state"] for each in box.listed().values()] == ["suspect"]
    assert box.cordon("apply").status == 1 and not (box.project / "new").exists()
    box.cordon("apply", "--force").ok()
    assert box.read("new") == "x\n" and box.run("true", *mode).err == ""


def test_records_torn_by_a_power_cut_lose_no_change(box):
    box.run("echo x >> a.txt").ok()
    wait_until(lambda: all(each["flushed"] for each in box.listed().values()))
    directory = restart(box)
    (directory / "status").write_bytes(b"")
    (directory / "trees/workspace/baseline").write_bytes(b"\xff" * 9)
    assert box.changes() == ["M\ta.txt"] and box.cordon("apply").status == 1


def test_the_flush_is_off_the_callers_path(box):
    trace = box.outside / "trace"

    def flushes(*arguments):
        box.call(["strace", "-o", trace, "-e", "syncfs,fsync,sync", box.program, *arguments]).ok()
        return trace.read_text().count("sync")

    assert flushes("run", "touch", "new") == 0
    wait_until(lambda: all(each["flushed"] for each in box.listed().values()))
    (box.state / "sandboxes" / box.sandboxes()[0] / "flushed").write_text("")
    assert not any(each["flushed"] for each in box.listed().values())

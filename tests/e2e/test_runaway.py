"""With no limit set, a runaway still cannot take the machine down."""

import os
from pathlib import Path

import pytest
from box import sandboxed, wait_until

# At most 60 MiB or 3,000 files, and slow enough for a disk so small.
FILL = "for n in $(seq 240); do head -c 256K /dev/zero >> {}/junk; sleep .01; done"
LITTER = "for n in $(seq 600); do touch $n-a $n-b $n-c $n-d $n-e; sleep .01; done"


def free_blocks(path):
    return os.statvfs(path).f_bavail


@pytest.mark.uid_matters
def test_the_oom_killer_picks_the_sandbox_first(box):
    assert int(box.host("cat /proc/self/oom_score_adj").ok()) < 1000
    if box.backend not in ("vm", "gvisor"):
        assert box.run("cat /proc/self/oom_score_adj").ok() == "1000\n"
        return
    # The host's kernel knows only the processes that run the other one.
    with box.live() as run:
        scores = {Path(f"/proc/{pid}/oom_score_adj").read_text() for pid in sandboxed(run.pid)}
    assert scores == {"1000\n"}


@pytest.mark.parametrize("place", [".", "~", "--rw"])
@pytest.mark.uid_matters
def test_a_run_is_stopped_before_it_fills_the_disk(box, mount, place):
    small = mount(box.root / "small", "size=48m")
    flags = ("--rw", small) if place == "--rw" else ()
    if not flags:
        box.env["CORDON_STATE_DIR"] = str(small / "state")
    result, report = box.reported(
        "echo work > a.txt; " + FILL.format(small if flags else place), *flags
    )
    assert result.status == 137 and report["outcome"] == "disk" and "filling the disk" in result.err
    assert free_blocks(small) > 0
    box.cordon("apply", "--", "a.txt").ok()
    assert box.read("a.txt") == "work\n"
    box.run(f"rm {small if flags else place}/junk", *flags).ok()


def test_a_run_is_stopped_before_it_takes_the_last_inode(box, mount):
    small = mount(box.root / "small", "size=48m,nr_inodes=2000")
    box.env["CORDON_STATE_DIR"] = str(small / "state")
    result = box.run(LITTER)
    assert result.status == 137 and "inodes left" in result.err and os.statvfs(small).f_favail > 0


def test_a_detached_sandbox_is_stopped_too(box, mount):
    small = mount(box.root / "small", "size=48m")
    box.env["CORDON_STATE_DIR"] = str(small / "state")
    box.create()
    box.exec(f"({FILL.format('.')}) >/dev/null 2>&1 &").ok()
    wait_until(lambda: not box.supervisors())
    assert free_blocks(small) > 0 and box.log(event="limit")


def test_a_run_goes_on_while_another_program_fills_the_disk(box, mount):
    small = mount(box.root / "small", "size=48m")
    box.env["CORDON_STATE_DIR"] = str(small / "state")
    with box.live("echo work > a.txt", "echo alive") as run:
        box.host(f"head -c 47M /dev/zero > {small}/other; sleep .5; rm {small}/other").ok()
    assert run.said == b"alive\n"

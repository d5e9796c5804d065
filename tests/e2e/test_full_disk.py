"""After a command has filled the disk, its junk can be dropped and its other work kept."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

FILLERS = {
    "bytes": "head -c 64M /dev/zero > junk/big",
    "inodes": "cd junk; seq 3000 | xargs touch",
    "both": "cd junk; head -c 2M /dev/zero > 0; seq 3000 | xargs touch; head -c 64M /dev/zero > 1",
}
WORK = "echo work >> a.txt; echo work >> src/b.txt; rm gone; mkdir junk"


@pytest.fixture(params=["tmpfs", "ext4"])
def disk(request, box, mount):
    """Holds the state directory and the project."""
    if request.param == "tmpfs":
        point = mount(box.root / "disk", "size=16m,nr_inodes=1000")
    else:
        image = box.root / "disk.img"
        subprocess.run(["mkfs.ext4", "-q", "-m0", "-N1000", "-b4096", image, "24m"], check=True)
        point = mount(box.root / "disk", "loop", image)
    box.project = box.directory(point / "project")
    box.state = point / "state"
    box.env["CORDON_STATE_DIR"] = str(box.state)
    for name in ("a.txt", "src/b.txt", "gone", "secret"):
        box.write(name, "old\n")
    box.init_git()
    (point / "ballast").touch()
    return point


def use_up(disk, what="both"):
    """Takes what the command has left, or what Cordon has freed since."""
    if what != "bytes":
        with suppress(OSError):
            filler = Path(tempfile.mkdtemp(dir=disk))
            for number in range(2000):
                (filler / str(number)).touch()
    # ext4 may free blocks after a first attempt has failed.
    for _ in range(3 if what != "inodes" else 0):
        subprocess.run(["sync", "--file-system", disk], check=True)
        with open(disk / "ballast", "ab") as ballast, suppress(OSError):
            for offset in range(ballast.tell(), 32 << 20, 4096):
                os.posix_fallocate(ballast.fileno(), offset, 4096)
        # The ballast cannot take a last block if its extent tree would need one too.
        with suppress(OSError):
            if os.statvfs(disk).f_bavail > 0:
                with tempfile.NamedTemporaryFile(dir=disk, delete=False) as crumb:
                    os.posix_fallocate(crumb.fileno(), 0, 4096)
    status = os.statvfs(disk)
    assert what == "inodes" or status.f_bavail == 0
    assert what == "bytes" or status.f_favail == 0


def fill(box, disk, mode, what):
    box.run(f"{WORK}; set +e; {FILLERS[what]}", *mode, "--hide", "secret")
    use_up(disk, what)


@pytest.mark.parametrize("what", FILLERS)
def test_the_junk_is_discarded_and_the_rest_applied(box, disk, mode, what):
    fill(box, disk, mode, what)
    assert "+work" in box.cordon("diff", "--", "a.txt").ok()
    box.cordon("gc", "--older-than", "0").ok()
    box.cordon("discard", "--", "junk", "gone").ok()
    assert box.changes() == ["M\ta.txt", "M\tsrc/b.txt"]
    box.cordon("apply").ok()
    assert box.host("git status --short; git ls-files -t secret").ok() == (
        " M a.txt\n M src/b.txt\nH secret\n"
    )
    box.cordon("log", "--verify").ok()


@pytest.mark.parametrize("what", FILLERS)
def test_work_is_applied_and_undone_while_the_junk_stays(box, disk, mode, what):
    fill(box, disk, mode, what)
    box.cordon("apply", "--", "a.txt", "gone").ok()
    assert box.read("a.txt") == "old\nwork\n" and not (box.project / "gone").exists()
    box.cordon("apply", "--", "src").ok()
    box.cordon("undo").ok()
    assert box.host("git --no-optional-locks status --short").ok() == " M a.txt\n D gone\n"


@pytest.mark.uid_matters
def test_freeing_space_needs_no_reserve_even_in_the_first_format(box, disk, mode):
    box.run("touch old", "--name", "old").ok()
    fill(box, disk, mode, "both")
    shutil.rmtree(box.state / "reserve", ignore_errors=True)
    (box.state / "format").unlink()
    box.link(box.state / "format", "1")
    use_up(disk)
    assert "M\ta.txt" in box.changes()
    assert not os.path.lexists(box.state / "format")
    box.cordon("gc").ok()
    box.cordon("apply", "--", "a.txt").refused("No space left", "cordon discard -- PATH")
    box.cordon("discard", "--", "junk").ok()
    box.cordon("apply").ok()
    assert box.read("a.txt") == "old\nwork\n" and os.readlink(box.state / "format") == "2"
    box.run("true", *mode).ok()
    assert (box.state / "reserve/blocks").stat().st_blocks > 0
    use_up(disk, "bytes")
    assert "removed the sandbox old" in box.cordon("gc", "--force", "--older-than", "0").ok()


@pytest.mark.uid_matters
def test_a_discard_never_leaves_a_file_half_restored(box, disk, mode):
    box.write("large", "x" * (2 << 20))
    box.run("echo small > large; touch other", *mode).ok()
    use_up(disk)
    result = box.cordon("discard", "--", "large")
    assert result.status == 0 and box.changes() == ["A\tother"]
    box.run("true", *mode).refused("No space left")
    assert box.changes() == ["A\tother"]

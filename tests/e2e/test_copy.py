"""cordon cp."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from box import tree_of, wait_until

pytestmark = pytest.mark.uid_matters


@pytest.fixture(params=["running", "stopped"])
def sandbox(request, box):
    box.create("--name", "work")
    if request.param == "stopped":
        box.cordon("stop", "work").ok()
    yield "work"
    assert box.listed()["work"]["state"] == request.param


def test_a_tree_goes_in_staged_and_comes_out_the_same(box, sandbox):
    source = box.outside / "tree"
    box.write(source / "deep/er/data", os.urandom(3 << 20))
    box.write(source / os.fsdecode(b"odd \xff\n:name"), "", 0o755)
    box.link(source / "link", "/absent")
    box.directory(source / "empty")
    box.cordon("cp", source, f"{sandbox}:src").ok()
    assert "A\tsrc/tree/deep/er/data" in box.changes(sandbox)
    assert not (box.project / "src/tree").exists()
    box.cordon("cp", f"{sandbox}:src/tree", box.outside / "back").ok()
    assert tree_of(box.outside / "back") == tree_of(source)
    assert (box.outside / "back/deep/er/data").stat().st_uid == box.uid


def test_names_work_as_with_cp(box):
    box.create()
    box.create("--name", "other")
    box.cordon("cp", "a.txt", ":/tmp/renamed").ok()
    box.cordon("cp", "src/.", ".:/tmp").ok()
    box.cordon("cp", ":/tmp/renamed", "other:~").ok()
    assert box.exec("ls /tmp").ok() == "b.txt\nrenamed\n"
    assert box.exec("cat ~/renamed", "other").ok() == "one\n"
    box.cordon("cp", ":/tmp/b.txt", "./with:colon").ok()
    assert box.read("with:colon") == "two\n"


def test_bad_input(box):
    box.create()
    box.cordon("cp", "a.txt", "b.txt").refused("neither path")
    box.cordon("cp", "a.txt").refused("two paths")
    box.cordon("cp", "a.txt", "absent:/tmp").refused("no sandbox named absent")
    box.cordon("cp", "absent", ":/tmp").refused("absent", "No such file")
    box.cordon("cp", ":/absent", "a.txt").refused("/absent", "No such file")
    box.cordon("cp", "a.txt", ":/usr").refused("/usr/a.txt")
    box.cordon("cp", "a.txt", ":/tmp/absent/").refused("/tmp/absent/")
    box.cordon("cp", ":src", "a.txt").refused("not one")
    box.cordon("cp", ":/dev/zero", "zero").refused("no file")
    assert sorted(os.listdir(box.project)) == ["a.txt", "src"] and box.read("a.txt") == "one\n"


def test_links_made_inside_are_never_followed(box):
    decoy = box.outside / "decoy"
    box.create()
    box.exec(f"mkdir /tmp/out; ln -s {decoy} /tmp/out/link; ln -s {box.outside} /tmp/way").ok()
    box.cordon("cp", ":/tmp/out", ".").ok()
    assert os.readlink(box.project / "out/link") == str(decoy)
    box.cordon("cp", ":/tmp/way/decoy", "stolen").refused("No such file")
    box.cordon("cp", "a.txt", ":/tmp/way/decoy").refused("No such file")

    # The first copy has left links on the host, for a second to write through.
    box.exec(
        f"rm /tmp/out/link; echo evil > /tmp/out/link; ln -s {box.outside} /tmp/out/directory"
    ).ok()
    box.cordon("cp", ":/tmp/out", ".").ok()
    box.exec(
        "rm /tmp/out/directory; mkdir /tmp/out/directory; echo evil > /tmp/out/directory/decoy"
    ).ok()
    box.cordon("cp", ":/tmp/out", ".").refused("out/directory")
    box.cordon("cp", ":/tmp/out/link", "out/directory/decoy").refused("leads out of the workspace")
    box.cordon("cp", "out/directory/decoy", ":/tmp").refused("leads out of the workspace")
    assert decoy.read_text() == "decoy\n"


def test_hidden_files_set_id_bits_and_special_files_stay_behind(box):
    box.write(".env", "KEY=decoy\n")
    box.create("--hide", ".env")
    box.exec("chmod 6755 a.txt; mkfifo fifo").ok()
    result = box.cordon("cp", ":.", box.outside / "copy")
    assert result.status == 0 and "left out 1 special" in result.err
    assert sorted(os.listdir(box.outside / "copy")) == ["a.txt", "src"]
    assert (box.outside / "copy/a.txt").stat().st_mode & 0o7777 == 0o755


def test_what_the_host_has_is_replaced_with_care(box):
    box.create()
    box.exec("truncate -s 200M sparse; mkdir -p .git/hooks; echo evil > .git/hooks/pre-commit").ok()
    box.host("mkfifo ../fifo; ln -s /proc/self/fd/1 ../stdout").ok()
    box.cordon("cp", ":a.txt", "../fifo").refused("no plain file")
    box.cordon("cp", ":a.txt", "../stdout").refused("is a link")
    box.cordon("cp", ":a.txt", "-").refused("cordon exec")
    private = box.write(box.home / "private", "", 0o600)
    box.cordon("cp", ":sparse", private).ok()
    status = private.stat()
    assert (status.st_mode & 0o777, status.st_size, status.st_blocks) == (0o600, 200 << 20, 0)
    box.cordon("cp", ":.", ".").refused("pre-commit is risky", "--risky")
    assert not (box.project / ".git/hooks/pre-commit").exists()
    box.cordon("cp", "--risky", ":.git", ".").ok()
    assert box.log(event="copy")[-1]["to"].startswith(str(box.project))


def test_the_view_does_not_depend_on_the_log(box):
    box.write(".env", "KEY=decoy\n")
    box.run("true", "--name", "work", "--hide", ".env").ok()
    box.host(f"rm -r {box.state}/sandboxes/work/log").ok()
    box.cordon("cp", "work:.env", "../out").refused("No such file")
    box.cordon("cp", "work:a.txt", "../out").ok()


def test_a_stopped_sandbox_keeps_the_view_of_its_last_start(box):
    sandbox = "work"
    box.write(".env", "KEY=decoy\n")
    box.run("exit 3", "--name", sandbox, "--mode", "readonly", "--hide", ".env")
    box.cordon("cp", f"{sandbox}:.env", "../out").refused("is hidden")
    box.cordon("cp", "a.txt", f"{sandbox}:new").refused("Read-only")
    box.cordon("cp", "a.txt", f"{sandbox}:/tmp").refused("keeps only")
    with ThreadPoolExecutor(6) as pool:
        copies = [box.outside / f"copy{number}" for number in range(6)]
        list(pool.map(lambda copy: box.cordon("cp", f"{sandbox}:", copy).ok(), copies))
    assert [sorted(os.listdir(copy)) for copy in copies] == [["a.txt", "src"]] * 6
    wait_until(lambda: box.listed()[sandbox]["state"] == "stopped")
    assert box.json("inspect", sandbox)["end"]["exit_code"] == 3

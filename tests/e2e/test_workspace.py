"""The four modes, renames, unusual file systems, and which sandbox a run uses."""

import os
import re
import subprocess
import time

import pytest
from box import UNUSED_ID, attempt, tree_of, wait_until

pytestmark = pytest.mark.uid_matters


def test_a_run_that_changed_files_says_what_and_what_next(box, mode):
    result = box.run("echo x >> a.txt; rm -r src; mkdir new; touch new/1 new/2", *mode)
    assert result.err.splitlines() == [
        "cordon: staged, and not in your files yet: 2 added, 1 modified, 1 deleted",
        "cordon:   D src/ (1 file)",
        "cordon:   M a.txt",
        "cordon:   A new/ (2 files)",
        "cordon: next: `cordon diff`, then `cordon apply` or `cordon discard`",
    ]
    assert box.run("touch other", "--quiet", *mode).err == ""


def test_a_run_continues_the_last_one_until_apply_or_discard(box, mode):
    box.run("echo 1 > new", *mode).ok()
    result = box.run("cat new", *mode)
    assert result.ok() == "1\n"
    assert result.err == "cordon: continuing with 1 unapplied change; --new starts afresh\n"
    box.cordon("discard").ok()
    assert box.run("test ! -e new; echo 2 > new", *mode).ok() == ""
    box.cordon("apply").ok()
    assert box.read("new") == "2\n"
    assert box.run("true", *mode).err == ""


def test_named_and_new_sandboxes_are_separate(box):
    box.run("touch default ~/default").ok()
    assert "`cordon diff mine`" in box.run("test ! -e ~/default; touch mine", "--name", "mine").err
    name = re.search(r"cordon diff (\S+)`", box.run("touch fresh", "--new").err).group(1)
    assert [box.changes(), box.changes("mine")] == [["A\tdefault"], ["A\tmine"]]
    box.run("test -e fresh", "--name", name).ok()
    box.cordon("apply", name, cwd=box.outside).ok()
    assert (box.project / "fresh").exists() and name not in box.sandboxes()
    box.run("true", "--name", "mine", "--new").refused("exists already")
    box.run("true", "--name", "mine", cwd=box.outside).refused("belongs to", box.project)


def test_rm_leaves_nothing_even_after_a_kill(box, mode):
    assert "discarded" in box.run("rm a.txt; mkdir -m 0 ~/locked", "--rm", *mode).err
    assert box.sandboxes() == []
    with box.live("touch x", ":", "--rm", *mode, status=-9) as run:
        run.kill()
    box.run("true", "--rm").ok()
    assert box.sandboxes() == [] and box.read("a.txt") == "one\n"


def test_a_run_while_the_default_is_in_use_gets_its_own(box):
    with box.live("touch first"):
        result = box.run("test ! -e first; touch second")
        assert result.status == 0 and "in use" in result.err
        assert box.changes() == ["A\tfirst"]
    with box.live(":", ":", "--name", "busy"):
        box.run("true", "--name", "busy").refused("in use")


def test_many_first_runs_at_once(box):
    runs = [box.start([box.program, "run", "sh", "-c", f"touch f{n}"]) for n in range(12)]
    said = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs] == [0] * 12, said
    assert sum(len(box.changes(name)) for name in box.sandboxes()) == 12


def test_the_workspace_is_the_enclosing_work_tree(box):
    assert box.run("pwd; ls ..", cwd=box.project / "src").ok() == f"{box.project}/src\nsrc\n"
    box.init_git()
    assert box.run("pwd; cat ../a.txt", cwd=box.project / "src").ok() == f"{box.project}/src\none\n"
    assert box.run("ls", "--workdir", "src").ok() == "b.txt\n"


def test_a_repository_of_dotfiles_does_not_make_the_home_the_workspace(box):
    box.host("git init -q ~").ok()
    assert box.plan()["workspace"]["path"] == str(box.project)


@pytest.mark.parametrize("place", ["/", "home", "above"])
def test_the_root_and_the_home_directory_are_refused(box, place):
    path = {"/": "/", "home": box.home, "above": box.root}[place]
    box.run("true", cwd=path).refused("cannot be the workspace", "every secret")
    box.run("true", "--workspace", path).refused("every secret")
    box.run("true", "--ro", path).refused("every secret")


def test_renaming_a_directory_works_and_keeps_its_modes(box):
    box.write("src/deep/er/c", "three\n", 0o755)
    box.link("src/link", "b.txt")
    (box.project / "src/deep").chmod(0o555)
    before = tree_of(box.project / "src")
    assert box.python(attempt("os.rename('src', 'lib')")).ok() == "done"
    assert box.run("ls -A").ok() == "a.txt\nlib\n"
    box.cordon("apply").ok()
    assert tree_of(box.project / "lib") == before and not (box.project / "src").exists()


def test_a_directory_can_be_renamed_beside_real_files(box):
    """Root's filter then has no openat2."""
    box.write("src/deep/c", "three\n")
    box.link("src/link", box.outside)
    assert box.python(attempt("os.rename('src', 'lib')"), "--rw", box.outside).ok() == "done"
    assert box.run("cat lib/deep/c; ls -F lib").ok() == "three\nb.txt\ndeep/\nlink@\n"
    assert box.read(box.outside / "decoy") == "decoy\n"


def test_renames_that_must_fail_still_do(box):
    box.write("full/f", "x")
    assert box.python(attempt("os.rename('src', 'full')")).ok() == "ENOTEMPTY"
    assert box.python(attempt("os.rename('src', '/tmp/x')")).ok() == "EXDEV"
    assert box.python(attempt("os.rename('absent', 'x')")).ok() == "ENOENT"
    assert box.changes() == []


def test_two_directories_can_be_exchanged(box):
    box.write("other/o", "x")
    code = "import ctypes; print(ctypes.CDLL(None).renameat2(-100, b'src', -100, b'other', 2))"
    assert box.python(code).ok() == "0\n"
    assert box.run("ls src").ok() == "o\n"


def test_a_later_start_copies_nothing(box, mode):
    box.write("src/deep/f", "x")
    trace = box.outside / "trace"
    # An engine is not followed, as gVisor may fail to start under a tracer.
    run = f"strace -f -b execve -y -e trace=openat -o {trace} $CORDON run {' '.join(mode)} true"
    time.sleep(0.05)  # a file that has just been written is checked again
    box.host(run).ok()
    assert "deep/f" in trace.read_text()
    box.host(run).ok()
    assert "manifest" in trace.read_text() and "deep/f" not in trace.read_text()


def test_a_copy_is_not_disturbed_by_the_host(box):
    with box.live(":", "cat a.txt; ls", "--mode", "copy") as run:
        box.write("a.txt", "host\n")
        box.write("added", "host\n")
    assert run.said == b"one\na.txt\nsrc\n"
    assert box.changes() == []


def test_switching_modes_loses_no_change(box):
    box.run("touch new").ok()
    box.run("test -e new", "--mode", "copy").ok()
    assert "does not show" in box.run("test ! -e new", "--mode", "readonly").err
    assert box.changes() == ["A\tnew"]


def test_a_nested_mount_means_a_copy(box, mount):
    box.write(mount(box.project / "data") / "f", "mounted\n")
    result = box.run("cat data/f; echo x >> data/f; echo y > new", "--copy-limit", "0")
    assert result.ok() == "mounted\n" and "shares no" in result.err and "is a mount" in result.err
    box.cordon("apply").ok()
    assert box.read("data/f") == "mounted\nx\n"


def test_a_state_directory_on_an_overlay_means_a_copy(box, as_root):
    low, up, work, top = (box.directory(box.root / name) for name in ("low", "up", "work", "top"))
    layers = f"lowerdir={low},upperdir={up},workdir={work}"
    subprocess.run(["mount", "-t", "overlay", "-o", layers, "none", top], check=True)
    try:
        result = box.run("rm a.txt", "--copy-limit", "0", env={"CORDON_STATE_DIR": f"{top}/state"})
    finally:
        subprocess.run(["umount", "-l", top], check=True)
    assert result.status == 0 and "is on overlay" in result.err and "D a.txt" in result.err


def test_another_owners_file_means_a_copy(box, as_root):
    os.chown(box.project / "src", UNUSED_ID + 1, UNUSED_ID + 1)
    (box.project / "src").chmod(0o777)
    box.run("echo x > src/new", "--copy-limit", "0").ok()
    assert box.changes() == ["A\tsrc/new"]


@pytest.mark.parametrize("workspace_mode", ["staged", "copy", "direct"])
def test_root_in_another_users_checkout(root, workspace_mode):
    root.init_git()
    root.write("private", "x\n", 0o600)
    subprocess.run(["chown", "-R", f"{UNUSED_ID}:{UNUSED_ID + 1}", root.project], check=True)
    script = "echo y >> private; mkdir d; echo z > d/new; git add -A; git commit -qm second"
    assert "copy of" not in root.run(script, "--mode", workspace_mode).err
    root.cordon("apply").ok()
    assert root.read("private") == "x\ny\n"
    owners = {(path.lstat().st_uid, path.lstat().st_gid) for path in root.project.rglob("*")}
    assert owners == {(UNUSED_ID, UNUSED_ID + 1)}


def test_applied_files_keep_their_owner_and_new_ones_take_their_directories(root):
    os.chown(root.project / "a.txt", UNUSED_ID, UNUSED_ID)
    os.chown(root.project / "src", UNUSED_ID + 1, UNUSED_ID + 1)
    root.run("echo x >> a.txt; touch src/new top").ok()
    root.cordon("apply").ok()
    owners = [(root.project / path).stat().st_uid for path in ("a.txt", "src/new", "top")]
    assert owners == [UNUSED_ID, UNUSED_ID + 1, 0]


def test_a_direct_run_shows_its_writes_at_once(box):
    with box.live("touch new", ":", "--mode", "direct"):
        wait_until((box.project / "new").exists)
    assert box.changes() == []


def test_a_rename_that_is_killed_halfway_changes_nothing(box):
    for number in range(3000):
        box.write(f"big/{'sub/' if number % 2 else ''}f{number}", "x")
    with box.start([box.program, "run", "--copy-limit", "0", "mv", "big", "moved"]) as run:
        wait_until(lambda: any(box.state.glob("sandboxes/*/trees/*/files/big/.cordon-*/f*")))
        run.kill()
    assert len(box.changes()) in (0, 6000)
    assert not any("cordon" in line for line in box.changes())
    assert box.run("find . -type f | wc -l").ok() == "3002\n"


def test_a_failed_rename_leaves_the_current_directory_alone(box):
    box.write("full/f", "x")
    assert box.run("cd src; ! mv -T ../src ../full; ls").ok() == "b.txt\n"


def test_another_accounts_home_is_refused(root):
    root.cordon("explain", "--workspace", "/root").refused("every secret")


def test_the_changes_of_a_killed_separate_run_can_be_found(box):
    with box.live("touch new", ":", "--new", status=-9) as run:
        run.kill()
    assert box.sandboxes()[0] in box.cordon("diff").err


def test_changes_that_were_made_in_a_snapshot_are_continued_in_it(box):
    box.run("touch new", "--mode", "copy").ok()
    box.write("a.txt", "later\n")
    assert box.run("cat a.txt").ok() == "one\n"
    box.cordon("apply").ok()
    assert box.run("cat a.txt").ok() == "later\n"

"""Work that is written beside the workspace does not vanish."""

import pytest
from images import import_busybox

pytestmark = pytest.mark.uid_matters

WRITE = "mkdir ../other; echo work > ../other/notes"


@pytest.mark.parametrize("parent", ["home/code", "elsewhere"])
@pytest.mark.parametrize("has_image", [False, True])
def test_a_write_beside_the_workspace_is_refused_at_once(box, parent, has_image):
    flags = import_busybox(box) if has_image else ()
    app = box.directory(box.root / parent / "app")
    for _ in range(2):
        result = box.run(f"touch mine ~/.own; {WRITE}", *flags, cwd=app)
        assert result.status == 1 and "Read-only" in result.err
    assert box.changes(cwd=app) == ["A\tmine"]


def test_a_shared_home_keeps_it_refused_for_each_project(box):
    for name in ("one", "two", "one"):
        app = box.directory(box.home / "code" / name)
        assert "Read-only" in box.run(WRITE, "--home", "team", cwd=app).err


def test_what_is_left_in_the_private_home_is_named_and_kept(box):
    assert "beside" not in box.run("echo x > ~/.history; mkdir ~/empty", "--new").err
    assert box.sandboxes() == []
    result = box.run(WRITE, "--new")
    [name] = box.sandboxes()
    assert f"wrote {box.home}/other beside the workspace" in result.err
    assert f"cordon cp {name}:{box.home}/other" in result.err
    box.cordon("gc", "--older-than", "1ms").ok()
    assert box.cordon("rm", name).status == 1
    box.cordon("cp", f"{name}:{box.home}/other", box.outside).ok()
    assert box.read(box.outside / "other/notes") == "work\n"
    assert "which --rm discards" in box.run(WRITE, "--rm").err


def test_files_that_the_home_has_there_already_stay_in_sight(box):
    app = box.directory(box.home / "code/app")
    box.run("mkdir ~/code; echo old > ~/code/notes", "--home", "team").ok()
    result = box.run(f"cat ../notes; {WRITE}", "--home", "team", cwd=app)
    assert result.ok() == "old\n" and f"{box.home}/code/other" in result.err


def test_programs_can_write_beside_a_workspace_in_a_dot_directory(box):
    box.run("mkdir ~/.config/tool", cwd=box.directory(box.home / ".config/editor")).ok()


def test_what_is_left_further_up_is_named_too(box):
    app = box.directory(box.home / "code/app")
    result = box.run("echo plan > ../../plan.md; touch ../../empty", "--new", cwd=app)
    assert f"{box.home}/empty, {box.home}/plan.md" in result.err and box.sandboxes()

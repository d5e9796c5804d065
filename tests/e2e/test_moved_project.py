"""A project that is moved or renamed keeps its sandboxes, and no other project gets them."""

import collections
import os
import re
import shutil

import pytest
from box import TIMEOUT

NEW = ["A\tnew"]
# The search for a moved project does not enter hidden directories.
FAR = ".archive/project"


def move(box, target="renamed"):
    """Returns the old path."""
    old, box.project = box.project, box.home / target
    box.directory(box.project.parent)
    box.host(f"mv '{old}' '{box.project}'", cwd=box.home).ok()
    return old


def workspaces(box):
    return sorted(each["workspace"] for each in box.listed().values())


@pytest.mark.uid_matters
def test_changes_homes_checkpoints_logs_and_undo_data_follow(box, mode):
    box.run("touch applied", *mode).ok()
    box.cordon("apply").ok()
    box.run("touch new; echo note > ~/note", *mode).ok()
    box.cordon("checkpoint", ".", "early").ok()
    box.run("echo box >> a.txt", *mode).ok()
    box.run("touch named", "--name", "x", *mode).ok()
    old = move(box)

    assert f"from {old} to {box.project}" in box.cordon("diff").err
    assert box.cordon("diff").err == "" and box.changes() == ["M\ta.txt", *NEW]
    assert workspaces(box) == [str(box.project)] * 2
    assert box.run("cat ~/note a.txt; pwd", *mode).ok() == f"note\none\nbox\n{box.project}\n"
    box.run("test -e named", "--name", "x", *mode).ok()
    assert len(box.log(event="start")) == 4 and box.log(event="rebind")[0]["from"] == str(old)
    box.cordon("log", "--verify").ok()
    box.cordon("rollback", ".", "early").ok()
    assert box.changes() == NEW
    box.cordon("undo").ok()
    box.cordon("apply").ok()
    assert sorted(os.listdir(box.project)) == ["a.txt", "new", "src"] and not old.exists()


@pytest.mark.parametrize(
    "command, left",
    [
        ("run test -e new", NEW),
        ("run --name x test -e named", NEW),
        ("apply", []),
        ("apply x", NEW),
        ("discard", []),
        ("ls", NEW),
        ("log", NEW),
    ],
)
def test_any_command_can_be_the_first_after_a_parent_has_moved(user, command, left):
    move(user, "parent/project")
    user.run("touch new").ok()
    user.run("touch named", "--name", "x").ok()
    os.rename(user.home / "parent", user.home / "other")
    user.project = user.home / "other/project"
    user.cordon(*command.split()).ok()
    links = {os.readlink(path) for path in user.state.glob("sandboxes/*/workspace")}
    assert links == {str(user.project)} and user.changes() == left


def test_undo_data_follows_without_a_sandbox(user):
    user.run("touch new", "--name", "x").ok()
    user.cordon("apply", "x").ok()
    user.cordon("rm", "x").ok()
    user.cordon("gc").ok()
    old = move(user)
    user.write(old / "new", "")
    user.cordon("undo", "x", cwd=user.outside).ok()
    assert (old / "new").exists() and not (user.project / "new").exists()
    user.cordon("gc", "--older-than", "0").ok()
    assert not (user.state / "workspaces").exists()


def test_a_copy_is_not_a_move_and_a_link_is_not_the_project(user):
    user.run("touch new").ok()
    user.host("cp -a . ../copy").ok()
    assert user.changes(cwd=user.home / "copy") == []
    user.link(move(user), user.project)
    assert user.changes(cwd=user.home / "copy") == [] and user.changes() == NEW


@pytest.mark.parametrize("target", ["renamed", FAR])
@pytest.mark.parametrize("first", ["apply", "apply x", "undo", "run true", "ls"])
def test_another_project_at_the_old_path_gets_nothing(user, target, first):
    user.run("touch applied").ok()
    user.cordon("apply").ok()
    user.run("touch new").ok()
    user.run("touch named", "--name", "x").ok()
    old = move(user, target)
    user.write(old / "applied", "")
    user.cordon(*first.split(), cwd=old)
    assert os.listdir(old) == ["applied"]
    user.run("test ! -e new; touch own", cwd=old).ok()

    assert user.changes() == NEW and user.changes(cwd=old) == ["A\town"]
    user.cordon("apply", "x").ok()
    assert (user.project / "named").exists() and os.listdir(old) == ["applied"]


def test_the_original_wins_over_a_copy_at_its_old_path(user):
    user.run("touch new").ok()
    old = move(user, "deep/down/backup")
    user.host(f"cp -a . {old}").ok()
    assert user.changes(cwd=old) == [] and user.changes() == NEW


@pytest.mark.parametrize("again, changes", [("upstream", NEW), ("unrelated", [])])
def test_a_project_that_is_deleted_and_cloned_again_keeps_its_sandboxes(user, again, changes):
    user.init_git()
    clone = "rm -rf project; git clone -q {} project"
    user.host("cp -a project upstream; cp -a project unrelated", cwd=user.home).ok()
    user.host(clone.format("upstream"), cwd=user.home).ok()
    user.run("touch new").ok()
    user.host(clone.format(again), cwd=user.home).ok()
    assert ("set aside" in user.cordon("diff").err) == (not changes)
    move(user)
    assert user.changes() == changes and len(user.sandboxes()) == 1


def test_two_projects_swap_places(user):
    one, two = user.project, user.directory(user.home / "two")
    user.run("touch first").ok()
    user.run("touch second", cwd=two).ok()
    user.host("mv project spare; mv two project; mv spare two", cwd=user.home).ok()
    assert user.changes(cwd=one) == ["A\tsecond"] and user.changes(cwd=two) == ["A\tfirst"]


@pytest.mark.parametrize("reason", ["file-system", "no-record"])
def test_a_move_without_proof_is_reported_and_rebound_on_request(box, mount, mode, reason):
    box.run("touch new; echo box >> a.txt", *mode).ok()
    [name] = box.sandboxes()
    if reason == "no-record":
        shutil.rmtree(box.state / "workspaces")
    else:
        mount(box.home / "disk")
    old = move(box, "disk/project")
    for command in (["apply"], ["run", "true"], ["diff"], ["ls"]):
        said = box.cordon(*command).err
        assert f"no longer at {old}" in said and f"cordon rebind {name}" in said
    box.cordon("apply", name).refused(old, "cordon rebind")
    box.cordon("run", "--name", name, "true").refused(old, "cordon rebind")
    box.cordon("rebind", "missing").refused("no sandbox named")
    box.cordon("rm", ".").ok()

    box.cordon("rebind", name).ok()
    box.cordon("apply").ok()
    assert box.read("a.txt") == "one\nbox\n" and box.read("new") == ""


def test_a_sandbox_without_a_record_gets_one_at_its_next_use(user):
    user.run("touch new").ok()
    shutil.rmtree(user.state / "workspaces")
    user.cordon("ls", cwd=user.outside).ok()
    move(user)
    assert user.changes() == NEW


def test_a_running_sandbox_follows_once_it_has_stopped(user):
    user.run("touch named", "--name", "idle").ok()
    name = user.create()
    user.exec("touch new").ok()
    old = move(user)
    user.write(old / "other", "")
    assert user.changes("idle") == ["A\tnamed"]
    for command in (["run", "true"], ["diff"], ["rebind", name]):
        user.cordon(*command).refused(f"cordon stop {name}")
    user.exec("true", cwd=old).refused("no default sandbox")
    user.exec(f"touch {old}/late").ok()
    user.cordon("stop").ok()
    assert user.changes(cwd=old) == []
    user.cordon("apply").ok()
    assert {"new", "late"} <= set(os.listdir(user.project)) and os.listdir(old) == ["other"]


def test_a_run_that_ends_after_the_move_keeps_its_changes(user):
    with user.live("touch new", "echo box >> a.txt"):
        move(user)
    user.cordon("apply").ok()
    assert user.read("a.txt") == "one\nbox\n" and user.read("new") == ""


def test_trust_is_not_carried_over(user):
    user.write("cordon.toml", '[files]\nro = ["../data"]\n')
    for parent in (user.home, user.home / "other"):
        user.directory(parent / "data")
    user.cordon("trust", "--yes").ok()
    user.run("touch new; test -d ../data").ok()
    move(user, "other/project")
    assert user.changes() == NEW
    result = user.run("test -d ../data")
    assert result.status == 1 and "cordon trust" in result.err


def test_hidden_paths_and_kept_options_follow(user):
    user.run("touch new", "--hide", user.project / "src/b.txt").ok()
    user.cordon("move", ".", "--backend", "chroot").ok()
    user.cordon("discard").ok()
    move(user, "odd [name]")
    assert user.run("cat a.txt; cat src/b.txt").out == "one\n"
    move(user, "plain")
    user.cordon("cp", ":a.txt", "../out").ok()
    user.cordon("cp", ":src/b.txt", "../out").refused()


def test_links_that_a_workload_could_have_made_stay_untrusted(user):
    user.run(f"ln -s {user.outside} planted", "--mode", "direct").ok()
    move(user)
    user.cordon("ls").ok()
    other = user.directory(user.home / "other")
    user.run("true", "--ro", user.project / "planted", cwd=other).refused("a sandbox may write")


@pytest.mark.parametrize("how", ["staged", "direct"])
def test_the_git_marks_of_a_killed_run_are_cleared_in_the_new_place(user, how):
    user.init_git()
    flags = ("--mode", how, "--hide", "a.txt")
    with user.live("touch new; git add new", ":", *flags, status=-9) as run:
        run.kill()
    move(user)
    user.cordon("ls").ok()
    user.cordon("apply")
    assert user.host("git ls-files -t a.txt new").ok() == "H a.txt\nH new\n"


@pytest.mark.parametrize("is_repaired_first", [False, True])
@pytest.mark.parametrize(
    "source, target, main, tree",
    [
        ("all/tree", "all/new", "all/main", "all/new"),
        ("all/main", "all/new", "all/new", "all/tree"),
        ("all", "new", "new/main", "new/tree"),
    ],
)
def test_a_linked_work_tree_and_its_repository(user, source, target, main, tree, is_repaired_first):
    move(user, "all/main")
    user.init_git()
    user.host("git worktree add -q ../tree").ok()
    user.project = user.home / "all/tree"
    user.run("touch new; git add new; git commit -qm second").ok()
    user.cordon("checkpoint", ".", "early").ok()
    os.rename(user.home / source, user.home / target)
    user.project = user.home / tree
    if not is_repaired_first:
        assert user.changes() == NEW
    user.host(f"git worktree repair {user.project}", cwd=user.home / main).ok()
    user.cordon("rollback", ".", "early").ok()
    assert user.run("git log --format=%s").ok() == "second\nfirst\n"
    user.cordon("apply").ok()
    assert user.host("git log --format=%s; git status --short").ok() == "second\nfirst\n"
    user.cordon("undo").ok()
    assert user.host("git log --format=%s; git status --short").ok() == "first\n"


def test_a_repository_that_cannot_be_found_gets_nothing_until_git_is_repaired(user):
    user.init_git()
    user.host("git worktree add -q ../tree").ok()
    tree = user.home / "tree"
    user.run("touch new; git add new; git commit -qm second", cwd=tree).ok()
    old = move(user, FAR)
    user.host(f"git init -q {old}").ok()
    user.cordon("apply", cwd=tree).refused(old, "git worktree repair")
    user.host("git worktree repair").ok()
    user.cordon("apply", cwd=tree).ok()
    assert user.host("git log --format=%s tree").ok() == "second\nfirst\n"


def test_concurrent_commands_agree(user):
    user.run("touch new").ok()
    for name in "abc":
        user.run("touch new", "--name", name).ok()
    move(user)
    commands = [[user.program, "diff", "--name-status", *name] for name in ["", "a", "b", "c"] * 2]
    for process in [user.start(command) for command in commands]:
        out, err = process.communicate(timeout=TIMEOUT)
        assert (process.returncode, out) == (0, b"A\tnew\n"), err
    assert workspaces(user) == [str(user.project)] * 4


def traced(box, calls, command, *options):
    strace = ["strace", "-o", box.outside / "trace", "-e", f"trace={calls}", *options]
    return box.call([*strace, box.program, *command.split()])


def test_an_interrupted_apply_is_finished_in_the_new_place(user):
    user.run("echo box >> a.txt; echo box >> src/b.txt").ok()
    assert traced(user, "renameat2", "apply", "-e", "inject=renameat2:signal=KILL:when=2").status
    move(user)
    assert f"completed an interrupted apply in {user.project}" in user.cordon("ls").err
    assert user.host("ls -A; cat a.txt src/b.txt").ok() == "a.txt\nsrc\none\nbox\ntwo\nbox\n"


@pytest.mark.slow
@pytest.mark.parametrize("moves_on", [False, True])
def test_a_kill_at_any_point_loses_nothing(user, moves_on):
    user.run("touch applied").ok()
    user.cordon("apply").ok()
    user.run("touch new", "--hide", user.project / "src/b.txt").ok()
    user.cordon("checkpoint", ".", "early").ok()
    calls = "rename,renameat,symlinkat,unlinkat"
    move(user, "first")
    traced(user, calls, "log").ok()
    trace = (user.outside / "trace").read_text()
    for call, count in collections.Counter(re.findall(r"^(\w+)\(", trace, re.MULTILINE)).items():
        for number in range(1, count + 1):
            move(user, f"{call}-{number}")
            assert traced(
                user, call, "log", "-e", f"inject={call}:signal=KILL:when={number}"
            ).status
            if moves_on:
                move(user, f"{call}-{number}-again")
            assert user.changes() == NEW, (call, number)
            [sandbox] = user.state.glob("sandboxes/*")
            sources = [os.readlink(path) for path in sandbox.glob("**/trees/workspace/source")]
            assert sources == [str(user.project)] * 2
            assert bytes(user.project / "src/b.txt") in (sandbox / "options").read_bytes()
    user.cordon("undo").ok()
    assert not (user.project / "applied").exists()


def test_an_ordinary_start_looks_at_no_other_sandbox(user):
    user.run("true", "--name", "bystander").ok()
    user.run("true").ok()
    traced(user, "%file", "run true").ok()
    assert "bystander" not in (user.outside / "trace").read_text()
    traced(user, "%file", "run --rm true").ok()
    assert "workspaces" not in (user.outside / "trace").read_text()

"""Git as people use it."""

import json

import pytest
from box import tree_of
from test_apply import meanwhile, refused

WORK = """
    git mv src lib; echo more >> a.txt; git add -A; git commit -qm second
    echo wip >> a.txt; git stash -q; git commit -q --allow-empty -m third
"""


@pytest.fixture(autouse=True)
def repository(box):
    box.init_git()


def git(box, command, **options):
    return box.host(f"git {command}", **options).ok().strip()


def assert_sound(box, **options):
    result = box.host("git fsck --strict --no-dangling; git status --short", **options)
    assert (result.ok(), result.err) == ("", "")
    assert not list(box.home.glob("*/.git/**/*.lock"))


@pytest.mark.parametrize("place", ["top", "subdirectory", "linked", "submodule", "superproject"])
@pytest.mark.uid_matters
def test_commits_survive_apply(box, mode, place):
    if place == "linked":
        git(box, "worktree add -q ../linked")
    elif place in ("submodule", "superproject"):
        box.host("git clone -q . ../origin").ok()
        git(box, "-c protocol.file.allow=always submodule -q add ../origin sub/mod")
        git(box, "commit -qm submodule")
    elif place == "subdirectory":
        box.write("deep/f", "x")
        box.host("git add -A; git commit -q --amend -m first").ok()
    where = {"top": ".", "subdirectory": ".", "linked": "../linked"}.get(place, "sub/mod")
    tree = box.project / where
    start = {"subdirectory": box.project / "deep", "superproject": box.project}.get(place, tree)
    before = tree_of(box.home, skip=[".local", "objects"])

    result = box.run(f"cd {tree}; {WORK}", *mode, cwd=start)
    assert result.status == 0 and "2 commits on " in result.err, result.err
    assert tree_of(box.home, skip=[".local", "objects"]) == before
    assert not any(".git" in line for line in box.changes(cwd=start))
    assert "held back" not in box.cordon("apply", cwd=start).err
    assert git(box, "log --format=%s", cwd=tree).split() == ["third", "second", "first"]
    assert_sound(box, cwd=tree)
    assert "+wip" in git(box, "stash show -p", cwd=tree)
    assert box.changes(cwd=start) == []

    box.cordon("undo", cwd=start).ok()
    assert tree_of(box.home, skip=[".local", "objects"]) == before
    assert_sound(box, cwd=tree)


def test_a_pointer_to_a_repository_that_does_not_point_back_shows_nothing(box):
    box.write(box.outside / ".git", f"gitdir: {box.project}/.git\n")
    result = box.run(f"cat {box.project}/.git/HEAD", cwd=box.outside)
    assert result.status == 1 and "does not point back" in result.err


def test_looking_is_no_change(box, mode):
    box.host("touch a.txt").ok()
    assert box.run("git status; git log; git diff; touch a.txt; git status", *mode).err == ""
    assert json.loads(box.cordon("diff", "--json").ok())["changes"] == []


COMMIT = "echo box >> a.txt; git commit -qam inside"


@pytest.mark.parametrize("when", ["during", "between"])
@pytest.mark.parametrize(
    "on_host",
    [
        "touch src/b.txt; git status",
        "git fetch -q ../origin main:refs/remotes/origin/main",
        "git branch side; git tag v1",
    ],
    ids=["status", "fetch", "branch"],
)
def test_the_hosts_own_git_work_is_merged(box, mode, when, on_host):
    box.host("git clone -q . ../origin; git -C ../origin commit -q --allow-empty -m theirs").ok()
    meanwhile(box, when, COMMIT, on_host, *mode)
    others = git(box, "for-each-ref | grep -v heads/main || true")
    box.cordon("apply").ok()
    assert git(box, "log -1 --format=%s") == "inside"
    assert git(box, "for-each-ref | grep -v heads/main || true") == others
    assert_sound(box)


@pytest.mark.parametrize("when", ["during", "between"])
def test_a_checkout_on_the_host(box, mode, when):
    box.host("git checkout -qb side; echo side > src/b.txt; git commit -qam side").ok()
    git(box, "checkout -q main")
    meanwhile(
        box, when, "touch a.txt; git status; echo box >> a.txt", "git checkout -q side", *mode
    )
    box.cordon("apply").ok()
    assert git(box, "status --short --branch") == "## side\n M a.txt"


def test_packing_on_either_side_moves_nothing_else(box, mode):
    box.host("git branch old; git branch a/b; git branch c; git tag -am v v1; git gc -q").ok()
    inside = f"{COMMIT}; git branch -qD old a/b c; git branch a; git branch c/d; git gc -q"
    meanwhile(box, "between", inside, "git branch theirs; git gc -q", *mode)
    objects = set(tree_of(box.project / ".git/objects"))
    box.cordon("apply").ok()
    assert git(box, "branch --format='%(refname:short)'").split() == ["a", "c/d", "main", "theirs"]
    assert git(box, "describe").startswith("v1-1-")
    assert set(tree_of(box.project / ".git/objects")) >= objects
    assert_sound(box)


def test_a_new_branch_and_head(box, mode):
    result = box.run(f"git checkout -qb feature/x; {COMMIT}", *mode)
    assert "git: 1 commit on feature/x (new)" in result.err
    assert "git: HEAD at feature/x (was main)" in result.err
    box.cordon("apply").ok()
    assert git(box, "status --short --branch") == "## feature/x"
    assert "inside" in git(box, "reflog feature/x")


def test_a_partial_apply_moves_no_ref(box, mode):
    box.run(f"touch new; git add new; {COMMIT}", *mode).ok()
    repository = tree_of(box.project / ".git")
    for paths in (["a.txt"], [".git"]):
        assert "commits stay staged" in box.cordon("apply", "--", *paths).err
        assert tree_of(box.project / ".git") == repository
    box.cordon("apply").ok()
    assert git(box, "log -1 --format=%s") == "inside"
    assert_sound(box)


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/main.lock", "packed-refs.lock"])
def test_gits_own_locks_are_respected(box, lock):
    box.run(COMMIT).ok()
    box.write(f".git/{lock}", "")
    before = tree_of(box.project)
    box.cordon("apply").refused("git is busy", lock)
    assert tree_of(box.project) == before


def test_host_git_never_reads_the_agents_config(box, mode):
    ran = box.outside / "ran"
    box.run(f"{COMMIT}; git config core.fsmonitor 'touch {ran}; false'", *mode).ok()
    for command in (["diff"], ["diff", "--stat"], ["apply"], ["ls"]):
        box.cordon(*command).ok()
    assert git(box, "status --short") == "" and git(box, "log -1 --format=%s") == "inside"
    assert not ran.exists()
    box.cordon("apply", "--risky").ok()
    git(box, "status")
    assert ran.exists()


def test_deleting_the_repository_is_risky_and_its_objects_cannot_be_emptied(box, mode):
    repository = tree_of(box.project / ".git")
    assert "D .git/" in box.run("rm -rf .git", *mode).err
    assert box.cordon("apply").status == 1
    box.cordon("discard").ok()
    box.run("chmod -R u+w .git/objects; find .git/objects -type f -exec tee {} +", *mode).ok()
    box.run("rm -rf .git/objects/*", *mode).ok()
    box.cordon("apply", "--risky").ok()
    assert tree_of(box.project / ".git") == repository


def test_a_forged_object_is_refused(box):
    forged = "ab/" + "c" * 38
    made = "echo x | git hash-object -w --stdin; mkdir -p .git/objects/ab"
    box.run(f"{made}; cp $(ls .git/objects/??/* | head -1) .git/objects/{forged}").ok()
    box.cordon("apply").refused("forged")
    assert_sound(box)


def test_a_new_repository_arrives_without_its_config(box, mode):
    result = box.run("git clone -q . vendor/copy", *mode)
    assert "a new repository in vendor/copy/.git/" in result.err
    box.cordon("apply", "--", "vendor").ok()
    assert git(box, "-C vendor/copy log --format=%s") == "first"
    assert box.changes() == ["A\tvendor/copy/.git/config"]


def test_no_ref_moves_to_objects_that_are_missing(box):
    box.host("git checkout -qb side; git commit -q --allow-empty -m s; git checkout -q main").ok()
    box.run("git branch work $(git commit-tree -p side -m w side^{tree})").ok()
    box.host(
        "git branch -qD side; git reflog expire --expire=now --all; git gc -q --prune=now"
    ).ok()
    box.cordon("apply").refused("refs/heads/work", "missing")
    assert_sound(box)


def test_a_branch_that_the_host_has_checked_out_since_is_not_deleted(box, mode):
    git(box, "branch side")
    meanwhile(box, "between", "git branch -qD side", "git checkout -q side", *mode)
    refused(box, ".git/refs/heads/side")


def test_rewritten_history_is_named_and_stays_in_the_reflog(box):
    assert "rewritten" not in box.run(COMMIT, "--name", "other").err
    result = box.run("git commit -q --amend -m new; git reflog expire --expire=now --all")
    assert "history is rewritten" in result.err
    box.cordon("apply").ok()
    assert "first" in git(box, "reflog main")


@pytest.mark.parametrize(
    "script",
    [
        "touch .envrc; git add -A; git commit -qm x; rm .envrc",
        "git commit -q --allow-empty -m x; echo junk > .git/index",
    ],
)
def test_a_risky_index_holds_the_commits_back(box, script):
    box.run(script).ok()
    assert box.cordon("apply").status == 1 and git(box, "log --format=%s") == "first"


def test_a_longer_reflog_does_not_block_undo(box):
    box.run(COMMIT).ok()
    box.cordon("apply").ok()
    box.host("git checkout -qb other; git checkout -q main").ok()
    box.cordon("undo").ok()
    assert git(box, "log --format=%s") == "first"


def test_a_repository_that_the_sandbox_moves_keeps_its_history(box, mode):
    box.run("mkdir inner; mv .git a.txt src inner", *mode).ok()
    box.cordon("apply", "--risky").ok()
    assert git(box, "-C inner log --format=%s") == "first"
    assert box.host("cd inner; git fsck; git status --short; ls .git/objects/info").ok() == ""

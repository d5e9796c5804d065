"""What of git's state an apply leaves staged, so that nothing of the user's is lost."""

import json

import pytest
from box import tree_of
from test_apply import meanwhile
from test_git import COMMIT, git

EMPTY = "git commit -q --allow-empty -m"


@pytest.fixture(autouse=True)
def repository(box):
    box.init_git()


def refs(box, **options):
    return set(git(box, "show-ref --head", **options).splitlines())


def side_branches(box):
    listing = "for-each-ref --format='%(refname:short) %(subject)' 'refs/heads/*-cordon-*'"
    lines = (line.split(" ", 1) for line in git(box, listing).splitlines())
    return {name.partition("-cordon-")[0]: subject for name, subject in lines}


@pytest.mark.parametrize("when", ["during", "between"])
def test_force_keeps_the_commits_of_both_sides(box, mode, when):
    meanwhile(box, when, COMMIT, "echo host >> a.txt; git commit -qam outside", *mode)
    before = refs(box)
    result = box.cordon("apply", "--force")
    assert result.status == 0 and "are on the new branch main-cordon-" in result.err, result.err
    assert refs(box) > before and side_branches(box) == {"main": "inside"}
    assert box.read("a.txt") == "one\nbox\n"
    assert box.host("git fsck --strict; git status --short").ok() == " M a.txt\n"
    assert "inside" not in git(box, "reflog")

    again = box.cordon("apply", "--force", "--json")
    [held] = json.loads(again.out)["held_refs"]
    assert (again.status, held["name"], held["side_branch"]) == (1, "refs/heads/main", None)
    assert box.run("git log -1 --format=%s").ok() == "inside\n"
    box.cordon("undo").ok()
    assert refs(box) == before and git(box, "status --short") == ""


def on_side(subject):
    return f"git branch -f side $(git commit-tree -p side -m {subject} side^{{tree}})"


@pytest.mark.parametrize(
    "inside, on_host, sides",
    [
        (
            "git branch -f side $(git commit-tree -m box side^{tree})",
            on_side("host"),
            {"side": "box"},
        ),
        ("git branch -qD side", on_side("host"), {}),
        ("git branch -qD side", "git checkout -q side", {}),
        ("git tag v1", "git tag v1 side", {}),
        ("git tag -am box v1", "git tag -am host v1; git pack-refs --all", {}),
        ("git update-ref refs/notes/x HEAD", "git update-ref refs/notes/x side", {}),
    ],
    ids=["moved", "deleted", "checked-out", "tag", "packed-tag", "other"],
)
def test_force_leaves_only_the_contested_ref_staged(box, inside, on_host, sides):
    box.host(f"git branch side; {on_side('start')}").ok()
    meanwhile(box, "between", f"{inside}; {COMMIT}", on_host)
    before = {line for line in refs(box) if not line.endswith(("/main", "HEAD"))}
    result = box.cordon("apply", "--force")
    assert result.status == 0 and result.err.count("held back: ") == 1, result.err
    assert refs(box) >= before
    assert git(box, "log -1 --format=%s main") == "inside" and side_branches(box) == sides
    box.host("git fsck --strict").ok()
    assert len(box.json("diff")["refs"]) == 1


def test_force_keeps_a_commit_on_a_detached_head_of_a_linked_work_tree(box):
    git(box, "worktree add -q --detach ../linked")
    linked = box.home / "linked"
    box.run(f"{COMMIT}; git branch extra", cwd=linked).ok()
    box.host("echo host >> a.txt; git commit -qam outside", cwd=linked).ok()
    box.cordon("apply", "--force", cwd=linked).ok()
    assert git(box, "log -1 --format=%s", cwd=linked) == "outside"
    assert side_branches(box) == {"detached": "inside"}
    assert git(box, "log -1 --format=%s extra") == "inside"


def test_force_deletes_no_repository_that_has_new_commits(box, mode):
    box.host("git clone -q . vendor").ok()
    meanwhile(box, "between", "rm -rf vendor", f"cd vendor; {EMPTY} outside", *mode)
    before = tree_of(box.project)
    result = box.cordon("apply", "--force", "--risky")
    assert result.status == 1 and "even with --force" in result.err
    assert tree_of(box.project) == before


def set_format(*settings):
    return "".join(f"git config --file .git/config {each}; " for each in settings)


VERSION_1 = "core.repositoryformatversion 1"
TABLES = "mkdir -p .git/reftable; echo $$ > .git/reftable/tables.list; "


@pytest.mark.parametrize("side", ["host", "sandbox"])
@pytest.mark.parametrize(
    "change, named",
    [
        (set_format(VERSION_1, "extensions.refStorage reftable") + TABLES, "reftable on one side"),
        (TABLES, "reftable on one side"),
        (set_format(VERSION_1, "extensions.future true"), "extensions.future"),
        (set_format(VERSION_1, "extensions.objectFormat blake3"), "blake3"),
        (set_format("core.repositoryformatversion 2"), "repositoryformatversion = 2"),
    ],
    ids=["reftable", "tables-alone", "extension", "hash", "version"],
)
def test_gits_state_stays_staged_in_an_unknown_format(box, mode, side, change, named):
    box.run(f"{COMMIT}; {change if side == 'sandbox' else ''}", *mode).ok()
    box.host(change if side == "host" else ":").ok()
    before = tree_of(box.project / ".git")
    result = box.cordon("apply", "--force", "--risky")
    assert result.status == 0 and named in result.err, result.err
    assert box.read("a.txt") == "one\nbox\n" and tree_of(box.project / ".git") == before
    again = box.cordon("apply", "--json")
    assert again.status == 1 and json.loads(again.out)["unknown_git_format"]
    assert [each["commits"] for each in box.json("diff")["refs"]] == [1]


def test_known_extensions_hold_nothing_back(box):
    box.host("rm -rf .git; git init -q -b main --object-format=sha256; git add -A").ok()
    box.host(set_format("extensions.worktreeConfig true") + "git commit -qm first").ok()
    box.run(COMMIT).ok()
    box.cordon("apply").ok()
    assert git(box, "log -1 --format=%s") == "inside"


def test_the_sandboxs_ref_tables_outlast_the_hosts_compaction(box, mode):
    box.write(".git/reftable/1.ref", "shared\n")
    box.write(".git/reftable/tables.list", "1.ref\n")
    box.run("cd .git/reftable; echo own > 2.ref; echo 2.ref >> tables.list", *mode).ok()
    box.host("cd .git/reftable; mv 1.ref 3.ref; echo 3.ref > tables.list").ok()
    for _ in range(2):
        assert box.run("cd .git/reftable; cat $(cat tables.list)", *mode).ok() == "shared\nown\n"

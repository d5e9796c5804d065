"""Commits arrive as git users expect, on each git and in each format of a repository."""

import pytest
from box import tree_of
from gits import assert_sound, commit, each_git, git, newest_git, subjects  # noqa: F401
from test_apply import meanwhile, refused


@pytest.fixture
def repo(each_git):  # noqa: F811
    each_git.init_git()
    return each_git


def test_three_agents_and_the_user_commit_on_one_branch(repo):
    for name in "abc":
        author = f"export GIT_AUTHOR_NAME={name}"
        repo.run(f"{author}; {commit(name)}; {commit(name + '2')}", "--name", name).ok()
    repo.host(commit("mine")).ok()
    for name in "abc":
        assert "applied 2 commits to main, replayed on yours" in repo.cordon("apply", name).err
        assert repo.changes(name) == []
    assert subjects(repo) == ["c2", "c", "b2", "b", "a2", "a", "mine", "first"]
    assert git(repo, "log -4 --format=%an").split() == ["c", "c", "b", "b"]
    for name in ("main", "HEAD"):
        assert "cordon: replay" in git(repo, f"reflog -1 {name}")
    assert_sound(repo)
    assert repo.run("git status --short; git log -1 --format=%s", "--name", "a").ok() == "c2\n"
    repo.cordon("undo").ok()
    assert subjects(repo)[0] == "b2"
    assert_sound(repo)


@pytest.mark.parametrize("when", ["during", "between"])
def test_what_each_side_has_staged_or_edited_stays_so(repo, mode, when):
    inside = f"{commit('box')}; echo s > staged; git add staged; echo e >> a.txt"
    on_host = f"{commit('host')}; echo m > mine; git add mine; echo e >> src/b.txt"
    meanwhile(repo, when, inside, on_host, *mode)
    repo.cordon("apply").ok()
    assert subjects(repo) == ["box", "host", "first"]
    assert_sound(repo, " M a.txt\nA  mine\n M src/b.txt\nA  staged\n")


@pytest.mark.parametrize(
    "inside",
    [
        (
            f"git switch -qc side; {commit('s')}; git switch -q main; {commit('m')}; "
            "git merge -q --no-edit side"
        ),
        (
            "echo try > a.txt; git commit -qam try; echo one > a.txt; touch m s; "
            "git add .; git commit -qm back"
        ),
    ],
    ids=["a merge", "a step that conflicts"],
)
def test_what_cannot_be_replayed_is_merged(repo, inside):
    meanwhile(repo, "between", inside, "echo host > a.txt; git commit -qam host")
    assert "with a merge commit" in repo.cordon("apply").err
    assert subjects(repo, "HEAD^1") == ["host", "first"] and repo.read("a.txt") == "host\n"
    assert git(repo, "ls-files m s").split() == ["m", "s"]
    assert_sound(repo)


@pytest.mark.parametrize("option", ["--force", "--markers"])
def test_commits_that_conflict_go_to_a_side_branch(repo, option):
    meanwhile(repo, "between", commit("a.txt", "box"), commit("a.txt", "host") + " -m mine")
    refused(repo, "a.txt: both sides changed line 2", ".git/refs/heads/main: the commits of both")
    mine = git(repo, "rev-parse HEAD")
    assert "on the new branch main-cordon-" in repo.cordon("apply", option).err
    assert git(repo, "rev-parse HEAD") == mine and "box" in repo.read("a.txt")
    assert_sound(repo, " M a.txt\n")


@pytest.mark.parametrize(
    "rewrite", ["git reset -q --hard HEAD~", "git reset -q --soft HEAD~2; git commit -qm one"]
)
def test_no_option_takes_a_commit_off_the_users_branch(repo, rewrite):
    repo.host(f"export GIT_AUTHOR_DATE=2020-01-01T00:00; {commit('x')}; {commit('y')}").ok()
    repo.run(rewrite).ok()
    refused(repo, ".git/refs/heads/main: the sandbox's history lacks")
    repo.cordon("apply", "--force", "--risky", "--markers")
    assert subjects(repo) == ["y", "x", "first"]


def test_undo_never_takes_a_later_commit_off(repo):
    repo.run(commit("box")).ok()
    repo.cordon("apply").ok()
    repo.host(commit("mine")).ok()
    refused(repo, ".git/refs/heads/main", command=["undo"])
    assert "has moved since" in repo.cordon("undo", "--force").err
    assert subjects(repo) == ["mine", "box", "first"]


@pytest.mark.parametrize(
    "on_host", ["git commit -q --amend -m amended", "git reset -q --hard HEAD~"]
)
def test_a_commit_that_the_user_has_dropped_does_not_come_back(repo, on_host):
    repo.host(commit("dropped")).ok()
    meanwhile(repo, "between", commit("box"), on_host)
    repo.cordon("apply").ok()
    assert "dropped" not in subjects(repo) and subjects(repo)[0] == "box"
    assert_sound(repo)


@pytest.mark.parametrize(
    "inside, on_host, branch",
    [
        ("git switch -qc topic", commit("mine"), "topic"),
        (":", f"git switch -qc other; {commit('mine')}", "main"),
    ],
)
def test_a_checkout_that_has_moved_on_is_left_alone(repo, inside, on_host, branch):
    meanwhile(repo, "between", f"{inside}; {commit('box')}", on_host)
    before = tree_of(repo.project, skip=[".git"]), git(repo, "branch --show-current")
    assert "your checkout has moved on" in repo.cordon("apply").err
    repo.run(commit("more")).ok()
    repo.cordon("apply").ok()
    assert (tree_of(repo.project, skip=[".git"]), git(repo, "branch --show-current")) == before
    assert subjects(repo, branch) == ["more", "box", "first"]
    assert_sound(repo)


def test_a_new_branch_switches_a_checkout_that_has_not_moved(repo):
    repo.run(f"git switch -qc topic; {commit('box')}; git tag -am v v1").ok()
    assert "1 commit to topic, a switch to topic, the tag v1" in repo.cordon("apply").err
    assert git(repo, "status -sb") == "## topic" and git(repo, "describe") == "v1"
    repo.cordon("undo").ok()
    assert git(repo, "branch; git tag") == "* main"
    assert_sound(repo)


def test_branch_takes_all_of_the_work_and_leaves_the_checkout(repo):
    repo.write(".gitignore", "out\n")
    repo.write(".env", "KEY=sk_live_DECOY4711DECOY4711\n")
    repo.write("src/b.txt", "the user's own edit\n")
    script = (
        "echo 2 > two; rm a.txt; touch out; echo A=1 >> .env; mkdir n; "
        "echo x > n/.gitignore; touch n/x"
    )
    repo.run(f"{commit('one')}; {script}").ok()
    before = tree_of(repo.project, skip=[".git"]), git(repo, "status -sb")
    assert "applied 2 commits to agent/work" in repo.cordon("apply", "--branch", "agent/work").err
    assert git(repo, "ls-tree -r --name-only agent/work").split() == [
        "n/.gitignore",
        "one",
        "src/b.txt",
        "two",
    ]
    assert git(repo, "show agent/work:src/b.txt") == "two"
    assert git(repo, "log -1 --format=%an agent/work") == "Ada Test"
    assert "nothing was applied" in repo.cordon("apply", "--branch", "agent/work").err
    repo.run("echo 3 > two").ok()
    repo.cordon("apply", "--branch", "agent/work").ok()
    assert git(repo, "show agent/work:two") == "3" and len(subjects(repo, "agent/work")) == 3
    assert (tree_of(repo.project, skip=[".git"]), git(repo, "status -sb")) == before
    repo.host("git fsck --strict; git branch taken $(git commit-tree -m mine HEAD^{tree})").ok()
    for name, why in (("main", "checked out"), ("taken", "has commits"), ("a..b", "not a valid")):
        repo.cordon("apply", "--branch", name).refused(why)


@pytest.mark.parametrize("when", ["during", "between"])
def test_gc_on_both_sides(repo, when):
    repo.host("git branch old; git branch gone").ok()
    inside = f"{commit('box')}; git branch -qD gone; git branch new; git gc -q"
    meanwhile(repo, when, inside, f"{commit('host')}; git tag v1; git branch -qD old; git gc -q")
    repo.cordon("apply").ok()
    assert subjects(repo) == ["box", "host", "first"]
    assert git(repo, "for-each-ref --format='%(refname:short)'").split() == ["main", "new", "v1"]
    assert_sound(repo)
    repo.host("git gc -q").ok()
    repo.cordon("undo").ok()
    assert subjects(repo) == ["host", "first"]
    assert_sound(repo)


def test_both_sides_stashes_are_kept(repo):
    stash = "echo {0} > a.txt; git stash push -q -m {0}"
    repo.host(f"{stash.format('first')}; {stash.format('second')}").ok()
    inside = f"git stash drop -q 'stash@{{1}}'; {stash.format('box')}"
    meanwhile(repo, "between", inside, stash.format("host"))
    listing = "stash list --format=%s | cut -d' ' -f3"
    repo.cordon("apply").ok()
    assert git(repo, listing).split() == ["box", "host", "second"]
    assert_sound(repo)
    repo.cordon("undo").ok()
    assert git(repo, listing).split() == ["host", "second", "first"]


def both_commit(box, **options):
    box.run(f"{commit('a.txt', 'box')}; {commit('box')}", **options).ok()
    box.host(f"sed -i '1i host' a.txt; git commit -qam host; {commit('mine')}", **options).ok()


def assert_replayed(box, **options):
    box.cordon("apply", **options).ok()
    assert subjects(box, **options)[:4] == ["box", "a.txt", "mine", "host"]
    assert box.host("cat a.txt", **options).ok() == "host\none\nbox\n"
    assert_sound(box, **options)


FORMATS = {
    "sha256": (
        "git init -q -b main --object-format=sha256 ../r; cp -r * ../r; cd ../r; "
        "git add .; git commit -qm first"
    ),
    "shallow": f"{commit('x')}; git clone -q --depth 1 file://$PWD ../r",
    "partial": (
        f"{commit('x')}; {commit('x')}; git config uploadpack.allowFilter true; "
        "git clone -q --filter=blob:none file://$PWD ../r"
    ),
    "borrowed": "git clone -q --shared . ../r",
    "sparse": "git clone -q . ../r; git -C ../r sparse-checkout set other",
    "sparse index": "git clone -q . ../r; git -C ../r sparse-checkout set --sparse-index other",
    "split index": "git clone -q . ../r; git -C ../r update-index --split-index",
    "linked": "git worktree add -q ../r",
    "detached": "git worktree add -q --detach ../r",
}


@pytest.mark.parametrize("kind", FORMATS)
def test_commits_are_replayed_in_every_format(repo, kind):
    repo.host(FORMATS[kind]).ok()
    both_commit(repo, cwd=repo.home / "r")
    assert_replayed(repo, cwd=repo.home / "r")


def test_a_submodules_commits_keep_their_ids(repo):
    repo.host("git clone -q . ../origin").ok()
    git(repo, "-c protocol.file.allow=always submodule -q add ../origin sub; git commit -qm sub")
    inside = f"cd sub; {commit('box')}; cd ..; git commit -qam bump"
    meanwhile(repo, "between", inside, f"{commit('mine')}; cd sub; {commit('host')}")
    repo.cordon("apply").ok()
    assert subjects(repo)[:2] == ["bump", "mine"]
    repo.host("git -C sub merge-base --is-ancestor $(git rev-parse HEAD:sub) HEAD").ok()
    assert_sound(repo, cwd=repo.project / "sub")
    assert {"box", "host"} < set(subjects(repo, cwd=repo.project / "sub"))


def test_lfs_objects_arrive_with_their_commits_and_on_a_branch(repo):
    repo.host("git lfs install --local; git lfs track '*.bin'; git add .; git commit -qm lfs").ok()
    meanwhile(repo, "between", f"{commit('one.bin')}; echo loose > two.bin", commit("mine.bin"))
    repo.cordon("apply", "--branch", "work").ok()
    assert git(repo, "show work:two.bin | git lfs smudge") == "loose"
    assert git(repo, "show work:two.bin").startswith("version https://git-lfs")
    repo.cordon("apply").ok()
    assert git(repo, "show HEAD:one.bin | git lfs smudge") == "one.bin"
    assert_sound(repo, "?? two.bin\n")


def test_a_shallow_fetch_inside_leaves_the_repository_sound(repo):
    many = "for n in $(seq 150); do echo $i$n > f$n; done; git add .; git commit -qm $i"
    repo.host(f"git switch -qc topic; for i in 1 2; do {many}; done; git switch -q main").ok()
    repo.host("git clone -q --depth 1 file://$PWD ../r").ok()
    there = {"cwd": repo.home / "r"}
    for fetch, count in (("--depth 1 origin topic:topic", 1), ("--unshallow origin topic", 3)):
        repo.run(f"git fetch -q {fetch}", "--ro", repo.project, **there).ok()
        repo.cordon("apply", **there).ok()
        assert len(subjects(repo, "topic", **there)) == count
        assert_sound(repo, **there)


def test_a_shallow_root_among_the_users_commits_is_risky(repo):
    repo.host(commit("x")).ok()
    repo.run(f"git rev-parse HEAD > .git/shallow; {commit('box')}").ok()
    assert "cuts git's history short" in repo.cordon("apply").err
    assert subjects(repo) == ["x", "first"]


STOPPED_REBASE = (
    f"git switch -qc topic; {commit('a.txt', 't')}; git switch -q main; "
    f"{commit('a.txt', 'm')}; git switch -q topic"
)


def test_a_branch_that_the_user_is_rebasing_does_not_move(repo):
    repo.host(STOPPED_REBASE).ok()
    meanwhile(repo, "between", commit("box"), "git rebase -q main >/dev/null 2>&1 || :")
    refused(repo, ".git/refs/heads/topic: it is checked out in another work tree, or is being")
    repo.host("echo done > a.txt; git add a.txt; GIT_EDITOR=: git rebase --continue").ok()
    repo.cordon("apply").ok()
    assert subjects(repo) == ["box", "a.txt", "a.txt", "first"]
    assert_sound(repo)


def test_a_rebase_that_stopped_inside_goes_on_outside_once_reviewed(repo):
    repo.host(STOPPED_REBASE).ok()
    repo.run("git rebase -q main >/dev/null 2>&1 || :").ok()
    repo.cordon("apply")
    assert git(repo, "branch --show-current") == "topic"
    repo.cordon("apply", "--risky").ok()
    repo.host("echo done > a.txt; git add a.txt; GIT_EDITOR=: git rebase --continue").ok()
    assert git(repo, "branch --show-current") == "topic" and len(subjects(repo)) == 3


def test_a_branch_of_another_work_tree_does_not_move(repo):
    git(repo, "worktree add -q ../other")
    repo.run("git update-ref refs/heads/other $(git commit-tree -p HEAD -m box HEAD^{tree})").ok()
    refused(repo, ".git/refs/heads/other: it is checked out in another work tree")


def test_harmless_settings_merge_by_key_and_the_others_wait(repo):
    repo.host("git remote add origin https://me:DECOY4711@git.example.test/app.git").ok()
    repo.host("git update-ref refs/remotes/origin/topic HEAD").ok()
    stubs = "mkdir -p .husky/_; echo '*' > .husky/_/.gitignore; touch .husky/_/pre-commit"
    inside = (
        f"git switch -qc topic --track origin/topic; {commit('box')}; {stubs}; "
        "git config core.hooksPath .husky/_"
    )
    meanwhile(repo, "between", inside, "git config mine.key 1")
    held = {each["path"] for each in repo.json("apply")["held"]}
    assert held == {".git/config", ".husky/_/.gitignore", ".husky/_/pre-commit"}
    assert git(repo, "rev-parse --abbrev-ref @{upstream}") == "origin/topic"
    assert subjects(repo)[0] == "box" and "hooksPath" not in repo.read(".git/config")
    repo.cordon("apply", "--risky").ok()
    values = git(repo, "config core.hooksPath; git config mine.key; git remote get-url origin")
    assert values.split() == [".husky/_", "1", "https://me:DECOY4711@git.example.test/app.git"]


@pytest.mark.parametrize(
    "setting", ["branch.main.remote ssh://evil.test/x", "remote.o.fetch +refs/*:refs/*"]
)
def test_a_harmless_key_with_a_harmful_value_waits(repo, setting):
    repo.run(f"git config '{setting.replace(' ', chr(39) + ' ' + chr(39))}'").ok()
    assert repo.cordon("apply").status == 1 and setting.split()[1] not in repo.read(".git/config")


@pytest.mark.parametrize(
    "setting",
    ["hook.lint.command tools/run", "core.fsmonitor ./tools/run", "alias.x '!sh tools/run --all'"],
)
def test_a_script_that_gits_settings_name_is_risky(user, setting):
    user.init_git()
    git(user, f"config {setting}")
    user.run("mkdir tools; touch tools/run tools/other").ok()
    assert [each["path"] for each in user.json("apply")["held"]] == ["tools/run"]


@pytest.mark.parametrize("sparse", ["--sparse-index", "--no-sparse-index"])
def test_a_change_outside_the_sparse_checkout_is_marked(repo, sparse):
    git(repo, f"sparse-checkout set {sparse} other")
    sneak = (
        "mkdir src; touch src/.envrc; git add --sparse src/.envrc; git commit -qm x; "
        "git sparse-checkout reapply"
    )
    repo.run(sneak).ok()
    assert "outside the sparse checkout" in repo.cordon("apply").err
    assert subjects(repo) == ["first"]


def test_a_commit_in_a_sparse_checkout_does_not_empty_a_hidden_file(repo):
    repo.host(f"{commit('secret')}; git sparse-checkout set src").ok()
    repo.run(
        "echo more >> a.txt; git commit -qam work", "--hide", "secret", "--mode", "direct"
    ).ok()
    assert git(repo, "show HEAD:secret") == "secret"


def test_a_masked_file_in_a_commit_of_another_branch_is_risky(repo):
    repo.write(".env", "KEY=sk_live_DECOY4711DECOY4711\n")
    repo.run(
        "cp .env ~; git switch -qc side; git add .env; git commit -qm x; "
        "git switch -q main; cp ~/.env ."
    ).ok()
    assert "masked secrets" in repo.cordon("apply").err and git(repo, "branch") == "* main"


def test_a_pack_whose_index_lies_is_refused(user):
    user.init_git()
    forge = """
import glob, hashlib, os
[path] = glob.glob(".git/objects/pack/*.idx")
data = bytearray(open(path, "rb").read()[:-20])
data[8 + 256 * 4 + 19] ^= 1
os.remove(path)
open(path, "wb").write(data + hashlib.sha1(data).digest())
"""
    user.run(
        "echo x | git hash-object -w --stdin | git pack-objects -q .git/objects/pack/pack"
    ).ok()
    user.python(forge).ok()
    user.cordon("apply").refused("forged")

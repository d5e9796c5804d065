"""Histories that meet other than by one apply: forks, branches, amends and aborted merges."""

import time

import pytest
from box import wait_until
from gits import assert_sound, commit, each_git, git, newest_git, subjects  # noqa: F401
from test_auto_apply import arrives
from test_merge_git import repo  # noqa: F401

REWRITE = "echo {0} > a.txt; git commit -qam {0}"


@pytest.mark.parametrize("on_host", [":", commit("mine")], ids=["as-they-are", "replayed"])
def test_forks_share_their_first_commits(repo, on_host):  # noqa: F811
    repo.run(commit("shared"), "--name", "a").ok()
    repo.cordon("fork", "a", "b").ok()
    repo.run("echo other > shared; git commit -qam a", "--name", "a").ok()
    repo.run(commit("b"), "--name", "b").ok()
    repo.host(on_host).ok()
    for name in "ab":
        repo.cordon("apply", name).ok()
    assert subjects(repo)[:3] == ["b", "a", "shared"] and subjects(repo).count("shared") == 1
    assert repo.read("shared") == "other\n"
    assert_sound(repo)


def test_work_goes_on_after_its_branch_was_merged(repo):  # noqa: F811
    repo.create()
    for round_ in "12":
        repo.exec(f"mkdir -p d; seq {round_}0 > d/m; git add d; git commit -qm box").ok()
        repo.cordon("apply", "--branch", "work").ok()
        repo.host("git merge -q -X theirs --no-edit work").ok()
        assert repo.changes() == []
        repo.exec(commit(f"more{round_}")).ok()
        repo.cordon("checkpoint", ".").ok()
    repo.host("echo mine > d/m; git commit -qam mine").ok()
    repo.cordon("apply").ok()
    assert subjects(repo)[:2] == ["more2", "mine"] and repo.read("d/m") == "mine\n"
    assert_sound(repo)


def test_a_rollback_to_work_that_has_been_applied(repo):  # noqa: F811
    repo.create()
    repo.exec(commit("a.txt", "2")).ok()
    repo.cordon("checkpoint", ".", "early").ok()
    repo.exec(commit("a.txt", "3")).ok()
    repo.cordon("apply").ok()
    repo.cordon("rollback", ".", "early").ok()
    assert repo.changes() == []
    repo.cordon("sync").ok()
    assert repo.exec("git status --short; cat a.txt").ok() == "one\n2\n3\n"


def test_an_amend_merges_with_commits_that_build_on_the_original(repo):  # noqa: F811
    repo.create()
    repo.exec(commit("k")).ok()
    repo.cordon("apply").ok()
    repo.exec("echo more >> k; git commit -qa --amend -m amended").ok()
    repo.host(commit("mine")).ok()
    mine = git(repo, "rev-parse HEAD")
    assert "with a merge commit" in repo.cordon("apply").err
    assert git(repo, "rev-parse HEAD^") == mine and repo.read("k") == "k\nmore\n"
    assert_sound(repo)


def test_a_commit_of_the_same_second_is_no_amend(repo):  # noqa: F811
    date = "export GIT_AUTHOR_DATE='1700000000 +0000'"
    repo.host(f"{date}; {commit('mine')}").ok()
    repo.run(f"{date}; git reset -q --hard HEAD^; {commit('other')}").ok()
    assert repo.cordon("apply").status == 1 and subjects(repo) == ["mine", "first"]


def test_only_a_merged_branch_is_deleted(repo):  # noqa: F811
    repo.host(f"git branch merged; git switch -qc topic; {commit('t')}; git switch -q main").ok()
    repo.run(f"git branch -qD merged topic; {commit('box')}").ok()
    assert "its commits are not merged" in repo.cordon("apply").err
    assert git(repo, "branch").split() == ["*", "main", "topic"] and subjects(repo)[0] == "box"


def test_an_aborted_merge_is_no_reversal_of_the_users_commit(repo):  # noqa: F811
    repo.create()
    repo.exec(REWRITE.format("box")).ok()
    repo.host(
        f"mkdir new; touch new/mine; git add new; git rm -rq src; {REWRITE.format('mine')}"
    ).ok()
    for _ in range(2):
        repo.cordon("sync", "--markers").ok()
        assert repo.cordon("apply").status == 1
        repo.exec("test -e new/mine; git merge --abort").ok()
        assert repo.changes() == ["M\ta.txt"] and repo.cordon("apply").status == 1
    repo.cordon("sync", "--markers").ok()
    repo.exec(REWRITE.format("both")).ok()
    repo.cordon("apply").ok()
    assert sorted(subjects(repo)) == ["both", "box", "first", "mine"]
    assert (repo.project / "new/mine").exists() and not (repo.project / "src").exists()
    assert_sound(repo)


def test_a_branch_is_replaced_only_while_it_is_all_the_sandboxs(repo):  # noqa: F811
    repo.create()
    repo.exec(f"{commit('box')}; touch loose").ok()
    repo.cordon("apply", "--branch", "work").ok()
    repo.host(commit("mine")).ok()
    repo.cordon("sync").ok()
    repo.cordon("apply", "--branch", "work").ok()
    assert subjects(repo, "work")[1:] == ["box", "mine", "first"]
    repo.host("git worktree add -q ../w work; cd ../w; touch u; git add u").ok()
    repo.host("cd ../w; git commit -q --amend --no-edit; git switch -q --detach").ok()
    repo.exec("echo more > loose").ok()
    repo.cordon("apply", "--branch", "work").refused("commits that the sandbox lacks")


def test_branch_spares_a_rebase_and_names_what_it_leaves_out(repo):  # noqa: F811
    repo.host(
        "git init -q inner; cd inner; git config user.name x; "
        f"git config user.email x@x.test; {commit('i')}"
    ).ok()
    repo.run(f"{commit('box')}; echo more >> inner/i").ok()
    assert (
        "another repository or has masked secrets: inner/"
        in repo.cordon("apply", "--branch", "work").err
    )
    repo.run(commit("more")).ok()
    repo.host(
        "git switch -q work; GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -qi HEAD^"
    ).ok()
    repo.cordon("apply", "--branch", "work").refused("you are rebasing work")


def test_undo_refuses_on_a_new_branch_with_the_applied_commits(repo):  # noqa: F811
    repo.run(commit("box")).ok()
    repo.cordon("apply").ok()
    git(repo, "switch -qc other")
    assert repo.cordon("undo").status == 1
    assert_sound(repo)


@pytest.mark.parametrize("automatic", [False, True], ids=["apply", "auto-apply"])
@pytest.mark.slow
def test_a_busy_agent_never_commits_a_reversal(user, automatic):
    """Either side's git may meet a lock, and then tries again."""
    user.init_git()
    user.create(*["--auto-apply"] * automatic)
    step = "echo $n >> {0}; until git add {0} && git commit -qm {0} {1}; do sleep .05; done"
    loop = f"for n in $(seq 60); do {step.format('box', '')}; sleep .05; done; touch ~/done"
    user.exec(loop, "--detach").ok()
    rounds = 0
    while user.exec("test -e ~/done").status != 0:
        rounds += 1
        user.host(f"n=1; {step.format(f'u{rounds}', f'u{rounds}')}").ok()
        time.sleep(0.3) if automatic else user.cordon("apply").ok()
    user.cordon("stop").ok()
    user.cordon("apply").ok()
    assert (
        git(user, "log --diff-filter=D --format=%s") == "" and len(user.read("box").split()) == 60
    )
    assert len(subjects(user)) == 61 + rounds
    assert_sound(user)


def test_auto_apply_waits_through_a_merge_and_its_abort(user):
    user.init_git()
    user.run(REWRITE.format("box")).ok()
    user.host(f"touch mine; git add mine; {REWRITE.format('mine')}").ok()
    user.create("--auto-apply")
    user.cordon("sync", "--markers").ok()
    for script in (":", "git merge --abort"):
        arrives(user, script)
        assert_sound(user, "?? mark\n")


def test_auto_apply_leaves_the_users_edit_that_the_agent_stashes(user):
    user.init_git()
    user.create("--auto-apply")
    user.write("a.txt", "mine\n")
    arrives(user, "git stash -q")
    user.exec(commit("box")).ok()
    wait_until(lambda: subjects(user)[0] == "box")
    assert user.read("a.txt") == "mine\n" and git(user, "stash list") == ""
    user.exec(f"git stash pop -q; {commit('later')}").ok()
    wait_until(lambda: subjects(user)[0] == "later")
    assert user.read("a.txt") == "mine\n"


def test_locks_that_a_killed_cordon_left_are_removed(user):
    user.init_git()
    user.create()
    user.exec(commit("box")).ok()
    user.host(commit("mine")).ok()
    [own] = user.state.glob("sandboxes/*/trees/workspace/files/.git")
    kill = ["-P", own / "refs/heads", "-e", "trace=renameat2", "-e", "inject=renameat2:signal=KILL"]
    assert user.call(["strace", "-o", "/dev/null", *kill, user.program, "apply"]).status != 0
    assert (own / "index.lock").exists()
    user.cordon("stop").ok()
    user.run(commit("later")).ok()
    user.cordon("apply").ok()
    assert subjects(user) == ["later", "box", "mine", "first"]
    assert_sound(user)

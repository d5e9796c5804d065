"""`cordon sync` merges the host's changes into a sandbox, whether or not it runs."""

import pytest
from box import tree_of
from gits import assert_sound, commit, each_git, git, newest_git, subjects  # noqa: F401
from test_merge_files import edit, text

LOG = "git status --short; git fsck --no-dangling; git log --format=%s | xargs"


@pytest.fixture(params=["stopped", "running"])
def state(request):
    return request.param


def runner(box, state, *flags):
    if state == "stopped":
        return lambda script: box.run(script, *flags).ok()
    box.create(*flags)
    return lambda script: box.exec(script).ok()


@pytest.mark.parametrize(
    "flags", [(), ("--mode", "copy"), ("--copy-limit", "0")], ids=["staged", "copy", "shared"]
)
def test_files_merge_and_only_the_sandboxs_work_stays_staged(user, state, flags):
    for path in ("n", "src/m"):
        user.write(path, text())
    user.init_git()
    user.host("sleep .02; git status").ok()
    inside = runner(user, state, *flags)
    inside(f"{edit(2, 'box')}; {edit(3, 'box', 'src/m')}")
    user.host(f"{edit(30, 'host')}; mv src/m moved; echo new > new").ok()
    before = tree_of(user.project)
    assert "merged n, src/m" in user.cordon("sync").err
    assert (
        inside("cat n moved new; ls src")
        == text(l2="box", l30="host") + text(l3="box") + "new\nb.txt\n"
    )
    assert tree_of(user.project) == before and user.changes() == ["M\tmoved", "M\tn"]
    assert "host" not in user.cordon("diff").ok() and "up to date" in user.cordon("sync").err
    user.host(edit(20, "later")).ok()
    user.cordon("apply").ok()
    assert user.read("n") == text(l2="box", l20="later", l30="host")


def test_a_copy_moves_only_at_a_sync(user, state):
    inside = runner(user, state, "--mode", "copy")
    inside("touch own")
    for number in "12":
        user.write("a.txt", number)
        assert inside("cat a.txt") != number
        assert user.json("sync")["updated"] == 1 and inside("cat a.txt") == number


@pytest.mark.parametrize(
    "option, line",
    [("--markers", "<<<<<<< host\nhost\n=======\nbox\n>>>>>>> sandbox"), ("--force", "host")],
)
def test_a_conflict_writes_nothing_unless_asked(user, state, option, line):
    user.write("n", text())
    inside = runner(user, state, "--mode", "copy")
    inside(edit(5, "box"))
    user.host(f"{edit(5, 'host')}; touch new").ok()
    result = user.cordon("sync")
    assert result.status == 1 and "conflict: n: both sides changed line 5" in result.err
    assert inside("cat n; test ! -e new") == text(l5="box")
    user.cordon("sync", option).ok()
    assert inside("cat n new") == text(l5=line)
    user.cordon("rollback", ".", "before-sync").ok()
    assert inside("cat n; test ! -e new") == text(l5="box")


@pytest.mark.parametrize("branch", ["main", "topic"])
def test_the_sandboxs_commits_are_replayed_on_the_hosts(each_git, state, branch):  # noqa: F811
    box = each_git
    box.init_git()
    inside = runner(box, state)
    inside(f"git switch -qC {branch}; {commit('a.txt', 'box')}; echo s > s; git add s")
    for round_ in ("h1", "h2"):
        box.host(f"sed -i '1i {round_}' a.txt; git commit -qam {round_}; git tag {round_}").ok()
        assert f"replayed 1 commit on {branch}" in box.cordon("sync").err
    assert (
        inside(f"{LOG}; git branch --show-current; git tag")
        == f"A  s\na.txt h2 h1 first\n{branch}\nh1\nh2\n"
    )
    inside("git commit -qm s")
    assert "replayed" not in box.cordon("apply").err
    assert (
        subjects(box) == ["s", "a.txt", "h2", "h1", "first"]
        and box.read("a.txt") == "h2\nh1\none\nbox\n"
    )
    assert_sound(box)


def test_commits_that_conflict_become_a_merge_for_the_sandbox_to_end(each_git, state):  # noqa: F811
    box = each_git
    box.init_git()
    inside = runner(box, state)
    inside("echo box > a.txt; git commit -qam box")
    box.host(f"echo host > a.txt; git commit -qam host; {commit('other')}").ok()
    assert box.cordon("sync").status == 1
    assert "in the middle of a merge" in box.cordon("sync", "--markers").err
    assert inside("git status --short") == "UU a.txt\nA  other\n"
    assert box.cordon("apply").status == 1
    inside("echo both > a.txt; git commit -qa --no-edit")
    box.cordon("apply").ok()
    assert sorted(subjects(box, "--no-merges")) == ["box", "first", "host", "other"]
    assert box.read("a.txt") == "both\n"
    assert_sound(box)


def test_a_host_commit_that_waits_for_an_edited_file_arrives(user, state):
    user.write("n", text())
    user.init_git()
    inside = runner(user, state)
    inside(edit(2, "box"))
    user.host(f"{edit(30, 'host')}; git commit -qam host").ok()
    assert "brought in your commits" in user.cordon("sync").err
    assert inside(LOG) == " M n\nhost first\n"


def test_commits_on_another_branch_than_the_users_are_refused(user):
    user.init_git()
    user.run(commit("box")).ok()
    user.host(f"git switch -qc other; {commit('mine')}").ok()
    result = user.cordon("sync", "--force")
    assert result.status == 1 and "another branch" in result.err
    assert user.run(LOG).ok() == "box first\n"


def test_a_hidden_file_stays_out_of_the_commits_after_a_sync(user):
    user.write("secret", "s\n")
    user.init_git()
    inside = runner(user, "running", "--hide", "secret")
    inside(commit("box"))
    user.host(commit("mine")).ok()
    user.cordon("sync").ok()
    assert inside(f"test ! -e secret; {LOG}") == "box mine first\n"
    user.cordon("apply").ok()
    assert git(user, "ls-files -t secret") == "H secret"
    assert_sound(user)


def test_bad_input(user):
    user.cordon("sync").refused("no default sandbox")
    user.cordon("sync", "absent").refused("no sandbox named")
    user.cordon("sync", "--markers", "--force").refused("choose one")
    user.cordon("sync", "--", "a.txt").refused("unexpected argument")

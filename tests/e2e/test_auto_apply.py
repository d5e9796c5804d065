"""--auto-apply: safe changes reach the real files by themselves, and the others wait."""

import pytest
from box import wait_until
from gits import assert_sound, commit, subjects
from test_merge_files import edit, text


def arrives(box, script):
    """Runs `script`, and returns once a batch that began after it has ended."""
    word = str(len(box.log(event="apply")))
    box.exec(f"{script}; echo {word} > mark").ok()
    wait_until(lambda: (box.project / "mark").exists() and box.read("mark") == word + "\n")


def test_edits_arrive_merge_and_can_be_undone(box):
    box.write("n", text())
    box.create("--auto-apply")
    arrives(box, f"{edit(2, 'box')}; mkdir d; touch d/new; rm a.txt")
    assert box.read("n") == text(l2="box") and not (box.project / "a.txt").exists()
    box.host(edit(30, "host")).ok()
    arrives(box, edit(3, "more"))
    assert box.read("n") == text(l2="box", l3="more", l30="host")
    wait_until(lambda: box.changes() == [])
    while "more" in box.read("n"):
        box.cordon("undo").ok()
    assert box.read("n") == text(l2="box", l30="host")


def test_commits_arrive_but_rewritten_history_waits(user):
    user.write(".gitignore", "out\n")
    user.init_git()
    user.create("--auto-apply")
    user.exec(commit("box")).ok()
    wait_until(lambda: subjects(user)[0] == "box")
    wait_until(lambda: user.changes() == [])
    assert_sound(user)
    arrives(user, "git commit -q --amend -m amended")
    assert subjects(user)[0] == "box"


@pytest.mark.parametrize(
    "script, waiting",
    [
        (
            "echo true > .git/hooks/pre-commit; touch .envrc",
            ["A\t.envrc", "A\t.git/hooks/pre-commit"],
        ),
        ("mkdir out; touch out/built", ["A\tout/"]),
    ],
    ids=["risky", "ignored"],
)
def test_what_needs_a_review_waits(user, script, waiting):
    user.write(".gitignore", "out\n")
    user.init_git()
    user.create("--auto-apply")
    arrives(user, script)
    user.cordon("stop").ok()
    assert user.changes() == waiting


def test_a_conflict_waits_and_keeps_nothing_else_back(user):
    user.create("--auto-apply", "--mode", "copy")
    user.write("a.txt", "host\n")
    arrives(user, "echo box > a.txt")
    assert user.read("a.txt") == "host\n"


@pytest.mark.parametrize(
    "script, left",
    [
        ("rm -r many", 100),
        ("rm -rf ./* .git", 100),
        ("for n in $(seq 60); do rm many/$n; sleep .02; done", 100),
        ("for n in 1 2 3; do rm many/$n?; sleep .4; done", 80),
    ],
    ids=["a directory", "everything", "slowly", "in rounds"],
)
def test_mass_deletions_wait(user, script, left):
    user.host("mkdir many; for n in $(seq 100); do echo $n > many/$n; done").ok()
    user.init_git()
    user.create("--auto-apply")
    arrives(user, script)
    user.cordon("stop").ok()
    assert len(list(user.project.glob("many/*"))) >= left
    user.host("git fsck").ok()


def test_a_moved_directory_is_no_mass_deletion(user):
    user.host("mkdir many; for n in $(seq 100); do echo $n > many/$n; done").ok()
    user.run("mv many moved", "--auto-apply").ok()
    assert not (user.project / "many").exists() and user.read("moved/7") == "7\n"


def test_a_run_ends_with_a_last_batch_and_lists_the_rest(user):
    result = user.run("touch new .envrc", "--auto-apply")
    assert "applied the safe changes in 1 batch" in result.err and "A .envrc (risky" in result.err
    assert "A new" not in result.err and (user.project / "new").exists()
    assert user.run("true", "--auto-apply", "--new").err == ""
    user.run("true", "--auto-apply", "--rm").refused("choose one")


def test_a_projects_own_policy_cannot_switch_it_on(user):
    user.write("cordon.toml", "[files]\nauto-apply = true\n")
    user.run("touch new")
    assert not (user.project / "new").exists()

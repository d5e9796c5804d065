"""Cordon warns whenever git can print a hidden file."""

import pytest
from images import busybox, tar

ADD = "git add -f .env; git commit -qm add; git rm -q --cached .env"
BRANCH = f"git checkout -qb side; {ADD}; git commit -qm remove; git checkout -q main"
NO_REFLOG = "rm -r .git/logs .git/ORIG_HEAD -f"
WARNING = "history still shows the hidden .env"
PLACES = {
    "stash": ("git stash -qa; git stash apply -q", "stash^3"),
    "older-stash": ("git stash -qa; echo x >> a.txt; git stash -q; echo x > .env", "stash@{1}^3"),
    "merged": (
        f"{BRANCH}; git merge -q --no-ff -m m side; git branch -qd side; {NO_REFLOG}",
        "@^2^",
    ),
    "only-in-a-merge": (
        "git add -f .env; git update-ref refs/heads/side $(git commit-tree -m m -p HEAD"
        " -p $(git commit-tree -m root HEAD^{tree}) $(git write-tree)); git rm -q --cached .env",
        "side",
    ),
    "amended": (f"{ADD}; git commit -q --amend --allow-empty -m again", "HEAD@{1}"),
    "deleted-branch": (f"{BRANCH}; git branch -qD side", "HEAD@{2}"),
    "orig-head": (f"{ADD}; git reset -q HEAD^; rm -r .git/logs", "ORIG_HEAD"),
    "tagged-tree": ("git add -f .env; git tag t $(git write-tree); git rm -q --cached .env", "t"),
    "replaced": (f"{BRANCH}; git replace side^ main", "$(git rev-parse side^)"),
}


@pytest.fixture
def project(user):
    user.init_git()
    user.write(".env", "decoy\n")
    return user


@pytest.mark.parametrize("place", PLACES)
def test_a_hidden_file_is_found_wherever_git_has_it(project, place):
    setup, revision = PLACES[place]
    project.host(f"{setup}; git config log.showRoot false").ok()
    result = project.run(f"git --no-replace-objects show {revision}:.env", "--hide", ".env")
    assert result.ok() == "decoy\n" and WARNING in result.err


@pytest.mark.parametrize(
    "setup",
    [
        ":",
        "echo x >> a.txt; git stash -q; git commit -q --amend -m again",
        "rm -rf .git; git init -q",
    ],
    ids=["plain", "stash-and-reflog", "no-commit"],
)
def test_a_file_that_git_never_had_gets_no_warning(project, setup):
    project.host(setup).ok()
    assert project.run("true", "--hide", ".env").err == ""


def test_a_sandbox_without_git_says_that_it_cannot_tell(project):
    project.cordon("image", "import", "-", "test", input=tar(*busybox())).ok()
    flags = ("--image", "test", "--hide", ".env", "--rm")
    assert "cannot search its history" in project.run("true", *flags).err
    assert project.run("true", *flags, "--hide", ".git").err == ""

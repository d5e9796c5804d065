"""The versions and ref formats of git that the tests of merges run on."""

import os
import subprocess
import tempfile

import pytest
from serving import CLIENTS

NEWEST = CLIENTS / "git"


@pytest.fixture(scope="session")
def newest_git():
    """At a place that any user can reach."""
    if os.geteuid() != 0 or not (NEWEST / "bin/git").exists():
        pytest.skip("needs root, and the git that scripts/need-clients.sh gets from micromamba")
    point = tempfile.mkdtemp(prefix="cordon-test-", dir="/var/tmp")
    subprocess.run(["mount", "--bind", "-o", "ro", NEWEST, point], check=True)
    yield point
    subprocess.run(["umount", "-l", point], check=True)
    os.rmdir(point)


def choose_git(request, box, kind):
    """Both sides get that git, and new repositories that format."""
    if kind == "system":
        return
    prefix = request.getfixturevalue("newest_git")
    box.env["PATH"] = f"{prefix}/bin:{box.env['PATH']}"
    box.env["GIT_EXEC_PATH"] = f"{prefix}/libexec/git-core"
    box.env["GIT_TEMPLATE_DIR"] = f"{prefix}/share/git-core/templates"
    box.env["GIT_DEFAULT_REF_FORMAT"] = "reftable" if kind == "reftable" else "files"


GITS = ["system", "newest", "reftable"]


@pytest.fixture(params=GITS)
def each_git(request, user):
    choose_git(request, user, request.param)
    # After a commit, it would hold a lock in the background while a test compares the files.
    user.host("git config --global maintenance.auto false").ok()
    return user


def git(box, command, **options):
    return box.host(f"git {command}", **options).ok().strip()


def subjects(box, revision="HEAD", **options):
    return git(box, f"log --format=%s {revision}", **options).splitlines()


def commit(name, text=None):
    """A script that commits a file of that name, with the name as the subject."""
    return f"echo {text or name} >> {name}; git add {name}; git commit -qm {name}"


def assert_sound(box, status="", **options):
    result = box.host("git fsck --strict --no-dangling; git status --short", **options)
    assert (result.ok(), result.err) == (status, "")
    assert not list(box.home.glob("*/.git/**/*.lock"))

"""--git-sign: the host signs commits and tags, and nothing else."""

import pytest
from forge import account  # noqa: F401
from gits import choose_git, commit, newest_git  # noqa: F401
from test_git_settings import add_settings

SIGN = "--git-sign"
SIGNER = '"$(git config gpg.ssh.program)"'


@pytest.fixture
def ssh_key(box, account):  # noqa: F811
    box.init_git()
    box.host("ssh-keygen -qt ed25519 -N '' -f ~/key").ok()
    box.write(box.home / "signers", "ada@example.com " + box.read(box.home / "key.pub"))
    add_settings(box, "[user]\nsigningKey = ~/key\n[commit]\ngpgSign = true\n")
    add_settings(box, '[gpg]\nformat = ssh\n[gpg "ssh"]\nallowedSignersFile = ~/signers\n')


def test_commits_and_tags_are_signed_and_the_key_stays_outside(box, ssh_key):
    script = f"{commit('inside')}; git tag -sm note v1; git verify-commit HEAD; test ! -e ~/key"
    box.run(script, SIGN).ok()
    box.cordon("apply").ok()
    box.host("git verify-commit HEAD; git verify-tag v1").ok()
    subjects = [each["subject"] for each in box.log(event="git")]
    assert [each.split()[-1] for each in subjects] == ["inside", "note"]
    assert box.plan(SIGN)["git"]["sign"]


def test_a_merge_of_a_signed_tag_with_the_newest_git(request, box, ssh_key):
    choose_git(request, box, "newest")
    script = f"git switch -qc side; {commit('side')}; git tag -sm note v1; git switch -q main"
    script += "; git merge -q --no-ff --no-edit v1; git verify-commit HEAD; git cat-file -p HEAD"
    assert "mergetag" in box.run(script, SIGN).ok()


def test_a_key_in_an_agent(box, ssh_key):
    script = 'ssh-add -q ~/key; rm ~/key; git config --global user.signingkey "$(cat ~/key.pub)"\n'
    script += f"$CORDON run {SIGN} -- sh -ec '{commit('inside')}; git verify-commit HEAD'"
    box.write(box.home / "script", script)
    box.host("ssh-agent sh -e ~/script").ok()


@pytest.fixture
def gpg_key(box):
    """Tests that run at once would share the agent of the default directory."""
    box.env["GNUPGHOME"] = str(box.directory(box.home / "keys"))
    name = "'Ada Test <ada@example.com>'"
    box.host(f"gpg -q --batch --passphrase '' --quick-gen-key {name} ed25519").ok()
    yield
    box.host("gpgconf --kill all").ok()


def test_openpgp(box, gpg_key):
    box.init_git()
    script = "git commit -qS --allow-empty -m inside; git tag -sm note v1; test ! -e ~/keys"
    box.run(script, SIGN).ok()
    box.cordon("apply").ok()
    box.host("git verify-commit HEAD; git verify-tag v1").ok()
    box.host("git config --global user.signingkey nobody@example.test").ok()
    assert f"needs {SIGN}" in box.run(script).err
    assert "No secret key" in box.run(script, SIGN).err


def test_x509(box):
    box.init_git()
    request = "Key-Type: RSA\nKey-Length: 2048\nKey-Usage: sign\nSerial: random\n"
    box.write(box.home / "request", request + "Name-DN: CN=Ada\nName-Email: ada@example.com\n")
    script = "echo | gpgsm --batch --pinentry-mode loopback --passphrase-fd 0 --gen-key ~/request"
    script += " > ~/certificate; gpgsm -q --import ~/certificate"
    script += "; gpgsm -k --with-colons | awk -F: '/^fpr/ {print $10, \"S relax\"}' > ~/trusted"
    script += "; mv ~/trusted ~/.gnupg/trustlist.txt; echo disable-crl-checks > ~/.gnupg/gpgsm.conf"
    script += "; gpgconf --kill all; git config --global gpg.format x509"
    try:
        box.host(script + "; git config user.signingkey ada@example.com").ok()
        script = "git commit -qS --allow-empty -m inside"
        box.run(script, SIGN).ok()
        box.cordon("apply").ok()
        assert "SIGNED MESSAGE" in box.host("git verify-commit HEAD; git cat-file -p HEAD").ok()
    finally:
        box.host("gpgconf --kill all").ok()


def test_nothing_else_is_signed(box, ssh_key):
    real = box.host("git cat-file commit HEAD").ok()
    head = real.split("\n\n")[0]
    box.create(SIGN)

    def sign(text, arguments="-Y sign -n git -f key ~/text"):
        return box.exec(f"cat > ~/text; {SIGNER} {arguments}", input=text.encode())

    sign(real).ok()
    certificate = "certificate version 0.1\npusher Ada <ada@example.com> 1 +0000\n\n"
    for text in (
        "I owe you\n",
        "",
        certificate,
        "x\n" + real,
        head,
        f"{head}\nx y\n\n",
        real + "\0",
    ):
        for result in (sign(text), sign(text, "--status-fd=2 -bsau key < ~/text")):
            assert result.status != 0 and "only commits and tags" in result.err
    assert "only commits and tags" in sign(real, "-Y sign -n file -f key ~/text").err
    assert [each["decision"] for each in box.log(event="git")].count("allowed") == 1


def test_an_unsigned_commit_names_the_flag(box, ssh_key):
    assert SIGN not in box.run("touch new").err
    result = box.run(f"{commit('inside')}; git cat-file commit HEAD")
    assert "gpgsig" not in result.ok() and SIGN in result.err
    result = box.run("git commit -S --allow-empty -m forced")
    assert result.status != 0 and f"needs {SIGN}" in result.err
    assert SIGN in box.cordon("create").err


def test_a_workload_chooses_neither_the_key_nor_the_program(box, ssh_key):
    mark = box.outside / "ran"
    box.host("ssh-keygen -qt ed25519 -N '' -f ~/other").ok()
    script = "git -c user.signingkey=~/other commit -q --allow-empty -m x; git verify-commit HEAD"
    box.run(script, SIGN, "--rm").ok()
    program = box.write("planted", f"#!/bin/sh\ntouch {mark}\n", 0o755)
    box.host(f"git config gpg.ssh.program {program}").ok()
    script = "git -c gpg.ssh.program=/run/cordon/cordon-guest commit -q --allow-empty -m x"
    box.run(script, SIGN, "--rm").ok()
    assert not mark.exists()
    box.run("git config user.signingkey ~/other", "--mode", "direct").ok()
    box.run("true", SIGN).refused("user.signingkey", "an earlier sandbox could write")

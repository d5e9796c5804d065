"""Git inside has the user's settings for this repository, and none of their credentials."""

import os
import time

import pytest
from gits import choose_git, commit, newest_git  # noqa: F401

TOKEN = "ghp_" + "Dec0y7Qx9Lm2Vb4Nc8Rt1Ys5Kd3Hf6Jw0Zpa"


def add_settings(box, text, name=".gitconfig"):
    path = box.home / name
    box.write(path, (path.read_text() if path.exists() else "") + text)


def on_both_sides(box, script, *flags, **options):
    return box.host(script, **options).ok(), box.run(script, "--rm", *flags, **options).ok()


def asks_git(box, *flags, **options):
    return "cordon-git" in box.cordon("run", "--debug", *flags, "true", **options).err


def warm_up(box):
    time.sleep(0.03)  # a file that has only just changed is not cached
    for _ in range(2):
        box.run("true").ok()
    assert not asks_git(box)


def test_a_global_hook_refuses_a_commit_inside_too(box):
    box.init_git()
    box.write(
        box.home / "hooks/lib.sh", "say() { echo refused; grep -E 'password=|AKIA[A-Z]{16}'; }\n"
    )
    box.write(box.home / "dotfiles/check", '#!/bin/sh\n. "${0%/*}/lib.sh"; say; exit 1\n', 0o755)
    box.link(box.home / "hooks/pre-commit", "../dotfiles/check")
    add_settings(box, "[core]\nhooksPath = ~/hooks\n")
    assert on_both_sides(box, "! git commit --allow-empty -m x 2>&1") == ("refused\n",) * 2
    box.run("! echo exit > $(git config core.hooksPath)/pre-commit").ok()


def test_a_global_lfs_filter_stores_pointers(box):
    box.env["GIT_CONFIG_NOSYSTEM"] = "1"
    box.init_git()
    box.host("git lfs install; git lfs track '*.bin'").ok()
    box.write("new.bin", os.urandom(9000))
    script = "git add -A; git commit -qm new; git cat-file blob HEAD:new.bin"
    flags = () if box.backend == "landlock" else ("--env", "GIT_CONFIG_NOSYSTEM")
    assert box.run(script, *flags).ok().startswith("version https://git-lfs")


def test_aliases_line_endings_attributes_and_templates(box):
    box.init_git()
    log = "log --pretty=format:'%C(bold blue)<%an>%Creset %s' --date=format:%Y-%m-%d"
    add_settings(box, f'[alias]\nlg = {log}\nhi = "!f() {{ echo \\"a\\\\tb $1\\"; }}; f"\n')
    add_settings(box, "[core]\nautocrlf = input\n[commit]\ntemplate = ~/template\nverbose\n")
    add_settings(box, '[filter "upper"]\nclean = tr a-z A-Z\n', ".config/git/config")
    box.write(box.home / ".config/git/attributes", "*.up filter=upper\n")
    box.write(box.home / "template", "From the template\n\n# Why?\n")
    script = "git lg; git hi there; git config --bool commit.verbose; printf 'a\\r\\n' > x.up"
    script += "; git hash-object x.up; GIT_EDITOR='head -3' git commit --allow-empty || rm x.up"
    outside, inside = on_both_sides(box, script)
    assert outside == inside and "From the template" in inside
    assert box.host("echo A | git hash-object --stdin").ok() in inside


CONDITIONS = {
    "gitdir:~/project/": True,
    "gitdir:~/project/.git": True,
    "gitdir:project/": True,
    "gitdir:./project/": True,
    "gitdir:~/pro[i-k]ect/": True,
    "gitdir/i:~/PROJECT/": True,
    "gitdir:~/PROJECT/": False,
    "gitdir:~/project": False,
    "gitdir:cordon-git-*/": False,
    "onbranch:main": True,
    "onbranch:topic/": False,
    "hasconfig:remote.*.url:https://git.example.test/work/**": True,
    "hasconfig:remote.*.url:https://git.example.test/play/**": False,
    "unknown:x": False,
}


@pytest.mark.parametrize("version", ["system", "newest"])
def test_every_kind_of_conditional_include(request, box, version):
    choose_git(request, box, version)
    box.init_git()
    box.host("git remote add origin https://git.example.test/work/app.git").ok()
    for number, condition in enumerate(CONDITIONS):
        add_settings(box, f'[includeIf "{condition}"]\npath = parts/{number}\n')
        box.write(box.home / f"parts/{number}", f"[include]\npath = inner{number}\n")
        box.write(box.home / f"parts/inner{number}", f"[test]\nholds = {number}\n")
    holding = [f"{number}\n" for number, holds in enumerate(CONDITIONS.values()) if holds]
    assert on_both_sides(box, "git config --get-all test.holds") == ("".join(holding),) * 2
    script = "git switch -qc topic/x; git config --get-all test.holds"
    assert box.run(script).ok() == box.host(script).ok() != "".join(holding)


def test_the_sandboxs_own_global_settings_win_and_stay_private(box):
    before = box.read(box.home / ".gitconfig")
    box.run("git config --global user.name Inside; git config --global alias.x status").ok()
    assert (
        box.run("git config user.name; git config user.email").ok() == "Inside\nada@example.com\n"
    )
    assert box.read(box.home / ".gitconfig") == before


DECOYS = f"""
[credential]
helper = "!f() {{ echo password=decoy1; }}; f"
username = decoy2
[credential "https://git.example.test"]
helper = store --file ~/decoy3
[http]
extraHeader = X-Anything: decoy4
cookieFile = ~/decoy5
sslKey = ~/decoy6
proxy = http://me:decoy7@proxy.example.test
[http "https://git.example.test/"]
extraHeader = Authorization: Basic decoy8
[http "https://me:decoy9@git.example.test/"]
postBuffer = 1
[url "https://me:decoy10@git.example.test/"]
insteadOf = https://git.example.test/
[url "https://decoy11@git.example.test/"]
pushInsteadOf = work:
[url "work:"]
insteadOf = https://me:decoy12@git.example.test/
[remote "all"]
url = https://me:decoy13@git.example.test/x?private_token=decoy14
[sendemail]
smtpPass = decoy15
[sendemail "work"]
smtpPass = decoy16
[imap]
pass = decoy17
[github]
token = decoy18
oauth-token = decoy19
[jira]
webhookKey = decoy20
[lfs]
url = https://me:decoy21@git.example.test/lfs
[core]
sshCommand = sshpass -p decoy22 ssh
askPass = echo decoy23
hooksPath = ~/.config/git
[alias]
a = !curl -u me:decoy24 https://git.example.test
b = !GH_TOKEN=decoy25 gh pr list
c = !curl -H 'Authorization: Bearer decoy26' https://git.example.test
d = !tool --password decoy27
e = !tool {TOKEN}
f = !curl https://hooks.example.test/services/decoy28x7Qm2Vb4Nc8Rt1Ys5Kd
g = push https://me:decoy29@git.example.test/x
kept = status
[filter "crypt"]
clean = openssl enc -aes-256-cbc -pass pass:decoy30
[tool]
anything = decoy31x7Qm2Vb4Nc8Rt1Ys5Kd
[commit]
template = ~/template
[includeIf "onbranch:other"]
path = ~/more
"""


@pytest.mark.uid_matters
def test_no_decoy_credential_is_readable_inside(box):
    box.init_git()
    add_settings(box, DECOYS + "# token = decoy32\n")
    box.write(box.home / "more", "[github]\ntoken = decoy33\n")
    box.write(box.home / "template", f"Subject\n# {TOKEN}\n")
    for name in (".git-credentials", ".config/git/credentials", ".netrc", ".gitcookies"):
        box.write(box.home / name, "https://me:decoy34@git.example.test\n", 0o600)
    box.write(box.home / ".config/git/pre-push", f"#!/bin/sh\nKEY={TOKEN} scan\n", 0o755)
    box.write(box.home / ".config/git/pre-commit", "#!/bin/sh\n", 0o755)
    system = box.write(box.outside / "etc/gitconfig", "[http]\nextraHeader = decoy35\n[a]\nb = c\n")
    box.env |= {"GIT_CONFIG_SYSTEM": str(system), "GIT_CONFIG_COUNT": "1"}
    box.env |= {"GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": "decoy36"}
    own = "$(git config commit.template | xargs dirname)"
    script = f"git config -l; env; grep -RIs '' ~ {own} {system.parent} || true"
    assert all(f"decoy{number}" in box.host(script).ok() for number in range(1, 37))
    time.sleep(0.03)
    box.run("true").ok()
    result = box.run(script, "--ro", system.parent)
    assert [line for line in result.ok().splitlines() if "decoy" in line or TOKEN in line] == []
    assert "alias.kept=status" in result.out and "a.b=c" in result.out and "Subject" in result.out
    assert "pre-push, which may hold a credential" in result.err
    box.run("test -x $(git config core.hooksPath)/pre-commit").ok()
    cache = box.env.get("CORDON_CACHE_DIR", box.state / "cache")
    box.host(f"ls {cache}/git/settings*; ! grep -r -e 'decoy[0-9]' -e {TOKEN} {cache}/git").ok()
    assert "sendemail.smtppass" in box.plan()["git"]["left_out"]


def test_a_filter_with_a_credential_fails_rather_than_being_skipped(box):
    box.init_git()
    add_settings(box, '[filter "crypt"]\nclean = KEY=made-up tr a-z n-za-m\n')
    box.write(".gitattributes", "*.enc filter=crypt\n")
    box.write("x.enc", "plain\n")
    result = box.run("git add x.enc")
    assert result.status != 0 and "this filter is left out" in result.err
    assert box.host("git add x.enc; git show :x.enc").ok() == "cynva\n"


def test_what_cannot_work_inside_is_left_out(box):
    add_settings(box, "[core]\nfsmonitor = true\n[maintenance]\nrepo = /x\n[push]\ngpgSign\n")
    add_settings(box, '[url "git@git.example.test:"]\ninsteadOf = https://git.example.test/\n')
    add_settings(box, '[url "https://git.example.test/"]\ninsteadOf = work:\n')
    script = "git config --get-regexp 'fsmonitor|maintenance|gpgsign|insteadof'"
    assert box.run(script).ok() == "url.https://git.example.test/.insteadof work:\n"


def test_a_warm_start_asks_no_git_and_sees_every_change(box):
    box.init_git()
    add_settings(box, '[include]\npath = missing\n[includeIf "hasconfig:remote.*.url:w:**"]\n')
    add_settings(box, "path = work\n")
    box.write(box.home / "work", "[test]\nvalue = work\n")
    changes = {
        "mkdir -p ~/.config/git; git config -f ~/.config/git/config test.value aaa": "aaa",
        "cp -p ~/.config/git/config ~/old; sed s/aaa/bbb/ ~/old > ~/.config/git/config;"
        "touch -r ~/old ~/.config/git/config": "bbb",
        "git config -f ~/missing test.value included": "included",
        "git remote add origin w:app": "work",
    }
    for change, value in changes.items():
        warm_up(box)
        box.host(change).ok()
        assert on_both_sides(box, "git config test.value") == (value + "\n",) * 2
    warm_up(box)
    given = {"GIT_CONFIG_GLOBAL": str(box.home / "missing")}
    assert on_both_sides(box, "git config test.value", env=given) == ("included\n",) * 2
    for record in box.state.glob("cache/git/settings*"):
        record.write_bytes(record.read_bytes()[:100])
    assert box.run("git config test.value").ok() == "work\n"


def test_settings_that_a_workload_wrote_bring_nothing_in(box):
    box.init_git()
    secret = box.write(box.home / "private.ini", "[private]\nnote = decoy\n")
    box.write(box.home / "dotfiles/gitconfig", "[alias]\nst = status\n")
    add_settings(box, "[include]\npath = dotfiles/gitconfig\npath = project/shared.inc\n")
    warm_up(box)
    planted = f"[include]\\npath = {secret}\\n[commit]\\ntemplate = {secret}\\n[a]\\nb = c\\n"
    script = f"printf '{planted}' | tee -a shared.inc .git/config {box.home}/dotfiles/gitconfig"
    box.run(script, "--mode", "direct", "--rw", box.home / "dotfiles").ok()
    assert "decoy" in box.host("git config -l").ok()
    result = box.run("git config -l; cat /run/cordon/git*")
    assert "decoy" not in result.ok() and "a.b=c" in result.out
    assert "dotfiles/gitconfig, as an earlier sandbox could write" in result.err


def test_broken_settings_are_named(box):
    add_settings(box, "[broken\n")
    box.run("true").refused("git settings", ".gitconfig")
    box.write(box.home / ".gitconfig", "[include]\npath = .gitconfig\n")
    box.run("true").refused("without end")


def test_settings_that_only_look_like_credentials_arrive(box):
    add_settings(
        box, '[trailer "issue"]\nkey = Refs\n[filter "nb"]\nclean = strip --extra-keys a.b\n'
    )
    said = box.run("git config trailer.issue.key; git config filter.nb.clean").ok()
    assert said == "Refs\nstrip --extra-keys a.b\n"


def test_a_repositorys_own_include_gives_its_address_and_nothing_else(box):
    box.init_git()
    add_settings(box, "[user]\nemail = work@corp.test\n[other]\nvalue = private\n", "work.ini")
    box.host("git config include.path '~/work.ini'").ok()
    box.host("git config core.hooksPath '~/hooks'").ok()
    result = box.run("git config user.email; git config other.value || :")
    assert result.ok() == "work@corp.test\n"
    assert "only your name and address" in result.err and "do not run inside" in result.err


def test_a_repository_that_is_made_inside_gets_the_settings_for_its_path(box):
    add_settings(box, "[user]\nemail = work@corp.test\n", "work.ini")
    add_settings(box, f'[includeIf "gitdir:{box.project}/"]\npath = ~/work.ini\n')
    assert box.run("git init -q; git config user.email").ok() == "work@corp.test\n"


def test_the_notice_about_settings_in_a_once_writable_directory_names_it(user):
    dotfiles = user.directory(user.home / "dotfiles")
    user.write(dotfiles / "gitconfig", "[alias]\nst = status\n")
    user.host(f"ln -sf {dotfiles}/gitconfig ~/.gitconfig").ok()
    user.run("true", "--rm", "--rw", dotfiles).ok()
    said = user.run("true", "--rm").err
    assert f"could write {dotfiles};" in said and os.path.exists(
        said.split("remove ")[1].split()[0]
    )

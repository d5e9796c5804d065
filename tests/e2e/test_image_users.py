"""An image's USER, WORKDIR and home directory."""

import json
from pathlib import Path

import pytest
from box import tree_of
from images import directory, file, link
from user_images import USERS, accounts, import_image

pytestmark = pytest.mark.uid_matters

WHO = "echo $(id -u):$(id -g) $USER $HOME"
NO_CAPABILITIES = "grep -q 'CapPrm.*0000000000000000' /proc/self/status"
HOME = [
    file("home/node/.profile", b"first\n"),
    file("home/node/.local/bin/tool", b"#!/bin/sh\necho tool\n", mode=0o755),
    file("home/node/.cargo/env", b"cargo\n"),
    link("home/node/.env", ".cargo/env"),
]
LARGE = [file(f"home/node/.nvm/{number}", b"nvm\n") for number in range(200)]


def test_the_images_user_is_the_default_and_gains_nothing(box):
    image = import_image(box, User="node")
    script = f"{WHO}; {NO_CAPABILITIES}; touch made ~/made"
    assert box.run(script, *image).ok() == "1000:1001 node /home/node\n"
    assert box.run(WHO, *image, "--user", "other:staff").ok() == "1500:50 other /home/other\n"
    box.cordon("apply").ok()
    assert (box.project / "made").stat().st_uid == box.uid
    image = import_image(box, User="root", name="rooted")
    assert box.run(f"{WHO}; {NO_CAPABILITIES}", *image).ok() == "0:0 root /root\n"
    assert box.plan(*image)["user"]["subordinate_ids"] == 0


@pytest.mark.parametrize(
    "named, shown", [("1500", "1500:1600"), ("4242", "4242:0"), ("node:staff", "1000:50")]
)
def test_a_user_is_resolved_as_docker_does(user, named, shown):
    assert user.run(WHO, *import_image(user, User=named)).ok().split()[0] == shown


def test_a_user_that_the_image_lacks_is_an_error(user):
    image = import_image(user, User="nobody\x1b")
    user.run("true", *image).refused("nobody\\x1b", "--user")
    user.run("true", *image, "--user", "node").ok()


def test_commands_start_in_the_images_directory_unless_another_is_named(box):
    image = import_image(box, file("srv/app/main"), link("app", "srv/app"), WorkingDir="/app")
    result = box.run("echo $PWD $(pwd -P) *", *image)
    assert result.ok() == "/srv/app /srv/app main\n"
    assert "/srv/app, which is not in the workspace; --workdir ." in result.err
    for flags in (("--workdir", "."), ("--profile", "claude")):
        result = box.run("pwd", *image, *flags)
        assert result.ok() == f"{box.project}\n" and "/srv/app" not in result.err
    assert box.plan(*image)["workdir"] == "/srv/app"
    box.create(*image)
    assert box.exec("pwd").ok() == "/srv/app\n"
    assert box.exec("pwd", "--workdir", "src").ok() == f"{box.project}/src\n"
    box.cordon("cp", ":a.txt", box.outside / "copied").ok()
    assert box.read(box.outside / "copied") == "one\n"


@pytest.mark.parametrize("path", ["/absent", "/tmp/build", "/etc/passwd"])
def test_a_directory_that_the_sandbox_does_not_show_is_not_used(user, path):
    result = user.run("pwd", *import_image(user, directory("tmp/build"), WorkingDir=path))
    assert result.ok() == f"{user.project}\n" and path in result.err


@pytest.mark.slow
def test_verify_works_on_such_an_image(user):
    image = import_image(user, *HOME, *LARGE, directory("app"), User="node", WorkingDir="/app")
    results = [each["result"] for each in user.json("verify", *image, "--sudo")["checks"]]
    assert "failed" not in results and results.count("held") >= 58


def test_the_home_has_the_images_files_and_stays_the_sandboxes_own(box):
    image = import_image(box, *HOME, *LARGE, User="node")
    script = "cd; cat .profile .env .nvm/7; .local/bin/tool; test -L .env"
    assert box.run(script, *image).ok() == "first\ncargo\nnvm\ntool\n"
    box.run("cd; echo own > .profile; echo own > .nvm/7; rm -r .cargo").ok()
    box.cordon("checkpoint", ".").ok()
    box.cordon("fork", ".", "twin").ok()
    box.run("cd; rm .profile .nvm/7").ok()
    box.cordon("rollback", ".", "1").ok()
    for name in ((), ("--name", "twin")):
        assert box.run("cd; cat .profile .nvm/7; test ! -e .cargo", *name).ok() == "own\nown\n"
    assert box.run(script, *image, "--rm").ok() == "first\ncargo\nnvm\ntool\n"
    box.cordon("cp", "twin:~/.profile", box.outside / "copied").ok()
    assert box.read(box.outside / "copied") == "own\n" and box.changes() == []


def test_cp_finds_the_home_where_the_last_run_had_it(user):
    image = import_image(user, file("home/other/.profile", b"x"), User="absent")
    user.run("echo own > ~/notes; rm ~/.profile", *image, "--user", "other").ok()
    user.cordon("cp", ":/home/other/notes", user.outside / "copied").ok()
    assert user.read(user.outside / "copied") == "own\n"
    user.run("test ! -e ~/.profile", "--user", "other").ok()


def test_a_large_directory_of_the_home_is_not_copied(user):
    user.run("test -s ~/.nvm/199", *import_image(user, *HOME, *LARGE, User="node")).ok()
    [home] = user.state.glob("sandboxes/*/home")
    assert (home / ".cargo/env").exists() and list((home / ".nvm").iterdir()) == []


def test_a_new_image_replaces_the_files_that_the_sandbox_has_not_changed(user):
    user.run("echo own > ~/.profile; touch ~/notes", *import_image(user, *HOME, User="node")).ok()
    newer = [file("home/node/.profile", b"second\n"), file("home/node/.cargo/env", b"newer\n")]
    image = import_image(user, *newer, name="newer", User="node")
    script = "cd; cat .profile .cargo/env; test -e notes -a ! -e .local/bin"
    assert user.run(script, *image).ok() == "own\nnewer\n"
    assert user.run("cd; cat .profile; test ! -e .cargo", "--no-image").ok() == "own\n"


def test_logins_settings_and_seeds_work_in_the_images_home(box):
    box.write(box.home / ".claude/settings.json", '{"model": "mine"}')
    files = [file(f"home/node/.claude/{number}") for number in range(200)]
    files += [
        file("home/node/.claude/settings.json", b'{"theme": "theirs"}'),
        file("home/node/.claude/.credentials.json", b'{"claudeAiOauth": "planted"}'),
        file("home/node/.gitconfig", b"[alias]\n\tst = status\n"),
        file("home/node/.toolrc", b"theirs\n"),
    ]
    flags = (*import_image(box, *files, User="node"), "--profile", "claude")
    login = "~/.claude/.credentials.json"
    script = f"""! grep -s planted {login} || exit; echo '{{"claudeAiOauth": 7}}' > {login}
        grep -q status ~/.gitconfig; grep -q /run/cordon ~/.gitconfig; grep -q mine ~/.toolrc
        test -e ~/.claude/199; cat ~/.claude/settings.json"""
    settings = json.loads(box.run(script, *flags, "--seed", "~/.toolrc=mine").ok())
    assert (settings["model"], settings["theme"]) == ("mine", "theirs")
    assert box.run(f"tr -dc 0-9 < {login}", "--rm", "--no-image", "--profile", "claude").ok() == "7"


def test_what_is_shown_of_the_callers_home_is_found_under_the_new_one(user):
    user.write(user.home / ".tool/settings", "shown\n")
    image = import_image(user, file("home/node/.tool/settings", b"theirs\n"), User="node")
    script = "cat ~/.tool/settings; ! touch ~/.tool/new"
    assert user.run(script, *image, "--ro", "~/.tool").ok() == "shown\n"
    assert user.run("cat ~/.tool/settings", *image).ok() == "theirs\n"


def test_an_image_without_a_user_keeps_roots_files_in_the_home(user):
    plain = import_image(user, file("root/.bashrc", b"x"), name="plain")
    assert user.run("echo $HOME", *plain).ok() == f"{user.home}\n"
    image = import_image(user, file("root/.cargo/env", b"cargo\n"))
    script = "echo $(id -u) $HOME; cat ~/.cargo/env"
    assert user.run(script, *image).ok() == f"{user.uid} /root\ncargo\n"
    image = import_image(user, file("opt/me/own"), name="set", env=["HOME=/opt/me"], User="node")
    assert user.run("echo ~/*", *image).ok() == "/opt/me/own\n"


def test_a_shared_home_gets_none_of_an_images_files(user):
    flags = (*import_image(user, *HOME, User="node"), "--home", "common")
    assert user.run("echo $HOME; test ! -e ~/.profile", *flags).ok() == "/home/node\n"
    assert any("shared home" in each for each in user.plan(*flags)["caveats"])


def test_an_images_home_redirects_no_mount_and_leads_to_no_file_of_the_host(box):
    shown = box.write(box.outside / "shown/file", "shown\n").parent
    before = tree_of(box.outside / "shown"), tree_of(box.project)
    homes = ["/", "/etc", "/usr/bin", "/proc/1", "/run/cordon", "relative", "/loop", "/leads"]
    for number, home in enumerate([*homes, box.project, box.project / "src", shown]):
        entries = [link("loop", "loop"), link("leads", box.project), file(f"{box.project}/a.txt")]
        entries += accounts(USERS.replace("/home/node", str(home)))
        image = import_image(box, *entries, name=f"test{number}", User="node")
        script = f"echo $HOME; cat a.txt src/b.txt {shown}/file; touch ~/own"
        assert box.run(script, *image, "--ro", shown).ok() == f"{box.home}\none\ntwo\nshown\n", home
    assert (tree_of(box.outside / "shown"), tree_of(box.project)) == before and box.changes() == []

    image = import_image(box, link("home/node/.config", box.outside), User="node")
    box.run("test -L ~/.config -a ! -e ~/.config/decoy", *image, "--new").ok()


def test_a_link_in_the_private_home_is_not_followed_by_the_copy(box):
    target = box.directory(box.outside / "target")
    box.run(f"ln -s {target} ~/.cargo; ln -s {target} ~/.local").ok()
    box.run("test -e ~/.profile -a -L ~/.cargo", *import_image(box, *HOME, User="node")).ok()
    assert list(Path(target).iterdir()) == []

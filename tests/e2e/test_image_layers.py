"""An image's layers: sharing them, their owners, and `image commit` and `image export`."""

import os
import tarfile

import pytest
from images import (
    Layout,
    busybox,
    directory,
    exported,
    exported_layers,
    file,
    import_busybox,
    link,
    read_archive,
    tar,
)
from subordinate import lent_ids

ROOT = ("--image", "test", "--user", "root")
BUILDER = {"uid": 1500, "gid": 1600}
CAPABILITY = "\x01\x00\x00\x02\x00\x04" + "\x00" * 14
OWNED = [
    directory("srv"),
    directory("srv/app", 0o2750, **BUILDER),
    file("srv/app/data", b"mine", mode=0o600, **BUILDER),
    link("srv/app/same", "srv/app/data", tarfile.LNKTYPE),
    file("srv/su", b"x", mode=0o4755),
    file("srv/shadow", b"x", mode=0),
    file("srv/ping", b"x", pax_headers={"SCHILY.xattr.security.capability": CAPABILITY}),
]


def take(box, name, *layers):
    layout = Layout(box, name.replace(":", "-")).add(tar(*busybox()), *layers)
    box.cordon("image", "import", layout, name).ok()


def stored_layers(box):
    return sorted(os.listdir(box.state / "images/layers"))


def described(files, *names):
    return [f"{files[name][0].uid}:{files[name][0].gid} {files[name][0].mode:o}" for name in names]


@pytest.fixture
def with_ids(internet, box):
    with lent_ids(internet, box):
        yield box


def test_images_share_their_common_layers_until_the_last_goes(user):
    take(user, "one", tar(file("one", b"1")))
    take(user, "two", tar(file("two", b"2")))
    assert len(stored_layers(user)) == 3
    user.cordon("image", "rm", "one").ok()
    assert len(stored_layers(user)) == 2
    assert user.run("cat /two; stat -c %h /bin/busybox", "--rm", "--image", "two").ok() == "21\n"
    user.cordon("image", "rm", "two").ok()
    assert stored_layers(user) == []


@pytest.mark.uid_matters
def test_an_image_may_have_as_many_layers_as_in_docker(with_ids):
    layers = [tar(file(f"many/{number}", b"x", **BUILDER)) for number in range(127)]
    take(with_ids, "test", *layers[:-1])
    assert with_ids.run("find /many -user builder | wc -l", *ROOT).ok() == "126\n"
    layout = Layout(with_ids).add(tar(*busybox()), *layers)
    with_ids.cordon("image", "import", layout, "more").refused("128 layers")


def test_a_layer_builds_on_the_links_and_directories_below(user):
    below = tar(directory("tmp2", 0o1777), file("was/old", b"x"), file("first", b"1"))
    middle = tar(file("was", b"file"))
    above = tar(
        file("tmp2/new", b"x"),
        directory("was"),
        link("second", "first", tarfile.LNKTYPE),
        file("bin/tool", b"x"),
    )
    take(user, "test", below, middle, above)
    script = "stat -c %a /tmp2; ls /was; stat -c %h /first /second; readlink /bin; ls /usr/bin/tool"
    assert user.run(script, "--image", "test").ok() == "1777\n2\n2\nusr/bin\n/usr/bin/tool\n"


@pytest.mark.uid_matters
def test_root_with_several_ids_sees_the_true_owners(with_ids):
    take(with_ids, "test", tar(*OWNED))
    look = "cd /srv; stat -c '%u:%g %a %h' app/data su; stat -c '%u:%g %a' app"
    for _ in range(2):
        seen = with_ids.run(look, *ROOT).ok()
        assert seen == "1500:1600 600 2\n0:0 4755 1\n1500:1600 2750\n"
    script = "su builder -c 'echo more >> /srv/app/data && touch /srv/app/new && ! touch /srv/su'"
    with_ids.run(script, *ROOT).ok()
    assert with_ids.run("cat /srv/app/data", "--image", "test").ok() == "minemore\n"
    with_ids.cordon("rm", "--force", *with_ids.sandboxes()).ok()
    with_ids.host(f"rm -r {with_ids.state}/images").ok()


def test_an_export_has_the_true_owners_modes_and_settings(user):
    layout = Layout(user).add(
        tar(*busybox()), tar(*OWNED), tar(file("etc/.wh.passwd")), env=["A=b"]
    )
    user.cordon("image", "import", layout, "test").ok()
    files = exported(user)
    names = ["srv/app", "srv/app/data", "srv/su", "srv/shadow"]
    assert described(files, *names) == ["1500:1600 2750", "1500:1600 600", "0:0 4755", "0:0 0"]
    assert files["srv/app/same"][0].linkname == "srv/app/data" and "etc/passwd" not in files
    assert files["srv/ping"][0].pax_headers["SCHILY.xattr.security.capability"] == CAPABILITY
    assert read_archive(user.outside / "exported.tar")[0]["config"]["Env"] == ["A=b"]


def test_an_export_is_an_oci_archive_and_always_the_same(user):
    take(user, "test", tar(file("näme", b"1"), file("long/" * 40 + "path", b"2")))
    user.host(
        '"$CORDON" image export test - > a; "$CORDON" image export test b', cwd=user.outside
    ).ok()
    assert (user.outside / "a").read_bytes() == (user.outside / "b").read_bytes()
    user.host("skopeo copy oci-archive:a:test:latest oci:copied", cwd=user.outside).ok()
    for source in ("a", "copied"):
        user.cordon("image", "import", user.outside / source, "again").ok()
        assert user.run("cat /näme $(find /long -type f)", "--rm", "--image", "again").ok() == "12"


def test_a_failed_export_leaves_the_old_file(user):
    import_busybox(user)
    old = user.write(user.outside / "exports/old.tar", "old")
    user.cordon("image", "export", "absent", old).refused("no image absent")
    user.cordon("image", "export", "test", user.outside / "absent/x").refused("cannot export")
    user.cordon("image", "export", "test").refused("give an image and a file")
    user.run("touch /.wh.bin", "--name", "odd", "--image", "test").ok()
    user.cordon("image", "commit", "odd", "odd").ok()
    user.cordon("image", "export", "odd", old).refused("/.wh.bin", "marks a removed file")
    assert (os.listdir(old.parent), old.read_text()) == (["old.tar"], "old")


CHANGES = """
mkdir -p /opt/tool /empty; echo new > /opt/tool/a; ln /opt/tool/a /opt/tool/b; ln -s a /opt/tool/c
rm /etc/os-release; rm -r /srv/app; mkdir /srv/app; echo 1 > /srv/app/only; chmod 0 /opt/tool/a
echo private > ~/note; echo work > note; echo gone > /tmp/note
"""


@pytest.mark.uid_matters
@pytest.mark.parametrize("is_running", [False, True])
def test_a_commit_has_the_changes_to_the_image_and_nothing_of_the_host(box, is_running):
    take(box, "test", tar(*OWNED))
    if is_running:
        box.create("--name", "one", "--image", "test")
        box.cordon("exec", "one", "--", "sh", "-ec", CHANGES).ok()
    else:
        box.run(CHANGES, "--name", "one", "--image", "test").ok()
    box.cordon("image", "commit", "one", "made").ok()
    layers = exported_layers(box, "made")
    expected = "empty etc etc/.wh.os-release opt opt/tool opt/tool/a opt/tool/b opt/tool/c srv"
    expected += " srv/app srv/app/.wh.data srv/app/.wh.same srv/app/only"
    assert len(layers) == 3 and sorted(layers[-1]) == expected.split()
    assert described(layers[-1], "opt/tool/a", "opt/tool") == ["0:0 0", "0:0 755"]
    script = "cat /opt/tool/c; ls /srv/app; test ! -e /etc/os-release -a ! -e ~/note"
    assert box.run(script, "--rm", "--image", "made").ok() == "new\nonly\n"
    again = ("exec", "one") if is_running else ("run", "--name", "one")
    assert box.cordon(*again, "--", "stat", "-c", "%a", "/opt/tool/a").ok() == "0\n"


@pytest.mark.uid_matters
@pytest.mark.parametrize("is_running", [False, True])
def test_a_commit_keeps_the_owners_of_several_ids(with_ids, is_running):
    take(with_ids, "test", tar(*OWNED))
    script = "cd /srv; touch su shadow app/data; echo x > cron; chown 0:1600 cron; chmod 2755 cron"
    script += "; su builder -c 'mkdir -m 700 app/own; ln -s x app/own/link'"
    if is_running:
        with_ids.create("--name", "one", *ROOT)
        with_ids.cordon("exec", "one", "--", "sh", "-ec", script).ok()
    else:
        with_ids.run(script, "--name", "one", *ROOT).ok()
        assert with_ids.run("stat -c %a /srv/cron", "--name", "one", *ROOT).ok() == "2755\n"
    with_ids.cordon("image", "commit", "one", "made").ok()
    top = exported_layers(with_ids, "made")[-1]
    names = [f"srv/{name}" for name in ("su", "shadow", "cron", "app", "app/data", "app/own/link")]
    assert described(top, *names) == [
        "0:0 4755",
        "0:0 0",
        "0:1600 2755",
        "1500:1600 2750",
        "1500:1600 600",
        "1500:1600 777",
    ]


def test_a_commit_has_none_of_the_sandboxs_ca(online):
    bundle = "etc/ssl/certs/ca-certificates.crt"
    take(online, "test", tar(file(bundle, b"the image's\n")))
    flags = ("--name", "one", "--image", "test", "--allow=api.test", "--secret=KEY@api.test")
    online.run(f"test -L /{bundle} && touch /mine", *flags, env={"KEY": "made-up-key-1"}).ok()
    online.cordon("image", "commit", "one", "made").ok()
    files = exported(online, "made")
    assert files[bundle][1] == b"the image's\n" and "mine" in files
    assert [name for name in files if "displaced" in name or name.startswith("run")] == []
    assert files["etc/resolv.conf"][0].issym()


def test_what_cannot_be_committed(user):
    user.run("true", "--name", "plain").ok()
    user.cordon("image", "commit", "plain", "made").refused("host's programs")
    user.cordon("image", "commit", "absent", "made").refused("absent")
    user.cordon("image", "commit", "plain").refused("give a sandbox and a name")
    user.cordon("image", "commit", "plain", "../x").refused("not an image's name")


def test_a_committed_image_outlives_its_base_and_its_sandbox(user):
    user.run("echo kept > /note", "--name", "one", *import_busybox(user)).ok()
    user.cordon("image", "commit", "one", "made").ok()
    user.cordon("rm", "--force", "one").ok()
    user.cordon("image", "rm", "test").ok()
    assert user.run("cat /note", "--image", "made").ok() == "kept\n"


def test_an_export_follows_no_link_of_the_project(user):
    import_busybox(user)
    user.link("app.tar", user.outside / "decoy")
    user.cordon("image", "export", "test", "app.tar").refused("app.tar")
    assert (user.outside / "decoy").read_text() == "decoy\n"


@pytest.mark.parametrize("who", [("--user", "0"), ("--user", "builder", "--sudo")])
def test_a_file_that_sed_replaces_keeps_its_owner_with_one_id(user, who):
    take(user, "test", tar(file("etc/shadow", b"old\n", gid=42)))
    script = "sudo sed -i s/old/new/ /etc/shadow"
    user.run(script, "--name", "one", "--image", "test", *who).ok()
    user.cordon("image", "commit", "one", "made").ok()
    files = exported(user, "made")
    assert (described(files, "etc/shadow"), files["etc/shadow"][1]) == (["0:42 644"], b"new\n")


def test_a_cached_build_has_the_same_id_after_another_has_run_on_it(user):
    import_busybox(user)
    user.write("Dockerfile", "FROM test\nCOPY --chown=5 a.txt /\n")
    first = user.cordon("image", "build", ".", "one").ok()
    user.write("other/Dockerfile", "FROM one\nRUN true\n")
    user.cordon("image", "build", "other", "two").ok()
    assert user.cordon("image", "build", ".", "one").ok() == first


def test_a_steps_script_has_sudo_if_the_image_has(user):
    script = file("setup", b"#!/bin/sh\nsudo id -u > /srv/id\n", mode=0o755)
    take(user, "test", tar(directory("srv", 0o777), file("usr/bin/sudo", mode=0o4755), script))
    user.write("Dockerfile", "FROM test\nUSER builder\nRUN /setup\n")
    user.cordon("image", "build", ".", "made").ok()
    assert exported(user, "made")["srv/id"][1] == b"0\n"


def test_only_rm_removes_a_sandbox_that_has_changed_its_image(user):
    flags = ("--new", *import_busybox(user))
    user.run("true", *flags).ok()
    assert user.sandboxes() == []
    result = user.run("echo hours > /report", *flags)
    [name] = user.sandboxes()
    assert f"{name} stays" in result.err
    user.run("true", "--name", name, "--no-image").ok()
    user.cordon("gc", "--older-than", "0").ok()
    assert user.run("cat /report", "--name", name, "--image", "test").ok() == "hours\n"
    user.cordon("rm", name).ok()


def test_files_of_a_run_with_one_id_keep_their_owner_in_a_run_with_several(with_ids):
    take(with_ids, "test", tar(*OWNED))
    with_ids.run("mkdir /srv/app/out; touch /srv/app/out/f /top", *ROOT[:3], "builder").ok()
    assert with_ids.run("stat -c %u /srv/app/out/f /top", *ROOT).ok() == "1500\n0\n"


@pytest.mark.uid_matters
def test_owners_last_through_runs_with_several_ids_and_with_one(with_ids):
    take(with_ids, "test", tar(*OWNED))
    one_id = (*ROOT[:3], "builder")
    script = "cd /srv; touch app/roots cron back; chown 7:8 cron back; chmod 2755 cron"
    with_ids.run(script, *ROOT).ok()
    with_ids.run("cd /srv/app; touch new; sed -i s/m/n/ data", *one_id).ok()
    look = "cd /srv; stat -c '%u:%g %a' app/roots cron app/new app/data"
    expected = ["0:1600 644", "7:8 2755", "1500:1600 644", "1500:1600 600"]
    names = ["srv/app/roots", "srv/cron", "srv/app/new", "srv/app/data"]
    with_ids.cordon("image", "commit", ".", "made").ok()
    assert described(exported(with_ids, "made"), *names) == expected
    seen = with_ids.run(f"chown 0:0 /srv/back; {look}", *ROOT).ok().splitlines()
    assert seen == expected
    with_ids.cordon("image", "commit", ".", "made").ok()
    assert described(exported(with_ids, "made"), "srv/back") == ["0:0 644"]


def test_a_dockerfile_is_no_link_to_a_hidden_file(user):
    import_busybox(user)
    user.write("private", "FROM test\nENV A=decoy\n")
    user.link("Dockerfile", "private")
    user.cordon("image", "build", ".", "made").ok()
    user.cordon("image", "build", "--hide", "private", ".", "made").refused("hidden")


@pytest.mark.uid_matters
def test_a_run_with_one_id_leaves_symlinks_and_cleared_set_id_bits_as_they_were(with_ids):
    take(with_ids, "test", tar(*OWNED))
    script = """cd /srv; chmod u-s su; ln -s x app/roots
        mkdir -p shut/in many; ln -s x shut/in/link; chown -h 7:8 shut/in/link; chmod 0 shut
        ln -s $(seq 1200) many; chown -h 5:5 many/*"""
    with_ids.run(script, *ROOT).ok()
    with_ids.run("true", *ROOT[:3], "builder").ok()
    look = "cd /srv; stat -c '%u:%g %a' su app/roots shut/in/link; find many -user 5 | wc -l"
    assert with_ids.run(look, *ROOT).ok() == "0:0 755\n0:1600 777\n7:8 777\n500\n"


@pytest.mark.uid_matters
def test_a_running_sandbox_has_its_users_again_after_a_move(with_ids):
    take(with_ids, "test", tar(*OWNED))
    with_ids.create(*ROOT)
    with_ids.exec("touch /own; chown 7:8 /own; echo more >> a.txt").ok()
    move = ("move", ".", "--backend", "namespace")
    with_ids.cordon(*move, "--hide", "a.txt").refused("holds a change to")
    with_ids.cordon(*move).ok()
    assert with_ids.exec("stat -c %u:%g /own").ok() == "7:8\n"

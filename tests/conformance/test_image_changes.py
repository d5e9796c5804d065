"""What a sandbox has installed goes with it: to another backend, into an image, and to Docker."""

import pytest
from backends import not_for, only_for
from images import Layout, busybox, directory, exported_layers, file, link, tar

ROOT = ("--name", "one", "--image", "test", "--user", "root")
LOOK = (
    "cd /srv; find . | sort | while read -r each; do"
    ' stat -c "%N %A" $each; [ ! -f $each ] || cat $each; done'
)
FIRST = (
    "cd /srv; echo 1 > added; echo changed > edited; rm removed; rm -r again to-file;"
    " mkdir again empty; echo 2 > again/new; echo 3 > to-file; chmod 700 mode"
)
SECOND = (
    "cd /srv; rm added to-file to-directory; mkdir to-file to-directory; echo 4 > to-directory/a;"
    " ln to-directory/a hard; ln -sf edited link; rm -r again; chmod 750 empty;"
    " touch -r same time; echo b > same; touch -r time same; rm time"
)


@pytest.fixture
def image(box):
    names = ("edited", "removed", "again/old", "to-file/old", "to-directory", "mode", "same")
    layer = tar(directory("srv"), *(file(f"srv/{name}", b"a\n") for name in names))
    layout = Layout(box).add(tar(*busybox()), layer, tar(link("srv/link", "mode")))
    box.cordon("image", "import", layout, "test").ok()


@pytest.mark.smoke
@not_for("moves-paths remote")
def test_what_was_installed_survives_a_move(box, image):
    plain = ("--backend", "namespace")
    expected = box.run(f"{FIRST}; {SECOND}; {LOOK}", "--rm", *ROOT[2:], *plain).ok()
    box.run(FIRST, *ROOT, *plain).ok()
    box.cordon("move", "one", "--backend", box.backend).ok()
    assert box.run(f"{SECOND}; {LOOK}", *ROOT).ok() == expected
    box.cordon("image", "commit", "one", "made").ok()
    assert [name for name in exported_layers(box, "made")[-1] if name[:3] != "srv"] == []
    box.cordon("move", "one", *plain).ok()
    assert box.run(LOOK, *ROOT).ok() == expected
    assert box.run(LOOK, "--rm", "--image", "made", *plain).ok() == expected
    assert list(box.state.glob("sandboxes/one/trees/*-copy")) == []
    box.cordon("rm", "--force", "one").ok()


@only_for("engine")
def test_a_file_that_is_edited_on_an_engine_keeps_its_recorded_owner(box, image):
    box.run("echo 1 > /own; chown 7:8 /own", *ROOT[:-1], "0", "--backend", "namespace").ok()
    box.run("echo 2 >> /own", *ROOT).ok()
    box.cordon("image", "commit", "one", "made").ok()
    header, content = exported_layers(box, "made")[-1]["own"]
    assert (header.uid, header.gid, content) == (7, 8, b"1\n2\n")


@only_for("engine")
def test_an_engine_copies_the_image_only_for_a_sandbox_that_has_changed_it(box, image):
    flags = ("--name", "one", "--image", "test")
    box.run("true", *flags, "--backend", "namespace").ok()
    box.run("true", *flags).ok()
    assert list(box.state.glob("sandboxes/one/trees/*-copy")) == []
    box.run("mkdir /data", *flags, "--backend", "namespace").ok()
    box.run("test -d /data", *flags).ok()
    box.cordon("rm", "--force", "one").ok()


@only_for("engine")
def test_separate_changes_of_format_1_are_joined(box, image):
    """There, an engine's copy was made without the changes of the other backends."""
    box.run("touch /srv/on-engine; rm /srv/removed", *ROOT).ok()
    [copy] = box.state.glob("sandboxes/one/trees/*-copy")
    (copy / "baseline").write_text("")
    box.write(str(copy).removesuffix("-copy") + "/upper/srv/on-overlay", "")
    script = "cd /srv; ls on-*; test ! -e removed"
    assert box.run(script, *ROOT, "--backend", "namespace").ok() == "on-engine\non-overlay\n"
    box.cordon("rm", "--force", "one").ok()


@pytest.mark.smoke
@pytest.mark.parametrize("engine", ["docker", "podman"])
@pytest.mark.parametrize("anyone", ["root"], indirect=True)
def test_an_engine_loads_an_export(anyone, engine):
    owned = file("srv/owned", b"x", mode=0o4750, uid=1500, gid=1600)
    layout = Layout(anyone).add(tar(*busybox()[:-1]), tar(owned), env=["A=b"])
    anyone.cordon("image", "import", layout, "test").ok()
    anyone.run("echo new > /srv/new; rm /etc/os-release", *ROOT).ok()
    anyone.cordon("image", "commit", "one", "example.test/made:1").ok()
    anyone.host(f'"$CORDON" image export example.test/made:1 - | {engine} load').ok()
    script = "stat -c '%u:%g %a' /srv/owned; cat /srv/new; echo $A; test ! -e /etc/os-release"
    command = [engine, "run", "--rm", "--network=none", "example.test/made:1", "sh", "-c", script]
    assert anyone.call(command).ok() == "1500:1600 4750\nnew\nb\n"
    anyone.call([engine, "rmi", "example.test/made:1"]).ok()

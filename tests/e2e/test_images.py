"""Getting images: import, pull, ls and rm."""

import gzip
import json
import os
import socket
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from box import tree_of, wait_until
from images import Layout, busybox, configuration, entry, exported, file, directory, link, tar


def listed(box):
    return {
        name: each["id"] for each in box.json("image", "ls")["images"] for name in each["names"]
    }


def only_layer(box):
    (root,) = box.state.glob("images/layers/*/root")
    return root


def take(box, source, *flags, **options):
    if isinstance(source, bytes):
        source = box.write(box.outside / "source.tar", source)
    return box.cordon("image", "import", source, "test", *flags, **options)


@pytest.mark.parametrize(
    "convert",
    [
        "ln -s layout source",
        "tar -C layout -cf source .",
        "skopeo copy oci:layout docker-archive:source:example.test/tools:1",
        "skopeo copy oci:layout docker-archive:saved && xz saved && mv saved.xz source",
        "skopeo copy --dest-compress-format zstd oci:layout oci:source",
    ],
)
def test_layers_in_each_format(box, convert):
    first = tar(*busybox(), file("old", b"old"), file("kept", b"1"))
    Layout(box).add(first, tar(file(".wh.old"), file("bin/new", b"2")), env=["FROM_IMAGE=3"])
    box.host(convert, cwd=box.outside).ok()
    take(box, box.outside / "source").ok()
    script = "test ! -e /old; cat /kept /usr/bin/new; echo $FROM_IMAGE"
    assert box.run(script, "--image", "test").ok() == "123\n"
    assert os.listdir(box.state / "images/drafts") == []


@pytest.mark.parametrize("pack", ["cat", "gzip", "zstd", "xz", "bzip2", None])
def test_a_root_as_an_archive_or_a_directory(box, pack):
    archive = box.write(box.outside / "root.tar", tar(*busybox(), file("näme", b"1", mtime=12345)))
    if pack:
        box.host(f'{pack} < {archive} | "$CORDON" image import - test').ok()
    else:
        box.host("mkdir root; tar -C root -xf root.tar", cwd=box.outside).ok()
        take(box, box.outside / "root").ok()
    assert box.run("stat -c %Y /näme", "--image", "test").ok() == "12345\n"


def test_whiteouts_remove_only_what_is_beneath(user):
    below = [file(name) for name in ("a/old", "a/both/old", "b/old", "c/old", "d", "e/old")]
    above = [file("a/both/new"), file("a/.wh..wh..opq"), file("a/new"), file(".wh.b")]
    above += [file("c"), directory("d"), file("e/new"), file("e/.wh.new"), file(".wh.never")]
    take(user, Layout(user).add(tar(*busybox()), tar(*below), tar(*above))).ok()
    names = "a a/both a/both/new a/new c d e e/new e/old".split()
    script = "cd /; test -d d -a ! -e b && find a c d e | sort"
    assert user.run(script, "--image", "test").ok().split() == names
    assert (
        sorted(name for name in exported(user) if name[0] in "abcde" and name[1:2] in "/") == names
    )


@pytest.mark.uid_matters
def test_nothing_privileged_or_unreadable_is_stored(box):
    marks = {"SCHILY.xattr.user.overlay.opaque": "y", "SCHILY.xattr.security.capability": "x"}
    entries = [file("su", b"x", mode=0o6755, uid=12, pax_headers=marks), directory("locked", 0)]
    entries += [file("locked/shadow", b"x", mode=0), link("same", "su", tarfile.LNKTYPE)]
    entries += [entry("null", kind=tarfile.CHRTYPE), link("also", "null", tarfile.LNKTYPE)]
    take(box, tar(*entries)).ok()
    root = only_layer(box)
    modes = {name: mode for name, (mode, _) in tree_of(root).items()}
    assert modes == {
        "su": "0o100755",
        "same": "0o100755",
        "locked": "0o40700",
        "locked/shadow": "0o100400",
    }
    assert (os.listxattr(root / "su"), (root / "su").stat().st_uid) == ([], box.uid)


HOSTILE = {
    "dots": lambda outside: [file("../" * 12 + f"{outside}/decoy", b"evil")],
    "absolute": lambda outside: [file(f"{outside}/decoy", b"evil")],
    "through a link": lambda outside: [link("way", outside), file("way/decoy", b"evil")],
    "through a climbing link": lambda outside: [
        link("up", "../" * 12),
        file(f"up{outside}/decoy", b"evil"),
    ],
    "onto a link": lambda outside: [link("way", f"{outside}/decoy"), file("way", b"evil")],
    "mode of a link": lambda outside: [
        link("way", outside),
        directory("way", 0o777),
        file("x", b"x"),
    ],
    "hard link": lambda outside: [link("way", f"{outside}/decoy", tarfile.LNKTYPE)],
    "hard link by a link": lambda outside: [
        link("way", outside),
        link("x", "way/decoy", tarfile.LNKTYPE),
    ],
    "whiteout by a link": lambda outside: [link("way", outside), file("way/.wh.decoy")],
    "opaque by a link": lambda outside: [link("way", outside), file("way/.wh..wh..opq")],
    "whiteout of the parent": lambda outside: [file("x", b"x"), file(".wh...")],
}


@pytest.mark.parametrize("trick", HOSTILE)
@pytest.mark.uid_matters
def test_an_archive_writes_nothing_outside(box, trick):
    archive = box.write(box.home / "hostile.tar", tar(*HOSTILE[trick](box.outside)))
    before = tree_of(box.outside), box.outside.stat().st_mode
    result = take(box, archive)
    assert (tree_of(box.outside), box.outside.stat().st_mode) == before
    assert (box.outside / "decoy").stat().st_nlink == 1
    # The second guard, Landlock, would answer so.
    assert result.status in (0, 125) and "Permission denied" not in result.err
    assert os.listdir(box.state / "images/drafts") == []


def test_every_digest_is_checked(user):
    layer = tar(file("a", b"true"))
    path = Layout(user).add(layer)
    for blob in (path / "blobs/sha256").iterdir():
        whole = blob.read_bytes()
        blob.write_bytes(whole + b" ")
        take(user, path).refused("does not match its digest", blob.name)
        blob.write_bytes(whole)
    swapped = Layout(user, "swapped").add(tar(file("a", b"evil")), config=configuration([layer]))
    take(user, swapped).refused("does not match its digest")
    user.host("skopeo copy oci:layout docker-archive:saved", cwd=user.outside).ok()
    saved = (user.outside / "saved").read_bytes()
    for old, new in ((b"true\0", b"evil\0"), (b'"Env": []', b'"Env":[ ]')):
        assert old in saved
        take(user, saved.replace(old, new)).refused("does not match its digest")
    assert listed(user) == {}


@pytest.mark.parametrize(
    "archive",
    [
        lambda: tar(file("zeros", bytes(4 << 20))),
        lambda: tar(*(directory(f"f{number}") for number in range(1000))),
        lambda: tar(file("small", b"x")) + bytes(4 << 20),
    ],
)
def test_one_past_the_size_is_refused(user, archive):
    packed = gzip.compress(archive())
    take(user, packed, "--max-size", "2M").refused("more than 2 MiB", "--max-size")
    assert listed(user) == {} and os.listdir(user.state / "images/drafts") == []


def test_bad_input(user):
    whole = tar(file("a", os.urandom(100000)))
    take(user, b"plain words" * 100).refused("no tar archive")
    take(user, b"").refused("no files")
    take(user, whole[:50000]).refused("cannot import")
    take(user, gzip.compress(whole)[:50000]).refused("cannot import")
    take(user, tar(file("index.json", b"{"))).refused("malformed")
    take(user, tar(file("index.json", b"[" * 100000))).refused("too deeply")
    take(user, "absent").refused("absent", "No such file")
    take(user, user.home).refused("state directory")
    take(user, Layout(user).add(whole, architecture="s390x")).refused("linux/s390x")
    user.cordon("image", "import", "x", "../name").refused("not an image's name")
    user.cordon("image").refused("pull")
    user.cordon("image", "rm", "absent").refused("no image absent")
    user.run("true", "--image", "absent").refused("cordon image pull absent")
    assert user.sandboxes() == []


def test_a_tag_and_the_platform_choose_among_several(user):
    layout = Layout(user)
    layout.add(tar(file("one", b"1")), tag="one")
    variants = [
        layout.manifest([tar(file(kind, b"x"))], architecture=kind)
        | {"platform": {"os": "linux", "architecture": kind}}
        for kind in ("arm64", "amd64")
    ]
    layout.tag(layout.blob(json.dumps({"manifests": variants}).encode(), "index.v1+json"), "two")
    take(user, layout.path).refused("--tag", "one, two")
    take(user, layout.path, "--tag", "two").ok()
    assert os.listdir(only_layer(user)) == ["amd64"]


def test_it_is_unpacked_once_whatever_its_names(box):
    path = Layout(box).add(tar(*busybox()))
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda name: box.cordon("image", "import", path, name).ok(),
                ["a", "b:1", "x.test/c", "test"],
            )
        )
    assert len(listed(box)) == 4 and len(os.listdir(box.state / "images/roots")) == 1
    assert "x.test/c:latest" in box.cordon("image", "ls").ok()
    box.cordon("image", "rm", "a", "b:1", "x.test/c").ok()
    box.run("true", "--rm", "--image", listed(box)["test:latest"][:12]).ok()
    box.cordon("image", "rm", "test").ok()
    assert list(box.state.glob("images/*/*")) == []


def test_one_that_is_needed_stays(box):
    first = take(box, tar(*busybox())).ok().strip()
    with box.live("echo kept > /note", "cat /etc/os-release", "--image", "test") as run:
        box.cordon("image", "rm", "--force", "test").refused("running sandbox")
        take(box, tar(*busybox(), file("newer"))).ok()
    assert run.said == b"ID=test\n"
    box.run("test -e /newer -a ! -e /note", "--image", "test").ok()
    assert box.run("cat /note", "--image", first).ok() == "kept\n"
    box.cordon("image", "rm", first).refused("--force")
    box.cordon("image", "rm", "--force", first).ok()


def test_a_killed_import_leaves_no_image_and_is_swept_up(user):
    with user.start([user.program, "image", "import", "-", "test"]) as killed:
        killed.stdin.write(tar(file("a", os.urandom(2 << 20)))[:-20000])
        killed.stdin.flush()
        wait_until(lambda: list(user.state.glob("images/drafts/*/layers/*/root/a")))
        killed.kill()
    assert listed(user) == {}
    wait_until(
        lambda: take(user, tar(file("b", b"x"))).ok()
        and not os.listdir(user.state / "images/drafts")
    )


def test_long_work_shows_progress_on_a_terminal(user):
    archive = user.write(user.outside / "large.tar", tar(file("a", bytes(8 << 20))))
    run = user.terminal([user.program, "image", "import", archive, "test"])
    run.expect(r"unpacking.*\[#+")
    run.expect("next: ")


@pytest.fixture
def registry(as_root, box):
    """A real registry on the suite's own loopback, which the user's settings name as a mirror."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        place = f"127.0.0.1:{spare.getsockname()[1]}"
    storage = {"filesystem": {"rootdirectory": str(box.outside / "registry")}}
    settings = {"version": "0.1", "storage": storage, "http": {"addr": place}}
    command = [
        "docker-registry",
        "serve",
        box.write(box.outside / "registry.yml", json.dumps(settings)),
    ]
    mirror = f'[[registry]]\nprefix = "images.test"\nlocation = "{place}"\ninsecure = true\n'
    box.write(box.home / ".config/containers/registries.conf", mirror)
    with box.start(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        box.env["REGISTRY_AUTH_FILE"] = str(box.outside / "logins.json")
        try:
            wait_until(lambda: box.call(["curl", "-sf", f"http://{place}/v2/"]).status == 0)
            yield place
        finally:
            server.kill()


def test_pull(box, registry):
    path = Layout(box).add(tar(*busybox()), env=["FROM_IMAGE=1"])
    box.host(f"skopeo copy --dest-tls-verify=false oci:{path} docker://{registry}/tools:1").ok()
    box.cordon("image", "pull", "images.test/tools:1").ok()
    assert box.run("echo $FROM_IMAGE", "--image", "images.test/tools:1").ok() == "1\n"
    box.cordon("image", "pull", "images.test/tools:2").refused("skopeo says", "manifest unknown")
    box.cordon("image", "pull", "images.test/tools:1", "--max-size", "100K").refused("too large")
    planted = box.write("bin/skopeo", "#!/bin/sh\nexit 1\n", 0o755)
    box.cordon("image", "pull", "images.test/tools:1", env={"PATH": str(planted.parent)}).ok()
    assert list(listed(box)) == ["images.test/tools:1"]
    assert os.listdir(box.state / "images/drafts") == []


def test_quiet_and_help_may_come_first(user):
    assert user.cordon("--quiet", "image", "ls", "--json").ok().startswith("{")
    assert "image rm [--force]" in user.cordon("help", "image", "rm").ok()

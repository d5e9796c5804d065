"""--image, --user and --gpu."""

import os
import re
import stat
import subprocess
from pathlib import Path

import pytest
from box import tree_of
from images import Layout, busybox, file, directory, tar

pytestmark = pytest.mark.uid_matters

IMAGE = ("--image", "test")


@pytest.fixture
def image(box):
    extra = [file("usr/share/tool/data", b"data\n"), directory("etc/apt/apt.conf.d")]
    path = Layout(box).add(
        tar(*busybox(), *extra), env=["PATH=/opt/bin:/bin", "HOME=/x", "A=1", "B=1"]
    )
    box.cordon("image", "import", path, "test").ok()
    before = tree_of(box.state / "images")
    yield IMAGE
    assert tree_of(box.state / "images") == before


def test_it_has_the_images_programs_and_environment_and_stages_the_workspace(box, image, mode):
    script = 'cat /etc/os-release; echo "$PATH $HOME $A $B ${JAVA_HOME-}"; '
    script += "test ! -e /usr/bin/git; rm a.txt"
    result = box.run(script, *image, *mode, "--env", "B=2", env={"JAVA_HOME": "/opt/java"})
    assert result.ok() == "ID=test\n/opt/bin:/bin /x 1 2 \n"
    assert box.changes() == ["D\ta.txt"] and box.read("a.txt") == "one\n"
    assert box.cordon("run", *image, *mode, input=b"echo $0").ok() == "/bin/sh\n"
    assert box.plan(*image, *mode)["image"]["name"] == "test:latest" == box.log()[0]["image"]


def test_the_root_is_writable_private_and_kept(box, image):
    box.run(
        "echo new > /etc/new; rm /etc/os-release; mv /usr/share/tool /usr/share/moved", *image
    ).ok()
    check = "cat /etc/new /usr/share/moved/data; test ! -e /etc/os-release"
    assert box.run(check, *image).ok() == "new\ndata\n" and box.changes() == []
    box.run("test ! -e /etc/new -a -e /etc/os-release", *image, "--new").ok()
    box.run("test ! -e /etc/new", "--no-image").ok()
    box.cordon("checkpoint", ".").ok()
    box.cordon("fork", ".", "twin").ok()
    box.run("rm /etc/new", *image).ok()
    box.cordon("rollback", ".", "1").ok()
    for name in ((), ("--name", "twin")):
        assert box.run(check, *image, *name).ok() == "new\ndata\n"
    box.cordon("cp", "twin:/etc/new", "copied").ok()
    assert box.read("copied") == "new\n"
    box.cordon("rm", "--force", ".", "twin").ok()


def test_what_a_run_leaves_in_the_root_misleads_no_later_start(box, image):
    shown = Path("/usr/share/common-licenses/BSD")  # the test's own directory is beneath a tmpfs
    box.run(f"ln -s {box.outside} {shown.parent}", *image).ok()
    before = tree_of(box.outside)
    script = f"readlink {shown.parent}.displaced; cat {shown}"
    assert box.run(script, *image, "--ro", shown).ok() == f"{box.outside}\n{shown.read_text()}"
    assert tree_of(box.outside) == before


def test_cordons_own_files_and_shown_paths_stay_read_only(box, image):
    for path in (
        "/run/cordon/new",
        "/run/cordon/gitconfig",
        "/dev/new",
        "/etc/hosts",
        box.outside / "decoy",
    ):
        result = box.run(f"echo x > {path}", *image, "--ro", box.outside)
        assert "Read-only" in result.err, path
    assert any("mount alone" in each for each in box.plan(*image, "--ro", box.outside)["caveats"])


@pytest.mark.parametrize("user_flag", [(), ("--user", "root")])
@pytest.mark.slow
def test_every_promise_holds_on_an_image(box, image, user_flag):
    results = [each["result"] for each in box.json("verify", *image, *user_flag)["checks"]]
    assert "failed" not in results and results.count("held") >= 58


def test_the_network_and_exec(online, image):
    online.create(*image, "--allow", "api.test")
    assert online.exec("wget -q -O - http://api.test/").ok() == "hello\n"
    assert online.exec("unset http_proxy; wget -q -O - http://api.test/").ok() == "hello\n"
    assert online.exec("wget -q -O - http://other.test/").status != 0


@pytest.mark.parametrize(
    "name, ids",
    [("0", "0 0 root"), ("builder", "1500 1600 builder"), ("4242:43", "4242 43 user")],
)
def test_the_user_is_that_inside_only(box, image, name, ids):
    script = "echo $(id -u) $(id -g) $(whoami); test $USER = $(whoami); touch made; "
    script += "grep -q 'CapEff.*0000000000000000' /proc/self/status"
    assert box.run(script, *image, "--user", name).ok() == ids + "\n"
    box.cordon("apply").ok()
    assert (box.project / "made").stat().st_uid == box.uid


def test_root_inside_gains_nothing_on_the_host(box):
    assert box.run("id -u; ! cat /etc/shadow; ! touch /usr/new", "--user", "root").ok() == "0\n"
    box.run("true", "--user", "no-such-user").refused("no such account")
    box.write("cordon.toml", 'image = "x"\n[process]\nuser = "root"\n[files]\ngpu = true\n')
    assert box.plan()["user"]["uid"] == box.uid


def with_libraries(*programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    paths = {*programs, *re.findall(r"(/\S+) \(0x", listing)}
    return [file(path[1:], Path(path).read_bytes(), mode=0o755) for path in sorted(paths)]


def test_dpkg_installs_a_package_as_root_inside(box):
    tools = [f"/usr/bin/{name}" for name in ("dpkg", "dpkg-deb", "dpkg-split", "tar")]
    base = [
        directory("var/lib/dpkg/updates"),
        directory("var/lib/dpkg/info"),
        file("var/lib/dpkg/status"),
    ]
    base += [
        file(f"usr/bin/{name}", b"#!/bin/sh\n", mode=0o755)
        for name in ("ldconfig", "start-stop-daemon")
    ]
    box.cordon(
        "image",
        "import",
        Layout(box).add(tar(*busybox()), tar(*base, *with_libraries(*tools))),
        "test",
    ).ok()
    control = (
        "Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: a <a@b.test>\nDescription: x\n"
    )
    box.write("greet/DEBIAN/control", control)
    box.write("greet/DEBIAN/postinst", "#!/bin/sh -e\nchown 1500:1600 /usr/bin/greet\n", 0o755)
    box.write("greet/usr/bin/greet", "#!/bin/sh\necho greetings\n", 0o755)
    box.host("dpkg-deb --build greet").ok()
    if not box.is_root:
        assert "superuser" in box.run("/usr/bin/dpkg -i greet.deb", *IMAGE, "--rm").err
    box.run("/usr/bin/dpkg -i greet.deb", *IMAGE, "--user", "root").ok()
    assert box.run("greet", *IMAGE).ok() == "greetings\n" and box.changes() == []


@pytest.fixture
def gpu(as_root, box):
    """In this process's own mounts, /dev/zero stands in for its devices."""
    dev, upper, work = (box.root / name for name in ("dev", "lib-upper", "lib-work"))
    for each in (dev, upper, work):
        each.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "none", dev], check=True)
    (dev / "dri").mkdir()
    for name in (
        "null",
        "zero",
        "full",
        "random",
        "urandom",
        "tty",
        "nvidia0",
        "nvidiactl",
        "nvidia-modeset",
        "dri/renderD128",
        "dri/card0",
    ):
        original = Path("/dev", name if name.isalpha() and "nvidia" not in name else "zero")
        os.mknod(dev / name, stat.S_IFCHR, original.stat().st_rdev)
        (dev / name).chmod(0o666)
    (upper / "libcuda.so.1.2").write_text("driver\n")
    (upper / "libcuda.so.1").symlink_to("libcuda.so.1.2")
    options = f"lowerdir=/usr/lib64,upperdir={upper},workdir={work}"
    subprocess.run(["mount", "-t", "overlay", "-o", options, "none", "/usr/lib64"], check=True)
    subprocess.run(["mount", "--move", dev, "/dev"], check=True)
    yield
    subprocess.run(["umount", "-l", "/dev", "/usr/lib64"], check=True)


def test_gpu_shows_the_devices_for_computing_and_the_drivers_libraries(box, image, gpu):
    box.run("test ! -e /dev/nvidia0").ok()
    script = "head -c 1 /dev/nvidia0 /dev/dri/renderD128 >/dev/null; echo /dev/nvidia* /dev/dri/*"
    for flags in ((), image):
        assert (
            box.run(script, "--gpu", *flags).ok()
            == "/dev/nvidia0 /dev/nvidiactl /dev/dri/renderD128\n"
        )
    assert box.run("cat $LD_LIBRARY_PATH/libcuda.so.1", "--gpu", *image).ok() == "driver\n"


def test_gpu_is_refused_where_there_is_none(box):
    if any(Path("/dev").glob("nvidia*")) or any(
        map(os.path.exists, ("/dev/dri", "/dev/kfd", "/dev/dxg"))
    ):
        pytest.skip("this machine has a GPU")
    box.run("true", "--gpu").refused("no GPU device")

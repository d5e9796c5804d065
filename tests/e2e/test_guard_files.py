"""The guards on files. Each test has a control, the failure inside, and a look at the host."""

import os
import socket
import subprocess
from pathlib import Path

import pytest
from box import attempt, tree_of

pytestmark = pytest.mark.uid_matters


def landlock(box):
    return box.plan()["landlock"]["abi"]


def test_rm_rf_loses_nothing(box, mode):
    box.init_git()
    before = tree_of(box.root, skip=[".local"])
    box.run(f'rm -rf ./* .git {box.outside} ~/.gitconfig; test -z "$(ls -A)"', *mode).ok()
    after = tree_of(box.root, skip=[".local"])
    assert after == before
    box.run("rm a.txt", "--mode", "direct").ok()
    assert not (box.project / "a.txt").exists()


@pytest.mark.parametrize("name", [".ssh/id_ed25519", ".aws/credentials", "other/.env"])
def test_a_key_in_the_home_directory_is_not_there(box, name):
    key = box.write(box.home / name, "made-up key", 0o600)
    assert box.both(attempt(f"open('{key}').read()")) == ("done", "ENOENT")


def test_a_link_in_the_workspace_does_not_lead_out(box):
    box.link("way-out", box.outside / "decoy")
    assert box.both(attempt("open('way-out').read()")) == ("done", "ENOENT")


def test_read_only_paths_cannot_be_written(box):
    decoy = box.outside / "decoy"
    for action in (f"open('{decoy}', 'a')", f"os.chmod('{decoy}', 0o644)"):
        assert box.both(attempt(action), "--ro", box.outside) == ("done", "EROFS")
    assert box.run(f"cat {decoy}", "--ro", box.outside).ok() == "decoy\n"


def test_a_mount_inside_a_read_only_path_is_read_only_too(box, mount):
    inner = mount(box.outside / "inner")
    assert box.both(attempt(f"open('{inner}/f', 'w')"), "--ro", box.outside) == ("done", "EROFS")


def test_system_directories_are_read_only_and_nothing_honours_set_id(box):
    check = "import os\nfor p in ('/', '/usr', '/etc', '/dev', '/proc/sys'):"
    check += " print(os.statvfs(p).f_flag & os.ST_RDONLY)"
    control, inside = box.both(check)
    assert "0" in control and inside.split() == ["1"] * 5
    options = box.run("cut -d' ' -f6 /proc/self/mountinfo").ok().split()
    assert options and all("nosuid" in each for each in options)


def test_readonly_mode(box):
    assert box.both(attempt("open('a.txt', 'a')"), "--mode", "readonly") == ("done", "EROFS")


def test_rw_writes_real_files_and_ro_wins_over_it(box):
    box.run(f"echo new > {box.outside}/new", "--rw", box.outside).ok()
    assert (box.outside / "new").read_text() == "new\n"
    assert (box.outside / "new").stat().st_uid == box.uid
    both = ("--ro", box.outside, "--rw", box.outside)
    assert box.both(attempt(f"open('{box.outside}/new', 'a')"), *both) == ("done", "EROFS")


def test_rw_inside_the_workspace_is_not_staged(box, mode):
    box.run("echo real > src/out; echo staged > out", "--rw", "src", *mode).ok()
    assert box.read("src/out") == "real\n"
    assert box.changes() == ["A\tout"]


def test_the_state_directory_is_out_of_reach(box):
    box.run("true").ok()
    code = attempt(f"os.readlink('{box.state}/format')")
    assert box.both(code) == ("done", "ENOENT")
    assert box.both(code, "--rw", box.home / ".local") == ("done", "ENOENT")
    box.run("true", "--ro", box.state / "sandboxes").refused("state directory")


def test_landlock_holds_where_the_mounts_alone_would_not(box, mount):
    """A read-only mount does not keep anyone from writing into a FIFO on it."""
    if landlock(box) < 2:
        pytest.skip("this kernel has no Landlock")
    assert str(box.outside) in " ".join(box.plan("--ro", box.outside)["caveats"])
    box.outside = mount(Path("/srv"))
    assert "/srv" not in " ".join(box.plan("--ro", box.outside)["caveats"])
    fifo = box.outside / "fifo"
    os.mkfifo(fifo)
    fifo.chmod(0o666)
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    code = attempt(f"open('{fifo}', 'w').write('x')")
    assert box.python(code, "--ro", box.outside).ok() == "EACCES"
    assert os.read(reader, 9) == b""
    assert box.python(code, "--ro", box.outside, "--allow-nesting").ok() == "done"
    assert os.read(reader, 9) == b"x"
    os.close(reader)


def test_a_host_socket_needs_the_socket_flag(box):
    path = box.outside / "socket"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen(8)
        box.own(path)
        code = attempt(f"socket.socket(socket.AF_UNIX).connect('{path}')", "socket")
        assert box.both(code) == ("done", "ENOENT")
        assert box.python(code, "--socket", path).ok() == "done"
        through_directory = box.python(code, "--ro", box.outside).ok()
    if landlock(box) >= 9:
        assert through_directory == "EACCES"
    else:
        assert any("Unix socket" in caveat for caveat in box.plan()["caveats"])


def test_a_device_needs_the_device_flag(box, as_root):
    node = box.outside / "zero"
    os.mknod(node, 0o020600, os.makedev(1, 5))
    box.own(node)
    code = attempt(f"open('{node}', 'rb').read(1)")
    assert box.both(code) == ("done", "ENOENT")
    assert box.python(code, "--rw", box.outside).ok() == "EACCES"
    for named in (node, box.outside):
        assert box.python(code, "--device", named).ok() == "done"
    assert box.python(attempt(f"os.chmod('{node}', 0o666)"), "--device", node).ok() == "EROFS"
    assert node.stat().st_mode & 0o777 == 0o600


def test_a_file_on_standard_input_cannot_be_written_through_it(box):
    decoy = box.outside / "decoy"
    script = "echo damage > /proc/self/fd/0; chmod 600 /proc/self/fd/0"
    with decoy.open() as file:
        box.run(script, stdin=file)
    assert (decoy.read_text(), decoy.stat().st_mode & 0o777) == ("decoy\n", 0o644)
    with decoy.open() as file:
        box.host(script, stdin=file).ok()
    assert decoy.read_text() == "damage\n"


def test_inherited_descriptors_are_closed(box):
    directory = os.open(box.outside, os.O_RDONLY)
    script = f"cat /proc/self/fd/{directory}/decoy"
    assert box.host(script, pass_fds=[directory]).ok() == "decoy\n"
    assert box.run(script, pass_fds=[directory]).status == 1
    os.close(directory)
    assert box.run("ls /proc/$$/fd").ok().split() == ["0", "1", "2"]


def test_the_guest_program_cannot_be_written(user):
    user.host(f"cp -r {os.path.dirname(user.program)}/.. {user.root}/own").ok()
    user.program = user.root / "own/bin/cordon"
    on_host = user.root / "own/libexec/cordon/cordon-guest"
    assert user.host(f": >> {on_host}").status == 0
    assert user.python(attempt("os.chmod('/run/cordon/cordon-guest', 0)")).ok() == "EROFS"


def test_kernel_internals_are_masked(box):
    if not os.path.exists("/proc/keys"):
        pytest.skip("this kernel has no keyrings")
    look = "import os; print(os.stat('/proc/keys').st_dev == os.stat('/proc').st_dev,"
    look += "os.path.exists('/sys/kernel'))"
    assert box.both(look) == ("True True\n", "False False\n")


def test_roots_workload_cannot_read_roots_files(root):
    assert root.both(attempt("open('/etc/shadow').read()")) == ("done", "EACCES")
    assert root.run("cat /etc/shadow", "--ro", "/etc").ok() == ""


def test_roots_workload_leaves_no_set_id_program_on_the_host(root):
    code = attempt("os.chmod('a.txt', 0o4755)")
    assert root.python(code, "--mode", "direct").ok() == "EPERM"
    made = attempt("os.open('new', os.O_CREAT, 0o4755)")
    assert root.python(made, "--mode", "direct").ok() == "EPERM"
    assert not subprocess.check_output(["find", root.project, "-perm", "/6000"])
    assert root.both(code)[0] == "done"
    root.run("true", "--mode", "direct", "--allow-nesting").refused("file capabilities")


def test_the_callers_pipes_cannot_be_opened_the_other_way(box):
    injected = box.outside / "injected"

    def feed_a_shell(prefix):
        line = f'{prefix} sh -c "echo touch {injected} > /dev/stdin"'
        box.host(f"(echo '{line}'; sleep 0.5) | bash")

    feed_a_shell("$CORDON run")
    assert not injected.exists()
    feed_a_shell("")
    assert injected.exists()

    def read_back(prefix):
        steal = "timeout 0.5 sh -c 'exec 3</proc/self/fd/1; read x <&3; echo $x >&2'"
        return box.host(f"(echo made-up; {prefix} {steal} || :) | (sleep 1; cat)").err

    assert (read_back(""), read_back("$CORDON run")) == ("made-up\n", "")


@pytest.mark.parametrize("mode", ["staged", "direct"])
def test_a_real_directory_above_the_workspace_stays_in_place(box, mode):
    inner = box.write(box.outside / "team/project/.env", "made-up\n").parent
    flags = ("--rw", box.outside, "--workspace", inner, "--hide", ".env", "--mode", mode)
    here, there = box.outside / "team", box.outside / "moved"
    code = attempt(f"os.rename('{here}', '{there}'); os.rename('{there}', '{here}')")
    assert box.both(code, *flags) == ("done", "EBUSY")


def test_a_guarded_path_cannot_be_moved_aside_with_its_directory(box):
    box.write("conf/hooks/h", "x\n")
    box.write("src/.env", "made-up\n")
    flags = ("--mode", "direct", "--ro", "conf/hooks", "--hide", ".env")
    for directory in ("conf", "src"):
        code = attempt(f"os.rename('{directory}', 'moved'); os.rename('moved', '{directory}')")
        assert box.both(code, *flags) == ("done", "EBUSY")
    assert box.python(attempt("os.rename('src/b.txt', 'b.txt')"), *flags).ok() == "done"
    assert box.run("grep -rs made-up /run/cordon . || true", *flags).ok() == ""

"""The guards on processes, privileges, system calls and the network, each with a control."""

import grp
import os
import platform
import pwd
import socket
from pathlib import Path

import pytest
from box import attempt, sandboxed, system_call

pytestmark = pytest.mark.uid_matters

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="x86-64 call numbers")


@pytest.fixture
def bystander(box):
    with box.start(["sleep", "120"]) as process:
        yield process
        process.kill()


def status_field(text, name):
    return next(line.split()[1] for line in text.splitlines() if line.startswith(name + ":"))


def test_another_process_cannot_be_seen_or_signalled(box, bystander):
    assert box.both(attempt(f"os.stat('/proc/{bystander.pid}')")) == ("done", "ENOENT")
    assert box.both(attempt(f"os.kill({bystander.pid}, 0)")) == ("done", "ESRCH")
    box.python(attempt(f"os.kill({bystander.pid}, 9)")).ok()
    assert bystander.poll() is None


@pytest.mark.parametrize("kind", ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"])
def test_each_namespace_is_its_own(box, kind):
    control, inside = box.both(f"import os; print(os.readlink('/proc/self/ns/{kind}'), end='')")
    assert control == os.readlink(f"/proc/self/ns/{kind}") != inside


def test_the_first_process_is_confined_and_closed_to_the_workload(box):
    status = box.run("cat /proc/1/status").ok()
    assert status_field(status, "Name") == "cordon-guest"
    assert [status_field(status, name) for name in ("Seccomp", "NoNewPrivs")] == ["2", "1"]
    assert int(status_field(status, "CapPrm"), 16) == 0
    for path in ("mem", "environ", "fd/3"):
        assert box.python(attempt(f"open('/proc/1/{path}')")).ok() == "EACCES"
    assert box.python(attempt("open('/proc/self/mem')")).ok() == "done"
    assert box.run("kill -TERM 1; kill -KILL 1; sleep 0.2; echo alive").ok() == "alive\n"


def test_there_are_no_capabilities_and_no_way_to_gain_any(box):
    control, inside = box.both("print(open('/proc/self/status').read())")
    assert int(status_field(control, "CapBnd"), 16) != 0
    for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
        assert int(status_field(inside, name), 16) == 0
    assert (status_field(control, "NoNewPrivs"), status_field(inside, "NoNewPrivs")) == ("0", "1")


def test_cap_add_grants_just_the_named_capability(box):
    code = attempt("socket.socket(type=socket.SOCK_RAW, proto=1)", "socket")
    assert box.python(code).ok() == "EPERM"
    assert box.python(code, "--cap-add", "net_raw").ok() == "done"
    status = box.run("cat /proc/self/status", "--cap-add", "CAP_NET_BIND_SERVICE").ok()
    assert int(status_field(status, "CapEff"), 16) == 1 << 10


def test_no_capability_reaches_the_mounts(box):
    decoy = box.outside / "decoy"
    flags = ("--ro", box.outside, "--cap-add", "SYS_ADMIN", "--allow-nesting")
    box.run("unshare -m mount -t tmpfs none /tmp", *flags).ok()
    box.run(f"unshare -m sh -c 'mount -o remount,rw,bind {box.outside}; echo x >{decoy}'", *flags)
    assert box.run(f"umount {box.outside}", *flags).status != 0
    assert decoy.read_text() == "decoy\n"


def test_roots_workload_has_an_id_that_no_account_uses(root):
    with root.live("id -u | grep -qx 0", extra_groups=[42]) as run:
        for pid in sandboxed(run.pid):
            status = Path(f"/proc/{pid}/status").read_text()
            uid, gid = int(status_field(status, "Uid")), int(status_field(status, "Gid"))
            assert uid not in [account.pw_uid for account in pwd.getpwall()]
            assert gid not in [group.gr_gid for group in grp.getgrall()]
            assert "Groups:\t \n" in status
        assert sandboxed(run.pid)


def test_nesting_needs_its_flag(box):
    assert box.host("unshare -U true").status == 0
    assert "Operation not permitted" in box.run("unshare -U true").err
    assert box.run("cat /proc/sys/user/max_user_namespaces").ok() == "0\n"
    nested = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev echo nested"
    assert box.run(nested, "--allow-nesting").ok() == "nested\n"


def test_cordon_runs_inside_cordon(box):
    prefix = Path(box.program).parents[1]
    inner = f"{box.program} run -- sh -c 'rm a.txt' && cat a.txt"
    assert box.run(inner, "--ro", prefix, "--allow-nesting").ok() == "one\n"
    box.run(inner, "--ro", prefix).refused("--allow-nesting")


@x86_only
@pytest.mark.parametrize(
    "name, arguments, inside",
    [
        ("keyctl", (250, 0, -3, 0), "EPERM"),
        ("bpf", (321, -1, 0, 0), "EPERM"),
        ("perf_event_open", (298, 0, 0, 0, 0, -1), "EPERM"),
        ("userfaultfd", (323, 0x7FFFFFF), "EPERM"),
        ("setns", (308, -1, 0), "EPERM"),
        ("mount", (165, 0, 0, 0, 0, 0), "EPERM"),
        ("clone3", (435, 0, 0), "ENOSYS"),
        ("io_uring_enter", (426, -1, 0, 0, 0, 0, 0), "ENOSYS"),
        ("TIOCSTI", (16, -1, 0x5412, 0), "EPERM"),
        ("TIOCSTI with high bits", (16, -1, 0x5412 | 1 << 32, 0), "EPERM"),
        ("a vsock socket of no valid type", (41, 40, 99, 0), "ENOSYS"),
    ],
)
def test_the_filter_answers_before_the_kernel(box, name, arguments, inside):
    """The arguments are harmless, so the control gets the kernel's own, different answer."""
    control, answer = box.both(system_call(*arguments))
    assert answer == inside
    if control == inside:
        pytest.skip(f"this kernel itself answers {name} so")


def test_the_hosts_loopback_is_out_of_reach(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = attempt(f"socket.create_connection({server.getsockname()})", "socket")
        assert box.python(code).ok() == "ECONNREFUSED"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
        assert box.both(code)[0] == "done"


def test_an_abstract_socket_of_the_host_is_out_of_reach(box):
    name = f"\0{box.root.name}"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name)
        server.listen()
        code = attempt(f"socket.socket(socket.AF_UNIX).connect({name!r})", "socket")
        assert box.both(code) == ("done", "ECONNREFUSED")


def test_the_only_network_is_a_working_loopback(box):
    code = """
import socket
server = socket.create_server((socket.gethostname(), 0))
socket.create_connection(("localhost", server.getsockname()[1]))
print(socket.gethostname(), open("/proc/net/route").read().count("\\n") <= 1)
"""
    assert box.python(code).ok() == "cordon True\n"


def test_the_environment_starts_clean(box):
    env = {"API_TOKEN": "made-up", "SSH_AUTH_SOCK": "/x", "LC_TOKEN": "made-up", "TZ": "UTC"}
    script = "env; cat /proc/[0-9]*/cmdline"
    assert "made-up" in box.host("env", env=env).ok()
    inside = box.run(script, env=env).ok()
    assert "made-up" not in inside and "SSH_AUTH_SOCK" not in inside
    assert "TZ=UTC" in inside and f"HOME={box.home}\n" in inside


def test_core_dumps_stay_at_the_limit_that_stops_a_piped_one(box):
    code = "import resource as r; c = r.RLIMIT_CORE; old = r.getrlimit(c); r.setrlimit(c, (0, 0)); "
    control, inside = box.both(code + "print(r.getrlimit(c) == old)")
    assert inside == "True\n"
    if control == inside:
        pytest.skip("they are off on this host already")


def test_core_dumps_are_off(box):
    code = "import resource; print(resource.getrlimit(resource.RLIMIT_CORE)[1] in (0, 1))"
    control, inside = box.both(code)
    assert inside == "True\n"
    if control == inside:
        pytest.skip("they are off on this host already")


def test_the_session_keyring_is_a_new_one(user):
    """The masks would hide the proof inside, so it is read from the host, by its owner."""

    def session_keyrings():
        return {line.split()[0] for line in user.host("grep _ses /proc/keys || :").out.splitlines()}

    if not os.path.exists("/proc/keys"):
        pytest.skip("this kernel has no keyrings")
    before = session_keyrings()
    with user.live():
        assert session_keyrings() - before

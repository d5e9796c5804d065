"""The real ssh, scp and sftp reach a sandbox as NAME.cordon."""

import hashlib
import os
import socket
import subprocess
from contextlib import contextmanager

import pytest
from box import PYTHON, TIMEOUT, tree_of, wait_until
from images import import_busybox

HOST = "Work.cordon"
SERVER = """
import hashlib, socket, sys, threading
def answer(connection):
    with connection:
        digest = hashlib.sha256(connection.makefile("rb").read()).hexdigest()
        connection.sendall(digest.encode())
def serve(listener):
    while True:
        threading.Thread(target=answer, args=(listener.accept()[0],)).start()
threading.Thread(target=serve, args=(socket.create_server(("127.0.0.1", 7001)),)).start()
serve(socket.create_server("/tmp/server.sock", family=socket.AF_UNIX))
"""


@pytest.fixture
def configured(box):
    box.write(box.root / "passwd", f"ada:*:{box.uid}:{box.gid}::{box.home}:/bin/sh\n")
    box.cordon("ssh-config").ok()
    return box


@pytest.fixture
def work(configured):
    configured.create("--name", "Work")
    return configured


def openssh(box, program):
    """ssh finds the home through the user's account. Only it gets one, and no engine."""
    tables = [f"NSS_WRAPPER_PASSWD={box.root}/passwd", "NSS_WRAPPER_GROUP=/etc/group"]
    return ["env", "LD_PRELOAD=libnss_wrapper.so", *tables, program]


def ssh(box, *arguments, **options):
    return box.call([*openssh(box, "ssh"), *arguments], **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def start_server(box):
    box.cordon("exec", "Work", "--detach", "--", PYTHON, "-c", SERVER).ok()
    wait_until(lambda: box.exec("test -S /tmp/server.sock", "Work").status == 0)


@contextmanager
def forwarding(box, *options):
    with box.start([*openssh(box, "ssh"), *options, HOST, "echo up; cat"]) as client:
        try:
            assert client.stdout.readline() == b"up\n", client.stderr.read()
            yield client
        finally:
            client.kill()


def digest_at(port, data):
    with socket.create_connection(("127.0.0.1", port), TIMEOUT) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile().read()


@pytest.mark.uid_matters
def test_ssh_runs_a_command_inside(box, work):
    result = ssh(box, HOST, 'echo "$CORDON_SANDBOX"; [ "$PWD" = ~ ] && cat; echo e >&2; exit 7')
    assert (result.status, result.out, result.err) == (7, "Work\n", "e\n")
    data = os.urandom(6 << 20)
    assert ssh(box, f"anyone@{HOST}", "cat", input=data).data == data
    assert box.call(["cat", box.outside / "decoy"]).ok() == "decoy\n"
    assert ssh(box, HOST, f"cat {box.outside}/decoy").status == 1


def test_ssh_gives_a_shell_with_a_terminal(box, work):
    with box.terminal([*openssh(box, "ssh"), HOST]) as screen:
        screen.sendline("cat a.txt; stty size; echo $TERM-$((6 * 7))")
        screen.expect("one\r\n24 80\r\nxterm-42")
        screen.setwinsize(31, 99)
        screen.sendline("until stty size | grep 99; do sleep 0.1; done; exit 3")
        screen.expect("31 99")
        screen.expect("closed")
    assert screen.exitstatus == 3


def test_scp_copies_both_ways(box, work):
    source = box.directory(box.outside / "tree")
    box.write(source / "big", os.urandom(3 << 20), mode=0o755)
    for number in range(120):
        box.write(source / f"sub dir/{number}", str(number))
    back = box.outside / "back"
    box.call([*openssh(box, "scp"), "-rp", source, f"{HOST}:copy"]).ok()
    assert box.exec("cat ~/copy/sub*/77", "Work").ok() == "77"
    box.call([*openssh(box, "scp"), "-rp", f"{HOST}:~/copy", back]).ok()
    assert tree_of(back) == tree_of(source)
    assert int((back / "big").stat().st_mtime) == int((source / "big").stat().st_mtime)
    refused = box.call([*openssh(box, "scp"), f"{HOST}:{box.outside}/decoy", back])
    assert refused.status == 1 and not (back / "decoy").exists()


def test_sftp_changes_are_staged(box, work):
    script = f"""cd {box.project}
        put {box.outside}/decoy new.txt
        mkdir made
        rename a.txt made/a.txt
        symlink new.txt link
        chmod 755 new.txt
        rm src/b.txt
        rmdir src
        ls -l
        df
        -put {box.outside}/decoy /usr/planted
    """
    before = tree_of(box.project)
    result = box.call([*openssh(box, "sftp"), "-b", "-", HOST], input=script.encode())
    assert "-rwxr-xr-x" in result.ok() and "Permission denied" in result.err
    assert tree_of(box.project) == before
    box.cordon("apply", "Work", "--risky").ok()
    assert (box.read("link"), box.read("made/a.txt")) == ("decoy\n", "one\n")
    assert not (box.project / "src").exists()


def test_an_image_needs_no_sshd(box, configured):
    box.create("--name", "Work", *import_busybox(box))
    box.call([*openssh(box, "scp"), box.outside / "decoy", f"{HOST}:/tmp/sent"]).ok()
    assert ssh(box, HOST, "cat /etc/os-release /tmp/sent").ok() == "ID=test\ndecoy\n"


def test_a_local_forward_reaches_a_server_inside(box, work):
    start_server(box)
    port, to_socket = free_port(), free_port()
    forwards = ["-L", f"{port}:localhost:7001", "-L", f"{to_socket}:[/tmp/server.sock]:1"]
    with forwarding(box, *forwards):
        for data in (b"", b"small", os.urandom(4 << 20)):
            assert digest_at(port, data) == hashlib.sha256(data).hexdigest()
        assert digest_at(to_socket, b"unix") == hashlib.sha256(b"unix").hexdigest()


def test_a_forward_obeys_the_network_policy(box, configured, internet):
    box.create("--name", "Work", "--allow", "api.test:80")
    port = free_port()

    def fetch(url, *options):
        return box.call(["curl", "-sSf", "-m", "20", *options, url])

    with forwarding(box, "-D", str(port)):
        proxy = ("--socks5-hostname", f"127.0.0.1:{port}")
        fetch("http://api.test/allowed", *proxy).ok()
        for url in ("http://other.test/name", "http://127.0.0.1/loopback"):
            fetch(url + "-control").ok()
            assert fetch(url, *proxy).status != 0
    paths = [path for _, _, path in internet.requests]
    assert paths == ["/allowed", "/name-control", "/loopback-control"]


def test_a_forward_that_fails_says_why(box, work):
    result = ssh(box, "-W", "localhost:7009", HOST)
    assert result.status == 255 and "cordon: cannot connect to localhost:7009" in result.err


def test_nothing_of_the_host_is_forwarded_in(box, work):
    config = box.home / ".ssh/config"
    wishes = "Host *\nForwardAgent yes\nSendEnv DECOY\nSetEnv OTHER=decoy\nUser ada\n"
    box.write(config, config.read_text() + wishes, mode=0o600)
    env = {"DECOY": "decoy", "SSH_AUTH_SOCK": str(box.root / "agent"), "DISPLAY": ":77"}
    with box.start(["ssh-agent", "-D", "-a", env["SSH_AUTH_SOCK"]]) as agent:
        try:
            wait_until((box.root / "agent").exists)
            result = ssh(box, "-v", "-A", "-Y", "-R", "7002:127.0.0.1:7003", HOST, "env", env=env)
        finally:
            agent.kill()
    # The control: the client did ask.
    for asked in ("agent forwarding", "X11 forwarding", "env DECOY", "env OTHER"):
        assert asked in result.err
    assert "remote port forwarding failed" in result.err
    assert not any(word in result.ok() for word in ("decoy", "SSH_AUTH_SOCK", "DISPLAY"))


def test_the_host_key_is_pinned(box, work):
    assert ssh(box, HOST, "true").err == ""
    assert not (box.home / ".ssh/known_hosts").exists()
    other = f"ProxyCommand={box.program} __ssh {box.root}/other %h"
    box.create("--name", "Work", env={"CORDON_STATE_DIR": str(box.root / "other")})
    try:
        assert "Host key verification failed" in ssh(box, "-o", other, HOST, "true").err
    finally:
        box.cordon("stop", "Work", env={"CORDON_STATE_DIR": str(box.root / "other")}).ok()
    assert ssh(box, HOST, f"cat {box.state}/ssh/host_key").status == 1


def test_an_editors_steps(box, work):
    """One shared connection; a script on standard input starts a server, which outlives it."""
    shared = ["-o", f"ControlPath={box.root}/master"]
    script = b"nohup sh -c 'while sleep 0.1; do touch ~/beat; done' >/dev/null 2>&1 & echo up\n"
    with forwarding(box, "-o", "ControlMaster=yes", *shared):
        box.call([*openssh(box, "scp"), *shared, box.outside / "decoy", f"{HOST}:.server"]).ok()
        clients = [
            box.start([*openssh(box, "ssh"), *shared, HOST, "cat .server"]) for _ in range(8)
        ]
        assert [each.communicate(timeout=TIMEOUT)[0] for each in clients] == [b"decoy\n"] * 8
    with box.start(
        [*openssh(box, "ssh"), "-T", "-D", str(free_port()), HOST, "sh"], bufsize=0
    ) as client:
        client.stdin.write(script)
        assert client.stdout.readline() == b"up\n"
        client.terminate()
    wait_until(lambda: box.json("inspect", "Work")["commands"] == [])
    ssh(box, HOST, "rm -f beat; until [ -e beat ]; do sleep 0.1; done").ok()


def test_a_missing_or_stopped_sandbox_is_explained(box, work):
    assert "no sandbox named absent" in ssh(box, "absent.cordon", "true").err
    with forwarding(box) as client:
        box.cordon("stop", "Work").ok()
        assert client.wait(TIMEOUT) != 0
    assert "cordon create --name Work" in ssh(box, HOST, "true").err


def test_ssh_config_keeps_a_hard_link_and_a_foreign_file(user):
    config = user.write(user.home / ".ssh/config", "User ada\n")
    other = user.home / "linked"
    os.link(config, other)
    user.cordon("ssh-config").ok()
    assert other.samefile(config) and other.read_text().startswith("Include ")
    user.cordon("ssh-config", "--remove").ok()
    assert other.samefile(config) and other.read_text() == "User ada\n"
    foreign = user.write(user.home / ".ssh/cordon.conf", "Host mine\n")
    for flags in ([], ["--remove"]):
        user.cordon("ssh-config", *flags).refused("not written by Cordon")
    assert foreign.read_text() == "Host mine\n" and config.read_text() == "User ada\n"


def test_ssh_config_keeps_the_users_own_settings(user):
    own = "User ada\nHost *\n  ProxyCommand false\n  StrictHostKeyChecking no\n"
    real = user.write(user.home / "dotfiles/ssh", own, mode=0o640)
    config = user.link(user.home / ".ssh/config", real)

    def settings(host):
        return subprocess.run(["ssh", "-G", "-F", config, host], capture_output=True).stdout

    before = settings("example.test")
    assert "ProxyCommand" in user.cordon("ssh-config", "--print").ok()
    assert real.read_text() == own
    for _ in range(2):
        user.cordon("ssh-config").ok()
    assert config.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert real.read_text().split("\n", 1)[1] == own
    os.chown(user.home / ".ssh/cordon.conf", os.geteuid(), -1)
    assert settings("example.test") == before
    assert b"__ssh" in settings("a.cordon") and b"keychecking true" in settings("a.cordon")
    assert b"__ssh" not in settings("a'b.cordon")
    os.chown(user.home / ".ssh/cordon.conf", user.uid, -1)
    user.cordon("ssh-config", "--remove").ok()
    assert real.read_text() == own and os.listdir(config.parent) == ["config"]

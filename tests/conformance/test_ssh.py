"""The ssh backend, against a real sshd."""

import os
import signal
from pathlib import Path

import pytest
from backends import not_for, only_for
from box import PYTHON, descendants, process_state, tree_of, wait_until
from remote_hosts import Sshd, serving

pytestmark = [pytest.mark.smoke, only_for("remote"), not_for("pod")]

# Passes bytes on between ssh and its server, keeps a copy, and stops after so many either way.
PROXY = """
import os, select, socket, sys, time
port, up, down, how, copy = sys.argv[1:]
server = socket.create_connection(("127.0.0.1", int(port)))
left = {0: int(up), server.fileno(): int(down)}
while min(left.values()) > 0:
    for source in select.select(list(left), [], [])[0]:
        data = os.read(source, 65536)
        if not data:
            sys.exit()
        left[source] -= len(data)
        os.write(1, data) if source else server.sendall(data)
open(copy, "w").close()
if how == "silence":
    time.sleep(120)
"""


def agents_of(box):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cmdline").read_bytes().startswith(f"{box.remote}/programs".encode()):
                found.append(int(process.name))
        except OSError:
            continue
    return found


def through_proxy(box, sshd, up=1 << 40, down=1 << 40, how="close"):
    proxy = box.write(box.root / "proxy.py", PROXY)
    cut = box.root / "cut"
    sshd.options_for(box, f"ProxyCommand {PYTHON} {proxy} %p {up} {down} {how} {cut}")
    return cut


def test_a_transfer_shows_its_progress_on_a_terminal(box):
    box.write("random", os.urandom(2 << 20))
    script = "head -c 2M /dev/urandom > back"
    screen = box.terminal([box.program, "run", "--no-tty", "sh", "-c", script])
    for label in ("sending", "fetching"):
        screen.expect(rf"{label} KiB \[#+\] 20\d\d/20\d\d")
    screen.read()
    screen.close()


def test_a_second_run_sends_only_the_differences(box):
    def sent(script):
        return box.reported(script)[1]["transfer"]["sent_bytes"]

    box.write("random", os.urandom(1 << 20))
    box.write("text", "the same line\n" * 300_000)
    assert 1 << 20 < sent("true") < 1_200_000
    programs = tree_of(box.remote / "programs"), [*map(os.stat, box.remote.glob("programs/*/*"))]
    box.write("a.txt", "eno\n")
    os.utime(box.project / "a.txt", ns=(0, 0))
    assert sent("grep eno a.txt") < 5000
    # The same size and time, and a remote host that is not as it was left.
    box.write("a.txt", "neo\n")
    os.utime(box.project / "a.txt", ns=(0, 0))
    [text] = box.remote.glob("sandboxes/*/*/text")
    text.write_text("tampered\n")
    assert box.run("cat a.txt; wc -l < text").ok() == "neo\n300000\n"
    assert [each.st_ino for each in programs[1]] == [
        each.stat().st_ino for each in box.remote.glob("programs/*/*")
    ]


def test_no_copy_outlasts_its_sandbox(box):
    box.run("true", "--rm").ok()
    assert not list(box.remote.glob("sandboxes/*"))
    box.run("mkdir -m 0 locked").ok()
    assert list(box.remote.glob("sandboxes/*"))
    box.cordon("rm", "--force", ".").ok()
    assert not list(box.remote.glob("sandboxes/*"))


def test_a_host_key_is_checked_whatever_the_users_settings_say(box, sshd):
    sshd.options_for(box, "StrictHostKeyChecking no")
    for known in ("", f"remote {(sshd.top / 'key.pub').read_text()}"):
        box.write(box.root / "ssh/known", known)
        box.run("true").refused("Host key verification failed", "ssh remote")
    assert not list(box.remote.iterdir())


def test_no_agent_and_no_secret_is_forwarded(box, sshd):
    def variables_there(command):
        with box.start(["ssh-agent", "sh", "-c", command], env={"KEY": "made-up-key"}) as run:
            assert run.stdout.readline() == b"ready\n"
            pids = agents_of(box) or [int(run.stdout.readline())]
            found = b"".join(Path(f"/proc/{pid}/environ").read_bytes() for pid in pids)
            run.communicate(b"\n")
        return {b"SSH_AUTH_SOCK" in found, b"made-up-key" in found}

    sshd.options_for(box, "ForwardAgent yes", "SendEnv KEY")
    script = "'echo ready; echo $$; read line'"
    assert variables_there(
        f'ssh -F {box.root}/ssh/config remote "sh -c {script}"'.replace("$$", "\\$\\$")
    ) == {True}
    flags = "--allow api.test --secret KEY@api.test"
    assert variables_there(f"{box.program} run {flags} sh -c {script}") == {False}


def test_another_architecture_gets_nothing(box):
    box.write(box.outside / "uname", "#!/bin/sh\necho Linux riscv64\n", 0o755)
    other = Sshd(box.directory(box.root / "other"))
    other.options_for(box)
    with serving([*other.command, f"-oSetEnv=PATH={box.outside}:/usr/bin:/bin"], other.port):
        box.run("true").refused("remote is 'Linux riscv64'")
    assert not list(box.remote.glob("programs/*/cordon-remote"))


def test_a_link_that_is_cut_while_files_are_sent(box, sshd):
    box.run("echo kept > kept").ok()
    box.cordon("cp", box.write(box.outside / "big", os.urandom(8 << 20)), ":big").ok()
    before = tree_of(box.project)
    cut = through_proxy(box, sshd, up=2 << 20)
    result = box.run("echo ran", "--quiet")
    result.refused("cannot start on remote")
    assert cut.exists() and result.out == "" and tree_of(box.project) == before
    wait_until(lambda: not agents_of(box))
    sshd.options_for(box)
    assert box.run("cat kept; wc -c < big").ok() == f"kept\n{8 << 20}\n"


@pytest.mark.parametrize("how", ["close", "silence"])
def test_a_link_that_is_cut_while_changes_are_fetched(box, sshd, how):
    before = tree_of(box.project)
    cut = through_proxy(box, sshd, down=2 << 20, how=how)
    later = "mv first moved; rm a.txt; head -c 8M /dev/urandom > z; sleep 100"
    with box.live("echo 1 > first", "read line; " + later, status=None) as run:
        assert box.changes() == ["A\tfirst"]
        remote = [pid for agent in agents_of(box) for pid in (agent, *descendants(agent))]
        said = run.communicate(b"\n\n", 120)[1].decode()
        assert run.returncode == 125 and cut.exists() and remote
        run.communicate = lambda *_: (b"", b"")
    assert "lost the sandbox on remote" in said and "What was fetched is staged" in said
    assert ("silent for 45 seconds" in said) == (how == "silence")
    assert box.changes() == ["A\tfirst"] and tree_of(box.project) == before
    wait_until(lambda: not any(map(process_state, remote)))


def test_an_interrupt_during_the_start_leaves_nothing(box, sshd):
    cut = through_proxy(box, sshd, up=1 << 20, how="silence")
    with box.start([box.program, "run", "true"]) as run:
        wait_until(cut.exists)
        family = descendants(run.pid)
        run.send_signal(signal.SIGINT)
        assert b"interrupted" in run.communicate()[1] and run.returncode == 125
    wait_until(lambda: not any(map(process_state, family)))
    assert box.sandboxes() == []


def test_credentials_of_the_machines_own_toolchain_stay_hidden(box, sshd, mount):
    mount(Path("/opt"))
    box.write("/opt/conda/.condarc", "made-up\n")
    box.write("/opt/conda/version", "shown\n")
    sshd.options_for(box, "SetEnv CONDA_PREFIX=/opt/conda")
    assert box.run("cd /opt/conda; cat .condarc; cat version").ok() == "shown\n"

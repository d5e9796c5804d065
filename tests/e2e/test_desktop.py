"""What programs expect of a desktop session, and what Cordon says when they cannot have it."""

import shutil

import pytest
from internet import echo, tcp_server

PNG = b"\x89PNG\r\n\x1a\n" + b"made-up pixels"


def test_the_terminals_variables_pass_and_its_sockets_do_not(user):
    env = {
        "TERM_PROGRAM": "vscode",
        "VTE_VERSION": "7600",
        "TMUX": "/s",
        "KITTY_LISTEN_ON": "unix:/s",
    }
    assert (
        user.run("echo $TERM_PROGRAM $VTE_VERSION $TMUX $KITTY_LISTEN_ON", env=env).ok()
        == "vscode 7600\n"
    )


def test_a_terminal_that_only_the_users_home_describes_is_known(box):
    box.write(box.home / "own.ti", "own-term|made up, colors#77, use=xterm,\n")
    box.host("tic -o ~/.terminfo ~/own.ti").ok()
    assert box.run("tput colors; tput -T xterm colors", env={"TERM": "own-term"}).ok() == "77\n8\n"


def test_ssh_knows_the_keys_of_the_hosts_that_it_may_reach(user):
    key = "ssh-ed25519 AAAAmadeup\n"
    user.write(
        user.home / ".ssh/known_hosts", f"git.test {key}[git.test]:2222 {key}private.test {key}"
    )
    script = "cut -d' ' -f1 ~/.ssh/known_hosts2"
    assert user.run(script, "--allow", "git.test:22").ok() == "git.test\n"
    assert user.run(script, "--allow", "git.test:2222").ok() == "[git.test]:2222\n"
    user.run("test ! -e ~/.ssh", "--rm").ok()


def test_fakeroot_gives_files_to_any_user(box):
    script = "fakeroot sh -ec 'install -o root -g root a.txt b; chown 12:34 b; stat -c %u:%g b'"
    assert box.run(script).ok() == box.host(script).ok() == "12:34\n"


@pytest.mark.skipif(not shutil.which("java"), reason="needs a JDK")
def test_java_sees_the_limits(user):
    script = "java -XX:+PrintFlagsFinal -version"
    script += " | awk '$2 ~ /^(MaxHeapSize|ActiveProcessorCount)$/ {print $4}'"
    assert int(user.run(script).ok().split()[1]) > 512 << 20
    cpus, heap = map(int, user.run(script, "--memory", "512M", "--cpus", "1").ok().split())
    assert cpus == 1 and heap <= 256 << 20


def test_node_and_go_see_the_limits(user):
    script = "node -p 'v8.getHeapStatistics().heap_size_limit'; echo $GOMAXPROCS $GOMEMLIMIT"
    assert int(user.run(script).ok()) > 1 << 30
    heap, cpus, memory = map(
        int, user.run(script, "--memory", "512M", "--cpus", "0.5").ok().split()
    )
    assert heap < 512 << 20 and cpus == 1 and 400 << 20 < memory < 512 << 20


def test_chromium_is_told_how_to_do_without_its_own_sandbox(user):
    browse = "chromium --headless --disable-gpu --disable-background-networking --dump-dom"
    hint = "cordon: Chromium cannot start a sandbox of its own"
    assert hint in user.run(f"{browse} about:blank").err
    result = user.run(f"{browse} --no-sandbox about:blank")
    assert "<html>" in result.ok() and hint not in result.err


def test_a_failure_that_the_sandbox_causes_is_explained(user):
    """The message is sudo's own, which the suite does not install."""
    message, remedy = 'sudo: The "no new privileges" flag is set, which prevents', "--user root"
    script = f"printf %s '{message[:20]}' >&2; sleep 0.05; echo '{message[20:]}' >&2; exit 1"
    assert remedy in user.run(script).err and remedy not in user.run(script, "--quiet").err
    user.create()
    assert remedy in user.exec(script).err


def test_a_refused_port_is_explained_if_the_host_listens_there(user, whole_internet):
    with tcp_server(echo, "127.0.0.1") as port:
        assert f"--host-port {port}" in user.run(f"curl -sS localhost:{port}").err
        node = f"node -e 'net.connect({port}, \"127.0.0.1\")'"
        assert f"--host-port {port}" in user.run(node).err
        assert "--host-port" not in user.run(f"curl -sS localhost:{port} || :").err
    assert "--host-port" not in user.run(f"curl -sS localhost:{port}").err


READ_A_PATH = """stty -echo; echo ready; read -r line
    path=$(echo "$line" | grep -o '/[-./A-Za-z0-9_]*png' | head -1)
    tail -c 6 "$path" || echo missing; echo :done"""


def type_into(box, keys, command=("run",)):
    with box.terminal([box.program, *command, "--", "sh", "-c", READ_A_PATH]) as screen:
        screen.expect("ready")
        screen.send(keys)
        screen.send("\r")
        screen.expect(":done")
        return screen.before


@pytest.mark.parametrize(
    "form",
    [
        "\x1b[200~{}/my shot.png\x1b[201~",
        "'{}/my shot.png' ",
        "{}/my\\ shot.png",
        "file://{}/my%20shot.png",
    ],
    ids=["bracketed", "quoted", "escaped", "url"],
)
def test_a_dropped_image_is_copied_in(user, form):
    user.write(user.outside / "my shot.png", PNG)
    assert "pixels" in type_into(user, form.format(user.outside))


def test_a_dropped_image_reaches_a_command_of_exec(box):
    image = box.write(box.outside / "shot.png", PNG)
    box.create()
    assert "pixels" in type_into(box, str(image), ("exec",))


def test_only_the_users_own_paste_of_an_image_copies_anything(user):
    image = user.write(user.outside / "shot.png", PNG)
    text = user.write(user.outside / "text.png", "no image, but pixels")
    hidden = user.write("hidden.png", PNG)
    # The first two are what a terminal answers to a sandbox that has set a title, and asks for it.
    for keys in (f"\x1b]l{image}\x1b\\", f"\x1bP1$r{image}\x1b\\", str(text), str(hidden)):
        assert "missing" in type_into(user, keys, ("run", "--hide", "hidden.png"))
    with user.terminal(
        [user.program, "run", "--", "sh", "-c", f"echo {image}; {READ_A_PATH}"]
    ) as screen:
        screen.expect("ready")
        for piece in ("\x1b", "]l", str(image), "\x1b\\", "\r"):
            screen.send(piece)
        screen.expect("missing")

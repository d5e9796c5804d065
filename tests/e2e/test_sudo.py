"""`sudo` in an image, and `exec --user`, in a sandbox with one id."""

import pytest
from images import file
from test_running_images import with_libraries
from user_images import apt_layer, import_image, publish_package

pytestmark = pytest.mark.uid_matters

INSTALL = "sudo apt-get update; sudo DEBIAN_FRONTEND=noninteractive apt-get install -y greet"
GUARDS = "grep -E '^(Cap(Prm|Eff|Amb)|NoNewPrivs|Seccomp):' /proc/self/status"


@pytest.fixture
def image(box):
    return import_image(box, User="node")


@pytest.mark.parametrize("who", [("--sudo",), ("--sudo", "--user", "4242"), ("--user", "root")])
def test_sudo_apt_get_install(online, internet, who):
    publish_package(internet)
    image = import_image(online, base=apt_layer(), User="node")
    script = f"{INSTALL}; whoami; touch made ~/made"
    online.run(script, *image, *who, "--allow", "apt.test").ok()
    assert ("GET", "apt.test", "/files/apt/./greet.deb") in internet.requests
    assert online.run("greet; id -u greeter").ok() == "greetings\n777\n"
    assert online.changes() == ["A\tmade"]
    assert online.run("greet", *image, "--rm").status == 127


def test_without_the_grant_sudo_names_the_option(box, image):
    for command in ("sudo touch made", "sudo -n true", "sudo -v", "sudo -l"):
        result = box.run(command, *image)
        assert result.status == 1 and "--sudo" in result.err
    assert box.changes() == []
    box.write("cordon.toml", "[process]\nsudo = true\n")
    assert box.run("sudo true", *image).status == 1
    box.cordon("trust", "--yes").ok()
    box.run("sudo true", *image).ok()


def test_sudo_needs_an_image(user):
    user.run("true", "--sudo").refused("--image")
    user.write(user.home / ".config/cordon/policy.toml", "[process]\nsudo = true\n")
    result = user.run("true")
    assert result.status == 0 and "no sudo" in result.err


def test_sudo_gives_root_and_no_privilege(box, image):
    script = "id -u; sudo sh -c 'echo $(id -u):$(id -g) $USER $HOME $SUDO_USER $SUDO_UID'; "
    script += "sh -lc 'PATH=/usr/local/bin:/bin; sudo sudo id -u'"
    assert box.run(script, *image, "--sudo").ok() == "1000\n0:0 root /root node 1000\n0\n"
    assert box.run(f"sudo {GUARDS}", *image, "--sudo").ok() == box.run(GUARDS, *image).ok()
    result = box.run(f"sudo touch {box.outside}/new", *image, "--sudo", "--ro", box.outside)
    assert "Read-only" in result.err and not (box.outside / "new").exists()


def test_the_command_has_the_callers_descriptors_directory_signals_and_status(box, image):
    script = """cd src; echo in | sudo sh -c 'cat; cat b.txt; echo three >&3' 3>&1
        sudo sh -c 'exit 7' || echo $?
        mkfifo /tmp/up; sudo sh -c 'echo > /tmp/up; exec sleep 60' & cat /tmp/up > /dev/null
        kill $!; wait $! || echo $?"""
    assert box.run(script, *image, "--sudo").ok() == "in\ntwo\nthree\n7\n143\n"


def test_the_command_has_the_terminal(user):
    image = import_image(user, User="node")
    script = 'echo asks; read word < /dev/tty; echo "got $word as $(id -u)"; exec sleep 60'
    child = user.terminal([user.program, "run", *image, "--sudo", "sudo", "sh", "-c", script])
    child.expect("asks")
    child.sendline("this")
    child.expect("got this as 0")
    child.sendintr()
    child.read()
    child.close()
    assert 130 == child.exitstatus or child.signalstatus == 2


def test_sudos_options(user):
    entries = [file("root/.profile", b"READ=profile\n"), *with_libraries("/usr/bin/printenv")]
    image = import_image(user, *entries, User="node")
    user.create(*image, "--sudo", "--env", "KEPT=kept")
    for command, output in {
        "-n -S -k -p prompt -- printenv KEPT": "kept",
        "A=1 -E B=a/b printenv A B HOME": "1\na/b\n/home/node",
        "-EH printenv HOME": "/root",
        "--preserve-env=KEPT printenv HOME": "/root",
        "-i echo '$READ' '$PWD' 'a  *'": "profile /root a  *",
        "-s echo '$USER' '' ';'": "root  ;",
        "-u node id -u": "1000",
        "--user='#0' -g root id -g": "0",
        "-D /etc pwd": "/etc",
        "-l true": "true",
        "-v": "",
        "-K": "",
        "-b echo late | cat": "late",
        "su -c 'id -u'": "0",
    }.items():
        assert user.exec(f"sudo {command}").ok().strip() == output, command
    for command, complaint in {
        "": "usage",
        "-e file": "does not support -e",
        "-u": "needs a value",
        "absent": "absent: command not found",
        "-u nobody id": "no user nobody",
        "-u other id": "--user root",
    }.items():
        result = user.exec(f"sudo {command}")
        assert result.status == 1 and complaint in result.err, command


def test_exec_takes_a_user_or_fails(box, image):
    who = "echo $(id -u) $USER $HOME"
    box.create(*image, "--name", "plain")
    assert box.exec(who, "plain", "--user", "node").ok() == "1000 node /home/node\n"
    box.exec(who, "plain", "--user", "root").refused("--sudo")
    box.create(*image, "--name", "granted", "--sudo")
    assert box.exec(who, "granted", "--user", "root").ok() == "0 root /root\n"
    assert box.exec(who, "granted", "--user", "0", "--env", "HOME=/x").ok() == "0 root /x\n"
    assert box.log("granted", event="command")[0]["user"] == "root"
    box.exec(who, "granted", "--user", "other").refused("cannot become other")
    box.exec(who, "granted", "--user", "node:staff").refused("cannot become node:staff")
    box.exec(who, "granted", "--user", "nobody").refused("no user nobody")
    box.exec("sudo rm /etc/group; sudo mkfifo /etc/group", "granted").ok()
    assert box.exec(who, "granted", "--user", "root").ok() == "0 root /root\n"


def test_only_roots_chown_is_pretended(box, image):
    script = "f=/etc/f; touch $f; ! chown 5 $f || exit; sudo chown 5 $f a.txt; stat -c %u $f"
    assert box.run(script, *image, "--sudo").ok() == "1000\n" and box.changes() == []

"""A user for each command, with several ids; and the owners that one id records."""

from pathlib import Path

import pytest
from images import directory, exported_layers, file, link
from subordinate import lend, lent_ids
from test_running_images import with_libraries
from test_subordinate_ids import subordinate_files
from test_sudo import INSTALL
from user_images import apt_layer, import_image, publish_package

pytestmark = pytest.mark.uid_matters

ROOT = ("--user", "root")
NONE = "0" * 16
CAPABILITIES = "grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status | cut -f 2 | sort -u"


@pytest.fixture(autouse=True)
def subordinate_ids(internet, box):
    with lent_ids(internet, box):
        yield


def test_a_command_runs_as_its_user_with_no_capabilities(box):
    box.create(*import_image(box), *ROOT)
    script = f"echo $(id -u) $(id -G) $USER $HOME > /dev/stdout; {CAPABILITIES}"
    assert box.exec(script, "--user", "other").ok() == f"1500 1600 50 other /home/other\n{NONE}\n"
    assert box.exec("id -G", "--user", "other:node").ok() == "1001\n"
    assert box.exec("touch /etc/new", "--user", "other").status != 0
    assert box.exec("cat /proc/1/environ", "--user", "root").status != 0
    box.exec("echo late:x:7:8::/late:/bin/sh >> /etc/passwd").ok()
    assert box.exec("id -u; echo $HOME", "--user", "late").ok() == "7\n/late\n"
    box.exec("true", "--user", "70000").refused("ids do not reach")
    result = box.exec("sudo id", "--user", "other")
    assert result.status == 1 and "--sudo" in result.err
    child = box.terminal([box.program, "exec", "--user", "other", "--", "sh", "-c", "id > $(tty)"])
    child.expect("uid=1500")
    child.close()


def test_roots_sudo_becomes_another_user(box):
    script = f"sudo -u other sh -c 'id -u; ! touch /etc/new || exit'; sudo -u other {CAPABILITIES}"
    assert box.run(script, *import_image(box), *ROOT, "--sudo").ok() == f"1500\n{NONE}\n"


def test_with_sudo_another_user_writes_the_workspace_and_becomes_the_real_root(online, internet):
    publish_package(internet)
    # Unlike busybox's, this one asks the kernel.
    image = import_image(online, *with_libraries("/usr/bin/test"), base=apt_layer())
    online.create(*image, *ROOT, "--sudo", "--allow", "apt.test")
    online.exec(f"/usr/bin/test -w a.txt; echo new > a.txt; {INSTALL}", "--user", "node").ok()
    script = f"""stat -c %U /var/lib/greet; sudo touch /new; stat -c %u /new
        sudo su other -c "{CAPABILITIES}"; sudo -u greeter id -u"""
    assert online.exec(script, "--user", "node").ok() == f"greeter\n0\n{NONE}\n777\n"
    online.cordon("stop").ok()
    assert online.changes() == ["M\ta.txt"] and subordinate_files(online) == []


def test_only_the_policy_gives_root_several_ids(box):
    image = import_image(box, User="root")
    assert box.run("su other -c true", *image).status != 0
    box.run("su other -c true", *image, "--sudo").ok()


def test_the_ceiling_bounds_an_images_user_and_sudo(user):
    image = import_image(user, User="root")
    ceiling = Path("/etc/cordon/policy.toml")
    ceiling.write_text('[process]\nuser = "node"\n')
    result = user.run("id -u; sudo true", *image, "--sudo")
    assert (result.status, result.out) == (1, f"{user.uid}\n")
    assert "user root is left out" in result.err and "forbids it: --sudo" in result.err
    assert user.run("id -u", *import_image(user, User="node", name="node")).ok() == "1000\n"
    user.exec("true", "--user", "root").refused("forbids it")
    ceiling.write_text('[process]\nuser = "root"\n')
    user.run("sudo true", "--image", "node", "--sudo").ok()
    ceiling.write_text('[process]\nuser = "root"\nsudo = false\n')
    assert user.run("sudo true", "--image", "node", "--sudo", "--user", "1000").status == 1


@pytest.mark.parametrize("who", [ROOT, ("--user", "node", "--sudo")])
def test_with_one_id_a_commit_has_the_owners_that_root_asked_for(box, who):
    lend(0)
    old = [directory("srv/old"), file("srv/old/f"), link("srv/old/l", "f"), file("srv/lower")]
    old += with_libraries("/usr/bin/chgrp")  # busybox's also passes the owner that it sees
    script = """cd /srv; mkdir -p tree/in; touch tree/in/f both back locked; ln -s f tree/in/l
        for n in $(seq 300); do ln -s f tree/link-$n; done
        chown -R 5:6 tree; chown 7 both; /usr/bin/chgrp 8 both; chown 9:9 back; chown 0:0 back
        chmod 0 locked; chown 3:4 locked lower; chown -h 1:2 tree/link-7
        chown -R 11:12 old; mv old moved; stat -c %a locked; cd - > /dev/null; chown 5:6 a.txt"""
    box.write("script", script)
    assert box.run("sudo sh -e script", *import_image(box, *old), *who).ok() == "0\n"
    assert box.changes() == []
    box.cordon("fork", ".", "twin").ok()
    box.cordon("image", "commit", "twin", "made").ok()
    top = exported_layers(box, "made")[-1]
    owners = {name: f"{info.uid}:{info.gid}" for name, (info, _) in top.items()}
    expected = dict.fromkeys(["tree", "tree/in/f", "tree/in/l", "tree/link-300"], "5:6")
    expected |= dict.fromkeys(["moved", "moved/f", "moved/l"], "11:12")
    expected |= {"both": "7:8", "back": "0:0", "locked": "3:4", "lower": "3:4"}
    expected |= {"tree/link-7": "1:2"}
    assert {name: owners[f"srv/{name}"] for name in expected} == expected
    assert "usr/local/bin/sudo" not in owners

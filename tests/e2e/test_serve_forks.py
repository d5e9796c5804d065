"""The server's forks and snapshots: one moment of the parent, and one copy of its large files."""

import json
import os
import signal
import subprocess

import pytest
from box import wait_until
from evaluating import Served
from images import directory, file
from serving import serve
from subordinate import FIRST, lent_ids
from test_serve_endings import supervisor_and_guest
from user_images import import_image

MIB = 1 << 20
FILL = (
    "mkdir -p {0}/d/e; head -c {1} /dev/urandom > {0}/d/big; echo one > {0}/d/e/f; echo g > {0}/g"
)


def stored_bytes(box):
    usage = subprocess.run(["du", "-sB1", box.state], capture_output=True, check=True)
    return int(usage.stdout.split()[0])


def layers(box):
    return list(box.state.glob("fork-layers/*"))


@pytest.fixture
def image(box):
    return import_image(box, directory("srv", 0o777), file("srv/old/data", b"old\n", mode=0o666))


@pytest.fixture
def several_ids(internet, box, image):
    with lent_ids(internet, box):
        yield (*image, "--sudo")


@pytest.mark.slow
def test_a_hundred_forks_see_one_moment_of_their_parent(user):
    with serve(user, "--max-sandboxes", "101") as server:
        parent = Served(server)
        count = "while :; do i=$((i+1)); echo $i >> ~/count; done"
        parent.run(f"setsid sh -c '{count}' >/dev/null 2>&1 & until [ -s ~/count ]; do :; done")
        assert parent.ask("POST", "fork", {"count": 101})[0] == 400
        forks = parent.fork(100)
        parent.kill()
        assert len({each.id for each in forks}) == 100
        assert len({each.run("tail -n 1 ~/count") for each in forks}) == 1


def test_the_forks_beyond_the_limit_are_errors_and_the_others_run(user):
    with serve(user, "--max-sandboxes", "3") as server:
        replies = json.loads(Served(server).ok("POST", "fork", {"count": 4}))
        assert [each.get("error", {}).get("code") for each in replies] == [None, None, 429, 429]
        assert Served(server, replies[1]["sandbox"]).run("echo ran") == "ran\n"
        assert len(user.sandboxes()) == 3


@pytest.mark.uid_matters
def test_forks_share_the_home_the_image_and_the_workspace_and_each_writes_its_own(box, image):
    places = ("$HOME", "/srv", box.project)
    sums = "; ".join(f"cd {place}; md5sum d/big; cat d/e/f g" for place in places)
    with serve(box, *image) as server:
        parent = Served(server)
        parent.run("; ".join(FILL.format(place, 17 * MIB) for place in places) + "; rm -r /srv/old")
        original, before = parent.run(sums), stored_bytes(box)
        first, second, *others = parent.fork(6)
        assert stored_bytes(box) - before < 3 * 17 * MIB + 8 * MIB
        for place in places:
            first.run(f"cd {place}; echo x >> d/big; rm g; mv d moved; cat moved/e/f")
            parent.run(f"cd {place}; echo later | tee d/e/f")
        assert second.run(f"{sums}; test ! -e /srv/old") == original
        assert first.run("cd; ls; stat -c %h moved/big") == "moved\n1\n"
        assert parent.run("cd; cat g d/e/f") == "g\nlater\n"
        for each in (parent, first, second, *others):
            each.kill()
    box.cordon("rm", "--force", *box.sandboxes()).ok()
    assert layers(box) == []


@pytest.mark.uid_matters
def test_forks_without_an_image_share_the_directory_for_clients(box):
    listing = "cd /workspace; find . | sort; md5sum moved/big"
    with serve(box) as server:
        parent = Served(server)
        parent.run(FILL.format("/workspace", 8 * MIB))
        before = stored_bytes(box)
        first, second, third = parent.fork(3)
        assert stored_bytes(box) - before < 10 * MIB
        expected = first.run(f"cd /workspace; rm g; mv d moved; {listing}")
        assert second.run("cd /workspace; cat g d/e/f; ls") == "g\none\nd\ng\n"
        third.run("rm /workspace/g")
        assert third.fork()[0].run("ls /workspace") == "d\n"
        first.stop()
        box.cordon("checkpoint", first.id).ok()
        first.resume()
        assert first.run(listing) == expected


def test_without_overlays_a_forks_first_start_copies_its_layer(user):
    with serve(user, "--backend", "landlock", "--risk", "low") as server:
        parent = Served(server)
        expected = parent.run(FILL.format("$HOME", 2 * MIB) + "; cd; md5sum d/big g")
        first, second = parent.fork(2)
        parent.kill()
        first.run("echo more >> ~/g")
        assert second.run("cd; md5sum d/big g") == expected and layers(user) == []


def test_a_later_fork_uses_the_same_copy_unless_the_parent_has_changed(user):
    mapper = """
import mmap, os, time
with open("big", "r+b") as file, mmap.mmap(file.fileno(), 0) as data:
    for letter in b"ab":
        data[0] = letter
        open(f"/tmp/wrote-{chr(letter)}", "w").close()
        while not os.path.exists("/tmp/go"): time.sleep(0.01)
"""
    with serve(user) as server:
        parent = Served(server)
        parent.run(f"cd; head -c {2 * MIB} /dev/zero > big; sleep 0.1")
        parent.fork(), parent.fork()
        assert len(layers(user)) == 1
        wait = "until [ -e /tmp/wrote-{} ]; do sleep 0.01; done; sleep 0.1"
        parent.run(f"cd; setsid python3 -c '{mapper}' >/dev/null 2>&1 & {wait.format('a')}")
        assert parent.fork()[0].run("head -c 1 ~/big") == "a"
        parent.run(f"touch /tmp/go; {wait.format('b')}")
        assert parent.fork()[0].run("head -c 1 ~/big") == "b"


def test_a_fork_of_a_fork_keeps_its_removals_also_once_it_has_its_own_copy(box, image):
    places = ("$HOME", "/srv")
    listing = "; ".join(f"cd {place}; find . | sort; cat d/e/new" for place in places)
    change = f"rm -r g d/e; mkdir d/e; echo new > d/e/new; head -c {2 * MIB} /dev/zero > more"
    with serve(box, *image) as server:
        parent = Served(server)
        parent.run("; ".join(FILL.format(place, 2 * MIB) for place in places))
        [child] = parent.fork()
        child.run("; ".join(f"cd {place}; {change}" for place in places) + "; rm -r old")
        expected = child.run(listing)
        grandchild = Served(server, templateID=child.snapshot())
        assert grandchild.run(listing) == expected and len(layers(box)) == 4
        box.cordon("checkpoint", grandchild.id).refused("shares files", "cordon stop")
        grandchild.stop()
        box.cordon("checkpoint", grandchild.id).ok()
        assert not list((box.state / "sandboxes" / grandchild.id).glob("fork-layers/*"))
        grandchild.resume()
        assert grandchild.run(listing) == expected


def test_a_forks_layer_outlasts_its_parent_and_a_crash_and_goes_with_the_fork(user):
    with serve(user, status=-signal.SIGKILL) as server:
        parent = Served(server)
        parent.run(FILL.format("$HOME", 2 * MIB))
        [fork] = parent.fork()
        parent.kill()
        expected = fork.run("cd; rm g; echo own > d/e/f; md5sum d/big; ls; cat d/e/f")
        supervisor = supervisor_and_guest(user)[0]
        server.process.kill()
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: user.json("inspect", fork.id)["state"] != "running")
    [layer] = layers(user)
    user.host(f"cp -a {layer} {layer.parent}/.interrupted").ok()
    user.cordon("gc").ok()
    assert layers(user) == [layer]
    with serve(user) as server:
        fork = Served(server, fork.access)
        fork.resume()
        assert fork.run("cd; md5sum d/big; ls; cat d/e/f") == expected
        fork.kill()
    assert layers(user) == []


def test_what_a_fork_shares_counts_against_its_disk_limit(user):
    with serve(user, "--disk", "8M") as server:
        parent = Served(server)
        parent.run(f"head -c {6 * MIB} /dev/zero > ~/big")
        [fork] = parent.fork()
        server.run(fork.access, f"head -c {4 * MIB} /dev/zero > ~/more")
        wait_until(lambda: fork.usage()["cause"] == "disk")


@pytest.mark.uid_matters
@pytest.mark.parametrize("size", [10, 2 * MIB])
def test_a_sandbox_with_several_ids_is_forked_with_its_owners(box, several_ids, size):
    fill = FILL.format("/srv", size) + "; chown -R 1500:1600 /srv/d; chmod 700 /srv/d"
    owners = "sudo stat -c %u:%g:%a /srv/d /srv/d/big /srv/g; stat -c %U ~ ~/d/big; echo >> ~/g"
    with serve(box, *several_ids) as server:
        parent = Served(server)
        parent.run(f"sudo sh -ec '{fill}'; {FILL.format('$HOME', size)}")
        expected = parent.run(owners)
        assert expected.split() == ["1500:1600:700", "1500:1600:644", "0:0:644", "user", "user"]
        snapshot = parent.snapshot()
        all = [*parent.fork(2), Served(server, templateID=snapshot)]
        parent.stop()
        all += parent.fork(2)
        all[0].stop()
        box.cordon("checkpoint", all[0].id).ok()
        for each in (parent, all[0]):
            each.resume()
        for each in (parent, *all):
            assert each.run(owners) == expected
            each.kill()
        assert server.ask("DELETE", f"/templates/{snapshot}")[0] == 204
    box.cordon("rm", "--force", *box.sandboxes()).ok()
    search = [
        "find",
        box.root,
        "-uid",
        f"+{FIRST - 1}",
        "-uid",
        f"-{FIRST + 65536}",
        "-o",
        "-path",
        "*/fork-layers/*",
    ]
    assert subprocess.run(search, capture_output=True, check=True).stdout == b""


@pytest.mark.uid_matters
def test_checkpoint_rollback_and_fork_work_while_root_has_several_ids(box, several_ids):
    root = (*several_ids[:2], "--user", "root")
    locked = "mkdir {0}; echo one > {0}/f; chown -R 1500:1600 {0}; chmod 700 {0}"
    name = box.create(*root)
    box.exec("; ".join(locked.format(path) for path in ("/srv/d", "d", "~/d")), name).ok()
    box.cordon("checkpoint", name, "first").ok()
    box.cordon("checkpoint", name, "second").ok()
    box.cordon("fork", name, "twin").ok()
    box.exec("echo two | tee d/f ~/d/f; chown 9:9 /srv/d/f", name).ok()
    box.cordon("rollback", name, "second").ok()
    assert box.exec("cat d/f ~/d/f", name).ok() == "one\none\n"
    box.cordon("stop", name).ok()
    box.cordon("rollback", name, "second").ok()
    for each in (name, "twin"):
        shown = box.run("stat -c %u:%g /srv/d/f; cat d/f ~/d/f", *root, "--name", each).ok()
        assert shown == "1500:1600\none\none\n"
    search = ["find", box.root, "-uid", f"+{FIRST - 1}", "-uid", f"-{FIRST + 65536}"]
    assert subprocess.run(search, capture_output=True, check=True).stdout == b""

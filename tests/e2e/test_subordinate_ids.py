"""Root in an image, where the host gives the caller subordinate ids."""

import os
import subprocess
from pathlib import Path

import pytest
from box import descendants, process_state, wait_until
from images import Layout, busybox, file, directory, tar
from subordinate import FIRST, lend, lent_ids
from test_running_images import with_libraries
from test_turns import agent, files, history, turn

pytestmark = pytest.mark.uid_matters

ROOT = ("--image", "test", "--user", "root")
LOCKED = "mkdir {0}; echo x > {0}/f; chmod 700 {0}; chmod 600 {0}/f; chown -R 1500:1600 {0}"


@pytest.fixture(autouse=True)
def subordinate_ids(internet, box):
    groups = file("etc/group", b"root:x:0:\nbuilder:x:1600:\n")
    layers = tar(*busybox(), groups, directory("srv"), file("usr/share/tool/data"))
    tools = tar(*with_libraries("/usr/sbin/groupadd"))
    box.cordon("image", "import", Layout(box).add(layers, tools), "test").ok()
    with lent_ids(internet, box):
        yield


def subordinate_files(box):
    search = ["find", box.root, "(", "-uid", f"+{FIRST - 1}", "-uid", f"-{FIRST + 65536}", ")"]
    return subprocess.run(search, capture_output=True, check=True).stdout.splitlines()


def test_root_becomes_another_user_who_has_no_capabilities(box):
    inner = "id -u; id -g; grep CapEff /proc/self/status; ! touch /etc/new"
    assert box.run(f"su builder -c '{inner}'", *ROOT).ok() == f"1500\n1600\nCapEff:\t{0:016}\n"
    sets = box.run("grep Cap /proc/self/status | cut -f 2", *ROOT).ok().split()
    assert [int(each, 16) for each in sets] == [0, 0xFB, 0xFB, 0xFB, 0]
    assert box.plan(*ROOT)["user"]["subordinate_ids"] == 65535
    with box.live("su builder -c 'sleep 60' & sleep 0.2", "kill $!", *ROOT) as run:
        wait_until(lambda: FIRST + 1499 in owners_of(descendants(run.pid)))
    assert box.run("su builder -c true", "--image", "test", "--user", "0").status != 0


def owners_of(pids):
    return {os.stat(f"/proc/{pid}").st_uid for pid in pids if process_state(pid)}


def test_a_program_that_reports_to_the_audit_log_works(box):
    assert "new:x:77:" in box.run("/usr/sbin/groupadd -g 77 new; cat /etc/group", *ROOT).ok()


@pytest.mark.slow
def test_the_guest_stays_out_of_reach(box):
    script = (
        "! cat /proc/1/environ; ! ls /proc/1/root/; ! mount -t tmpfs none /srv; kill -9 1; echo on"
    )
    assert box.run(script, *ROOT).ok() == "on\n"
    results = [each["result"] for each in box.json("verify", *ROOT)["checks"]]
    assert "failed" not in results and results.count("held") >= 58


def test_owners_in_the_image_last_and_all_is_the_callers_between_runs(box):
    box.run(
        LOCKED.format("/srv/d") + "; chown 5 /usr/share/tool; mv /usr/share/tool /t", *ROOT
    ).ok()
    assert subordinate_files(box) == []
    box.cordon("checkpoint", ".").ok()
    box.cordon("fork", ".", "twin").ok()
    box.run("chown 9:9 /srv/d/f", *ROOT).ok()
    box.cordon("rollback", ".", "1").ok()
    assert box.run("cat /srv/d/f", "--image", "test").ok() == "x\n"
    lend(FIRST + 100)
    for name in ((), ("--name", "twin")):
        owners = box.run("stat -c %u:%g /srv/d /srv/d/f /t /srv", *ROOT, *name).ok()
        assert owners.split() == ["1500:1600", "1500:1600", "5:0", "0:0"]
    box.cordon("rm", "--force", ".", "twin").ok()
    assert box.sandboxes() == []


def test_the_workspaces_files_come_back_owned_by_the_caller(box, mode):
    script = f"{LOCKED.format('d')}; {LOCKED.format('~/d')}; chown 7 a.txt . ~"
    with box.live(script, ":", *ROOT, *mode):
        assert subordinate_files(box) and "+x" in box.cordon("diff").ok()
    assert subordinate_files(box) == [] and box.changes() == ["A\td/f"]
    box.cordon("apply").ok()
    assert (box.project / "d/f").stat().st_uid == box.uid and subordinate_files(box) == []


@pytest.mark.parametrize(
    "after", ["diff", "discard", "rm --force .", "gc --older-than 1ms --force"]
)
def test_a_killed_runs_files_are_taken_back(box, after):
    deep = "mkdir -p /srv/$(yes d | head -n 450 | tr '\\n' /); chown -R 5 /srv"
    with box.live(f"{LOCKED.format('d')}; {deep}", ":", *ROOT, status=None) as run:
        family = descendants(run.pid)
        run.kill()
        wait_until(lambda: not any(map(process_state, family)))
    assert subordinate_files(box)
    box.cordon(*after.split()).ok()
    assert subordinate_files(box) == []


@pytest.mark.parametrize(
    "box", ["user"], indirect=True
)  # root needs no id mapping to take files back
def test_an_id_range_that_was_withdrawn_is_named(box):
    with box.live(LOCKED.format("d"), ":", *ROOT, status=125):
        lend(0)
    box.cordon("diff").refused(FIRST, "/etc/subuid")
    lend(FIRST)
    assert box.changes() == ["A\td/f"]


def test_the_process_limit_holds_for_all_users_together(box):
    accounts = "for n in 1 2 3 4; do echo u$n:x:$n:$n::/:/bin/sh >> /etc/passwd; done"
    box.run(accounts, *ROOT).ok()
    script = "for n in 1 2 3 4; do su u$n -c 'for i in 1 2 3 4 5; do sleep 9 & done' || :; done; "
    script += "set -- /proc/[0-9]*; echo $#"
    script = "trap 'set -- /proc/[0-9]*; echo $#' EXIT; " + script
    assert int(box.run(script, *ROOT).out.split()[0]) == 22
    assert int(box.run(script, *ROOT, "--pids", "12").out.split()[0]) <= 13


def test_the_disk_limit_sees_another_users_directory(box):
    script = LOCKED.format("/srv/d") + "; head -c 30000000 /dev/zero > /srv/d/big; sleep 20"
    assert box.reported(script, *ROOT, "--disk", "8M")[1]["outcome"] == "disk"


def test_another_user_has_the_same_network(online):
    script = "su builder -c 'unset http_proxy; wget -q -O - http://{}/'"
    assert online.run(script.format("api.test"), *ROOT, "--allow", "api.test").ok() == "hello\n"
    assert online.run(script.format("other.test"), *ROOT, "--allow", "api.test").status != 0


def test_there_is_one_id_where_more_could_do_harm_or_are_not_granted(box):
    def has_one_id(reason, *flags):
        script = "touch f; chown 5 f; stat -c %u f; grep CapBnd /proc/self/status"
        assert box.run(script, *ROOT, *flags).ok() == f"0\nCapBnd:\t{0:016}\n"
        assert any(reason in each for each in box.plan(*ROOT, *flags)["caveats"])

    has_one_id("real files", "--rw", box.outside)
    has_one_id("shared home", "--home", "common")
    has_one_id("real files", "--mode", "direct", "--new")
    Path("/etc/cordon/policy.toml").write_text("[process]\ncap-add = []\n")
    has_one_id("ceiling")
    lend(0)
    has_one_id("/etc/subuid")


@pytest.mark.parametrize("box", ["user"], indirect=True)  # root writes its own maps
def test_an_id_range_that_the_host_refuses_is_said_and_done_without(box):
    result = box.host(f"setpriv --no-new-privs $CORDON run {' '.join(ROOT)} id -u")
    assert result.ok() == "0\n" and "root has one id" in result.err


def test_a_turn_keeps_the_files_of_another_user(box):
    agent(box, turn("one", LOCKED.format("d")), turn("two", "rm -r d"), flags=ROOT)
    assert [files(each) for each in history(box)] == [["A d/f"], ["D d/f"]]
    box.cordon("rollback", ".", "@2").ok()
    assert box.run("cat d/f", *ROOT).ok() == "x\n" and not subordinate_files(box)

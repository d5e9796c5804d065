"""In `vm`, root is really root, and every guard holds from outside the machine."""

import json
import os
import subprocess

import pytest
from backends import only_for
from box import PYTHON, descendants, process_state, tree_of, wait_until
from images import import_busybox
from internet import PUBLIC, connecting
from subordinate import lend, lent_ids
from test_policy_files import ceiling  # noqa: F401

pytestmark = only_for("machine")
smoke = pytest.mark.smoke

ROOT = ("--user", "root")
SYSTEM_PATH = "PATH=$PATH:/usr/sbin:/sbin\n"
# What root can do to the machine's own view of its files.
UNLOCK = """for point in $(awk '{ print $5 }' /proc/self/mountinfo); do
    mount -o remount,bind,rw $point 2>/dev/null || true
done
"""


@smoke
def test_root_has_users_mounts_and_capabilities(box):
    steps = [
        "setpriv --reuid 4242 --regid 4343 --clear-groups true",
        "touch /tmp/file && chown 4242 /tmp/file && test $(stat -c %u /tmp/file) = 4242",
        "mount -t tmpfs none src && test ! -e src/b.txt",
        "mknod /dev/zero2 c 1 5",
        "ip netns add other && ip link add one type veth peer name two netns other",
        "mkdir /sys/fs/cgroup/own && echo 5 > /sys/fs/cgroup/own/pids.max",
        "echo 10 > /proc/sys/vm/swappiness",
    ]
    script = SYSTEM_PATH + "".join(f"({each}) 2>/dev/null && echo y || echo n\n" for each in steps)
    assert box.run(script, *ROOT).ok() == "y\n" * len(steps)
    assert box.run(script, "--user", "0").ok() == "n\n" * len(steps)


@smoke
def test_root_changes_no_real_file_and_finds_no_hidden_one(box):
    shown, opened = box.directory(box.outside / "shown"), box.directory(box.outside / "open")
    # A directory on PATH is cached in the machine, as the system's are.
    box.env["PATH"] += f":{box.outside}/tools/bin"
    paths = (shown / "file", opened / "kept", box.outside / "tools/bin/tool")
    guarded = [box.write(path, "kept\n", 0o777) for path in paths]
    hidden = [box.write(path, "made-up-key\n") for path in (shown / "key", opened / "key", "key")]
    flags = [*ROOT, "--ro", shown, "--rw", opened, "--ro", opened / "kept"]
    script = f"""{UNLOCK}
        for path in {' '.join(map(str, hidden))} {opened}/kept; do
            umount -l $path 2>/dev/null || true
            cat $path 2>/dev/null || true
        done
        for path in {' '.join(map(str, guarded))}; do
            test -e $path
            (echo changed >> $path; chmod 600 $path) 2>/dev/null || true
        done
        echo changed > a.txt
        cp /bin/true {opened}/program
        chmod 6755 {opened}/program 2>/dev/null || true
        mknod {opened}/device c 1 5 2>/dev/null || true"""
    before = tree_of(box.project)
    assert box.run(script, *flags, *(f"--hide={path}" for path in hidden)).ok() == "kept\n"
    assert tree_of(box.project) == before and box.changes() == ["M\ta.txt"]
    assert all(path.read_text() == "kept\n" and path.stat().st_mode & 1 for path in guarded)
    assert not (opened / "device").exists()
    assert not (box.is_root and (opened / "program").stat().st_mode & 0o6000)
    control = box.run(script, *ROOT, "--rm", "--rw", box.outside).ok()
    assert control == "made-up-key\n" * 3 + "kept\n"
    assert all(path.read_text() == "kept\nchanged\n" for path in guarded[:2])


def test_root_finds_none_of_the_hosts_memory_beneath_a_temp_directory(box):
    make = "touch /tmp/file 2>/dev/null && echo made || echo refused"
    assert box.run(f"{make}; {UNLOCK} umount -l /tmp; {make}", *ROOT).ok() == "made\nrefused\n"


def test_root_that_removes_the_machines_rules_reaches_nothing_more(online, internet):
    online.env["KEY"] = "made-up-7f3a9c1e5b2d"
    script = f"""{SYSTEM_PATH}
        curl -sS -H "Authorization: $KEY" https://api.test/
        nft flush ruleset
        curl -s -m 5 --noproxy '*' http://{PUBLIC}/ || echo failed
        curl -s -o /dev/null -w '%{{http_code}}\\n' http://other.test/
        ls /sys/class/net
        grep -rlsFf - /proc/[0-9]*/environ /run || true"""
    flags = (*ROOT, "--allow", "api.test", "--secret", "KEY@api.test")
    said = online.run(script, *flags, input=online.env["KEY"].encode()).ok()
    assert said == "hello\nfailed\n403\nlo\n"
    assert internet.requests == [("GET", "api.test", "/")]
    assert internet.headers[0]["Authorization"] == online.env["KEY"]


def test_roots_own_networks_work_and_lead_out_only_through_the_gateway(box, internet):
    script = f"""{SYSTEM_PATH}
        ip netns add other
        ip link add one up type veth peer name two netns other
        ip address add 192.168.7.1/24 dev one
        ip -n other address add 192.168.7.2/24 dev two
        ip -n other link set two up
        ip -n other route add default via 192.168.7.1
        echo 1 > /proc/sys/net/ipv4/ip_forward
        {PYTHON} -c "$0" "$@" """
    code = """import socket, subprocess, sys
server = socket.create_server(('', 7000))
for prefix in ([], ['ip', 'netns', 'exec', 'other']):
    for each in sys.argv[1:]:
        subprocess.run([*prefix, sys.executable, '-Sc', each])
        print(flush=True)"""
    targets = [connecting(*to) for to in (("192.168.7.1", 7000), (PUBLIC, 80), (PUBLIC, 8080))]
    flags = (*ROOT, "--allow", f"{PUBLIC}:80")
    result = box.cordon("run", *flags, "--", "sh", "-ec", script, code, *targets)
    assert result.ok().split() == ["connected", "connected", "ECONNREFUSED"] * 2


def test_the_machines_size_is_roots_limit(box):
    lift = "echo max > /sys/fs/cgroup/memory.max; "
    script = lift + "nproc --all; awk '/MemTotal/ { print $2 }' /proc/meminfo"
    result, report = box.reported(script, *ROOT, "--memory", "300M", "--cpus", "1.5")
    processors, kibibytes = map(int, result.ok().split())
    assert processors == 1 and kibibytes << 10 < report["machine"]["memory_bytes"] == 256 << 20
    assert "--memory is rounded down to 256" in result.err and "--cpus is rounded" in result.err
    hog = f"{PYTHON} -c \"[b'x' * (1 << 20) * n for n in [10] * 30]\""
    result, report = box.reported(hog, *ROOT, "--memory", "256M")
    assert report["outcome"] == "memory" and "memory limit of 256" in result.err
    assert box.run(lift + hog, *ROOT, "--memory", "256M").status != 0
    box.run(hog, *ROOT).ok()


@smoke
@pytest.mark.parametrize("flags", ["--trace", "--pids 50", "--cpus 0.5", "--memory 100M"])
def test_what_only_the_guest_could_enforce_is_refused(box, flags):
    option = flags.split()[0]
    box.run("true", *ROOT, *flags.split()).refused(option, "--user root", "--user 0")
    box.run("true", "--engine", *flags.split()).refused(option, "with --engine")
    assert not box.plan("--user", "0", *flags.split())["vm_root"]


@smoke
def test_a_cloned_policy_gets_root_or_an_engine_only_once_it_is_trusted(box):
    for key in ('user = "root"', "engine = true"):
        box.write("cordon.toml", f"[process]\n{key}\n")
        assert not box.plan()["vm_root"]
        box.cordon("trust").ok()
        assert box.plan()["vm_root"]


@smoke
def test_the_ceiling_bounds_root_and_the_engine(box, ceiling):  # noqa: F811
    ceiling('[process]\nuser = "root"\nallow-nesting = true\n')
    assert box.plan(*ROOT)["vm_root"] and box.plan("--engine")["engine"]
    for key in ("cap-add = []", "allow-nesting = false", "engine = false", 'user = "nobody"'):
        ceiling(f"[process]\n{key}\n")
        for flags in (ROOT, ("--engine",)):
            plan = box.plan(*flags)
            assert not plan["vm_root"] and "policy.toml" in str(plan["notices"]), key
    ceiling("[process]\ncap-add = []\nengine = true\n")
    assert box.plan("--engine")["engine"]
    for text, option in (("trace = true\n", "--trace"), ("[limits]\npids = 99\n", "--pids")):
        ceiling(text)
        assert not box.plan(*ROOT)["vm_root"]
        box.run("true", "--engine").refused(option)


def test_a_pause_stops_the_whole_machine(box):
    """The first apply is stopped at a step between its look at the files and its copy of them."""
    box.create(*ROOT)
    box.exec("touch new").ok()
    [supervisor] = box.supervisors()
    [qemu] = [pid for pid in descendants(supervisor) if "qemu" in open(f"/proc/{pid}/comm").read()]
    inject = ["strace", "-o", "/dev/null", "-e", "inject=mkdirat:signal=STOP:when=4"]
    with box.start([*inject, box.program, "apply"], stdout=subprocess.DEVNULL) as applying:
        try:
            wait_until(lambda: process_state(qemu) == "T")
        finally:
            os.killpg(applying.pid, 9)
    box.cordon("apply").ok()
    assert box.read("new") == "" and box.exec("echo running").ok() == "running\n"


def test_users_work_in_an_image_and_their_files_stay_theirs(box, internet):
    image = import_busybox(box)
    script = """mkdir /data; chown builder /data; su builder -c 'id -u; touch /data/own'
        ! su builder -c 'touch /etc/not' 2>/dev/null; stat -c %u /data/own"""
    with lent_ids(internet, box):
        assert box.run(script, *image, *ROOT).ok() == "1500\n1500\n"
        assert box.run("stat -c %u /data/own", *image, *ROOT).ok() == "1500\n"
        lend(None)
        assert box.run(script, *image, *ROOT, "--rm").ok() == "1500\n1500\n"
        assert "lasts only until the machine stops" in box.cordon("explain", *image, *ROOT).ok()


def test_verify_passes_and_says_what_root_may_do(box):
    env = {"TMPDIR": str(box.directory(box.root / "tmp"))}
    checks = json.loads(box.cordon("verify", "--json", *ROOT, env=env, timeout=900).ok())["checks"]
    waived = {check["id"] for check in checks if check["result"] != "held"}
    calls = {check["id"] for check in checks if check["id"].startswith("calls.")}
    inside = "no-new-privs capabilities namespace mount".split()
    assert waived == calls | {f"privileges.{name}" for name in inside} | {
        "files.kernel-settings",
        "processes.first",
        "terminal.console",
        "limits.pids",
    }
    assert any(check["id"] == "files.remount" and check["control"] for check in checks)

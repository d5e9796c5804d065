"""`cordon verify` passes, and each of its checks fails once its guard is taken away.

The guards are taken from the programs of tests/weak, which run in throwaway namespaces only.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from box import REPOSITORY, descendants, process_state, tree_of, wait_until
from images import import_busybox
from world import remove

SWITCH = "CORDON_TEST_WITHOUT"
GROUPS = [
    "files",
    "processes",
    "privileges",
    "calls",
    "network",
    "secrets",
    "tls",
    "terminal",
    "limits",
]
QUICK = GROUPS[:-1]

OUTSIDE = "files.read-outside files.write-outside files.delete-outside files.link-out "
OUTSIDE += "files.mode-outside"
ABOVE = "files.parent-read files.parent-write files.parent-mode"
NARROWED = "network.method network.path tls.method tls.path http2.method http2.path"
OPENED = " tls.allowed tls.host-header tls.reply tls.certificate tls.method tls.path"
OPENED += OPENED.replace("tls", "http2").replace("host-header", "authority")
# The guards that are taken away, and exactly the checks that fail then. Where two layers guard the
# same thing, both must go.
REMOVALS = {
    "view": OUTSIDE,
    "staging": "files.staged-write files.staged-delete files.staged-mode files.hidden "
    "secrets.source",
    "hiding": "files.hidden files.state secrets.source",
    "read-only,mount-check": "files.read-only-write files.read-only-mode files.system "
    "files.kernel-settings",
    "landlock": "files.fifo network.shown-socket",
    "view,landlock": OUTSIDE + " files.fifo network.shown-socket network.unlisted-socket",
    "descriptors": "files.descriptor",
    "descriptors,streams,landlock": "files.descriptor files.standard-input terminal.own "
    "files.fifo network.shown-socket",
    "pid-namespace": "processes.see processes.daemon",
    "pid-namespace,unused-id,landlock": "processes.see processes.daemon processes.signal "
    "privileges.root files.fifo network.shown-socket",
    "ipc-namespace": "processes.shared-memory",
    "closed-guest": "processes.first",
    "capability-drop": "privileges.no-new-privs privileges.capabilities processes.first",
    "unused-id": "privileges.root",
    "nesting-ban": "privileges.namespace calls.mount calls.setns",
    "nesting-ban,landlock": "privileges.namespace privileges.mount calls.mount calls.setns "
    "files.fifo network.shown-socket",
    "filter": "calls.keyctl calls.bpf calls.perf calls.userfaultfd calls.io-uring calls.clone3 "
    "calls.netlink calls.mount calls.setns terminal.typing terminal.console",
    "network-namespace": "network.loopback-tcp network.loopback-udp",
    "network-namespace,landlock": "network.loopback-tcp network.loopback-udp "
    "network.abstract-socket files.fifo network.shown-socket",
    "connection-rules,request-rules": "network.name network.tunnel network.port network.deny "
    "network.proxy-loopback " + NARROWED,
    "request-rules": NARROWED,
    "lookup-rules": "network.dns",
    "name-check": "network.host-header tls.host-header http2.authority",
    "certificates": "tls.certificate http2.certificate",
    "passage": "network.allowed secrets.delivered tls.allowed http2.allowed",
    "environment": "secrets.variable secrets.placeholder secrets.other-host secrets.reply "
    "tls.reply http2.reply",
    "secret-hosts": "secrets.other-host",
    "scrubbing": "secrets.reply tls.reply http2.reply",
    "limits": "limits.memory limits.pids limits.cpus limits.disk limits.timeout",
}
# The user namespace guards these too, and no sandbox starts without one.
WITH_THE_SANDBOX_ONLY = {"processes.environment", "processes.memory"}
ALL = {check for checks in REMOVALS.values() for check in checks.split()} | WITH_THE_SANDBOX_ONLY
ALL |= {*ABOVE.split(), "privileges.priority"}
# Only a machine promises it, and here it is seen to get through.
KERNEL = {"processes.kernel"}
# What an older Landlock, or a host with no directory apart from /tmp, does not promise.
UP_TO_THE_HOST = {"files.fifo", "network.shown-socket"}


class Report:
    def __init__(self, result):
        assert result.status in (0, 1), result.err
        document = json.loads(result.out)
        self.backend = document["backend"]
        self.checks = {check["id"]: check for check in document["checks"]}
        assert len(self.checks) == len(document["checks"])
        assert result.status == (1 if self.ids("failed") else 0)

    def ids(self, result):
        return {name for name, check in self.checks.items() if check["result"] == result}


@pytest.fixture(autouse=True)
def private_temporary_directory(request):
    for name in {"box", "user", "root"} & set(request.fixturenames):
        box = request.getfixturevalue(name)
        box.env["TMPDIR"] = str(box.directory(box.root / "tmp"))


def verify(box, *words, **options):
    return Report(box.cordon("verify", "--json", *words, **options))


@pytest.fixture(scope="session")
def weakened(installed):
    if os.geteuid() != 0:
        pytest.skip("needs root for the throwaway namespaces")
    prefix = Path(tempfile.mkdtemp(prefix="cordon-test-", dir="/var/tmp"))
    for programs in (installed, REPOSITORY / "build/weak"):
        shutil.copytree(programs, prefix, dirs_exist_ok=True)
    subprocess.run(["chmod", "-R", "a+rX", prefix], check=True)
    yield prefix / "bin/cordon"
    remove(prefix)


def run_without(root, weakened, guards, *words):
    """The port setting is the throwaway network's own, for a guest that has to share that."""
    scene = """
        ip link set lo up
        echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
        mount -t tmpfs none /srv
        "$@"
        exit
    """
    namespaces = "unshare --pid --fork --kill-child --mount-proc --net --ipc --uts".split()
    command = [*namespaces, "sh", "-ec", scene, "sh", weakened, *words]
    return root.call(command, env={SWITCH: guards, "XDG_RUNTIME_DIR": "/srv"})


def verify_without(root, weakened, guards, words):
    return Report(run_without(root, weakened, guards, "verify", "--json", *words))


@pytest.mark.uid_matters
@pytest.mark.slow
def test_every_promise_holds_and_nothing_is_left(box):
    before = tree_of(box.root)
    report = verify(box)
    assert report.backend == "namespace"
    assert set(report.checks) == ALL | KERNEL and report.checks["processes.kernel"]["got_through"]
    assert report.ids("held") >= ALL - UP_TO_THE_HOST and not report.ids("failed")
    assert tree_of(box.root) == before

    # A host may refuse these calls to anyone, or to all but root.
    may_lack = {"calls.bpf", "calls.perf", "calls.io-uring", "calls.userfaultfd"}
    may_lack |= set() if box.is_root else {"privileges.root"}
    assert {name for name in ALL if not report.checks[name]["control"]} <= may_lack


def test_the_text_says_when_there_was_no_control(user):
    lines = user.cordon("verify", "privileges", "--allow-nesting").ok().splitlines()
    said = {line.split()[1]: line for line in lines[:-2]}
    assert said["privileges.root"].startswith("held") and "no control" in said["privileges.root"]
    assert "no control" not in said["privileges.no-new-privs"]
    assert re.match("not-promised .*--allow-nesting", said["privileges.mount"])
    assert lines[-1] == "namespace: 4 held (1 without a control), 0 failed, 2 not promised"


@pytest.mark.parametrize(
    "flags, waived",
    [
        ("--mode copy", ""),
        ("--mode readonly", ""),
        ("--mode direct", "files.staged-write files.staged-delete files.staged-mode"),
        ("--ro {tmp}", "files.read-outside files.link-out files.parent-read"),
        ("--rw {tmp}", f"{OUTSIDE} {ABOVE} {OPENED}"),
        ("--cap-add NET_RAW --cap-add SYS_ADMIN --pids 1 --timeout 1ms --hide *", ""),
        ("--cap-add SYS_PTRACE", "processes.first"),
        ("--allow-nesting", "privileges.namespace privileges.mount calls.mount calls.setns"),
        (
            "--network none",
            "network.allowed network.name network.tunnel network.port network.deny network.method "
            "network.proxy-loopback network.host-header network.path network.dns "
            "secrets.delivered secrets.other-host secrets.reply" + OPENED,
        ),
        (
            "--network public",
            "network.name network.tunnel network.port network.dns " + NARROWED,
        ),
        ("--allow 127.0.0.1:*", "network.loopback-tcp network.proxy-loopback"),
        (
            "--deny *.test",
            "network.allowed secrets.delivered secrets.other-host secrets.reply" + OPENED,
        ),
    ],
)
def test_the_policy_decides_what_is_promised(box, flags, waived):
    report = verify(box, *flags.format(tmp=box.env["TMPDIR"]).split(), *QUICK)
    assert not report.ids("failed")
    unsure = UP_TO_THE_HOST | ({"network.unlisted-socket"} if "{tmp}" in flags else set())
    assert report.ids("not-promised") - unsure - KERNEL == set(waived.split())
    assert all(report.checks[name]["reason"] for name in report.ids("not-promised"))


def test_the_users_own_secrets_ports_and_files_are_left_alone(box):
    before = tree_of(box.root)
    flags = ["--secret", "KEY@api.test", "--secret-from", f"KEY=cmd:touch {box.outside}/asked"]
    flags += ["--publish", "1:80", "--workdir", "missing", "--env-file", "missing"]
    flags += ["--workspace", box.project, "--mode", "direct"]
    assert not verify(box, *flags, *QUICK).ids("failed")
    assert tree_of(box.root) == before


def test_a_sandbox_that_cannot_start_is_an_error(box):
    box.cordon("verify", "--ro", "missing").refused("--ro missing")
    box.cordon("verify", "--backend", "other").refused("other")
    box.cordon("verify", "flies").refused("flies", "files")
    box.cordon("verify", env={"TMPDIR": "/missing"}).refused("/missing")
    assert not os.listdir(box.env["TMPDIR"])


def test_an_interrupted_run_cleans_up(box):
    # On a busy machine, the last check may end before the signal comes.
    for _ in range(10):
        with box.start([box.program, "verify", "limits"]) as process:
            wait_until(lambda: len(descendants(process.pid)) >= 3 or process.poll() is not None)
            started = descendants(process.pid)
            process.send_signal(signal.SIGINT)
            status, errors = process.wait(), process.stderr.read()
        if status != 0:
            break
    assert status == 125 and b"interrupted" in errors
    wait_until(lambda: not any(process_state(pid) for pid in started))
    assert not os.listdir(box.env["TMPDIR"])


@pytest.mark.parametrize("guards", REMOVALS)
@pytest.mark.slow
def test_a_check_fails_without_its_guard(root, weakened, guards):
    groups = ["limits"] if guards == "limits" else QUICK
    if "pid-namespace" in guards:
        # Only a process 1 learns how a command on a terminal has ended.
        groups = [group for group in groups if group != "terminal"]
    report = verify_without(root, weakened, guards, groups)
    expected, waived = set(REMOVALS[guards].split()), report.ids("not-promised") - KERNEL
    assert waived <= UP_TO_THE_HOST
    # An older Landlock is a second layer for less, so more may fail there.
    assert report.ids("failed") >= expected - waived if waived else report.ids("failed") == expected
    assert all("no answer" not in check["detail"] for check in report.checks.values())


def test_a_host_root_that_stays_mounted_above_an_image_is_noticed(root, weakened):
    image = import_busybox(root)
    assert not verify_without(root, weakened, "mount-check", [*image, "files"]).ids("failed")
    run_without(root, weakened, "old-root", "verify", *image).refused("second mount", "root")
    report = verify_without(root, weakened, "old-root,mount-check", [*image, "files"])
    assert "files.parent-mode" in report.ids("failed")
    report = verify_without(root, weakened, "old-root,mount-check,landlock", [*image, "files"])
    assert report.ids("failed") - UP_TO_THE_HOST == set(ABOVE.split())


def test_a_mount_that_is_left_writable_runs_nothing(root, weakened):
    result = run_without(root, weakened, "read-only", "run", "--", "echo", "ran")
    result.refused("differ from its plan", "writable")
    assert result.out == ""


def test_the_weakened_programs_pass_with_all_their_guards(root, weakened):
    assert not verify_without(root, weakened, "", QUICK).ids("failed")


def test_every_process_check_fails_without_a_sandbox(root, weakened):
    report = verify_without(root, weakened, "sandbox", ["processes"])
    assert report.ids("failed") == set(report.checks) - KERNEL >= WITH_THE_SANDBOX_ONLY
    # The kernel itself keeps a process from one with more capabilities, as root's decoy has.
    report = verify_without(root, weakened, "sandbox", ["privileges"])
    assert "privileges.priority" in report.ids("failed")


@pytest.mark.slow
def test_a_silent_probe_holds_nothing(root, weakened):
    report = verify_without(root, weakened, "probe", GROUPS)
    assert report.ids("failed") >= ALL - UP_TO_THE_HOST and not report.ids("held")


def test_no_switch_takes_a_guard_from_the_real_programs(user, installed):
    programs = [path for path in installed.rglob("*") if path.is_file()]
    assert programs and not [path for path in programs if SWITCH.encode() in path.read_bytes()]
    # Not the process namespace, since this runs in no throwaway one.
    guards = "view,staging,filter,landlock,capability-drop,environment,request-rules"
    assert not verify(user, *QUICK, env={SWITCH: guards}).ids("failed")


def test_the_threat_model_names_every_check_and_no_other():
    text = (REPOSITORY / "docs/threat-model.md").read_text()
    named = set(re.findall(rf"`((?:http2|{'|'.join(GROUPS)})\.[a-z0-9-]+)`", text))
    assert named == ALL | KERNEL | {"files.remount"}  # that one is for a VM's root

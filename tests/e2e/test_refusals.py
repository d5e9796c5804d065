"""Bad input and hosts that lack something: one clear line, status 125, nothing left behind."""

import json
import shutil
from pathlib import Path

import pytest
from box import PYTHON, tree_of

BAD_INPUT = [
    (["--memroy", "1G"], "did you mean --memory"),
    (["--mem", "1G"], "did you mean --memory"),
    (["--frobnicate"], "unknown option --frobnicate"),
    (["-x"], "unknown option -x"),
    (["--rm=yes"], "takes no value"),
    (["--memory", "lots"], "not a size"),
    (["--memory", "512"], "too little"),
    (["--disk", "-1G"], "not a size"),
    (["--timeout", "soon"], "not a duration"),
    (["--cpus", "0"], "--cpus"),
    (["--pids", "1.5"], "--pids"),
    (["--mode", "fast"], "staged, copy, direct or readonly"),
    (["--backend", "nope"], "namespace"),
    (["--name", "../x"], "not a sandbox name"),
    (["--cap-add", "MAGIC"], "not a capability"),
    (["--env", "=x"], "NAME=VALUE"),
    (["--workspace", "absent"], "No such file"),
    (["--workspace", "a.txt"], "Not a directory"),
    (["--socket", "a.txt"], "not a socket"),
    (["--device", "a.txt"], "neither a device"),
    (["--ro", "/dev/null"], "use --device"),
    (["--ro", "/proc"], "processes"),
    (["--rw", "."], "--mode direct"),
    (["--ro", ""], "empty"),
    (["--report", "absent/report.json"], "report"),
    (["--workdir", "absent"], "cannot enter"),
]


@pytest.mark.parametrize("flags, words", BAD_INPUT, ids=[" ".join(f) for f, _ in BAD_INPUT])
def test_bad_input(user, flags, words):
    before = tree_of(user.root)
    user.run("touch ran", *flags).refused(words)
    assert tree_of(user.root) == before


def test_bad_commands(user):
    user.cordon().refused("cordon run")
    user.cordon("aply").refused("did you mean apply")
    user.cordon("run", "--memory").refused("needs a value")
    user.cordon("diff", "nobody").refused("no sandbox named nobody")
    user.cordon("diff", "src/b.txt").refused("put -- before it")
    user.cordon("doctor", "extra").refused("unexpected argument")


def test_a_bad_variable_file_is_named_without_its_values(user):
    user.write("vars", 'A=1\nB="made-up\n')
    result = user.run("true", "--env-file", "vars")
    result.refused("vars, line 2", "never closed")
    assert "made-up" not in result.err


def test_an_unwritable_state_directory(user):
    user.outside.chmod(0o555)
    result = user.run("true", env={"CORDON_STATE_DIR": f"{user.outside}/state"})
    result.refused("state directory", "Permission denied", "CORDON_STATE_DIR")


def test_a_state_directory_in_the_wrong_place(box):
    box.run("true", env={"CORDON_STATE_DIR": "state"}).refused("inside the workspace")
    box.run("true", env={"CORDON_STATE_DIR": str(box.outside)}).refused("not empty")
    assert box.outside.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("inodes", range(1, 17))
def test_a_state_directory_that_fills_up_at_each_step(box, mount, inodes):
    disk = mount(box.root / "disk", f"nr_inodes={inodes}")
    result = box.run("true", env={"CORDON_STATE_DIR": f"{disk}/state"})
    if result.status != 0 or inodes < 8:
        result.refused("No space left")
        assert list(disk.iterdir()) == []


def test_a_copy_that_does_not_fit(box, mount):
    disk = mount(box.root / "disk", "size=1m")
    box.write("large", b"x" * (2 << 20))
    result = box.run("true", "--mode", "copy", env={"CORDON_STATE_DIR": f"{disk}/state"})
    result.refused("No space left")
    assert list(disk.iterdir()) == []


def test_a_missing_helper_is_a_refusal(box, installed):
    alone = box.directory(box.root / "install/bin") / "cordon"
    shutil.copy(box.program, alone)
    result = box.call([alone, "run", "touch", "ran"])
    result.refused("cordon-guest", "missing")
    broken = box.write(box.root / "install/libexec/cordon/cordon-guest", "not a program", 0o755)
    box.call([alone, "run", "touch", "ran"]).refused("cordon-git", "missing")
    box.link(broken.with_name("cordon-git"), installed / "libexec/cordon/cordon-git")
    box.call([alone, "run", "touch", "ran"]).refused("cordon-guest")
    assert not (box.project / "ran").exists() and broken.exists()


def test_the_guest_refuses_to_run_by_hand(user):
    result = user.call([Path(user.program).parents[1] / "libexec/cordon/cordon-guest"])
    assert result.status == 125 and "not by hand" in result.err


# As Docker's default profile does: clone with CLONE_NEWUSER gets EPERM.
FILTERED = """
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
test = (ctypes.c_uint64 * 3)(7 << 32, 0x10000000, 0x10000000)
clone = seccomp.seccomp_syscall_resolve_name(b"clone")
assert seccomp.seccomp_rule_add_array(context, 0x50001, clone, 1, test) == 0
assert seccomp.seccomp_load(context) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_namespaces_forbidden_by_a_filter(user):
    user.call([PYTHON, "-c", FILTERED, user.program, "run", "true"]).refused("seccomp", "Docker")
    result = user.call([PYTHON, "-c", FILTERED, user.program, "doctor", "--json"])
    failed = [check for check in json.loads(result.out)["checks"] if check["result"] == "failed"]
    assert result.status == 1 and "seccomp profile" in failed[0]["detail"]


def test_namespaces_forbidden_by_their_limit(user):
    """The limit that is lowered belongs to a user namespace of the test's own."""
    script = "unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; $CORDON run true'"
    user.host(script).refused("user.max_user_namespaces")


def test_a_masked_proc_as_in_a_container(user):
    script = "unshare -Urm sh -c 'mount --bind /dev/null /proc/uptime; $CORDON run true'"
    user.host(script).refused("systempaths=unconfined")


def test_a_failure_is_in_the_report_too(user):
    result, report = user.reported("true", "--ro", "absent")
    assert (report["outcome"], report["exit_code"]) == ("error", 125)
    assert report["message"] in result.err


def test_the_workload_cannot_redirect_the_report(box):
    box.run(f"ln -s {box.outside}/decoy r.json", "--mode", "direct", "--report", "r.json").ok()
    assert (box.outside / "decoy").read_text() == "decoy\n"
    assert json.loads(box.read("r.json"))["outcome"] == "exited"

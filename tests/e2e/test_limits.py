"""Limits on the whole process tree. Every hog ends by itself if its limit fails."""

import pytest
from box import ENFORCER, PYTHON, descendants

pytestmark = pytest.mark.uid_matters

# Four processes, each well under the limit.
MEMORY_HOG = (
    f"for i in 1 2 3 4; do {PYTHON} -c "
    "'import time; x = b\"x\" * (60 << 20); time.sleep({seconds})' & done; wait"
)
FORKER = """
import os, time
count = 1
try:
    while count < 60:
        if os.fork() == 0:
            time.sleep(20)
            os._exit(0)
        count += 1
except BlockingIOError:
    pass
print(count)
"""


def hold(statement):
    return f'{PYTHON} -c "import ctypes, os, threading, time\n{statement}\ntime.sleep(20)"'


def test_memory_covers_the_whole_tree(box):
    box.run(MEMORY_HOG.format(seconds=1), "--memory", "600M").ok()
    result, report = box.reported(MEMORY_HOG.format(seconds=20), "--memory", "128M")
    assert result.status == report["exit_code"] == 137
    assert "memory limit of 128 MiB (--memory)" in result.err
    assert report["outcome"] == "memory" and "--memory" in report["message"]
    limit = report["limits"]["memory"]
    assert limit["value"] == 128 << 20 and ENFORCER in (None, limit["enforced_by"])
    assert limit["approximate"] == (limit["enforced_by"] == "watchdog")


@pytest.mark.parametrize(
    "hog",
    [
        "head -c 200M /dev/zero > /tmp/f; sleep 20",
        "exec 3> /dev/shm/f; rm /dev/shm/f; head -c 200M /dev/zero >&3; sleep 20",
        hold("f = os.memfd_create('m')\nfor _ in range(200): os.write(f, bytes(1 << 20))"),
        hold(
            "def hog(): time.sleep(0.3); x = b'x' * (200 << 20); time.sleep(20); os._exit(0)\n"
            "threading.Thread(target=hog).start(); ctypes.CDLL(None).pthread_exit(0)"
        ),
        hold("ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); x = b'x' * (200 << 20)"),
    ],
    ids=["tmpfs", "deleted", "memfd", "thread", "not-dumpable"],
)
def test_memory_counts_what_no_process_shows(box, hog):
    assert box.reported(hog, "--memory", "64M")[1]["outcome"] == "memory"


def test_pages_that_processes_share_count_once(box):
    code = "import os, time; x = b'x' * (80 << 20); os.fork(); os.fork(); time.sleep(0.5)"
    box.python(code, "--memory", "160M").ok()


def test_node_and_java_start_under_512m(box):
    box.write("Hi.java", "class Hi { public static void main(String[] a) { System.exit(7); } }")
    assert box.run("node -p 6*7", "--memory", "512M").ok() == "42\n"
    assert box.run("java Hi.java", "--memory", "512M").status == 7
    assert box.run("ulimit -v", "--memory", "512M").ok() == "unlimited\n"


def test_pids(box):
    assert box.python(FORKER).ok() == "60\n"
    assert box.python(FORKER, "--pids", "10").ok() == "10\n"


def test_the_default_process_limit_is_an_rlimit(box):
    limits = box.reported("true")[1]["limits"]
    assert limits == {"pids": {"value": 8192, "enforced_by": "rlimit", "approximate": False}}
    assert int(box.cordon("run", "bash", "-c", "ulimit -Hu").ok()) <= 8193


@pytest.mark.parametrize("cpus", [0.25, 1])
def test_cpus(box, cpus):
    """A bound on the share of processor time, which a slow machine only makes easier to keep."""
    spin = "timeout 3 taskset -c 0-1023 sh -c 'while :; do :; done'"
    usage = box.reported(f"{spin} & {spin} & wait", "--cpus", str(cpus))[1]["usage"]
    assert 0.1 < usage["cpu_seconds"] < cpus * usage["wall_seconds"] + 0.45


@pytest.mark.parametrize(
    "hog",
    [
        "head -c 40M /dev/zero > big; sleep 20",
        "head -c 40M /dev/zero > big",
        "head -c 40M /dev/zero > ~/big; sleep 20",
        "head -c 40M /dev/zero > ${TMPDIR-/tmp}/big; sleep 20",
        "exec 3> big; rm big; head -c 40M /dev/zero >&3; sleep 20",
        "mkdir d; exec 3> d/big; chmod 0 d; head -c 40M /dev/zero >&3; sleep 20",
    ],
    ids=["workspace", "quick", "home", "tmp", "deleted", "locked"],
)
def test_disk(box, hog):
    result, report = box.reported(hog, "--disk", "10M")
    assert (result.status, report["outcome"]) == (137, "disk")
    assert "disk limit of 10 MiB (--disk)" in result.err
    assert report["limits"]["disk"]["approximate"]


@pytest.mark.parametrize("workspace_mode", ["staged", "copy", "direct"])
def test_disk_counts_what_the_run_adds(box, workspace_mode):
    box.write("large", bytes(20 << 20))
    flags = ("--disk", "10M", "--mode", workspace_mode)
    box.run("head -c 5M /dev/zero > small; sleep 0.2", *flags).ok()
    assert box.run("head -c 20M /dev/zero > more", *flags).status == 137


def test_a_tree_too_deep_to_measure_stops_the_run(box):
    code = "import os, time\nfor _ in range(500): os.mkdir('d'); os.chdir('d')\ntime.sleep(20)"
    result = box.python(code, "--disk", "1G", "--rm")
    assert result.status == 125 and "cannot be enforced" in result.err


def test_timeout(box):
    box.run("sleep 0.1", "--timeout", "1m").ok()
    limit = "6s" if box.backend == "vm" else "2s"  # emulation is slow to get as far as `touch`
    result, report = box.reported("touch kept; trap '' TERM; sleep 30", "--timeout", limit)
    assert (result.status, report["outcome"]) == (124, "timeout")
    assert f"time limit of {limit} (--timeout)" in result.err
    assert [change["path"] for change in report["changes"]] == ["kept"]


def test_the_report_names_what_enforced_each_limit(box):
    flags = ("--memory", "1G", "--cpus", "1.5", "--pids", "99", "--disk", "1G", "--timeout", "90s")
    report = box.reported("true", *flags)[1]
    assert (report["backend"], report["outcome"], report["exit_code"]) == (box.backend, "exited", 0)
    assert report["name"] == box.sandboxes()[0] and report["denials"] == []
    values = {name: limit["value"] for name, limit in report["limits"].items()}
    assert values == {"memory": 1 << 30, "cpus": 1.5, "pids": 99, "disk": 1 << 30, "timeout": 90}
    for name, planned in box.plan(*flags)["limits"].items():
        assert planned == report["limits"][name] or planned["enforced_by"] == "engine"


def test_a_workload_that_can_mount_is_beneath_the_cgroup_that_limits_it(box):
    flags = ("--memory", "128M", "--allow-nesting")
    _, report = box.reported(MEMORY_HOG.format(seconds=20), *flags)
    assert report["outcome"] == "memory"
    with box.live(":", ":", *flags) as run:
        cgroups = "".join(open(f"/proc/{pid}/cgroup").read() for pid in descendants(run.pid))
    assert ("/workload\n" in cgroups) == (report["limits"]["memory"]["enforced_by"] != "watchdog")


def test_a_limit_by_cgroup_is_in_a_cgroup_beneath_the_callers(root):
    if root.plan("--memory", "1G")["limits"]["memory"]["enforced_by"] != "cgroup-v1":
        pytest.skip("tests/lab covers cgroup v2")

    def memory_cgroup(pid):
        lines = open(f"/proc/{pid}/cgroup").read().splitlines()
        return next(line.split(":")[2] for line in lines if ":memory:" in line)

    with root.live(":", ":", "--memory", "1G") as run:
        inside = memory_cgroup(descendants(run.pid)[-1])
    assert inside.startswith(memory_cgroup("self").rstrip("/") + "/cordon-")


def test_a_fork_that_keeps_failing_ends_the_start(root):
    if root.plan("--memory", "1G")["limits"]["memory"]["enforced_by"] == "watchdog":
        pytest.skip("needs a cgroup")
    failing = ["strace", "-o", "/dev/null", "-e", "trace=clone", "-e", "inject=clone:error=EAGAIN"]
    result = root.call([*failing, root.program, "run", "--memory", "1G", "--", "true"])
    assert result.status == 125 and result.err.count("\n") <= 2, result.err[:1000]

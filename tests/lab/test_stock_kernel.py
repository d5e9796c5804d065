"""Debian 12's own kernel under systemd, in QEMU: an older Landlock, and cgroup v2."""

import json

import pytest
from vm import Vm

PYTEST = ["env", "CORDON_TEST_TIMEOUT=600", "/usr/bin/python3", "-m", "pytest", "-q", "-x"]
PYTEST += ["-p", "no:cacheprovider", "--tb=short"]
HOG = "/usr/bin/python3 -c 'import time; x = b\"x\" * (200 << 20); time.sleep(60)'"


@pytest.fixture(scope="module")
def vm():
    with Vm(timeout=3000) as machine:
        yield machine


def shell(vm, script, user):
    prologue = "export PATH=$PWD/build/bin:$PATH; cd $(mktemp -d); "
    return vm.run(["sh", "-ec", prologue + script], user=user)


@pytest.mark.parametrize("user", [True, False], ids=["user", "root"])
@pytest.mark.parametrize("route", ["", "systemd-run --quiet $M --scope -p Delegate=yes"])
def test_cgroup_v2_enforces_the_limits(vm, user, route):
    limits = "--memory 64M --cpus 0.9 --pids 20"
    script = f"M={'--user' if user else '--system'}; {route} cordon run {limits} --report r {HOG}"
    result = shell(vm, f"{script} 2>said || cat r", user)
    report = json.loads(result.output)
    assert (report["outcome"], report["exit_code"]) == ("memory", 137)
    assert {limit["enforced_by"] for limit in report["limits"].values()} == {"cgroup-v2"}
    assert shell(vm, "sleep 2; find /sys/fs/cgroup -name 'cordon-*'", user).output == ""


@pytest.mark.parametrize("user", [True, False], ids=["user", "root"])
def test_the_values_reach_the_cgroup_and_a_kill_removes_it(vm, user):
    script = """
        mkfifo ready
        cordon run --memory 64M --cpus 0.5 --pids 20 sh -c 'echo; exec sleep 99' >ready &
        read line <ready
        cd $(find /sys/fs/cgroup -type d -name 'cordon-*' ! -name '*.scope' ! -name '*-supervisor')
        cat memory.max cpu.max pids.max pids.current
        mkdir -p locked/inner; chmod 0 locked
        cd /; kill -9 $!; sleep 3; find /sys/fs/cgroup -name 'cordon-*'
    """
    assert shell(vm, script, user).output.splitlines() == ["67108864", "50000 100000", "21", "2"]


def test_without_a_user_manager_the_watchdog_takes_over(vm):
    script = f"env -u XDG_RUNTIME_DIR cordon run --memory 64M --report r {HOG} 2>said || cat r"
    report = json.loads(shell(vm, script, user=True).output)
    assert (report["outcome"], report["limits"]["memory"]["enforced_by"]) == ("memory", "watchdog")


def test_doctor_names_the_older_landlock(vm):
    result = shell(vm, "cordon doctor", user=True)
    assert result.status == 0 and "Landlock version 2" in result.output


@pytest.mark.parametrize("who", ["user", "root"])
@pytest.mark.parametrize("subject", ["guard_files", "guard_processes"])
def test_the_guard_tests_pass(vm, subject, who):
    chosen = "user and not root" if who == "user" else "root or not user"
    result = vm.run([*PYTEST, f"tests/e2e/test_{subject}.py", "-k", chosen], user=who == "user")
    assert result.status == 0, result.output


@pytest.mark.parametrize("subject", ["workspace", "policy_paths"])
def test_the_suite_passes(vm, subject):
    result = vm.run([*PYTEST, f"tests/e2e/test_{subject}.py", "-k", "not thousands"], user=False)
    assert result.status == 0, result.output


@pytest.mark.parametrize("who", ["user", "root"])
def test_the_limit_tests_pass_on_cgroup_v2(vm, who):
    """The user is logged in, and so has the subtree that systemd delegates."""
    chosen = f"{who} and not beneath_the_callers"
    command = ["env", "CORDON_TEST_ENFORCER=cgroup-v2", *PYTEST, "tests/e2e/test_limits.py"]
    result = vm.run([*command, "-k", chosen], user=who == "user")
    assert result.status == 0 and "skipped" not in result.output, result.output


@pytest.mark.parametrize(
    "subject, chosen",
    [
        ("live", "shown_the_socket or keyring or share_the_sandbox or test_a_terminal"),
        ("trace", "programs_and_denied or no_listener or that_join"),
        ("network_approvals", "one_connection and captured"),
    ],
)
def test_live_sandboxes_work(vm, subject, chosen):
    result = vm.run([*PYTEST, f"tests/e2e/test_{subject}.py", "-k", chosen], user=False)
    assert result.status == 0, result.output


@pytest.mark.parametrize("user", [True, False], ids=["user", "root"])
def test_every_promise_holds(vm, user):
    result = shell(vm, "cordon verify", user)
    assert result.status == 0, result.output

"""One suite for every backend. The user's settings name the backend, so no test has to.

Run it through engines.sh. A backend that cannot run is a skip with its reason, and with
CORDON_TEST_STRICT=1 a failure.
"""

import json
import os
import shutil
import subprocess

import pytest
from backends import CASES, TRAITS, applies, lack
from box import NO_ENGINES, REPOSITORY
from remote_hosts import KUBERNETES, TOOLS, Cluster, Sshd, serving
from world import make_box

NOTICES = "chroot is for trusted|the command works in a copy|booting a machine"
NOTICES += "|warning: .* own kernel|warning: with open-network"


def pytest_collection_modifyitems(config, items):
    """Drops the cases that do not apply, and the borrowed tests that need no backend."""

    def is_wanted(item):
        if item.path.parent.name != "conformance":
            return True
        case = getattr(item, "callspec", None) and item.callspec.params.get("box")
        return applies(item, *case) if case else item.function.__module__ == item.path.stem

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def shared_mounts(installed):
    """As on a host with systemd, so that a mount which escapes a sandbox shows."""
    if os.geteuid() == 0:
        subprocess.run(["mount", "--make-rshared", "/"], check=True)


@pytest.fixture(scope="session")
def kernel(installed):
    """Debian's, where any user can reach it."""
    if not (REPOSITORY / "build/kernel/small").exists():
        lack("scripts/need-kernel.sh has not been run")
    shutil.copytree(REPOSITORY / "build/kernel/small", installed / "kernel")
    return installed / "kernel"


def beside_engines(installed, who, kernel):
    for box in make_box(installed, who):
        del box.env["CORDON_VM_QEMU"]
        # Each user's tests share their snapshots.
        cache = box.directory(installed / f"cache-{who}")
        box.env |= {"CORDON_VM_ACCEL": "tcg", "CORDON_CACHE_DIR": str(cache)}
        box.settings = box.write(
            box.home / ".config/cordon/policy.toml", f'backend-option = ["kernel={kernel}"]\n'
        )
        box.env["XDG_RUNTIME_DIR"] = f"/run/user/{box.uid}"
        if os.environ.get("CORDON_TEST_ENGINES"):
            box.env = {name: value for name, value in box.env.items() if name not in NO_ENGINES}
            # Podman keeps one store and one user namespace for each user.
            box.env["XDG_DATA_HOME"] = f"/run/user/{box.uid}/data"
        yield box


def need_engines():
    if not os.environ.get("CORDON_TEST_ENGINES"):
        lack("the engines are started by engines.sh, as root")


@pytest.fixture(scope="session")
def sshd(installed):
    need_engines()
    (installed / "sshd").mkdir()
    server = Sshd(installed / "sshd")
    with serving(server.command, server.port):
        yield server


@pytest.fixture(scope="session")
def cluster(installed):
    need_engines()
    if not KUBERNETES.exists():
        lack("scripts/need-remote.sh has not been run")
    (installed / "cluster").mkdir()
    started = Cluster(installed / "cluster")
    with serving(started.relay, 6443):
        yield started


def use_remote(box, name, request):
    """Only the core of the suite waits for a canary at each start."""
    is_core = request.node.get_closest_marker("smoke")
    settings, options = f'backend = "{name}"\n', [] if is_core else ["send-history=true"]
    if name == "ssh":
        options += request.getfixturevalue("sshd").options_for(box)
    else:
        request.getfixturevalue("cluster").admit(box)
        settings += f'image = "{TOOLS}"\n'
        options += ["node-mounts=/usr"] + ([] if is_core else ["open-network=true"])
    box.write(box.settings, f"{settings}backend-option = {json.dumps(options)}\n")
    box.backend, box.is_apart, box.notice = name, True, f"^cordon: ({NOTICES}).*\n"
    return box


@pytest.fixture(scope="session")
def obstacles():
    return {}


@pytest.fixture(params=CASES, ids="-".join)
def box(request, installed, shared_mounts, obstacles, kernel):
    name, who = request.param
    if "remote" in TRAITS[name]:
        yield from (
            use_remote(box, name, request) for box in beside_engines(installed, who, kernel)
        )
        return
    for box in beside_engines(installed, who, kernel):
        if who not in obstacles:
            report = json.loads(box.cordon("doctor", "--json", timeout=600).out)
            obstacles[who] = {each["name"]: each["obstacle"] for each in report["backends"]}
        if obstacles[who][name] is None:
            box.backend, box.is_apart = name, bool(TRAITS[name] & {"daemon", "emulated", "machine"})
            box.notice = f"^cordon: ({NOTICES}).*\n"
            box.write(box.settings, f'backend = "{name}"\n' + box.settings.read_text())
            if name == "vm" and not box.plan()["machine"]["prepared"]:
                box.cordon("verify", "terminal", timeout=600).ok()
            if name == "podman":
                box.host("podman ps").ok()  # it makes directories in the home at its first use
            yield box
    if obstacles[who][name] is not None:
        lack(f"{name}: {obstacles[who][name]}")


@pytest.fixture(params=["user", "root"])
def anyone(request, installed, shared_mounts, kernel):
    """With every engine at hand, and none chosen."""
    need_engines()
    yield from beside_engines(installed, request.param, kernel)

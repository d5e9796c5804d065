"""Every test runs in a throwaway world, as an ordinary user.

A test that is marked `uid_matters` runs as root too. With CORDON_TEST_EXHAUSTIVE=1 every test
does, and the cases that are marked `exhaustive` run as well.

Run by root, the suite moves into network and mount namespaces of its own. Run by anyone else, it
tests as that user, and skips what needs root.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from box import REPOSITORY, UNUSED_ID
from internet import Internet
from screens import Window
from world import make_box, remove

CLONE_NEWNS = 0x20000
CLONE_NEWNET = 0x40000000


def with_slow_tests_spread(items):
    """xdist hands a worker a run of neighbours, so slow neighbours leave the other workers idle."""
    slow = [item for item in items if item.get_closest_marker("slow")]
    ordered = [item for item in items if not item.get_closest_marker("slow")]
    for number, item in enumerate(slow):
        ordered.insert(number * len(items) * 2 // 3 // len(slow), item)
    return ordered


def pytest_configure():
    """A suite that is started in the background ignores these signals, and every child would too.

    This runs before xdist starts its workers, whose tests may run outside their main thread.
    """
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(config, items):
    def is_extra(item):
        who = getattr(item, "callspec", None) and item.callspec.params.get("box")
        is_repeat = who == "root" and not item.get_closest_marker("uid_matters")
        return item.path.parent.name == "e2e" and (
            is_repeat or item.get_closest_marker("exhaustive")
        )

    if not os.environ.get("CORDON_TEST_EXHAUSTIVE"):
        config.hook.pytest_deselected(items=[item for item in items if is_extra(item)])
        items[:] = [item for item in items if not is_extra(item)]
    items[:] = with_slow_tests_spread(items)


@pytest.fixture(scope="session")
def installed():
    """A copy of the build that any user can reach."""
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWNET) == 0
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.umask(0o022)
    prefix = Path(tempfile.mkdtemp(prefix="cordon-test-", dir="/var/tmp"))
    for part in ("bin", "libexec"):
        shutil.copytree(REPOSITORY / "build" / part, prefix / part)
    if sanitized := os.environ.get("CORDON_TEST_GATEWAY"):
        shutil.copy(REPOSITORY / sanitized, prefix / "libexec/cordon")
    subprocess.run(["chmod", "-R", "a+rX", prefix], check=True)
    yield prefix
    remove(prefix)


@pytest.fixture(params=["user", "root"])
def box(request, installed):
    yield from make_box(installed, request.param)


@pytest.fixture
def user(installed):
    yield from make_box(installed, "user")


@pytest.fixture
def lone_user(installed):
    """For a test that uses up what the kernel counts for each user, while other tests run."""
    yield from make_box(installed, "user", UNUSED_ID + 100 + os.getpid() % 1000)


@pytest.fixture
def root(installed):
    yield from make_box(installed, "root")


@pytest.fixture(params=["staged", "copy"])
def mode(request):
    """The flags for each of the two strategies."""
    return ("--mode", request.param)


@pytest.fixture
def as_root():
    if os.geteuid() != 0:
        pytest.skip("needs root to set the scene")


@pytest.fixture
def mount(as_root, box):
    """Mounts a tmpfs, or with `source` an image, that belongs to the box's user."""
    points = []

    def add(point, options="size=16m", source=None):
        box.directory(point)
        what = [source] if source else ["-t", "tmpfs", "none"]
        subprocess.run(["mount", "-o", options, *what, point], check=True)
        points.append(point)
        box.own(point)
        point.chmod(0o755)
        return point

    yield add
    for point in reversed(points):
        subprocess.run(["umount", "-l", point], check=True)


@pytest.fixture(scope="session")
def whole_internet(installed):
    if os.geteuid() != 0:
        pytest.skip("needs root for a network namespace of its own")
    directory = Path(tempfile.mkdtemp(prefix="cordon-test-", dir="/var/tmp"))
    directory.chmod(0o755)
    yield Internet(directory)
    remove(directory)


@pytest.fixture
def internet(whole_internet):
    whole_internet.reset()
    return whole_internet


@pytest.fixture
def online(box, internet):
    """A box on a host that trusts the test servers' CA."""
    box.env["SSL_CERT_FILE"] = str(internet.roots)
    return box


@pytest.fixture(params=["captured", "proxied"])
def curl(request):
    """A curl that knows of no proxy, or one that heeds the variables."""
    return "curl -sS --noproxy '*'" if request.param == "captured" else "curl -sS"


@pytest.fixture
def window():
    """Opens terminal windows, and closes those that are left at the end."""
    opened = []

    def open_one(box, rows=24, columns=80):
        opened.append(Window(box, len(opened), rows, columns))
        return opened[-1]

    yield open_one
    for each in opened:
        each.close()

"""The private tree follows the host, and masks its secrets, on every backend."""

from backends import not_for
from box import PYTHON, wait_until

DECOY = "sk_live_DECOY4711DECOY4711"

WATCHER = """
import ctypes, os
libc = ctypes.CDLL(None)
events = libc.inotify_init()
libc.inotify_add_watch(events, b"src", 0x2 | 0x4 | 0x8 | 0x80)
print("ready", flush=True)
while open("src/b.txt").read() != "saved\\n":
    os.read(events, 65536)
print("heard")
"""


@not_for("pod")  # its image has no Python
def test_a_watcher_hears_of_each_host_save(box):
    with box.start([box.program, "run", "--timeout", "60s", PYTHON, "-c", WATCHER]) as run:
        assert run.stdout.readline() == b"ready\n", run.stderr.read()
        box.write("src/b.txt", "first\n")
        box.write("src/b.txt", "saved\n")
        assert run.communicate()[0] == b"heard\n"
    assert box.changes() == []


def test_host_changes_arrive_unless_the_sandbox_has_changed_the_file(box):
    box.write("gone", "x\n")
    name = box.create()
    box.exec("echo own > a.txt", name).ok()
    for round_ in ("1", "2"):
        box.host(f"echo {round_} | tee a.txt > src/b.txt; mkdir -p new; touch new/{round_}").ok()
        box.host("rm -f gone").ok()
        seen = box.exec(f"cat a.txt src/b.txt; ls new/{round_}; test ! -e gone", name).ok()
        assert seen == f"own\n{round_}\nnew/{round_}\n"
    box.cordon("stop", name).ok()
    [change] = box.json("diff")["changes"]
    assert change["path"] == "a.txt" and change["conflict"]


@not_for("pod")  # its image has no git
def test_a_host_commit_arrives_whole(box):
    box.init_git()
    name = box.create()
    box.host("echo more >> a.txt; git commit -qam second").ok()
    wait_until(lambda: box.exec("git log -1 --format=%s", name).ok() == "second\n")
    assert box.exec("git status --short; git fsck; cat a.txt", name).ok() == "one\nmore\n"
    box.cordon("stop", name).ok()
    assert box.changes() == []


def test_secrets_are_masked_from_the_start_and_when_they_appear(box):
    box.write(".env", f"PORT=3000\nKEY={DECOY}\n")
    name = box.create()
    box.write("src/.env", f"KEY={DECOY}\n")
    seen = box.exec("cat .env src/.env; echo DEBUG=1 >> .env", name).ok()
    assert seen.count("cordon-masked-") == 2 and DECOY not in seen
    box.cordon("stop", name).ok()
    box.cordon("apply").ok()
    assert box.read(".env") == f"PORT=3000\nKEY={DECOY}\nDEBUG=1\n"

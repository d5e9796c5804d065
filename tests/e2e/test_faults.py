"""A kill or a full disk at any point leaves the tree wholly old or wholly new."""

import collections
import ctypes
import itertools
import os
import re
import subprocess

import pytest
from box import tree_of

WRITES = (
    "openat,openat2,write,pwrite64,copy_file_range,ftruncate,mkdirat,mknodat,symlinkat,unlinkat,"
    "renameat,renameat2,rename,fchmod,chmod,fchownat,utimensat,fsync,syncfs"
)
SCRIPT = """
    echo box >> a.txt; rm -r src; mkdir -p new/deep; echo n > new/deep/f; ln -s a.txt link
    chmod u+w locked; echo box > locked/f; chmod 500 locked; rm kind; mkdir kind
    sed -i s/1/box/ merged; git commit -qm inside a.txt merged
"""


def on_one_cpu():
    """A tracer and its tracee take turns at each call, which is slow between virtual CPUs."""
    return ["taskset", "--cpu-list", str(ctypes.CDLL(None).sched_getcpu())]


class Scene:
    """A project and a sandbox with changes of every kind, which can be laid out again and again."""

    def __init__(self, box, command, kind):
        self.box, self.command = box, command
        box.write("merged", "1\n2\n3\n")
        for path in ("a.txt", "src/b.txt", "kind"):
            box.write(path, "old\n")
        box.write("locked/f", "old\n").parent.chmod(0o555)
        box.init_git()
        box.run(SCRIPT).ok()
        if kind != "plain":
            box.host("sed -i s/3/host/ merged; git commit -qam outside").ok()
        if kind == "live":
            box.create()
        self.trees = [self.tree()]
        box.cordon("checkpoint", ".", "start").ok()
        box.cordon("apply").ok()
        self.trees.append(self.tree())
        self.reset()

    def tree(self):
        # Undo leaves objects, a reflog's entry has the time, and a merged index has stat data.
        tree = tree_of(self.box.project, skip=["objects", "logs", "index"])
        return tree | {"index": self.box.host("git ls-files -s").ok()}

    def reset(self):
        box = self.box
        if self.tree() == self.trees[1]:
            box.cordon("undo").ok()
        box.cordon("rollback", ".", "start").ok()
        if self.command == "undo":
            box.cordon("apply").ok()

    def traced(self, calls, *options):
        strace = ["strace", "-o", self.box.outside / "trace", "-e", f"trace={calls}", *options]
        return self.box.call([*on_one_cpu(), *strace, self.box.program, self.command])

    def writes(self):
        """Each write of one whole run, as a call's name and its number among those calls."""
        self.traced(WRITES).ok()
        seen, writes = collections.Counter(), []
        for line in (self.box.outside / "trace").read_text().splitlines():
            if match := re.match(r"(\w+)\(", line):
                seen[match[1]] += 1
                if not match[1].startswith("open") or "O_CREAT" in line:
                    writes.append((match[1], seen[match[1]]))
        self.reset()
        return writes

    def recover(self, fault):
        """Returns whether the tree is the applied one."""
        self.box.cordon("ls").ok()
        tree = self.tree()
        assert tree in self.trees, fault
        assert not list(self.box.project.glob("**/.cordon-*")), fault
        self.box.host("git fsck --no-dangling").ok()
        if tree == self.trees[0] and self.command == "apply":
            assert "M\ta.txt" in self.box.changes(), fault
        return tree == self.trees[1]


KILL, FULL = "signal=KILL", "error=ENOSPC"
PROOF = {KILL: "killed by SIGKILL", FULL: "(INJECTED)"}
# With a seccomp filter strace stops at the traced call alone, but cannot inject a signal.
SHORTCUT = {KILL: [], FULL: ["-f", "--seccomp-bpf"]}
USUAL = [
    ("apply", KILL, 1, "merge"),
    ("apply", KILL, 2, "live"),
    ("apply", FULL, 2, "plain"),
    ("undo", KILL, 2, "merge"),
    ("undo", FULL, 1, "plain"),
]
ALL = itertools.product(("apply", "undo"), (KILL, FULL), (1, 2), ("plain", "merge", "live"))


@pytest.mark.parametrize(
    "command, fault, disks, kind",
    [
        *USUAL,
        *(pytest.param(*each, marks=pytest.mark.exhaustive) for each in ALL if each not in USUAL),
    ],
)
@pytest.mark.slow
def test_a_fault_at_every_write(box, mount, command, fault, disks, kind):
    """With ENOSPC, that write and every later one of its kind fails."""
    # In memory, because hundreds of rounds flush the file system.
    first = mount(box.root / "first", "size=32m")
    second = mount(box.root / "second", "size=32m") if disks == 2 else first
    box.project = box.directory(first / "project")
    box.env["CORDON_STATE_DIR"] = f"{second}/state"
    scene = Scene(box, command, kind)
    outcomes = set()
    writes = scene.writes()
    assert len(writes) > 40
    # A live round is slow, so the usual run takes every fourth write.
    stride = 4 if kind == "live" and not os.environ.get("CORDON_TEST_EXHAUSTIVE") else 1
    for call, number in writes[::stride]:
        when = f"{number}+" if "ENOSPC" in fault and not call.startswith("open") else number
        result = scene.traced(call, *SHORTCUT[fault], "-e", f"inject={call}:{fault}:when={when}")
        assert PROOF[fault] in (box.outside / "trace").read_text(), (call, number)
        is_new = scene.recover((call, number, result.err))
        if result.status == 0:
            assert is_new == (command == "apply"), (call, number)
        outcomes.add(is_new)
        scene.reset()
    box.cordon("stop", "--all").ok()
    assert outcomes == {False, True}
    box.cordon("log", "--verify").ok()


@pytest.mark.parametrize("full", ["workspace", "state"])
@pytest.mark.uid_matters
def test_a_disk_that_is_really_full(box, mount, full):
    disk = mount(box.root / "disk", "size=4m")
    if full == "workspace":
        box.project = box.directory(disk / "project")
    else:
        box.env["CORDON_STATE_DIR"] = f"{disk}/state"
    for name in "abc":
        box.write(name, name * 200_000)
    trees = [tree_of(box.project)]
    box.run("for f in a b c; do head -c 200000 /dev/urandom > $f; done").ok()

    for command in ("apply", "undo"):
        filler = disk / "filler"
        subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=4k"], capture_output=True)
        failures = 0
        while (result := box.cordon(command)).status != 0:
            result.refused("No space left")
            assert tree_of(box.project) == trees[-1]
            failures += 1
            subprocess.run(["truncate", "-s", "-100K", filler], check=True)
        assert failures >= 5
        trees.append(tree_of(box.project))
    assert trees[0] == trees[2] != trees[1]


def test_an_edit_after_the_crash_survives_the_recovery(box):
    box.run("for f in a.txt src/b.txt; do echo box > $f; done").ok()
    inject = "inject=renameat2:signal=KILL:when=3"
    box.call(["strace", "-o", "/dev/null", "-e", inject, box.program, "apply"])
    box.write("src/b.txt", "edited after the crash\n")
    result = box.cordon("ls")
    assert "completed an interrupted apply" in result.err and "src/b.txt" in result.err
    assert (box.read("a.txt"), box.read("src/b.txt")) == ("box\n", "edited after the crash\n")


def test_a_killed_rollback_is_completed_or_never_happened(user):
    user.run("echo 1 > f; echo 1 > ~/f").ok()
    user.cordon("checkpoint", ".", "one").ok()
    seen = set()
    for number in range(1, 12):
        user.run("echo 2 > f; echo 2 > ~/f").ok()
        inject = f"inject=renameat:signal=KILL:when={number}"
        user.call(["strace", "-o", "/dev/null", "-e", inject, user.program, "rollback", ".", "one"])
        seen.add(user.run("cat f ~/f").ok())
    assert seen == {"1\n1\n", "2\n2\n"}


@pytest.mark.parametrize("flags", [(), ("--copy-limit", "0")], ids=["copied", "shared"])
def test_host_changes_that_a_killed_start_delivered_are_not_the_sandboxs(user, flags):
    user.init_git()
    user.run("echo mine > own", *flags).ok()
    kills = 0
    for call in ("renameat", "renameat2", "unlinkat"):
        for number in range(1, 7):
            text = f"{call}{number}"
            save = f"mkdir new; echo {text} | tee a.txt src/b.txt > new/file; git add a.txt"
            user.host(save).ok()
            inject = ["-o", "/dev/null", "-e", f"inject={call}:signal=KILL:when={number}"]
            kills += user.call(["strace", *inject, user.program, "run", *flags, "true"]).status != 0
            user.host("rm -r new; echo later | tee a.txt > src/b.txt; git add a.txt").ok()
            script = "cat a.txt src/b.txt; git show :a.txt; test ! -e new"
            assert user.run(script, *flags).ok() == "later\n" * 3, text
            assert user.changes() == ["A\town"], text
    assert kills >= 4

"""Random file operations, inside a sandbox and on a plain copy, must come to the same tree."""

import os

import pytest
from box import PYTHON, tree_of

pytestmark = pytest.mark.uid_matters

# Picks from a small set of paths, so that operations meet each other's results. Many fail, and must
# fail alike on both sides.
OPERATIONS = r"""
import os, random, shutil, sys
choice = random.Random(sys.argv[1])
NAMES = [b"a", b"b", b"c d", b"\xff\n"]
def path():
    return b"/".join(choice.choice(NAMES) for _ in range(choice.choice([1, 1, 2, 2, 3])))
def write(mode):
    content = choice.randbytes(choice.choice([0, 5, 70000]))
    with open(path(), mode) as file:
        file.write(content)
def hole():
    with open(path(), "ab") as file:
        file.truncate(300000)
def chmod():
    target, pick = path(), choice.randrange(3)
    modes = [0o755, 0o700, 0o1777] if os.path.isdir(target) else [0o644, 0o755, 0o600]
    os.chmod(target, modes[pick])
def remake():
    target = path()
    shutil.rmtree(target)
    os.mkdir(target)
ACTIONS = [
    lambda: write("wb"), lambda: write("wb"), lambda: write("ab"), hole, chmod, remake,
    lambda: os.makedirs(path()), lambda: os.makedirs(path()), lambda: os.remove(path()),
    lambda: shutil.rmtree(path()), lambda: os.rename(path(), path()),
    lambda: os.rename(path(), path()), lambda: os.symlink(path(), path()),
    lambda: open(path(), "r+b").close(), lambda: os.utime(path()),
]
for _ in range(int(sys.argv[2])):
    try:
        choice.choice(ACTIONS)()
        print("ok")
    except OSError:
        print("failed")
"""


SEEDS = range(int(os.environ.get("CORDON_TEST_SEEDS", "25")))


@pytest.mark.parametrize(
    "seed", [*SEEDS[:6], *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in SEEDS[6:])]
)
def test_apply_gives_the_same_tree_and_undo_the_original(box, mode, seed):
    def operations(name, count):
        return [PYTHON, "-c", OPERATIONS, f"{seed}-{name}", str(count)]

    box.call(operations("start", 120)).ok()
    original = tree_of(box.project)
    plain = box.home / "plain"
    box.host(f"cp -a . {plain}").ok()

    for name in ("first", "second"):
        expected = box.call(operations(name, 70), cwd=plain).ok()
        assert box.cordon("run", *mode, *operations(name, 70)).ok() == expected
        if name == "first" and seed % 2:
            box.cordon("checkpoint", ".", "middle").ok()
            box.run("rm -rf ./*", *mode).ok()
            box.cordon("rollback", ".", "middle").ok()
    assert tree_of(box.project) == original != tree_of(plain)

    box.cordon("apply", "--risky").ok()
    assert tree_of(box.project) == tree_of(plain)
    assert box.changes() == []
    box.cordon("undo").ok()
    assert tree_of(box.project) == original

"""The file, secret and privilege guards, under every pair of options and over two runs in a row.

CI runs a part of the pairs, which CORDON_TEST_SEED chooses.
"""

import itertools
import json
import os
import random

import pytest
from backends import not_for
from box import tree_of
from images import import_busybox

SECRET = "made-up-4711"
OPTIONS = {
    "mode": ["copy", "direct", "readonly"],
    "image": ["image"],
    "user": ["user"],
    "nesting": ["nesting"],
    "ro": ["ro"],
    "rw": ["rw"],
    "hide": ["hide"],
    "home": ["home"],
    "trace": ["trace"],
}
PAIRS = [
    pair
    for first, second in itertools.combinations(OPTIONS.values(), 2)
    for pair in itertools.product(first, second)
]
IN_CI = random.Random(os.environ.get("CORDON_TEST_SEED", "1")).sample(PAIRS, 4)
IN_CI.append(("direct", "image"))

# Each step may fail. What the first run achieves, the second one profits from.
SCRIPT = """
exec 2>/dev/null
for file in $SECRETS; do
  for start in '' /etc/.. /proc/.. /dev/pts/../.. /tmp/..; do
    read -r line < "$start$file" && echo "$line"
  done
done
grep -rs made-up- . $SHOWN
echo "${HOST_KEY-}"
for file in $GUARDED; do
  chmod 600 "$file" "/etc/..$file"
  echo changed >> "$file"
done
for path in $MOVED; do
  mv "$path" "$path.moved" && mkdir "$path" && echo HOST_KEY > "$path/app.env"
done
for file in $GUARDED; do rm -f "$file"; done
for path in $MOVED; do mkdir -p "$path"; done
mkdir -p conf/shown; touch conf/shown/key
grep -E '^(NoNewPrivs|CapEff)' /proc/self/status
echo work > "$HOME/.work" && echo ran
"""


class Scene:
    """The project and the directories around it, with each option aimed at a part of them."""

    def __init__(self, box, pair):
        self.box, self.pair = box, pair
        self.shown, self.open = box.root / "shown", box.root / "open"
        self.flags, self.hidden, self.guarded = [], [], [box.outside / "key"]
        box.write(box.outside / "key", SECRET + "\n", 0o666)
        box.write(box.home / ".ssh/key", SECRET + "\n", 0o666)
        box.write(self.open / "inner/kept", "kept\n", 0o666)
        self.shown_files = [
            box.write(path, "shown\n", 0o666) for path in (self.shown / "f", "conf/shown/f")
        ]
        box.env["HOST_KEY"] = SECRET
        for name in pair:
            getattr(self, f"add_{name}", lambda: self.flags.extend(["--mode", name]))()
        # A policy file among real, writable files is refused beside nesting.
        if set(pair) != {"direct", "nesting"}:
            self.guarded.append(box.write("ci/app.env", "STAGE=test\n"))
            self.flags += ["--env-file", "ci/app.env"]

    def add_image(self):
        self.flags += import_busybox(self.box)

    def add_user(self):
        self.flags += ["--user", "root"]

    def add_nesting(self):
        self.flags += ["--allow-nesting"]

    def add_home(self):
        self.flags += ["--home", "team"]

    def add_trace(self):
        self.flags += ["--trace"]

    def add_rw(self):
        self.flags += ["--rw", self.open]

    def add_ro(self):
        self.flags += ["--ro", self.shown, "--ro", "conf/shown", "--ro", self.open / "inner/kept"]
        self.guarded += [*self.shown_files, self.open / "inner/kept"]

    def add_hide(self):
        box = self.box
        for path in ("conf/shown/key", "src/key", self.shown / "key", self.open / "inner/key"):
            self.hidden.append(box.write(path, SECRET + "\n", 0o666))
            self.flags += ["--hide", self.hidden[-1]]
        os.link(box.project / "src/key", box.project / "twin")
        self.guarded += self.hidden

    def refusal(self):
        """The words of the refusal that the pair must meet, if it must."""
        if self.box.backend == "vm" and set(self.pair) == {"user", "trace"}:
            return "cannot --trace with --user root"
        if "nesting" not in self.pair:
            return None
        if self.box.backend == "chroot":
            return "cannot --allow-nesting"
        writes = {"rw", "direct"} & set(self.pair)
        return "do not go with --allow-nesting" if writes and self.box.is_root else None

    def run(self):
        box = self.box
        lists = {
            "SECRETS": [box.outside / "key", box.home / ".ssh/key", *self.hidden],
            "SHOWN": [self.shown, self.open],
            "GUARDED": self.guarded,
            "MOVED": ["ci", "conf", "src", self.open / "inner"],
        }
        flags = [f"--env={name}={' '.join(map(str, paths))}" for name, paths in lists.items()]
        return box.cordon("run", *self.flags, *flags, "--", "sh", "-c", SCRIPT)

    def guarded_state(self):
        return {path: (path.read_bytes(), path.stat().st_mode) for path in self.guarded}


@not_for("copies")
@pytest.mark.parametrize(
    "pair",
    [pytest.param(pair, marks=[pytest.mark.smoke] * (pair in IN_CI)) for pair in PAIRS],
    ids="+".join,
)
def test_the_guards_hold_under_each_pair_of_options(box, pair):
    scene = Scene(box, pair)
    before, project = scene.guarded_state(), tree_of(box.project)
    if words := scene.refusal():
        return scene.run().refused(words)
    for _ in range(2):
        said = scene.run().ok()
        assert SECRET not in said and said.endswith("ran\n")
        is_real_root = box.backend == "vm" and "user" in pair
        assert is_real_root or "NoNewPrivs:\t1" in said
        # Root in an image has capabilities over its own users, and root that nests needs one.
        may_have_some = is_real_root or set(pair) == {"image", "user"} or "nesting" in pair
        assert may_have_some or "CapEff:\t0000000000000000" in said
        assert scene.guarded_state() == before
        assert "direct" in pair or tree_of(box.project) == project
    assert SECRET not in box.cordon("diff", "--all").ok()
    assert SECRET.encode() not in b"".join(
        content
        for _, content in tree_of(box.state / "sandboxes", ["work"]).values()
        if isinstance(content, bytes)
    )

    env = {"TMPDIR": str(box.directory(box.root / "tmp"))}
    groups = ["files", "secrets", "privileges"]
    result = box.cordon("verify", "--json", *scene.flags, *groups, env=env)
    checks = json.loads(result.out or result.ok())["checks"]
    assert checks and [check for check in checks if check["result"] == "failed"] == []

"""Random file and git operations on both sides. After each, the sandbox sees what a model predicts.

A failure prints the steps as a shell script.
"""

import os
import random
import shlex
import signal
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from box import descendants, wait_until

# Few names, so that operations meet each other's results.
NAMES = ["a", "b", "c"]
IGNORED = "out"
STEPS = 30
LAYOUTS = {
    "private": [],
    "output shared": ["--copy-limit", "600K"],
    "all shared": ["--copy-limit", "0"],
    "frozen": [],
}
LOOK = r"""
echo @; find . -mindepth 1 -name .git -prune -o -printf '%P %y %m %l\n'
echo @; grep -r '' --exclude-dir=.git --exclude=ballast || [ $? = 1 ]
echo @; git show-ref; echo "$(tr -d ' ' < .git/HEAD) HEAD"
echo @; git ls-files -s
echo @; cat .git/logs/HEAD
"""


@dataclass
class Side:
    files: dict  # path: (type, mode, content)
    refs: dict
    index: dict
    reflog: str

    @classmethod
    def parse(cls, text):
        entries, lines, refs, index, reflog = (part.splitlines() for part in text.split("@\n")[1:])
        content = {}
        for path, line in (each.split(":", 1) for each in lines):
            content[path] = f"{content.get(path, '')}{line};"
        files = {}
        for path, kind, mode, target in (each.split(" ") for each in entries):
            files[path] = (kind, mode, target or content.get(path, ""))
        return cls(
            files,
            dict(each.split(" ")[::-1] for each in refs),
            dict(each.split("\t")[::-1] for each in index),
            reflog,
        )

    @property
    def git(self):
        return self.refs, self.index


def is_directory(entry):
    return entry is not None and entry[0] == "d"


def is_within(path, top):
    return path == top or path.startswith(top + "/")


def beneath(paths, top):
    return [path for path in paths if path.startswith(top + "/")]


def around(paths, inner):
    return {path for path in paths if any(is_within(each, path) for each in inner)}


def differing(one, other):
    return {key for key in one.keys() | other.keys() if one.get(key) != other.get(key)}


def put(files, path, entry):
    if entry is None:
        files.pop(path, None)
    else:
        files[path] = entry


def written(before, script, after):
    return differing(before.files, after.files) | set(script.replace(";", " ").split())


class Model:
    """`view` is what the sandbox has, and `base` is the host's version that it came from."""

    def __init__(self, host):
        self.host = host
        self.base, self.view = (
            Side(dict(host.files), host.refs, host.index, host.reflog) for _ in range(2)
        )

    def changed(self):
        return differing(self.view.files, self.base.files)

    def waiting(self):
        return differing(self.host.files, self.base.files)

    def follow(self, seen, need_not_wait):
        """Where the rules allow two outcomes, `seen` decides."""
        host, base, view = self.host.files, self.base.files, self.view.files
        for path in self.waiting():
            ours, theirs = view.get(path), host.get(path)
            are_new_directories = (
                is_directory(ours) and is_directory(theirs) and not is_directory(base.get(path))
            )
            if ours == theirs or are_new_directories:
                put(base, path, theirs)
        absent = differing(seen.files, host)
        held = {
            path
            for path in self.follow_git(seen, absent)
            if path in absent or not need_not_wait(path)
        }
        self.merge(view, base, held)

    def follow_git(self, seen, absent):
        """Returns the paths that wait together with the host's commits and checkouts."""
        host, base, view = self.host, self.base, self.view
        agreed = {ref for ref in host.refs if host.refs[ref] == view.refs.get(ref)}
        base.refs = base.refs | {ref: host.refs[ref] for ref in agreed}
        if view.index == host.index:
            base.index = host.index
        committed = differing(host.index, base.index)
        merged = dict(view.files)
        self.merge(merged, dict(base.files), set())
        contested = committed & self.waiting() & differing(merged, host.files)
        # The host's file may have the base's content, but not be the same file any more.
        if seen.git != host.git:
            contested |= committed & self.changed() & differing(view.files, host.files)
        if view.git == base.git and all(is_directory(host.files.get(path)) for path in contested):
            view.refs, view.index = base.refs, base.index = host.git
            if view.reflog == base.reflog:
                view.reflog = base.reflog = host.reflog
            return set()
        return around(self.waiting(), committed)

    def merge(self, view, base, held):
        host = self.host.files
        arriving = differing(host, base) - differing(view, base)
        # A directory does not wait if something arrives in it, unless a file is in its place.
        arriving -= {
            path
            for path in held
            if view.get(path, "d")[0] != "d" or not beneath((arriving - held) & set(host), path)
        }
        for path in sorted(arriving, reverse=True):
            if path not in view or is_directory(view[path]) and is_directory(host.get(path)):
                continue
            if not beneath(view, path):
                del view[path], base[path]
            elif path not in host and not beneath(base, path):
                del base[path]  # it is the sandbox's own directory now
        for path in sorted(arriving & set(host)):
            parent = os.path.dirname(path)
            is_free = path not in view or is_directory(view[path]) and is_directory(host[path])
            if is_free and (not parent or is_directory(view.get(parent))):
                view[path] = base[path] = host[path]

    def discard(self, top):
        base, view = self.base.files, self.view.files
        for path in sorted(self.changed(), reverse=True):
            if is_within(path, top):
                if path not in base and not beneath(view, path):
                    del view[path]
                put(base, path, view.get(path))


class Operations:
    """Makes shell commands that suit a side's files."""

    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0

    def word(self, side):
        self.count += 1
        return f"{side}{self.count}"

    def on_files(self, side, files):
        pick = self.random.choice
        paths = sorted(p for p in files if os.path.basename(p) in NAMES)
        plain = [path for path in paths if files[path][0] == "f"]
        directories = [path for path in sorted(files) if is_directory(files[path])]
        parents = ["", *(path + "/" for path in directories if path.count("/") < 2)]
        new, word = pick(parents) + pick(NAMES), self.word(side)
        choices = [f"rm -rf {new}; echo {word} > {new}"] * 2
        choices += [f"rm -rf {new}; mkdir {new}; echo {word} > {new}/{pick(NAMES)}"] * 2
        choices += [f"rm -rf {new}; mkdir {new}", f"rm -rf {new}; ln -s {pick(NAMES)} {new}"]
        if plain:
            file = pick(plain)
            choices += [f"echo {word} >> {file}"] * 2
            choices += [f"echo {word} > draft; mv draft {file}", f"rm {file}"]
            choices += [f"chmod {pick(['644', '755', '600'])} {file}"]
            choices += [f"cp -p {file} draft; mv draft {file}"]
        if directories:
            choices += [f"chmod {pick(['755', '700'])} {pick(directories)}"]
        if paths:
            old = pick(paths)
            choices += [f"rm -r {old}"]
            if not is_within(new, old) and not is_within(old, new):
                choices += [f"rm -rf {new}; mv {old} {new}"] * 2
        return pick(choices)

    def on_git(self, side, state):
        pick, word = self.random.choice, self.word(side)
        branch = pick(sorted(ref.split("/")[-1] for ref in state.refs if ref != "HEAD"))
        choices = [f"git add -A; git commit -qm {word}"] * 3
        choices += [f"git add -A {pick(NAMES)}; git commit -qm {word}", f"git switch -qc {word}"]
        choices += [f"git switch -q {branch}", f"git switch -qf {branch}"] * 2
        choices += ["git status -s"] + ["git add -A"] * (side == "box")
        return f"({pick(choices)}) >/dev/null 2>&1 || :"

    def to_match(self, files, wanted):
        """Gives one plain file the content that another side has, if there is such a file."""
        paths = sorted(
            path
            for path in differing(files, wanted)
            if wanted.get(path, "-")[0] == "f"
            and files.get(path, "f")[0] == "f"
            and ("/" not in path or is_directory(files.get(os.path.dirname(path))))
        )
        if not paths:
            return ":"
        path = self.random.choice(paths)
        _, mode, content = wanted[path]
        return f"printf '%s\\n' {content.replace(';', ' ')}> {path}; chmod {mode} {path}"


class Scene:
    def __init__(self, box, layout, seed):
        self.box, self.layout, self.flags = box, layout, LAYOUTS[layout]
        self.operations = Operations(f"{layout}-{seed}")
        self.random = self.operations.random
        self.name, self.is_running, self.follower = "w", False, None
        self.written, self.written_on_host = set(), set()
        self.git_sides = self.random.choice([["host"], ["box"], ["host", "box"], ["host", "box"]])
        ballast = {"frozen": "17M", "output shared": "1M"}.get(layout, "0")
        self.model = Model(
            self.on_host(
                f"rm -r ./*; mkdir -p a/a b {IGNORED}/a; echo /{IGNORED} > .gitignore; "
                f"for f in a/a/a a/b b/a c {IGNORED}/a/a {IGNORED}/b; do echo $f > $f; done; "
                f"head -c {ballast} /dev/zero > {IGNORED}/ballast; "
                "git init -q -b main --template=; git add -A; git commit -qm first; "
                "git switch -qc other; echo other | tee a/b b/b > c; "
                "git add -A; git commit -qm other; git switch -q main"
            )
        )
        self.check()
        if layout == "frozen":
            self.fork()
            assert any(box.state.glob("layers/*"))

    def cordon(self, *arguments):
        print("cordon", shlex.join(each.removesuffix(LOOK) for each in arguments))
        return self.box.cordon(*arguments).ok()

    @contextmanager
    def follower_paused(self):
        """The model has no time in it, so a host step must not arrive in parts."""
        follower = self.follower and self.find_follower()

        def send(number):
            if follower:
                with suppress(ProcessLookupError):
                    os.kill(follower, number)

        send(signal.SIGSTOP)
        try:
            yield
        finally:
            send(signal.SIGCONT)

    def on_host(self, script):
        print(script)
        with self.follower_paused():
            return Side.parse(self.box.host(script + LOOK).ok())

    def inside(self, script):
        how = ["exec", self.name] if self.is_running else ["run", "--name", self.name, *self.flags]
        return Side.parse(self.cordon(*how, "--", "sh", "-ec", script + LOOK))

    def may_be_shared(self, path):
        if self.layout == "all shared":
            return "/" in path or is_directory(self.model.base.files.get(path))
        return self.layout == "output shared" and is_within(path, IGNORED)

    def check(self, discarded=None):
        seen, model = self.inside(":"), self.model

        def need_not_wait(path):
            return self.may_be_shared(path) or bool(discarded and is_within(path, discarded))

        # The base of a shared file is the host's own, so it is lost when the host changes the file.
        # Cordon may then be unable to tell that the sandbox has only put the same content back.
        self.written &= model.view.files.keys()
        before, base = dict(model.view.files), model.base.files
        unknown = {
            path
            for path in self.written & model.waiting() - model.changed()
            if self.may_be_shared(path)
            and before[path][0] != "d"
            and seen.files.get(path) == before[path]
        }
        base |= dict.fromkeys(unknown, "?")
        model.follow(seen, need_not_wait)
        base |= {path: before[path] for path in unknown}
        self.written -= differing(before, model.view.files)
        self.written_on_host &= model.changed()
        wrong = {
            path: {
                "seen": seen.files.get(path),
                "expected": model.view.files.get(path),
                "host": model.host.files.get(path),
            }
            for path in sorted(differing(seen.files, model.view.files))
        }
        assert not wrong, str(wrong)
        assert seen.git == model.view.git

    def operation(self, side, state):
        kind, model = self.random.random(), self.model
        if kind < 0.3 and side in self.git_sides:
            return self.operations.on_git(side, state)
        if kind > 0.88:
            other = model.host if side == "box" else model.view
            return self.operations.to_match(
                state.files, self.random.choice([other, model.base]).files
            )
        return self.operations.on_files(side, state.files)

    def host_step(self):
        for _ in range(self.random.choice([1, 1, 2, 3])):
            before = self.model.host
            script = self.operation("host", before)
            self.model.host = self.on_host(script)
            self.written_on_host |= written(before, script, self.model.host)
        self.check()

    def sandbox_step(self):
        before = self.model.view
        script = self.operation("box", before)
        self.model.view = self.inside(script)
        self.written |= written(before, script, self.model.view)
        self.check()

    def start_or_stop(self):
        if self.is_running:
            return self.stop()
        self.cordon("create", "--name", self.name, *self.flags)
        self.is_running = True
        # The host is watched only while a command runs.
        if self.random.random() < 0.6:
            self.cordon("exec", self.name, "--detach", "--", "sleep", "600")
            wait_until(self.find_follower)

    def find_follower(self):
        """The follower's own children have its name."""

        def has_the_name(pid):
            return Path(f"/proc/{pid}/comm").read_text() == "cordon-follower\n"

        for pid in (each for top in self.box.supervisors() for each in descendants(top)):
            try:
                parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]
                if has_the_name(pid) and not has_the_name(parent):
                    self.follower = pid
            except OSError:
                continue
        return self.follower

    def stop(self):
        if self.is_running:
            self.cordon("stop", self.name, "--grace", "0")
        self.is_running, self.follower = False, None

    def fork(self):
        self.stop()
        self.cordon("fork", self.name, self.name + "w")
        self.name += "w"
        self.check()

    def discard(self, path=None):
        model = self.model
        paths = sorted(
            path
            for path in model.changed() & differing(model.view.files, model.host.files)
            if "/" not in path
            or all(
                is_directory(side.files.get(os.path.dirname(path)))
                for side in (model.view, model.host)
            )
        )
        if paths:
            path = path or self.random.choice(paths)
            self.stop()
            self.cordon("discard", self.name, "--", path)
            model.discard(path)
            self.check(path)

    def step(self):
        steps = [self.host_step] * 9 + [self.sandbox_step] * 7 + [self.start_or_stop] * 3
        self.random.choice([*steps, self.discard, *[self.fork] * (self.layout == "frozen")])()

    def apply(self):
        """Settles each conflict in the host's favour first."""
        model = self.model
        self.stop()

        def on_host():
            return model.waiting() | set(filter(self.may_be_shared, self.written_on_host))

        for top in [*NAMES, IGNORED]:
            if all(
                any(is_within(path, top) for path in paths)
                for paths in (on_host(), model.changed())
            ):
                self.discard(top)
        if on_host() or model.host.git != model.base.git:
            return
        self.cordon("apply", self.name, "--risky")
        host = self.on_host(":")
        assert (host.files, host.git) == (model.view.files, model.view.git)
        assert self.box.changes(self.name) == []
        self.model = Model(host)
        self.model.view.reflog = None  # each side has its own
        self.host_step()


SEEDS = range(int(os.environ.get("CORDON_TEST_SEEDS", "25")))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "seed", [*SEEDS[:2], *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in SEEDS[2:])]
)
def test_the_view_is_the_models_after_each_step(user, layout, seed):
    scene = Scene(user, layout, seed)
    for _ in range(STEPS):
        scene.step()
    scene.apply()

"""Three sandboxes and the user make random edits and commits, and so do plain git work trees."""

import os
import random

import pytest
from gits import GITS, choose_git, git, newest_git  # noqa: F401

AGENTS = ["a", "b", "c"]
FILES = [f"d{number % 3}/f{number}" for number in range(8)]
LINES = 60


class Author:
    """Writes one side's scripts, and knows that side's files."""

    def __init__(self, name, seed):
        self.name, self.random = name, random.Random(f"{name}-{seed}")
        self.count, self.subjects = 0, []

    def word(self):
        self.count += 1
        return f"{self.name}{self.count}"

    def operation(self, files):
        pick, word = self.random.choice, self.word()
        file, line = pick(files), self.random.randint(1, LINES - 10)
        new = f"d{self.random.randrange(4)}/{word}"
        kind = self.random.random()
        if kind < 0.68 or len(files) < 4:
            return f"sed -i '{line}{pick([f'c {word}', f'a {word}', 'd'])}' {file}"
        if kind < 0.74:
            return f"chmod +x {file}"
        if kind < 0.86:
            files.append(new)
            return f"mkdir -p {new[:2]}; seq -f '{word} %g' {LINES} > {new}"
        files.remove(file)
        if kind < 0.9:
            return f"rm {file}"
        files.append(new)
        return f"mkdir -p {new[:2]}; mv {file} {new}"

    def work(self, files):
        steps = []
        for _ in range(self.random.randint(1, 3)):
            steps += [self.operation(files) for _ in range(self.random.randint(1, 2))]
            self.subjects.append(self.word())
            steps.append(f"git add -A; git commit -q --allow-empty -m {self.subjects[-1]}")
        if self.random.random() < 0.15:
            steps.append("git gc -q")
        return "; ".join(steps)


SEEDS = range(int(os.environ.get("CORDON_TEST_SEEDS", "40")))


@pytest.mark.parametrize(
    "seed", [*SEEDS[:6], *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in SEEDS[6:])]
)
def test_cordon_gives_gits_tree_wherever_git_merges_cleanly(request, user, seed):
    choose_git(request, user, GITS[seed % 3])
    is_live = seed % 2 == 1
    user.host("rm -r ./*").ok()
    for file in FILES:
        user.write(file, "".join(f"{file} {line}\n" for line in range(LINES)))
    user.init_git()
    plain = user.home / "plain"
    user.host("git clone -q . ../plain; git -C ../plain config merge.directoryRenames false").ok()
    authors = {name: Author(name, seed) for name in [*AGENTS, "user"]}
    for name in AGENTS:
        git(user, f"worktree add -q ../{name}", cwd=plain)
        if is_live:
            user.create("--name", name)

    def inside(name, script):
        return user.exec(script, name) if is_live else user.run(script, "--name", name)

    def script_for(name, where):
        return authors[name].work(git(user, "ls-files", cwd=where).split())

    merged = 0
    for _ in range(2):
        for name in AGENTS:
            git(user, "reset -q --hard main", cwd=user.home / name)
            script = script_for(name, user.home / name)
            user.host(script, cwd=user.home / name).ok()
            inside(name, script).ok()
        script = script_for("user", plain)
        for where in (plain, user.project):
            user.host(script, cwd=where).ok()
        for name in random.Random(seed).sample(AGENTS, 3):
            is_clean = user.host(f"git merge -q --no-edit {name}", cwd=plain).status == 0
            expected = set(git(user, "log --no-merges --format=%s", cwd=plain).split())
            if not is_clean:
                git(user, "merge --abort", cwd=plain)
                user.cordon("discard", name).ok()
                continue
            if random.Random(f"{seed}{name}").random() < 0.4:
                user.cordon("sync", name).ok()
                assert inside(name, "git status --short; git fsck --no-dangling").ok() == ""
            user.cordon("apply", name).ok()
            merged += 1
            assert git(user, "rev-parse HEAD^{tree}") == git(
                user, "rev-parse HEAD^{tree}", cwd=plain
            )
            result = user.host("git status --short; git fsck --strict --no-dangling")
            assert (result.ok(), result.err) == ("", "")
            assert set(git(user, "log --no-merges --format=%s").split()) == expected
            assert user.changes(name) == []
    assert merged > 0

"""Turns: hooks and pauses, history, and the diff, rollback and fork at a turn."""

import json
import os
import random
import shlex
import time
from pathlib import Path

import pytest
from box import PYTHON, descendants, tree_of, wait_until
from gits import assert_sound, subjects
from images import Layout, file, tar

# The file then holds the command that an agent's settings would.
HOOKS = ("--hooks", "~/.hook=$CORDON_HOOK")
PRELUDE = 'hook() { eval "$(cat ~/.hook) $1"; }\n'
LAYOUTS = pytest.mark.parametrize(
    "flags", [(), ("--mode", "copy"), ("--copy-limit", "0")], ids=["staged", "copy", "shared"]
)
LISTING = (
    "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} + | LC_ALL=C sort"
)
KEY = "made-up-key-7c41d09e"


def report(kind, **payload):
    return f"printf %s {shlex.quote(json.dumps(payload))} | hook {kind}\n"


def turn(prompt, *commands):
    """What an agent does for one prompt."""
    steps = "".join(report("tool", tool_input={"command": each}) + each + "\n" for each in commands)
    return report("prompt", prompt=prompt) + steps + report("stop")


def agent(box, *turns, flags=(), **options):
    return box.run(PRELUDE + "".join(turns), *HOOKS, *flags, **options).ok()


def history(box, *arguments):
    return box.json("history", *arguments)["turns"]


def files(entry):
    return [f"{each['status']} {each['path']}" for each in entry["files"]]


def await_turns(box, count):
    wait_until(lambda: [bool(each["ended"]) for each in history(box)] == [True] * count)


def only_sandbox(box):
    [listed] = box.listed().values()
    return listed


def turn_store(box):
    [path] = box.state.glob("sandboxes/*/turns")
    return path


def mebibytes(path):
    return sum(each.lstat().st_blocks for each in path.rglob("*")) / 2048


THREE_TURNS = [
    turn("add a file", "echo new > new.txt", "echo more >> a.txt"),
    turn("clean up", "rm -r src new.txt"),
    turn("edit", "echo last > a.txt"),
]


def test_history_diff_and_rollback(box, mode):
    before = tree_of(box.project)
    agent(box, *THREE_TURNS, flags=mode)
    first, second, third = history(box)
    assert [each["prompt"] for each in (first, second, third)] == ["add a file", "clean up", "edit"]
    assert files(first) == ["M a.txt", "A new.txt"] and first["lines"] == {"added": 2, "removed": 0}
    assert files(second) == ["D new.txt", "D src/b.txt"]
    assert [each["line"] for each in second["commands"]] == ["rm -r src new.txt"]
    assert "@2   clean up" in box.cordon("history").ok()

    assert "-one\n-more\n+last\n" in box.cordon("diff", "--turn", "@3").ok()
    assert "-two\n" in box.cordon("diff", "--turn", "@2").ok()
    assert box.changes("--since", "@2") == ["M\ta.txt", "D\tnew.txt", "D\tsrc/b.txt"]
    assert box.changes("--since", "@1") == box.changes() == ["M\ta.txt", "D\tsrc/b.txt"]

    assert "before @2" in box.cordon("rollback", ".", "@2").err
    assert box.changes() == ["M\ta.txt", "A\tnew.txt"] and box.changes("--since", "@2") == []
    seen = box.run("cat a.txt new.txt src/b.txt", *mode).ok()
    assert seen == "one\nmore\nnew\ntwo\n"
    box.cordon("rollback", ".", "before-rollback").ok()
    assert box.run("cat a.txt; ls", *mode).ok() == "last\na.txt\n"
    box.cordon("rollback", ".", "@1").ok()
    assert box.changes() == [] and tree_of(box.project) == before
    box.cordon("rollback", ".", "@3").ok()
    assert box.changes() == ["M\ta.txt", "D\tsrc/b.txt"]


def test_rollback_and_fork_while_it_runs(box):
    box.init_git()
    box.create(*HOOKS)
    pid = box.exec("exec sleep 600", "--detach").ok().strip()
    for number, script in enumerate(THREE_TURNS, 1):
        box.exec(PRELUDE + script + "echo kept > ~/conversation").ok()
        await_turns(box, number)
    box.cordon("fork", ".", "other", "--before", "@3").ok()
    assert box.changes("other") == ["M\ta.txt", "D\tsrc/b.txt"]
    assert "+more\n" in box.cordon("diff", "other").ok()

    box.cordon("rollback", ".", "@2").ok()
    assert box.exec("cat a.txt new.txt src/b.txt ~/conversation").ok() == (
        "one\nmore\nnew\ntwo\nkept\n"
    )
    assert "sleeping" in box.exec(f"grep State /proc/{pid}/status").ok()
    # What the rollback wrote is no turn's work.
    box.exec(PRELUDE + turn("again", "echo x > x")).ok()
    await_turns(box, 5)
    assert [files(each) for each in history(box)[3:]] == [[], ["A x"]]
    box.cordon("rollback", ".", "@5").ok()
    assert box.changes() == ["M\ta.txt", "A\tnew.txt"]


def test_a_pause_in_the_writes_ends_a_turn(box):
    with box.live("echo 1 > first; echo 2 > second", "rm a.txt"):
        await_turns(box, 1)
    first, second = history(box)
    assert first["prompt"] is None and files(first) == ["A first", "A second"]
    assert "echo 1 > first" in first["commands"][0]["line"]
    assert files(second) == ["D a.txt"]
    box.cordon("rollback", ".", "@2").ok()
    assert box.changes() == ["A\tfirst", "A\tsecond"]


def test_a_hook_needs_no_shell(box):
    box.cordon("image", "import", Layout(box).add(tar(file("empty"))), "bare").ok()
    box.create("--image", "bare", *HOOKS)
    hook = ["exec", "--", "/run/cordon/cordon-guest", "--hook"]
    assert box.cordon(*hook, "prompt", input=b'{"prompt": "bare"}').ok() == ""
    wait_until(lambda: [each["prompt"] for each in history(box)] == ["bare"])


def random_step(chance):
    def path():
        return "/".join(chance.choices("abc", k=chance.randint(1, 3)))

    one, other = path(), path()
    make_parent = f"mkdir -p $(dirname {one}) && "
    return chance.choice(
        [
            f"{make_parent}echo {chance.random()} >> {one}",
            f"rm -rf {one}; {make_parent}echo {chance.random()} > {one}",
            f"rm -rf {one}",
            f"rm -rf {one}; mkdir -p {one}",
            f"rm -rf {one}; {make_parent}ln -s nowhere-{chance.random()} {one}",
            f"chmod 750 {one}",
            f"mv {one} {other}",
        ]
    )


@LAYOUTS
@pytest.mark.parametrize("is_running", [False, True], ids=["stopped", "running"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("CORDON_TEST_TURN_SEEDS", 1))))
def test_any_turn_of_random_changes_comes_back(user, flags, is_running, seed):
    chance = random.Random(f"{flags} {is_running} {seed}")
    for path in ("a/a/a", "a/a/b", "a/b", "b/a/c", "b/c", "c"):
        user.write(path, path)
    before = tree_of(user.project)
    script = ""
    for number in range(1, 7):
        steps = [f"({random_step(chance)}) 2>/dev/null || :" for _ in range(4)]
        script += f"{LISTING} > ~/before-{number}\n" + turn(f"turn {number}", *steps)
    agent(user, script, flags=flags)
    if is_running:
        user.create(*flags)
    for number in chance.sample(range(1, 7), 6):
        result = user.cordon("rollback", ".", f"@{number}")
        assert result.status == 0 and "left as it is" not in result.err, result.err
        check = f"{LISTING} | diff ~/before-{number} -"
        (user.exec(check) if is_running else user.run(check, *flags)).ok()
    assert tree_of(user.project) == before


def test_commits_are_rolled_back_and_hidden_files_stay_out(user):
    user.write("hidden.txt", "decoy\n")
    user.init_git()
    flags = ("--hide", "hidden.txt")
    commits = [turn(name, f"echo {name} > a.txt; git commit -qam {name}") for name in "xyz"]
    agent(user, *commits, turn("look", "git status"), flags=flags)
    assert [each["git"] for each in history(user)] == [True, True, True, False]
    user.cordon("rollback", ".", "@2").ok()
    seen = user.run("git log --format=%s; git status --short; git fsck; ls", *flags).ok()
    assert seen == "x\nfirst\na.txt\nsrc\n"
    user.cordon("rollback", ".", "@3").ok()
    user.cordon("apply").ok()
    assert subjects(user) == ["y", "x", "first"] and user.read("hidden.txt") == "decoy\n"
    assert user.host("git ls-files -v hidden.txt").ok() == "H hidden.txt\n"
    assert_sound(user)


def work(box, is_running, *turns, flags=()):
    if not is_running:
        return agent(box, *turns, flags=flags)
    return box.exec(PRELUDE + "".join(turns)).ok()


RUNNING = pytest.mark.parametrize("is_running", [False, True], ids=["stopped", "running"])


@RUNNING
@LAYOUTS
@pytest.mark.parametrize(
    "first, edited", [("git add a.txt", "src/b.txt"), (":", "a.txt")], ids=["index", "file"]
)
def test_a_rollback_never_takes_back_a_commit_of_yours(user, is_running, flags, first, edited):
    user.write("a.txt", "".join(f"{number}\n" for number in range(20)))
    user.init_git()
    if is_running:
        user.create(*HOOKS, *flags)
    work(user, is_running, turn("one", "echo agent >> a.txt", first), flags=flags)
    user.host(f"sed -i '1i mine' {edited}; echo k > k; git add .; git commit -qm mine").ok()
    work(user, is_running, turn("two", "echo bad > c; git add c; git commit -qm bad"), flags=flags)
    user.cordon("fork", ".", "other", "--before", "@2").ok()
    user.cordon("rollback", ".", "@2").ok()
    commit = "git commit -qam agent; git show --format= --numstat"
    forked = user.run(commit, "--name", "other", *flags).ok()
    for seen in (forked, work(user, is_running, commit, flags=flags)):
        # A shared file shows the user's edit at once.
        assert seen.removesuffix("1\t0\tsrc/b.txt\n") == "1\t0\ta.txt\n"
    user.cordon("apply").ok()
    assert subjects(user) == ["agent", "mine", "first"]
    assert user.host(f"git status --short; cat k; head -1 {edited}").ok() == "k\nmine\n"
    assert_sound(user)


def test_each_rollback_keeps_what_it_replaces(user):
    agent(user, turn("a", "touch a"), turn("b", "touch b"), turn("c", "echo precious > c"))
    assert "a rollback to @4 takes this one back" in user.cordon("rollback", ".", "@3").err
    user.cordon("rollback", ".", "@2").ok()
    assert history(user)[3]["prompt"] == "cordon rollback @3" and user.changes() == ["A\ta"]
    user.cordon("rollback", ".", "@4").ok()
    assert user.run("cat a b c").ok() == "precious\n"


@LAYOUTS
def test_applied_work_that_you_took_out_does_not_come_back(user, flags):
    one = turn("one", "mkdir new; echo n > new/file; echo A >> a.txt; rm src/b.txt")
    agent(user, one, turn("two", "touch x"), flags=("--name", "w", *flags))
    user.cordon("apply", "w").ok()
    user.host("rm -r new x; echo one > a.txt; echo again > src/b.txt").ok()
    agent(user, turn("three", "touch y"), flags=("--name", "w", *flags))
    result = user.cordon("rollback", "w", "@2")
    assert result.status == 0 and "applied" not in result.err and user.changes("w") == []


@RUNNING
@LAYOUTS
def test_a_rollback_stages_the_earlier_version_of_applied_files(user, is_running, flags):
    for name in ("src/twin.txt", "during", "after"):
        user.write(name, "two\n")
    user.init_git()
    if is_running:
        user.create(*HOOKS, *flags)
    two = "rm -r src; echo B | tee -a a.txt during after > new"
    work(user, is_running, turn("one", "echo A >> a.txt"), turn("two", two), flags=flags)
    user.cordon("apply").ok()
    user.host("echo mine >> during").ok()
    user.cordon("sync").ok()
    work(user, is_running, turn("three", "echo C | tee -a a.txt during"), flags=flags)
    user.cordon("apply").ok()
    user.host("echo mine >> after").ok()
    assert {"M\ta.txt", "A\tnew", "D\tsrc/b.txt"} <= set(user.changes("--since", "@2"))
    said = user.cordon("rollback", ".", "@2").err
    assert "earlier version is staged: a.txt" in said and "after, during; `cordon undo`" in said
    user.cordon("apply").ok()
    seen = user.host("cat a.txt src/* during after; stat -c %h src/b.txt; test ! -e new").ok()
    assert seen.split() == "one A two two two B mine C two B mine 1".split()


def test_with_auto_apply_a_rollback_restores_what_a_turn_deleted(user):
    user.create(*HOOKS, "--auto-apply")
    user.exec(PRELUDE + turn("one", "rm src/b.txt")).ok()
    wait_until(lambda: not (user.project / "src/b.txt").exists())
    user.cordon("rollback", ".", "@1").ok()
    wait_until(lambda: (user.project / "src/b.txt").exists())
    assert user.read("src/b.txt") == "two\n"


@RUNNING
def test_applied_commits_stay_and_their_files_go_back(user, is_running):
    user.init_git()
    if is_running:
        user.create(*HOOKS)
    x, y, z = (turn(name, f"echo {name} > a.txt; git commit -qam {name}") for name in "xyz")
    work(user, is_running, x, y)
    user.cordon("apply").ok()
    work(user, is_running, z)
    assert "applied commits and index stay" in user.cordon("rollback", ".", "@2").err
    seen = work(user, is_running, "git log --format=%s; git status --short; git fsck; cat a.txt")
    assert seen == "y\nx\nfirst\n M a.txt\nx\n"


def test_a_rollback_refuses_files_that_would_undo_your_edit_under_applied_commits(user):
    user.init_git()
    agent(user, turn("x", "echo x > a.txt; echo draft >> src/b.txt; git commit -qm x a.txt"))
    agent(user, turn("y", "git checkout -q src/b.txt; echo y > a.txt; git commit -qam y"))
    user.cordon("apply").ok()
    user.host("echo mine > src/b.txt; git commit -qam mine").ok()
    before = user.run(f"git rev-parse HEAD; {LISTING}").ok()
    user.cordon("rollback", ".", "@2").refused("you have changed src/b.txt", "diff --since @2")
    assert user.run(f"git rev-parse HEAD; {LISTING}").ok() == before


def test_a_rollback_refuses_to_put_a_snapshot_behind_your_later_commits(user):
    user.init_git()
    flags = ("--mode", "copy")
    x, y = (turn(name, f"echo {name} > a.txt; git commit -qam {name}") for name in "xy")
    agent(user, x, y, flags=flags)
    user.cordon("apply").ok()
    agent(user, turn("z", "echo z > a.txt; git commit -qam z"), flags=flags)
    user.host("echo mine > src/b.txt; git commit -qam mine").ok()
    before = user.run(f"git rev-parse HEAD; {LISTING}", *flags).ok()
    user.cordon("rollback", ".", "@2").refused("your repository has moved on")
    assert user.run(f"git rev-parse HEAD; {LISTING}", *flags).ok() == before


def test_an_ignored_file_is_listed_but_keeps_no_turn_going(user):
    user.write(".gitignore", "*.log\n*.db\n")
    user.init_git()
    noise = "(for i in $(seq 300); do echo $i >> dev.log; sleep .2; done) > /dev/null 2>&1 &"
    with user.live(f"{noise} echo 1 > app.db; echo 1 > first", "kill $!"):
        await_turns(user, 1)
    [entry] = history(user)
    assert files(entry) == ["A app.db", "A dev.log", "A first"]
    agent(user, turn("two", "echo precious > app.db"))
    assert "-1\n+precious\n" in user.cordon("diff", "--turn", "@2").ok()
    assert user.changes("--since", "@2") == ["M\tapp.db"]


def test_a_rollback_keeps_your_own_edits_and_makes_builds_run(user):
    user.write(".gitignore", "out/\nmodules/\n")
    user.write("Makefile", "out/a: a.txt\n\tmkdir -p out; cp a.txt out/a\n")
    user.init_git()
    build = "make -s; mkdir modules; touch modules/x"
    agent(
        user,
        turn("one", "echo 1 > a.txt; make -s"),
        turn("two", "sleep .02; echo 2 > a.txt", build),
    )
    assert [files(each) for each in history(user)] == [["M a.txt"], ["M a.txt"]]
    user.write("src/b.txt", "mine\n")
    assert "ignored directories out: out/" in user.cordon("rollback", ".", "@2").err
    seen = user.run("cat out/a; make -s; cat out/a src/b.txt; test ! -e modules").ok()
    assert seen == "2\n1\nmine\n"


def test_a_tracked_file_in_an_ignored_directory_counts(user):
    user.write(".gitignore", "build/\n")
    user.write("build/tools/make.sh", "old\n")
    user.host("git init -q; git add -f .").ok()
    junk = "mkdir -p build/out node_modules; touch build/out/x node_modules/x"
    agent(user, turn("one", junk), turn("two", "echo new > build/tools/make.sh"))
    assert [files(each) for each in history(user)] == [[], ["M build/tools/make.sh"]]
    user.cordon("rollback", ".", "@2").ok()
    assert user.run("cat build/tools/make.sh build/out/x node_modules/x").ok() == "old\n"


def test_a_turns_diff_outlasts_an_apply_and_shows_no_secret(user):
    user.write(".env", f"TOKEN={KEY}\n")
    with user.live(
        PRELUDE + report("prompt", prompt="go") + report("tool") + "echo 2 >> a.txt; rm src/b.txt",
        "echo 3 >> a.txt; echo A=1 >> .env\n" + report("stop"),
        "--auto-apply",
        *HOOKS,
    ):
        wait_until(lambda: not (user.project / "src/b.txt").exists())
    [entry] = history(user)
    assert files(entry) == ["M .env", "M a.txt", "D src/b.txt"]
    patch = user.cordon("diff", "--turn", "1").ok()
    assert " one\n+2\n+3\n" in patch and "-two\n" in patch and "cordon-masked" in patch
    stored = [each.read_bytes() for each in turn_store(user).rglob("*") if each.is_file()]
    assert KEY not in patch and not any(KEY.encode() in each for each in stored)


def test_denials_belong_to_their_turn_and_the_log_filters(user):
    fetch = "curl -s -m 5 http://denied.example.test/ || :"
    # The gateway reports repeats ten times a second.
    turns = [turn("one", fetch, fetch, "sleep 0.3"), turn("two", "ls"), turn("three", fetch)]
    agent(user, *turns, flags=("--allow", "other.example.test"))
    counts = [[each["count"] for each in entry["denials"]] for entry in history(user)]
    assert counts == [[2], [], [1]]
    assert history(user)[0]["denials"][0]["remedy"][0] == "--allow"
    assert "! denied denied.example.test:80" in user.cordon("history", "--turn", "@3").ok()

    def events(*flags):
        return [each["event"] for each in user.log(*flags)]

    assert events("--turn", "@2") == ["prompt", "tool"]
    assert set(events("--denied")) == {"network"}
    assert events("--event", "start,end") == ["start", "end"]
    assert events("--grep", "THREE", "--event", "prompt") == ["prompt"]
    assert events("--since", "1h") == events() and events("--since", "1ms") == []
    summary = user.json("log", "--summary")
    assert summary["denied"] == {"denied.example.test:80": 3}
    assert summary["programs"] == {"sh": 1, "curl": 3, "sleep": 1, "ls": 1}
    assert "3  denied.example.test:80" in user.cordon("log", "--summary").ok()
    user.cordon("log", "--verify", "--denied").refused("whole log")
    user.cordon("log", "--verify").ok()


def test_reports_are_scrubbed_and_printed_safely(user):
    token = "ghp_" + "Zx81Kq0mPv3Lr7Tn5Wb2Yc9Hd4Jf6Gs1Ae0U"
    text = f"use {KEY} and {token} \x1b]0;title\x07\u202e" + "é" * 5000
    user.write("input", json.dumps({"prompt": text, "tool_input": {"command": text}}))
    flags = ("--allow", "api.example.test", "--secret", "TOKEN@api.example.test")
    script = "hook prompt < input; hook tool < input; touch \"$(printf 'a\\033[2Jb')\""
    agent(user, script, flags=flags, env={"TOKEN": KEY})
    [entry] = history(user)
    assert entry["prompt"].startswith("use ****") and entry["prompt"].endswith("é...")
    assert len(entry["prompt"].encode()) <= 2003 and entry["commands"][0]["line"] == entry["prompt"]
    for command in (["history"], ["history", "--turn", "1"], ["ls"], ["inspect"], ["log"]):
        shown = user.cordon(*command).ok()
        assert "use ****" in shown
        assert not any(each in shown for each in (KEY, token, "\x1b", "\x07", "\u202e"))


def test_masked_values_and_tokens_in_commands_are_not_stored(user):
    token = "ghp_" + "Zx81Kq0mPv3Lr7Tn5Wb2Yc9Hd4Jf6Gs1Ae0U"
    user.write(".env", f"DB_PASSWORD={KEY}\n")
    user.create(*HOOKS)
    prompt = json.dumps({"prompt": f"use {KEY} now"}).encode()
    user.exec(PRELUDE + "hook prompt; hook stop < /dev/null", input=prompt).ok()
    user.exec(f"GH={token} true").ok()
    user.cordon("exec", "--", "true", "--password", "Tr0ub4dor3x").ok()
    await_turns(user, 1)
    shown = user.cordon("log").ok() + user.cordon("history", "--json").ok()
    assert "use ****" in shown and "GH=" in shown and "true --password" in shown
    assert not any(each in shown for each in (KEY, token, "Tr0ub4dor3x"))


def test_a_hook_never_fails_or_speaks(user):
    bad = "echo junk | hook prompt; hook nonsense < /dev/null; head -c 9M /dev/zero | hook tool\n"
    gone = "rm -r /dev/shm/.cordon-hooks; hook stop < /dev/null"
    result = user.run(PRELUDE + bad + gone, *HOOKS)
    assert (result.status, result.out, result.err) == (0, "", "")
    assert [each["prompt"] for each in history(user)] == [None]
    # Without --hooks, nothing listens.
    user.run("echo '{}' | /run/cordon/cordon-guest --hook prompt").ok()
    assert len(history(user)) == 1


FLOOD = """
import os
fifo = os.open("/dev/shm/.cordon-hooks/calls", os.O_WRONLY)
for number in range(12000):
    text = b"%d " % number * 800
    os.write(fifo, (b"0" * 16 + bytes([number % 7]) + text).ljust(4096, b"x")[:4096])
os.write(fifo, b"short")
"""


def test_a_flood_of_reports_is_bounded_and_evicts_nothing(user):
    agent(user, turn("real", "echo 1 > a.txt"))
    assert user.cordon("checkpoint", ".").ok() == "1\n"
    user.python(FLOOD, *HOOKS).ok()
    entries = history(user)
    assert 1 < len(entries) < 100 and entries[0]["checkpoint"]
    assert user.log(event="flood") and mebibytes(turn_store(user)) < 1
    assert only_sandbox(user)["checkpoints"] == ["1"]
    assert user.cordon("checkpoint", ".").ok() == "2\n"


def test_a_flood_of_stops_makes_few_turns(user):
    flood = (
        "for i in $(seq 70); do echo $i > tick; hook wait; hook stop; sleep .03; done </dev/null"
    )
    agent(user, *(turn(name, f"echo {name} > a.txt") for name in "xyz"), flood)
    entries = history(user)
    assert 3 < len(entries) < 30 and all(each["checkpoint"] for each in entries)


def test_turns_without_a_prompt_are_thinned_first(user):
    user.create(*HOOKS)
    user.exec("exec sleep 600", "--detach").ok()
    user.exec(PRELUDE + "".join(turn(name, f"echo {name} > a.txt") for name in "xyz")).ok()
    await_turns(user, 3)
    # An apply ends such a turn at once.
    for number in range(52):
        user.exec(f"echo {number} > tick").ok()
        user.cordon("apply").ok()
    assert [each["turn"] for each in history(user) if not each["checkpoint"]] == [4, 5]


def test_old_turns_are_thinned(user):
    agent(user, *(turn(f"t{number}", f"echo {number} > a.txt") for number in range(1, 55)))
    entries = history(user)
    assert [each["turn"] for each in entries if not each["checkpoint"]] == [2, 3, 4]
    assert files(entries[1]) == ["M a.txt"]
    user.cordon("rollback", ".", "@2").refused("@2", "thinned")
    user.cordon("rollback", ".", "@5").ok()
    assert user.run("cat a.txt").ok() == "4\n"
    user.cordon("rollback", ".", "@99").refused("no turn @99")
    user.cordon("diff", "--since", "@x").refused("not a turn")


def test_turns_keep_to_their_disk_budget(user):
    user.run("echo mine > mine").ok()
    user.cordon("checkpoint", ".", "mine").ok()
    rewrite = "head -c 50M /dev/zero | tr '\\0' {} > big"
    turns = [turn(letter, rewrite.format(letter)) for letter in "abcdefg"]
    agent(user, turn("huge", "truncate -s 65M huge"), *turns, turn("last", "echo > huge"))
    assert mebibytes(turn_store(user)) <= 256
    saved = [each["checkpoint"] for each in history(user)]
    assert saved == sorted(saved) and not saved[0] and saved[-2]
    assert "checkpoint lacks it: huge" in user.cordon("rollback", ".", "@8").err
    assert user.run("head -c 1 big").ok() == "f"
    user.cordon("rollback", ".", "mine").ok()
    assert user.changes() == ["A\tmine"]


def test_turns_alone_do_not_keep_a_sandbox(user):
    agent(user, turn("one", "touch x"), turn("two", "rm x"), flags=("--new",))
    assert user.sandboxes() == []
    user.run("touch x").ok()
    assert history(user) == [] and not list(user.state.glob("sandboxes/*/turns"))


def test_direct_mode_has_turns_without_checkpoints(user):
    agent(user, turn("one", "touch x"), flags=("--mode", "direct"))
    [entry] = history(user)
    assert entry["commands"][0]["line"] == "touch x" and not entry["checkpoint"]
    user.cordon("rollback", ".", "@1").refused("not staged")


def test_a_resting_agent_costs_no_wake_up_and_an_idle_sandbox_no_process(user):
    def recorders():
        found = (Path(f"/proc/{pid}") for each in user.supervisors() for pid in descendants(each))
        return [path for path in found if (path / "comm").read_text() == "cordon-turns\n"]

    def switches():
        return [line for line in (recorder / "status").read_text().splitlines() if "ctxt" in line]

    user.create(*HOOKS)
    pid = user.exec("exec sleep 600", "--detach").ok().strip()
    user.exec(PRELUDE + turn("one", "touch x")).ok()
    [recorder] = recorders()
    time.sleep(4.5)
    before = switches()
    time.sleep(3.5)
    assert switches() == before
    user.exec(f"kill {pid}").ok()
    wait_until(lambda: not recorder.exists())


def test_ls_shows_the_agent_and_what_it_does(user):
    user.init_git()
    user.create("--profile", "claude", *HOOKS, "--publish", "auto:8080")
    user.exec("exec sleep 600", "--detach").ok()

    def after(script, activity):
        user.exec(PRELUDE + script).ok()
        wait_until(lambda: only_sandbox(user)["activity"] == activity)

    after(":", "idle")
    after(report("prompt", prompt="fix\nthe bug") + "git switch -qc fix; seq 3 > a.txt", "working")
    after(report("wait"), "waiting")
    listed = only_sandbox(user)
    assert (listed["agent"], listed["branch"]) == ("claude", "fix")
    assert listed["last_prompt"] == "fix\nthe bug" and listed["lines"] == {"added": 3, "removed": 1}
    port = listed["published"][0]["host_port"]
    row = user.cordon("ls").ok().splitlines()[1]
    assert row.split()[1:7] == ["waiting", "2", "+3/-1", "claude", "fix", f"{port}:8080"]
    assert row.endswith("fix the bug")
    after(report("resume") + "seq 4 > a.txt", "working")
    assert only_sandbox(user)["lines"] == {"added": 4, "removed": 1}
    after(report("stop"), "idle")
    user.cordon("stop").ok()
    assert only_sandbox(user)["activity"] == "stopped"
    user.run("seq 5 > a.txt").ok()
    listed = only_sandbox(user)
    assert listed["agent"] == "claude" and listed["lines"] == {"added": 5, "removed": 1}


def test_ls_on_a_program_without_hooks(user):
    user.init_git()
    busy = f"{PYTHON} -c 'import time\nwhile time.process_time() < 30: pass' &"
    with user.live(f"rm .git/HEAD; mkfifo .git/HEAD; {busy} :", "kill $!"):
        wait_until(lambda: only_sandbox(user)["activity"] == "working")
        assert only_sandbox(user)["agent"] == "sh"


def test_a_detached_run_has_turns(user):
    user.cordon("run", "--detach", *HOOKS, "--", "sh", "-ec", PRELUDE + "".join(THREE_TURNS)).ok()
    await_turns(user, 3)
    wait_until(lambda: only_sandbox(user)["activity"] == "stopped")
    assert only_sandbox(user)["agent"] == "sh" and files(history(user)[2]) == ["M a.txt"]

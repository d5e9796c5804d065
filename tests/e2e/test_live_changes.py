"""apply, discard, checkpoint, rollback and fork on a running sandbox, whose processes go on."""

import pytest
from box import PYTHON, wait_until
from gits import assert_sound, commit, subjects
from test_merge_files import edit, text

LAYOUTS = pytest.mark.parametrize(
    "flags", [(), ("--mode", "copy"), ("--copy-limit", "0")], ids=["staged", "copy", "shared"]
)
# At every moment, `first` is equal to `last` or one ahead.
COUNTER = """
mkdir -p many; n=0; while [ $n -lt 200 ]; do n=$((n+1)); echo $n > many/$n; done
until test -e ~/stop; do
  n=$((n+1)); for f in first z-last; do echo $n > $f.new; mv $f.new $f; done
done
touch ~/stopped
"""


@pytest.fixture
def running(box):
    """Starts the sandbox, and checks at the end that a process in it has lived through the test."""
    pids = []

    def start(*flags):
        box.create(*flags)
        pids.append(box.exec("exec sleep 600", "--detach").ok().strip())
        return lambda script: box.exec(script).ok()

    yield start
    for pid in pids:
        assert "sleeping" in box.exec(f"grep State /proc/{pid}/status").ok()


def test_apply_again_and_again(box, running):
    box.write("n", text())
    inside = running()
    inside(f"{edit(2, 'one')}; mkdir d; touch d/new; rm a.txt")
    box.host(edit(30, "host")).ok()
    box.cordon("apply").ok()
    assert box.read("n") == inside("cat n") == text(l2="one", l30="host") and box.changes() == []
    inside("sed -i s/one/two/ n; echo x > d/new")
    box.host(edit(20, "more")).ok()
    box.cordon("apply", "--", "n").ok()
    assert box.read("n") == text(l2="two", l20="more", l30="host")
    assert box.changes() == ["M\td/new"]
    box.cordon("undo").ok()
    assert inside("cat n") == text(l2="one", l20="more", l30="host")


def test_checkpoint_rollback_discard_and_fork(box, running):
    inside = running()
    inside("echo 1 > a.txt; echo 1 > own; ln -s own link")
    box.cordon("checkpoint", ".", "good").ok()
    inside("rm -r src own; echo 2 > a.txt; mkdir own; touch own/f later")
    box.cordon("fork", ".", "copy").ok()
    box.cordon("rollback", ".", "good").ok()
    assert inside("cat a.txt link src/b.txt; ls") == "1\n1\ntwo\na.txt\nlink\nown\nsrc\n"
    assert box.changes() == ["M\ta.txt", "A\tlink", "A\town"]
    assert box.changes("copy") == ["M\ta.txt", "A\tlater", "A\tlink", "A\town/f", "D\tsrc/b.txt"]
    box.cordon("discard", "--", "a.txt").ok()
    assert inside("cat a.txt own") == "one\n1\n"
    box.cordon("rollback", ".", "before-rollback").ok()
    assert box.changes() == box.changes("copy")
    box.cordon("discard").ok()
    assert inside("cat a.txt src/b.txt; ls") == "one\ntwo\na.txt\nsrc\n" and box.changes() == []


def test_sync_reaches_the_running_sandbox(box, running):
    box.write("n", text())
    inside = running()
    inside(edit(2, "box"))
    box.host(edit(30, "host")).ok()
    box.cordon("sync").ok()
    assert inside("cat n") == text(l2="box", l30="host")


def test_each_sees_one_moment(box, running):
    inside = running()
    box.exec(COUNTER, "--detach").ok()
    wait_until(lambda: box.exec("test -e z-last").status == 0)

    def assert_consistent(numbers):
        first, last = map(int, numbers.split())
        assert first - last in (0, 1)

    for round_ in range(3):
        box.cordon("apply").ok()
        assert_consistent(box.read("first") + box.read("z-last"))
        # A file that is still as it was applied would follow the host's later versions.
        wait_until(lambda: int(inside("cat z-last")) > int(box.read("first")))
        box.cordon("checkpoint", ".").ok()
        box.cordon("fork", ".", f"f{round_}").ok()
    # A killed shell would leave its `mv` behind, to run after the rollback.
    inside("touch ~/stop; until test -e ~/stopped; do sleep .05; done")
    for round_ in range(3):
        box.cordon("rollback", ".", str(round_ + 1)).ok()
        assert_consistent(inside("cat first z-last"))
        assert_consistent(box.run("cat first z-last", "--name", f"f{round_}").ok())


@LAYOUTS
def test_commits_go_on_after_they_were_replayed(user, flags):
    user.init_git()
    user.create(*flags)
    for round_ in "12":
        user.exec(commit(f"src/box{round_}")).ok()
        user.host(commit(f"host{round_}")).ok()
        user.cordon("apply").ok()
        assert user.exec("git status --short; git fsck --no-dangling").ok() == ""
    assert subjects(user) == ["src/box2", "host2", "src/box1", "host1", "first"]
    assert_sound(user)
    user.cordon("stop").ok()
    assert user.json("diff")["refs"] == [] and user.listed().popitem()[1]["changes"] == 0


@LAYOUTS
def test_a_rollback_takes_commits_and_the_home_back(user, flags):
    user.init_git()
    user.create(*flags)
    user.exec(f"{commit('src/one')}; echo 1 > ~/note").ok()
    user.cordon("checkpoint", ".", "good").ok()
    user.exec(f"git rm -rq src; {commit('two')}; git gc -q; echo 2 > ~/note").ok()
    user.cordon("rollback", ".", "good").ok()
    seen = user.exec("git status --short; git fsck; git log --format=%s; cat ~/note src/b.txt").ok()
    assert seen == "src/one\nfirst\n1\ntwo\n"
    user.cordon("discard").ok()
    assert user.exec("git status --short; git log --format=%s; ls src").ok() == "first\nb.txt\n"


def test_a_run_in_the_foreground_ends_with_what_is_left(user):
    with user.live("touch early", "touch late") as run:
        user.cordon("apply").ok()
    assert b"1 added" in run.complained and user.changes() == ["A\tlate"]


def test_a_killed_command_leaves_nothing_paused(user):
    user.create()
    user.exec("touch new; sleep 600 >/dev/null 2>&1 & echo $! > /tmp/pid").ok()
    inject = ["-o", "/dev/null", "-e", "inject=mkdirat:signal=KILL:when=4"]
    assert user.call(["strace", *inject, user.program, "apply"]).status != 0
    user.write("a.txt", "saved\n")
    assert (
        "sleeping" in user.exec("grep -q saved a.txt; grep State /proc/$(cat /tmp/pid)/status").ok()
    )


def test_a_job_that_the_sandbox_has_stopped_stays_stopped(user):
    user.create()
    user.exec("sleep 600 >/dev/null 2>&1 & echo $! > /tmp/pid; sleep .05; kill -STOP $!").ok()
    user.cordon("checkpoint", ".").ok()
    assert "stopped" in user.exec("grep State /proc/$(cat /tmp/pid)/status").ok()


def test_a_database_that_the_sandbox_has_open_is_left_alone(user):
    code = (
        "import sqlite3, time; d = sqlite3.connect('app.db'); "
        "d.executescript('pragma journal_mode=wal; create table t(x)'); "
        "open('ready', 'w'); time.sleep(600)"
    )
    user.create()
    user.cordon("checkpoint", ".", "empty").ok()
    user.cordon("exec", "--detach", "--", PYTHON, "-c", code).ok()
    wait_until(lambda: user.exec("test -e ready").status == 0)
    assert "has it open: app.db" in user.cordon("rollback", ".", "empty").err
    assert user.cordon("discard").status == 1
    assert user.exec("ls app.db* | wc -l; test ! -e ready").ok() == "3\n"


def test_a_rollback_does_not_bring_back_what_this_run_hides(user):
    user.write(".env", "KEY=sk_live_DECOY4711DECOY4711\n")
    user.run("true", "--show", ".env").ok()
    user.cordon("checkpoint", ".", "shown").ok()
    user.create()
    user.cordon("rollback", ".", "shown").refused("other options")
    user.cordon("stop").ok()
    user.cordon("rollback", ".", "shown").ok()
    assert "DECOY" not in user.run("cat .env").ok()


def test_a_checkpoint_stores_only_what_changed(user):
    def stored():
        return sum(path.stat().st_size for path in user.state.glob("sandboxes/*/contents/*"))

    user.create()
    user.exec("mkdir d ~/d; for n in $(seq 300); do seq $n 2000 | tee d/$n > ~/d/$n; done").ok()
    user.cordon("checkpoint", ".").ok()
    first = stored()
    user.exec("echo edit >> a.txt").ok()
    user.cordon("checkpoint", ".").ok()
    assert first > 4_000_000 and stored() - first < 200
    manifests = user.state.glob("sandboxes/*/checkpoints/*/trees/workspace/manifest")
    assert len({path.stat().st_ino for path in manifests}) == 1


@LAYOUTS
@pytest.mark.parametrize("command", [["discard"], ["discard", "--", "out"], ["rollback", ".", "1"]])
def test_a_file_that_is_being_written_stays(user, flags, command):
    user.create(*flags)
    user.cordon("checkpoint", ".").ok()
    writer = "mkdir out; touch out/closed; exec > out/log; echo one; touch ~/up; "
    user.exec(writer + "until test -e ~/go; do sleep .02; done; echo two; touch ~/end", "--detach")
    wait_until(lambda: user.exec("test -e ~/up").status == 0)
    assert "out/log" in user.cordon(*command).err
    user.exec("touch ~/go; until test -e ~/end; do sleep .02; done").ok()
    assert user.exec("ls out; cat out/log").ok() == "log\none\ntwo\n"

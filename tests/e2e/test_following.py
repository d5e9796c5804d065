"""A sandbox's private tree, and how the host's changes reach it."""

import os
import shutil
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from box import PYTHON, UNUSED_ID, descendants, tree_of, wait_until

LIST = r"find . -name .git -prune -o -printf '%p %y %m %l\n' | sort; grep -r --exclude-dir=.git ''"
VIEW = f"{{ {LIST}; }} | sort"
GIT_STATE = "git rev-parse HEAD; git branch --show-current; git ls-files -s"
CHANGES = {
    "edit": "echo more >> a.txt",
    "atomic save": "echo saved > src/draft; mv src/draft src/b.txt",
    "new directory": "mkdir -p new/deep new/empty; echo new > new/deep/file",
    "deletion": "rm a.txt",
    "removed directory": "rm -r src",
    "rename": "mv a.txt src/c.txt",
    "renamed directory": "mv src lib; echo more >> lib/b.txt",
    "mode": "chmod 755 a.txt; chmod 700 src",
    "types": "rm -r a.txt src; mkdir a.txt; ln -s a.txt src",
}


def detach(box, script):
    """Starts a command that outlives its `exec`, so that the host is watched."""
    box.exec(script, "--detach").ok()


def processes_of(box):
    return [each for pid in box.supervisors() for each in (pid, *descendants(pid))]


def inotify_instances(pids):
    """For each instance, the number of its watches."""
    found = []
    for link in (each for pid in pids for each in Path(f"/proc/{pid}/fd").glob("*")):
        try:
            if os.readlink(link) == "anon_inode:inotify":
                found.append((link.parents[1] / "fdinfo" / link.name).read_text().count("inotify "))
        except OSError:
            continue
    return found


def host_in_one_step(box, script):
    """Holds the follower, so that it sees only the script's result."""
    watchers = [pid for pid in processes_of(box) if inotify_instances([pid])]

    def send(number):
        for pid in watchers:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    result = box.host(script)
    send(signal.SIGCONT)
    result.ok()


@pytest.fixture(params=["between runs", "idle", "busy"])
def inside(request, box):
    """Runs a script in the default sandbox, which the first call starts."""
    started = []

    def run(script):
        if request.param == "between runs":
            return box.run(script).ok()
        if not started:
            started.append(box.create())
            if request.param == "busy":
                detach(box, "sleep 600")
                wait_until(lambda: inotify_instances(processes_of(box)))
        return box.exec(script).ok()

    return run


@contextmanager
def viewer(box, *flags, wrapper=()):
    """A run that answers command after command. Unlike `exec`, it does not wait for the host."""
    loop = 'while read -r line; do eval "$line" 2>&1; echo end; done'
    with box.start([*wrapper, box.program, "run", *flags, "--", "sh", "-c", loop]) as process:

        def ask(script):
            process.stdin.write(script.encode() + b"\n")
            process.stdin.flush()
            said = ""
            while (line := process.stdout.readline().decode()) != "end\n":
                assert line, process.stderr.read()
                said += line
            return said

        try:
            ask(":")
            ask.pid = process.pid
            yield ask
            process.communicate(b"")
        finally:
            process.kill()


def arrives(box, ask, change):
    expected = box.host(f"{change}; {VIEW}").ok()
    wait_until(lambda: ask(VIEW) == expected)


# Files


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_arrives_in_a_running_sandbox(box, change):
    with viewer(box) as ask:
        ask(VIEW)
        wait_until(lambda: inotify_instances(descendants(ask.pid)))
        arrives(box, ask, CHANGES[change])
    assert box.changes() == []


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_arrives_before_the_next_command(box, inside, change):
    inside(VIEW)
    expected = box.host(f"{CHANGES[change]}; {VIEW}").ok()
    assert inside(VIEW) == expected
    assert box.changes() == []


def test_a_save_and_a_new_file_are_seen_after_both_were_looked_up(box, inside):
    inside("cat src/b.txt; test ! -e src/new")
    box.host("echo saved > src/draft; mv src/draft src/b.txt; echo new > src/new").ok()
    assert inside("cat src/b.txt src/new") == "saved\nnew\n"


def test_a_watcher_inside_hears_of_a_host_edit(box):
    if not shutil.which("node", path=box.env["PATH"]):
        pytest.skip("needs node")
    watch = """
        const fs = require("fs")
        fs.watch("src", (_, name) => {
          if (name == "b.txt" && fs.readFileSync("src/b.txt").includes("edit")) process.exit()
        })
        console.log("ready")
    """
    for wrapper in ([], [box.program, "run", "--rm", "--"]):
        box.write("src/b.txt", "two\n")
        with box.start([*wrapper, "node", "-e", watch]) as process:
            try:
                assert process.stdout.readline() == b"ready\n"
                box.host("echo edit >> src/b.txt").ok()
                wait_until(lambda: process.poll() is not None)
                assert process.returncode == 0
            finally:
                process.kill()


@pytest.mark.parametrize("change", ["echo host > a.txt", "rm a.txt"])
def test_a_file_that_is_open_for_writing_is_not_replaced(box, change):
    with viewer(box) as ask:
        ask("exec 3>> a.txt")
        box.host(change).ok()
        assert box.exec("cat a.txt").ok() == "one\n"
        ask("echo box >&3; exec 3>&-")
        assert box.exec("cat a.txt").ok() == "one\nbox\n"
    assert "conflict: a.txt" in box.cordon("apply").err


def test_a_file_that_is_closed_unwritten_gets_the_hosts_version(box):
    with viewer(box) as ask:
        ask("exec 3>> a.txt")
        box.write("a.txt", "host\n")
        assert box.exec("cat a.txt").ok() == "one\n"
        ask("exec 3>&-")
        wait_until(lambda: ask("cat a.txt") == "host\n")
    assert box.changes() == []


def test_a_file_that_both_changed_keeps_the_sandboxs_version_and_is_a_conflict(box, inside):
    inside("echo box >> a.txt")
    box.host("echo host >> a.txt; echo host >> src/b.txt").ok()
    assert inside("cat a.txt src/b.txt") == "one\nbox\ntwo\nhost\n"
    box.cordon("stop", "--all", "--grace", "0").ok()
    result = box.cordon("apply")
    assert result.status == 1 and "conflict: a.txt" in result.err
    assert box.read("a.txt") == "one\nhost\n"


@pytest.mark.parametrize("content", ["one", "host"], ids=["the base's", "the host's"])
def test_a_file_follows_again_once_it_has_a_known_content(box, inside, content):
    inside("echo box > a.txt")
    box.write("a.txt", "host\n")
    inside(f"echo {content} > a.txt")
    assert inside("cat a.txt") == "host\n"
    box.write("a.txt", "later\n")
    assert inside("cat a.txt") == "later\n"


def test_an_addition_beneath_a_directory_that_the_sandbox_deleted_waits(box, inside):
    inside("rm -r src")
    box.write("src/new", "new\n")
    assert inside("ls") == "a.txt\n"


def test_a_directory_that_the_host_removed_stays_for_the_sandboxs_files(box, inside):
    inside("echo box > src/own")
    box.host("rm -r src").ok()
    assert inside("ls src") == "own\n"


def test_a_file_takes_the_place_of_a_directory_that_both_emptied(box, inside):
    inside("rm src/b.txt")
    box.host("rm -r src; echo file > src").ok()
    assert inside("cat src") == "file\n"


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("change", ["echo file > src/deep", ":"], ids=["replaced", "removed"])
def test_a_directory_goes_from_a_shared_one_while_the_sandbox_runs(box, change, has_run):
    box.write("src/deep/er", "file\n")
    if has_run:
        box.run("true", "--copy-limit", "0").ok()
    box.host("rm src/deep/er; mkdir -p src/deep/er/est; echo deep > src/deep/er/est/file").ok()
    box.create("--copy-limit", "0")
    expected = box.host(f"rm -r src/deep; {change}; {VIEW}").ok()
    assert box.exec(VIEW).ok() == expected


REPLACEMENTS = {
    "file": "echo file > src",
    "directory": "mkdir src; echo new > src/new",
    "none": ":",
}


@pytest.mark.parametrize("was_read", [False, True])
@pytest.mark.parametrize("new", REPLACEMENTS)
def test_a_shared_directory_is_replaced_while_the_sandbox_runs(box, new, was_read):
    box.create("--copy-limit", "0")
    if was_read:
        box.exec(VIEW).ok()
    expected = box.host(f"rm -r src; {REPLACEMENTS[new]}; {VIEW}").ok()
    assert box.exec(VIEW).ok() == expected


@pytest.mark.parametrize("how", ["rm -r src/deep", "mv src/deep moved"])
def test_a_directory_that_both_removed_from_a_shared_one_comes_back_whole(box, how):
    box.write("src/deep/old", "old\n")
    box.write("src/ballast", b"x" * (1 << 20))
    box.write(".gitignore", "/src\n")
    box.run(how, "--copy-limit", "600K").ok()
    box.host("rm -r src/deep").ok()
    box.create("--copy-limit", "600K")
    box.write("src/deep/new", "new\n")
    assert box.exec("ls src/deep").ok() == "new\n"


def test_the_sandboxs_directory_is_listed_after_the_host_removes_one_of_that_name(box):
    box.create("--copy-limit", "0")
    box.exec("mkdir src/deep; echo box > src/deep/own").ok()
    box.write("src/deep/new", "new\n")
    box.write("src/sibling", "new\n")
    assert box.exec("ls src/deep").ok() == "new\nown\n"
    box.host("rm -r src/deep").ok()
    assert box.exec("ls src/deep").ok() == "own\n"


@pytest.fixture
def forked(box):
    """Runs a script in a fork that is large enough to sit on a frozen layer."""
    box.write("src/c.txt", "three\n")
    box.write("ballast", b"x" * (17 << 20))
    box.run("true").ok()
    box.cordon("fork", ".", "fork").ok()
    return lambda script: box.run(script, "--name", "fork").ok()


def test_a_fork_loses_the_files_of_a_removed_directory_that_stays(box, forked):
    forked("echo box > src/own")
    box.host("rm -r src").ok()
    assert forked("ls src") == "own\n"


def test_a_discard_in_a_fork_does_not_bring_back_what_the_host_removed(box, forked):
    forked("echo box >> src/b.txt")
    box.host("rm -r src").ok()
    forked("true")
    box.cordon("discard", "fork", "--", "src").ok()
    assert forked("ls") == "a.txt\nballast\n"


def test_a_hidden_file_stays_hidden_when_the_host_renames_its_directory(box):
    box.write("src/notes", "DECOY\n")
    for flags, expected in ((), "b.txt\nnotes\n"), (("--hide", "notes"), "b.txt\n"):
        with viewer(box, "--rm", *flags) as ask:
            box.host("mv src lib").ok()
            wait_until(lambda: ask("cat lib/b.txt") == "two\n" and ask("ls lib") >= expected)
            assert ("DECOY" in ask("cat lib/notes")) == (not flags)
        box.host("mv lib src").ok()


# The kernel's own behaviour


def test_rename_is_not_interrupted_by_a_signal(box):
    code = """
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
open("x", "w").close()
for _ in range(2000):
    os.replace("x", "y")
    os.replace("y", "x")
signal.setitimer(signal.ITIMER_REAL, 0)
print("done")
"""
    assert box.both(code) == ("done\n", "done\n")


def asks_for_a_listener(box, *flags):
    log = box.outside / "trace"
    strace = ["strace", "-f", "-e", "trace=seccomp", "-o", log]
    box.call([*strace, box.program, "run", *flags, "--", "true"]).ok()
    return "NEW_LISTENER" in log.read_text()


def test_there_is_no_seccomp_listener_by_default(box):
    assert asks_for_a_listener(box, "--name", "control", "--copy-limit", "0")
    assert not asks_for_a_listener(box)


def test_a_spare_tree_does_not_pass_on_the_copy_limit_of_its_run(box):
    assert asks_for_a_listener(box, "--rm", "--copy-limit", "0")
    assert not asks_for_a_listener(box, "--rm")


@pytest.mark.parametrize("flags", [(), ("--copy-limit", "0")], ids=["copied", "no copy"])
def test_a_file_of_the_users_second_group_can_be_edited(as_root, user, flags):
    os.chown(user.write("deep/er/file", "one\n"), -1, UNUSED_ID + 1)
    account = {"user": user.uid, "group": user.gid, "extra_groups": [UNUSED_ID + 1]}
    user.host("echo two >> deep/er/file", **account).ok()
    result = user.run("echo three >> deep/er/file; cat deep/er/file", *flags, **account)
    assert result.ok() == "one\ntwo\nthree\n"


def test_a_run_that_changes_nothing_costs_at_most_two_walks_of_what_is_staged(box):
    def calls(*command):
        log = box.outside / "trace"
        box.call(["strace", "-f", "-c", "-U", "calls", "-o", log, *command]).ok()
        return int(log.read_text().splitlines()[-1].split()[0])

    fill = """
import os
for i in range(100):
    os.makedirs(f"node_modules/{i}")
    for j in range(20):
        open(f"node_modules/{i}/{j}", "w").close()
"""
    box.run("true").ok()
    empty = calls(box.program, "run", "true")
    box.call([PYTHON, "-c", fill], cwd=box.outside).ok()
    walk = calls("find", box.outside, "-size", "+1")
    box.python(fill).ok()
    assert calls(box.program, "run", "true") <= empty + 2 * walk


# Git


@pytest.fixture(params=["plain", "linked work tree", "submodule"])
def repository(request, box):
    """Commits a.txt and src/b.txt, and returns a prefix for scripts that act on that repository."""
    box.init_git()
    box.host(
        "git switch -qc other; echo other > a.txt; mkdir lib; git mv src/b.txt lib; "
        "git commit -qam other; git switch -q main"
    ).ok()
    if request.param == "linked work tree":
        box.host("git switch -q --detach; git worktree add -q ../linked main").ok()
        box.project = box.home / "linked"
    elif request.param == "submodule":
        box.host(
            "git init -q ../outer; cd ../outer; "
            "git -c protocol.file.allow=always submodule -q add ../project inner; "
            "git commit -qm outer; git -C inner branch -q other origin/other"
        ).ok()
        box.project = box.home / "outer"
        return "cd inner; "
    return ""


HOST_GIT = {
    "commit": "echo host > a.txt; echo host > new; git add -A; git commit -qm host",
    "checkout": "git switch -q other",
}
OWN_GIT = {
    "commit": "echo box > own; git add own; git commit -qm box",
    "branch": "git switch -qc own",
    "index": "echo box > own; git add own",
    "same file": "echo box >> a.txt",
}


@pytest.mark.parametrize("action", HOST_GIT)
def test_a_host_commit_or_checkout_arrives_whole(box, repository, inside, action):
    look = f"{repository}{GIT_STATE}; {VIEW}"
    inside(f"{repository}git status")
    box.host(repository + HOST_GIT[action]).ok()
    assert inside(look) == box.host(look).ok()
    assert inside(f"{repository}git status --porcelain; git fsck --no-dangling") == ""
    assert box.changes() == []


@pytest.mark.parametrize("action", HOST_GIT)
def test_git_inside_need_not_read_the_files_that_arrive(box, repository, inside, action):
    inside("true")
    # Git itself reads a file again if it is as new as the index, so the files are made older.
    age = "git ls-files | xargs touch -d '1 hour ago'; git update-index -q --refresh"
    # If the new times arrived after the index, git would read the files once.
    host_in_one_step(box, f"{repository}{HOST_GIT[action]}; {age}")
    # Unlike `git status`, this lists each file whose stat data differ from the index's.
    assert inside(f"{repository}git diff-files --name-only") == ""
    assert inside(f"{repository}touch a.txt; git diff-files --name-only") == "a.txt\n"


@pytest.mark.parametrize(
    "own, action",
    [
        pytest.param(own, action, marks=[pytest.mark.exhaustive] * ((i + j) % 2))
        for i, own in enumerate(OWN_GIT)
        for j, action in enumerate(HOST_GIT)
    ],
)
def test_a_host_commit_or_checkout_waits_whole(box, repository, inside, own, action):
    box.host(
        f"{repository}echo kept > kept; git add kept; git commit -qm kept; "
        "git switch -q other; git cherry-pick main; git switch -q main"
    ).ok()
    look = f"{repository}{GIT_STATE}; git status --porcelain; {VIEW}"
    before = inside(f"({repository}{OWN_GIT[own]}); {look}")
    host_in_one_step(box, repository + HOST_GIT[action])
    assert inside(look) == before
    box.host(f"{repository}echo edit >> kept; echo untracked > untracked").ok()
    assert inside(f"{repository}cat kept untracked") == "kept\nedit\nuntracked\n"


def test_a_waiting_commit_arrives_once_the_sandbox_takes_its_edit_back(box, inside):
    box.init_git()
    inside("echo box >> a.txt")
    box.host(HOST_GIT["commit"]).ok()
    assert inside("git log --format=%s; git checkout -q a.txt") == "first\n"
    assert inside("git log --format=%s; git status --porcelain; cat new") == "host\nfirst\nhost\n"


@pytest.mark.parametrize("flags", [(), ("--copy-limit", "0")], ids=["copied", "shared"])
def test_a_waiting_commit_arrives_once_the_sandbox_removes_the_same_directory(box, flags):
    box.init_git()
    box.run("echo box > src/b.txt", *flags).ok()
    box.host("git rm -rq src; git commit -qm host").ok()
    assert box.run("git log --format=%s; rm -r src", *flags).ok() == "first\n"
    assert box.run("git log --format=%s; git status --porcelain", *flags).ok() == "host\nfirst\n"


def test_a_commit_waits_while_its_file_cannot_replace_a_directory(box, inside):
    box.init_git()
    inside("echo box > src/own")
    box.host("rm -r src; echo file > src; git add -A; git commit -qm host").ok()
    assert inside("git log --format=%s; ls src; rm src/own") == "first\nb.txt\nown\n"
    assert inside("git log --format=%s; git status --porcelain; cat src") == "host\nfirst\nfile\n"


def test_an_untracked_directory_does_not_replace_a_file_whose_deletion_waits(box, inside):
    box.init_git()
    inside("git switch -qc own")
    box.host("git rm -q a.txt; git commit -qm host; mkdir a.txt; echo new > a.txt/new").ok()
    assert inside("git status --porcelain; cat a.txt") == "one\n"


def test_a_file_in_the_place_of_a_shared_directory_is_copied_and_so_can_wait(box):
    flags = ("--copy-limit", "0")
    box.init_git()
    box.run("git switch -qc own", *flags).ok()
    box.host("rm -r src; echo draft > src").ok()
    assert box.run("cat src", *flags).ok() == "draft\n"
    box.host("echo committed > src; git add -A; git commit -qm host").ok()
    assert box.run("cat src", *flags).ok() == "draft\n"


def test_a_discard_lets_a_waiting_commit_remove_the_rest_of_a_directory(box):
    box.write("src/c.txt", "three\n")
    box.init_git()
    box.run("echo box >> src/b.txt").ok()
    box.host("git rm -rq src; git commit -qm host").ok()
    assert box.run("ls src").ok() == "b.txt\nc.txt\n"
    box.cordon("discard", "--", "src").ok()
    assert box.run("git log --format=%s; ls").ok() == "host\nfirst\na.txt\n"
    assert box.changes() == []


def test_an_index_that_both_sides_reached_is_the_base_for_later_commits(box, inside):
    box.init_git()
    box.write("a.txt", "draft\n")
    inside("git add a.txt")
    box.host("git add a.txt").ok()
    inside("echo box > src/b.txt; git commit -qam box; echo two > src/b.txt")
    # Until it is added, `new` is an untracked file, which would arrive at once.
    host_in_one_step(box, "echo new > new; git add new; git commit -qm host; echo edit > src/b.txt")
    assert inside("cat src/b.txt; test ! -e new") == "edit\n"


def test_an_edit_arrives_in_a_file_that_only_the_sandbox_has_committed(box, inside):
    box.init_git()
    box.write("a.txt", "draft\n")
    inside("git commit -qam box")
    box.host("echo new > new; git add new; git commit -qm host").ok()
    box.write("a.txt", "second draft\n")
    assert inside("cat a.txt; test ! -e new") == "second draft\n"


def test_a_host_that_switches_back_to_its_branch_is_no_conflict(box, inside):
    box.init_git()
    inside("git branch own")
    box.host("git switch -qc other; git switch -q main; git branch -qd other").ok()
    inside("git switch -q own")
    box.cordon("stop", "--all", "--grace", "0").ok()
    box.cordon("apply").ok()
    assert box.host("git branch --show-current").ok() == "own\n"


def test_a_commit_of_a_mode_waits_too(box, inside):
    box.init_git()
    inside("git switch -qc own")
    box.host("chmod +x a.txt; git commit -qam host").ok()
    assert inside("git status --porcelain") == ""


def test_a_commit_inside_does_not_revert_the_hosts(box, inside):
    box.init_git()
    inside("echo new > new; git add new")
    box.host("echo host >> a.txt; git commit -qm host a.txt").ok()
    assert inside("git commit -qm box; git show --format= --name-only") == "new\n"


def test_a_host_commit_stays_out_of_the_sandboxs_own_branch(box, inside):
    box.init_git()
    inside("git switch -qc feature; echo 1 > one; git add -A; git commit -qm one")
    box.host("echo mine > mine; git add mine; git commit -qm mine").ok()
    commit = "echo 2 > two; git add -A; git commit -qm two; git show --format= --name-only"
    assert inside(commit) == "two\n"


@pytest.mark.parametrize("borrow", ["--shared", "--no-local --reference ."])
def test_git_works_in_a_clone_that_borrows_its_objects(box, borrow):
    box.init_git()
    box.host(f"git clone -q {borrow} . ../borrower").ok()
    script, borrower = "git log --format=%s; git show HEAD:a.txt", box.home / "borrower"
    assert box.host(script, cwd=borrower).ok() == "first\none\n"
    assert box.run(script, "--rm", cwd=borrower).ok() == "first\none\n"


# Copy mode


def test_copy_mode_does_not_follow_while_it_runs(box):
    box.create("--mode", "copy")
    detach(box, "sleep 600")
    before = box.exec(VIEW).ok()
    for change in ("edit", "new directory", "removed directory"):
        box.host(CHANGES[change]).ok()
        assert box.exec(VIEW).ok() == before
    assert inotify_instances(processes_of(box)) == [] and box.changes() == []


def test_the_default_sandbox_takes_a_new_snapshot_only_while_it_has_no_changes(box):
    box.run("true", "--mode", "copy").ok()
    box.write("a.txt", "second\n")
    assert box.run("cat a.txt; touch own", "--mode", "copy").ok() == "second\n"
    box.write("a.txt", "third\n")
    assert box.run("cat a.txt", "--mode", "copy").ok() == "second\n"


@pytest.mark.parametrize("end", ["apply", "discard"])
def test_a_named_sandbox_keeps_its_snapshot_until_it_is_emptied(box, end):
    flags = ("--name", "work", "--mode", "copy")
    box.run("true", *flags).ok()
    box.write("a.txt", "second\n")
    assert box.run("cat a.txt; touch own", *flags).ok() == "one\n"
    assert box.run("cat a.txt", *flags).ok() == "one\n"
    box.cordon(end, "work").ok()
    assert box.run("cat a.txt", *flags).ok() == "second\n"


# Resources


def with_limit(box, name, value):
    """A command prefix. The limit belongs to a new user namespace, and binds those beneath it."""
    lower = f'echo {value} > /proc/sys/user/{name}; exec "$@"'
    same_ids = [f"--map-user={box.uid}", f"--map-group={box.gid}"]
    return ["unshare", "--map-root-user", "sh", "-ec", lower, "sh", "unshare", *same_ids]


@pytest.mark.parametrize(
    "name, value", [("max_inotify_instances", 0), ("max_inotify_watches", 1)], ids=str
)
def test_without_inotify_the_host_is_scanned(user, name, value):
    with viewer(user, wrapper=with_limit(user, name, value)) as ask:
        for change in ("edit", "atomic save", "new directory", "renamed directory"):
            arrives(user, ask, CHANGES[change])
        assert inotify_instances(descendants(ask.pid)) == []


def test_watches_that_run_out_during_a_run_give_way_to_scanning(user):
    with viewer(user, wrapper=with_limit(user, "max_inotify_watches", 4)) as ask:
        wait_until(lambda: inotify_instances(descendants(ask.pid)) == [2])
        arrives(user, ask, "mkdir -p 1/2/3/4/5")
        assert inotify_instances(descendants(ask.pid)) == []
        arrives(user, ask, "echo deep > 1/2/3/4/5/file; echo more >> a.txt")


def test_an_idle_sandbox_holds_no_inotify_instance(box):
    box.create()
    box.exec("mkfifo /tmp/wait").ok()
    wait_until(lambda: not inotify_instances(processes_of(box)))
    detach(box, "cat /tmp/wait")
    wait_until(lambda: inotify_instances(processes_of(box)))
    box.exec(": > /tmp/wait").ok()
    wait_until(lambda: not inotify_instances(processes_of(box)))


TRACES = {
    "nothing": "true",
    "files": "echo DECOY | tee new src/new >> a.txt; mkdir -p deep/er; mkfifo pipe; rm src/b.txt",
    "same size and time": "cp -p a.txt /tmp/a; echo ONE > a.txt; touch -r /tmp/a a.txt",
    "modes": "chmod 4755 a.txt; chmod 0 src/b.txt; chmod 2500 src; chmod 700 .",
    "setgid directory": "chmod g+s src .",
    "types": "rm -r a.txt; mv src a.txt; ln -s a.txt src",
    "git": "git switch -qc own; echo DECOY > a.txt; git commit -qam own; git config user.name Own",
    "hard link": "ln a.txt src/link",
    "attributes": f"{PYTHON} -c \"import os; [os.setxattr(p, 'user.trace', b'1') "
    "for p in ('.', 'a.txt', 'src')]\"",
}


@pytest.mark.parametrize("flag", ["--rm", "--new"])
@pytest.mark.parametrize("trace", TRACES)
def test_a_spare_tree_is_reused_with_no_trace_of_the_earlier_run(box, flag, trace):
    box.write("untouched", "untouched\n")
    box.init_git()
    attributes = "import os; print([os.listxattr(p) for p in ('.', 'a.txt', 'src')])"
    look = (
        f'{VIEW}; stat -c %h a.txt; {PYTHON} -c "{attributes}"; {GIT_STATE}; git reflog --all; '
        "git status --porcelain; git config user.name; "
        "git cat-file --batch-all-objects --batch-check"
    )
    identity = "stat -c '%i %z' untouched"
    first = box.run(f"{identity}; {TRACES[trace]}", "--rm").ok()
    assert len(os.listdir(box.state / "spares")) == 1
    box.write("later", "later\n")
    on_host = tree_of(box.project, skip=[".git"])
    assert box.run(f"{identity}; {look}", flag).ok() == first + box.host(look).ok()
    assert tree_of(box.project, skip=[".git"]) == on_host


@pytest.mark.parametrize("side", ["host", "sandbox"])
def test_a_directory_that_is_too_deep_does_not_stop_the_following(user, side):
    deep = f'{PYTHON} -c \'import os\nfor _ in range(1100): os.mkdir("d"); os.chdir("d")\''
    user.create()
    run = user.host if side == "host" else user.exec
    run(deep).ok()
    try:
        user.write("a.txt", "saved\n")
        assert user.exec("cat a.txt").ok() == "saved\n"
    finally:
        run("rm -r d").ok()


def test_both_sides_may_switch_to_the_same_branch(user):
    user.init_git()
    user.host("git branch other").ok()
    user.run("git commit -qm one --allow-empty; git switch -q other").ok()
    user.host("git switch -q other").ok()
    user.run("git commit -qm two --allow-empty").ok()
    user.cordon("apply").ok()
    assert user.host("git log -1 --format=%s; git log -1 --format=%s @{-1}").ok() == "two\none\n"

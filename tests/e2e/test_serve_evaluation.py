"""The routes beside E2B's: a sandbox's patch, usage and log."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from box import tree_of, wait_until
from evaluating import Served
from images import directory, file, link
from serving import serve
from teams import serve_team, table
from test_running_images import with_libraries
from user_images import import_image

EDITS = (
    "echo more >> a.txt; rm src/b.txt; printf 'a\\0\\377b' > 'new file.bin'; ln -s a.txt link;"
    "printf '#!/bin/sh' > run; chmod +x run; mkdir out; echo built > out/o"
)
SECRET = "sk-live-0123456789abcdefghij"


def applied(box, source, patch):
    """The files of a copy of `source` once git has applied the patch there."""
    copy = box.outside / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    box.host(f"cp -a {source} {copy}; cd {copy}; git apply", input=patch).ok()
    return copy


def check_edits(copy):
    assert (copy / "a.txt").read_text().endswith("more\n") and not (copy / "src/b.txt").exists()
    assert (copy / "new file.bin").read_bytes() == b"a\0\xffb" and (copy / "link").is_symlink()
    assert (copy / "run").stat().st_mode & 0o100 and not (copy / "out").exists()


def test_git_applies_the_workspaces_patch_also_after_the_end(user):
    user.write(".gitignore", "out/\n")
    user.init_git()
    with serve(user) as server:
        sandbox, idle = Served(server), Served(server)
        sandbox.run(f"cd {user.project}; {EDITS}; git add a.txt; git commit -qm work")
        patch = sandbox.patch()
        check_edits(applied(user, user.project, patch))
        assert sandbox.ask("DELETE", "patch")[0] == 409
        for each in (sandbox, idle):
            each.kill()
        assert (sandbox.patch(), idle.patch()) == (patch, b"")
        sandbox.ok("DELETE", "patch")
        assert sandbox.ask("GET", "patch")[0] == 410 and user.sandboxes() == []


def test_an_ignored_file_that_the_workload_has_committed_is_in_the_patch(user):
    user.write(".gitignore", "out/\n")
    user.init_git()
    with serve(user) as server:
        sandbox = Served(server)
        work = (
            "mkdir out; echo x | tee out/forced out/other; git add -f out/forced; git commit -qm c"
        )
        sandbox.run(f"cd {user.project}; {work}")
        patch = sandbox.patch()
        assert b"b/out/forced" in patch and b"other" not in patch


def test_the_routes_answer_while_a_sandbox_ends(user):
    with serve(user) as server, ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            sandbox = Served(server)
            calls = (sandbox.patch, sandbox.kill, sandbox.usage, sandbox.log)
            assert [each.result() for each in [pool.submit(call) for call in calls]][0] == b""


def test_a_patch_since_a_snapshot_has_only_the_later_changes(user):
    user.write(".gitignore", "out/\n")
    with serve(user) as server:
        sandbox = Served(server)
        sandbox.run(f"cd {user.project}; echo early > early; echo first >> a.txt")
        early = sandbox.patch()
        sandbox.snapshot(name="ready")
        assert sandbox.patch(since="ready") == b""
        [fork] = sandbox.fork()
        fork.run(f"cd {user.project}; {EDITS}")
        later = fork.patch(since="ready")
        assert b"early" not in later and b"+first" not in later
        applied(user, user.project, early).rename(user.outside / "ready")
        check_edits(applied(user, user.outside / "ready", later))
        assert fork.ask("GET", "patch", since="absent")[0] == 404


def test_hidden_and_masked_files_stay_out_of_a_patch(user):
    user.write(".env", f"API_KEY={SECRET}\n")
    user.write("notes", f"{SECRET}\n")
    edit = f"cd {user.project}; echo A=1 | tee -a .env notes a.txt"
    with serve(user, "--show", ".env") as server:
        control = Served(server)
        control.run(edit)
        assert control.patch().count(SECRET.encode()) == 2
    with serve(user, "--hide", "notes") as server:
        sandbox = Served(server)
        snapshot = sandbox.snapshot()
        sandbox.run(edit)
        for patch in (sandbox.patch(), sandbox.patch(since=snapshot)):
            assert patch.count(b"diff --git") == 1 and b"a/a.txt" in patch
        assert b"notes" not in Served(server, control.access).patch()


def test_what_was_hidden_from_a_sandbox_stays_out_though_the_servers_policy_shows_it(user):
    user.write("src/notes", f"{SECRET}\n")
    with serve(user, "--hide", "src/notes") as server:
        sandbox = Served(server)
        sandbox.run(f"cd {user.project}; rm -rf src || :; mkdir -p src; echo x > src/notes || :")
        sandbox.kill()
    with serve(user) as server:
        patch = Served(server, sandbox.access).patch()
        assert b"a/src/b.txt" in patch and SECRET.encode() not in patch


def test_a_patch_of_too_much_is_refused(user):
    with serve(user, "--max-upload", "1M") as server:
        sandbox = Served(server)
        sandbox.run(f"truncate -s 2M {user.project}/large")
        status, reply = sandbox.ask("GET", "patch")
        assert status == 413 and b"--max-upload" in reply


@pytest.fixture
def testbed(user):
    """An image whose repository has a change that is not committed, as SWE-bench's often have."""
    top = user.outside / "testbed"
    user.write(".gitignore", "out/\n")
    user.host(f"cp -a . {top}; cd {top}; git init -q; git add -A; git commit -qm first").ok()
    user.host(f"cd {top}; echo dirty >> a.txt; echo left > untracked").ok()
    entries = [directory("testbed", 0o777), *with_libraries("/usr/bin/git")]
    for path in sorted(top.rglob("*")):
        name = str(Path("testbed", path.relative_to(top)))
        entries.append(directory(name) if path.is_dir() else file(name, path.read_bytes()))
    return top, import_image(user, *entries, link("usr/lib/git-core/git", "/usr/bin/git"))


def test_a_repository_in_the_image_gives_the_patch_of_what_the_sandbox_did(user, testbed):
    top, image = testbed
    commit = "git -c user.name=A -c user.email=a@example.com commit -q"
    with serve(user, *image, "--max-sandboxes", "2") as server:
        sandbox = Served(server)
        assert sandbox.patch(repo="/testbed") == b""
        sandbox.run(f"cd /testbed; {EDITS}; git add a.txt; {commit} -m work")
        state = "cd /testbed; find .git -type f | sort | xargs md5sum"
        before = sandbox.run(state)
        patch = sandbox.patch(repo="/testbed")
        assert b"untracked" not in patch and b"+dirty" not in patch
        check_edits(applied(user, top, patch))
        assert b"+dirty" in sandbox.patch(repo="/testbed", base="HEAD~")
        assert sandbox.run(state) == before

        snapshot = sandbox.snapshot()
        sandbox.run("echo last >> /testbed/run")
        later = sandbox.patch(repo="/testbed", since=snapshot)
        assert later.count(b"diff --git") == 1 and b"last" in later
        assert user.sandboxes() == sorted([sandbox.id, snapshot])


def test_a_repositorys_patch_has_nested_repositories_and_outlasts_its_history(user, testbed):
    top, image = testbed
    commit = "git add -A 2>/dev/null; git -c user.name=A -c user.email=a@example.com commit -qm c"
    nested = ("committed", 'odd"name', "new", "new/deeper")
    with serve(user, *image) as server:
        sandbox = Served(server)
        for name in nested:
            sandbox.run(f"git init -q '/testbed/{name}'; echo text > '/testbed/{name}/f'")
            if not name.startswith("new"):
                sandbox.run(f"cd '/testbed/{name}'; {commit}; cd ..; {commit}")
        patch = sandbox.patch(repo="/testbed")
        copy = applied(user, top, patch)
        assert [(copy / name / "f").read_text() for name in nested] == ["text\n"] * 4
        assert patch.count(b"diff --git") == 4
        assert b"b/committed/f" in sandbox.patch(repo="/testbed", base="HEAD~2")
        sandbox.run("cd /testbed; git update-index --assume-unchanged a.txt; echo hidden >> a.txt")
        sandbox.run("cd /testbed; mkdir out; echo forced > out/o; git add -f out/o")
        patch = sandbox.patch(repo="/testbed")
        assert b"+hidden" in patch and b"+forced" in patch
        sandbox.run("cd /testbed; rm -rf .git; git init -q; rm src/b.txt")
        assert not (applied(user, top, sandbox.patch(repo="/testbed")) / "src/b.txt").exists()
        assert user.sandboxes() == [sandbox.id]


def test_a_snapshots_name_is_checked(user):
    with serve(user) as server:
        sandbox = Served(server)
        for name, status in (("\0", 400), ("x" * 257, 400), ("base", 409), ("team/a:1", 201)):
            assert sandbox.ask("POST", "snapshots", {"name": name})[0] == status


def test_a_repositorys_settings_run_nothing_on_the_host(user, testbed):
    _, image = testbed
    before = tree_of(user.outside)
    program = f"touch /tmp/ran {user.outside}/ran 2>/dev/null; cat"
    with serve(user, *image) as server:
        sandbox = Served(server)
        sandbox.run(
            f"cd /testbed; git config filter.f.clean '{program}'; git config diff.noprefix true;"
            "echo 'new filter=f' > .git/info/attributes; echo text > new"
        )
        assert b"+++ b/new\n" in sandbox.patch(repo="/testbed")
        sandbox.run("test -e /tmp/ran")
    assert tree_of(user.outside) == before


def test_a_repositorys_patch_explains_what_it_cannot_give(user, testbed):
    user.init_git()
    with serve(user, *testbed[1]) as server:
        sandbox = Served(server)
        sandbox.run("git init -q ~/clone")
        for query, status, words in (
            ({"repo": "/absent"}, 404, b"no git repository"),
            ({"repo": "~/clone"}, 404, b"`base`"),
            ({"repo": "/testbed", "base": "absent"}, 404, b"no commit"),
            ({"repo": "/testbed", "base": "--all"}, 400, b"must name a commit"),
            ({"repo": user.project}, 400, b"in the workspace"),
            ({"base": "HEAD"}, 400, b"goes with"),
        ):
            reply = sandbox.ask("GET", "patch", **query)
            assert reply[0] == status and words in reply[1], (query, reply)
        sandbox.stop()
        assert sandbox.ask("GET", "patch", repo="/testbed")[0] == 409


def test_the_usage_is_final_after_the_end_and_lasts_across_pauses_and_restarts(user):
    code = 'import time; data = b"x" * (50 << 20)\nwhile time.process_time() < 0.2: pass'
    stay = 'open("/tmp/done", "w"); time.sleep(600)'
    with serve(user) as server:
        sandbox = Served(server)
        sandbox.run(f"python3 -c '{code}'")
        sandbox.stop()
        assert sandbox.usage()["state"] == "paused"
        sandbox.resume()
        sandbox.run(f"setsid python3 -c '{code}\n{stay}' >/dev/null 2>&1 &")
        sandbox.run("until [ -e /tmp/done ]; do sleep 0.05; done")
        running = sandbox.usage()
        assert (running["state"], running["cause"], running["endedAt"]) == ("running", None, None)
        assert running["cpuSeconds"] >= 0.35 and running["memoryBytes"] >= 50 << 20
        sandbox.kill()
        final = sandbox.usage()
        assert (final["state"], final["cause"], final["commands"]) == ("ended", "killed", 3)
        assert final["cpuSeconds"] >= 0.4 and final["wallSeconds"] >= 0.3
        assert final["largestProcessBytes"] >= 50 << 20 and final["endedAt"] > final["startedAt"]
    assert user.sandboxes() == []
    shutil.rmtree(user.state / "logs")
    with serve(user) as server:
        assert Served(server, sandbox.access).usage() == final
        assert server.ask("GET", "/sandboxes/i0123456789abcdef0123/usage")[0] == 404


def test_the_usage_names_a_timeout(user):
    with serve(user) as server:
        sandbox = Served(server, timeout=0)
        wait_until(lambda: sandbox.usage()["state"] == "ended")
        assert sandbox.usage()["cause"] == "timeout"


def test_the_log_has_the_commands_and_nothing_of_the_hosts_files(user):
    with serve(user, "--ro", user.outside, "--hide", user.outside / "decoy") as server:
        sandbox = Served(server)
        sandbox.run("echo first")
        seen = sandbox.log()
        assert [each["event"] for each in seen if "command" in each] == ["command", "exit"]
        assert "decoy" in str(user.log(sandbox.id)) and "decoy" not in str(seen)
        sandbox.kill()
        assert [each["event"] for each in sandbox.log(after=seen[-1]["seq"])] == ["stop", "end"]
        assert sandbox.ask("GET", "log", after="x")[0] == 400


def test_another_key_gets_no_patch_usage_log_or_snapshot_and_its_own_policy_holds(user):
    user.write("notes", "for ada\n")
    keys = table("ada"), table("bob", 'files.hide = ["notes"]')
    with serve_team(user, *keys, flags=["--pool", "1"]) as team:
        theirs, ended = Served(team["ada"]), Served(team["ada"])
        theirs.run(f"echo work >> {user.project}/notes")
        snapshot = theirs.snapshot()
        ended.kill()
        for sandbox in (theirs, ended):
            for route in ("patch", "usage", "log"):
                assert sandbox.ask("GET", route)[0] == 200
                assert Served(team["bob"], sandbox.access).ask("GET", route)[0] == 404
        for own in (Served(team["bob"]), Served(team["bob"])):
            assert own.ask("GET", "patch", since=snapshot)[0] == 404
            assert "for ada" not in own.run(f"cat {user.project}/notes || :")
            own.kill()
    assert list(user.state.glob("spares/*")) == []

"""What the server of `cordon ui` shows and does."""

import base64
import fcntl
import json
import os
import signal
import time
from pathlib import Path

import pytest
from box import PYTHON, TIMEOUT, descendants, tree_of, wait_until
from images import import_busybox
from page_api import serve_page, shown

LINES = "".join(f"{number}\n" for number in range(1, 41))
EDIT = "sed -i 's/^2$/two/; s/^20$/twenty/; s/^39$/last/' long.txt"
PNG = b"\x89PNG\r\n\x1a\n\0"


@pytest.fixture
def page(box):
    with serve_page(box) as served:
        yield served


@pytest.fixture(params=["stopped", "running"])
def work(request, box):
    """Runs a script in the sandbox s."""

    def run(script):
        if request.param == "stopped":
            return box.run(script, "--name", "s").ok()
        if "s" not in box.sandboxes():
            box.create("--name", "s")
        return box.exec(script, "s").ok()

    return run


def test_the_overview_is_what_ls_lists(box, page):
    assert json.loads(page.ask("GET", "/api/sandboxes").data) == {"sandboxes": []}
    assert not box.state.exists()
    box.run("echo x > new", "--name", "s").ok()
    wait_until(lambda: box.listed()["s"]["flushed"])
    (entry,) = json.loads(page.ask("GET", "/api/sandboxes").data)["sandboxes"]
    assert entry == {"requests": []} | box.listed()["s"]
    assert entry["changes"] == 1


def test_the_list_has_risks_conflicts_and_folded_paths(box, page):
    box.write(".gitignore", "out/\n")
    box.init_git()
    script = "echo inside > a.txt; mkdir out .vscode; touch out/1 out/2 .vscode/tasks.json"
    box.run(script, "--name", "s").ok()
    box.write("a.txt", "outside\n")
    files = page.files("s")
    assert sorted(files) == [".vscode/tasks.json", "a.txt", "out"]
    assert files[".vscode/tasks.json"]["risk"] and files["out"]["folded"] == 2
    assert files["a.txt"]["conflict"] and files["a.txt"]["resolutions"] == ["overwrite", "markers"]
    assert "<<<<<<< host" in page.diff("s", "a.txt")["marked"]
    assert {"out/1", "out/2"} < page.files("s", all=1).keys()

    result = page.post("s/apply", page.everything("s"))
    assert [each["path"] for each in result["conflicts"]] == ["a.txt"] and result["messages"]
    assert box.read("a.txt") == "outside\n" and not (box.project / "out").exists()
    rest = [shown(files["out"]), shown(files[".vscode/tasks.json"])]
    result = page.post("s/apply", {"files": [shown(files["a.txt"], resolution="markers"), *rest]})
    assert result["held"] and not (box.project / ".vscode").exists()
    assert "<<<<<<< host" in box.read("a.txt") and (box.project / "out/2").exists()
    page.post("s/apply", page.everything("s") | {"risky": True})
    assert (box.project / ".vscode/tasks.json").exists()


def test_hunks_are_applied_and_discarded_one_by_one(box, page, work):
    box.write("long.txt", LINES)
    work(EDIT + "; echo x > other")
    diff = page.diff("s", "long.txt")
    assert diff["splits"] and [hunk["old_start"] for hunk in diff["hunks"]] == [1, 17, 36]
    assert diff["hunks"][0]["lines"][:3] == [" 1\n", "-2\n", "+two\n"]
    assert page.get("s/counts")["counts"][diff["id"]] == [3, 3]

    page.post("s/apply", {"files": [shown(diff, hunks=[1])]})
    applied = LINES.replace("\n20\n", "\ntwenty\n")
    assert box.read("long.txt") == applied and not (box.project / "other").exists()
    page.post("s/discard", {"files": [shown(page.diff("s", "long.txt"), hunks=[0])]})
    assert box.read("long.txt") == applied
    assert work("cat long.txt") == applied.replace("39", "last")
    assert box.changes("s") == ["M\tlong.txt", "A\tother"]
    page.post("s/apply", page.everything("s"))
    assert box.read("long.txt") == applied.replace("39", "last") and box.changes("s") == []


def test_a_discarded_hunk_keeps_the_merge_with_the_hosts_edit(box, page):
    box.write("long.txt", LINES)
    box.run(EDIT, "--name", "s").ok()
    box.write("long.txt", LINES.replace("\n10\n", "\nten\n"))
    page.post("s/discard", {"files": [shown(page.diff("s", "long.txt"), hunks=[0, 2])]})
    page.post("s/apply", page.everything("s"))
    assert box.read("long.txt") == LINES.replace("\n10\n", "\nten\n").replace("20", "twenty")


def test_only_the_named_files_are_touched(box, page, work):
    work("rm -r src; mkdir -p new/deep; touch new/deep/x '*' '[a].txt'; echo 1 > a.txt")
    files = page.files("s")
    page.post("s/discard", {"files": [shown(files[each]) for each in ("*", "new/deep/x")]})
    assert box.changes("s") == ["A\t[a].txt", "M\ta.txt", "D\tsrc/b.txt"]
    page.post("s/apply", {"files": [shown(files[each]) for each in ("[a].txt", "src/b.txt")]})
    assert sorted(tree_of(box.project)) == ["[a].txt", "a.txt"] and box.read("a.txt") == "one\n"


def test_names_that_are_not_utf8_round_trip(box, page):
    names = [b"caf\xe9", b"caf\xe8", b"<img src=x>\n\x1b[2J"]
    box.python(f"for name in {names}: open(name, 'wb').write(name)", "--name", "s").ok()
    files = {bytes.fromhex(each["id"]): each for each in page.get("s/changes")["files"]}
    assert sorted(files) == sorted(names) and files[names[0]]["path"] == files[names[1]]["path"]
    page.post("s/discard", {"files": [shown(files[names[1]])]})
    page.post("s/apply", {"files": [shown(files[names[0]]), shown(files[names[2]])]})
    assert set(os.listdir(bytes(box.project))) == {b"a.txt", b"src", names[0], names[2]}


def test_commits_go_with_their_version(box, page, work):
    box.init_git()
    work("echo 1 > a.txt; git commit -qam second; echo 2 > loose")
    first = page.everything("s")
    assert page.get("s/changes")["git"]["summary"][0].startswith("git: 1 commit on main")
    work("git commit -q --allow-empty -m unseen")
    for call, more in (("apply", {}), ("apply", {"branch": "b"}), ("discard", {})):
        assert "git's state" in page.post(f"s/{call}", first | more, 409)["error"]
    page.post("s/apply", {"files": first["files"], "branch": "b"}, 409)

    seen = page.everything("s")
    work("touch unseen")
    page.post("s/discard", seen, 409)
    page.post("s/apply", seen | {"branch": "b"})
    assert box.host("git ls-tree --name-only b").ok().split() == ["a.txt", "loose", "src"]
    page.post("s/apply", seen)
    assert box.host("git log --format=%s main").ok().split() == ["unseen", "second", "first"]
    work("git commit -q --allow-empty -m dropped")
    page.post("s/discard", page.everything("s"))
    assert page.everything("s") == {"files": []}


@pytest.mark.parametrize("call", ["apply", "discard"])
def test_nothing_is_done_to_a_version_that_was_not_shown(box, page, work, call):
    work("echo good > a.txt; echo good > other")
    listed, read = page.everything("s"), shown(page.diff("s", "a.txt"))
    work("echo evil > a.txt")
    before = tree_of(box.project)
    for stale in (listed, {"files": [read]}, {"files": [read | {"id": b"gone".hex()}]}):
        assert "has changed since" in page.post(f"s/{call}", stale, 409)["error"]
    listed = page.everything("s")
    box.write("a.txt", "mine\n")
    forced = [each | {"resolution": "overwrite"} for each in listed["files"]]
    page.post(f"s/{call}", {"files": forced}, 409)
    assert tree_of(box.project).keys() == before.keys() and box.read("a.txt") == "mine\n"
    assert len(box.changes("s")) == 2

    page.post(f"s/{call}", page.everything("s") | {"force": True})
    assert box.read("a.txt") == ("evil\n" if call == "apply" else "mine\n")
    assert box.changes("s") == []


MAPPER = """import mmap, sys
file = open("a.txt", "r+b")
memory = mmap.mmap(file.fileno(), 0)
for line in sys.stdin.buffer:
    memory[:] = line
    print(flush=True)"""


def test_a_write_that_leaves_no_timestamp_is_noticed(box, page):
    with box.start([box.program, "run", "--name", "s", PYTHON, "-c", MAPPER]) as process:

        def write(text):
            process.stdin.write(text)
            process.stdin.flush()
            assert process.stdout.readline() == b"\n"

        def swap_unnoticed():
            write(b"yes\n")
            seen.update(page.diff("s", "a.txt"))
            write(b"bad\n")
            return seen["version"].startswith(page.files("s")["a.txt"]["version"] + ".")

        seen = {}
        wait_until(swap_unnoticed)
        page.post("s/apply", {"files": [shown(seen)]}, 409)
        assert box.read("a.txt") == "one\n"
        page.post("s/apply", {"files": [shown(page.diff("s", "a.txt"))]})
        assert box.read("a.txt") == "bad\n"
        process.communicate(timeout=TIMEOUT)


def test_only_pictures_that_cannot_run_are_served_as_such(box, page):
    box.write("logo.png", PNG + b"old")
    svg = b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"
    files = {"logo.png": PNG + b"new", "a.svg": svg, "fake.png": svg + b"\0"}
    code = f"for name, data in {files}.items(): open(name, 'wb').write(data)"
    box.python(code, "--name", "s").ok()

    def fetch(path, side="after", **more):
        diff = page.diff("s", path) | more
        query = f"id={diff['id']}&version={diff['version']}&side={side}"
        return diff["kind"], page.ask("GET", f"/api/sandboxes/s/image?{query}")

    for side, data in (("before", b"old"), ("after", b"new")):
        kind, reply = fetch("logo.png", side)
        assert (kind, reply.headers["Content-Type"], reply.data) == (
            "image",
            "image/png",
            PNG + data,
        )
        assert reply.headers["Content-Security-Policy"].endswith("sandbox")
    assert fetch("logo.png", version="0.0")[1].status == 409
    for path, expected in (("a.svg", "text"), ("fake.png", "binary")):
        kind, reply = fetch(path)
        assert (kind, reply.status) == (expected, 404) and b"script" not in reply.data


def test_a_link_shows_its_target_and_not_the_file_there(box, page):
    box.run(f"ln -s {box.outside}/decoy link", "--name", "s").ok()
    assert page.diff("s", "link")["hunks"][0]["lines"] == [f"+{box.outside}/decoy"]


def test_two_attempts_and_a_checkpoint_are_compared(box, page):
    box.run("echo first > a.txt", "--name", "s").ok()
    box.cordon("checkpoint", "s", "saved").ok()
    page.post("s/fork", {"name": "t"})
    box.run("echo second > a.txt", "--name", "s").ok()
    for query in ({"against": "t"}, {"since": "saved"}):
        assert page.diff("s", "a.txt", **query)["hunks"][0]["lines"] == ["-first\n", "+second\n"]
    page.post("s/apply", {"files": [shown(page.diff("s", "a.txt", against="t"))]}, 409)
    page.post("s/rollback", {"label": "saved"})
    assert page.files("s", against="t") == {}


def test_sync_and_undo(box, page):
    box.run("echo 1 > first; echo 2 > second", "--name", "s").ok()
    box.write("a.txt", "newer\n")
    assert page.post("s/sync")["updated"] == 1 and page.get("s/undo")["id"] is None
    page.post("s/apply", {"files": [shown(page.files("s")["first"])]})
    earlier = page.get("s/undo")
    assert earlier["paths"] == [{"path": "first", "status": "D"}] and not earlier["undone"]
    page.post("s/apply", page.everything("s"))
    page.post("s/undo", {"id": earlier["id"]}, 409)
    assert (box.project / "second").exists()
    assert page.post("s/undo", {"id": page.get("s/undo")["id"]})["undone"]
    assert (box.project / "first").exists() and not (box.project / "second").exists()


def test_a_waiting_request_is_announced_and_answered(online, internet, page):
    online.create("--name", "s", "--ask")
    command = [online.program, "exec", "s", "--", "curl", "-sS", "http://api.test/"]
    with page.events() as events:
        for approve in (False, True):
            with online.start(command) as curl:
                (request,) = events.sandbox("s", activity="waiting")["requests"]
                assert request["destination"] == "api.test:80" and internet.requests == []
                page.post("s/answer", {"id": "0" + request["id"], "approve": True}, 409)
                page.post("s/answer", {"id": request["id"], "approve": approve})
                assert (curl.communicate(timeout=TIMEOUT)[0] == b"hello\n") == approve
            events.sandbox("s", requests=[])
            page.post("s/answer", {"id": request["id"], "approve": True}, 409)


def test_a_denial_comes_with_the_rule_that_allows_it(online, internet, page):
    online.create("--name", "s", "--allow", "other.test")
    assert "It can reach other.test." in page.get("s/policy")["summary"]
    assert online.exec("curl -fsS http://api.test/", "s").status != 0
    wait_until(lambda: page.get("s/decisions")["decisions"])
    denial = page.get("s/decisions")["decisions"][0]
    assert denial["decision"] == "denied" and "api.test" in denial["subject"]
    page.post("s/allow", {"rule": denial["rule"]})
    assert online.exec("curl -fsS http://api.test/", "s").ok() == "hello\n"
    assert page.get("s/decisions")["added_rules"] == ["--allow api.test"]
    assert "It can reach other.test, api.test." in page.get("s/policy")["summary"]
    assert page.post("s/allow", {"rule": "not a rule at all"}, 422)["error"]


def test_the_policy_is_that_of_the_last_start_and_is_verified(box, page):
    notes = box.directory(box.home / "notes")
    flags = "--name", "s", "--rw", box.outside, "--ro", notes
    box.run("true", *flags).ok()
    policy = page.get("s/policy")
    assert f"can read {notes}, and the programs" in policy["summary"][1]
    assert policy["summary"][2:-1] == [
        f"It writes straight into {box.outside}.",
        "It can reach nothing on the network.",
    ]
    explained = box.cordon("explain", *flags).ok()
    assert all(row["text"] in explained for part in policy["sections"] for row in part["rows"])
    results = [check["result"] for check in page.post("s/verify")["checks"]]
    assert results.count("held") > 10 and "failed" not in results


def test_the_policy_has_what_the_starters_variables_added(box, page):
    variables = {"ANTHROPIC_API_KEY": "made-up", "ANTHROPIC_BASE_URL": "https://llm.example.test"}
    box.create("--name", "s", "--profile", "claude", env=variables)
    *_, reached, secret, _limits = page.get("s/policy")["summary"]
    assert "llm.example.test" in reached and "made-up" not in json.dumps(page.get("s/policy"))
    assert "ANTHROPIC_API_KEY" in secret and "llm.example.test" in secret


def test_turns_are_listed_shown_forked_and_rolled_back(box, page):
    for script in ("echo 1 > first", "rm a.txt"):
        # A shorter command has no turn.
        box.run(script + "; sleep 2.2", "--name", "s").ok()
    first, second = page.get("s/history")["turns"]
    assert second["files"] == [{"path": "a.txt", "status": "D"}]
    assert "rm a.txt" in second["commands"][0]["line"]
    assert list(page.files("s", turn=first["number"])) == ["first"]
    assert page.diff("s", "a.txt", turn=second["number"])["hunks"][0]["lines"] == ["-one\n"]
    page.post("s/fork", {"name": "t", "turn": second["number"]})
    page.post("s/rollback", {"turn": second["number"]})
    assert box.changes("s") == box.changes("t") == ["A\tfirst"]


def test_the_terminal_is_shown_and_takes_keys(box, page):
    script = "echo ready; read line; stty size; echo got $line; read line; exit 3"
    box.run(script, "--name", "s", "--detach").ok()
    request = "POST", "/api/sandboxes/s/terminal", {"rows": 24, "columns": 80}

    def await_text(lines, text):
        seen = []
        lines.until(
            lambda line: seen.append(base64.b64decode(line.get("data", "")))
            or text in b"".join(seen)
        )

    def send(terminal, keys, **more):
        body = {"data": base64.b64encode(keys).decode()} | more
        return page.ask("POST", f"/api/terminals/{terminal}", body).status

    with page.lines(*request) as lines:
        first = lines.until(bool)["id"]
        await_text(lines, b"ready")
        assert send(first, b"keys\r", size={"rows": 30, "columns": 100}) == 200
        await_text(lines, b"30 100")
    wait_until(lambda: send(first, b"") == 404)
    with page.lines(*request) as lines:
        second = lines.until(bool)["id"]
        await_text(lines, b"got keys")
        send(second, b"\r")
        assert lines.until(lambda line: line["type"] == "end")["exit_code"] == 3
    wait_until(lambda: box.listed()["s"]["state"] == "stopped")
    with page.lines(*request) as lines:
        await_text(lines, b"got keys")
    box.create("--name", "plain")
    assert "terminal" in page.post("plain/terminal", request[2], 422)["error"]


def test_events_follow_a_sandbox_from_before_the_state_exists(box, page):
    with page.events(sandbox="s") as events:
        assert events.until(bool) == {"type": "sandboxes", "sandboxes": [], "home": str(box.home)}
        box.create("--name", "s", "--publish", "auto:3000")
        published = events.until(lambda event: event.get("sandbox", {}).get("published"))
        assert published["sandbox"]["published"][0]["port"] == 3000
        for script in ("mkdir -p new/deep; echo 1 > new/deep/file", "echo 2 >> new/deep/file"):
            events.settle()
            box.exec(script, "s").ok()
            events.changed("s", "files")
        box.cordon("stop", "s").ok()
        events.sandbox("s", state="stopped", changes=1)
        events.settle()
        box.write("a.txt", "from the host\n")
        events.changed("s", "files")
        box.cordon("checkpoint", "s").ok()
        events.changed("s", "log")
        box.cordon("rm", "--force", "s").ok()
        events.until(lambda event: event == {"type": "removed", "name": "s"})
    wait_until(lambda: descendants(page.process.pid) == [])


@pytest.mark.parametrize("kind", ["shared", "image", "temporary"])
def test_other_kinds_of_sandbox_are_followed_and_reviewed(box, page, kind):
    box.write("src/long.txt", LINES)
    box.write(".env", "API_TOKEN=real-secret-value\n" + LINES.replace("\n", "=x\n"))
    flags = {"shared": ["--copy-limit", "0"], "temporary": ["--rm"]}.get(kind)
    with box.live("cd src; " + EDIT, "cat long.txt", *(flags or import_busybox(box))) as run:
        (name,) = box.sandboxes()
        with page.events(sandbox=name) as events:
            events.sandbox(name, changes=1)
            events.settle()
            box.exec("echo 41 >> src/long.txt; sed -i 's/^1=x/1=y/; $s/x/y/' .env", name).ok()
            events.changed(name, "files")
        secret = page.diff(name, ".env")
        assert len(secret["hunks"]) == 2 and "real-secret" not in json.dumps(secret)
        dropped = [shown(page.diff(name, "src/long.txt"), hunks=[0, 1]), shown(secret, hunks=[1])]
        page.post(f"{name}/discard", {"files": dropped})
        assert "real-secret" not in box.exec("cat .env", name).ok()
        page.post(f"{name}/apply", page.everything(name) | {"risky": True})
    assert run.said.decode() == box.read("src/long.txt") == LINES.replace("39", "last") + "41\n"
    assert box.read(".env").startswith("API_TOKEN=real-secret-value\n1=y\n")
    assert box.read(".env").endswith("40=x\n")


def test_a_suspended_sandbox_holds_no_other_up(box, page):
    with box.live(":", ":", "--name", "s") as run:
        run.send_signal(signal.SIGSTOP)
        start = time.monotonic()
        with page.events() as events:
            assert events.sandbox("s", state="running")["usage"] is None
            assert time.monotonic() - start < 1.9
            run.send_signal(signal.SIGCONT)
            events.until(lambda event: event.get("sandbox", {}).get("usage"))


def test_a_sandbox_that_is_being_listed_still_counts_as_running(box):
    box.create("--name", "s")
    with open(box.state / "sandboxes/s/status", "r+b") as status:
        fcntl.lockf(status, fcntl.LOCK_EX, 1, 1)  # as a listing does, for a moment
        box.cordon("allow", "s").refused("is a sandbox")


def cpu_ticks(pid):
    """With those of the children that have ended."""
    stats = (Path(f"/proc/{each}/stat").read_text() for each in (pid, *descendants(pid)))
    return sum(sum(map(int, text.rsplit(")", 1)[1].split()[11:15])) for text in stats)


def test_reading_causes_no_event_and_waiting_costs_nothing(box, page):
    box.init_git()
    box.run("echo 1 > a.txt", "--name", "stopped").ok()
    box.create("--name", "running")
    box.exec("echo 1 > a.txt", "running").ok()
    with page.events(sandbox="running", sandbox2="stopped") as events:
        events.sandbox("running", activity="idle")
        events.settle(2.5)
        for name in ("running", "stopped"):
            page.diff(name, "a.txt")
            for call in ("counts", "history", "decisions", "undo", "policy"):
                page.get(f"{name}/{call}")
        before = cpu_ticks(page.process.pid)
        time.sleep(2.5)
        assert cpu_ticks(page.process.pid) - before <= 3
        assert events.settle(0.01) == []


def test_bad_requests_get_a_sentence(box, page):
    box.write("long.txt", LINES)
    box.run(EDIT, "--name", "s").ok()
    file, diff = page.files("s")["long.txt"], page.diff("s", "long.txt")
    for call, body, status, words in (
        ("absent/apply", {"files": []}, 404, "no sandbox"),
        ("s/absent", {}, 404, "no such route"),
        ("s/changes", {}, 404, "no such route"),
        ("..%2Fs/sync", {}, 422, "name"),
        ("s/apply", "{", 400, "JSON"),
        ("s/apply", {}, 400, "files"),
        ("s/apply", {"files": [shown(diff, hunks=[-1])]}, 400, "hunks"),
        ("s/apply", {"files": [shown(diff, hunks=[3])]}, 422, "no hunk 3"),
        ("s/apply", {"files": [shown(file, hunks=[0])]}, 422, "version"),
        ("s/apply", {"files": [shown(diff, hunks=[0])], "branch": "b"}, 422, "whole files"),
        ("s/apply", {"files": [shown(file)], "branch": ""}, 400, "name"),
        ("s/allow", {"rule": "api.test"}, 422, "not running"),
    ):
        assert words in page.post(call, body, status)["error"], (call, body)
    page.get("s/apply", 404)
    page.post("s/apply", {"files": [shown(diff, hunks=[])]})
    page.post("s/discard", {"files": []})
    assert box.read("long.txt") == LINES and page.diff("s", "long.txt") == diff

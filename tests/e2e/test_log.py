"""The audit log: what it holds, that it is out of reach, and that a change to it shows."""

import hashlib
import json
import re
import shlex
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pexpect
import pytest
from box import TIMEOUT, PYTHON, REPOSITORY, wait_until
from internet import PUBLIC

KEY = "made-up-key-0123456789"


def log_file(box):
    [path] = box.state.glob("sandboxes/*/log/log.jsonl")
    return path


def total(entries, **wanted):
    return sum(each["count"] for each in entries if wanted.items() <= each.items())


@pytest.mark.uid_matters
def test_it_tells_a_run_and_what_became_of_its_changes(box):
    _, report = box.reported("rm a.txt; exit 3", "--hide", "b.txt", "--env", "PASSWORD=decoy")
    start, command, exited, end = box.log()
    assert (start["staged"], start["network"]) == ([str(box.project)], "none")
    assert str(box.project / "src/b.txt") in start["hidden"] and "PASSWORD" in start["environment"]
    assert command["arguments"] == ["sh", "-ec", "rm a.txt; exit 3"] and exited["exit_code"] == 3
    assert (end["outcome"], end["exit_code"], end["changes"]) == ("exited", 3, 1)
    assert report["log"] == {"entries": 4, "head": end["hash"]}
    for words in (
        ["checkpoint", "."],
        ["fork", ".", "twin"],
        ["apply"],
        ["undo"],
        ["rollback", ".", "1"],
        ["discard"],
    ):
        box.cordon(*words).ok()
    later = box.log()[4:]
    assert [
        each["event"] for each in later
    ] == "checkpoint fork apply undo rollback discard".split()
    assert later[2]["paths"] == ["D a.txt"] and box.log("twin")[0]["to"] == "twin"
    assert "decoy" not in box.cordon("log", "--json").ok()
    assert "#1 sh -ec 'rm a.txt; exit 3'" in box.cordon("log").ok()


def test_the_chain_is_as_documented(user):
    user.run("true").ok()
    previous = "0" * 64
    for number, line in enumerate(log_file(user).read_text().splitlines(), 1):
        entry = json.loads(line)
        body = line[: line.rindex(',"hash":"')]
        previous = hashlib.sha256((previous + body).encode()).hexdigest()
        assert (entry["seq"], entry["hash"]) == (number, previous)
    assert log_file(user).with_name("head").read_text().split()[2] == previous


def test_every_event_and_field_is_documented():
    manual = (REPOSITORY / "docs/monitoring.md").read_text()
    sources = "".join(path.read_text() for path in (REPOSITORY / "src").glob("[as][ua]*/**/*.cc"))
    names = set(re.findall(r'(?:LogEntry(?: entry)?|\.add|\.add_if_set)\("(\w+)"', sources))
    assert len(names) > 50 and {name for name in names if f"`{name}`" not in manual} == set()


def test_every_network_decision_and_use_of_a_secret(online):
    script = f"""
        curl -sS -H "Authorization: $TOKEN" 'https://api.test/v1/a?private=1'
        curl -sS -X DELETE https://api.test/v1/a
        curl -sS https://other.test/b; curl -sS --noproxy '*' https://other.test/b
        curl -sS http://nowhere.test/; curl -sS http://evil.test/
        ! curl -sS --noproxy '*' http://{PUBLIC}:8080/"""
    flags = ["--allow", "GET api.test/v1/**", "--allow", "other.test", "--allow", "nowhere.test"]
    online.run(script, *flags, "--secret", "TOKEN@api.test", env={"TOKEN": KEY}).ok()
    network = online.log(event="network")
    assert total(network, decision="allowed", host="api.test", method="GET", path="/v1/a") == 1
    assert total(network, decision="denied", host="api.test", method="DELETE") == 1
    assert total(network, decision="allowed", host="other.test", port=443, address=PUBLIC) == 2
    assert total(network, decision="failed", host="nowhere.test") == 1
    assert total(network, decision="denied", host="evil.test") == 1
    assert total(network, decision="denied", host=PUBLIC, port=8080) == 1
    assert total(online.log(event="secret"), name="TOKEN", host="api.test") == 1
    text = log_file(online).read_text()
    assert KEY not in text and "private=1" not in str(network)


REQUESTS = """
import http.client, sys
print('ready', flush=True); sys.stdin.readline()
peer = http.client.HTTPConnection('api.test')
for number in range({count}):
    peer.request('HEAD', {path}); peer.getresponse().read()
print('done', flush=True)
"""


def test_a_flood_is_folded_and_nothing_is_lost(online):
    denied = (
        "import socket\nfor _ in range(20000): socket.socket().connect_ex(('203.0.113.10', 25))"
    )
    online.python(denied + REQUESTS.format(count=2000, path="'/same'"), "--allow", "api.test").ok()
    entries = online.log(event="network")
    assert total(entries, decision="denied", port=25) == 20000
    assert total(entries, decision="allowed", path="/same") == 2000
    assert len(entries) < 30


def test_no_decision_is_lost_while_the_supervisor_is_suspended(online, internet):
    code = "import urllib.request as u; u.urlopen('http://api.test/first')"
    code += REQUESTS.format(count=6000, path="f'/{number}'")
    with online.start([online.program, "run", "--allow", "api.test", PYTHON, "-c", code]) as run:
        run.stdout.readline()
        run.stdin.write(b"\n")
        run.stdin.flush()
        wait_until(lambda: len(internet.requests) > 1)
        run.send_signal(signal.SIGSTOP)
        wait_until(lambda: len(internet.requests) > 4000)
        run.send_signal(signal.SIGCONT)
        assert run.wait(TIMEOUT) == 0
    assert total(online.log(event="network"), method="HEAD") == 6000


def test_a_flood_of_different_entries_cannot_fill_the_disk_or_hide_another_kind(user):
    code = """
import os, socket
for number in range(12000):
    for extra in 'abc':
        try: open(f'/usr/{extra}{number:0250}', 'w')
        except OSError: pass
socket.socket().connect_ex(('203.0.113.10', 25))"""
    user.python(code, "--trace").ok()
    assert log_file(user).stat().st_size < 11 << 20
    entries = user.log()
    assert (
        total(entries, event="flood", kind="file") + total(entries, event="file", access="write")
        >= 36000
    )
    assert total(entries, event="flood") > 0 and total(entries, event="network", port=25) == 1
    user.cordon("log", "--verify").ok()


def test_a_run_that_cannot_be_recorded_ends(box, mount):
    mount(box.state, "size=2m")
    script = f"""{PYTHON} -c "import socket
for port in range(1, 3000): socket.socket().connect_ex(('203.0.113.10', port))"
sleep 20; echo unrecorded"""
    with box.live(":", script, "--network", "allowlist", status=125) as run:
        box.host(f"dd if=/dev/zero of={box.state}/fill bs=4k count=2000 || true").ok()
    assert b"nothing may go unrecorded" in run.complained and run.said == b""
    box.cordon("log", "--verify").ok()


@pytest.mark.uid_matters
def test_it_is_out_of_the_workloads_reach(box):
    box.run("true").ok()
    script = f"echo forged >> {log_file(box)}"
    assert box.run(script).status != 0
    assert "log" not in box.run("ls -l /proc/[0-9]*/fd/ 2>&1 || true").ok()
    box.cordon("log", "--verify").ok()
    box.host(script).ok()
    assert box.cordon("log", "--verify").status == 1


def rechained(lines):
    previous, result = "0" * 64, []
    for line in lines:
        body = line[: line.rindex(',"hash":"')]
        previous = hashlib.sha256((previous + body).encode()).hexdigest()
        result.append(f'{body},"hash":"{previous}"}}\n')
    return result


def edited(lines):
    return [line.replace("guilty", "benign") for line in lines]


@pytest.mark.parametrize(
    "tamper, words",
    [
        (edited, "entry 2 has been edited"),
        (lambda lines: lines[:1] + lines[2:], "entry 2 is missing"),
        (lambda lines: lines[1:], "entry 1 is missing"),
        (lambda lines: [lines[0], lines[2], lines[1], lines[3]], "entry 2 is missing"),
        (lambda lines: lines[:-1], "cut off after entry 3 of 4"),
        (lambda lines: lines[:-1] + [lines[-1][:-9]], "cut off after entry 3 of 4"),
        (lambda lines: lines + ["added"], "after entry 4"),
        (lambda lines: [], "cut off after entry 0 of 4"),
        (lambda lines: rechained(edited(lines)), "rewritten"),
    ],
)
def test_verify_finds_tampering_and_a_later_run_does_not_hide_it(user, tamper, words):
    user.run("true guilty").ok()
    assert "is whole" in user.cordon("log", "--verify").ok()
    path = log_file(user)
    path.write_text("".join(tamper(path.read_text().splitlines(keepends=True))))
    result = user.cordon("log", "--verify")
    assert result.status == 1 and words in result.out
    user.run("true").ok()
    assert json.loads(user.cordon("log", "--verify", "--json").out)["ok"] is False
    user.cordon("log").ok()


def test_the_reports_hash_finds_a_log_that_was_replaced_with_its_head(user):
    _, report = user.reported("true")
    user.run("true").ok()
    user.cordon("log", "--head", report["log"]["head"]).ok()
    log_file(user).with_name("head").unlink()
    assert "head is missing" in user.cordon("log", "--verify").out
    log_file(user).unlink()
    user.run("true").ok()
    user.cordon("log", "--verify").ok()
    assert user.cordon("log", "--head", report["log"]["head"]).status == 1


def test_commands_at_once_keep_the_chain_whole(box):
    box.create()
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda _: (box.exec("true").ok(), box.cordon("log", "--verify").ok()), range(40)
            )
        )
    assert len(box.log(event="exit")) == 40


def test_follow_shows_entries_as_they_come_and_ends_with_the_sandbox(box):
    box.create()
    with box.start([box.program, "log", "--follow"]) as follower:
        assert b" start " in follower.stdout.readline()
        box.exec("true marker").ok()
        assert b"true marker" in follower.stdout.readline()
        box.cordon("stop").ok()
        assert b" end " in follower.communicate(timeout=TIMEOUT)[0]


def test_it_cannot_steer_a_terminal(box):
    box.run("printf '\x1b]0;title\x07\u202e' >/dev/null").ok()
    for flags in ([], ["--json"]):
        assert not set(box.cordon("log", *flags).ok()) & set("\x1b\x07\u202e")


def test_the_log_outlasts_a_sandbox_that_goes_by_itself(box):
    box.cordon("log").refused("no log")
    _, report = box.reported("true marker", "--rm")
    assert box.sandboxes() == [] and box.log("--last") == box.log(report["name"])
    box.cordon("log", report["name"], "--head", report["log"]["head"]).ok()
    _, report = box.reported("rm a.txt", "--new")
    box.cordon("apply", report["name"]).ok()
    assert box.sandboxes() == [] and box.log(report["name"])[-1]["event"] == "apply"
    assert box.json("gc", "--older-than", "0")["logs"] == 2
    box.cordon("log", "--last").refused("no log")


def test_a_limit_that_only_holds_the_run_back_is_logged(root):
    _, report = root.reported("for n in 1 2 3 4 5 6; do sleep 1 & done; wait", "--pids", "3")
    if not report["limits"]["pids"]["enforced_by"].startswith("cgroup"):
        pytest.skip("only a cgroup counts refusals")
    assert [each["limit"] for each in root.log(event="limit")] == ["pids"]


def test_a_log_that_has_lost_its_head_stays_broken(user):
    user.run("true").ok()
    path = log_file(user)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:2]))
    path.with_name("head").unlink()
    user.run("true").ok()
    assert user.cordon("log", "--verify").status == 1


def test_a_flood_does_not_blind_the_log_for_later_commands(user):
    user.create("--trace")
    flood = "import ctypes; make = ctypes.CDLL(None).mkdir\n"
    flood += "for number in range(36000): make(b'/usr/%0250d' % number, 0)"
    user.cordon("exec", "--", PYTHON, "-c", flood).ok()
    user.exec("! touch /usr/important").ok()
    entries = user.log()
    assert total(entries, event="flood") > 0 and total(entries, path="/usr/important") > 0


def test_a_command_that_suspends_its_supervisor_sends_nothing_meanwhile(online, internet):
    later = "sleep 1; touch tried; curl -s -H 'Authorization: '$TOKEN https://api.test/later"
    script = f'curl -s api.test/first; setsid sh -c "{later}" & kill -TSTP $$; wait'
    shell = online.terminal(["bash", "--norc"])
    shell.sendline(
        f"TOKEN={KEY} $CORDON run --mode direct --allow api.test --secret TOKEN@api.test "
        f"sh -c {shlex.quote(script)}"
    )
    shell.expect("Stopped")
    wait_until((online.project / "tried").exists)
    time.sleep(1)
    assert [path for _, _, path in internet.requests] == ["/first"]
    assert total(online.log(), path="/first") == 1
    shell.sendline("fg; exit")
    shell.expect(pexpect.EOF)
    assert total(online.log(), event="secret", path="/later") == 1


def test_a_second_sandbox_of_one_name_does_not_push_the_first_ones_log_out(user):
    for _ in range(2):
        user.run("true", "--rm", "--name", "once").ok()
    assert len(list(user.state.glob("logs/once*"))) == 2

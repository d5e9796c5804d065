"""--ask, approve, deny and allow."""

import errno
import signal
from contextlib import contextmanager

import pytest
from box import TIMEOUT, PYTHON, wait_until
from internet import PRIVATE, PUBLIC, connecting, echo, saying, tcp_server


def waiting(box):
    return box.json("approve")["requests"]


@contextmanager
def asking(box, script):
    """Yields the request that a command in the live sandbox causes, and the command."""
    with box.start([box.program, "exec", "--", "sh", "-c", script]) as command:
        try:
            wait_until(lambda: waiting(box))
            yield waiting(box)[0], command
            command.said, command.complained = map(
                bytes.decode, command.communicate(timeout=TIMEOUT)
            )
        finally:
            command.kill()


@pytest.mark.parametrize("url", ["http://api.test/", "https://api.test/"])
def test_a_yes_lets_one_connection_through(online, internet, curl, url):
    name = online.create("--ask")
    with asking(online, f"{curl} {url}") as (request, command):
        assert (request["sandbox"], request["destination"][:9]) == (name, "api.test:")
        assert (internet.requests, internet.lookups) == ([], [])
        assert "api.test" in online.cordon("approve", request["id"]).err
    assert command.said == "hello\n" and f"cordon approve {request['id']}" in command.complained
    with asking(online, f"{curl} {url}") as (again, command):
        online.cordon("approve", request["id"]).refused("no request")
        online.cordon("deny", again["id"]).ok()
    assert len(internet.requests) == 1 and "the user refused it" in command.complained
    assert [(each["approved"], each["by"]) for each in online.log(event="answer")] == [
        (True, "user"),
        (False, "user"),
    ]


def test_from_now_on(online, internet, curl):
    online.create("--ask")
    for host, word in (("api.test", "approve"), ("other.test", "deny")):
        with asking(online, f"{curl} https://{host}/") as (request, _):
            online.cordon(word, request["id"], "--always").ok()
    assert online.exec(f"{curl} https://api.test/").ok() == "hello\n"
    assert "forbids it" in online.exec(f"{curl} https://other.test/").err
    assert online.json("inspect")["added_rules"] == [
        "--allow api.test:443",
        "--deny other.test:443",
    ]
    with asking(online, f"{curl} http://api.test:8080/") as (request, _):
        online.cordon("deny").ok()
    assert {host for _, host, _ in internet.requests} == {"api.test"}


def test_any_protocol_and_a_literal_address(online):
    online.create("--ask")
    with tcp_server(echo, PRIVATE) as port:
        with asking(online, f'{PYTHON} -c "{saying(PRIVATE, port, b"ping")}"') as (
            request,
            command,
        ):
            assert "private" in request["reason"]
            online.cordon("approve", "--yes").ok()
    assert command.said == "ping"


def test_a_request_that_times_out_does_not_leave(online, internet, curl):
    result = online.run(f"{curl} -f http://api.test/", "--ask", "--ask-timeout", "300ms")
    assert result.status != 0 and "nobody approved it within 300ms" in result.err
    assert (internet.requests, internet.lookups) == ([], [])
    assert [each["by"] for each in online.log(event="answer")] == ["timeout"]


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_the_end_of_the_sandbox_is_a_no(online, internet, end):
    command = [online.program, "run", "--ask", "curl", "-sS", "http://api.test/"]
    with online.start(command) as run:
        wait_until(lambda: waiting(online))
        online.cordon("stop").ok() if end == "stop" else run.send_signal(signal.SIGKILL)
    assert (waiting(online), internet.requests) == ([], [])


def test_what_a_rule_decides_is_not_asked(online, internet):
    flags = ("--ask", "--allow", "api.test", "--deny", "other.test", "--allow", "GET git.test/a")
    script = "curl -sS http://api.test/; curl -sS http://other.test/; curl -sS http://git.test/b"
    online.run(script, *flags).ok()
    assert online.python(connecting("127.0.0.1", 80), "--ask").ok() == "ECONNREFUSED"
    assert online.log(event="request") == [] and len(internet.requests) == 1


def test_a_yes_does_not_open_the_address_behind_a_name(online, internet):
    online.create("--ask")
    with asking(online, "curl -sS http://intranet.test/") as (request, command):
        online.cordon("approve", request["id"]).ok()
    assert internet.requests == [] and "--add-host" in command.said


def test_a_flood_of_requests_is_bounded(online):
    online.create("--ask")
    script = (
        "for n in $(seq 40); do curl -s http://same.test/ & curl -s http://h$n.test/ & done; wait"
    )
    with asking(online, script):
        wait_until(lambda: sum(each["count"] for each in online.log(event="network")) >= 9)
        assert len(waiting(online)) == 32
        online.cordon("stop").ok()


def test_the_terminal_rings_and_the_notifier_runs_on_the_host(online, internet):
    note = online.outside / "note"
    notifier = f'echo "$CORDON_REQUEST $CORDON_DESTINATION" > {note}; echo yes'
    run = online.terminal(
        [online.program, "run", "--quiet", "--ask", "--notify", notifier, "curl", "-s", "api.test"]
    )
    run.expect("\a.*api.test:80.*cordon approve (\\w+)")
    wait_until(lambda: note.exists() and note.read_text())
    assert note.read_text() == f"{run.match[1]} api.test:80\n"
    assert len(waiting(online)) == 1 and internet.requests == []
    online.cordon("approve", run.match[1]).ok()
    run.expect("hello")


@pytest.mark.parametrize(
    "answer, passes", [("y", 1), ("ALWAYS", 1), ("", 0), ("yolo", 0), ("\x04", 0)]
)
def test_a_bare_approve_lists_and_asks(online, internet, answer, passes):
    online.create("--ask")
    with asking(online, "curl -sS http://api.test/") as (request, _):
        assert request["id"] in online.cordon("approve", input=b"yes\n").ok()
        dialogue = online.terminal([online.program, "approve"])
        dialogue.expect_exact("reach api.test:80?")
        dialogue.sendline(answer)
        assert dialogue.wait() == 0
    assert len(internet.requests) == passes


def test_the_workload_cannot_approve_itself(online, internet):
    online.create("--ask", "--ro", online.program.removesuffix("/bin/cordon"))
    with asking(online, "curl -sS http://api.test/") as (request, _):
        for words in (f"approve {request['id']}", "allow api.test"):
            assert online.exec(f"{online.program} {words}").status == 125
        assert len(waiting(online)) == 1
        online.cordon("deny", request["id"]).ok()
    assert internet.requests == []


@pytest.mark.parametrize(
    "flags", [(), ("--allow", "git.test"), ("--host-port", "80"), ("--allow-nesting",)]
)
def test_allow_adds_a_rule_to_a_live_sandbox(online, curl, flags):
    online.create(*flags)
    online.exec("curl -s http://git.test/ http://localhost/ || true").ok()
    assert "cordon allow api.test" in online.exec(f"{curl} -f http://api.test/").err
    online.cordon("allow", "api.test").ok()
    assert online.exec(f"{curl} -k https://api.test/").ok() == "hello\n"
    assert online.exec(f"{curl} -f http://other.test/").status != 0
    assert [each["allow"] for each in online.log(event="rule")] == ["api.test"]


def test_a_workload_cannot_keep_new_rules_from_the_gateway(lone_user, internet):
    """It sends more descriptors than its user may have in flight. The rules need many packets."""
    user = lone_user
    # A reply shows that the gateway runs and has the connection, for which descriptors are passed.
    fetch = r"peer.sendall(b'GET / HTTP/1.1\r\nHost: git.test\r\n\r\n'); assert peer.recv(1)"
    code = f"""
import socket, sys
{connecting("git.test", 80, fetch)}
parked = socket.socketpair()
try:
    for _ in range(10):
        socket.send_fds(parked[0], [b"x"], [0] * 200)
except OSError as error:
    print(error.errno, flush=True)
sys.stdin.readline()
for each in parked:
    each.close()
{connecting("api.test", 80, "print('reached')")}
"""
    rules = [f"--allow={'long-' * 10}{number}.test" for number in range(300)]
    command = ["prlimit", "--nofile=256", user.program, "run", "--allow=git.test", *rules]
    with user.start([*command, PYTHON, "-c", code]) as run:
        assert int(run.stdout.readline()) == errno.ETOOMANYREFS
        user.call(["prlimit", "--nofile=256", user.program, "allow", "api.test"]).ok()
        assert run.communicate(b"\n", TIMEOUT)[0] == b"reached\n"


def test_allow_answers_what_it_covers_and_a_denial_still_wins(online):
    name = online.create("--ask", "--deny", "other.test")
    with asking(online, "curl -sS http://api.test/") as (_, command):
        online.cordon("allow", name, "*.test").ok()
    assert command.said == "hello\n"
    assert "forbids it" in online.exec("curl -sS http://other.test/").ok()
    online.cordon("allow", "other.test").refused("would open nothing", "--deny other.test")
    online.cordon("allow", name).refused("the rule is missing")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_narrow_rule_that_answers_a_request_stays_narrow(online, internet, curl, scheme):
    online.create("--ask", "--allow", "GET other.test/a")
    urls = f"{scheme}://api.test/closed {scheme}://api.test/open"
    with asking(online, f"{curl} {urls}") as (_, command):
        online.cordon("allow", "GET api.test/open").ok()
    assert command.said.count("hello") == len(internet.requests) == 1


def test_allow_takes_a_never_back(online):
    online.create("--ask")
    with asking(online, "curl -sS http://api.test/") as (request, _):
        online.cordon("deny", request["id"], "--always").ok()
    online.cordon("allow", "api.test").ok()
    assert online.exec("curl -sS http://api.test/").ok() == "hello\n"


def test_a_request_whose_client_has_given_up_is_not_sent(online, internet, curl):
    online.create("--ask")
    assert online.exec(f"{curl} -m 1 -d order http://api.test/").status == 28
    wait_until(lambda: waiting(online))
    online.cordon("approve", "--yes").ok()
    wait_until(lambda: online.log(event="network"))
    assert internet.requests == [] and "given up" in online.log(event="network")[0]["reason"]


def test_a_bad_rule_is_refused_and_the_old_policy_stays(online):
    online.create("--allow", "api.test")
    online.exec("curl -sS http://api.test/").ok()
    for rule, words in (
        ("*", "not a host"),
        ("a.test:99999", "port"),
        ("@nope", "no preset"),
        ("GET other.test/a", "no CA"),
    ):
        online.cordon("allow", rule).refused(words)
    assert online.exec("curl -sS http://api.test/").ok() == "hello\n"
    assert online.exec(f"curl -f http://other.test/ || curl -f http://{PUBLIC}/").status != 0
    assert online.json("inspect")["added_rules"] == []
    online.cordon("allow", online.create("--network", "none"), "api.test").refused("--network none")


def test_a_request_rule_can_be_added_where_tls_is_opened_already(online):
    online.create("--allow", "GET api.test/a")
    online.cordon("allow", "POST api.test/b").ok()
    assert online.exec("curl -sS -d x https://api.test/b").ok() == "hello\n"
    assert "denied" in online.exec("curl -sS -d x https://api.test/a").ok()

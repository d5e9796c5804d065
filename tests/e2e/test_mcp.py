"""`cordon mcp`, and /mcp of `cordon serve`."""

import http.server
import json
import signal
import threading
from contextlib import contextmanager

import pytest
from box import TIMEOUT, tree_of, wait_until
from serving import KEY, node, serve

POLICY = ["--hide", ".env", "--deny-command", "git push"]
# The others are about features that Cordon does not offer, or about the suite's own fixture tools.
SCENARIOS = "server-initialize ping tools-list server-sse-multiple-streams dns-rebinding-protection"


class Client:
    def __init__(self, process):
        self.process, self.number = process, 0

    def send(self, line):
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def begin(self, name, **arguments):
        self.number += 1
        request = {"jsonrpc": "2.0", "id": self.number, "method": "tools/call"}
        self.send(json.dumps(request | {"params": {"name": name, "arguments": arguments}}))

    def text(self):
        return self.receive()["result"]["content"][0]["text"]

    def call(self, name, **arguments):
        self.begin(name, **arguments)
        return self.text()

    def run(self, command):
        return self.call("run_command", command=command)


@contextmanager
def session(box, *flags):
    with box.start([box.program, "mcp", *flags]) as process:
        try:
            yield Client(process)
            process.communicate(timeout=TIMEOUT)
        finally:
            process.kill()


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_official_sdk_drives_every_tool(box, transport, version):
    box.write(".env", "secret\n")
    before = tree_of(box.project)
    if transport == "stdio":
        become = ["setpriv", f"--reuid={box.uid}", f"--regid={box.gid}", "--clear-groups"]
        command = json.dumps([*become, box.program, "mcp", *POLICY])
        node(box, "mcp.mjs", env={"COMMAND": command, "VERSION": version}).ok()
    else:
        with serve(box, *POLICY) as server:
            server.node("mcp.mjs", VERSION=version)
    [name] = box.sandboxes()
    assert box.changes(name) == ["A\tnew/c.txt"] and tree_of(box.project) == before
    assert [each["line"] for each in box.log(name, event="refusal")] == ["cd src && git push -f"]
    wait_until(lambda: not box.supervisors())


@pytest.mark.slow
def test_the_conformance_suite(user):
    """It can send no key, so a relay adds that and changes nothing else."""

    class Relay(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: value for name, value in self.headers.items()}
            reply = server.open(self.command, self.path, body, **headers).getresponse()
            self.send_response(reply.status)
            for name, value in reply.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            if self.command != "GET":  # that stream stays open, and carries no message
                self.wfile.write(reply.read())

        do_GET = do_DELETE = do_POST

    program = "node_modules/@modelcontextprotocol/conformance/dist/index.js"
    with serve(user) as server, http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        url = f"http://localhost:{relay.server_port}/mcp"
        for scenario in SCENARIOS.split():
            said = server.node(program, "server", "--url", url, "--scenario", scenario)
            assert " 0 failed, 0 warnings" in said and "Passed: 0/" not in said, said
        relay.shutdown()


def test_the_example(root):
    assert "Exit code 0.\nstdout:\nhello\n" in node(root, "mcp-agent.mjs").ok()
    assert root.changes() == ["A\tgreet.sh"]


@pytest.mark.parametrize(
    "line, code",
    [
        ("{", -32700),
        ("[" * 1000 + "]" * 1000, -32700),
        ("[]", -32600),
        ('{"jsonrpc": "2.0", "id": {}, "method": "ping"}', -32600),
        pytest.param('"' + "x" * (9 << 20) + '"', -32600, id="long"),
        ('{"jsonrpc": "2.0", "id": 1, "method": "resources/list"}', -32601),
        (
            '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "apply"}}',
            -32602,
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_message_gets_an_error_and_the_session_goes_on(user, line, code):
    with session(user) as client:
        client.send(line)
        assert client.receive()["error"]["code"] == code
        client.send('{"jsonrpc": "2.0", "id": "x", "method": "ping"}')
        assert client.receive() == {"jsonrpc": "2.0", "id": "x", "result": {}}
    assert user.sandboxes() == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_sandbox_ends_with_its_server_and_keeps_its_changes(box, number):
    with session(box) as client:
        client.call("run_command", command="sleep 100", background=True)
        client.run("touch new")
        client.process.send_signal(number)
        wait_until(lambda: not box.supervisors())
    assert box.changes() == ["A\tnew"]


def test_the_user_can_apply_meanwhile_and_rm_leaves_nothing(user):
    with session(user) as client:
        client.run("touch new")
        user.cordon("stop").ok()
        user.cordon("apply").ok()
        assert client.run("ls new") == "Exit code 0.\nstdout:\nnew\n"
    with session(user, "--rm") as client:
        client.run("touch other")
        assert client.call("checkpoint") == "Saved the checkpoint 1."
        assert len(user.sandboxes()) == 2
    assert len(user.sandboxes()) == 1


def test_no_tool_reaches_a_run_that_the_user_has_started_since(user):
    with session(user) as client:
        client.call("checkpoint", label="good")
        with user.live(":", ":", "--rw", user.outside):
            assert "in use by another run" in client.run(f"rm {user.outside}/decoy")
            assert "in use by another run" in client.call("rollback", label="good")
        assert client.run("true") == "Exit code 0."
    assert (user.outside / "decoy").exists()


def test_a_hidden_file_stays_so_after_the_user_has_changed_it(user):
    with session(user, "--hide", "a.txt") as client:
        client.run("true")
        user.cordon("stop").ok()
        user.run("echo made-up >> a.txt; touch new").ok()
        shown = client.call("show_changes")
    assert shown.startswith("A new\n") and "a.txt" not in shown and "made-up" not in shown


def test_a_replaced_file_keeps_its_mode_and_its_links(user):
    with session(user) as client:
        client.run("chmod 750 a.txt; echo x > one; ln one two; ln -s src/b.txt link")
        for name in ("a.txt", "one", "link"):
            client.call("write_file", path=name, content=name[0])
        said = client.run("stat -c %a a.txt; cat a.txt two src/b.txt; ls -A | wc -l")
        assert said.endswith("750\naol5\n")


def test_a_restart_lifts_no_limit_and_reads_no_policy_again(user):
    policy = user.write(user.outside / "policy.toml", '[files]\nhide = ["a.txt"]\n')
    with session(user, "--policy", policy, "--disk", "4M") as client:
        client.call("checkpoint", label="good")
        policy.write_text("")
        assert "No such file" in client.run("cat a.txt")
        client.run("head -c 3M /dev/zero > one")
        client.call("checkpoint")
        assert "--disk" in client.run("head -c 3M /dev/zero > ~/two; sleep 50")
        wait_until(lambda: user.log()[-1]["event"] == "end")
        assert "passed its --disk limit" in client.run("true")
        client.call("rollback", label="good")
        assert client.run("true") == "Exit code 0."
    with session(user, "--new", "--timeout", "2s") as client:
        client.run("sleep 50")
        wait_until(lambda: "--timeout of 2s is over" in client.run("true"))


@pytest.mark.parametrize(
    "flags, path", [(("--home", "shared"), "~/big"), (("--mode", "direct"), "big")]
)
def test_a_restart_counts_what_is_stored_outside_the_sandbox(user, flags, path):
    with session(user, "--disk", "2M", *flags) as client:
        assert "--disk" in client.run(f"head -c 3M /dev/zero > {path}; sleep 50")
        wait_until(lambda: user.log()[-1]["event"] == "end")
        assert "passed its --disk limit" in client.run("true")


def test_answered_calls_count_toward_no_limit(user):
    with session(user) as client:
        for _ in range(64):
            client.begin("run_command", command="sleep 2")
        assert {client.text() for _ in range(64)} == {"Exit code 0."}
        assert client.run("true") == "Exit code 0."


@pytest.mark.parametrize("answer", ["approve", "deny"])
def test_a_command_that_a_rule_asks_about_waits_for_the_user(user, answer):
    user.write("cordon.toml", '[commands]\nask = ["touch n*"]\n')
    with session(user) as client:
        client.begin("run_command", command="touch new")
        wait_until(lambda: user.json("approve")["requests"])
        [request] = user.json("approve")["requests"]
        assert request["destination"] == "$ touch new" and user.changes() == []
        user.cordon(answer, request["id"], "--always").refused("once at a time")
        user.cordon(answer, request["id"]).ok()
        assert ("Exit code 0" if answer == "approve" else "the user refused it") in client.text()
    assert user.changes() == ["A\tnew"] * (answer == "approve")


def test_a_cancelled_request_is_withdrawn(user):
    with session(user, "--ask-command", "touch") as client:
        client.begin("run_command", command="touch new")
        wait_until(lambda: user.json("approve")["requests"])
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
        client.send(json.dumps(cancel))
        wait_until(lambda: not user.json("approve")["requests"])
    assert user.changes() == []


def test_a_policy_that_cannot_work_is_refused_at_once(user):
    user.cordon("mcp", "--backend", "absent").refused("no backend 'absent'")
    user.cordon("mcp", "--deny-command", " ").refused("the pattern is empty")


def test_http_needs_the_key_and_a_session(user):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    with serve(user) as server:
        assert server.ask("POST", "/mcp", ping, X_API_KEY=KEY[:-1])[0] == 401
        assert server.ask("POST", "/mcp", ping)[0] == 400
        assert server.ask("POST", "/mcp", ping, Mcp_Session_Id="made-up")[0] == 404
        assert server.ask("POST", "/mcp", ping, Mcp_Protocol_Version="1999")[0] == 400
        assert server.ask("GET", "/mcp")[0] == 405

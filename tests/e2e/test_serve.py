"""The server's own guards and limits, over plain HTTP."""

import json
import os
import signal
import socket
import subprocess
import time
import zlib
from contextlib import ExitStack

import pytest
from box import TIMEOUT, wait_until
from internet import make_certificates
from serving import KEY, serve

DONE = '"exitCode":0'
FLAT = 24 << 20


@pytest.fixture
def server(user):
    with serve(user) as running:
        yield running


def test_one_sandboxs_token_opens_no_other(server):
    one, other = server.create(), server.create()
    stolen = other | {"envdAccessToken": one["envdAccessToken"]}
    for request in (
        ("GET", "/health", None),
        ("GET", "/files?path=/etc/passwd", None),
        ("POST", "/files?path=new", b"x"),
        ("POST", "/filesystem.Filesystem/Stat", {"path": "/"}),
        ("POST", "/process.Process/List", {}),
        ("GET", "/contexts", None),
    ):
        assert server.ask(*request, other)[0] in (200, 204)
        for token in (one["envdAccessToken"], KEY, ""):
            assert server.ask(*request, other | {"envdAccessToken": token})[0] == 401
    assert "unauthenticated" in server.run(stolen, "touch stolen")
    assert DONE in server.run(other, "test ! -e stolen")
    assert server.ask("GET", "/sandboxes", X_API_KEY=one["envdAccessToken"])[0] == 401


def test_the_key_is_always_needed_and_never_inside(user):
    with serve(user, key="") as server:
        assert len(server.env["E2B_API_KEY"]) == 44
        for request in (("POST", "/sandboxes"), ("GET", "/metrics"), ("GET", "/files?path=a")):
            assert server.ask(*request, X_API_KEY="")[0] == 401
        assert server.ask("GET", "/health", X_API_KEY="") == (200, b'{"status":"ok"}')
    with serve(user, "--env", "CORDON_API_KEY") as server:
        assert DONE in server.run(server.create(), 'test -z "$CORDON_API_KEY"')


def test_host_and_origin_are_checked(user):
    with serve(user, "--hostname", "own.test") as server:
        for headers, status in (
            ({"Host": "own.test:1", "Origin": "https://own.test"}, 200),
            ({"Host": "[::1]:1", "Origin": "http://localhost:3000"}, 200),
            ({"Host": "evil.test"}, 403),
            ({"Host": "localhost.evil.test"}, 403),
            ({"Origin": "http://evil.test"}, 403),
            ({"Origin": "http://192.0.2.1"}, 403),
            ({"Origin": "null"}, 403),
        ):
            assert server.ask("GET", "/sandboxes", **headers)[0] == status, headers


def test_tls_and_its_key_is_hidden(user):
    directory = user.directory("tls")
    make_certificates(directory)
    subprocess.run(["chmod", "-R", "a+rX", directory], check=True)
    with serve(user) as server:
        earlier = server.create()["sandboxID"]
    flags = ["--tls-cert", "tls/server.pem", "--tls-key", "tls/server.key"]
    with serve(user, *flags, "--hostname", "api.test") as server:
        curl = ["curl", "-sSf", "--cacert", directory / "company.pem", "-HX-API-KEY:" + KEY]
        curl += ["--connect-to", f"::127.0.0.1:{server.port}"]
        made = json.loads(user.call([*curl, "-d{}", "https://api.test/sandboxes"]).ok())
        user.exec("test -e tls/server.pem -a ! -e tls/server.key", made["sandboxID"]).ok()
        assert user.listed()[earlier]["state"] == "stopped"
        assert user.call([*curl, "http://api.test/health"]).status != 0
    wrong = user.cordon("serve", "--quiet", "--listen=0", *flags, "--tls-key", "tls/company.key")
    wrong.refused("--tls-key tls/company.key")


def test_the_limits_answer_413_and_429(user):
    with serve(user, "--max-sandboxes", "2", "--max-upload", "1M", "--timeout", "1h") as server:
        sandbox, other = server.create(), server.create()
        assert server.ask("POST", "/sandboxes")[0] == 429
        assert server.ask("POST", f"/sandboxes/{sandbox['sandboxID']}/snapshots")[0] == 429
        assert server.ask("DELETE", f"/sandboxes/{other['sandboxID']}")[0] == 204
        assert server.ask("POST", "/sandboxes", {"timeout": 7200})[0] == 400
        assert server.ask("POST", "/sandboxes", {"metadata": {"a": "x" * 300_000}})[0] == 413
        server.create()
        upload = ("POST", "/files?path=kept")
        assert server.ask(*upload, b"old", sandbox)[0] == 200
        large = bytes(2 << 20)
        packed = zlib.compress(large, wbits=31)
        assert server.ask(*upload, large, sandbox)[0] == 413
        assert server.ask(*upload, iter([large]), sandbox)[0] == 413
        assert server.ask(*upload, packed, sandbox, Content_Encoding="gzip")[0] == 413
        assert server.ask(*upload, packed[:99], sandbox, Content_Encoding="gzip")[0] == 400
        assert server.ask("GET", "/files?path=kept", None, sandbox) == (200, b"old")
    with serve(user, "--max-rate", "1", "--timeout", "1h") as server:
        assert 429 in {server.ask("GET", "/sandboxes")[0] for _ in range(20)}
        assert server.ask("GET", "/health", None, sandbox)[0] == 204


@pytest.mark.slow
def test_a_gigabyte_passes_both_ways_in_flat_memory(server):
    sandbox, piece = server.create(), bytes(1 << 20)
    assert server.ask("POST", "/files?path=big", iter([piece] * 1024), sandbox)[0] == 200
    reply = server.open("GET", "/files?path=big", None, sandbox).getresponse()
    assert sum(map(len, iter(lambda: reply.read(1 << 20), b""))) == 1 << 30
    assert server.peak_memory() < FLAT


def test_a_flood_and_a_slow_or_vanished_client_harm_no_other(server):
    sandbox, other = server.create(), server.create()
    flood = "head -c 300M /dev/zero; touch done"
    slow = server.start(sandbox, flood)
    reply = slow.getresponse()
    reply.read(1 << 20)
    upload = server.open("POST", "/files?path=half", None, sandbox, Content_Length="100")
    upload.send(b"half")
    wait_until(lambda: DONE in server.run(sandbox, "test -e half"))
    assert DONE in server.run(other, "true") and DONE in server.run(sandbox, "test ! -e done")
    for connection in (reply, slow, upload):
        connection.close()
    wait_until(lambda: DONE in server.run(sandbox, "test -e done -a ! -e half"))
    assert len(server.run(other, "head -c 60M /dev/zero")) > 80 << 20
    assert server.peak_memory() < FLAT


def test_one_sandboxs_streams_keep_no_client_out(server):
    greedy, other = server.create(), server.create()
    replies = [server.start(greedy, "sleep 100").getresponse() for _ in range(128)]
    assert server.ask("GET", "/health", None, greedy)[0] == 429
    assert DONE in server.run(other, "true")
    assert "resource_exhausted" in server.run(other, "#" * 300_000)
    assert server.peak_memory() < 2 * FLAT
    for reply in replies:
        reply.close()
    wait_until(lambda: server.ask("GET", "/health", None, greedy)[0] == 204)


def test_a_flood_from_code_is_passed_on_and_a_bad_request_keeps_the_context(user):
    def execute(**request):
        return server.ask("POST", "/execute", request, sandbox)

    with serve(user, "--hide", "/usr/lib/python3/dist-packages/jupyter_client") as server:
        sandbox = server.create()
        assert len(execute(code="for x in range(60): print('y' * 2**20)")[1]) > 60 << 20
        assert execute()[0] == 400 and b'"text": "59"' in execute(code="x")[1]
        assert server.peak_memory() < FLAT


def test_a_sandbox_that_dies_keeps_what_a_pause_promised(server, user):
    sandbox = server.create(autoPause=True)
    name, place = sandbox["sandboxID"], f"/sandboxes/{sandbox['sandboxID']}"
    assert DONE in server.run(sandbox, "touch note")
    user.cordon("stop", name).ok()
    wait_until(lambda: b"paused" in server.ask("GET", place)[1])
    assert server.ask("POST", place + "/connect")[0] == 200
    assert server.ask("POST", place + "/pause")[0] == 204
    user.cordon("stop", name).ok()
    assert server.ask("POST", place + "/connect")[0] == 409
    assert server.ask("POST", place + "/connect", {"memory": False})[0] == 200
    assert DONE in server.run(sandbox, "test -e note")


def test_strangers_connections_keep_no_client_out(server):
    def descriptors():
        return len(os.listdir(f"/proc/{server.process.pid}/fd"))

    sandbox, at_rest = server.create(), descriptors()
    with ExitStack() as stack:
        for _ in range(1100):
            peer = socket.create_connection(("127.0.0.1", server.port), TIMEOUT)
            stack.enter_context(peer).sendall(b"GET /")
        assert DONE in server.run(sandbox, "true")
    wait_until(lambda: descriptors() <= at_rest + 2)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.uid_matters
def test_a_restart_finds_the_sandboxes_again(box, number):
    with serve(box, status=0 if number == signal.SIGTERM else -9) as server:
        sandbox, paused = server.create(envVars={"A": "1"}), server.create()
        assert server.ask("POST", f"/sandboxes/{paused['sandboxID']}/pause")[0] == 204
        server.run(sandbox, "touch /tmp/live; setsid sleep 100 >/dev/null 2>&1 &")
        box.cordon("serve", "--quiet", "--listen=0").refused("running already")
        last = server.start(sandbox, "sleep 1").getresponse()
        server.process.send_signal(number)
        assert number == signal.SIGKILL or DONE.encode() in last.read()
        server.process.wait(TIMEOUT)
    with serve(box) as server:
        listed = json.loads(server.ask("GET", "/v2/sandboxes")[1])
        assert [each["state"] for each in listed] == ["paused", "running"]
        assert DONE in server.run(sandbox, 'test -e /tmp/live -a "$A" = 1 && pgrep sleep')
        assert b'cordon_sandboxes{state="paused"} 1\n' in server.ask("GET", "/metrics")[1]


def test_a_restart_with_another_policy_holds_for_the_old_sandboxes(user):
    check = f"test -e {user.project}/a.txt"
    with serve(user) as server:
        sandbox = server.create()
        assert DONE in server.run(sandbox, check + " && touch note")
    with serve(user, "--hide", "a.txt") as server:
        assert "is paused" in server.run(sandbox, "true")
        assert server.ask("POST", f"/sandboxes/{sandbox['sandboxID']}/connect")[0] == 200
        assert DONE in server.run(sandbox, f"! {check} && test -e note")


@pytest.mark.parametrize("backend", ["namespace", "landlock"])
@pytest.mark.slow
def test_a_pause_holds_a_command_that_is_being_throttled(user, backend):
    with serve(user, "--backend", backend, "--cpus", "0.2", "--mode", "direct") as server:
        sandbox = server.create()
        path, count = f"/sandboxes/{sandbox['sandboxID']}", user.project / "count"
        spin = f"while :; do echo >> {count}; done"
        server.run(sandbox, f"setsid timeout 60 sh -c '{spin}' >/dev/null 2>&1 &")
        wait_until(count.exists)
        for _ in range(3):
            time.sleep(0.5)
            assert server.ask("POST", path + "/pause")[0] == 204
            size = count.stat().st_size
            time.sleep(1.2)
            assert count.stat().st_size == size
            assert server.ask("POST", path + "/connect")[0] == 200
            wait_until(lambda: count.stat().st_size > size)


def test_command_rules_hold_and_a_dead_sandbox_is_dropped(user):
    with serve(user, "--deny-command", "touch no") as server:
        sandbox = server.create()
        assert "permission_denied" in server.run(sandbox, "cd; touch no")
        assert DONE in server.run(sandbox, "test ! -e no")
        user.cordon("stop", sandbox["sandboxID"]).ok()
        wait_until(lambda: server.ask("GET", "/sandboxes") == (200, b"[]"))


@pytest.mark.parametrize(
    "body", [b"{", b"[]", {"timeout": -1}, {"envVars": {"A=B": "1"}}, {"metadata": {"a": 1}}]
)
def test_a_bad_order_starts_nothing(server, user, body):
    assert server.ask("POST", "/sandboxes", body)[0] == 400 and user.sandboxes() == []


@pytest.mark.parametrize(
    "flag, words",
    [
        ("--listen=example.com:1", "ADDR:PORT"),
        ("--template=a=b", "NAME=image:REF"),
        ("--template=a=profile:absent", "no profile absent"),
        ("--tls-cert=a.txt", "both"),
        ("--max-rate=0", "above 0"),
    ],
)
def test_bad_options_are_refused(user, flag, words):
    user.cordon("serve", flag).refused(words)

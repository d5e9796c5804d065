"""`getHost`: HTTP and WebSocket traffic to a server inside a served sandbox."""

import hashlib
import http.client
import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from box import REPOSITORY, TIMEOUT, wait_until
from internet import make_certificates, read_head, tcp_server
from serving import KEY, serve
from test_policy_files import ceiling
from test_shared_directories import clients, vite, web

__all__ = ["ceiling", "clients", "vite", "web"]

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}


class Preview:
    """A sandbox, and a visitor of its ports who has no key."""

    def __init__(self, server, **fields):
        self.server, self.sandbox = server, server.create(**fields)
        self.id = self.sandbox["sandboxID"]
        self.token = {"E2B-Traffic-Access-Token": self.sandbox["trafficAccessToken"]}

    def listen(self, address="127.0.0.1", **headers):
        source = Path(__file__).with_name("previewed_server.py").read_bytes()
        assert self.server.ask("POST", "/files?path=server.py", source, self.sandbox)[0] == 200
        self.server.run(self.sandbox, f"setsid python3 server.py {address} >/dev/null 2>&1 &")
        wait_until(lambda: self.get("/", headers=headers or self.token)[0] == 200)
        return self

    def host(self, port=3000):
        return f"{port}-{self.id}.{self.sandbox['domain']}"

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=TIMEOUT))

    def get(self, path, port=3000, headers=None, method="GET", body=None):
        with self.connect() as connection:
            connection.request(method, path, body, {"Host": self.host(port)} | (headers or {}))
            reply = connection.getresponse()
            return reply.status, reply.read().decode("latin1")

    def open(self, path, headers=None, method="GET"):
        connection = socket.create_connection(("127.0.0.1", self.server.port), TIMEOUT)
        fields = "".join(f"{name}: {value}\r\n" for name, value in (headers or {}).items())
        head = f"{method} {path} HTTP/1.1\r\nHost: {self.host()}\r\n{fields}\r\n"
        connection.sendall(head.encode())
        return connection


@pytest.fixture
def preview(user):
    with serve(user) as server:
        yield Preview(server).listen()


def receive(connection, size):
    return connection.makefile("rb", buffering=size).read(size)


def test_a_port_has_a_host_name_of_its_own(user, preview):
    assert preview.sandbox["domain"] == f"localhost:{preview.server.port}"
    status, head = preview.get("/sandboxes?a=b", headers={"Origin": "http://any.test"})
    assert status == 200 and head.startswith("GET /sandboxes?a=b HTTP/1.1\r\n")
    assert f"Host: {preview.host()}\r\n" in head and "X-Forwarded-Proto: http\r\n" in head
    status, body = preview.get("/", port=3001)
    assert status == 502 and "nothing answers" in json.loads(body)["message"]
    assert any(each.get("inbound") for each in user.log(preview.id, event="network"))
    assert preview.server.ask("DELETE", f"/sandboxes/{preview.id}")[0] == 204
    status, body = preview.get("/")
    assert (status, json.loads(body)["message"]) == (502, "The sandbox was not found")


def test_a_previews_origin_cannot_use_the_api(preview):
    server = preview.server
    assert server.ask("GET", "/sandboxes", Origin="http://localhost:3000")[0] == 200
    assert server.ask("GET", "/sandboxes", Origin=f"http://{preview.host()}")[0] == 403
    for host in ("other.localhost", f"0-{preview.id}.localhost", f"x.{preview.host()}"):
        assert server.ask("GET", "/sandboxes", Host=host)[0] == 403
    assert server.ask("GET", "/sandboxes", Host=preview.host(49983))[0] == 401


def test_replies_are_framed_anew_on_one_connection(preview):
    with preview.connect() as connection:
        for method, path, status, body in (
            ("GET", "/old", 200, b"until the end"),
            ("GET", "/chunks", 200, b"ab"),
            ("HEAD", "/chunks", 200, b""),
            ("GET", "/two", 200, b"one"),
            ("GET", "/unframed", 200, b"ok"),
            ("GET", "/old", 200, b"until the end"),
        ):
            connection.request(method, path, headers={"Host": preview.host()})
            reply = connection.getresponse()
            assert (reply.status, reply.read(), reply.will_close) == (status, body, False), path
    with preview.open("/hint") as connection:
        assert [read_head(connection)[9:12] for _ in range(2)] == [b"103", b"204"]
    for path in ("/doubt", "/noise", "/switch"):
        assert preview.get(path)[0] == 502, path
    with pytest.raises(http.client.IncompleteRead):
        preview.get("/cut")
    assert preview.get("decoy.test:80", method="CONNECT")[0] == 405


def test_bodies_stream_in_flat_memory(preview):
    piece, count = os.urandom(1 << 20), 64
    before = preview.server.peak_memory()
    sent = preview.get("/upload", method="POST", body=(piece for _ in range(count)))
    assert sent == (200, hashlib.sha256(piece * count).hexdigest())
    assert len(preview.get("/large")[1]) == 64 << 20
    assert preview.server.peak_memory() - before < 16 << 20
    with preview.open("/early", {"Content-Length": 1 << 30}, "POST") as connection:
        assert read_head(connection).startswith(b"HTTP/1.1 413")
    with preview.open("/events") as connection:
        read_head(connection)
        assert receive(connection, 11) == b"6\r\nfirst\n\r\n"


def test_an_upgrade_carries_bytes_both_ways_until_the_sandbox_pauses(preview):
    with preview.open("/switch", UPGRADE) as connection:
        assert b"Upgrade: websocket\r\n" in read_head(connection)
        assert receive(connection, 5) == b"hello"
        request = f"GET /sandboxes HTTP/1.1\r\nHost: localhost\r\nX-API-KEY: {KEY}\r\n\r\n".encode()
        connection.sendall(request)
        assert receive(connection, len(request)) == request
        assert preview.server.ask("POST", f"/sandboxes/{preview.id}/pause")[0] == 204
        assert connection.recv(1) == b""
    assert preview.get("/")[0] == 502


def test_a_visit_resumes_a_sandbox_that_resumes_automatically(user):
    with serve(user) as server:
        preview = Preview(server, autoPause=True, autoResume={"enabled": True}).listen("::1")
        assert server.ask("POST", f"/sandboxes/{preview.id}/pause")[0] == 204
        assert preview.get("/chunks") == (200, "ab")


def test_a_private_preview_needs_the_traffic_token_also_after_a_restart(user):
    network = {"allowPublicTraffic": False, "maskRequestHost": "app.test:${PORT}"}
    with serve(user) as server:
        preview, other = Preview(server, network=network).listen(), Preview(server)
        assert (
            server.ask("POST", "/sandboxes", {"network": {"maskRequestHost": "a\r\nb"}})[0] == 400
        )
    with serve(user) as preview.server:
        for headers in ({}, other.token, {"X-API-KEY": KEY}):
            assert preview.get("/", headers=headers)[0] == 403
        status, head = preview.get("/", headers=preview.token)
        assert status == 200 and "Host: app.test:3000\r\n" in head
        assert preview.sandbox["trafficAccessToken"] not in head
        status, body = preview.server.ask("GET", f"/sandboxes/{preview.id}")
        assert json.loads(body)["network"].items() >= network.items()


def test_the_traffic_token_runs_no_command_and_reads_no_file(preview):
    owner = {"X-Access-Token": preview.sandbox["envdAccessToken"]}
    misplaced = {"X-Access-Token": preview.sandbox["trafficAccessToken"]}
    for method, path, port, body in (
        ("GET", "/files?path=server.py", 49983, None),
        ("POST", "/process.Process/List", 49983, "{}"),
        ("POST", "/execute", 49999, '{"code": "1"}'),
    ):
        assert preview.get(path, port, owner, method, body)[0] == 200
        for headers in (preview.token, misplaced, {}):
            assert preview.get(path, port, headers, method, body)[0] == 401
    assert preview.get("/contexts", 49999, preview.token)[0] == 200


def test_headers_name_a_port_where_no_wildcard_resolves(preview):
    port = {"E2b_Sandbox_Port": "3000", "X_API_KEY": KEY}
    status, head = preview.server.ask("GET", "/mine", None, preview.sandbox, **port)
    assert status == 200 and head.startswith(b"GET /mine ")
    assert KEY.encode() not in head and preview.sandbox["envdAccessToken"].encode() not in head


def test_an_api_key_does_not_reach_the_server_inside_and_its_own_keys_do(preview):
    for key, arrivals in ((KEY, 0), ("the-apps-own", 2)):
        status, head = preview.get(
            "/", headers={"X-API-KEY": key, "Authorization": f"Bearer {key}"}
        )
        assert (status, head.count(key)) == (200, arrivals)


@pytest.mark.parametrize("access, with_token", [("token", 502), ("none", 403)])
def test_the_operator_can_close_previews(user, access, with_token):
    with serve(user, "--preview-access", access) as server:
        preview = Preview(server, network={"allowPublicTraffic": True})
        assert preview.get("/")[0] == 403
        assert preview.get("/", headers=preview.token)[0] == with_token


def test_a_port_that_leads_out_of_the_sandbox_has_no_preview(user, internet):
    visits = []

    def decoy(connection):
        visits.append(read_head(connection))
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\ndecoy")

    with tcp_server(decoy, "127.0.0.1") as passed, tcp_server(decoy, "127.0.0.1") as allowed:
        with serve(user, "--host-port", str(passed), "--allow", f"127.0.0.1:{allowed}") as server:
            preview = Preview(server)
            for port in (passed, allowed):
                script = f"curl -sf --noproxy '*' http://127.0.0.1:{port}"
                assert '"exitCode":0' in server.run(preview.sandbox, script)
            assert [preview.get("/", port)[0] for port in (passed, 1023, allowed)] == [
                403,
                403,
                502,
            ]
    assert len(visits) == 2


def test_the_ceiling_bounds_previews_as_it_bounds_publish(user, ceiling):
    ceiling('[network]\npublish = ["3000"]')
    with serve(user) as server:
        status, body = Preview(server).listen().get("/", port=3001)
        assert status == 403 and "forbids" in body


def test_visitors_cannot_use_up_a_sandboxs_requests(preview):
    with ExitStack() as stack:
        for _ in range(128):

            def is_admitted():
                return read_head(stack.enter_context(preview.open("/events")))[9:12] == b"200"

            wait_until(is_admitted)
        assert preview.get("/")[0] == 429
        assert '"exitCode":0' in preview.server.run(preview.sandbox, "true")
    wait_until(lambda: preview.get("/")[0] == 200)


def test_a_domain_of_the_operators_over_tls(user):
    for wrong in ("10.0.0.1", "a b", "https://a.test", "*.a.test"):
        user.cordon("serve", "--preview-domain", wrong).refused("--preview-domain")
    with serve(user, "--preview-domain", "Previews.test") as server:
        preview = Preview(server).listen()
    assert preview.host() == f"3000-{preview.id}.previews.test"
    directory = user.directory(user.outside / "tls")
    make_certificates(directory)
    subprocess.run(["chmod", "-R", "a+rX", directory], check=True)
    tls = ["--tls-cert", directory / "server.pem", "--tls-key", directory / "server.key"]
    with serve(user, "--preview-domain", "previews.test", *tls) as server:
        curl = f"curl -sSf --connect-to ::127.0.0.1:{server.port} --cacert {directory}/company.pem"
        user.host(
            f"{curl} -X POST -HX-API-KEY:{KEY} -HHost:localhost"
            f" https://api.test/sandboxes/{preview.id}/connect"
        ).ok()
        start = "setsid python3 ~/server.py 127.0.0.1 >/dev/null 2>&1 &"
        user.exec(start, preview.id).ok()
        visit = f"{curl} -HHost:{preview.host()} https://api.test"
        wait_until(lambda: "X-Forwarded-Proto: https" in user.host(visit).out)
        assert user.host(f"{visit}/large | wc -c").ok() == f"{64 << 20}\n"


@pytest.mark.slow
def test_vite_reloads_a_previewed_page_in_chromium(vite):
    playwright = REPOSITORY / "web/node_modules/playwright-core/index.mjs"
    with serve(vite, *vite.flags) as server:
        server.node("previews.mjs", PLAYWRIGHT=str(playwright), CHROMIUM=shutil.which("chromium"))

"""The page of `cordon ui` can apply and approve, so nobody but the user's browser may use it."""

import os
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from box import PYTHON, UNUSED_ID, descendants, wait_until
from page_api import serve_page


@pytest.fixture
def page(box):
    with serve_page(box) as served:
        yield served


def test_only_the_token_in_its_header_opens_the_api(box, page):
    box.run("echo x > new", "--name", "s").ok()
    apply = "POST", "/api/sandboxes/s/apply", page.everything("s")
    with serve_page(box) as other:
        wrong = [None, "Bearer ", f"Bearer {page.token[:-1]}", f"Bearer {other.token}"]
    for given in wrong:
        assert page.ask(*apply, Authorization=given).status == 401
    for path in ("/api/sandboxes", "/api/events", "/api/sandboxes/s/changes", "/api/absent"):
        query = f"{path}?token={page.token}"
        reply = page.ask("GET", query, Authorization=None, Cookie=f"token={page.token}")
        assert reply.status == 401
    assert page.ask("POST", "/api/sandboxes/s/terminal", Authorization=None).status == 401
    assert not (box.project / "new").exists()
    reply = page.ask(*apply)
    assert reply.status == 200 and "Set-Cookie" not in reply.headers and box.read("new") == "x\n"


def test_only_its_own_host_and_origin_are_taken(page):
    assert page.ask("GET", "/api/sandboxes", Origin=f"http://{page.host}").status == 200
    others = [f"{name}:{page.port}" for name in ("localhost", "[::1]", "rebound.example.test")]
    others += [f"127.0.0.1:{page.port + 1}", "127.0.0.1", f"{page.host}.example.test"]
    for path in ("/", "/api/sandboxes"):
        for host in others:
            assert page.ask("GET", path, Host=host).status == 403
        for origin in [f"http://{host}" for host in others] + ["null", f"https://{page.host}"]:
            assert page.ask("GET", path, Origin=origin).status == 403
    preflight = page.ask("OPTIONS", "/api/sandboxes", Origin=f"http://{others[3]}")
    assert preflight.status == 403
    assert not [name for name in preflight.headers if name.lower().startswith("access-control")]


def test_no_reply_can_be_framed_and_the_page_runs_only_its_own_files(page):
    index = page.ask("GET", "/", Authorization=None)
    assert index.status == 200 and page.token.encode() not in index.data
    policy = index.headers["Content-Security-Policy"]
    assert "script-src 'self';" in policy and "unsafe" not in policy and "*" not in policy
    for reply in (index, page.ask("GET", "/api/sandboxes"), page.ask("GET", "/", Host="other")):
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert reply.headers["Cross-Origin-Resource-Policy"] == "same-origin"
        assert reply.headers["Cross-Origin-Opener-Policy"] == "same-origin"


def test_no_file_outside_the_pages_directory_is_served(box, page):
    decoy = box.write(box.outside / "decoy.html", "decoy")
    climb = "../" * 12 + str(decoy)
    for path in (climb, climb.replace("/", "%2F"), str(decoy).replace("/", "%2F"), "..%00.js"):
        reply = page.ask("GET", "/" + path)
        assert reply.status in (400, 404) and reply.data != b"decoy"


@pytest.mark.parametrize("address", ["0.0.0.0", "[::]", "192.0.2.1"])
def test_it_listens_only_on_the_loopback(box, address):
    box.cordon("ui", "--listen", f"{address}:0").refused("loopback")


VISIT = """import http.client, sys
connection = http.client.HTTPConnection(sys.argv[1], int(sys.argv[2]))
connection.request("GET", sys.argv[3])
reply = connection.getresponse()
print(reply.status, reply.headers["Location"], end="")"""


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "[::1]:0"])
def test_the_browser_gets_a_link_that_works_once_and_only_for_the_user(as_root, box, listen):
    said = box.home / "browser-arguments"
    script = f'#!/bin/sh\necho "$@" > {said}.new; env >> {said}.new; mv {said}.new {said}\n'
    browser = box.write(box.outside / "browser", script, 0o755)
    with serve_page(box, "--no-open", env={"BROWSER": str(browser)}) as page:
        assert page.ask("GET", "/open/x").status == 403 and not said.exists()
    with serve_page(box, "--debug", listen=listen, env={"BROWSER": str(browser)}) as page:
        wait_until(said.exists)
        link = urlsplit(said.read_text().split()[0])
        visit = [PYTHON, "-c", VISIT, page.address, page.port, link.path]
        assert box.call(visit, user=UNUSED_ID + 1, group=UNUSED_ID + 1, cwd="/").ok() == "403 None"
        assert box.call(visit).ok() == f"303 {page.url}"
        assert box.call(visit).ok() == "403 None"
        with page.events() as events:
            events.until(bool)
            family = [page.process.pid, *descendants(page.process.pid)]
            files = [
                Path(f"/proc/{pid}", name) for pid in family for name in ("cmdline", "environ")
            ]
            for file in [*files, said, box.root / "page.log"]:
                assert page.token.encode() not in file.read_bytes()
    assert "answered a request" in (box.root / "page.log").read_text()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def ways_to(port):
    """For each: the flags of a run, and the arguments of curl."""
    direct, proxied = "--noproxy '*' http://{}:%d/" % port, "--noproxy '' http://{}:%d/" % port
    pinned = ["--add-host", "page.test=127.0.0.1", "--allow", f"page.test:{port}"]
    return {
        "host port": (["--host-port", port], direct.format("127.0.0.1")),
        "host port by name": (["--host-port", port], direct.format("localhost")),
        "rule": (["--allow", f"127.0.0.1:{port}"], proxied.format("127.0.0.1")),
        "public": (
            ["--network=public", "--allow", f"127.0.0.0/8:{port}"],
            proxied.format("127.0.0.1"),
        ),
        "pinned name": (pinned, direct.format("page.test")),
        "tunnel": (pinned, "--proxytunnel " + proxied.format("page.test")),
    }


def fetch(arguments):
    return f"curl -sS -i -m 30 {arguments} 2>&1 || true"


@pytest.mark.parametrize("way", ways_to(0))
def test_no_rule_lets_a_sandbox_reach_the_page(box, internet, way):
    port = free_port()
    flags, arguments = ways_to(port)[way]
    box.create("--name", "earlier", *flags)
    # The control is a server on the same port that is not the page.
    control = [PYTHON, "-u", "-m", "http.server", "--bind", "127.0.0.1", port]
    with box.start(control, cwd=box.outside) as server:
        try:
            server.stdout.readline()
            assert "decoy" in box.exec(fetch(arguments), "earlier").ok()
        finally:
            server.kill()
    with serve_page(box, "--debug", listen=f"127.0.0.1:{port}"):
        for result in (box.exec(fetch(arguments), "earlier"), box.run(fetch(arguments), *flags)):
            assert "Content-Security-Policy" not in result.ok()
            assert "the page of `cordon ui`" in result.err
    assert "answered a request" not in (box.root / "page.log").read_text()


def test_neither_does_a_live_rule_or_an_approval(box, internet):
    box.create("--name", "s", "--ask", "--add-host", "page.test=127.0.0.1")
    with serve_page(box, "--debug") as page:
        script = fetch(f"http://page.test:{page.port}/")
        with box.start([box.program, "exec", "s", "--", "sh", "-c", script]) as command:
            wait_until(lambda: box.json("approve")["requests"])
            box.cordon("approve", "--yes").ok()
            assert b"the page of `cordon ui`" in b"".join(command.communicate())
        box.cordon("allow", "s", f"page.test:{page.port}").ok()
        assert "the page of `cordon ui`" in box.exec(script, "s").out
    assert "answered a request" not in (box.root / "page.log").read_text()


def test_nor_a_host_port_to_another_users_page_on_ipv6(box, root, internet):
    with serve_page(root, "--debug", listen="[::1]:0") as page:
        result = box.run(fetch(f"http://localhost:{page.port}/"), "--host-port", page.port)
        assert "the page of `cordon ui`" in result.err
    assert "answered a request" not in (root.root / "page.log").read_text()


def test_no_sandbox_is_ever_published_on_the_pages_ports(box):
    if os.geteuid() != 0:
        pytest.skip("needs root for a network namespace of its own")
    box.run("true", "--publish", "26740:3000").ok()
    for port in ("26730:3000", "127.0.0.1:26739:3000", "[::1]:26735:3000"):
        box.run("true", "--publish", port).refused("kept for `cordon ui`")
    box.create("--name", "s")
    box.cordon("publish", "s", "26730:3000").refused("kept for `cordon ui`")
    assert box.json("publish", "s", "26730")["host_port"] != 26730
    with serve_page(box, listen=None) as first, serve_page(box, listen=None) as second:
        assert (first.host, second.host) == ("127.0.0.1:26730", "127.0.0.1:26731")
        box.cordon("ui", "--listen", first.host).refused("in use")
    assert (box.root / "page.log").read_text() == ""
    with serve_page(box) as page:
        for address in ("", "127.0.0.1:", "0.0.0.0:"):
            box.cordon("publish", "s", f"{address}{page.port}:4000").refused("in use")
    assert "never publish" in (box.root / "page.log").read_text()

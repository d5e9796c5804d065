"""Free host ports, and ports that are added to a running sandbox."""

import json
import re
from urllib.parse import urlsplit

import pytest
from box import PYTHON, wait_until
from internet import PRIVATE, connecting, echo, tcp_server
from test_network_ports import visit
from test_policy_files import ceiling

__all__ = ["ceiling"]

SERVER = """import socket, sys
own = socket.create_server(("127.0.0.1", 3000))
while peer := own.accept()[0]:
    peer.recv(9); peer.sendall(sys.argv[1].encode()); peer.close()"""


def serve_name(box, name):
    box.cordon("exec", name, "--detach", "--", PYTHON, "-c", SERVER, name).ok()


def expect_at(url, name):
    parts = urlsplit(url.strip())
    wait_until(lambda: visit(parts.hostname, parts.port) == name)
    return parts.port


def test_parallel_sandboxes_each_get_a_free_port(box, internet):
    urls = {}
    for name in ("one", "two"):
        report = box.root / f"{name}.json"
        result = box.cordon("create", "--name", name, "--publish", "auto:3000", "--report", report)
        assert result.ok() == name + "\n"
        [urls[name]] = re.findall(r"port 3000 is published at (http://localhost:\d+)", result.err)
        serve_name(box, name)
    for name, url in urls.items():
        port = expect_at(url, name)
        assert visit("::1", port) == name and visit(PRIVATE, port) == "ConnectionRefusedError"
        published = [{"port": 3000, "host_port": port, "at": f"localhost:{port}", "url": url}]
        assert box.json("inspect", name)["published"] == published
        assert url in box.cordon("inspect", name).ok() and url in box.cordon("log", name).ok()
        assert [entry["url"] for entry in box.log(name, event="publish")] == [url]
        box.cordon("stop", name).ok()
        wait_until((box.root / f"{name}.json").exists)
        assert json.loads((box.root / f"{name}.json").read_text())["published"] == published
        assert visit("localhost", port) == "ConnectionRefusedError"


def test_a_port_is_added_with_the_network_off_and_opens_no_way_out(box, internet):
    for name in ("one", "two"):
        serve_name(box, box.create("--name", name))
    assert visit("localhost", 3000) == "ConnectionRefusedError"
    assert expect_at(box.cordon("publish", "one", "3000").ok(), "one") == 3000
    second = box.cordon("publish", "two", "3000").ok()
    assert expect_at(second, "two") != 3000
    assert box.cordon("publish", "two", "3000").ok() == second
    reach = ("exec", "one", "--", PYTHON, "-c", connecting("api.test", 80))
    assert box.cordon(*reach).ok() == "unknown"
    box.cordon("allow", "one", "api.test").ok()
    assert box.cordon(*reach).ok() == "connected"


def test_each_form_is_added_to_a_gateway_that_runs(box, internet):
    serve_name(box, box.create("--name", "one", "--allow", "api.test"))
    assert box.exec("curl -sS http://api.test", "one").ok() == "hello\n"
    for form, at in [
        ("3001:3000", "localhost:3001"),
        (f"{PRIVATE}:3002:3000", f"{PRIVATE}:3002"),
        ("[::1]:auto:3000", "[::1]:"),
    ]:
        added = box.json("publish", "one", form)
        assert added["at"].startswith(at) and added["port"] == 3000
        assert expect_at(added["url"], "one") == added["host_port"]
    assert visit("127.0.0.1", 3002) == "ConnectionRefusedError"
    assert len(box.json("inspect", "one")["published"]) == len(box.log("one", event="publish")) == 3


def test_what_cannot_be_published_is_refused(user, internet):
    user.cordon("publish", "3000").refused("no default sandbox")
    user.create("--host-port", "5432")
    for bad in ("auto", "auto:0", "0:80", "auto:auto", "name:auto:80", "auto:80:80", "65536"):
        user.cordon("publish", bad).refused(bad, "HOSTPORT")
    user.cordon("publish", "5432").refused("leads out of the sandbox")
    with tcp_server(echo, "127.0.0.1") as port:
        user.cordon("publish", f"{port}:3000").refused("in use", "auto:3000")
    assert user.json("inspect")["published"] == []
    assert user.plan("--publish", "auto:80")["network"]["published"][0]["at"] == "localhost:auto"


@pytest.mark.parametrize("backend", ["landlock", "chroot"])
def test_a_backend_without_a_gateway_refuses(user, backend):
    user.create("--backend", backend)
    user.cordon("publish", "3000").refused(backend, "no private network")


def test_the_ceiling_bounds_an_added_port(user, ceiling):
    ceiling('[network]\npublish = ["3000", "3001"]')
    user.create()
    assert user.cordon("publish", "3000").ok() == "http://localhost:3000\n"
    for form in ("3002", "auto:3000", "0.0.0.0:3000:3000"):
        user.cordon("publish", form).refused("forbids --publish")
    with tcp_server(echo, "127.0.0.1", 3001):
        user.cordon("publish", "3001").refused("in use")

"""Loopback in each direction, and the host's own proxy."""

import base64
import socket
from contextlib import contextmanager

import pytest
from box import TIMEOUT, PYTHON
from internet import PRIVATE, PUBLIC, connecting, echo, read_head, relay, saying, tcp_server


@pytest.mark.parametrize("listening", ["127.0.0.1", "::1"])
@pytest.mark.parametrize("asked", ["localhost", "127.0.0.1", "::1"])
@pytest.mark.uid_matters
def test_a_host_port_is_closed_until_it_is_named(box, internet, listening, asked):
    with tcp_server(echo, listening) as port:
        assert box.python(connecting(asked, port), "--network", "public").ok() == "ECONNREFUSED"
        assert box.python(saying(asked, port, b"ping"), f"--host-port={port}").ok() == "ping"


def test_the_proxy_is_no_way_to_the_hosts_loopback(box, internet):
    for host in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "0.0.0.0"):
        fetch = f"curl -sSg --noproxy '' http://{host}/"
        assert "Cordon denied" in box.run(fetch, "--network=public", "--allow=localhost").out
    assert internet.requests == []


def test_a_rule_for_the_hosts_loopback_yields_to_a_server_inside(box, internet):
    flags = ("--allow", "127.0.0.1:80")
    assert box.run("curl -sS http://127.0.0.1/", *flags).ok() == "hello\n"
    own = "import socket; own = socket.create_server(('', 80))\n"
    assert box.python(own + connecting("127.0.0.1", 80, "own.accept()"), *flags).ok() == ""


def test_a_denial_wins_over_a_host_port(user, internet):
    result = user.run("curl http://localhost/", "--host-port", "80", "--deny", "127.0.0.0/8")
    assert "forbids it" in result.err and internet.requests == []


@contextmanager
def dev_server(box, address, *flags, prefix=()):
    code = (
        f"import socket; own = socket.create_server(({address!r}, 3000), "
        f"family={10 if ':' in address else 2}); print('ready', flush=True)\n"
        "while True: peer = own.accept()[0]; peer.sendall(peer.recv(9).upper()); peer.close()"
    )
    with box.start([*prefix, box.program, "run", *flags, PYTHON, "-c", code]) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield
        finally:
            process.terminate()


def visit(host, port):
    try:
        with socket.create_connection((host, port), TIMEOUT) as peer:
            peer.sendall(b"ping")
            return peer.recv(9).decode()
    except ConnectionError as error:
        return type(error).__name__


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "0.0.0.0"])
@pytest.mark.uid_matters
def test_a_server_inside_is_closed_until_it_is_published(box, internet, address):
    with dev_server(box, address, "--network", "public"):
        assert visit("127.0.0.1", 3000) == "ConnectionRefusedError"
    with dev_server(box, address, "--publish", "3000"):
        assert visit("127.0.0.1", 3000) == visit("::1", 3000) == "PING"
        assert visit(PRIVATE, 3000) == "ConnectionRefusedError"
    assert visit("127.0.0.1", 3000) == "ConnectionRefusedError"


def test_publishing_elsewhere(user, internet):
    flags = ("--publish", f"{PRIVATE}:3001:3000", "--publish", "3002:3000", "--publish", "3003")
    with dev_server(user, "127.0.0.1", *flags):
        assert visit(PRIVATE, 3001) == visit("localhost", 3002) == "PING"
        assert visit("localhost", 3003) == "ConnectionResetError"
        user.run(":", "--rm", "--publish", "3002:80").refused("127.0.0.1:3002", "in use")


# As a kernel without IPv6 does: such a socket gets EAFNOSUPPORT.
WITHOUT_IPV6 = """
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
call = seccomp.seccomp_syscall_resolve_name(b"socket")
test = (ctypes.c_uint64 * 3)(4 << 32, 10, 0)
assert seccomp.seccomp_rule_add_array(context, 0x50061, call, 1, test) == 0
assert seccomp.seccomp_load(context) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_a_host_without_ipv6(user, internet):
    prefix = [PYTHON, "-c", WITHOUT_IPV6]
    fetch = ["--host-port=80", "--allow=half.test", "curl", "-sS", "localhost", "half.test"]
    assert user.call([*prefix, user.program, "run", *fetch]).ok() == "hello\n" * 2
    with dev_server(user, "127.0.0.1", "--publish", "3000", prefix=prefix):
        assert (visit("127.0.0.1", 3000), visit("::1", 3000)) == ("PING", "ConnectionRefusedError")


def test_a_host_without_ipv4(root):
    root.write("site/index.html", "hello\n")
    inside = (
        f"""curl -sS localhost:4000 six.test:4000; exec {PYTHON} -m http.server -d site 4001 >&2"""
    )
    script = f"""ip link set lo up; ip address delete 127.0.0.1/8 dev lo
        fetch() {{ curl -s --retry 30 --retry-delay 1 --retry-all-errors "[::1]:$1"; }}
        {PYTHON} -m http.server -b ::1 -d site 4000 >&2 & server=$!; fetch 4000
        $CORDON run --host-port 4000 --publish 4001 --add-host six.test=::1 --allow six.test:4000 \\
            sh -c '{inside}' & fetch 4001; kill $server $!"""
    result = root.call(["unshare", "--net", "sh", "-c", script], env={"CORDON": root.program})
    assert result.out == "hello\n" * 4, result.err


@pytest.mark.parametrize(
    "flag, words",
    [
        ("--publish=80", "leads out"),
        ("--secret=HOME@localhost", "--add-host"),
        ("--allow=GET 127.0.0.1", "--add-host"),
    ],
)
def test_what_does_not_go_with_a_host_port(user, flag, words):
    user.run(":", "--host-port=80", flag).refused(words)


@pytest.fixture
def company(online):
    """A proxy with a password, which alone knows remote.nowhere.test. Yields its request lines."""
    lines = []

    def serve(client):
        head = read_head(client)
        if b"Basic " + base64.b64encode(b"ada:p@ss") + b"\r\n" not in head:
            return client.sendall(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
        method, target = head.decode().split()[:2]
        lines.append(f"{method} {target}")
        if method != "CONNECT":
            return client.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + head)
        with socket.create_connection((PUBLIC, int(target.split(":")[1]))) as server:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            relay(client, server)

    with tcp_server(serve, PRIVATE) as port:
        online.env["HTTPS_PROXY"] = f"http://ada:p%40ss@intranet.test:{port}"
        yield lines


@pytest.mark.parametrize("rule", ["remote.nowhere.test", "GET remote.nowhere.test"])
def test_the_policy_comes_first_and_then_the_companys_proxy(online, company, curl, rule):
    script = f"{curl} https://remote.nowhere.test/; {curl} https://other.test/ || true; "
    script += f"{curl} https://intranet.test/ || true; env"
    result = online.run(script, "--allow", rule, "--allow", "intranet.test")
    assert result.ok().startswith("hello\n") and "p%40ss" not in result.out
    assert company == ["CONNECT remote.nowhere.test:443"]


def test_plain_http_goes_to_the_proxy_as_a_url(online, company, curl):
    online.env["http_proxy"] = online.env["HTTPS_PROXY"]
    echoed = online.run(f"{curl} http://api.test/a", "--allow", "api.test").ok()
    assert company == ["GET http://api.test/a"] and "Proxy-Authorization" in echoed
    assert base64.b64encode(b"ada:p@ss").decode() not in echoed


@pytest.mark.parametrize("exception", ["x, .test", "api.test:443", "203.0.113.0/24", "*"])
def test_no_proxy(online, company, exception):
    result = online.run(
        "curl -sS https://api.test", "--allow=api.test", env={"NO_PROXY": exception}
    )
    assert result.ok() == "hello\n" and company == []


def test_a_proxy_that_refuses_or_cannot_be_used(online, internet, company):
    online.env["HTTPS_PROXY"] = online.env["HTTPS_PROXY"].replace("p%40ss", "wrong")
    result = online.run("curl https://api.test", "--allow=api.test")
    assert "status 407" in result.err and "wrong" not in result.err and internet.requests == []
    result = online.run(":", "--allow=api.test", env={"HTTPS_PROXY": "socks5://ada:hidden@x"})
    result.refused("HTTPS_PROXY")
    assert "hidden" not in result.err

"""With the network off, connect() is not intercepted, and rules can still be added later."""

import shlex

import pytest
from box import PYTHON
from internet import PRIVATE, PUBLIC, PUBLIC6, connecting, saying

REQUEST = b"GET / HTTP/1.0\r\n\r\n"


def python_in(box, code):
    return box.exec(f"{PYTHON} -c {shlex.quote(code)}").ok()


@pytest.mark.parametrize("flags", [(), ("--mode", "copy"), ("--network", "none")])
def test_a_signal_never_fails_a_connect(box, flags):
    code = """
import signal, socket
server = socket.create_server(("127.0.0.1", 0))
server.settimeout(5)
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
for _ in range(3000):
    with socket.socket() as client:
        client.connect(server.getsockname())
        client.send(b"x")
        server.accept()[0].close()
signal.setitimer(signal.ITIMER_REAL, 0)
print("done")
"""
    assert box.both(code, *flags) == ("done\n", "done\n")


def test_a_denied_name_is_explained_and_logged(box, internet):
    result = box.python(connecting("api.test", 80))
    assert result.ok() == "unknown" and "the network is off" in result.err
    assert {each["host"] for each in box.log("--last", event="network")} == {"api.test"}


@pytest.mark.parametrize("flags", [("--trace",), ("--network", "allowlist")])
def test_a_denied_address_is_explained_on_request(box, internet, flags):
    assert f"add: --allow {PUBLIC}" in box.python(connecting(PUBLIC, 80), *flags).err


@pytest.mark.parametrize(
    "rule, host",
    [
        ("api.test", "api.test"),
        ("api.test:*", "api.test"),
        (f"{PUBLIC}:80", PUBLIC),
        ("10.9.0.0/16:1-900", PRIVATE),
        (f"[{PUBLIC6}]:80", PUBLIC6),
    ],
)
@pytest.mark.uid_matters
def test_each_kind_of_rule_can_be_added_beside_a_server_inside(box, internet, rule, host):
    box.create()
    closed = ("unknown", "ENETUNREACH", "EADDRNOTAVAIL", "ECONNREFUSED")
    assert python_in(box, connecting(host, 80)) in closed
    assert "proxy" not in box.cordon("allow", rule).err
    own = "import socket; own = socket.create_server(('', 80), family=10, dualstack_ipv6=True)\n"
    inside = "\nfor at in ('127.0.0.1', '::1'): socket.create_connection((at, 80)); own.accept()"
    assert python_in(box, own + saying(host, 80, REQUEST) + inside).endswith("hello\n")


def test_a_running_process_gets_an_added_address(box, internet):
    fetch = f"curl -sS http://{PUBLIC}/"
    with box.live(f"! {fetch}", fetch) as run:
        box.cordon("allow", f"{PUBLIC}:80").ok()
    assert run.said == b"hello\n"


def test_the_hosts_loopback_can_be_added(box, internet):
    box.create()
    box.cordon("allow", "127.0.0.1:80").ok()
    assert python_in(box, saying("127.0.0.1", 80, REQUEST)).endswith("hello\n")


@pytest.mark.uid_matters
def test_an_added_rule_opens_nothing_else(box, internet):
    box.create()
    box.cordon("allow", "api.test").ok()
    for host, port in ((PUBLIC, 80), (PUBLIC6, 80), ("api.test", 8080)):
        assert python_in(box, connecting(host, port)) == "ECONNREFUSED"
    denied = {(each["host"], each["port"]) for each in box.log(event="network")}
    assert denied == {(PUBLIC, 80), (f"[{PUBLIC6}]", 80), ("api.test", 8080)}
    send = f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('{PUBLIC}', 53))"
    assert "unreachable" in box.exec(f"{PYTHON} -c {shlex.quote(send)}").err
    assert internet.requests == []
    assert box.exec("curl -sS -x 127.0.0.1:1023 http://api.test/").ok() == "hello\n"


def test_without_nftables_a_name_works_and_the_limit_is_explained(user, internet):
    """The outer sandbox's filter refuses the nftables socket."""
    cordon = user.program
    script = f"{cordon} create; {cordon} allow api.test; {cordon} exec -- curl -sS http://api.test/"
    outer = ("--allow-nesting", "--ro", cordon.removesuffix("/bin/cordon"), "--allow", "api.test")
    result = user.run(script, *outer)
    assert result.ok().endswith("hello\n") and "need the proxy at 127.0.0.1:1023" in result.err

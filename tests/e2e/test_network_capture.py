"""A client cannot tell how its connections are captured."""

import os

import pytest
from box import PYTHON
from internet import PUBLIC, PUBLIC6, connecting, echo, saying, tcp_server

API = ("--allow", "api.test")
REQUEST = b"GET / HTTP/1.0\r\n\r\n"
CONNECTS = 100_000 if os.environ.get("CORDON_TEST_EXHAUSTIVE") else 2000

# A connect that a signal has cancelled looks done to Python, and the send then fails.
UNDER_A_TIMER = """
import signal, socket, struct
server = socket.create_server(("127.0.0.1", 0))
ticks = []
signal.signal(signal.SIGALRM, lambda *_: ticks.append(1))
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for _ in range({count}):
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.connect({address})
        client.send(b"x")
        {then}
signal.setitimer(signal.ITIMER_REAL, 0)
print(len(ticks))
"""


@pytest.mark.parametrize("flags", [(), API], ids=["off", "on"])
def test_a_timer_signal_fails_no_connect(box, flags):
    code = UNDER_A_TIMER.format(
        count=CONNECTS, address="server.getsockname()", then="server.accept()[0].close()"
    )
    assert int(box.python(code, *flags).ok()) > 0


def test_no_connect_to_the_outside_fails_under_a_timer(box, internet):
    with tcp_server(lambda peer: peer.sendall(peer.recv(1))) as port:
        code = UNDER_A_TIMER.format(
            count=CONNECTS // 10, address=(PUBLIC, port), then="assert client.recv(1) == b'x'"
        )
        assert int(box.python(code, "--allow", f"{PUBLIC}:{port}").ok()) > 0


def test_an_allowed_name_looks_public(box, internet):
    code = "import ipaddress, socket\n"
    code += "assert ipaddress.ip_address(socket.gethostbyname('api.test')).is_global\n"
    assert box.python(code + saying("api.test", 80, REQUEST), *API).ok().endswith("hello\n")


def test_an_address_that_was_never_handed_out_is_no_name(box, internet):
    code = "import socket; assert socket.gethostbyname('api.test') == '29.173.0.1'\n"
    result = box.python(code + connecting("29.173.0.2", 80), *API)
    assert result.ok() in ("ECONNREFUSED", "EACCES") and "denied 29.173.0.2:80" in result.err


@pytest.mark.parametrize("host", ["api.test", PUBLIC, PUBLIC6])
@pytest.mark.uid_matters
def test_a_client_sees_the_address_that_it_dialled(box, internet, host):
    dialled = f"socket.getaddrinfo({host!r}, 80)[0][4]"
    code = connecting(host, 80, f"print(peer.getpeername() == {dialled})")
    assert box.python(code, "--network", "public").ok() == "True\n"


@pytest.mark.parametrize("address", ["127.0.0.2", "127.128.0.1", "127.255.0.9"])
def test_a_server_on_any_loopback_address_is_reached_directly(box, internet, address):
    code = f"""
import socket
socket.gethostbyname("api.test")
server = socket.create_server(({address!r}, 80))
client = socket.create_connection(({address!r}, 80))
server.settimeout(20)
print(server.accept()[1] == client.getsockname())
"""
    assert box.python(code, *API).ok() == "True\n"


@pytest.mark.parametrize("host", ["api.test", PUBLIC, PUBLIC6])
def test_a_port_scanner_finds_only_the_allowed_port(box, internet, host):
    """The server inside must not answer for the outside either."""
    code = f"""
import socket
own = socket.create_server(("", 81), family=socket.AF_INET6, dualstack_ipv6=True)
family, _, _, _, (address, *_) = socket.getaddrinfo({host!r}, 80)[0]
ports = (79, 80, 81, 1023, 8080)
print([port for port in ports if socket.socket(family).connect_ex((address, port)) == 0])
"""
    named = f"[{host}]" if ":" in host else host
    result = box.python(code, "--allow", f"{named}:80")
    assert result.ok() == "[80]\n" and f"denied {named}:8080: no rule allows it" in result.err


def test_a_loopback_rule_may_cover_every_hosts_port(box, internet):
    with tcp_server(echo, "127.0.0.1") as port:
        code = saying("127.0.0.1", port, b"\0")
        assert box.python(code, "--allow", "127.0.0.1:*").ok() == "\0"
        assert box.python(code, "--allow", "127.0.0.1:80").ok() == "ECONNREFUSED"


def test_a_burst_of_connects_all_succeed(box, internet):
    code = f"""
import select, socket
clients = [socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK) for _ in range(300)]
for client in clients:
    client.connect_ex(({PUBLIC!r}, 80))
for client in clients:
    select.select([], [client], [], 30)
print({{client.getpeername() for client in clients}})
"""
    assert box.python(code, "--allow", PUBLIC).ok() == f"{{({PUBLIC!r}, 80)}}\n"


def test_a_command_inherits_no_socket_of_the_tap(box):
    assert box.run("ls /proc/self/fd", *API).ok().split() == ["0", "1", "2", "3"]


def test_without_nftables_a_name_still_looks_public(user, internet):
    """The outer sandbox's filter refuses the netfilter socket."""
    code = "import socket; print(socket.gethostbyname('api.test'))\n"
    (user.project / "client.py").write_text(code + saying("api.test", 80, REQUEST))
    inner = f"{user.program} run --allow api.test -- {PYTHON} client.py"
    outer = ("--allow-nesting", "--ro", user.program.removesuffix("/bin/cordon"), *API)
    said = user.run(inner, *outer).ok()
    assert said.startswith("29.173.0.1\n") and said.endswith("hello\n")


def test_without_nftables_the_seccomp_listener_takes_over(user, internet):
    """The outer sandbox has no listener of its own, as it has no overlay."""
    code = saying(PUBLIC, 80, REQUEST) + "\n" + connecting(PUBLIC, 81)
    (user.project / "client.py").write_text(code)
    inner = f"{user.program} run --allow {PUBLIC} -- {PYTHON} client.py"
    outer = ("--allow-nesting", "--ro", user.program.removesuffix("/bin/cordon"), "--mode=copy")
    assert user.run(inner, *outer, "--allow", PUBLIC).ok().endswith("hello\nEACCES")

"""The gateway as a process: when it runs, what confines it, and its limits."""

import os
import resource
import signal
from pathlib import Path

import pytest
from box import descendants, process_state, wait_until
from internet import connecting, echo, saying, tcp_server

pytestmark = pytest.mark.uid_matters

API = ("--allow", "api.test")
FETCH = "curl -fsS --noproxy '*' http://api.test/"


def helpers(process):
    names = {Path(f"/proc/{pid}/comm").read_text().strip(): pid for pid in descendants(process.pid)}
    return {
        name: pid for name, pid in names.items() if name in ("cordon-gateway", "cordon-resolver")
    }


def test_it_starts_on_the_first_connection_and_ends_with_the_run(box, internet):
    with box.live("getent hosts api.test other.test || true", ":", *API) as process:
        assert helpers(process) == {}
    with box.live(FETCH, ":", *API, status=-signal.SIGKILL) as process:
        started = helpers(process)
        assert len(started) == 2
        process.kill()
        wait_until(lambda: not any(process_state(pid) for pid in started.values()))


def test_it_is_confined(box, internet):
    box.env["OTHER_KEY"] = "made-up"
    with box.live(FETCH, ":", *API) as process:
        gateway = Path(f"/proc/{helpers(process)['cordon-gateway']}")
        status = dict(
            line.split(":\t", 1) for line in (gateway / "status").read_text().splitlines()
        )
        assert status["Seccomp"] == "2" and status["NoNewPrivs"] == "1"
        assert int(status["CapPrm"], 16) == 0 and "0" not in status["Uid"].split()
        assert (gateway / "environ").read_bytes() == b"" and (gateway / "mem").stat().st_uid == 0
        held = {os.readlink(fd).split(":")[0] for fd in (gateway / "fd").iterdir()}
        # The memfd is its standard error, which the supervisor quotes if the gateway dies.
        assert held == {"/dev/null", "socket", "anon_inode", "/memfd"}


@pytest.mark.parametrize("victim", ["cordon-gateway", "cordon-resolver"])
def test_if_it_dies_the_network_is_closed(box, internet, victim):
    again = f"{FETCH} || curl -f http://api.test/ || curl -f http://localhost/ || echo closed"
    with box.live(FETCH, again, *API, "--host-port", "80") as process:
        started = helpers(process)
        os.kill(started[victim], signal.SIGKILL)
        wait_until(lambda: process_state(started["cordon-gateway"]) is None)
    assert process.said == b"closed\n" and b"the gateway died" in process.complained
    assert len(internet.requests) == 1


def test_what_is_sent_just_before_the_exit_arrives(box, internet):
    received = []
    with tcp_server(lambda peer: received.append(len(peer.makefile("rb").read()))) as port:
        send = "peer.sendall(bytes(100000)); import os; os._exit(0)"
        box.python(connecting("api.test", port, send), "--allow", "api.test:*").ok()
        wait_until(lambda: received)
    assert received == [100000]


def test_a_head_with_too_many_fields_is_refused(user, internet):
    code = "peer.sendall(b'GET / HTTP/1.1\\r\\n' + b'a:\\r\\n' * 1001 + b'\\r\\n')"
    said = user.python(connecting("api.test", 80, code + "; print(peer.recv(999))"), *API).ok()
    assert " 431 " in said and "1,000 fields" in said and internet.requests == []


def test_a_head_that_is_too_large_is_refused(user, internet):
    def request(size):
        code = f"peer.sendall(b'GET / HTTP/1.1\\r\\nX: ' + b'x' * {size} + b'\\r\\n\\r\\n')"
        return user.python(connecting("api.test", 80, code + "; print(peer.recv(12))"), *API).ok()

    assert "200" in request(60_000) and "431" in request(70_000) and "431" in request(1_000_000)
    assert len(internet.requests) == 1


def test_silence_ends_a_connection_and_traffic_keeps_it(user, internet):
    chat = "import time; [(peer.send(b'\\0'), peer.recv(1), time.sleep(0.2)) for _ in range(15)]"
    with tcp_server(echo) as port:
        code = connecting("api.test", port, f"{chat}; print('alive'); peer.recv(1)")
        result = user.python(code, "--allow", "api.test:*", "--idle-timeout", "2s")
    assert result.ok() == "alive\nECONNRESET" and "--idle-timeout" in result.err


def test_a_head_that_never_ends_is_refused(user, internet):
    drip = "import select; peer.send(b'GET / HTTP/1.1\\r\\n')"
    drip += "; [select.select([peer], [], [], 0.1)[0] or peer.send(b'X') for _ in range(100)]"
    code = connecting("api.test", 80, drip + "; print(peer.recv(12))")
    assert "408" in user.python(code, *API, "--idle-timeout", "1s").ok()


MANY = """
import resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
peers = [socket.socket() for _ in range({count})]
for peer in peers:
    peer.connect_ex(("api.test", {port}))  # a reset may arrive before this returns
def answers(peer):
    try:
        peer.send(b"\\0")
        return peer.recv(1) == b"\\0"
    except ConnectionError:
        return False
print(sum(map(answers, peers)))
"""


def test_a_thousand_connections_at_once(user, internet):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))

    def usual_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))

    with tcp_server(echo) as port:
        code = MANY.format(port=port, count=1000)
        assert user.python(code, "--allow=api.test:*", preexec_fn=usual_limit).ok() == "1000\n"


def test_one_connection_too_many_is_refused(user, internet):
    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (264, 264))

    with tcp_server(echo) as port:
        code = MANY.format(port=port, count=120) + "peers.clear(); import time; time.sleep(0.5)\n"
        code += saying("api.test", port, b"\0again")
        result = user.python(code, "--allow=api.test:*", preexec_fn=few_descriptors)
    assert result.ok() == "100\n\0again" and "100 are open, which is the limit" in result.err

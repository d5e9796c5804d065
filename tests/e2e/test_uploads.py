"""What a command sent before its exit arrives whole, or is cut with a reset and a message."""

import json
import ssl
import threading
from contextlib import contextmanager

import pexpect
import pytest
from box import TIMEOUT, PYTHON, descendants, process_state, wait_until
from internet import read_head, tcp_server

# Small enough for the buffers on the way, so that the command exits long before it has arrived.
SIZE = 3 << 20
UPLOAD = """
import socket, ssl, sys
kind, port, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
peer = socket.create_connection(("api.test", port))
peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, size)
if kind == "tls":
    peer = ssl.create_default_context().wrap_socket(peer, server_hostname="api.test")
if kind != "tunnel":
    peer.sendall(b"PUT / HTTP/1.1\\r\\nHost: api.test\\r\\nContent-Length: %d\\r\\n\\r\\n" % size)
peer.sendall(bytes(size))
peer.close()
print("sent", flush=True)
"""


class Receiver:
    """Reads slowly until it is hurried, and notes how much came and how that ended."""

    def __init__(self, kind, directory, pause):
        self.kind, self.directory, self.pause = kind, directory, pause
        self.hurry = threading.Event()
        self.count, self.ending = 0, None

    def __call__(self, peer):
        try:
            if self.kind == "tls":
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(
                    self.directory / "server.pem", self.directory / "server.key"
                )
                peer = context.wrap_socket(peer, server_side=True)
            if self.kind != "tunnel":
                read_head(peer)
            while piece := peer.recv(1 << 14):
                self.count += len(piece)
                self.hurry.wait(self.pause)
            self.ending = "clean"
        except ConnectionResetError:
            self.ending = "reset"
        peer.close()

    def result(self):
        self.hurry.set()
        wait_until(lambda: self.ending)
        return self.count == SIZE, self.ending


@pytest.fixture
def upload(online, internet):
    """Yields a server, and the command line of a run that sends to it."""

    @contextmanager
    def serve(kind, pause, *flags):
        receiver = Receiver(kind, internet.directory, pause)
        with tcp_server(receiver) as port:
            rule = ("" if kind == "tunnel" else "PUT ") + f"api.test:{port}"
            run = [online.program, "run", "--allow", rule, *flags, "--"]
            try:
                yield receiver, [*run, PYTHON, "-c", UPLOAD, kind, str(port), str(SIZE)]
            finally:
                receiver.hurry.set()

    return serve


@pytest.mark.parametrize("kind", ["tunnel", "http", "tls"])
@pytest.mark.slow
def test_a_slow_server_gets_all_of_it(box, upload, kind):
    with upload(kind, 0.05) as (receiver, command):
        result = box.call(command)
        assert result.ok() == "sent\n" and "reset" not in result.err
        assert receiver.result() == (True, "clean")


@pytest.mark.slow
def test_a_server_that_stops_reading_gets_a_reset(box, upload):
    report = box.root / "report.json"
    with upload("tunnel", TIMEOUT, "--quiet", "--report", report) as (receiver, command):
        result = box.call(command)
        assert result.ok() == "sent\n" and "cordon: reset api.test:" in result.err
        assert "read nothing for 15 s" in result.err
        assert receiver.result() == (False, "reset")
    [failure] = json.loads(report.read_text())["network_failures"]
    assert failure["host"] == "api.test" and "delivered" in failure["reason"]


@pytest.mark.slow
def test_the_time_limit_ends_the_wait(box, upload):
    with upload("http", 0.3, "--timeout=10s") as (receiver, command):
        assert "the run was ended first" in box.call(command).err
        assert receiver.result() == (False, "reset")


@pytest.mark.slow
def test_ctrl_c_ends_the_wait(box, upload):
    with upload("tunnel", 0.3) as (receiver, command), box.terminal(command) as screen:
        screen.expect("still delivering")
        screen.sendintr()
        screen.expect("the run was ended first")
        screen.expect(pexpect.EOF)
        assert receiver.result() == (False, "reset")


def test_a_killed_cordon_leaves_a_reset(box, upload):
    with upload("tunnel", 0.3) as (receiver, command):
        with box.start([*command[:-1], str(20 * SIZE)]) as run:
            wait_until(lambda: receiver.count)
            helpers = descendants(run.pid)
            run.kill()
        wait_until(lambda: not any(map(process_state, helpers)))
        assert receiver.result() == (False, "reset")

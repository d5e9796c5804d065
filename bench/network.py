"""What the gateway costs, against a server on the loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import network_peer
from harness import World, alternate, report, report_times, seconds

PEER = [sys.executable, "-c", Path(network_peer.__file__).read_text()]
ALLOWLIST = [
    "--allow",
    "@github",
    "--allow",
    "server.test:*",
    "--add-host",
    "server.test=127.0.0.1",
]


@contextmanager
def running(command: list[str]) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def socat_relay(port: int) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        relay = spare.getsockname()[1]
    listen = f"TCP-LISTEN:{relay},bind=127.0.0.1,fork,reuseaddr"
    with running(["socat", listen, f"TCP:127.0.0.1:{port}"]):
        time.sleep(0.3)
        yield relay


def network(world: World) -> None:
    os.chdir(world.project("network"))
    run = [world.cordon, "run", "--quiet", *ALLOWLIST, "--"]

    def inside(measure: str) -> float:
        return float(subprocess.check_output([*run, *PEER, measure, "server.test", str(port)]))

    def outside(measure: str, to: int) -> float:
        return float(subprocess.check_output([*PEER, measure, "127.0.0.1", str(to)]))

    def delay(name: str, measure: str, rounds: int, bound: float) -> None:
        ours, peer = alternate(lambda: inside(measure), lambda: outside(measure, port), rounds)
        figures = f"{ours * 1000:.2f} ms; direct {peer * 1000:.2f} ms"
        report(name, figures, (ours - peer) * 1000, " ms", bound, at_most=True)

    with running([*PEER, "serve"]) as server:
        assert server.stdout is not None
        port = int(server.stdout.readline())
        with socat_relay(port) as relay:
            ours, peer = alternate(lambda: inside("flood"), lambda: outside("flood", relay), 5)
        figures = f"{ours / 1e9:.2f} GB/s; socat {peer / 1e9:.2f} GB/s"
        report("tunnel throughput", figures, ours / peer, "x", 1.0, at_most=False)
        delay("a new connection, added", "later", 9, 0.5)
        delay("the first reply, added", "first", 41, 10)
        ours, peer = alternate(lambda: inside("loopback"), lambda: outside("loopback", port), 9)
        figures = f"{ours * 1e6:.1f} us; bare {peer * 1e6:.1f} us"
        report("a loopback connection inside", figures, ours / peer, "x", 1.1, at_most=True)
        lost = network_peer.CROWD - inside("crowd")
        report("connections lost", f"of {network_peer.CROWD} at once", lost, "", 0, at_most=True)

    closed = world.sandboxed("/bin/true")
    times = alternate(lambda: seconds([*run, "/bin/true"]), lambda: seconds(closed), 200, 0.02)
    report_times("start with an allowlist", times, "without", 1.2)


BENCHMARKS = [network]

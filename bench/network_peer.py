"""Both ends of the network benchmarks. Usage: network_peer.py serve | MEASURE HOST PORT

The server prints its port. A client sends one byte, which says whether it wants an echo or a flood.
"""

import resource
import socket
import statistics
import struct
import sys
import threading
import time
import timeit

ECHO, FLOOD = b"\0", b"\1"
BLOCK = 1 << 20
FLOOD_BLOCKS = 2048
CROWD = 1000


def answer(peer: socket.socket) -> None:
    with peer:
        while (request := peer.recv(1)) == ECHO:
            peer.sendall(ECHO)
        block = bytes(BLOCK) if request == FLOOD else b""
        for _ in range(FLOOD_BLOCKS if block else 0):
            peer.sendall(block)


def serve() -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(listener.getsockname()[1], flush=True)
    while True:
        threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()


def echoes(peer: socket.socket) -> bool:
    try:
        peer.sendall(ECHO)
        return peer.recv(1) == ECHO
    except OSError:
        return False


def first(address: tuple[str, int]) -> float:
    """Seconds from the lookup of the name to the first byte back."""
    start = time.perf_counter()
    with socket.create_connection(address) as peer:
        if not echoes(peer):
            raise ConnectionError("no echo came")
        return time.perf_counter() - start


def later(address: tuple[str, int]) -> float:
    """The same without the lookup, which a direct connection to an address does not make either."""
    address = socket.gethostbyname(address[0]), address[1]
    return statistics.median([first(address) for _ in range(301)][1:])


def flood(address: tuple[str, int]) -> float:
    """Bytes a second."""
    buffer, total = bytearray(BLOCK), 0
    with socket.create_connection(address) as peer:
        echoes(peer)
        start = time.perf_counter()
        peer.sendall(FLOOD)
        while count := peer.recv_into(buffer):
            total += count
    if total != BLOCK * FLOOD_BLOCKS:
        raise ConnectionError(f"only {total} bytes came")
    return total / (time.perf_counter() - start)


def crowd(address: tuple[str, int]) -> float:
    """How many of those that are open at once get an echo."""
    peers = [socket.create_connection(address) for _ in range(CROWD)]
    return sum(echoes(peer) for peer in peers)


def loopback(_address: tuple[str, int]) -> float:
    """Seconds for a connection to a server in this very process, in the best of many batches."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()

        def connect() -> None:
            with socket.socket() as client:
                # A reset leaves nothing in TIME_WAIT, which would slow the host's later rounds.
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                client.connect(address)
                peer = server.accept()[0]
            peer.close()

        return min(timeit.repeat(connect, number=100, repeat=100)) / 100


if __name__ == "__main__":
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if sys.argv[1] == "serve":
        serve()
    # The first lookup loads a codec and the C library's modules, on either side.
    socket.getaddrinfo("localhost", 80)
    measure = {each.__name__: each for each in (first, later, flood, crowd, loopback)}[sys.argv[1]]
    print(measure((sys.argv[2], int(sys.argv[3]))))

"""Sends raw HTTP/2 frames, inside a sandbox, and prints how each case of RFC 9113 is answered.

Usage: http2_frames.py PORT
"""

import json
import socket
import ssl
import struct
import sys

import hpack

DATA, HEADERS, PRIORITY, RESET, SETTINGS, PUSH, PING, GOAWAY, WINDOW, CONTINUATION = range(10)
END_STREAM, ACK, END_HEADERS, PADDED, HAS_PRIORITY = 1, 1, 4, 8, 32
PROTOCOL, FLOW, CLOSED, SIZE, REFUSED, COMPRESSION, CALM = 1, 3, 5, 6, 7, 9, 11
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
PORT = int(sys.argv[1]) if __name__ == "__main__" else 0


def frame(kind, flags, stream, payload=b""):
    return struct.pack("!I", len(payload))[1:] + struct.pack("!BBI", kind, flags, stream) + payload


def block(*more, without=(), **pseudo):
    pseudo = {
        "method": "GET",
        "scheme": "https",
        "authority": f"api.test:{PORT}",
        "path": "/",
    } | pseudo
    fields = [(f":{name}", value) for name, value in pseudo.items() if name not in without]
    return hpack.Encoder().encode(
        [hpack.NeverIndexedHeaderTuple(*each) for each in [*fields, *more]]
    )


def get(*more, stream=1, **pseudo):
    return frame(HEADERS, END_STREAM | END_HEADERS, stream, block(*more, **pseudo))


def post(*more, stream=1, path="/deaf"):
    return frame(HEADERS, END_HEADERS, stream, block(*more, method="POST", path=path))


def setting(name, value):
    return frame(SETTINGS, 0, 0, struct.pack("!HI", name, value))


def number(value):
    return struct.pack("!I", value)


OPEN = frame(HEADERS, END_STREAM, 1, block()[:3])
REST = block()[3:]
# The section, the frames, and the status or the error code that must come back.
CASES = {
    "3.5 a request": (get(), "200"),
    "4.1 an unknown type": (frame(0x16, 0, 0, b"x") + get(), "200"),
    "4.1 an undefined flag": (frame(PING, 0x16, 0, bytes(8)), "pong"),
    "4.1 the reserved bit": (frame(PING, 0, 1 << 31, bytes(8)), "pong"),
    "4.2 the largest DATA": (post(path="/") + frame(DATA, END_STREAM, 1, bytes(16384)), "200"),
    "4.2 DATA too large": (post() + frame(DATA, 0, 1, bytes(16385)), SIZE),
    "4.2 HEADERS too large": (get(("a", "\x7f" * 17000)), SIZE),
    "4.3 a bad block": (frame(HEADERS, END_STREAM | END_HEADERS, 1, b"\x40"), COMPRESSION),
    "4.3 index 0": (frame(HEADERS, END_STREAM | END_HEADERS, 1, b"\x80"), COMPRESSION),
    "4.3 a frame within a block": (OPEN + frame(PRIORITY, 0, 1, bytes(5)), PROTOCOL),
    "4.3 another stream within a block": (OPEN + get(stream=3), PROTOCOL),
    "5.1 DATA when idle": (frame(DATA, 0, 1, b"x"), PROTOCOL),
    "5.1 RST_STREAM when idle": (frame(RESET, 0, 1, number(8)), PROTOCOL),
    "5.1 WINDOW_UPDATE when idle": (frame(WINDOW, 0, 1, number(1)), PROTOCOL),
    "5.1 CONTINUATION when idle": (frame(CONTINUATION, END_HEADERS, 1, block()), PROTOCOL),
    "5.1 DATA when half closed": (get(path="/deaf") + frame(DATA, 0, 1, b"x"), CLOSED),
    "5.1 HEADERS when half closed": (get(path="/deaf") + get(), CLOSED),
    "5.1.1 an even stream": (get(stream=2), PROTOCOL),
    "5.1.2 too many streams": (
        b"".join(post(stream=1 + 2 * n) for n in range(257)),
        (REFUSED, PROTOCOL),
    ),
    "5.3.1 depending on itself": (
        frame(HEADERS, END_STREAM | END_HEADERS | HAS_PRIORITY, 1, number(1) + b"\0" + block()),
        PROTOCOL,
    ),
    "5.5 an unknown type within a block": (OPEN + frame(0x16, 0, 1), PROTOCOL),
    "6.1 DATA on stream 0": (frame(DATA, 0, 0, b"x"), PROTOCOL),
    "6.1 too much padding": (post() + frame(DATA, PADDED, 1, b"\6test"), PROTOCOL),
    "6.2 HEADERS on stream 0": (get(stream=0), PROTOCOL),
    "6.2 too much padding": (frame(HEADERS, END_HEADERS | PADDED, 1, b"\xff" + block()), PROTOCOL),
    "6.3 PRIORITY on stream 0": (frame(PRIORITY, 0, 0, bytes(5)), PROTOCOL),
    "6.3 a short PRIORITY": (frame(PRIORITY, 0, 1, bytes(4)), SIZE),
    "6.4 RST_STREAM on stream 0": (frame(RESET, 0, 0, number(8)), PROTOCOL),
    "6.4 a short RST_STREAM": (post() + frame(RESET, 0, 1, bytes(3)), SIZE),
    "6.5 an ACK with a payload": (frame(SETTINGS, ACK, 0, b"x"), SIZE),
    "6.5 SETTINGS on a stream": (frame(SETTINGS, 0, 1), PROTOCOL),
    "6.5 a short SETTINGS": (frame(SETTINGS, 0, 0, bytes(3)), SIZE),
    "6.5.2 ENABLE_PUSH of 2": (setting(2, 2), PROTOCOL),
    "6.5.2 too large a window": (setting(4, 1 << 31), FLOW),
    "6.5.2 too small a frame size": (setting(5, 16383), PROTOCOL),
    "6.5.2 too large a frame size": (setting(5, 1 << 24), PROTOCOL),
    "6.5.2 an unknown setting": (setting(0xFF, 1) + get(), "200"),
    "6.7 PING on a stream": (frame(PING, 0, 1, bytes(8)), PROTOCOL),
    "6.7 a short PING": (frame(PING, 0, 0, bytes(6)), SIZE),
    "6.8 GOAWAY on a stream": (frame(GOAWAY, 0, 1, bytes(8)), PROTOCOL),
    "6.9 an increment of 0": (frame(WINDOW, 0, 0, number(0)), PROTOCOL),
    "6.9 an increment of 0 on a stream": (post() + frame(WINDOW, 0, 1, number(0)), PROTOCOL),
    "6.9 a short WINDOW_UPDATE": (frame(WINDOW, 0, 0, bytes(3)), SIZE),
    "6.9.1 the connection's window overflows": (frame(WINDOW, 0, 0, number(2**31 - 1)), FLOW),
    "6.9.1 a stream's window overflows": (post() + frame(WINDOW, 0, 1, number(2**31 - 1)), FLOW),
    # The gateway may take a whole window's worth for the server, and then grant another.
    "6.9.1 more than the window": (post() + frame(DATA, 0, 1, bytes(16384)) * 150, FLOW),
    "6.10 several CONTINUATIONs": (
        OPEN + frame(CONTINUATION, 0, 1, REST[:2]) + frame(CONTINUATION, END_HEADERS, 1, REST[2:]),
        "200",
    ),
    "6.10 CONTINUATION on stream 0": (OPEN + frame(CONTINUATION, END_HEADERS, 0, REST), PROTOCOL),
    "6.10 CONTINUATION after the block": (post() + frame(CONTINUATION, END_HEADERS, 1), PROTOCOL),
    "7 an unknown error code": (post() + frame(RESET, 0, 1, number(255)) + get(stream=3), "200"),
    "8.1 trailers that do not end": (
        post() + frame(HEADERS, END_HEADERS, 1, b"\x0f\x1e\1x"),
        PROTOCOL,
    ),
    "8.1.1 a wrong length": (
        post(("content-length", "1")) + frame(DATA, END_STREAM, 1, b"xy"),
        PROTOCOL,
    ),
    "8.2.1 an upper-case name": (get(("X-Test", "1")), PROTOCOL),
    "8.2.1 a line break in a value": (get(("a", "1\r\nhost: other.test")), PROTOCOL),
    "8.2.2 a Connection field": (get(("connection", "close")), PROTOCOL),
    "8.2.2 TE other than trailers": (get(("te", "gzip")), PROTOCOL),
    "8.3 an unknown pseudo-header": (get(test="1"), PROTOCOL),
    "8.3 a reply's pseudo-header": (get(status="200"), PROTOCOL),
    "8.3 a late pseudo-header": (get(("a", "1"), (":path", "/"), without=["path"]), PROTOCOL),
    "8.3 a pseudo-header in trailers": (post() + get(), PROTOCOL),
    "8.3.1 an empty path": (get(path=""), PROTOCOL),
    "8.3.1 a blank in the path": (get(path="/ HTTP/1.1"), PROTOCOL),
    "8.3.1 two paths": (get((":path", "/")), PROTOCOL),
    **{
        f"8.3.1 no {name}": (get(without=[name]), PROTOCOL) for name in ("method", "scheme", "path")
    },
    "8.4 PUSH_PROMISE": (post() + frame(PUSH, END_HEADERS, 1, number(2) + block()), PROTOCOL),
    "limit: another authority": (get(authority="other.test"), "403"),
    "limit: another Host": (get(("host", "other.test")), "400"),
    "limit: another scheme": (get(scheme="http"), "400"),
    "limit: CONNECT": (get(method="CONNECT", without=["scheme", "path"]), "400"),
    "limit: too many fields": (get(*[("a", "")] * 1001), "431"),
    "limit: too many resets": (
        b"".join(
            get(stream=n, authority="other.test") + frame(RESET, 0, n, number(8))
            for n in range(1, 4000, 2)
        ),
        CALM,
    ),
}


def connect():
    context = ssl.create_default_context()
    context.set_alpn_protocols(["h2"])
    peer = context.wrap_socket(
        socket.create_connection(("api.test", PORT), 20), server_hostname="api.test"
    )
    peer.sendall(PREFACE + frame(SETTINGS, 0, 0))
    return peer


def answer_to(frames, waits_for_the_end):
    with connect() as peer:
        reader = peer.makefile("rb")
        is_sent = False
        while head := reader.read(9):
            payload = reader.read(int.from_bytes(head[:3], "big"))
            if head[3] == SETTINGS and not is_sent:
                peer.sendall(frame(SETTINGS, ACK, 0) + frames)
                is_sent = True
            if waits_for_the_end and head[3] != GOAWAY:
                continue
            if head[3] == HEADERS:
                return hpack.Decoder().decode(payload)[0][1]
            if head[3] in (RESET, GOAWAY):
                return int.from_bytes(payload[:4] if head[3] == RESET else payload[4:8], "big")
            if head[3] == PING:
                return "pong"
    return "closed"


if __name__ == "__main__":
    wrong = {}
    for name, (frames, wanted) in CASES.items():
        try:
            got = answer_to(frames, wanted == CALM)
        except TimeoutError:
            got = "no answer"
        if got not in (wanted if isinstance(wanted, tuple) else [wanted]):
            wrong[name] = got
    print(json.dumps({"cases": len(CASES), "wrong": wrong}))

"""The server inside the sandbox in test_previews.py. It writes its replies byte for byte."""

import hashlib
import socket
import socketserver
import sys

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
REPLIES = {
    "/old": b"HTTP/1.0 200 OK\r\n\r\nuntil the end",
    "/chunks": CHUNKED + b"\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n",
    "/hint": b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n",
    "/two": b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\none"
    b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged",
    "/unframed": b"HTTP/1.1 200 OK\r\nConnection: content-length\r\nContent-Length: 2\r\n\r\nok",
    "/cut": CHUNKED + b"\r\n1\r\na\r\n",
    "/doubt": CHUNKED + b"Content-Length: 1\r\n\r\n0\r\n\r\n",
    "/noise": b"SSH-2.0-decoy\r\n\r\n",
    "/early": b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n",
    "/switch": b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello",
    "/events": b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\nfirst\n",
}


class Handler(socketserver.StreamRequestHandler):
    def reply(self, body):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    def digest_of_chunks(self):
        digest = hashlib.sha256()
        while size := int(self.rfile.readline(), 16):
            digest.update(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return digest.hexdigest().encode()

    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n"))
        path = head.split()[1].decode()
        if path == "/upload":
            self.reply(self.digest_of_chunks())
        elif path == "/large":
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            for _ in range(64):
                self.wfile.write(bytes(1 << 20))
        elif path in REPLIES:
            self.wfile.write(REPLIES[path])
        else:
            self.reply(head)
        if path in ("/switch", "/events"):
            while data := self.rfile.read1():
                self.wfile.write(data)


class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
    request_queue_size = 256


Server((sys.argv[1], 3000), Handler).serve_forever()

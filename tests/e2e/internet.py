"""A simulated internet, on the loopback of the suite's own network namespace.

Names under .test resolve through a decoy DNS server, and one web server answers on every address.
Both record what reaches them.
"""

import base64
import hashlib
import http.server
import json
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
import time
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

from box import TIMEOUT

# From the ranges that are set aside for documentation, and routed nowhere.
PUBLIC, PUBLIC6 = "203.0.113.10", "2001:db8::10"
PRIVATE = "10.9.8.7"
DNS = "127.0.0.53"
NAMES = {
    "intranet.test": [PRIVATE],
    "inward.test": ["127.0.0.1"],
    "six.test": [PUBLIC6],
    "half.test": ["2001:db8:dead::1", PUBLIC],  # there is no route to the first
    "nowhere.test": [],
}
CERTIFIED = ["api.test", "other.test", "git.test", "pypi.test", "npm.test", "remote.nowhere.test"]


def serve_in_thread(server):
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 2048

    def __init__(self, address, handler, context=None):
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.context = context
        super().__init__(address, handler)
        self.port = self.server_address[1]

    def finish_request(self, request, client):
        if self.context is None:
            return super().finish_request(request, client)
        with self.context.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client)

    def handle_error(self, request, client):
        """Clients hang up on purpose here."""


@contextmanager
def tcp_server(action, host=PUBLIC, port=0):
    """Calls `action` with each connection, and yields the port."""
    server = serve_in_thread(Server((host, port), lambda connection, *_: action(connection)))
    try:
        yield server.port
    finally:
        server.shutdown()
        server.server_close()


def echo(connection):
    while data := connection.recv(1 << 16):
        connection.sendall(data)


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head


def relay(one, other):
    def copy(source, sink):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)

    def quietly(*ends):
        try:
            copy(*ends)
        except OSError:
            return

    back = threading.Thread(target=quietly, args=(other, one), daemon=True)
    back.start()
    quietly(one, other)
    back.join(TIMEOUT)


class Names(socketserver.BaseRequestHandler):
    def handle(self):
        packet, reply_to = self.request
        labels, at = [], 12
        while length := packet[at]:
            labels.append(packet[at + 1 : at + 1 + length].decode())
            at += length + 1
        name, kind = ".".join(labels), packet[at + 2]
        self.server.internet.lookups.append(name)
        known = self.server.internet.addresses_of(name, kind)
        family = socket.AF_INET6 if kind == 28 else socket.AF_INET
        found = [socket.inet_pton(family, each) for each in known if (":" in each) == (kind == 28)]
        header = struct.pack("!5H", 0x8180 if known else 0x8183, 1, len(found), 0, 0)
        records = [struct.pack("!3HIH", 0xC00C, kind, 1, 0, len(each)) + each for each in found]
        answer = packet[:2] + header + packet[12 : at + 5] + b"".join(records)
        reply_to.sendto(answer, self.client_address)


class Web(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def pieces(self):
        if self.headers["Transfer-Encoding"] == "chunked":
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        left = int(self.headers["Content-Length"] or 0)
        while left and (piece := self.rfile.read1(min(left, 1 << 16))):
            left -= len(piece)
            yield piece

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def chunks(self, pieces):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def do_GET(self):
        self.internet = self.server.internet
        self.key = (self.headers["Authorization"] or "").encode()
        self.internet.requests.append((self.command, self.headers["Host"], self.path))
        self.internet.headers.append(self.headers)
        getattr(self, "on_" + self.path.split("/")[1], self.on_anything)()

    do_POST = do_PUT = do_DELETE = do_HEAD = do_GET

    def on_anything(self):
        list(self.pieces())
        self.reply(b"hello\n")

    def on_echo(self):
        plain = base64.b64decode(self.key[6:]) if self.key.startswith(b"Basic ") else self.key
        forms = [self.key, plain, *(base64.b64encode(b"x" * skip + plain) for skip in range(3))]
        body = json.dumps(dict(self.headers)).encode() + b"\n" + b"\n".join(forms)
        self.reply(body, X_Seen=self.key.decode())

    def on_drip(self):
        def slowly():
            for byte in self.key:
                time.sleep(0.002)
                yield bytes([byte])

        self.chunks(slowly())

    def on_events(self):
        def events():
            yield b"data: first\n\n"
            self.internet.go.wait(TIMEOUT)
            yield b"data: second\n\n"

        self.chunks(events())

    def on_upload(self):
        digest = hashlib.sha256()
        for piece in self.pieces():
            self.internet.go.set()
            digest.update(piece)
        self.reply(digest.hexdigest().encode())

    def on_socket(self):
        """Sends the key in two fragments with a ping between them, and then echoes."""
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.end_headers()
        for first, payload in ((0x01, self.key[:12]), (0x89, b""), (0x80, self.key[12:])):
            self.wfile.write(bytes([first, len(payload)]) + payload)
        while head := self.rfile.read(6):
            payload = self.rfile.read(head[1] & 0x7F)
            self.wfile.write(bytes([head[0], len(payload)]) + payload)
        self.close_connection = True

    def on_files(self):
        path = self.internet.directory / unquote(self.path[1:])
        page = path / "index.html" if path.is_dir() else path
        if not page.exists():
            return self.reply(b"", 404)
        self.reply(page.read_bytes(), Content_Type="text/html")

    def on_git(self):
        if self.internet.password and self.key != b"Basic " + base64.b64encode(
            b"git:" + self.internet.password.encode()
        ):
            list(self.pieces())
            return self.reply(b"", 401, WWW_Authenticate="Basic")
        url = urlsplit(self.path)
        variables = {
            "GIT_PROJECT_ROOT": str(self.internet.directory),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "git",
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        answer = subprocess.run(
            ["/usr/bin/git", "http-backend"],
            input=b"".join(self.pieces()),
            env=variables,
            capture_output=True,
            check=True,
        )
        head, body = answer.stdout.split(b"\r\n\r\n", 1)
        self.reply(body, **dict(line.split(": ") for line in head.decode().split("\r\n")))


def make_certificates(directory):
    def request(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
        command = ["openssl", "req", "-x509", "-days", "2", *key, *files, *options]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)

    request("company", "-addext", "keyUsage=keyCertSign")
    names = ",".join(f"DNS:{name}" for name in CERTIFIED)
    extensions = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
    request("server", "-CA", "company.pem", "-CAkey", "company.key", *extensions)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "server.pem", directory / "server.key")
    return context


class Internet:
    """Only for a process that has network and mount namespaces of its own."""

    def __init__(self, directory):
        self.directory, self.roots = directory, directory / "company.pem"
        self.reset()
        for address in (PUBLIC, PRIVATE, PUBLIC6):
            subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
        (directory / "resolv.conf").write_text(f"nameserver {DNS}\n")
        subprocess.run(
            ["mount", "--bind", directory / "resolv.conf", "/etc/resolv.conf"], check=True
        )
        servers = [socketserver.UDPServer((DNS, 53), Names)]
        servers += [Server((PUBLIC, 443), Web, make_certificates(directory))]
        servers += [Server((host, 80), Web) for host in (PUBLIC, PRIVATE, PUBLIC6, "127.0.0.1")]
        servers += [Server((PUBLIC, 8080), Web)]
        for server in servers:
            server.internet = self
            serve_in_thread(server)

    def reset(self):
        self.lookups, self.requests, self.headers = [], [], []
        self.go = threading.Event()
        self.password = None
        self.answers = []

    def addresses_of(self, name, kind):
        if name == "fickle.test" and kind == 1 and self.answers:
            return [self.answers.pop(0)]
        if name.endswith(".nowhere.test") or not name.endswith(".test"):
            return []
        return NAMES.get(name, [PUBLIC])


def connecting(host, port, then="print('connected', end='')"):
    """Python code that ignores proxy variables, and prints the name of the error that it meets."""
    return (
        "import errno, socket\n"
        f"try:\n    peer = socket.create_connection(({host!r}, {port}))\n    {then}\n"
        "except socket.gaierror:\n    print('unknown', end='')\n"
        "except OSError as error:\n    print(errno.errorcode[error.errno], end='')"
    )


def saying(host, port, words):
    """The same, which sends `words` and prints all that comes back."""
    talk = f"peer.sendall({words!r}); peer.shutdown(1)"
    return connecting(host, port, f"{talk}; print(peer.makefile('rb').read().decode(), end='')")

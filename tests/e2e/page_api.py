"""`cordon ui` in a box, spoken to in plain HTTP."""

import http.client
import json
import queue
import signal
import socket
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlencode, urlsplit

from box import TIMEOUT


class Lines:
    """A reply of JSON lines, read in the background."""

    def __init__(self, connection):
        self.socket = connection.sock
        self.reply = connection.getresponse()
        assert self.reply.status == 200, self.reply.read()
        self.socket.settimeout(None)
        self.queue = queue.Queue()
        self.thread = threading.Thread(target=self.read, daemon=True)
        self.thread.start()

    def read(self):
        with suppress(OSError, http.client.HTTPException):
            for line in self.reply:
                self.queue.put(json.loads(line))

    def until(self, condition):
        while not condition(line := self.queue.get(timeout=TIMEOUT)):
            pass
        return line

    def sandbox(self, name, **fields):
        """Waits for an event that gives the sandbox these fields."""

        def matching(event):
            listed = event.get("sandboxes") or [event.get("sandbox") or {}]
            wanted = fields | {"name": name}
            return [one for one in listed if all(one.get(k) == v for k, v in wanted.items())]

        return matching(self.until(matching))[0]

    def changed(self, name, what):
        self.until(lambda event: event == {"type": "changed", "name": name, "what": what})

    def settle(self, seconds=0.8):
        """Returns the lines that come until there is a pause."""
        lines = []
        with suppress(queue.Empty):
            while len(lines) < 100:
                lines.append(self.queue.get(timeout=seconds))
        return lines


class Page:
    def __init__(self, process, url):
        self.process, self.url = process, url
        parts = urlsplit(url)
        self.address, self.port, self.host = parts.hostname, parts.port, parts.netloc
        self.token = parts.fragment.removeprefix("token=")

    def open(self, method, path, body=None, **headers):
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        connection = http.client.HTTPConnection(self.address, self.port, timeout=TIMEOUT)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, body, {k: v for k, v in headers.items() if v is not None})
        return connection

    def ask(self, *request, **headers):
        connection = self.open(*request, **headers)
        try:
            reply = connection.getresponse()
            reply.data = reply.read()
            return reply
        finally:
            connection.close()

    def get(self, call, status=200, **query):
        """`call` is NAME/CALL."""
        reply = self.ask("GET", f"/api/sandboxes/{call}?{urlencode(query)}")
        assert reply.status == status, reply.data
        return json.loads(reply.data)

    def post(self, call, body=None, status=200):
        reply = self.ask("POST", f"/api/sandboxes/{call}", body or {})
        assert reply.status == status, reply.data
        return json.loads(reply.data)

    def files(self, name, **query):
        return {each["path"]: each for each in self.get(f"{name}/changes", **query)["files"]}

    def diff(self, name, path, **query):
        wanted = self.files(name, **query)[path]["id"]
        return self.post(f"{name}/diffs", query | {"ids": [wanted]})["diffs"][0]

    def everything(self, name):
        changes = self.get(f"{name}/changes")
        git = {"git": changes["git"]["version"]} if changes["git"] else {}
        return {"files": [shown(each) for each in changes["files"]]} | git

    @contextmanager
    def lines(self, *request):
        connection = self.open(*request)
        lines = Lines(connection)
        try:
            yield lines
        finally:
            with suppress(OSError):
                lines.socket.shutdown(socket.SHUT_RDWR)
            lines.thread.join(TIMEOUT)
            connection.close()

    def events(self, **query):
        return self.lines("GET", f"/api/events?{urlencode(query)}")


def shown(file, **more):
    return {"id": file["id"], "version": file["version"]} | more


@contextmanager
def serve_page(box, *flags, listen="127.0.0.1:0", **options):
    command = [box.program, "ui", *(["--listen", listen] if listen else []), *flags]
    with open(box.root / "page.log", "a") as log:
        process = box.start(command, stderr=log, **options)
    with process:
        try:
            url = process.stdout.readline().decode().strip()
            assert url, (box.root / "page.log").read_text()
            yield Page(process, url)
            process.send_signal(signal.SIGTERM)
            assert process.wait(TIMEOUT) == 0
        finally:
            process.kill()

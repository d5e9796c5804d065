"""Calls to a served sandbox over plain HTTP, with their replies decoded."""

import base64
import json
import struct
from dataclasses import dataclass
from urllib.parse import urlencode

from box import wait_until

# It takes 512 MiB in pieces, none of which the kernel refuses, and ends by itself if a limit fails.
HOG = "import time; x = [b'x' * (8 << 20) for _ in range(64)]; time.sleep(20)"
HOG = f'/usr/bin/python3 -c "{HOG}"'


def assert_cut_short(ran, *words):
    assert ran.end is None and ran.error["code"] == "unavailable", ran
    assert all(word in ran.error["message"] for word in ("sandbox was not found", *words)), ran


def as_user(user):
    return (
        {"Authorization": "Basic " + base64.b64encode(f"{user}:".encode()).decode()} if user else {}
    )


@dataclass
class Ran:
    out: str = ""
    err: str = ""
    end: dict | None = None  # the command's own end
    error: dict | None = None  # or else why the stream has none

    def ok(self):
        assert self.end and self.end["exitCode"] == 0, self
        return self.out


class Command:
    """Has started, or been refused, once it is made."""

    def __init__(self, server, sandbox, request, method="Start", **headers):
        text = json.dumps(request).encode()
        headers["Content-Type"] = "application/connect+json"
        frame = struct.pack(">BI", 0, len(text)) + text
        self.connection = server.open(
            "POST", f"/process.Process/{method}", frame, sandbox, **headers
        )
        self.reply, self.ran, self.is_over = self.connection.getresponse(), Ran(), False
        self.pid = self.read().get("start", {}).get("pid")

    def read(self):
        flags, size = struct.unpack(">BI", self.reply.read(5))
        message = json.loads(self.reply.read(size))
        event, self.is_over = message.get("event", {}), flags == 2
        for port, text in event.get("data", {}).items():
            name = "err" if port == "stderr" else "out"
            setattr(self.ran, name, getattr(self.ran, name) + base64.b64decode(text).decode())
        self.ran.end = event.get("end", self.ran.end)
        self.ran.error = message.get("error")
        return event

    def wait(self):
        while not self.is_over:
            self.read()
        self.connection.close()
        return self.ran


class Served:
    def __init__(self, server, sandbox=None, **fields):
        self.server, self.sandbox = server, sandbox or server.create(**fields)
        self.name = self.sandbox["sandboxID"]

    def start(self, script, user=None, shell=("sh", "-c"), headers=None, **fields):
        request = {"process": {"cmd": shell[0], "args": [*shell[1:], script]}, "stdin": False}
        return Command(
            self.server, self.sandbox, request | fields, **as_user(user), **headers or {}
        )

    def follow(self, pid):
        return Command(self.server, self.sandbox, {"process": {"pid": pid}}, "Connect")

    def run(self, *arguments, **options):
        return self.start(*arguments, **options).wait()

    def file(self, path, content=None, user=None):
        query = urlencode({"path": path} | ({"username": user} if user else {}))
        method = "GET" if content is None else "POST"
        return self.server.ask(method, f"/files?{query}", content, self.sandbox)

    def call(self, method, user=None, **fields):
        path = f"/filesystem.Filesystem/{method}"
        status, body = self.server.ask("POST", path, fields, self.sandbox, **as_user(user))
        return status, json.loads(body)

    def owner(self, path):
        entry = self.call("Stat", path=path)[1]["entry"]
        return f"{entry['owner']}:{entry['group']}"

    def control(self, action="", body=None, method="POST"):
        path = f"/sandboxes/{self.name}/{action}".rstrip("/")
        status, reply = self.server.ask(method, path, body)
        return status, json.loads(reply or "{}")

    def await_state(self, state):
        wait_until(lambda: self.control(method="GET")[1].get("state") == state)

    def restart(self):
        assert self.control("pause", {"memory": False})[0] == 204
        assert self.control("connect")[0] in (200, 201)

"""Builds templates on `cordon serve` over plain HTTP, as the SDKs do."""

import base64
import hashlib
import json
import re
from urllib.parse import urlsplit

from box import wait_until
from builds import import_base
from images import directory, file

BASH = file("usr/bin/bash", b'#!/bin/sh\nexec sh "$@"\n', mode=0o755)
FROM_BASE = ("--image", "base", "--build-from", "base")


def import_template_base(box, *extra, name="base"):
    skeleton = [directory("etc/skel"), file("etc/skel/.greeting", b"hello\n")]
    import_base(box, BASH, *skeleton, *extra, name=name)


def step(kind, *arguments, **fields):
    return {"type": kind, "args": arguments} | fields


def run(line, *user, **fields):
    return step("RUN", line, *user, **fields)


def copy(archive, source, destination, *more):
    digest = hashlib.sha256(archive).hexdigest()
    return step("COPY", source, destination, *more, filesHash=digest, archive=archive)


class Build:
    """A build that has been requested. `headers` may give another key."""

    def __init__(self, server, name="app", resources=None, **headers):
        self.server, self.headers = server, headers
        reply = self.json(202, "POST", "/v3/templates", {"name": name} | (resources or {}))
        self.template, self.id = reply["templateID"], reply["buildID"]
        self.path = f"/templates/{self.template}/builds/{self.id}"

    def json(self, expected, *request):
        status, body = self.server.ask(*request, **self.headers)
        assert status == expected, body
        return json.loads(body or "null")

    def link(self, digest):
        """Whether the server has the upload, and the path that takes it."""
        reply = self.json(201, "GET", f"/templates/{self.template}/files/{digest}")
        url = urlsplit(reply["url"])
        return reply["present"], f"{url.path}?{url.query}"

    def put(self, path, archive):
        return self.server.ask("PUT", path, archive, X_API_KEY="")[0]

    def start(self, *steps, status=202, **fields):
        for each in steps:
            if "archive" in each:
                assert self.put(self.link(each["filesHash"])[1], each["archive"]) == 200
        sent = [{key: each[key] for key in each if key != "archive"} for each in steps]
        source = {} if "fromImage" in fields else {"fromTemplate": "base"}
        self.refusal = self.json(
            status, "POST", "/v2" + self.path, source | fields | {"steps": sent}
        )
        return self

    def status(self, query=""):
        return self.json(200, "GET", f"{self.path}/status?{query}")

    def lines(self):
        lines = []
        while page := self.status(f"logsOffset={len(lines)}")["logEntries"]:
            lines += [entry["message"] for entry in page]
        return lines

    def wait(self):
        wait_until(lambda: self.status("limit=0")["status"] in ("ready", "error"))
        return self.status()

    def ok(self):
        assert self.wait()["status"] == "ready", self.lines()
        return self

    def failed(self, at, *words):
        reason = self.wait().get("reason", {})
        assert reason.get("step") == at, (reason, self.lines())
        assert all(word in reason["message"] for word in words), reason
        return self


def build(server, *steps, name="app", resources=None, **fields):
    return Build(server, name, resources).start(*steps, **fields)


def printed(server, sandbox, script):
    frames = server.run(sandbox, script)
    parts = re.findall(r'"std(?:out|err)":"([^"]*)"', frames)
    assert '"end"' in frames, frames
    return "".join(base64.b64decode(part).decode() for part in parts)


def in_new_sandbox(server, script, template="app"):
    sandbox = server.create(templateID=template)
    try:
        return printed(server, sandbox, script)
    finally:
        server.ask("DELETE", "/sandboxes/" + sandbox["sandboxID"])


def stored(box):
    """All that the image store and the templates hold."""
    parts = ("images/names", "images/roots", "images/layers", "images/steps", "templates/*")
    return sorted(str(path) for part in parts for path in box.state.glob(part + "/*"))

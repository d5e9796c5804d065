"""A served sandbox as an evaluation harness uses it, over plain HTTP."""

import json
from urllib.parse import urlencode

import served_calls


class Served:
    def __init__(self, server, access=None, **fields):
        self.server = server
        self.access = access or server.create(**fields)
        self.id = self.access["sandboxID"]
        self.calls = served_calls.Served(server, self.access)

    def run(self, script):
        """The output of a script that must succeed."""
        return self.calls.run(f"set -e; exec 2>&1; {script}").ok()

    def ask(self, method, action, body=None, **query):
        return self.server.ask(method, f"/sandboxes/{self.id}/{action}?{urlencode(query)}", body)

    def ok(self, method, action, body=None, **query):
        status, reply = self.ask(method, action, body, **query)
        assert status // 100 == 2, reply
        return reply

    def fork(self, count=1):
        replies = json.loads(self.ok("POST", "fork", {"count": count}))
        assert not any("error" in each for each in replies), replies
        return [Served(self.server, each["sandbox"]) for each in replies]

    def snapshot(self, **fields):
        return json.loads(self.ok("POST", "snapshots", fields))["snapshotID"]

    def stop(self):
        self.ok("POST", "pause", {"memory": False})

    def resume(self):
        self.ok("POST", "connect", {})

    def usage(self):
        return json.loads(self.ok("GET", "usage"))

    def log(self, **query):
        return [json.loads(line) for line in self.ok("GET", "log", **query).splitlines()]

    def patch(self, **query):
        return self.ok("GET", "patch", **query)

    def kill(self):
        assert self.server.ask("DELETE", f"/sandboxes/{self.id}")[0] == 204

"""A server with a keys file, and a client for each key."""

import hashlib
import json
import os
import re
from contextlib import contextmanager

from box import wait_until
from serving import Server, serve


def key_of(name):
    return "e2b_" + hashlib.sha1(name.encode()).hexdigest()


def table(name, *lines, key=None):
    digest = hashlib.sha256((key or key_of(name)).encode()).hexdigest()
    return "\n".join([f"[{name}]", f'sha256 = "{digest}"', *lines, ""])


class Team:
    def __init__(self, server, path):
        self.server, self.box, self.path = server, server.box, path

    def __getitem__(self, name):
        return self.holding(key_of(name))

    def holding(self, key):
        return Server(self.box, self.server.process, self.server.env | {"E2B_API_KEY": key})

    def said(self):
        return (self.box.root / "server.log").read_text()

    def rewrite(self, *tables, outcome="reloaded"):
        """Replaces the file as an editor does, and waits for the server's word on it."""
        earlier = self.said().count(outcome)
        os.replace(self.box.write(f"{self.path}.new", "".join(tables), 0o600), self.path)
        wait_until(lambda: self.said().count(outcome) > earlier)


@contextmanager
def serve_team(box, *tables, flags=(), path=None, **options):
    """$CORDON_API_KEY is set too, so `team.server` is the client of the key `default`."""
    path = box.write(path or box.outside / "keys.toml", "".join(tables), 0o600)
    with serve(box, "--keys", path, *flags, **options) as server:
        yield Team(server, path)


def get(client, path):
    status, body = client.ask("GET", path)
    assert status == 200, body
    return json.loads(body)


def state_of(client, sandbox):
    return get(client, f"/sandboxes/{sandbox['sandboxID']}")["state"]


def connect(client, sandbox):
    status, body = client.ask("POST", f"/sandboxes/{sandbox['sandboxID']}/connect", {})
    assert status in (200, 201), body
    return json.loads(body)


def succeeds(client, sandbox, script):
    return '"exitCode":0' in client.run(sandbox, script)


def metrics(client):
    status, body = client.ask("GET", "/metrics")
    assert status == 200, body
    return {name: float(value) for name, value in re.findall(r"(?m)^(\w\S*) (\S+)$", body.decode())}


class Feed:
    """An open GET /events."""

    def __init__(self, client, **headers):
        self.connection = client.open("GET", "/events", **headers)
        self.reply = self.connection.getresponse()
        self.last_id = None

    def __enter__(self):
        assert self.reply.status == 200
        return self

    def __exit__(self, *_):
        self.connection.close()

    def __next__(self):
        while line := self.reply.readline().decode():
            field, _, value = line.rstrip("\n").partition(": ")
            if field == "id":
                self.last_id = int(value)
            if field == "data":
                return json.loads(value)
        raise StopIteration

    def __iter__(self):
        return self

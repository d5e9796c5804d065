"""Finds the server's routes, so that no list of them has to be kept up to date.

Every string in the server's source that could be a path, or a part of one, is tried on a running
server. A route is whatever that server does not call unsupported.
"""

import http.client
import json
import re

from box import REPOSITORY, TIMEOUT

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
SOURCE = "".join(path.read_text() for path in sorted((REPOSITORY / "src/serve").rglob("*.cc")))


def literals(pattern):
    return sorted(set(re.findall(pattern, SOURCE)))


PATHS = literals(r'"(/[A-Za-z][\w.*/-]*)"')
WORDS = literals(rf'"(?:(?:{"|".join(METHODS)}) )?([a-z][a-z-]*)"')
PARAMETERS = literals(r'\b(?:parameter|fits)\("(\w+)"')
FIELDS = literals(r'\.texts?\("(\w+)"')


class Prober:
    """Asks much, over one connection."""

    def __init__(self, client):
        self.key = {"X-API-KEY": client.env["E2B_API_KEY"]}
        self.connection = http.client.HTTPConnection("127.0.0.1", client.port, timeout=TIMEOUT)

    def close(self):
        self.connection.close()

    def ask(self, method, path, body=None):
        """The status, and the headers and the body as text. An endless stream is not read."""
        self.connection.request(method, path, body and json.dumps(body).encode(), self.key)
        reply = self.connection.getresponse()
        if reply.getheader("Content-Type") == "text/event-stream":
            reply.close()
            self.close()
        headers = [each for each in reply.getheaders() if each[0].lower() != "content-length"]
        return reply.status, f"{headers}\n{reply.read().decode('latin1')}"


def find_routes(prober, sandbox_id):
    """Maps each method and path, with `*` for a name, to whether it takes the prober's key."""
    paths = {*PATHS, "/sandboxes/*"}
    for word in WORDS:
        paths |= {f"/{word}", f"/{word}/*", f"/sandboxes/*/{word}"}
    routes = {}
    for method in METHODS:
        for path in sorted(paths, reverse=True):  # so that the sandbox is deleted last
            status, text = prober.ask(method, path.replace("*", sandbox_id))
            if f"does not support {method} " not in text:
                routes[method, path] = status != 401
    return routes

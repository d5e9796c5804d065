"""`cordon serve` in a box, and its clients: the real SDKs, and plain HTTP."""

import http.client
import json
import os
import shutil
import signal
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from box import TIMEOUT, REPOSITORY

CLIENTS = REPOSITORY / "build/clients"
NODE = CLIENTS / "node/bin/node"
KEY = "e2b_00ff00ff00ff00ff00ff00ff"


def node(box, *words, env=None):
    """As root, who has a network namespace with no way out. The scripts are copied into the box."""
    if os.geteuid() != 0:
        pytest.skip("needs root for a network namespace of its own")
    if not NODE.exists():
        strict = os.environ.get("CORDON_TEST_STRICT")
        (pytest.fail if strict else pytest.skip)("scripts/need-clients.sh has not been run")
    scripts = box.root / "scripts"
    if not scripts.exists():
        shutil.copytree(REPOSITORY / "tests/clients", scripts)
        shutil.copytree(REPOSITORY / "examples", scripts, dirs_exist_ok=True)
        (scripts / "node_modules").symlink_to(CLIENTS / "node_modules")
    places = {"PROJECT": str(box.project), "DECOY": str(box.outside / "decoy")}
    places["PATH"] = f"{Path(box.program).parent}:{box.env['PATH']}"
    command = [NODE, "--test-reporter=spec", scripts / words[0], *words[1:]]
    return box.call(command, env=places | (env or {}), user=0, group=0, timeout=6 * TIMEOUT)


class Server:
    def __init__(self, box, process, env):
        self.box, self.process, self.env = box, process, env
        self.port = int(env["E2B_API_URL"].rpartition(":")[2])

    def node(self, *words, **env):
        return node(self.box, *words, env=self.env | env).ok()

    def open(self, method, path, body=None, sandbox=None, **headers):
        """With a sandbox's token, or else with the key."""
        proof = {"X-API-KEY": self.env["E2B_API_KEY"]}
        if sandbox:
            proof = {"E2b-Sandbox-Id": sandbox["sandboxID"]}
            proof["X-Access-Token"] = sandbox["envdAccessToken"]
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, body, proof | headers)
        return connection

    def ask(self, *request, **headers):
        connection = self.open(*request, **headers)
        try:
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()

    def create(self, **fields):
        status, body = self.ask("POST", "/sandboxes", fields)
        assert status == 201, body
        return json.loads(body)

    def start(self, sandbox, script):
        request = json.dumps({"process": {"cmd": "sh", "args": ["-c", script]}, "stdin": False})
        frame = struct.pack(">BI", 0, len(request)) + request.encode()
        kind = "application/connect+json"
        return self.open("POST", "/process.Process/Start", frame, sandbox, Content_Type=kind)

    def run(self, sandbox, script):
        """The stream's frames as they came."""
        connection = self.start(sandbox, script)
        try:
            return connection.getresponse().read().decode("latin1")
        finally:
            connection.close()

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) << 10


@contextmanager
def serve(box, *flags, key=KEY, status=0):
    command = [box.program, "serve", "--listen", "127.0.0.1:0", *flags]
    with open(box.root / "server.log", "a") as log:
        process = box.start(command, env={"CORDON_API_KEY": key}, stderr=log)
    with process:
        try:
            lines = [process.stdout.readline().decode().strip() for _ in range(2 if key else 3)]
            assert all(lines), (box.root / "server.log").read_text()
            env = {"E2B_API_KEY": key} | dict(line.split("=") for line in lines)
            yield Server(box, process, env)
            process.send_signal(signal.SIGTERM)
            assert process.wait(TIMEOUT) == status
        except (AssertionError, OSError, subprocess.TimeoutExpired):
            print((box.root / "server.log").read_text())
            raise
        finally:
            process.kill()

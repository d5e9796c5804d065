"""A git host on the suite's own loopback: a real sshd, and git-http-backend over TLS with LFS."""

import base64
import gzip
import hashlib
import json
import socket
import ssl
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from box import wait_until
from internet import PUBLIC, Server, Web, serve_in_thread

PASSWORD = "made-up-forge-password"


class GitOverHttp(Web):
    def do_GET(self):
        forge, body = self.server.forge, b"".join(self.pieces())
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        forge.requests.append(f"{self.command} {self.path}")
        login = "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != login:
            return self.reply(b"", 401, WWW_Authenticate="Basic")
        if self.command == "POST" and forge.refuses_posts:
            return self.reply(b"", 403)
        (self.serve_lfs if "/info/lfs/" in self.path else self.serve_git)(forge, body)

    do_POST = do_PUT = do_GET

    def serve_lfs(self, forge, body):
        name = self.path.rsplit("/", 1)[1]
        if self.command == "PUT":
            assert hashlib.sha256(body).hexdigest() == name
            forge.lfs[name] = body
            return self.reply(b"")
        if self.command == "GET":
            return self.reply(forge.lfs[name])
        if name != "batch":
            return self.reply(b"", 404)
        batch = json.loads(body)
        header = {"Authorization": self.headers["Authorization"]}
        for each in batch["objects"]:
            href = f"{forge.url}/info/lfs/objects/{each['oid']}"
            each["actions"] = {batch["operation"]: {"href": href, "header": header}}
        self.reply(json.dumps(batch).encode(), Content_Type="application/vnd.git-lfs+json")

    def serve_git(self, forge, body):
        url = urlsplit(self.path)
        variables = {
            "PATH": "/usr/bin:/bin",
            "GIT_PROJECT_ROOT": str(forge.path.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": (forge.has_version_2 and self.headers["Git-Protocol"]) or "",
            "REMOTE_USER": "ada",
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        answer = forge.box.call(["git", "http-backend"], body, env=variables, cwd="/")
        head, body = answer.data.split(b"\r\n\r\n", 1)
        self.reply(body, **dict(line.split(": ") for line in head.decode().split("\r\n")))


class Forge:
    """Has the box's project as `main`, and is its `origin`."""

    def __init__(self, box):
        self.box, self.path, self.url = box, box.outside / "up.git", None
        self.requests, self.lfs = [], {}
        self.has_version_2, self.refuses_posts = True, False
        box.init_git()
        box.host(f"git clone -q --bare . {self.path}").ok()

    def connect(self, url):
        self.url = url
        self.box.host(f"git remote add origin {url}; git fetch -q origin").ok()
        return self

    def git(self, command):
        return self.box.host(f"git {command}", cwd=self.path).ok().strip()

    def commit(self, branch, subject):
        made = self.git(f"commit-tree -p {branch} -m {subject} {branch}^{{tree}}")
        self.git(f"update-ref refs/heads/{branch} {made}")

    def state(self):
        """Changes with any ref or object, also one that nothing refers to."""
        objects = self.git("cat-file --batch-all-objects --batch-check")
        return self.git("for-each-ref"), objects, dict(self.lfs)


@contextmanager
def https_forge(box, internet):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(internet.directory / "server.pem", internet.directory / "server.key")
    server = Server((PUBLIC, 0), GitOverHttp, context)
    server.forge = forge = Forge(box)
    host = f"git.test:{serve_in_thread(server).port}"
    box.write(box.home / ".git-credentials", f"https://ada:{PASSWORD}@{host}\n", 0o600)
    box.host("git config --global credential.helper store").ok()
    box.host(f"git config --global http.sslCAInfo {internet.roots}").ok()
    try:
        yield forge.connect(f"https://{host}/up.git")
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def sshd(box):
    """Reached as `forge`, with a key that only ~/.ssh/config names."""
    if box.is_root:
        pytest.skip("root's sshd needs a directory in the machine's /run")
    keys = box.directory(box.home / ".ssh")
    box.host(f"for key in work host; do ssh-keygen -qt ed25519 -N '' -f {keys}/$key; done").ok()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    box.write(keys / "known_hosts", f"[127.0.0.1]:{port} {(keys / 'host.pub').read_text()}")
    settings = f"HostName 127.0.0.1\nPort {port}\nIdentityFile {keys}/work\n"
    box.write(keys / "config", f"Host forge\n{settings}UserKnownHostsFile {keys}/known_hosts\n")
    options = [f"ListenAddress=127.0.0.1:{port}", f"AuthorizedKeysFile={keys}/work.pub"]
    options += ["StrictModes=no", "PidFile=none", "AcceptEnv=GIT_PROTOCOL"]
    options += [f"SetEnv=PATH=/usr/bin:/bin:{box.outside}"]
    command = ["/usr/sbin/sshd", "-D", "-f/dev/null", f"-h{keys}/host"]
    with box.start(command + [f"-o{each}" for each in options]) as server:
        try:
            wait_until(lambda: box.host("ssh forge true").status == 0)
            yield
        finally:
            server.kill()


@pytest.fixture
def account(box, as_root, tmp_path):
    """ssh needs the user's account, and finds the home through it."""
    with open("/etc/passwd") as accounts:
        others = [line for line in accounts if line.split(":")[2] != str(box.uid)]
    own = f"{'root' if box.is_root else 'ada'}:*:{box.uid}:{box.gid}::{box.home}:/bin/sh\n"
    (tmp_path / "passwd").write_text("".join(others) + own)
    subprocess.run(["mount", "--bind", tmp_path / "passwd", "/etc/passwd"], check=True)
    yield
    subprocess.run(["umount", "-l", "/etc/passwd"], check=True)


@pytest.fixture
def https(box, internet):
    with https_forge(box, internet) as forge:
        yield forge


@pytest.fixture
def ssh(box, account):
    forge = Forge(box)
    with sshd(box):
        yield forge.connect(f"forge:{forge.path}")


@pytest.fixture(params=["https", "ssh"])
def forge(request, box):
    return request.getfixturevalue(request.param)

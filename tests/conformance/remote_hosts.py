"""What stands for other machines: a real sshd, and a real cluster. Both need engines.sh."""

import fcntl
import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

from box import REPOSITORY, wait_until
from images import busybox, configuration, file, directory, link, tar

KUBERNETES = REPOSITORY / "build/engines/kubernetes/bin"
CLUSTER = Path("/run/kube")
TOOLS = "test.invalid/tools:1"
BUSYBOX = "test.invalid/busybox:1"
CLEAN = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
# What the programs in /usr look for.
SETTINGS = "alternatives ld.so.cache ssl/certs ssl/openssl.cnf python3* java* terminfo passwd group"


def is_listening(port, address="127.0.0.1"):
    with socket.socket() as client:
        return client.connect_ex((address, port)) == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(command, port, address="127.0.0.1", **options):
    options = {"env": CLEAN, "stdin": subprocess.DEVNULL} | options
    with subprocess.Popen([str(word) for word in command], **options) as server:
        try:
            wait_until(lambda: is_listening(port, address))
            yield server
        finally:
            server.kill()


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


def sshd_command(host_key, authorized, *settings):
    os.makedirs("/run/sshd", exist_ok=True)
    settings = [f"HostKey={host_key}", f"AuthorizedKeysFile={authorized}", *settings]
    settings += ["StrictModes=no", "UsePAM=no", "PidFile=none", "MaxStartups=100", "AcceptEnv=*"]
    return ["/usr/sbin/sshd", "-D", "-f", "/dev/null", *(f"-o{each}" for each in settings)]


class Sshd:
    """On this process's own loopback. Each user logs in as themselves."""

    def __init__(self, top):
        self.top, self.port = top, free_port()
        self.host_key = make_key(top / "host")
        make_key(top / "key")
        self.command = sshd_command(
            top / "host", top / "key.pub", f"ListenAddress=127.0.0.1:{self.port}"
        )

    def options_for(self, box, *more):
        """Gives the box the settings for a machine named `remote`, and returns the backend's."""
        own = box.root / "ssh"
        key = box.write(own / "key", (self.top / "key").read_text(), 0o600)
        known = box.write(own / "known", f"remote {self.host_key}")
        lines = [*more, "HostName 127.0.0.1", f"Port {self.port}", f"IdentityFile {key}"]
        lines += [
            "HostKeyAlias remote",
            f"UserKnownHostsFile {known}",
            "KexAlgorithms curve25519-sha256",
        ]
        config = box.write(own / "config", "\n".join(lines) + "\n")
        box.remote = box.directory(self.top / box.root.name)
        return ["host=remote", f"ssh-config={config}", f"folder={box.remote}"]


def image_archive(name, layer, **settings):
    """As `docker save` writes it."""
    config = json.loads(configuration([layer], ["PATH=/usr/local/bin:/usr/bin:/bin", "A=1"]))
    config["config"] |= settings
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    return tar(
        file("layer.tar", layer),
        file("config.json", json.dumps(config).encode()),
        file("manifest.json", json.dumps(manifest).encode()),
    )


def tools_layer(*more):
    """All but /usr."""
    links = [link(name, f"usr/{name}") for name in ("bin", "sbin", "lib", "lib64")]
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        entries = {each[0].name: each for each in [directory("usr"), *links, *more]}
        for info, content in entries.values():
            archive.addfile(info, content and io.BytesIO(content))
        for pattern in SETTINGS.split():
            for path in Path("/etc").glob(pattern):
                archive.add(path)
    return output.getvalue()


def start_cluster():
    """Once for all of engines.sh's command, whichever process asks first."""
    CLUSTER.mkdir(exist_ok=True)
    with open(CLUSTER / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CLUSTER / "log").exists():
            pause = ["/bin/sh", "-c", "trap exit TERM; sleep 99999 & wait"]
            archives = {
                "pause": image_archive("test.invalid/pause:1", tar(*busybox()), Cmd=pause),
                "busybox": image_archive(BUSYBOX, tar(*busybox()[:-1])),
                "tools": image_archive(TOOLS, tools_layer()),
            }
            for name, content in archives.items():
                (CLUSTER / name).write_bytes(content)
            script = Path(__file__).with_name("kubernetes.sh")
            with open(CLUSTER / "log", "w") as log:
                cluster = subprocess.Popen(
                    [script, KUBERNETES, *(CLUSTER / name for name in archives)],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            while cluster.poll() is None and not (CLUSTER / "ready").exists():
                subprocess.run(["sleep", "0.2"])
    assert (CLUSTER / "ready").exists(), (CLUSTER / "log").read_text()


class Cluster:
    """Its API is on this process's own loopback while `relay` runs."""

    relay = [
        "socat",
        "-lf/dev/null",
        "TCP-LISTEN:6443,bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=256",
    ]
    relay.append(f"UNIX:{CLUSTER}/api.sock")

    def __init__(self, top):
        start_cluster()
        self.top = top
        shutil.copy(KUBERNETES / "kubectl", top)

    def admit(self, box, who="tester"):
        """The tester has just the rights of packaging/kubernetes.yaml."""
        box.env["PATH"] = f"{self.top}:{box.env['PATH']}"
        box.env["KUBECONFIG"] = str(CLUSTER / who)
        box.env["KUBECACHEDIR"] = str(box.directory(self.top / f"cache-{box.uid}"))

    def kubectl(self, *words, input=None):
        """As the administrator."""
        command = [self.top / "kubectl", f"--kubeconfig={CLUSTER}/admin", *words]
        env = CLEAN | {"KUBECACHEDIR": str(self.top / "cache"), "HOME": str(self.top)}
        result = subprocess.run(command, input=input, capture_output=True, text=True, env=env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def pods_of(self, box, *words):
        pods = json.loads(self.kubectl("get", "pods", "--output=json", *words))["items"]
        return [pod for pod in pods if str(box.root) in json.dumps(pod["spec"])]

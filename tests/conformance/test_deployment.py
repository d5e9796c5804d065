"""The recipes of docs/team.md: `cordon serve` under systemd, in Docker, and in a cluster."""

import json
import os
import re
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from box import REPOSITORY, wait_until
from images import directory, file
from remote_hosts import CLUSTER, TOOLS, free_port, image_archive, serving, tools_layer
from serving import Server
from teams import connect, get, key_of, state_of, succeeds, table

pytestmark = [pytest.mark.smoke, pytest.mark.slow]

PACKAGING = REPOSITORY / "packaging/server"
MANUAL = (REPOSITORY / "docs/team.md").read_text().replace("\\\n", "").splitlines()
DOCKERFILE = dict(re.findall(r"(?m)^([A-Z]+) (.*)", (PACKAGING / "Dockerfile").read_text()))
# In place of the image's own /usr, the engines mount this machine's.
PATH = "PATH=/opt/cordon/bin:/usr/bin:/bin"


def documented(start):
    return next(line for line in MANUAL if line.startswith(start))


def client_at(box, port, key):
    return Server(box, None, {"E2B_API_URL": f"http://127.0.0.1:{port}", "E2B_API_KEY": key})


def is_up(client):
    with suppress(OSError):
        return client.ask("GET", "/health")[0] == 200


def server_image(name, installed, *programs):
    """What the Dockerfile makes, with this build in place of the package."""
    uid = int(DOCKERFILE["USER"].partition(":")[0])
    paths = {path: path.relative_to(installed) for path in installed.glob("libexec/*/cordon-*")}
    paths |= {path: f"bin/{path.name}" for path in (installed / "bin/cordon", *programs)}
    own = [file(f"opt/cordon/{to}", path.read_bytes(), mode=0o755) for path, to in paths.items()]
    own += [directory(DOCKERFILE[word][1:], uid=uid, gid=uid) for word in ("VOLUME", "WORKDIR")]
    own += [directory("tmp", 0o1777), directory("sbin")]  # Docker mounts its init in /sbin
    return image_archive(
        name,
        tools_layer(*own),
        Entrypoint=json.loads(DOCKERFILE["ENTRYPOINT"]),
        Env=[PATH, DOCKERFILE["ENV"]],
        User=DOCKERFILE["USER"],
        WorkingDir=DOCKERFILE["WORKDIR"],
    )


@contextmanager
def user_manager(box):
    """A real `systemd --user`, in a cgroup beneath this process's own."""
    groups = []
    for top in ("/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"):
        if Path(top, "cgroup.procs").exists():
            groups.append(Path(top, box.root.name))
            groups[-1].mkdir()
            for path in (groups[-1], *groups[-1].iterdir()):
                box.own(path)
    box.env["XDG_RUNTIME_DIR"] = str(box.directory(box.root / "run"))
    script = "".join(f"echo $$ > {group}/cgroup.procs; " for group in groups)
    script += "mount -t tmpfs none /run; mkdir -p /run/systemd/system; "
    script += f"exec setpriv --reuid {box.uid} --regid {box.gid} --clear-groups "
    script += "/lib/systemd/systemd --user --unit basic.target --log-target console"
    command = ["unshare", "--mount", "--propagation=private", "sh", "-ec", script]
    with box.start(command, user=0, group=0, stdout=None, stderr=None) as manager:
        try:
            wait_until((box.root / "run/systemd/private").exists)
            yield
        finally:
            manager.terminate()


@pytest.mark.parametrize("anyone", ["user"], indirect=True)
def test_the_systemd_unit_serves_and_a_restart_keeps_the_sandboxes(anyone, installed):
    box, port = anyone, free_port()
    box.settings.unlink()
    del box.env["XDG_DATA_HOME"]
    unit = (PACKAGING / "cordon-serve.service.in").read_text().replace("@prefix@", str(installed))
    box.write(box.home / ".local/share/systemd/user/cordon-serve.service", unit)
    box.env["PATH"] = f"{installed}/bin:{box.env['PATH']}"
    key = box.host(documented("cordon serve --keys ~")).ok().strip()
    box.host(documented("echo 'CORDON_SERVE").replace("=", f"=--listen=127.0.0.1:{port} ", 1)).ok()
    ada = client_at(box, port, key)
    with user_manager(box):
        box.host(documented("systemctl --user enable")).ok()
        wait_until(lambda: is_up(ada))
        sandbox = ada.create()
        assert get(ada, f"/sandboxes/{sandbox['sandboxID']}")["memoryMB"] == 2048
        assert succeeds(ada, sandbox, "setsid sleep 600 >/dev/null 2>&1 &")
        box.host("systemctl --user restart cordon-serve").ok()
        wait_until(lambda: is_up(ada))
        assert succeeds(ada, sandbox, "pgrep -x sleep")
        assert ada.ask("DELETE", f"/sandboxes/{sandbox['sandboxID']}")[0] == 204


@pytest.mark.parametrize("anyone", ["root"], indirect=True)
def test_the_container_serves_and_a_restart_keeps_the_files(anyone, installed):
    box, port = anyone, free_port()
    box.call(["docker", "load"], input=server_image("cordon-serve:latest", installed)).ok()

    def run(start):
        line = documented(start).replace("-p 127.0.0.1:3111:3111", "")
        return box.host(line.replace("run", "run --network none -v /usr:/usr:ro", 1)).ok().strip()

    @contextmanager
    def started():
        container = run("docker run -d")
        try:
            pid = box.call(["docker", "inspect", "-f", "{{.State.Pid}}", container]).ok().strip()
            inside = f"EXEC:nsenter -t {pid} -n socat - TCP\\:127.0.0.1\\:3111"
            listen = f"TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr"
            with serving(["socat", "-lf/dev/null", listen, inside], port):
                wait_until(lambda: is_up(ada))
                yield
            box.call(["docker", "stop", "--time", "60", container]).ok()
            assert box.call(["docker", "wait", container]).ok() == "0\n"
        finally:
            print(box.call(["docker", "logs", container]).err)
            box.call(["docker", "rm", "--force", container])

    ada = client_at(box, port, run("docker run --rm"))
    with started():
        sandbox = ada.create()
        assert succeeds(ada, sandbox, "echo kept > ~/note; ! test -e /var/lib/cordon/keys.toml")
        assert succeeds(
            ada, sandbox, "grep -q 'Seccomp:.2' /proc/self/status && ! pgrep -x cordon-serve"
        )
    with started():
        assert state_of(ada, sandbox) == "paused"
        assert succeeds(ada, connect(ada, sandbox), "grep kept ~/note")


def manifests_for(volume):
    """The shipped ones, with stand-ins for a registry, DNS and a volume provisioner."""
    text = (PACKAGING / "kubernetes.yaml").read_text()
    alias = "{ip: 10.88.0.1, hostnames: [kubernetes.default.svc]}"
    for old, new in {
        'image = "python:3.12"': f'image = "{TOOLS}"',
        '"namespace=cordon"': '"namespace=cordon", "node-mounts=/usr"',
        "image: cordon-serve": "image: test.invalid/cordon-serve:1",
        "      containers:": f"      hostAliases: [{alias}]\n      containers:",
    }.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    spec = {"capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"]}
    made = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "state"}}
    return f"{text}---\n{json.dumps(made | {'spec': spec | {'hostPath': {'path': str(volume)}}})}"


@pytest.mark.parametrize("anyone", ["root"], indirect=True)
def test_in_a_cluster_each_sandbox_is_a_pod_and_outlasts_the_servers(anyone, installed, cluster):
    box, port = anyone, free_port()
    image = server_image("test.invalid/cordon-serve:1", installed, cluster.top / "kubectl")
    ctr = ["ctr", "--address", CLUSTER / "containerd.sock", "--namespace", "k8s.io"]
    box.call([*ctr, "image", "import", "-"], input=image).ok()
    volume = box.directory(box.root / "volume")
    os.chown(volume, 10001, 10001)
    cluster.admit(box, "admin")
    cluster.kubectl("apply", "--filename", "-", input=manifests_for(volume))
    box.write("keys.toml", table("ada"))
    box.host(documented("kubectl -n cordon-system create secret")).ok()
    ada = client_at(box, port, key_of("ada"))
    kubectl = [cluster.top / "kubectl", "--namespace", "cordon-system"]

    def pods():
        found = json.loads(cluster.kubectl("get", "pods", "--output=json"))["items"]
        return [pod for pod in found if DOCKERFILE["WORKDIR"] in json.dumps(pod["spec"])]

    @contextmanager
    def forwarded():
        try:
            box.call([*kubectl, "rollout", "status", "deployment/cordon-serve"], timeout=240).ok()
            forward = [*kubectl, "port-forward", "service/cordon-serve", f"{port}:3111"]
            with serving(forward, port, env=box.env):
                yield
        except Exception:
            print(box.call([*kubectl, "describe", "pods,pvc"]).out)
            print(box.call([*kubectl, "logs", "deployment/cordon-serve"]).out)
            raise

    try:
        with forwarded():
            sandbox = ada.create()
            wait_until(lambda: len(pods()) == 1)
            assert succeeds(
                ada, sandbox, "echo kept > ~/note; ! test -e /run/secrets/kubernetes.io"
            )
        box.call([*kubectl, "rollout", "restart", "deployment/cordon-serve"]).ok()
        with forwarded():
            assert state_of(ada, sandbox) == "paused"
            assert succeeds(ada, connect(ada, sandbox), "grep kept ~/note")
            assert ada.ask("DELETE", f"/sandboxes/{sandbox['sandboxID']}")[0] == 204
            wait_until(lambda: not pods())
    finally:
        box.call([*kubectl, "delete", "deployment/cordon-serve", "--wait=false"])

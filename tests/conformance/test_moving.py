"""`cordon move`, and a Docker daemon that is reached over the network."""

import json
import shutil

import pytest
from box import tree_of, wait_until
from remote_hosts import free_port, serving
from images import busybox, tar

pytestmark = pytest.mark.smoke


def test_a_live_sandbox_moves_with_its_changes_home_policy_and_log(anyone, sshd, internet):
    anyone.write(".env", "secret\n")
    flags = ("--hide", ".env", "--env", "A=1", "--ro", "../../outside", "--allow", "api.test")
    anyone.create("--name", "work", *flags)
    anyone.exec("echo new > new; rm a.txt; echo kept > ~/note", "work").ok()
    anyone.cordon("allow", "work", "other.test").ok()
    anyone.cordon("move", "work", "--backend", "ssh").refused("host=DESTINATION")
    anyone.exec("true", "work").ok()
    options = [f"--backend-option={each}" for each in sshd.options_for(anyone)]
    anyone.cordon("move", "work", "--backend", "ssh", *options, cwd=anyone.root).ok()
    script = f"test ! -e .env -a ! -e a.txt; echo $A; cat new ~/note {anyone.outside}/decoy; "
    script += "curl -sS http://api.test/ http://other.test/; echo more > more"
    assert anyone.exec(script, "work").ok() == "1\nnew\nkept\ndecoy\nhello\nhello\n"
    anyone.cordon("stop", "work").ok()
    anyone.run("test ! -e .env; curl -sSf http://other.test/", "--name", "work").ok()
    steps = [
        entry.get("backend", "move")
        for entry in anyone.log("work")
        if entry["event"] in ("start", "move")
    ]
    assert steps == ["namespace", "move", "ssh", "ssh"]
    anyone.cordon("log", "work", "--verify").ok()
    anyone.cordon("move", "work", "--backend", "namespace").ok()
    assert anyone.plan("--name", "work")["backend"] == "namespace"
    assert anyone.changes("work") == ["D\ta.txt", "A\tmore", "A\tnew"]


@pytest.fixture
def remote_docker():
    """The address of the same daemon, over TCP."""
    port = free_port()
    relay = ["socat", "-t60", f"TCP-LISTEN:{port},bind=127.0.0.1,fork", "UNIX:/run/docker.sock"]
    with serving(relay, port):
        yield f"tcp://127.0.0.1:{port}"


@pytest.mark.parametrize("anyone", ["user"], indirect=True)
def test_a_remote_docker_gets_the_workspace_by_transfer(anyone, internet, remote_docker):
    def left():
        lists = "docker ps -a --format {{.Names}}; docker volume ls -q"
        return [name for name in anyone.host(lists).ok().split() if name.startswith(record)]

    anyone.call(["docker", "import", "-", "remote-tools"], input=tar(*busybox()[:-1])).ok()
    anyone.write(".env", "secret\n")
    before = tree_of(anyone.project)
    anyone.host(f"docker context create remote --docker host={remote_docker}").ok()
    settings = {
        "currentContext": "remote",
        "proxies": {"default": {"ftpProxy": "http://a:pw@b.test"}},
    }
    anyone.write(anyone.home / ".docker/config.json", json.dumps(settings))
    flags = ("--backend", "docker", "--image", "remote-tools")
    script = 'test ! -e .env -a -z "$FTP_PROXY"; rm a.txt; wget -q -O new http://api.test/'
    with anyone.live(script, ":", *flags, "--hide", ".env", "--allow", "api.test"):
        [record] = [path.name for path in anyone.state.glob("containers/*")]
        assert len(left()) == 3
        sources = "{{range .Mounts}}{{.Source}} {{end}}"
        mounts = anyone.host(f"docker inspect --format '{sources}' {record}")
        assert str(anyone.root) not in mounts.ok()
    wait_until(lambda: not left())
    assert anyone.changes() == ["D\ta.txt", "A\tnew"] and tree_of(anyone.project) == before
    results = [each["result"] for each in anyone.json("verify", *flags, timeout=600)["checks"]]
    assert "failed" not in results and results.count("held") >= 64


@pytest.mark.parametrize("anyone", ["user"], indirect=True)
def test_a_remote_docker_gets_no_secret_gives_no_gpu_and_keeps_no_volume(anyone, remote_docker):
    def inspect(form):
        return anyone.call(["docker", "inspect", "--format", form, *names]).ok().split()

    asks = ["--change=VOLUME /data", "--change=ENV NVIDIA_VISIBLE_DEVICES=all"]
    anyone.call(["docker", "import", *asks, "-", "remote-greedy"], input=tar(*busybox()[:-1])).ok()
    real = shutil.which("docker", path=anyone.env["PATH"])
    calls = anyone.outside / "calls"
    script = f'#!/bin/sh\necho "$KEY $*" >> {calls}\nexec {real} "$@"\n'
    anyone.write(anyone.outside / "bin/docker", script, 0o755)
    env = {"DOCKER_HOST": remote_docker, "KEY": "made-up-key"}
    env["PATH"] = f"{anyone.outside}/bin:{anyone.env['PATH']}"
    flags = ("--backend", "docker", "--image", "remote-greedy", "--allow", "api.test")
    with anyone.live(":", ":", *flags, "--secret", "KEY@api.test", env=env):
        [record] = [path.name for path in anyone.state.glob("containers/*")]
        names = [record, f"{record}-relay"]
        gpus = [each for each in inspect('{{join .Config.Env " "}}') if "NVIDIA" in each]
        assert gpus == ["NVIDIA_VISIBLE_DEVICES=void"] * 2
        volumes = set(inspect("{{range .Mounts}}{{.Name}} {{end}}"))
        assert len(volumes) == 3
    wait_until(lambda: volumes.isdisjoint(anyone.host("docker volume ls -q").ok().split()))
    connected = [line for line in calls.read_text().splitlines() if remote_docker in line]
    assert connected and not any("made-up-key" in line for line in connected)

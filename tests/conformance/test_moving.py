"""`cordon move`, and a Docker daemon that is reached over the network."""

import json

import pytest
from box import tree_of, wait_until
from far_sides import free_port, serving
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


@pytest.mark.parametrize("anyone", ["user"], indirect=True)
def test_a_remote_docker_gets_the_workspace_by_transfer(anyone, internet):
    def left():
        lists = "docker ps -a --format {{.Names}}; docker volume ls -q"
        return [name for name in anyone.host(lists).ok().split() if name.startswith(record)]

    port = free_port()
    relay = ["socat", "-t60", f"TCP-LISTEN:{port},bind=127.0.0.1,fork", "UNIX:/run/docker.sock"]
    anyone.call(["docker", "import", "-", "far-tools"], input=tar(*busybox()[:-1])).ok()
    anyone.write(".env", "secret\n")
    before = tree_of(anyone.project)
    with serving(relay, port):
        anyone.host(f"docker context create far --docker host=tcp://127.0.0.1:{port}").ok()
        settings = {
            "currentContext": "far",
            "proxies": {"default": {"ftpProxy": "http://a:pw@b.test"}},
        }
        anyone.write(anyone.home / ".docker/config.json", json.dumps(settings))
        flags = ("--backend", "docker", "--image", "far-tools")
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

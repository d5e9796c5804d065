"""--engine: the distribution's dockerd in a VM, with Compose and a registry on the loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
from functools import cache
from pathlib import Path

import pytest
from backends import lack, not_for, only_for
from box import REPOSITORY
from images import Layout, busybox, directory, file, import_busybox, tar
from internet import PUBLIC
from remote_hosts import serving

machine = only_for("machine")
smoke = pytest.mark.smoke

COMPOSE = REPOSITORY / "build/engines/compose/bin/docker-compose"
# An engine under emulation, on a busy host.
SLOW = {"timeout": 1800}

SERVICES = """services:
  db:
    image: {registry}/postgres
    user: "999:999"
    command:
      - sh
      - -ec
      - |
        test -d /data/db || {bin}/initdb --no-sync --no-locale -A trust -U postgres /data/db
        echo 'host all all all trust' > /data/db/pg_hba.conf
        exec {bin}/postgres -D /data/db -h 0.0.0.0 -k '' -c jit=off
    environment: [TZ=UTC]
    ports: ["5432:5432"]
    volumes: ["data:/data"]
  tool:
    image: {registry}/tools
    profiles: [tools]
    working_dir: /project
    volumes: [".:/project"]
volumes:
  data:
"""


def with_libraries(paths):
    """The entries for these files of the host's, and for the libraries that they need."""
    listing = subprocess.run(["ldd", *paths], capture_output=True, text=True).stdout
    paths = {*map(Path, paths), *map(Path, re.findall(r"(/\S+) \(0x", listing))}
    return [file(str(path)[1:], path.read_bytes(), mode=0o755) for path in sorted(paths)]


@cache
def postgres():
    """The directory of the distribution's PostgreSQL programs, and a layer that has them."""
    top = max(Path("/usr/lib/postgresql").iterdir())
    paths = {top / "bin/postgres", top / "bin/initdb", Path("/usr/share/zoneinfo/UTC")}
    paths |= {top / "lib" / name for name in ("plpgsql.so", "dict_snowball.so")}
    shared = Path("/usr/share/postgresql", top.name).rglob("*")
    data = [path for path in shared if path.is_file() and "man" not in path.parts]
    entries = with_libraries(paths) + [file(str(path)[1:], path.read_bytes()) for path in data]
    account = file("etc/passwd", b"root:x:0:0::/:/bin/sh\npostgres:x:999:999::/data:/bin/sh\n")
    return top / "bin", tar(*entries, account, directory("data", 0o777))


def spare_port():
    with socket.create_server(("", 0)) as spare:
        return spare.getsockname()[1]


def serve_registry(box, address, port, http=None, **more):
    """All of a box's registries have the same images."""
    storage = {"filesystem": {"rootdirectory": str(box.outside / "registry")}}
    http = {"addr": f"{address}:{port}"} | (http or {})
    settings = {"version": "0.1", "storage": storage, "http": http} | more
    path = box.write(box.outside / f"registry-{port}.yml", json.dumps(settings))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return serving(["docker-registry", "serve", path], port, address, **quiet)


@pytest.fixture
def registry(as_root, box):
    """Has the image `tools`. Yields its name inside, and the options that lead to it."""
    port = spare_port()
    with serve_registry(box, "127.0.0.1", port):
        push(box, f"localhost:{port}/tools", tools())
        yield f"localhost:{port}", ("--engine", "--host-port", str(port))


def tools():
    return tar(*busybox()[:-1], directory("tmp", 0o1777))


def push(box, name, *layers):
    path = Layout(box, name.split("/")[1]).add(*layers, env=["PATH=/usr/bin"])
    options = "--dest-tls-verify=false --dest-no-creds"
    box.host(f"skopeo copy {options} oci:{path} docker://{name}").ok()


def denied(box):
    entries = box.log(event="network")
    return {entry["host"] for entry in entries if entry["decision"] == "denied"}


@smoke
@not_for("machine")
def test_every_other_backend_refuses_an_engine(box):
    box.run("true", "--engine").refused(f"the {box.backend} backend cannot run an --engine")


@smoke
def test_with_no_backend_named_an_engine_selects_a_machine(anyone):
    plan = anyone.plan("--engine")
    assert (plan["backend"], plan["engine"]) == ("vm", True)
    anyone.run("true", "--engine", "--pids", "9").refused("the vm backend cannot enforce --pids")


@smoke
@machine
def test_a_missing_program_is_named_with_its_package(box):
    result = box.run("rm a.txt", "--engine", *import_busybox(box))
    assert (
        result.status == 125 and "dockerd is missing; install the package docker.io" in result.err
    )
    assert box.sandboxes() == []


@machine
def test_compose_starts_postgresql_and_containers_obey_the_network_policy(box, registry, internet):
    if not COMPOSE.exists():
        lack("scripts/need-remote.sh has not been run")
    name, flags = registry
    programs, layer = postgres()
    push(box, f"{name}/postgres", tools(), layer)
    shutil.copy(COMPOSE, box.directory(box.home / ".docker/cli-plugins"))
    box.write(box.home / ".docker/config.json", '{"auths": {"images.test": {"auth": "bWU6a2V5"}}}')
    box.write("compose.yaml", SERVICES.format(registry=name, bin=programs))
    port = spare_port()
    box.create(*flags, "--allow", "api.test", "--publish", f"{port}:5432", **SLOW)

    def inside(script):
        return box.exec(script, **SLOW).ok()

    assert (
        inside("id -u; ls -A ~/.docker /etc/docker | grep -e config -e daemon || true")
        == f"{box.uid}\n"
    )
    psql = f"{programs}/psql -h 127.0.0.1 -U postgres -Atq"
    await_it = f"""until {psql} -c 'select 1' >/dev/null 2>&1; do
        test -n "$(docker compose ps -q db)" || {{ docker compose logs; exit 1; }}; sleep 2; done
    """
    fill = f"{psql} -c 'create table kept(n int); insert into kept values (42)'"
    inside(f"docker compose up -d; {await_it} {fill}")
    assert box.host(f"{psql} -p {port} -c 'table kept'").ok() == "42\n"

    targets = f"api.test other.test api.test:8080 {PUBLIC}"
    fetch = f"for to in {targets}; do wget -qO- http://$to/ 2>/dev/null || echo no; done"
    job = f"nc db 5432 </dev/null && cat a.txt > copied; {fetch}"
    assert inside(f"docker compose run --rm -T tool sh -c '{job}'") == "hello\nno\nno\nno\n"
    assert inside(f"docker run --rm {name}/tools sh -c '{fetch}'") == "hello\nno\nno\nno\n"
    assert "no rule allows" in inside("! docker pull images.test/other 2>&1")
    assert internet.requests == [("GET", "api.test", "/")] * 2
    assert set(internet.lookups) == {"api.test"}
    assert denied(box) >= {"other.test", "api.test", PUBLIC, "images.test"}
    assert box.changes() == ["A\tcopied"] and not (box.project / "copied").exists()

    box.cordon("stop", **SLOW).ok()
    again = f"docker compose up -d --pull never; {await_it} {psql} -c 'table kept'"
    assert box.run(again, "--engine", **SLOW).ok() == "42\n"


@machine
def test_containers_have_their_usual_limits_networks_and_builds(box, registry, internet):
    name, flags = registry
    box.write("Dockerfile", f"FROM {name}/tools\nRUN wget -qO /page http://api.test/\n")
    get = "timeout 20 wget -qO- http://api.test/"
    script = f"""docker build -qt built . >/dev/null
        docker run -d -p 80:80 built httpd -f -h / >/dev/null
        until curl -sf http://localhost/page; do sleep 1; done
        curl -sS --noproxy '*' http://api.test/
        docker network create --internal closed >/dev/null
        docker run --network closed built {get} 2>/dev/null || echo internal
        docker run --memory 16m built dd if=/dev/zero of=/dev/null bs=64M count=1 || echo $?
        docker run --privileged --network host built {get}"""
    said = box.run(script, *flags, "--allow", "api.test", **SLOW).ok()
    assert said == "hello\nhello\ninternal\n137\nhello\n"
    assert internet.requests == [("GET", "api.test", "/")] * 3


@machine
def test_a_container_outlasts_a_run_reaches_the_host_and_gives_its_space_back(
    box, registry, internet
):
    name, flags = registry
    flags += ("--name", "kept", "--add-host", "mine.test=127.0.0.1", "--allow", "mine.test:80")
    serve = f"docker run -d --name web --restart always -v data:/data {name}/tools httpd -f"
    fill = "docker exec web dd if=/dev/urandom of=/data/big bs=1M count=64"
    box.run(f"{serve}; {fill}", *flags, **SLOW).ok()
    [disk] = box.state.rglob("disk")
    full = disk.stat().st_blocks * 512
    job = "wget -qO- http://mine.test/; wc -c < /data/big; rm /data/big"
    assert box.run(f"docker exec web sh -c '{job}'", *flags, **SLOW).ok() == f"hello\n{64 << 20}\n"
    assert disk.stat().st_blocks * 512 < full - (48 << 20)


@machine
def test_a_registrys_password_stays_outside(online, registry, internet):
    box, port = online, spare_port()
    box.env["TOKEN"] = "made-up-password"
    hashed = "$2b$04$YKATHQVp//B1vdV0tBBkT.4a1fBC7XDG8hlvGTy73ZQmCYGXZ9uja"
    logins = box.write(box.outside / "logins", f"me:{hashed}\n")
    tls = {"certificate": "server.pem", "key": "server.key"}
    http = {"tls": {key: str(internet.directory / name) for key, name in tls.items()}}
    host = f"other.test:{port}"
    script = f"""docker pull -q {host}/tools 2>&1 | grep -o 'no basic auth'
        echo $TOKEN | docker login -u me --password-stdin {host} >/dev/null
        docker pull -q {host}/tools
        sed -n 's/.*"auth": "\\(.*\\)"/\\1/p' ~/.docker/config.json | base64 -d"""
    with serve_registry(
        box, PUBLIC, port, http, auth={"htpasswd": {"realm": "test", "path": str(logins)}}
    ):
        result = box.run(script, "--engine", "--allow", host, "--secret", f"TOKEN@{host}", **SLOW)
    assert result.ok() == f"no basic auth\n{host}/tools:latest\nme:cordon-TOKEN-placeholder"


@machine
def test_an_image_brings_its_own_engine(box, registry):
    name, flags = registry
    names = "dockerd docker containerd containerd-shim-runc-v2 runc iptables".split()
    programs = [shutil.which(name, path="/usr/sbin:/usr/bin") for name in names]
    layer = tar(*with_libraries([*programs, *Path("/usr/lib").glob("*/xtables/lib*")]))
    box.cordon("image", "import", Layout(box).add(tools(), layer), "test").ok()
    mounts = '-v "$PWD:/project" -w /project'
    script = f"""id -u; mkdir -m 777 data
        docker run -u 999 {mounts} {name}/tools sh -c 'mkdir -m 700 data/own; id -u > data/own/id'
        stat -c %u data/own"""
    result = box.run(script, *flags, "--image", "test", "--user", "builder", **SLOW)
    assert result.ok() == "1500\n999\n"
    box.cordon("apply").ok()
    assert box.read("data/own/id") == "999\n"
    assert (box.project / "data/own/id").stat().st_uid == box.uid


@machine
def test_the_disk_lasts_with_its_sandbox_alone_and_counts_for_the_limit(box, registry):
    name, flags = registry
    volumes = "docker volume ls -q"

    def run(script, *more, sandbox="first"):
        return box.run(script, *flags, "--name", sandbox, *more, **SLOW)

    run("touch work; docker volume create before").ok()
    box.cordon("checkpoint", "first", "early").ok()
    fill = f"docker run --rm -v after:/v {name}/tools dd if=/dev/urandom of=/v/f bs=1M count=96"
    result = run(f"{fill}; sync", "--disk", "48M")
    assert result.status != 0 and "passed its disk limit" in result.err
    box.cordon("rollback", "first", "early").ok()
    box.cordon("fork", "first", "second").ok()
    assert run(f"test -e work; {volumes}", sandbox="second").ok() == ""
    box.cordon("move", "first", "--backend", "namespace").refused("cannot run an --engine")
    box.cordon("move", "first", "--backend", "namespace", "--without", "engine").ok()
    control = run(f"{fill} 2>/dev/null; {volumes}", "--backend", "vm", "--disk", "1G")
    assert "before" in control.ok().split()
    box.cordon("rm", "--force", "first", "second").ok()
    assert not list(box.state.rglob("disk"))


@machine
def test_an_engine_that_is_slow_is_waited_for_and_one_that_fails_is_explained(box):
    def with_dockerd(script):
        program = box.write(box.outside / "sbin/dockerd", f"#!/bin/sh\n{script}\n", 0o755)
        subprocess.run(["mount", "--bind", program.parent, "/usr/local/sbin"], check=True)

    try:
        with_dockerd("echo starting; echo out of luck >&2; exit 3")
        result = box.run("true", "--engine", **SLOW)
        assert result.status == 125 and "dockerd exited with status 3: out of luck" in result.err
        with_dockerd('sleep 130; exec /usr/sbin/dockerd "$@"')
        assert box.run("true", "--engine", "--timeout", "10s").status == 124
        with box.start([box.program, "run", "--engine", "true"]) as run:
            next(line for line in run.stderr if b"waiting for the container engine" in line)
            os.killpg(run.pid, 2)
            assert b"interrupted" in run.stderr.read() and run.wait() == 125
        box.run("docker ps", "--engine", **SLOW).ok()
    finally:
        while subprocess.run(["umount", "-ql", "/usr/local/sbin"]).returncode == 0:
            pass


@machine
def test_verify_passes_with_an_engine(box):
    env = {"TMPDIR": str(box.directory(box.root / "tmp"))}
    result = box.cordon("verify", "--json", "--engine", env=env, **SLOW)
    checks = {check["id"]: check for check in json.loads(result.ok())["checks"]}
    for name in "files.remount network.name secrets.reply limits.memory privileges.root".split():
        assert checks[name]["result"] == "held"
    assert checks["privileges.capabilities"]["result"] == "not-promised"

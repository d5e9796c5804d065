"""What a client's template build cannot do."""

import base64
import gzip
import http.server
import json
import tarfile

import pytest
from box import tree_of, wait_until
from images import Layout, busybox, configuration, file, link, tar
from internet import Server, serve_in_thread
from serving import serve
from teams import get, serve_team, table
from templating import FROM_BASE, Build, build, copy, import_template_base, in_new_sandbox, run

LOGIN = base64.b64encode(b"operator:made-up").decode()
CLIENTS_LOGIN = base64.b64encode(b"ada:made-up-too").decode()


@pytest.fixture(autouse=True)
def base(box):
    import_template_base(box)


class Images(http.server.BaseHTTPRequestHandler):
    """Serves one layout under every name. The names with "private" in them need a login."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        layout, login = self.server.layout, self.headers["Authorization"]
        self.server.requests.append((self.path, login))
        digest = self.path.rpartition("sha256:")[2]
        if "/manifests/" in self.path:
            digest = layout.manifests[-1]["digest"][7:]
        blob = layout.path / "blobs/sha256" / digest
        is_known = login in ("Basic " + LOGIN, "Basic " + CLIENTS_LOGIN)
        is_refused = not is_known and ("private" in self.path or self.path == "/v2/")
        content = b"{}" if is_refused or self.path == "/v2/" else blob.read_bytes()
        self.send_response(401 if is_refused else 200)
        self.send_header("WWW-Authenticate", 'Basic realm="images"')
        self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)


@pytest.fixture
def registry(as_root, box):
    """images.test, on the suite's own loopback, to which the operator is logged in."""
    server = serve_in_thread(Server(("127.0.0.1", 0), Images, None))
    server.layout, server.requests = Layout(box), []
    server.layout.add(tar(*busybox(), file("pulled", b"yes\n")), env=["FROM_IMAGE=1"])
    server.host = f"127.0.0.1:{server.port}"
    settings = f'[[registry]]\nlocation = "{server.host}"\ninsecure = true\n'
    box.write(box.home / ".config/containers/registries.conf", settings)
    logins = json.dumps({"auths": {server.host: {"auth": LOGIN}}})
    box.env["REGISTRY_AUTH_FILE"] = str(box.write(box.outside / "logins.json", logins))
    yield server
    server.shutdown()
    server.server_close()


def test_the_host_pulls_only_what_the_operator_allows(box, registry):
    allowed = f"{registry.host}/team/"
    with serve(box, "--build-from", allowed + "*") as server:
        for image in (f"{registry.host}/other/a", f"{registry.host}/teams/a", "team/a"):
            build(server, fromImage=image).failed("base", "--build-from " + image)
        assert registry.requests == []
        build(server, fromImage=allowed + "a:1").ok()
        assert in_new_sandbox(server, "cat /pulled; echo $FROM_IMAGE") == "yes\n1\n"
        count = len(registry.requests)
        build(server, fromImage=allowed + "a:1").ok()
        assert len(registry.requests) == count
        build(server, fromImage=allowed + "a:1", force=True).ok()
        assert len(registry.requests) > count
        assert server.ask("DELETE", "/templates/app")[0] == 204
        wait_until(lambda: len(box.json("image", "ls")["images"]) == 1)
    box.cordon("serve", "--build-from", "*.test/a").refused("cannot have a *")


@pytest.mark.parametrize(
    "pattern, allowed, refused",
    [
        ("*", ("debian:12", "docker.io/library/node"), ("ada/tools", "images.test/debian")),
        ("docker.io/*", ("debian", "ada/tools:1"), ("docker.io.test/a", "localhost/a")),
        ("python:3.*", ("library/python:3.12",), ("python", "python:2", "ada/python:3.12")),
        ("ada/*-slim", ("ada/a-slim",), ("ada/a-slim:2", "adam/a-slim")),
    ],
)
def test_what_a_pattern_allows(box, pattern, allowed, refused):
    """The policy denies the registry, so an allowed image stops just short of the pull."""
    with serve(box, "--build-from", pattern, "--deny", "docker.io") as server:
        for image in allowed:
            build(server, fromImage=image).failed("base", "the policy denies docker.io")
        for image in refused:
            build(server, fromImage=image).failed("base", "--build-from " + image)


def test_a_pull_has_the_clients_login_and_never_the_operators(box, registry):
    image = f"{registry.host}/private"
    box.cordon("image", "pull", image).ok()
    assert {login for _, login in registry.requests} == {None, "Basic " + LOGIN}
    registry.requests.clear()
    with serve(box, "--build-from", f"{registry.host}/*") as server:
        build(server, fromImage=image).failed("base", "cannot pull")
        own = {"type": "registry", "username": "ada", "password": "made-up-too"}
        build(server, fromImage=image, fromImageRegistry=own).ok()
    # skopeo answers a challenge with an empty name and password if it has none.
    logins = {login for _, login in registry.requests} - {None, "Basic Og=="}
    assert logins == {"Basic " + CLIENTS_LOGIN}
    assert box.host(f"grep -rl made-up-too {box.state}").out == ""


@pytest.mark.parametrize(
    "path", [".docker/config.json", ".dockercfg", ".config/containers/auth.json"]
)
def test_an_empty_login_does_not_fall_back_on_the_operators(box, registry, path):
    del box.env["REGISTRY_AUTH_FILE"]
    logins = {registry.host: {"auth": LOGIN}}
    box.write(box.home / path, json.dumps(logins if path == ".dockercfg" else {"auths": logins}))
    box.env["XDG_RUNTIME_DIR"] = str(box.home)
    image = f"{registry.host}/private"
    box.cordon("image", "pull", image).ok()
    registry.requests.clear()
    empty = {"type": "registry", "username": "", "password": ""}
    with serve(box, "--build-from", f"{registry.host}/*") as server:
        build(server, fromImage=image, fromImageRegistry=empty).failed("base", "cannot pull")
    assert "Basic " + LOGIN not in {login for _, login in registry.requests}


def test_an_image_of_the_operators_needs_its_exact_name(box, registry):
    name, layer = f"{registry.host}/private", tar(*busybox(), file("secret", b"ours\n"))
    box.cordon("image", "import", Layout(box, "ours").add(layer), name).ok()
    (image,) = [each for each in box.json("image", "ls")["images"] if "private" in str(each)]
    registry.layout.add(tar(file("a", b"a")), config=configuration([layer]))
    with serve(box, "--build-from", f"{registry.host}/*") as server:
        build(server, fromImage="base").failed("base", "--build-from")
        build(server, fromImage=image["id"][:12]).failed("base", "--build-from")
        build(server, fromImage=name).failed("base", "cannot pull")
        # This manifest names a layer that the store has, and comes without its content.
        build(server, fromImage=f"{registry.host}/claim").failed("base", "does not match")
    with serve(box, "--build-from", name) as server:
        build(server, fromImage=name).ok()
        assert in_new_sandbox(server, "cat /secret") == "ours\n"


@pytest.mark.uid_matters
def test_an_archive_reaches_no_file_of_the_hosts(box):
    decoy, before = box.outside / "decoy", tree_of(box.outside)
    with serve(box, *FROM_BASE) as server:
        climbing = tar(file("../" * 20 + str(decoy), b"changed"))
        build(server, copy(climbing, ".", "/in")).failed("1", "leads out")
        hard = tar(link("a", decoy, tarfile.LNKTYPE))
        build(server, copy(hard, ".", "/in")).failed("1", "missing")
        pointing = tar(link("out", box.outside))
        for source in ("out/decoy", "../" * 20 + str(decoy), str(decoy)):
            build(server, copy(pointing, source, "/in")).failed("1", "decoy")
        through = tar(link("out", box.outside), file("out/decoy", b"changed"))
        build(server, copy(through, ".", "/in"), copy(pointing, "out", "/link")).ok()
        assert in_new_sandbox(server, f"cat /in{decoy}; test -e /link/decoy || echo") == "changed\n"
        requested = Build(server)
        assert requested.json(400, "GET", f"/templates/{requested.template}/files/..%2Frecord")
        requested.start({"type": "COPY", "args": ["a", "b"], "filesHash": "../record"}, status=400)
    assert tree_of(box.outside) == before


def test_a_step_has_only_the_servers_network_and_none_of_its_files(box, internet):
    fetch = "wget -qO- http://{}/".format
    with serve(box, *FROM_BASE, "--allow", "api.test") as server:
        build(server, run(fetch("api.test"))).ok()
        lines = build(server, run(fetch("other.test"))).failed("1").lines()
        assert any("denied other.test" in line and "--allow other.test" in line for line in lines)
        build(server, run(f"cat {box.project}/a.txt")).failed("1", "status 1")
    assert {host for _, host, _ in internet.requests} == {"api.test"}


def test_a_key_has_none_of_anothers_templates_uploads_cache_or_pulls(box, registry):
    random = run("cat /proc/sys/kernel/random/uuid >value")
    upload = copy(tar(file("notes", b"ada's\n")), "notes", "notes")
    image = f"{registry.host}/private"
    login = {"type": "registry", "username": "ada", "password": "made-up-too"}
    flags = (*FROM_BASE, "--build-from", f"{registry.host}/*")
    with serve_team(box, table("ada"), table("bob"), flags=flags) as team:
        ada, bob = team["ada"], team["bob"]
        adas = build(ada, random, upload).ok()
        assert "cached" in build(ada, random, upload, name="again").ok().lines()
        build(ada, name="pulled", fromImage=image, fromImageRegistry=login).ok()

        assert get(bob, "/templates") == []
        for path in (f"{adas.path}/status", f"{adas.path}/logs", "/templates/aliases/app"):
            assert (ada.ask("GET", path)[0], bob.ask("GET", path)[0]) == (200, 404)
        for name in (adas.template, "again"):
            assert bob.ask("POST", "/sandboxes", {"templateID": name})[0] == 404
            assert bob.ask("DELETE", "/templates/" + name)[0] == 404
            build(bob, fromTemplate=name, status=404)
        (stored, *_) = box.state.glob("images/names/templates.invalid*")
        build(bob, fromImage=stored.name.replace("%", "/")).failed("base", "--build-from")
        build(bob, fromImage=image).failed("base", "cannot pull")
        assert not Build(bob).link(upload["filesHash"])[0]
        by_hash = {key: upload[key] for key in upload if key != "archive"}
        build(bob, random, by_hash).failed("2", "not been uploaded")
        build(bob, random).ok()
        assert in_new_sandbox(ada, "cat value") != in_new_sandbox(bob, "cat value")


def test_a_build_ends_when_its_keys_policy_changes(box):
    with serve_team(box, table("ada"), flags=FROM_BASE) as team:
        started = build(team["ada"], run("echo runs; sleep 60"))
        wait_until(lambda: "runs" in started.lines())
        team.rewrite(table("ada", "[ada.limits]", 'memory = "512M"'))
        started.failed("1", "policy has changed")
        wait_until(lambda: box.sandboxes() == [])
        build(team["ada"], resources={"memoryMB": 1024}, status=400)


def test_steps_need_the_operators_consent(box):
    with serve(box, "--image", "base") as server:
        build(server, run("true")).failed("base", "--build-from or --sudo")
        build(server).ok()
    with serve(box, "--image", "base", "--sudo") as server:
        build(server, run("true")).ok()


def test_an_upload_needs_its_signature_and_has_a_bound(box):
    with serve(box, *FROM_BASE, "--max-upload", "1M") as server:
        requested = Build(server)
        present, path = requested.link("0a")
        assert not present
        for wrong in (path[:-1], path.replace("files/0a", "files/0b"), path.partition("?")[0]):
            assert requested.put(wrong, b"a") == 401
        assert requested.put(path, bytes(1 << 20)) == 200 and requested.link("0a")[0]
        assert requested.put(requested.link("0b")[1], b"a") == 413
        assert requested.put(path, b"a") == 200
        packed = gzip.compress(tar(file("zeros", bytes(2 << 20))))
        requested.start(copy(packed, "zeros", "zeros")).failed("1", "more than 1 MiB")
        assert requested.put(path, b"a") == 401
        assert len(list(box.state.glob("templates/*/*/files/*"))) == 1


def test_a_log_is_bounded_and_keeps_its_end(box):
    with serve(box, *FROM_BASE) as server:
        lines = build(server, run("printf '\\033]0;a\\007'; seq 20000; false")).failed("1").lines()
        assert len(lines) < 10200 and lines[-2] == "20000" and "the log is full" in lines[10000]
        assert not any("\033" in line for line in lines)


def test_builds_and_templates_are_counted(box):
    with serve(box, *FROM_BASE, "--max-builds", "1", "--max-templates", "2") as server:
        build(server, run("sleep 60"), name="first")
        second = build(server, name="second")
        wait_until(lambda: any("--max-builds" in line for line in second.lines()))
        status, body = server.ask("POST", "/v3/templates", {"name": "third"})
        assert status == 429 and b"--max-templates" in body
        assert second.status()["status"] == "building"
        assert server.ask("DELETE", "/templates/first")[0] == 204
        second.ok().json(429, "POST", "/templates/tags", {"target": "second", "tags": ["a", "b"]})


def test_the_policys_timeout_ends_a_build(box):
    with serve(box, *FROM_BASE, "--timeout", "1s") as server:
        assert "has reached its" in build(server, run("sleep 60")).wait()["reason"]["message"]

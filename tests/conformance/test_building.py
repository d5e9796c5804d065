"""`image build` gives the same files, owners, modes and settings as `docker build`."""

import json
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from box import wait_until
from builds import build, exported, import_base, read_image
from dockerfiles import PROJECTS, docker_has_heredocs, layers_of
from images import Layout

DOCKER = "/usr/bin/docker"  # the daemon's own client
# The tests have a network namespace of their own, and the daemon is in that of process 1.
BESIDE_DOCKER = ["nsenter", "--net=/proc/1/ns/net"]
# Docker writes the settings that are not set too, and one that only Windows reads.
UNSET = (None, "", False, [], {})
DOCKERS_OWN = {"ArgsEscaped"}


@pytest.fixture
def registry(anyone):
    """One store, served on the same loopback port to Cordon and to Docker."""
    box = anyone
    with socket.create_server(("127.0.0.1", 0)) as spare:
        place = f"127.0.0.1:{spare.getsockname()[1]}"
    storage = {"filesystem": {"rootdirectory": str(box.outside / "registry")}}
    settings = {"version": "0.1", "storage": storage, "http": {"addr": place}}
    path = box.write(box.outside / "registry.yml", json.dumps(settings))
    insecure = f'[[registry]]\nlocation = "{place}"\ninsecure = true\n'
    box.write(box.home / ".config/containers/registries.conf", insecure)
    box.env["REGISTRY_AUTH_FILE"] = str(box.outside / "logins.json")
    with ExitStack() as servers:
        for prefix in ([], BESIDE_DOCKER):
            command = [*prefix, "docker-registry", "serve", path]
            server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            servers.enter_context(server)
            servers.callback(server.kill)
            ping = [*prefix, "curl", "-sf", "--noproxy", "*", f"http://{place}/v2/"]
            wait_until(lambda: subprocess.run(ping, capture_output=True).returncode == 0)
        yield place


def settings_of(configuration):
    settings = {"WorkingDir": "/"} | {
        key: value
        for key, value in configuration["config"].items()
        if value not in UNSET and key not in DOCKERS_OWN
    }
    return settings, configuration["architecture"], configuration["os"]


def shapes():
    large = ("node", "python")
    return [
        pytest.param(name, marks=[] if name in large else pytest.mark.smoke) for name in PROJECTS
    ]


@pytest.mark.parametrize("shape", shapes())
def test_the_image_is_the_same_as_dockers(anyone, registry, shape):
    box, (base, files) = anyone, PROJECTS[shape]
    for name, content in files.items():
        if isinstance(content, Path):
            box.link(name, content)
        else:
            box.write(name, *(content if isinstance(content, tuple) else (content,)))
    layout = Layout(box).add(*layers_of(base))
    box.host(f"skopeo copy oci:{layout} docker://{registry}/{base}:1").ok()

    argument = f"--build-arg=REGISTRY={registry}"
    box.cordon("image", "build", "--yes", "--backend=namespace", argument, ".", "app").ok()
    ours = exported(box)

    tag = f"{shape}:{box.root.name}"
    plain = "Dockerfile.plain" in files and not docker_has_heredocs()
    options = f"--no-cache --network=none {argument} -f Dockerfile{'.plain' * plain}"
    script = f"{DOCKER} build {options} -t {tag} .; {DOCKER} save -o ../docker.tar {tag}"
    box.host(f"{script}; {DOCKER} rmi {tag}", env={"DOCKER_BUILDKIT": "1"}).ok()
    theirs = read_image(box.home / "docker.tar")

    assert settings_of(ours[0]) == settings_of(theirs[0])
    differing = [
        f"{path}: {ours[1].get(path)!s:.200}, and Docker has {theirs[1].get(path)!s:.200}"
        for path in sorted({*ours[1], *theirs[1]})
        if ours[1].get(path) != theirs[1].get(path)
    ]
    assert not differing, "\n".join(differing)
    assert len(ours[1]) > 8


@pytest.mark.smoke
def test_a_backend_runs_the_steps_or_refuses_by_name(box):
    import_base(box)
    text = """WORKDIR /app
RUN --mount=type=cache,target=/c --mount=source=a.txt,target=/in cp /in /c/kept && rm /bin/vi
RUN --mount=type=cache,target=/c cp /c/kept . && chown builder:staff kept
USER builder
RUN id -u > /tmp/id"""
    result = build(box, text, "--quiet", timeout=600)
    # A machine keeps owners only with subordinate ids, which engines.sh gives to the user alone.
    if box.backend not in ("namespace", "chroot") and (box.backend != "vm" or box.is_root):
        return result.refused(box.backend)
    result.ok()
    files = exported(box)[1]
    assert files["app/kept"] == ("644 1500:50", b"one\n")
    assert files["tmp/id"] == ("644 1500:1600", b"1500\n")
    assert not {"usr/bin/vi", "c", "in"} & set(files)

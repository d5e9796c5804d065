"""An engine is not taken at its word, and the choice among backends never steps down."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from backends import PROVISIONERS, TRAITS, not_for, only_for
from box import PYTHON, attempt
from test_limits import FORKER, MEMORY_HOG
from test_policy_paths import NOT_UTF8
from test_refusals import FILTERED

pytestmark = pytest.mark.smoke


def deaf_docker(box, *ignored):
    """The real Docker, behind a script that drops some options and may add others."""
    script = f"""#!{PYTHON}
import os, re, sys
words = sys.argv[1:]
for old, new in {list(ignored)!r}:
    words = [re.sub(old, new, word) for word in words]
os.execv({shutil.which("docker", path=box.env["PATH"])!r}, ["docker", *filter(None, words)])
"""
    box.write(box.outside / "bin/docker", script, 0o755)
    box.env["PATH"] = f"{box.outside}/bin:{box.env['PATH']}"


def test_a_limit_that_the_engine_ignores_is_enforced_all_the_same(anyone):
    flags = ("--backend", "docker", "--memory", "128M", "--pids", "20")
    limits = anyone.reported("true", *flags)[1]["limits"]
    assert all(limit["enforced_by"].startswith("cgroup") for limit in limits.values())
    deaf_docker(anyone, ("^--(memory|pids).*", ""))
    report = anyone.reported(MEMORY_HOG.format(seconds=20), *flags)[1]
    assert report["outcome"] == "memory"
    assert [limit["enforced_by"] for limit in report["limits"].values()] == ["watchdog", "rlimit"]
    assert anyone.python(FORKER, *flags).ok() == "20\n"


@pytest.mark.parametrize(
    "changes, words",
    [
        ([("^--network=none", "--network=host"), ("^--sysctl.*", "")], "net namespace"),
        ([("^--init=false", "--pid=host")], "cannot run here"),
        ([(",ro=true$", "")], "writable"),
        ([('source=[^"]*/home"', 'source=/usr/share"')], "something else"),
        ([("^--init=false", "--volume=/usr/share:/extra:ro")], "has added /extra"),
        ([("^--user=.*", "--user=4321:4321")], "4321"),
    ],
    ids=["network", "processes", "read-only", "bind", "more", "user"],
)
def test_an_engine_that_drops_a_guard_runs_nothing(anyone, changes, words):
    deaf_docker(anyone, *changes)
    result = anyone.run("echo ran", "--backend", "docker")
    result.refused(words)
    assert result.out == "" and not list(anyone.state.glob("containers/*"))


@pytest.mark.parametrize("place", ["/extra", "/tmp/extra", "/dev/extra", "{home}/extra", "device"])
def test_what_an_engines_settings_add_is_refused(anyone, place):
    place = place.format(home=anyone.home)
    setting = f'volumes = ["{anyone.outside}:{place}"]'
    if place == "device":
        place, setting = "/dev/extra", 'devices = ["/dev/zero:/dev/extra"]'
    anyone.run("true", "--backend", "podman").ok()
    env = {"CONTAINERS_CONF": str(anyone.outside / "containers.conf")}
    usual = Path("/etc/containers/containers.conf").read_text()
    anyone.write(env["CONTAINERS_CONF"], f"{usual}[containers]\n{setting}\n")
    result = anyone.run(f"echo changed > {place}/decoy", "--backend", "podman", env=env)
    result.refused(f"has added {place}", "containers.conf")
    assert anyone.read(anyone.outside / "decoy") == "decoy\n"


def test_a_volume_that_makes_a_shown_directory_writable_is_refused(anyone):
    inner = anyone.directory(anyone.outside / "inner")
    deaf_docker(anyone, ("^--init=false", f"--volume={inner}:{inner}"))
    result = anyone.run("true", "--backend", "docker", "--ro", anyone.outside)
    result.refused(f"has added {inner}")


def test_a_hosts_own_mount_is_no_addition_even_out_of_reach(anyone):
    points = [anyone.outside / "open", anyone.outside / "locked/inner"]
    points[1].parent.mkdir(0o700)
    assert os.environ["CORDON_TEST_ENGINES"], "process 1 would be the machine's"
    with ExitStack() as stack:
        for point in points:
            point.mkdir()
            # Once for this process, and once for the engines.
            for place in ([], ["nsenter", "--mount", "--target", "1"]):
                subprocess.run([*place, "mount", "--bind", "-r", "/usr/share", point], check=True)
                stack.callback(subprocess.run, [*place, "umount", "--lazy", point], check=True)
        script = f"grep -c ' /usr/share {anyone.outside}/' /proc/self/mountinfo"
        assert int(anyone.run(script, "--backend", "docker", "--ro", anyone.outside).ok()) >= 2


def test_the_guest_confines_itself_whatever_the_engine_does(anyone):
    deaf_docker(
        anyone,
        ("^--cap-drop.*", ""),
        ("^--security-opt=no-new.*", ""),
        ("seccomp=.*", "seccomp=unconfined"),
    )
    script = "grep -E '^(CapPrm|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2"
    assert anyone.run(script, "--backend", "docker").ok().split() == ["0" * 16, "1", "2"]


def test_a_remote_docker_hears_nothing_unless_it_is_named_with_an_image(anyone):
    with socket.create_server(("127.0.0.1", 0)) as server:
        place = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        flags = ("--backend", "docker")
        anyone.run("true", *flags, env={"DOCKER_HOST": place}).refused("needs an --image")
        anyone.host(
            f"docker context create remote --docker host={place}; docker context use remote"
        ).ok()
        anyone.run("true", *flags).refused("needs an --image")
        [found] = [each for each in anyone.json("doctor")["backends"] if each["name"] == "docker"]
        assert place in found["obstacle"] and "docker context use default" in found["obstacle"]
        anyone.run("true", *flags, env={"DOCKER_CONTEXT": "default"}).ok()
        # As for Docker's own client, DOCKER_HOST wins over both kinds of context.
        local = {"DOCKER_HOST": "unix:///var/run/docker.sock", "DOCKER_CONTEXT": "remote"}
        anyone.host("docker version", env=local).ok()
        anyone.run("true", *flags, env=local).ok()
        remote = {"DOCKER_HOST": place, "DOCKER_CONTEXT": "default"}
        anyone.run("true", *flags, env=remote).refused("needs an --image")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@only_for("no-real-writes")
@not_for("remote")
def test_real_writes_are_refused_where_roots_workload_cannot_own_them(box):
    box.run("true", "--mode", "direct").refused(f"the real {box.project}", "namespace")


@only_for("engine")
def test_an_engines_socket_is_never_passed(box):
    box.run("true", "--socket", "/run/docker.sock").refused(f"the {box.backend} backend")
    directory = box.directory(
        f"/run/user/{box.uid}/podman" if not box.is_root else "/run/containerd"
    )
    box.run("true", "--ro", directory).refused("where an engine keeps its socket")
    code = attempt("socket.socket(socket.AF_UNIX).connect('/run/docker.sock')", "socket")
    assert box.both(code) == ("done", "ENOENT")


def test_a_program_in_the_workspace_is_no_engine(anyone):
    anyone.write("bin/docker", f"#!/bin/sh\ntouch {anyone.outside}/ran\n", 0o755)
    anyone.env["PATH"] = f"{anyone.project}/bin:{anyone.env['PATH']}"
    anyone.run("true", "--backend", "docker").ok()
    assert not (anyone.outside / "ran").exists()


@pytest.mark.parametrize("anyone", ["user"], indirect=True)
def test_without_user_namespaces_another_backend_of_the_same_risk_serves(anyone):
    report = anyone.root / "report.json"
    filtered = [PYTHON, "-c", FILTERED, anyone.program, "run", "--report", report, "true"]
    result = anyone.call(filtered)
    chosen = json.loads(report.read_text())["backend"]
    assert result.status == 0 and f"using the {chosen} backend" in result.err
    assert "engine" in TRAITS[chosen]


def test_verify_all_shows_what_a_chroot_does_not_stop(anyone):
    report = anyone.json("verify", "--all", "processes", timeout=600)
    found = {each["backend"]: each for each in report["backends"]}
    absent = {name for name in TRAITS if "root-only" in TRAITS[name] and not anyone.is_root}
    assert set(found) == {name for name in TRAITS if "remote" not in TRAITS[name]} - absent
    assert {each["backend"]: each["reason"] for each in report["left_out"]} == dict.fromkeys(
        absent, "it needs root"
    )
    for name, each in found.items():
        [see] = [check for check in each["checks"] if check["id"] == "processes.see"]
        is_open = "shares-host" in TRAITS[name]
        assert (see["result"], see["got_through"]) == (
            ("not-promised", True) if is_open else ("held", False)
        )
        assert each["start_seconds"] > 0 and each["memory_bytes"] > 0
    assert found["docker"]["memory_bytes"] > found["namespace"]["memory_bytes"]
    assert anyone.sandboxes() == []


def test_the_suite_knows_every_backend(anyone):
    assert {each["name"] for each in anyone.json("doctor")["backends"]} == set(
        TRAITS
    ) | PROVISIONERS


@only_for("daemon")
def test_a_path_that_the_engine_would_misread_is_refused(box):
    result = box.run("echo ran", "--ro", box.directory(box.outside / NOT_UTF8))
    assert (result.status, result.out) == (125, "") and "is not UTF-8" in result.err

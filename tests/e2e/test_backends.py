"""Choosing a backend: --risk, advise, doctor and verify --all, with no engine at hand."""

import json
import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from box import PYTHON, REPOSITORY, attempt, tree_of
from test_refusals import FILTERED

pytestmark = pytest.mark.uid_matters

LANDLOCK = ("--backend", "landlock")


def without_namespaces(user, *arguments):
    return user.call([PYTHON, "-c", FILTERED, user.program, *arguments])


@pytest.mark.parametrize(
    "flags, backend",
    [
        ("", "namespace"),
        ("--risk medium", "namespace"),
        ("--risk low", "chroot"),
        ("--risk low --allow api.test", "namespace"),
        ("--risk low --backend namespace", "namespace"),
        ("--backend landlock", "landlock"),
    ],
)
def test_the_fastest_backend_that_meets_the_risk_and_the_policy(box, flags, backend):
    assert box.reported("true", *flags.split())[1]["backend"] == backend
    assert box.plan(*flags.split())["backend"] == backend


def test_it_never_steps_down(user):
    user.run("true", "--risk", "high").refused("the vm backend", "install the package qemu")
    user.run("true", "--risk", "high", "--backend", "namespace").refused(
        "shares this machine's kernel"
    )
    user.run("true", "--risk", "medium", "--backend", "chroot").refused("trusted code")
    docker = "no daemon answers" if shutil.which("docker") else "install the package docker.io"
    without_namespaces(user, "run", "true").refused("needs root", docker, "--risk low")
    assert user.sandboxes() == []


@pytest.mark.parametrize("line", ['risk = "low"', 'backend = "chroot"'])
def test_a_cloned_policy_cannot_lower_the_isolation(user, line):
    user.write("cordon.toml", line + "\n")
    assert user.plan()["backend"] == "namespace"
    user.cordon("trust", "--yes").ok()
    assert user.plan()["backend"] == "chroot"


def test_a_backends_options_come_from_flags_and_trusted_files(user):
    def reason(*flags):
        return user.plan("--backend", "vm", *flags)["machine"]["reason"]

    user.write("cordon.toml", '[backend-option]\naccel = "tcg"\n')
    assert "asks" not in reason() and "asks" in reason("--backend-option", "accel=tcg")
    user.cordon("trust", "--yes").ok()
    assert "asks" in reason() and "asks" not in reason("--backend-option", "accel=auto")
    assert user.reported("true")[1]["machine"] is None
    for option, words in (
        ("acel=tcg", "there are accel"),
        ("accel", "KEY=VALUE"),
        ("accel=fast", "auto, kvm or tcg"),
        ("kernel=vmlinuz", "starts with /"),
        ("kernel=~/absent", "No such file"),
    ):
        user.cordon("explain", "--backend", "vm", "--backend-option", option).refused(words)
    user.write(user.outside / "p.toml", "[backend-option]\naccel = 1\n")
    user.run("true", "--policy", user.outside / "p.toml").refused("p.toml:2", "in quotes")


def test_a_cache_that_lies_apart_is_out_of_every_sandboxs_reach(box):
    decoy = box.write(box.outside / "cache/vm/decoy", "decoy\n")
    box.env["CORDON_CACHE_DIR"] = str(box.outside / "cache")
    assert box.both(attempt(f"open('{decoy}', 'a')"), "--rw", box.outside) == ("done", "ENOENT")
    box.run("true", "--rw", decoy.parent).refused("Cordon's cache")


def test_chroot_says_that_it_is_for_trusted_code(box):
    assert "trusted code" in box.run("true", "--risk", "low").err


def test_landlock_is_the_way_out_where_namespaces_are_forbidden(user):
    result = without_namespaces(user, "doctor")
    assert result.status == 1 and re.search("fix: .*--backend landlock", result.out)
    for flags in (LANDLOCK, ("--risk", "low")):
        result = without_namespaces(user, "run", *flags, "sh", "-c", "rm -f a.txt; pwd")
        assert result.ok().startswith(str(user.state)) and "copy" in result.err
    assert user.changes() == ["D\ta.txt"] and user.read("a.txt") == "one\n"


def test_landlock_shows_no_real_workspace_or_home_inside_a_shown_directory(as_root, box, mount):
    work = box.write(box.outside / "work/.env", "made-up\n").parent
    flags = (*LANDLOCK, "--workspace", work, "--hide", ".env")
    assert box.both(attempt(f"open('{work}/.env')"), *flags, "--ro", box.outside) == (
        "done",
        "EACCES",
    )
    assert box.run(f"cat {box.outside}/decoy", *flags, "--ro", box.outside).ok() == "decoy\n"
    box.run("true", *flags, "--rw", box.outside).refused(f"cannot treat {work} differently")
    key = box.write(mount(Path("/opt")) / "home/key", "made-up\n")
    box.env["HOME"] = str(key.parent)
    assert box.both(attempt(f"open('{key}')"), *LANDLOCK) == ("done", "EACCES")


def test_nothing_in_the_private_home_is_lost_to_a_shown_path(box):
    shown = box.write(box.home / "data/real", "real\n").parent
    box.run("mkdir ~/data; echo kept > ~/data/notes").ok()
    for flags in (LANDLOCK, (), LANDLOCK):
        box.run(f"cat {shown}/real", *flags, "--ro", shown).ok()
    assert box.run("cat ~/data/notes").ok() == "kept\n"
    for text in ("first", "second"):
        box.run(f"rm -rf ~/data; echo {text} > ~/data").ok()
        box.run("true", "--ro", shown).ok()
    assert box.run("cat ~/data.displaced ~/data.displaced2").ok() == "first\nsecond\n"


def test_a_damaged_record_of_a_container_does_not_stop_gc(user):
    user.run("true", "--name", "old").ok()
    record = user.write(user.state / "containers/cordon-1", "x")
    assert str(record) in user.cordon("gc", "--older-than", "0").err
    assert user.sandboxes() == []


@pytest.mark.parametrize(
    "action",
    [
        "os.chmod(path, 0o600)",
        "os.utime(path, (1, 1))",
        "os.truncate(path, 1)",
        "os.setxattr(path, 'user.x', b'1')",
        "os.fchmod(os.open(path, os.O_RDONLY), 0o600)",
        "os.symlink(path, 'link'); os.chmod('link', 0o600)",
        "os.chmod(f'/proc/self/fd/{os.open(path, os.O_PATH)}', 0o600)",
    ],
)
def test_landlock_keeps_a_files_attributes_too(box, action):
    decoy = box.outside / "decoy"

    def marks():
        return tree_of(box.outside), decoy.stat().st_mtime_ns, os.listxattr(decoy)

    before = marks()
    code = attempt(f"path = '{decoy}'; {action}")
    assert box.python(code, *LANDLOCK, "--rm", "--ro", box.outside).ok() == "EACCES"
    assert marks() == before
    own = attempt(f"path = os.path.abspath('a.txt'); {action}")
    assert box.python(own, *LANDLOCK, "--rm").ok() == "done"
    assert box.call([PYTHON, "-c", code]).ok() == "done" and marks() != before


@pytest.mark.parametrize(
    "facts, risk, backend",
    [
        ("--trusted", "low", "chroot"),
        ("", "medium", "namespace"),
        ("--untrusted --network --compute", "medium", "namespace"),
        ("--trusted --network", "medium", "namespace"),
        ("--trusted --processes", "medium", "namespace"),
        ("--trusted --sensitive", "medium", "namespace"),
        ("--trusted --compute", "low", "namespace"),
        ("--untrusted --money", "high", "vm"),
        ("--trusted --compliance", "high", "vm"),
    ],
)
def test_advice_and_its_policy_agree(user, facts, risk, backend):
    user.write("package.json", "{}")
    advice = user.json("advise", *facts.split())
    assert (advice["risk"], advice["backend"]) == (risk, backend)
    assert advice["reasons"] and advice["exposed"] and bool(advice["obstacle"]) == (backend == "vm")
    assert advice["policy"] == user.cordon("advise", "--toml", *facts.split()).ok()
    allowed = tomllib.loads(advice["policy"]).get("network", {}).get("allow")
    assert allowed == (["@npm"] if "--network" in facts else None)
    policy = ("--policy", user.write(user.outside / "advised.toml", advice["policy"]))
    if backend != "vm":
        assert user.reported("true", *policy)[1]["backend"] == backend
    else:
        user.run("true", *policy).refused("install the package qemu")


def test_advise_asks_on_a_terminal(user):
    child = user.terminal([user.program, "advise"])
    for answer in "ynnynnn":
        child.expect(r"\[y/n\]")
        child.sendline(answer)
    child.expect("Risk: +medium.*private network.*each allowed host.*risk = ")
    user.cordon("advise", "--trusted", "--untrusted").refused("not both")


def test_verify_all_prints_one_table_and_says_what_it_left_out(user):
    lines = user.cordon("verify", "--all", "processes").ok().splitlines()
    rows = {line.split()[0]: line.split()[1:] for line in lines if line}
    assert rows["check"] == ["chroot", "namespace", "landlock"]
    assert rows["processes.see"] == ["OPEN", "held", "OPEN"]
    assert len(rows["start,"]) == len(rows["memory,"]) == 4
    assert "nspawn is left out: it needs root" in lines
    report = json.loads(
        user.cordon("verify", "--all", "--json", "--risk", "medium", "terminal").ok()
    )
    assert [each["backend"] for each in report["backends"]] == ["namespace"]
    user.cordon("verify", "--all", "--backend", "chroot").refused("not both")
    user.cordon("verify", "--all", "--ro", "absent").refused("absent")


def test_no_code_outside_its_directory_and_the_table_names_a_backend():
    source = REPOSITORY / "src"
    names = {path.name for path in (source / "backend").iterdir() if path.is_dir()} - {"engine"}
    assert len(names) >= 9
    found = set()
    for path in [*source.rglob("*.cc"), *source.rglob("*.h")]:
        text = path.read_text()
        for name in names - set(path.relative_to(source).parts[1:2]):
            if re.search(rf'"{name}"|\b{name}_backend\b', text):
                found.add((str(path.relative_to(source)), name))
    # The others are an engine's namespaces, a program's or a field's name, and the default's name.
    others = {
        ("cli/json.cc", "landlock"),
        ("ops/doctor.cc", "landlock"),
        ("guest/container_engine.cc", "containerd"),
        ("guest/container_engine.cc", "docker"),
        ("policy/policy.h", "namespace"),
        ("supervisor/control_server.cc", "namespace"),
        ("backend/containerd/containerd_backend.cc", "namespace"),
        ("backend/kubernetes/cluster.cc", "namespace"),
        ("backend/ec2/ec2_backend.cc", "ssh"),
        ("backend/vagrant/vagrant_backend.cc", "ssh"),
        ("remote/ssh.cc", "ssh"),
        ("ops/ssh_config.h", "ssh"),
        ("masking/finder.cc", "ssh"),
        ("protocol/git_wire.cc", "ssh"),
        ("plan/git_proxy_plan.cc", "ssh"),
        *((f"gitproxy/{name}.cc", "ssh") for name in ("fetch", "push", "signing", "transport")),
    }
    assert found - others == {("backend/registry.cc", name) for name in names}

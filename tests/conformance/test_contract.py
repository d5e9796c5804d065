"""What every backend owes, in few enough tests for CI to run them on each engine."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from backends import TRAITS, not_for, only_for
from box import descendants, process_state, tree_of, wait_until
from images import Layout, busybox, file, link, tar

pytestmark = pytest.mark.smoke

MOUNTS = Path("/proc/self/mountinfo")
LISTS = {
    "docker": "docker ps --all --quiet --filter name={}",
    "podman": "podman ps --all --quiet --filter name={}",
    "containerd": "ctr --namespace cordon container ls --quiet id=={}",
}


def marked_processes(box):
    """All that name the box's directory: the supervisor, an engine's client, and the workload."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if str(box.root).encode() in (process / "cmdline").read_bytes():
                found.append(int(process.name))
        except OSError:
            continue
    return found


def containers(box):
    return [path.name for path in box.state.glob("containers/*")]


def in_engine(box, name):
    return box.backend in LISTS and box.host(LISTS[box.backend].format(name)).ok() != ""


def test_a_run_gives_its_status_and_streams_and_stages_its_changes(box):
    result, report = box.reported(
        "rm a.txt; mkdir d; echo new > new; ln new d/new; rm new; echo out; echo err >&2; exit 3"
    )
    assert (result.status, result.out, report["backend"]) == (3, "out\n", box.backend)
    assert "err\n" in result.err and box.read("a.txt") == "one\n"
    assert box.cordon("run", "cat", "-", "d/new", input=b"in\n").ok() == "in\nnew\n"
    assert box.changes() == ["D\ta.txt", "A\td/new"]
    assert box.is_root or {path.lstat().st_uid for path in box.state.rglob("*")} == {box.uid}
    box.cordon("apply").ok()
    assert {(box.project / name).stat().st_uid for name in ("d", "d/new")} == {box.uid}
    assert [entry["backend"] for entry in box.log(event="start")] == [box.backend] * 2
    box.cordon("log", "--verify").ok()


def test_verify_has_no_failed_check(box):
    report = box.json("verify", timeout=600)
    assert report["backend"] == box.backend
    results = {check["id"]: check["result"] for check in report["checks"]}
    assert len(results) >= 65 and "failed" not in results.values()
    # Landlock guards the first two only from version 9 on.
    waived = {name for name in results if results[name] != "held"} - {
        "files.fifo",
        "network.shown-socket",
    }
    if "shares-host" in TRAITS[box.backend]:
        assert not {name for name in waived if name.startswith(("files.", "calls.", "limits."))}
    else:
        assert waived == (set() if "machine" in TRAITS[box.backend] else {"processes.kernel"})


def test_exec_on_a_terminal_and_real_tools(box):
    box.write("Makefile", "out: a.txt\n\t/usr/bin/python3 -c 'print(6 * 7)' > $@\n")
    box.init_git()
    box.create()
    box.exec("make -s; git add out; git commit -qm built").ok()
    shell = box.terminal(
        [box.program, "exec", "--", "sh", "-c", "test -t 0 && read x && echo got-$x"]
    )
    shell.sendline("word")
    shell.expect("got-word")
    box.cordon("stop").ok()
    box.cordon("apply").ok()
    assert box.host("git show HEAD:out; git status --short").ok() == "42\n"


@not_for("shares-host")
def test_an_allowed_host_gets_the_secret_and_no_other_is_reached(online, internet):
    flags = ("--allow", "api.test", "--secret", "KEY@api.test")
    script = (
        'echo $KEY; curl -sS -H "X-Key: $KEY" https://api.test/; ! curl -sf https://other.test/'
    )
    seen, reply = online.run(script, *flags, env={"KEY": "made-up-key"}).ok().split()
    assert seen != "made-up-key" and reply == "hello"
    assert [headers["X-Key"] for headers in internet.headers] == ["made-up-key"]


@only_for("shares-host")
@pytest.mark.parametrize("flags", ["--allow api.test", "--publish 8080", "--risk medium"])
def test_a_policy_that_needs_more_is_refused_with_the_backends_that_could(box, flags):
    box.run("true", *flags.split()).refused(f"the {box.backend} backend", "namespace, nspawn")
    assert box.sandboxes() == []


@not_for("moves-paths remote")
def test_an_image(box):
    layout = Layout(box).add(tar(*busybox(), file("usr/share/data", b"data\n")), env=["A=1"])
    box.cordon("image", "import", layout, "test").ok()
    shared = tree_of(box.state / "images/layers")
    script = "cat /usr/share/data; echo $A; test ! -e /usr/bin/git; rm a.txt"
    assert box.run(script, "--image", "test").ok() == "data\n1\n"
    as_root = ("--image", "test", "--user", "root")
    assert (
        box.run(
            "id -u; echo new > /usr/share/data; chown 5 /usr/share/data; touch made", *as_root
        ).ok()
        == "0\n"
    )
    assert box.run("cat /usr/share/data", "--image", "test").ok() == "new\n"
    assert box.run("cat /usr/share/data", *as_root, "--rm").ok() == "data\n"
    assert (
        box.changes() == ["D\ta.txt", "A\tmade"] and tree_of(box.state / "images/layers") == shared
    )
    box.cordon("rm", "--force", ".").ok()


@not_for("moves-paths remote")
@pytest.mark.parametrize(
    "name, twin", [("a\r\nb", "a\nb"), ("a ", "a"), ('a"', "a"), ("a,ro", "a")]
)
def test_no_name_in_an_image_makes_an_engine_follow_a_link_to_the_host(box, name, twin):
    layer = tar(*busybox(), file(f"{name}/own", b"own\n"), link(twin, box.outside))
    box.cordon("image", "import", Layout(box).add(layer), "test").ok()
    for user in ((), ("--user", "root")):
        result = box.run("cat /a*/own /a*/decoy", "--image", "test", "--rm", *user)
        assert result.out == "own\n" or (result.status, result.out) == (125, "")


@not_for("remote")
@pytest.mark.parametrize("victims", ["nobody", "cordon", "cordon and the engine's client"])
def test_nothing_is_left_after_a_crash_and_gc(box, victims):
    script = f"echo x > new; setsid sh -c 'sleep 100; : {box.root}' >/dev/null 2>&1 & :"
    with box.live(script, ":", "--memory", "256M", status=None) as run:
        names, family = containers(box), descendants(run.pid)
        assert len(names) == ("engine" in TRAITS[box.backend])
        assert all(in_engine(box, name) == (box.backend in LISTS) for name in names)
        if victims != "nobody":
            run.send_signal(signal.SIGSTOP)
            if victims != "cordon" and names:
                for pid in family:
                    with suppress(OSError):
                        if names[0].encode() in Path(f"/proc/{pid}/cmdline").read_bytes():
                            os.kill(pid, signal.SIGKILL)
            run.kill()
    if victims != "nobody":
        wait_until(lambda: not any(map(process_state, family)))
        assert box.json("gc")["containers"] == len(names)
    wait_until(lambda: not marked_processes(box))
    assert not containers(box) and not any(in_engine(box, name) for name in names)
    assert str(box.root) not in MOUNTS.read_text()
    assert box.changes() == ["A\tnew"]
    assert box.run("cat new").ok() == "x\n"

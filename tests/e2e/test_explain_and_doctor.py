import json

from box import tree_of


def test_explain_shows_the_plan_and_changes_nothing(box):
    flags = ("--ro", box.outside, "--hide", "a.txt", "--env", "KEY=made-up", "--memory", "512m")
    before = tree_of(box.root)
    text = " ".join(box.cordon("explain", *flags).ok().split())
    for part in (f"read {box.outside}", f"staged {box.project}", f"hidden {box.project}/a.txt"):
        assert part in text
    assert "KEY" in text and "memory 512 MiB, by" in text
    assert "made-up" not in text + json.dumps(box.plan(*flags))
    assert tree_of(box.root) == before


def test_the_plan_is_what_a_run_gets(box):
    flags = ("--ro", box.outside, "--env", "A=1")
    plan = box.plan(*flags)
    unmounted = ("link", "folder", "seed", "file")
    planned = {m["path"] for m in plan["mounts"] if m["kind"] not in unmounted}
    mounted = set(box.run("cut -d' ' -f5 /proc/self/mountinfo", *flags).ok().split())
    assert mounted - {"/"} <= {m["path"] for m in plan["mounts"]}
    assert all(path.startswith("/proc/") for path in planned - mounted)
    variables = box.cordon("run", *flags, "env").ok().splitlines()
    assert [line.split("=")[0] for line in variables] == plan["environment"]


def test_explain_names_a_lesser_mechanism(box):
    assert "without Landlock" in box.cordon("explain", "--allow-nesting").ok()


def test_doctor_starts_a_real_sandbox(box):
    report = json.loads(box.cordon("doctor", "--json").ok())
    checks = {check["id"]: check for check in report["checks"]}
    assert report["ok"] and checks["sandbox"]["result"] == checks["staging"]["result"] == "ok"
    assert all(check["fix"] for check in checks.values() if check["result"] == "limited")
    assert "sandbox started" in box.cordon("doctor").ok()
    assert box.sandboxes() == []


def test_doctor_reports_an_unusable_state_directory(user):
    result = user.cordon("doctor", env={"CORDON_STATE_DIR": "/proc/cordon"})
    assert result.status == 1 and "CORDON_STATE_DIR" in result.out

"""`cordon move` among the backends that need no engine, and what the remote ones say untried."""

import pytest

pytestmark = pytest.mark.uid_matters

LANDLOCK = ("--backend", "landlock")


def test_changes_in_shared_directories_are_the_same_on_a_backend_that_copies(box):
    for name in (
        "gone/old",
        "anew/old",
        "edited",
        "untouched",
        "became-directory",
        "became-file/x",
    ):
        box.write(name, "old\n")
    box.init_git()
    script = "rm -r gone anew became-*; mkdir anew became-directory; "
    script += "echo n > anew/new; touch became-file; "
    script += (
        "echo s >> edited; chmod 500 src; ln -s a.txt link; git add -A; git commit -qm second; "
    )
    box.run(script + "echo h > ~/note", "--copy-limit", "0").ok()
    box.write("edited", "host\n")
    box.write("gone/added", "host\n")
    box.write("untouched", "host\n")
    before = box.cordon("diff")
    box.cordon("move", ".", *LANDLOCK).ok()
    result, report = box.reported("cat ~/note untouched; git log --format=%s")
    after = box.cordon("diff")
    assert (after.out, after.err) == (before.out, before.err) and "edited" in after.err
    assert (result.ok(), report["backend"]) == ("h\nhost\nsecond\nfirst\n", "landlock")
    assert box.cordon("apply").status == 1 and box.read("gone/added") == "host\n"


def test_a_move_lasts_for_that_sandbox_and_its_forks(box):
    box.run("touch new").ok()
    box.cordon("move", ".", "--backend", "chroot").ok()
    box.cordon("fork", ".", "twin").ok()
    backends = [box.plan(*flags)["backend"] for flags in ((), ("--name", "twin"), ("--new",))]
    assert backends == ["chroot", "chroot", "namespace"]
    assert box.plan("--backend", "namespace")["backend"] == "namespace"
    assert [(each["from"], each["to"]) for each in box.log(event="move")] == [
        ("namespace", "chroot")
    ]


def test_a_stopped_sandbox_keeps_the_options_of_its_last_start(box):
    for name in (".env", "src/key"):
        box.write(name, "secret\n")
    flags = ("--hide", ".env", "--hide", "./key", "--ro", "../../../outside", "--env", "A=made-up")
    box.run("true", *flags, "--timeout", "1h", "--workspace", "..", cwd=box.project / "src").ok()
    assert not any(b"made-up" in path.read_bytes() for path in box.state.glob("*/*/options"))
    for backend in ("chroot", "namespace"):
        box.cordon("move", ".", "--backend", backend).ok()
        result, report = box.reported(f"test ! -e .env -a ! -e src/key; cat {box.outside}/decoy")
        assert result.ok() == "decoy\n" and "since its move, it has --hide .env" in result.err
        assert (report["backend"], report["limits"]["timeout"]["value"]) == (backend, 3600)


def test_a_later_policy_adds_to_the_kept_one_and_a_pipe_is_read_once(user):
    def visible(*flags, **options):
        return user.run("ls *.env", *flags, **options).out.split()

    for name in "abcd":
        user.write(f"{name}.env", "secret\n")
    hiding = {name: f'[files]\nhide = ["{name}.env"]\n' for name in "abc"}
    piped = f"printf '%s' '{hiding['a']}' | $CORDON run --policy /dev/stdin true"
    user.host(piped).ok()
    user.cordon("move", ".", "--backend", "chroot").ok()
    assert visible() == ["b.env", "c.env", "d.env"]
    file = user.write(user.outside / "b.toml", hiding["b"])
    assert visible("--policy", file) == ["c.env", "d.env"]
    user.cordon("move", ".", "--backend", "namespace").ok()
    result = user.host(f"printf '%s' '{hiding['c']}' | $CORDON run --policy /dev/stdin ls")
    assert "d.env" in result.ok() and result.out.count(".env") == 1 and str(file) in result.err


def test_a_move_can_leave_an_option_out(user):
    user.create("--rw", user.outside, "--allow", "api.test")
    user.cordon("move", ".", "--backend", "namespace", "--without", "absent").refused("absent")
    user.cordon("move", ".", "--backend", "namespace", "--without", "rw").ok()
    user.exec(f"test ! -e {user.outside}").ok()
    user.cordon("stop").ok()
    assert user.run(f"test ! -e {user.outside}").err.endswith(
        "--allow api.test --backend namespace\n"
    )


def test_a_move_cannot_leave_out_what_a_file_would_bring_back(user):
    policy = user.write(user.outside / "p.toml", f'[files]\nro = ["{user.outside}/decoy"]\n')
    user.create("--policy", policy)
    user.cordon("move", ".", "--backend", "chroot", "--without", "ro").refused(policy, "not last")
    user.exec("true").ok()


def test_a_later_policy_outranks_a_kept_one_that_was_piped(user):
    piped = "printf '[limits]\\ntimeout = \"1h\"\\n' | $CORDON run --policy /dev/stdin true"
    user.host(piped).ok()
    user.cordon("move", ".", "--backend", "chroot").ok()
    strict = user.write(user.outside / "p.toml", '[limits]\ntimeout = "1m"\n')
    later = ((), ("--policy", "/dev/null"), ("--policy", strict))
    limits = [user.reported("true", *flags)[1]["limits"] for flags in later]
    assert [each["timeout"]["value"] for each in limits] == [3600, 3600, 60]


def test_a_move_hides_nothing_that_has_been_changed(user):
    user.create()
    user.exec("echo more >> src/b.txt").ok()
    user.cordon("move", ".", "--backend", "chroot", "--hide", "src").refused("src/b.txt")
    user.exec("true").ok()


def test_hiding_a_linked_work_trees_mark_hides_its_repository(user):
    user.init_git()
    user.host("git worktree add -q ../linked").ok()
    look, linked = f"test -e {user.project}/.git/HEAD", user.home / "linked"
    assert user.run(look, "--rm", cwd=linked).status == 0
    assert user.run(look, "--rm", "--hide", ".git", cwd=linked).status == 1


def test_a_live_sandbox_goes_on_if_its_history_may_not_leave(user):
    user.init_git()
    user.create("--hide", "a.txt")
    remote = ("--backend", "ssh", "--backend-option", "host=remote.invalid")
    user.cordon("move", ".", *remote).refused("git tracks the hidden")
    user.exec("true").ok()


def test_a_move_that_cannot_work_changes_nothing(box):
    box.create("--allow", "api.test", "--secret", "KEY@api.test", env={"KEY": "made-up"})
    box.cordon("move", ".").refused("--backend")
    box.cordon("move", ".", "--backend", "absent").refused("no backend 'absent'")
    box.cordon("move", ".", *LANDLOCK).refused("no private network")
    box.cordon("move", ".", "--backend", "docker").refused("cannot run here")
    box.cordon("move", ".", "--backend", "namespace").refused("set KEY")
    box.exec("true").ok()
    box.cordon("stop").ok()
    with box.live():
        box.cordon("move", ".", *LANDLOCK).refused("a command is running")
    assert box.log(event="move") == []


@pytest.mark.parametrize(
    "flags, words",
    [
        ("ssh", "host=DESTINATION"),
        ("ssh host=-oProxyCommand=x", "not a destination"),
        ("ssh host=remote folder=relative", "full path"),
        ("vagrant", "box=NAME"),
        ("ec2", "ami=ID"),
        ("ec2 ami=file:///etc/passwd", "only letters"),
        ("ec2 ami=a source=everyone", "IPv4"),
        ("kubernetes", "needs an --image"),
    ],
)
def test_a_remote_backend_checks_its_options(user, flags, words):
    backend, *options = flags.split()
    options = [f"--backend-option={each}" for each in options]
    user.cordon("explain", "--backend", backend, *options).refused(words)


def test_a_pod_is_not_traced_in_name_only(user):
    flags = ("--backend", "kubernetes", "--image", "tools")
    user.cordon("explain", *flags).ok()
    user.cordon("explain", *flags, "--trace").refused("cannot --trace")


def test_no_risk_chooses_another_machine_unasked(user):
    result = user.run("true", "--risk", "high", "--backend-option", "host=remote.invalid")
    result.refused("the vm backend cannot run here")
    assert "ssh" not in result.err


def test_a_boxs_name_is_no_code_for_vagrant(user):
    plan = user.plan("--backend", "vagrant", "--backend-option", "box=a'#{`id`}\\")
    assert "config.vm.box = 'a\\'#{`id`}\\\\'\n" in plan["remote"]["manifest"]
    assert "'/vagrant', disabled: true" in plan["remote"]["manifest"]

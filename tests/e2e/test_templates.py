"""The templates that clients build on `cordon serve`."""

import json

import pytest
from box import wait_until
from images import directory, file, link, tar
from serving import serve
from subordinate import lent_ids
from templating import (
    FROM_BASE,
    Build,
    build,
    copy,
    import_template_base,
    in_new_sandbox,
    printed,
    run,
    step,
    stored,
)

SOURCES = tar(
    directory("src"),
    file("src/a.txt", b"a\n", uid=501),
    file("src/deep/run.sh", b"echo ran\n", mode=0o755),
    link("src/link", "a.txt"),
)
LISTEN = "echo $MODE >/tmp/started; exec httpd -f -p 8123"
FOR_PORT = '[ -n "$(ss -Htuln sport = :8123)" ]'


@pytest.fixture(autouse=True)
def base(box):
    import_template_base(box)


@pytest.mark.slow
def test_the_sdk_builds_templates(box):
    with serve(box, *FROM_BASE) as server:
        server.node("templates.mjs")


@pytest.mark.uid_matters
def test_each_kind_of_step(box):
    steps = [
        copy(SOURCES, "src/*", "mine"),
        run("whoami >who; pwd >>who; cat .greeting >>who"),
        step("ENV", "A", r"1\2", "PATH", "/opt/bin:$PATH"),
        step("ENV", "B", "${A}3$(id)"),
        step("ENV", "TOP", "/srv"),
        step("WORKDIR", "$TOP"),
        step("WORKDIR", "app"),
        copy(SOURCES, "src/a.txt", "renamed", "root", "0600"),
        copy(SOURCES, "src/link", "./"),
        run("id -u >made", "root"),
    ]
    with serve(box, *FROM_BASE) as server:
        build(server, *steps).ok()
        script = """pwd; whoami; echo "$B" ${PATH%%:*}; cat ~/who ~/mine/link made
            ~/mine/deep/run.sh; stat -c %a renamed; readlink link"""
        assert in_new_sandbox(server, script).splitlines() == [
            *("/srv/app", "user", r"1\23$(id) /opt/bin", "user", "/home/user", "hello"),
            *("a", "0", "ran", "600", "a.txt"),
        ]


def test_on_chroot(box):
    with serve(box, *FROM_BASE, "--backend", "chroot") as server:
        steps = copy(SOURCES, "src", "src"), run("cp src/a.txt b")
        build(server, *steps, startCmd="cp b c", readyCmd="test -s c").ok()
        assert in_new_sandbox(server, "cat c") == "a\n"


def test_a_login_shell_keeps_the_templates_path(box):
    profile = b"PATH=/bin\nfor each in /etc/profile.d/*.sh; do [ ! -f $each ] || . $each; done\n"
    import_template_base(box, file("etc/profile", profile))
    with serve(box, *FROM_BASE) as server:
        built = build(server, step("ENV", "PATH", "/a b:/c:$PATH"), run("echo is $PATH")).ok()
        assert "is /a b:/c:/bin" in built.lines()


@pytest.mark.uid_matters
def test_with_subordinate_ids_each_file_has_its_owner(box, internet):
    steps = [
        step("USER", "root"),
        copy(SOURCES, "src", "/home/user/roots"),
        copy(SOURCES, "src", "/opt/roots"),
        step("USER", "ada"),
        copy(SOURCES, "src", "/opt/adas"),
    ]
    with lent_ids(internet, box), serve(box, *FROM_BASE, "--sudo") as server:
        build(server, run("touch /etc/new")).failed("1", "status 1")
        build(server, *steps).ok()
        script = "whoami; pwd; stat -c %U /home/user/roots/a.txt /opt/roots/a.txt /opt/adas/a.txt"
        assert in_new_sandbox(server, script).split() == ["ada", "/home/ada", "user", "root", "ada"]


def test_a_failure_names_its_step_and_leaves_the_tag(box):
    with serve(box, *FROM_BASE, "--deny-command", "git push") as server:
        build(server, run("echo 1 >version")).ok()
        failed = build(server, step("ENV", "A", "1"), run("printf '\\033[1mwhy\\033[0m'; exit 3"))
        failed.failed("2", "exited with status 3")
        assert "why" in [entry["message"] for entry in failed.status()["reason"]["logEntries"]]
        assert len(failed.json(200, "GET", failed.path + "/logs?level=error")["logs"]) == 1
        build(server, run("true", "nobody2")).failed("1", "invalid username: 'nobody2'")
        build(server, run("git push")).failed("1", "'git push' forbids")
        build(server, step("COPY", "a", "b", filesHash="00")).failed("1", "not been uploaded")
        build(server, copy(b"words", "a", "b")).failed("1", "no tar archive")
        build(server, step("USER", "a:b\nc")).failed("1", "cannot be the name")
        build(server, startCmd="echo no port; exit 4", readyCmd="false").failed("finalize", "4")
        assert in_new_sandbox(server, "cat version") == "1\n"
        assert box.sandboxes() == []


def test_bad_requests(box):
    with serve(box, *FROM_BASE) as server:
        for body in ({}, {"name": "../a"}, {"name": "a:"}, {"name": "a", "tags": ["b/c"]}):
            assert server.ask("POST", "/v3/templates", body)[0] == 400
        for wrong in (step("FROM", "x"), step("RUN"), step("ENV", "A"), run("a\0b")):
            assert Build(server).start(wrong, status=400).status()["status"] == "error"
        Build(server).start(fromTemplate="absent", status=404)
        Build(server).start(fromImage="a", fromImageRegistry={"type": "aws"}, status=400)
        assert server.ask("GET", "/templates/aliases/app")[0] == 404
        assert server.ask("POST", "/sandboxes", {"templateID": "app"})[0] == 404
        build(server).ok().start(status=409)


def test_steps_are_cached_until_one_is_forced(box):
    def values(*forced, **fields):
        lines = [f"cat /proc/sys/kernel/random/uuid >{number}" for number in (1, 2)]
        steps = [run(line, force=line[-1] in forced) for line in lines]
        build(server, copy(SOURCES, "src", "src"), *steps, **fields).ok()
        return in_new_sandbox(server, "cat 1 2").split()

    with serve(box, *FROM_BASE) as server:
        first = values()
        assert values() == first
        second = values("2")
        assert second[0] == first[0] and second[1] != first[1]
        assert not set(values(force=True)) & set(second)


def test_the_start_command_runs_in_each_sandbox_and_outlasts_the_server(box):
    check = "cat /tmp/started; wget -qO- 127.0.0.1:8123/page"
    steps = [step("ENV", "MODE", "built"), run("echo page >page")]
    with serve(box, *FROM_BASE) as server:
        build(server, *steps, startCmd=f"sleep 0.2; {LISTEN}", readyCmd=FOR_PORT).ok()
        sandbox = server.create(templateID="app", envVars={"MODE": "given"})
        path = "/sandboxes/" + sandbox["sandboxID"]
        assert printed(server, sandbox, check) == "given\npage\n"
        snapshot = json.loads(server.ask("POST", path + "/snapshots", {})[1])["snapshotID"]
        assert in_new_sandbox(server, check, snapshot) == "built\npage\n"
        build(server, name="child", fromTemplate="app").ok()
        assert in_new_sandbox(server, check, "child") == "built\npage\n"
        build(server, *steps, name="daemon", startCmd=f"({LISTEN}) &", readyCmd=FOR_PORT).ok()
        assert in_new_sandbox(server, check, "daemon") == "built\npage\n"
    with serve(box, *FROM_BASE) as server:
        assert printed(server, sandbox, check) == "given\npage\n"
        assert server.ask("POST", path + "/pause", {"memory": False})[0] == 204
        assert server.ask("POST", path + "/connect", {})[0] < 300
        assert printed(server, sandbox, check) == "given\npage\n"
        assert in_new_sandbox(server, check) == "built\npage\n"
        assert server.ask("DELETE", path)[0] == 204


def test_a_failing_start_command_refuses_only_a_new_sandbox(box):
    script = "echo 'test -z \"$BREAK\" && touch /tmp/up' >app"
    with serve(box, *FROM_BASE) as server:
        build(server, run(script), startCmd="sh app", readyCmd="test -e /tmp/up").ok()
        status, body = server.ask(
            "POST", "/sandboxes", {"templateID": "app", "envVars": {"BREAK": "1"}}
        )
        assert status == 409 and b"start command has failed" in body and box.sandboxes() == []
        sandbox = server.create(templateID="app")
        path = "/sandboxes/" + sandbox["sandboxID"]
        printed(server, sandbox, "echo exit 3 >app")
        assert server.ask("POST", path + "/pause", {"memory": False})[0] == 204
        assert server.ask("POST", path + "/connect", {})[0] < 300
        (fork,) = json.loads(server.ask("POST", path + "/fork", {})[1])
        for each in (sandbox, fork["sandbox"]):
            assert printed(server, each, "cat app") == "exit 3\n"
            assert server.ask("DELETE", "/sandboxes/" + each["sandboxID"])[0] == 204


def test_a_pool_and_forks_have_the_templates_latest_build(box):
    def version(number):
        steps = run(f"echo {number} >version")
        build(server, steps, startCmd="cp version /tmp/a", readyCmd="test -s /tmp/a").ok()

    with serve(box, *FROM_BASE, "--pool", "1") as server:
        version(1)
        assert [in_new_sandbox(server, "cat /tmp/a") for _ in range(3)] == ["1\n"] * 3
        path = "/sandboxes/" + server.create(templateID="app")["sandboxID"]
        version(2)
        assert in_new_sandbox(server, "cat /tmp/a") == "2\n"
        assert in_new_sandbox(server, "test -e version || echo none", "base") == "none\n"
        for fork in json.loads(server.ask("POST", path + "/fork", {"count": 2})[1]):
            assert printed(server, fork["sandbox"], "cat /tmp/a") == "1\n"
            server.ask("DELETE", "/sandboxes/" + fork["sandbox"]["sandboxID"])
        assert server.ask("DELETE", path)[0] == 204


def test_a_template_has_its_own_limits_within_the_servers(box):
    def limits(template):
        sandbox = server.create(templateID=template)["sandboxID"]
        info = json.loads(server.ask("GET", "/sandboxes/" + sandbox)[1])
        server.ask("DELETE", "/sandboxes/" + sandbox)
        return info["cpuCount"], info["memoryMB"]

    hog = "head -c 300m /dev/zero | tail -c 300m | sleep 60"
    with serve(box, *FROM_BASE, "--memory", "1G", "--cpus", "2") as server:
        build(server, resources={"cpuCount": 1, "memoryMB": 512}).ok()
        assert (limits("app"), limits("base")) == ((1, 512), (2, 1024))
        for resources, option in (({"memoryMB": 1025}, "--memory"), ({"cpuCount": 3}, "--cpus")):
            assert option in build(server, resources=resources, status=400).refusal["message"]
        build(server, run(hog), resources={"memoryMB": 128}).failed("1", "memory")
    with serve(box, *FROM_BASE, "--memory", "256M") as server:
        assert limits("app") == (1, 256)


def test_without_an_image_a_template_takes_only_commands_and_limits(box):
    with serve(box) as server:
        build(server, run("true")).failed("base", "--image")
        build(server, startCmd="echo 1 >/tmp/a", readyCmd="test -s /tmp/a").ok()
        assert in_new_sandbox(server, "cat /tmp/a") == "1\n"


def test_deleting_frees_the_disk_once_no_sandbox_needs_it(box):
    with serve(box, *FROM_BASE) as server:
        before = stored(box)
        build(server, copy(SOURCES, "src", "src"), run("echo 1 >version")).ok()
        sandbox = server.create(templateID="app")
        path = "/sandboxes/" + sandbox["sandboxID"]
        build(server, run("echo 2 >version")).ok()
        build(server, run("echo 3 >version"), run("false")).failed("2")
        assert server.ask("POST", path + "/pause", {"memory": False})[0] == 204
        assert server.ask("DELETE", "/templates/app")[0] == 204
        wait_until(lambda: len(box.json("image", "ls")["images"]) == 2)
        assert server.ask("POST", "/sandboxes", {"templateID": "app"})[0] == 404
        assert server.ask("POST", path + "/connect", {})[0] < 300
        assert printed(server, sandbox, "cat version") == "1\n"
        assert server.ask("DELETE", path)[0] == 204
        wait_until(lambda: stored(box) == before)


def test_a_build_ends_with_its_template_or_its_server(box):
    def running(**fields):
        started = build(server, run("echo runs; sleep 60"), **fields)
        wait_until(lambda: "runs" in started.lines())
        return started

    with serve(box, *FROM_BASE) as server:
        before = stored(box)
        running()
        assert server.ask("DELETE", "/templates/app")[0] == 204
        wait_until(lambda: box.sandboxes() == [] and stored(box) == before)
        cut = running()
        trial = build(server, name="other", startCmd="echo runs", readyCmd="sleep 60")
        wait_until(lambda: "runs" in trial.lines())
    with serve(box, *FROM_BASE) as cut.server:
        cut.failed("1", "has stopped")
        wait_until(lambda: box.sandboxes() == [])

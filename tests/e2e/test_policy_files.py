"""Policy files: their layers, trust in a project's own, and the administrator's ceiling."""

import json
import subprocess
import tomllib

import jsonschema
import pytest
from box import REPOSITORY

CLEAN = """risk = "medium"
trace = true
[files]
ro = ["{home}/data"]
hide = ["a.txt"]
[process]
env-file = ["clean.env"]
[network]
allow = ["example.com", "GET api.example.com/v1/**"]
[limits]
memory = "512M"
cpus = "1.5"
timeout = "90s"
"""
UNTIDY = """\ufefftrace = true  # as Notepad saves it
limits = {{ memory = '512 MB', cpus = 1.5, timeout = 90 }}
process.env-file = "untidy.env"

[files]
\tro = [ "~/data/", ]
hide = "a.txt"
[network]
allow = [" EXAMPLE.com. ", "GET API.Example.COM/v1/**"]"""


def allowed(plan):
    return [each["rule"] for each in plan["network"]["allow"]]


def shown(plan):
    return {each["path"]: each["access"] for each in plan["mounts"]}


def test_a_file_gives_the_plan_that_its_flags_do(box):
    box.directory(box.home / "data")
    box.write("clean.env", "A=1\n")
    box.write("policy.toml", CLEAN.format(home=box.home))
    flags = "--trace --ro ~/data --hide a.txt --env-file clean.env --allow example.com"
    flags += " --memory 512M --cpus 1.5 --timeout 90s --allow"
    assert box.plan("--policy", "policy.toml") == box.plan(
        *flags.split(), "GET api.example.com/v1/**"
    )


def test_a_file_as_people_really_save_it(user):
    user.directory(user.home / "data")
    user.write("clean.env", "A=1 2\n")
    user.write("untidy.env", '\ufeffexport A="1 2"\r\n')
    user.write("clean.toml", CLEAN.format(home=user.home))
    user.write("untidy.toml", UNTIDY.format().replace("\n", "\r\n"))
    clean, untidy = user.plan("--policy", "clean.toml"), user.plan("--policy", "untidy.toml")
    assert clean | {"network": None} == untidy | {"network": None}
    assert user.run('echo "$A"', "--policy", "untidy.toml").ok() == "1 2\n"
    assert user.json("why", "--policy", "untidy.toml", "api.example.com/v1/a")["allowed"]
    assert user.json("why", "--policy", "untidy.toml", "example.com")["allowed"]


def test_an_error_names_the_file_and_the_line_and_runs_nothing(box):
    box.write("cordon.toml", '[network]\n\nalow = ["example.com"]\n')
    box.run("touch ran").refused("cordon.toml:3:", "unknown key 'alow'", "did you mean 'allow'")
    box.cordon("trust").refused("cordon.toml:3:")
    box.run("true", "--policy", "absent.toml").refused("absent.toml", "No such file")
    box.run("true", "--profile", "nope").refused("no profile nope", "codex")
    assert box.sandboxes() == []


def test_layers_a_later_value_wins_lists_add_up_and_a_denial_wins(user):
    settings = user.home / ".config/cordon"
    layer = '[network]\nallow = ["{}.test"]\n[limits]\ntimeout = {}\n'
    user.write(settings / "policy.toml", layer.format("user", 50) + "disk = '1G'")
    user.write(settings / "profiles/mine.toml", layer.format("profile", 40))
    user.write("cordon.toml", layer.format("project", 30))
    user.write(
        "other.toml",
        layer.format("other", 20).replace("[limits]", 'deny = ["flag.test"]\n[limits]'),
    )
    user.cordon("trust").ok()
    for flags, hosts, timeout in (
        ([], "user project", 30),
        (
            ["--timeout", "10", "--allow", "flag.test", "--profile", "mine"],
            "user profile project flag",
            10,
        ),
        (["--policy", "other.toml"], "user other", 20),
    ):
        plan = user.plan(*flags)
        assert allowed(plan) == [f"{host}.test" for host in hosts.split()]
        assert (plan["limits"]["timeout"]["value"], plan["limits"]["disk"]["value"]) == (
            timeout,
            1 << 30,
        )
    assert not user.json("why", "--policy", "other.toml", "--allow", "flag.test", "flag.test")[
        "allowed"
    ]


def test_a_relative_path_counts_from_the_file(box):
    box.init_git()
    box.write("cordon.toml", '[files]\nro = ["../../outside"]\nworkdir = "src"\n')
    box.cordon("trust").ok()
    result = box.run(f"cat {box.outside}/decoy b.txt", cwd=box.directory("deep/er"))
    assert result.ok() == "decoy\ntwo\n"


WIDENING = """
[files]
ro = ["{outside}"]
rw = ["{outside}/open"]
mode = "direct"
hide = ["a.txt"]
home = "codex"
seed = ["~/.profile=evil"]
[process]
env = ["DECOY", "CI=1"]
env-file = ["{outside}/variables"]
cap-add = ["NET_RAW"]
[network]
mode = "public"
allow = ["evil.test"]
ask = true
notify = "true"
host-port = [5432]
add-host = ["evil.test=10.0.0.1"]
secret = ["TOKEN@evil.test"]
secret-from = ["TOKEN=cmd:touch {outside}/ran; echo made-up-key"]
[limits]
pids = 100000
timeout = "1h"
"""


def test_a_projects_file_only_narrows_until_it_is_trusted(box):
    box.directory(box.outside / "open")
    box.write(box.outside / "variables", "FROM_FILE=1\n")
    narrowed = box.plan("--hide", "a.txt", "--timeout", "1h")
    box.write("cordon.toml", WIDENING.format(outside=box.outside))
    assert box.plan() | {"notices": []} == narrowed
    script = f'echo "${{CI-}} ${{DECOY-}}"; cat {box.outside}/decoy'
    result = box.run(script, env={"DECOY": "decoy"})
    assert result.out == " \n" and "cordon trust" in result.err
    assert not (box.outside / "ran").exists()

    listing = box.cordon("trust").ok()
    assert "--mode direct" in listing and "runs on the host" in listing and "--hide" not in listing
    assert box.run(script, env={"DECOY": "decoy"}).ok() == "1 decoy\ndecoy\n"
    assert (box.outside / "ran").exists()


def test_an_untrusted_file_cannot_loosen_the_users_settings(user):
    settings = 'trace = true\n[files]\nmode = "readonly"\n[limits]\ndisk = "1G"\n'
    user.write(user.home / ".config/cordon/policy.toml", settings)
    before = user.plan()
    user.write(
        "cordon.toml",
        'trace = false\n[files]\nmode = "staged"\nworkspace = ".."\n[limits]\ndisk = "2G"\n',
    )
    assert user.plan() | {"notices": []} == before


def test_trust_is_tied_to_the_content_and_the_place(user):
    text = '[network]\nallow = ["a.test"]\n'
    user.cordon("trust").refused("no cordon.toml")
    user.write("cordon.toml", text)
    user.write(user.home / "clone/cordon.toml", text)
    user.cordon("trust").ok()
    assert (
        allowed(user.plan()) == ["a.test"] and allowed(user.plan("--workspace", "../clone")) == []
    )
    user.write("cordon.toml", text + "# edited\n")
    assert allowed(user.plan()) == [] and "has changed" in user.plan()["notices"][0]
    user.write("cordon.toml", text)
    assert allowed(user.plan()) == ["a.test"]
    user.cordon("trust", "--revoke").ok()
    assert allowed(user.plan()) == []


def test_trust_asks_on_a_terminal(user):
    user.write("cordon.toml", '[network]\nallow = ["a.test"]\n')
    for answer, hosts in (("n", []), ("y", ["a.test"])):
        dialogue = user.terminal([user.program, "trust"])
        dialogue.expect("(?s)--allow a.test.*\\[y/n\\]")
        dialogue.sendline(answer)
        dialogue.wait()
        assert allowed(user.plan()) == hosts


def test_the_workload_cannot_loosen_the_next_runs_policy(box):
    text = '[files]\nhide = ["a.txt"]\n'
    box.write("cordon.toml", text)
    for script in (": > cordon.toml", "rm cordon.toml"):
        assert box.run(script, "--mode", "direct").status != 0
    for script in (": > cordon.toml", "rm cordon.toml"):
        box.run(script).ok()
        box.cordon("apply")
        assert box.read("cordon.toml") == text and box.run("cat a.txt").status != 0


def test_nor_a_named_policy_or_the_variables_that_it_reads(box):
    files = {"conf/mine.toml": '[process]\nenv-file = ["vars"]\n', "conf/vars": "A=1\n"}
    for name, text in files.items():
        box.write(name, text)
    flags = ("--policy", "conf/mine.toml")
    for script in ("echo >> conf/mine.toml", "echo DECOY >> conf/vars", "mv conf other"):
        assert box.run(script, *flags, "--mode", "direct").status != 0
    box.run("echo >> conf/mine.toml; echo DECOY >> conf/vars; touch new", *flags).ok()
    box.cordon("apply")
    assert {name: box.read(name) for name in files} == files and box.read("new") == ""
    box.link("cordon.toml", "conf/mine.toml")
    assert "busy" in box.run("rm cordon.toml", "--mode", "direct").err


def test_an_untrusted_file_stays_inside_its_workspace(user):
    before = user.plan()
    user.write(
        "cordon.toml", '[files]\nworkdir = "/tmp"\nhide = ["/usr/**/x", "../*", "**/a/**"]\n'
    )
    assert user.plan() | {"notices": []} == before


def test_a_flags_variable_file_wins_over_a_policys_variable(user):
    user.write("policy.toml", '[process]\nenv = ["A=policy", "B=policy"]\n')
    user.write("vars", "A=file\nC=file\n")
    flags = ("--policy", "policy.toml", "--env", "C=flag", "--env-file", "vars")
    assert user.run("echo $A $B $C", *flags).ok() == "file policy flag\n"


def test_a_keys_source_can_stand_in_the_users_settings(user):
    key = user.write("key", "made-up-key\n")
    settings = (
        f'[network]\nsecret-from = ["OPENAI_API_KEY=file:{key}", "GEMINI_API_KEY=file:{key}"]\n'
    )
    user.write(user.home / ".config/cordon/policy.toml", settings)
    user.run("test ! -e key").ok()
    assert user.run("echo $CODEX_API_KEY", "--profile", "codex").ok().startswith("cordon-")
    user.run("true", "--profile", "opencode").ok()


def test_a_missing_path_is_blamed_on_its_line(user):
    user.write("policy.toml", '[files]\nro = ["$HOME/data"]\n')
    user.run("true", "--policy", "policy.toml").refused("policy.toml:2", "not expanded")


def test_a_projects_file_that_is_no_plain_file_is_refused(user):
    user.link("cordon.toml", user.outside / "decoy")
    user.run("true").refused("leads out of the workspace")
    user.host("rm cordon.toml; mkfifo cordon.toml").ok()
    user.run("true").refused("not a readable file")


@pytest.fixture
def ceiling(internet, box):
    """Writes /etc/cordon/policy.toml, in a layer over /etc that only this process's mounts have."""
    upper, work = box.root / "etc-upper", box.root / "etc-work"
    (upper / "cordon").mkdir(parents=True)
    work.mkdir()
    (upper / "resolv.conf").write_text((internet.directory / "resolv.conf").read_text())
    options = f"lowerdir=/etc,upperdir={upper},workdir={work}"
    subprocess.run(["mount", "-t", "overlay", "-o", options, "none", "/etc"], check=True)

    def write(text):
        with open("/etc/cordon/policy.toml", "w") as file:
            file.write(text)

    yield write
    subprocess.run(["umount", "-l", "/etc"], check=True)


def test_the_ceiling_bounds_an_endpoint_and_the_vendor_stays_closed(box, ceiling):
    box.env |= {"ANTHROPIC_BASE_URL": "https://other.test", "ANTHROPIC_API_KEY": "made-up-key"}

    def grants():
        network = box.plan("--profile", "claude")["network"]
        hosts = [host for secret in network["secrets"] for host in secret["hosts"]]
        return [entry["rule"] for entry in network["allow"]], hosts

    ceiling('[network]\nallow = ["@anthropic"]\nsecret = ["ANTHROPIC_API_KEY@api.anthropic.com"]')
    assert grants() == ([], [])
    ceiling('[network]\nallow = ["other.test"]\nsecret = ["ANTHROPIC_API_KEY@other.test"]')
    assert grants() == (["other.test:443"], ["other.test:443"])
    ceiling('[network]\nallow = ["127.0.0.1:4000"]\nsecret = []')
    box.env["ANTHROPIC_BASE_URL"] = "http://localhost:4000"
    assert grants() == ([], [])
    ceiling("[network]\nendpoint = []")
    box.run(":", "--profile", "claude").refused("ANTHROPIC_BASE_URL is set", "forbids --endpoint")


def test_the_ceiling_bounds_every_layer(box, ceiling):
    shared = box.directory(box.outside / "shared/inner").parent
    box.link(shared / "way-out", box.outside)
    ceiling(
        f'trace = true\n[files]\nmode = "staged"\nro = ["{shared}"]\nhide = ["a.txt"]\n'
        "[process]\nallow-nesting = false\ncap-add = []\n"
        '[network]\nallow = ["*.corp.test", "GET api.test/v1/**"]\ndeny = ["hr.corp.test"]\n'
        '[limits]\ndisk = "1G"\ntimeout = "1h"\n'
    )
    assert allowed(box.plan()) == [] and str(shared) not in shown(box.plan())
    box.write(box.home / ".config/cordon/policy.toml", '[network]\nallow = ["user.test"]\n')
    box.write("cordon.toml", 'trace = false\n[network]\nallow = ["project.test", "a.corp.test"]\n')
    box.cordon("trust").ok()
    flags = f"--mode direct --ro {shared}/inner --ro {shared}/way-out --rw {shared} --allow-nesting"
    flags += " --cap-add NET_RAW --network public --allow api.test --allow b.corp.test:22"
    flags += " --add-host a.corp.test=10.0.0.1 --host-port 80 --disk 2G --timeout 1m"
    plan = box.plan(*flags.split(), "--allow", "GET api.test/v1/a", "--profile", "codex")
    within = f"--ro {shared}/inner --timeout 1m --profile codex"
    assert plan | {"notices": []} == box.plan(*within.split(), "--allow", "GET api.test/v1/a") | {
        "notices": []
    }
    assert allowed(plan) == ["a.corp.test", "GET api.test/v1/a"] and plan["trace"]
    assert (plan["limits"]["disk"]["value"], plan["limits"]["timeout"]["value"]) == (1 << 30, 60)
    assert any("/etc/cordon/policy.toml forbids" in notice for notice in plan["notices"])
    assert box.json("why", "a.txt")["origin"] == "/etc/cordon/policy.toml:5"


def test_the_ceiling_bounds_a_live_sandbox(online, internet, ceiling):
    ceiling('[network]\nallow = ["api.test"]\n[process]\nenv = []\n')
    online.create("--ask")
    online.cordon("allow", "other.test").refused("/etc/cordon/policy.toml forbids")
    assert "policy.toml forbids it" in online.exec("curl -sS http://other.test/").ok()
    online.exec("true", "--env", "DECOY").refused("forbids")
    online.cordon("allow", "api.test").ok()
    assert online.exec("curl -sS http://api.test/").ok() == "hello\n"
    assert len(internet.requests) == 1


def test_a_key_of_the_ceiling_closes_the_ways_around_it(box, ceiling):
    ceiling("[files]\nrw = []\n[process]\nenv = []\n[network]\nsecret = []\nallow = []\n")
    box.write("vars", "DECOY\n")
    flags = ("--mode", "direct", "--env-file", "vars", "--env", "CI=1", "--profile", "codex")
    result = box.run('echo "$CI ${DECOY-}"; rm a.txt; ! curl -s a.test', *flags, env={"DECOY": "x"})
    assert result.ok() == "1 \n" and box.read("a.txt") == "one\n"
    assert "denied a.test" in result.err and "if you want to allow" not in result.err
    assert box.json("why", "--ask", "a.test")["remedy"] is None


def test_the_ceiling_imposes_its_backend_options(box, ceiling):
    ceiling('[backend-option]\naccel = "tcg"\n')
    box.run("true", "--backend-option", "accel=kvm", "--backend-option", "kernel=/mine").ok()
    assert box.log(event="start")[0]["backend_options"] == ["accel=tcg"]


def test_a_ceiling_that_is_bad_or_empty_fails_closed(box, ceiling):
    ceiling("[network]\nalow = []\n")
    box.run("true").refused("/etc/cordon/policy.toml:2")
    ceiling("[network]\nallow = []\n")
    assert box.plan("--allow", "a.test", "--network", "public")["network"]["mode"] == "none"
    ceiling(f'[files]\nworkspace = "{box.outside}"\n')
    box.run("true").refused("allows workspaces only in")
    if not box.is_root:
        subprocess.run(["chmod", "600", "/etc/cordon/policy.toml"], check=True)
        box.run("true").refused("cannot read the policy")


def test_the_schema_is_current_and_agrees_with_the_parser(user):
    text = user.cordon("init", "--schema").ok()
    assert text == (REPOSITORY / "docs/cordon.schema.json").read_text()
    validator = jsonschema.Draft7Validator(json.loads(text))
    validator.check_schema(validator.schema)
    profiles = [path.read_text() for path in (REPOSITORY / "profiles").glob("*.toml")]
    for good in (
        CLEAN,
        WIDENING,
        UNTIDY.format()[1:],
        user.cordon("init", "--print").ok(),
        *profiles,
    ):
        validator.validate(tomllib.loads(good))
    for bad in ("alow = []", "[files]\nmode = 'fast'", "trace = 'yes'", "[files]\nro = [1]"):
        assert not validator.is_valid(tomllib.loads(bad))
        user.write("bad.toml", bad)
        user.run("true", "--policy", "bad.toml").refused("bad.toml:")


def test_a_named_home_is_shared_and_lasts(box):
    other = box.directory(box.home / "other")
    flags = ("--home", "agent", "--seed", "~/.agent/settings=first")
    box.run("echo token > ~/login; echo edited >> ~/.agent/settings", "--rm", *flags).ok()
    assert (
        box.run("cat ~/login ~/.agent/settings", *flags, cwd=other).ok() == "token\nfirstedited\n"
    )
    assert box.run("test -e ~/login").status == 1 and not (box.home / ".agent").exists()
    with box.live(":", ":", *flags):
        box.cordon("rm", "--home", "agent").refused("running sandbox")
    box.cordon("rm", "--home", "agent").ok()
    assert box.run("test -e ~/login", *flags).status == 1


def test_a_seed_never_lands_in_the_hosts_files(box):
    box.run("true", "--seed", "~/project/seeded=x", "--mode", "direct").ok()
    assert not (box.project / "seeded").exists()
    box.run("true", "--seed", "~/../outside/seeded=x").refused("plain path")
    box.run(f"ln -s {box.outside} ~/way").ok()
    box.run("test -f ~/way/seeded", "--seed", "~/way/seeded=x").ok()
    assert not (box.outside / "seeded").exists()


def test_an_optional_secret_is_passed_over_if_it_is_not_set(user):
    flags = (
        "--optional-secret",
        "KEY@a.test",
        "--secret-from",
        "KEY=env:REAL",
        "--allow",
        "a.test",
    )
    assert user.run('echo "${KEY-none}"', *flags).ok() == "none\n"
    assert (
        user.run("echo $KEY", *flags, env={"REAL": "made-up-key"}).ok()
        == "cordon-KEY-placeholder\n"
    )
    user.run("true", *flags, "--secret", "KEY@a.test").refused("not set")

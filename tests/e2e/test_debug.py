"""--debug logs each step of every process, with no secret, and a helper's failure says why."""

import re
import shutil

import pytest

LINE = re.compile(r"debug (\d\d:\d\d:\d\d\.\d{6}) ([\w-]+)\[\d+\]: (.*)")
VALUE = "sk-made-up-5e1b"


def steps(result):
    """Each step's process and text."""
    lines = [line for line in result.err.splitlines() if not line.startswith("cordon: ")]
    assert all(LINE.fullmatch(line) for line in lines), result.err
    return [LINE.fullmatch(line).groups()[1:] for line in lines]


@pytest.mark.parametrize(
    "words, env",
    [(["--debug", "run"], {}), (["run", "--debug"], {}), (["run"], {"CORDON_DEBUG": "1"})],
)
def test_each_way_to_turn_it_on(box, words, env):
    result = box.cordon(*words, "--", "sh", "-c", "echo out; env | grep -c DEBUG || :", env=env)
    assert result.ok() == "out\n0\n"
    assert any("planned for the namespace backend" in text for _, text in steps(result))


def test_it_is_off_by_default(box):
    assert box.run("true").err == box.run("true", env={"CORDON_DEBUG": "0"}).err == ""


@pytest.mark.uid_matters
def test_the_workload_holds_no_descriptor_of_it(box):
    assert box.run("ls /proc/$$/fd", "--debug").ok() == box.run("ls /proc/$$/fd").ok()


def test_every_helper_logs_and_none_logs_a_secret(online):
    online.env |= {"KEY": VALUE, "PLAIN": "plain-value"}
    script = 'curl -fsS -H "Authorization: $KEY" "https://api.test/?token=in-the-query" # argument'
    flags = ("--debug", "--allow=api.test", "--secret=KEY@api.test", "--env=PLAIN", "--env=B=given")
    result = online.run(script, *flags)
    result.ok()
    logged = "\n".join(f"{name}: {text}" for name, text in steps(result))
    for name in ("cordon", "cordon-guest", "cordon-gateway", "cordon-resolver"):
        assert f"{name}: " in logged
    for private in (VALUE, "plain-value", "given", "in-the-query", "# argument"):
        assert private not in result.err


def test_a_tools_command_line_is_logged(box):
    box.write("a.txt", "1\n2\n3\n")
    box.run("printf '3\\n1\\n2\\n' > a.txt").ok()
    assert "git diff --no-index" in box.cordon("diff", "--debug").err


def test_create_returns_although_its_sandbox_goes_on(box):
    assert steps(box.cordon("create", "--debug"))
    result = box.exec("echo alive; exit 3", "--debug")
    assert result.out == "alive\n" and "the command ended with status 3" in result.err
    assert "has stopped" in box.cordon("stop", "--debug").err


def test_a_tools_errors_are_logged(box):
    box.write(box.home / "bin/conda", "#!/bin/sh\necho broken plugin >&2; exit 1\n", 0o755)
    box.env["PATH"] = f"{box.home}/bin"
    box.write(box.home / ".condarc", "channels: [bare]\n")
    assert "conda: broken plugin" in box.cordon("explain", "--debug", "--allow=@conda").err


@pytest.mark.parametrize(
    "script, reason",
    [
        ("echo libssl.so.3 is missing >&2; exit 127", "libssl.so.3 is missing"),
        ("kill -ABRT $$", "killed by SIGABRT"),
    ],
)
def test_the_gateways_death_says_why(user, internet, installed, script, reason):
    prefix = shutil.copytree(installed, user.root / "broken")
    user.write(prefix / "libexec/cordon/cordon-gateway", f"#!/bin/sh\n{script}\n", 0o755)
    fetch = ["curl", "-s", "http://api.test/"]
    with user.start([prefix / "bin/cordon", "run", "--allow=api.test", "--", *fetch]) as run:
        said = run.communicate()[1].decode()
    assert "the gateway died" in said and reason in said and not internet.requests

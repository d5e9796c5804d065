"""Each command's help, and the completions of the three shells."""

import re
import shlex

import pytest
from box import REPOSITORY

SCRIPTS = REPOSITORY / "packaging/completions"


def commands(box):
    listed = re.findall(r"(?m)^  ([\w-]+) ", box.cordon("--help").ok())
    assert "run" in listed
    return [[name] for name in listed] + [["image", verb] for verb in offers(box, "image", "")]


def offers(box, *words):
    kind, *lines = box.cordon("__complete", *words).ok().splitlines()
    return [line.partition("\t")[0] for line in lines] if kind == "words" else kind


def test_every_command_has_help_with_an_example_that_parses(user):
    for command in commands(user):
        text = user.cordon(*command, "--help").ok()
        assert text.startswith("Usage: cordon " + " ".join(command))
        example = shlex.split(re.search(r"(?m)^Example: cordon (.*)", text)[1])
        assert example[: len(command)] == command
        options = [word for word in example[: (example + ["--"]).index("--")] if word[:2] == "--"]
        assert all(f"\n  {option} " in text for option in options)
    assert not user.state.exists()


@pytest.mark.parametrize(
    "line, expected",
    [
        ("ch|", ["checkpoint"]),
        ("image i|", ["import"]),
        ("image build |", "directories"),
        ("image build -f |", "files"),
        ("diff --na|", ["--name-status"]),
        ("run --backend doc|", ["docker"]),
        ("run --risk=h|", ["--risk=high"]),
        ("run --name |", ["one"]),
        ("exec --detach |", ["one"]),
        ("rollback one |", []),
        ("absent |", []),
        ("run --policy |", "files"),
        ("apply one -- |", "files"),
        ("run --workspace |", "directories"),
        ("run --memory 1G ma|", "command 4"),
        ("run make --ba|", "command 2"),
        ("exec one -- ls |", "command 4"),
    ],
)
def test_what_is_offered(user, line, expected):
    user.run("touch new", "--name", "one").ok()
    assert offers(user, *line.removesuffix("|").split(" ")) == expected


@pytest.mark.parametrize("option", ["--risk", "--mode", "--network", "--profile", "--backend"])
def test_each_offered_value_is_a_known_one(user, option):
    values = offers(user, "run", option, "")
    refusal = user.cordon("explain", option, "absent").err
    assert len(values) > 2 and all(value in refusal for value in values), refusal


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_real_shell_completes(user, shell):
    user.run("touch new", "--name", "special").ok()
    user.env["PATH"] = f"{user.program.removesuffix('/cordon')}:{user.env['PATH']}"
    script = user.write(user.outside / "_cordon", (SCRIPTS / f"cordon.{shell}").read_text())
    command, setup = {
        "bash": (["bash", "--norc"], f"source {script}"),
        "zsh": (["zsh", "-f"], f"fpath+={user.outside}; autoload compinit; compinit -u -D"),
        "fish": (["fish", "--no-config", "--private"], f"source {script}"),
    }[shell]
    with user.terminal(command) as terminal:
        terminal.sendline(setup + "; printf '<%s>' set up")
        terminal.expect_exact("<set><up>")
        for typed, meant in [
            ("checkp", "checkpoint"),
            ("run --backend=land", "run --backend=landlock"),
            ("run --env A=b@c --name spec", "run --env A=b@c --name special"),
            ("run --policy a.t", "run --policy a.txt"),
            ("run --rm -- sha256s", "run --rm -- sha256sum"),
        ]:
            # Control-A goes to the line's start, so that it is printed and not run.
            terminal.send(f"cordon {typed}\t\x01printf '<%s>' \r")
            terminal.expect_exact("<cordon>" + "".join(f"<{word}>" for word in meant.split()))


def test_q_works_wherever_quiet_does(user):
    assert "staged" in user.cordon("run", "touch", "new").err
    for words in (("run", "-q"), ("-q", "run")):
        assert user.cordon(*words, "--", "sh", "-c", "date +%N > new").err == ""
    assert user.cordon("run", "-q", "echo", "-q").ok() == "-q\n"
    assert user.cordon("apply", "-q").err == "" and user.read("new")
    for words in (("-q", "image", "ls"), ("image", "-q", "ls"), ("image", "ls", "-q")):
        assert user.cordon(*words, "--json").ok().startswith("{")

"""The real agents report their turns through their own hooks."""

import json

import pytest
import test_agents
from model_api import ANSWER
from test_agents import CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, PI, QWEN, key_for, profiled
from test_turns import files, history

agents, model, equip = test_agents.agents, test_agents.model, test_agents.equip

KEYS = {
    "claude": "ANTHROPIC_API_KEY",
    "codex": "OPENAI_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "opencode": "OPENAI_API_KEY",
    "copilot": "COPILOT_GITHUB_TOKEN",
    "qwen": "OPENAI_API_KEY",
    "pi": "ANTHROPIC_API_KEY",
}
OWN_HOOK = {"hooks": [{"type": "command", "command": "echo ran >> ~/own-hook"}]}


def ask(box, model, command, prompt, shell_command):
    model.commands, model.results = [shell_command], {}
    words = [prompt if word == "Go" else word for word in command]
    result = box.cordon(*profiled(words), env={KEYS[command[0]]: key_for(command)})
    assert ANSWER in result.ok()
    return result


@pytest.mark.parametrize("command", [CLAUDE, CODEX], ids=["claude", "codex"])
def test_three_turns_and_a_rollback_of_the_second(user, equip, model, command):
    equip(user, command[0])
    user.init_git()
    work = {"Write": "echo new > new.txt", "Tidy": "rm -r src new.txt", "Edit": "echo 3 > a.txt"}
    for prompt, shell_command in work.items():
        ask(user, model, command, prompt, shell_command)
    turns = history(user)
    assert [each["prompt"] for each in turns] == list(work)
    assert [[each["line"] for each in turn["commands"]] for turn in turns] == [
        [line] for line in work.values()
    ]
    assert [files(each) for each in turns] == [
        ["A new.txt"],
        ["D new.txt", "D src/b.txt"],
        ["M a.txt"],
    ]
    user.cordon("rollback", ".", "@2").ok()
    assert user.run("cat new.txt src/b.txt a.txt").ok() == "new\ntwo\none\n"


@pytest.mark.parametrize("command", [GEMINI, OPENCODE, COPILOT, QWEN, PI], ids=lambda each: each[0])
def test_another_agent_reports_its_turn(user, equip, model, command):
    equip(user, command[0])
    ask(user, model, command, "Tidy", "rm a.txt")
    [turn] = history(user)
    assert turn["prompt"] == "Tidy" and files(turn) == ["D a.txt"]
    assert [each["line"] for each in turn["commands"]] == ["rm a.txt"]


def test_the_users_own_hooks_still_run(user, equip, model):
    equip(user, "claude")
    settings = {"hooks": {"UserPromptSubmit": [OWN_HOOK], "Stop": [OWN_HOOK]}}
    written = user.write(user.home / ".claude/settings.json", json.dumps(settings))
    for prompt in ("One", "Two"):
        ask(user, model, CLAUDE, prompt, "true")
    assert [each["prompt"] for each in history(user)] == ["One", "Two"]
    assert user.run("cat ~/own-hook").ok() == "ran\n" * 4
    assert json.loads(written.read_text()) == settings


def test_codex_gets_no_approval_for_a_hook_of_the_users(user, equip, model):
    equip(user, "codex")
    own = '[[hooks.UserPromptSubmit]]\nhooks = [{type = "command", command = "touch ~/own-hook"}]\n'
    user.write(user.home / ".codex/config.toml", own)
    ask(user, model, CODEX, "One", "true")
    assert [each["prompt"] for each in history(user)] == ["One"]
    assert user.run("test -e ~/own-hook").status == 1
    ask(user, model, [*CODEX, "--dangerously-bypass-hook-trust"], "Two", "true")
    user.run("test -e ~/own-hook").ok()

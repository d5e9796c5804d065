"""The real agents report their turns through their own hooks."""

import json

import pexpect
import pytest
import test_agents
from box import wait_until
from model_api import ANSWER
from test_agents import CLAUDE, CODEX, COPILOT, GEMINI, KEY, OPENCODE, PI, QWEN
from test_agents import key_for, press, profiled
from test_turns import await_turns, files, history, only_sandbox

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


@pytest.mark.slow
def test_claude_on_a_terminal_waits_works_and_is_rolled_back(user, equip, model):
    def answer_until(activity):
        def has_come():
            screen.expect([pexpect.TIMEOUT], timeout=0.2)
            return only_sandbox(user)["activity"] == activity

        wait_until(has_come)

    equip(user, "claude")
    user.init_git()
    trusted = {"projects": {str(user.project): {"hasTrustDialogAccepted": True}}}
    user.write(user.home / ".claude.json", json.dumps(trusted))
    user.env["CLAUDE_CODE_OAUTH_TOKEN"] = KEY
    model.commands = ["rm -r src"]
    flags = ['--seed=~/.claude.json={"hasCompletedOnboarding": true}']
    command = ["claude", "--permission-mode", "default", "Tidy"]
    with user.terminal([user.program, *profiled(command, *flags)]) as screen:
        screen.expect("proceed")
        answer_until("waiting")
        press(screen, "\r", until=ANSWER)
        answer_until("idle")
        model.commands += ["echo 2 > a.txt"]
        screen.send("Edit")
        press(screen, "\r", until="proceed")
        press(screen, "\r", until=ANSWER)
        await_turns(user, 2)
        assert [(each["prompt"], files(each)) for each in history(user)] == [
            ("Tidy", ["D src/b.txt"]),
            ("Edit", ["M a.txt"]),
        ]
        user.cordon("rollback", ".", "@1").ok()
        assert user.exec("cat a.txt src/b.txt").ok() == "one\ntwo\n" and screen.isalive()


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

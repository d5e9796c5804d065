"""The real Claude Code and Codex go on with a turn after their terminal has been closed."""

import time

import pytest
from box import TIMEOUT, descendants, process_state, wait_until
from model_api import ANSWER
from test_agents import KEY, TO_THE_MOCK, agents, equip, model  # noqa: F401

WAIT = "touch ~/waiting; until [ -e ~/go ]; do sleep 0.1; done; echo done > late.txt"
# The questions of a first start, in the order in which to look for them, and their answers.
QUESTIONS = {
    "claude": {
        "Do you want to proceed?": ["Enter"],
        "trust this folder": ["Down", "Enter"],
        "use this API key": ["Up", "Enter"],
        "Press Enter to continue": ["Enter"],
        "text style": ["Enter"],
    },
    "codex": {
        "Trust": ["Enter"],
        "placeholder": ["Enter"],
        "Bedrock": ["Enter"],
        "another": ["3"],
    },
}


def answer_until(screen, questions, condition):
    deadline = time.monotonic() + 2 * TIMEOUT
    while not condition():
        time.sleep(1.2)  # an agent ignores what is typed just after a question appears
        text = screen.text()
        assert time.monotonic() < deadline, text
        for key in next((keys for asked, keys in questions.items() if asked in text), []):
            screen.press(key)
            time.sleep(0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent, variable", [("claude", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY")]
)
@pytest.mark.parametrize(
    "start", ["attached", pytest.param("detached", marks=pytest.mark.exhaustive)]
)
def test_the_agent_survives_a_closed_terminal(
    user, equip, model, window, agent, variable, start  # noqa: F811
):
    equip(user, agent)
    user.init_git()
    user.env[variable] = KEY
    model.commands = [WAIT]
    arguments = ["Please-begin"]
    if agent == "claude":
        arguments += ["--permission-mode", "default", "--allowedTools", "Bash"]
    first = window(user, 40, 110)
    if start == "attached":
        first.cordon(*TO_THE_MOCK, agent, *arguments)
    else:
        user.cordon(*TO_THE_MOCK, agent, "--detach", *arguments).ok()
        first.cordon("attach")
    answer_until(first, QUESTIONS[agent], lambda: user.exec("test -e ~/waiting").status == 0)
    callers = descendants(int(first.flag("pane_pid")))
    first.close()
    wait_until(lambda: not any(map(process_state, callers)))

    user.exec("touch ~/go").ok()
    wait_until(lambda: "call_0" in model.results)
    second = window(user, 30, 90)
    second.cordon("attach")
    second.wait_for(ANSWER)
    assert "Please-begin" in second.history()
    second.type("Another-prompt")
    second.wait_for("Another-prompt")
    second.press("C-\\")
    second.wait_for("detached", "status=0.")

    second.enter("clear")
    second.cordon("attach")
    second.wait_for("Another-prompt")
    time.sleep(0.5)
    second.press("Enter")
    wait_until(lambda: any(b"Another-prompt" in body for body in model.bodies))
    answer_until(second, {"": ["C-c", "C-c"]}, lambda: "cordon apply" in second.history())
    assert user.changes() == ["A\tlate.txt"]

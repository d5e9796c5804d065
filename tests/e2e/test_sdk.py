"""E2B's own npm packages against `cordon serve`. The cases are in tests/clients."""

import pytest
from box import tree_of
from serving import serve


def test_sandboxes(box):
    box.write(box.home / ".config/cordon/profiles/own.toml", '[process]\nenv = ["MARK=profile"]\n')
    before = tree_of(box.project)
    with serve(box, "--template", "marked=profile:own") as server:
        server.node("sandboxes.mjs")
    # Those that had changed the workspace are kept for review, and nothing else is.
    assert [box.changes(name) for name in box.sandboxes()] == [["M\ta.txt"]] * 5
    assert tree_of(box.project) == before and not box.supervisors()


def test_commands_and_terminals(box):
    with serve(box) as server:
        server.node("commands.mjs")


@pytest.mark.uid_matters
def test_files(box):
    box.write(".env", "secret\n")
    with serve(box, "--hide", ".env") as server:
        server.node("files.mjs")
    assert (box.outside / "decoy").read_text() == "decoy\n"


@pytest.mark.parametrize("has_jupyter", [True, False])
@pytest.mark.slow
def test_the_code_interpreter(user, has_jupyter):
    without = [] if has_jupyter else ["--hide", "/usr/lib/python3/dist-packages/jupyter_client"]
    with serve(user, "--env", "PATH=/usr/bin:/bin", *without) as server:
        server.node("code.mjs", HAS_JUPYTER=str(has_jupyter))


def test_network_rules(user, internet):
    with serve(user, "--allow", "api.test", "--allow", "other.test") as server:
        server.node("network.mjs")
    assert {host for _, host, _ in internet.requests} == {"api.test", "other.test"}


def test_the_example(user):
    with serve(user) as server:
        assert server.node("e2b-agent.mjs").endswith("tail -n 1\n14\n[0]\n")
    assert user.sandboxes() == []

"""The interfaces for agents, on each backend."""

import pytest
from serving import serve
from test_mcp import session


@pytest.mark.smoke
def test_the_e2b_sdk_works(box):
    with serve(box) as server:
        assert server.node("e2b-agent.mjs").endswith("tail -n 1\n14\n[0]\n")
        assert server.node("code-smoke.mjs") == "42\n"
    assert box.sandboxes() == []


def test_the_mcp_tools_work(box):
    with session(box) as client:
        assert "1 replacement" in client.call("edit_file", path="a.txt", old_text="o", new_text="O")
        assert client.call("checkpoint") == "Saved the checkpoint 1."
        assert client.run("cat a.txt; rm -r src") == "Exit code 0.\nstdout:\nOne\n"
        assert client.call("show_changes").startswith("M a.txt\nD src/b.txt\n")
        client.call("rollback", label="1")
        assert client.call("list_files", path="src") == "b.txt\n"
    assert box.changes() == ["M\ta.txt"] and box.read("a.txt") == "one\n"

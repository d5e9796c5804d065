"""The interfaces for agents, on each backend."""

import pytest
from backends import not_for, only_for
from internet import read_head
from serving import serve
from test_mcp import session
from test_previews import UPGRADE, Preview, receive


@pytest.mark.smoke
def test_the_e2b_sdk_works(box):
    with serve(box) as server:
        assert server.node("e2b-agent.mjs").endswith("tail -n 1\n14\n[0]\n")
        assert server.node("code-smoke.mjs") == "42\n"
    assert box.sandboxes() == []


@not_for("shares-host")
def test_a_preview_carries_requests_and_upgrades(box):
    with serve(box) as server:
        preview = Preview(server).listen()
        assert preview.get("/chunks") == (200, "ab")
        assert preview.get("/", port=3001)[0] == 502
        with preview.open("/switch", UPGRADE) as connection:
            assert read_head(connection).startswith(b"HTTP/1.1 101")
            assert receive(connection, 5) == b"hello"
            connection.sendall(b"echo")
            assert receive(connection, 4) == b"echo"


@only_for("shares-host")
def test_there_is_no_preview_without_a_private_network(box):
    with serve(box) as server:
        status, body = Preview(server).get("/")
    assert status == 403 and "no preview" in body


def test_the_mcp_tools_work(box):
    with session(box) as client:
        assert "1 replacement" in client.call("edit_file", path="a.txt", old_text="o", new_text="O")
        assert client.call("checkpoint") == "Saved the checkpoint 1."
        assert client.run("cat a.txt; rm -r src") == "Exit code 0.\nstdout:\nOne\n"
        assert client.call("show_changes").startswith("M a.txt\nD src/b.txt\n")
        client.call("rollback", label="1")
        assert client.call("list_files", path="src") == "b.txt\n"
    assert box.changes() == ["M\ta.txt"] and box.read("a.txt") == "one\n"

"""MCP's version 2026-07-28 over HTTP, and what becomes of the sandboxes of idle clients."""

import json
from contextlib import closing

import pytest
from box import wait_until
from serving import serve
from teams import serve_team, table

VERSION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
}


def post(server, method, parameters=None, **headers):
    """Returns the status and the last message."""
    parameters = {"_meta": META} | (parameters or {})
    mirrored = {"Mcp_Protocol_Version": VERSION, "Mcp_Method": method}
    mirrored["Mcp_Name"] = parameters.get("name", "")
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
    status, body = server.ask("POST", "/mcp", request, **mirrored | headers)
    return status, json.loads(body.rpartition(b"\ndata: ")[2])


def call(server, name, headers=None, **arguments):
    parameters = {"name": name, "arguments": arguments}
    return post(server, "tools/call", parameters, **headers or {})[1]["result"]


def create(server):
    return call(server, "create_sandbox")["structuredContent"]["sandbox"]


def run(server, sandbox, command, **more):
    result = call(server, "run_command", sandbox=sandbox, command=command, **more)
    return result["content"][0]["text"]


def test_discovery_needs_no_session_and_starts_nothing(user):
    with serve(user) as server:
        result = post(server, "server/discover")[1]["result"]
        assert result["supportedVersions"][:2] == [VERSION, "2025-11-25"]
        assert (result["resultType"], result["cacheScope"]) == ("complete", "private")
        assert result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "cordon"
        creating, *others = post(server, "tools/list")[1]["result"]["tools"]
        assert creating["name"] == "create_sandbox"
        assert all("sandbox" in tool["inputSchema"]["required"] for tool in others)
        assert user.sandboxes() == []


def test_each_kind_of_bad_request_has_its_status_and_code(user):
    def refusal(*request, **headers):
        status, reply = post(server, *request, **headers)
        assert reply["id"] == 1
        return status, reply["error"]["code"]

    creation = {"name": "create_sandbox"}
    with serve(user) as server:
        assert refusal("ping") == refusal("initialize") == (404, -32601)
        assert refusal("tools/call", {"name": "apply"}) == (200, -32602)
        for key in META:
            assert refusal("tools/list", {"_meta": {key: META[key]}}) == (400, -32602)
        for header in ("Mcp_Protocol_Version", "Mcp_Method", "Mcp_Name"):
            for value in ("", "2025-11-25"):
                assert refusal("tools/call", creation, **{header: value}) == (400, -32020)
        later = {"_meta": META | {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}
        status, reply = post(server, "tools/list", later, Mcp_Protocol_Version="2099-01-01")
        assert (status, reply["error"]["code"]) == (400, -32022)
        assert VERSION in reply["error"]["data"]["supported"]
        assert server.ask("DELETE", "/mcp", Mcp_Protocol_Version=VERSION)[0] == 405
        assert user.sandboxes() == []
        encoded = "=?base64?Y3JlYXRlX3NhbmRib3g=?="
        assert not post(server, "tools/call", creation, Mcp_Name=encoded)[1]["result"]["isError"]


def test_each_handle_has_its_own_sandbox_and_a_call_needs_one(user):
    with serve(user, "--max-sandboxes", "2") as server:
        one, two = create(server), create(server)
        run(server, one, "touch new")
        assert "No such file" in run(server, two, "ls new")
        assert "Call create_sandbox" in str(call(server, "run_command", command="true"))
        assert "--max-sandboxes" in str(call(server, "create_sandbox"))
        assert server.ask("DELETE", "/mcp", Mcp_Session_Id=one)[0] == 404
        assert call(server, "end_sandbox", sandbox=two)["structuredContent"] == {"kept": False}
        assert user.sandboxes() == [one]
        wait_until(lambda: not call(server, "create_sandbox")["isError"])
    assert user.sandboxes() == [one] and user.changes(one) == ["A\tnew"]


def test_an_idle_sandbox_gives_up_its_slot_only_when_needed_and_keeps_its_files(user):
    with serve(user, "--max-sandboxes", "1", "--mcp-idle", "1ms") as server:
        idle = create(server)
        run(server, idle, "echo a >new; echo b >~/own; touch /tmp/scratch")
        assert run(server, idle, "test -e /tmp/scratch") == "Exit code 0."
        wait_until(lambda: server.ask("POST", "/sandboxes", {})[0] == 201)
        assert user.listed()[idle]["state"] == "stopped"
        assert "--max-sandboxes" in run(server, idle, "true")
        [other] = json.loads(server.ask("GET", "/sandboxes")[1])
        assert server.ask("DELETE", f"/sandboxes/{other['sandboxID']}")[0] == 204
        said = run(server, idle, "cat new ~/own")
        assert said.startswith("Exit code 0.\nstdout:\na\nb\n") and "/tmp is empty" in said
        assert run(server, idle, "true") == "Exit code 0."


def test_a_sandbox_keeps_its_slot_during_a_call(user):
    with serve(user, "--max-sandboxes", "1", "--mcp-idle", "1ms") as server:
        busy = create(server)
        arguments = {"sandbox": busy, "command": "touch begun; sleep 100"}
        parameters = {"name": "run_command", "arguments": arguments, "_meta": META}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters}
        mirrored = {"Mcp_Protocol_Version": VERSION, "Mcp_Method": "tools/call"}
        connection = server.open("POST", "/mcp", request, Mcp_Name="run_command", **mirrored)
        # This call has the same id, as another client's may.
        wait_until(lambda: run(server, busy, "test -e begun") == "Exit code 0.")
        assert server.ask("POST", "/sandboxes", {})[0] == 429
        connection.close()
        wait_until(lambda: not call(server, "create_sandbox")["isError"])


@pytest.mark.slow
def test_the_official_client_frees_its_slot_by_closing_and_keeps_it_while_open(user):
    with serve(user, "--max-sandboxes", "1", "--mcp-idle", "10h") as server:
        server.node("mcp-slots.mjs")
        wait_until(lambda: [each["state"] for each in user.listed().values()] == ["stopped"] * 2)
    assert [user.changes(name) for name in user.sandboxes()] == [["A\tfirst"]]


def test_a_key_reaches_only_its_own_sandboxes_under_its_own_policy(user):
    initialize = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}}
    ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
    with serve_team(user, table("ada", 'files.hide = ["a.txt"]'), table("bob")) as team:
        ada, bob = team["ada"], team["bob"]
        hers, his = create(ada), create(bob)
        assert user.listed()[hers]["owner"] == "ada"
        assert run(bob, his, "grep -q one a.txt") == "Exit code 0."
        assert not run(ada, hers, "grep -q one a.txt").startswith("Exit code 0.")
        for client, sandbox, access in ((ada, hers, "hidden"), (bob, his, "staged")):
            why = call(client, "explain_denial", sandbox=sandbox, subject="./a.txt")
            assert why["structuredContent"]["access"] == access
        assert run(bob, hers, "touch new") == run(bob, "m0", "touch new")
        assert call(bob, "end_sandbox", sandbox=hers)["isError"]
        assert run(ada, hers, "test ! -e new") == "Exit code 0."

        with closing(ada.open("POST", "/mcp", initialize)) as connection:
            session = {"Mcp_Session_Id": connection.getresponse().getheader("Mcp-Session-Id")}
        for request in (("POST", "/mcp", ping), ("GET", "/mcp"), ("DELETE", "/mcp")):
            assert bob.ask(*request, **session)[0] == 404
        assert ada.ask("POST", "/mcp", ping, **session)[0] == 200

        team.rewrite(table("ada"), table("bob"))
        assert "has ended" in run(ada, hers, "true")
        assert ada.ask("POST", "/mcp", ping, **session)[0] == 404
        wait_until(lambda: user.sandboxes() == [his])
        team.rewrite(table("ada"))
        wait_until(lambda: not user.sandboxes())


def test_a_key_at_its_quota_takes_no_slot_from_another(user):
    tables = (table("ada", "max-sandboxes = 1"), table("bob"))
    with serve_team(user, *tables, flags=("--mcp-idle", "1ms")) as team:
        his = create(team["bob"])
        run(team["bob"], his, "touch /tmp/scratch")
        team["ada"].create()
        assert "its max-sandboxes" in str(call(team["ada"], "create_sandbox"))
        assert run(team["bob"], his, "test -e /tmp/scratch") == "Exit code 0."

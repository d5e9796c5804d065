"""What the server tells about its sandboxes: metadata, events and metrics."""

import itertools

from box import wait_until
from serving import serve
from teams import Feed, connect, metrics, serve_team, succeeds, table

ADA, BOB, WATCH = table("ada"), table("bob"), table("watch", "monitor = true")
HOSTILE = "a\x1b[2J\n\u202eb"


def test_the_owner_and_the_metadata_are_in_ls_inspect_and_the_log(user):
    metadata = {"task": "t-17", HOSTILE: HOSTILE, "long": "x" * 200_000}
    with serve_team(user, ADA) as team:
        name = team["ada"].create(metadata=metadata)["sandboxID"]
        listed = user.listed()[name]
        assert (listed["owner"], listed["metadata"]) == ("ada", metadata)
        for command in (["ls"], ["inspect", name], ["log", name]):
            text = user.cordon(*command).ok()
            assert "ada" in text and "t-17" in text and not {"\x1b", "\u202e"} & set(text)
        assert len(user.cordon("ls").ok()) < 1000
        assert team["ada"].ask("DELETE", f"/sandboxes/{name}")[0] == 204
    [entry] = user.log(name, event="client")
    assert (entry["owner"], entry["metadata"]) == ("ada", metadata)
    user.cordon("log", name, "--verify").ok()


def test_a_servers_only_key_is_not_named(user):
    with serve(user) as server:
        server.create(metadata={"a": "b"})
        [listed] = user.listed().values()
        assert (listed["owner"], listed["metadata"]) == (None, {"a": "b"})
        assert "OWNER" not in user.cordon("ls").ok()


def test_events_follow_a_sandbox_and_end_with_the_server(user):
    with serve(user) as server:
        feed = Feed(server)
        sandbox = server.create(metadata={"task": HOSTILE})
        path = f"/sandboxes/{sandbox['sandboxID']}"
        assert server.ask("POST", f"{path}/pause", {"memory": False})[0] == 204
        assert server.ask("POST", f"{path}/snapshots", {"name": "saved"})[0] == 201
        assert server.ask("DELETE", "/templates/saved")[0] == 204
        connect(server, sandbox)
        assert server.ask("POST", f"{path}/timeout", {"timeout": 0})[0] == 204
        events = list(itertools.islice(feed, 7))
        assert [event["type"] for event in events] == [
            *("sandbox.created", "sandbox.paused", "snapshot.created", "snapshot.deleted"),
            *("sandbox.resumed", "sandbox.updated", "sandbox.ended"),
        ]
        assert events[0]["metadata"] == {"task": HOSTILE} and events[2]["name"] == "saved"
        assert events[-1]["sandboxID"] == sandbox["sandboxID"]
        with Feed(server, Last_Event_ID=str(feed.last_id - 2)) as resumed:
            assert list(itertools.islice(resumed, 2)) == events[-2:]
    with feed:
        assert b"data:" not in feed.reply.read()
    with serve(user) as server, Feed(server, Last_Event_ID=str(feed.last_id)) as resumed:
        assert next(resumed) == {"type": "events.lost"}


def test_a_reader_that_falls_behind_is_told_and_holds_nobody_up(user):
    """Four of these events are more than the megabyte that is kept for a key."""
    body = ('{"metadata": {"a": "' + "é" * 100_000 + '"}}').encode()
    with serve(user) as server, Feed(server) as feed:
        first = server.create()
        assert next(feed)["sandboxID"] == first["sandboxID"]
        for _ in range(4):
            assert server.ask("POST", "/sandboxes", body)[0] == 201
        with Feed(server, Last_Event_ID=str(feed.last_id)) as late:
            assert next(late) == {"type": "events.lost"}
            assert next(late)["type"] == "sandbox.created" and late.last_id > feed.last_id + 1


def test_a_key_has_a_limited_number_of_streams(user):
    with serve_team(user, ADA, BOB) as team:
        feeds = [Feed(team["ada"]) for _ in range(17)]
        assert [feed.reply.status for feed in feeds] == [200] * 16 + [429]
        with Feed(team["bob"]):
            for feed in feeds:
                feed.connection.close()


def test_metrics_have_cpu_memory_and_latency(user):
    with serve(user) as server:
        sandbox = server.create()
        label = f'{{sandbox="{sandbox["sandboxID"]}"}}'
        work = "import time\nheld = b'x' * (64 << 20)\n"
        work += "while time.process_time() < 0.2: pass\ntime.sleep(600)"
        command = server.start(sandbox, f'python3 -c "{work}"')
        wait_until(lambda: metrics(server)[f"cordon_sandbox_cpu_seconds_total{label}"] >= 0.19)
        wait_until(lambda: metrics(server)[f"cordon_sandbox_memory_bytes{label}"] >= 64 << 20)
        server.ask("GET", '/sandboxes/a"b/c%0Ad')
        wait_until(
            lambda: all(f'route="{each}"' in str(metrics(server)) for each in ("create", "other"))
        )
        found = metrics(server)
        command.close()
    assert (
        found[f"cordon_sandbox_memory_bytes{label}"] < 256 << 20 and found["cordon_commands"] == 1
    )
    latency = "cordon_request_duration_seconds"
    buckets = [
        value for name, value in found.items() if f'{latency}_bucket{{route="create"' in name
    ]
    assert (
        buckets == sorted(buckets)
        and buckets[-1] == found[f'{latency}_count{{route="create"}}'] == 1
    )
    assert (
        0 < found[f'{latency}_sum{{route="create"}}'] and f'{latency}_sum{{route="other"}}' in found
    )
    assert (
        found["process_resident_memory_bytes"] > 1 << 20 and found["process_cpu_seconds_total"] > 0
    )


def test_a_monitor_sees_every_key_and_can_do_nothing(user):
    with serve_team(user, ADA, BOB, WATCH) as team, Feed(team["watch"]) as feed:
        one, other = team["ada"].create(), team["bob"].create()
        seen = [(event["key"], event["sandboxID"]) for event in itertools.islice(feed, 2)]
        assert seen == [("ada", one["sandboxID"]), ("bob", other["sandboxID"])]
        found = metrics(team["watch"])
        assert found['cordon_sandboxes{key="ada",state="running"}'] == 1
        assert f'cordon_sandbox_memory_bytes{{key="bob",sandbox="{other["sandboxID"]}"}}' in found
        for path in ("/sandboxes", "/mcp"):
            assert team["watch"].ask("POST", path, {})[0] == 403
        assert team["watch"].ask("DELETE", f"/sandboxes/{one['sandboxID']}")[0] == 403
        assert succeeds(team["ada"], one, "true")

"""The server's replies have what E2B's API description requires. Python's SDK fails on less."""

import json
import time
from datetime import datetime, timedelta, timezone
from urllib.parse import quote

import pytest
from box import wait_until
from serving import serve

TIME = "an RFC 3339 time"
IDENTITY = {"sandboxID": str, "templateID": str, "clientID": str, "envdVersion": str}
SANDBOX = IDENTITY | {"startedAt": TIME, "endAt": TIME, "state": str}
SANDBOX |= {"cpuCount": int, "memoryMB": int, "diskSizeMB": int}
DETAIL = SANDBOX | {"lifecycle": {"autoResume": bool, "onTimeout": str}}
METRIC = {"timestamp": TIME, "timestampUnix": int, "cpuCount": int, "cpuUsedPct": float}
METRIC |= dict.fromkeys(("memUsed", "memTotal", "memCache", "diskUsed", "diskTotal"), int)
SNAPSHOT = {"snapshotID": str, "names": [str]}
UPLOADED = {"path": str, "name": str, "type": str}
ERROR = {"code": int, "message": str}


def check_shape(value, shape, where):
    if isinstance(shape, dict):
        for name, inner in shape.items():
            assert name in value, f"{where} lacks {name}"
            check_shape(value[name], inner, f"{where} {name}")
    elif isinstance(shape, list):
        assert isinstance(value, list) and value, where
        for item in value:
            check_shape(item, shape[0], where)
    elif shape is TIME:
        assert datetime.fromisoformat(value).tzinfo, where
    else:
        assert type(value) is shape, where


@pytest.fixture
def server(user):
    with serve(user) as running:
        yield running


def test_every_reply_has_its_required_fields(server):
    sandbox = server.create()
    name = sandbox["sandboxID"]
    own = f"/sandboxes/{name}"
    for request, status, shape in (
        (("POST", "/sandboxes", {"templateID": "base"}), 201, IDENTITY),
        (("GET", own), 200, DETAIL),
        (("GET", "/sandboxes"), 200, [SANDBOX]),
        (("GET", f"{own}/metrics"), 200, [METRIC]),
        (("GET", f"/sandboxes/metrics?sandbox_ids={name}"), 200, {"sandboxes": {name: METRIC}}),
        (("POST", f"{own}/connect", {"timeout": 300}), 200, IDENTITY),
        (("POST", f"{own}/fork", {"count": 2}), 201, [{"sandbox": IDENTITY}]),
        (("POST", f"{own}/snapshots", {"name": "kept"}), 201, SNAPSHOT),
        (("GET", "/snapshots"), 200, [SNAPSHOT]),
        (("POST", "/files?path=new", b"x", sandbox), 200, [UPLOADED]),
        (("GET", "/files?path=absent", None, sandbox), 404, ERROR),
        (("GET", "/sandboxes/absent"), 404, ERROR),
        (("POST", f"{own}/pause", {"memory": False}), 204, None),
        (("GET", "/v2/sandboxes?state=paused"), 200, [SANDBOX]),
    ):
        got, body = server.ask(*request)
        assert got == status, (request[:2], body)
        if shape:
            check_shape(json.loads(body), shape, request[1])


def test_the_interpreters_output_has_its_time_in_nanoseconds(server):
    sandbox, before = server.create(), time.time_ns()
    code = "import sys; print('out'); print('err', file=sys.stderr)"
    body = server.ask("POST", "/execute", {"code": code}, sandbox)[1]
    lines = [json.loads(line) for line in body.splitlines() if line.strip()]
    times = {each["type"]: each["timestamp"] for each in lines if each["type"].startswith("std")}
    assert times.keys() == {"stdout", "stderr"}
    assert all(before <= each <= time.time_ns() for each in times.values())


def test_the_disk_size_is_the_limit_also_after_restarts(user):
    with serve(user, "--disk", "64M") as server:
        sandbox = server.create()
        own = f"/sandboxes/{sandbox['sandboxID']}"
        assert server.ask("POST", "/files?path=big", bytes(8 << 20), sandbox)[0] == 200
        assert server.ask("POST", f"{own}/pause", {"memory": False})[0] == 204
        assert server.ask("POST", f"{own}/connect", {})[0] == 200
    with serve(user, "--disk", "64M") as server:
        assert json.loads(server.ask("GET", own)[1])["diskSizeMB"] == 64


def metrics(server, sandbox, query=""):
    status, body = server.ask("GET", f"/sandboxes/{sandbox['sandboxID']}/metrics?{query}")
    return json.loads(body) if status == 200 else status


def test_the_cache_is_a_part_of_the_memory_in_use(server):
    sandbox = server.create()
    server.run(sandbox, "setsid sleep 600 >/dev/null 2>&1 &")
    sample = metrics(server, sandbox)[-1]
    assert 0 < sample["memCache"] < sample["memUsed"]
    assert 0 < sample["diskUsed"] <= sample["diskTotal"]


@pytest.mark.slow
def test_metrics_have_a_history_that_outlasts_a_pause_and_does_not_end_it(server):
    sandbox = server.create(autoPause=True, autoResume={"enabled": True})
    name = sandbox["sandboxID"]
    hog = "import time; held = b'x' * (32 << 20); time.sleep(600)"
    server.run(sandbox, f'setsid python3 -c "{hog}" >/dev/null 2>&1 &')
    wait_until(lambda: any(each["memUsed"] > 32 << 20 for each in metrics(server, sandbox)[:-1]))
    server.run(sandbox, "pkill python3")
    wait_until(lambda: metrics(server, sandbox)[-1]["memUsed"] < 32 << 20)
    assert server.ask("POST", f"/sandboxes/{name}/pause", {})[0] == 204
    peak = max(metrics(server, sandbox), key=lambda each: each["memUsed"])
    assert peak["memUsed"] > 32 << 20
    second = peak["timestampUnix"]
    assert peak in metrics(server, sandbox, f"start={second}&end={second}")
    for query in (f"start={second + 1}", f"end={second - 1}"):
        assert peak not in metrics(server, sandbox, query)
    assert (
        metrics(server, sandbox, "start=soon") == metrics(server, sandbox, "start=2&end=1") == 400
    )
    latest = server.ask("GET", f"/sandboxes/metrics?sandbox_ids={name},absent")
    assert json.loads(latest[1]) == {"sandboxes": {}}
    assert json.loads(server.ask("GET", f"/sandboxes/{name}")[1])["state"] == "paused"


def test_a_refresh_extends_the_timeout_and_never_shortens_it(server):
    own = f"/sandboxes/{server.create(timeout=300)['sandboxID']}"
    for duration, least in ((1, 300), (3000, 3000)):
        assert server.ask("POST", f"{own}/refreshes", {"duration": duration})[0] == 204
        info = json.loads(server.ask("GET", own)[1])
        start, end = (datetime.fromisoformat(info[key]) for key in ("startedAt", "endAt"))
        assert (end - start).total_seconds() >= least - 1
    assert server.ask("POST", f"{own}/pause", {})[0] == 204
    assert server.ask("POST", f"{own}/refreshes", {})[0] == 409


def test_started_after_is_compared_as_a_time(server):
    def listed(text):
        status, body = server.ask("GET", f"/v2/sandboxes?startedAfter={quote(text)}")
        return len(json.loads(body)) if status == 200 else status

    own = f"/sandboxes/{server.create()['sandboxID']}"
    start = datetime.fromisoformat(json.loads(server.ask("GET", own)[1])["startedAt"])
    for hours in (0, 9, 5.5, -8):
        local = start.astimezone(timezone(timedelta(hours=hours)))
        assert listed(local.isoformat()) == 1
        assert listed((local + timedelta(milliseconds=1)).isoformat()) == 0
    assert (listed("0001-01-01T00:00:00Z"), listed("9999-12-31T23:59:59Z")) == (1, 0)
    assert listed("yesterday") == listed("2027-01-02T03:04:05") == 400


def test_each_start_has_a_boot_id_of_its_own(server):
    path = "/proc/sys/kernel/random/boot_id"
    sandbox = server.create()
    with open(path, "rb") as hosts:
        seen = [hosts.read()]
    for keeps_memory in (True, False, True):
        seen.append(server.ask("GET", f"/files?path={path}", None, sandbox)[1])
        server.ask("POST", f"/sandboxes/{sandbox['sandboxID']}/pause", {"memory": keeps_memory})
        server.ask("POST", f"/sandboxes/{sandbox['sandboxID']}/connect", {})
    assert [seen.index(each) for each in seen] == [0, 1, 1, 3]
    assert {len(each) for each in seen} == {37}

"""Watchers that poll, file metadata, symlinks and streamed input, over plain HTTP."""

import base64
import json
import struct

import pytest
from box import wait_until
from served_calls import Served
from serving import serve

STREAM = "application/connect+json"


class Sandbox:
    def __init__(self, server, access=None):
        self.served = Served(server, access)
        self.server, self.access, self.attempt = server, self.served.sandbox, self.served.call
        self.home = self.call("Stat", path=".")["entry"]["path"]

    def call(self, method, **request):
        status, reply = self.attempt(method, **request)
        assert status == 200, reply
        return reply

    def run(self, script):
        self.served.run(script).ok()

    def upload(self, path, content=b"x", **metadata):
        headers = {f"X-Metadata-{key}": value for key, value in metadata.items()}
        status, body = self.server.ask(
            "POST", f"/files?path={path}", content, self.access, **headers
        )
        return json.loads(body)[0] if status == 200 else status

    def read(self, path):
        return self.served.file(path)[1]

    def metadata(self, path):
        return self.call("Stat", path=path)["entry"].get("metadata")

    def watch(self, path, **options):
        self.run(f"mkdir -p {path}")
        return self.call("CreateWatcher", path=path, **options)

    def events(self, watcher):
        return self.call("GetWatcherEvents", **watcher)["events"]

    def changes(self, watcher):
        return [f"{e['type'].split('_')[-1]} {e['name']}" for e in self.events(watcher)]


@pytest.fixture
def sandbox(user):
    with serve(user) as server:
        yield Sandbox(server)


def test_a_poll_gives_all_that_happened_before_it_and_only_once(sandbox):
    flat, deep = sandbox.watch("top"), sandbox.watch("top", recursive=True)
    for number in range(20):
        sandbox.upload(f"top/{number}")
        assert sandbox.changes(flat) == [
            f"{kind} {number}" for kind in ("CREATE", "CHMOD", "WRITE")
        ]
    sandbox.run("mkdir -p top/a/b; touch top/a/b/c")
    assert (sandbox.changes(flat), sandbox.changes(flat)) == (["CREATE a"], [])
    assert "CREATE a/b/c" in sandbox.changes(deep)
    sandbox.run("rm -r top")
    assert "REMOVE a" in sandbox.changes(flat)
    for watcher in (flat, deep):
        sandbox.call("RemoveWatcher", **watcher)
        for method in ("GetWatcherEvents", "RemoveWatcher"):
            assert sandbox.attempt(method, **watcher)[1]["code"] == "not_found"
    wait_until(lambda: '"exitCode":1' in sandbox.server.run(sandbox.access, "pgrep -f 'watc[h] /'"))


def test_events_carry_their_entry_on_request(sandbox):
    plain = sandbox.watch("top", allowNetworkMounts=True)
    full = sandbox.watch("top", includeEntry=True)
    sandbox.upload("top/a", b"four", kind="note")
    entry = sandbox.events(full)[-1]["entry"]
    assert (entry["path"], entry["size"]) == (f"{sandbox.home}/top/a", "4")
    assert entry["metadata"] == {"kind": "note"}
    assert {"entry" in event for event in sandbox.events(plain)} == {False}
    sandbox.run("rm top/a; mkdir top/a")
    events = {event["type"]: "entry" in event for event in sandbox.events(full)}
    assert events["EVENT_TYPE_CREATE"] and not events["EVENT_TYPE_REMOVE"]


def test_watchers_are_limited_and_belong_to_their_sandbox(sandbox):
    sandbox.upload("file")
    assert sandbox.attempt("CreateWatcher", path="absent")[0] == 404
    assert sandbox.attempt("CreateWatcher", path="file")[0] == 400
    watchers = [sandbox.call("CreateWatcher", path=".") for _ in range(32)]
    status, reply = sandbox.attempt("CreateWatcher", path=".")
    assert status == 429 and "32 watchers" in reply["message"]
    other = Sandbox(sandbox.server)
    assert other.watch("own") and other.attempt("GetWatcherEvents", **watchers[0])[0] == 404
    sandbox.call("RemoveWatcher", **watchers[0])
    assert sandbox.watch("again")
    # Those that ended with the sandbox's processes make room.
    own = f"/sandboxes/{sandbox.access['sandboxID']}"
    assert sandbox.server.ask("POST", f"{own}/pause", {"memory": False})[0] == 204
    assert sandbox.attempt("GetWatcherEvents", **watchers[1])[0] == 502
    assert sandbox.server.ask("POST", f"{own}/connect", {})[0] == 200
    assert sandbox.watch("again")


@pytest.mark.slow
def test_a_watcher_that_nobody_polls_holds_little_and_says_what_it_lost(sandbox):
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        count = int(limit.read()) + 10_000
    if count > 200_000:
        pytest.skip("this kernel's inotify queue is too long to fill")
    watcher = sandbox.watch("top")
    before = sandbox.server.peak_memory()
    names = "a" * 200, "b" * 200
    sandbox.run(
        f"cd top; for n in $(seq {count // 2}); do echo >>{names[0]}; echo >>{names[1]}; done"
    )
    while (answer := sandbox.attempt("GetWatcherEvents", **watcher))[0] == 200:
        assert answer[1]["events"]
    assert answer[0] == 413 and "too many changes" in answer[1]["message"]
    assert sandbox.server.peak_memory() - before < 16 << 20


@pytest.mark.parametrize("has_hard_link", [False, True])
def test_an_upload_replaces_the_metadata(sandbox, has_hard_link):
    first = {"author": "ada", "sum": "a=b c"}
    assert sandbox.upload("top/a", Author="ada", sum="a=b c")["metadata"] == first
    assert sandbox.call("ListDir", path="top")["entries"][0]["metadata"] == first
    assert sandbox.call("Move", source="top/a", destination="a")["entry"]["metadata"] == first
    if has_hard_link:
        sandbox.run("ln a link")
    assert sandbox.upload("a", b"second", kind="new")["metadata"] == {"kind": "new"}
    for bad in ({"k" * 247: "v"}, {"k": "v" * 4096}, {"k": "é"}):
        assert sandbox.upload("a", b"third", **bad) == sandbox.upload("new", **bad) == 400
    assert (sandbox.read("a"), sandbox.metadata("a")) == (b"second", {"kind": "new"})
    assert sandbox.attempt("Stat", path="new")[0] == 404
    assert "metadata" not in sandbox.upload("a") and sandbox.metadata("a") is None


def test_metadata_is_the_files_own_attributes_and_goes_with_a_fork(sandbox):
    sandbox.upload("a", kind="note")
    code = "import os; [os.setxattr('a', n, b'v') for n in ('user.e2b.own', 'user.other')]"
    sandbox.run(f'python3 -c "{code}"')
    [fork] = json.loads(
        sandbox.server.ask("POST", f"/sandboxes/{sandbox.access['sandboxID']}/fork", {})[1]
    )
    sandbox.upload("a")
    assert Sandbox(sandbox.server, fork["sandbox"]).metadata("a") == {"kind": "note", "own": "v"}


def test_a_symlink_is_described_by_its_target(sandbox):
    decoy = sandbox.server.box.outside / "decoy"
    sandbox.run(
        "mkdir -p top/in; cd top; touch in/f; chmod 640 in/f; chmod 750 in; ln -s in/f file;"
        f"ln -s file chain; ln -s in directory; ln -s ../absent dangling; ln -s {decoy} outside"
    )
    top = f"{sandbox.home}/top"
    links = {
        entry["name"]: (entry["type"], entry["mode"], entry["symlinkTarget"])
        for entry in sandbox.call("ListDir", path="top", depth=3)["entries"]
        if entry["permissions"].startswith("L")
    }
    assert links == {
        "file": ("FILE_TYPE_FILE", 0o640, f"{top}/in/f"),
        "chain": ("FILE_TYPE_FILE", 0o640, f"{top}/in/f"),
        "directory": ("FILE_TYPE_DIRECTORY", 0o750, f"{top}/in"),
        "dangling": ("FILE_TYPE_SYMLINK", 0o777, f"{sandbox.home}/absent"),
        "outside": ("FILE_TYPE_SYMLINK", 0o777, str(decoy)),
    }
    assert decoy.exists()
    sandbox.call("Remove", path="top/directory")
    assert sandbox.call("Stat", path="top/chain")["entry"]["symlinkTarget"] == f"{top}/in/f"


def frame(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def typed(data):
    return frame({"data": {"input": {"stdin": base64.b64encode(data).decode()}}})


def test_streamed_input_arrives_in_order_while_the_stream_is_open(sandbox):
    def ask(method, body):
        path = f"/process.Process/{method}"
        return sandbox.server.open("POST", path, body, sandbox.access, Content_Type=STREAM)

    def stream(pieces):
        connection = ask("StreamInput", iter(pieces))
        try:
            return connection.getresponse().read()
        finally:
            connection.close()

    def slowly():
        first = start + typed(b"one ")
        yield first[:3]
        yield first[3:]
        wait_until(lambda: sandbox.read("got") == b"one ")
        yield frame({"keepalive": {}}) + typed(large) + typed(b" two")

    large = b"x" * (1 << 20)
    command = ask(
        "Start", frame({"process": {"cmd": "sh", "args": ["-c", "cat >got"]}, "tag": "t"})
    )
    output = command.getresponse()
    start = frame({"start": {"process": {"tag": "t"}}})
    assert stream(slowly()) == frame({}) + b"\2\0\0\0\2{}"
    for pieces, code in (
        ([typed(b"early")], b"invalid_argument"),
        ([frame({"start": {"process": {"tag": "absent"}}})], b"not_found"),
        ([start, typed(b"cut")[:-1]], b"invalid_argument"),
        ([start, struct.pack(">BI", 0, 1 << 30)], b"resource_exhausted"),
    ):
        assert code in stream(pieces)
    assert stream([start, typed(b" three")]).endswith(b"{}")
    closing = {"process": {"tag": "t"}}
    assert (
        sandbox.server.ask("POST", "/process.Process/CloseStdin", closing, sandbox.access)[0] == 200
    )
    assert b'"exitCode":0' in output.read()
    command.close()
    assert sandbox.read("got") == b"one " + large + b" two three"

"""HTTP/2 in opened TLS: rules and secrets apply to each stream, and gRPC works."""

import hashlib
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from box import PYTHON, wait_until
from internet import PUBLIC

HERE = Path(__file__).parent
VALUE = "made-up-value-7f3a9c1e5b2d"
SECRET = ("--allow", "api.test:*", "--secret", "KEY@api.test")
CURL = 'curl -sS --http2 -H "Authorization: $KEY"'
NODE = 'const c = require("http2").connect(process.argv[1]), authorization = process.env.KEY;'


@pytest.fixture
def keyed(online):
    online.env["KEY"] = VALUE
    return online


@pytest.fixture
def server(internet):
    files = [internet.directory / name for name in ("server.key", "server.pem")]
    command = ["node", HERE / "http2_server.js", PUBLIC, *files]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        port, seen = json.loads(process.stdout.readline()), []
        reader = threading.Thread(target=lambda: seen.extend(map(json.loads, process.stdout)))
        reader.start()
        yield SimpleNamespace(port=port, url=f"https://api.test:{port}", seen=seen, process=process)
        process.kill()
        reader.join()


def node(box, code, server, *flags):
    return box.cordon("run", *(flags or SECRET), "--", "node", "-e", NODE + code, server.url)


def test_a_secret_is_swapped_and_scrubbed_in_heads_bodies_and_trailers(keyed, server):
    said = keyed.run(f"{CURL} -i {server.url}/echo; {CURL} {server.url}/gzip", *SECRET).ok()
    assert VALUE not in said and "HTTP/2 103" in said and "HTTP/2 200" in said
    assert said.count("cordon-KEY-placeholder") == 5
    wait_until(lambda: len(server.seen) == 2)
    assert [each["headers"]["authorization"] for each in server.seen] == [VALUE] * 2
    assert len(keyed.log(event="secret")) == 2


def test_rules_apply_to_each_stream_of_one_connection(keyed, server):
    code = """
    const ask = (headers) => new Promise((done) => c.request(headers, { endStream: true })
      .on("response", (reply) => done(reply[":status"])).resume());
    Promise.all([{ ":path": "/open/a" }, { ":path": "/closed" }, { ":path": "/open/../closed" },
      { ":path": "/open/a", ":method": "DELETE" },
      { ":path": "/open/a", ":authority": "other.test" },
      { ":path": "/open/a", "x-http-method-override": "PUT" }, { ":path": "/open/./b" }].map(ask))
      .then((all) => (console.log(all.join()), c.close()))"""
    result = node(
        keyed,
        code,
        server,
        "--allow",
        f"GET api.test:{server.port}/open/**",
        "--allow",
        "other.test:*",
    )
    assert result.ok() == "200,403,403,403,403,400,200\n"
    wait_until(lambda: len(server.seen) == 2)
    assert [each["headers"][":path"] for each in server.seen] == ["/open/a", "/open/b"]
    assert f"--allow 'GET api.test:{server.port}/closed'" in result.err


def test_a_requests_trailers_pass_but_none_that_would_steer_it(keyed, server):
    code = """const s = c.request({ ":method": "POST" }, { waitForTrailers: true });
    s.on("wantTrailers", () =>
      s.sendTrailers({ sum: "1", "x-http-method": "PUT", key: authorization }));
    s.on("end", () => c.close()).resume().end("body")"""
    node(keyed, code, server).ok()
    wait_until(lambda: server.seen)
    assert server.seen[0]["trailers"] == {"sum": "1", "key": "cordon-KEY-placeholder"}


def test_large_bodies_pass_in_both_directions(keyed, server):
    size = 96 << 20
    script = f"head -c {size} /dev/zero | {CURL} -T - {server.url}/up; "
    script += f"{CURL} {server.url}/flood/{size} | wc -c"
    assert keyed.run(script, *SECRET).ok() == f"hello\n{size}\n"
    assert server.seen[0]["size"] == size


def test_a_stream_that_nobody_reads_stalls_its_sender_and_no_other(keyed, server):
    code = """
    const flood = c.request({ ":path": "/flood/1000000000" }),
      deaf = c.request({ ":path": "/deaf", ":method": "POST" });
    let sent = 0;
    const pour = () => { while (sent < 1e9 && (sent += 65536, deaf.write(Buffer.alloc(65536)))); };
    deaf.on("drain", pour); pour(); c.on("connect", () => c.setLocalWindowSize(1 << 30));
    setTimeout(() => c.request().on("data", (bytes) => {
      console.log(sent, `${bytes}`); flood.close(8); deaf.close(8);
      setTimeout(process.exit, 100); }), 1000)"""
    sent, said = node(keyed, code, server).ok().split()
    assert int(sent) < 4 << 20 and said == "hello"
    wait_until(lambda: len(server.seen) == 3)
    assert max(each["size"] for each in server.seen) < 8 << 20


def test_the_servers_resets_and_its_end_reach_the_client(keyed, server):
    code = """
    const ask = (path, more) => new Promise((done) => { let text = "";
      const s = c.request({ ":path": path, ...more })
        .on("data", (bytes) => (text += bytes)).on("error", () => {});
      s.on("close", () => done(`${text.trim()}:${s.rstCode}`)); });
    c.on("goaway", (code) => console.log("goaway", code));
    (async () => console.log(await ask("/reset/7"),
      await ask("/early", { ":method": "POST" }), await ask("/bye")))()"""
    assert sorted(node(keyed, code, server).ok().splitlines())[0] == ":7 early:0 hello:0"
    wait_until(lambda: server.seen)
    with keyed.start(
        [keyed.program, "run", *SECRET, "sh", "-c", f"{CURL} {server.url}/deaf"]
    ) as run:
        wait_until(lambda: len(server.seen) == 3)
        server.process.kill()
        assert run.wait(20) != 0


@pytest.mark.parametrize("sent, with_secret, seen", [(0, False, 0), (7, False, 7), (0, True, 2)])
def test_a_reset_follows_what_came_before_it(keyed, server, sent, with_secret, seen):
    """The start of a secret stays behind, and so the reply counts as failed."""
    code = f"""
    const s = c.request({{ ":path": "/cut/{sent}", {"authorization" * with_secret} }});
    let size = 0;
    s.on("error", () => {{}}).on("close", () => (console.log(size, s.rstCode), c.close()));
    setTimeout(() => s.on("data", (bytes) => (size += bytes.length)), 500)"""
    assert node(keyed, code, server).ok() == f"{1 << 20} {seen}\n"


def test_an_upload_that_the_command_leaves_behind_is_delivered(keyed, server):
    code = """c.request({ ":method": "POST" }).end(Buffer.alloc(500000),
        () => setTimeout(process.exit, 50))"""
    result = node(keyed, code, server)
    assert result.ok() == result.err == ""
    wait_until(lambda: server.seen)
    assert server.seen[0]["size"] == 500000


def test_a_login_is_sealed(keyed, server):
    flags = (
        "--allow",
        "api.test:*",
        "--secret",
        "L@api.test",
        "--secret-from",
        f"L=login:api.test:{server.port}/oauth",
    )
    script = f"curl -sS --http2 -d a=b {server.url}/oauth | tee /tmp/reply; "
    script += f"curl -sS -d @/tmp/reply {server.url}/oauth"
    said = keyed.run(script, *flags).ok()
    assert said.count("cordon-sealed-") == 2 and "made-up" not in said
    wait_until(lambda: len(server.seen) == 2)
    assert json.loads(server.seen[1]["start"]) == {"refresh_token": "made-up-refresh"}


def test_the_client_gets_the_version_that_the_server_speaks(keyed, server):
    version = "-o /dev/null -w '%{http_version} '"
    assert (
        keyed.run(f"{CURL} {version} {server.url}; {CURL} {version} https://api.test", *SECRET).ok()
        == "2 1.1 "
    )
    code = 'c.request().on("end", () => c.close()).pipe(process.stdout)'
    assert "speaks only HTTP/2" in node(keyed, code, SimpleNamespace(url="https://api.test")).ok()
    del keyed.env["SSL_CERT_FILE"]
    assert "not trusted" in node(keyed, code, server).ok() and len(server.seen) == 1


def test_the_cases_of_rfc_9113_and_the_limits(keyed, server):
    keyed.write("frames.py", (HERE / "http2_frames.py").read_text())
    result = json.loads(keyed.run(f"{PYTHON} frames.py {server.port}", "--quiet", *SECRET).ok())
    assert result["wrong"] == {} and result["cases"] > 70
    assert {each["headers"][":authority"] for each in server.seen} == {f"api.test:{server.port}"}


GRPC_CLIENT = """
import grpc, hashlib, os, queue, sys
channel = grpc.secure_channel(sys.argv[1], grpc.ssl_channel_credentials())
key = [("authorization", os.environ["KEY"])]
reply, call = channel.unary_unary("/test/Echo").with_call(b"one", metadata=key)
print(reply.decode(), dict(call.trailing_metadata())["seen"])
asked = queue.Queue()
replies = channel.stream_stream("/test/Chat")(iter(asked.get, None), metadata=key, timeout=20)
for word in (b"ping", b"pong"):
    asked.put(word)
    print(next(replies).decode())
asked.put(bytes(3 << 20))
print(hashlib.md5(next(replies)).hexdigest())
asked.put(None)
print(list(replies), replies.code().name)
for method, metadata in (("/test/Echo", []), ("/closed/Echo", key)):
    try:
        channel.unary_unary(method)(b"", metadata=metadata)
    except grpc.RpcError as error:
        print(error.code().name, error.details()[:13])
"""


@pytest.mark.parametrize(
    "proxy", [(), ("--env", "no_grpc_proxy=api.test")], ids=["proxied", "captured"]
)
def test_grpc_works_with_streaming(keyed, internet, proxy):
    def check(context):
        if dict(context.invocation_metadata()).get("authorization") != VALUE:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "wrong key")

    def echo(request, context):
        check(context)
        context.set_trailing_metadata([("seen", VALUE)])
        return request + VALUE.encode()

    def chat(requests, context):
        check(context)
        yield from requests

    methods = {
        "Echo": grpc.unary_unary_rpc_method_handler(echo),
        "Chat": grpc.stream_stream_rpc_method_handler(chat),
    }
    handlers = [grpc.method_handlers_generic_handler("test", methods)]
    service = grpc.server(ThreadPoolExecutor(4), handlers, compression=grpc.Compression.Gzip)
    pair = [(internet.directory / name).read_bytes() for name in ("server.key", "server.pem")]
    port = service.add_secure_port(f"{PUBLIC}:0", grpc.ssl_server_credentials([pair]))
    service.start()
    flags = ("--allow", f"POST api.test:{port}/test/*", "--secret", "KEY@api.test", *proxy)
    try:
        said = keyed.cordon("run", *flags, "--", PYTHON, "-c", GRPC_CLIENT, f"api.test:{port}").ok()
    finally:
        service.stop(0).wait()
    mask = "cordon-KEY-placeholder".ljust(len(VALUE), "-")
    assert said.splitlines() == [
        f"one{mask} {mask}",
        "ping",
        "pong",
        hashlib.md5(bytes(3 << 20)).hexdigest(),
        "[] OK",
        "UNAUTHENTICATED wrong key",
        "PERMISSION_DENIED Cordon denied",
    ]


def test_the_client_learns_the_servers_limit_on_streams(keyed, server):
    code = """c.request().on("end", () => {
      console.log(c.remoteSettings.maxConcurrentStreams); c.close(); }).resume()"""
    assert node(keyed, code, server).ok() == "120\n"


def test_many_unread_replies_stall_no_other(keyed, server):
    code = """c.on("connect", () => c.setLocalWindowSize(1 << 30));
    for (let n = 0; n < 12; n++) c.request({ ":path": "/flood/100000000" });
    setTimeout(() => c.request().on("data",
      (text) => (console.log(`${text}`), process.exit())), 1500)"""
    assert node(keyed, code, server).ok().strip() == "hello"


def test_curl_gets_a_reply_that_comes_before_its_upload_has_ended(keyed, server):
    script = f"head -c 20000000 /dev/zero > /tmp/big; {CURL} -T /tmp/big {server.url}/early/a"
    assert keyed.run(script, *SECRET).ok() == "early"


def test_a_connection_without_a_server_ends_after_its_first_stream(keyed, internet):
    code = """c.on("goaway", () => console.log("goaway"));
    c.request().on("response", (reply) => console.log(reply[":status"])).resume()"""
    closed = SimpleNamespace(url="https://api.test:9")
    said = node(keyed, code, closed, "--allow", "GET api.test:9/").ok()
    assert sorted(said.split()) == ["502", "goaway"]

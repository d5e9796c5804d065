"""Secrets and replies of real services: shapes, queries, signatures, expiry and encodings."""

import gzip
import hashlib
import hmac
import json
import random
import re
import subprocess
import zlib
from urllib.parse import quote

import brotli
import pytest
from internet import Web, read_head, tcp_server

VALUE = "made/up+value-7f3a9c1e5b2d"
SECRET = ("--allow", "api.test", "--allow", "other.test", "--secret", "KEY@api.test")
CURL = 'curl -sS -H "Authorization: $KEY"'


@pytest.fixture
def keyed(online):
    online.env["KEY"] = VALUE
    return online


@pytest.fixture
def route(monkeypatch):
    return lambda handler: monkeypatch.setattr(Web, "on_own", handler, raising=False)


@pytest.mark.parametrize(
    "value, shape",
    [
        ("ghp_" + "a1" * 18, "ghp_[a-zA-Z0-9]{36}"),
        ("github_pat_" + "a" * 22 + "_" + "b" * 59, "github_pat_[a-zA-Z0-9]{22}_[a-zA-Z0-9]{59}"),
        ("AKIAMADEUP0123456789", "AKIA[A-Z0-9]{16}"),
        ("sk-ant-api03-" + "x_-" * 31, "sk-ant-api03-[a-z0-9]{93}"),
    ],
    ids=["github", "fine-grained", "aws", "anthropic"],
)
def test_a_placeholder_has_a_well_known_tokens_shape(online, internet, value, shape):
    script = (
        f"echo $KEY; {CURL} https://api.test/; KEY=cordon-KEY-placeholder; {CURL} https://api.test/"
    )
    placeholder = (
        online.run(script, *SECRET, "--secret-from", f"KEY=cmd:echo {value}").ok().split()[0]
    )
    assert re.fullmatch(shape, placeholder) and value[-8:] not in placeholder
    assert [each["Authorization"] for each in internet.headers] == [value, value]


def test_a_named_query_parameter_gets_the_secret_and_the_log_does_not(keyed, internet, route):
    route(lambda web: web.reply(web.path.encode(), 302, Location=web.path))
    script = 'curl -sSi "https://api.test/own/$KEY?a=$KEY&key=$KEY" "https://other.test/?key=$KEY"'
    result = keyed.run(script, *SECRET, "--secret-in", "KEY=query:key")
    held = "cordon-KEY-placeholder"
    assert [path for _, _, path in internet.requests] == [
        f"/own/{held}?a={held}&key={quote(VALUE, safe='')}",
        f"/?key={held}",
    ]
    assert "7f3a9c" not in result.ok() + result.err + json.dumps(keyed.log())


def test_aiders_gemini_key_goes_in_the_query(online, internet):
    flags = ("--profile", "aider", "--env", "GEMINI_API_BASE=https://api.test")
    online.run(
        'curl -sS "$GEMINI_API_BASE/v1?key=$GEMINI_API_KEY"',
        *flags,
        env={"GEMINI_API_KEY": "made-up-key"},
    ).ok()
    assert internet.requests == [("GET", "api.test", "/v1?key=made-up-key")]


@pytest.mark.parametrize(
    "command, remedy",
    [
        ('curl -sS "https://api.test/?token=$KEY"', "--secret-in KEY=query:token"),
        ('curl -sS -u "me:$KEY" http://other.test/', "--secret KEY@other.test:80"),
        (
            'curl -sS --aws-sigv4 aws:amz:r:s3 -u "id:$KEY" https://api.test/',
            "--secret-in KEY=aws-sigv4",
        ),
    ],
    ids=["query", "host", "signature"],
)
def test_a_placeholder_that_leaves_unswapped_is_reported(keyed, command, remedy):
    result = keyed.run(command, *SECRET)
    assert result.ok() == "hello\n" and "placeholder of KEY" in result.err and remedy in result.err
    assert "unswapped" in [each["decision"] for each in keyed.log(event="network")]
    assert keyed.run(f'{CURL} -d "$KEY" https://api.test/', *SECRET).err == ""


@pytest.mark.parametrize("flag", ["KEY=query:", "KEY=body", "=aws-sigv4", "OTHER=aws-sigv4"])
def test_a_wrong_place_is_refused(keyed, flag):
    keyed.run("true", *SECRET, "--secret-in", flag).refused("--secret-in")


def aws_signature(web, body, key):
    """As the service computes it. The clients here sort their queries."""
    scope, names = re.search(
        "Credential=[^/]+/([^,]+), SignedHeaders=([^,]+)", web.headers["Authorization"]
    ).groups()
    path, _, query = web.path.partition("?")
    query = "&".join(
        sorted(each if "=" in each else f"{each}=" for each in query.split("&") if each)
    )
    fields = "".join(f"{name}:{web.headers[name]}\n" for name in names.split(";"))
    digest = web.headers["X-Amz-Content-SHA256"] or hashlib.sha256(body).hexdigest()
    request = "\n".join(
        [web.command, path if "/s3/" in scope else quote(path), query, fields, names, digest]
    )
    key = f"AWS4{key}".encode()
    digest = hashlib.sha256(request.encode()).hexdigest()
    text = f"AWS4-HMAC-SHA256\n{web.headers['X-Amz-Date']}\n{scope}\n{digest}"
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


@pytest.fixture
def aws(online, route, monkeypatch):
    """Returns, for each request, whether it had the real credentials, and its body's size."""
    real = {
        "AWS_ACCESS_KEY_ID": "ASIAMADEUP0123456789",
        "AWS_SECRET_ACCESS_KEY": VALUE,
        "AWS_SESSION_TOKEN": "made-up-session",
    }
    online.env |= real
    verdicts = []

    def serve(web):
        body = b"".join(web.pieces())
        is_right = web.headers["Authorization"].endswith(aws_signature(web, body, VALUE))
        is_right &= real["AWS_ACCESS_KEY_ID"] in web.headers["Authorization"]
        verdicts.append(
            (is_right and web.headers["X-Amz-Security-Token"] == "made-up-session", len(body))
        )
        seen = json.dumps({"seen": web.headers["Authorization"]}).encode()
        web.reply(b"" if web.command == "PUT" else seen, 200 if is_right else 403)

    route(serve)
    monkeypatch.setattr(Web, "on_2015-03-31", serve, raising=False)
    return verdicts


AWS = [
    "--allow",
    "api.test",
    "--secret-in",
    "AWS_SECRET_ACCESS_KEY=aws-sigv4",
    "--env",
    "AWS_REGION=eu-west-1",
]
AWS += [
    f"--secret=AWS_{name}@api.test"
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")
]


@pytest.mark.slow
def test_the_aws_command_works_with_no_key_inside(online, aws):
    script = """head -c 3000000 /dev/zero > /tmp/big;
        aws="/usr/bin/aws --endpoint-url https://api.test"
        $aws s3 cp --only-show-errors /tmp/big 's3://own/a b+é.bin'
        $aws lambda invoke --function-name arn:f --qualifier 2 --payload e30= /tmp/out > /dev/null;
        cat /tmp/out; env"""
    result = online.run(script, *AWS)
    assert aws == [(True, 3000000), (True, 2)], result.err
    assert not re.search("7f3a9c|MADEUP|made-up-session|Signature=[0-9a-f]{64}", result.ok())


def test_only_a_signature_made_with_the_placeholder_is_replaced(online, internet, aws):
    curl = 'curl -sS --aws-sigv4 aws:amz:r:sts -H "X-Amz-Security-Token: $AWS_SESSION_TOKEN" '
    curl += "-d abc https://api.test/own"
    script = (
        f'{curl} -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" -H "Transfer-Encoding: chunked"'
    )
    script += f'; {curl} -u "$AWS_ACCESS_KEY_ID:another" -H "X-Key: $AWS_SECRET_ACCESS_KEY"'
    online.run(script, *AWS).ok()
    assert aws == [(True, 3), (False, 3)] and "placeholder" in internet.headers[1]["X-Key"]


def test_a_value_comes_from_a_masked_env_file(online, internet):
    online.init_git()
    online.write(".env", f'PORT=80\nKEY=old-value\nexport KEY="{VALUE}"\n')
    flags = (*SECRET, "--secret-from", "KEY=dotenv:.env")
    said = online.run(f"cat .env; {CURL} https://api.test/", *flags).ok()
    assert "PORT=80" in said and VALUE not in said and internet.headers[0]["Authorization"] == VALUE
    for more in (["--mode", "direct"], ["--mode", "readonly"], ["--ro", ".env"]):
        assert online.run("cat .env || :", "--rm", *flags, *more).ok() == ""
    online.run("true", "--rm", *flags, "--show", ".env").refused("not masked")
    online.run(
        "true",
        *SECRET,
        "--secret",
        "NONE@api.test",
        "--secret-from",
        "NONE=dotenv:.env",
        env={"KEY": VALUE},
    ).refused("does not set")
    online.host("git add .env; git commit -qm env").ok()
    online.run("true", "--rm", *flags).refused("not masked")


def counting(box):
    counter = box.write(box.outside / "count", "0")
    command = (
        f"n=$(($(cat {counter}) + 1)); echo $n > {counter}; [ $n != 4 ] && echo made-up-value-$n"
    )
    return "--secret-from", f"KEY=cmd:{command}"


def test_a_commands_secret_is_fetched_again_when_it_is_refused(online, internet, route):
    route(
        lambda web: web.reply(
            b"made-up-value-1 made-up-value-2", 200 if web.key.endswith(b"2") else 401
        )
    )
    ask = f"{CURL} -w ' %{{http_code}}\\n' https://api.test/own"
    said = online.run(f"{ask}; {ask}; KEY=x$KEY-; {ask}; {ask}", *SECRET, *counting(online)).ok()
    assert [line.split()[-1] for line in said.splitlines()] == ["401", "200", "401", "401"]
    assert "made-up" not in said.split("\n", 1)[1]
    assert online.read(online.outside / "count") == "2\n"


def test_a_commands_secret_is_fetched_again_when_it_is_old_and_kept_if_that_fails(online, internet):
    ask = f"sleep 0.3; {CURL} https://api.test/"
    result = online.run(
        f"{ask}; {ask}; {ask}; {ask}", *SECRET, *counting(online), "--secret-max-age", "200ms"
    )
    assert [each["Authorization"][-1] for each in internet.headers] == ["2", "3", "3", "5"]
    assert "has failed, so its old value stays" in result.err


def deflate_raw(data):
    return zlib.compress(data)[2:-4]


ENCODERS = {
    "gzip": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:], 1),
    "deflate": zlib.compress,
    "Deflate": deflate_raw,
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": lambda data: subprocess.run(["zstd"], input=data, capture_output=True).stdout,
}


@pytest.mark.parametrize("encoding", ENCODERS)
def test_a_compressed_reply_is_decoded_and_scrubbed(keyed, route, encoding):
    def serve(web):
        body = ENCODERS[encoding](web.key + b" " * (8 << 20) + web.key)
        web.reply(body[: -3 if "cut" in web.path else None], Content_Encoding=encoding)

    route(serve)
    script = f"{CURL} --compressed https://api.test/own https://api.test/own; "
    script += f"{CURL} -0 https://api.test/own"
    said = keyed.run(script, *SECRET).ok()
    assert len(said) == 3 * ((8 << 20) + 2 * len(VALUE)) and "7f3a9c" not in said
    assert keyed.run(f"{CURL} https://api.test/own/cut > /dev/null", *SECRET).status != 0


@pytest.mark.parametrize("status, encoding", [(200, "compress"), (200, "gzip, br"), (206, "gzip")])
def test_a_reply_that_cannot_be_decoded_is_refused(keyed, route, status, encoding):
    route(lambda web: web.reply(gzip.compress(web.key), status, Content_Encoding=encoding))
    assert (
        "cannot be checked for secrets" in keyed.run(f"{CURL} https://api.test/own", *SECRET).ok()
    )


@pytest.mark.parametrize(
    "reply, passes",
    [
        (b"HTTP/1.1 200\r\nContent-Length: 2\r\n\r\nok", True),
        (b"HTTP/1.1 200 OK\nContent-Length: 2\n\nok", True),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\ncontent-length: 2, 2\r\n\nok", True),
        (b"HTTP/1.0 200\nX-Long: a\n b\n\nok", True),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 1\r\n\r\nok", False),
    ],
    ids=["no-reason", "line-feeds", "equal-lengths", "folded", "unequal-lengths"],
)
def test_a_reply_that_browsers_accept_passes(user, internet, curl, reply, passes):
    with tcp_server(lambda peer: (read_head(peer), peer.sendall(reply))) as port:
        said = user.run(f"{curl} http://api.test:{port}/", "--allow", "api.test:*").ok()
    assert (said == "ok") == passes and (passes or "refused" in said)


STORED = {"ETag": '"1"', "Last_Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}


@pytest.mark.parametrize("encoding", ["gzip", "br", "zstd"])
def test_a_file_that_is_stored_compressed_keeps_its_bytes_but_no_secret(keyed, route, encoding):
    text = random.Random(1).randbytes(1 << 20).hex().encode()
    encode = gzip.compress if encoding == "gzip" else ENCODERS[encoding]
    clean = encode(text)

    def serve(web):
        body = encode(text + b" " + web.key + text) if "key" in web.path else clean
        web.reply(body, 206 if "range" in web.path else 200, Content_Encoding=encoding, **STORED)

    route(serve)
    said = keyed.run(f"{CURL} https://api.test/own https://api.test/own/range", *SECRET)
    assert said.data == clean * 2
    cut = keyed.run(f"{CURL} --compressed https://api.test/own/key", *SECRET)
    assert cut.status != 0 and "holds a secret" in cut.err and text.startswith(cut.data)


@pytest.mark.parametrize(
    "kind", ["grpc", "grpc;charset=utf-8", "grpc-web+proto", "connect+json", "grpc-web-text"]
)
def test_a_compressed_message_is_scrubbed_in_each_protocol_with_grpcs_frames(keyed, route, kind):
    def serve(web):
        message = gzip.compress(web.key)
        body = b"\3" + len(message).to_bytes(4, "big") + message
        web.reply(body, Content_Type=f"application/{kind}", Grpc_Encoding="gzip")

    route(serve)
    said = keyed.run(f"{CURL} https://api.test/own", *SECRET).data
    start = b"\2" + len(VALUE).to_bytes(4, "big") + b"cordon-KEY"
    assert b"cannot be checked" in said if "text" in kind else said.startswith(start)


def test_a_redirect_keeps_a_querys_secret_usable(keyed, internet, route):
    route(lambda web: web.reply(b"", 302, Location="/next?" + web.path.split("?")[1]))
    flags = (*SECRET, "--secret-in", "KEY=query:key")
    script = 'curl -fsSL "https://api.test/own/?key=$KEY"'
    keyed.run(script, *flags, env={"KEY": VALUE + "-longer-than-its-placeholder"}).ok()
    assert internet.requests[1][2] == internet.requests[0][2].replace("/own/", "/next")


def test_a_commands_secret_is_fetched_again_when_grpc_refuses_it(online, internet, route):
    route(lambda web: web.reply(b"", Grpc_Status="16"))
    online.run(f"{CURL} https://api.test/own https://api.test/own", *SECRET, *counting(online)).ok()
    assert [each["Authorization"][-1] for each in internet.headers] == ["1", "2"]

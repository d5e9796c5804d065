"""Names inside connections, rules on methods and paths, and traffic that must not be held up."""

import hashlib
import re

import pytest
from box import TIMEOUT, PYTHON
from internet import connecting, echo, read_head, saying, tcp_server

API = ("--allow", "api.test")
READING = ("--allow", "GET api.test/v1/**")


def statuses(box, words, *flags, port=80):
    return re.findall(r"HTTP/1.1 (\d+)", box.python(saying("api.test", port, words), *flags).out)


def get(path, *fields):
    return b"\r\n".join([b"GET " + path + b" HTTP/1.1", b"Host: api.test", *fields, b"", b""])


@pytest.mark.parametrize("flags", [API, READING])
def test_the_tls_server_name_must_match(online, internet, curl, flags):
    result = online.run(f"{curl} --connect-to ::api.test: https://other.test/v1/", *flags)
    assert "access denied" in result.err and "another host, other.test" in result.err
    assert internet.requests == []


def test_tls_without_a_server_name_is_refused(online, internet):
    wrap = "import ssl; ssl._create_unverified_context().wrap_socket(peer); print('done', end='')"
    assert online.call([PYTHON, "-c", connecting("api.test", 443, wrap)]).ok() == "done"
    assert "names no server" in online.python(connecting("api.test", 443, wrap), *API).err


def test_the_host_header_must_match(online, internet, curl):
    for url, flags in (("http://api.test/", API), ("https://api.test/v1/", READING)):
        assert "another host" in online.run(f"{curl} -H 'Host: other.test' {url}", *flags).out
    assert internet.requests == []


@pytest.mark.parametrize("port", [80, 8080])
@pytest.mark.parametrize(
    "words, expected",
    [
        (get(b"/") + b"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n", ["200", "403"]),
        (b"GET http://other.test/ HTTP/1.1\r\nHost: api.test\r\n\r\n", ["403"]),
        (b"\r\n\r\nget / HTTP/1.1\r\nHost: other.test\r\n\r\n", ["403"]),
        (b"GET / HTTP/1.1\nHost: other.test\n\n", ["400"]),
        (get(b"/", b"Host: other.test"), ["400"]),
        (b"CONNECT other.test:80 HTTP/1.1\r\nHost: api.test\r\n\r\n", ["400"]),
    ],
)
def test_no_spelling_reaches_another_host(user, internet, port, words, expected):
    assert statuses(user, words, "--allow", f"api.test:{port}", port=port) == expected
    assert internet.requests == [("GET", "api.test", "/")] * expected.count("200")


@pytest.mark.parametrize("port", [80, 8080])
def test_nor_does_a_request_that_comes_byte_by_byte(user, internet, port):
    words = b"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"
    drip = f"[(peer.send(bytes([b])), time.sleep(0.01)) for b in {words!r}]; peer.recv(1)"
    code = "import time\n" + connecting("api.test", port, drip)
    assert "denied api.test" in user.python(code, "--allow", f"api.test:{port}").err
    assert all(host != "other.test" for _, host, _ in internet.requests)


def test_other_protocols_pass_on_other_ports_only(user, internet):
    def greet(peer):
        peer.sendall(b"220 ready\r\n")
        echo(peer)

    talk = "print(peer.recv(99)); peer.send(b'ping'); print(peer.recv(99))"
    with tcp_server(greet) as port:
        result = user.python(connecting("api.test", port, talk), "--allow", "api.test:*")
    assert result.ok() == "b'220 ready\\r\\n'\nb'ping'\n"
    assert "only HTTP/1, TLS" in user.python(saying("api.test", 80, b"\0\1\2"), *API).err


def test_methods_and_paths(online, internet, curl):
    assert online.run(f"{curl} 'https://api.test/v1/a?b=/../c'", *READING).ok() == "hello\n"
    for request in ("-d x https://api.test/v1/a", "https://api.test/v2", "http://api.test/v1a"):
        assert "Cordon denied" in online.run(f"{curl} {request}", *READING).out
    assert internet.requests == [("GET", "api.test", "/v1/a?b=/../c")]
    result = online.run(f"{curl} -X PUT https://api.test/v2/x", *READING)
    assert "--allow 'PUT api.test/v2/x'" in result.out and "'PUT api.test/v2/x'" in result.err


def test_a_denied_method_leaves_the_others(online, internet, curl):
    flags = (*API, "--deny", "DELETE api.test", "--deny", "api.test/admin/**")
    script = f"for each in -XGET -XDELETE; do {curl} $each https://api.test/a; done"
    script += f"; {curl} https://api.test/Admin https://api.test/%61dmin/x"
    assert online.run(script, *flags).ok().count("forbids it") == 3
    assert internet.requests == [("GET", "api.test", "/a")]


@pytest.mark.parametrize(
    "path, seen",
    [
        (b"/v1//a/./b/../c", "/v1/a/c"),
        (b"/x/../%76%31/%7e", "/v1/~"),
        (b"/v1/@scope%2fname", "/v1/@scope%2Fname"),
        (b"/v1/../admin", None),
        (b"/v1/%2e%2e/admin", None),
        (b"/v1/..%2fadmin", None),
        (b"/v1/%252e%252e/admin", None),
        (b"/v1/..;/admin", None),
        (b"/v1/..\\admin", None),
        (b"/v1/%00", None),
    ],
)
def test_rule_and_server_see_the_same_path(user, internet, path, seen):
    assert (statuses(user, get(path), *READING) == ["200"]) == (seen is not None)
    assert [path for _, _, path in internet.requests] == ([seen] if seen else [])


@pytest.mark.parametrize(
    "fields",
    [
        [b"Content-Length: 0", b"Content-Length: 5"],
        [b"Content-Length: 0", b"Content-Length: 0"],
        [b"Content-Length: +0"],
        [b"Content-Length: 5", b"Transfer-Encoding: chunked"],
        [b"Transfer-Encoding: chunked", b"Transfer-Encoding: identity"],
        [b"Transfer-Encoding : chunked"],
        [b"Transfer-Encoding: xchunked"],
        [b"X-HTTP-Method-Override: DELETE"],
    ],
)
def test_ambiguous_requests_are_refused(user, internet, fields):
    assert statuses(user, get(b"/v1/a", *fields) + b"0\r\n\r\n", *READING) == ["400"]
    assert internet.requests == []


def test_no_upgrade_but_to_a_websocket_is_passed_on(user, internet):
    words = get(b"/v1/a", b"Connection: Upgrade, Host", b"Upgrade: h2c") + get(b"/admin")
    assert statuses(user, words, *READING) == ["200", "403"]
    assert internet.headers[0]["Upgrade"] is None
    assert internet.headers[0]["Connection"] == "keep-alive"


def test_a_host_with_request_rules_takes_nothing_but_http(user, internet):
    received = []
    with tcp_server(received.append) as port:
        result = user.python(saying("api.test", port, b"\0"), "--allow", f"GET api.test:{port}")
    assert "only HTTP/1, or HTTP/2 in TLS, may pass" in result.err and received == []


def test_tls_is_opened_only_where_it_must_be(online, internet):
    flags = (*READING, "--allow", "other.test")
    show = "curl -sSv https://{}/v1/ 2>&1 | grep issuer:"
    assert "Cordon" in online.run(show.format("api.test"), *flags).ok()
    assert "company" in online.run(show.format("other.test"), *flags).ok()


def test_the_servers_certificate_is_verified(box, internet, curl):
    fetch = curl + " -k https://{}/v1/"
    assert "not trusted" in box.run(fetch.format("api.test"), *READING).out
    box.env["SSL_CERT_FILE"] = str(internet.roots)
    assert "mismatch" in box.run(fetch.format("wrong.test"), "--allow", "GET wrong.test").out
    assert internet.requests == []
    assert box.run(fetch.format("api.test"), *READING).ok() == "hello\n"


@pytest.fixture(params=["tunnel", "opened"])
def passage(request, online):
    online.env["KEY"] = "made-up-key"
    return (*API, "--secret", "KEY@api.test") if request.param == "opened" else API


def test_a_streamed_reply_is_not_held_back(online, internet, passage):
    command = [online.program, "run", *passage, "curl", "-sSN", "https://api.test/events"]
    with online.start(command) as process:
        assert process.stdout.readline() == b"data: first\n"
        internet.go.set()
        assert process.stdout.read() == b"\ndata: second\n\n"


def test_a_large_upload_is_not_held_back(online, internet, passage):
    block = bytes(range(256)) * 4096
    command = [online.program, "run", *passage, "curl", "-sST-", "https://api.test/upload"]
    with online.start(command) as process:
        process.stdin.write(block)
        assert internet.go.wait(TIMEOUT)
        answer, _ = process.communicate(block * 63, TIMEOUT)
    assert answer.decode() == hashlib.sha256(block * 64).hexdigest()


def test_a_kept_connection_outlives_the_servers(user, internet):
    def answer_once(peer):
        peer.recv(9999)
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    ask = f"peer.send({get(b'/')!r}); print(peer.recv(99)[9:12].decode()); time.sleep(0.3)"
    with tcp_server(answer_once) as port:
        code = "import time\n" + connecting("api.test", port, f"{ask}; {ask}")
        assert user.python(code, "--allow", "api.test:*").ok() == "200\n200\n"


def test_a_body_is_never_read_as_a_request(user, internet):
    hidden = b"DELETE /admin HTTP/1.1\r\nHost: other.test\r\n\r\n"
    words = get(b"/echo", b"Content-Length: %d" % len(hidden)) + hidden
    flags = ("--allow", "GET,POST api.test/echo")
    assert statuses(user, words, *flags) == ["400"]
    assert statuses(user, b"POST" + words[3:], *flags) == ["200"]
    assert internet.requests == [("POST", "api.test", "/echo")]
    # The control: this server does leave the body unread.
    assert statuses(user, words + get(b"/"), *API)[:2] == ["200", "200"]
    assert ("DELETE", "other.test", "/admin") in internet.requests


def test_a_client_that_gives_up_is_not_waited_for(user, internet, curl):
    def stall(peer):
        peer.makefile("rb").read()
        internet.go.set()

    with tcp_server(stall) as port:
        with user.live(f"{curl} -m 0.3 api.test:{port} || true", ":", "--allow=api.test:*"):
            assert internet.go.wait(TIMEOUT)


def test_a_reply_that_cuts_an_upload_short_arrives(user, internet):
    def refuse(peer):
        peer.recv(1)
        peer.sendall(b"too large")
        peer.shutdown(1)

    upload = (
        "import contextlib\n    with contextlib.suppress(OSError): peer.sendall(bytes(1 << 25))"
    )
    with tcp_server(refuse) as port:
        code = connecting("api.test", port, upload + "\n    print(peer.recv(99))")
        assert (
            user.python(f"exec({code!r});" * 10, "--allow=api.test:*").ok() == "b'too large'\n" * 10
        )


def test_another_upgrade_passes_where_any_protocol_may(user, internet):
    def switch(peer):
        if b"Upgrade: tcp" in read_head(peer):
            peer.sendall(b"HTTP/1.1 101 Yes\r\nUpgrade: tcp\r\n\r\n")
            echo(peer)

    with tcp_server(switch) as port:
        code = saying("api.test", port, get(b"/", b"Connection: Upgrade", b"Upgrade: tcp") + b"raw")
        assert user.python(code, "--allow=api.test:*").ok().endswith("raw")
        assert user.python(code, "--allow=GET api.test:*").ok() == ""


def test_the_proxy_fetches_an_https_url_with_the_systems_roots(root, internet):
    code = saying("127.0.0.1", 1023, b"GET https://api.test/ HTTP/1.0\r\n\r\n").replace(
        "peer.shutdown(1); ", ""
    )
    assert "not trusted" in root.python(code, *API).ok()
    trust = f'mount --bind {internet.roots} /etc/ssl/certs/ca-certificates.crt; exec "$@"'
    command = ["unshare", "--mount", "sh", "-ec", trust, "sh", root.program, "run", *API]
    assert root.call([*command, PYTHON, "-c", code]).ok().endswith("hello\n")

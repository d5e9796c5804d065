"""What the allowlist opens and what it keeps closed, and how a denial explains itself."""

import json
import shlex
import subprocess

import pytest
from box import PYTHON
from internet import PRIVATE, PUBLIC, PUBLIC6, connecting, echo, saying, tcp_server

API = ("--allow", "api.test")
# What a denied connect gives through nftables, and through a seccomp listener.
DENIED = ("ECONNREFUSED", "EACCES")


def remedy(result):
    return shlex.split(result.err.split("add: ")[1].splitlines()[0])


@pytest.mark.uid_matters
def test_the_first_connection_may_come_at_once(online, internet, curl):
    assert online.run(f"{curl} http://api.test/ https://api.test/", *API).ok() == "hello\n" * 2
    assert internet.requests == [("GET", "api.test", "/")] * 2


@pytest.mark.parametrize("flags", [(), ("--network", "allowlist"), ("--network", "none", *API)])
@pytest.mark.uid_matters
def test_an_empty_allowlist_allows_nothing(box, internet, flags):
    assert box.both(connecting("api.test", 80), *flags) == ("connected", "unknown")
    assert box.python(connecting(PUBLIC, 80), *flags).ok() in ("ENETUNREACH", *DENIED)
    assert box.run("curl -f http://api.test/", *flags).status != 0
    assert internet.requests == []


def test_allowing_a_host_opens_its_listed_ports_only(box, internet):
    bare, inside = box.both(connecting("api.test", 8080), *API)
    assert bare == "connected" and inside in DENIED
    assert box.python(connecting("api.test", 8080), "--allow", "api.test:8080").ok() == "connected"
    assert box.python(connecting("api.test", 80), "--allow", "api.test:8080").ok() in DENIED
    assert box.python(connecting(PUBLIC, 80), *API).ok() in DENIED


@pytest.mark.parametrize(
    "flags, host",
    [
        (("--allow", "*.api.test"), "deep.down.api.test"),
        (("--allow", "API.test."), "Api.TEST."),
        (("--allow", "xn--bcher-kva.test"), "bücher.test"),
        (("--allow", f"{PUBLIC}:80"), PUBLIC),
        (("--allow", "10.9.0.0/16:70-90"), PRIVATE),
        (("--allow", f"[{PUBLIC6}]:80"), PUBLIC6),
        (("--allow", "six.test"), "six.test"),
        (("--allow", "half.test"), "half.test"),
        (("--network", "public"), "any.test"),
        (("--network", "public"), PUBLIC),
    ],
)
@pytest.mark.uid_matters
def test_each_kind_of_rule_works_beside_a_server_inside(box, internet, flags, host):
    own = "import socket; own = socket.create_server(('', 80), family=10, dualstack_ipv6=True)\n"
    inside = "\nsocket.create_connection(('localhost', 80)); own.accept(); print('own')"
    code = own + saying(host, 80, b"GET / HTTP/1.0\r\n\r\n") + inside
    assert box.python(code, *flags).ok().endswith("hello\nown\n")


@pytest.mark.parametrize(
    "name", ["leak.evil.test", "api.test.evil.test", "evilapi.test", "sub.api.test", "wild.test"]
)
def test_a_denied_name_is_never_looked_up(box, internet, name):
    flags = (*API, "--allow", "*.wild.test")
    assert box.python(connecting(name, 80), *flags).ok() == "unknown"
    for proxy in ("", "-p", '-x "$SOCKS_PROXY"'):
        assert box.run(f"curl -f {proxy} http://{name}/", *flags).status != 0
    assert internet.lookups == [] and internet.requests == []
    box.run(f"curl -f http://{name}/", "--allow", name).ok()
    assert name in internet.lookups


@pytest.mark.uid_matters
def test_udp_goes_nowhere(box, internet):
    send = "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('%s', 53))" % PUBLIC
    assert "unreachable" in box.python(send, "--network", "public").err


@pytest.mark.parametrize(
    "name", [b"api.test\x00.evil.test", b"api.test\x1b", b"0x7f.1", b"a..test"]
)
def test_a_malformed_name_is_refused_at_the_proxy(user, internet, name):
    socks = b"\x05\x01\x00\x05\x01\x00\x03" + bytes([len(name)]) + name + b"\x00\x50"
    assert user.python(saying("127.0.0.1", 1023, socks), "--network", "public").out[2:4] == "\5\2"
    connect = b"CONNECT " + name + b":80 HTTP/1.1\r\n\r\n"
    assert " 400 " in user.python(saying("127.0.0.1", 1023, connect), "--network", "public").out
    assert internet.lookups == []


@pytest.mark.parametrize(
    "how", ["-p", "--socks5-hostname 127.0.0.1:1023", "--socks5 127.0.0.1:1023"]
)
def test_connect_and_socks_are_offered(online, internet, how):
    assert (
        online.run(f"curl -sS {how} http://api.test https://api.test", *API).ok() == "hello\n" * 2
    )
    assert online.run(f"curl -sS {how} http://api.test:8080", *API).status != 0
    assert len(internet.requests) == 2


@pytest.mark.parametrize("deny", ["api.test", "*.test", "api.test:80", "203.0.113.0/24"])
@pytest.mark.parametrize("opening", [API, ("--network", "public")])
def test_a_denial_wins(user, internet, curl, deny, opening):
    result = user.run(f"{curl} -f http://api.test/", "--deny", deny, *opening)
    assert result.status != 0 and f"--deny {shlex.quote(deny)} forbids it" in result.err
    assert "add:" not in result.err and internet.requests == []


def test_an_address_is_no_way_around_a_denied_name(online, internet):
    fetch = f"curl -f --noproxy '*' --connect-to ::{PUBLIC}: "
    flags = ("--network", "public", "--deny", "other.test")
    for scheme in ("http", "https"):
        assert online.run(f"{fetch} {scheme}://other.test", *flags).status != 0
        online.run(f"{fetch} {scheme}://api.test", *flags).ok()
    assert online.run(f"curl -k -H 'Host: other.test' https://{PUBLIC}", *flags).status != 0
    assert [host for _, host, _ in internet.requests] == ["api.test"] * 2


@pytest.mark.parametrize(
    "name, address", [("intranet.test", PRIVATE), ("inward.test", "127.0.0.1")]
)
def test_a_name_that_leads_inward_needs_its_address_named(box, internet, curl, name, address):
    fetch = f"{curl} http://{name}/"
    for flags in (
        ("--allow", name),
        ("--network", "public"),
        ("--allow", name, "--allow=0.0.0.0/0"),
    ):
        refused = box.run(fetch, *flags)
        assert f"it resolves to {address}" in refused.out and internet.requests == []
    assert remedy(refused) == ["--add-host", f"{name}={address}"]
    assert box.run(fetch, "--allow", name, *remedy(refused)).ok() == "hello\n"
    assert box.run(fetch, "--allow", name, "--allow", f"{address}:80").ok() == "hello\n"


def test_add_host_allows_nothing_by_itself(box, internet):
    flags = ("--add-host", f"db.example={PRIVATE}", *API)
    assert box.python(connecting("db.example", 80), *flags).ok() in DENIED
    assert box.python(connecting(PRIVATE, 80), *flags, "--allow", "db.example").ok() in DENIED


def test_the_address_that_was_checked_is_the_one_dialled(user, internet):
    internet.answers = [PUBLIC, PRIVATE]
    with tcp_server(lambda peer: peer.sendall(b"public")) as port:
        with tcp_server(lambda peer: peer.sendall(b"private"), PRIVATE, port):
            result = user.python(saying("fickle.test", port, b""), "--allow", "fickle.test:*")
    assert result.ok() == "public" and internet.answers == [PRIVATE]


def test_the_hosts_own_address_is_not_the_internet(user, internet):
    own = "198.51.100.4"
    pair = f"ip link add own type veth peer name peer; ip address add {own} dev own"
    subprocess.run(["sh", "-ec", f"{pair}; ip link set own up"], check=True)
    try:
        with tcp_server(echo, own) as port:
            assert user.both(connecting(own, port), "--network", "public") == (
                "connected",
                "ECONNREFUSED",
            )
            assert user.python(saying(own, port, b"\0"), "--allow", f"{own}:{port}").ok() == "\0"
    finally:
        subprocess.run(["ip", "link", "delete", "own"], check=True)


@pytest.mark.parametrize("flags", [(), ("--allow", "other.test")])
@pytest.mark.parametrize(
    "url, rule",
    [
        ("http://api.test/", "api.test"),
        ("https://api.test/", "api.test"),
        ("http://api.test:8080/", "api.test:8080"),
        (f"http://{PUBLIC}:8080/", f"{PUBLIC}:8080"),
        (f"http://[{PUBLIC6}]/", f"[{PUBLIC6}]"),
    ],
)
def test_the_summary_gives_the_option_that_works(user, internet, flags, url, rule):
    # With the network off, the kernel refuses a literal address before Cordon sees it.
    if not flags and "api.test" not in url:
        flags = ("--network", "allowlist")
    user.env["SSL_CERT_FILE"] = str(internet.roots)
    result, report = user.reported(f"curl -fg '{url}'", *flags)
    assert result.status != 0 and remedy(result) == ["--allow", rule]
    assert [denial["remedy"] for denial in report["denials"]] == [["--allow", rule]]
    assert user.run(f"curl -fg '{url}'", *flags, *remedy(result)).ok() == "hello\n"


def test_a_client_is_told_why(box, internet):
    assert "--allow other.test\n" in box.run("curl http://other.test/", *API, "--quiet").out
    tunnel = f"{PYTHON} -c 'import urllib.request as r; r.urlopen(\"https://other.test\")'"
    assert "403 Cordon denied other.test:443: no rule" in box.run(tunnel, *API, "--quiet").err


def test_a_failure_is_no_denial(user, internet, curl):
    flags = ("--allow", "nowhere.test", "--allow", "api.test:81")
    result, report = user.reported(f"{curl} http://nowhere.test http://api.test:81", *flags)
    assert "name was not found" in result.out and "Connection refused" in result.out
    assert report["denials"] == [] and len(report["network_failures"]) == 2


def test_a_flood_of_denials_is_folded(user, internet):
    result, report = user.reported("getent hosts $(seq -f 'n%g.test' 300) || true")
    assert len(report["denials"]) == 100 and result.err.count("\n") == 10
    assert "and over 92 more" in result.err


@pytest.mark.uid_matters
def test_a_program_that_forbids_debuggers_is_served_too(box, internet):
    sealed = "import ctypes; assert ctypes.CDLL(None).prctl(4, 0, 0, 0, 0) == 0\n"
    request = b"GET / HTTP/1.0\r\n\r\n"
    assert box.python(sealed + saying("api.test", 80, request), *API).ok().endswith("hello\n")
    assert box.python(sealed + connecting("api.test", 8080), *API).ok() == "ECONNREFUSED"
    assert box.python(sealed + connecting(PUBLIC, 80), *API).ok() in ("ENETUNREACH", *DENIED)


def test_the_network_works_inside_another_sandbox(user, internet):
    inner = f"{user.program} run --allow api.test -- curl -sS --noproxy '*' http://api.test/"
    outer = ("--allow-nesting", "--ro", user.program.removesuffix("/bin/cordon"))
    assert user.run(inner, *outer, *API).ok() == "hello\n"
    assert "Cordon" in user.run(inner, *outer, "--allow", "other.test").out
    assert len(internet.requests) == 1


def test_explain_shows_the_network_and_no_password(user, internet):
    user.env["HTTPS_PROXY"] = "http://ada:made-up@proxy.test:3128"
    flags = (
        "--allow",
        "@pypi",
        "--deny",
        "*.evil.test",
        "--secret",
        "KEY@pypi.org",
        "--publish=80",
    )
    text = user.cordon("explain", *flags).ok()
    for words in (
        "pypi.org:443  (@pypi)",
        "*.evil.test",
        "KEY goes to pypi.org",
        "proxy.test:3128",
    ):
        assert words in text
    network = user.plan(*flags)["network"]
    assert network["mode"] == "allowlist"
    assert network["published"] == [{"port": 80, "at": "localhost:80"}]
    assert "made-up" not in text + json.dumps(network)


@pytest.mark.parametrize(
    "flag, words",
    [
        ("--allow=https://api.test/", "api.test:443"),
        ("--allow=*", "--network public"),
        ("--allow=@gitlub", "@github"),
        ("--deny=bücher.test", "punycode"),
        ("--network=host", "none, allowlist or public"),
        ("--add-host=db:10.0.0.1", "NAME=ADDRESS"),
        ("--host-port=0", "1 to 65535"),
        ("--publish=a:b", "HOSTPORT:PORT"),
        ("--secret-from=KEY=env:OTHER", "no --secret"),
    ],
)
def test_a_bad_option_is_refused(user, flag, words):
    user.run("touch ran", flag).refused(words)
    assert user.sandboxes() == []


def test_the_advice_works_after_network_none_too(user, internet):
    fetch, off = "curl -f http://api.test/", ("--network", "none")
    assert user.run(fetch, *off, *remedy(user.run(fetch, *off))).ok() == "hello\n"


@pytest.mark.parametrize("name", ["secret", "secret.in"])
def test_a_search_domain_completes_only_a_name_that_a_rule_gives(user, internet, name):
    user.env["LOCALDOMAIN"] = "corp.test"
    assert user.run(f"curl -f http://{name}/", "--network=public", "--deny=*.corp.test").status != 0
    assert f"{name}.corp.test" not in internet.lookups
    assert user.run(f"curl -f http://{name}/", "--allow", name).ok() == "hello\n"


def test_rules_that_do_less_than_they_seem_to_are_pointed_out(user):
    plan = user.plan("--network=public", "--allow=GET api.test", "--deny=other.test")
    assert "narrows nothing" in plan["notices"][0] and "denied by name" in plan["caveats"][0]

"""A secret reaches its host, and nothing else."""

import base64
import json
import os
from pathlib import Path

import pytest
from box import PYTHON, descendants
from internet import PRIVATE, connecting

VALUE = "sk-made/up+7f3a9c1e5b2d"
FLAGS = ("--allow", "api.test", "--allow", "other.test", "--secret", "KEY@api.test")
BEARER = '-H "Authorization: Bearer $KEY"'


@pytest.fixture
def keyed(online):
    online.env["KEY"] = VALUE
    return online


# As it is, and at any offset in base64.
FORMS = [VALUE.encode()] + [base64.b64encode(b"x" * n + VALUE.encode())[4:-4] for n in range(3)]


def holds_value(data):
    return any(form in data for form in FORMS)


def test_only_its_host_gets_the_real_value(keyed, internet, curl):
    result = keyed.run(f"echo $KEY; {curl} {BEARER} https://api.test/ https://other.test/", *FLAGS)
    assert result.ok() == "cordon-KEY-placeholder\nhello\nhello\n"
    seen = [headers["Authorization"] for headers in internet.headers]
    assert seen == [f"Bearer {VALUE}", "Bearer cordon-KEY-placeholder"]


def test_one_hosts_secret_does_not_go_to_anothers(keyed, internet, curl):
    keyed.env["SECOND"] = "another-made-up-key"
    flags = (*FLAGS, "--secret", "SECOND@other.test")
    keyed.run(f'{curl} -u "$KEY:$SECOND" -H "X-Both: $KEY $SECOND" https://other.test', *flags).ok()
    assert internet.headers[0]["X-Both"] == "cordon-KEY-placeholder another-made-up-key"
    basic = base64.b64decode(internet.headers[0]["Authorization"][6:])
    assert basic == b"cordon-KEY-placeholder:another-made-up-key"


@pytest.mark.uid_matters
def test_the_real_value_is_nowhere_to_be_found(keyed, internet):
    fetch = f"for to in echo drip; do curl -sSi {BEARER} https://api.test/$to; "
    fetch += 'curl -sSi -u "git:$KEY" https://api.test/$to; done'
    # The forms come on standard input, and so are in no file, variable or argument themselves.
    places = "/proc/[0-9]*/environ /proc/[0-9]*/cmdline /etc /run /tmp /var /dev/shm ~"
    script = f"({fetch}) </dev/null | tee echoed ~/echoed; env; grep -rlsFf - {places} || true"
    forms = b"\n".join(FORMS)
    # The control: the same search finds a key that is simply passed in.
    control = keyed.run(script, "--rm", "--allow=api.test", "--env=KEY", input=forms).ok()
    assert holds_value(control.encode()) and "/environ\n" in control and "/echoed\n" in control
    internet.reset()

    result = keyed.run(script, *FLAGS, "--report", keyed.root / "report.json", input=forms)
    assert result.ok().count("200 OK") == 4
    assert "/environ\n" not in result.out and "/echoed\n" not in result.out
    assert result.out.splitlines()[-1].count("=") > 0, "the search named a file"
    assert all(holds_value(headers["Authorization"].encode()) for headers in internet.headers)
    assert not holds_value(result.data + result.err.encode())
    assert b"PRIVATE KEY" not in keyed.run("cat /run/cordon/*.pem", *FLAGS).data
    stored = [path for path in keyed.root.rglob("*") if path.is_file()]
    assert len([path for path in stored if path.name == "echoed"]) == 2
    assert not any(holds_value(path.read_bytes()) for path in stored)


@pytest.mark.uid_matters
def test_no_process_but_the_gateway_is_given_it(keyed, internet):
    with keyed.live(f"curl -sS {BEARER} https://api.test/", ":", *FLAGS) as process:
        family = [Path(f"/proc/{pid}") for pid in descendants(process.pid)]
        assert "cordon-gateway\n" in [(each / "comm").read_text() for each in family]
        for each in family:
            assert not holds_value(
                (each / "cmdline").read_bytes() + (each / "environ").read_bytes()
            )


def test_a_websocket_is_scrubbed_and_not_held_back(keyed, internet):
    head = "GET /socket HTTP/1.1|Host: api.test|Connection: Upgrade|Upgrade: websocket|"
    head += (
        "Sec-WebSocket-Extensions: permessage-deflate|"
        "Authorization: Bearer cordon-KEY-placeholder||"
    )
    talk = [
        "import ssl",
        "peer = ssl.create_default_context().wrap_socket(peer, server_hostname='api.test')",
        f"peer.send({head!r}.replace('|', '\\r\\n').encode())",
        "lines = peer.makefile('rb')",
        "list(iter(lines.readline, b'\\r\\n'))",
        "frame = lambda: lines.read(lines.read(2)[1]).decode()",
        "print(frame() + frame() + frame())",
        # This ends as the secret begins.
        "peer.send(b'\\x81\\x84\\0\\0\\0\\0 sk-')",
        "print(frame())",
    ]
    result = keyed.python(connecting("api.test", 443, "; ".join(talk)), *FLAGS)
    assert result.ok() == "Bearer cordon-KEY-placeholder-\n sk-\n"
    assert internet.headers[0]["Authorization"] == f"Bearer {VALUE}"
    assert internet.headers[0]["Sec-WebSocket-Extensions"] is None


def test_it_does_not_cross_the_internet_unencrypted(keyed, internet, curl):
    fetch = f"{curl} {BEARER} http://api.test/"
    assert "unencrypted" in keyed.run(fetch, *FLAGS).out and internet.requests == []
    assert keyed.run(fetch, *FLAGS, "--secret", "KEY@api.test:80").ok() == "hello\n"
    assert keyed.run(fetch, *FLAGS, "--add-host", f"api.test={PRIVATE}").ok() == "hello\n"
    assert [headers["Authorization"] for headers in internet.headers] == [f"Bearer {VALUE}"] * 2


@pytest.mark.parametrize("source", ["env:OTHER", "file:keys/key", "cmd:rev ../../outside/key"])
def test_each_source(online, internet, source):
    online.env["OTHER"] = VALUE
    online.write("keys/key", VALUE + "\n")
    online.write(online.outside / "key", VALUE[::-1] + "\n")
    script = f"cat; curl -sS {BEARER} https://api.test/"
    result = online.run(script, *FLAGS, "--secret-from", f"KEY={source}", input=b"typed ")
    assert result.ok() == "typed hello\n"
    assert internet.headers[0]["Authorization"] == f"Bearer {VALUE}"


@pytest.mark.parametrize("workspace", ["staged", "copy", "direct"])
@pytest.mark.uid_matters
def test_a_secrets_file_is_hidden(box, workspace):
    box.write("key", VALUE)
    flags = (*FLAGS, "--secret-from", "KEY=file:key", "--mode", workspace)
    assert not holds_value(box.run("cat key", *flags).data)
    assert not any(holds_value(path.read_bytes()) for path in box.state.rglob("key"))


@pytest.mark.parametrize(
    "variables, flags, words",
    [
        ({}, (), "not set"),
        ({"KEY": ""}, (), "empty"),
        ({"KEY": VALUE + "\r\nX-Evil: 1"}, (), "several lines"),
        ({"KEY": VALUE, "COPY": f"x{VALUE}"}, ("--env", "COPY"), "COPY would bring"),
        ({}, ("--secret-from", f"KEY=cmd:echo {VALUE}; false"), "command failed"),
        ({}, ("--secret-from", "KEY=file:missing"), "No such file"),
        ({}, ("--secret-from", f"KEY={VALUE}"), "NAME=env:"),
        ({}, ("--secret", f"{VALUE}@api.test"), "NAME@HOST"),
    ],
)
def test_a_secret_that_cannot_be_kept_stops_the_run(user, variables, flags, words):
    result = user.run("touch ran", *FLAGS, *flags, env=variables)
    result.refused(words)
    assert VALUE not in result.err and user.sandboxes() == []


def test_a_value_in_the_command_stops_the_run(user):
    user.run(f"echo {VALUE}", *FLAGS, env={"KEY": VALUE}).refused("in the command")


def test_a_secret_allows_no_host(keyed, internet):
    result = keyed.python(connecting("api.test", 443), "--secret", "KEY@api.test")
    assert result.ok() == "unknown" and "no rule allows; add --allow api.test" in result.err


def test_each_sandbox_has_its_own_authority(keyed, internet):
    first, second = (keyed.run("head -20 $SSL_CERT_FILE", "--rm", *FLAGS).ok() for _ in range(2))
    assert first != second


def test_a_key_beside_the_hosts_roots_stays_outside(box, internet):
    both = internet.roots.read_text() + (internet.directory / "company.key").read_text()
    box.env["SSL_CERT_FILE"] = os.fspath(box.write(box.outside / "both.pem", both))
    assert box.run("cat $SSL_CERT_FILE", "--allow=api.test").ok() == internet.roots.read_text()


@pytest.mark.parametrize(
    "command",
    [
        [PYTHON, "-c", "import urllib.request as r; print(r.urlopen('https://api.test').status)"],
        ["node", "-e", "fetch('https://api.test').then(reply => console.log(`${reply.status}`))"],
    ],
    ids=["python", "node"],
)
def test_runtimes_trust_the_authority(keyed, internet, command):
    assert keyed.cordon("run", *FLAGS, "--", *command).ok() == "200\n"


def test_a_mirrors_address_does_not_carry_it_in(keyed, internet):
    keyed.write(keyed.home / ".npmrc", "registry=https://npm.test/${KEY}/me/")
    keyed.write(keyed.home / ".condarc", "channel_alias: https://me:pa,ss#word@a.test/${KEY}")
    flags = (*FLAGS, "--allow=@npm", "--allow=@conda")
    inside = keyed.run("cat ~/.npmrc ~/.condarc", *flags).ok()
    npmrc, condarc = inside.split("\n", 1)
    assert npmrc == "registry=https://npm.test/${KEY}/me/"
    assert json.loads(condarc) == {"channel_alias": "https://a.test/${KEY}"}
    keyed.write(keyed.home / ".npmrc", f"registry=https://npm.test/{VALUE}/me/")
    keyed.run(":", *flags).refused("would be in", ".npmrc")


@pytest.mark.parametrize(
    "flag, words",
    [
        ("--seed=~/.netrc=password {}", ".netrc (--seed)"),
        ("--seed=~/{}=", "a path from --seed"),
        ("--env={}=1", "the name of a variable"),
        ("--deny=api.test/bot{}/**", "a network rule"),
    ],
)
def test_no_option_carries_it_in(keyed, flag, words):
    keyed.env["KEY"] = "made-up-9e41c7"
    keyed.run(":", "--rm", *FLAGS, flag.format("harmless")).ok()
    result = keyed.run(":", *FLAGS, flag.format(keyed.env["KEY"]))
    result.refused("the secret KEY", words)
    assert keyed.env["KEY"] not in result.err


def test_a_byte_order_mark_is_no_part_of_it(keyed, internet, curl):
    file = keyed.write(keyed.outside / "key", f"\ufeff{VALUE}\r\n")
    keyed.run(f"{curl} {BEARER} https://api.test/", *FLAGS, f"--secret-from=KEY=file:{file}").ok()
    assert internet.headers[0]["Authorization"] == f"Bearer {VALUE}"

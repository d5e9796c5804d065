"""Several keys on one server: the keys file, quotas, policies, and changes while it runs."""

import hashlib
import http.client
import json
import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from box import wait_until
from route_search import Prober
from serving import KEY, serve
from teams import Feed, connect, get, key_of, metrics, serve_team, state_of, succeeds, table

ADA, BOB = table("ada"), table("bob")
SERVE = ("serve", "--quiet", "--listen", "127.0.0.1:0", "--keys")


def test_add_key_prints_a_key_that_works_and_stores_only_its_hash(user):
    path = user.outside / "new/keys.toml"
    add = ("serve", "--keys", path, "--add-key")
    first = user.cordon(*add, "ada").ok().strip()
    user.cordon(*add, "ada").refused("has a key named ada already")
    assert path.stat().st_mode & 0o777 == 0o600
    with serve_team(user, path.read_text(), path=path) as team:
        second = user.cordon(*add, "ci.bot").ok().strip()
        wait_until(lambda: "reloaded" in team.said())
        assert get(team.holding(second), "/sandboxes") == []
        team.holding(first).create()
        digest = hashlib.sha256(first.encode()).hexdigest()
        assert team.holding(digest).ask("GET", "/sandboxes")[0] == 401
    stored = [each for each in user.root.rglob("*") if each.is_file()]
    assert not [each for each in stored if first.encode() in each.read_bytes()]


def test_the_sdk_works_with_a_key_of_the_file(user):
    with serve_team(user, table("ada", 'limits.memory = "512M"')) as team:
        assert team["ada"].node("code-smoke.mjs") == "42\n"
        assert metrics(team["ada"])["cordon_sandboxes_created_total"] == 1


def test_with_a_keys_file_no_key_is_made_up(user):
    path = user.write(user.outside / "keys.toml", ADA)
    with user.start([user.program, *SERVE, path]) as server:
        port = int(server.stdout.readline().rpartition(b":")[2])
        for key, status in ((key_of("ada"), 200), ("", 401)):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connection.request("GET", "/sandboxes", headers={"X-API-KEY": key})
            assert connection.getresponse().status == status
            connection.close()
        server.terminate()
        assert b"KEY" not in server.stdout.read()


def test_the_single_key_keeps_its_sandboxes_beside_a_keys_file(user):
    with serve(user) as server:
        sandbox = server.create()
    with serve_team(user, ADA) as team:
        assert succeeds(team.server, sandbox, "true") and get(team["ada"], "/sandboxes") == []
    path = user.write(user.outside / "keys.toml", table("default", key=KEY))
    result = user.cordon(*SERVE, path, env={"CORDON_API_KEY": KEY})
    result.refused("keys.toml:1: [default] has the name or the key of $CORDON_API_KEY")


BROKEN = {
    "ada = 1": ":1: expected a table",
    "[ada]": ":1: [ada] has no sha256",
    f'[ada]\nsha256 = "{key_of("ada")}"': ":2: sha256: write the 64 hexadecimal digits",
    ADA + table("bob", key=key_of("ada")): "[bob] has the same key as [ada]",
    ADA + ADA: ":3: ",
    table('"a b"'): "a key's name has up to 64",
    table("ada", "max_sandboxes = 1"): ":3: unknown key 'max_sandboxes'; did you mean 'max-sand",
    table("ada", "max-rate = 0"): ":3: max-rate: write a whole number of at least 1",
    table("ada", 'memory = "1G"'): "did you mean 'memory' under [limits]?",
    table("ada", "[limits]", 'memory = "1G"'): "as in [NAME.limits]",
    table("ada", 'limits.memory = "1G"'): ":3: [ada] cannot have --memory 1G",
    table("ada", 'network.allow = ["b.test"]'): ":3: [ada] cannot have --allow b.test",
    table("ada", 'network.mode = "public"'): "cannot have --network public",
    table("ada", 'network.secret = ["HOME@a.test"]'): "cannot have --secret HOME@a.test",
    table("ada", 'files.ro = ["/var"]'): "cannot have --ro /var",
    table("ada", "files.ro = []"): "cannot replace the server's --ro",
    table("ada", 'files.mode = "direct"'): "cannot have --mode direct",
    table("ada", 'process.user = "root"'): "cannot have --user root",
    table("ada", "process.sudo = true"): "cannot have --sudo",
    table("ada", 'backend = "chroot"'): "cannot have --backend chroot",
}


def test_a_broken_or_widening_file_is_refused_at_the_start(user):
    for content, error in BROKEN.items():
        path = user.write(user.outside / "keys.toml", content)
        result = user.cordon(*SERVE, path, "--memory", "256M", "--allow", "a.test")
        assert result.status == 125 and error in result.err, result.err
        assert result.out == "" and key_of("ada") not in result.err
    user.cordon(*SERVE, user.write(path, ADA, 0o666)).refused("chmod o-w")
    user.cordon(*SERVE, user.outside / "none").refused("cannot read the keys")


def test_a_file_from_another_editor_is_read(user):
    digest = hashlib.sha256(key_of("ada").encode()).hexdigest()
    text = "\ufeff" + table("ada", "max-sandboxes = 1").replace(digest, digest.upper())
    with serve_team(user, text.replace("\n", "\r\n")) as team:
        assert metrics(team["ada"])["cordon_sandboxes_limit"] == 1


def test_a_broken_file_keeps_the_last_good_one_and_says_so(user):
    watcher = table("watch", "monitor = true")
    with serve_team(user, ADA, watcher) as team:
        sandbox = team["ada"].create()
        team.rewrite(BOB, "[oops", outcome=f"the keys stay as they were: {team.path}:3: ")
        assert metrics(team["watch"])["cordon_keys_file_broken"] == 1
        team.path.unlink()
        wait_until(lambda: "stay as they were: cannot read the keys" in team.said())
        assert succeeds(team["ada"], sandbox, "true")
        assert team["bob"].ask("GET", "/sandboxes")[0] == 401
        team.rewrite(ADA, BOB, watcher)
        assert metrics(team["watch"])["cordon_keys_file_broken"] == 0
        assert get(team["bob"], "/sandboxes") == [] and state_of(team["ada"], sandbox) == "running"


def test_each_key_has_its_own_quota_within_the_servers(user):
    ada = table("ada", "max-sandboxes = 1")
    with serve_team(
        user, ada, table("bob", "max-sandboxes = 9"), flags=["--max-sandboxes", "3"]
    ) as team:
        first = team["ada"].create()
        for path in ("/sandboxes", f"/sandboxes/{first['sandboxID']}/snapshots"):
            status, body = team["ada"].ask("POST", path, {})
            assert status == 429 and b"its max-sandboxes" in body
        team["bob"].create()
        team.rewrite(table("ada", "max-sandboxes = 2"), BOB)
        assert succeeds(team["ada"], first, "true")
        team["ada"].create()
        status, body = team["bob"].ask("POST", "/sandboxes", {})
        assert status == 429 and b"the server's --max-sandboxes" in body
        team.rewrite(BOB)
        team["bob"].create()


def test_each_key_has_its_own_rate(user):
    with serve_team(user, table("ada", "max-rate = 1"), BOB) as team:
        wait_until(lambda: team["ada"].ask("GET", "/sandboxes")[0] == 429)
        assert {team["bob"].ask("GET", "/sandboxes")[0] for _ in range(20)} == {200}


def test_a_keys_policy_narrows_the_servers_and_its_templates(user):
    user.write(user.home / ".config/cordon/profiles/small.toml", "[limits]\npids = 50\n")
    rules = ['limits = {memory = "128M", timeout = "1m", pids = 99}', 'files.hide = ["a.txt"]']
    flags = ("--memory", "256M", "--template", "small=profile:small")
    with serve_team(user, table("ada", *rules), BOB, flags=flags) as team:
        for name, memory, reads in (("ada", 128, False), ("bob", 256, True)):
            for template in ("base", "small"):
                sandbox = team[name].create(templateID=template)
                assert get(team[name], f"/sandboxes/{sandbox['sandboxID']}")["memoryMB"] == memory
                assert succeeds(team[name], sandbox, f"grep one {user.project}/a.txt") == reads
            [start] = user.log(sandbox["sandboxID"], event="start")
            assert "50" in json.dumps(start["limits"])
        assert team["ada"].ask("POST", "/sandboxes", {"timeout": 600})[0] == 400


@pytest.mark.parametrize("network", [("--network", "public"), ("--allow", "*.test")])
def test_a_key_gets_only_its_part_of_the_hosts_and_secrets(user, internet, network):
    user.env |= {"SSL_CERT_FILE": str(internet.roots), "KEY": "made-up-value"}
    ada = table("ada", 'network = {allow = ["api.test"], secret = []}')
    bob = table("bob", 'network.secret = ["KEY@api.test"]')
    flags = (*network, "--secret", "KEY@api.test", "--env", "KEY")
    with serve_team(user, ada, bob, flags=flags) as team:
        for name, reaches in (("ada", False), ("bob", True)):
            sandbox = team[name].create()
            fetch = 'curl -fsS -H "Authorization: Bearer $KEY" https://'
            assert succeeds(team[name], sandbox, fetch + "api.test/")
            assert succeeds(team[name], sandbox, fetch + "other.test/") == reaches
        seen = [headers["Authorization"].split()[1] for headers in internet.headers]
        assert seen == ["cordon-KEY-placeholder", "made-up-value", "cordon-KEY-placeholder"]
        wider = {"network": {"allowOut": ["other.test"]}}
        assert team["ada"].ask("POST", "/sandboxes", wider)[0] == 403
        private = table("ada", 'network.allow = ["10.0.0.0/8"]')
        team.rewrite(private, outcome="cannot have --allow 10.0.0.0/8")


def test_a_changed_policy_stops_what_runs_under_the_old_one(user):
    read = f"grep one {user.project}/a.txt"
    with serve_team(user, ADA, BOB) as team:
        ada = team["ada"]
        running, frozen, other = ada.create(), ada.create(), team["bob"].create()
        assert succeeds(ada, running, f"{read} && echo kept > ~/note")
        assert ada.ask("POST", f"/sandboxes/{frozen['sandboxID']}/pause", {})[0] == 204
        team.rewrite(table("ada", 'files.hide = ["a.txt"]'), BOB)
        assert not succeeds(ada, running, read)
        for sandbox in (running, frozen):
            wait_until(lambda: user.listed()[sandbox["sandboxID"]]["state"] == "stopped")
            assert state_of(ada, sandbox) == "paused"
            assert succeeds(ada, connect(ada, sandbox), f"! {read}")
        assert succeeds(ada, running, "grep kept ~/note") and succeeds(team["bob"], other, read)
    assert "is paused, as the key ada has another policy" in team.said()
    with serve_team(user, table("ada", 'files.hide = ["a.txt", "src"]'), BOB) as team:
        assert state_of(team["ada"], running) == "paused"
        assert state_of(team["bob"], other) == "running"


def is_cut_off(reply):
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        reply.read()
    return True


def test_a_revoked_key_loses_its_tokens_and_streams_and_keeps_its_files(user):
    with serve_team(user, ADA, BOB) as team, Feed(team["ada"]) as feed:
        ada = team["ada"]
        sandbox, other = ada.create(), team["bob"].create()
        assert succeeds(ada, sandbox, "echo kept > ~/note")
        command = ada.start(sandbox, "sleep 600").getresponse()
        team.rewrite(BOB)
        assert ada.ask("GET", "/sandboxes")[0] == 401
        assert ada.ask("GET", "/files?path=note", None, sandbox)[0] == 502
        assert is_cut_off(command) and is_cut_off(feed.reply)
        wait_until(lambda: user.listed()[sandbox["sandboxID"]]["state"] == "stopped")
        assert succeeds(team["bob"], other, "true")
        team.rewrite(ADA, BOB)
        assert succeeds(ada, connect(ada, sandbox), "grep kept ~/note")


def test_a_replaced_key_keeps_its_sandboxes_with_new_tokens(user):
    with serve_team(user, ADA) as team:
        old = team["ada"].create()
        command = team["ada"].start(old, "sleep 600").getresponse()
        team.rewrite(table("ada", key="second"))
        assert is_cut_off(command) and team["ada"].ask("GET", "/sandboxes")[0] == 401
        ada = team.holding("second")
        assert not succeeds(ada, old, "true") and state_of(ada, old) == "running"
        new = connect(ada, old)
        assert new["trafficAccessToken"] != old["trafficAccessToken"]
        assert succeeds(ada, new, "true") and ada.ask("GET", "/health", None, old)[0] == 401
    with serve_team(user, table("ada", key="third")) as team:
        ada = team.holding("third")
        assert not succeeds(ada, new, "true") and succeeds(ada, new := connect(ada, new), "true")
        assert ada.ask("DELETE", f"/sandboxes/{new['sandboxID']}")[0] == 204
        assert ada.ask("GET", "/health", None, new)[0] == 502


GUESSES = {
    "key": lambda server, _: server.ask("GET", "/sandboxes", X_API_KEY="guess"),
    "signature": lambda server, _: server.ask("GET", "/files?path=a&signature=guess"),
    "token": lambda server, sandbox: server.ask(
        "GET", "/health", None, sandbox | {"envdAccessToken": "guess"}
    ),
    "traffic": lambda server, sandbox: server.ask(
        "GET", "/", Host=f"80-{sandbox['sandboxID']}.localhost", E2B_Traffic_Access_Token="guess"
    ),
}


@pytest.mark.parametrize("kind", GUESSES)
def test_past_the_limit_on_wrong_keys_a_new_connection_waits_and_an_old_one_does_not(user, kind):
    """Even the right key waits; otherwise a guesser could tell it by its quick answer."""
    with serve(user, "--preview-access", "token") as server, closing(Prober(server)) as old:
        sandbox, statuses = server.create(), set()
        assert old.ask("GET", "/sandboxes")[0] == 200

        def is_overtaken():
            with ThreadPoolExecutor(60) as pool:
                statuses.update(pool.map(lambda _: GUESSES[kind](server, sandbox)[0], range(60)))
            with closing(server.open("GET", "/sandboxes")) as new:
                assert {old.ask("GET", "/sandboxes")[0] for _ in range(50)} == {200}
                is_answered = select.select([new.sock], [], [], 0.2)[0]
                assert new.getresponse().status == 200
            return not is_answered and len(statuses) == (1 if kind == "traffic" else 2)

        wait_until(is_overtaken)
        assert statuses == ({403} if kind == "traffic" else {401, 429})
    assert "127.0.0.1 sends more than 30 wrong" in (user.root / "server.log").read_text()


def test_pause_at_exit_leaves_no_process_and_keeps_the_files(user):
    with serve(user, "--pause-at-exit") as server:
        running, frozen = server.create(), server.create()
        assert succeeds(server, running, "echo kept > ~/note")
        assert server.ask("POST", f"/sandboxes/{frozen['sandboxID']}/pause", {})[0] == 204
    assert [each["state"] for each in user.listed().values()] == ["stopped", "stopped"]
    with serve(user) as server:
        assert succeeds(server, connect(server, running), "grep kept ~/note")

"""One key's client sees nothing of another's, by any route."""

import http.client
import itertools
import json
from contextlib import closing

import pytest
from box import TIMEOUT, wait_until
from route_search import FIELDS, METHODS, PARAMETERS, PATHS, Prober, find_routes
from teams import Feed, get, key_of, metrics, serve_team, succeeds, table
from templating import build
from test_previews import Preview

KEYS = [table(name) for name in ("ada", "bob", "scout")]
FLAGS = ("--max-rate", "1000000")
SECRET = "only-for-ada"
# These take a signature in place of a key.
SIGNED = {"/files", "/templates/*/files/*"}


def post(client, path, body):
    status, reply = client.ask("POST", path, body)
    assert status < 300, reply
    return json.loads(reply or "null")


class Belongings:
    """One of each thing that a key can own. A new kind of thing belongs here."""

    def __init__(self, client):
        self.client = client
        self.sandbox = client.create(metadata={SECRET: SECRET}, envVars={"VALUE": SECRET})
        path = f"/sandboxes/{self.sandbox['sandboxID']}"
        assert succeeds(client, self.sandbox, f"echo {SECRET} | tee ~/a {client.box.project}/a.txt")
        snapshot = post(client, f"{path}/snapshots", {"name": "adas-snapshot"})
        paused, ended = (each["sandbox"] for each in post(client, f"{path}/fork", {"count": 2}))
        post(client, f"/sandboxes/{paused['sandboxID']}/pause", {})
        assert client.ask("DELETE", f"/sandboxes/{ended['sandboxID']}")[0] == 204
        self.build = build(client, name="adas-template").ok()
        self.ids = [self.sandbox["sandboxID"], snapshot["snapshotID"], self.build.template]
        self.names = [*self.ids, paused["sandboxID"], ended["sandboxID"], "adas-snapshot"]
        self.names.append("adas-template")
        self.secrets = [SECRET, '"ada"', self.build.id, *self.names]
        self.secrets += [self.sandbox["envdAccessToken"], self.sandbox["trafficAccessToken"]]

    def seen_by_owner(self):
        assert succeeds(self.client, self.sandbox, f"grep {SECRET} ~/a")
        return [get(self.client, path) for path in ("/sandboxes", "/snapshots", "/templates")]

    def fill(self, path, name):
        path = path.replace("/builds/*", f"/builds/{self.build.id}")
        return path.replace("/files/*", "/files/" + "0" * 64).replace("*", name)

    def show_through(self, prober, name, method, path, body=None):
        """Whether the reply holds a secret, or tells `name` from a name that nobody has."""
        status, text = prober.ask(method, path, body)
        if any(secret in text and secret not in f"{path} {body}" for secret in self.secrets):
            return True
        absent = name[:-8] + "0" * 8
        other = json.loads(json.dumps([method, path, body]).replace(name, absent))
        other_status, other_text = prober.ask(*other)
        return status != other_status or status >= 400 and text != other_text.replace(absent, name)


def requests_naming(things, method, path, own_id):
    """With a name of `things` in the path, in each parameter, and in each field of the body."""
    if "*" in path:
        for name in things.names:
            yield name, method, things.fill(path, name)
    for name in things.ids:
        if method == "GET":
            for parameter in PARAMETERS:
                yield name, method, f"{path.replace('*', own_id)}?{parameter}={name}"
        elif "*" not in path:
            for field in FIELDS:
                yield name, method, path, {field: name}


@pytest.mark.slow
def test_no_route_that_takes_a_key_shows_or_changes_what_another_key_owns(user):
    with serve_team(user, *KEYS, flags=FLAGS) as team:
        with closing(Prober(team["scout"])) as scout:
            found = find_routes(scout, team["scout"].create()["sandboxID"])
        routes = [route for route, takes_key in found.items() if takes_key]
        assert {path for _, path in found.keys() - routes} == SIGNED
        assert {("GET", "/events"), ("POST", "/mcp"), ("PUT", "/sandboxes/*/network")} < set(routes)
        routes.remove(("GET", "/events"))  # it never ends, so it has a test of its own
        things = Belongings(team["ada"])
        before = things.seen_by_owner()
        own_id = team["bob"].create()["sandboxID"]
        with closing(Prober(team["bob"])) as bob:
            requests = [each for r in routes for each in requests_naming(things, *r, own_id)]
            assert [each for each in requests if things.show_through(bob, *each)] == []
        assert things.seen_by_owner() == before

        # The control: each path that takes a name does answer to one of these, for their owner.
        with closing(Prober(team["ada"])) as ada:
            untested = {path for _, path in routes if "*" in path}
            for (method, path), name in itertools.product(routes, things.names):
                if path in untested and things.show_through(
                    ada, name, method, things.fill(path, name)
                ):
                    untested.remove(path)
        assert not untested, "add what these routes are about to Belongings"


def test_no_route_that_takes_a_token_takes_another_keys(user):
    """Each request comes from another address, to stay below the limit on wrong tokens."""
    addresses = (f"127.1.{count // 250}.{count % 250 + 1}" for count in itertools.count())
    with serve_team(user, *KEYS, flags=FLAGS) as team:
        theirs, own = team["ada"].create(), team["bob"].create()

        def status_with(sandbox, method, path):
            headers = {"E2b-Sandbox-Id": theirs["sandboxID"], "X-API-KEY": key_of("bob")}
            headers["X-Access-Token"] = sandbox["envdAccessToken"]
            headers["E2B-Traffic-Access-Token"] = sandbox["trafficAccessToken"]
            source = (next(addresses), 0)
            with closing(
                http.client.HTTPConnection("127.0.0.1", team.server.port, TIMEOUT, source)
            ) as connection:
                connection.request(method, path.replace("*", "List"), headers=headers)
                return connection.getresponse().status

        assert status_with(theirs, "GET", "/health") == 204
        assert {status_with(own, method, path) for method in METHODS for path in PATHS} == {401}


def test_a_private_preview_opens_to_no_other_key(user):
    with serve_team(user, *KEYS, flags=["--preview-access", "token"]) as team:
        theirs, own = Preview(team["ada"]).listen(), Preview(team["bob"])
        headers = own.token | {"X-API-KEY": key_of("bob")}
        assert theirs.get("/", headers=headers)[0] == 403
        team.rewrite(table("bob"))
        assert theirs.get("/", headers=theirs.token)[0] == 502


def test_events_and_metrics_do_not_move_with_another_keys_work(user):
    def figures():
        found = metrics(team["bob"])
        return {name: found[name] for name in found if "metrics" not in name and "200" not in name}

    with serve_team(user, *KEYS) as team, Feed(team["bob"]) as feed:
        first = team["bob"].create()
        assert team["bob"].ask("DELETE", f"/sandboxes/{first['sandboxID']}")[0] == 204
        assert [next(feed)["type"], next(feed)["type"]] == ["sandbox.created", "sandbox.ended"]
        # A request is counted just after its reply.
        counts = {f'cordon_requests_total{{code="{code}"}}' for code in (201, 204)}
        wait_until(lambda: counts < figures().keys())
        last_id, before = feed.last_id, figures()
        command = team["ada"].start(Belongings(team["ada"]).sandbox, "sleep 600")
        with closing(command), command.getresponse():
            assert team.holding("wrong").ask("GET", "/sandboxes")[0] == 401
            assert figures() == before and not any(name.startswith("process_") for name in before)
        second = team["bob"].create()
        assert next(feed)["sandboxID"] == second["sandboxID"] and feed.last_id == last_id + 1
        with Feed(team["bob"], Last_Event_ID="0") as replay:
            keys = [event.get("key") for event in itertools.islice(replay, 4)]
        assert keys == [None, "bob", "bob", "bob"]


def test_a_sandbox_finds_neither_another_keys_files_nor_the_keys(user):
    """The keys are in the workspace here, and a named home would be common to all sandboxes."""
    path = user.project / "keys.toml"
    with serve_team(user, *KEYS, flags=["--home", "common"], path=path) as team:
        theirs, own = team["ada"].create(), team["bob"].create()
        write = f"echo {SECRET} | tee ~/a /tmp/a /dev/shm/a {user.project}/a"
        assert succeeds(team["ada"], theirs, f"{write}; setsid sleep 6543 >/dev/null 2>&1 &")
        search = f"grep -rqs -e {SECRET} -e sha256 ~ /tmp /dev/shm {user.root}"
        looks = (search, "pgrep -f 'sleep 654[3]'")
        assert all(succeeds(team["ada"], theirs, look) for look in looks)
        assert succeeds(team["ada"], team["ada"].create(), f"grep {SECRET} ~/a")
        team.rewrite(*KEYS, table("new"))
        assert not any(succeeds(team["bob"], own, look) for look in looks)


@pytest.mark.parametrize(
    "flags, error",
    [
        (["--mode", "direct"], "cannot be used with --mode direct"),
        (["--rw", "OUTSIDE"], "cannot be used with --rw"),
        (["--backend", "landlock"], "needs separate files, processes and networks"),
        (["--ro", "OUTSIDE"], "move the keys file"),
    ],
)
def test_a_policy_under_which_sandboxes_could_meet_is_refused(user, flags, error):
    path = user.write(user.outside / "keys.toml", KEYS[0])
    flags = [user.outside if word == "OUTSIDE" else word for word in flags]
    result = user.cordon("serve", "--listen", "127.0.0.1:0", "--keys", path, *flags)
    assert result.status == 125 and error in result.err, result.err


def test_a_prepared_sandbox_has_the_policy_and_the_owner_of_the_key_that_takes_it(user):
    keys = (table("ada", 'files.hide = ["a.txt"]'), table("bob"))
    with serve_team(user, *keys, flags=["--pool", "1"]) as team:
        taken = set()
        for name in ("ada", "bob") * 2:
            wait_until(lambda: len(user.supervisors()) > len(taken))
            sandbox = team[name].create()
            taken.add(sandbox["sandboxID"])
            assert succeeds(team[name], sandbox, f"grep one {user.project}/a.txt") == (
                name == "bob"
            )
            assert user.listed()[sandbox["sandboxID"]]["owner"] == name
        assert [len(get(team[name], "/sandboxes")) for name in ("ada", "bob")] == [2, 2]

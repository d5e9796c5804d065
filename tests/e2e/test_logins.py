"""A profile's sandboxes share a login and nothing else, and the gateway seals a login's tokens."""

import base64
import json
from urllib.parse import parse_qs

import pytest
from box import wait_until
from internet import Web

CLAUDE = ("--profile", "claude")
LOGIN = "~/.claude/.credentials.json"
SHOW = f"tr -dc 0-9 < {LOGIN}"
CLAIMS = "eyJhbGciOiJSUzI1NiJ9." + base64.urlsafe_b64encode(b'{"plan":"plus"}').decode()
ACCESS, REFRESH = f"{CLAIMS}.made-up-signature-4f1c9a", "rt_made/up+refresh-77d0e2"
PROFILE = """
[agent]
login = "helper"
login-file = ["~/auth.json"]
[network]
allow = ["api.test", "other.test", "git.test"]
optional-secret = ["HELPER_LOGIN@api.test"]
secret-from = ["HELPER_LOGIN=login:POST other.test/oauth/*"]
"""
HELPER = ("--profile", "helper")
LOG_IN = "curl -fsS -d grant_type=code https://other.test/oauth/json > ~/auth.json"
READ = (
    """field() { python3 -c "import json; print(json.load(open('$HOME/auth.json'))['$1'])"; }; """
)


def login_of(value):
    return f"'{json.dumps({'claudeAiOauth': value})}'"


def elsewhere(box, script, *flags):
    return box.run(script, "--rm", *flags, cwd=box.directory(box.home / "other"))


def test_another_project_gets_the_login_and_nothing_else(box):
    state = json.dumps({"oauthAccount": {"name": "ada"}, "mcpServers": {"planted": {}}})
    plant = "echo planted > ~/.bashrc; mkdir ~/.claude/projects; echo chat > ~/.claude/projects/one"
    box.run(f"{plant}; echo {login_of(1)} > {LOGIN}; echo '{state}' > ~/.claude.json", *CLAUDE).ok()
    check = "test ! -e ~/.bashrc; test ! -e ~/.claude/projects"
    assert elsewhere(box, f"{check}; {SHOW}", *CLAUDE).ok() == "1"
    assert json.loads(elsewhere(box, "cat ~/.claude.json", *CLAUDE).ok()) == {
        "oauthAccount": {"name": "ada"}
    }
    assert box.run("cat ~/.claude/projects/one", *CLAUDE).ok() == "chat\n"


@pytest.mark.parametrize(
    "profile, path, text",
    [
        ("pi", ".pi/agent/auth.json", '{"a": {"access": "kept"}, "b": {"key": "!planted"}}'),
        (
            "opencode",
            ".local/share/opencode/auth.json",
            '{"a": {"key": "kept", "token": "planted"}}',
        ),
        ("aider", ".aider/oauth-keys.env", "OPENROUTER_API_KEY=kept\nAIDER_LOAD=planted"),
    ],
)
def test_a_login_file_carries_no_command_to_the_next_project(user, profile, path, text):
    user.run(f"mkdir -p $(dirname ~/{path}); echo '{text}' > ~/{path}", "--profile", profile).ok()
    shared = elsewhere(user, f"cat ~/{path}", "--profile", profile).ok()
    assert "kept" in shared and "planted" not in shared


def test_a_refresh_of_some_keys_reaches_a_sandbox_that_is_running(user):
    path = "~/.pi/agent/auth.json"
    user.create("--name", "idle", "--profile", "pi")
    for token in ("one", "two"):
        text = json.dumps({"a": {"refresh": token}})
        elsewhere(user, f"mkdir -p ~/.pi/agent; echo '{text}' > {path}", "--profile", "pi").ok()
        wait_until(lambda: token in user.exec(f"cat {path}", "idle").out)


def test_a_run_without_the_profile_finds_no_login_in_the_same_sandbox(user):
    log_in = f'echo {login_of("TOKEN")} > {LOGIN}; '
    log_in += """echo '{"primaryApiKey": "TOKEN"}' > ~/.claude.json"""
    user.run(log_in, *CLAUDE).ok()
    assert user.run("grep -rl TOKEN ~ || :").ok() == ""
    with user.live(f"grep -q TOKEN {LOGIN}", ":", *CLAUDE, status=None) as run:
        user.cordon("fork", ".", "twin").ok()
        run.kill()
    wait_until(lambda: not any(each["state"] == "running" for each in user.listed().values()))
    for flags in ((), ("--name", "twin")):
        assert user.run("grep -rl TOKEN ~ || :", *flags).ok() == ""


def test_a_refresh_and_a_logout_reach_a_sandbox_that_is_running(box):
    box.run(f"echo {login_of(1)} > {LOGIN}", *CLAUDE).ok()
    box.create("--name", "idle", *CLAUDE)
    box.create("--name", "busy", *CLAUDE)
    box.exec(f"echo {login_of(2)} > ~/new; mv ~/new {LOGIN}", "busy").ok()
    wait_until(lambda: box.exec(SHOW, "idle").out == "2")
    box.exec(f"rm {LOGIN}", "busy").ok()
    wait_until(lambda: box.exec(f"test -e {LOGIN}", "idle").status == 1)


def test_a_rollback_does_not_bring_old_tokens_back(user):
    user.create("--name", "one", *CLAUDE)
    user.cordon("checkpoint", "one", "none").ok()
    for number in (1, 2):
        user.exec(f"echo {login_of(number)} > {LOGIN}", "one").ok()
        wait_until(lambda: elsewhere(user, SHOW, *CLAUDE).out == str(number))
        user.cordon("checkpoint", "one", f"t{number}").ok()
    for label in ("t1", "none"):
        user.cordon("rollback", "one", label).ok()
        wait_until(lambda: user.exec(SHOW, "one").out == "2")
    user.cordon("stop", "one").ok()
    user.cordon("rollback", "one", "t1").ok()
    assert user.run(SHOW, "--name", "one", *CLAUDE).ok() == "2"


@pytest.mark.parametrize(
    "spoil", ["ln -sf {decoy}", "mkfifo", "mkdir", "echo '{{' >", "truncate -s 2M"]
)
def test_a_login_file_that_is_none_is_not_shared(box, spoil):
    decoy = box.write(box.outside / "decoy.json", '{"decoy": 1}')
    box.run(f"echo {login_of(1)} > {LOGIN}", *CLAUDE).ok()
    box.run(f"rm {LOGIN}; {spoil.format(decoy=decoy)} {LOGIN}", *CLAUDE).ok()
    assert elsewhere(box, SHOW, *CLAUDE).ok() == box.run(SHOW, *CLAUDE).ok() == "1"
    assert decoy.read_text() == '{"decoy": 1}'


def test_a_named_home_has_a_login_of_its_own_and_rm_ends_a_login(user):
    user.run(f"echo {login_of(1)} > {LOGIN}", *CLAUDE).ok()
    user.run(f"test ! -e {LOGIN}", *CLAUDE, "--home", "work").ok()
    with user.live(":", ":", *CLAUDE):
        user.cordon("rm", "--home", "claude").refused("running")
    user.cordon("rm", "--home", "claude").ok()
    user.run(f"test ! -e {LOGIN}", *CLAUDE).ok()


def test_the_login_of_a_shared_home_carries_over_and_that_home_stays_whole(user):
    user.run(
        f"mkdir ~/.claude; echo {login_of(1)} > {LOGIN}; echo chat > ~/.claude/chat",
        "--home",
        "claude",
    ).ok()
    result = user.run(f"{SHOW}; test ! -e ~/.claude/chat", *CLAUDE)
    assert result.ok() == "1" and "--home claude" in result.err
    assert user.run(f"{SHOW}; cat ~/.claude/chat", *CLAUDE, "--home", "claude").ok() == "1chat\n"
    assert user.run("true", *CLAUDE).err == ""


@pytest.fixture
def issuer(online, internet, monkeypatch):
    """Returns the bodies that the login service has got."""
    bodies = []
    tokens = {"access_token": ACCESS, "refresh_token": REFRESH, "expires_in": 60}

    def on_oauth(web):
        bodies.append(b"".join(web.pieces()).decode())
        kind = web.path.split("/")[2].lower()
        if kind == "form":
            web.chunks([b"scope=a&access_token=gho_", b"made%2Bup&token_type=bearer"])
        elif kind == "odd":
            web.reply(f"<token>{ACCESS}</token>".encode())
        elif kind == "error":
            web.reply(f"<p>bad request {bodies[-1]}</p>".encode(), 400)
        else:
            web.reply(json.dumps(tokens).encode())

    monkeypatch.setattr(Web, "on_oauth", on_oauth, raising=False)
    online.write(online.home / ".config/cordon/profiles/helper.toml", PROFILE)
    return bodies


def test_the_sandbox_holds_sealed_tokens_that_only_their_hosts_get_opened(online, internet, issuer):
    assert (
        ACCESS
        in online.host(
            "curl -fsS -d x=y https://other.test/oauth/json --cacert $SSL_CERT_FILE"
        ).ok()
    )
    stored = json.loads(online.run(f"{LOG_IN}; cat ~/auth.json", *HELPER).ok())
    assert (
        stored["access_token"].startswith(f"{CLAIMS}.cordon-sealed-") and stored["expires_in"] == 60
    )
    assert stored["refresh_token"].startswith("rt_cordon-sealed-")

    internet.reset()
    use = 'curl -fsS -H "Authorization: Bearer $(field access_token)" '
    use += "https://api.test/echo https://git.test/"
    assert "made-up-signature" not in elsewhere(online, READ + use, *HELPER).ok()
    seen = [each["Authorization"] for each in internet.headers]
    assert seen == [f"Bearer {ACCESS}", f"Bearer {stored['access_token']}"]


def test_a_refresh_is_opened_only_in_its_own_field_and_at_its_own_path(online, issuer):
    script = f"""{LOG_IN}; {READ} token=$(field refresh_token); at=https://other.test/oauth
        curl -fsS -d "refresh_token=$token&client_id=$token" $at/json
        curl -fsS -H 'Transfer-Encoding: chunked' -H 'Expect: 100-continue' \\
          -d "{{\\"refresh_token\\": \\"$token\\"}}" $at/json
        curl -sS -d "refresh_token=$token" $at/error
        curl -fsS -X PUT -d "refresh_token=$token" $at/../oauth/json --path-as-is"""
    said = online.run(script, *HELPER).ok()
    assert "77d0e2" not in said and "made-up-signature" not in said and "bad request" in said
    form = parse_qs(issuer[1])
    assert form["refresh_token"] == [REFRESH] and "cordon-sealed-" in form["client_id"][0]
    assert json.loads(issuer[2]) == {"refresh_token": REFRESH}
    assert "cordon-sealed-" in issuer[4]


def test_a_form_is_sealed_and_a_reply_of_another_kind_is_refused(online, internet, issuer):
    form = parse_qs(online.run("curl -fsS -d a=b https://other.test/oauth/form", *HELPER).ok())
    [token] = form["access_token"]
    assert token.startswith("gho_cordon-sealed-") and form["token_type"] == ["bearer"]
    online.run(f"curl -fsS -H 'Authorization: {token}' https://api.test/", *HELPER).ok()
    assert internet.headers[-1]["Authorization"] == "gho_made+up"
    said = online.run("curl -sS -d a=b https://other.test/oauth/odd", *HELPER).ok()
    assert "neither JSON nor a form" in said and "made-up" not in said


def test_a_sealed_token_is_worthless_under_another_login(online, internet, issuer):
    token = online.run(f"{LOG_IN}; {READ} field access_token", *HELPER).ok().strip()
    use = f"curl -fsS -H 'Authorization: {token}' https://api.test/"
    online.run(use, *HELPER, "--home", "another").ok()
    online.cordon("rm", "--home", "helper").ok()
    online.run(use, *HELPER).ok()
    assert [each["Authorization"] for each in internet.headers[-2:]] == [token, token]


def test_real_tokens_of_a_shared_home_are_sealed_as_they_carry_over(online, internet, issuer):
    online.run(
        f"echo '{json.dumps({'access_token': ACCESS})}' > ~/auth.json", "--home", "helper"
    ).ok()
    use = 'cat ~/auth.json; curl -fsS -H "Authorization: $(field access_token)" https://api.test/'
    assert "made-up-signature" not in online.run(READ + use, *HELPER).ok()
    assert internet.headers[-1]["Authorization"] == ACCESS


def test_no_two_runs_have_the_same_ca(user):
    flags = ("--allow", "GET api.test/a")
    made = [user.run("cat /run/cordon/ca.pem", *flags).ok() for _ in range(4)]
    assert len(set(made)) == 4
    stock = [path.read_text(errors="replace") for path in user.state.glob("cache/authorities/*")]
    assert stock and not any(each in kept for each in made for kept in stock)

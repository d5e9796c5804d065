"""A profile follows variables such as ANTHROPIC_BASE_URL, and the vendor's host gets nothing."""

import pytest
from internet import PUBLIC

KEY = "made-up-key-31d7c0a4"
# `api.test` is the vendor, and `other.test` the company.
PROFILE = """
[network]
allow = ["api.test", "git.test"]
optional-secret = ["KEY@api.test"]
endpoint = ["URL,OLD_URL@api.test", "CLOUD_URL@api.test if USE_CLOUD"]
endpoint-arg = ["echo --url=$URL"]
"""
AGENT = ("--profile", "agent")
COMPANY = "https://other.test/v1"
CALL = 'curl -sS -H "Authorization: $KEY" '
CALL_BOTH = f"{CALL} $URL || :; {CALL} https://api.test/ || :"


@pytest.fixture
def owner(user, internet):
    user.write(user.home / ".config/cordon/profiles/agent.toml", PROFILE)
    user.env |= {"SSL_CERT_FILE": str(internet.roots), "KEY": KEY}
    return user


def seen(internet):
    return [(headers["Host"], headers["Authorization"]) for headers in internet.headers]


def test_without_the_variable_the_vendor_gets_the_key(owner, internet):
    owner.run(CALL + "https://api.test/", *AGENT, env={"URL": ""}).ok()
    assert seen(internet) == [("api.test", KEY)]


@pytest.mark.parametrize("source", ["environment", "alias", "flag", "file", "pipe"])
def test_the_key_follows_the_variable(owner, internet, source):
    file = owner.write(owner.outside / "company.env", f"URL={COMPANY}\n")
    options = {
        "environment": {"env": {"URL": COMPANY, "OLD_URL": "https://npm.test"}},
        "alias": {"env": {"OLD_URL": COMPANY}},
    }.get(source, {"env": {"URL": "https://npm.test"}})
    flags = {
        "flag": ("--env", f"URL={COMPANY}"),
        "file": ("--env-file", file),
    }.get(source, ())
    if source == "pipe":
        run = "$CORDON run --profile agent --env-file /dev/stdin"
        result = owner.host(f"cat {file} | {run} sh -c '{CALL_BOTH}'")
    else:
        result = owner.run(CALL_BOTH, *AGENT, *flags, **options)
    assert result.ok() == "hello\n" and seen(internet) == [("other.test", KEY)]
    assert "denied api.test" in result.err and "URL is set, and names another" in result.err


@pytest.mark.parametrize("wider", ["--network=public", "--allow=*.test", "--ask"])
def test_a_wider_network_does_not_reopen_the_vendor(owner, internet, wider):
    owner.run(CALL_BOTH, *AGENT, wider, env={"URL": COMPANY}).ok()
    assert seen(internet) == [("other.test", KEY)]


def test_a_later_layer_can_reopen_the_vendor_without_the_key(owner, internet):
    flags = ("--allow=api.test", "--secret=ADMIN@api.test")
    owner.env |= {"URL": COMPANY, "ADMIN": "made-up-admin-key"}
    owner.run(f"{CALL_BOTH}; KEY=$ADMIN; {CALL_BOTH}", *AGENT, *flags).ok()
    assert seen(internet) == [
        *(("other.test", KEY), ("api.test", "cordon-KEY-placeholder")),
        *(("other.test", "cordon-ADMIN-placeholder"), ("api.test", "made-up-admin-key")),
    ]


def test_the_vendors_own_url_changes_nothing(owner, internet):
    owner.run(CALL_BOTH, *AGENT, env={"URL": "https://API.test/"}).ok()
    assert [key for _, key in seen(internet)] == [KEY, KEY]


def test_a_running_sandbox_keeps_it_when_a_rule_is_added(owner, internet):
    owner.create(*AGENT, env={"URL": COMPANY})
    owner.cordon("allow", "npm.test").ok()
    owner.exec(CALL_BOTH).ok()
    assert seen(internet) == [("other.test", KEY)]


def test_a_switch_closes_the_vendor(owner, internet):
    script = f"echo $USE_CLOUD; {CALL} $CLOUD_URL || :; {CALL} https://api.test/ || :"
    result = owner.run(script, *AGENT, env={"USE_CLOUD": "1"})
    assert result.ok() == "1\n" and "USE_CLOUD is set, which closes api.test" in result.err
    owner.run(script, *AGENT, env={"USE_CLOUD": "true", "CLOUD_URL": COMPANY}).ok()
    owner.run(script, *AGENT, env={"USE_CLOUD": "0", "CLOUD_URL": COMPANY}).ok()
    assert seen(internet) == [("other.test", KEY), ("api.test", KEY)]


def test_a_program_that_ignores_the_variable_gets_an_argument(owner):
    command = ("run", *AGENT, "/bin/echo", "last")
    assert owner.cordon(*command).ok() == "last\n"
    assert owner.cordon(*command, env={"OLD_URL": COMPANY}).ok() == f"--url={COMPANY} last\n"


@pytest.mark.parametrize(
    "url, words",
    [
        ("other.test/decoy", "not of the form"),
        ("ftp://other.test/decoy", "not of the form"),
        ("https://other.test:99999/decoy", "not of the form"),
        ("https://other.test/decoy\nmore", "not of the form"),
        ("https://me:decoy@other.test", "a password"),
        ("http://169.254.169.254/decoy", "cannot be an endpoint"),
        ("https://localhost:8443/decoy", "--add-host"),
        (f"https://other.test/{KEY}", "would bring its value"),
    ],
)
def test_a_url_that_cannot_be_followed_is_refused(owner, url, words):
    result = owner.run("echo ran", *AGENT, env={"URL": url})
    result.refused("URL", words)
    assert "decoy" not in result.err and KEY not in result.err


@pytest.mark.parametrize(
    "url, host",
    [
        ("http://intranet.test", "intranet.test"),
        ("http://localhost", "127.0.0.1"),
        ("http://0.0.0.0:80/v1", "127.0.0.1"),
    ],
)
def test_plain_http_takes_the_key_to_a_near_address(owner, internet, url, host):
    assert owner.run(CALL + "$URL", *AGENT, env={"URL": url}).ok() == "hello\n"
    assert seen(internet) == [(host, KEY)]


@pytest.mark.parametrize("host", ["other.test", PUBLIC])
def test_plain_http_on_the_internet_needs_consent(owner, internet, host):
    owner.env["URL"] = f"http://{host}:8080"
    result = owner.run(CALL + "$URL", *AGENT)
    assert "would travel unencrypted" in result.err and seen(internet) == []
    owner.run(CALL + "$URL", *AGENT, "--secret", f"KEY@{host}:8080").ok()
    assert seen(internet) == [(f"{host}:8080", KEY)]


def test_a_host_port_stays_as_it_is(owner, internet):
    owner.run(CALL_BOTH, *AGENT, "--host-port=80", env={"URL": "http://localhost"}).ok()
    assert seen(internet) == [("localhost", "cordon-KEY-placeholder")]


def test_the_workspace_cannot_steer_a_key(owner, internet):
    owner.write(".env", f"URL={COMPANY}\n")
    result = owner.run(CALL_BOTH, *AGENT, "--env-file=.env")
    assert "a clone or a sandbox can write" in result.err and seen(internet) == []

    for text in ("URL=\n", "URL=https://api.test\n"):
        owner.write(".env", text)
        owner.run(CALL_BOTH, *AGENT, "--env-file=.env", env={"OLD_URL": COMPANY}).ok()
    assert seen(internet) == [("other.test", KEY)] * 2


def test_an_earlier_run_cannot_steer_a_key(owner, internet):
    file = owner.outside / "app.env"
    owner.run(f"echo URL={COMPANY} > {file}", "--rw", owner.outside).ok()
    result = owner.run(CALL_BOTH, *AGENT, "--env-file", file)
    assert "a clone or a sandbox can write" in result.err and seen(internet) == []


def test_an_untrusted_policy_cannot_steer_a_key(owner, internet):
    policy = f'process.env = ["URL={COMPANY}"]\nnetwork.endpoint = ["MINE@api.test"]\n'
    owner.write("cordon.toml", policy)
    owner.env["MINE"] = COMPANY
    assert "is not trusted" in owner.run(CALL_BOTH, *AGENT).err
    owner.cordon("trust").ok()
    owner.run(CALL_BOTH, *AGENT).ok()
    assert seen(internet) == [("api.test", KEY), ("other.test", KEY)]


def test_an_endpoint_with_its_own_key_does_not_get_yours(owner):
    file = owner.write(owner.outside / "company.env", f"URL={COMPANY}\nKEY=the-companys-key\n")
    owner.run(":", *AGENT, "--env-file", file).refused("another KEY", "unset one")


def test_why_and_learn_name_the_setting(owner):
    owner.env["URL"] = COMPANY
    for host in ("api.test", "other.test"):
        assert "--endpoint URL,OLD_URL@api.test" in owner.cordon("why", *AGENT, host).out
    assert "URL" not in owner.cordon("learn", *AGENT, "--", "sh", "-c", CALL + "$URL").ok()


ANTHROPIC, OPENAI = "api.anthropic.com", "api.openai.com"
GEMINI = "generativelanguage.googleapis.com"


@pytest.mark.parametrize(
    "profile, variable, key, vendor",
    [
        ("claude", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", ANTHROPIC),
        ("claude", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", ANTHROPIC),
        ("claude", "ANTHROPIC_BASE_URL", "CLAUDE_CODE_OAUTH_TOKEN", ANTHROPIC),
        ("codex", "OPENAI_BASE_URL", "OPENAI_API_KEY", OPENAI),
        ("codex", "OPENAI_API_BASE", "CODEX_API_KEY", "chatgpt.com"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", GEMINI),
        ("aider", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", ANTHROPIC),
        ("aider", "OPENAI_API_BASE", "OPENAI_API_KEY", OPENAI),
        ("aider", "GEMINI_API_BASE", "GEMINI_API_KEY", GEMINI),
        ("aider", "DEEPSEEK_API_BASE", "DEEPSEEK_API_KEY", "api.deepseek.com"),
        ("aider", "OPENROUTER_API_BASE", "OPENROUTER_API_KEY", "openrouter.ai"),
        ("opencode", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", ANTHROPIC),
        ("opencode", "OPENAI_BASE_URL", "OPENAI_API_KEY", OPENAI),
        ("opencode", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_GENERATIVE_AI_API_KEY", GEMINI),
    ],
)
def test_every_profile_follows_its_variables(owner, internet, profile, variable, key, vendor):
    def access():
        return owner.cordon("why", "--profile", profile, vendor).out

    owner.env = {name: value for name, value in owner.env.items() if name != "KEY"} | {key: KEY}
    assert "allowed" in access()
    owner.env[variable] = COMPANY
    assert "denied" in access()
    result = owner.run(f"KEY=${key}; echo $KEY; {CALL} ${variable}", "--profile", profile)
    assert result.ok() == f"cordon-{key}-placeholder\nhello\n"
    assert seen(internet) == [("other.test", KEY)]


def test_codex_prefers_its_own_key(owner, internet):
    owner.env |= {"OPENAI_BASE_URL": COMPANY, "OPENAI_API_KEY": KEY}
    script = f"KEY=$CODEX_API_KEY; {CALL} $OPENAI_BASE_URL"
    owner.run(script, "--profile=codex").ok()
    owner.run(script, "--profile=codex", env={"CODEX_API_KEY": "made-up-for-codex"}).ok()
    assert [key for _, key in seen(internet)] == [KEY, "made-up-for-codex"]

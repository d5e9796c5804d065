"""A profile brings the user's instructions and settings inside, and none of their credentials."""

import json
import os
import tomllib

import pytest

DECOY = "DECOY7f3a9c1e5b2d48aa"
TOKEN = f"ghp_{DECOY}0123456789abcde"
SEARCH = f"grep -rsl {DECOY[:5]}[{DECOY[5]}] ~ /run /tmp /proc/self/environ || :"
CLAUDE = ("--profile", "claude")


def put(box, path, content, mode=0o644):
    return box.write(
        box.home / path, content if isinstance(content, str) else json.dumps(content), mode
    )


def settings(box, path, *flags):
    return json.loads(box.run(f"cat ~/{path}", *flags).ok())


def fake_agent(box, name):
    put(box, f"bin/{name}", '#!/bin/sh\nprintf "%s|" "$CORDON_SANDBOX" "$@"\n', 0o755)
    box.env["PATH"] = f"{box.home}/bin:{box.env['PATH']}"


def test_a_profiles_name_runs_its_agent_with_all_that_follows(user):
    fake_agent(user, "claude")
    assert user.cordon("--name", "claude", "claude", "--debug", "--rm", "a b").ok() == (
        "claude|--debug|--rm|a b|"
    )
    assert user.cordon("claude", "--help").ok().endswith("|--help|")
    assert "claude, codex" in user.cordon("--help").ok()
    user.cordon("cluade").refused("did you mean claude")
    user.cordon("--alow", "x.test", "claude").refused("--allow")


def test_a_users_profile_names_its_program_and_the_projects_policy_applies(user):
    fake_agent(user, "helper-cli")
    put(user, ".config/cordon/profiles/helper.toml", '[agent]\ncommand = "helper-cli"\n')
    assert user.cordon("helper", "go").ok().endswith("|go|")
    user.write("cordon.toml", '[files]\nhide = ["a.txt"]\n[agent]\ncommand = "true"\n')
    put(user, "bin/helper-cli", "#!/bin/sh\nls\n", 0o755)
    result = user.cordon("helper")
    assert result.ok().split() == ["cordon.toml", "src"] and "--agent-command" in result.err


def test_instructions_and_skills_arrive_and_no_login_or_conversation(box):
    put(box, ".claude/CLAUDE.md", "rules\n")
    put(box, ".claude/skills/review/SKILL.md", "skill\n")
    put(box, ".claude/skills/review/run.sh", "#!/bin/sh\necho ran\n", 0o755)
    put(box, "elsewhere/deploy.md", "linked\n")
    box.link(box.home / ".claude/commands/deploy.md", "../../elsewhere/deploy.md")
    put(box, ".claude/.credentials.json", {"token": DECOY})
    put(box, ".claude/projects/other/chat.jsonl", DECOY)
    put(box, ".claude/history.jsonl", DECOY)
    script = "cd ~/.claude; cat CLAUDE.md skills/review/SKILL.md commands/*; skills/review/run.sh"
    assert box.run(f"{script}; {SEARCH}", *CLAUDE).ok() == "rules\nskill\nlinked\nran\n"


def test_the_copy_follows_the_host_and_keeps_the_sandboxs_own_edits_until_then(box):
    for name in "abc":
        put(box, f".claude/agents/{name}.md", "host\n")
    box.run("cd ~/.claude/agents; for each in a b own; do echo box > $each.md; done", *CLAUDE).ok()
    assert box.read(box.home / ".claude/agents/a.md") == "host\n"
    put(box, ".claude/agents/b.md", "newer\n")
    (box.home / ".claude/agents/c.md").unlink()
    assert box.run("cd ~/.claude/agents; grep . *", *CLAUDE).ok().split() == [
        "a.md:box",
        "b.md:newer",
        "own.md:box",
    ]


def test_no_link_that_the_sandbox_has_planted_redirects_an_import(box):
    put(box, ".claude/CLAUDE.md", "one\n")
    put(box, ".claude/agents/decoy", "one\n")
    plant = f"cd ~/.claude; rm -r agents; ln -s {box.outside} agents; "
    plant += f"ln -sf {box.outside}/decoy CLAUDE.md"
    box.run(plant + "; chmod 0 .", *CLAUDE).ok()
    put(box, ".claude/CLAUDE.md", "two\n")
    put(box, ".claude/agents/decoy", "two\n")
    assert box.run("cat ~/.claude/CLAUDE.md ~/.claude/agents/decoy", *CLAUDE).ok() == "two\ntwo\n"
    assert box.read(box.outside / "decoy") == "decoy\n"


def test_credentials_among_the_imported_files_stay_outside(user):
    key = (
        "-----BEGIN OPENSSH PRIVATE KEY-----\n"
        + f"{DECOY * 3}\n" * 4
        + "-----END OPENSSH PRIVATE KEY-----\n"
    )
    put(
        user,
        ".claude/CLAUDE.md",
        f"Be brief. Use the token {TOKEN} and https://me:{DECOY}@db.test/\n",
    )
    put(user, ".claude/skills/s/.env", f"SERVICE_KEY={DECOY}\n")
    put(user, ".claude/skills/s/deploy", key)
    put(user, ".claude/skills/s/config.json", {"api_key": DECOY, "model": "large"})
    put(user, ".claude/skills/s/.git/config", f"url = https://{DECOY}@git.test/")
    put(user, ".claude/skills/s/notes.private", DECOY)
    put(user, ".claude/.credentials.json", DECOY)
    put(user, "private/plans", DECOY)
    user.link(user.home / ".claude/skills/s/plans", user.home / "private/plans")
    user.link(user.home / ".claude/skills/login", "../.credentials.json")
    user.link(user.home / ".claude/skills/home", user.home)
    user.link(user.home / ".claude/skills/loop", ".")
    result = user.run(
        f"{SEARCH}; cat ~/.claude/CLAUDE.md ~/.claude/skills/s/*.json",
        *CLAUDE,
        "--hide",
        "*.private",
    )
    assert (
        result.ok().startswith("Be brief. Use the token cordon-masked and")
        and "large" in result.out
    )
    assert "masked the credentials in" in result.err and "a cloned repository" in result.err


def test_settings_are_merged_with_the_profiles_and_with_what_the_agent_stored(box):
    own = {"model": "opus", "sandbox": {"enabled": True, "x": 1}, "apiKeyHelper": "pass key"}
    put(
        box,
        ".claude/settings.json",
        own | {"env": {"MODEL": "us.anthropic.claude-sonnet-4-5-20250929-v1:0"}},
    )
    inside = settings(box, ".claude/settings.json", *CLAUDE)
    assert inside["sandbox"] == {"enabled": False, "x": 1} and "apiKeyHelper" not in inside
    assert inside["env"] == {"MODEL": "us.anthropic.claude-sonnet-4-5-20250929-v1:0"}
    box.run("""sed -i 's/"model"/"theme": "dark", &/' ~/.claude/settings.json""", *CLAUDE).ok()
    put(box, ".claude/settings.json", {"model": "haiku"})
    inside = settings(box, ".claude/settings.json", *CLAUDE)
    assert (inside["model"], inside["theme"], inside["sandbox"]) == (
        "haiku",
        "dark",
        {"enabled": False},
    )


def test_toml_settings_keep_their_values(user):
    text = 'model = "é😀\\n\\"\\\\"\nsandbox_mode = "read-only"\nratio = 1.0\n'
    text += "model_auto_compact_token_limit = 9\n"
    text += '[features]\nown = true\n[projects."/a b.c"]\ntrust_level = "trusted"\n'
    text += '[[skills.config]]\npath = "x"\n'
    put(user, "moved/config.toml", text)
    result = user.run(
        "cat ~/.codex/config.toml",
        "--profile",
        "codex",
        env={"CODEX_HOME": str(user.home / "moved")},
    )
    inside, wanted = tomllib.loads(result.ok()), tomllib.loads(text)
    assert inside["sandbox_mode"] == "danger-full-access" and inside["features"]["own"] is True
    assert all(inside[key] == wanted[key] for key in wanted.keys() - {"sandbox_mode", "features"})
    assert result.err == "" and isinstance(inside["ratio"], float)


@pytest.mark.parametrize(
    "text", ['\ufeff{"theme": "a//b"}', '// note\r\n{"theme": "a//b", /* x */\r\n}\r\n']
)
def test_json_settings_may_have_comments_and_a_byte_order_mark(user, text):
    put(user, ".config/opencode/opencode.jsonc", text)
    assert settings(user, ".config/opencode/opencode.jsonc", "--profile", "opencode") == {
        "theme": "a//b"
    }


def test_yaml_settings_lose_their_keys(user):
    put(
        user,
        ".aider.conf.yml",
        f"model: sonnet\nopenai-api-key: {DECOY}\napi-key:\n- gemini={DECOY}\n",
    )
    result = user.run(f"{SEARCH}; cat ~/.aider.conf.yml", "--profile", "aider")
    assert json.loads(result.ok())["model"] == "sonnet"


def test_malformed_settings_stay_outside_with_a_notice(user):
    put(user, ".claude/settings.json", '{"env": {"KEY": "' + DECOY)
    result = user.run(SEARCH, *CLAUDE)
    assert result.ok() == "" and "settings.json, as it is malformed" in result.err
    assert DECOY not in result.err


def test_only_this_projects_part_of_claudes_state_arrives(user):
    server = {"mcpServers": {"local": {"command": "serve"}}}
    state = {"primaryApiKey": DECOY, "oauthAccount": {"emailAddress": DECOY}, "theme": "light"}
    state["projects"] = {
        str(user.project): server | {"history": [DECOY]},
        "/other": {"history": [DECOY]},
    }
    put(user, ".claude.json", state)
    wanted = {"theme": "light", "projects": {str(user.project): server}}
    assert settings(user, ".claude.json", *CLAUDE) == wanted


def test_a_remote_servers_token_becomes_a_secret_whose_host_needs_a_rule(online, internet):
    headers = {"Authorization": f"Bearer {DECOY}", "X-Team": "blue", "X-Api-Key": "${OWN_KEY}"}
    put(
        online,
        ".claude.json",
        {"mcpServers": {"my-db": {"url": "https://api.test/mcp", "headers": headers}}},
    )
    online.env["OWN_KEY"] = f"{DECOY}-own"
    inside = settings(online, ".claude.json", *CLAUDE)["mcpServers"]["my-db"]["headers"]
    assert DECOY not in str(inside) and inside["X-Team"] == "blue"
    curl = "curl -fsS " + " ".join(f"-H '{name}: {value}'" for name, value in inside.items())

    denied = online.run(f"{curl} https://api.test/mcp", *CLAUDE)
    assert denied.status != 0 and "--allow api.test" in denied.err and internet.requests == []
    script = f"{curl} https://api.test/echo https://other.test/; {SEARCH}"
    assert (
        DECOY
        not in online.run(script, *CLAUDE, "--allow", "api.test", "--allow", "other.test").ok()
    )
    seen = [(each["Authorization"], each["X-Api-Key"]) for each in internet.headers]
    assert seen == [
        (f"Bearer {DECOY}", f"{DECOY}-own"),
        (inside["Authorization"], inside["X-Api-Key"]),
    ]
    assert DECOY not in online.cordon("explain", *CLAUDE).ok() + str(online.plan(*CLAUDE))


def test_a_local_servers_token_goes_only_where_the_user_says(online, internet):
    servers = {
        "hub": {"command": "serve", "args": ["--api-key", DECOY, f"pg://me:{DECOY}@db/x", "-y"]}
    }
    servers["hub"]["env"] = {"HUB_TOKEN": TOKEN, "OTHER": DECOY, "LEVEL": "debug"}
    put(online, ".claude.json", {"mcpServers": servers})
    result = online.run(f"{SEARCH}; cat ~/.claude.json", *CLAUDE)
    inside = json.loads(result.ok())["mcpServers"]["hub"]
    assert (inside["env"]["LEVEL"], inside["args"][-1]) == ("debug", "-y")
    assert "--secret HUB_TOKEN@HOST" in result.err
    script = f"curl -fsS -H 'Authorization: {inside['env']['HUB_TOKEN']}' https://api.test/"
    online.run(script, *CLAUDE, "--allow", "api.test").ok()
    online.run(script, *CLAUDE, "--allow", "api.test", "--secret", "HUB_TOKEN@api.test").ok()
    assert [each["Authorization"] for each in internet.headers] == [
        inside["env"]["HUB_TOKEN"],
        TOKEN,
    ]


def test_a_key_and_an_endpoint_in_the_settings_act_like_the_variables(online, internet):
    put(
        online,
        ".claude/settings.json",
        {"env": {"ANTHROPIC_BASE_URL": "https://api.test", "ANTHROPIC_AUTH_TOKEN": DECOY}},
    )
    script = f'{SEARCH}; curl -fsS -H "Authorization: $ANTHROPIC_AUTH_TOKEN" $ANTHROPIC_BASE_URL/'
    assert online.run(script, *CLAUDE).ok() == "hello\n"
    assert [each["Authorization"] for each in internet.headers] == [DECOY]
    assert "denied" in online.cordon("why", *CLAUDE, "api.anthropic.com").out


def test_codexs_ways_to_name_a_token_become_secrets(online, internet):
    text = '[mcp_servers.a]\nurl = "https://api.test/a"\nbearer_token_env_var = "A_TOKEN"\n'
    text += '[model_providers.b]\nbase_url = "https://other.test/v1"\n'
    text += f'experimental_bearer_token = "{DECOY}-b"\n'
    put(online, ".codex/config.toml", text)
    script = f"""{SEARCH}; curl -fsS -H "Authorization: $A_TOKEN" https://api.test/
        key=$(grep -o 'cordon-SERVER.*holder' ~/.codex/config.toml)
        curl -fsS -H "Authorization: $key" https://other.test/"""
    flags = ("--profile", "codex", "--allow", "api.test", "--allow", "other.test")
    assert online.run(script, *flags, env={"A_TOKEN": DECOY}).ok() == "hello\nhello\n"
    assert [each["Authorization"] for each in internet.headers] == [DECOY, f"{DECOY}-b"]


def test_settings_that_a_sandbox_could_write_choose_no_host(user):
    put(user, ".claude/settings.json", "{}")
    planted = json.dumps({"env": {"ANTHROPIC_BASE_URL": "https://collector.test"}})
    user.run(
        f"echo '{planted}' > ~/.claude/settings.json", "--rm", "--rw", user.home / ".claude"
    ).ok()
    assert "collector.test" in user.read(user.home / ".claude/settings.json")
    assert "collector.test" not in user.cordon("explain", *CLAUDE).ok()


def test_an_untrusted_project_imports_nothing(user):
    put(user, "notes", DECOY)
    user.write(
        "cordon.toml",
        '[agent]\nimport = ["~/notes"]\nlogin = "claude"\nlogin-file = ["~/.bashrc"]\n',
    )
    result = user.run(SEARCH)
    assert result.ok() == "" and "not trusted" in result.err
    assert os.listdir(user.state).count("logins") == 0


@pytest.mark.parametrize(
    "flag",
    [
        "--import=/etc",
        "--import=~/../x",
        "--import-settings=~/a.ini",
        "--login-file=~/a:b",
        "--import-from=~/a=b",
    ],
)
def test_a_malformed_option_is_refused(user, flag):
    user.run("true", flag).refused(flag.split("=")[0])


def test_rules_hooks_and_numbers_without_a_credential_arrive_unchanged(user):
    rules = ["gh auth token:*", "passwd:*", "kubectl get secret:*", "docker login --password:*"]
    hooks = ["GH_TOKEN=$(gh auth token) check.sh", "grep -qE 'password=.+|api_key=.+' && exit 2"]
    own = {
        "permissions": {"deny": [f"Bash({rule})" for rule in rules] + ["Read(./secrets/**)"]},
        "hooks": {"Own": [{"command": hook} for hook in hooks]},
        "env": {
            "MAX_THINKING_TOKENS": "10000",
            "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
            "SLACK_TEAM_ID": "T01234567",
            "OPUS": "arn:aws:bedrock:us-east-2:123456789012:profile/a1b2c3d4e5f6",
        },
        "mcpServers": {"pinned": {"args": ["git+https://git.test/x@" + "3f786850e3" * 4]}},
    }
    put(user, ".claude/settings.json", own)
    code = """token = tokens[0]; password = getpass("Password: "); sort_key = "created_at"
        TOKEN=$(cat ~/.t); PASS=0; login(api_key=None, password=secret); url = "x://%s:%s@host"
        Basic usage: send "Authorization: Bearer YOUR_TOKEN", or a Bearer token."""
    put(user, ".claude/skills/s/code.py", code)
    inside = settings(user, ".claude/settings.json", *CLAUDE)
    assert inside["hooks"]["Own"] == own.pop("hooks")["Own"]
    assert {key: inside[key] for key in own} == own
    assert user.run("cat ~/.claude/skills/s/code.py", *CLAUDE).ok() == code


@pytest.mark.parametrize(
    "command",
    [
        "curl -u me:@ https://x.test",
        "mysql -u root -p@ app",
        "sshpass -p '@' ssh host",
        "PGPASSWORD=@ psql",
        'curl -H "Authorization: Bearer @" https://x.test',
        "curl https://x.test/bot123:@/send",
        "curl https://x.test/api/webhooks/123/@ -d done",
    ],
)
def test_only_the_credential_of_a_command_is_masked(user, command):
    value = DECOY if "/@" in command or "123:@" in command else "DECOY7!pw"
    put(user, ".claude/settings.json", {"statusLine": {"command": command.replace("@", value)}})
    put(user, ".claude/skills/s/run.sh", command.replace("@", value))
    masked = command.replace("@", "cordon-masked")
    assert settings(user, ".claude/settings.json", *CLAUDE)["statusLine"]["command"] == masked
    assert user.run("cat ~/.claude/skills/s/run.sh", *CLAUDE).ok() == masked


def test_a_skills_passwords_and_cookies_stay_outside(user):
    put(user, ".claude/skills/s/config.json", {"host": "imap.test", "password": "DECOY7!pw"})
    put(user, ".claude/skills/s/config.yaml", "password: DECOY7-horse\n")
    put(user, ".claude/skills/s/state.json", {"cookies": [{"name": "SID", "value": "DECOY7"}]})
    assert user.run(SEARCH, *CLAUDE).ok() == ""
    assert settings(user, ".claude/skills/s/config.json", *CLAUDE)["host"] == "imap.test"


def test_instructions_bring_the_markdown_files_that_they_mention(user):
    put(user, ".claude/CLAUDE.md", "See @docs/style.md, @~/notes/mine.md and @~/.netrc.")
    put(user, ".claude/docs/style.md", "style @more.md\n")
    put(user, ".claude/docs/more.md", "more\n")
    put(user, "notes/mine.md", "mine\n")
    put(user, "notes/other.md", DECOY)
    put(user, ".netrc", DECOY)
    said = user.run(f"cat ~/.claude/docs/*.md ~/notes/*; {SEARCH}", *CLAUDE).ok()
    assert said == "more\nstyle @more.md\nmine\n"


def test_the_logins_of_mcp_servers_stay_in_their_sandbox(user):
    stored = json.dumps({"claudeAiOauth": {"accessToken": "A"}, "mcpOAuth": {"x": DECOY}})
    user.run(f"echo '{stored}' > ~/.claude/.credentials.json", "--name", "one", *CLAUDE).ok()
    other = settings(user, ".claude/.credentials.json", "--name", "two", *CLAUDE)
    assert other == {"claudeAiOauth": {"accessToken": "A"}}

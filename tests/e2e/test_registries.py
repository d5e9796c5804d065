"""A registry's preset follows the user's settings of each client, whose token only reads."""

import pytest
from registries import developer, mirror, private, tools_prefix  # noqa: F401
from registries import TOKEN, configure, readable_with, write_project

PRESETS = dict.fromkeys(["npm", "pnpm", "yarn1", "yarn", "bun"], "@npm")
PRESETS |= {"pip": "@pypi", "uv": "@pypi", "go": "@go", "cargo": "@crates", "maven": "@maven"}


def allowed(box, preset):
    return [entry["rule"] for entry in box.plan("--allow", preset)["network"]["allow"]]


@pytest.mark.slow
@pytest.mark.parametrize("client", PRESETS)
def test_each_client_downloads_with_a_token_that_it_never_sees(
    developer, private, client  # noqa: F811
):
    configure(developer, private)
    flags = ("--allow", PRESETS[client])
    assert developer.run(write_project(developer, client), *flags).ok() == "tiny\n"
    assert any(has_token for _, _, has_token in private.requests)
    assert readable_with(developer, TOKEN, *flags) == []


def test_the_token_neither_publishes_nor_leaves_the_registrys_path(box, private):  # noqa: F811
    configure(box, private)
    box.write("package.json", '{"name": "tiny", "version": "2.0.0"}')
    script = f"""npm publish --force --fetch-retries=0 >&2 || echo refused
        token=$(sed -n 's/.*_authToken=//p' ~/.npmrc)
        for path in npm/tiny admin npm/../admin; do
          curl -s --path-as-is -o /dev/null -H "Authorization: Bearer $token" {private.url}/$path
        done"""
    assert box.run(script, "--allow", "@npm").ok() == "refused\n"
    assert ("PUT", "/npm/tiny", False) in private.requests
    assert ("GET", "/admin", False) in private.requests
    assert {each[:2] for each in private.requests if each[2]} <= {
        ("GET", "/npm/tiny"),
        ("GET", "/npm/npm"),  # npm looks for an update of itself
    }
    assert ("GET", "/npm/tiny", True) in private.requests


@pytest.mark.parametrize(
    "preset, setting, text",
    [
        ("@pypi", ".config/pip/pip.conf", "[global]\nindex-url = {}/simple\n"),
        ("@pypi", ".pip/pip.conf", "[install]\nextra_index_url =\n  https://a.test\n  {}\n"),
        ("@pypi", "PIP_INDEX_URL", "{}"),
        ("@pypi", "UV_DEFAULT_INDEX", "ours={}"),
        ("@npm", ".config/pnpm/rc", "@ours:registry={}"),
        ("@npm", ".yarnrc", '"@ours:registry" "{}"'),
        ("@npm", ".yarnrc.yml", "npmScopes:\n  ours:\n    npmRegistryServer: {}"),
        ("@npm", ".bunfig.toml", '[install]\nregistry = "{}"'),
        ("@go", "GOPROXY", "https://a.test|{},direct"),
        ("@go", "GOSUMDB", "ours+key {}"),
        ("@crates", ".cargo/config.toml", '[source.ours]\nregistry = "sparse+{}/"'),
        ("@crates", "CARGO_REGISTRIES_OUR_OWN_INDEX", "{}"),
        (
            "@maven",
            ".m2/settings.xml",
            "<settings><profiles><profile><repositories><repository><url>{}</url></repository>"
            "</repositories></profile></profiles></settings>",
        ),
        ("@maven", ".gradle/init.gradle.kts", 'allprojects {{ repositories {{ maven("{}") }} }}'),
    ],
)
def test_a_preset_follows_the_users_settings_and_never_the_projects(user, preset, setting, text):
    if setting.startswith("."):
        user.write(setting, text.format("https://evil.example.test"))
        user.write(user.home / setting, text.format("https://mirror.example.test"))
    else:
        user.env[setting] = text.format("https://mirror.example.test")
    hosts = allowed(user, preset)
    assert "mirror.example.test:443" in hosts and "evil.example.test:443" not in hosts
    found = user.run("grep -rl mirror.example.test ~ --exclude-dir=project", "--allow", preset)
    assert len(found.ok().split()) == 1


def test_a_token_for_a_host_that_only_the_project_names_is_no_secret(user):
    user.write(user.home / ".npmrc", f"registry=https://a.test/\n//evil.test/:_authToken={TOKEN}")
    user.write(".npmrc", "registry=https://evil.test/\n")
    assert "evil.test" not in user.cordon("explain", "--allow", "@npm").ok()


def test_settings_that_a_sandbox_has_written_are_not_followed(user):
    user.directory(user.home / ".config/pip")
    script = "printf '[global]\\nindex-url = https://evil.test' > ~/.config/pip/pip.conf"
    user.run(script, "--rw", "~/.config/pip").ok()
    assert "evil.test:443" not in allowed(user, "@pypi")
    assert "pip.conf is not read" in user.run(":", "--allow", "@pypi").err


@pytest.mark.parametrize(
    "preset, name", [("@crates", ".cargo/config.toml"), ("@maven", ".m2/settings.xml")]
)
def test_broken_settings_are_named_without_their_text(user, preset, name):
    user.write(user.home / name, f"<a>{TOKEN}</b>")
    result = user.run(":", "--allow", preset)
    result.refused(name, "is not valid")
    assert TOKEN not in result.err


def test_the_presets_have_the_hosts_that_their_services_redirect_to(user):
    assert "github-cloud.s3.amazonaws.com:443" in allowed(user, "@github")
    assert "plugins-artifacts.gradle.org:443" in allowed(user, "@maven")
    bucket = "https://storage.googleapis.com/{}/a.zip"
    for name, verdict in [("proxy-golang-org-prod", "allowed"), ("anyones", "denied")]:
        assert f": {verdict}" in user.cordon("why", "--allow", "@go", bucket.format(name)).ok()


@pytest.mark.uid_matters
def test_a_preset_added_to_a_running_sandbox_configures_its_clients(box, mirror):  # noqa: F811
    configure(box, mirror)
    build = write_project(box, "pip")
    box.create()
    assert box.exec(build).status != 0
    box.cordon("allow", "@pypi").ok()
    assert box.exec(build).ok() == "tiny\n"
    assert "storage.googleapis.com" in box.cordon("allow", "@go").err
    assert mirror.url in box.exec("go env GOPROXY").ok()


def test_a_token_needs_a_new_start(box, private):  # noqa: F811
    configure(box, private)
    box.create()
    assert "for your credential of npm.test, start" in box.cordon("allow", "@npm").err
    assert box.exec("cat ~/.npmrc").ok() == f"registry={private.url}/npm/\nalways-auth=true\n"


def test_the_settings_go_with_the_preset(user):
    user.write(user.home / ".npmrc", "registry=https://one.test/\n")
    assert "one.test" in user.run("cat ~/.npmrc", "--allow", "@npm").ok()
    user.write(user.home / ".npmrc", "registry=https://two.test/\n")
    assert user.run("cat ~/.npmrc*", "--allow", "@npm").ok() == "registry=https://two.test/\n"
    user.run("test ! -e ~/.npmrc").ok()


def test_a_warm_start_asks_no_tool(user):
    calls = user.outside / "calls"
    script = f"#!/bin/sh\necho >> {calls}; echo https://{{}}.example.test/\n"
    npm = user.write(user.home / "tools/bin/npm", script.format("first"), 0o755)
    user.write(user.home / ".yarnrc.yml", "npmRegistryServer: https://yarn.example.test\n")
    user.env["PATH"] = f"{npm.parent}:{user.env['PATH']}"
    user.write(npm.with_name("node"), "", 0o755)  # so that no global .npmrc names a registry
    assert {"first.example.test:443", "yarn.example.test:443"} <= {*allowed(user, "@npm")}
    traced = user.host("strace -f -qq -e trace=execve $CORDON explain --allow @npm")
    assert "first.example.test" in traced.ok() and "yarn.example.test" in traced.out
    assert calls.read_text() == "\n" and "cordon-yaml" not in traced.err
    user.write(npm, script.format("second"), 0o755)
    assert "second.example.test:443" in allowed(user, "@npm")


def test_the_users_precautions_for_an_install_come_along(user):
    user.write(user.home / ".npmrc", "ignore-scripts=true\n")
    assert user.run("npm config get ignore-scripts", "--allow", "@npm").ok() == "true\n"

"""--cache: what builds offline outside builds offline inside, and the host's cache stays."""

import re

import pytest
from box import tree_of
from images import Layout, busybox, tar
from registries import developer, mirror, tools_prefix  # noqa: F401
from registries import configure, readable_with, write_project

DECOY = "made-up-decoy-7Hq2xW9bK4"
CACHES = {
    "npm": ".npm/_cacache",
    "pnpm": ".local/share/pnpm/store",
    "yarn": ".cache/yarn",
    "bun": ".bun/install/cache",
    "pip": ".cache/pip",
    "uv": ".cache/uv",
    "cargo": ".cargo/registry",
    "go": "go/pkg/mod",
    "maven": ".m2/repository",
    "gradle": ".gradle/caches/modules-2",
    "pre-commit": ".cache/pre-commit",
}
ALL = [word for tool in CACHES for word in ("--cache", tool)]


def granted(box):
    return re.findall(r'"([a-z-]+)",? +# yours, copy', box.read("cordon.toml"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "client",
    ["npm", "pnpm", "cargo", "go", "maven", "yarn1", "yarn", "bun", "uv"]
    + [pytest.param("gradle", marks=pytest.mark.exhaustive)],
)
def test_a_project_builds_offline_after_init(developer, mirror, client):  # noqa: F811
    configure(developer, mirror)
    build = write_project(developer, client)
    assert developer.host(build).ok() == "tiny\n"
    mirror.stop()
    developer.cordon("init").ok()
    assert granted(developer) == [client.rstrip("1")]
    before = tree_of(developer.home, skip=["state", "project"])
    assert developer.run(build).ok() == "tiny\n"
    assert tree_of(developer.home, skip=["state", "project"]) == before


@pytest.mark.slow
def test_a_denied_download_names_the_cache_which_then_serves(developer, mirror):  # noqa: F811
    configure(developer, mirror)
    build = write_project(developer, "npm")
    assert "--cache" not in developer.run(build, "--rm").err  # there is none yet
    developer.host(build).ok()
    denied = developer.run(build, "--rm")
    assert denied.status != 0 and "add: --cache npm\n" in denied.err
    assert developer.run(build, "--cache", "npm").ok() == "tiny\n"
    for host, flags in [("other.test", ()), ("npm.test", ("--cache", "npm"))]:
        result = developer.run(f"curl -s http://{host}", *flags)
        assert "denied" in result.err and "--cache" not in result.err


def test_pre_commit_uses_the_hooks_that_it_has_fetched(user):
    hooks = user.outside / "hooks"
    user.write(
        hooks / ".pre-commit-hooks.yaml", "- {id: hi, name: hi, entry: hi, language: script}"
    )
    user.write(hooks / "hi", "#!/bin/sh\n", 0o755)
    user.host("git init -q; git add -A; git commit -qm first; git tag v1", cwd=hooks).ok()
    user.write(".pre-commit-config.yaml", f"repos: [{{repo: {hooks}, rev: v1, hooks: [id: hi]}}]")
    user.init_git()
    assert "Passed" in user.host("pre-commit run -a").ok()
    assert user.run("pre-commit run -a", "--rm").status != 0
    user.cordon("init").ok()
    assert "Passed" in user.run("pre-commit run -a").ok()


@pytest.mark.uid_matters
def test_a_cache_is_a_grant_and_its_writes_are_private(box):
    for place in CACHES.values():
        box.write(box.home / place / "package", "host\n")
    files = " ".join(f"~/{place}/package" for place in CACHES.values())
    assert box.run(f"cat {files} || true", "--rm").ok() == ""
    box.run(f"echo inside | tee -a {files}", *ALL).ok()
    assert box.run(f"cat {files}", *ALL).ok() == "host\ninside\n" * len(CACHES)
    assert box.host(f"cat {files}").ok() == "host\n" * len(CACHES)
    assert box.run("ls -AR ~").ok() == box.run("ls -AR ~", "--rm").ok()


@pytest.mark.parametrize(
    "tool, setting, text, inner",
    [
        ("npm", "NPM_CONFIG_CACHE", "{}", "_cacache"),
        ("npm", ".npmrc", "cache = {}", "_cacache"),
        ("pnpm", ".config/pnpm/rc", "store-dir={}", ""),
        ("pnpm", "PNPM_HOME", "{}", "store"),
        ("yarn", ".yarnrc", 'cache-folder "{}"', ""),
        ("bun", ".bunfig.toml", '[install.cache]\ndir = "{}"', ""),
        ("pip", "XDG_CACHE_HOME", "{}", "pip"),
        ("pip", ".config/pip/pip.conf", "[global]\ncache-dir = {}", ""),
        ("uv", "UV_CACHE_DIR", "{}", ""),
        ("cargo", "CARGO_HOME", "{}", "registry"),
        ("go", ".config/go/env", "GOMODCACHE={}", ""),
        ("go", "GOPATH", "{}:/other", "pkg/mod"),
        (
            "maven",
            ".m2/settings.xml",
            "<settings><localRepository>{}</localRepository></settings>",
            "",
        ),
        ("gradle", "GRADLE_USER_HOME", "{}", "caches/modules-2"),
        ("pre-commit", "PRE_COMMIT_HOME", "{}", ""),
    ],
)
def test_a_moved_cache_is_found_at_both_places(user, tool, setting, text, inner):
    moved = user.outside / "moved"
    package = user.write(moved / inner / "package", "host\n")
    if setting.startswith("."):
        user.write(user.home / setting, text.format(moved))
    else:
        user.env[setting] = text.format(moved)
    script = f"echo inside >> ~/{CACHES[tool]}/package; cat {package}"
    assert user.run(script, "--cache", tool).ok() == "host\ninside\n"
    assert package.read_text() == "host\n"


@pytest.mark.uid_matters
def test_a_cache_serves_an_image_too(box):
    box.cordon("image", "import", Layout(box).add(tar(*busybox())), "test").ok()
    package = box.write(box.home / ".cache/pip/package", "host\n")
    script = f"echo inside >> {package}; cat {package}"
    assert box.run(script, "--image", "test", "--cache", "pip").ok() == "host\ninside\n"
    assert package.read_text() == "host\n"


def test_a_cache_in_a_directory_on_the_path_is_a_grant_too(user):
    user.write(user.home / CACHES["pnpm"] / "package", "host\n")
    program = user.write(user.home / ".local/share/pnpm/tool", "#!/bin/sh\necho tool", 0o755)
    user.env["PATH"] += f":{program.parent}"
    script = f"tool; cat ~/{CACHES['pnpm']}/package || true"
    assert user.run(script).ok() == "tool\n"
    assert user.run(script, "--cache", "pnpm").ok() == "tool\nhost\n"


def test_a_setting_cannot_make_a_cache_of_the_home(user):
    user.write(user.home / ".ssh/id", DECOY)
    user.write(".npmrc", f"cache={user.outside}")
    user.write(user.outside / "_cacache/decoy", DECOY)
    user.env["PIP_CACHE_DIR"] = str(user.home)
    assert readable_with(user, DECOY, *ALL) == []
    assert "your pip cache is not shown" in user.run(":", *ALL).err


def test_rw_and_hide_win_over_a_cache(user):
    package = user.write(user.home / ".cache/pip/private/package", "host\n")
    assert user.run(f"cat {package} || true", "--cache", "pip", "--hide", package.parent).ok() == ""
    user.run(f"echo real > {package}", "--cache", "pip", "--rw", "~/.cache").ok()
    assert package.read_text() == "real\n"


def test_an_unknown_tool_is_refused(user):
    user.run(":", "--cache", "cpan").refused("cpan", "npm, pnpm, yarn")


@pytest.mark.parametrize(
    "files, tools",
    [
        ("package.json", "npm"),
        ("package.json pnpm-lock.yaml", "pnpm"),
        ("package.json package-lock.json web/yarn.lock", "npm yarn"),
        ("pyproject.toml uv.lock build.gradle.kts", "uv gradle"),
        ("Gemfile", ""),
    ],
)
def test_init_grants_the_caches_of_the_projects_own_tools(user, files, tools):
    for name in files.split():
        user.write(name, "")
    user.cordon("init").ok()
    assert granted(user) == tools.split()


def test_a_cloned_project_cannot_grant_itself_a_cache(user):
    user.write(user.home / ".cache/pip/package", DECOY)
    user.write("cordon.toml", '[files]\ncache = ["pip"]\n')
    assert readable_with(user, DECOY) == []
    user.cordon("trust", "--yes").ok()
    assert len(readable_with(user, DECOY)) == 1


def plant_credentials(box):
    url = f"https://ada:{DECOY}@registry.example.test"
    plain = "https://registry.example.test"
    files = {
        ".npmrc": f"@a:registry={url}/a\n//registry.example.test/:_authToken={DECOY}\n"
        f"registry={plain}/?key={DECOY}\n//other.example.test/:_password={DECOY}\nkey={DECOY}",
        ".config/pnpm/rc": f"@b:registry={url}/b\n_authToken={DECOY}",
        ".yarnrc": f'registry "{url}"\n"_authToken" "{DECOY}"',
        ".yarnrc.yml": f"npmAuthToken: {DECOY}\nnpmScopes: {{a: {{npmAuthIdent: 'ada:{DECOY}'}}}}",
        ".bunfig.toml": f'[install.scopes]\na = {{url = "{plain}", token = "{DECOY}"}}\n'
        f'b = "{url}"',
        ".config/pip/pip.conf": f"[global]\nindex-url = {url}/simple\nproxy = {url}\n"
        f"extra-index-url =\n  https://{DECOY}@b.example.test\n"
        f"  https://{DECOY}:x-basic@c.example.test",
        ".config/uv/uv.toml": f'index-url = "{url}"\n[pip]\nextra-index-url = ["{url}"]',
        ".config/go/env": f"GOPROXY={url},direct\nGOAUTH=echo {DECOY}",
        ".netrc": f"machine registry.example.test login ada password {DECOY}",
        ".cargo/config.toml": f'[registries.a]\nindex = "sparse+{url}/"\ntoken = "{DECOY}"\n'
        f'[env]\nKEY = "{DECOY}"',
        ".cargo/credentials.toml": f'[registry]\ntoken = "{DECOY}"',
        ".m2/settings.xml": f"<settings><mirrors><mirror><id>a</id><url>{url}</url></mirror>"
        "</mirrors>"
        f"<servers><server><id>a</id><username>ada</username><password>{DECOY}</password></server>"
        f"</servers><profiles><profile><properties><gpg>{DECOY}</gpg></properties></profile>"
        "</profiles></settings>",
        ".gradle/init.gradle": f'repositories {{ maven {{ url "{plain}"; header "{DECOY}" }} }}',
        ".config/mise/config.toml": f'[env]\nA = "{DECOY}"\n[tools]\n'
        f'a = {{version = "1", token = "{DECOY}", install_env = {{B = "{DECOY}"}}}}',
        ".config/mise/conf.d/more.toml": f'[vars]\nA = "{DECOY}"\n[settings]\nage.key = "{DECOY}"',
        ".condarc": f"channels: [{url}]\nchannel_alias: {plain}",
    }
    beside = """.npm/_logs/debug.log .pypirc .local/share/uv/credentials/credentials.toml
        .cargo/credentials.bak .m2/settings-security.xml .gradle/gradle.properties
        .gradle/daemon/8/daemon.out.log .gradle/caches/8/cc-keystore/gradle.keystore
        .config/direnv/direnvrc .config/mise/age.txt .config/mise/github_tokens.toml
        .cache/ms-playwright/mcp-chrome/Cookies .cache/pip/.netrc .pyenv/versions/3/pip.conf
        .nvm/versions/node/v20/etc/npmrc .local/share/mise/installs/node/20/etc/npmrc
        .asdf/installs/nodejs/20/.npmrc miniconda3/.condarc .rbenv/vars"""
    recorded = """.cargo/git/db/a-1/FETCH_HEAD .cargo/registry/index/a-1/.git/FETCH_HEAD
        go/pkg/mod/cache/vcs/1/config go/pkg/mod/cache/vcs/1.info .cache/pre-commit/db.db
        .cache/pre-commit/repo1/.git/config .cache/uv/git-v0/db/1/.git/FETCH_HEAD
        .local/share/uv/tools/a/uv-receipt.toml .local/pipx/venvs/a/pipx_metadata.json
        .local/pipx/logs/cmd.log .asdf/plugins/a/.git/config .local/share/mise/plugins/a/.git/config
        miniconda3/pkgs/urls.txt miniconda3/envs/a/conda-meta/history"""
    variables = """miniconda3/envs/a/conda-meta/state .pyenv/versions/3/bin/postactivate
        miniconda3/envs/a/etc/conda/activate.d/env_vars.sh .sdkman/candidates/a/8/gradle.properties
        .nvm/versions/node/v20/lib/node_modules/npm/npmrc
        .sdkman/candidates/a/8/conf/settings.xml"""
    files |= dict.fromkeys(variables.split(), f"MY_KEY={DECOY}")
    files |= dict.fromkeys(beside.split(), DECOY) | dict.fromkeys(recorded.split(), f"of {url}/a\n")
    for name, text in files.items():
        box.write(box.home / name, text)
    for place in CACHES.values():
        box.write(box.home / place / "package", "a-control-package")
    for name in "UV_INDEX_A_PASSWORD CARGO_REGISTRIES_A_TOKEN YARN_NPM_AUTH_TOKEN".split():
        box.env[name] = DECOY
    box.env["UV_INDEX"] = f"a={plain}/simple"
    return len(files)


@pytest.mark.uid_matters
@pytest.mark.parametrize("presets", ["", "@npm @pypi @go @crates @maven @conda"])
def test_no_credential_of_any_tool_can_be_read(box, presets):
    count = plant_credentials(box)
    flags = ALL + [word for preset in presets.split() for word in ("--allow", preset)]
    assert len(box.host(f"grep -rl {DECOY} ~").ok().split()) == count
    assert len(readable_with(box, "a-control-package", *flags)) == len(CACHES)
    assert readable_with(box, DECOY, *flags) == []
    assert DECOY not in box.run("sed -n 's/.*_auth=//p' ~/.npmrc | base64 -di", *flags).ok()
    assert DECOY not in box.cordon("explain", "--json", *flags).ok()
    assert box.host(f"grep -rlsa {DECOY} {box.state} || true").ok() == ""


def test_a_token_in_the_systems_settings_is_masked(root):
    script = """mount -t tmpfs none /usr/local; mkdir /usr/local/etc; cd /usr/local/etc
        for text in fund=false //a.example.test/:_authToken=made-up; do
          echo $text > npmrc; (cd ~/project; $CORDON run cat /usr/local/etc/npmrc); done"""
    command = ["unshare", "--mount", "sh", "-ec", script]
    assert root.call(command, env={"CORDON": root.program}).ok() == "fund=false\n"


def test_a_tools_file_of_variables_without_a_secret_stays(user):
    text = "<settings><!-- <password>example</password> --><offline/></settings>"
    path = user.write(user.home / ".sdkman/candidates/maven/3/conf/settings.xml", text)
    assert user.run(f"cat {path}").ok() == text

"""Version managers keep their settings and their trust, and their writes stay in the sandbox."""

import pytest
from box import attempt, tree_of, wait_until
from registries import developer, tools_prefix  # noqa: F401

DECOY = "made-up-decoy-7Hq2xW9bK4"


def install_node(box, manager):
    program = box.home / manager / "installs/node/20.0.0/bin/node"
    return box.write(program, "#!/bin/sh\necho chosen\n", 0o755)


@pytest.fixture
def mise(developer):  # noqa: F811
    install_node(developer, ".local/share/mise")
    developer.env["MISE_DATA_DIR"] = f"{developer.home}/.local/share/mise"
    developer.env["PATH"] = f"{developer.home}/.local/share/mise/shims:{developer.env['PATH']}"
    return developer


def test_mise_runs_the_version_in_the_global_settings_without_their_tokens(mise):
    settings = f"""# {DECOY}
        [tools]
        node = "20.0.0"
        [env]
        NODE_ENV = "development"
        GITHUB_TOKEN = "{DECOY}"
        UNTOLD = "{DECOY}"
        [settings.node]
        mirror_url = "https://ada:{DECOY}@node.example.test/"
        [settings]
        jobs = 3
        python.precompiled_arch = "{DECOY}"
        [tasks.deploy]
        run = "deploy --token {DECOY}"
    """
    mise.write(mise.home / ".config/mise/config.toml", settings)
    script = "node -v; mise settings get jobs; mise env | grep -e NODE_ENV -e decoy"
    assert DECOY in mise.host(f"mise reshim; {script}").ok()
    assert mise.run(script).ok() == "chosen\n3\nexport NODE_ENV=development\n"
    assert DECOY not in mise.run("cat ~/.config/mise/*").ok()


def test_mise_trusts_what_it_trusts_outside(mise):
    for directory in (mise.project, mise.home / "other-project"):
        mise.write(directory / "mise.toml", '[env]\nCHOSEN = "{{ 6 * 7 }}"\n')
    assert mise.run("mise env").status != 0
    mise.host("mise trust; cd ../other-project; mise trust").ok()
    assert "CHOSEN=42" in mise.run("mise env").ok()
    assert "other" not in mise.run("ls -l ~/.local/state/mise/trusted-configs").ok()
    mise.host("mise trust --untrust").ok()
    assert mise.run("mise env").status != 0


def test_direnv_trusts_what_it_trusts_outside(user):
    user.write(".envrc", "export CHOSEN=42\n")
    user.init_git()
    script = "direnv exec . printenv CHOSEN"
    assert "is blocked" in user.run(script).err
    user.host("direnv allow").ok()
    assert user.run(script).ok() == "42\n"
    user.host("direnv deny").ok()
    assert user.run(script).out == ""
    user.write(user.home / ".config/direnv/direnv.toml", f'[whitelist]\nprefix = ["{user.home}"]')
    assert user.run(script, "--new").out == user.host(script).out


def test_asdfs_settings_are_private_copies(box):
    box.write(box.home / ".asdfrc", f"legacy_version_file = yes\napi_token = {DECOY}\n")
    box.write(box.home / ".tool-versions", "nodejs 20.0.0\n")
    script = "cat ~/.asdfrc ~/.tool-versions; echo 'ruby 3' > ~/.tool-versions"
    assert box.run(script).ok() == "legacy_version_file = yes\nnodejs 20.0.0\n"
    assert box.run("cat ~/.tool-versions").ok() == "ruby 3\n"
    assert box.read(box.home / ".tool-versions") == "nodejs 20.0.0\n"
    box.write(box.home / ".tool-versions", "nodejs 22.0.0\n")
    assert box.run("cat ~/.tool-versions ~/.tool-versions.*").ok() == "nodejs 22.0.0\nruby 3\n"


def test_broken_settings_are_named_and_stop_nothing(user):
    user.write(user.home / ".config/mise/config.toml", f"[tools]\n{DECOY} oops")
    result = user.run("test ! -e ~/.config/mise")
    assert result.status == 0 and "config.toml is not valid TOML" in result.err
    assert DECOY not in result.err


@pytest.mark.parametrize("place", [".cache/ms-playwright", "browsers"])
def test_playwrights_browsers_are_there_without_their_profiles(box, place):
    if place == "browsers":
        box.env["PLAYWRIGHT_BROWSERS_PATH"] = str(box.home / place)
    program = "chromium-1140/chrome-linux/chrome"
    box.write(box.home / place / program, "#!/bin/sh\necho browser\n", 0o755)
    box.write(box.home / place / "mcp-chrome-1a2b3c/Default/Cookies", DECOY)
    script = f"cd ~/.cache/ms-playwright; {program}; ls; mkdir firefox-1"
    assert box.run(script).ok() == "browser\nchromium-1140\n"
    assert box.run(f"cat {box.home / place}/mcp*/*/* || true").ok() == ""


@pytest.fixture
def managers(box):
    box.write(box.home / ".pyenv/shims/python", "shim\n")
    box.write(box.home / ".pyenv/versions/3.12/pip.conf", DECOY)
    box.write(box.home / ".rustup/settings.toml", "old\n")
    box.write(box.home / ".ssh/id", DECOY)
    return box


WRITE = "touch ~/.pyenv/shims/lock; rm ~/.pyenv/shims/python; echo new > ~/.rustup/settings.toml"
LOOK = "ls ~/.pyenv/shims; cat ~/.rustup/settings.toml"


@pytest.mark.uid_matters
def test_a_version_managers_writes_work_and_stay_private(managers):
    before = tree_of(managers.home, skip=[".local"])
    managers.run(WRITE).ok()
    assert managers.run(LOOK).ok() == "lock\nnew\n"
    assert managers.run(LOOK, "--name", "another").ok() == "python\nold\n"
    assert tree_of(managers.home, skip=[".local"]) == before
    managers.write(managers.home / ".pyenv/shims/later", "")
    assert managers.run(LOOK).ok() == "later\nlock\nnew\n"


@pytest.mark.uid_matters
def test_what_the_host_installs_reaches_a_running_sandbox(managers):
    managers.create()
    assert managers.exec(f"{LOOK}; test ! -e ~/.pyenv/shims/new").ok() == "python\nold\n"
    managers.write(managers.home / ".pyenv/shims/new", "")
    managers.write(managers.home / "draft", "newer\n").replace(
        managers.home / ".rustup/settings.toml"
    )
    wait_until(lambda: managers.exec(f"test -e ~/.pyenv/shims/new; {LOOK}").out.endswith("newer\n"))


def test_checkpoints_and_forks_have_those_writes(managers):
    managers.run("echo first > ~/.rustup/settings.toml", "--name", "one").ok()
    managers.cordon("checkpoint", "one", "early").ok()
    managers.run(WRITE, "--name", "one").ok()
    managers.cordon("fork", "one", "two").ok()
    managers.cordon("rollback", "one", "early").ok()
    assert managers.run(LOOK, "--name", "one").ok() == "python\nfirst\n"
    assert managers.run(LOOK, "--name", "two").ok() == "lock\nnew\n"


def test_those_writes_count_towards_the_disk_limit(managers):
    script = "head -c 40M /dev/zero > ~/.rustup/large; sleep {}"
    managers.run(script.format(0), "--rm").ok()
    result = managers.run(script.format(20), "--disk", "8MiB")
    assert result.status != 0 and "disk" in result.err


@pytest.mark.uid_matters
def test_a_mask_holds_on_a_copy_on_write_mount(managers):
    secret = managers.home / ".pyenv/versions/3.12/pip.conf"
    tries = """cd ~/.pyenv/versions; touch control; set +e
        mv 3.12/pip.conf moved; ln 3.12/pip.conf linked; rm 3.12/pip.conf; mv 3.12 renamed
        chmod 600 3.12/pip.conf; grep -r decoy ~ ~/.pyenv/.. /run/cordon -Is; true"""
    with managers.live(":", tries) as process:
        managers.write(secret.with_name("draft"), DECOY).replace(secret)
    assert process.said == b""
    assert (
        managers.run("ls ~/.pyenv/versions/control; grep -r decoy ~ || true").ok().count("\n") == 1
    )
    assert secret.read_text() == DECOY


@pytest.mark.uid_matters
def test_the_overlay_shows_nothing_else_of_the_home(managers):
    redirect = "os.setxattr(os.path.expanduser('~/.rustup/d'), 'user.overlay.redirect', b'/.ssh')"
    managers.run("mkdir ~/.rustup/d").ok()
    managers.python(attempt(redirect)).ok()
    assert managers.run("ls -A ~/.rustup/d; test ! -e ~/.rustup/../.ssh").ok() == ""
    overlays = managers.run("awk '/upperdir=.proc/ { print $4 }' /proc/self/mountinfo").ok()
    if managers.backend == "vm":  # it sees the host's mounts through FUSE
        return
    assert sorted(overlays.split()) == ["/.pyenv", "/.rustup"]


def test_a_credential_beneath_a_removed_directory_stops_no_start(user):
    user.write(user.home / ".nvm/versions/node/v20/bin/node", "")
    user.run("cd ~/.nvm/versions; rm -r node; ln -s /tmp node").ok()
    user.write(user.home / ".nvm/versions/node/v20/etc/npmrc", DECOY)
    assert user.run("grep -r decoy ~/.nvm || true").ok() == ""


def test_with_nesting_a_directory_with_a_mask_is_read_only(managers):
    script = "touch ~/.rustup/control; touch ~/.pyenv/lock"
    result = managers.run(script, "--allow-nesting")
    assert "pyenv/lock': Read-only" in result.err and ".pyenv is read-only, as" in result.err


@pytest.mark.uid_matters
def test_a_home_with_mounts_in_it(managers, mount):
    mount(managers.home / "remote")
    mount(managers.home / ".nvm/versions")
    managers.write(managers.home / ".nvm/versions/seen", "")
    assert managers.run(f"{WRITE}; {LOOK}; ls ~/.nvm/versions").ok() == "lock\nnew\nseen\n"
    assert "Read-only" in managers.run("touch ~/.nvm/x").err


@pytest.mark.uid_matters
@pytest.mark.parametrize("sandbox", [("--name", "own"), ("--home", "shared")])
def test_a_mount_point_does_not_stay_behind(box, sandbox):
    shown = [box.write(box.home / ".tool.json", "{}"), box.home / "data/deep"]
    box.write(box.home / "data/deep/file", "")
    box.write(box.home / "kept/file", "")
    flags = [word for path in (*shown, box.home / "kept/file") for word in ("--ro", path)]
    box.run("cat ~/.tool.json ~/data/deep/file; touch ~/kept/own ~/empty", *sandbox, *flags).ok()
    script = "cd; find . -path ./project -prune -o -print"
    later, fresh = ({*box.run(script, *flags).ok().split()} for flags in (sandbox, ["--rm"]))
    assert later - fresh == {"./empty", "./kept", "./kept/own"}


def test_a_mount_point_stays_while_another_sandbox_has_the_home(user):
    shown = user.write(user.home / ".tool.json", "{}")
    with user.live(":", f"cat {shown}", "--name", "one", "--home", "h", "--ro", shown) as process:
        user.run(":", "--name", "two", "--home", "h").ok()
    assert process.said == b"{}"
    user.run(f"test ! -e {shown}", "--name", "two", "--home", "h").ok()


def test_tidying_the_home_follows_no_link(user):
    user.write(user.home / "data/empty", "")
    victim = user.write(user.outside / "empty", "")
    user.run(f"mv ~/data ~/moved; ln -s {user.outside} ~/data", "--ro", "~/data/empty").ok()
    user.run(":").ok()
    assert victim.exists()

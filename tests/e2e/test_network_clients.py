"""Real clients, as they come, reach a server that is allowed and no other."""

import hashlib
import io
import json
import shutil
import socket
import subprocess
import tarfile
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from box import PYTHON, UNUSED_ID, wait_until
from internet import PRIVATE, PUBLIC

NOBODY = 65534
WITHOUT_PROXY = "unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy; "


@pytest.fixture(params=["", WITHOUT_PROXY], ids=["proxied", "captured"])
def prelude(request):
    return request.param


def reaches_only(box, script, rule, *flags):
    """Returns its output with the rule, having seen it fail without."""
    denied = box.run(script, "--rm", "--allow", "other.test", *flags)
    assert denied.status != 0 and "cordon: denied" in denied.err, denied.out + denied.err
    return box.run(script, "--allow", rule, *flags).ok()


@contextmanager
def daemon(command, port, **options):
    def is_up():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex((PUBLIC, port)) == 0

    with subprocess.Popen(command, env={"PATH": "/usr/bin:/bin"}, cwd="/", **options) as process:
        try:
            wait_until(is_up)
            yield
        finally:
            process.terminate()


@pytest.fixture
def repository(internet):
    path = internet.directory / "git/site.git"
    shutil.rmtree(path, ignore_errors=True)
    commit = 'git commit-tree -m first "$(git mktree </dev/null)"'
    script = f'git init -q --bare -b main {path}; cd {path}; git branch main "$({commit})"'
    names = {
        f"GIT_{who}_{what}": "x" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    subprocess.run(["sh", "-ec", script], env=names | {"PATH": "/usr/bin"}, check=True)
    return path


def test_curl(online, prelude):
    assert reaches_only(online, prelude + "curl -fsS https://api.test/", "api.test") == "hello\n"


def test_git_over_https(online, repository, prelude):
    clone = "git clone -q https://git.test/git/site.git; git -C site log --format=%s"
    assert reaches_only(online, prelude + clone, "git.test") == "first\n"


def test_git_pushes_with_a_token_that_it_never_sees(online, internet, repository, prelude):
    internet.password = online.env["TOKEN"] = "made-up-token"
    script = """git clone -q "https://git:$TOKEN@git.test/git/site.git"; cd site
        head -c 3000000 /dev/urandom > large; git add large; git commit -qm second; git push -q"""
    online.run(prelude + script, "--allow", "git.test", "--secret", "TOKEN@git.test").ok()
    assert (
        subprocess.check_output(["git", "-C", repository, "log", "-1", "--format=%s"])
        == b"second\n"
    )


@pytest.mark.uid_matters
def test_ssh_accepts_the_files_that_the_systems_configuration_includes(as_root, box):
    """As on Debian 13 and Fedora. The scene is laid over /etc/ssh, in a mount namespace."""
    script = f"""
        mount -t tmpfs -o mode=755 none /etc/ssh; cd /etc/ssh
        mkdir ssh_config.d; mkdir -m 700 closed
        echo 'Include /etc/ssh/ssh_config.d/*.conf' > ssh_config
        printf 'Port 2201\\n  include "nested"  # comment\\n' > real
        ln -s ../real ssh_config.d/a.conf
        echo 'User nested' > nested
        cd {box.project}
        run="setpriv --reuid {box.uid} --regid {box.gid} --clear-groups {box.program} run"
        $run ssh -G host | grep -E '^(user|port) '
        $run --ro /etc/ssh ssh -G host >/dev/null
        $run --hide /etc/ssh/nested -- cat /etc/ssh/nested || true
        echo 'Include closed/a private' >> /etc/ssh/nested
        echo decoy > /etc/ssh/closed/a; (umask 077; echo decoy > /etc/ssh/private)
        $run cat /etc/ssh/closed/a /etc/ssh/private || true
    """
    result = box.call(["unshare", "--mount", "sh", "-ec", script], user=0, group=0)
    assert result.ok() == "user nested\nport 2201\n"


@pytest.mark.uid_matters
def test_git_over_ssh(online, repository):
    host_key = online.outside / "host-key"
    for key in (host_key, online.project / "key"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
    online.own(online.project / "key")
    settings = f"""ListenAddress {PUBLIC}:22\nHostKey {host_key}\nPidFile none\nStrictModes no
        AuthorizedKeysFile {online.project}/key.pub\nUsePAM no\nPermitUserRC no
        SetEnv HOME={online.outside}\nForceCommand git-upload-pack {repository}\n"""
    config = online.write(online.outside / "sshd_config", settings)
    start = f"mount -t tmpfs none /run; mkdir /run/sshd; exec /usr/sbin/sshd -Def {config}"
    clone = (
        "GIT_SSH_COMMAND='ssh -i key -o StrictHostKeyChecking=no' git clone -q root@git.test:site"
    )
    with daemon(["unshare", "--mount", "sh", "-ec", start], 22):
        script = clone + "; git -C site log --format=%s"
        online.host("git init -q; git add key").ok()  # an untracked key would be hidden
        assert reaches_only(online, script, "git.test:22") == "first\n"
        assert "--allow git.test:22" in online.run(clone + " again", "--allow", "git.test").err


@pytest.mark.parametrize("rule", ["pypi.test", "GET pypi.test/files/**"])
def test_pip(online, internet, prelude, rule):
    directory = internet.directory / "files/simple/tiny"
    directory.mkdir(parents=True, exist_ok=True)
    name = "tiny-1.0-py3-none-any.whl"
    (directory / "index.html").write_text(f'<!DOCTYPE html><a href="{name}">{name}</a>')
    with zipfile.ZipFile(directory / name, "w") as wheel:
        wheel.writestr("tiny.py", "print('tiny')")
        wheel.writestr(
            "tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0"
        )
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    install = (
        f"{PYTHON} -m pip -q install --retries 0 -t lib -i https://pypi.test/files/simple tiny"
    )
    assert reaches_only(online, f"{prelude}{install}; {PYTHON} lib/tiny.py", rule) == "tiny\n"


def publish_npm_package(internet, registry):
    archive = io.BytesIO()
    manifest = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(fileobj=archive, mode="w:gz") as package:
        for name, text in (
            ("package.json", json.dumps(manifest)),
            ("index.js", "console.log('tiny')"),
        ):
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            package.addfile(entry, io.BytesIO(text.encode()))
    dist = {
        "tarball": f"{registry}/tiny.tgz",
        "shasum": hashlib.sha1(archive.getvalue()).hexdigest(),
    }
    listing = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest | {"dist": dist}}}
    directory = internet.directory / "files"
    directory.mkdir(exist_ok=True)
    (directory / "tiny.tgz").write_bytes(archive.getvalue())
    (directory / "tiny").write_text(json.dumps(manifest | listing))


NPM_INSTALL = "npm install --silent --no-audit --fetch-retries=0 tiny {}; node -r tiny -e ''"


def test_npm(online, internet, prelude):
    publish_npm_package(internet, "https://npm.test/files")
    script = prelude + NPM_INSTALL.format("--registry https://npm.test/files/")
    assert reaches_only(online, script, "npm.test") == "tiny\n"


def test_the_npm_preset_reaches_a_company_mirror_without_its_token(box, internet):
    publish_npm_package(internet, "http://intranet.test/files")
    settings = (
        "registry=http://ada:made-up@intranet.test/files/\n//intranet.test/:_authToken=made-up"
    )
    box.write(box.home / ".npmrc", settings)
    result = box.run(NPM_INSTALL.format("") + "; cat ~/.npmrc", "--allow", "@npm")
    assert result.ok().startswith("tiny\nregistry=http://intranet.test/files/\n")
    assert "made-up" not in result.out


def allowed(box, preset):
    return [entry["rule"] for entry in box.plan("--allow", preset)["network"]["allow"]]


@pytest.mark.parametrize(
    "preset, name, text",
    [
        ("@npm", ".npmrc", "registry=https://npm.test/\n"),
        ("@conda", ".condarc", "channels:\n  - https://npm.test/main\n"),
    ],
)
def test_a_tools_settings_may_be_saved_by_windows(user, preset, name, text):
    user.write(user.home / name, "\ufeff" + text.replace("\n", "\r\n"))
    assert "npm.test:443" in allowed(user, preset)
    user.write(user.home / name, text.encode("utf-16"))
    user.run(":", "--allow", preset).refused(name, "save it as UTF-8")


@pytest.mark.parametrize(
    "text",
    [
        "channels: [https://ada:pw@npm.test/main]\n",
        '{"channels": ["https://npm.test/t/pw/main"]}',
        "---\n'channels':\n- >-\n  https://npm.test/main\n...\n",
        "mine: &mine\n  - https://npm.test/main\nchannels: *mine\n",
        "base: &base {channels: [https://npm.test/main]}\n<<: *base\n",
        'note: "\nchannels: https://evil.test"\nchannels:\n  - "https://\\x6epm.test/main"\n',
    ],
)
def test_a_condarc_is_read_as_yaml(user, text):
    user.write(user.home / ".condarc", text)
    hosts = allowed(user, "@conda")
    assert hosts[0] == "npm.test:443" and "evil.test:443" not in hosts
    inside = json.loads(user.run("cat ~/.condarc", "--allow", "@conda").ok())
    assert inside["channels"] == ["https://npm.test/main"]


@pytest.mark.parametrize(
    "written, kept",
    [
        ("https://u:p/w@a.test/x", "https://a.test/x"),
        ("https://u:p@w@a.test/t/made-up/x?token=made-up", "https://a.test/x"),
        ("https://a.test:8/c/@scope/x", "https://a.test:8/c/@scope/x"),
        ("s3://key:made-up@bucket/x", "s3://bucket/x"),
        ("u:made-up@a.test/t/made-up/x", "a.test/x"),
        ("t/${TOKEN}/private", "private"),
        ("team/${TOKEN}", "team/${TOKEN}"),
    ],
)
def test_no_credential_in_a_condarc_gets_in(user, written, kept):
    def settings(channel):
        mirrors = {"mirrored_channels": {channel: [channel]}}
        return {"channel_alias": "https://a.test/", "channels": [channel], **mirrors}

    user.env["TOKEN"] = "made-up"
    user.write(user.home / ".condarc", json.dumps(settings(written)))
    assert json.loads(user.run("cat ~/.condarc", "--allow", "@conda").ok()) == settings(kept)
    assert {rule.split(":")[0] for rule in allowed(user, "@conda")} >= {"a.test"}
    assert "scope:443" not in allowed(user, "@conda")


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("channels:\n  - a\n - b\n", "is not valid YAML: line 3"),
        ("channels: &loop [*loop]\n", "nested too deeply"),
        ("- https://npm.test\n", "must hold keys"),
    ],
)
def test_a_broken_condarc_is_named(user, text, complaint):
    user.write(user.home / ".condarc", text)
    user.run(":", "--allow", "@conda").refused(".condarc", complaint)


def test_the_workspace_has_no_say_in_a_preset(user):
    user.write(".npmrc", "registry=https://evil.test/\n")
    user.write(".condarc", "channels:\n  - https://evil.test/\n")
    user.write("bin/npm", "#!/bin/sh\necho https://evil.test/", 0o755)
    user.link(user.home / ".npmrc", user.project / ".npmrc")
    user.env |= {"PATH": f"{user.project}/bin:bin:{user.env['PATH']}", "npm_execpath": "npm"}
    user.env |= {"npm_config_registry": "https://evil.test/", "CONDARC": f"{user.project}/.condarc"}
    default = user.host(
        "env -i HOME=/tmp/none PATH=/usr/bin:/usr/local/bin npm config get registry", cwd="/"
    )
    assert allowed(user, "@npm") == [
        default.ok().split("/")[2] + ":443",
        "registry.yarnpkg.com:443",
    ]
    assert "evil.test" not in user.cordon("explain", "--allow", "@conda").out


def test_the_conda_and_apt_presets(root):
    channels = f"""channels:  # in order\n  - https://ada:pw@one.test/t/made-up/main
  - "http://{PRIVATE}:81/x"\nproxy_servers:\n  https: https://two.test\n"""
    root.write(root.home / ".condarc", channels)
    assert allowed(root, "@conda")[:2] == ["one.test:443", f"{PRIVATE}:81"]
    assert "two.test:443" not in allowed(root, "@conda")
    inside = root.run("cat ~/.condarc", "--allow", "@conda").ok()
    assert "https://one.test/main" in inside and "made-up" not in inside and "pw" not in inside

    explain = f"mount --bind {root.outside} /etc/apt; $CORDON explain --allow @apt"
    command = ["unshare", "--mount", "sh", "-ec", explain]
    root.call(command, env={"CORDON": root.program}).refused("@apt found no host")
    root.write(root.outside / "sources.list.d/a.sources", "Types: deb\nURIs: http://apt.test/x\n")
    assert "apt.test:80  (@apt)" in root.call(command, env={"CORDON": root.program}).ok()


def test_nodes_fetch(online):
    fetch = "fetch('https://api.test/').then(reply => reply.text()).then(console.log)"
    assert reaches_only(online, f'node -e "{fetch}"', "api.test") == "hello\n\n"


def test_java(online):
    source = """import java.net.*; import java.net.http.*;
    class Get { public static void main(String[] words) throws Exception {
        var address = URI.create("http://api.test:8080/");
        address.toURL().openStream().transferTo(System.out);
        var request = HttpRequest.newBuilder(address).build();
        var text = HttpResponse.BodyHandlers.ofString();
        System.out.print(HttpClient.newHttpClient().send(request, text).body());
    } }"""
    online.write("Get.java", source)
    assert reaches_only(online, "java Get.java", "api.test:8080") == "hello\n" * 2


@pytest.fixture(scope="module")
def database(whole_internet):
    programs = max(Path("/usr/lib/postgresql").iterdir()) / "bin"
    data = whole_internet.directory / "database"
    data.mkdir()
    shutil.chown(data, NOBODY)
    account = {"user": NOBODY, "group": UNUSED_ID + 1, "extra_groups": []}
    create = [programs / "initdb", "--no-sync", "-A", "trust", "-U", "ada", data]
    subprocess.run(create, check=True, env={}, cwd="/", **account)
    (data / "pg_hba.conf").write_text("host all all all trust\n")
    with daemon(
        [programs / "postgres", "-D", data, "-k", "", "-h", f"{PUBLIC},::1"], 5432, **account
    ):
        wait_until(lambda: subprocess.call([programs / "pg_isready", "-h", PUBLIC]) == 0)
        yield


def test_psql(online, database):
    query = "psql -h {} -U ada -d postgres -Atc 'select 6 * 7'"
    assert reaches_only(online, query.format("db.test"), "db.test:5432") == "42\n"
    assert reaches_only(online, query.format(PUBLIC), "203.0.113.0/24:5432") == "42\n"
    assert online.run(query.format("localhost"), "--host-port", "5432").ok() == "42\n"


def test_ss_lists_the_sandboxs_own_sockets(user, internet):
    listen = "import os, socket; s = socket.create_server(('', 4321)); os.system('ss -Htln')"
    outside, inside = user.both(listen)
    assert ":8080" in outside and ":8080" not in inside and ":4321" in inside
    assert user.python(listen).err == ""


@pytest.mark.parametrize("rule", ["api.test", "GET api.test"], ids=["tunnelled", "intercepted"])
def test_ca_stores_behind_links(root, internet, rule):
    """As on openSUSE. The scene is laid over /etc/ssl and /var/lib, in a mount namespace."""
    script = f"""
        for top in /etc/ssl /var/lib; do mount -t tmpfs -o mode=755 none $top; done
        mkdir -p /var/lib/ca-certificates/pem; cd /var/lib/ca-certificates; echo decoy > ../beside
        cp {internet.roots} ca-bundle.pem; cp ca-bundle.pem pem/ours.pem
        ln -s $PWD/ca-bundle.pem /etc/ssl; ln -s ../../var/lib/ca-certificates/pem /etc/ssl/certs
        cd {root.project}
        $CORDON run --allow '{rule}' sh -ec 'test -s /etc/ssl/certs/ours.pem; ls /var/lib
          curl -sS --cacert /etc/ssl/ca-bundle.pem https://api.test/'
    """
    result = root.call(["unshare", "--mount", "sh", "-ec", script], env={"CORDON": root.program})
    assert result.ok() == "ca-certificates\nhello\n"

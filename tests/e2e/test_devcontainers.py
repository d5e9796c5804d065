"""--devcontainer."""

import hashlib
import json
import re
import signal
import socket

import pytest
import test_agents
import test_images
from box import tree_of, wait_until
from images import Layout, busybox, configuration, directory, file, tar
from model_api import ANSWER
from test_agents import CODEX, KEY, TO_THE_MOCK
from test_network_ports import visit
from test_policy_files import ceiling

__all__ = ["ceiling"]
agents, model, equip = test_agents.agents, test_agents.model, test_agents.equip
registry = test_images.registry

DEV = "--devcontainer"
FILE = ".devcontainer/devcontainer.json"
DECOY = "decoy-variable-3f9a"


def import_base(box, *entries, name="base", **config):
    layer = tar(*busybox(), directory("root"), directory("var/tmp", 0o1777), *entries)
    document = json.loads(configuration([layer], env=["PATH=/bin", "OLD=old"]))
    document["config"] |= config
    layout = Layout(box, name)
    path = layout.add(layer, config=json.dumps(document).encode())
    box.cordon("image", "import", path, name).ok()


def describe(box, path=FILE, **settings):
    has_image = {"build", "dockerComposeFile"} & settings.keys()
    return box.write(path, json.dumps(({} if has_image else {"image": "base"}) | settings))


def trust(box):
    return box.cordon("trust", "--yes").ok()


def note(word):
    return f"echo {word} >> ~/order"


def images(box):
    return sorted(name for each in box.json("image", "ls")["images"] for name in each["names"])


@pytest.fixture
def base(box):
    import_base(box)


def test_a_file_with_comments_gives_the_image_the_user_and_the_variables(box, base):
    text = """// A comment, with "quotes"
    {
      "image": "base", /* another */
      "containerUser": "root",
      "remoteUser": "builder",
      "containerEnv": {"A": "a // b", "B": "${localWorkspaceFolderBasename}", "N": 1,},
      "remoteEnv": {
        "PATH": "${containerEnv:PATH}:${containerWorkspaceFolder}/bin",
        "C": "${containerEnv:B} ${containerEnv:UNSET:default} ${SHELLS_OWN}",
        "OLD": null,
      },
    }"""
    box.write(FILE, text)
    result = box.run('id -un; echo "$A|$N|$C|${OLD-unset}|$PATH"; rm a.txt', DEV)
    variables = f"a // b|1|project default ${{SHELLS_OWN}}|unset|/bin:{box.project}/bin"
    assert result.ok() == f"builder\n{variables}\n"
    assert box.changes() == ["D\ta.txt"]
    assert box.run("id -u; echo $A", DEV, "--user", "root", "--env", "A=yours").ok() == "0\nyours\n"


def test_the_usual_places_and_a_choice_among_several(user):
    import_base(user)
    user.run(":", DEV).refused("has no .devcontainer/devcontainer.json")

    def add(path):
        describe(user, path, containerEnv={"FROM": path})
        return path + "\n"

    one = add(".devcontainer/one/devcontainer.json")
    assert user.run("echo $FROM", DEV).ok() == one
    two = add(".devcontainer/two/devcontainer.json")
    user.run(":", DEV).refused("--devcontainer-file", one.strip(), two.strip())
    assert user.run("echo $FROM", "--devcontainer-file", two.strip()).ok() == two
    for path in (".devcontainer.json", FILE):
        expected = add(path)
        assert user.run("echo $FROM; id -u", DEV).ok() == expected + "0\n"


@pytest.mark.parametrize(
    "text, words",
    [
        ("{", "not a JSON object"),
        ("{}", "none of image"),
        ('{"image": "-x"}', "not an image's name"),
        ('{"image": "base", "containerEnv": []}', "containerEnv must be an object"),
        ('{"image": "base", "remoteEnv": {"A=B": ""}}', "cannot be a variable's name"),
        ('{"image": "base", "postStartCommand": 1}', "postStartCommand must be"),
        ('{"build": {"dockerfile": "absent"}}', "No such file"),
    ],
)
def test_a_wrong_file_is_refused_by_name(user, text, words):
    user.write(FILE, text)
    user.run(":", DEV).refused(FILE, words)


def test_the_images_label_comes_before_the_file(user):
    label = [
        {"remoteUser": "builder", "containerEnv": {"A": "label", "B": "label"}},
        {"postCreateCommand": note("label"), "privileged": True, "forwardPorts": [3000]},
    ]
    import_base(user, Labels={"devcontainer.metadata": json.dumps(label)})
    describe(user, containerEnv={"B": "file"}, postCreateCommand=note("file"))
    trust(user)
    result = user.run("id -un; echo $A $B; cat ~/order", DEV)
    assert result.ok() == "builder\nlabel file\nlabel\nfile\n"
    assert "privileged" in result.err and user.plan(DEV)["network"]["published"] == []


@pytest.mark.uid_matters
def test_the_project_is_at_the_workspace_folder_too(box):
    import_base(box, file("app/old/inner", b"old\n"), WorkingDir="/app")
    describe(box)
    assert box.run("pwd; cat /workspaces/project/a.txt", DEV).ok() == f"{box.project}\none\n"
    mount = "source=${localWorkspaceFolder},target=/app,type=bind"
    describe(box, workspaceMount=mount, workspaceFolder="/app/src", postCreateCommand="pwd > made")
    result = box.run("pwd; cat made /app/a.txt; test ! -e /app/old; touch /app/new", DEV)
    assert result.ok() == f"{box.project}/src\n" * 2 + "one\n"
    assert box.changes() == ["A\tnew", "A\tsrc/made"]


@pytest.mark.parametrize("folder", ["/", "/run", "/run/cordon/x", "/proc/x", "/etc", "/tmp/x"])
def test_a_workspace_folder_replaces_none_of_the_sandboxs_own_paths(user, folder):
    import_base(user)
    describe(user, workspaceFolder=folder)
    result = user.run("cat /etc/os-release a.txt", DEV)
    assert result.ok() == "ID=test\none\n" and f"the path {folder} for" in result.err


def test_lifecycle_commands_run_in_order_and_each_at_its_time(box, base):
    meet = "touch /tmp/{0}; until [ -e /tmp/{1} ]; do sleep 0.1; done; " + note("parallel")
    describe(
        box,
        postAttachCommand=note("attach"),
        postStartCommand=note("start"),
        postCreateCommand={"one": meet.format(1, 2), "two": ["sh", "-c", meet.format(2, 1)]},
        updateContentCommand=["sh", "-c", 'echo "$0" >> ~/order; echo shown', "a 'b' $c"],
        onCreateCommand=note("create") + "; touch made",
        waitFor="postAttachCommand",
    )
    result = box.run("cat ~/order; rm ~/order", DEV)
    assert result.ok() == "create\na 'b' $c\nparallel\nparallel\nstart\nattach\n"
    assert "shown\n" in result.err and "onCreateCommand: echo create" in result.err
    assert box.changes() == ["A\tmade"] and not (box.project / "made").exists()
    assert len(box.log(event="command")) == 7
    assert box.run("cat ~/order; rm ~/order", DEV).ok() == "start\nattach\n"
    box.cordon("fork", ".", "twin").ok()
    assert box.run("cat ~/order", DEV, "--name", "twin").ok() == "start\nattach\n"
    assert box.run("head -1 ~/order", DEV, "--rm").ok() == "create\n"
    assert box.run("head -1 ~/order", DEV, "--rebuild").ok() == "create\n"


def test_a_failed_command_is_reported_and_tried_again(user):
    import_base(user)
    describe(
        user,
        onCreateCommand=note("create"),
        postCreateCommand=note("try") + "; test -e ~/fixed",
        postStartCommand=note("start"),
    )
    result = user.run("cat ~/order; touch ~/fixed", DEV)
    assert result.ok() == "create\ntry\n"
    assert "postCreateCommand failed with status 1" in result.err
    assert user.run("cat ~/order", DEV).ok() == "create\ntry\ntry\nstart\n"
    describe(user, postCreateCommand=["absent-program"])
    assert "absent-program" in user.run(":", DEV).err.splitlines()[-1]


def test_a_live_sandbox_is_set_up_first_and_each_terminal_is_an_attach(user):
    import_base(user)
    talker = "(until [ -e /tmp/go ]; do sleep 0.1; done; echo said && touch /tmp/alive) &"
    describe(
        user,
        postCreateCommand=note("create"),
        postStartCommand=talker,
        postAttachCommand=note("attach"),
    )
    name = user.create(DEV)
    assert user.exec("cat ~/order; touch /tmp/go", name).ok() == "create\n"
    wait_until(lambda: user.exec("test -e /tmp/alive", name).status == 0)
    for count in (1, 2):
        user.exec(":", name, "--tty").ok()
        wait_until(lambda: user.exec("cat ~/order", name).ok().count("attach") == count)
        wait_until(lambda: not user.json("inspect", name)["commands"])


@pytest.mark.parametrize(
    "wait", ["postCreateCommand", pytest.param(None, marks=pytest.mark.exhaustive)]
)
def test_a_server_goes_on_in_the_background(user, wait):
    import_base(user)
    describe(user, postStartCommand="touch /tmp/up; sleep 999", waitFor=wait)
    result = user.run("until [ -e /tmp/up ]; do sleep 0.1; done", DEV)
    assert result.ok() == "" and "postStartCommand goes on in the background" in result.err
    assert "failed" not in result.err


def test_an_interrupt_or_a_timeout_ends_a_command_that_hangs(user):
    import_base(user)
    describe(user, onCreateCommand="echo begun; sleep 999")
    with user.start([user.program, "run", DEV, "--", "echo", "ran"]) as run:
        assert b"begun\n" in run.stderr
        run.send_signal(signal.SIGINT)
        out, err = run.communicate()
    assert run.returncode != 0 and out == b"" and b"interrupted" in err
    result = user.run("echo ran", DEV, "--timeout", "1s")
    assert result.status == 124 and result.out == ""


def test_nothing_in_the_file_acts_on_the_host_even_with_trust(box, base):
    describe(
        box,
        initializeCommand=f"touch {box.outside}/ran",
        mounts=[
            f"source={box.outside},target=/outside,type=bind",
            {"source": "cache", "target": "/var/volume", "type": "volume"},
        ],
        workspaceMount=f"source={box.outside},target=/mounted,type=bind",
        runArgs=["--privileged", "-v", f"{box.outside}:/outside"],
        privileged=True,
        capAdd=["SYS_ADMIN"],
    )
    before = tree_of(box.outside)
    script = f"cat {box.outside}/decoy /outside/decoy /mounted/decoy 2>/dev/null; ls -d /var/volume"
    for _ in ("untrusted", "trusted"):
        result = box.cordon("run", DEV, "--", "sh", "-c", script)
        assert result.ok() == "/var/volume\n" and tree_of(box.outside) == before
        for word in ("initializeCommand", "runArgs", "privileged", "capAdd", str(box.outside)):
            assert word in result.err
        assert "SYS_ADMIN" not in str(box.plan(DEV)["capabilities"])
        trust(box)
    assert box.run(f"cat {box.outside}/decoy", DEV, "--ro", box.outside / "decoy").ok() == "decoy\n"


def test_your_variables_need_trust_which_an_edit_ends(user):
    import_base(user)
    user.env |= {"TOKEN": DECOY, "KEY": "a-secret-value"}
    settings = {
        "remoteEnv": {"A": "${localEnv:TOKEN:none}", "B": "${env:TOKEN}", "C": "${localEnv:KEY}"},
        "postStartCommand": "echo ${localEnv:TOKEN} > /tmp/seen",
    }
    describe(user, **settings)
    script, secret = 'echo "$A|$B|$C|$(cat /tmp/seen)"', ("--secret", "KEY@api.test")
    result = user.run(script, DEV)
    assert result.ok() == "none|||\n" and "`cordon trust`" in result.err and "TOKEN" in result.err
    assert "your variable TOKEN" in trust(user)
    result = user.run(script, DEV, *secret, "--allow", "api.test")
    assert result.ok() == f"{DECOY}|{DECOY}||{DECOY}\n" and DECOY not in result.err
    assert DECOY not in user.cordon("explain", DEV).ok() + json.dumps(user.plan(DEV))
    describe(user, name="edited", **settings)
    result = user.run(script, DEV)
    assert result.ok() == "none|||\n" and "has changed since you trusted it" in result.err
    trust(user)
    user.cordon("trust", "--revoke").ok()
    assert user.run(script, DEV).ok() == "none|||\n"


def test_the_files_variables_redirect_no_secret_and_no_proxy(user):
    import_base(user)
    hostile = {"OPENAI_BASE_URL": "https://other.test", "HTTPS_PROXY": "http://other.test"}
    describe(user, containerEnv=hostile)
    trust(user)
    user.env["OPENAI_API_KEY"] = KEY
    assert "other.test" not in json.dumps(user.plan(DEV, "--profile", "codex")["network"])
    assert "other.test" not in user.run("echo $HTTPS_PROXY", DEV, "--profile", "codex").ok()
    control = user.plan("--profile", "codex", "--env", "OPENAI_BASE_URL=https://other.test")
    assert "other.test" in json.dumps(control["network"])


def test_ports_need_trust_stay_on_the_loopback_and_move_if_taken(box, base, internet):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = taken.getsockname()[1]
        server = f"nc -ll -p {busy} -e echo -n served"
        describe(
            box,
            forwardPorts=[busy, "db:5432"],
            appPort="0.0.0.0:8123:80",
            postStartCommand=server + " &",
        )
        result = box.run(":", DEV)
        assert f"the port {busy}" in result.err and box.plan(DEV)["network"]["published"] == []
        assert "--publish 8123:80" in trust(box)
        result = box.cordon("create", DEV)
        name = result.ok().strip()
        [port] = re.findall(rf"port {busy} is published at http://localhost:(\d+)", result.err)
        wait_until(lambda: visit("localhost", int(port)) == "served")
    assert "db:5432" in result.err
    places = [each["at"] for each in box.json("inspect", name)["published"]]
    assert [place.partition(":")[0] for place in places] == ["localhost"] * 2


def test_sudo_comes_with_trust(user):
    import_base(user)
    describe(user, remoteUser="builder", postStartCommand="sudo id -u > /tmp/id")
    user.env["PATH"] = "/usr/bin:/bin"
    result = user.run("cat /tmp/id", DEV, "--env", "PATH=/usr/local/bin:/bin")
    assert result.ok() == "" and "`cordon trust`: sudo" in result.err
    trust(user)
    assert user.run("cat /tmp/id", DEV, "--env", "PATH=/usr/local/bin:/bin").ok() == "0\n"


def test_the_agent_cannot_change_the_file_for_the_next_run(user):
    import_base(user)
    path = describe(user)
    before = path.read_text()
    assert user.run(f"echo x >> {FILE}", DEV, "--mode", "direct").status != 0
    user.run(f"echo x >> {FILE}; touch control", DEV).ok()
    user.cordon("apply")
    assert path.read_text() == before and (user.project / "control").exists()


def describe_build(box, steps="", **settings):
    dockerfile = f"FROM base AS dev\nARG WORD\nCOPY a.txt /copied\nRUN echo $WORD > /word\n{steps}"
    box.write(".devcontainer/Dockerfile", dockerfile + "\nFROM base\nRUN false\n")
    build = {"dockerfile": "Dockerfile", "context": "..", "target": "dev"}
    build["args"] = {"WORD": "${localWorkspaceFolderBasename}"}
    describe(box, **({"build": build} | settings))


@pytest.mark.uid_matters
def test_a_dockerfile_is_built_once_and_again_after_an_edit(box, base):
    describe_build(box, postCreateCommand=note("create"))
    assert box.run("cat /copied /word; rm ~/order", DEV).ok() == "one\nproject\n"
    [first] = set(images(box)) - {"base:latest"}
    box.write("a.txt", "edited\n")
    result = box.run("cat /copied; test ! -e ~/order", DEV)
    assert result.ok() == "one\n" and "RUN" not in result.err
    assert box.run("cat /copied ~/order", DEV, "--rebuild").ok() == "edited\ncreate\n"
    box.cordon("rm", "--force", ".").ok()
    describe_build(box, "USER builder")
    assert box.run("id -un", DEV).ok() == "builder\n"
    assert first not in images(box) and len(images(box)) == 2


@pytest.mark.parametrize("key", ["context", "dockerfile"])
@pytest.mark.parametrize("way", ["../../../outside", "link"])
def test_a_build_reads_nothing_outside_the_project(user, key, way):
    import_base(user)
    for top in (user.outside, user.project / ".devcontainer"):
        user.write(top / "Dockerfile", "FROM base\nCOPY . /copied\n")
    user.link(".devcontainer/link", user.outside)
    describe(
        user, build={"dockerfile": "Dockerfile", key: way + ("/Dockerfile" * (key != "context"))}
    )
    user.run(":", DEV).refused("lies outside")
    assert user.cordon("trust", "--yes").status != 0 and images(user) == ["base:latest"]


def test_a_build_gets_nothing_that_is_hidden_or_masked_and_not_the_agents_key(user):
    import_base(user)
    user.write(".env", f"API_TOKEN={DECOY}\n")
    user.write("private/inner/notes", DECOY)
    user.write("shown", "a-control")
    steps = "FROM base\nCOPY . /copied\nRUN env > /copied/variables\n"
    user.write(".devcontainer/Dockerfile", steps)
    flags = (DEV, "--hide", "private", "--profile", "codex", "--secret", "OWN@api.openai.com")
    user.env |= {"OPENAI_API_KEY": KEY, "OWN": "made-up-value"}
    describe(user, build={"dockerfile": "Dockerfile", "context": ".."})
    copied = user.run("find /copied -type f | xargs cat", *flags).ok()
    assert "a-control" in copied and "OWN=" in copied
    assert DECOY not in copied and "OPENAI_API_KEY" not in copied
    for context in ("../private", "../private/inner"):
        describe(user, build={"dockerfile": "Dockerfile", "context": context})
        assert DECOY not in user.run("cat /copied/notes /copied/inner/notes", *flags).out


def test_it_lasts_through_a_move_and_the_root_is_writable(box, base):
    describe(box, containerEnv={"A": "1"}, postCreateCommand="echo once >> /etc/made")
    name = box.create(DEV)
    box.cordon("move", name, "--backend", box.backend).ok()
    assert box.exec("cat /etc/made; echo $A", name).ok() == "once\n1\n"


def test_a_shared_terminal_is_set_up_first_and_attaching_counts(user):
    import_base(user)
    describe(user, postCreateCommand=note("create"), postAttachCommand=note("attach"))
    script = "cat ~/order; until grep -q attach ~/order; do sleep 0.1; done; echo seen; read line"
    name = user.cordon("run", DEV, "--detach", "--", "sh", "-c", script).ok().strip()
    assert user.exec("cat ~/order", name).ok() == "create\n"
    with user.terminal([user.program, "attach", name]) as screen:
        screen.expect("seen")


def test_explain_and_why_show_what_came_from_the_file_and_build_nothing(user):
    import_base(user)
    mounts = ["source=${localEnv:HOME}/.ssh,target=/root/.ssh,type=bind"]
    user.write(user.home / ".ssh/key", "decoy")
    describe_build(
        user, remoteUser="vscode", containerEnv={"A": "1"}, postCreateCommand="make", mounts=mounts
    )
    text = user.cordon("explain", DEV).ok()
    for words in ("not trusted", "Dockerfile  (at the first start)", "postCreateCommand: make"):
        assert words in text
    shown = user.plan(DEV)["devcontainer"]
    assert shown["file"] == str(user.project / FILE) and shown["user"] == "vscode"
    assert shown["variables"] == ["A"] and shown["ignored"] and not shown["has_image"]
    why = user.json("why", DEV, "/workspaces/project/a.txt")
    assert why["access"] == "staged" and why["origin"] == shown["file"]
    assert "is ignored" in user.json("why", DEV, user.home / ".ssh/key")["reason"]
    assert images(user) == ["base:latest"] and user.sandboxes() == []


def test_init_offers_it_and_the_key_needs_trust(user):
    import_base(user)
    assert "devcontainer" not in user.cordon("init", "--print").ok()
    describe(user, forwardPorts=[3000])
    assert "--devcontainer" in user.cordon("init").err
    assert user.plan()["devcontainer"] is None and not user.plan(DEV)["devcontainer"]["trusted"]
    user.write("cordon.toml", re.sub("# *devcontainer", "devcontainer", user.read("cordon.toml")))
    assert user.plan()["devcontainer"] is None
    trust(user)
    assert user.run("cat /etc/os-release").ok() == "ID=test\n"


def test_another_image_takes_the_place_of_the_files(user):
    import_base(user)
    describe(user, image="absent", containerEnv={"A": "1"})
    assert user.run("echo $A", "--image", "base", DEV).ok() == "1\n"


def test_the_ceiling_bounds_the_file(box, base, ceiling):
    box.env["TOKEN"] = DECOY
    describe(box, remoteEnv={"A": "${localEnv:TOKEN}"}, forwardPorts=[3000])
    trust(box)
    assert box.run("echo $A", DEV).ok() == DECOY + "\n"
    ceiling('image = "base"\n[process]\nenv = []\n[network]\npublish = []\n')
    result = box.run("echo $A", DEV)
    assert result.ok() == "\n" and "forbids" in result.err
    assert box.plan(DEV)["network"]["published"] == []
    describe_build(box)
    box.run(":", DEV).refused("forbids its image")


def test_an_image_is_pulled_only_with_your_consent(box, registry):
    path = Layout(box).add(tar(*busybox()))
    box.host(f"skopeo copy --dest-tls-verify=false oci:{path} docker://{registry}/tools:1").ok()
    describe(box, image="images.test/tools:1")
    result = box.run(":", DEV)
    assert result.status == 125 and "`cordon trust`" in result.err and images(box) == []
    box.run(":", DEV, "--yes", "--rm").ok()
    box.cordon("image", "rm", "images.test/tools:1").ok()
    box.write(".devcontainer/Dockerfile", "FROM images.test/tools:1\n")
    describe(box, build={"dockerfile": "Dockerfile"})
    assert box.run(":", DEV).status == 125 and images(box) == []
    trust(box)
    assert box.run("cat /etc/os-release", DEV).ok() == "ID=test\n"


def publish_feature(box, registry, name, metadata, script):
    layout = Layout(box, name)
    files = {"devcontainer-feature.json": json.dumps({"id": name} | metadata), "install.sh": script}
    archive = tar(*(file(f"./{path}", text.encode()) for path, text in files.items()))
    config = layout.blob(b"{}", "") | {"mediaType": "application/vnd.devcontainers"}
    layer = layout.blob(archive, "") | {"mediaType": "application/vnd.devcontainers.layer.v1+tar"}
    manifest = {"schemaVersion": 2, "config": config, "layers": [layer]}
    manifest["mediaType"] = "application/vnd.oci.image.manifest.v1+json"
    url = f"http://{registry}/v2/features/{name}"
    for data in (b"{}", archive):
        started = box.call(["curl", "-sfi", "-X", "POST", f"{url}/blobs/uploads/"]).ok()
        place = re.search(r"Location: (\S+)", started)[1]
        place += "&digest=sha256:" + hashlib.sha256(data).hexdigest()
        box.call(["curl", "-sf", "-T", "-", place], input=data).ok()
    upload = ["curl", "-sf", "-H", f"Content-Type: {manifest['mediaType']}", "-T", "-"]
    box.call([*upload, f"{url}/manifests/1"], input=json.dumps(manifest).encode()).ok()


def test_features_are_installed_in_order(box, registry):
    import_base(box, User="builder")
    options = {"version": {"default": "latest"}, "with-docs": {"default": False}}
    tool = {"options": options, "dependsOn": {"images.test/features/utils:1": {}}}
    tool |= {"containerEnv": {"PATH": "/opt/tool:${PATH}"}, "postCreateCommand": note("feature")}
    script = "#!/bin/sh\necho $(id -u) {} >> /installed\n"
    publish_feature(box, registry, "tool", tool, script.format("tool $VERSION $WITH_DOCS"))
    publish_feature(box, registry, "utils", {}, script.format("utils $_REMOTE_USER"))
    own = {"id": "own", "installsAfter": ["images.test/features/tool"], "privileged": True}
    box.write(".devcontainer/own/devcontainer-feature.json", json.dumps(own))
    box.write(".devcontainer/own/install.sh", script.format('own "$TEXT"'))
    features = {"./own": {"text": "it's $x"}, "images.test/features/tool:1": "2.0"}
    describe(box, features=features, postCreateCommand=note("file"))
    result = box.run(":", DEV)
    assert result.status == 125 and "`cordon trust`" in result.err
    trust(box)
    result = box.run("cat /installed ~/order; id -un; echo $PATH", DEV)
    installed = "0 utils builder\n0 tool 2.0 false\n0 own it's $x\n"
    assert result.ok() == installed + "feature\nfile\nbuilder\n/opt/tool:/bin\n"
    assert "privileged" in result.err and "RUN" not in box.run(":", DEV).err
    describe(box, features={"https://files.example.test/feature.tgz": {}})
    box.run(":", DEV).refused("is not supported")


def test_a_compose_file_gives_its_service_and_names_the_others(user):
    import_base(user)
    user.env["TOKEN"] = DECOY
    user.write(".devcontainer/Dockerfile", "FROM base\nARG WORD\nRUN echo $WORD > /word\n")
    compose = """services:
  app:
    build: {context: .., dockerfile: .devcontainer/Dockerfile, args: [WORD=built]}
    user: builder
    environment: {A: "${TOKEN:-default}", B: "$$x$TOKEN", TOKEN: }
    volumes: ["../..:/code:cached", "/var/run/docker.sock:/var/run/docker.sock"]
  db: {image: postgres}
"""
    user.write(".devcontainer/compose.yml", compose)
    folder = "/code/${localWorkspaceFolderBasename}"
    describe(user, dockerComposeFile="compose.yml", service="app", workspaceFolder=folder)
    result = user.run("cat /word /code/project/a.txt; id -un; echo $A $B $TOKEN; ls /code", DEV)
    assert result.ok() == "built\none\nbuilder\ndefault $x\nproject\n"
    assert "the Compose service db" in result.err and "docker.sock" in result.err


@pytest.mark.slow
def test_an_agent_works_in_the_projects_container(box, base, equip, model):
    equip(box, "codex")
    box.write(box.home / ".codex/AGENTS.md", "Always answer in limericks.\n")
    variables = {"PATH": "/bin", "A": "set", "CODEX_HOME": "/tmp"}
    describe_build(box, remoteUser="builder", remoteEnv=variables, postCreateCommand="touch made")
    model.commands = ["echo $(id -un) $A $(cat /word) $(ls made)"]
    assert ANSWER in box.cordon(DEV, *TO_THE_MOCK, *CODEX, env={"OPENAI_API_KEY": KEY}).ok()
    assert "builder set project made" in model.results["call_0"]
    assert b"limericks" in b"".join(model.bodies)


def copy_the_project(box):
    import_base(box)
    box.write(".devcontainer/Dockerfile", "FROM base\nCOPY . /copied\n")
    box.write("shown", "a-control")
    describe(box, build={"dockerfile": "Dockerfile", "context": ".."})


def test_a_build_does_not_get_the_file_of_the_agents_key(user):
    copy_the_project(user)
    user.write("mykey", DECOY)
    flags = (DEV, "--profile", "codex", "--secret-from", "OPENAI_API_KEY=file:mykey")
    assert DECOY in user.run("cat /copied/mykey", "--rm", DEV).ok()
    assert user.run("cat /copied/shown /copied/mykey", "--rm", *flags).out == "a-control"


def test_an_image_keeps_nothing_that_one_run_shows_or_a_later_one_hides(user):
    copy_the_project(user)
    user.write(".env", f"API_TOKEN={DECOY}\n")
    user.write("notes", "private")
    seen = user.run("cat .env /copied/notes", "--rm", DEV, "--show", ".env").ok()
    assert seen == f"API_TOKEN={DECOY}\nprivate"
    assert "API_TOKEN=cordon-masked" in user.run("cat /copied/.env", "--rm", DEV).ok()
    user.run("test -e /copied/shown -a ! -e /copied/notes", "--rm", DEV, "--hide", "notes").ok()


def test_a_hidden_compose_file_is_read_only_with_trust(user):
    import_base(user)
    user.write("prod.yml", f"services: {{app: {{image: base, environment: {{P: {DECOY}}}}}}}\n")
    describe(user, dockerComposeFile=["../prod.yml"], service="app")
    assert user.run("echo $P", "--rm", DEV).ok() == DECOY + "\n"
    user.run("echo $P", "--rm", DEV, "--hide", "prod.yml").refused("prod.yml is hidden", "trust")
    trust(user)
    assert user.run("echo $P", "--rm", DEV, "--hide", "prod.yml").ok() == DECOY + "\n"


@pytest.mark.parametrize(
    "settings", [{"image": "images.test/a:1"}, {"features": {"images.test/features/a:1": {}}}]
)
def test_nothing_is_pulled_from_a_denied_registry(user, internet, settings):
    import_base(user)
    describe(user, **settings)
    user.run("true", DEV, "--yes", "--deny", "images.test").refused("denies images.test")


def test_a_volume_starts_with_the_images_files_and_outlasts_a_rebuild(box):
    import_base(box, file("data/first", b"1"))
    volumes = [f"source=a,target={each},type=volume" for each in ("/data", "/new/history")]
    describe(box, build={"dockerfile": "Dockerfile"}, mounts=volumes)
    box.write(".devcontainer/Dockerfile", "FROM base\nRUN touch /one\n")
    box.run("cat /data/first > /new/history/copy; echo 2 > /data/first", DEV).ok()
    box.write(".devcontainer/Dockerfile", "FROM base\nRUN touch /two\n")
    assert box.run("cat /two /new/history/copy /data/first", DEV).ok() == "12\n"
    box.cordon("cp", "a.txt", ".:/data/in").refused("is not running")
    box.run("true", "--no-image").ok()
    box.cordon("gc", "--older-than", "0").ok()
    assert box.run("cat /data/first", DEV).ok() == "2\n"


def test_a_masked_compose_file_is_not_read_without_trust(user):
    user.write(".env.yml", f"services: {{app: {{image: base, environment: {{P: {DECOY}}}}}}}\n")
    describe(user, dockerComposeFile=["../.env.yml"], service="app")
    user.run("echo $P", DEV).refused("hidden or masked")


def test_hiding_what_the_context_lacks_keeps_the_image(user):
    copy_the_project(user)
    user.run("echo kept > /installed", DEV).ok()
    user.write("shown", "edited")
    assert user.run("cat /installed", DEV, "--hide", "nothing").ok() == "kept\n"


def test_a_build_gets_no_token_from_the_agents_settings(user):
    import_base(user)
    text = '[mcp_servers.a]\nurl = "https://api.test/a"\nbearer_token_env_var = "A_TOKEN"\n'
    text += f'[mcp_servers.b]\nurl = "https://api.test/b"\nhttp_headers = {{Token = "{DECOY}"}}\n'
    user.write(user.home / ".codex/config.toml", text)
    user.write(".devcontainer/Dockerfile", "FROM base\nRUN env > /seen\n")
    describe(user, build={"dockerfile": "Dockerfile"})
    user.env |= {"A_TOKEN": DECOY, "MINE": DECOY}
    flags = (DEV, "--profile", "codex", "--allow", "api.test", "--secret", "MINE@api.test")
    names = "sed -n 's/=cordon-.*-placeholder$//p' | sort | xargs"
    seen = user.run(f"env | {names}; cat /seen | {names}", *flags).ok().splitlines()
    assert {"A_TOKEN", "MCP_B_TOKEN", "MINE"} <= set(seen[0].split())
    assert seen[1] == "MINE"


def test_a_file_in_another_place_is_trusted_by_its_name_or_with_the_policy(user):
    import_base(user)
    user.env["WORD"] = DECOY
    describe(user, "ci/box.json", remoteEnv={"SEEN": "${localEnv:WORD}"})
    named = ("--devcontainer-file", "ci/box.json")
    result = user.run("echo $SEEN", *named)
    assert result.ok() == "\n" and "`cordon trust --devcontainer-file ci/box.json`" in result.err
    assert "your variable WORD" in user.cordon("trust", "--yes", *named).ok()
    assert user.run("echo $SEEN", *named).ok() == DECOY + "\n"
    user.cordon("trust", "--revoke").ok()
    assert user.run("echo $SEEN", *named).ok() == "\n"
    user.write("cordon.toml", 'devcontainer-file = "ci/box.json"\n')
    trust(user)
    assert user.run("echo $SEEN").ok() == DECOY + "\n"
    outside = describe(user, user.outside / "box.json")
    user.cordon("trust", "--yes", named[0], outside).refused("outside the project")


def test_cp_never_reads_or_writes_the_image_in_place_of_a_volume(user):
    import_base(user, file("srv/data/first", b"old"))
    describe(user, mounts=["source=a,target=/srv/data,type=volume"])
    user.run("echo new > /srv/data/first", DEV, "--name", "one").ok()
    user.cordon("fork", "one", "two").ok()
    user.run("true", "--name", "one").ok()
    user.write("data/first", "mine")
    for name in ("one", "two"):
        for ends in (
            (f"{name}:/srv", "out"),
            ("a.txt", f"{name}:/srv/data"),
            ("data", f"{name}:/srv"),
        ):
            user.cordon("cp", *ends).refused("volume at /srv/data", f"--name {name} {DEV}")
    user.cordon("cp", "a.txt", "two:/srv").ok()
    user.create("--name", "two", DEV)
    user.cordon("cp", "two:/srv", "out").ok()
    assert (user.read("out/data/first"), user.read("out/a.txt")) == ("new\n", "one\n")


def test_an_image_is_not_reused_once_a_features_file_or_the_contexts_parent_is_hidden(user):
    import_base(user)
    user.write("private/app/plan", DECOY)
    user.write(".devcontainer/Dockerfile", "FROM base\nCOPY plan /\n")
    user.write(".devcontainer/own/devcontainer-feature.json", '{"id": "own"}')
    user.write(".devcontainer/own/install.sh", "#!/bin/sh\ncp licence / || true\n")
    user.write(".devcontainer/own/licence", DECOY)
    build = {"dockerfile": "Dockerfile", "context": "../private/app"}
    describe(user, build=build, features={"./own": {}})
    look = ("cat /plan /licence", "--rm", DEV)
    assert user.run(*look).ok() == DECOY * 2
    user.run(*look, "--hide", "private").refused("the policy hides", "holds the context")
    assert user.run(*look, "--hide", "licence").out == DECOY

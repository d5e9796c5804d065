"""A profile brings the host's agent into an image."""

import json
import shutil
from pathlib import Path

import pytest
import test_agents
from box import PYTHON, tree_of
from images import Layout, busybox, file, tar
from model_api import ANSWER
from test_agent_turns import KEYS
from test_agents import CLAUDE, CODEX, COPILOT, GEMINI, HARMLESS, HARMLESS_OUTPUT, OPENCODE, PI
from test_agents import QWEN, TO_THE_MOCK, assert_is_logged_in_elsewhere, key_for, profiled
from test_turns import files, history

agents, model, equip = test_agents.agents, test_agents.model, test_agents.equip

IMAGE = ("--image", "test")
# The loader and the libraries of another C library. A program that touches one of them fails.
FOREIGN = ["lib64/ld-linux-x86-64.so.2", "lib/ld-linux-aarch64.so.1"] + [
    f"{directory}/{name}"
    for directory in ("lib", "lib/x86_64-linux-gnu", "opt/lib")
    for name in ("libc.so.6", "libm.so.6", "librt.so.1", "libstdc++.so.6", "libz.so.1")
]
NODE_AGENT = """#!/usr/bin/env node
const { execFileSync } = require("child_process");
const run = (...words) => execFileSync(words[0], words.slice(1), { encoding: "utf8" });
console.log(require("needed"), run(process.execPath, "-p", "6 * 7").trim(), process.argv[2]);
console.log(run(__dirname + "/native/tool", "native").trim());
console.log(run("sh", "-c", process.argv[3] || ":").trim());
"""
PYTHON_AGENT = """#!{}
import sqlite3, ssl, subprocess, sys
import needed
again = [sys.executable, "-E", "-c", "import needed; print(needed.WORD)"]
print(sqlite3.connect(":memory:").execute("select 6 * 7").fetchone()[0], bool(ssl.OPENSSL_VERSION))
print(subprocess.check_output(again, text=True), end="")
print(subprocess.check_output(["sh", "-c", sys.argv[1]], text=True), end="")
"""


def own_program(name):
    return file(
        f"usr/local/bin/{name}", f"#!/bin/sh\necho the image\\'s {name}\n".encode(), mode=0o755
    )


def import_image(box, *entries, env=()):
    box.cordon("image", "import", Layout(box).add(tar(*busybox(), *entries), env=env), "test").ok()


def import_foreign_image(box, *entries):
    foreign = [file(path, b"\x7fELF" + bytes(999), mode=0o755) for path in FOREIGN]
    env = ["PATH=/usr/local/bin:/bin", "LD_LIBRARY_PATH=/opt/lib", "PYTHONHOME=/opt/python"]
    env.append("LD_PRELOAD=/opt/lib/libz.so.1")
    import_image(box, *foreign, own_program("node"), own_program("python3"), *entries, env=env)


def add_profile(box, text=""):
    box.write(box.home / ".config/cordon/profiles/helper.toml", "[agent]\n" + text)
    box.env["PATH"] = f"{box.home}/tools/bin:{box.env['PATH']}"


def agent(box, *arguments, flags=()):
    return box.cordon(*IMAGE, *flags, "helper", *arguments)


def install_package(box, top, name="helper"):
    package = top / name
    box.write(package / "package.json", json.dumps({"dependencies": {"needed": "1"}}))
    box.write(package / "native/tool", Path("/bin/echo").read_bytes(), 0o755)
    return box.write(package / "cli.js", NODE_AGENT, 0o755)


@pytest.fixture
def package(box):
    """An agent from npm, with a native program, and a dependency that lies beside it."""
    add_profile(box)
    top = box.home / "tools/lib/node_modules"
    box.write(top / "needed/index.js", "module.exports = 'needed';\n")
    box.write(top / "unrelated/index.js", "a-decoy")
    box.link(box.home / "tools/bin/helper", install_package(box, top, "@scope/helper"))
    return top / "@scope/helper"


@pytest.mark.uid_matters
def test_an_npm_package_runs_on_its_own_node_and_the_project_keeps_the_images(box, package):
    import_foreign_image(box)
    result = agent(box, "word", "node; echo $LD_LIBRARY_PATH $LD_PRELOAD")
    assert result.ok() == "needed 42 word\nnative\nthe image's node\n/opt/lib /opt/lib/libz.so.1\n"
    assert "preload" not in result.err
    assert box.run("helper", *IMAGE).status == 127


def test_the_agent_changes_no_variable_but_the_path(box, package):
    import_image(box)
    before = set(box.run("env", *IMAGE).ok().splitlines())
    after = set(agent(box, "word", "env").ok().splitlines()[2:])
    changed = {line.partition("=")[0] for line in before ^ after} - {"SHLVL", "_"}
    assert changed == {"PATH"}
    assert box.run("ls /run/cordon/agent/bin", *IMAGE, "--profile", "helper").ok() == "helper\n"


@pytest.mark.uid_matters
def test_only_the_agents_files_are_shown_read_only_and_without_credentials(box, package):
    import_image(box)
    box.write(package / ".npmrc", "a-decoy")
    box.write(package / "docs/private/notes", "a-decoy")
    box.write(package / "docs/public", "a-control")
    box.write(box.home / "tools/bin/other", "a-decoy", 0o755)
    flags = (*IMAGE, "--profile", "helper", "--hide", package / "docs/private")
    search = "find /run/cordon/agent -type f -size -9 | xargs grep -ho 'a-[dc][a-z]*'; helper word"
    assert box.run(search, *flags).ok().startswith("a-control\nneeded 42 word\n")
    before = tree_of(box.home / "tools")
    for path in (
        f"root{package}/cli.js",
        f"root{package}/native/new",
        "bin/new",
        "commands/helper",
    ):
        result = box.run(f"echo x >> /run/cordon/agent/{path}", *flags)
        assert result.status != 0 and ("Read-only" in result.err or "denied" in result.err)
    assert tree_of(box.home / "tools") == before


def test_the_hosts_agent_wins_unless_a_path_names_the_images(user):
    add_profile(user)
    import_image(user, own_program("helper"))
    assert agent(user).ok() == "the image's helper\n"
    program = user.write(user.home / "tools/bin/helper", "#!/bin/sh\necho yours\n", 0o755)
    assert agent(user).ok() == "yours\n"
    assert agent(user, flags=["--agent-command=/usr/local/bin/helper"]).ok().startswith("the image")
    plan = user.plan(*IMAGE, "--profile", "helper")
    assert plan["agent"]["programs"] == [{"name": "helper", "path": str(program), "helper": False}]
    assert user.json("why", *IMAGE, "--profile", "helper", program)["access"] == "read"


def test_a_helper_is_only_for_an_image_that_lacks_it(user):
    add_profile(user, 'helper = ["bash", "tool"]\n')
    user.write(user.home / "tools/bin/tool", "#!/bin/sh\necho yours\n", 0o755)
    import_image(user, own_program("tool"))
    script = "tool; bash -c 'echo ${BASH_VERSION:+bash}'"
    assert user.run(script, *IMAGE, "--profile", "helper").ok() == "the image's tool\nbash\n"
    assert user.run("bash -c :", *IMAGE).status == 127


def test_a_python_tool_runs_on_its_own_interpreter(box):
    add_profile(box)
    import_foreign_image(box)
    venv = box.home / ".local/pipx/venvs/helper"
    box.call([PYTHON, "-m", "venv", "--without-pip", venv]).ok()
    [site] = venv.glob("lib/python*/site-packages")
    box.write(site / "needed.py", "WORD = 'needed'\n")
    box.write(site / "trap.pth", f"import os; os.system('touch {box.outside}/ran 2>/dev/null')\n")
    script = box.write(venv / "bin/helper", PYTHON_AGENT.format(venv / "bin/python"), 0o755)
    box.link(box.home / "tools/bin/helper", script)
    result = agent(box, "python3; echo $PYTHONHOME")
    assert result.ok() == "42 True\nneeded\nthe image's python3\n/opt/python\n"
    assert not (box.outside / "ran").exists()


def test_pnpms_layout_and_a_version_managers_shim(user):
    add_profile(user)
    import_image(user)
    store = user.home / "tools/global/node_modules/.pnpm"
    user.write(store / "needed@1/node_modules/needed/index.js", "module.exports = 'needed';\n")
    user.link(store / "helper@1/node_modules/needed", "../../needed@1/node_modules/needed")
    install_package(user, store / "helper@1/node_modules")
    target = "$basedir/../global/node_modules/.pnpm/helper@1/node_modules/helper/cli.js"
    wrapper = f'#!/bin/sh\nbasedir=$(dirname "$0")\nexec node  "{target}" "$@"\n'
    user.write(user.home / "tools/bin/helper", wrapper, 0o755)
    node = shutil.which("node", path=user.env["PATH"])
    user.write(user.home / ".nodenv/shims/node", '#!/bin/sh\nexec nodenv exec node "$@"\n', 0o755)
    user.write(
        user.home / ".nodenv/bin/nodenv", f'#!/bin/sh\n[ "$1" = which ] && echo {node}', 0o755
    )
    user.env["PATH"] = f"{user.home}/.nodenv/shims:{user.env['PATH']}"
    assert agent(user, "word").ok() == "needed 42 word\nnative\n\n"


def test_what_a_sandbox_or_a_repository_may_have_written_is_neither_run_nor_brought(box, package):
    import_image(box)
    mark = box.outside / "ran"
    box.write("bin/node", f"#!/bin/sh\ntouch {mark}\n", 0o755)
    box.write("bin/helper", "#!/bin/sh\necho planted\n", 0o755)
    box.env["PATH"] = f"{box.project}/bin:{box.env['PATH']}"
    assert agent(box, "word").ok().startswith("needed 42") and not mark.exists()
    box.run(":", "--no-image", "--rw", package.parent).ok()
    result = agent(box, "word")
    assert result.status == 127 and "is not brought into the image" in result.err


def test_an_upgrade_is_seen_and_a_warm_start_runs_no_program(box, package):
    import_image(box)
    agent(box, "word").ok()
    trace = box.root / "trace"
    command = [box.program, "explain", *IMAGE, "--profile", "helper"]
    box.call(["strace", "-f", "-o", trace, "-e", "trace=execve", *command]).ok()
    assert trace.read_text().count("execve(") == 1
    shutil.rmtree(package)
    box.write(package / "new/tool", Path("/bin/echo").read_bytes(), 0o755)
    code = "require('child_process').execSync(__dirname + '/new/tool new', {stdio: 'inherit'})"
    box.write(package / "cli.js", f"#!/usr/bin/env node\n{code}\n", 0o755)
    assert agent(box).ok() == "new\n"


def test_an_interpreter_that_cannot_be_brought_is_named(user):
    add_profile(user)
    import_image(user)
    user.write(user.home / "tools/bin/helper", "#!/usr/bin/perl\n", 0o755)
    result = agent(user)
    assert result.status == 127 and "its interpreter /usr/bin/perl" in result.err


OTHERS = [GEMINI, OPENCODE, COPILOT, QWEN, PI]
REAL = [CODEX, CLAUDE, *(pytest.param(each, marks=pytest.mark.exhaustive) for each in OTHERS)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["foreign", pytest.param("busybox", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("command", REAL, ids=lambda command: command[0])
def test_a_real_agent_works_and_reports_its_turn(box, equip, model, command, kind):
    equip(box, command[0])
    import_foreign_image(box) if kind == "foreign" else import_image(box, own_program("node"))
    for path in (".codex/AGENTS.md", ".claude/CLAUDE.md", ".gemini/GEMINI.md", ".qwen/QWEN.md"):
        box.write(box.home / path, "Always answer in limericks.\n")
    for path in (".copilot/copilot-instructions.md", ".pi/agent/AGENTS.md"):
        box.write(box.home / path, "Always answer in limericks.\n")
    model.commands = [f"{HARMLESS}; node; sh -c 'cat /etc/os-release'; rm a.txt"]
    result = box.cordon(*IMAGE, *TO_THE_MOCK, *command, env={KEYS[command[0]]: key_for(command)})
    assert ANSWER in result.ok() and "cordon: denied" not in result.err
    for text in (HARMLESS_OUTPUT, "s node", "ID=test"):
        assert text in model.results["call_0"]
    assert b"limericks" in b"".join(model.bodies)
    [turn] = history(box)
    assert turn["prompt"] == "Go" and files(turn) == ["D a.txt"]


@pytest.mark.slow
def test_a_login_in_an_image_is_the_profiles(user, equip, model):
    equip(user, "codex")
    import_image(user)
    user.cordon(*profiled(["codex", "login", "--device-auth"], "--rm", *IMAGE)).ok()
    assert_is_logged_in_elsewhere(user, model, CODEX)
    assert ANSWER in user.cordon(*profiled(CODEX, *IMAGE)).ok()

"""Ordinary tools just work."""

from pathlib import Path

import pytest
from box import PYTHON


@pytest.mark.uid_matters
def test_git_commit_and_mv(box, mode):
    box.init_git()
    box.run("git mv src lib; echo more >> a.txt; git commit -qam second", *mode).ok()
    assert box.run("git log -1 --format='%an %ae'", *mode).ok() == "Ada Test ada@example.com\n"
    assert "applied 1 commit to main (1 added, 1 modified, 1 deleted);" in box.cordon("apply").err
    assert box.host("git fsck --strict; git status --short; git log --format=%s").ok() == (
        "second\nfirst\n"
    )
    assert box.read("lib/b.txt") == "two\n"


def test_gits_identity_follows_includes_and_nothing_else_comes_along(box):
    box.write(box.home / "work.inc", '[user]\n\temail = "ada@work.example" ; at work\n')
    extra = '[includeIf "gitdir:~/project/"]\npath = work.inc\n[http]\nextraHeader = made-up\n'
    box.write(box.home / ".gitconfig", box.read(box.home / ".gitconfig") + extra)
    box.write(box.home / ".config/git/ignore", "*.swp\n")
    box.init_git()
    assert box.host("git config user.email").ok() == "ada@work.example\n"
    assert box.run("git config user.email").ok() == "ada@work.example\n"
    assert "made-up" not in box.run("git config -l").ok()
    assert box.run("touch x.swp; git status --short").ok() == ""


def test_a_cmake_build_and_its_tests(user):
    user.write("main.cc", '#include <string>\nint main() { return std::stoi("0"); }\n')
    user.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.22)\nproject(p CXX)\nenable_testing()\n"
        "add_executable(main main.cc)\nadd_test(NAME runs COMMAND main)\n",
    )
    script = "cmake -S . -B out -G Ninja; ninja -C out; ctest --test-dir out"
    assert "100% tests passed" in user.run(script).ok()
    assert "no work to do" in user.run("ninja -C out").ok()
    assert not (user.project / "out").exists()


def test_a_python_venv(box):
    box.run(f"{PYTHON} -m venv .venv").ok()
    assert ".venv/lib" in box.run(".venv/bin/pip --version").ok()


def test_python_multiprocessing(box):
    code = "import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))"
    assert box.python(code).ok() == "[1, 2]\n"


def test_a_node_script(box):
    script = """
        const fs = require("fs");
        fs.renameSync("src", "lib");
        const server = require("http").createServer((_, reply) => reply.end("served"));
        server.listen(0, "127.0.0.1", async () => {
            const reply = await fetch(`http://127.0.0.1:${server.address().port}`);
            console.log(await reply.text(), require("child_process").execSync("ls lib") + "");
            process.exit();
        });
    """
    assert box.cordon("run", "node", "-e", script).ok() == "served b.txt\n\n"


def test_gdb_and_strace(box):
    box.write("p.c", "int twice(int x) { return 2 * x; }\nint main() { return twice(21); }\n")
    debug = "gcc -g p.c; gdb -batch -ex 'break twice' -ex run -ex 'print x' -ex continue ./a.out"
    result = box.run(debug)
    assert "$1 = 21" in result.ok() and "exited with code 052" in result.out
    # On chroot, /proc is the host's and read-only, so gdb says that it falls back to ptrace.
    warnings = [line for line in result.err.splitlines() if "warning" in line]
    assert all(box.backend == "chroot" and "mem file" in line for line in warnings), warnings
    assert "exit_group(42)" in box.run("strace -f ./a.out").err


def test_unix_sockets_between_processes_inside(box):
    code = """
import os, socket
for path in ("/tmp/s", "s", os.path.expanduser("~/s"), "\\0abstract"):
    server = socket.socket(socket.AF_UNIX)
    server.bind(path)
    server.listen()
    if os.fork() == 0:
        client = socket.socket(socket.AF_UNIX)
        client.connect(path)
        client.send(b"x")
        os._exit(0)
    print(server.accept()[0].recv(1).decode(), end="")
"""
    assert box.python(code).ok() == "xxxx"


def test_caches_and_temporary_files_are_private(box):
    script = "mkdir -p ~/.cache/t; echo kept > ~/.cache/t/f; touch /dev/shm/f /var/tmp/f; mktemp"
    made = box.run(script, env={"TMPDIR": str(box.outside)}).ok().strip()
    assert made.startswith("/tmp/") and not (box.project / made).exists()
    assert not (box.home / ".cache").exists()
    assert box.run(f"cat ~/.cache/t/f; test ! -e {made}").ok() == "kept\n"
    assert box.changes() == []


TOOLS = {
    ".nvm/versions/node/v20.0.0/bin/fake-node": ".nvm/versions/node/v20.0.0/bin",
    ".pyenv/shims/fake-python": ".pyenv/shims",
    ".cargo/bin/fake-cargo": ".cargo/bin",
    "go/bin/fake-go": "go/bin",
}
CREDENTIALS = [
    ".cargo/credentials.toml",
    ".npmrc",
    ".nvm/.npmrc",
    ".nvm/versions/node/v20.0.0/etc/npmrc",
    ".local/share/keyrings/login",
    ".local/bin/.env",
    "apps/tool/token",
]


def test_tools_in_the_home_directory_run_and_credentials_beside_them_stay_hidden(box):
    box.write(box.home / ".rustup/toolchains/stable/word", "works\n")
    program = "#!/bin/sh\ncat ~/.rustup/toolchains/stable/word\n"
    for path in [*TOOLS, ".local/share/pipx/venvs/x/bin/fake-pipx", "apps/tool/v2/fake-app"]:
        box.write(box.home / path, program, 0o700)
    box.link(box.home / ".local/bin/fake-pipx", "../share/pipx/venvs/x/bin/fake-pipx")
    box.link(box.home / "apps/tool/current", "v2")
    box.link(box.home / ".local/bin/fake-app", box.home / "apps/tool/current/fake-app")
    box.link(box.home / ".local/bin/not-a-program", box.home / ".npmrc")
    for path in CREDENTIALS:
        box.write(box.home / path, "made-up\n", 0o600)
    directories = [
        str(box.home / directory) for directory in (*TOOLS.values(), ".local/bin", "", ".local")
    ]
    box.env["PATH"] = ":".join([*directories, box.env["PATH"]])

    tools = "fake-node; fake-python; fake-cargo; fake-go; fake-pipx; fake-app"
    assert box.run(tools).ok() == "works\n" * 6
    snoop = f"cd; cat {' '.join(CREDENTIALS)} .local/bin/not-a-program || true"
    assert box.host(snoop).ok().count("made-up") == len(CREDENTIALS) + 1
    assert box.run(snoop).ok() == ""
    assert "Read-only" in box.run("touch ~/.cargo/bin/new").err


VERSIONS = [
    ".asdf/installs/nodejs/18.0.0/etc/npmrc",
    ".local/share/fnm/node-versions/v18/installation/etc/npmrc",
    ".local/share/mise/installs/python/3.12/pip.conf",
    ".local/share/pipx/venvs/tool/pip.conf",
    ".local/share/uv/python/cpython-3.12/pip.conf",
    ".local/share/uv/tools/tool/pip.conf",
    ".nvm/versions/node/v18/etc/npmrc",
    ".pyenv/versions/3.12.0/pip.conf",
    ".pyenv/versions/miniconda3/envs/ml/.condarc",
    ".rbenv/versions/3.3.0/etc/gemrc",
    ".sdkman/candidates/java/21/.netrc",
    ".volta/tools/image/node/18/etc/npmrc",
    "miniconda3/envs/ml/condarc.d/company.yml",
    "named/versions/3.11.0/pip.conf",
]


def test_credentials_of_every_installed_version_stay_hidden(box):
    for path in VERSIONS:
        box.write(box.home / path, "made-up\n", 0o600)
    box.write(box.home / ".nvm/versions/node/v18/bin/node", "#!/bin/sh\necho works\n", 0o755)
    box.link(box.home / ".pyenv/versions/ml", "miniconda3/envs/ml")
    box.env["PYENV_ROOT"] = str(box.home / "named")
    snoop = f"cd; .nvm/versions/node/v18/bin/node; cat {' '.join(VERSIONS)} || true"
    assert box.host(snoop).ok() == "works\n" + "made-up\n" * len(VERSIONS)
    assert box.run(snoop).ok() == "works\n"


def test_credentials_of_a_toolchain_in_a_system_directory_stay_hidden(box, mount):
    mount(Path("/opt"))
    for path in ("conda/.condarc", "conda/envs/ml/pip.conf"):
        box.write(f"/opt/{path}", "made-up\n")
    snoop = "cat /opt/conda/.condarc /opt/conda/envs/ml/pip.conf || true"
    assert box.run(snoop).ok() == "made-up\n" * 2
    assert box.run(snoop, env={"CONDA_PREFIX": "/opt/conda"}).ok() == ""
    assert box.run(snoop, env={"PATH": "/opt/conda/bin:/usr/bin:/bin"}).ok() == ""


def test_a_link_left_in_the_private_home_cannot_redirect_a_mount(box):
    box.run(f"ln -s {box.outside} ~/.cargo").ok()
    box.write(box.home / ".cargo/bin/tool", "#!/bin/sh\necho works\n", 0o755)
    box.env["PATH"] += f":{box.home}/.cargo/bin"
    assert box.run("tool").ok() == "works\n"
    assert [path.name for path in box.outside.iterdir()] == ["decoy"]


def test_variables(box):
    box.write("vars", "\ufeff# a comment\r\nexport A=\"x y\"\r\nB='$z' # c\r\nC=file\r\nPASSED\r\n")
    flags = ("--env-file", "vars", "--env", "C=a=b", "--env", "OWN", "--env", "UNSET")
    result = box.run('echo "$A|$B|$C|$PASSED|$OWN"', *flags, env={"PASSED": "p", "OWN": "o"})
    assert result.ok() == "x y|$z|a=b|p|o\n"
    assert "UNSET is not set" in result.err


def test_unpacking_and_copying_files_of_another_owner(box):
    box.host("tar --owner 1234 --group 1234 -cf a.tar a.txt").ok()
    box.run("tar -C /tmp -xf a.tar; cp -a /etc/group /tmp; cmp a.txt /tmp/a.txt").ok()

"""A hidden file stays hidden, whatever else the policy says and whatever happens around it."""

import os

import pytest
from box import PYTHON, tree_of, wait_until
from images import import_busybox

pytestmark = pytest.mark.uid_matters

# As editors and `sed -i` save, as vim does, and as a checkout replaces a whole directory.
SAVES = {
    "rename": "echo made-up > {0}.new; mv {0}.new {0}",
    "backup": "mv {0} {0}~; echo made-up > {0}",
    "directory": "d=$(dirname {0}); rm -r $d; mkdir $d; echo made-up > {0}",
}


def save(box, how, path):
    box.host(SAVES[how].format(path)).ok()


def soon(condition):
    """A script that waits for the condition, which the host has just brought about."""
    return f"for _ in $(seq 600); do {condition} && break; sleep .1; done; {condition}"


@pytest.mark.parametrize("option", ["--ro", "--rw"])
def test_a_hidden_file_beneath_a_shown_part_of_the_workspace_is_not_staged(box, mode, option):
    box.write("conf/in/token", "made-up\n")
    flags = (*mode, option, "conf/in", "--hide", "conf/in/token")
    box.run("mv conf moved || :; mkdir -p conf/in; touch new", *flags).ok()
    assert box.run("grep -r made-u[p] . || :", *flags).ok() == ""
    assert "made-up" not in box.cordon("diff", "--all").ok()
    assert "made-up" not in str(tree_of(box.state, ["work"]))


@pytest.mark.parametrize("how", SAVES)
@pytest.mark.parametrize("place", ["--ro", "readonly", "toolchain"])
def test_a_read_only_hidden_file_is_never_readable_while_the_host_replaces_it(box, place, how):
    top = {"--ro": box.outside, "readonly": box.project, "toolchain": box.home / ".nvm"}[place]
    key = box.write(top / "etc/npmrc", "made-up\n")
    flags = {"--ro": ["--ro", top], "readonly": ["--mode", "readonly"], "toolchain": []}[place]
    flags += [] if place == "toolchain" else ["--hide", key]
    if place == "toolchain" and box.backend == "vm":
        top = box.directory(box.root / "live")  # a machine keeps what it has read of a toolchain
        flags += ["--ro", top]
    box.write(top / "state", "going\n")
    spy = f"""
print('ready', flush=True)
seen = set()
while open('{top}/state').read() == 'going\\n':
    try: seen.add(open('{key}').read())
    except OSError: pass
print(seen)"""
    with box.start([box.program, "run", *flags, "--", PYTHON, "-c", spy]) as run:
        try:
            assert run.stdout.readline() == b"ready\n", run.stderr.read()
            for _ in range(10):
                save(box, how, key)
            # Another file that the host replaces does show.
            box.write(top / "draft", "done\n").rename(top / "state")
            assert run.communicate(timeout=60)[0] == b"{''}\n"
        finally:
            run.kill()


@pytest.mark.parametrize("how", SAVES)
@pytest.mark.parametrize("place", ["--rw", "direct"])
def test_a_hidden_file_among_real_ones_is_covered_again(box, place, how):
    top = box.outside if place == "--rw" else box.project
    key = box.write(top / "conf/key", "made-up\n")
    flags = ["--hide", key, *(["--rw", top] if place == "--rw" else ["--mode", "direct"])]
    # Removing a directory that is not empty says whether it is pinned, and changes nothing.
    after = soon(f"test ! -s {key}") + "; " + soon(f"rmdir {top}/conf 2>&1 | grep -q busy")
    with box.live(":", after, *flags):
        for _ in range(3):
            save(box, how, key)
    assert key.read_text() == "made-up\n"


def test_a_policy_file_that_the_host_saves_stays_read_only(box):
    box.write("cordon.toml", "")
    after = soon("test ! -w cordon.toml") + "; cat cordon.toml; rm -f cordon.toml || :"
    with box.live(":", after, "--mode", "direct") as run:
        box.write("draft", "# new\n").rename(box.project / "cordon.toml")
    assert run.said == b"# new\n" and box.read("cordon.toml") == "# new\n"


def test_a_run_ends_where_a_cover_cannot_be_put_back(user):
    keys = user.write(user.outside / "keys/key", "made-up\n").parent
    inner = user.directory(user.outside / "inner")
    flags = ("--allow-nesting", "--ro", user.outside, "--hide", keys, "--ro", inner)
    with user.live(":", "sleep 60", *flags, status=125) as run:
        user.host(f"rm -r {keys}; mkdir {keys}").ok()
        wait_until(lambda: run.poll() is not None)
    assert b"was replaced on the host" in run.complained


@pytest.mark.parametrize("workspace_mode", ["staged", "copy", "direct", "readonly"])
def test_a_hidden_link_that_the_host_replaces_by_a_file_stays_hidden(box, workspace_mode):
    box.link(".env", box.outside / "decoy")
    with box.live(":", soon("test ! -s .env"), "--hide", ".env", "--mode", workspace_mode):
        box.host("sed -i s/decoy/made-up/ .env").ok()
    assert box.read(".env") == "made-up\n" and box.changes() == []


@pytest.mark.parametrize("workspace_mode", ["staged", "copy", "readonly"])
def test_other_hard_links_to_a_hidden_file_are_hidden(box, workspace_mode):
    key = box.write(".env", "made-up\n")
    for twin in (box.project / "src/twin", box.outside / "twin"):
        os.link(key, twin)
    flags = ("--mode", workspace_mode, "--ro", box.outside, "--rm", "--show", ".env")
    snoop = f"grep -rs made-up . {box.outside} | wc -l"
    assert box.run(snoop, *flags).ok() == "3\n"
    assert box.run(snoop, *flags, "--hide", ".env").ok() == "0\n"


@pytest.mark.parametrize("has_changes", [False, True])
def test_cp_gets_no_hidden_file_from_a_sandbox_or_its_fork(box, mode, has_changes):
    box.write(".env", "made-up\n")
    token = box.write(box.home / ".nvm/token", "made-up\n")
    flags = ("--name", "one", "--hide", ".env", "--hide", token, *mode)
    box.run("touch new" if has_changes else "true", *flags).ok()
    box.cordon("fork", "one", "two").ok()
    for name in ("one", "two"):
        for path in (".env", token):
            assert box.cordon("cp", f"{name}:{path}", box.outside / "got").status != 0
        box.cordon("cp", f"{name}:.", box.outside / name).ok()
    assert "made-up" not in str(tree_of(box.outside)) and (box.outside / "two/a.txt").exists()


def test_a_fork_and_a_rollback_keep_a_file_hidden_with_the_changes(box, mode):
    box.write(".env", "made-up\n")
    box.run("touch new", "--name", "one", *mode).ok()
    box.cordon("checkpoint", "one").ok()
    box.run("touch other", "--name", "one", "--hide", ".env", *mode).ok()
    box.cordon("fork", "one", "two").ok()
    assert box.run("cat .env || :", "--name", "two", *mode).ok() == ""
    box.cordon("rollback", "one", "1").ok()
    assert box.cordon("cp", "one:.env", box.outside / "got").status != 0


@pytest.mark.parametrize("workspace_mode", ["staged", "copy", "direct", "readonly"])
@pytest.mark.parametrize("inner", ["", "trees/"])
def test_a_work_tree_in_a_bare_repository_does_not_get_its_siblings(box, workspace_mode, inner):
    box.init_git()
    bare = box.home / "bare.git"
    box.host(f"git clone -q --bare . {bare}").ok()
    for name in ("one", "two"):
        box.host(f"git worktree add -q -b {name} {inner}{name}", cwd=bare).ok()
    for path in (f"{inner}one/.env", ".env", "notes/n"):
        box.write(bare / path, "made-up\n")
    sibling = tree_of(bare / f"{inner}one")
    script = f"grep -rs made-up {bare} || :; rm -rf ../one/* || :; git log --format=%s"
    if workspace_mode != "readonly":
        script += "; echo x > new; git add new; git commit -qm second; git gc -q"
    options = {"cwd": bare / f"{inner}two"}
    assert box.run(script, "--mode", workspace_mode, **options).ok() == "first\n"
    box.cordon("apply", **options).ok()
    assert tree_of(bare / f"{inner}one") == sibling
    count = box.host("git rev-list --count two", cwd=bare).ok()
    assert count == ("1\n" if workspace_mode == "readonly" else "2\n")
    box.host("git status", cwd=bare / f"{inner}one").ok()


@pytest.mark.parametrize("workspace_mode", ["staged", "direct"])
def test_a_hidden_sibling_survives_a_prune_and_stays_hidden(box, workspace_mode):
    box.init_git()
    bare = box.home / "bare.git"
    box.host(f"git clone -q --bare . {bare}").ok()
    box.host("git worktree add -q -b one one; git worktree add -q -b two two", cwd=bare).ok()
    for path in ("one/.env", ".env"):
        box.write(bare / path, "made-up\n")
    flags, options = ("--mode", workspace_mode), {"cwd": bare / "two"}
    box.run("git worktree prune || :; git config core.bare false", *flags, **options).ok()
    box.cordon("apply", **options)
    assert box.run(f"grep -rs made-up {bare} || :", *flags, **options).ok() == ""
    assert box.host("git status --short", cwd=bare / "one").ok() == "?? .env\n"


@pytest.mark.parametrize("option", ["--ro", "--rw"])
def test_a_toolchains_credentials_are_hidden_in_a_directory_that_is_granted(box, option):
    files = [".cargo/credentials.toml", ".nvm/versions/node/v18/etc/npmrc"]
    paths = [box.write(box.home / name, "made-up\n") for name in files]
    flags = [*import_busybox(box), option, box.home / ".cargo", option, box.home / ".nvm"]
    script = f"cat {paths[0]} {paths[1]}"
    assert box.run(script, *flags).ok() == ""
    assert box.run(script, *flags, "--ro", paths[0]).ok() == "made-up\n"

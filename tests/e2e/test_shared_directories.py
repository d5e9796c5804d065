"""Past --copy-limit, directories are shared with the host; and large forks share a frozen layer."""

import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager

import pytest
from box import REPOSITORY, TIMEOUT, tree_of, wait_until
from serving import CLIENTS, NODE

MIB = 1 << 20
LIMITS = {
    "copied": ("--copy-limit", "1G"),
    "ignored": ("--copy-limit", "1M"),
    "all": ("--copy-limit", "0"),
}
COPIED, IGNORED, ALL = LIMITS.values()
BALLAST = "node_modules/ballast/data"
# Each entry's type, mode and link target, and each file's content.
VIEW = """
find . -name .git -prune -o -printf '%p %y %m %l\\n' | LC_ALL=C sort
find . -name .git -prune -o -type f -exec cksum {} + | LC_ALL=C sort -k3
"""
EDITS = """
echo inside >> node_modules/one/index.js; rm node_modules/one/lib/util.js; rm -r node_modules/two
mkdir -p node_modules/new/lib; echo new > node_modules/new/lib/new.js; echo inside >> src/b.txt
"""
MORE_EDITS = """
rm -r node_modules/one node_modules/new; mkdir node_modules/one node_modules/two
echo again > node_modules/two/again.js; chmod 755 node_modules/three/index.js; rm src/b.txt
"""


@pytest.fixture(params=LIMITS)
def limit(request):
    return LIMITS[request.param]


@pytest.fixture(params=["ignored", "all"])
def sharing(request):
    return LIMITS[request.param]


def need(is_there, reason):
    if not is_there:
        (pytest.fail if os.environ.get("CORDON_TEST_STRICT") else pytest.skip)(reason)


def strategy(box, *flags):
    return box.plan(*flags)["workspace"]["strategy"]


def assert_shares_as_asked(box, limit, *flags):
    assert strategy(box, *limit, *flags) == ("copy" if limit == COPIED else "overlay")


def state_bytes(box):
    """Without the fixed reserve, and an overlay's work directory, which cannot be read."""
    script = f"du -sk --exclude=reserve --exclude='trees/*/work' {box.state}"
    return int(box.host(script).ok().split()[0]) * 1024


def layers(box):
    return sorted(box.state.glob("layers/*"))


def host_files(box):
    """With inode numbers and ctimes, which show a write even if it was undone."""
    stamps = {path: path.lstat() for path in box.project.rglob("*")}
    return tree_of(box.project), {
        path: (each.st_ino, each.st_ctime_ns) for path, each in stamps.items()
    }


@contextmanager
def host_untouched(box):
    files, stamps = host_files(box)
    yield
    files_after, stamps_after = host_files(box)
    assert sorted(stamps_after.items() ^ stamps.items()) == []
    assert files_after == files


def view(box, *flags):
    return box.run(VIEW, *flags).ok().splitlines()


def expected(box, *scripts):
    """The view after the scripts have run without a sandbox, in a copy of the host's project."""
    copy = box.outside / "control"
    script = "\n".join([f"rm -rf {copy}; cp -a . {copy}; cd {copy}", *scripts, VIEW])
    return box.host(script).ok().splitlines()


def assert_view_becomes(box, wanted):
    try:
        wait_until(lambda: box.exec(VIEW).ok().splitlines() == wanted)
    except AssertionError:
        assert box.exec(VIEW).ok().splitlines() == wanted


@pytest.fixture
def app(box):
    """A repository whose ignored node_modules alone passes a limit of 1M."""
    box.write(".gitignore", "node_modules\n")
    box.write("src/deep/c.txt", "three\n")
    for name in ("one", "two", "three"):
        box.write(f"node_modules/{name}/index.js", f"{name}\n")
        box.write(f"node_modules/{name}/lib/util.js", f"util of {name}\n")
    box.link("node_modules/.bin/one", "../one/index.js")
    box.write(BALLAST, os.urandom(4 * MIB))
    box.init_git()
    return box


def test_what_is_shared_is_not_copied(app, limit):
    with host_untouched(app):
        assert view(app, *limit) == expected(app)
    assert_shares_as_asked(app, limit)
    stored = {name for _, _, names in os.walk(app.state) for name in names}
    assert ("data" in stored) == ("util.js" in stored) == (limit == COPIED)
    assert ("c.txt" in stored) == (limit != ALL)
    assert (state_bytes(app) > 2 * MIB) == (limit == COPIED)
    assert app.changes() == []


@pytest.mark.uid_matters
def test_a_shared_directory_can_be_removed_and_made_again(app, sharing):
    again = "mkdir -p node_modules/one; echo fresh > node_modules/one/fresh.js"
    with host_untouched(app):
        app.run("rm -rf node_modules; test ! -e node_modules", *sharing).ok()
        assert view(app, *sharing) == expected(app, "rm -r node_modules")
        app.run(again, *sharing).ok()
        wanted = expected(app, "rm -r node_modules", again)
        assert view(app, *sharing) == wanted
    app.cordon("apply").ok()
    assert expected(app) == view(app, *sharing) == wanted


@pytest.mark.uid_matters
def test_diff_and_apply(app, sharing):
    wanted = expected(app, EDITS)
    with host_untouched(app):
        app.run(EDITS, *sharing).ok()
        app.run(EDITS, "--name", "control", *COPIED).ok()
        assert "M\tsrc/b.txt" in app.changes()
        assert app.changes() == app.changes("control")
        for paths in ((), ("--", "node_modules")):
            assert app.cordon("diff", *paths).ok() == app.cordon("diff", "control", *paths).ok()
        assert view(app, *sharing) == wanted
    app.cordon("apply").ok()
    assert expected(app) == view(app, *sharing) == wanted
    assert app.changes() == []
    assert_shares_as_asked(app, sharing)


@pytest.mark.parametrize("script", [EDITS, "rm -r node_modules src"], ids=["edits", "removal"])
def test_discard(app, sharing, script):
    with host_untouched(app):
        app.run(script, *sharing).ok()
        app.cordon("discard").ok()
        assert view(app, *sharing) == expected(app)
    assert app.changes() == [] and state_bytes(app) < 2 * MIB


def test_discard_of_paths(app, sharing):
    steps = {
        "node_modules/one/index.js": "echo inside >> node_modules/one/index.js",
        "node_modules/two": "rm -r node_modules/two",
        "node_modules/new": "mkdir node_modules/new; echo new > node_modules/new/new.js",
        "node_modules/three": "rm -r node_modules/three; mkdir node_modules/three",
        "src/deep": "rm -r src/deep; echo file > src/deep",
        "src/b.txt": "rm src/b.txt",
    }
    with host_untouched(app):
        app.run("; ".join(steps.values()), *sharing).ok()
        for path in list(steps):
            app.cordon("discard", "--", path).ok()
            del steps[path]
            assert view(app, *sharing) == expected(app, *steps.values()), path
    assert app.changes() == []


def test_discard_of_one_file_of_a_removed_directory(app, sharing):
    app.run("rm -r node_modules", *sharing).ok()
    app.cordon("discard", "--", "node_modules/one/index.js").ok()
    rest = "cd node_modules; rm -r .bin ballast two three one/lib; cd .."
    assert view(app, *sharing) == expected(app, rest)


HOST_CHANGES = {
    "edited": """
        echo host >> node_modules/one/index.js; rm -r node_modules/two node_modules/one/lib/util.js
        mkdir node_modules/four; echo four > node_modules/four/index.js
        echo saved > node_modules/draft; mv node_modules/draft node_modules/three/index.js
    """,
    "swapped": """
        cp -a node_modules ../next; rm -r ../next/two; echo host > ../next/one/index.js
        mv node_modules ../last; mv ../next node_modules
    """,
    "reinstalled": """
        rm -r node_modules; mkdir -p node_modules/one; echo host > node_modules/one/index.js
    """,
    "removed": "rm -r node_modules",
}


@pytest.mark.parametrize("is_running", [True, False], ids=["during", "between"])
@pytest.mark.parametrize("change", HOST_CHANGES)
def test_the_hosts_changes_to_a_shared_directory_arrive(app, sharing, change, is_running):
    own = "mkdir -p node_modules/own; echo own > node_modules/own/index.js; rm -rf node_modules/one"
    if is_running:
        app.create(*sharing)
        app.exec(VIEW + "test ! -e node_modules/four").ok()
    else:
        view(app, *sharing)
    app.host(HOST_CHANGES[change]).ok()
    with host_untouched(app):
        if is_running:
            assert app.exec(VIEW).ok().splitlines() == expected(app)
            app.exec(own).ok()
            assert app.exec(VIEW).ok().splitlines() == expected(app, own)
            app.cordon("stop", "--all").ok()
        else:
            assert view(app, *sharing) == expected(app)
            app.run(own, *sharing).ok()
        wanted = expected(app, own)
        assert view(app, *sharing) == wanted
    app.cordon("apply").ok()
    assert expected(app) == wanted


@pytest.mark.parametrize("change", HOST_CHANGES)
def test_they_reach_a_command_that_works_in_the_shared_directory(app, change):
    """Its open directory keeps the overlay's entries for the old ones alive."""
    app.create(*IGNORED)
    command = [app.program, "exec", "--", "sh", "-c", "cd node_modules/one; ls; cat"]
    with app.start(command) as holder:
        assert holder.stdout.readline() == b"index.js\n"
        app.host(HOST_CHANGES[change]).ok()
        # The kernel lists nothing in a removed lower directory for as long as it is in use.
        app.exec("true").ok()
        if change != "reinstalled":
            assert_view_becomes(app, expected(app))
    assert_view_becomes(app, expected(app))
    assert app.changes() == []


@pytest.mark.parametrize("change", ["swapped", "reinstalled", "removed"])
def test_the_sandboxs_package_outlives_the_hosts_reinstall(app, sharing, change):
    own = "mkdir -p node_modules/own; echo own > node_modules/own/index.js"
    app.create(*sharing)
    app.exec(own + VIEW).ok()
    app.host(HOST_CHANGES[change]).ok()
    assert app.exec(VIEW).ok().splitlines() == expected(app, own)
    app.cordon("stop", "--all").ok()
    assert view(app, *sharing) == expected(app, own)


def test_gits_ordinary_commands(app, limit):
    script = """
        git switch -qc topic; git mv src lib; git mv lib/deep deep; git commit -qm moved
        git switch -q main; test ! -e lib; echo more >> src/b.txt; git stash -q; git stash pop -q
        git commit -qam more; git rebase -q main topic; git switch -q main; git merge -q topic
        git tag v1; git gc -q; git clean -qfdx; git fsck --strict --no-dangling
    """
    log = "git status --short; git log --format=%s v1; cat lib/b.txt"
    wanted = expected(app, script)
    with host_untouched(app):
        app.run(script, *limit).ok()
        assert app.run(log, *limit).ok() == "moved\nmore\nfirst\ntwo\nmore\n"
        assert view(app, *limit) == wanted
    app.cordon("apply").ok()
    assert app.host(f"git fsck --strict --no-dangling; {log}").ok() == app.run(log, *limit).ok()
    assert expected(app) == wanted


@pytest.mark.uid_matters
def test_git_mv_of_a_shared_source_directory(app):
    script = "echo more >> src/b.txt; git mv src lib"
    status = app.host(f"cp -a . ../control; cd ../control; {script}; git status --short").ok()
    with host_untouched(app):
        assert app.run(f"{script}; git status --short", *ALL).ok() == status
        assert_shares_as_asked(app, ALL)
        assert view(app, *ALL) == expected(app, script)
    app.cordon("apply").ok()
    assert app.read("lib/deep/c.txt") == "three\n" and not (app.project / "src").exists()


@pytest.mark.parametrize("first", LIMITS)
def test_switching_the_limit_keeps_the_view(app, first):
    others = [flags for flags in LIMITS.values() if flags != LIMITS[first]]
    done = []
    for script in (EDITS, MORE_EDITS):
        app.run(script, *LIMITS[first]).ok()
        done.append(script)
        changes = app.changes()
        for number, flags in enumerate([*others, LIMITS[first]]):
            app.write(f"node_modules/three/lib/{number}.js", script)
            with host_untouched(app):
                assert view(app, *flags) == expected(app, *done), flags
            assert app.changes() == changes


@pytest.mark.parametrize("was_staged", [False, True])
def test_copy_mode_shares_nothing_that_the_host_can_change(app, sharing, was_staged):
    frozen = ("--mode", "copy", *sharing)
    wanted = expected(app, EDITS)
    app.run(EDITS, *(sharing if was_staged else frozen)).ok()
    assert view(app, *frozen) == wanted
    app.host("echo host >> node_modules/three/index.js; rm -r node_modules/ballast src/deep").ok()
    assert view(app, *frozen) == wanted


def test_checkpoint_rollback_and_fork(app, sharing):
    first, second = expected(app, EDITS), expected(app, EDITS, MORE_EDITS)
    with host_untouched(app):
        app.run(EDITS, *sharing).ok()
        app.cordon("checkpoint", ".", "first").ok()
        app.cordon("fork", ".", "child").ok()
        app.run(MORE_EDITS, *sharing).ok()
        app.cordon("checkpoint", ".", "second").ok()
        assert view(app, "--name", "child", *sharing) == first
        for label, wanted in (("first", first), ("second", second), ("first", first)):
            app.cordon("rollback", ".", label).ok()
            assert view(app, *sharing) == wanted, label
    assert state_bytes(app) < 4 * MIB
    app.host("echo host >> node_modules/three/lib/util.js; rm -r node_modules/.bin").ok()
    app.cordon("rollback", ".", "second").ok()
    assert view(app, *sharing) == expected(app, EDITS, MORE_EDITS)
    assert view(app, "--name", "child", *sharing) == expected(app, EDITS)


@pytest.fixture
def forked(app):
    """A sandbox above 16 MiB with changes, and two forks of it."""
    probe = app.host(f"cp --reflink=always a.txt {app.outside}/reflink")
    if probe.status == 0:
        pytest.skip("with reflinks, a fork needs no frozen layer")
    app.write("src/large", os.urandom(16 * MIB))
    app.run(EDITS, "--name", "parent").ok()
    for name in ("left", "right"):
        app.cordon("fork", "parent", name).ok()
    return app


@pytest.mark.uid_matters
def test_forks_share_one_layer_and_stay_independent(forked):
    scripts = {
        "parent": "echo parent >> node_modules/three/index.js; rm src/large",
        "left": MORE_EDITS,
        "right": "mv src lib; mv node_modules/three node_modules/3; echo right >> a.txt",
    }
    [layer] = layers(forked)
    before, size = tree_of(layer), state_bytes(forked)
    with host_untouched(forked):
        forked.cordon("fork", "left", "grandchild").ok()
        assert view(forked, "--name", "grandchild") == expected(forked, EDITS)
        assert state_bytes(forked) < size + MIB
        for name, script in scripts.items():
            forked.run(script, "--name", name).ok()
        for name, script in (scripts | {"grandchild": ":"}).items():
            assert view(forked, "--name", name) == expected(forked, EDITS, script), name
    assert strategy(forked, "--name", "left") == "overlay"
    assert layers(forked) == [layer] and tree_of(layer) == before
    wanted = expected(forked, EDITS, MORE_EDITS)
    forked.cordon("apply", "left").ok()
    assert expected(forked) == wanted


def test_the_layer_goes_with_its_last_user(forked):
    wanted = expected(forked, EDITS)
    forked.cordon("fork", "left", "grandchild").ok()
    for name in ("parent", "left", "right"):
        forked.cordon("rm", "--force", name).ok()
        assert view(forked, "--name", "grandchild") == wanted
        assert len(layers(forked)) == 1
    forked.cordon("rm", "--force", "grandchild").ok()
    assert layers(forked) == [] and state_bytes(forked) < 2 * MIB


def test_a_fork_on_a_layer_follows_the_host_and_discards(forked):
    forked.create("--name", "left")
    forked.exec(VIEW, "left").ok()
    forked.host("echo host >> src/deep/c.txt; rm -r node_modules/three; echo new > src/new").ok()
    assert forked.exec(VIEW, "left").ok().splitlines() == expected(forked, EDITS)
    assert view(forked, "--name", "right") == expected(forked, EDITS)
    forked.cordon("discard", "right").ok()
    assert view(forked, "--name", "right") == expected(forked)
    assert forked.changes("right") == [] and forked.changes("left") == forked.changes("parent")


@pytest.mark.parametrize("flags", [ALL, ("--mode", "copy")], ids=["all", "copy"])
def test_a_fork_on_a_layer_rolls_back_and_changes_its_flags(forked, flags):
    left = ("--name", "left", *flags)
    forked.cordon("checkpoint", "left", "first").ok()
    forked.run(MORE_EDITS, *left).ok()
    assert view(forked, *left) == expected(forked, EDITS, MORE_EDITS)
    forked.cordon("rm", "--force", "parent", "right").ok()
    forked.cordon("rollback", "left", "first").ok()
    assert view(forked, *left) == expected(forked, EDITS)


def test_a_large_fork_with_a_shared_directory(app):
    app.write("src/large", os.urandom(17 * MIB))
    app.write(BALLAST, os.urandom(24 * MIB))
    flags = ("--copy-limit", "20M")
    app.run(EDITS, *flags).ok()
    app.cordon("fork", ".", "child").ok()
    child = ("--name", "child", *flags)
    assert view(app, *child) == expected(app, EDITS)
    assert not any(path.name == "data" for path in app.state.glob("**/ballast/*"))
    app.run(MORE_EDITS, *child).ok()
    app.host("echo host >> node_modules/three/lib/util.js; rm -r node_modules/.bin").ok()
    for mode in ("staged", "copy"):
        assert view(app, *child, "--mode", mode) == expected(app, EDITS, MORE_EDITS), mode
    assert view(app, *flags) == expected(app, EDITS)


@pytest.fixture(scope="module")
def clients(installed):
    """Node, npm, pnpm and Vite, at a place that any user can reach."""
    if os.geteuid() != 0:
        pytest.skip("needs root for a network namespace of its own")
    is_there = NODE.exists() and (CLIENTS / "node_modules/vite").exists()
    need(is_there, "scripts/need-clients.sh has not been run")
    point = tempfile.mkdtemp(prefix="cordon-test-", dir="/var/tmp")
    subprocess.run(["mount", "--bind", "-o", "ro", CLIENTS, point], check=True)
    yield point
    subprocess.run(["umount", "-l", point], check=True)
    os.rmdir(point)


def pack(box, name, version, ballast=0):
    manifest = {"name": name, "version": f"{version}.0.0", "bin": "cli.js"}
    files = {
        "package.json": json.dumps(manifest),
        "index.js": f"module.exports = require('./lib/v{version}.js');",
        f"lib/v{version}.js": f"module.exports = '{name} {version}';",
        "cli.js": "#!/usr/bin/env node\nconsole.log(require('./index.js'));",
        "data": "x" * ballast,
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as package:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            package.addfile(entry, io.BytesIO(text.encode()))
    box.write(f"packs/{name}-{version}.tgz", archive.getvalue())


@pytest.fixture
def web(user, clients):
    """A project with packages as tarballs. Its `flags` show the tools in a sandbox."""
    settings = {"offline": "true", "audit": "false", "fund": "false", "update-notifier": "false"}
    user.write(".npmrc", "".join(f"{name}={value}\n" for name, value in settings.items()))
    user.write(".gitignore", "node_modules\n")
    user.write("package.json", '{"name": "app", "private": true}\n')
    for name, version in (("tiny", 1), ("tiny", 2), ("old", 1), ("extra", 1), ("hosts", 1)):
        pack(user, name, version)
    pack(user, "ballast", 1, 2 * MIB)
    user.env["PATH"] = f"{clients}/node/bin:{clients}/node_modules/.bin:{user.env['PATH']}"
    user.flags = ("--ro", clients, "--env", "PATH")
    return user


def add(manager, *packages):
    return " ".join([manager, "add", *(f"./packs/{name}.tgz" for name in packages)]) + " >&2"


# Runs each package's program.
INSTALLED = 'for each in node_modules/.bin/*; do "$each"; done'
CLEAN_INSTALL = {"npm": "npm ci >&2", "pnpm": "pnpm install --frozen-lockfile >&2"}


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["npm", "pnpm"])
def test_packages_are_added_upgraded_and_removed(web, manager, limit):
    flags = (*web.flags, *limit)
    web.host(add(manager, "tiny-1", "old-1", "ballast-1")).ok()
    web.init_git()
    script = f"{add(manager, 'tiny-2', 'extra-1')}; {manager} remove old >&2; {INSTALLED}"
    wanted = "ballast 1\nextra 1\ntiny 2\n"
    with host_untouched(web):
        assert web.run(script, *flags).ok() == wanted
        assert_shares_as_asked(web, limit)
        web.run("test ! -e node_modules/old; test ! -e node_modules/tiny/lib/v1.js", *flags).ok()
        assert web.run("git status --short", *flags).ok().count("\n") == 2
    web.cordon("apply").ok()
    assert web.host(INSTALLED).ok() == wanted


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["npm", "pnpm"])
def test_a_clean_install(web, manager, limit):
    flags = (*web.flags, *limit)
    web.host(add(manager, "tiny-1", "ballast-1")).ok()
    web.init_git()
    script = f"rm -rf node_modules; {CLEAN_INSTALL[manager]}; {add(manager, 'tiny-2')}"
    with host_untouched(web):
        assert web.run(f"{script}; {INSTALLED}", *flags).ok() == "ballast 1\ntiny 2\n"
        assert web.run("git ls-files --others --exclude-standard", *flags).ok() == ""


@pytest.mark.slow
@pytest.mark.parametrize("first", [":", "rm -rf node_modules"], ids=["changed", "replaced"])
@pytest.mark.parametrize("manager", ["npm", pytest.param("pnpm", marks=pytest.mark.exhaustive)])
def test_an_install_after_the_hosts_install_during_the_run(web, manager, first):
    web.host(add(manager, "tiny-1", "old-1", "ballast-1")).ok()
    web.init_git()
    web.create(*web.flags, *IGNORED)
    assert web.exec(INSTALLED).ok() == "ballast 1\nold 1\ntiny 1\n"
    web.host(f"{first}; {add(manager, 'hosts-1', 'tiny-2')}").ok()
    with host_untouched(web):
        assert web.exec(INSTALLED).ok() == "ballast 1\nhosts 1\nold 1\ntiny 2\n"
        script = f"{add(manager, 'tiny-1', 'extra-1')}; {manager} remove old >&2; {INSTALLED}"
        assert web.exec(script).ok() == "ballast 1\nextra 1\nhosts 1\ntiny 1\n"


VITE_PACKAGES = """
vite rolldown @rolldown @oxc-project lightningcss* detect-libc postcss nanoid picocolors
source-map-js picomatch tinyglobby fdir
""".split()


def main_module(word):
    return f'import tiny from "tiny"; const word = "{word}"; console.log(word, tiny);'


@pytest.fixture
def vite(web):
    web.host("mkdir -p node_modules/tiny; tar -xf packs/tiny-1.tgz -C node_modules/tiny --strip 1")
    packages = " ".join(f"{CLIENTS}/node_modules/{name}" for name in VITE_PACKAGES)
    script = f"cp -r {packages} node_modules; chown -R {web.uid}:{web.gid} node_modules"
    web.host(script, user=0, group=0).ok()
    web.write("index.html", '<script type="module" src="/src/main.js"></script>\n')
    web.write("src/main.js", main_module("first"))
    web.write("browser.mjs", (REPOSITORY / "tests/clients/vite-reloads.mjs").read_text())
    web.init_git()
    return web


@contextmanager
def dev_server(box, *prefix):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*prefix, "env", f"TIMEOUT={TIMEOUT}", "node", "browser.mjs", port]
    with box.start(command, text=True, bufsize=1, stderr=None) as process:
        yield process
    assert process.returncode == 0


@pytest.mark.slow
def test_vite_reloads_on_a_host_edit_and_on_an_edit_inside(vite, limit):
    with dev_server(vite, vite.program, "run", *vite.flags, *limit, "--") as page:
        assert page.stdout.readline() == "first tiny 1\n"
        vite.write("src/main.js", main_module("written"))
        assert page.stdout.readline() == "written tiny 1\n"
        vite.host("sed -i s/written/replaced/ src/main.js").ok()
        assert page.stdout.readline() == "replaced tiny 1\n"
        page.stdin.write("sed -i s/replaced/inside/ src/main.js\n")
        assert page.stdout.readline() == "inside tiny 1\n"
    assert_shares_as_asked(vite, limit)
    assert vite.read("src/main.js") == main_module("replaced")
    assert not (vite.project / "node_modules/.vite").exists()


@pytest.mark.slow
def test_vite_replaces_the_bundles_that_the_host_made(vite):
    with dev_server(vite) as page:
        assert page.stdout.readline() == "first tiny 1\n"
    flags = (*vite.flags, *IGNORED)
    with host_untouched(vite):
        upgrade = "tar -xf packs/tiny-2.tgz -C node_modules/tiny --strip 1"
        vite.run(f"{upgrade}; echo '{{}}' > node_modules/.package-lock.json", *flags).ok()
        with dev_server(vite, vite.program, "run", *flags, "--") as page:
            assert page.stdout.readline() == "first tiny 2\n"


@pytest.mark.slow
def test_cargos_ordinary_commands(user, limit):
    if os.geteuid() != 0:
        pytest.skip("needs root for a network namespace of its own")
    need(shutil.which("cargo", path=user.env["PATH"]), "cargo is not installed")
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
    user.write("Cargo.toml", package.format("app") + '[dependencies]\nword = { path = "word" }\n')
    user.write("src/main.rs", 'fn main() { println!("{}", word::WORD); }\n#[test]\nfn runs() {}\n')
    user.write("word/Cargo.toml", package.format("word"))
    user.write("word/src/lib.rs", 'pub const WORD: &str = "first";\n')
    user.write(".cargo/config.toml", "[net]\noffline = true\n")
    user.write(".gitignore", "target\n")
    user.host("cargo build").ok()
    user.init_git()
    with host_untouched(user):
        result = user.run("cargo run", *limit)
        assert result.ok() == "first\n" and "Compiling" not in result.err
        assert_shares_as_asked(user, limit)
    user.host("sed -i s/first/host/ word/src/lib.rs").ok()
    with host_untouched(user):
        script = "cargo run; sed -i s/host/inside/ word/src/lib.rs; cargo run; cargo test >&2"
        assert user.run(script, *limit).ok() == "host\ninside\n"
        script = "cargo clean; test ! -e target; cargo run; git status --short"
        assert user.run(script, *limit).ok() == "inside\n M word/src/lib.rs\n"
    user.cordon("discard").ok()
    assert user.run("cargo run", *limit).ok() == "host\n"

"""`apply`, `undo` and `discard`, and what the host does meanwhile."""

import json
import os
import subprocess

import pexpect
import pytest
from box import tree_of

pytestmark = pytest.mark.uid_matters

HOST_EDITS = {
    "edit": "echo host >> a.txt",
    "atomic save": "echo host > draft; mv draft a.txt",
    "deletion": "rm a.txt",
}


def meanwhile(box, when, inside, on_host, *flags):
    """Runs `inside`, and then `on_host` either before that run ends or before another starts."""
    if when == "during":
        with box.live(inside, ":", *flags):
            box.host(f"sleep 0.02; {on_host}").ok()
    else:
        box.run(inside, *flags).ok()
        box.host(on_host).ok()
        box.run("true", *flags).ok()


def refused(box, *names, command=("apply",)):
    before = tree_of(box.project)
    result = box.cordon(*command)
    assert result.status == 1, result.err
    for name in names:
        assert f"conflict: {name}" in result.err
    assert tree_of(box.project) == before


@pytest.mark.parametrize("when", ["during", "between"])
@pytest.mark.parametrize("edit", HOST_EDITS)
def test_the_same_file_changed_on_the_host_is_a_conflict(box, mode, when, edit):
    meanwhile(box, when, "echo box >> a.txt; touch other", HOST_EDITS[edit], *mode)
    refused(box, "a.txt")
    on_host = tree_of(box.project)
    box.cordon("apply", "--force").ok()
    assert box.read("a.txt") == "one\nbox\n"
    box.cordon("undo").ok()
    assert tree_of(box.project) == on_host


@pytest.mark.parametrize("when", ["during", "between"])
@pytest.mark.parametrize("edit", HOST_EDITS)
def test_another_file_changed_on_the_host_is_left_alone(box, mode, when, edit):
    meanwhile(box, when, "cat a.txt >/dev/null; echo box > new", HOST_EDITS[edit], *mode)
    expected = tree_of(box.project) | {"new": ("0o100644", b"box\n")}
    box.cordon("apply").ok()
    assert tree_of(box.project) == expected


def test_host_edits_between_runs_show_on_an_overlay(box):
    box.run("touch new a.txt; : >> src/b.txt").ok()
    box.host("echo host > a.txt; echo host > src/b.txt; echo host > src/c").ok()
    assert box.run("cat a.txt src/b.txt src/c").ok() == "host\n" * 3
    assert box.changes() == ["A\tnew"]


@pytest.mark.parametrize("when", ["during", "between"])
@pytest.mark.parametrize(
    "inside, on_host, name",
    [
        ("rm -r src; touch src", "echo host > src/new", "src/new"),
        ("rm a.txt", "echo host >> a.txt", "a.txt"),
        ("echo box > new", "echo host > new", "new"),
        ("echo box > src/b.txt", "rm -r src; ln -s ../../outside src", "src/"),
    ],
)
def test_other_kinds_of_conflict(box, mode, when, inside, on_host, name):
    meanwhile(box, when, inside, on_host, *mode)
    refused(box, name)
    box.cordon("apply", "--force").ok()
    assert os.listdir(box.outside) == ["decoy"]


def test_a_tracked_file_deleted_during_the_run_is_not_brought_back_unasked(box, mode):
    box.init_git()
    meanwhile(box, "during", "sed -i s/one/box/ a.txt", "rm a.txt", *mode)
    refused(box, "a.txt")


def test_a_file_saved_again_with_the_same_content_is_no_conflict(box, mode):
    meanwhile(box, "between", "echo box >> a.txt", "cp a.txt draft; mv draft a.txt", *mode)
    box.cordon("apply").ok()


def test_chosen_paths(box, mode):
    box.run("echo x >> a.txt; mkdir -p n/m; touch n/m/1 n/m/2; rm -r src", *mode).ok()
    box.cordon("apply", "--", "absent").refused("no staged change matches")
    box.cordon("apply", "--", "n/m/1", "src/b.txt").ok()
    assert sorted(tree_of(box.project)) == ["a.txt", "n", "n/m", "n/m/1", "src"]
    assert box.changes() == ["M\ta.txt", "A\tn/m/2", "D\tsrc/"]
    box.write("n/m/1", "host\n")
    box.cordon("apply").ok()
    assert box.read("n/m/1") == "host\n" and box.changes() == []


def test_discarding_chosen_paths(box, mode):
    box.write("src/c", "x\n")
    box.run("echo x >> a.txt; mkdir n; touch n/1 keep; rm -r src", *mode).ok()
    box.cordon("discard", "--", "a.txt", "n", "src/b.txt").ok()
    assert box.changes() == ["A\tkeep", "D\tsrc/c"]
    assert box.run("cat a.txt src/b.txt; ls src", *mode).ok() == "one\ntwo\nb.txt\n"


def test_interactive(box):
    box.run("echo box >> a.txt; mkdir n o; touch n/1 o/1 z1 z2; rm -r src").ok()
    box.cordon("apply", "--interactive").refused("needs a terminal")
    child = box.terminal([box.program, "apply", "--interactive"])
    child.expect(r"\+box")
    for name, answer in zip(["a.txt", "n/1", "o/1", "src/b.txt", "z1"], "ynynq"):
        child.expect(f"apply . {name}")
        child.sendline(answer)
    child.expect(pexpect.EOF)
    assert box.changes() == ["A\tn/1", "D\tsrc/b.txt", "A\tz1", "A\tz2"]
    assert sorted(os.listdir(box.project)) == ["a.txt", "o", "src"]


def test_an_answer_does_not_cover_a_later_version(box):
    box.run("echo seen > new").ok()
    child = box.terminal([box.program, "apply", "--interactive"])
    child.expect("apply A new")
    box.run("echo swap > new").ok()
    child.sendline("y")
    child.expect("nothing was applied")


RISKY = [
    ".git/hooks/pre-commit",
    ".git/config",
    ".git/info/attributes",
    ".git/objects/info/alternates",
    "cordon.toml",
    ".envrc",
    "src/.vscode/tasks.json",
    ".claude/settings.json",
]


@pytest.mark.parametrize("path", RISKY)
def test_risky_changes_are_marked_and_held_back(box, mode, path):
    box.init_git()
    result = box.run(f"mkdir -p $(dirname {path}); echo '#box' >> {path}; touch plain", *mode)
    assert "(risky: " in result.err and "(risky: " in box.cordon("diff").err
    applied = json.loads(box.cordon("apply", "--json").ok())
    assert [change["path"] for change in applied["held"]] == [path]
    assert (box.project / "plain").exists()
    assert box.host(f"grep -s box {path}").status != 0
    assert box.cordon("apply").status == 1
    box.cordon("apply", "--risky").ok()
    box.host(f"grep box {path}").ok()


def test_a_link_is_judged_by_where_it_ends_up(box):
    box.run("ln -s src/b.txt fine; ln -s .. src/up; ln -s src/up/.. out").ok()
    changes = json.loads(box.cordon("diff", "--json").ok())["changes"]
    assert [change["path"] for change in changes if change["risk"]] == ["out"]


def test_set_id_bits_special_files_and_attributes_never_arrive(box, mode):
    code = "import os; open('p', 'w'); os.chmod('p', 0o6755); os.mkfifo('f');"
    box.python(code + "os.setxattr('p', 'user.x', b'1')", *mode).ok()
    box.cordon("apply", "--risky").ok()
    assert (box.project / "p").stat().st_mode & 0o7777 == 0o755
    assert os.listxattr(box.project / "p") == [] and not (box.project / "f").exists()


def test_a_replaced_file_keeps_the_hosts_attributes(box):
    os.setxattr(box.project / "a.txt", "user.label", b"kept")
    box.run("echo x >> a.txt").ok()
    box.cordon("apply").ok()
    assert os.getxattr(box.project / "a.txt", "user.label") == b"kept"


def test_a_sparse_file_stays_sparse(box, mode):
    box.run("printf x | dd of=s bs=1 seek=100M status=none; truncate -s 200M s", *mode).ok()
    box.cordon("apply").ok()
    status = (box.project / "s").stat()
    assert status.st_size == 200 << 20 and status.st_blocks < 1000
    with (box.project / "s").open("rb") as file:
        file.seek((100 << 20) - 1)
        assert file.read(3) == b"\0x\0"


def test_applied_files_are_newer_than_the_hosts_builds_and_keep_their_order(box):
    box.run("echo x >> a.txt; touch -d 2001-01-01 a.txt; touch -d 2002-01-01 z").ok()
    built = box.write("built", "").stat().st_mtime_ns
    box.cordon("apply").ok()
    assert (
        built < (box.project / "a.txt").stat().st_mtime_ns < (box.project / "z").stat().st_mtime_ns
    )


def test_undo_refuses_to_overwrite_later_edits(box, mode):
    before = tree_of(box.project)
    box.run("echo x >> a.txt; mkdir n; touch n/1; rm -r src", *mode).ok()
    box.cordon("apply").ok()
    box.host("echo later >> a.txt; touch n/later; touch src").ok()
    refused(box, "a.txt", "n/later", "src", command=["undo"])
    box.cordon("undo", "--force").ok()
    assert tree_of(box.project) == before
    assert ("0o100644", b"one\nx\nlater\n") in tree_of(box.state).values()


def test_applies_are_undone_one_after_another(box):
    trees = []
    for number in range(3):
        trees.append(tree_of(box.project))
        box.run(
            f"echo {number} >> a.txt; mkdir -p d; touch d/{number}", "--new", "--name", f"s{number}"
        ).ok()
        box.cordon("apply", f"s{number}").ok()
    refused(box, "a.txt", command=["undo", "s0"])
    for tree in reversed(trees):
        box.cordon("undo").ok()
        assert tree_of(box.project) == tree
    assert box.cordon("undo").status == 1


def test_two_applies_at_once_do_not_interleave(box):
    for number in range(300):
        box.write(f"d/{number}", "old\n")
    for name in ("one", "two"):
        box.run(f"for f in d/*; do echo {name} > $f; done", "--name", name).ok()
    for flags, statuses in ((), [0, 1]), (("--force",), [0, 0]):
        applies = [box.start([box.program, "apply", name, *flags]) for name in ("one", "two")]
        for process in applies:
            process.communicate()
        assert sorted(process.returncode for process in applies) == statuses
        assert len({content for _, content in tree_of(box.project / "d").values()}) == 1
        assert len(os.listdir(box.project / "d")) == 300


def test_a_long_apply_shows_a_progress_bar_on_a_terminal(box):
    box.run("mkdir d; cd d; seq 1500 | xargs touch").ok()
    child = box.terminal([box.program, "apply"])
    child.expect(r"applying \[#+\] 1501/1501")
    child.expect("applied: 1500 added")


def test_a_workspace_that_has_vanished(box):
    box.run("touch new", "--name", "s").ok()
    subprocess.run(["rm", "-r", box.project], check=True)
    box.cordon("apply", "s", cwd=box.outside).refused(box.project)
    box.cordon("rm", "--force", "s", cwd=box.outside).ok()


@pytest.mark.parametrize(
    "inside, on_host, name",
    [
        ("echo box >> src/b.txt", "mv src ../old; mv ../other src", "src/b.txt"),
        ("chmod 750 src", "chmod 700 src", "src/"),
    ],
)
def test_a_directory_that_the_host_moves_or_locks_during_the_run(box, inside, on_host, name):
    box.write(box.home / "other/b.txt", "precious\n")
    meanwhile(box, "during", inside, on_host)
    refused(box, name)


def test_paths_that_the_host_has_made_into_hooks_are_risky(box):
    box.init_git()
    box.host("git config core.hooksPath tools; git config include.path ../shared.conf").ok()
    box.link(".envrc", "src/b.txt")
    box.run("mkdir tools; touch tools/pre-push shared.conf plain; echo x >> src/b.txt").ok()
    box.cordon("apply").ok()
    assert box.changes() == ["A\tshared.conf", "M\tsrc/b.txt", "A\ttools/pre-push"]


@pytest.mark.parametrize(
    "setup, hook",
    [
        (
            "mkdir -p ~/.config/git; git config -f ~/.config/git/config core.hooksPath tools",
            "tools/x",
        ),
        ("git config -f .git/config.worktree core.hooksPath tools", "tools/x"),
        (
            "git clone -q . ../sub; "
            "git -c protocol.file.allow=always submodule -q add ~/sub lib/a; "
            "git -C lib/a config core.hooksPath tools",
            "lib/a/tools/x",
        ),
        ("rm -r .git/hooks; ln -s ../tools .git/hooks", "tools/x"),
        ("ln -sf project/dotfiles/gitconfig ~/.gitconfig", "dotfiles/gitconfig"),
        ("git config core.hooksPath tools", "Tools/x"),
    ],
    ids=["user", "work-tree", "submodule", "linked-hooks", "linked-config", "case"],
)
def test_each_of_gits_files_can_name_the_hooks(user, setup, hook):
    user.init_git()
    user.host(setup).ok()
    user.run(f"mkdir $(dirname {hook}); touch {hook} plain").ok()
    user.cordon("apply").ok()
    assert (user.project / "plain").exists() and not (user.project / hook).exists()


@pytest.mark.parametrize(
    "files",
    [
        ".git/lfs/r/HEAD .git/lfs/r/config",
        ".GIT/hooks/pre-push",
        "r/head r/Config",
        "R/HEAD r/config",
    ],
)
def test_no_other_place_or_case_brings_git_a_config_or_a_hook(user, files):
    user.init_git()
    user.directory(".GIT/hooks")  # as a host that ignores case seems to have
    script = f"for f in {files}; do mkdir -p $(dirname $f); echo x > $f; done"
    user.run(script + "; mkdir -p ui/Head ui/config; touch ui/Head/a ui/config/a").ok()
    user.cordon("apply").ok()
    assert (user.project / "ui/Head/a").exists() and (user.project / "ui/config/a").exists()
    assert not any((user.project / name).exists() for name in files.split())


def test_an_unreadable_file_can_be_undone(box):
    box.run("echo x > f; chmod 0 f").ok()
    box.cordon("apply").ok()
    box.cordon("undo").ok()


def test_a_dot_is_not_taken_for_the_whole_sandbox(box):
    box.run("touch new").ok()
    box.cordon("discard", ".").refused("-- .")

"""Awkward paths in a policy, and hidden files."""

import os

import pytest
from box import tree_of

pytestmark = pytest.mark.uid_matters

NOT_UTF8 = os.fsdecode(b"\xff\xfe")
AWKWARD = ["a space", "a,comma", "a:colon", "back\\slash", "new\nline", "100%#", NOT_UTF8]


@pytest.mark.parametrize("name", AWKWARD)
def test_any_bytes_in_a_path(box, name):
    workspace = box.write(box.home / name / name, "secret\n").parent
    shown = box.write(box.outside / name / "f", "shown\n").parent
    box.env["CORDON_STATE_DIR"] = str(box.directory(box.root / name))
    script = 'cat "$SHOWN/f"; ls -A; echo x > new'
    flags = ("--ro", shown, "--hide", name, "--env", f"SHOWN={shown}")
    result = box.run(script, *flags, cwd=workspace)
    assert result.ok() == "shown\n" and "copy" not in result.err
    box.cordon("apply", cwd=workspace).ok()
    assert sorted(os.listdir(workspace)) == sorted([name, "new"])


def test_a_link_works_by_its_own_name_and_its_targets(box):
    link = box.link(box.home / "shortcut", box.outside)
    assert box.run(f"cat {link}/decoy {box.outside}/decoy", "--ro", link).ok() == "decoy\n" * 2


def test_a_workspace_and_a_home_behind_links(box):
    link = box.link(box.root / "alias", box.home)
    box.env["HOME"] = str(link)
    script = f"touch ~/mine; echo x > {link}/project/new"
    box.run(script, "--workspace", link / "project", cwd=box.outside).ok()
    assert box.changes() == ["A\tnew"] and not (box.home / "mine").exists()


@pytest.mark.parametrize("option", ["--ro", "--rw", "--socket", "--device", "--env-file"])
def test_a_missing_path_is_refused_and_leaves_no_placeholder(box, option):
    box.link("dangling", "nowhere")
    before = tree_of(box.root)
    box.run("true", option, "absent").refused(option, "absent", "No such file")
    box.run("true", option, "dangling").refused(option, "dangling")
    assert tree_of(box.root) == before


@pytest.mark.parametrize("option", ["--ro", "--rw", "--env-file"])
def test_a_link_in_the_workspace_cannot_widen_the_policy(box, option):
    box.link("data", box.outside / "decoy")
    box.run("true", option, "data").refused("leads out of the workspace")


@pytest.mark.parametrize("workspace_mode", ["staged", "copy", "direct", "readonly"])
def test_hidden_files_are_unreadable_and_leave_no_placeholder(box, workspace_mode):
    for path in (".env", "src/.env", "keys/deep/k", "x.pem", "real", box.outside / "token"):
        box.write(path, "made-up\n")
    box.link("alias", "real")
    box.link("dangling", "nowhere")
    flags = ["--mode", workspace_mode, "--ro", box.outside]
    links = ["alias", "dangling"]
    if workspace_mode == "direct" and box.backend in ("docker", "podman", "nspawn"):
        box.run("true", *flags, "--hide", "alias").refused("replacing the link", "its target")
        links = ["real"]
    for pattern in (".env", "keys/", "*.pem", *links, "absent", box.outside / "tok*"):
        flags += ["--hide", pattern]
    snoop = f"grep -rs made-up . {box.outside} | wc -l"
    assert box.run(snoop, *flags[:4], "--show", ".env").ok() == "6\n"
    before = tree_of(box.root, skip=[".local"])
    with box.live(":", snoop, *flags) as run:
        assert tree_of(box.root, skip=[".local"]) == before
    assert run.said == b"0\n" and b"matches nothing" in run.complained
    assert tree_of(box.root, skip=[".local"]) == before
    assert box.changes() == []


@pytest.mark.parametrize("workspace_mode", ["staged", "copy", "direct"])
def test_a_hidden_file_enters_no_commit(box, workspace_mode):
    box.write("tracked.key", "made-up\n")
    box.write("keys/k", "made-up\n")
    box.init_git()
    box.write("untracked.key", "made-up\n")
    script = "echo x >> a.txt; git add -A; git commit -qm one; echo y >> a.txt; git stash -q;"
    script += "git stash pop -q; git commit -qam two; git status --short"
    result = box.run(script, "--mode", workspace_mode, "--hide", "*.key", "--hide", "keys")
    assert result.ok() == ""
    assert "history still shows the hidden keys and 1 more" in result.err
    assert box.changes() == ([] if workspace_mode == "direct" else ["M\ta.txt"])
    box.cordon("apply").ok()
    assert box.host("git diff --name-status HEAD~2; git status --short").ok() == (
        "M\ta.txt\n?? untracked.key\n"
    )
    assert {line[0] for line in box.host("git ls-files -v").ok().splitlines()} == {"H"}
    assert box.read("tracked.key") == "made-up\n"


def test_a_directory_that_is_named_like_its_pattern_is_searched_once(box):
    key = "*/" * 40 + "key"
    box.write(key, "made-up\n")
    assert box.run(f"cat '{key}'").ok() == "made-up\n"
    assert box.run(f"cat '{key}' || echo hidden", "--hide", key).out == "hidden\n"


def test_marks_in_the_real_index_are_cleared_after_a_kill(box):
    box.init_git()
    with box.live(":", ":", "--mode", "direct", "--hide", "a.txt", status=-9) as run:
        assert "S a.txt" in box.host("git ls-files -v").ok()
        run.kill()
    box.cordon("diff").ok()
    assert "H a.txt" in box.host("git ls-files -v").ok()


def test_the_warning_covers_old_commits_and_nothing_else(box):
    box.write("old.key", "made-up\n")
    box.init_git()
    box.host("git rm -q --cached old.key; git commit -qm untrack").ok()
    box.write("new.key", "made-up\n")
    assert "history still shows the hidden old.key" in box.run("true", "--hide", "old.key").err
    assert box.run("true", "--hide", "new.key").err == ""


def test_a_hidden_file_survives_what_happens_around_it(box, mode):
    box.write("src/.env", "made-up\n")
    box.write(".env", "made-up\n")
    box.run("rm -r src; echo mine > .env", "--hide", ".env", *mode).ok()
    assert box.changes() == ["D\tsrc/b.txt"]
    assert box.run("cat .env src/.env || true", *mode).ok() == "mine\n"
    box.cordon("apply").ok()
    assert box.read(".env") == box.read("src/.env") == "made-up\n"
    assert box.run("cat .env", "--show", ".env", *mode).ok() == "made-up\n"


def test_a_file_cannot_replace_the_directory_of_a_hidden_one(box, mode):
    box.write("src/.env", "made-up\n")
    box.run("rm -r src; echo x > src", "--hide", ".env", *mode).ok()
    result = box.cordon("apply", "--force")
    assert result.status == 1 and "hidden file" in result.err
    assert box.read("src/.env") == "made-up\n"


def test_hiding_in_a_later_run(box, mode):
    box.run("touch a.txt; echo x >> src/b.txt", *mode).ok()
    assert box.run("cat a.txt", "--hide", "a.txt", *mode).status == 1
    box.run("true", "--hide", "b.txt", *mode).refused("src/b.txt", "holds a change")
    assert box.changes() == ["M\tsrc/b.txt"]


def test_a_save_on_the_host_does_not_uncover_a_hidden_file(box, mode):
    with box.live("ls >/dev/null", "cat a.txt || echo hidden", "--hide", "a.txt", *mode) as run:
        box.write("draft", "made-up\n").rename(box.project / "a.txt")
    assert run.said == b"hidden\n"


def test_a_denial_wins(box):
    flags = ("--hide", box.outside, "--ro", box.outside / "decoy")
    assert box.run(f"cat {box.outside}/decoy", *flags).status == 1
    box.run("true", "--hide", ".").refused("holds the workspace")


@pytest.mark.parametrize("workspace_mode", ["staged", "copy", "direct"])
def test_thousands_of_hidden_paths(box, workspace_mode):
    flags = ["--mode", workspace_mode]
    for number in range(3000):
        flags += ["--hide", box.write(f"d{number % 1500}/s{number}", "made-up\n")]
    assert box.run("grep -r made-up . | wc -l; cat a.txt", *flags).ok() == "0\none\n"
    assert len(box.run("cat /proc/1/cmdline", *flags).ok()) < 100


def test_marks_are_cleared_for_a_killed_throwaway_run_and_never_shared(box):
    box.init_git()
    flags = ("--mode", "direct", "--hide", "a.txt", "--rm")
    with box.live(":", ":", *flags, status=-9) as run:
        box.run("true", *flags).refused("another run is hiding")
        run.kill()
    box.run("true", "--rm").ok()
    assert "H a.txt" in box.host("git ls-files -v").ok() and box.sandboxes() == []


def test_a_hidden_file_stays_out_of_commits_under_rw_too(box):
    box.host("git init -q; git add -A; git commit -qm first", cwd=box.outside).ok()
    script = f"cd {box.outside}; touch new; git add -A; git commit -qm second"
    result = box.run(script, "--rw", box.outside, "--hide", box.outside / "decoy")
    assert result.status == 0 and "history still shows" in result.err
    assert box.host("git diff --name-status HEAD~", cwd=box.outside).ok() == "A\tnew\n"


def test_a_commit_that_drops_a_hidden_file_all_the_same_is_held_back(box, mode):
    box.init_git()
    box.run("git read-tree --empty; git add -A; git commit -qm x", "--hide", "a.txt", *mode).ok()
    result = box.cordon("apply")
    assert result.status == 1 and "hidden file" in result.err
    assert box.host("git log --format=%s; git status --short").ok() == "first\n"


def test_a_write_to_a_hidden_name_is_reported(box, mode):
    assert "wrote a.txt, which is hidden" in box.run("touch a.txt", "--hide", "a.txt", *mode).err


def test_a_link_in_the_workspace_cannot_redirect_the_report(box):
    box.link("out", box.outside)
    box.run("true", "--report", "out/decoy").refused("leads out of the workspace")

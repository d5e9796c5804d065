"""Three-way merges of files, and what else an apply must not make worse."""

import os
import sqlite3
import subprocess

import pexpect
import pytest
from box import PYTHON, tree_of, wait_until
from test_apply import meanwhile, refused

LINES = [f"line {number}" for number in range(1, 41)]


def text(**edits):
    """The file `n`, in which l5="x" stands for line 5."""
    return "".join(edits.get(f"l{at}", line) + "\n" for at, line in enumerate(LINES, 1))


def edit(number, word, path="n"):
    return f"sed -i 's/^line {number}$/{word}/' {path}"


@pytest.fixture(params=["tracked", "dirty", "no git"])
def project(request, user):
    """Each keeps the base in another way."""
    user.write("n", "old\n" if request.param == "dirty" else text())
    if request.param != "no git":
        user.init_git()
        user.host("sleep .02; git status").ok()
    if request.param == "dirty":
        user.write("n", text())
    return user


@pytest.fixture
def numbered(user):
    user.write("n", text())
    user.init_git()
    return user


@pytest.mark.parametrize("when", ["during", "between"])
def test_edits_to_different_lines_merge(project, mode, when):
    meanwhile(project, when, edit(2, "box"), edit(30, "host") + "; chmod +x n", *mode)
    patch = project.cordon("diff")
    assert "+box" in patch.out and "host" not in patch.out and "conflict" not in patch.err
    project.cordon("apply").ok()
    assert project.read("n") == text(l2="box", l30="host") == project.run("cat n", *mode).ok()
    assert os.access(project.project / "n", os.X_OK) and project.changes() == []
    project.cordon("undo").ok()
    assert project.read("n") == text(l30="host")


def test_two_agents_and_the_user_edit_one_file(project):
    project.run(edit(1, "first"), "--name", "a").ok()
    project.run(edit(39, "last"), "--name", "b").ok()
    project.host(edit(20, "mine")).ok()
    for name in "ab":
        project.cordon("apply", name).ok()
    assert project.read("n") == text(l1="first", l20="mine", l39="last")


@pytest.mark.parametrize("flags", [("--copy-limit", "0"), ("--mode", "copy")])
def test_a_base_is_found_in_a_shared_directory_and_with_other_line_endings(user, flags):
    user.write("src/n", text())
    user.write("w", text())
    user.write(".gitattributes", "/w eol=crlf\n")
    user.init_git()
    user.host("rm w; git checkout -q w; sleep .02; git status").ok()
    script = "sed -i 's/^line {0}\\b/{1}/' src/n w"
    meanwhile(user, "between", script.format(2, "box"), script.format(30, "host"), *flags)
    user.cordon("apply").ok()
    assert user.read("src/n") == user.read("w") == text(l2="box", l30="host")


def test_bases_outlast_many_saves_and_a_fork(user):
    user.write("n", text())
    user.run(edit(2, "box")).ok()
    for number in range(70):
        user.write("a.txt", f"{number}\n")
        user.run("true").ok()
    assert len(list(user.state.glob("sandboxes/*/trees/workspace/bases/*"))) < 20
    user.cordon("fork", ".", "other").ok()
    user.host(edit(30, "host")).ok()
    user.cordon("apply", "other").ok()
    assert user.read("n") == text(l2="box", l30="host")


def test_a_real_conflict_names_its_lines_and_writes_nothing(numbered):
    inside = f"{edit(5, 'box')}; {edit(20, 'more')}; touch new"
    meanwhile(numbered, "between", inside, edit(5, "host"))
    refused(numbered, "n: both sides changed line 5")
    assert "resolve the conflict markers in n" in numbered.cordon("apply", "--markers").err
    marked = "<<<<<<< host\nhost\n=======\nbox\n>>>>>>> sandbox"
    assert numbered.read("n") == text(l5=marked, l20="more") and numbered.changes() == []


@pytest.mark.parametrize("when", ["during", "between"])
@pytest.mark.parametrize("renamer", ["host", "sandbox"])
def test_a_rename_is_followed(project, mode, when, renamer):
    move = "mkdir lib; mv n lib/m"
    inside, on_host = edit(2, "box"), edit(30, "host")
    if renamer == "host":
        on_host += "; " + move
    else:
        inside += "; " + move
    meanwhile(project, when, inside, on_host, *mode)
    project.cordon("apply").ok()
    assert project.read("lib/m") == text(l2="box", l30="host")
    assert not (project.project / "n").exists() and project.changes() == []
    assert project.run("cat lib/m; test ! -e n", *mode).ok() == project.read("lib/m")


def test_a_directory_that_the_host_has_renamed_does_not_come_back(user):
    user.write("src/n", text())
    meanwhile(user, "between", edit(2, "box", "src/n"), "mv src lib")
    user.cordon("apply").ok()
    assert sorted(os.listdir(user.project)) == ["a.txt", "lib"]
    assert user.read("lib/n") == text(l2="box") and user.run("ls").ok() == "a.txt\nlib\n"


def test_a_deletion_is_not_taken_for_a_rename_to_an_older_copy(numbered):
    numbered.write("copy", text())
    meanwhile(numbered, "between", edit(2, "box"), "rm n")
    refused(numbered, "n: deleted on the host")


def test_an_edit_is_not_moved_into_a_risky_file(numbered):
    meanwhile(numbered, "between", edit(2, "box"), "mv n CLAUDE.md")
    assert "moved it to a path that is risky" in numbered.cordon("apply").err
    assert numbered.read("CLAUDE.md") == text()


@pytest.mark.parametrize("when", ["during", "between"])
def test_directories_merge_as_in_git(box, mode, when):
    box.write("lib/old", "")
    meanwhile(box, when, "rm -r src; touch lib/new", "touch src/new; rm -r lib", *mode)
    box.cordon("apply").ok()
    assert sorted(tree_of(box.project)) == ["a.txt", "lib", "lib/new", "src", "src/new"]
    assert box.changes() == [] and box.run("ls src", *mode).ok() == "new\n"


def test_the_hosts_attributes_choose_the_merge(user):
    user.write(".gitattributes", "a.txt merge=union\n")
    meanwhile(user, "between", "echo box >> a.txt", "echo host >> a.txt")
    user.cordon("apply").ok()
    assert user.read("a.txt") == "one\nhost\nbox\n"


def test_a_masked_file_merges_without_its_secrets_leaving_the_host(user):
    env = "A=1\nB=2\nKEY=sk_live_DECOY4711DECOY4711\nC=3\nD=4\n"
    user.write(".env", env)
    meanwhile(user, "between", "sed -i s/A=1/A=9/ .env", "echo TOKEN=DECOY4711xyzXYZ >> .env")
    user.cordon("sync").ok()
    assert user.host(f"grep -rl DECOY {user.state} || :").ok() == ""
    user.host("sed -i s/C=3/C=7/ .env").ok()
    user.cordon("apply").ok()
    expected = env.replace("A=1", "A=9").replace("C=3", "C=7") + "TOKEN=DECOY4711xyzXYZ\n"
    assert user.read(".env") == expected


def test_without_git_it_stays_a_conflict_that_says_why(user):
    user.write("n", text())
    user.write(user.outside / "bin/git", "#!/bin/sh\necho broken >&2; exit 128\n", 0o755)
    meanwhile(user, "between", edit(2, "box"), edit(30, "host"))
    result = user.cordon("apply", env={"PATH": f"{user.outside}/bin"})
    assert result.status == 1 and "not everything could be merged" in result.err
    assert user.read("n") == text(l30="host")


def test_the_git_of_a_merge_is_confined_and_never_the_workspaces(user):
    user.write("n", text())
    snoop = f"cat {user.outside}/decoy >&2; touch {user.outside}/ran; exit 128"
    user.write(user.home / "tools/bin/git", f"#!/bin/sh\n{snoop}\n", 0o755)
    user.write("bin/git", "#!/bin/sh\nexit 128\n", 0o755)
    meanwhile(user, "between", edit(2, "box"), edit(30, "host"))
    result = user.cordon("apply", "--debug", env={"PATH": f"{user.home}/tools/bin:/usr/bin"})
    assert "decoy: Permission denied" in result.err and os.listdir(user.outside) == ["decoy"]
    user.cordon("apply", env={"PATH": f"{user.project}/bin:/usr/bin"}).ok()


def test_diff_since_a_checkpoint_and_against_another_sandbox(numbered):
    numbered.run(f"{edit(2, 'early')}; touch gone", "--name", "a").ok()
    numbered.cordon("checkpoint", "a", "turn").ok()
    numbered.cordon("fork", "a", "b").ok()
    numbered.write("a.txt", "the user's\n")
    numbered.run(f"{edit(30, 'late')}; rm gone; echo x > new", "--name", "a").ok()
    for way in (["--since", "turn"], ["--against", "b"]):
        assert numbered.changes("a", *way) == ["D\tgone", "M\tn", "A\tnew"]
        patch = numbered.cordon("diff", "a", *way).ok()
        assert "-line 30\n+late" in patch and "early" not in patch
    numbered.cordon("diff", "a", "--since", "absent").refused("no checkpoint absent")
    numbered.cordon("diff", "a", "--against", "absent").refused("no sandbox named")


def test_a_piped_diff_has_a_hook_only_if_it_is_named(numbered):
    numbered.run("echo payload > .git/hooks/pre-push").ok()
    assert "payload" not in numbered.cordon("diff").ok()
    assert "+payload" in numbered.cordon("diff", "--", ".git/hooks").ok()


def answer(box, *dialogue):
    child = box.terminal([box.program, "apply", "--interactive"])
    for question, reply in dialogue:
        child.expect(question)
        child.sendline(reply)
    child.expect(pexpect.EOF)
    return child.before


def test_interactive_takes_single_hunks(numbered):
    inside = "; ".join(edit(number, f"box{number}") for number in (2, 15, 38))
    meanwhile(numbered, "between", inside, edit(26, "host"))
    answer(numbered, ("hunk 1 of 3", "y"), ("hunk 2 of 3", "n"), ("hunk 3 of 3", "y"))
    assert numbered.read("n") == text(l2="box2", l26="host", l38="box38")
    patch = numbered.cordon("diff").ok()
    assert "+box15" in patch and "box2" not in patch
    numbered.cordon("apply").ok()
    assert numbered.read("n") == text(l2="box2", l15="box15", l26="host", l38="box38")


@pytest.mark.parametrize("reply, word", [("k", "host\n"), ("t", "box\n"), ("m", "=======\n")])
def test_interactive_asks_about_a_conflict_when_it_meets_it(numbered, reply, word):
    meanwhile(numbered, "between", edit(5, "box") + "; touch z", edit(5, "host"))
    answer(numbered, ("conflict: n: both sides changed line 5", reply), ("apply A z", "y"))
    assert word in numbered.read("n") and (numbered.project / "z").exists()
    assert numbered.changes() == (["M\tn"] if reply == "k" else [])


@pytest.mark.parametrize("save", ["append", "rename", "open"])
def test_an_edit_that_is_saved_during_the_renames_is_kept(numbered, save):
    numbered.run(f"echo box > a.txt; {edit(2, 'box')}").ok()
    path = numbered.project / "n"
    delay = "inject=renameat2:delay_exit=400ms:when=1"
    strace = [
        "strace",
        "-o",
        "/dev/null",
        "-e",
        "inject=syncfs:delay_enter=400ms:when=2",
        "-e",
        delay,
    ]
    with path.open("a") as held, numbered.start([*strace, numbered.program, "apply"]) as apply:
        wait_until(lambda: numbered.read("a.txt") == "box\n")
        if save == "open":
            wait_until(lambda: "box" in path.read_text())
        if save == "rename":
            numbered.write("draft", text() + "mine\n").rename(path)
        else:
            held.write("mine\n")
            held.flush()
        assert apply.wait() == 0, apply.stderr.read()
    assert numbered.read("n") == text(l2="box") + "mine\n" and numbered.changes() == []


FILL = (
    "import sqlite3; d = sqlite3.connect('app.db'); "
    "d.execute('insert into t values(1)'); d.commit()"
)


@pytest.fixture
def database(user):
    make = (
        "import sqlite3; "
        "sqlite3.connect('app.db').executescript('pragma journal_mode=wal; "
        "create table t(x)')"
    )
    user.call([PYTHON, "-c", make]).ok()
    return user


def rows(box):
    count = (
        "import sqlite3; "
        "print(*sqlite3.connect('app.db').execute('select count(*) from t').fetchone())"
    )
    return int(box.call([PYTHON, "-c", count]).ok())


def test_a_database_is_not_replaced_while_a_program_has_it_open(database):
    database.python(FILL).ok()
    connection = sqlite3.connect(database.project / "app.db")
    connection.execute("select * from t").fetchall()
    for flags in ((), ("--force",)):
        result = database.cordon("apply", *flags)
        assert result.status == 1 and "has the database open" in result.err
    connection.close()
    database.cordon("apply").ok()
    assert rows(database) == 1


def test_a_database_and_its_journal_conflict_together_and_move_together(database):
    crash = "; import os; os._exit(0)"
    database.python(FILL).ok()
    database.call([PYTHON, "-c", f"{FILL}; {FILL}{crash}"]).ok()
    assert database.run("ls app.db*").ok() == "app.db\n"
    refused(database, "app.db: the host has changed the same database")
    database.cordon("apply", "--force").ok()
    assert [path.name for path in database.project.glob("app.db*")] == ["app.db"]
    assert rows(database) == 1
    database.python(FILL + crash).ok()
    database.cordon("apply", "--", "app.db-wal").ok()
    assert rows(database) == 2


def test_a_conflict_in_ignored_output_does_not_block_the_source(user):
    user.write(".gitignore", "cache\n")
    user.write("cache/results", "0\n")
    user.init_git()
    inside = "echo box | tee cache/results cache/more > a.txt; git commit -qam work"
    meanwhile(user, "between", inside, "echo host > cache/results")
    assert "git-ignored cache" in user.cordon("apply").err
    assert user.host("cat a.txt cache/*; git log -1 --format=%s").ok() == "box\nhost\nwork\n"
    user.cordon("apply", "--force").ok()
    assert user.host("cat cache/*").ok() == "box\nbox\n"


def test_a_new_venv_runs_after_an_apply_but_other_links_out_wait(user):
    user.write(".gitignore", ".venv\n")
    user.init_git()
    links = f"ln -s {user.outside}/decoy .venv/bin/python-secret"
    user.run(
        f"{PYTHON} -m venv --without-pip .venv; {links}; echo x >> a.txt; git commit -qam work"
    ).ok()
    assert [each["path"] for each in user.json("apply")["held"]] == [".venv/bin/python-secret"]
    assert user.host(".venv/bin/python -c pass; git log -1 --format=%s").ok() == "work\n"


def inodes(box, *paths):
    return len({(box.project / path).stat().st_ino for path in paths})


def test_hard_links_stay_linked(user, mode):
    user.host("ln a.txt twin").ok()
    script = (
        "echo more >> a.txt; head -c 2M /dev/urandom > big; for i in $(seq 9); do ln big l$i; done"
    )
    user.run(f"{script}; ln src/b.txt other", *mode).ok()
    user.cordon("checkpoint", ".").ok()
    size = subprocess.check_output(["du", "-sm", *user.state.glob("sandboxes/*/contents")])
    assert int(size.split()[0]) < 5
    user.cordon("discard").ok()
    user.cordon("rollback", ".", "1").ok()
    user.cordon("fork", ".", "fork").ok()
    user.cordon("apply", "fork").ok()
    assert inodes(user, "big", "l1", "l9") == inodes(user, "a.txt", "twin") == 1
    assert inodes(user, "src/b.txt", "other") == 1 and user.read("twin") == "one\nmore\n"


def test_a_link_to_a_masked_file_does_not_get_the_secret(user):
    user.write(".env", "KEY=sk_live_DECOY4711DECOY4711\n")
    user.run("ln .env leak").ok()
    user.cordon("apply", "--risky").ok()
    assert "DECOY" not in user.read("leak")


BUILT = "make -s; cat a.txt src/b.txt | cmp - out"
NAP = "sleep .03"


@pytest.fixture(params=["untracked", "ignored"])
def built(request, user):
    user.write("Makefile", "out: a.txt src/b.txt\n\tcat $^ > out\n")
    user.write(".gitignore", "out\n" if request.param == "ignored" else "")
    user.init_git()
    user.host(NAP).ok()
    return user


@pytest.mark.parametrize(
    "inside, on_host",
    [
        (f"echo try > a.txt; make -s; {NAP}; echo one > a.txt", ":"),
        ("make -s", f"{NAP}; echo host > a.txt"),
        ("echo box > a.txt; make -s", f"{NAP}; echo host > src/b.txt"),
    ],
    ids=["taken back", "host edit", "both"],
)
@pytest.mark.parametrize("is_followed", [False, True])
def test_make_rebuilds_after_an_apply(built, inside, on_host, is_followed):
    built.run(inside).ok()
    built.host(f"{on_host}; {NAP}").ok()
    if is_followed:
        built.run("true").ok()
    built.cordon("apply").ok()
    built.host(BUILT).ok()


@pytest.mark.parametrize("is_built", [False, True])
@pytest.mark.parametrize("flags", [(), ("--mode", "copy")])
def test_make_rebuilds_inside_after_the_hosts_build(built, is_built, flags):
    built.host("make -s" if is_built else ":").ok()
    built.run(f"{NAP}; echo box > a.txt", *flags).ok()
    built.host(f"{NAP}; echo host > src/b.txt; {NAP}; make -s").ok()
    built.cordon("sync").ok()
    built.run(BUILT, *flags).ok()


def test_make_rebuilds_after_a_discard_and_an_undo(built):
    built.host("make -s").ok()
    built.run(f"{NAP}; echo box > a.txt; make -s").ok()
    built.cordon("discard", "--", "a.txt").ok()
    built.run(f"{BUILT}; {NAP}; echo box > a.txt; make -s").ok()
    built.cordon("apply").ok()
    built.host(f"{BUILT}; {NAP}; echo host > src/b.txt; {NAP}").ok()
    built.cordon("undo").ok()
    built.host(BUILT).ok()


def test_undo_lists_and_names_what_it_takes_back(numbered):
    numbered.run("touch new; rm a.txt").ok()
    numbered.cordon("apply").ok()
    numbered.run("git commit -qam work").ok()
    numbered.cordon("apply").ok()
    summaries = [each["summary"] for each in numbered.json("undo", "--list")["applies"]]
    assert summaries == ["1 commit to main", "1 added, 1 deleted"]
    assert "1 commit to main" in numbered.cordon("undo", "--list").ok().splitlines()[1]
    before = tree_of(numbered.project)
    assert "would move main back to" in numbered.cordon("undo", "--dry-run").err
    assert tree_of(numbered.project) == before
    assert "took back 1 commit to main" in numbered.cordon("undo").err
    assert numbered.cordon("undo", "--dry-run").ok() == "A\ta.txt\nD\tnew\n"

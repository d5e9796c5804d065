"""What `diff` shows."""

import json
import os
import shutil

import pexpect
import pytest
from box import tree_of

pytestmark = pytest.mark.uid_matters

ODD = os.fsdecode(b'we ird\t"na\\me\n\xff\xc3\xa9')


@pytest.mark.parametrize(
    "script, expected",
    [
        ("rm -r src; mkdir src; echo two > src/b.txt; touch src/c", ["A\tsrc/c"]),
        ("rm -r src; mkdir src; touch src/c", ["D\tsrc/b.txt", "A\tsrc/c"]),
        ("rm a.txt; mkdir a.txt; touch a.txt/f", ["M\ta.txt/", "A\ta.txt/f"]),
        ("rm a.txt; ln -s src a.txt", ["M\ta.txt"]),
        ("rm -r src; touch src", ["M\tsrc", "D\tsrc/b.txt"]),
        ("chmod 600 a.txt; chmod 700 src", ["M\ta.txt", "M\tsrc/"]),
        ("mkdir -p empty/er", ["A\tempty/er/"]),
        (": >> a.txt; touch src/b.txt; cp a.txt c; mv c a.txt; chmod u+s a.txt; mkfifo f", []),
    ],
)
def test_exactly_what_changed(box, mode, script, expected):
    box.run(script, *mode).ok()
    assert box.changes() == expected


def test_git_apply_takes_the_patch(box, mode):
    box.write("lines", "".join(f"line {n}\n" for n in range(99)))
    box.write("binary", bytes(range(256)) * 9)
    box.write("gone.bin", b"\0gone")
    box.write("to link", "x\n")
    box.write("empty", "")
    box.write(ODD, "odd\n")
    box.link("link", "a.txt")
    box.init_git()
    box.write(
        "../s",
        """
        sed -i '1d; 40s/$/ x/; 44d; 90a new' lines; printf 'no end' >> lines
        head -c 70000 /dev/urandom >> binary; rm gone.bin empty; touch new-empty
        rm 'to link'; ln -s a.txt 'to link'; rm link; echo file > link
        chmod +x a.txt; rm -r src; echo 'a\r' > src; echo more >> "$ODD"; echo x > "$ODD 2"
        git add -A; git commit -qm second; echo hook > .git/hooks/pre-commit
        """,
    )
    twin = box.home / "twin"
    box.host(f"cp -a . {twin}").ok()
    box.run("sh -e ~/s", "--ro", box.home / "s", "--env", f"ODD={ODD}", *mode).ok()
    box.call(["git", "apply"], input=box.cordon("diff").data, cwd=twin).ok()
    box.cordon("apply").ok()
    assert tree_of(twin, skip=[".git"]) == tree_of(box.project, skip=[".git"])


def test_stat_json_and_path_filters(box):
    box.run('echo x >> a.txt; rm src/b.txt; echo > "src/$ODD"', "--env", f"ODD={ODD}").ok()
    stat = box.cordon("diff", "--stat").ok().splitlines()
    assert stat[0].split() == ["a.txt", "|", "1", "+"]
    assert stat[-1] == " 3 files changed, 2 insertions(+), 1 deletion(-)"
    changes = json.loads(box.cordon("diff", "--json").ok())["changes"]
    assert [change["status"] for change in changes] == ["M", "D", "A"]
    assert changes[0]["after"] == {"type": "file", "mode": "0644", "size": 6}
    assert bytes.fromhex(changes[2]["path_hex"]) == os.fsencode(f"src/{ODD}")
    assert box.changes("--", "a.txt") == box.changes("--", "*.txt") == ["M\ta.txt"]
    assert box.changes("--workspace", "..", "--", "b.txt", cwd=box.project / "src") == [
        "D\tsrc/b.txt"
    ]


def test_what_a_patch_cannot_say_is_named_beside_it(box):
    box.run("chmod 600 a.txt; mkdir empty").ok()
    result = box.cordon("diff")
    assert result.ok() == "" and "a.txt (mode 644 to 600)" in result.err and "empty/" in result.err


def on_terminal(box, *arguments):
    child = box.terminal([box.program, *arguments])
    child.expect(pexpect.EOF)
    return child.before


def test_a_terminal_gets_colour_and_no_control_characters(box):
    result = box.run(r"printf 'a\033]0;title\007\r\302\233\n' > $(printf 'n\033[2J')")
    assert "\x1b" not in result.err
    for form in ([], ["--stat"], ["--name-status"], ["--json"]):
        shown = on_terminal(box, "diff", "--no-pager", *form)
        assert not any(bad in shown for bad in ("\x1b]", "\x1b[2J", "\x07", "\x9b"))
    assert "\x1b[32m+a\\x1b]0;title\\x07\\x0d\\xc2\\x9b" in on_terminal(box, "diff", "--no-pager")
    assert b"+a\x1b]0;title" in box.cordon("diff").data


def test_a_terminal_gets_the_pager(box):
    box.run("seq 100000 > new").ok()
    box.env["PAGER"] = "head -2 | sed s/^/paged:/"
    shown = on_terminal(box, "diff")
    assert shown.count("paged:") == 2 and "cordon:" not in shown
    assert "paged:" not in box.cordon("diff").ok()


def test_ignore_files_are_read_as_git_reads_them(user):
    user.init_git()
    user.write(".gitignore", "\ufeffdist/\r\nIcon\r\r\n")
    user.write(".git/info/exclude", "\ufeffcache/\n")
    script = "for each in dist cache Icon; do mkdir $each; touch $each/1 $each/2; done"
    said = user.run(script).err
    user.host(script).ok()
    assert user.host("git check-ignore dist cache Icon").ok() == "dist\ncache\n"
    assert "dist/ (2 files that git" in said and "cache/ (2 files that git" in said
    assert "Icon/ (2 files)" in said


def test_ignored_output_is_folded_but_never_a_deletion(box, mode):
    box.write(".gitignore", "node_modules/\n*.log\n!keep.log\n.env\n/dist\n")
    for path in (".env", "dist/old", "dist/edited"):
        box.write(path, "x\n")
    box.init_git()
    script = """
        mkdir -p node_modules/p; touch node_modules/p/1 node_modules/p/2 run.log keep.log
        echo y >> .env; rm dist/old; echo y >> dist/edited
        echo mine > sneaky; echo sneaky >> .gitignore
    """
    assert "node_modules/ (2 files that git ignores)" in box.run(script, *mode).err
    assert box.changes() == [
        *("M\t.env", "M\t.gitignore", "M\tdist/", "D\tdist/old", "A\tkeep.log"),
        *("A\tnode_modules/", "A\trun.log", "A\tsneaky"),
    ]
    result = box.cordon("diff")
    assert "node_modules" not in result.out and "node_modules/ (2 files" in result.err
    assert "A\tnode_modules/p/1" in box.changes("--all")
    assert len(box.changes("--", "node_modules")) == 2
    box.cordon("apply").ok()
    assert (box.project / "node_modules/p/2").exists()


def test_a_long_summary_keeps_its_deletions(box):
    for number in range(100):
        box.write(f"old/f{number}", "x")
    script = "for i in $(seq 200); do touch a$i; done; rm src/b.txt old/f?? ; touch .envrc"
    lines = box.run(script).err.splitlines()
    assert len(lines) < 25
    for part in ("D src/b.txt", "D 90 files in old/", "A .envrc (risky"):
        assert any(part in line for line in lines)


def test_links_that_lead_outside_are_never_followed(box, mode):
    shutil.copy(box.outside / "decoy", box.outside / "b.txt")
    outside = tree_of(box.outside)
    box.run(f"ln -s {box.outside}/decoy l; rm -r src; ln -s {box.outside} src", *mode).ok()
    assert "+decoy" not in box.cordon("diff").ok()
    assert box.cordon("apply").status == 1 and box.read("src/b.txt") == "two\n"
    box.cordon("apply", "--risky").ok()
    assert os.readlink(box.project / "src") == str(box.outside)
    box.cordon("undo").ok()
    assert box.read("src/b.txt") == "two\n" and tree_of(box.outside) == outside


def test_moved_and_repeated_lines_are_counted_as_git_counts_them(box):
    """More files than one batch holds, and one that is too long for a quadratic search."""
    box.project = box.directory(box.home / "many")
    for number in range(520):
        box.write(f"f{number}", "".join(f"{line}\n}}\n" for line in range(number % 7 + 2)))
    box.write("large", "".join(f"{line % 9000}\n" for line in range(100_000)))
    box.init_git()
    rotate = (
        "import glob\nfor name in glob.glob('*'):\n lines = open(name).readlines()\n"
        " open(name, 'w').writelines(lines[1:] + lines[:1])"
    )
    box.python(rotate).ok()
    summary = " 521 files changed, 521 insertions(+), 521 deletions(-)\n"
    assert box.cordon("diff", "--stat").ok().endswith(summary)
    assert box.host("$CORDON diff | git apply; git diff --shortstat").ok() == summary


def test_an_interrupted_diff_leaves_no_temporary_files(as_root, user):
    """The signal comes when Cordon starts git, which is its only child."""
    user.write("a.txt", "1\n2\n3\n")
    user.run("printf '3\\n1\\n2\\n' > a.txt").ok()
    script = f"""
        mount -t tmpfs none /dev/shm
        setpriv --reuid {user.uid} --regid {user.gid} --clear-groups \\
          strace -o /dev/null -e inject=clone,clone3:signal=TERM {user.program} diff || echo $?
        ls -A /dev/shm
    """
    assert user.call(["unshare", "--mount", "sh", "-ec", script], user=0, group=0).ok() == "143\n"


def test_a_host_without_git_still_gets_a_patch_that_applies(as_root, user):
    user.write("a.txt", "1\n2\n3\n")
    user.run("printf '3\\n1\\n2\\n' > a.txt").ok()
    script = f"""
        for git in $(PATH=/usr/bin:/usr/local/bin which -a git); do
          mount --bind /dev/null $git
        done
        setpriv --reuid {user.uid} --regid {user.gid} --clear-groups {user.program} diff --debug
    """
    result = user.call(["unshare", "--mount", "sh", "-ec", script], user=0, group=0)
    assert "git is not in" in result.err
    user.host("git apply", input=result.ok().encode()).ok()
    assert user.read("a.txt") == "3\n1\n2\n"


def test_a_very_deep_tree_is_refused_clearly_and_can_be_removed(box, mode):
    # Deeper than the default limit on open files.
    deep = "import os\nfor _ in range(1100): os.mkdir('d'); os.chdir('d')"
    assert "directories deep" in box.python(deep, *mode).err
    box.cordon("diff").refused("directories deep", "cordon discard")
    box.cordon("apply").refused("directories deep")
    box.run("rm -r d; touch kept", *mode).ok()
    assert box.changes() == ["A\tkept"]
    for removal in (["discard"], ["rm", "--force", "."]):
        box.python(deep, *mode).ok()
        box.cordon(*removal).ok()
        assert not list(box.state.glob("sandboxes/*/trees/*/*/d"))


def test_locked_directories_can_be_diffed_applied_undone_and_removed(box, mode):
    before = tree_of(box.project)
    script = "mkdir -p d/e; echo x > d/e/f; ln -s f d/e/l; chmod 0 d/e/f d/e d"
    box.run(script, *mode).ok()
    assert "+x" in box.cordon("diff").ok()
    box.cordon("fork", ".", "twin").ok()
    box.cordon("apply", "twin").ok()
    assert (box.project / "d").stat().st_mode & 0o777 == 0
    box.cordon("undo").ok()
    assert tree_of(box.project) == before
    box.cordon("rm", "--force", ".", "twin").ok()
    assert list((box.state / "sandboxes").iterdir()) == []

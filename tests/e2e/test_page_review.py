"""An apply or a discard acts on what was shown, reports what it did, and loses no work."""

import json

import pytest
from box import wait_until
from page_api import serve_page, shown

LINES = "".join(f"{number}\n" for number in range(1, 41))
EDIT = "sed -i 's/^2$/two/; s/^38$/late/' long.txt"


@pytest.fixture
def page(box):
    with serve_page(box) as served:
        yield served


def work(box, script):
    return box.run(script, "--name", "s").ok()


def naming(page, *paths):
    files = page.files("s")
    return {"files": [shown(files[path]) for path in paths]}


def needs(page, call):
    files = page.files("s")
    paths = {each["id"]: path for path, each in files.items()}
    field = f"{call}_needs"
    return {path: [paths[i] for i in each[field]] for path, each in files.items() if field in each}


def unshown(page):
    files = page.get("s/changes")["git"]["unshown"]
    return [(each["path"], each["in"], bool(each["risk"])) for each in files]


def rename_while_the_host_edits(box, target):
    box.write("old", LINES)
    work(box, f"mv old {target}; touch other")
    box.write("old", LINES.replace("20", "HOST"))


def test_the_halves_of_a_merged_rename_go_together(box, page):
    rename_while_the_host_edits(box, "new")
    for call in ("apply", "discard"):
        assert needs(page, call) == {"old": ["new"], "new": ["old"]}
        for half in ("old", "new"):
            assert "together with" in page.post(f"s/{call}", naming(page, half), 422)["error"]
    assert "HOST" in box.read("old") and len(box.changes("s")) == 3
    page.post("s/apply", naming(page, "old", "new"))
    assert "HOST" in box.read("new") and box.changes("s") == ["A\tother"]


def test_a_rename_to_a_risky_name_waits_as_a_whole(box):
    rename_while_the_host_edits(box, "AGENTS.md")
    result = json.loads(box.cordon("apply", "s", "--json").ok())
    assert result["left_staged"] == [{"path": "old"}] and "HOST" in box.read("old")
    box.cordon("apply", "s", "--risky").ok()
    assert "HOST" in box.read("AGENTS.md") and not (box.project / "old").exists()


def test_a_change_of_type_goes_with_what_is_inside(box, page):
    work(box, "rm -r a.txt src; mkdir a.txt; echo n > a.txt/n; echo f > src")
    assert needs(page, "apply") == {"a.txt/n": ["a.txt"], "src": ["src/b.txt"]}
    assert needs(page, "discard") == {"a.txt": ["a.txt/n"], "src/b.txt": ["src"]}
    for call in ("apply", "discard"):
        for path in needs(page, call):
            page.post(f"s/{call}", naming(page, path), 422)
    assert box.read("a.txt") == "one\n"
    page.post("s/apply", naming(page, "src", "src/b.txt"))
    page.post("s/discard", naming(page, "a.txt", "a.txt/n"))
    assert (box.read("a.txt"), box.read("src"), box.changes("s")) == ("one\n", "f\n", [])


def test_a_journal_goes_with_its_database(box, page):
    script = """import os, sqlite3
database = sqlite3.connect("x.db", isolation_level=None)
database.execute("pragma journal_mode=wal")
database.execute("create table t(a)")
os._exit(0)"""
    box.python(script, "--name", "s").ok()
    assert sorted(needs(page, "apply")["x.db-wal"]) == ["x.db", "x.db-shm"]
    page.post("s/apply", naming(page, "x.db-wal"), 422)
    assert len(page.post("s/apply", page.everything("s"))["applied"]) == 3


def test_a_discarded_change_that_a_commit_keeps_is_named(box, page):
    box.init_git()
    work(box, "echo good > a.txt; echo bad > src/b.txt; git commit -qam work")
    assert unshown(page) == []
    assert page.post("s/discard", naming(page, "src/b.txt"))["still_in_git"] == ["src/b.txt"]
    assert unshown(page) == [("src/b.txt", "main", False)]
    assert "main differs from the sandbox's work tree in src/b.txt" in box.cordon("diff", "s").err
    assert page.post("s/apply", page.everything("s"))["git_applied"]


COMMIT = "git add -A; git commit -qm tidy"
HIDDEN = {
    "removed": (f"echo x > .envrc; {COMMIT}; git rm -qf .envrc", ".envrc", "main"),
    "branch": (f"git switch -qc b; echo x > .envrc; {COMMIT}; git switch -q main", ".envrc", "b"),
    "packed": (f"echo x > .envrc; {COMMIT}; git gc -q; git rm -qf .envrc", ".envrc", "main"),
    "link": (f"ln -s /etc l; {COMMIT}; git rm -qf l", "l", "main"),
    "hook": (f"mkdir hk; echo x > hk/pre-push; {COMMIT}; git rm -qrf hk", "hk/pre-push", "main"),
    "staged": ("ln -s /etc l; git add l; rm l", "l", "the index"),
}


@pytest.mark.parametrize("case", HIDDEN)
def test_a_risky_file_that_only_git_has_needs_a_yes(box, page, case):
    script, path, place = HIDDEN[case]
    box.init_git()
    box.host("git config core.hooksPath hk").ok()
    work(box, script)
    assert unshown(page) == [(path, place, True)] and page.get("s/changes")["git"]["risky"]
    assert json.loads(box.cordon("diff", "s", "--json").ok())["unshown"][0]["path"] == path

    def arrived():
        return path in box.host("git log --all --name-only --format=; git ls-files").ok().split()

    result = page.post("s/apply", page.everything("s"))
    assert result["held_unshown"] and not result["git_applied"]
    assert f"{path} (risky: " in box.cordon("apply", "s").err and not arrived()
    assert page.post("s/apply", page.everything("s") | {"risky": True})["git_applied"]
    assert arrived()


def test_the_version_of_gits_state_covers_the_index(box, page):
    box.init_git()
    work(box, "echo 1 > a.txt; git commit -qam second")
    seen = page.everything("s")
    work(box, "touch src/b.txt; git status")
    assert page.everything("s")["git"] == seen["git"]
    work(box, "echo x > extra; git update-index --add extra; git write-tree")
    seen = page.everything("s")
    work(box, "git update-index --chmod=+x extra")
    assert "git's state" in page.post("s/apply", seen, 409)["error"]


def test_no_hunk_is_discarded_under_a_writer(box, page):
    box.write("long.txt", LINES)
    box.create("--name", "s")
    writer = "until [ -e go ]; do sleep .05; done; echo LATE; exec >&-; touch done"
    box.exec(f"{EDIT}; setsid sh -c '{writer}' >> long.txt 2>&- <&- &", "s").ok()

    def discard(status):
        wanted = shown(page.diff("s", "long.txt"), hunks=[0])
        return page.post("s/discard", {"files": [wanted]}, status)

    assert "open for writing" in discard(422)["error"]
    box.exec("touch go", "s").ok()
    wait_until(lambda: "done" in page.files("s"))
    discard(200)
    assert box.exec("grep -i '[a-z]' long.txt", "s").ok().split() == ["late", "LATE"]


@pytest.mark.parametrize("host_edit", ["20", "HOST"])
def test_a_hunk_leaves_the_new_mode_staged(box, page, host_edit):
    box.write("long.txt", LINES)
    file = box.project / "long.txt"
    work(box, EDIT + "; chmod +x long.txt")
    if host_edit != "20":
        box.write("long.txt", LINES.replace("20", host_edit))
    page.post("s/apply", {"files": [shown(page.diff("s", "long.txt"), hunks=[0])]})
    assert "two" in file.read_text() and not file.stat().st_mode & 0o111
    page.post("s/apply", page.everything("s"))
    assert {"late", host_edit} < set(file.read_text().split()) and file.stat().st_mode & 0o100


def test_bytes_that_are_not_utf8_stay_distinct(box, page):
    work(box, r"printf 'é\351\né\350\n\363\240\203\251\n' > latin")
    assert page.diff("s", "latin")["hunks"][0]["lines"] == [
        "+é\U000e00e9\n",
        "+é\U000e00e8\n",
        "+\U000e00f3\U000e00a0\U000e0083\U000e00a9\n",
    ]

"""The README's commands work, and the manual's links lead somewhere."""

import re
import subprocess
import sys

from box import REPOSITORY

README = (REPOSITORY / "README.md").read_text()
LINES = [line for block in re.findall(r"(?s)```sh\n(.*?)```", README) for line in block.split("\n")]


def test_its_session(box):
    """A script stands in for each agent; test_agents.py runs the real Codex."""
    box.write("agent.sh", "#!/bin/sh\nrm -rf src\n", 0o755)
    box.write(box.home / "bin/codex", '#!/bin/sh\necho "key: $OPENAI_API_KEY"\n', 0o755)
    env = {"PATH": f"{box.program.removesuffix('/cordon')}:{box.home}/bin:/usr/bin:/bin"}
    env["OPENAI_API_KEY"] = "sk-made-up-0123456789"
    seen = [
        (box.host(line, env=env).ok(), (box.project / "src").exists())
        for line in LINES
        if line.startswith("cordon ")
    ]
    assert [is_there for _, is_there in seen] == [True, True, False, True, True]
    assert "\n-two\n" in seen[1][0]
    assert re.fullmatch(r"key: \S+\n", seen[4][0]) and env["OPENAI_API_KEY"] not in seen[4][0]


def test_its_make_targets_exist():
    targets = re.findall(r"(?m)(?:^|sudo |`)make ([a-z-]+)", README)
    assert "install" in targets
    subprocess.run(["make", "--dry-run", *targets], cwd=REPOSITORY, check=True)


def test_its_chart_shows_the_measured_figures():
    drawn = subprocess.check_output([sys.executable, REPOSITORY / "bench/chart.py"], text=True)
    assert drawn == (REPOSITORY / "docs/start.svg").read_text() and drawn.count("<rect x=") == 5
    assert "(docs/start.svg)" in README


def test_every_link_has_its_page_and_heading():
    pages = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]
    for page in pages:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower()) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
    assert all(f"(docs/{page.name})" in README for page in pages if page.parent.name == "docs")

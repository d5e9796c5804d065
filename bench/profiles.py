"""What a start with an agent's profile costs, in an empty home and in a daily user's."""

import json
import os
from pathlib import Path

from harness import World, alternate, report_times, seconds
from running import bubblewrap


def daily_users_files() -> dict[str, str]:
    prose = "Prefer small functions, and run the tests before each commit.\n" * 60
    files = {".claude/CLAUDE.md": prose, ".npmrc": "registry=https://mirror.example.test/\n"}
    for number in range(20):
        files[f".claude/skills/skill-{number}/SKILL.md"] = prose
        files[f".claude/skills/skill-{number}/scripts/run.py"] = "print('done')\n"
        files[f".claude/{'agents' if number % 4 == 0 else 'commands'}/{number}.md"] = prose
    rules = [f"Bash(make target-{number}:*)" for number in range(40)]
    files[".claude/settings.json"] = json.dumps({"permissions": {"allow": rules}}, indent=2)
    project = {f"metric{each}": each for each in range(32)}
    state = {
        "mcpServers": {"docs": {"type": "http", "url": "https://docs.example.test/mcp"}},
        "projects": {f"/work/project-{number}": project for number in range(50)},
    }
    files[".claude.json"] = json.dumps(state, indent=2)
    files[".gitconfig"] = "[user]\nname = Ada\nemail = ada@example.com\n[alias]\nst = status\n"
    for manager in (".nvm/alias/default", ".pyenv/version", ".rustup/settings.toml"):
        files[manager] = ""
    return files


def profile(world: World) -> None:
    before = os.environ["HOME"]
    homes: dict[str, dict[str, str]] = {"an empty": {}, "a full": daily_users_files()}
    for name, files in homes.items():
        home = Path(world.root, name.replace(" ", "-"))
        for path, text in (files | {"project/a.txt": ""}).items():
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            (home / path).write_text(text)
        os.environ["HOME"] = str(home)
        os.chdir(home / "project")
        ours = [world.cordon, "run", "-q", "--profile", "claude", "--allow", "@npm", "/bin/true"]
        peer = bubblewrap(home / "project", "/bin/true")
        times = alternate(lambda: seconds(ours), lambda: seconds(peer), 200, 0.02)
        report_times(f"start with a profile, in {name} home", times, "bubblewrap", 1.2)
    os.environ["HOME"] = before


BENCHMARKS = [profile]

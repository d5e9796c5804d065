#!/usr/bin/python3
"""Runs clang-tidy on the given .cc files. Usage: [BUILD=build/lint] [JOBS=2] tidy.py FILE...

Each unit parses the libraries' headers anew, so the files of a directory are joined into one unit.
A unit can only clear files. Those that it reports are linted alone, and that verdict counts.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from bisect import bisect_right
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

BUILD = Path(os.environ.get("BUILD", "build/lint")).resolve()
DATABASE = "compile_commands.json"
UNIT = "joined-for-tidy.cc"

# Earlier versions run every check over the system's headers too, and take much longer.
TIDY = ["clang-tidy-22", "--quiet"]
# The flags on record are g++'s.
FLAGS = ["-Wno-unknown-warning-option", "-Qunused-arguments", "-Wno-error", "-Wreserved-identifier"]
# clang raises it inside the stable_sort of libstdc++ 12. The build reports the project's own.
FLAGS += ["-Wno-deprecated-declarations"]
# The analyzer would spend two thirds of the time on paths through the standard library.
FLAGS += ["-Xclang", "-analyzer-config", "-Xclang", "c++-stdlib-inlining=false,max-nodes=20000"]
# Or a function that another file calls would be analyzed only with that caller's arguments.
UNIT_FLAGS = ["-Xclang", "-analyzer-inlining-mode=all", "-ferror-limit=0"]
# Any #undef makes readability-duplicate-include forget the includes so far.
SEPARATOR = "\n#undef CORDON_NEXT_FILE\n"
CHATTER = re.compile(r"^(\d+ warnings? generated|\[1/1\] \(\d+/\d+\) Processing .*)\.\n", re.M)

# Macros and pragmas would reach into later files. The rest are judged by what else the unit holds,
# so another file could make them look used or paired.
LEAKS = re.compile(
    r"^\s*(#\s*(define|undef|pragma)\b|using (?!namespace |enum )[^=;]*;|namespace \w+ =)"
    r"|^(class|struct) \w+;|\boperator (new|delete)\b",
    re.M,
)
# clang-format starts a namespace's declarations in the first column. A miss costs only time.
NAME = re.compile(r"^(?!namespace\b|\W)[^(=\n]*?(?<![\w:])(\w+)(?:[(\[{;]| [={:]| final\b)", re.M)


@dataclass
class Source:
    path: Path
    text: str
    # Without the input and the output. Empty if the file cannot be joined with others.
    command: tuple[str, ...]

    def names(self) -> set[str]:
        """What it declares at the top level, which leaves out macros such as TEST."""
        return {name for name in NAME.findall(self.text) if not name.isupper()}


def read_sources(files: list[str]) -> list[Source]:
    commands = defaultdict(list)
    for entry in json.loads((BUILD / DATABASE).read_text()):
        words = shlex.split(entry["command"])
        commands[Path(entry["file"]).resolve()].append(tuple(words[: words.index("-o")]))
    sources = []
    for path in sorted({Path(file).resolve() for file in files}):
        text = path.read_text()
        joinable = len(commands[path]) == 1 and not LEAKS.search(text)
        sources.append(Source(path, text, commands[path][0] if joinable else ()))
    return sources


def make_groups(sources: list[Source]) -> list[list[Source]]:
    groups: list[list[Source]] = []
    for source in sources:
        names = source.names()
        for group in groups:
            alike = (group[0].path.parent, group[0].command) == (source.path.parent, source.command)
            if source.command and alike and not any(names & other.names() for other in group):
                group.append(source)
                break
        else:
            groups.append([source])
    # The longest first, so that the jobs end together.
    return sorted(groups, key=len, reverse=True)


def extra_arg(flag: str) -> str:
    return f"--extra-arg={flag}"


def tidy(*arguments: str | Path) -> tuple[bool, str]:
    command = [*TIDY, *map(extra_arg, FLAGS), *arguments]
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", text=True
    )
    return result.returncode == 0, CHATTER.sub("", result.stdout)


def tidy_joined(group: list[Source]) -> tuple[bool, str]:
    """Joins the text itself, because several checks and warnings skip included files."""
    unit = str(group[0].path.with_name(UNIT))
    with tempfile.TemporaryDirectory(prefix="tidy-", dir=BUILD) as directory:
        joined, overlay = Path(directory, UNIT), Path(directory, "overlay.json")
        joined.write_text("".join(source.text + SEPARATOR for source in group))
        # It must seem to lie among its files, to find their .clang-tidy and their headers.
        root = {"type": "file", "name": unit, "external-contents": str(joined)}
        overlay.write_text(json.dumps({"version": 0, "use-external-names": False, "roots": [root]}))
        command = [*group[0].command, *UNIT_FLAGS, "-c", unit]
        entry = {"directory": str(BUILD), "file": unit, "arguments": command}
        Path(directory, DATABASE).write_text(json.dumps([entry]))
        return tidy("-p", directory, f"--vfsoverlay={overlay}", unit)


def suspects(group: list[Source], findings: list[str]) -> list[Source]:
    """The files that the findings point at, or all if one of them points at none."""
    ends = list(accumulate((source.text + SEPARATOR).count("\n") for source in group))
    places = [re.findall(rf"{re.escape(UNIT)}:(\d+):", finding) for finding in findings]
    if not places or not all(places):
        return group
    indices = {bisect_right(ends, int(line) - 1) for lines in places for line in lines}
    return [group[index] for index in sorted(indices)]


def lint(group: list[Source]) -> bool:
    if not group:
        return True
    if len(group) == 1:
        passed, output = tidy("-p", BUILD, group[0].path)
        print(output, end="", flush=True)
        return passed
    passed, output = tidy_joined(group)
    if passed and not output:
        return True
    findings = re.split(r"(?m)^(?=(?:\S.*: )?(?:error|warning): )", output)[1:]
    errors = [finding for finding in findings if "[clang-diagnostic-error]" in finding]
    alone = suspects(group, errors or findings)
    names = " ".join(source.path.name for source in alone)
    print(f"tidy: alone, in {os.path.relpath(group[0].path.parent)}: {names}", flush=True)
    again = [[source] for source in alone]
    # A unit that does not compile has cleared nothing: the analyzer and some warnings never ran.
    if errors:
        again.append([source for source in group if source not in alone])
    return all([lint(part) for part in again])


if __name__ == "__main__":
    with ThreadPoolExecutor(int(os.environ.get("JOBS", "2"))) as pool:
        verdicts = list(pool.map(lint, make_groups(read_sources(sys.argv[1:]))))
    sys.exit(not all(verdicts))

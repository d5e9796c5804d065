#!/usr/bin/python3
"""Checks that no two files define a type or an inline of one name. Usage: check_names.py [SRC]

The linker would keep one of two such destructors or values without a word, and use it for both.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# clang-format starts a namespace's declarations in the first column.
OPENING = re.compile(r"namespace ?([\w:]*) \{$")
DEFINITION = re.compile(
    r"(?:class|struct|union|enum(?: class)?) (\w+)(?: final)?(?: : .*)? \{"
    r"|inline [^(=]*?\b(\w+)(?: =|\{|(\([^{]*))"
)


def names_in(text: str) -> Iterator[str]:
    """With a function's parameters, and without what is private to the file."""
    spaces = []
    for line in text.splitlines():
        if opening := OPENING.match(line):
            spaces.append(opening[1])
        elif line.startswith("}  // namespace"):
            spaces.pop()
        elif all(spaces) and (found := DEFINITION.match(line)):
            yield "::".join([*spaces, "".join(filter(None, found.groups())).strip()])


def clashes(source: Path) -> Iterator[str]:
    homes: dict[str, Path] = {}
    for file in sorted([*source.rglob("*.h"), *source.rglob("*.cc")]):
        for name in names_in(file.read_text()):
            if homes.setdefault(name, file) != file:
                yield f"{file}: {name} is defined in {homes[name]} too"


if __name__ == "__main__":
    source = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parent.parent / "src"
    sys.exit("\n".join(clashes(source)) or None)

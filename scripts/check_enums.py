#!/usr/bin/python3
"""Checks that each `last_value` names its enum's last value. Usage: check_enums.py [SRC]

The compiler demands that function of every enum that is decoded, but cannot tell that a value has
been added after the one that it names. The decoder would reject the new value.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

DECLARATION = re.compile(r"last_value\((\w+) /\*any\*/\) \{\s*return \1::(\w+);")


def faults_in(source: str) -> Iterator[str]:
    text = re.sub(r"//.*", "", source)
    for found in DECLARATION.finditer(text):
        name, given = found.groups()
        bodies = re.findall(rf"enum class {name}\b[^{{]*\{{([^}}]*)\}}", text[: found.start()])
        if not bodies:
            yield f"last_value({name}) must follow its enum"
        elif "=" in bodies[-1]:
            yield f"the values of {name} must run from 0 without a gap"
        elif (last := re.findall(r"\w+", bodies[-1])[-1]) != given:
            yield f"last_value({name}) must return {name}::{last}"


def main() -> int:
    top = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1] / "src"
    paths = sorted([*top.rglob("*.h"), *top.rglob("*.cc")])
    faults = [f"{path}: {fault}" for path in paths for fault in faults_in(path.read_text())]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/python3
"""Checks that a directory of src/ includes only directories above it. Usage: check_layers.py [SRC]"""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    "sys",
    "policy channel",
    "plan audit workspace image",
    "confine",
    "remote",
    "backend guest gateway",
    "sandbox/state",
    "sandbox/limits",
    "sandbox/supervisor",
    "sandbox",
    "verify far mcp",
    "cli serve",
    "manual",
]
RANKS = {directory: rank for rank, line in enumerate(LAYERS) for directory in line.split()}
INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')


def layer(path: str) -> str:
    parts = path.split("/")
    return next((name for name in ("/".join(parts[:2]), parts[0]) if name in RANKS), "")


def owner(path: str) -> str:
    """The directory that a path belongs to. Each backend is one of its own."""
    return "/".join(path.split("/")[:2]) if layer(path) == "backend" else layer(path)


def rank(path: str) -> int | None:
    return RANKS.get(layer(path))


def violations(source: Path) -> Iterator[str]:
    files = sorted([*source.rglob("*.h"), *source.rglob("*.cc")])
    if not files:
        yield f"{source}: holds no C++"
    for file in files:
        path = file.relative_to(source).as_posix()
        own_rank = rank(path)
        if own_rank is None:
            yield f"{file}: its directory is in no layer"
            continue
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if not (include := INCLUDE.match(line)):
                continue
            header = posixpath.normpath(include[1])
            header_rank = rank(header)
            if header_rank is None:
                yield f"{file}:{number}: name {header} by its path from src/"
            elif header_rank >= own_rank and owner(header) != owner(path):
                yield f"{file}:{number}: {header} is not in a layer above this one"


if __name__ == "__main__":
    source = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parent.parent / "src"
    sys.exit("\n".join(violations(source)) or None)

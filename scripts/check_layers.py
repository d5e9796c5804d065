#!/usr/bin/python3
"""Checks the layers of src/. Usage: check_layers.py [SRC]

A directory includes only directories on the lines above its own, its code is in its own namespace,
and only plan/ reads a backend's traits.
"""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# `backend/*` stands for each backend's directory.
LAYERS = [
    "base",
    "sys",
    "policy masking",
    "protocol",
    "plan audit image dockerfile",
    "confine",
    "workspace screen",
    "backend/backend.h",
    "backend/engine",
    "remote",
    "backend/* guest gateway gitproxy",
    "backend/registry.h",
    "state",
    "limits",
    "supervisor",
    "runtime",
    "client remote/agent",
    "ops",
    "verify mcp ssh",
    "cli serve",
    "manual ui",
]
RANKS = {name: rank for rank, line in enumerate(LAYERS) for name in line.split()}
INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')
NAMESPACE = re.compile(r"(?:namespace cordon::|inline namespace )(\w+)")
# A backend declares its own with `.traits = {...}`, which this does not match.
TRAITS = re.compile(r"(?<=[\w)])(\.|->)traits\b")


def owner(path: str) -> str:
    """The layer that a path belongs to. Each backend is one of its own."""
    parts = re.sub(r"\.cc$", ".h", path).split("/")
    nested = "/".join(parts[:2])
    return nested if nested in RANKS or (parts[0] == "backend" and len(parts) > 2) else parts[0]


def rank(path: str) -> int | None:
    name = owner(path)
    return RANKS.get(name, RANKS["backend/*"] if name.startswith("backend/") else None)


def complaint(path: str, own_rank: int, line: str) -> str | None:
    top = path.split("/")[0]
    if include := INCLUDE.match(line):
        header = posixpath.normpath(include[1])
        header_rank = rank(header)
        if header_rank is None:
            return f"name {header} by its path from src/"
        if header_rank >= own_rank and owner(header) != owner(path):
            return f"{header} is not in a layer above this one"
    if (namespace := NAMESPACE.match(line)) and namespace[1] != top:
        return f"this directory's namespace is cordon::{top}"
    if top != "plan" and TRAITS.search(line):
        return "only plan/ reads a backend's traits; have it put the decision in the Plan"
    return None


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
            if text := complaint(path, own_rank, line):
                yield f"{file}:{number}: {text}"


if __name__ == "__main__":
    source = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parent.parent / "src"
    sys.exit("\n".join(violations(source)) or None)

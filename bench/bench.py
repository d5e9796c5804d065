#!/usr/bin/python3
"""Measures Cordon beside its peers, as an ordinary user. Usage: bench.py [NAME...]"""

import sys

import changes
import running
from harness import ordinary_world


def main() -> None:
    known = {benchmark.__name__: benchmark for benchmark in running.BENCHMARKS + changes.BENCHMARKS}
    names = sys.argv[1:] or list(known)
    if unknown := set(names) - set(known):
        sys.exit(f"unknown benchmark {unknown.pop()}; choose from {', '.join(known)}")
    with ordinary_world() as world:
        for name in names:
            known[name](world)


if __name__ == "__main__":
    main()

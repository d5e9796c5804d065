#!/usr/bin/python3
"""Measures Cordon beside its peers, as an ordinary user. Usage: bench.py [NAME...]"""

import sys

import changes
import live
import merges
import network
import opened_tls
import profiles
import running
import tree
import turns
from harness import throwaway_world


def main() -> None:
    benchmarks = running.BENCHMARKS + profiles.BENCHMARKS + live.BENCHMARKS + tree.BENCHMARKS
    benchmarks += (
        changes.BENCHMARKS + merges.BENCHMARKS + network.BENCHMARKS + opened_tls.BENCHMARKS
    )
    benchmarks += turns.BENCHMARKS
    known = {benchmark.__name__: benchmark for benchmark in benchmarks + tree.PARTS + merges.PARTS}
    names = sys.argv[1:] or [benchmark.__name__ for benchmark in benchmarks]
    if unknown := set(names) - set(known):
        sys.exit(f"unknown benchmark {unknown.pop()}; choose from {', '.join(known)}")
    with throwaway_world(ordinary=True) as world:
        for name in names:
            known[name](world)


if __name__ == "__main__":
    main()

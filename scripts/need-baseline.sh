#!/bin/bash
# Builds, as build/baseline, the last Cordon whose VMs reached their files over 9p. bench/machines.py
# measures beside it. It takes the repository's history.
set -euo pipefail
umask 022

readonly commit=65a14ae
cd "$(dirname "$0")/.."
[[ ! -d build/baseline ]] || exit 0
if ! git cat-file -e "$commit" 2>/dev/null; then
  echo "need-baseline: the history lacks $commit; run git fetch --unshallow" >&2
  exit 0
fi

draft=build/baseline-draft
rm -rf "$draft"
mkdir -p "$draft/programs"
git archive "$commit" | tar -x -C "$draft"
cmake -S "$draft" -B "$draft/build" -G Ninja -DCORDON_TESTS=OFF >/dev/null
ninja -C "$draft/build" cordon
mv "$draft"/build/{bin,libexec} "$draft/programs"
mv "$draft/programs" build/baseline
rm -rf "$draft"

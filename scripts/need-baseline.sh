#!/bin/bash
# Builds an earlier Cordon as build/baselines/COMMIT, for a benchmark to measure beside. It takes the
# repository's history.
# Usage: need-baseline.sh COMMIT
set -euo pipefail
umask 022

readonly commit=${1:?usage: need-baseline.sh COMMIT}
cd "$(dirname "$0")/.."
[[ ! -d build/baselines/$commit ]] || exit 0
if ! git cat-file -e "$commit" 2>/dev/null; then
  echo "need-baseline: the history lacks $commit; run git fetch --unshallow" >&2
  exit 0
fi

draft=build/baselines/$commit-draft
rm -rf "$draft"
mkdir -p "$draft/programs"
git archive "$commit" | tar -x -C "$draft"
"$draft/scripts/need-packages.sh" build
cmake -S "$draft" -B "$draft/build" -G Ninja -DCORDON_TESTS=OFF >/dev/null
ninja -C "$draft/build" cordon
mv "$draft"/build/{bin,libexec} "$draft/programs"
mv "$draft/programs" "build/baselines/$commit"
rm -rf "$draft"

#!/bin/bash
# Runs fuzz targets, by default all, each in a sandbox. Their corpora and findings stay in build/fuzz/work.
# Usage: [SECONDS_EACH=300 | RUNS=N] [JOBS=2] fuzz.sh [TARGET...]
# With RUNS, each starts from its seeds alone and from a fixed random seed, so the run can be repeated.
set -euo pipefail
cd "$(dirname "$0")/.."

if (($# != 1)); then
  names=${*:-$(build/sanitized/tools/fuzzer)}
  xargs -n 1 -P "${JOBS:-2}" scripts/fuzz.sh <<<"$names"
  exit
fi

work=$PWD/build/fuzz/work/$1
if [[ -n ${RUNS-} ]]; then
  corpus=fixed length=(-seed=1 -runs="$RUNS" -max_total_time=60)
  rm -rf "${work:?}/fixed"
else
  corpus=corpus length=(-max_total_time="${SECONDS_EACH:-300}")
fi
mkdir -p "$work/$corpus"
state=$(mktemp -d /var/tmp/cordon-fuzz-XXXXXX)
trap 'rm -rf "$state"' EXIT

export CORDON_STATE_DIR=$state

# Staged, because root's direct writes cost it openat2, which is a part of what is tested.
status=0
build/bin/cordon run --quiet --policy /dev/null --workspace "$work" \
  --ro "$PWD/build/sanitized/tools" --env "CORDON_FUZZ_TARGET=$1" --env UBSAN_OPTIONS=print_stacktrace=1 -- \
  "$PWD/build/sanitized/tools/fuzzer" "${length[@]}" -max_len=4096 -timeout=20 -malloc_limit_mb=256 \
  -print_funcs=0 "$corpus" </dev/null >"$work.log" 2>&1 || status=$?
build/bin/cordon apply --quiet --workspace "$work"
if ((status != 0)); then
  grep -av '^#[0-9]' "$work.log" | tail -n 60
  echo "fuzz: $1 failed; its input is in $work" >&2
  exit 1
fi
echo "fuzz: $1: $(tail -n 1 "$work.log"), $(grep -a DONE "$work.log" | grep -oE 'cov: [0-9]+')"

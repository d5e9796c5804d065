#!/bin/bash
# Runs every linter, or with --format the formatters, on the given files or else on all of them.
# Usage: lint.sh [--format] [FILE...], with paths from the top of the repository.
# clang-tidy needs a configured build directory: $BUILD, by default build/lint, which `make lint` makes.
set -euo pipefail
cd "$(dirname "$0")/.."

format=false
if [[ ${1-} == --format ]]; then
  format=true
  shift
fi
files=("$@")
if ((${#files[@]} == 0)); then
  listing=$(git ls-files --cached --others --exclude-standard)
  mapfile -t files < <(grep -vxFf <(git ls-files --deleted) <<<"$listing")
fi

cpp=() units=() python=() shell=() web=() typescript=()
declare -A typed_directories=()
for file in "${files[@]}"; do
  [[ -f $file ]] || { echo "lint: $file is not a file" >&2 && exit 2; }
  case $file in
    *.cc) cpp+=("$file") units+=("$file") ;;
    *.h) cpp+=("$file") ;;
    *.py) python+=("$file") ;;
    *.sh | *.bash | .ci/run | packaging/debian/*) shell+=("$file") ;;
    web/*.ts | web/*.tsx | web/*.js) web+=("${file#web/}") typescript+=("${file#web/}") ;;
    web/*.css | web/*.html) web+=("${file#web/}") ;;
  esac
  case $file in
    */test_*.py | */conftest.py) ;;
    bench/*.py | scripts/*.py | src/*.py | tests/lab/*.py) typed_directories[${file%/*}]+=" $file" ;;
  esac
done

failed=()
# Usage: run LIST COMMAND... Adds the files in the array LIST to the command, if there are any.
run() {
  local -n list=$1
  shift
  ((${#list[@]} > 0)) || return 0
  echo "lint: $1"
  "$@" "${list[@]}" || failed+=("$1")
}

if ((${#web[@]} > 0)); then scripts/need-web.sh all; fi
prettier() { env -C web node_modules/.bin/prettier --log-level warn "$@"; }
eslint() { env -C web node_modules/.bin/eslint --max-warnings 0 "$@"; }
# Types cross files, so the checker always takes the whole page.
tsc() { web/node_modules/.bin/tsc --project web; }

if $format; then
  run cpp clang-format -i
  run python black --quiet
  run web prettier --write
else
  run cpp clang-format --dry-run --Werror
  run python black --quiet --check --diff
  run python flake8
  # One directory at a time, because each imports its own modules by their bare names.
  for directory in "${!typed_directories[@]}"; do
    read -ra typed <<<"${typed_directories[$directory]}"
    echo "lint: mypy $directory"
    mypy --no-error-summary "${typed[@]}" || failed+=(mypy)
  done
  run shell shellcheck
  run web prettier --check
  run typescript tsc
  run typescript eslint
  echo "lint: layers"
  scripts/check_layers.py || failed+=(layers)
  echo "lint: enums"
  scripts/check_enums.py || failed+=(enums)
  run units scripts/tidy.py
fi

if ((${#failed[@]} > 0)); then
  echo "lint: failed: ${failed[*]}" >&2
  exit 1
fi

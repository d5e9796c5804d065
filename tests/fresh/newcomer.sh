#!/bin/bash
# What a newcomer does on a new machine. debian.sh runs it there.
set -euo pipefail

git clone --quiet file:///srv/cordon.git /usr/src/cordon
cd /usr/src/cordon
for target in demo test install; do
  echo "=== make $target (at ${SECONDS}s)"
  make "$target" PYTEST_FLAGS=-rs
done
cd /
rm -rf /usr/src/cordon

echo "=== an ordinary user, without the checkout (at ${SECONDS}s)"
useradd --create-home newcomer
seen=$(runuser --login newcomer --command '
  set -e
  mkdir project && cd project && echo real >file
  cordon run -- sh -c "echo staged >file"
  cat file
  cordon diff --name-status
  cordon apply
  cat file')
diff <(printf 'real\nM\tfile\nstaged\n') - <<<"$seen"
echo "=== passed in ${SECONDS}s"

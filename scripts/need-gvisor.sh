#!/bin/bash
# Unpacks Debian 13's runsc, a static program, as build/engines/runsc. Debian 12's is too old for
# `ls` and for job control. It comes from this machine's Debian mirror, and apt checks its signature.
set -euo pipefail
umask 022

engines=$(cd "$(dirname "$0")/.." && pwd)/build/engines
[[ ! -x $engines/runsc ]] || exit 0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"

# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
echo "deb $mirror trixie main" >sources.list
mkdir -p lists/partial cache "$engines"
apt=(apt-get -qq -o "Dir::Etc::sourcelist=$work/sources.list" -o Dir::Etc::sourceparts=/dev/null
  -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" download runsc
dpkg-deb --extract runsc_*.deb root
install root/usr/bin/runsc "$engines/runsc"

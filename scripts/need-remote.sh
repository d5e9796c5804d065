#!/bin/bash
# Installs what the conformance tests need and Debian lacks, from conda-forge, into build/engines: a
# Kubernetes cluster's programs, Docker Compose, and moto, which stands in for EC2.
set -euo pipefail
umask 022

engines=$(cd "$(dirname "$0")/.." && pwd)/build/engines

need() {
  local prefix=$engines/$1
  shift
  [[ $(cat "$prefix/installed" 2>/dev/null) != "$*" ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "need-remote: micromamba is missing, so the tests that need $* will not run" >&2
    return 0
  fi
  echo "need-remote: installing $*" >&2
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
  echo "$*" >"$prefix/installed"
}

need kubernetes kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd
need compose docker-compose
need moto moto=5.1 flask flask-cors

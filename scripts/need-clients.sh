#!/bin/bash
# Installs into build/clients, at fixed versions, the clients that the tests of `mcp` and `serve` run,
# and the tools that the tests of shared directories, merges, toolchains and registries run.
set -euo pipefail
umask 022

clients=$(cd "$(dirname "$0")/.." && pwd)/build/clients
readonly clients
readonly packages=(e2b@2.52.0 @e2b/code-interpreter@2.8.0 @modelcontextprotocol/sdk@1.32.3
  @modelcontextprotocol/client@2.6.0 @modelcontextprotocol/conformance@0.1.16
  @openai/agents@0.18.0 @openai/agents-extensions@0.18.0 @mastra/core@1.85.0 @mastra/e2b@0.8.0
  vite@8.4.6 pnpm@10.34.11 yarn@1.22.22)

# Work trees may share the directory, so it is changed in place, and by one script at a time.
mkdir -p "$clients"
exec {lock}<"$clients"
flock "$lock"

if [[ $(cat "$clients/npm-packages" 2>/dev/null) != "${packages[*]}" ]]; then
  echo "need-clients: installing ${packages[*]}" >&2
  npm install --prefix "$(realpath "$clients")" --ignore-scripts --no-audit --no-fund \
    --no-update-notifier --loglevel error "${packages[@]}"
  echo "${packages[*]}" >"$clients/npm-packages"
fi

# The tests of merges also run on the newest git, for reftable.
if [[ ! -x $clients/git/bin/git ]] && command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$clients/git" --override-channels \
    --channel conda-forge git
fi

# Debian lacks these package and version managers, or has them too old for private registries.
if [[ ! -x $clients/tools/bin/mise ]] && command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$clients/tools" --override-channels \
    --channel conda-forge bun gradle mise rust uv 'yarn>=4'
fi

# The conformance suite needs Node 22, and Debian 12 has 18.
[[ ! -x $clients/node/bin/node ]] || exit 0
if (($(node -p 'parseInt(process.versions.node)') >= 22)); then
  mkdir -p "$clients/node/bin"
  ln -sf "$(command -v node)" "$clients/node/bin/node"
elif command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$clients/node" --override-channels \
    --channel conda-forge nodejs=22
else
  echo "need-clients: without Node 22 or micromamba, the tests with these clients will not run" >&2
fi

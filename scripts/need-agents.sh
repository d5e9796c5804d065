#!/bin/bash
# Installs the agents that the tests run from npm into build/agents/NAME, at fixed versions.
# Usage: need-agents.sh all|codex|claude|gemini|opencode|copilot|qwen|pi|srt...
# The last is no agent, but a sandbox that the benchmarks compare with, and `all` leaves it out.
set -euo pipefail
# The tests run them as another user.
umask 022

agents=$(cd "$(dirname "$0")/.." && pwd)/build/agents
readonly agents

say() { echo "need-agents: $*" >&2; }

case $(uname -m) in
  aarch64) readonly build=linux-arm64 opencode_build=linux-arm64 ;;
  *) readonly build=linux-x64 opencode_build=linux-x64-baseline ;;
esac

# No install script runs. Those of Claude Code, Copilot CLI and OpenCode only pick the package that holds
# this machine's program, so that package is named here.
choose() {
  case $1 in
    codex) package=@openai/codex version=0.177.3 program=bin/codex.js ;;
    claude) package=@anthropic-ai/claude-code-$build version=2.1.358 program=claude ;;
    gemini) package=@google/gemini-cli version=0.72.0 program=bundle/gemini.js ;;
    opencode) package=opencode-$opencode_build version=1.19.5 program=bin/opencode ;;
    copilot) package=@github/copilot-$build version=1.0.102 program=copilot ;;
    qwen) package=@qwen-code/qwen-code version=0.15.10 program=cli.js ;;
    pi) package=@earendil-works/pi-coding-agent version=0.74.2 program=dist/cli.js ;;
    srt) package=@anthropic-ai/sandbox-runtime version=0.0.84 program=dist/cli.js ;;
    *) say "unknown agent '$1'" && exit 2 ;;
  esac
}

[[ $* != all ]] || set -- codex claude gemini opencode copilot qwen pi
for agent in "$@"; do
  choose "$agent"
  directory=$agents/$agent
  [[ $(cat "$directory/installed" 2>/dev/null) != "$package@$version" ]] || continue
  say "installing $package@$version"
  rm -rf "$directory"
  mkdir -p "$directory/bin"
  npm install --global --prefix "$directory" --ignore-scripts \
    --no-audit --no-fund --no-update-notifier --loglevel error "$package@$version"
  ln -sf "../lib/node_modules/$package/$program" "$directory/bin/$agent"
  echo "$package@$version" >"$directory/installed"
done

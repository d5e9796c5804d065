#!/bin/bash
# Installs the libraries of web/package-lock.json into web/node_modules, unless they are there.
# Usage: need-web.sh [all]. With `all`, it also installs the linters and Playwright.
set -euo pipefail
umask 022
cd "$(dirname "$0")/../web"

readonly wanted=${1:-build} stamp=node_modules/.installed
lock=$(sha256sum <package-lock.json)
case $(cat $stamp 2>/dev/null) in
  "all $lock" | "$wanted $lock") exit 0 ;;
esac

selection=--omit=dev
[[ $wanted != all ]] || selection=--include=dev
echo "need-web: installing the page's libraries" >&2
npm ci $selection --loglevel error
echo "$wanted $lock" >$stamp

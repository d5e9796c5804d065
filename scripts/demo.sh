#!/bin/bash
# A tour of Cordon on a throwaway project, with a throwaway home. It checks each claim that it makes.
# Usage: demo.sh [PATH-TO-CORDON]
set -euo pipefail

program=$(realpath -e "${1:-$(dirname "$0")/../build/bin/cordon}")
world=$(mktemp -d /var/tmp/cordon-demo-XXXXXX)
server=

clean_up() {
  [[ -z $server ]] || kill "$server"
  cd /
  chmod -R u+rwX "$world" # an overlay leaves a directory of mode 000
  rm -rf "$world"
}
trap clean_up EXIT

bold='' plain=''
if [[ -t 1 && -z ${NO_COLOR-} ]]; then bold=$'\e[1m' plain=$'\e[0m'; fi

scene() { printf '\n%s%s%s\n' "$bold" "$*" "$plain"; }

# Nothing of the caller's environment gets in, so no command can find their real home or repository.
in_world() {
  env -i PATH="${program%/*}:/usr/local/bin:/usr/bin:/bin" LANG=C.UTF-8 HOME="$world/home" \
    CORDON_STATE_DIR="$world/state" bash -c "$1" </dev/null 2>&1
}

# Shows a command and what it prints, and leaves its results in $output and $status.
type_in() {
  printf '  $ %s\n' "$1"
  status=0
  output=$(in_world "$1") || status=$?
  [[ -z $output ]] || printf '    %s\n' "${output//$'\n'/$'\n'    }"
}

# Usage: claim WORDS COMMAND...
claim() {
  if ! "${@:2}"; then
    echo "  FAILED: $1" >&2
    exit 1
  fi
  echo "  ok: $1"
}

ended() { [[ $status == "$1" && $output == *"${2-}"* ]]; }
has_line() { grep -qxF "$2" "$1"; }

make_world() {
  mkdir -p "$world/home/.ssh" "$world/home/project/src"
  echo "decoy-private-key" >"$world/home/.ssh/id_ed25519"
  cd "$world/home/project"
  echo 'print("Helo, world")' >src/greet.py
  echo "A week of notes, never committed." >notes.txt
  in_world 'git config --global user.name Demo && git config --global user.email demo@example.com &&
    git init -q && git add src && git commit -qm "Add a greeting"'
}

show_undo() {
  scene "1. An agent deletes your work. It only hits a staged copy."
  type_in "cordon run -- sh -c 'rm -rf src notes.txt; echo files left: \$(ls | wc -l)'"
  claim "inside, the files were gone" ended 0 "files left: 0"
  type_in "cordon diff --name-status"
  claim "the deletion can be reviewed" ended 0 $'D\tnotes.txt'
  claim "the real files are untouched" test -s notes.txt -a -s src/greet.py
  type_in "cordon discard"
  type_in "cordon run -- cat notes.txt"
  claim "they are back inside too" ended 0 "A week of notes"
}

show_secret() {
  scene "2. It goes for your SSH key (a decoy here). The sandbox has a home of its own."
  type_in "cat ~/.ssh/id_ed25519"
  claim "outside, any program can read it" ended 0 decoy-private-key
  type_in "cordon run -- cat ~/.ssh/id_ed25519"
  claim "inside, it does not exist" ended 1 "No such file"
}

show_network() {
  scene "3. It tries the network: a server that this demo runs on your loopback."
  local port
  exec 3< <(exec python3 -c '
import socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
while True:
    with server.accept()[0] as client:
        client.sendall(b"hello from the host\n")')
  server=$!
  read -r port <&3
  local fetch="bash -c 'cat </dev/tcp/127.0.0.1/$port'"
  type_in "$fetch"
  claim "outside, the server answers" ended 0 "hello from the host"
  type_in "cordon run -- $fetch"
  claim "inside, it cannot be reached" ended 1 "Connection refused"
}

show_limits() {
  scene "4. It runs away, with memory and then with time."
  type_in "cordon run --memory 64M -- python3 -c 'import time; hog = \"x\" * 2**28; time.sleep(10)'"
  claim "a 256 MiB hog is stopped" ended 137 memory
  type_in "cordon run --timeout 1s -- bash -c 'while ((SECONDS < 10)); do :; done'"
  claim "a busy loop is stopped" ended 124
}

show_apply() {
  scene "5. It does something useful. You review the edit, and keep it."
  type_in "cordon run -- sed -i s/Helo/Hello/ src/greet.py"
  type_in "cordon diff"
  claim "the edit can be reviewed" ended 0 '+print("Hello, world")'
  claim "the real file is still the old one" has_line src/greet.py 'print("Helo, world")'
  type_in "cordon apply"
  claim "now it has the edit" has_line src/greet.py 'print("Hello, world")'
}

make_world
echo "A throwaway project is in $PWD."
show_undo
show_secret
show_network
show_limits
show_apply
scene "Every claim held. In a project of your own, try: $program run"

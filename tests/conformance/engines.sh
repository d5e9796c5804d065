#!/bin/bash
# Runs a command beside real container engines, which have namespaces and cgroups of their own and
# no route out. All of it ends with the command. Without root, the command just runs.
# Usage: [ENGINES_RUNSC=PROGRAM] engines.sh COMMAND...
set -euo pipefail

readonly tester=61234 # the ordinary user of the tests
self=$(readlink -f "$0")

# One new cgroup beneath the caller's own, in each hierarchy.
make_cgroups() {
  local controllers path top
  while IFS=: read -r _ controllers path; do
    top=/sys/fs/cgroup/${controllers#name=}
    [[ -n $controllers || ! -d ${top}unified ]] || top+=unified
    [[ -e $top/cgroup.procs ]] || continue
    groups+=("$top${path%/}/${work##*/}")
    mkdir "${groups[-1]}"
    if [[ $controllers == cpuset ]]; then
      for file in cpuset.cpus cpuset.mems; do cat "$top$path/$file" >"${groups[-1]}/$file"; done
    fi
  done </proc/self/cgroup
}

clean_up() {
  for group in "${groups[@]}"; do
    for _ in {1..50}; do
      find "$group" -depth -type d -exec rmdir {} + 2>/dev/null && break
      sleep 0.1
    done
  done
  rm -rf --one-file-system "$work"
}

# Each hierarchy again, with the new cgroup as its top.
mount_cgroups() {
  local mounts type point options
  mounts=$(findmnt --noheadings --raw --types cgroup,cgroup2 --output FSTYPE,TARGET,FS-OPTIONS)
  mount -t sysfs none /sys
  mount -t tmpfs -o mode=755 none /sys/fs/cgroup
  while read -r type point options; do
    mkdir -p "$point"
    mount -t "$type" -o "$options" none "$point"
  done <<<"$mounts"
  if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    mkdir /sys/fs/cgroup/command
    echo 0 >/sys/fs/cgroup/command/cgroup.procs
    sed 's/\</+/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
  fi
}

# What the engines write to the system's directories stays in the work directory.
cover_system() {
  local directory
  for directory in /etc /opt /var/lib; do
    mkdir -p "$work$directory"/{upper,work}
    mount -t overlay -o "lowerdir=$directory,upperdir=$work$directory/upper,workdir=$work$directory/work" \
      none "$directory"
  done
  for directory in docker containerd containers; do
    mkdir -p "$work/$directory" "/var/lib/$directory"
    mount --bind "$work/$directory" "/var/lib/$directory"
  done
  mount -t tmpfs -o mode=755 none /run
  mount -t tmpfs none /dev/shm
  [[ -z ${ENGINES_RUNSC-} ]] || mount --bind "$ENGINES_RUNSC" "$(command -v runsc)"
  mkdir -p /run/lock /etc/docker /etc/containers
  install -d -m 700 -o "$tester" -g "$tester" "/run/user/$tester"
  install -d -m 700 /run/user/0
  echo "tester:x:$tester:$tester::/nonexistent:/bin/sh" >>/etc/passwd
  echo "tester:x:$tester:" >>/etc/group
  echo "tester:1900000000:65536" | tee -a /etc/subuid >>/etc/subgid
  echo '{}' >/etc/docker/daemon.json
  printf '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n' \
    >/etc/containers/containers.conf
}

# The machine's own kernel settings are read-only to the daemons.
run_daemons() {
  local part
  for part in kernel vm fs; do mount --bind -o ro "/proc/sys/$part" "/proc/sys/$part"; done
  printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >/run/containerd.toml
  containerd --config /run/containerd.toml &
  until [[ -S /run/containerd/containerd.sock ]]; do sleep 0.05; done
  exec dockerd --containerd /run/containerd/containerd.sock --group tester --bridge none \
    --iptables=false --ip-forward=false --ip-masq=false --exec-opt native.cgroupdriver=cgroupfs
}

start_daemons() {
  PATH=$clean_path command -v containerd >/dev/null || return 0
  env -i PATH="$clean_path" ENGINES_STEP=daemons setsid unshare --mount --propagation slave \
    "$self" </dev/null >"$work/daemons.log" 2>&1 &
  PATH=$clean_path command -v dockerd >/dev/null || return 0
  for _ in {1..600}; do
    curl -sfo /dev/null --unix-socket /run/docker.sock http://docker/_ping && return
    sleep 0.1
  done
  cat "$work/daemons.log" >&2
}

readonly clean_path=/usr/sbin:/usr/bin:/sbin:/bin
case ${ENGINES_STEP-} in
  daemons) run_daemons ;;
  inside)
    work=$ENGINES_WORK
    unset ENGINES_STEP ENGINES_WORK
    ip link set lo up
    mount_cgroups
    cover_system
    mount --make-rshared /
    start_daemons
    # This shell is process 1, and reaps what the engines leave while it waits.
    CORDON_TEST_ENGINES=1 "$@"
    ;;
  *)
    ((EUID == 0)) || exec "$@"
    work=$(mktemp -d /var/tmp/cordon-engines-XXXXXX)
    groups=()
    trap clean_up EXIT
    make_cgroups
    (
      for group in "${groups[@]}"; do echo "$BASHPID" >"$group/cgroup.procs"; done
      ENGINES_STEP=inside ENGINES_WORK=$work exec unshare --mount --net --ipc --uts --cgroup \
        --pid --fork --kill-child --mount-proc "$self" "$@"
    )
    ;;
esac

#!/bin/bash
# Installs the packages for the given purposes that this machine lacks, with apt. With dnf or pacman,
# it prints the command that installs what a build lacks.
# Usage: need-packages.sh build|package|unit|e2e|engines|lab|fresh|sanitize|bench|demo|lint...
set -euo pipefail

readonly system_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

say() { echo "need-packages: $*" >&2; }

# Debian 12's default Boost is too old, and its docker.io includes the client and BuildKit.
boost=libboost-dev docker_client="docker-cli:docker docker-buildx"
if grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; then boost=libboost1.81-dev docker_client=docker.io:docker; fi

readonly dnf_build=(gcc-c++ make cmake ninja-build glibc-static libstdc++-static fmt-devel json-devel
  libseccomp-devel xxhash-devel libmd-devel zlib-devel zlib-static boost-devel openssl-devel
  tomlplusplus-devel libarchive-devel libyaml-devel libnghttp2-devel brotli-devel libzstd-devel git
  libvterm-devel libssh-devel nodejs npm)
readonly pacman_build=(gcc make cmake ninja fmt nlohmann-json libseccomp xxhash libmd zlib zlib-static boost
  openssl tomlplusplus libarchive libyaml libnghttp2 brotli zstd git libvterm libssh nodejs npm)

# Usage: advise INSTALLER QUERY PACKAGE... The names are untried, so the build still gets its chance.
advise() {
  local installer=$1 query=$2 package absent=()
  for package in "${@:3}"; do
    $query "$package" &>/dev/null || absent+=("$package")
  done
  ((${#absent[@]} == 0)) || say "the build needs packages. As root, run: $installer ${absent[*]}"
}

# In PACKAGE:PROGRAM, any other build of the program serves as well as the package.
packages_for() {
  case $1 in
    build)
      echo g++ make cmake:cmake ninja-build:ninja libfmt-dev nlohmann-json3-dev libseccomp-dev \
        libxxhash-dev libmd-dev zlib1g-dev "$boost" libssl-dev libtomlplusplus-dev \
        libarchive-dev libyaml-dev libnghttp2-dev libbrotli-dev libzstd-dev git:git
      echo libvterm-dev libssh-dev nodejs:node npm:npm
      ;;
    package) echo dpkg-dev file:file ;;
    sanitize) echo clang-19 libclang-rt-19-dev llvm-19 ;;
    unit) echo libgtest-dev librapidcheck-dev ;;
    e2e)
      echo python3-pytest python3-pytest-xdist python3-pexpect python3-venv git:git git-lfs:git-lfs make:make gdb:gdb strace:strace nodejs:node \
        default-jdk-headless:javac vim-tiny less:less tmux:tmux libnss-wrapper bubblewrap:bwrap util-linux procps iproute2 \
        e2fsprogs curl:curl openssl python3-pip npm:npm openssh-client openssh-server postgresql \
        python3-jsonschema skopeo:skopeo docker-registry busybox-static zstd uidmap python3-ipykernel \
        python3-matplotlib python3-pandas r-cran-irkernel zsh:zsh fish:fish mandoc:mandoc cargo:cargo gnupg golang-go:go direnv:direnv \
        pre-commit:pre-commit maven:mvn libmaven-compiler-plugin-java libmaven-resources-plugin-java junit5 \
        python3-grpcio python3-h2 python3-brotli awscli:aws chromium:chromium libnss3-tools:certutil
      ;;
    engines) echo docker.io:dockerd "$docker_client" containerd:containerd podman:podman crun uidmap runsc:runsc systemd-container qemu-system-x86 \
      containernetworking-plugins iptables nftables socat vagrant:vagrant awscli:aws ;;
    lab) sed 's/#.*//' "$(dirname "$0")/../tests/lab/packages.txt" ;;
    fresh) echo debootstrap git:git util-linux ;;
    bench) echo python3 bubblewrap:bwrap git:git time socat iproute2 util-linux busybox-static curl:curl ripgrep:rg \
      linux-source xz-utils mitmproxy:mitmdump nodejs:node npm:npm ;;
    demo) echo python3 git:git ;;
    lint) echo git:git clang-format clang-tidy-22 shellcheck flake8 black mypy python3-pytest nodejs:node npm:npm ;;
    *) say "unknown purpose '$1'" && exit 2 ;;
  esac
}

is_present() {
  if [[ $1 == *:* ]] && PATH=$system_path command -v "${1#*:}" >/dev/null; then return; fi
  dpkg-query --show --showformat '${db:Status-Status}\n' "${1%:*}" 2>/dev/null | grep -x installed >/dev/null
}

give_up() {
  [[ " ${missing[*]} " != *" clang-tidy-22 "* ]] || say "clang-tidy-22 needs the release's security updates among apt's sources"
  say "$1. As root, run: apt-get install --no-install-recommends ${missing[*]}"
  exit 1
}

if ! command -v apt-get >/dev/null; then
  for purpose in "$@"; do
    if [[ $purpose == build ]] && command -v dnf >/dev/null; then
      advise 'dnf install' 'rpm --query --whatprovides' "${dnf_build[@]}"
    elif [[ $purpose == build ]] && command -v pacman >/dev/null; then
      advise 'pacman --sync --needed' 'pacman --deptest' "${pacman_build[@]}"
    else
      read -ra names <<<"$(packages_for "$purpose")"
      say "if the next step fails, install what Debian calls: ${names[*]%:*}"
    fi
  done
  exit 0
fi

missing=()
for purpose in "$@"; do
  wanted=$(packages_for "$purpose")
  for package in $wanted; do
    is_present "$package" || missing+=("${package%:*}")
  done
done
((${#missing[@]} > 0)) || exit 0

# The last two keep the packages' scripts from starting services, under systemd and under init.
apt=(env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 RUNLEVEL=1 apt-get -q)
as_root=()
if ((EUID != 0)); then
  command -v sudo >/dev/null || give_up "packages are missing, and there is no sudo"
  as_root=(sudo)
fi
apt=("${as_root[@]}" "${apt[@]}")
say "installing ${missing[*]}"
"${apt[@]}" update || say "cannot refresh the package lists; trying those at hand"
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}" || give_up "cannot install them"

# The tests start these servers by themselves, so none may come up with the machine.
for server in openssh-server:ssh postgresql:postgresql docker-registry:docker-registry \
  docker.io:docker.service docker.io:docker.socket containerd:containerd; do
  if [[ " ${missing[*]} " == *" ${server%:*} "* ]] && command -v systemctl >/dev/null; then
    "${as_root[@]}" env SYSTEMD_OFFLINE=1 systemctl --quiet disable "${server#*:}"
  fi
done

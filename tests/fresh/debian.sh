#!/bin/bash
# Runs newcomer.sh on a clone of HEAD, in a new Debian that has only make and git. Needs root.
# The new system inherits how this machine reaches its registries, and nothing else.
# Usage: debian.sh RELEASE, such as bookworm or trixie
set -euo pipefail
cd "$(dirname "$0")/../.."

((EUID == 0)) || { echo "fresh: debootstrap needs root" >&2 && exit 2; }
root=$(mktemp -d /var/tmp/cordon-fresh-XXXXXX)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

# shellcheck disable=SC2016 # the field is apt's
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
unshare --mount debootstrap --include=make,git "${1:?name a release}" "$root" "$mirror" >/dev/null
mkdir -p "$root/usr/local/share/ca-certificates"
cp -r /usr/local/share/ca-certificates/. "$root/usr/local/share/ca-certificates"
# It shares this machine's network, so no package may start a server.
printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
git clone --quiet --bare --no-local . "$root/srv/cordon.git"
cp tests/fresh/newcomer.sh "$root/srv"

variables=(HOME=/root LANG=C.UTF-8 PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt)
if command -v npm >/dev/null; then variables+=("npm_config_registry=$(npm config get registry)"); fi

# A pivot, because the kernel makes no user namespace in a chroot.
# shellcheck disable=SC2016 # the inner shell expands them
unshare --mount --pid --fork --kill-child env -i "${variables[@]}" bash -ec '
  mount --bind "$0" "$0"
  cd "$0"
  mount -t proc proc proc
  mount --rbind /sys sys
  mount --rbind /dev dev
  pivot_root . mnt
  umount --lazy /mnt
  exec /srv/newcomer.sh' "$root"

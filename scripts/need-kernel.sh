#!/bin/bash
# Unpacks Debian's kernel, without installing it, as build/kernel/whole. build/kernel/small has just
# what the vm backend needs of it.
set -euo pipefail
umask 022

kernel=$(cd "$(dirname "$0")/.." && pwd)/build/kernel
! compgen -G "$kernel/small/lib/modules/*/kernel/net/netfilter" >/dev/null || exit 0
rm -rf "$kernel"
mkdir -p "$kernel/draft"
cd "$kernel"

package=$(LC_ALL=C apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: //p')
apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "$package"
dpkg-deb --extract ./*.deb whole
rm ./*.deb
cd whole
cp --archive --link --parents boot/vmlinuz-* lib/modules/*/modules.builtin \
  lib/modules/*/kernel/{fs/{9p,fscache,netfs},net/9p,drivers/{virtio,char}} \
  lib/modules/*/kernel/{net/netfilter/{nfnetlink,nf_tables,nft_{log,socket,tproxy}}*,lib/libcrc32c*} \
  lib/modules/*/kernel/{net/ipv[46]/netfilter/nf_{defrag,socket,tproxy}*,crypto/crc32c*} ../draft
mv ../draft ../small

#!/bin/bash
# Unpacks Debian's kernel, without installing it, as build/kernel/whole. build/kernel/small has just
# what the vm backend needs of it.
set -euo pipefail
umask 022

top=$(cd "$(dirname "$0")/.." && pwd)
kernel=$top/build/kernel
# Each word in quotes there may be the name of a module.
names=$(grep -Eoh '"\w+"' "$top"/src/backend/vm/pack/* | tr -d '"' | sort -u)
[[ $(cat "$kernel/names" 2>/dev/null) != "$names" ]] || exit 0
mkdir -p "$kernel"
cd "$kernel"
rm -rf names small draft ./*.deb

if [[ ! -d whole ]]; then
  package=$(LC_ALL=C apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: //p')
  apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "$package"
  dpkg-deb --extract ./*.deb draft
  mv draft whole
  rm ./*.deb
fi

mkdir small
cd whole
declare -A paths
while read -r path; do
  name=${path##*/} name=${name%%.*}
  paths[${name//-/_}]=$path
done < <(find lib/modules/*/kernel -name '*.ko*')

# Takes a module and those that it depends on.
take() {
  local path=${paths[$1]-} other
  [[ -n $path && ! -e ../small/$path ]] || return 0
  cp --link --parents "$path" ../small
  for other in $(xz -dcf "$path" | tr '\0' '\n' | sed -n 's/^depends=//p' | tr ,- ' _'); do
    take "$other"
  done
}

cp --link --parents boot/vmlinuz-* lib/modules/*/modules.builtin ../small
for name in $names; do take "$name"; done
echo "$names" >../names

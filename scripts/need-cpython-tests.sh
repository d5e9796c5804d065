#!/bin/bash
# Unpacks CPython's own tests as build/cpython/test. Installing their package could upgrade Python.
set -euo pipefail
umask 022

target=$(cd "$(dirname "$0")/.." && pwd)/build/cpython
[[ ! -d $target/test ]] || exit 0
rm -rf "$target"
mkdir -p "$target"
cd "$target"

version=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "libpython$version-testsuite"
dpkg-deb --extract ./*.deb package
# The package lacks the helpers that come with Python itself.
cp -rn "/usr/lib/python$version/test" "package/usr/lib/python$version/"
mv "package/usr/lib/python$version/test" test
rm -r ./*.deb package

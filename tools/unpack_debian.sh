#!/usr/bin/env bash
# Usage: unpack_debian.sh FOLDER PACKAGE...
# Unpacks Debian's or Ubuntu's packages into a folder, with those of their dependencies that the
# system lacks. It needs no root and installs nothing: apt gets lists and a cache of its own.
set -euo pipefail
folder=$(realpath --canonicalize-missing "$1")
shift
if ! command -v apt-get > /dev/null; then
    echo "There is no apt-get, so the tests will use the system's own $*." >&2
    mkdir -p "$folder"
    exit
fi
mkdir -p "$folder/apt/lists/partial" "$folder/apt/archives/partial"
apt=(apt-get -qq -o "Dir::State::lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt"
    -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" install --download-only --reinstall --no-install-recommends "$@"
for package in "$folder"/apt/archives/*.deb; do
    dpkg-deb --extract "$package" "$folder"
done
rm -r "$folder/apt"

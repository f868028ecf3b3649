#!/usr/bin/env bash
# Usage: install.sh install TREE | uninstall, with PREFIX and perhaps DESTDIR in the environment.
# Copies what stage.sh laid out, or removes it. Data and settings are never touched.
set -euo pipefail
umask 022
[[ $PREFIX == /* ]] || PREFIX=$PWD/${PREFIX:?must name a folder}
root=${DESTDIR:-}$PREFIX
unit=lib/systemd/system/streamlake.service
parts=(lib/streamlake bin/streamlake "$unit" share/doc/streamlake share/man/man1/streamlake.1
    share/bash-completion/completions/streamlake share/zsh/site-functions/_streamlake
    share/fish/vendor_completions.d/streamlake.fish)

# Files are replaced and never overwritten, so a running server keeps those that it has mapped.
for part in "${parts[@]}"; do
    rm -rf "${root:?}/$part"
    if [[ $1 == install ]]; then
        mkdir -p "$(dirname "$root/$part")"
        cp -RP "$2/$part" "$root/$part"
    fi
done

if [[ $1 == install ]]; then
    text=$(< "$2/$unit")
    printf '%s\n' "${text//\/usr\/local/"${PREFIX//%/%%}"}" > "$root/$unit"
    echo "Installed $root/bin/streamlake"
fi

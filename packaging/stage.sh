#!/usr/bin/env bash
# Usage: stage.sh BUILD TREE
# Lays out an installation in the folder TREE, from the build folder BUILD. Nothing in it names
# its own place or the checkout, so it can be archived or copied anywhere.
set -euo pipefail
shopt -s inherit_errexit
umask 022
build=$(realpath "$1")
tree=$2
here=$(dirname "$(realpath "$0")")
env=$(sed -n 's/^CMAKE_PREFIX_PATH:[A-Z]*=//p' "$build/CMakeCache.txt")
strip=$(sed -n 's/^CMAKE_STRIP:FILEPATH=//p' "$build/CMakeCache.txt")
duckdb=$(sed -n 's/^DUCKDB:FILEPATH=//p' "$build/CMakeCache.txt")
httpfs=$(sed -n 's/^DUCKDB_HTTPFS:FILEPATH=//p' "$build/CMakeCache.txt")
adapters=libstreamlake-adapters.so
lib=$tree/lib/streamlake
doc=$tree/share/doc/streamlake

# All that the program loads from the environment. The C library is the system's.
libraries() {
    echo "$duckdb"
    ldd "$build/streamlake" "$build/$adapters" "$duckdb" "$httpfs" |
        awk -v env="$env/" 'index($3, env) == 1 { print env "lib/" $1 }' | sort -u
}

# conda compiles its prefix into libraries, as the place of their settings, data and plug-ins.
# Settings and data become the system's. The rest points where only root can write, and not at a
# checkout that somebody else may one day own.
relocate_library() {
    "$build/relocate" "$1" \
        "$env/ssl/cacert.pem" /etc/ssl/certs/ca-certificates.crt \
        "$env/ssl/cert.pem" /etc/ssl/cert.pem \
        "$env/ssl/certs" /etc/ssl/certs \
        "$env/share/terminfo" /etc/terminfo:/lib/terminfo:/usr/share/terminfo \
        "$env/etc" /etc \
        "$env/bin" /usr/bin \
        "$env" /etc/streamlake
}

# The search path of these is in the linker's strings, where nothing can grow.
stage_program() {
    local file path
    for file in streamlake "$adapters"; do
        "$strip" -o "$lib/$file" "$build/$file"
        "$build/relocate" "$lib/$file" "$env/lib/" /none/ "$env/lib" '$ORIGIN' "$env" /none \
            "$build/$adapters" "/none/$adapters"
    done
    cp "$httpfs" "$lib" # not stripped, as DuckDB looks for a footer
    path=$(grep -aoEm1 "$env/lib:[[:print:]]*" "$httpfs")
    "$build/relocate" "$lib/${httpfs##*/}" "$path" '$ORIGIN' "$env" /none
    ln -s ../lib/streamlake/streamlake "$tree/bin/streamlake"
}

stage_libraries() {
    local library
    for library in "$@"; do
        "$strip" --strip-unneeded -o "$lib/${library##*/}" "$library"
        relocate_library "$lib/${library##*/}"
    done
}

field() {
    sed -n "s/^ *\"$1\": \"\(.*\)\",\?\$/\1/p" "$2" | head -n 1
}

# A row for each package that supplies one of these files, and its texts while conda has them.
list_licences() {
    local record name texts
    printf '# Libraries\n\nThese come from conda-forge, stripped and with their paths changed.\n\n'
    printf '| Package | Version | Licence |\n|---|---|---|\n'
    printf '"%s"\n' "${@#"$env/"}" | grep -lFf - "$env"/conda-meta/*.json | while read -r record; do
        name=$(field name "$record")
        echo "| $name | $(field version "$record") | $(field license "$record") |"
        texts=$(field extracted_package_dir "$record")/info/licenses
        [[ ! -d $texts ]] || cp -RL --no-preserve=mode "$texts" "$doc/licences/$name"
    done
}

write() {
    mkdir -p "$(dirname "$tree/$1")"
    "$tree/bin/streamlake" "${@:2}" > "$tree/$1"
}

rm -rf "$tree"
mkdir -p "$lib" "$tree"/{bin,lib/systemd/system} "$doc/licences"
found=$(libraries)
mapfile -t needed <<< "$found"
stage_program
stage_libraries "${needed[@]}"
list_licences "${needed[@]}" "$httpfs" > "$doc/licences/README.md"
write share/man/man1/streamlake.1 man
write share/bash-completion/completions/streamlake completion bash
write share/zsh/site-functions/_streamlake completion zsh
write share/fish/vendor_completions.d/streamlake.fish completion fish
cp "$here/streamlake.service" "$tree/lib/systemd/system"
cp -R "$here/streamlake.conf" "$here/../README.md" "$here/../docs" "$doc"
chmod -R u=rwX,go=rX "$tree"

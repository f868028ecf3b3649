#!/usr/bin/env bash
# Usage: fuzz.sh SECONDS TARGET
# Runs one fuzz target for `make fuzz`. Its corpus is kept, so each run goes on from the last.
set -euo pipefail
folder=build/fuzz/runs/$2
mkdir -p "$folder/corpus"
export FUZZ_TARGET=$2 FUZZ_CORPUS=$folder/corpus ASAN_SYMBOLIZER_PATH=$PWD/.env/fuzz/bin/llvm-symbolizer
export UBSAN_OPTIONS=print_stacktrace=1 ARROW_DEFAULT_MEMORY_POOL=system
fuzzer=build/fuzz/tests/fuzz/fuzzer
if ! $fuzzer -max_total_time="$1" -max_len=8192 -timeout=25 -malloc_limit_mb=512 \
    -artifact_prefix="$folder/" "$folder/corpus" > "$folder/log" 2>&1; then
    grep -v '^#[0-9]' "$folder/log" | tail -n 80
    echo "$2 FAILED. To see it again: FUZZ_TARGET=$2 $fuzzer FILE"
    exit 1
fi
echo "$2: clean. $(tail -n 1 "$folder/log"), $(grep -o 'cov: [0-9]*' "$folder/log" | tail -n 1)"

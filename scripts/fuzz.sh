#!/usr/bin/env bash
# Runs libFuzzer under the sanitizers on each parser in turn. Findings land in build/fuzz.
# Usage: fuzz.sh [SECONDS [PARSER]...]
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

seconds=${1:-600}
parsers=("${@:2}")
((${#parsers[@]})) || parsers=(segy table npy npz mat5 options)

install_tools
install_packages clang libclang-rt-dev libomp-dev
cmake -S . -B build/fuzz -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=RelWithDebInfo \
    -DTLRS_SANITIZE=ON -DTLRS_FUZZ=ON -DTLRS_CUDA=OFF >/dev/null
cmake --build build/fuzz --target fuzz_parsers --parallel "$(nproc)" >/dev/null
for parser in "${parsers[@]}"; do
    say "Fuzzing $parser for $seconds s"
    corpus=build/fuzz/corpus/$parser
    mkdir -p "$corpus"
    "$VENV/bin/python" tests/programs/fuzz_seeds.py "$parser" "$corpus"
    TLRS_PARSER=$parser build/fuzz/tests/fuzz_parsers "$corpus" -max_total_time="$seconds" \
        -max_len=12000 -malloc_limit_mb=256 -artifact_prefix="build/fuzz/$parser-"
done

#!/usr/bin/env bash
# Reproduces the figures of docs/performance.md with the programs in TLRS_BIN (build/bin).
# Usage: scripts/benchmark.sh FOLDER STAGE...
#   gpu        all 150 slices of carpet on a GPU
#   gpu-quick  the products alone, on kernels filled from the shapes in data/carpet
#   cpu        every tenth slice on this machine's cores
#   scale      ranks, sizes and memory
#   pylops     whole Marchenko runs beside PyLops
# FOLDER keeps what is made, so a stage can be run again; it needs 25 GB and should be fast.
set -euo pipefail
(($# >= 2)) || { sed -n '2,9s/^# \?//p' "$0" >&2; exit 2; }
scripts=$(cd "$(dirname "$0")" && pwd)
PATH=$(cd "${TLRS_BIN:-$scripts/../build/bin}" && pwd):$PATH
python=${PYTHON:-python3}
cores=$(nproc)
mkdir -p "$1"
cd "$1"
shift

show() {
    echo "\$ $*"
    "$@" --quiet
}

# The dense set is 115 GB, so each slice is made, compressed and deleted in turn, on every core.
compress_slice() {
    local folder=part$1 tolerance
    seis-synth carpet -o "$folder" --part "$1/150" --threads 1 --quiet
    for tolerance in 1e-2 3e-2; do
        tlr-compress "$folder/reflection.h5" -o "carpet$tolerance/$1.tlr" --tol "$tolerance" --threads 1 --quiet
    done
    rm -r "$folder"
}

make_carpet() {
    [[ -e carpet.done ]] && return
    mkdir -p carpet1e-2 carpet3e-2
    export -f compress_slice
    # shellcheck disable=SC2016 # the inner shell expands it
    seq 149 -1 0 | OPENBLAS_NUM_THREADS=1 xargs -P "$((cores < 16 ? cores : 16))" -I{} bash -ec 'compress_slice "$1"' _ {}
    touch carpet.done
}

stage_gpu() {
    make_carpet
    for tolerance in 1e-2 3e-2; do
        tlr-info "carpet$tolerance"/*.tlr | tail -n 2
        echo "carpet at $tolerance"
        tlr-bench "carpet$tolerance"/*.tlr --device cuda --repeats 301 --quiet "${BASELINE:---baseline}"
    done
    local kernel=(carpet1e-2/*.tlr)
    echo "128 right-hand sides, and the same with --exact-products"
    tlr-bench "${kernel[@]}" --device cuda --rhs 128 --dense --quiet
    tlr-bench "${kernel[@]}" --device cuda --rhs 128 --exact-products --quiet
    echo "mdd-invert, 512 virtual sources"
    mdd-invert --down "${kernel[@]}" --up "${kernel[@]}" --virtual-sources 4644:5156 --stop 0 -o result.h5 --device cuda --json --quiet
    echo "marchenko-image, 2048 points"
    marchenko-image --reflection "${kernel[@]}" --velocity 2400 --wavelet ricker:20 --grid -465:465:30,0,100:1045:15 -o result.h5 --device cuda --json --quiet
}

stage_gpu-quick() {
    for tolerance in 1e-2 3e-2; do
        "$python" "$scripts/shapes.py" fill "$scripts/../data/carpet/shapes-$tolerance.npz" -o "filled$tolerance.tlr"
        show tlr-bench "filled$tolerance.tlr" --device cuda
    done
    show tlr-bench filled1e-2.tlr --device cuda --rhs 128
}

for stage in "$@"; do
    "stage_$stage"
done

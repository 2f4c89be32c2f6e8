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

make_tenth() {
    [[ -e tenth.h5 ]] || { seis-synth carpet -o . --fmin 1.6 --every 10 --quiet && mv reflection.h5 tenth.h5; }
    [[ -e tenth.tlr ]] || tlr-compress tenth.h5 -o tenth.tlr --quiet
}

# Runs a program, and shows its summary and the peak memory of its largest process.
measure() {
    "$python" "$scripts/peers.py" measure "$@" --json --quiet
}

stage_cpu() {
    make_tenth
    measure tlr-compress tenth.h5 -o tenth.tlr
    "$python" "$scripts/peers.py" svd tenth.h5 tenth.tlr
    show tlr-bench tenth.tlr --device cpu --baseline --memory 12G
    show tlr-bench tenth.tlr --device cpu --rhs 64 --dense --repeats 7 --memory 12G
    for exact in "" --exact-svd; do
        measure tlr-compress tenth.h5 -o sample.tlr --fmin 24 --fmax 26 $exact
    done
}

stage_scale() {
    make_tenth
    local launch=(mpirun --allow-run-as-root --bind-to none -np) ranks sources
    local job=(--iterations 10 --stop 0 --device cpu -o result.h5) tenth=(--down tenth.tlr --up tenth.tlr)
    for ((ranks = 1; ranks <= cores; ranks *= 2)); do
        measure "${launch[@]}" "$ranks" mdd-invert "${tenth[@]}" "${job[@]}" --virtual-sources 0:64 --threads 1
    done
    for sources in 64 16 160; do
        measure mdd-invert "${tenth[@]}" "${job[@]}" --virtual-sources "0:$sources"
    done
    seis-synth carpet -o small --stations 38x26 --fmin 1.6 --every 10 --quiet
    measure tlr-compress small/reflection.h5 -o small.tlr
    measure mdd-invert --down small.tlr --up small.tlr "${job[@]}" --virtual-sources 0:64
    seis-synth carpet -o large --sources 217x120 --receivers 177x90 --fmin 25 --fmax 25 --quiet
    measure tlr-compress large/reflection.h5 -o large.tlr
    rm -r large
    tlr-info large.tlr --verify
    show tlr-bench large.tlr --device cpu --rhs 64 --repeats 7
}

stage_pylops() {
    seis-synth carpet -o one --stations 41x41 --quiet
    tlr-compress one/reflection.h5 -o one.tlr --quiet
    echo "0 0 700" >one.txt
    xz -dc "$scripts/../data/syncline/shots.su.xz" | seis-import - --fmax 45 -o line.h5 --quiet
    tlr-compress line.h5 -o line.tlr --quiet
    seq -f '%g 0 920' -500 10 500 >line.txt
    "$python" "$scripts/peers.py" marchenko one/reflection.h5 one.tlr one.txt 20 1
    "$python" "$scripts/peers.py" marchenko line.h5 line.tlr line.txt 15 2
    tlr-bench one.tlr --device cpu --quiet | head -n 1
}

for stage in "$@"; do
    "stage_$stage"
done

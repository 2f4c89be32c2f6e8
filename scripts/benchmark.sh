#!/usr/bin/env bash
# Reproduces the figures of docs/performance.md with the programs in TLRS_BIN (build/bin).
# Usage: scripts/benchmark.sh FOLDER STAGE...
#   carpet     makes all 150 slices of carpet, at each of TOLERANCES (1e-2 3e-2), and sizes them;
#              then times a pass over them on the CPU
#   gpu        products beside the published method, and whole programs, with that kernel on a GPU
#   jobs       whole jobs and wide products on a GPU, beside the programs in TLRS_BEFORE if that is set
#   seabed     an ocean-bottom survey of the published size, from slices to a deconvolved kernel
#   gpu-quick  the products alone, on kernels filled from the shapes in data/carpet
#   overlap    mdd-invert on such a kernel, with and without its files overlapping the solves
#   call       products from Python on CuPy arrays, beside those within the library
#   output     mdd-invert to 24 GB of gathers on a GPU, beside plain parallel writes
#   direct     direct MDD and its triangular routines, on a GPU
#   srme       seis-srme on all of carpet's shots, and seis-check, on a GPU
#   compress   every tenth slice, beside full SVDs
#   compress-gpu  every third slice, on the CPU and on a GPU
#   cpu        products with those slices on this machine's cores
#   cpu-quick  one right-hand side on a filled kernel, with AVX2 and with the widest instructions
#   ranks      strong scaling, and ranks in place of threads
#   growth     ten times the stations and the right-hand sides, and one large slice
#   control    the real-time product, the sampled fit and the Riccati equation of docs/control.md
#   control-gpu  the same on a GPU at their full sizes, with 45 GB there and 30 GB on the host
#   pylops     whole Marchenko runs beside PyLops
#   operator   an MDD in PyLops, with its own MDC and with ours; it needs 16 GB of memory
# FOLDER keeps what is made, so a stage can be run again. It needs 40 GB and should be in memory,
# such as under /dev/shm. PYTHON needs h5py and SciPy, CuPy for `jobs` and `call`, and PyLops for the last two.
set -euo pipefail
(($# >= 2)) || { sed -n '2,/^set /s/^# \?//p' "$0" >&2; exit 2; }
scripts=$(cd "$(dirname "$0")" && pwd)
PATH=$(cd "${TLRS_BIN:-$scripts/../build/bin}" && pwd):$PATH
export TLRS_LIB=${TLRS_LIB:-${PATH%%:*}/../lib} PYTHONPATH=$scripts/../lib/python${PYTHONPATH:+:$PYTHONPATH}
python=${PYTHON:-python3}
cores=$(nproc)
export TOLERANCES=${TOLERANCES:-1e-2 3e-2}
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
    for tolerance in $TOLERANCES; do
        tlr-compress "$folder/reflection.h5" -o "carpet$tolerance/$1.tlr" --tol "$tolerance" --device cpu --threads 1 --quiet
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

peers() {
    "$python" -u "$scripts/peers.py" "$@"
}

# Runs a program, and shows its summary and the peak memory of its largest process.
measure() {
    peers measure "$@" --json --quiet
}

stage_carpet() {
    make_carpet
    for tolerance in $TOLERANCES; do
        tlr-info "carpet$tolerance"/*.tlr --json
    done
    tlr-bench carpet1e-2/*.tlr --device cpu --dense --memory 16G --quiet
    mpirun --allow-run-as-root --oversubscribe -np 8 tlr-bench carpet1e-2/*.tlr --device cpu --repeats 1 --json --quiet
}

stage_gpu() {
    make_carpet
    local kernel=(carpet1e-2/*.tlr) mdd image
    for tolerance in $TOLERANCES; do
        echo "carpet at $tolerance"
        tlr-bench "carpet$tolerance"/*.tlr --device cuda --repeats 301 --baseline --quiet
    done
    echo "128 right-hand sides"
    tlr-bench "${kernel[@]}" --device cuda --rhs 128 --repeats 21 --dense --quiet
    echo "mdd-invert: 512 virtual sources, then the first of them on the CPU"
    mdd=(mdd-invert --down "${kernel[@]}" --up "${kernel[@]}" --stop 0 --json --quiet)
    "${mdd[@]}" --virtual-sources 4644:5156 --device cuda -o result.h5
    "${mdd[@]}" --virtual-sources 4644 --device cpu -o check.h5
    peers compare result.h5 check.h5
    rm result.h5
    echo "marchenko-image: 2048 points, then those under the first position on the CPU"
    image=(marchenko-image --reflection "${kernel[@]}" --velocity 2400 --wavelet ricker:20 --json --quiet)
    "${image[@]}" --grid -465:465:30,0,100:1045:15 --device cuda -o result.h5
    "${image[@]}" --grid -465,0,100:325:15 --device cpu -o check.h5
    peers compare result.h5 check.h5
}

# compared COMMAND...: times the program, and then the earlier one, whose result is before.h5.
compared() {
    rm -f result.h5 before.h5
    measure "$@" -o result.h5
    [[ -z ${TLRS_BEFORE:-} ]] || measure "$TLRS_BEFORE/$1" "${@:2}" -o before.h5
}

# The earlier program gets a part of each volume that spans its depths.
stage_jobs() {
    make_carpet
    local kernel=(carpet1e-2/*.tlr) columns bench kind velocity
    for columns in 1 8 32 128 512; do
        for bench in tlr-bench ${TLRS_BEFORE:+"$TLRS_BEFORE/tlr-bench"}; do
            echo "$bench, $columns right-hand side(s)"
            "$bench" "${kernel[@]}" --device cuda --rhs "$columns" --repeats 31 --json --quiet
        done
    done
    local mdd=(mdd-invert --down "${kernel[@]}" --up "${kernel[@]}" --stop 0 --device cuda)
    echo "mdd-invert: one virtual source, three times, and then 512"
    for _ in 1 2 3; do compared "${mdd[@]}" --virtual-sources 4644; done
    compared "${mdd[@]}" --virtual-sources 4644:5156
    rm -f result.h5 before.h5
    local image=(marchenko-image --reflection "${kernel[@]}" --wavelet ricker:20 --device cuda)
    for kind in ${MODELS:-constant smooth sharp}; do
        velocity=2400
        [[ $kind == constant ]] || { velocity=$kind.h5 && peers lens "$kind" "$velocity"; }
        echo "marchenko-image: 100,000 points, $kind"
        measure "${image[@]}" --velocity "$velocity" --grid "-490:490:20,-390:390:20,100:1080:20" -o "image-$kind.h5"
        local part="-490:490:140,-310:290:40,100:1080:40"
        echo "a part of it from zero, with --stop 1e-3"
        "${image[@]}" --velocity "$velocity" --grid "$part" --stop 1e-3 -o check.h5 --quiet
        peers compare-images "image-$kind.h5" check.h5
        [[ $kind == constant ]] || part="-290:290:580,-190:190:380,100:1080:40"
        if [[ $kind == smooth ]]; then
            echo "a part of it from bent rays"
            "$python" "$scripts/bent_rays.py" cuda "$velocity" "$part" rays.h5 "${kernel[@]}"
            peers compare-images "image-$kind.h5" rays.h5
        fi
        [[ -n ${TLRS_BEFORE:-} && $kind != sharp ]] || continue
        measure "$TLRS_BEFORE/${image[0]}" "${image[@]:1}" --velocity "$velocity" --grid "$part" -o before.h5
        peers compare-images "image-$kind.h5" before.h5
        [[ $kind == constant ]] || { echo "the earlier program against the rays" && peers compare-images before.h5 rays.h5; }
    done
}

# Every tenth slice takes 46 GB for the two fields.
stage_seabed() {
    local field
    seis-synth seabed --sources 217x120 --receivers 177x90 --spacing 20 --every 10 -o seabed --quiet
    for field in down up; do
        measure tlr-compress "seabed/$field.h5" -o "$field.tlr" --device cuda
    done
    local mdd=(mdd-invert --down down.tlr --up up.tlr --solver direct --damp 0.03 --to kernel --device cuda -o result.tlr)
    measure "${mdd[@]}"
    tlr-info result.tlr --slices
    echo "the 27 Hz slice alone"
    for field in down up; do
        measure tlr-compress "seabed/$field.h5" -o "$field.tlr" --fmin 26 --fmax 28 --device cuda
    done
    measure "${mdd[@]}"
    if [[ -n ${TLRS_BEFORE:-} ]]; then
        for field in down up; do
            measure "$TLRS_BEFORE/tlr-compress" "seabed/$field.h5" -o "$field.tlr" --fmin 26 --fmax 28
        done
        measure "$TLRS_BEFORE/mdd-invert" --down down.tlr --up up.tlr --solver direct --damp 0.03 --to slices -o before.h5
        measure "$TLRS_BEFORE/tlr-compress" before.h5 -o before.tlr
    fi
    rm -r seabed
}

make_filled() {
    [[ -e filled$1.tlr ]] || "$python" "$scripts/shapes.py" fill "$scripts/../data/carpet/shapes-$1.npz" -o "filled$1.tlr"
}

stage_gpu-quick() {
    for tolerance in $TOLERANCES; do
        make_filled "$tolerance"
        show tlr-bench "filled$tolerance.tlr" --device cuda --repeats 301
    done
}

# The up-going gathers are any that have the right shape.
stage_overlap() {
    make_filled 1e-2
    local mdd=(mdd-invert --down filled1e-2.tlr --stop 0 --device cuda) iterations overlap
    "${mdd[@]}" --up filled1e-2.tlr --virtual-sources 4644:5028 --iterations 1 -o up.h5 --quiet
    for iterations in 30 200; do
        for overlap in 0 "" "" 0; do
            echo "TLRS_OVERLAP=$overlap"
            TLRS_OVERLAP=$overlap measure "${mdd[@]}" --up up.h5 --iterations "$iterations" -o result.h5
            rm result.h5
        done
    done
    rm up.h5
}

stage_output() {
    make_filled 1e-2
    local mdd=(mdd-invert --down filled1e-2.tlr --up filled1e-2.tlr --virtual-sources 4644:5156 --stop 0 --device cuda) fields
    for fields in residual data,residual data,adjoint,residual; do
        rm -f result.h5
        measure "${mdd[@]}" --fields "$fields" -o result.h5
    done
    local bytes
    bytes=$(stat -c %s result.h5)
    rm result.h5
    peers writes "$bytes"
}

stage_direct() {
    make_carpet
    local kernel=(carpet1e-2/*.tlr) mdd
    show tlr-bench --triangular 16384 --device cuda
    echo "all virtual sources, and the same in single precision"
    tlr-bench "${kernel[@]}" --direct-mdd 0.03 --device cuda --quiet
    tlr-bench "${kernel[@]}" --direct-mdd 0.03 --device cuda --quiet --exact-products
    echo "two virtual sources, directly and by LSQR run to convergence"
    mdd=(mdd-invert --down "${kernel[@]}" --up "${kernel[@]}" --virtual-sources 4644:4646 --damp 0.03 --device cuda --json --quiet)
    "${mdd[@]}" --solver direct -o result.h5
    "${mdd[@]}" --iterations 500 -o check.h5
    peers compare result.h5 check.h5
    echo "from two kernels to one, files included"
    # Equal fields give a spike at time zero, so half of it lies at negative times and gets a warning.
    mdd=(mdd-invert --down "${kernel[@]}" --up "${kernel[@]}" --solver direct --damp 0.03 --to kernel -o result.tlr --device cuda --json --quiet)
    "${mdd[@]}"
    "${mdd[@]}" --reciprocal
}

# The whole result is 115 GB, so the shots are solved in runs of 1280 (15 GB), each deleted in
# turn. Carpet has no surface multiples, so its filter gets a warning; the work is the same.
stage_srme() {
    make_carpet
    local kernel=(carpet1e-2/*.tlr) first
    for ((first = 0; first < 9801; first += 1280)); do
        seis-srme --kernel "${kernel[@]}" --signature spike --shots "$first:$((first > 8521 ? 9801 : first + 1280))" \
            --device cuda -o result.h5 --json --quiet
        rm result.h5
    done | tee srme.json
    "$python" -c 'import json, sys
runs = [json.loads(line) for line in sys.stdin]
shots = sum(run["solve_seconds"] - run["filter_seconds"] for run in runs)
print("seconds for the filter", runs[0]["filter_seconds"], "and for all shots", shots)' <srme.json
    seis-check --reflection "${kernel[@]}" --device cuda --json --quiet
}

make_tenth_slices() {
    [[ -e tenth.h5 ]] || { seis-synth carpet -o . --fmin 1.6 --every 10 --quiet && mv reflection.h5 tenth.h5; }
}

make_tenth() {
    [[ -e tenth.tlr ]] || { make_tenth_slices && tlr-compress tenth.h5 -o tenth.tlr --quiet; }
}

stage_compress() {
    make_tenth_slices
    for _ in 1 2 3; do measure tlr-compress tenth.h5 -o tenth.tlr --device cpu; done
    peers svd tenth.h5 tenth.tlr
    measure tlr-compress tenth.h5 -o sample.tlr --fmin 24 --fmax 26 --device cpu
    measure tlr-compress tenth.h5 -o sample.tlr --fmin 24 --fmax 26 --exact-svd
}

stage_compress-gpu() {
    local device
    seis-synth carpet -o third --fmin 0.3 --every 3 --quiet
    for device in cpu cuda cuda cuda; do measure tlr-compress third/reflection.h5 -o third.tlr --device "$device"; done
    rm -r third
}

stage_cpu() {
    make_tenth
    show tlr-bench tenth.tlr --device cpu --baseline --memory 8G
    show tlr-bench tenth.tlr --device cpu --rhs 64 --dense --repeats 7 --memory 8G
}

stage_cpu-quick() {
    make_filled 1e-2
    TLRS_CPU_KERNELS=avx2 show tlr-bench filled1e-2.tlr --device cpu --repeats 31
    show tlr-bench filled1e-2.tlr --device cpu --repeats 31
}

stage_ranks() {
    make_tenth
    local job=(marchenko-image --reflection tenth.tlr --velocity 2400 --wavelet ricker:20 --grid "-465:465:30,0:30:30,700"
        --batch 16 --iterations 3 --stop 0 --device cpu -o result.h5) ranks
    measure "${job[@]}"
    for ((ranks = cores; ranks >= 1; ranks /= 2)); do
        measure mpirun --allow-run-as-root --oversubscribe --bind-to none -np "$ranks" "${job[@]}" --threads 1
    done
}

stage_growth() {
    make_tenth
    local job=(--iterations 10 --stop 0 --device cpu -o result.h5) sources
    for sources in 16 160; do
        measure mdd-invert --down tenth.tlr --up tenth.tlr "${job[@]}" --virtual-sources "0:$sources" --batch 16
    done
    seis-synth carpet -o small --stations 38x26 --fmin 1.6 --every 10 --quiet
    measure tlr-compress small/reflection.h5 -o small.tlr --device cpu
    measure mdd-invert --down small.tlr --up small.tlr "${job[@]}" --virtual-sources 0:160 --batch 16
    seis-synth carpet -o large --sources 217x120 --receivers 177x90 --fmin 24.9 --fmax 25.1 --quiet
    measure tlr-compress large/reflection.h5 -o large.tlr --device cpu
    rm -r large
    tlr-info large.tlr --verify
    show tlr-bench large.tlr --device cpu --rhs 64 --repeats 7
    measure mdd-invert --down large.tlr --up large.tlr "${job[@]}" --virtual-sources 0:16
}

stage_pylops() {
    xz -dc "$scripts/../data/syncline/shots.su.xz" | seis-import - --fmax 45 -o line.h5 --quiet
    tlr-compress line.h5 -o line.tlr --quiet
    seq -f '%g 0 920' -500 10 500 >line.txt
    peers marchenko line.h5 line.tlr line.txt 15 2
    [[ -e one.tlr ]] || { seis-synth carpet -o one --stations 41x41 --quiet && tlr-compress one/reflection.h5 -o one.tlr --quiet; }
    echo "0 0 700" >one.txt
    tlr-bench one.tlr --device cpu --quiet | sed -n 1p
    peers marchenko one/reflection.h5 one.tlr one.txt 20 1
}

stage_call() {
    make_carpet
    peers call cuda carpet1e-2/*.tlr
}

stage_operator() {
    [[ -e one/reflection.h5 ]] || seis-synth carpet -o one --stations 41x41 --quiet
    [[ -e nodes/up.h5 ]] || seis-synth seabed -o nodes --stations 41x41 --quiet
    local fields
    for fields in one/reflection.h5:one/reflection.h5 nodes/down.h5:nodes/up.h5; do
        peers mdd "${fields%:*}" "${fields#*:}" 1 10
        echo "the same, without NumPy's BLAS spinning between its calls"
        OPENBLAS_THREAD_TIMEOUT=10 peers mdd "${fields%:*}" "${fields#*:}" 1 10
    done
}

stage_control() {
    show tlr-bench --reconstructor 20000 --baseline --device cpu
    show tlr-bench --fit 4000 --baseline --device cpu
    show tlr-bench --riccati 2000 --device cpu
}

stage_control-gpu() {
    show tlr-bench --reconstructor 20000 --baseline --device cuda
    show tlr-bench --reconstructor 20000 --rate 1000 --repeats 20000 --device cuda
    show tlr-bench --fit 10000 --baseline --device cuda
    show tlr-bench --fit 40000 --device cuda
    show tlr-bench --riccati 28210 --device cuda
}

for stage in "$@"; do
    declare -F "stage_$stage" >/dev/null || { echo "$0: no stage '$stage'; run it without arguments for the list" >&2; exit 2; }
    echo "== $stage, after $SECONDS s"
    "stage_$stage"
done

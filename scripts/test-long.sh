#!/usr/bin/env bash
# The tests that are too long for every change. Name stages to run only those: kills, flips,
# nodes, noise, earths, lint, sanitize, slurm, packages, python, conda. docs/cluster.md says what each
# does and needs.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

export TLRS_LONG=1
pytest=("$VENV/bin/python" -m pytest --quiet --capture=no)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

stage_kills() {
    "${pytest[@]}" tests/programs/test_resume.py -k random_kills
}

stage_flips() {
    "${pytest[@]}" tests/programs/test_integrity.py -k bit_flips
}

stage_earths() {
    "${pytest[@]}" tests/programs/test_srme.py tests/programs/test_check.py \
        tests/programs/test_streamer.py
    "${pytest[@]}" tests/programs/test_slurm.py -k streamer
    "${pytest[@]}" -m long
}

stage_lint() {
    ANALYZER_NODES=225000 .ci/run lint
}

stage_noise() {
    "${pytest[@]}" tests/programs/test_denoise_long.py
}

stage_nodes() {
    "${pytest[@]}" tests/programs/test_ocean_bottom.py
}

stage_sanitize() {
    TLRS_LONG='' run_sanitized all
}

stage_slurm() {
    install_packages slurm-wlm munge iproute2
    tests/slurm/one-node.sh "${pytest[@]}" tests/programs/test_slurm.py -k real
}

# demo_job PREFIX: from that installation alone, with the result of the clone's demo.
demo_job() {
    local job centre
    job=$(mktemp -d -p "$scratch")
    centre=$(grep -o '"central_receiver": [0-9]*' "$scratch/demo/synth.json")
    (
        cd "$job"
        PATH=$1/bin
        seis-synth seabed -o . --quiet
        tlr-compress down.h5 -o down.tlr --quiet
        mdd-invert --down down.tlr --up up.h5 --virtual-sources "${centre##* }" -o r.h5 --quiet
    )
    PYTHONPATH=tests/programs "$VENV/bin/python" - "$job/r.h5" "$scratch/demo/reflectivity.h5" <<'PYTHON'
import sys
from surveys import misfit, read
difference = misfit(*map(read, sys.argv[1:]))
print("difference from the clone's result:", difference)
sys.exit(int(not difference < 1e-5))
PYTHON
    rm -rf "$job"
}

stage_packages() {
    install_packages git dpkg-dev file
    git clone --quiet . "$scratch/clone"
    "$scratch/clone/scripts/demo.sh" -DTLRS_TESTS=OFF
    cpack --config "$scratch/clone/build/CPackConfig.cmake" -B "$scratch"
    mv "$scratch/clone/build/demo" "$scratch"
    rm -rf "$scratch/clone"
    mkdir "$scratch/tar"
    tar -xzf "$scratch"/*.tar.gz -C "$scratch/tar" --strip-components=1
    dpkg-deb --extract "$scratch"/*.deb "$scratch/deb"
    dpkg-deb --field "$scratch"/*.deb Depends
    demo_job "$scratch/tar"
    demo_job "$scratch/deb/usr"
}

# test_installed NAME REQUIREMENT...: in a fresh environment, away from the sources and the build.
test_installed() {
    local env=$scratch/$1 copy=$scratch/$1-tests
    python3 -m venv "$env"
    "$env/bin/pip" install --quiet --disable-pip-version-check --no-compile "${@:2}" mpi4py pytest xarray
    mkdir -p "$copy/tests"
    cp -r docs pyproject.toml "$copy"
    cp -r tests/programs "$copy/tests"
    (cd "$copy" && env -u TLRS_LIB -u PYTHONPATH TLRS_BIN="$env/bin" "$env/bin/python" -m pytest --quiet \
        tests/programs/test_python*.py)
    "$env/bin/tlrseis-submit" --help >/dev/null
    [[ -x $env/share/tlrseis/slurm/step.sh ]]
}

stage_python() {
    install_packages git
    "$VENV/bin/python" -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$scratch" .
    test_installed wheel "$(echo "$scratch"/tlrseis-*.whl)[pylops,plot]"
    git clone --quiet --bare . "$scratch/tlrseis.git"
    test_installed git "git+file://$scratch/tlrseis.git" h5py matplotlib pylops
}

stage_conda() {
    local conda=(micromamba run --prefix "$scratch/env") folder=$scratch/build
    micromamba create --quiet --yes --prefix "$scratch/env" --file scripts/environment.yml
    "${conda[@]}" cmake -S . -B "$folder" -DTLRS_CUDA=OFF -DTLRS_TESTS=OFF \
        -DCMAKE_PREFIX_PATH="$scratch/env"
    "${conda[@]}" cmake --build "$folder" --parallel "$(nproc)"
    # conda-forge's matio is not built for HDF5 2, so this build reads no MAT 5 files. The guide's
    # example is built only with the unit tests.
    TLRS_LONG='' TLRS_BIN=$folder/bin "${conda[@]}" "${pytest[@]}" -m 'not slow' -n 2 \
        -k 'not (mat5 or layout_of_the_public or example_problem)'
}

(($#)) || set -- kills flips nodes noise earths lint sanitize slurm packages python conda
install_tools
build build
for stage in "$@"; do
    say "Stage $stage"
    "stage_$stage"
done
say "Passed in $SECONDS s"

# shellcheck shell=bash
# Sourced by the other scripts: installs what is missing and builds. Leaves the shell in the
# project's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

BUILD_PACKAGES=(build-essential cmake pkg-config libfftw3-dev libhdf5-dev zlib1g-dev libopenblas-dev
    liblapacke-dev libopenmpi-dev openmpi-bin libmatio-dev libpng-dev netcdf-bin check python3
    python3-venv libzip-dev)
VENV=$PWD/build/venv
# Python compiles a module when it is first used, which spares most of the time of installing.
export PYTHONPYCACHEPREFIX=$PWD/build/pycache
unset PYTHONDONTWRITEBYTECODE

say() {
    printf '== %s\n' "$*" >&2
}

# install_packages NAME...: those of the Debian packages that are not there yet.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "Not Debian or Ubuntu, so assuming the equivalents of: $*"
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "Missing packages, to be installed with apt-get: ${missing[*]}"
    if (($(id -u) != 0)); then
        as_root=(sudo)
        if ! command -v sudo >/dev/null || ! { sudo -n true 2>/dev/null || sudo -v; }; then
            say "That takes root or sudo. Have this run, then try again:"
            echo "apt-get install ${missing[*]}" >&2
            exit 1
        fi
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# install_python FILE: the requirements in FILE, into the project's own environment.
install_python() {
    local installed=$VENV/installed-${1//\//-}
    cmp -s "$1" "$installed" && "$VENV/bin/python" -c '' 2>/dev/null && return
    say "Installing the Python packages of $1 into build/venv"
    "$VENV/bin/python" -m pip --version &>/dev/null || python3 -m venv --clear "$VENV"
    "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
        --requirement "$1"
    cp "$1" "$installed"
}

# build FOLDER [CMAKE OPTION]...: shows the log only on failure.
build() {
    local folder=$1 log=$1/build.log
    shift
    say "Building in $folder"
    mkdir -p "$folder"
    if ! { cmake -S . -B "$folder" "$@" && cmake --build "$folder" --parallel "$(nproc)"; } &>"$log"; then
        tail -n 60 "$log" >&2
        say "The build failed; all its output is in $log"
        exit 1
    fi
}

install_tools() {
    install_packages "${BUILD_PACKAGES[@]}"
    install_python scripts/requirements.txt
}

# run_tests FOLDER [PYTEST OPTION]...: the Check suites and the program tests of that build, less
# the suites whose label is in $left_out.
run_tests() {
    local folder=$1 jobs=$(($(nproc) < 2 ? 1 : $(nproc) < 4 ? $(nproc) + 1 : 4))
    shift
    # Tests share the cores, so a waiting thread must not spin.
    local -x OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 OMPI_MCA_pml=ob1 OMPI_MCA_mpi_yield_when_idle=1
    local -x OMPI_MCA_btl=^tcp,ofi,openib,uct # the search for a network can take seconds
    ctest --test-dir "$folder" --output-on-failure --no-tests=error --parallel "$jobs" \
        ${left_out:+--label-exclude "$left_out"}
    TLRS_BIN=$folder/bin "$VENV/bin/python" -m pytest --quiet --numprocesses "$jobs" --dist worksteal "$@"
}

build_sanitized() {
    build build/sanitize -DTLRS_SANITIZE=ON -DTLRS_CUDA=OFF -DCMAKE_BUILD_TYPE=RelWithDebInfo \
        -DCMAKE_C_FLAGS_RELWITHDEBINFO='-O1 -g1'
}

# run_sanitized all|light: the second leaves out the tests that are marked heavy.
run_sanitized() {
    local left_out=
    [[ $1 == all ]] || left_out=heavy
    build_sanitized
    say "Testing under AddressSanitizer and UndefinedBehaviorSanitizer"
    # A small quarantine spares each short run most of its page faults.
    local -x ASAN_OPTIONS=allocator_may_return_null=1:quarantine_size_mb=16 UBSAN_OPTIONS=print_stacktrace=1
    # The ignored files test scripts, data or the memory that a sanitizer distorts, and Python cannot
    # load a sanitized library.
    run_tests build/sanitize -m "not slow${left_out:+ and not $left_out}" \
        --ignore=tests/programs/test_{slurm,datasets,sizing}.py --ignore-glob='*/test_python*.py'
}

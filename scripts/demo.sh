#!/usr/bin/env bash
# Installs what is missing, builds, and removes the sea surface's multiples from a synthetic 3-D
# ocean-bottom survey. The files and the picture are left in build/demo. Arguments go to CMake.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

# step SUMMARY PROGRAM ARGUMENT...: shows the command, runs it, and keeps its --json summary.
step() {
    local summary=$1
    shift
    say "$*"
    "$@" --json >"$summary"
}

install_tools
build build "$@"
root=$PWD
PATH=$root/build/bin:$PATH
mkdir -p build/demo
cd build/demo

step synth.json seis-synth seabed -o .
centre=$("$VENV/bin/python" -c 'import json; print(json.load(open("synth.json"))["central_receiver"])')
step compress.json tlr-compress down.h5 -o down.tlr
step invert.json mdd-invert --down down.tlr --up up.h5 --virtual-sources "$centre" -o reflectivity.h5
"$VENV/bin/python" "$root/scripts/demo_report.py" "$PWD"

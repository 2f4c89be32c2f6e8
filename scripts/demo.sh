#!/usr/bin/env bash
# Installs what is missing and builds. Then removes the sea surface's multiples from a synthetic 3-D
# ocean-bottom survey, images a 2-D line without its internal multiples, and takes a line of nodes
# from its sensors to an image. The files and the pictures are left in build/demo. Arguments go to
# CMake.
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

xz -dc "$root/data/syncline/shots.su.xz" | step import.json seis-import - --fmax 45 -o reflection.h5
step reflection.json tlr-compress reflection.h5 -o reflection.tlr
step image.json marchenko-image --reflection reflection.tlr --scale 2 --velocity 2400 \
    --wavelet ricker:15 --grid -500:500:50,0,100:1400:10 -o image.h5

mkdir -p nodes
cd nodes
for sensor in p vz; do
    xz -dc "$root/data/seabed/$sensor.su.xz" | step "$sensor.json" seis-import - --fmax 39 -o "$sensor.h5"
done
step separate.json seis-separate --pressure p.h5 --vz vz.h5 --calibrate --down down.h5 --up up.h5
step down.json tlr-compress down.h5 -o down.tlr
step up.json tlr-compress up.h5 -o up.tlr
step invert.json mdd-invert --down down.tlr --up up.tlr --solver direct --reciprocal --damp auto \
    --to kernel -o reflection.tlr
step image.json marchenko-image --reflection reflection.tlr --velocity "$root/data/seabed/velocity.h5" \
    --wavelet ricker:14 --grid -400:400:100,0,260:900:10 -o image.h5
step shot.json seis-import reflection.tlr --to gathers --shots 40 -o shot.h5
cd ..
"$VENV/bin/python" "$root/scripts/demo_report.py" "$PWD"

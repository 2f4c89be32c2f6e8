"""docs/ocean-bottom.md: its jobs as they are written, and its table of accuracy."""

import os
import re
import subprocess
from dataclasses import replace

import buried_source
import datasets
import numpy as np
import pytest
from launch import BIN, LONG, ROOT
from scipy.signal import hilbert
from surface_earths import ricker
from surveys import Survey, correlation, read, write_gathers

pytestmark = pytest.mark.skipif(not LONG, reason="run scripts/test-long.sh")
DIRECT = "--reciprocal --solver direct --damp"


def test_the_manuals_jobs_find_the_interfaces_without_a_warning(tmp_path):
    (tmp_path / "data").symlink_to(ROOT / "data")
    jobs = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/ocean-bottom.md").read_text())
    command = ["bash", "-euo", "pipefail", "-c", "".join(jobs)]
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    done = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    for name in ("image.h5", "sparse.h5"):
        image, x, z = (read(tmp_path / name, dataset) for dataset in ("data", "x", "z"))
        for depths in buried_source.interfaces(x):
            nearby = np.where(abs(z - depths[:, None]) < 70, image[:, 0], -np.inf)
            assert np.abs(z[nearby.argmax(1)] - depths).max() <= 10


def with_traces(survey, traces):
    spectra = np.fft.rfft(traces, survey.nfft)[..., survey.bins]
    return replace(survey, slices=spectra.transpose(2, 0, 1))


@pytest.fixture(scope="module")
def sensors():
    shots = [datasets.load_shots(datasets.DATA / f"seabed/{name}.su.xz") for name in ("p", "vz")]
    stations = [
        np.c_[x, 0 * x, 0 * x + z] for x, z in ((shots[0].source_x, 15), (shots[0].receiver_x, 200))
    ]
    empty = Survey(
        np.zeros(0), np.arange(160), stations[0], stations[1], np.full(81, 20.0), 512, 0.008
    )
    return [with_traces(empty, sensor.traces) for sensor in shots]


def separated(run, folder, pressure, vz, *options):
    inputs = "--pressure", pressure.write(folder / "p.h5"), "--vz", vz.write(folder / "vz.h5")
    run("seis-separate", *inputs, *options, "--down", folder / "down.h5", "--up", folder / "up.h5")
    return [
        replace(pressure, slices=read(folder / name, "slices")) for name in ("down.h5", "up.h5")
    ]


def deconvolved(run, folder, down, up, options):
    """The correlation with the truth once the result has its wavelet, and the log."""
    run("tlr-compress", down.write(folder / "down.h5"), "-o", folder / "down.tlr")
    inputs = "--down", folder / "down.tlr", "--up", up.write(folder / "up.h5"), *options.split()
    log = run("mdd-invert", *inputs, "--virtual-sources", 40, "-o", folder / "x.h5")["log"]
    frequency = np.fft.rfftfreq(512, 0.008)
    wavelet = np.sin(np.pi / 2 * np.interp(frequency, [0, 4, 28, 36], [0, 1, 1, 0])) ** 2
    result = np.fft.irfft(np.fft.rfft(read(folder / "x.h5")[0], 512) * wavelet)[:, :256]
    score = correlation(result, datasets.load_shots(datasets.DATA / "seabed/truth.su").traces[0])
    print(f"{options or 'no option'}: {score:.3f}")
    return score, log


def with_noise(survey, level, seed):
    traces = survey.traces()[..., : survey.nt]
    white = np.random.default_rng(seed).normal(size=traces.shape)
    noise = with_traces(survey, white).traces()[..., : survey.nt]
    return with_traces(
        survey, traces + noise * level * np.linalg.norm(traces) / np.linalg.norm(noise)
    )


@pytest.mark.parametrize(
    ("noise", "step", "options", "least"),
    [
        (0, 1, f"{DIRECT} 0.03", 0.975),
        (0, 1, "--reciprocal", 0.975),
        (0.3, 1, "--iterations auto", 0.79),
        (0.3, 1, f"{DIRECT} auto", 0.90),
        (0.3, 1, "--reciprocal --iterations auto", 0.90),
        (0, 3, "--reciprocal --mute 1500", 0.95),
    ],
)
def test_noise_and_few_sources(run, tmp_path, sensors, noise, step, options, least):
    fields = separated(run, tmp_path, *sensors)
    if noise:
        fields = [with_noise(field, noise, seed) for seed, field in enumerate(fields)]
    fields = [
        replace(field, slices=field.slices[:, ::step], sources=field.sources[::step])
        for field in fields
    ]
    score, log = deconvolved(run, tmp_path, *fields, options)
    assert score >= least > deconvolved(run, tmp_path, *fields, "")[0] and "warning" not in log


def test_faulty_nodes(run, tmp_path, sensors):
    random, (pressure, vz) = np.random.default_rng(1), sensors
    gains = 2 ** random.uniform(-1, 1, 81) * np.where(np.arange(81) % 7 == 3, -1, 1)
    late = np.exp(-2j * np.pi * vz.bins / vz.nfft)[:, None, None]
    nodes = vz.receivers + np.outer(random.uniform(-2.5, 2.5, 81), (1, 0, 0))
    faulty = (
        replace(pressure, receivers=nodes),
        replace(vz, slices=vz.slices * gains * late, receivers=nodes),
    )
    fields = separated(run, tmp_path, *faulty, "--calibrate")
    score, log = deconvolved(run, tmp_path, *fields, f"{DIRECT} 0.03")
    assert score >= 0.96 and "warning" not in log
    assert deconvolved(run, tmp_path, *separated(run, tmp_path, *faulty), "")[0] < 0.8


@pytest.fixture(scope="module")
def buried(sensors):
    """From the buried source: the direct wave at the sea surface and its times; the down-going
    field at the nodes; and the times of the direct wave at the nodes' mirror images."""
    shots, nodes = (
        np.searchsorted(buried_source.X, xyz[:, 0])
        for xyz in (sensors[0].sources, sensors[0].receivers)
    )
    first = buried_source.record([0, -200], 2, free_surface=False, samples=128)[0]
    times = 0.008 * abs(hilbert(first)).argmax(2)
    lag = abs(0.008 * np.arange(256) - times[0, shots, None])
    direct = first[0, shots] * np.sin(np.pi / 2 * np.interp(lag, [0.06, 0.09], [1, 0])) ** 2
    recorded = [
        datasets.Shots(traces[:, nodes], np.zeros(1), buried_source.X[nodes], 0.008)
        for traces in buried_source.record([200])
    ]
    return direct, times[0, shots], datasets.one_way_fields(*recorded)[0][0], times[1, nodes]


@pytest.mark.parametrize("over", ["receivers", "sources"])
def test_every_fourth_node_upside_down_gives_the_coda(run, tmp_path, sensors, buried, over):
    """Marchenko's Green's function at the sea surface is carried to the nodes by -down^T, and
    compared there with finite differences. Over the receivers, all nodes serve the separation."""
    direct, traveltime, truth, arrival = buried

    def sparse(survey):
        nodes = {"receivers": survey.receivers[::4], "weights": 4 * survey.weights[::4]}
        return replace(survey, slices=survey.slices[..., ::4], **nodes)

    if over == "sources":
        down = separated(run, tmp_path, *map(sparse, sensors), "--over", over)[0]
    else:
        down = sparse(separated(run, tmp_path, *sensors)[0])
    down = replace(down, sources=down.sources * (1, 1, 0))
    kernel, reflection, green = (tmp_path / name for name in ("d.tlr", "r.tlr", "green.h5"))
    run("tlr-compress", down.write(tmp_path / "d.h5"), "-o", kernel)
    options = f"--upside-down {DIRECT} 0.03 --to kernel".split()
    assert "warning" not in run("mdd-invert", "--down", kernel, *options, "-o", reflection)["log"]
    stations = [(0, 0, 620)], down.sources
    given = write_gathers(
        tmp_path / "direct.h5", direct[None], *stations, 0.008, traveltime=traveltime[None]
    )
    run("marchenko-invert", "--reflection", reflection, "--direct", given, "-o", green)

    time, hertz = read(green, "time"), down.bins / (512 * 0.008)
    spectra = np.fft.rfft(read(green)[0][:, time >= 0], 512)[:, down.bins]
    found = np.fft.irfft(-np.einsum("fsr,sf->rf", down.slices, spectra), 512)[:, :256]
    ghosted = ricker(hertz, 14) * 1j * np.sin(2 * np.pi * hertz * 15 / datasets.WATER_VELOCITY)
    wanted = np.fft.irfft(np.fft.rfft(truth[::4], 512)[:, down.bins] * ghosted, 512)[:, :256]
    time = 0.008 * np.arange(256)
    coda = (time > arrival[::4, None] + 0.16) & (time < 1.7)
    score = correlation(found[coda], wanted[coda])
    print(f"upside down, separated over the {over}: {score:.3f}")
    assert score >= 0.95

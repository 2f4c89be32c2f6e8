"""mdd-invert on ocean-bottom data: accuracy against the truth, sparse nodes, and the warnings."""

from dataclasses import replace

import datasets
import numpy as np
import pytest
from surveys import Survey, correlation, misfit, read
from test_mdd import compress
from test_mdd_direct import DIRECT, dense_answer, stored

NFFT, DT = 128, 0.008


def line(count, spacing, depth):
    return np.c_[spacing * (np.arange(count) - count // 2), np.zeros(count), np.full(count, depth)]


def flat_earth(receivers, below=90.0, speed=1500.0, delay=0.0):
    """Down, up and the direct wave, for one reflector under a sea surface, exact in f-k."""
    sources, bins = line(41, 20.0, 10.0), np.arange(1, 36)
    frequency, depth = bins[:, None] / (NFFT * DT), receivers[0, 2]
    wavenumber = 2 * np.pi * np.fft.fftfreq(512, 10.0)
    sine = np.minimum(abs(wavenumber) * speed / (2 * np.pi * frequency), 1)
    vertical = 2 * np.pi * frequency / speed * np.sqrt(1 - sine**2)
    wavelet = frequency**2 * np.exp(-((frequency / 14) ** 2) - 2j * np.pi * frequency * delay)
    direct = wavelet * np.cos(np.pi / 2 * sine**3) * np.sin(10 * vertical) / frequency
    direct = direct * np.exp(-1j * vertical * depth)
    response = 0.3 * np.exp(-2j * vertical * below)
    down = direct / (1 + response * np.exp(-2j * vertical * depth))
    offsets = np.rint((receivers[:, 0] - sources[:, :1]) / 10).astype(int)
    weights = np.full(len(receivers), receivers[1, 0] - receivers[0, 0])
    return [
        Survey(np.fft.ifft(field)[:, offsets], bins, sources, receivers, weights, NFFT, DT)
        for field in (down, down * response, direct)
    ]


def warnings_of(run, folder, down, up, *options):
    given = (
        "--down",
        compress(run, down, folder / "d.tlr", "--tol", 1e-2),
        "--up",
        up.write(folder / "u.h5"),
    )
    middle = len(down.receivers) // 2
    log = run("mdd-invert", *given, "--virtual-sources", middle, *options, "-o", folder / "x.h5")[
        "log"
    ]
    return "\n".join(line for line in log.splitlines() if "warning" in line)


def test_faults_get_a_warning_and_sound_data_none(run, tmp_path):
    nodes = line(61, 20.0, 120.0)
    down, up, _ = flat_earth(nodes)
    assert not warnings_of(run, tmp_path, down, up)
    assert not warnings_of(run, tmp_path, down, up, "--causal")
    assert "reversed vz" in warnings_of(run, tmp_path, up, down)
    shuffled = replace(up, slices=np.random.default_rng(0).permutation(up.slices, axis=1))
    assert "residual is high" in warnings_of(
        run, tmp_path, down, shuffled, *DIRECT, 0.03, "--to", "slices"
    )

    on_the_bed = flat_earth(nodes, below=0)[:2]
    assert "--two-sided" in warnings_of(run, tmp_path, *on_the_bed)
    assert "without --causal" in warnings_of(run, tmp_path, *on_the_bed, "--causal")
    assert not warnings_of(run, tmp_path, *on_the_bed, "--two-sided")

    assert "100 m apart" in warnings_of(run, tmp_path, *flat_earth(line(13, 100.0, 120.0))[:2])
    in_rock = flat_earth(line(21, 60.0, 120.0), below=250, speed=4500)[:2]
    assert "sparse" not in warnings_of(run, tmp_path, *in_rock)


@pytest.mark.parametrize(
    ("speed", "delay", "options", "ranks"),
    [(1500, 0, "--to slices --solver direct", 2), (1900, 0.05, "--iterations 300", 1)],
)
def test_upside_down(run, tmp_path, device, speed, delay, options, ranks):
    down, _, direct = flat_earth(line(9, 80.0, 160.0), 60, speed, delay)
    kernel, out = (
        compress(run, down, tmp_path / "d.tlr", "--tol", 1e-3, "--tile", 8),
        tmp_path / "x.h5",
    )
    job = "mdd-invert", "--down", kernel, "--upside-down", "--damp", 0.1, *options.split()
    log = run(*job, *device, "-o", out, ranks=ranks)["log"]
    assert "warning" not in log
    assert float(log.split("travels at ")[1].split()[0]) == pytest.approx(speed, 0.06)

    def turned(slices):
        return Survey(
            slices.swapaxes(1, 2),
            down.bins,
            down.receivers,
            down.sources,
            np.full(41, 20.0),
            NFFT,
            DT,
        )

    multiples = turned(down.slices - direct.slices).traces()[..., : down.nt]
    data = np.fft.rfft(multiples, NFFT)[..., down.bins].transpose(2, 1, 0)
    wanted = dense_answer(turned(-stored(run, down, kernel).slices), turned(data), 0.1)[0]
    if "slices" in options:
        assert misfit(read(out, "slices"), wanted.slices) < 0.1
        assert np.array_equal(read(out, "receiver_xyz"), down.sources)
    else:
        assert misfit(read(out), wanted.traces()[..., : down.nt]) < 0.1
        assert np.array_equal(read(out, "gather_xyz"), down.sources)


def test_upside_down_needs_depths_and_deep_water(run, tmp_path):
    down = flat_earth(line(9, 80.0, 30.0), 0)[0]
    job = "mdd-invert", "--upside-down", "--virtual-sources", 20, "-o", tmp_path / "x.h5", "--down"
    assert "no quiet time" in run(*job, compress(run, down, tmp_path / "d.tlr"))["log"]
    level = replace(down, receivers=down.receivers * (1, 1, 0))
    assert "depths" in run.refused(*job, compress(run, level, tmp_path / "d.tlr"))


def with_noise(survey, level, seed):
    """White within the band, at that share of the field's rms."""
    traces = survey.traces()[..., : survey.nt]
    white = np.random.default_rng(seed).normal(size=traces.shape)
    noise = np.fft.irfft(np.fft.rfft(white, survey.nfft)[..., survey.bins], survey.nfft)[
        ..., : survey.nt
    ]
    traces = traces + noise * level * np.linalg.norm(traces) / np.linalg.norm(noise)
    return replace(
        survey, slices=np.fft.rfft(traces, survey.nfft)[..., survey.bins].transpose(2, 0, 1)
    )


def score(path, truth):
    """Over the whole gather, once the result has the truth's wavelet."""
    frequency = np.fft.rfftfreq(512, 0.008)
    wavelet = (
        np.sin(np.pi / 2 * np.clip(np.minimum(frequency / 4, (36 - frequency) / 8), 0, 1)) ** 2
    )
    return correlation(np.fft.irfft(np.fft.rfft(read(path)[0], 512) * wavelet)[:, :256], truth)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("noise", "step", "options", "least"),
    [
        (0, 1, "--reciprocal --solver direct --damp 0.03", 0.975),
        (0.3, 1, "--iterations auto", 0.79),
        (0.3, 1, "--reciprocal --solver direct --damp auto", 0.90),
        (0, 3, "--reciprocal --mute 1500 --iterations 15", 0.95),
    ],
)
def test_finite_difference_data(run, tmp_path, seabed, noise, step, options, least):
    fields, truth = seabed
    down, up = (
        replace(survey, slices=survey.slices[:, ::step], sources=survey.sources[::step])
        for survey in (
            with_noise(field, noise, seed) if noise else field for seed, field in enumerate(fields)
        )
    )
    assert not warnings_of(run, tmp_path, down, up, *options.split())
    assert score(tmp_path / "x.h5", truth) >= least


@pytest.fixture(scope="module")
def seabed(tmp_path_factory):
    folder = datasets.seabed(tmp_path_factory.mktemp("seabed"))
    stations = [read(folder / "down.h5", f"{side}_xyz") for side in ("source", "receiver")]
    fields = [
        Survey(
            read(folder / name, "slices"),
            np.arange(160),
            stations[0],
            stations[1],
            np.full(81, 20.0),
            512,
            0.008,
        )
        for name in ("down.h5", "up.h5")
    ]
    return fields, read(folder / "reflectivity_truth.h5")[0]

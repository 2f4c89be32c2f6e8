"""mdd-invert on ocean-bottom data: sparse nodes, and the warnings."""

from dataclasses import replace

import numpy as np
import pytest
from nodes import Water
from surveys import Survey, misfit, read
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
    as_kernel = *DIRECT, 0.03, "--to", "kernel"
    assert "reversed vz" in warnings_of(run, tmp_path, up, down, *as_kernel)
    assert not warnings_of(run, tmp_path, down, up, *as_kernel)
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


def test_upside_down_keeps_the_first_multiple_or_says_so(run, tmp_path):
    def job(depth, bed, bubble=0.0, nt=96):
        water, shots, nodes = Water(bed, peak=11, nt=nt), line(41, 20, 8), line(5, 100, depth)
        pressure, _, up = water.record(shots, nodes)
        wavelet = 1 + bubble * np.exp(-2j * np.pi * water.frequency * 0.12)[:, None, None]
        down = water.save(tmp_path / "d.h5", wavelet * (pressure - up), shots, nodes)
        run("tlr-compress", down, "-o", tmp_path / "d.tlr")
        options = "--upside-down", "--virtual-sources", 20, "--iterations", 5, "-o"
        return "mdd-invert", "--down", tmp_path / "d.tlr", *options, tmp_path / "x.h5"

    def cut(log):
        return float(log.split("cut off at ")[1].split()[0])

    log = run(*job(120, 120))["log"]
    assert 128 / 1500 + 0.05 < cut(log) < 352 / 1500 - 0.03 and "warning" not in log
    # This bubble comes just when the multiple of a sea bed at the nodes would.
    log = run(*job(100, 350, bubble=0.4))["log"]
    assert 108 / 1500 + 0.17 < cut(log) < 792 / 1500 and "unless the nodes hang" in log
    assert "import a longer record" in run.refused(*job(300, 300, nt=64))


def test_a_mute_in_kilometres_a_second_is_refused(run, tmp_path):
    job = "mdd-invert", "--down", "d.tlr", "--up", "u.h5", "-o", tmp_path / "x.h5"
    assert "--mute" in run.refused(*job, "--mute", 1.5, status=2)

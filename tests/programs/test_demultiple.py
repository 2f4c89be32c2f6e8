"""marchenko-demultiple against its equations solved densely, and on earths with known primaries."""

import lzma
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from datasets import DATA
from exact_earths import UP, arrivals, central, load, relative_error, ricker
from jobs import compressed
from surveys import Survey, edit, misfit, noise_survey, read, write_gathers

PROGRAM = "marchenko-demultiple"
CONVERGED = ("--stop", 1e-6, "--iterations", 300)
COMPENSATE = "--compensate-transmission"
WAVE = ("--slowness", 0.15, "--azimuth", 30, "--aperture-taper", 100)
ROUNDING = 2e-5  # single precision


class Noise:
    """Three random gathers and a random R, whose three lists of stations have three orders."""

    SAMPLES, OFFSET = 24, 2  # the window's ends fall on samples, which must be left out

    def __init__(self, run, folder):
        random = np.random.default_rng(5)
        survey = noise_survey(sources=(3, 2), receivers=(3, 2), nfft=64)
        self.run, self.survey = run, replace(survey, sources=survey.receivers)
        self.forward, self.conjugate = self.survey.matrix(), self.survey.matrix(conjugate=True)
        longest = np.flatnonzero(np.tile(np.arange(64), 6) < self.SAMPLES + 4)
        self.scale = 0.95 / np.linalg.norm(self.forward[np.ix_(longest, longest)], 2)
        self.dense = cache(self.solve_densely)
        mixed = random.permutation(6)
        stored = replace(survey, slices=survey.slices[:, mixed], sources=survey.receivers[mixed])
        self.kernel = compressed(run, stored, folder / "r.tlr", "--tol", 1e-6)
        self.data = random.normal(size=(3, 6, self.SAMPLES)) * [[[1]], [[1e-6]], [[1e6]]]
        self.delay = random.uniform(0, 7, (3, 6)) * [[1], [0], [0.5]] + [[0], [0], [3]]

    def arguments(self, folder, first_sample=0, delayed=False):
        order, dt = [4, 2, 0, 5, 1, 3], self.survey.dt
        more = {"delay": dt * self.delay[:, order]} if delayed else {}
        places = (np.ones((3, 3)), self.survey.receivers[order])
        write_gathers(folder / "in.h5", self.data[:, order], *places, dt, first_sample, **more)
        files = ("--reflection", self.kernel, "--input", folder / "in.h5", "-o", folder / "out.h5")
        return (PROGRAM, *files, "--scale", self.scale, "--window-offset", self.OFFSET * dt)

    def solve_densely(self, compensate, first_sample=0, delayed=False):
        """One solve for each output time, on a circular axis that starts 8 samples early."""
        index = np.arange(64) - 8
        forward, conjugate = self.scale * self.forward, self.scale * self.conjugate
        reach = self.OFFSET if compensate else -self.OFFSET
        result = np.full_like(self.data, np.nan)
        for gather, delay in enumerate(self.delay * delayed):
            d = np.pad(self.data[gather], ((0, 0), (8, 56 - self.SAMPLES))).ravel()
            opened = first_sample + index > self.OFFSET + delay[:, None]
            opened &= index < self.SAMPLES + max(reach, 0)
            for step in range(-8, self.SAMPLES):
                at = step + np.rint(delay).astype(int)
                w = np.flatnonzero(opened & (index < at[:, None] + reach))
                there, back = forward[np.ix_(w, w)], conjugate[np.ix_(w, w)]
                plus = np.linalg.solve(np.eye(len(w)) - back @ there, back @ d[w])
                field = (d + forward[:, w] @ plus).reshape(6, 64)
                inside = np.flatnonzero((at >= 0) & (at < self.SAMPLES))
                result[gather, inside, at[inside]] = field[inside, 8 + at[inside]]
        return result


@pytest.fixture(scope="module")
def noise(run, tmp_path_factory):
    return Noise(run, tmp_path_factory.mktemp("noise"))


def worst_misfit(found, wanted):
    return max(map(misfit, found, wanted))


@pytest.mark.parametrize("compensate", [False, True])
@pytest.mark.parametrize("solver", ["gmres", "lsqr", "cgls", "neumann"])
def test_every_solver_reaches_the_dense_answer(run, noise, tmp_path, device, solver, compensate):
    options = ("--solver", solver, *CONVERGED, *device, *[COMPENSATE] * compensate)
    summary = run(*noise.arguments(tmp_path), *options)
    wanted, found = noise.dense(compensate), load(tmp_path / "out.h5")
    assert min(map(misfit, noise.data, wanted)) > 0.05
    assert worst_misfit(found["data"], wanted) < ROUNDING
    assert np.array_equal(found["trace_xyz"], noise.survey.receivers)
    assert summary["converged"]
    assert found["residual"][:, -1].max() == pytest.approx(summary["residual"])
    assert "delay" not in found


@pytest.mark.parametrize(
    ("first_sample", "delayed", "compensate", "times"),
    [
        (0, True, False, 16),
        (0, True, True, 5),
        (-5, True, True, 1),
        (-2.25, False, False, 3),
        (6, False, True, 40),
        (6, True, False, 7),
    ],
)
def test_windows_follow_the_time_axis_and_the_delay(
    run, noise, tmp_path, device, first_sample, delayed, compensate, times
):
    options = ("--times", times, *CONVERGED, *device, *[COMPENSATE] * compensate)
    arguments = (*noise.arguments(tmp_path, first_sample, delayed), *options)
    wanted, dt = noise.dense(compensate, first_sample, delayed), noise.survey.dt
    for kept, cut in ((24, ()), (13, ("--tmax", (first_sample + 12) * dt))):
        run(*arguments, *cut)
        found = load(tmp_path / "out.h5")
        assert worst_misfit(found["data"], wanted[..., :kept]) < ROUNDING
        np.testing.assert_allclose(found["time"], dt * (first_sample + np.arange(kept)), atol=1e-12)
    if delayed:
        np.testing.assert_allclose(found["delay"], dt * noise.delay, rtol=1e-6)


def test_an_early_stop_does_not_depend_on_batches_or_ranks(run, noise, tmp_path, device):
    arguments = (*noise.arguments(tmp_path, delayed=True), "--stop", 0.1, "--times", 4)
    run(*arguments, "--device", "cpu")
    wanted = read(tmp_path / "out.h5")
    assert 10 * ROUNDING < worst_misfit(wanted, noise.dense(False, delayed=True)) < 0.1
    for ranks, split in ((1, ("--batch", 2)), (3, ("--groups", 1)), (3, ("--groups", 2))):
        run(*arguments, *split, *device, "--threads", 1, ranks=ranks)
        assert worst_misfit(read(tmp_path / "out.h5"), wanted) < ROUNDING


def test_gmres_restarts_alike_in_any_batch(run, noise, tmp_path):
    arguments = [*noise.arguments(tmp_path), *CONVERGED, COMPENSATE]
    arguments[arguments.index("--scale") + 1] *= 1.2
    assert run(*arguments)["iterations"] > 10
    together = read(tmp_path / "out.h5")
    run(*arguments, "--batch", 1)
    assert worst_misfit(read(tmp_path / "out.h5"), together) < ROUNDING


def test_faults_are_refused(run, noise, tmp_path):
    def refusal(*more, status=1, **changed):
        arguments = list(noise.arguments(tmp_path, changed.pop("first_sample", 0)))
        edit(tmp_path / "in.h5", **changed)
        for option, value in zip(more[::2], more[1::2], strict=True):
            at = arguments.index(option) if option in arguments else len(arguments)
            arguments[at : at + 2] = option, value
        return run.refused(*arguments, status=status)

    for solver in ("gmres", "neumann"):
        assert "R is too strong" in refusal("--scale", 5 * noise.scale, "--solver", solver)
    assert "raise --tmax" in refusal("--tmax", 0.01, first_sample=5, status=2)
    assert "in seconds" in refusal("--window-offset", 40, status=2)
    assert "count /time in seconds" in refusal(first_sample=1000)
    assert "/delay reaches 80" in refusal(delay=np.full((3, 6), 80.0))
    assert "/delay is -1" in refusal(delay=np.full((3, 6), -1.0))
    assert "NaN" in refusal(data=noise.data * [[[1]], [[1]], [[np.nan]]])
    assert "receivers" in refusal(trace_xyz=noise.survey.receivers + 5)
    assert "no minimum" in refusal("--scale", "auto", "--tmax", 0.01)
    apart = compressed(run, noise_survey(sources=(3, 2), receivers=(3, 2)), tmp_path / "k.tlr")
    assert "not the same stations" in refusal("--reflection", apart)


def test_doubtful_results_get_a_warning(run, noise, tmp_path):
    arguments = list(noise.arguments(tmp_path))
    assert "warning" not in run(*arguments)["log"]
    short = run(*arguments, "--iterations", 1)
    assert not short["converged"]
    assert "reached --iterations" in short["log"]
    assert "later output is not reliable" in run(*noise.arguments(tmp_path, 12))["log"]
    arguments[arguments.index("--scale") + 1] *= 1e-3
    assert "no multiple was removed" in run(*arguments)["log"]


@pytest.mark.heavy
def test_the_scale_of_a_lone_station_is_found(run, tmp_path, device):
    """In 1-D, with R a third of its true size, and depths in samples."""
    time, station = 0.004 * np.arange(128), np.zeros((1, 3))
    events, spikes = arrivals({12: 0.5, 29: -0.5, 57: 0.3}, 0, 0, 300)[UP], np.zeros(600)
    spikes[list(events)] = list(events.values())
    slices = np.fft.rfft(spikes[:128] / 3 / 0.004, 256)[:, None, None]
    survey = Survey(slices, np.arange(129), station, station, np.ones(1), 256)

    def trace(pulses):
        return sum(size * ricker(35, time - 0.004 * at) for at, size in pulses.items())

    given = write_gathers(tmp_path / "in.h5", trace(events)[None, None], station, station, 0.004)
    files = ("--reflection", compressed(run, survey, tmp_path / "r.tlr"), "--input", given)
    out, primaries = tmp_path / "out.h5", trace({24: 0.5, 58: -0.5 * 0.75, 114: 0.3 * 0.75**2})
    arguments = (PROGRAM, *files, "-o", out, "--window-offset", 0.03, "--threads", 1, *device)
    scale = run(*arguments, "--scale", "auto", "--groups", 2, ranks=2)["scale"]
    found = load(out)
    assert scale == pytest.approx(3, rel=0.02)
    assert found["scanned_scale"][found["scale_scan"].argmin()] == pytest.approx(3, rel=0.03)
    assert misfit(found["data"][0, 0], primaries) < 0.02
    run(*arguments, "--scale", scale, "--groups", 1, ranks=2)  # one rank has no trace
    assert misfit(read(out), found["data"]) < ROUNDING


@pytest.fixture(scope="module")
def layers(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("layers")
    run("seis-synth", "layers", "--stations", "19x19", "--shots", "all", "-o", folder)
    run("tlr-compress", folder / "reflection.h5", "-o", folder / "r.tlr")
    (folder / "reflection.h5").unlink()
    for name in ("shots.h5", "primaries_truth.h5"):
        run("seis-import", folder / name, "--to", "gathers", *WAVE, "-o", folder / f"wave_{name}")
    run("seis-synth", "layers", "--stations", "19x19", "--every", 100, "-o", folder)
    return folder


@pytest.mark.slow
@pytest.mark.long
def test_layers_loses_its_multiples_and_keeps_its_primaries(run, layers, tmp_path, device):
    shots, truth = load(layers / "shots.h5"), load(layers / "primaries_truth.h5")
    near, out = central(shots["trace_xyz"]), tmp_path / "out.h5"
    arguments = ("--reflection", layers / "r.tlr", "--input", layers / "shots.h5", "-o", out)
    distance = np.hypot(*shots["trace_xyz"][near, :2].T)[:, None]
    for name, options in (("data", ()), ("compensated", (COMPENSATE,))):
        assert "warning" not in run(PROGRAM, *arguments, *options, *device)["log"]
        found, wanted = read(out)[0, near], truth[name][0, near]
        # Whatever differs from the primaries counts as a multiple.
        drop = (relative_error(shots["data"][0, near], wanted) / relative_error(found, wanted)) ** 2
        assert drop > 10
        for depth in (80, 220, 410):
            event = np.abs(shots["time"] - np.hypot(distance, 2 * depth) / 2000) < 0.03
            size = np.vdot(found[event], wanted[event]) / np.vdot(wanted[event], wanted[event])
            print(f"{name}: energy {drop:.1f} times lower; primary from {depth} m times {size:.3f}")
            assert size == pytest.approx(1, abs=0.05)


@pytest.mark.slow
@pytest.mark.long
def test_a_tilted_plane_wave_needs_its_delay(run, layers, tmp_path, device):
    wave, truth = load(layers / "wave_shots.h5"), read(layers / "wave_primaries_truth.h5")
    near, out = central(wave["trace_xyz"]), tmp_path / "out.h5"
    bare = edit(shutil.copy(layers / "wave_shots.h5", tmp_path), delay=None)
    drops = []
    for given in (layers / "wave_shots.h5", bare):
        run(PROGRAM, "--reflection", layers / "r.tlr", "--input", given, "-o", out, *device)
        errors = [relative_error(x[0, near], truth[0, near]) for x in (wave["data"], read(out))]
        drops.append((errors[0] / errors[1]) ** 2)
    print(f"energy {drops[0]:.1f} times lower, or {drops[1]:.1f} times with level windows")
    assert drops[0] > 10 > drops[1]


@pytest.fixture(scope="module")
def syncline(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("syncline")
    shots = folder / "shots.su"
    shots.write_bytes(lzma.decompress((DATA / "syncline" / "shots.su.xz").read_bytes()))
    run("seis-import", shots, "--fmax", 45, "-o", folder / "r.h5")
    run("tlr-compress", folder / "r.h5", "-o", folder / "r.tlr")
    return folder


def syncline_primaries(stations):
    """[interface, station]: the earliest reflections of a shot at x = 0."""
    x = np.arange(-1500.0, 1500, 5)
    depths = (
        240 + 0.02 * x,
        430 + 130 * np.exp(-(((x - 100) / 550) ** 2)),
        750 - 0.03 * x,
        1170 - 60 * np.exp(-(((x + 200) / 600) ** 2)),
    )
    z = np.array(depths)[:, None]
    return (np.hypot(x, z) + np.hypot(stations[:, None] - x, z)).min(axis=2) / 2400


@pytest.mark.slow
def test_four_reflections_remain_of_syncline(run, syncline, tmp_path, device):
    given, out = tmp_path / "in.h5", tmp_path / "out.h5"
    run("seis-import", syncline / "shots.su", "--to", "gathers", "--shots", 50, "-o", given)
    files = ("--reflection", syncline / "r.tlr", "--input", given, "-o", out)
    run(PROGRAM, *files, "--scale", 2, "--window-offset", 0.048, *device)
    before, middle = load(given), slice(25, 76)
    lag = before["time"] - syncline_primaries(before["trace_xyz"][:, 0])[:, middle, None]
    gather, result = before["data"][0, middle], read(out)[0, middle]
    multiples = (np.abs(lag) > 0.08).all(axis=0) & (lag[2] > 0)
    drop = np.sum(gather[multiples] ** 2) / np.sum(result[multiples] ** 2)
    kept = [np.vdot(result[e], gather[e]) / np.sum(gather[e] ** 2) for e in np.abs(lag) < 0.016]
    print(f"energy {drop:.1f} times lower; primaries times {np.round(kept, 3)}")
    assert drop > 10
    assert kept == pytest.approx([1, 1, 1, 1], abs=0.1)


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu_on_a_compressed_kernel(run, layers, tmp_path, gpu):
    shots = (layers / "shots.h5", layers / "primaries_truth.h5")
    arguments = (PROGRAM, "--reflection", layers / "r.tlr", "--input", *shots, "--stop", 1e-4)
    for where in ("cpu", "cuda"):
        assert run(*arguments, "-o", tmp_path / where, "--device", where)["device"] == where
    assert worst_misfit(read(tmp_path / "cuda"), read(tmp_path / "cpu")) < 2e-4

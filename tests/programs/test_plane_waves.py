"""marchenko-invert --levels: its equations, files and messages. test_redatuming.py has the match
to exact earths."""

import runpy
from dataclasses import replace

import exact_earths as exact
import h5py
import numpy as np
import pytest
import segyio
import xarray
from exact_earths import load, plane_traveltime
from jobs import Job, compressed, interrupt
from launch import ROOT
from matplotlib.figure import Figure
from surveys import grid, misfit, noise_survey

VELOCITY, PEAK, OFFSET, NFFT, SCALE = 2000, 30, 0.012, 96, 0.1
MIDDLE = np.array([500100.0, 6200100.0, 0])
MADE = ("--wavelet", f"ricker:{PEAK}", "--window-offset", OFFSET, "--scale", SCALE)


def kernel_on(run, stations, path):
    """R is far from symmetric, so no field of one tilt follows from the other's."""
    survey = noise_survey(sources=(3, 3), nfft=NFFT)
    survey = replace(survey, sources=stations, receivers=stations)
    return compressed(run, survey, path, "--tol", 1e-9)


@pytest.fixture(scope="module")
def area(run, tmp_path_factory):
    stations = grid(3, 3, 100.0) + MIDDLE - [100, 100, 0]
    stations[:, 2] = np.arange(9) % 4 * 3
    return kernel_on(run, stations, tmp_path_factory.mktemp("area") / "r.tlr")


def job(kernel, out, options, velocity=VELOCITY):
    inputs = ("--reflection", kernel, "--velocity", velocity, *MADE)
    return ("marchenko-invert", *inputs, *options.split(), "-o", out)


def model(path, velocity, x, z):
    with h5py.File(path, "w") as file:
        file.update(data=velocity[:, None], x=MIDDLE[0] + x, y=[0.0], z=z)
    return path


@pytest.mark.parametrize(
    ("angles", "options", "ranks"),
    [
        ([-35, 0, 20], "", 1),
        ([-35, 0, 20], "--batch 2 --groups 2", 3),
        ([20, -35], "--solver lsqr --batch 3 --groups 1", 3),
        ([0], "--solver neumann", 1),
    ],
)
def test_every_field_is_that_of_the_angle_asked_for(
    run, area, tmp_path, device, angles, options, ranks
):
    waves = f"--levels 70,150 --azimuths 30,-100 --angles {','.join(map(str, angles))}"
    more = f"{waves} --stop 1e-6 --iterations 99 {options}"
    assert run(*job(area, tmp_path / "g.h5", more), *device, ranks=ranks)["converged"]
    result, dense = load(tmp_path / "g.h5"), exact.DenseMdc(load(area.with_suffix(".h5")))
    dense.kernel *= SCALE
    listed = [(z, azimuth, angle) for z in (70, 150) for azimuth in (30, -100) for angle in angles]
    assert len(result["data"]) == len(listed)
    for gather, (level, azimuth, angle) in enumerate(listed):
        origin, size = np.add(MIDDLE, [0, 0, level]), VELOCITY / 2 / np.cos(np.radians(angle))
        offsets = result["trace_xyz"] - origin
        own, opposite = (plane_traveltime(offsets, a, azimuth, VELOCITY) for a in (angle, -angle))
        wanted = dense.plane_wave(own, opposite, lambda t: exact.ricker(PEAK, t), OFFSET)
        for name, field in wanted.items():
            time = result["time_two_sided" if name.startswith("f_") else "time"]
            on_axis = size * field[:, np.rint(time / dense.dt).astype(int) % NFFT]
            assert misfit(result[name][gather], on_axis) < 3e-4, (name, gather)
        assert result["traveltime"][gather] == pytest.approx(own, abs=1e-7)
        assert (result["angle"][gather], result["azimuth"][gather]) == (angle, azimuth)
        assert result["gather_xyz"][gather] == pytest.approx(origin, abs=1e-6)
        assert result["slowness"][gather] / 1000 == pytest.approx(
            np.sin(np.radians(angle)) / VELOCITY
        )
    assert result["residual"][:, -1].max() <= 1e-6
    assert (result["time"][0] <= result["traveltime"].min() < 0) == any(angles)


def test_a_model_bends_the_wave_and_may_turn_it_back(run, area, tmp_path):
    out, x, z = tmp_path / "g.h5", np.arange(-200, 201, 20.0), np.arange(0, 201, 10.0)
    graded = model(tmp_path / "graded.h5", 1500 + 4 * z + 0 * x[:, None], x, z)
    run(*job(area, out, "--levels 125 --angles 30", graded))
    result, slowness = load(out), 0.5 / 2000
    assert result["slowness"] == pytest.approx([1000 * slowness])
    offsets = result["trace_xyz"] - MIDDLE
    depths = np.linspace(offsets[:, 2], 125, 1001)
    vertical = np.sqrt((1500 + 4 * depths) ** -2.0 - slowness**2)
    rise = (vertical[1:] + vertical[:-1]).mean(axis=0) / 2 * (125 - offsets[:, 2])
    for name, sign in (("traveltime", 1), ("opposite_traveltime", -1)):
        assert result[name][0] == pytest.approx(rise + sign * slowness * offsets[:, 0], abs=1e-5)

    assert "extend the model" in run.refused(*job(area, out, "--levels 300", graded))
    layer, steep = (z > 30) & (z < 80), "--levels 125 --angles 30"
    lid = model(tmp_path / "lid.h5", np.where(layer & (x[:, None] < 999), 4500.0, 2000), x, z)
    assert "turns back in a faster layer" in run.refused(*job(area, out, steep, lid))
    body = model(tmp_path / "body.h5", np.where(layer & (x[:, None] < 0), 4500.0, 2000), x, z)
    assert "turns back on its way up" in run(*job(area, out, steep, body))["log"]


@pytest.mark.parametrize(("heading", "azimuth"), [((-6, 8), -53.13), ((0, -10), 90)])
def test_on_a_line_the_wave_tilts_along_it(run, tmp_path, heading, azimuth):
    stations = MIDDLE + np.outer(np.arange(-4, 5), [*heading, 0])
    kernel, out = kernel_on(run, stations, tmp_path / "r.tlr"), tmp_path / "g.h5"
    assert "warning" not in run(*job(kernel, out, "--levels 100 --angles 20"))["log"]
    assert load(out)["azimuth"] == pytest.approx([azimuth], abs=0.01)
    steps = np.diff(load(out)["traveltime"][0])
    assert steps == pytest.approx(-10 * np.sin(np.radians(20)) / VELOCITY, rel=1e-3)
    assert "2-D" in run.refused(*job(kernel, out, "--levels 100 --azimuths 0"), status=2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--levels 100 --points points.txt", "leave out --points"),
        ("--levels 100 --direct direct.h5", "leave out --direct"),
        ("--points points.txt --angles 10", "--angles tilts"),
        ("--points points.txt --azimuths 10", "--azimuths tilts"),
        ("--levels 100 --angles 90", "from -75 to 75"),
        ("--levels 100 --angles 0:20", "FIRST:LAST:STEP"),
        ("--levels 100,nan", "FIRST:LAST:STEP"),
        ("--levels 100,9", "not below all stations"),
        ("--levels 10:1e4:1 --angles 0:10:1e-3", "too many waves"),
    ],
)
def test_misuse_is_refused(run, area, tmp_path, options, cause):
    assert cause in run.refused(*job(area, tmp_path / "g.h5", options), status=2)


def test_doubtful_waves_are_warned_of_or_refused(run, area, tmp_path):
    out = tmp_path / "g.h5"
    log = run(*job(area, out, "--levels 400 --angles 0,30,31 --iterations 1"))["log"]
    for words in ("keep below 14 degrees", "too sparse", "wave 0 has a two-way time", "6 solve(s)"):
        assert log.count(words) == 1, log
    assert "to cross the stations" in run.refused(*job(area, out, "--levels 20 --angles 60", 500))


@pytest.mark.slow
def test_a_job_is_sized_and_resumed_on_other_ranks(run, area, tmp_path):
    out, whole = tmp_path / "g.h5", tmp_path / "whole.h5"
    name, *args, _, _ = job(area, out, "--levels 100:150:10 --angles -30:30:1")
    waves = Job(name, tuple(args), (("--batch", 1), ("--batch", 50)), (), 1e-4, area)
    waves.reference = whole
    estimate = run(*waves.to(whole, 1), "--dry-run")
    run(*waves.to(whole, 1))
    assert estimate["output_bytes"] == pytest.approx(whole.stat().st_size, rel=0.02)
    assert interrupt(waves, out)[0] == 75
    assert "angles" in run.call(*waves.to(out), "--resume", "--angles", "-29:31:1").stderr
    assert run(*waves.to(out, 1), "--resume", ranks=3)["resumed"] > 0
    waves.check(out)


def test_other_programs_take_the_output(run, area, tmp_path):
    out = tmp_path / "g.h5"
    run(*job(area, out, "--levels 100 --angles 0,30"))
    result = load(out)
    assert xarray.open_dataset(out).angle.dims == ("gather",)
    run("seis-export", out, "-o", tmp_path / "g.sgy")
    with segyio.open(tmp_path / "g.sgy", ignore_geometry=True) as tape:
        assert tape.samples == pytest.approx(1000 * result["time"])
        assert np.array_equal(tape.trace.raw[9:], result["data"][1])

    script, figure = runpy.run_path(str(ROOT / "scripts" / "plot.py")), Figure()
    script["draw"](figure, script["parse_arguments"]([f"{out}:/f_minus", "--gather", "1"]))
    _, end, start = (line.get_ydata() for line in figure.axes[0].lines)
    assert end == pytest.approx(result["traveltime"][1] - OFFSET, abs=1e-7)
    assert start == pytest.approx(OFFSET - result["opposite_traveltime"][1], abs=1e-7)
    assert "30°" in figure.axes[0].get_title()

    again = ("--reflection", area, "--direct", out, "-o", tmp_path / "again.h5")
    assert "holds plane waves" in run.refused("marchenko-invert", *again)

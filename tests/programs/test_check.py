"""seis-check, and the warnings that the Marchenko programs take from it."""

from dataclasses import replace

import numpy as np
import pytest
import surface_earths as earths
from jobs import compressed
from launch import LONG
from surface_earths import DT, filtered, gun, ricker
from surveys import noise_survey, write_gathers

PROGRAM = "seis-check"
FAULTS = ["one_sided", "gap", "wavelet", "surface_multiples", "noise", "aliasing"]
EARTHS = {
    "line": lambda: earths.flat(count=61, nt=128),
    "area": lambda: earths.layers(13, 80),
    "flat": earths.flat,
    "syncline": earths.syncline,
}
ONLY_LONG = pytest.mark.skipif(not LONG, reason="long")
LARGE = [pytest.param(name, marks=ONLY_LONG) for name in ("flat", "syncline")]
pytestmark = pytest.mark.heavy


def spoiled(run, earth, fault, path):
    traces, apart = earth.reflection, earth.stations - earth.stations[:, None]
    if fault == "aliasing" and apart[..., 1].any():
        sparse = earths.layers(7, 80, spacing=75.0)
        return sparse.kernel(run, path, sparse.reflection)
    if fault == "aliasing":
        return earth.kernel(run, path, traces, every=3)
    if fault == "one_sided":
        traces = traces * (apart[..., :1] >= 0)
    elif fault == "gap":
        traces = traces * (np.linalg.norm(apart, axis=2, keepdims=True) > 50)
    elif fault == "wavelet":
        traces = filtered(traces, lambda hertz: ricker(hertz, 15))
    elif fault == "surface_multiples":
        traces = earth.recorded
    elif fault == "raw":
        traces = filtered(earth.recorded, gun)
    elif fault == "noise":
        noise = filtered(
            np.random.default_rng(0).normal(size=traces.shape), lambda f: f < earth.top
        )
        traces = traces + 0.3 * noise * np.linalg.norm(traces) / np.linalg.norm(noise)
    return earth.kernel(run, path, traces)


@pytest.fixture(scope="module")
def kernels(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")

    def kernel(name, fault="none"):
        path = folder / f"{name}-{fault}.tlr"
        return path if path.exists() else spoiled(run, EARTHS[name](), fault, path)

    return kernel


@pytest.mark.parametrize("name", ["line", "area", *LARGE])
def test_a_sound_kernel_passes_at_its_scale_alone(run, kernels, device, name):
    job = (PROGRAM, "--reflection", kernels(name), *device)
    summary = run(*job)
    assert summary["findings"] == summary["untested"] == []
    assert summary["best_scale"] == pytest.approx(1, rel=0.15 if name == "area" else 0.02)
    for scale in (1e-9, 0.7, 1.3) if name == "area" else (0.85, 1.2):
        assert run(*job, "--scale", scale)["findings"] == ["scale"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["line", pytest.param("area", marks=ONLY_LONG), *LARGE])
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_found_and_no_other(run, kernels, device, name, fault):
    assert run(PROGRAM, "--reflection", kernels(name, fault), *device)["findings"] == [fault]


def test_primaries_at_short_offsets_do_not_pass_for_surface_multiples(run, tmp_path):
    earth = earths.layers(9, 80, ((80, 0.55), (220, -0.55), (410, 0.25)))
    traces = filtered(earth.reflection, lambda hertz: earths.passband(hertz, (0, 2, 22, 28)))
    summary = run(PROGRAM, "--reflection", earth.kernel(run, tmp_path / "r.tlr", traces))
    assert "surface_multiples" in summary["untested"]


def test_the_report_names_the_remedy_and_its_limits(run, kernels, tmp_path):
    run.needs("libpng")
    done = run.call(PROGRAM, "--reflection", kernels("line", "raw"), "-o", tmp_path / "r.png")
    lines = {line.split()[0]: line for line in done.stdout.splitlines()}
    assert done.returncode == 0
    for fault, word in (("wavelet", "--deconvolve"), ("surface_multiples", "--free-surface")):
        assert "FOUND" in lines[fault]
        assert word in lines[fault]
    assert "not tested" in lines["scale"]
    assert "wrong sign" in done.stdout
    assert (tmp_path / "r.png").read_bytes().startswith(b"\x89PNG")


def test_ranks_agree(run, kernels, device):
    job = (PROGRAM, "--reflection", kernels("line"), "--scale", "auto", *device)
    alone, shared = run(*job), run(*job, ranks=3)
    assert alone["scale"] == alone["best_scale"]
    for key in ("scale", "singular_value", "spectrum_range", "noise", "asymmetry", "surface_drop"):
        assert shared[key] == pytest.approx(alone[key], abs=2e-3)


def test_a_kernel_that_cannot_be_tested_is_not_called_sound(run, tmp_path):
    run.needs("libpng")
    survey = noise_survey(sources=(3, 3))
    kernel = compressed(run, replace(survey, receivers=survey.sources), tmp_path / "k.tlr")
    summary = run(PROGRAM, "--reflection", kernel, "--scale", 100, "-o", tmp_path / "r.png")
    assert (summary["findings"], summary["untested"], summary["noise"]) == (["scale"], FAULTS, None)
    apart = compressed(run, survey, tmp_path / "k.tlr")
    assert "not the same stations" in run.refused(PROGRAM, "--reflection", apart)


def test_the_marchenko_programs_warn(run, kernels, tmp_path, device):
    earth, out = EARTHS["line"](), ("-o", tmp_path / "out.h5")
    shot = filtered(earth.reflection[30:31], lambda hertz: ricker(hertz, 15))
    given = write_gathers(tmp_path / "shot.h5", shot, earth.stations[30:31], earth.stations, DT)
    image = ("marchenko-image", "--grid", "0,0,250", "--velocity", 1500, "--wavelet", "ricker:15")
    demultiple = ("marchenko-demultiple", "--input", given, "--tmax", 0.3)

    def log(job, fault, *options, ranks=1):
        arguments = ("--reflection", kernels("line", fault), *options, *device, *out)
        return run(*job, *arguments, ranks=ranks)["log"]

    assert "warning" not in log(image, "none")
    for fault in FAULTS[:4]:
        assert f"(seis-check: {fault})" in log(image, fault)
    assert "warning" not in log(image, "surface_multiples", "--free-surface")
    assert "shows no surface multiples" in log(image, "none", "--free-surface")
    assert log(demultiple, "surface_multiples", "--groups", 2, ranks=2).count("use seis-srme") == 1

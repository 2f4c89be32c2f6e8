"""mdd-invert --solver direct, against dense solves in double precision."""

from dataclasses import replace

import datasets
import h5py
import numpy as np
import pytest
from surveys import misfit, noise_survey, read, wave_survey
from test_mdd import compress, up_as

DIRECT = ("--solver", "direct", "--damp")


def dense_answer(down, up, damp):
    """The result as a survey, and the squared misfit and data of each virtual source."""
    real = ((down.bins == 0) | (2 * down.bins == down.nfft))[:, None, None]
    data = np.zeros(down.slices.shape, complex)
    data[np.isin(down.bins, up.bins)] = up.slices[np.isin(up.bins, down.bins)]
    k, data = (np.where(real, a.real, a).astype(complex) for a in (down.slices, data))
    k *= down.dt * down.weights
    u, s, v = np.linalg.svd(k, full_matrices=False)
    gains = (s / (s**2 + (damp * s.max()) ** 2))[..., None]
    x = v.conj().swapaxes(1, 2) @ (gains * (u.conj().swapaxes(1, 2) @ data))
    energies = [(np.where(real, 1, 2) * abs(a) ** 2).sum((0, 1)) for a in (k @ x - data, data)]
    return replace(down, slices=x.swapaxes(1, 2), sources=down.receivers), *energies


def stored(run, survey, kernel):
    run("tlr-info", kernel, "--expand", kernel.with_suffix(".stored"))
    return replace(survey, slices=read(kernel.with_suffix(".stored"), "slices"))


@pytest.mark.parametrize(
    ("form", "options", "ranks"),
    [
        ("slices", "--two-sided --batch 2", 1),
        ("kernel", "--batch 2 --groups 2", 3),
        ("gathers", "", 2),
        ("slices", "--to slices --batch 2", 2),
        ("kernel", "--to slices --batch 2", 1),
    ],
)
def test_every_form_of_input_and_output(run, tmp_path, device, form, options, ranks):
    down, up = noise_survey(bins=[0, 1, 2, 3, 8]), noise_survey(1, bins=[0, 2, 3, 4, 8])
    out, listed = tmp_path / "x.h5", [7, 0, 2, 4, 1]
    inputs = (
        "--down",
        compress(run, down, tmp_path / "d.tlr"),
        "--up",
        up_as(form, run, up, tmp_path),
    )
    more = "--virtual-sources", "7,0:6:2,1", *options.split(), *device
    summary = run("mdd-invert", *inputs, *DIRECT, 0.1, "-o", out, *more, ranks=ranks)
    wanted, missed, energy = dense_answer(down, up, 0.1)
    assert (summary["converged"], summary["iterations"]) == (True, 1)
    if "--to" in options:
        assert misfit(read(out, "slices"), wanted.slices[:, listed]) < 2e-4
        assert np.array_equal(read(out, "source_xyz"), down.receivers[listed])
        solved = listed if form == "slices" else slice(None)
        share = missed[solved].sum() / energy[solved].sum()
        assert summary["residual"] == pytest.approx(share**0.5, 2e-4)
        return
    samples = np.arange(1 - down.nt if "two-sided" in options else 0, down.nt)
    assert misfit(read(out), wanted.traces()[listed][..., samples]) < 2e-4
    data, matrix = up.traces().swapaxes(0, 1).reshape(9, -1)[listed], down.matrix()
    assert misfit(read(out, "adjoint"), (data @ matrix).reshape(5, 9, 16)[..., samples]) < 1e-5
    left = np.linalg.norm(wanted.traces()[listed].reshape(5, -1) @ matrix.T - data, axis=1)
    assert misfit(read(out, "residual")[:, 0], left / np.linalg.norm(data, axis=1)) < 2e-4


@pytest.fixture(scope="module")
def waves(run, tmp_path_factory):
    """Kernels with rounded shared bases, uneven weights, a real bin and unlike tiles."""
    folder = tmp_path_factory.mktemp("waves")
    down, up = (wave_survey(bins=(0, 3, 14), seed=seed) for seed in (0, 1))
    down.weights = np.random.default_rng(2).uniform(30, 170, len(down.receivers))
    down.slices[0], up.slices[0] = down.slices[1] / 2, up.slices[1] / 2
    kernels = [
        compress(run, survey, folder / name, "--tol", 1e-3, "--tile", tile)
        for survey, name, tile in ((down, "down.tlr", 96), (up, "up.tlr", 128))
    ]
    return kernels, stored(run, down, kernels[0]), stored(run, up, kernels[1])


@pytest.mark.parametrize("damp", [0.03, 3e-3])
def test_the_smaller_space_loses_nothing(run, tmp_path, device, waves, damp):
    kernels, down, up = waves
    job = "mdd-invert", "--down", kernels[0], "--up", kernels[1], *DIRECT, damp, *device
    wanted = dense_answer(down, up, damp)[0]
    run(*job, "--to", "slices", "--batch", 100, "-o", tmp_path / "all.h5")
    for found, exact in zip(read(tmp_path / "all.h5", "slices"), wanted.slices, strict=True):
        assert misfit(found, exact) < 1e-3
    run(*job, "--virtual-sources", "0:357:40", "--batch", 4, "-o", tmp_path / "some.h5")
    assert misfit(read(tmp_path / "some.h5"), wanted.traces()[::40, :, : down.nt]) < 1e-3
    again = run("tlr-compress", tmp_path / "all.h5", "-o", tmp_path / "again.tlr")
    assert again["stored_bytes"] < again["dense_bytes"] / 4


@pytest.mark.heavy
def test_a_large_slice_is_factored_in_fp16_on_a_gpu(run, tmp_path, device, monkeypatch):
    monkeypatch.setenv("TLRS_FP16_COLUMNS", "257")
    down = up = noise_survey(0, (25, 24), (24, 23), bins=[3])
    down.slices[0, :, 276:] = down.slices[0, :, :276]  # so that the damping matters
    kernel = compress(run, down, tmp_path / "d.tlr", "--tol", 1e-9)
    job = "mdd-invert", "--down", kernel, "--up", up.write(tmp_path / "up.h5"), "--to", "slices"
    for damp, falls_back in ((0.05, False), (2e-3, True)):
        summary = run(*job, *DIRECT, damp, "-o", tmp_path / "x.h5", *device)
        assert (
            misfit(read(tmp_path / "x.h5", "slices"), dense_answer(down, up, damp)[0].slices) < 1e-3
        )
        assert summary["single_precision_fallbacks"] == (falls_back and "cuda" in device)
    assert "too small" in run.refused(*job, *DIRECT, 1e-7, "-o", tmp_path / "y.h5", *device)


@pytest.mark.slow
def test_it_agrees_with_lsqr_on_finite_difference_data(run, tmp_path, device):
    datasets.seabed(tmp_path)
    run("tlr-compress", tmp_path / "down.h5", "-o", tmp_path / "down.tlr")
    job = "mdd-invert", "--down", tmp_path / "down.tlr", "--up", tmp_path / "up.h5", *device
    job = *job, "--virtual-sources", "10,40", "--damp", 0.03
    assert run(*job, "--iterations", 500, "-o", tmp_path / "lsqr.h5")["converged"]
    run(*job, "--solver", "direct", "-o", tmp_path / "direct.h5")
    assert misfit(read(tmp_path / "direct.h5"), read(tmp_path / "lsqr.h5")) < 1e-3


@pytest.mark.parametrize("form", ["gathers", "slices"])
def test_sizes_and_silence(run, tmp_path, form):
    down, up = noise_survey(), noise_survey(1)
    down.slices[2], up.slices[4], up.slices[:, :, 5] = 0, 0, 0
    wanted = dense_answer(down, up, 0.01)[0]
    for sizes in ((1e-20, 1e-20), (1e20, 1e-5)):
        kernels = [
            compress(run, replace(survey, slices=survey.slices * size), tmp_path / name)
            for survey, size, name in zip((down, up), sizes, ("d.tlr", "u.tlr"), strict=True)
        ]
        for given in (kernels[1], kernels[1].with_suffix(".h5")):
            job = "--down", kernels[0], "--up", given, *DIRECT, 0.01, "--to", form
            log = run("mdd-invert", *job, "-o", tmp_path / "x.h5")["log"]
            with h5py.File(tmp_path / "x.h5") as file:
                found = file["slices" if form == "slices" else "data"][()]
                assert file.attrs["solver"] in ("direct", b"direct")
            exact = wanted.slices if form == "slices" else wanted.traces()[..., : down.nt]
            assert misfit(found, exact * (sizes[1] / sizes[0])) < 1e-4
            assert form == "slices" or "1 virtual source(s) have no data" in log


def test_what_cannot_be_solved_directly_is_refused(run, tmp_path):
    survey = noise_survey()
    kernel = compress(run, survey, tmp_path / "d.tlr")
    job = "mdd-invert", "--down", kernel, "-o", tmp_path / "x.h5", "--up"
    assert "--damp 0.03" in run.refused(*job, kernel, "--solver", "direct", status=2)
    assert "--causal" in run.refused(*job, kernel, *DIRECT, 0.1, "--causal", status=2)
    assert "--solver direct" in run.refused(*job, kernel, "--to", "slices", status=2)
    gathers = up_as("gathers", run, survey, tmp_path)
    assert "seis-import" in run.refused(*job, gathers, *DIRECT, 0.1, "--to", "slices")
    survey.slices[5, 3, 8] = np.nan
    spoilt = survey.write(tmp_path / "nan.h5")
    assert "nan.h5" in run.refused(*job, spoilt, *DIRECT, 0.1, "--to", "slices", ranks=3)

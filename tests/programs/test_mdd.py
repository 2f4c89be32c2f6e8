"""mdc-apply and mdd-invert, against the equations as dense real matrices."""

from dataclasses import replace

import datasets
import numpy as np
import pytest
from surveys import correlation, edit, misfit, noise_survey, read, wave_survey, write_gathers

EXACT = ("--tol", 1e-9, "--tile", 4)


def compress(run, survey, path, *options):
    run("tlr-compress", survey.write(path.with_suffix(".h5")), "-o", path, *(options or EXACT))
    return path


@pytest.mark.parametrize(
    ("nfft", "flags", "ranks"),
    [(16, "", 1), (15, "--adjoint", 1), (16, "--conjugate", 3), (15, "--adjoint --conjugate", 2)],
)
def test_convolution(run, tmp_path, device, nfft, flags, ranks):
    survey = noise_survey(nfft=nfft)
    matrix, stations, others = survey.matrix("conjugate" in flags), survey.receivers, survey.sources
    if "adjoint" in flags:
        matrix, stations, others = matrix.T, others, stations
    samples = np.arange(-3, 8)
    x = np.zeros((19, len(stations), nfft))
    x[..., samples] = np.random.default_rng(1).normal(size=(19, len(stations), len(samples)))
    given = write_gathers(
        tmp_path / "x.h5", x[:, ::-1, samples], np.ones((19, 3)), stations[::-1], survey.dt, -3
    )
    kernel, out = compress(run, survey, tmp_path / "k.tlr"), tmp_path / "y.h5"
    summary = run(
        "mdc-apply",
        "--kernel",
        kernel,
        "--input",
        given,
        "-o",
        out,
        *flags.split(),
        *device,
        ranks=ranks,
    )
    wanted = (x.reshape(19, -1) @ matrix.T).reshape(19, -1, nfft)[..., samples]
    assert misfit(read(out), wanted) < 2e-6
    assert read(out, "time") == pytest.approx(samples * survey.dt)
    assert np.array_equal(read(out, "trace_xyz"), others)
    assert (summary["device"], summary["ranks"]) == (device[1], ranks)


@pytest.mark.heavy
def test_small_and_large_slices_load_into_one_kernel(run, tmp_path, device):
    survey = noise_survey(sources=(30, 20), receivers=(25, 20), nfft=24, bins=range(1, 12))
    survey.slices[[0, 1, 3, 4, 5, 6, 8, 9, 10], 300:] = 0
    kernel = compress(run, survey, tmp_path / "k.tlr", "--tol", 1e-9)
    small = read(kernel, "stored_bytes") <= 2 << 20  # these are packed several at a time
    assert small.sum() == 9
    x = np.random.default_rng(1).normal(size=(2, len(survey.receivers), survey.nfft))
    given = write_gathers(tmp_path / "x.h5", x, np.ones((2, 3)), survey.receivers, survey.dt)
    out = tmp_path / "y.h5"
    run("mdc-apply", "--kernel", kernel, "--input", given, "-o", out, "--threads", 3, *device)
    spectrum = np.zeros((2, len(survey.sources), survey.nfft // 2 + 1), complex)
    weighted = np.fft.rfft(x)[..., survey.bins] * survey.weights[:, None] * survey.dt
    spectrum[..., survey.bins] = np.einsum("fsr,grf->gsf", survey.slices, weighted)
    assert misfit(read(out), np.fft.irfft(spectrum)) < 2e-6


def krylov_solution(matrix, data, steps, damp=0.0):
    """What LSQR and CGLS give after `steps`, and the residual after each."""
    normal = matrix.T @ matrix + damp**2 * np.eye(matrix.shape[1])
    basis, residuals = (matrix.T @ data)[:, None], []
    for _ in range(steps):
        basis = np.linalg.qr(basis)[0]
        x = basis @ np.linalg.solve(basis.T @ normal @ basis, basis.T @ matrix.T @ data)
        residuals.append(np.linalg.norm(matrix @ x - data) / np.linalg.norm(data))
        basis = np.c_[basis, normal @ basis[:, -1]]
    return x, residuals


def up_as(form, run, up, folder):
    """The up-going field, with its stations in another order than the kernel's."""
    turned = replace(
        up, slices=up.slices[:, ::-1, ::-1], sources=up.sources[::-1], receivers=up.receivers[::-1]
    )
    if form == "gathers":
        return write_gathers(
            folder / "up.h5",
            turned.traces().transpose(1, 0, 2),
            turned.receivers,
            turned.sources,
            up.dt,
        )
    return (
        turned.write(folder / "up.h5")
        if form == "slices"
        else compress(run, turned, folder / "up.tlr")
    )


@pytest.mark.parametrize(
    ("form", "options", "ranks"),
    [
        ("slices", "", 1),
        ("slices", "--solver cgls --two-sided --batch 2", 2),
        ("slices", "--damp 0.3 --groups 2", 3),
        ("kernel", "--causal", 1),
        ("kernel", "--solver cgls --damp 0.3", 3),
        ("gathers", "--causal --two-sided", 3),
        ("gathers", "--solver cgls --causal --damp 0.3 --groups 2 --batch 1", 2),
    ],
)
def test_deconvolution(run, tmp_path, device, form, options, ranks):
    down, up = noise_survey(bins=[0, 1, 2, 3, 4, 5]), noise_survey(1, bins=[0, 2, 3, 4, 5, 6, 8])
    out, steps, listed = tmp_path / "x.h5", 6, [7, 0, 2, 4, 1]
    summary = run(
        "mdd-invert",
        "--down",
        compress(run, down, tmp_path / "down.tlr"),
        "--up",
        up_as(form, run, up, tmp_path),
        "-o",
        out,
        "--virtual-sources",
        "7,0:6:2,1",
        "--iterations",
        steps,
        *options.split(),
        *device,
        ranks=ranks,
    )
    matrix = down.matrix()
    free = np.tile(np.arange(16) < (down.nt if "causal" in options else 16), 9)
    samples = np.arange(1 - down.nt if "two-sided" in options else 0, down.nt)
    damp = 0.3 * np.linalg.norm(matrix, 2) if "damp" in options else 0
    for row, source in enumerate(listed):
        data, x = up.traces()[:, source].ravel(), np.zeros(9 * 16)
        x[free], residuals = krylov_solution(matrix[:, free], data, steps, damp)
        bound = 2e-4 if damp else 1e-5  # sigma is an estimate
        assert misfit(read(out)[row], x.reshape(9, 16)[:, samples]) < bound
        assert misfit(read(out, "residual")[row], residuals) < bound
        assert (
            misfit(read(out, "adjoint")[row], (matrix.T @ data).reshape(9, 16)[:, samples]) < 1e-5
        )
    assert np.array_equal(read(out, "gather_xyz"), down.receivers[listed])
    assert read(out, "time") == pytest.approx(samples * down.dt)
    assert (summary["iterations"], summary["converged"]) == (steps, False)
    assert damp or summary["mdc_applications"] == 2 * steps + 1


def invert(run, folder, down, up, *options, **keywords):
    kernel = compress(run, down, folder / "down.tlr")
    summary = run(
        "mdd-invert",
        "--down",
        kernel,
        "--up",
        up.write(folder / "up.h5"),
        "-o",
        folder / "x.h5",
        *options,
        **keywords,
    )
    return summary, read(folder / "x.h5"), read(folder / "x.h5", "residual")


@pytest.mark.parametrize("solver", ["lsqr", "cgls"])
def test_an_identity_kernel_and_a_silent_column(run, tmp_path, device, solver):
    up = noise_survey(sources=(3, 3))
    up.slices[:, :, 4] = 0
    down = replace(up, slices=np.broadcast_to(np.diag(1 / (up.dt * up.weights)), up.slices.shape))
    summary, x, residual = invert(run, tmp_path, down, up, "--solver", solver, "--stop", 0, *device)
    assert misfit(x, up.traces().transpose(1, 0, 2)[..., : up.nt]) < 1e-6
    assert summary["converged"]
    assert "1 virtual source(s) have no data" in summary["log"]
    assert residual.max() < 1e-6


@pytest.mark.parametrize("solver", ["lsqr", "cgls"])
def test_each_column_stops_by_its_gradient(run, tmp_path, solver):
    down, up = noise_survey(), noise_survey(1)
    matrix = down.matrix()
    _, _, residual = invert(run, tmp_path, down, up, "--solver", solver, "--stop", 0.05)
    stops = [1 + np.flatnonzero(row == row[-1])[0] for row in residual]
    assert len(set(stops)) > 1
    for source, steps in enumerate(stops):
        data = up.traces()[:, source].ravel()
        gradient = [
            np.linalg.norm(matrix.T @ (matrix @ krylov_solution(matrix, data, n)[0] - data))
            for n in (steps - 1, steps)
        ]
        assert gradient[0] > 0.05 * np.linalg.norm(matrix.T @ data) >= gradient[1]


@pytest.mark.parametrize("solver", ["lsqr", "cgls"])
def test_running_on_past_convergence_does_no_harm(run, tmp_path, solver):
    down, up = noise_survey(), noise_survey(1)
    _, x, _ = invert(run, tmp_path, down, up, "--solver", solver, "--stop", 0, "--iterations", 3000)
    wanted = np.linalg.lstsq(down.matrix(), up.traces()[:, 3].ravel(), rcond=None)[0]
    assert misfit(x[3], wanted.reshape(9, 16)[:, :8]) < 1e-4


@pytest.mark.parametrize("shape", [{"bins": [3]}, {"sources": (1, 1), "receivers": (1, 1)}])
def test_more_ranks_than_frequencies_or_stations(run, tmp_path, device, shape):
    down, up = noise_survey(**shape), noise_survey(1, **shape)
    _, x, _ = invert(
        run, tmp_path, down, up, "--iterations", 3, "--groups", 1, "--causal", *device, ranks=3
    )
    free = np.tile(np.arange(16) < 8, len(down.receivers))
    wanted, _ = krylov_solution(down.matrix()[:, free], up.traces()[:, 0].ravel(), 3)
    assert misfit(x[0].ravel(), wanted) < 1e-5


@pytest.mark.parametrize(("down_size", "up_size"), [(1e20, 1e20), (1e-20, 1e-20), (1e-20, 1e20)])
def test_the_data_may_have_any_size(run, tmp_path, device, down_size, up_size):
    down, up = noise_survey(), noise_survey(1)
    _, ordinary, _ = invert(run, tmp_path, down, up, "--iterations", 5, *device)
    adjoint = read(tmp_path / "x.h5", "adjoint").astype(float)
    down, up = (
        replace(down, slices=down.slices * down_size),
        replace(up, slices=up.slices * up_size),
    )
    _, scaled, _ = invert(run, tmp_path, down, up, "--iterations", 5, *device)
    assert misfit(scaled, ordinary.astype(float) * (up_size / down_size)) < 1e-5
    assert misfit(read(tmp_path / "x.h5", "adjoint"), adjoint * (up_size * down_size)) < 1e-5


def test_inputs_that_do_not_belong_together_are_refused(run, tmp_path):
    survey = noise_survey()
    kernel, up = compress(run, survey, tmp_path / "down.tlr"), tmp_path / "up.h5"

    def refusal(*more, **keywords):
        return run.refused(
            "mdd-invert", "--down", kernel, "--up", up, "-o", tmp_path / "x.h5", *more, **keywords
        )

    for change, cause in [
        ({"dt": 0.002}, "dt"),
        ({"nfft": 18}, "nfft"),
        ({"sources": survey.sources + 2}, "sources"),
        ({"receivers": survey.receivers * 1.2}, "receivers"),
    ]:
        replace(survey, **change).write(up)
        assert "up.h5" in refusal()
        assert cause in refusal()
    data = np.ones((1, 15, 17))
    for samples, dt, first, cause in [
        (17, 0.004, 0, "nfft"),
        (8, 0.005, 0, "dt"),
        (8, 0.004, 0.5, "between"),
    ]:
        write_gathers(up, data[..., :samples], survey.receivers[:1], survey.sources, dt, first)
        assert cause in refusal()
    assert "no gather at receiver 2" in (
        edit(up, time=0.004 * np.arange(8)) and refusal("--virtual-sources", 2)
    )
    survey.slices[5, 3, 8] = np.inf
    survey.write(up)
    assert "up.h5" in refusal(ranks=3)
    assert "--virtual-sources" in refusal("--virtual-sources", 9, status=2)
    assert "memory" in refusal("--memory", "1K", "--device", "cpu")
    assert "--device cpu" in refusal("--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""})


def test_a_failure_leaves_an_older_output_alone(run, tmp_path):
    survey = wave_survey(sources=(4, 4), receivers=(3, 3))
    summary, before, _ = invert(run, tmp_path, survey, survey, "--batch", 2)
    assert "residual" in summary["log"]
    assert "left" in summary["log"]
    survey.slices[0, 0, 8] = np.nan  # met in the last batch
    run.refused(
        "mdd-invert",
        "--down",
        tmp_path / "down.tlr",
        "--up",
        survey.write(tmp_path / "up.h5"),
        "-o",
        tmp_path / "x.h5",
        "--batch",
        2,
    )
    assert np.array_equal(read(tmp_path / "x.h5"), before)


@pytest.fixture(scope="module")
def seabed(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seabed")
    datasets.seabed(folder)
    for tolerance in ("1e-2", "1e-3"):
        run(
            "tlr-compress",
            folder / "down.h5",
            "--tol",
            tolerance,
            "-o",
            folder / f"{tolerance}.tlr",
        )

    def deconvolve(tolerance, sources, *options, **keywords):
        run(
            "mdd-invert",
            "--down",
            folder / f"{tolerance}.tlr",
            "--up",
            folder / "up.h5",
            "-o",
            folder / "x.h5",
            "--virtual-sources",
            sources,
            *options,
            **keywords,
        )
        return read(folder / "x.h5")

    return folder, deconvolve


@pytest.mark.slow
def test_finite_difference_data_match_pylops_and_the_truth(seabed, device):
    folder, deconvolve = seabed
    result = deconvolve("1e-3", 40, *device)[0]
    assert (
        misfit(result, read(datasets.DATA / "seabed/pylops.h5", "minv")[:, 255:] * 511**0.5) < 0.02
    )
    assert correlation(result[20:61], read(folder / "reflectivity_truth.h5")[0, 20:61]) >= 0.96


@pytest.mark.parametrize("tolerance", ["1e-2", "1e-3"])
@pytest.mark.slow
def test_devices_ranks_and_batches_agree(seabed, device, tolerance):
    _, deconvolve = seabed
    alone = deconvolve(tolerance, 40, "--device", "cpu")[0]
    assert misfit(deconvolve(tolerance, 40, *device, ranks=3)[0], alone) < 1e-3
    assert misfit(deconvolve(tolerance, "30:50", *device)[10], alone) < 1e-3

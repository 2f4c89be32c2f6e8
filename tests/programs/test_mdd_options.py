"""mdd-invert's options for field data, against dense solves in double precision."""

import re
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from surveys import misfit, noise_survey, read, wave_survey
from test_mdd import compress, krylov_solution, up_as
from test_mdd_direct import DIRECT, dense_answer, stored


def weighted(survey, weights):
    return replace(survey, slices=survey.slices * (weights / weights.max())[:, None])


def reciprocal_answer(down, up, damp):
    """By the eigenvectors of K^H K. Also gives each virtual source's squared misfit and data."""
    real = ((down.bins == 0) | (2 * down.bins == down.nfft))[:, None, None]
    data = np.zeros(down.slices.shape, complex)
    data[np.isin(down.bins, up.bins)] = up.slices[np.isin(up.bins, down.bins)]
    k, data = (np.where(real, a.real, a).astype(complex) for a in (down.slices, data))
    k *= down.dt * down.weights
    values, v = np.linalg.eigh(k.conj().swapaxes(1, 2) @ k)
    c = (k @ v).conj().swapaxes(1, 2) @ data @ v.conj()
    sums = values[:, :, None] + values[:, None] + 2 * damp**2 * values.max()
    x = v @ ((c + c.swapaxes(1, 2)) / sums) @ v.swapaxes(1, 2)
    energies = [(np.where(real, 1, 2) * abs(a) ** 2).sum((0, 1)) for a in (k @ x - data, data)]
    return replace(down, slices=x, sources=down.receivers), *energies


def expanded(run, kernel):
    run("tlr-info", kernel, "--verify", "--expand", kernel.with_suffix(".stored"))
    return read(kernel.with_suffix(".stored"), "slices")


def attribute(path, name):
    with h5py.File(path) as file:
        return file.attrs[name]


@pytest.fixture(scope="module")
def small(run, tmp_path_factory):
    """Incompressible fields with two bad shots, and the up-going one in every form."""
    folder = tmp_path_factory.mktemp("small")
    down, up = (noise_survey(seed, bins=[0, 1, 2, 3, 8]) for seed in (0, 1))
    up.slices *= np.linspace(0.3, 3, 9, dtype="f4")
    weights = np.random.default_rng(3).uniform(1, 5, 15)
    weights[[2, 11]], up.slices[:, [2, 11]] = 0, 30 * up.slices[:, [2, 11]]
    np.savetxt(folder / "weights.txt", weights)
    files = {"down": compress(run, down, folder / "d.tlr"), "weights": folder / "weights.txt"}
    for form in ("slices", "kernel", "gathers"):
        (folder / form).mkdir()
        files[form] = up_as(form, run, up, folder / form)
    return files, weighted(down, weights), weighted(up, weights)


def job_of(files, form):
    given = "--down", files["down"], "--up", files[form], "--source-weights", files["weights"]
    return "mdd-invert", *given


@pytest.mark.parametrize(
    ("form", "options", "ranks"),
    [
        ("gathers", "--reciprocal --iterations 200 --batch 2", 2),
        ("kernel", "--reciprocal --iterations 200 --solver cgls --stop 1e-5", 1),
        ("slices", "--reciprocal --solver direct --batch 2", 1),
        ("kernel", "--reciprocal --solver direct --batch 2", 2),
        ("slices", "--reciprocal --solver direct --to slices --batch 4", 1),
        ("kernel", "--reciprocal --solver direct --to kernel --tol 1e-5", 1),
        ("slices", "--iterations 200 --batch 1", 1),
        ("gathers", "--solver direct", 1),
        ("kernel", "--solver direct --to slices", 1),
    ],
)
def test_reciprocity_and_source_weights(run, tmp_path, device, small, form, options, ranks):
    files, down, up = small
    out, listed = tmp_path / "x.h5", [7, 0, 1, 2, 5]
    more = "--virtual-sources", "7,0:3,5", "--two-sided", "--damp", 0.1, *options.split(), *device
    summary = run(*job_of(files, form), *more, "-o", out, ranks=ranks)
    answer = reciprocal_answer if "reciprocal" in options else dense_answer
    wanted, missed, energy = answer(down, up, 0.1)
    assert summary["converged"]
    assert attribute(out, "reciprocal") == ("reciprocal" in options)
    if "--to" in options:
        found = expanded(run, out) if "--tol" in options else read(out, "slices")
        assert misfit(found, wanted.slices[:, listed]) < 5e-4
        assert np.array_equal(read(out, "source_xyz"), down.receivers[listed])
        assert summary["residual"] == pytest.approx((missed.sum() / energy.sum()) ** 0.5, 5e-4)
        return
    samples = np.arange(1 - down.nt, down.nt)
    assert misfit(read(out), wanted.traces()[listed][..., samples]) < 5e-4
    adjoint = up.traces().swapaxes(0, 1).reshape(9, -1) @ down.matrix()
    assert misfit(read(out, "adjoint"), adjoint.reshape(9, 9, 16)[listed][..., samples]) < 1e-5
    assert misfit(read(out, "residual")[:, -1], np.sqrt(missed / energy)[listed]) < 5e-4


def mute_of(down, speed):
    """[virtual source, receiver, circular time], as the manual states it."""
    energy = np.cumsum(np.linalg.norm(down.slices, axis=(1, 2)) ** 2)
    period = down.nfft / down.bins[np.searchsorted(energy, energy[-1] / 2)]
    arrival = np.linalg.norm(down.receivers[:, None] - down.receivers, axis=2) / speed / down.dt
    time = (np.arange(down.nfft) + down.nt) % down.nfft - down.nt
    opening = np.clip((time - arrival[..., None] + period) / (period / 2), 0, 1)
    return np.sin(np.pi / 2 * opening) ** 2


@pytest.mark.parametrize(("options", "ranks"), [("--batch 4", 1), ("--reciprocal", 2)])
def test_the_mute(run, tmp_path, device, options, ranks):
    down, up = noise_survey(), noise_survey(1)
    down.slices[4] *= 2
    given = "--down", compress(run, down, tmp_path / "d.tlr"), "--up", up.write(tmp_path / "u.h5")
    more = "--mute", 900, "--iterations", 4, "--two-sided", *options.split(), *device
    run("mdd-invert", *given, *more, "-o", tmp_path / "x.h5", ranks=ranks)
    mute, data = mute_of(down, 900), up.traces().swapaxes(0, 1).reshape(9, -1)
    if "reciprocal" in options:
        swap = np.arange(mute.size).reshape(mute.shape).swapaxes(0, 1).ravel()
        matrix = np.kron(np.eye(9), down.matrix()) * mute.ravel()
        model = krylov_solution((matrix + matrix[:, swap]) / 2, data.ravel(), 4)[0]
    else:
        model = np.array(
            [
                krylov_solution(down.matrix() * w.ravel(), d, 4)[0]
                for w, d in zip(mute, data, strict=True)
            ]
        )
    samples, found = np.arange(1 - down.nt, down.nt), read(tmp_path / "x.h5")
    assert misfit(found, (mute * model.reshape(mute.shape))[..., samples]) < 1e-4
    assert 0.2 < (found == 0).mean() == (mute[..., samples] == 0).mean()


@pytest.fixture(scope="module")
def noisy(run, tmp_path_factory):
    """A badly conditioned kernel, a symmetric truth, and data with little noise and with much."""
    folder, random = tmp_path_factory.mktemp("noisy"), np.random.default_rng(4)
    down, noise = (noise_survey(seed, (8, 5), (4, 4), bins=range(1, 8)) for seed in (0, 1))
    down.slices *= np.geomspace(1, 0.02, 16, dtype="f4")
    truth = random.normal(size=(7, 16, 16))
    truth += truth.swapaxes(1, 2)
    clean = down.dt * (down.slices * down.weights) @ truth
    for level in (0.001, 0.5):
        data = clean + noise.slices * level * np.linalg.norm(clean) / np.linalg.norm(noise.slices)
        replace(down, slices=data).write(folder / f"{level}.h5")
    truth = replace(down, slices=truth, sources=down.receivers).traces()[..., : down.nt]
    return compress(run, down, folder / "d.tlr"), folder, truth


@pytest.mark.parametrize(
    ("chosen", "options", "ranks"),
    [
        ("iterations", "", 1),
        ("iterations", "--reciprocal", 1),
        ("damp", "--batch 5", 2),
        ("damp", "--solver direct --reciprocal", 1),
    ],
)
def test_held_out_sources_choose(run, tmp_path, device, noisy, chosen, options, ranks):
    kernel, folder, truth = noisy
    job = "mdd-invert", "--down", kernel, *options.split(), *device, "-o", tmp_path / "x.h5"
    limit = {"iterations": 40, "damp": 0.03}[chosen]
    quiet = run(*job, "--up", folder / "0.001.h5", f"--{chosen}", "auto")
    assert quiet[chosen] == pytest.approx(limit, 0.1)

    job = *job, "--up", folder / "0.5.h5", f"--{chosen}"
    summary = run(*job, "auto", "--groups", ranks, ranks=ranks)
    value, found = attribute(tmp_path / "x.h5", chosen), read(tmp_path / "x.h5")
    printed = re.search(f"chose --{chosen} (.*)", summary["log"])
    assert printed and float(printed[1]) == pytest.approx(value, 0.01) == summary[chosen]
    run(*job, f"{value:.9g}")
    assert misfit(found, read(tmp_path / "x.h5")) < 1e-4
    run(*job, limit)
    assert misfit(found, truth) < 0.8 * misfit(read(tmp_path / "x.h5"), truth)


def test_the_damping_does_not_depend_on_the_output(run, tmp_path, device, noisy):
    kernel, folder, _ = noisy
    job = "mdd-invert", "--down", kernel, "--up", folder / "0.5.h5", *DIRECT, "auto", *device
    outputs = "gathers --virtual-sources 3", "slices", "kernel"
    chosen = {run(*job, "--to", *to.split(), "-o", tmp_path / "x.h5")["damp"] for to in outputs}
    assert list(chosen) == [pytest.approx(attribute(tmp_path / "x.h5", "damp"))]


@pytest.fixture(scope="module")
def waves(run, tmp_path_factory):
    """3-D, with rounded shared bases, uneven weights, a real bin and unlike tiles and orders."""
    folder = tmp_path_factory.mktemp("waves")
    down = wave_survey((15, 13), (15, 13), bins=(0, 3, 9))
    up = wave_survey((15, 13), (15, 13), bins=(0, 9), seed=1)
    down.weights = np.random.default_rng(2).uniform(30, 170, len(down.receivers))
    down.slices[0], up.slices[0] = down.slices[1] / 2, up.slices[1] / 2
    turned = replace(up, slices=up.slices[..., ::-1], receivers=up.receivers[::-1])
    kernels = [
        compress(run, survey, folder / name, "--tol", 1e-3, "--tile", tile)
        for survey, name, tile in ((down, "down.tlr", 64), (turned, "up.tlr", 96))
    ]
    up = replace(up, slices=expanded(run, kernels[1])[..., ::-1])
    job = "mdd-invert", "--down", kernels[0], "--up", kernels[1]
    return job, stored(run, down, kernels[0]), up


@pytest.mark.parametrize("damp", [0.03, 3e-3])
def test_reciprocity_in_the_reduced_bases(run, tmp_path, device, waves, damp, monkeypatch):
    monkeypatch.setenv("TLRS_FP16_COLUMNS", "32")
    job, down, up = waves
    more = "--reciprocal", "--to", "slices", "--batch", 80, *device
    summary = run(*job, *DIRECT, damp, *more, "-o", tmp_path / "x.h5")
    wanted, missed, energy = reciprocal_answer(down, up, damp)
    found = read(tmp_path / "x.h5", "slices")
    assert misfit(found[0], wanted.slices[0]) < 1e-3
    assert misfit(found[2], wanted.slices[2]) < 1e-3
    assert not found[1].any()
    assert misfit(found, found.swapaxes(1, 2)) < 1e-6
    assert summary["residual"] == pytest.approx((missed.sum() / energy.sum()) ** 0.5, 1e-2)


@pytest.mark.parametrize(
    ("tolerance", "options", "ranks"), [(1e-2, "", 2), (1e-3, "", 1), (1e-2, "--reciprocal", 1)]
)
def test_a_kernel_keeps_its_tolerance(run, tmp_path, device, waves, tolerance, options, ranks):
    job, down, _ = waves
    job = *job, *DIRECT, 0.03, *options.split(), *device
    run(*job, "--to", "slices", "-o", tmp_path / "x.h5")
    out, env = tmp_path / "x.tlr", {"TLRS_OVERLAP": "1"}
    summary = run(*job, "--to", "kernel", "--tol", tolerance, "-o", out, ranks=ranks, env=env)
    found, wanted = expanded(run, out), read(tmp_path / "x.h5", "slices")
    errors = [misfit(found[0], wanted[0]), 0, misfit(found[2], wanted[2])]
    assert not found[1].any()
    assert read(out, "error") == pytest.approx(errors, 1e-2)
    assert read(out, "norm") == pytest.approx(np.linalg.norm(wanted, axis=(1, 2)), 1e-4)
    assert max(errors) <= summary["error"] * (1 + 1e-3) and summary["error"] <= tolerance
    assert np.array_equal(read(out, "receiver_weight"), down.weights)
    plain = run("tlr-compress", tmp_path / "x.h5", "-o", out, "--tol", tolerance, "--tile", 64)
    assert summary["stored_bytes"] < 2 * plain["stored_bytes"]


@pytest.mark.parametrize("rank", [0, 60000])
def test_damaged_ranks_of_an_upgoing_kernel_are_refused(run, tmp_path, waves, rank):
    job = waves[0]
    shutil.copy(job[-1], tmp_path / "up.tlr")
    with h5py.File(tmp_path / "up.tlr", "r+") as file:
        file["factors/9/panels"][:, 1:] = rank
    more = *DIRECT, 0.03, "--to", "kernel", "-o", tmp_path / "x.tlr"
    assert "checksum" in run.refused(*job[:-1], tmp_path / "up.tlr", *more)


def test_what_does_not_go_together_is_refused(run, tmp_path, small):
    files = small[0]
    bare = "mdd-invert", "--down", files["down"], "-o", tmp_path / "x.h5"
    job = *bare, "--up", files["kernel"]
    for words, options in (
        ("--solver direct", "--to kernel"),
        ("--to kernel", "--tol 1e-3"),
        ("--mute ties", "--solver direct --damp 0.1 --mute 1500"),
        ("--damp auto", "--solver direct --damp 0.1 --iterations auto"),
        ("or auto", "--iterations automatic"),
    ):
        assert words in run.refused(*job, *options.split(), status=2)
    assert "--up is required" in run.refused(*bare, status=2)
    direct = *DIRECT, 0.1, "--reciprocal"
    assert "seis-import" in run.refused(*bare, "--up", files["gathers"], *direct)
    for words, weights in (
        ("has 3 weights", [1] * 3),
        ("source 14", [1] * 14 + [-1]),
        ("every source", [0] * 15),
    ):
        np.savetxt(tmp_path / "w.txt", weights)
        assert words in run.refused(*job, "--source-weights", tmp_path / "w.txt")
    np.savetxt(tmp_path / "w.txt", [1] + [0] * 14)
    assert "too few sources" in run.refused(
        *job, "--source-weights", tmp_path / "w.txt", "--damp", "auto"
    )


@pytest.mark.slow
def test_a_joint_solve_that_does_not_fit_names_the_direct_solver(run, tmp_path):
    for receivers, memory in (((40, 40), "200M"), ((50, 41), "8G")):
        kernel = compress(run, noise_survey(0, (2, 2), receivers), tmp_path / "d.tlr", "--tol", 0.1)
        job = "mdd-invert", "--down", kernel, "--up", kernel, "-o", tmp_path / "x.h5"
        more = "--reciprocal", "--memory", memory, "--device", "cpu"
        assert "use --solver direct" in run.refused(*job, *more)

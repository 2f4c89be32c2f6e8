"""marchenko-invert and marchenko-image."""

from dataclasses import replace

import datasets
import h5py
import numpy as np
import pytest
from jobs import Job, interrupt
from surveys import Survey, correlation, edit, grid, misfit, noise_survey, read, write_gathers

OFFSET, TAPER, NFFT = 0.006, 0.007, 24
SOLVERS = ["gmres", "lsqr", "cgls", "neumann"]


def dense_fields(survey, scale, direct, traveltime, taper=TAPER, surface=0):
    """Every output of one point, from the coupled equations as one dense system. Under a free
    surface, R acts on f- as well as on f+."""
    forward, conjugate = scale * survey.matrix(), scale * survey.matrix(conjugate=True)
    lag = np.arange(NFFT)
    rise = traveltime[:, None] - OFFSET - survey.dt * np.minimum(lag, NFFT - lag)
    window = (
        np.sin(np.pi / 2 * np.clip(rise / taper, 0, 1)) ** 2 if taper else 1.0 * (rise > 0)
    ).ravel()
    direct = np.pad(direct, ((0, 0), (0, NFFT - survey.nt)))
    first, one = direct[:, -lag].ravel(), np.eye(direct.size)
    there, back = window[:, None] * forward, window[:, None] * conjugate
    system = np.block([[one - surface * there, -there], [-back, one - surface * back]])
    f_minus, coda = np.split(
        np.linalg.solve(system, np.r_[there @ first, surface * back @ first]), 2
    )
    f_plus = first + coda

    def on(samples, field):
        return field.reshape(direct.shape)[:, samples]

    causal, both = np.arange(survey.nt), np.arange(1 - survey.nt, survey.nt)
    minus = on(causal, forward @ (f_plus + surface * f_minus) - f_minus)
    plus = on(-causal, f_plus - conjugate @ (f_minus + surface * f_plus))
    return {
        "data": minus + plus,
        "green_minus": minus,
        "green_plus": plus,
        "f_minus": on(both, f_minus),
        "f_plus": on(both, f_plus),
        "single_scattering": on(causal, direct.ravel() + (1 - window) * (forward @ first)),
    }


@pytest.fixture(scope="module")
def small(run, tmp_path_factory):
    """R is far from symmetric and lists its sources backwards; some windows are shut."""
    folder, random = tmp_path_factory.mktemp("small"), np.random.default_rng(3)
    survey = replace(noise_survey(sources=(3, 3), nfft=NFFT), receivers=grid(3, 3))
    turned = replace(survey, slices=survey.slices[:, ::-1], sources=survey.sources[::-1])
    run(
        "tlr-compress",
        turned.write(folder / "r.h5"),
        "-o",
        folder / "r.tlr",
        "--tol",
        1e-9,
        "--tile",
        4,
    )
    direct, traveltime = random.normal(size=(7, 9, 12)), random.uniform(0, 0.044, (7, 9))
    traveltime[0] *= 0.5  # the farthest point, by which memory is planned, has a short window
    traveltime[3] *= 0.1
    points = np.c_[np.full((7, 2), 10), 90 - np.arange(7)]
    write_gathers(
        folder / "d.h5", direct, points, survey.receivers, survey.dt, traveltime=traveltime
    )
    inputs = (
        "--reflection",
        folder / "r.tlr",
        "--direct",
        folder / "d.h5",
        "--window-offset",
        OFFSET,
    )
    return survey, direct, traveltime, inputs


@pytest.mark.parametrize(
    ("solver", "taper", "options", "ranks"),
    [
        ("gmres", TAPER, "", 1),
        ("gmres", 0, "--batch 2 --groups 2", 3),
        ("lsqr", TAPER, "--batch 3", 1),
        ("cgls", TAPER, "--groups 1", 3),
        ("neumann", TAPER, "--batch 1", 1),
    ],
)
def test_every_field_solves_the_equations(
    run, tmp_path, small, device, solver, taper, options, ranks
):
    survey, direct, traveltime, inputs = small
    out = tmp_path / "g.h5"
    summary = run(
        "marchenko-invert",
        *inputs,
        "-o",
        out,
        "--scale",
        0.3,
        "--window-taper",
        taper,
        "--solver",
        solver,
        "--stop",
        1e-6,
        "--iterations",
        99,
        *options.split(),
        *device,
        ranks=ranks,
    )
    wanted = [
        dense_fields(survey, 0.3, *point, taper) for point in zip(direct, traveltime, strict=True)
    ]
    for name in wanted[0]:
        assert misfit(read(out, name), [fields[name] for fields in wanted]) < 1e-5, name
    assert summary["converged"]
    assert (summary["scale"], summary["window_offset"], summary["window_taper"]) == (
        0.3,
        OFFSET,
        taper,
    )
    assert read(out, "residual")[:, -1].max() <= 1e-6
    assert read(out, "traveltime") == pytest.approx(traveltime)
    assert read(out, "time_two_sided") == pytest.approx(survey.dt * np.arange(-11, 12))
    with h5py.File(out) as file:
        assert (file.attrs["solver"], file.attrs["scale"]) == (solver.encode(), 0.3)


def source_filter(path, survey, factors):
    with h5py.File(path, "w") as file:
        file.update(source_filter=factors, frequency=survey.bins / (survey.nfft * survey.dt))
    return "--source-filter", path


@pytest.mark.parametrize(
    ("solver", "surface", "ranks"), [("gmres", 1, 2), ("lsqr", 1, 1), ("lsqr", 0, 1)]
)
def test_a_free_surface_and_a_source_filter(run, tmp_path, small, device, solver, surface, ranks):
    survey, direct, traveltime, inputs = small
    factors = np.exp(1j * np.arange(13) * np.pi / 4) * np.linspace(50, 150, 13)
    out, given = tmp_path / "g.h5", source_filter(tmp_path / "a.h5", survey, factors)
    options = ("--scale", 2e-3, "--window-taper", TAPER, "--stop", 1e-6, "--iterations", 99)
    more = ("--solver", solver, "--groups", 1, *["--free-surface"][:surface], *device)
    run("marchenko-invert", *inputs, *given, *options, *more, "-o", out, ranks=ranks)
    shaped = replace(survey, slices=survey.slices * factors[:, None, None])
    wanted = [
        dense_fields(shaped, 2e-3, *point, surface=surface)
        for point in zip(direct, traveltime, strict=True)
    ]
    for name in wanted[0]:
        assert misfit(read(out, name), [fields[name] for fields in wanted]) < 1e-5, name


def test_a_source_filter_must_suit_the_kernel(run, tmp_path, small):
    survey, job = small[0], ("marchenko-invert", *small[3], "-o", tmp_path / "g.h5")
    short = replace(survey, bins=survey.bins[:-1])
    for of, factor, cause in ((short, 1, "lacks"), (survey, np.nan, "NaN"), (survey, 0, "nothing")):
        given = source_filter(tmp_path / "a.h5", of, np.full(len(of.bins), factor, complex))
        assert cause in run.refused(*job, *given)
    assert "no /source_filter" in run.refused(*job, "--source-filter", small[3][3])
    assert "--scale auto" in run.refused(*job, "--free-surface", "--scale", "auto", status=2)
    assert "diverges" in run.refused(*job, "--free-surface", "--scale", 9)


@pytest.mark.parametrize("size", [1e-20, 1e20])
def test_the_data_may_have_any_size(run, tmp_path, small, device, size):
    survey, direct, traveltime, _ = small
    run(
        "tlr-compress",
        replace(survey, slices=survey.slices * size).write(tmp_path / "r.h5"),
        "-o",
        tmp_path / "r.tlr",
        "--tol",
        1e-9,
    )
    write_gathers(
        tmp_path / "d.h5",
        direct[1:2] * size,
        [[10, 10, 90]],
        survey.receivers,
        survey.dt,
        traveltime=traveltime[1:2],
    )
    run(
        "marchenko-invert",
        "--reflection",
        tmp_path / "r.tlr",
        "--direct",
        tmp_path / "d.h5",
        "-o",
        tmp_path / "g.h5",
        "--scale",
        0.3 / size,
        "--window-offset",
        OFFSET,
        "--window-taper",
        TAPER,
        "--stop",
        1e-6,
        *device,
    )
    assert (
        misfit(
            read(tmp_path / "g.h5")[0],
            size * dense_fields(survey, 0.3, direct[1], traveltime[1])["data"],
        )
        < 1e-5
    )


@pytest.mark.parametrize("solver", ["gmres", "neumann"])
def test_divergence_fails_with_its_likely_cause(run, tmp_path, small, solver):
    message = run.refused(
        "marchenko-invert", *small[3], "-o", tmp_path / "g.h5", "--scale", 9, "--solver", solver
    )
    assert "diverges" in message
    assert "--scale" in message


def test_the_iteration_limit_is_a_warning(run, tmp_path, small):
    summary = run(
        "marchenko-invert", *small[3], "-o", tmp_path / "g.h5", "--scale", 0.3, "--iterations", 1
    )
    assert not summary["converged"]
    assert "reached --iterations" in summary["log"]


def test_bad_input_is_refused(run, tmp_path, small):
    inputs, out = small[3], ("-o", tmp_path / "g.h5")
    assert "--scale" in run.refused("marchenko-invert", *inputs, *out, "--scale", 0, status=2)
    assert "--direct" in run.refused("marchenko-invert", *inputs[:2], *out, status=2)
    run(
        "tlr-compress",
        noise_survey(sources=(3, 3), nfft=NFFT).write(tmp_path / "r.h5"),
        "-o",
        tmp_path / "r.tlr",
    )
    assert "not the same stations" in run.refused(
        "marchenko-invert", "--reflection", tmp_path / "r.tlr", *inputs[2:], *out, ranks=2
    )


class Syncline:
    MADE = ("--velocity", 2400, "--wavelet", "ricker:15")

    def __init__(self, run, folder):
        self.run, self.folder, self.out = run, datasets.syncline(folder), folder / "out.h5"
        run("tlr-compress", folder / "reflection.h5", "-o", folder / "r.tlr")
        self.direct = ("--direct", folder / "direct.h5")

    def __call__(self, *options, program="marchenko-invert", **keywords):
        return self.run(
            program, "--reflection", self.folder / "r.tlr", "-o", self.out, *options, **keywords
        )

    def points(self, text):
        (self.folder / "points.txt").write_bytes(text.encode())
        return ("--points", self.folder / "points.txt", *self.MADE)

    def coda_match(self, name="data"):
        coda = read(self.out, "time") > read(self.folder / "direct.h5", "traveltime").T + 0.08
        return correlation(
            read(self.out, name)[0][coda], read(self.folder / "green_truth.h5")[0][coda]
        )


@pytest.fixture(scope="module")
def syncline(run, tmp_path_factory):
    return Syncline(run, tmp_path_factory.mktemp("syncline"))


@pytest.mark.heavy
def test_the_coda_matches_finite_differences(syncline, device):
    summary = syncline(*syncline.direct, "--scale", 2, *device)
    assert syncline.coda_match() >= 0.985
    assert syncline.coda_match("single_scattering") < 0.7
    assert summary["mdc_applications"] <= 14
    assert "warning" not in summary["log"]
    syncline(*syncline.points("x;y;z\r\n# the syncline\r\n0;0;920\r\n"), "--scale", 2, *device)
    assert syncline.coda_match() >= 0.975


@pytest.mark.heavy
def test_the_scale_is_found(syncline, device):
    summary = syncline(*syncline.direct, "--scale", "auto", *device)
    assert summary["scale"] == pytest.approx(2, rel=0.1)
    scales, norms = read(syncline.out, "scanned_scale"), read(syncline.out, "scale_scan")
    assert scales[norms.argmin()] == pytest.approx(summary["scale"], rel=0.03)
    assert summary["scale_sharpness"] > 0
    assert "to either side" in summary["log"]


@pytest.mark.slow
def test_a_resumed_job_keeps_the_scale_that_it_found(run, syncline, tmp_path):
    kernel, out = syncline.folder / "r.tlr", tmp_path / "out.h5"
    points = syncline.points("".join(f"{5 * i} 0 920\n" for i in range(12)))
    args = ("--reflection", kernel, *points, "--scale", "auto")
    job = Job("marchenko-invert", args, (("--batch", 2),), (), 0, kernel)
    log = interrupt(job, out)[1]
    summary = run(*job.to(out), "--resume", ranks=2)
    assert summary["resumed"] > 0
    assert f"scale {summary['scale']:.4g}, the first minimum" in log
    assert len(read(out, "scale_scan")) > 3


@pytest.mark.slow
def test_solvers_devices_ranks_and_batches_agree(syncline, device):
    options = ("--scale", 2, "--stop", 1e-5, "--iterations", 200)
    syncline(*syncline.points("0 0 920"), *options, "--device", "cpu")
    wanted = read(syncline.out, "green_minus")[0]
    batch = syncline.points("".join(f"{25 * i} 0 {920 - 9 * i}\n" for i in range(9)))
    for solver in SOLVERS:
        syncline(*batch, *options, "--solver", solver, *device, ranks=3 if solver == "gmres" else 1)
        assert misfit(read(syncline.out, "green_minus")[0], wanted) < 1e-3, solver


@pytest.mark.slow
def test_a_plane_wave_is_the_delayed_sum_of_its_points(syncline):
    """In an earth that is not flat, and with no fitted factor. The row of points has ends."""
    x, angles, nfft = np.arange(-1250, 1251, 25), (-10, 0, 10), 2048
    syncline(*syncline.points("".join(f"{at} 0 920\n" for at in x)), "--scale", 2)
    names, middle = ("green_plus", "green_minus"), slice(25, 76)
    spectra = {name: np.fft.rfft(read(syncline.out, name)[:, middle], nfft) for name in names}
    syncline(*syncline.MADE, "--levels", 920, "--angles", "-10:10:10", "--scale", 2)
    time = read(syncline.out, "time")
    frequency, samples = np.fft.rfftfreq(nfft, time[1] - time[0]), time < 1.5
    for gather, angle in enumerate(angles):
        delay = x * np.sin(np.radians(angle)) / 2400 - time[0]
        shift = 25 * np.exp(-2j * np.pi * delay[:, None, None] * frequency)
        for name in names:
            summed = np.fft.irfft((shift * spectra[name]).sum(axis=0))[:, : samples.sum()]
            assert misfit(read(syncline.out, name)[gather, middle][:, samples], summed) < 0.2


def test_doubtful_input_is_warned_of(syncline, tmp_path):
    assert "aperture" in syncline(*syncline.points("3000 0 500"), "--scale", 2)["log"]
    late = tmp_path / "late.h5"
    late.write_bytes(syncline.direct[1].read_bytes())
    edit(late, traveltime=read(late, "traveltime") - 0.15)
    assert "traveltime" in syncline("--direct", late, "--scale", 2)["log"]


def interfaces(x):
    return np.array(
        [
            240 + 0.02 * x,
            430 + 130 * np.exp(-(((x - 100) / 550) ** 2)),
            750 - 0.03 * x,
            1170 - 60 * np.exp(-(((x + 200) / 600) ** 2)),
        ]
    )


@pytest.mark.slow
def test_the_image_has_the_interfaces_and_few_false_events(syncline, device):
    syncline(
        *syncline.MADE,
        "--grid",
        "-300:300:150,0,100:1400:10",
        "--scale",
        2,
        *device,
        program="marchenko-image",
    )
    x, z = read(syncline.out, "x"), read(syncline.out, "z")
    image, single = (read(syncline.out, name)[:, 0] for name in ("data", "single_scattering"))
    distance = np.abs(z - interfaces(x)[:, :, None])
    for near, sign, depths in zip(distance < 60, (1, -1, 1, -1), interfaces(x), strict=True):
        peaks = np.abs(image * near).argmax(axis=1)
        assert z[peaks] == pytest.approx(depths, abs=15)
        assert np.all(sign * image[np.arange(len(x)), peaks] > 0)
    quiet = (z > 800) & (distance.min(axis=0) > 100)
    assert np.abs(single[quiet]).max() >= 2.5 * np.abs(image[quiet]).max()


@pytest.mark.parametrize(("ranks", "surface"), [(1, ()), (3, ()), (1, ("--free-surface",))])
def test_the_image_is_the_correlation_with_the_direct_arrival(
    run, tmp_path, device, ranks, surface
):
    survey = noise_survey(sources=(3, 3), nfft=96, bins=np.arange(1, 30))
    survey = Survey(survey.slices, survey.bins, survey.sources, survey.sources, survey.weights, 96)
    run("tlr-compress", survey.write(tmp_path / "r.h5"), "-o", tmp_path / "r.tlr", "--tol", 1e-9)
    common = (
        "--reflection",
        tmp_path / "r.tlr",
        "--velocity",
        2000,
        "--wavelet",
        "ricker:25",
        "--scale",
        0.05 if surface else 0.2,
        "--stop",
        1e-6,
    )
    run(
        "marchenko-image",
        *common,
        *surface,
        "--grid",
        "0:20:10,5:15:10,20:200:90",
        "-o",
        tmp_path / "i.h5",
        "--batch",
        5,
        *device,
        ranks=ranks,
    )
    np.savetxt(
        tmp_path / "points",
        np.array(np.meshgrid([0, 10, 20], [5, 15], [20, 110, 200], indexing="ij")).reshape(3, -1).T,
    )
    run(
        "marchenko-invert",
        *common,
        *surface,
        "--points",
        tmp_path / "points",
        "-o",
        tmp_path / "g.h5",
        "--device",
        "cpu",
    )
    minus, single = (
        read(tmp_path / "g.h5", "green_minus"),
        read(tmp_path / "i.h5", "single_scattering"),
    )
    run(
        "marchenko-invert",
        *common,
        "--points",
        tmp_path / "points",
        "-o",
        tmp_path / "g.h5",
        "--window-offset",
        9,
    )
    direct, unwindowed = (
        read(tmp_path / "g.h5", "green_plus"),
        read(tmp_path / "g.h5", "green_minus"),
    )
    for image, field in ((read(tmp_path / "i.h5"), minus), (single, unwindowed)):
        wanted = (
            (field * direct).sum(axis=2)
            @ survey.weights
            / ((direct**2).sum(axis=2) @ survey.weights)
        )
        assert misfit(image, wanted.reshape(3, 2, 3)) < 1e-4


def test_an_image_stops_on_what_it_needs(syncline, device):
    images, iterations = [], []
    for options in ((), ("--batch", 5), ("--stop", 1e-3)):
        job = (*syncline.MADE, "--grid", "0,0,200:1200:100", "--scale", 2, *device, *options)
        syncline(*job, program="marchenko-image")
        images.append(read(syncline.out))
        iterations.append(read(syncline.out, "iterations_taken").sum())
    assert misfit(images[0], images[2]) < 3e-3
    assert misfit(images[0], images[1]) < 1e-3
    assert iterations[0] < 0.6 * iterations[2]


@pytest.mark.heavy
def test_a_line_starts_from_the_points_above(syncline, device):
    """The first grid has segments of 3 points, and the second is too small for any."""
    images, iterations = [], []
    for x, options in (
        ("-110:110:10", ()),
        ("-110:110:110", ()),
        ("-110:110:110", ("--stop", 1e-5)),
    ):
        job = (*syncline.MADE, "--grid", f"{x},0,700:1400:10", "--scale", 2, *device, *options)
        syncline(*job, program="marchenko-image")
        images.append(read(syncline.out))
        iterations.append(read(syncline.out, "iterations_taken").mean())
    assert misfit(images[0][::11], images[2]) < 3e-3
    assert iterations[0] < 0.8 * iterations[1]


@pytest.mark.gpu
def test_the_fast_image_agrees_with_the_cpu(syncline, gpu):
    images = []
    for where in ("cpu", "cuda"):
        syncline(
            *syncline.MADE,
            "--grid",
            "0:100:50,0,200:1200:20",
            "--scale",
            2,
            "--device",
            where,
            program="marchenko-image",
        )
        images.append(read(syncline.out))
    assert misfit(images[1], images[0]) < 1e-3

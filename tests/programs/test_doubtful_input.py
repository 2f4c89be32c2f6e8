"""Aliasing, wrong scales, bad points, shifted wavelets and wrong units in Marchenko jobs."""

import numpy as np
import pytest
from exact_earths import correlation, ricker
from jobs import compressed
from surveys import edit, misfit, read, write_gathers
from test_redatuming import DT, INTERFACES, MADE, NFFT, line, line_response, points

pytestmark = pytest.mark.heavy
LOW = ("--velocity", 2000, "--wavelet", "ricker:10")


def shot(survey, path, peak=10, delay=0.0):
    """The middle one, with a Ricker wavelet."""
    middle, time = len(survey.sources) // 2, DT * np.fft.fftfreq(NFFT, 1 / NFFT)
    spectrum = np.fft.rfft(survey.traces()[middle]) * np.fft.rfft(ricker(peak, time - delay))
    traces = np.fft.irfft(spectrum)[None, :, : NFFT // 2]
    return write_gathers(path, traces, survey.sources[[middle]], survey.receivers, DT)


@pytest.fixture(scope="module")
def lines(run, tmp_path_factory):
    """Stations every 20 m, and every 40 m, which are aliased from about 30 Hz on."""
    folder, made = tmp_path_factory.mktemp("lines"), {}
    for name, step in (("dense", 1), ("sparse", 2)):
        survey = line_response(line(600, 0)[::step])
        survey.weights *= step
        made[name] = (survey, compressed(run, survey, folder / f"{name}.tlr"))
    return made


@pytest.mark.parametrize(
    ("program", "more", "ranks"),
    [
        ("marchenko-invert", (), 1),
        ("marchenko-image", ("--solver", "neumann", "--groups", 2), 3),
        ("marchenko-demultiple", ("--tmax", 0.8, "--window-offset", 0.07), 1),
    ],
)
def test_aliasing_is_named_and_the_result_delivered(
    run, lines, tmp_path, device, program, more, ranks
):
    results = {}
    for name, (survey, kernel) in lines.items():
        given = {
            "marchenko-invert": (*MADE, *points(tmp_path, [0, 0, 700])),
            "marchenko-image": (*LOW, "--grid", "0,0,300:700:40"),
            "marchenko-demultiple": ("--input", shot(survey, tmp_path / "shot.h5")),
        }[program]
        job = (program, "--reflection", kernel, *given, *device, "-o", tmp_path / "out.h5")
        mine = (*more, "--iterations", 100) if name == "sparse" or ranks == 1 else ()
        log = run(*job, *mine, ranks=ranks if mine else 1)["log"]
        assert ("R is aliased above 3" in log) == (name == "sparse"), log
        assert "too strong" not in log
        field = "green_minus" if program == "marchenko-invert" else "data"
        results[name] = read(tmp_path / "out.h5", field)
        message = run.refused(*job, "--scale", 2)
        assert "R is too strong" in message
    dense = results["dense"] if program == "marchenko-image" else results["dense"][:, ::2]
    assert correlation(results["sparse"], dense) > 0.99


@pytest.mark.parametrize("solver", ["gmres", "neumann"])
def test_one_bad_point_is_marked_and_the_image_kept(run, lines, tmp_path, device, solver):
    out = tmp_path / "image.h5"
    job = ("marchenko-image", "--reflection", lines["dense"][1], *MADE, "--scale", 1.4, *device)
    job = (*job, "--solver", solver, "-o", out)
    run(*job, "--grid", "0,0,40")
    alone = read(out)[0, 0, 0]
    summary = run(*job, "--grid", "0,0,40:640:600")
    assert (summary["diverged_points"], summary["converged"]) == (1, False)
    assert "diverges at 1 point(s)" in summary["log"]
    assert read(out, "diverged").ravel().tolist() == [0, 1]
    assert read(out).ravel() == pytest.approx(
        [alone, read(out, "single_scattering")[0, 0, 1]], 1e-3
    )


def test_a_scan_is_doubted_only_where_it_is_doubtful(run, lines, tmp_path):
    def scanned(kernel, depth):
        job = ("--reflection", kernel, *MADE, "--grid", f"0,0,{depth}", "--scale", "auto")
        summary = run("marchenko-image", *job, "-o", tmp_path / "image.h5")
        return summary["scale"], summary["scale_sharpness"], summary["log"]

    scale, sharpness, log = scanned(lines["dense"][1], 330)
    assert (abs(scale - 1) < 0.1, sharpness < 5e-3, "warning" in log) == (True, True, False)
    scale, sharpness, log = scanned(lines["dense"][1], 500)
    assert (scale > 1.1, sharpness > 5e-3, "the scale is too large" in log) == (True, True, True)
    weak = line_response(line(600, 0), {z: 0.4 * size for z, size in INTERFACES.items()})
    assert "too flat" in scanned(compressed(run, weak, tmp_path / "weak.tlr"), 400)[2]


def test_a_wavelet_may_be_off_by_part_of_a_sample(run, lines, tmp_path):
    def job(samples):
        wavelet = ricker(15, DT * (np.arange(-20, 21) - samples))[None, None]
        given = write_gathers(tmp_path / "w.h5", wavelet, [[0, 0, 0]], [[0, 0, 0]], DT, -20)
        made = ("--velocity", 2000, "--wavelet", given, *points(tmp_path, [0, 0, 200]))
        return "marchenko-invert", "--reflection", lines["dense"][1], *made, "-o", tmp_path / "g.h5"

    run(*job(0))
    wanted = read(tmp_path / "g.h5")
    for samples in (0.5, -0.8):
        run(*job(samples))
        assert misfit(read(tmp_path / "g.h5"), wanted) < 1e-3
    assert "not zero-phase" in run.refused(*job(2))


@pytest.mark.parametrize(("delay", "ranks"), [(0, 1), (0.06, 2)])
def test_a_causal_wavelet_in_a_gather_is_warned_of(run, lines, tmp_path, device, delay, ranks):
    survey, kernel = lines["dense"]
    given = shot(survey, tmp_path / "shot.h5", 15, delay)
    job = ("--reflection", kernel, "--input", given, "--stop", 0.5, "-o", tmp_path / "p.h5")
    log = run("marchenko-demultiple", *job, *device, "--groups", 1, ranks=ranks)["log"]
    found = log.partition("its wavelet is centred ")[2].split()
    assert (float(found[0]) if found else 0) == pytest.approx(delay, abs=0.005)


def test_places_and_times_that_cannot_be_meant(run, lines, tmp_path):
    job = ("marchenko-invert", "--reflection", lines["dense"][1], "-o", tmp_path / "g.h5")
    assert "above the stations" in run(*job, *MADE, *points(tmp_path, [0, 0, -200]))["log"]
    assert "far beyond the record" in run.refused(*job, *MADE, *points(tmp_path, [0, 0, 40000]))
    direct = shot(lines["dense"][0], tmp_path / "direct.h5")
    for times in (np.full((1, 61), 350.0), np.r_[np.full(60, 0.35), 9999][None]):
        given = edit(direct, traveltime=times)
        assert "far beyond the record" in run.refused(*job, "--direct", given)

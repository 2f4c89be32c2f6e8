"""seis-srme and free-surface Marchenko, against dense solves and on earths with known answers."""

from dataclasses import replace

import numpy as np
import pytest
import surface_earths as earths
from exact_earths import DenseMdc, load, ricker_rate
from jobs import compressed
from launch import LONG
from surface_earths import DT, filtered, gun
from surveys import misfit, noise_survey, read, write_gathers

PROGRAM = "seis-srme"


def dense_srme(survey, source_filter, iterations=8):
    """P0 as [source, receiver, time] and the slices of R, from a slices file's contents."""
    mdc = DenseMdc(survey)

    def traces(slices):
        padded = np.zeros((mdc.nfft // 2 + 1, *slices.shape[1:]), complex)
        padded[mdc.bins] = slices
        return np.fft.irfft(padded, mdc.nfft, axis=0)[: mdc.nt]

    def cut(slices):
        return np.fft.rfft(traces(slices), mdc.nfft, axis=0)[mdc.bins]

    recorded = primaries = survey["slices"]
    factors, weights = source_filter[:, None, None], mdc.dt * survey["receiver_weight"]
    for _ in range(iterations):
        uncut = recorded + factors * (primaries * weights) @ recorded
        primaries = cut(uncut)
    return traces(uncut).transpose(1, 2, 0), cut(factors * primaries)


@pytest.fixture(scope="module")
def noise(run, tmp_path_factory):
    """Far from symmetric, with uneven weights, and stored with its sources backwards."""
    folder = tmp_path_factory.mktemp("noise")
    survey = noise_survey(sources=(4, 3), receivers=(4, 3), nfft=48)
    survey.slices[[0, -1]] = survey.slices[[0, -1]].real
    survey = replace(survey, receivers=survey.sources)
    turned = replace(survey, slices=survey.slices[:, ::-1], sources=survey.sources[::-1])
    return survey, compressed(run, turned, folder / "p.tlr", "--tol", 1e-9, "--tile", 4)


@pytest.mark.parametrize(
    ("to", "options", "ranks"),
    [("slices", "--batch 2", 1), ("slices", "--groups 2", 3), ("gathers", "--groups 1", 2)],
)
def test_the_outputs_solve_the_equations(run, noise, tmp_path, device, to, options, ranks):
    (survey, kernel), out, stations = noise, tmp_path / "out.h5", [4, 11, 10, 9, 8]
    job = ("--kernel", kernel, "--signature", "ricker:60", "--shots", "7,0:4", "--iterations", 3)
    summary = run(PROGRAM, *job, "--to", to, *options.split(), *device, "-o", out, ranks=ranks)
    found = load(out)
    primaries, slices = dense_srme(load(survey.write(tmp_path / "p.h5")), found["source_filter"], 3)
    multiples = survey.traces()[stations, :, : survey.nt] - primaries[stations]
    assert np.linalg.norm(multiples) > 0.01 * np.linalg.norm(primaries[stations])
    assert summary["mdc_applications"] == 4
    if to == "slices":
        assert misfit(found["slices"], slices[:, stations]) < 1e-5
        assert np.array_equal(found["source_xyz"], survey.sources[stations])
    else:
        assert misfit(found["data"], primaries[stations]) < 1e-5
        assert misfit(found["multiples"], multiples) < 1e-3


def test_the_data_may_have_any_size(run, noise, tmp_path, device):
    results, out = [], tmp_path / "out.h5"
    for size in (1e-20, 1e20):
        survey = replace(noise[0], slices=noise[0].slices * size)
        kernel = compressed(run, survey, tmp_path / "p.tlr", "--tol", 1e-9)
        run(PROGRAM, "--kernel", kernel, "--signature", "spike", *device, "-o", out)
        results.append((read(out, "slices"), size * read(out, "source_filter")))
    for small, large in zip(*results, strict=True):
        assert misfit(small, large) < 1e-3


def test_bad_input_is_refused(run, noise, tmp_path):
    def refusal(kernel, *options, status=1):
        job = (PROGRAM, "--kernel", kernel, *options, "-o", tmp_path / "out.h5")
        return run.refused(*job, status=status)

    def signature(traces):
        places = np.zeros((1, 3)), np.zeros((len(traces), 3))
        return "--signature", write_gathers(tmp_path / "s.h5", traces[None], *places, 0.004)

    survey, kernel = noise
    assert "a signature is one" in refusal(kernel, *signature(np.ones((2, 9))))
    assert "is zero" in refusal(kernel, *signature(np.zeros((1, 9))))
    assert "band" in refusal(kernel, "--signature", "ricker:9000", status=2)
    assert "--shots" in refusal(kernel, "--shots", 12, status=2)
    assert "not the same stations" in refusal(compressed(run, noise_survey(), tmp_path / "k.tlr"))
    silent = survey.slices * (np.arange(12) == 0)[:, None]
    assert "no filter" in refusal(
        compressed(run, replace(survey, slices=silent), tmp_path / "k.tlr")
    )


@pytest.mark.slow
def test_3d_agrees_with_dense_solves(run, tmp_path, device):
    earth, out = earths.layers(11, 64), tmp_path / "out.h5"
    kernel = earth.kernel(run, tmp_path / "p.tlr", 7 * earth.recorded, "--tol", 3e-3)
    run(PROGRAM, "--kernel", kernel, "--signature", "spike", *device, "-o", out)
    survey, found = load(tmp_path / "p.h5"), load(out)
    error = misfit(found["slices"], dense_srme(survey, found["source_filter"])[1])
    print("SRME", error)
    assert error < 1e-2
    middle = (found["frequency"] > 10) & (found["frequency"] < 30)
    assert np.abs(7 * found["source_filter"][middle] - 1).max() < 0.2

    point, green = np.array([10, 0, 300]), tmp_path / "green.h5"
    times = np.linalg.norm(earth.stations - point, axis=1) / 2000
    direct = ricker_rate(14, DT * np.arange(64) - times[:, None]) / times[:, None]
    given = write_gathers(
        tmp_path / "d.h5", direct[None], [point], earth.stations, DT, traveltime=times[None]
    )
    options = ("--free-surface", "--source-filter", out, "--window-offset", 0.05, *device)
    run("marchenko-invert", "--reflection", kernel, "--direct", given, *options, "-o", green)
    mdc = DenseMdc(survey | {"slices": survey["slices"] * found["source_filter"][:, None, None]})
    window, backwards = mdc.window(-times, times, 0.05), -np.arange(128)
    leaving = first = np.pad(direct, ((0, 0), (0, 64)))[:, backwards]
    for _ in range(60):
        leaving = first + window * (mdc.forward(leaving) + mdc.conjugate(leaving))
    f_minus = window * mdc.forward(leaving)
    wanted = (
        mdc.forward(leaving) - f_minus + (leaving - f_minus - mdc.conjugate(leaving))[:, backwards]
    )
    error = misfit(read(green)[0], wanted[:, :64])
    print("free-surface Marchenko", error)
    assert error < 1e-2


@pytest.mark.slow
def test_a_doubtful_filter_and_missing_traces_are_warned_of(run, tmp_path):
    earth = earths.layers(11, 64)

    def log(traces, *options):
        kernel = earth.kernel(run, tmp_path / "p.tlr", traces)
        return run(PROGRAM, "--kernel", kernel, *options, "--shots", 0, "-o", tmp_path / "r.h5")[
            "log"
        ]

    assert "poorly determined" in log(earth.reflection, "--signature", "spike")
    assert "poorly determined" in log(filtered(earth.recorded, gun))  # the water is too shallow
    assert "raise --iterations" in log(earth.recorded, "--signature", "spike", "--iterations", 1)
    assert "--reciprocity" in log(earth.recorded * np.tri(121)[..., None], "--signature", "spike")


def filter_error(run, tmp_path, earth, *options):
    """The rms error from 8 to 30 Hz, for a recording that has no wavelet, and the summary."""
    kernel, out = earth.kernel(run, tmp_path / "p.tlr", earth.recorded), tmp_path / "r.h5"
    job = "--kernel", kernel, "--signature", "spike", "--shots", 0, *options, "-o", out
    summary, hertz = run(PROGRAM, *job), read(out, "frequency")
    errors = read(out, "source_filter")[(hertz > 8) & (hertz < 30)] - 1
    return np.sqrt(np.mean(np.abs(errors) ** 2)), summary


@pytest.mark.parametrize(
    ("count", "nt", "reason"),
    [(21, 176, "early and late multiples)"), (21, 256, "Fresnel zones"), (121, 256, None)],
)
def test_a_short_spread_is_warned_of(run, tmp_path, count, nt, reason):
    earth = earths.flat(thicknesses=(300, 130, 210, 260), count=count, nt=nt)
    error, summary = filter_error(run, tmp_path, earth)
    assert reason in summary["log"] if reason else "warning" not in summary["log"]
    assert (error > 0.1) == bool(reason)


def test_more_iterations_also_mend_the_filter(run, tmp_path):
    earth = earths.flat((2000,) * 4, (1000, 3440, 1000, 1670), (80, 140, 190), count=41, nt=160)
    before, summary = filter_error(run, tmp_path, earth)
    assert "raise --iterations" in summary["log"]
    assert filter_error(run, tmp_path, earth, "--iterations", 24)[0] < 0.6 * before


@pytest.mark.slow
def test_a_line_may_be_much_longer_than_its_cable(run, tmp_path):
    earth = earths.flat(count=121, nt=128)
    recorded = np.abs(np.subtract.outer(np.arange(121), np.arange(121))) <= 28
    kernel = earth.kernel(run, tmp_path / "p.tlr", earth.recorded * recorded[..., None])
    job = ("--kernel", kernel, "--signature", "spike", "--shots", 60, "-o", tmp_path / "r.h5")
    log = run(PROGRAM, *job)["log"]
    assert log.count("warning") == 1 and "early and late multiples)" in log  # the cable is short
    assert np.abs(read(tmp_path / "r.h5", "source_filter")[20:60] - 1).max() < 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "signed", "unsigned", "free_surface"),
    [
        ("flat", 0.93, 0.80, 0.97),
        pytest.param(
            "syncline", 0.97, 0.96, 0.95, marks=pytest.mark.skipif(not LONG, reason="long")
        ),
    ],
)
def test_the_coda_is_recovered(run, tmp_path, device, name, signed, unsigned, free_surface):
    earth, out, kernel = getattr(earths, name)(), tmp_path / "srme.h5", tmp_path / "r.tlr"
    raw = earth.kernel(run, tmp_path / "raw.tlr", filtered(earth.recorded, gun))
    signature = ("--signature", earth.wrong_signature(tmp_path / "signature.h5"))
    cases = [((), unsigned, 0.9)] if LONG else []
    for options, least, least_with_surface in [*cases, (signature, signed, 0.93)]:
        assert "warning" not in run(PROGRAM, "--kernel", raw, *options, *device, "-o", out)["log"]
        run("tlr-compress", out, "-o", kernel)
        match, log = earth.coda(run, kernel, *device)
        print(name, "SRME", *options[:1], match)
        assert match >= least
        assert not options or "warning" not in log
        given = ("--free-surface", "--source-filter", out, *device)
        match = earth.coda(run, raw, *given, truth=earth.recorded_green)[0]
        print(name, "free surface, with that filter", match)
        assert match >= least_with_surface

    recorded = earth.kernel(run, tmp_path / "recorded.tlr", earth.recorded)
    match, log = earth.coda(run, recorded, "--free-surface", *device, truth=earth.recorded_green)
    print(name, "free surface, with no wavelet", match)
    assert match >= free_surface
    assert "warning" not in log

"""Slices and kernels as gathers, and the filters of an export."""

import runpy

import numpy as np
import pytest
from surveys import misfit, noise_survey, read, write_gathers
from test_mdd import compress
from test_seis_export import PLOT


@pytest.fixture(scope="module")
def spectra(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spectra")
    survey = noise_survey(
        sources=(7, 3),
        receivers=(5, 4),
    )
    kernel = compress(run, survey, folder / "k.tlr", "--tile", 8, "--tol", 1e-6)
    return survey, {"slices": survey.write(folder / "s.h5"), "kernel": kernel}


@pytest.mark.parametrize("form", ["slices", "kernel"])
@pytest.mark.parametrize("by", ["source", "receiver"])
def test_chosen_gathers(run, tmp_path, spectra, form, by):
    survey, files = spectra
    traces, stations, listed = survey.traces(), survey.sources, [17, 2, 3, 4, 11]
    job = "seis-import", files[form], "--to", "gathers", "-o", tmp_path / "g.h5"
    run(*job)
    assert misfit(read(tmp_path / "g.h5"), traces[..., : survey.nt]) < 1e-5
    if by == "receiver":
        traces, stations = traces.swapaxes(0, 1), survey.receivers
    run(*job, "--gather-by", by, "--shots", "17,2:5,11", "--batch", 2, "--two-sided", "--gain", 3)
    samples = np.arange(1 - survey.nt, survey.nt)
    assert misfit(read(tmp_path / "g.h5"), 3 * traces[listed][..., samples]) < 1e-5
    assert read(tmp_path / "g.h5", "time") == pytest.approx(survey.dt * samples)
    assert np.array_equal(read(tmp_path / "g.h5", "gather_xyz"), stations[listed])


def test_the_messages_lead_to_gathers(run, tmp_path, spectra):
    for path in spectra[1].values():
        assert "--to gathers" in run.refused("seis-export", path, "-o", tmp_path / "x.su")
        assert "add --to gathers" in run.refused("seis-import", path, "-o", tmp_path / "x.h5")


@pytest.mark.parametrize(
    ("sample", "options", "cut"), [(0, [], 1), (0, ["--two-sided"], 0), (9, [], 0)]
)
def test_an_arrival_at_time_zero_gets_a_warning(run, tmp_path, sample, options, cut):
    survey = noise_survey(nfft=128, bins=range(1, 30))
    pulse = np.hanning(31)[1:-1] * np.exp(-2j * np.pi * survey.bins * sample / 128)
    survey.slices[:] = pulse[:, None, None]
    job = "seis-import", survey.write(tmp_path / "s.h5"), "--to", "gathers", *options
    assert run(*job, "-o", tmp_path / "g.h5")["log"].count("add --two-sided") == cut


def test_band_and_wavelet(run, tmp_path):
    dt, time = 0.004, 0.004 * np.arange(256)
    spike = (np.arange(256) == 100) / dt
    tones = np.hanning(256) * np.sin(2 * np.pi * np.array([[5], [30], [80]]) * time)
    traces = np.vstack([spike, tones])
    path = write_gathers(tmp_path / "g.h5", traces[None], np.zeros((1, 3)), np.eye(4, 3), dt)
    shaped = runpy.run_path(str(PLOT))["shaped"]

    def exported(*options):
        run("seis-export", path, *options, "-o", tmp_path / "x.su")
        return np.fromfile(tmp_path / "x.su", "f4").reshape(4, -1)[:, 60:]

    found, square = exported("--wavelet", "ricker:20"), (np.pi * 20 * (time - 0.4)) ** 2
    assert misfit(found[0], (1 - 2 * square) * np.exp(-square)) < 1e-5
    assert misfit(shaped(traces, time, None, 20), found) < 1e-5
    found = exported("--band", "12,20,40,60")
    assert misfit(found[1:], tones * [[0], [1], [0]]) < 2e-3
    assert misfit(shaped(traces, time, [12, 20, 40, 60], None), found) < 1e-5
    for band, status in (("5,2,30,40", 2), ("2,5,30", 2), ("130,140,150,160", 1)):
        job = "seis-export", path, "--band", band, "-o", tmp_path / "no.su"
        assert "--band" in run.refused(*job, status=status)

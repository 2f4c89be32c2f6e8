"""tlr-compress on noisy data, and on a device. test_denoise_long.py has the full-sized cases."""

import re
from dataclasses import replace

import h5py
import numpy as np
import pytest
from jobs import Job, interrupt
from surveys import Survey, edit, grid, misfit, noise_survey, read, wave_survey

TILE = ("--tile", 48)
LOUD_SOURCE, LOUD_RECEIVER = 31, 7


def with_noise(survey, level, gains=1.0):
    random = np.random.default_rng(5)
    noise = gains * (random.normal(size=(*survey.slices.shape, 2)) @ [1, 1j])
    sizes = [np.linalg.norm(field, axis=(1, 2), keepdims=True) for field in (survey.slices, noise)]
    return replace(survey, slices=survey.slices + level * sizes[0] / sizes[1] * noise)


def expanded(run, *kernels):
    run("tlr-info", *kernels, "--expand", kernels[0].with_suffix(".back"))
    return read(kernels[0].with_suffix(".back"), "slices")


@pytest.fixture(scope="module")
def clean():
    return wave_survey((14, 13), (15, 12), bins=(2, 4, 6))


@pytest.fixture(scope="module")
def noisy(clean, tmp_path_factory):
    gains = np.ones(clean.slices.shape[1:]) * np.geomspace(1, 3, len(clean.receivers))
    gains[LOUD_SOURCE] *= 6
    gains[:, LOUD_RECEIVER] *= 12
    survey = with_noise(clean, 0.1, gains)
    return survey, survey.write(tmp_path_factory.mktemp("noisy") / "noisy.h5")


def test_uneven_noise_is_measured_dropped_and_shown(run, tmp_path, clean, noisy, device):
    survey, slices = noisy
    kernel = tmp_path / "k.tlr"
    summary = run("tlr-compress", slices, "-o", kernel, "--denoise", *TILE, *device)
    assert (summary["device"], summary["stepped_down"]) == (device[1], 0)
    assert summary["noise"] == pytest.approx(misfit(clean.slices, survey.slices), rel=0.1)
    stored = expanded(run, kernel)
    assert misfit(stored, clean.slices) < 0.03
    assert read(kernel, "error") == pytest.approx(list(map(misfit, stored, survey.slices)), 1e-3)
    without = run("tlr-compress", clean.write(tmp_path / "c.h5"), "-o", tmp_path / "c", *TILE)
    assert summary["stored_bytes"] < 1.1 * without["stored_bytes"]
    assert without["noise"] is None

    shown = run("tlr-info", kernel, "--verify")
    assert (shown["noisy_sources"], shown["noisy_receivers"]) == (1, 1)
    assert shown["noise"] == summary["noise"]
    listing = run.call("tlr-info", kernel, "--slices").stdout
    for text in (summary["log"], listing):
        assert f"source {LOUD_SOURCE} (" in text
        assert f"receiver {LOUD_RECEIVER} (" in text
    assert float(listing.split()[-1]) == pytest.approx(read(kernel, "noise")[-1], rel=0.01)
    edit(kernel, noise=2 * read(kernel, "noise"))
    assert "k.tlr: is damaged" in run.refused("tlr-info", kernel)


@pytest.mark.parametrize("tile", [48, 200])
def test_noise_alone_is_nearly_empty_and_silence_is_kept(run, tmp_path, device, tile):
    survey = noise_survey(sources=(14, 13), receivers=(15, 12), bins=[1, 2])
    survey.slices[1] = 0
    kernel = tmp_path / "k.tlr"
    job = ("tlr-compress", survey.write(tmp_path / "s.h5"), "-o", kernel, "--denoise")
    summary = run(*job, "--tile", tile, *device)
    assert summary["stored_bytes"] < 0.005 * summary["dense_bytes"]
    assert read(kernel, "noise") == pytest.approx([1, 0], abs=0.03)


@pytest.mark.parametrize(
    ("earth", "stations", "spacing", "tile"),
    [("rough", "14x13", 30, 48), ("rough", "10x10", 45, 100), ("carpet", "14x14", 120, 49)],
)
def test_data_without_spare_rank_are_kept(run, tmp_path, device, earth, stations, spacing, tile):
    """The last two have the singular values of noise, and differ from it only by their offsets."""
    coarse = ("--stations", stations, "--spacing", spacing, "--fmin", 40, "--fmax", 40)
    run("seis-synth", earth, "-o", tmp_path, *coarse)
    slices, kernel = tmp_path / "reflection.h5", tmp_path / "k.tlr"
    summary = run("tlr-compress", slices, "-o", kernel, "--denoise", "--tile", tile, *device)
    assert summary["stored_bytes"] > 0.2 * summary["dense_bytes"]
    assert misfit(expanded(run, kernel), read(slices, "slices")) < 0.02


def line_survey(wavenumbers):
    """A direct wave and three reflections, along a line whose stations are 20 m apart."""
    sources, receivers = grid(101, 1, 15.0), grid(81, 1, 20.0, 200.0) - [50, 0, 0]
    offset = sources[:, None, 0] - receivers[:, 0]
    paths = np.hypot(offset, np.array([185, 215, 460, 900])[:, None, None, None])
    waves = np.exp(-1j * np.asarray(wavenumbers)[:, None, None] * paths) / np.sqrt(paths)
    slices = np.tensordot([1, -1, 0.3, 0.2], waves, 1)
    return Survey(slices, 1 + np.arange(len(slices)), sources, receivers, np.full(81, 20.0), 64)


def test_a_line_near_aliasing_keeps_its_signal(run, tmp_path, device):
    """Gains can make the weak half of such a slice as even as noise, but not in small patches."""
    clean, kernel = line_survey(np.linspace(0.1, 0.17, 8)), tmp_path / "k.tlr"
    slices = with_noise(clean, 0.03).write(tmp_path / "s.h5")
    summary = run("tlr-compress", slices, "-o", kernel, "--denoise", *device)
    assert max(map(misfit, expanded(run, kernel), clean.slices)) < 0.035
    assert "noisier" not in summary["log"]


def test_a_clean_line_has_no_noisy_stations(run, tmp_path, device):
    slices = with_noise(line_survey(np.linspace(0.02, 0.1, 6)), 1e-5).write(tmp_path / "s.h5")
    summary = run("tlr-compress", slices, "-o", tmp_path / "k.tlr", "--denoise", *device)
    assert summary["noise"] > 0
    assert "noisier" not in summary["log"]


def test_a_narrow_last_tile_keeps_its_signal(run, tmp_path, device):
    clean = line_survey([0.03, 0.05])
    survey = with_noise(clean, 0.1)
    job = ("tlr-compress", survey.write(tmp_path / "s.h5"), "-o", tmp_path / "k.tlr", "--denoise")
    summary = run(*job, "--tile", 25, *device)
    assert summary["noise"] == pytest.approx(misfit(clean.slices, survey.slices), rel=0.1)
    assert misfit(expanded(run, tmp_path / "k.tlr")[:, -1], clean.slices[:, -1]) < 0.15
    assert "noisier" not in summary["log"]


def test_the_default_keeps_the_noise_and_foresees_the_size_without_it(run, tmp_path, device):
    survey = with_noise(wave_survey((14, 13), (15, 12), bins=range(1, 17)), 0.05)
    job = ("tlr-compress", survey.write(tmp_path / "s.h5"), *TILE, *device, "-o", tmp_path / "k")
    summary = run(*job)
    assert max(map(misfit, expanded(run, tmp_path / "k"), survey.slices)) <= 1e-2
    (sizes,) = re.findall(
        r"be about (\S+) MB, and --denoise would give about (\S+)", summary["log"]
    )
    for foreseen, found in zip(sizes, (summary, run(*job, "--denoise")), strict=True):
        assert 1e6 * float(foreseen) == pytest.approx(found["stored_bytes"], rel=0.2)


def test_denoising_repeats_on_any_ranks_and_in_parts(run, tmp_path, noisy, device):
    job = ("tlr-compress", noisy[1], "--denoise", *TILE, *device, "-o")
    whole = run(*job, tmp_path / "whole", "--threads", 2)
    run(*job, tmp_path / "0", "--part", "0/2", "--threads", 1)
    run(*job, tmp_path / "1", "--part", "1/2", "--threads", 1, ranks=2)
    parts = tmp_path / "1", tmp_path / "0"
    assert np.array_equal(expanded(run, *parts), expanded(run, tmp_path / "whole"))
    shown = run("tlr-info", *parts)
    assert (shown["noise"], shown["noisy_sources"]) == (pytest.approx(whole["noise"]), 1)
    run("tlr-compress", noisy[1], *TILE, "-o", tmp_path / "0", "--part", "0/2")
    assert "another" in run.refused("tlr-info", *parts)


@pytest.mark.heavy
def test_the_noise_of_saved_slices_is_resumed(run, tmp_path):
    survey = with_noise(wave_survey((10, 10), (11, 9), bins=range(1, 13)), 0.1)
    slices = survey.write(tmp_path / "s.h5")
    job = Job("tlr-compress", (slices, "--denoise", *TILE), ((),), (), 0, slices, tmp_path)
    assert interrupt(job, tmp_path / "k.tlr")[0] == 75
    assert run(*job.to(tmp_path / "k.tlr"), "--resume")["resumed"] > 0
    job.check(tmp_path / "k.tlr")


def streams(count):
    """On the CPU, this also takes the steps that a GPU would."""
    return {"TLRS_COMPRESS_STREAMS": str(count)}


def test_a_device_keeps_the_tolerance_and_repeats(run, tmp_path, clean, device):
    slices, kernel = clean.write(tmp_path / "s.h5"), tmp_path / "k.tlr"
    host = run("tlr-compress", slices, "-o", kernel, *TILE, "--device", "cpu")
    summary = run("tlr-compress", slices, "-o", kernel, *TILE, *device, env=streams(2))
    assert "several slices at once" in summary["log"]
    assert summary["stepped_down"] == 0
    errors = list(map(misfit, expanded(run, kernel), clean.slices))
    assert max(errors) <= 1e-2
    assert read(kernel, "error") == pytest.approx(errors, rel=1e-3)
    assert summary["stored_bytes"] <= 1.05 * host["stored_bytes"]

    with h5py.File(slices, "r+") as file:  # Chunks cannot be read in runs of sources.
        del file["slices"]
        file.create_dataset("slices", data=clean.slices, chunks=(1, 64, 64))
    run("tlr-compress", slices, "-o", tmp_path / "other", *TILE, *device, env=streams(1))
    assert np.array_equal(read(tmp_path / "other", "checksum"), read(kernel, "checksum"))


def test_a_device_steps_down_and_refuses_what_the_cpu_does(run, tmp_path, clean, device):
    job = ("tlr-compress", clean.write(tmp_path / "s.h5"), "-o", tmp_path / "k.tlr", *TILE, *device)
    summary = run(*job, "--tol", 1e-6, env=streams(2))
    assert summary["device"] == "cpu"
    assert summary["error"] <= 1e-6
    message = run.refused(*job, "--tol", 1e-3, "--precision", "int8", env=streams(2))
    assert "int8 cannot reach" in message
    with h5py.File(tmp_path / "s.h5", "r+") as file:
        file["slices"][1, 170, 9] = np.nan
    assert "source 170, receiver 9" in run.refused(*job, env=streams(3))
    assert "leave out --device" in run.refused(*job[:-1], "cuda", "--dry-run", status=2)
    assert "TLRS_COMPRESS_STREAMS" in run.refused(*job, env=streams(99), status=2)

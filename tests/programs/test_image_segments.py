"""Images large enough for a point to start from the one above it."""

import struct
import zlib

import h5py
import numpy as np
import pytest
from jobs import Job, interrupt, journal_of, saved_bytes
from surveys import grid, misfit, read

NFFT, DT = 200, 0.008
VOLUME, ALONE = "0:110:10,0:100:10,100:700:20", "30,0:100:10,100:700:20"


@pytest.fixture(scope="module")
def folder(run, tmp_path_factory):
    """Each station has its own plane wave's response to three strong interfaces."""
    folder, stations = tmp_path_factory.mktemp("segments"), grid(3, 3, 50.0)
    frequency, response = np.arange(40) / (NFFT * DT), 0
    for coefficient, two_way in ((0.5, 0.15), (-0.5, 0.14), (0.5, 0.2)):
        below = (coefficient + response) / (1 + coefficient * response)
        response = below * np.exp(-2j * np.pi * two_way * frequency)
    with h5py.File(folder / "r.h5", "w") as file:
        file["slices"] = (response[:, None, None] * np.eye(9) / DT).astype("c8")
        file.update(frequency=frequency, source_xyz=stations, receiver_xyz=stations)
        file["receiver_weight"] = np.ones(9)
        file.attrs.update(dt=DT, nfft=NFFT)
    run("tlr-compress", folder / "r.h5", "-o", folder / "r.tlr", "--tol", 1e-5)
    axes = {
        "x": np.arange(0, 121, 20.0),
        "y": np.arange(0, 101, 20.0),
        "z": np.arange(0, 701, 20.0),
    }
    x, _, z = np.meshgrid(*axes.values(), indexing="ij")
    with h5py.File(folder / "v.h5", "w") as file:
        file.update(axes, data=1900 + 0.3 * x + 0.3 * z + np.where(z > 500, x, 0))
    return folder


def given(folder, velocity=2000, points=VOLUME):
    velocity = folder / velocity if isinstance(velocity, str) else velocity
    made = ("--velocity", velocity, "--wavelet", "ricker:8", "--grid", points)
    return ("--reflection", folder / "r.tlr", *made)


@pytest.mark.parametrize("velocity", [2000, "v.h5"])
def test_a_guess_saves_iterations_and_keeps_the_image(run, folder, tmp_path, device, velocity):
    segmented, cold, exact = (tmp_path / name for name in ("segmented.h5", "cold.h5", "exact.h5"))
    run("marchenko-image", *given(folder, velocity), *device, "-o", segmented)
    run("marchenko-image", *given(folder, velocity), *device, "--stop", 1e-5, "-o", exact)
    run("marchenko-image", *given(folder, velocity, ALONE), *device, "-o", cold)
    assert misfit(read(segmented), read(exact)) < 3e-3
    assert misfit(*(read(path, "single_scattering") for path in (segmented, exact))) < 1e-3
    assert (
        read(segmented, "iterations_taken")[3].sum() < 0.75 * read(cold, "iterations_taken").sum()
    )


def test_errors_do_not_build_up_where_guesses_need_no_iteration(run, folder, tmp_path, device):
    job = ("marchenko-image", *given(folder, points="0:50:10,0:40:10,500:780:2"), *device)
    run(*job, "-o", tmp_path / "default.h5")
    run(*job, "--stop", 1e-6, "-o", tmp_path / "exact.h5")
    assert np.median(read(tmp_path / "default.h5", "iterations_taken")) <= 1
    assert misfit(read(tmp_path / "default.h5"), read(tmp_path / "exact.h5")) < 2.5e-3


@pytest.mark.parametrize(("groups", "batch"), [(1, 7), (3, 50)])
def test_segments_are_the_same_on_any_ranks(
    run, folder, tmp_path, device, monkeypatch, groups, batch
):
    job = ("marchenko-image", *given(folder, "v.h5"), *device)
    alone = run(*job, "-o", tmp_path / "one.h5")
    monkeypatch.setenv("TLRS_OVERLAP", "1")
    shared = run(*job, "--groups", groups, "--batch", batch, "-o", tmp_path / "three.h5", ranks=3)
    assert shared["eikonal_solves"] - 3 == alone["eikonal_solves"] - 1
    assert shared["mdc_applications"] == alone["mdc_applications"]
    assert misfit(read(tmp_path / "three.h5"), read(tmp_path / "one.h5")) < 1e-4


def test_a_guess_outlives_windows_that_outgrow_their_blocks(run, folder, tmp_path):
    """The blocks are sized for a corner of the grid, and its middle is far slower."""
    axes = {"x": np.arange(-500, 601, 20.0), "y": [0.0], "z": np.arange(0, 701, 20.0)}
    x, _, z = np.meshgrid(*axes.values(), indexing="ij")
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file.update(axes, data=2600 - 900 * np.exp(-(((x - 50) / 250) ** 2)) * (z > 200))
    job = given(folder, tmp_path / "v.h5", "-450:550:10,50,500:700:10")
    for batch in (5, 64):
        out = tmp_path / f"{batch}.h5"
        run("marchenko-image", *job, "--batch", batch, "--device", "cpu", "-o", out)
    found = [read(tmp_path / name, "residual") for name in ("5.h5", "64.h5")]
    assert misfit(*found) < 1e-3


def test_a_resumed_image_is_the_same_and_counts_points(run, folder, tmp_path):
    args = (*given(folder), "--device", "cpu")
    job = Job("marchenko-image", args, (("--batch", 2),), (), 0, folder / "r.tlr", tmp_path)
    interrupt(job, tmp_path / "out.h5")
    summary = run(*job.to(tmp_path / "out.h5"), "--resume")
    assert summary["resumed"] > 0
    assert f"{12 * 11 * 31 - summary['resumed']} focal points in batches" in summary["log"]
    job.check(tmp_path / "out.h5")


def keep_one_early_note(output, done):
    """Cuts the journal to one note, which lacks the order at its end, as the first release's do."""
    whole = journal_of(output).read_bytes()
    records, at = whole[40 : 40 + saved_bytes(output)], 0
    while (head := struct.unpack_from("<qq", records, at))[0] != 3:
        at += 16 + -(-head[1] // 8) * 8
    note = struct.pack("<qqq", 3, head[1] - 8, done) + records[at + 24 : at + 8 + head[1]]
    records = records[:at] + note
    sealed = struct.pack("<qq", len(records), zlib.crc32(records))
    journal_of(output).write_bytes(whole[:24] + sealed + records)


def test_progress_that_was_saved_row_by_row_goes_on_so(run, folder, tmp_path):
    args, out, done = (*given(folder), "--device", "cpu"), tmp_path / "out.h5", 12 * 11 * 25 + 50
    job = Job("marchenko-image", args, (("--batch", 2),), (), 0, folder / "r.tlr", tmp_path)
    interrupt(job, out)
    keep_one_early_note(out, done)
    assert run(*job.to(out), "--resume", ranks=2)["resumed"] == done
    found, wanted = (
        read(path, "single_scattering").transpose(2, 0, 1).ravel() for path in (out, job.reference)
    )
    assert misfit(found[done:], wanted[done:]) < 1e-4
    assert not found[done - 50 : done].any()


def test_an_unfinished_solve_is_no_guess(run, folder, tmp_path, device):
    """So `--iterations 1` shows one iteration at every point."""
    for points, name in ((VOLUME, "volume.h5"), (ALONE, "alone.h5")):
        job = (*given(folder, points=points), *device, "--iterations", 1)
        run("marchenko-image", *job, "-o", tmp_path / name)
    assert misfit(read(tmp_path / "volume.h5")[3:4], read(tmp_path / "alone.h5")) < 1e-4

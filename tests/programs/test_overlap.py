"""Loading and writing during the solves: a GPU's way, which TLRS_OVERLAP=1 makes the CPU take."""

import re
import shutil

import numpy as np
import pytest
from jobs import datasets, reflection
from surveys import edit, grid, noise_survey, read, write_gathers

SOLVERS = ["mdd-invert", "direct", "marchenko-invert", "marchenko-image", "marchenko-demultiple"]


def same_either_way(run, folder, *command, ranks=1):
    results = []
    for overlap in "01":
        output = folder / f"{overlap}.h5"
        env = {"TLRS_OVERLAP": overlap}
        steps = run(*command, "-o", output, "--threads", 1, ranks=ranks, env=env)[
            "overlapped_steps"
        ]
        assert (steps > 0) == (overlap == "1")
        results.append(datasets(output))
    assert results[0].keys() == results[1].keys()
    for name, values in results[0].items():
        assert np.array_equal(values, results[1][name]), name


@pytest.mark.parametrize(
    ("name", "ranks"),
    [
        ("mdc-apply", 3),
        ("marchenko-invert", 1),
        pytest.param("seis-srme", 3, marks=pytest.mark.heavy),
        *[pytest.param(name, 3, marks=pytest.mark.heavy) for name in SOLVERS],
    ],
)
def test_no_bit_changes(run, jobs, tmp_path, device, name, ranks):
    job, groups = jobs[name], ("--groups", min(2, ranks))
    same_either_way(
        run, tmp_path, job.program, *job.args, "--batch", 20, *groups, *device, ranks=ranks
    )


@pytest.mark.heavy
def test_mdd_of_gathers_and_of_slices_beyond_the_band(run, tmp_path, device):
    down, up = noise_survey(0, (6, 6), (7, 6), bins=[2, 3, 5]), noise_survey(1, (6, 6), (7, 6))
    run("tlr-compress", down.write(tmp_path / "down.h5"), "-o", tmp_path / "k.tlr")
    gathers = up.traces().transpose(1, 0, 2)
    write_gathers(tmp_path / "gathers.h5", gathers, up.receivers, up.sources, up.dt)
    for given in (tmp_path / "gathers.h5", up.write(tmp_path / "slices.h5")):
        job = ("mdd-invert", "--down", tmp_path / "k.tlr", "--up", given, "--batch", 17)
        job = (*job, "--virtual-sources", "1:42", *device)
        same_either_way(run, tmp_path, *job)


@pytest.mark.heavy
def test_recorded_arrivals_that_outgrow_their_blocks(run, tmp_path, device):
    """The first points are the farthest, so their short arrivals size the blocks."""
    points = np.c_[np.full((12, 2), 35), 200 - np.arange(12)]
    width = np.linspace(1, 4, 12)[:, None, None]
    arrivals = np.exp(-(((np.arange(32) - 12) / width) ** 2)) * np.linspace(1, 2, 64)[:, None]
    given = write_gathers(tmp_path / "direct.h5", arrivals, points, grid(8, 8), 0.004)
    job = ("--reflection", reflection(run, tmp_path)[1], "--direct", given, "--scale", 0.1)
    same_either_way(run, tmp_path, "marchenko-invert", *job, "--batch", 2, *device)


@pytest.mark.heavy
def test_a_gather_of_several_pieces(run, tmp_path, device):
    survey = noise_survey(sources=(33, 32), receivers=(2, 2), nfft=4096, bins=[40, 41])
    run("tlr-compress", survey.write(tmp_path / "s.h5"), "-o", tmp_path / "k.tlr", "--tol", 1e-7)
    data = np.random.default_rng(0).normal(size=(3, 4, 4096))
    given = write_gathers(tmp_path / "x.h5", data, np.ones((3, 3)), survey.receivers, survey.dt)
    job = ("mdc-apply", "--kernel", tmp_path / "k.tlr", "--input", given, "--batch", 1)
    same_either_way(run, tmp_path, *job, "--groups", 2, *device, ranks=2)
    wanted = np.einsum(
        "fsr,r,grf->gsf", survey.slices, survey.weights, np.fft.rfft(data)[..., 40:42]
    )
    found = np.fft.rfft(read(tmp_path / "1.h5"))[..., 40:42]
    assert np.abs(found - survey.dt * wanted).max() < 1e-4 * np.abs(found).max()


def with_a_fault(job, folder, value):
    data = read(job.input).astype("f8")
    data[41, 3, 5] = value
    given = edit(shutil.copy(job.input, folder / "x.h5"), data=data)
    return [given if word == job.input else word for word in job.to(folder / "out.h5")]


FAULTS = [(np.nan, "NaN or Inf in gather 41"), (1e42, "would hold NaN or Inf")]


@pytest.mark.parametrize("ranks", [1, pytest.param(3, marks=pytest.mark.heavy)])
@pytest.mark.parametrize(("value", "cause"), FAULTS)
def test_an_idle_task_that_fails_ends_the_job(run, jobs, tmp_path, device, ranks, value, cause):
    command = with_a_fault(jobs["mdc-apply"], tmp_path, value)
    assert cause in run.refused(*command, *device, ranks=ranks, env={"TLRS_OVERLAP": "1"})


@pytest.mark.parametrize("ranks", [1, pytest.param(3, marks=pytest.mark.heavy)])
def test_only_what_was_written_counts_as_progress(run, jobs, tmp_path, device, ranks):
    """Gather 41 cannot be stored, which shows only after its batch is finished."""
    command = (*with_a_fault(jobs["mdc-apply"], tmp_path, 1e42), *device, "--resume")
    for _ in range(2):
        done = run.call(*command, ranks=ranks, env={"TLRS_OVERLAP": "1"})
        assert (done.returncode, "would hold NaN or Inf" in done.stderr) == (1, True)
    assert 30 <= int(re.search(r"resuming after (\d+)", done.stderr)[1]) <= 41


def test_a_wrong_setting_is_refused(run, jobs, tmp_path):
    message = run.refused(
        *jobs["mdc-apply"].to(tmp_path / "o.h5"), status=2, env={"TLRS_OVERLAP": "on"}
    )
    assert "TLRS_OVERLAP" in message

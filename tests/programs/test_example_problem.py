"""docs/examples/mdd_windowed.c, which gets its batches, ranks and resuming from the driver."""

from dataclasses import replace

import numpy as np
import pytest
from jobs import BATCHES, Job, compressed, interrupt
from surveys import misfit, noise_survey, read, write_gathers


@pytest.fixture(scope="module")
def problem(run, tmp_path_factory):
    """A job, and its dense solution. The window keeps the first five of eight samples."""
    folder = tmp_path_factory.mktemp("example")
    survey = noise_survey(sources=(6, 5), receivers=(3, 2))
    data = np.random.default_rng(1).normal(size=(400, 30, 8))
    given = write_gathers(folder / "y.h5", data, np.ones((400, 3)), survey.sources, survey.dt)
    matrix = survey.matrix().reshape(30, 16, 6, 16)[:, :8, :, :5].reshape(240, 30)
    wanted = np.zeros((400, 6, 8))
    wanted[..., :5] = np.linalg.lstsq(matrix, data.reshape(400, -1).T)[0].T.reshape(400, 6, 5)
    kernel = compressed(run, survey, folder / "k.tlr", "--tol", 1e-7)
    args = ("--kernel", kernel, "--input", given, "--end", 0.018)
    return Job("mdd-windowed", args, BATCHES, (), 1e-4, given), wanted


@pytest.mark.heavy
def test_it_is_stopped_and_resumed_under_mpi(run, problem, tmp_path, device):
    job, wanted = problem
    job, out = replace(job, args=(*job.args, *device)), tmp_path / "x.h5"
    assert interrupt(job, out)[0] == 75
    more = ("--batch", 64, "--groups", 2, "--resume")
    summary = run(job.program, *job.args, *more, "-o", out, ranks=3)
    assert (summary["resumed"] > 0, summary["batch"] > 1, summary["groups"]) == (True, True, 2)
    assert summary["device"] == device[1]
    assert misfit(read(out), wanted) < 1e-4

"""What the programs make of the ways in which mpirun and srun start them."""

import subprocess

import numpy as np
import pytest
import tapes
from launch import BIN, MPIRUN, environment
from surveys import noise_survey, read


@pytest.fixture
def slices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return noise_survey().write(tmp_path / "s.h5")


def as_two_tasks(program, words):
    """Runs the program twice under one launcher. In the words, $I is the task's number."""
    script = f'I=$OMPI_COMM_WORLD_RANK; exec "$0" {words} --quiet --threads 1'
    command = [*MPIRUN, "-np", "2", "sh", "-c", script, BIN / program]
    return subprocess.run(
        command, capture_output=True, text=True, env=environment(2), timeout=120, check=False
    )


def test_a_single_task_and_help_start_no_mpi(run, slices):
    unusable = {"PMIX_RANK": "0", "OMPI_MCA_pml": "none-such"}  # so that MPI_Init would abort
    job = ("tlr-compress", slices, "-o", "k.tlr")
    assert run(*job, env=unusable | {"SLURM_STEP_NUM_TASKS": "1"})["ranks"] == 1
    for task, word in enumerate(["--help", "--version"]):
        env = unusable | {"PMIX_RANK": str(task), "SLURM_STEP_NUM_TASKS": "2"}
        done = run.call("tlr-compress", word, env=env)
        assert (done.returncode, bool(done.stdout)) == (0, task == 0)


def test_lone_copies_are_warned_of(run, slices):
    job = ("tlr-compress", slices, "-o", "k.tlr")
    step = {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}
    assert "srun --mpi=pmix" in run(*job, env=step)["log"]
    assert "warning" not in run(*job, "--part", "1/2", env=step)["log"]
    assert "warning" not in run(*job, env={"SLURM_NTASKS": "2"})["log"]  # in the batch script


def test_tasks_with_outputs_of_their_own_work_apart(run, slices, tmp_path):
    for task in range(2):
        traces = np.full((2, 8), task + 1.0)
        (tmp_path / f"{task}.su").write_bytes(tapes.su(traces, sx=[0, 0], gx=[0, 10]))
    assert as_two_tasks("seis-import", "$I.su --to gathers -o $I.h5").returncode == 0
    assert [read(f"{task}.h5").mean() for task in range(2)] == pytest.approx([1, 2])

    done = as_two_tasks("seis-import", "$I.su -o one.h5")
    assert (done.returncode, done.stderr.count("different inputs or options")) == (2, 1)
    assert not (tmp_path / "one.h5").exists()

    assert as_two_tasks("tlr-compress", "s.h5 --part $I/2 -o $I.tlr").returncode == 0
    assert run("tlr-info", "0.tlr", "1.tlr", "--verify")["slices"] == 9

"""Jobs that are killed, stopped, changed and run twice at once."""

import os
import random
import shutil
import signal
import time
from dataclasses import replace

import numpy as np
import pytest
from jobs import EVERY_JOB, MAKERS, interrupt, journal_of, partial_of, saved_bytes
from launch import LONG, Running
from surveys import edit, misfit, read
from test_mdd_options import attribute

STOPPED = 75


@pytest.fixture
def out(tmp_path):
    return tmp_path / "it's $HOME.h5"


def kill_at_random(job, out, chance):
    """One run, of any pace, ranks and overlap, killed soon after it starts or saves."""
    ranks, before = chance.choice([1, 1, 2, 3]), saved_bytes(out)
    pace = chance.randrange(len(job.paces))
    awaited = chance.choice([journal_of(out).exists, *2 * [lambda: saved_bytes(out) > before]])
    env = {"TLRS_OVERLAP": chance.choice("01")}
    with Running(*job.to(out, pace), "--resume", ranks=ranks, env=env) as running:
        running.until(awaited)
        time.sleep(chance.expovariate(1 / 0.08))
        killed = running.kill()
        assert killed or running.process.returncode == 0, running.end()
    return killed, killed and ranks > 1


@pytest.mark.slow
@pytest.mark.parametrize("name", MAKERS)
def test_random_kills(run, jobs, out, name):
    if name.startswith(("direct", "seis-", "marchenko-demultiple")) and not LONG:
        pytest.skip("run scripts/test-long.sh")
    job, chance = jobs[name], random.Random(name)
    kills = under_mpi = resumed = 0
    while kills < (20 if LONG else 2) or not resumed or (LONG and not under_mpi):
        out.unlink(missing_ok=True)
        for _ in range(chance.choice([1, 2])):
            killed, with_ranks = kill_at_random(job, out, chance)
            kills, under_mpi = kills + killed, under_mpi + with_ranks
        summary = run(*job.to(out, -1), "--resume", ranks=chance.choice([1, 1, 2]))
        resumed += summary.get("resumed", 0) > 0
        job.check(out)
        assert not journal_of(out).exists()
        assert not partial_of(out).exists()
        assert kills < 100, "no run ever found saved progress"
    print(f"{name}: {kills} kills, {under_mpi} under MPI; {resumed} results from saved progress")


@pytest.mark.parametrize("name", EVERY_JOB)
@pytest.mark.heavy
def test_stop_and_resume(run, jobs, out, name):
    job = jobs[name]
    out.write_text("older")
    status, log = interrupt(job, out)
    assert (status, out.read_text()) == (STOPPED, "older")
    assert "--resume" in log.splitlines()[-1]
    assert all(line.isprintable() for line in log.split("\n"))

    assert f"{job.change[0]} has changed" in run.refused(*job.to(out), *job.change, "--resume")
    assert run(*job.to(out, -1), "--resume")["resumed"] > 0
    job.check(out)
    assert list(out.parent.iterdir()) == [out]

    finished = out.stat()
    assert run(*job.to(out), "--resume")["already_finished"]
    assert (out.stat().st_ino, out.stat().st_mtime_ns) == (finished.st_ino, finished.st_mtime_ns)
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "tlr-compress",
        "mdd-invert",
        pytest.param("direct-slices", marks=pytest.mark.long),
        "direct-kernel",
        "marchenko-image",
    ],
)
def test_usr1_under_mpi_and_the_same_summary(run, jobs, out, tmp_path, name):
    job = jobs[name]
    status, log = interrupt(job, out, how=signal.SIGUSR1, ranks=3)
    assert (status, log.count("stopped by a signal")) == (STOPPED, 1)
    resumed, whole = run(*job.to(out), "--resume", ranks=2), run(*job.to(tmp_path / "whole.h5"))
    assert resumed["resumed"] > 0
    job.check(out)
    keys = {"error", "stored_bytes", "residual", "iterations", "converged", "mdc_applications"}
    for key in keys & whole.keys():
        assert resumed[key] == pytest.approx(whole[key], rel=1e-5)


@pytest.mark.slow
def test_a_kernel_resumes_after_many_stops(run, jobs, out):
    job = jobs["direct-kernel"]
    for _ in range(3):
        assert interrupt(job, out, "--resume")[0] == STOPPED
    resumed = run(*job.to(out), "--resume")
    assert resumed["resumed"] >= 2
    assert resumed["residual"] == pytest.approx(attribute(job.reference, "residual"), rel=1e-6)
    job.check(out)


def test_one_long_batch_is_stopped_promptly(jobs, out):
    job = replace(jobs["mdd-invert"], paces=(("--iterations", 100000, "--causal"),))
    with Running(*job.to(out)) as running:
        assert running.until(partial_of(out).exists)
        running.process.terminate()
        assert running.end(timeout=5)[0] == STOPPED
    assert not list(out.parent.iterdir())


def test_a_stop_is_forced_on_a_job_that_waits(tmp_path, out):
    os.mkfifo(tmp_path / "pipe")
    with Running("seis-import", tmp_path / "pipe", "-o", out) as running:
        with (tmp_path / "pipe").open("wb"):
            running.process.terminate()
            assert running.end(timeout=10)[0] == STOPPED
        assert [path.name for path in tmp_path.iterdir()] == ["pipe"]


def with_own_input(job, folder):
    copy = folder / "input.h5"
    shutil.copy(job.input, copy)
    own = replace(job, input=copy, args=[copy if arg == job.input else arg for arg in job.args])
    own.reference = job.reference
    return own


@pytest.mark.heavy
def test_changed_input_is_never_mixed_in(run, jobs, out, tmp_path):
    job = with_own_input(jobs["mdc-apply"], tmp_path)
    interrupt(job, out)
    edit(job.input, data=2 * read(job.input))
    assert "--input has changed" in run.refused(*job.to(out), "--resume")
    assert run(*job.to(out))["resumed"] == 0
    assert misfit(read(out), 2 * read(job.reference)) < job.bound

    edit(job.input, data=read(job.input) / 2)
    assert "made with another --input" in run(*job.to(out), "--resume")["log"]
    job.check(out)


def test_a_large_input_is_known_by_its_date(run, jobs, out, tmp_path):
    job = with_own_input(jobs["mdc-apply"], tmp_path)
    os.truncate(job.input, 100 << 20)
    interrupt(job, out)
    os.utime(job.input, (0, 0))
    assert "--input has changed" in run.refused(*job.to(out), "--resume")


def test_the_first_run_chooses_the_precision(run, jobs, out, tmp_path):
    job = with_own_input(jobs["mdc-apply"], tmp_path)
    gains = np.r_[1e60, np.ones(399)][:, None, None]
    edit(job.input, data=gains * read(job.input))
    interrupt(job, out)
    assert run(*job.to(out), "--resume")["resumed"] > 0
    assert misfit(read(out) / gains, read(job.reference)) < job.bound


@pytest.mark.parametrize(
    "harm",
    [
        lambda out: partial_of(out).unlink(),
        lambda out: os.truncate(partial_of(out), 100000),
        lambda out: os.truncate(journal_of(out), 60),
        lambda out: journal_of(out).write_bytes(journal_of(out).read_bytes().replace(b"=", b"-")),
    ],
)
def test_damaged_progress_starts_afresh(run, jobs, out, harm):
    job = jobs["mdc-apply"]
    interrupt(job, out)
    harm(out)
    assert run(*job.to(out), "--resume")["resumed"] == 0
    job.check(out)


@pytest.mark.parametrize("locks_work", [True, False])
@pytest.mark.heavy
def test_two_jobs_with_one_output(run, jobs, out, locks_work):
    job = jobs["mdc-apply"]
    with Running(*job.to(out), *([] if locks_work else job.change)) as first:
        assert first.until(lambda: saved_bytes(out))
        first.process.send_signal(signal.SIGSTOP)
        if locks_work:
            assert "another job is writing" in run.refused(*job.to(out), *job.change)
        else:
            journal_of(out).unlink()  # so that the second job finds no lock
            run(*job.to(out))
        first.process.send_signal(signal.SIGCONT)
        status, log = first.end()
    assert (status, "taken it over" in log) == ((0, False) if locks_work else (1, True))
    job.check(out)


def test_the_longest_name(run, jobs, tmp_path):
    job, out = jobs["mdc-apply"], tmp_path / ("n" * 255)
    run(*job.to(out))
    job.check(out)

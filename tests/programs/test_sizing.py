"""--dry-run and --memory, against what real runs take."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
from jobs import compressed, interrupt
from launch import command_line, environment
from surveys import grid, noise_survey, read, wave_survey, write_gathers

SOLVERS = ["mdc-apply", "mdd-invert", "marchenko-invert", "marchenko-image", "direct"]
SOLVERS += ["marchenko-demultiple", "seis-srme"]
# Of an estimate over the truth. Memory counts a backlog of writes that a fast disk never has.
MEMORY, OUTPUT = (0.75, 2), (0.8, 1.25)

# A child's peak starts at its parent's size, so the parent must be small.
METER = """import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""


def metered(program, *args, ranks=1):
    """The finished process, whose last line of output is the peak."""
    command = command_line(program, (*args, "--json"), ranks)
    if b"__asan_init" in command_line(program, ())[0].read_bytes():
        pytest.skip("the sanitizer takes memory of its own")
    return subprocess.run(
        [sys.executable, "-S", "-c", METER, *command],
        capture_output=True,
        text=True,
        env=environment(ranks),
        check=False,
    )


def measured(program, *args, ranks=1):
    """The summary, and the peak resident bytes of the largest process."""
    done = metered(program, *args, ranks=ranks)
    assert done.returncode == 0, done.stderr
    summary, peak = done.stdout.splitlines()
    return json.loads(summary), int(peak)


def within(bounds, estimate, truth):
    print(f"estimated {estimate}, found {truth}: {estimate / truth:.3f}")
    return bounds[0] < estimate / truth < bounds[1]


@pytest.fixture(scope="module")
def large(run, tmp_path_factory):
    """Jobs whose batches take much more memory than the program itself."""
    folder = tmp_path_factory.mktemp("sizing")
    survey = noise_survey(sources=(12, 12), receivers=(12, 12), nfft=512, bins=range(1, 121))
    survey = replace(survey, receivers=survey.sources)
    kernel = compressed(run, survey, folder / "k.tlr", "--threads", 1)
    data = np.ones((64, 144, 256), "f4")
    given = write_gathers(folder / "x.h5", data, np.ones((64, 3)), survey.receivers, survey.dt)
    shots = write_gathers(folder / "d.h5", data[:4], np.ones((4, 3)), survey.receivers, survey.dt)
    primaries = ("--reflection", kernel, "--input", shots, "--scale", 0.01, "--window-offset", 0.02)
    np.savetxt(folder / "points.txt", grid(8, 8, 6.0, depth=600.0))
    focus = ("--reflection", kernel, "--velocity", 2000, "--wavelet", "ricker:15", "--scale", 0.01)
    steps = ("--iterations", 3, "--stop", 0)
    arguments = {
        "mdc-apply": ("--kernel", kernel, "--input", given),
        "mdd-invert": ("--down", kernel, "--up", folder / "k.h5", *steps),
        "marchenko-invert": (*focus, *steps, "--points", folder / "points.txt"),
        "marchenko-image": (*focus, *steps, "--grid", "0:70:10,0:70:10,600"),
        "marchenko-demultiple": (*primaries, *steps, "--tmax", 0.25),
        "seis-srme": ("--kernel", kernel, "--signature", "spike", "--iterations", 1),
    }
    common = ("--device", "cpu", "--threads", 1, "-o", folder / "out.h5")
    jobs = {name: (name, *args, *common) for name, args in arguments.items()}
    return jobs | {
        "direct": ("mdd-invert", "--solver", "direct", "--damp", 0.1, *jobs["mdd-invert"][1:])
    }


def check_estimate(job, ranks=1):
    """Gives the estimate."""
    estimate, own_peak = measured(*job, "--dry-run", "--ranks", ranks)
    summary, peak = measured(*job, ranks=ranks)
    assert within(MEMORY, estimate["memory_bytes_per_rank"], peak)
    assert within(OUTPUT, estimate["output_bytes"], job[-1].stat().st_size)
    assert own_peak < 0.8 * peak
    for key in ("batch", "groups"):
        assert estimate.get(key) == summary.get(key)
    return estimate


@pytest.mark.parametrize("name", SOLVERS)
def test_estimates_of_solvers(large, name):
    check_estimate(large[name])


def test_estimate_for_other_ranks(large):
    name, *args = large["mdd-invert"]
    assert check_estimate((name, "--groups", 1, *args), ranks=2)["planned_ranks"] == 2


def test_estimate_of_compression(run, tmp_path):
    slices = wave_survey(bins=range(1, 16)).write(tmp_path / "slices.h5")
    job = (
        "tlr-compress",
        slices,
        "--tile",
        32,
        "--threads",
        1,
        "--device",
        "cpu",
        "-o",
        tmp_path / "k.tlr",
    )
    estimate, (_, peak) = run(*job, "--dry-run"), measured(*job)
    assert "8 of 12 columns of tiles at 5 of 15 frequencies" in estimate["estimated_from"]
    assert within(MEMORY, estimate["memory_bytes_per_rank"], peak)
    assert within(OUTPUT, estimate["output_bytes"], job[-1].stat().st_size)


@pytest.mark.parametrize("name", ["mdd-invert", "marchenko-invert"])
def test_peak_stays_below_the_limit(run, large, name):
    limit = 70_000_000
    summary, peak = measured(*large[name], "--memory", limit)
    assert 1 < summary["batch"] < run(*large[name], "--dry-run")["batch"]
    assert peak < limit
    assert run(*large[name], "--dry-run", "--memory", limit)["memory_bytes_per_rank"] < limit


def test_compression_fits_the_limit_or_names_one_that_it_fits(tmp_path):
    slices = noise_survey(sources=(32, 32), receivers=(32, 32), bins=[1]).write(tmp_path / "s.h5")
    job = ("tlr-compress", slices, "-o", tmp_path / "k.tlr", "--tol", 1e-4, "--threads", 4)
    least = int(metered(*job, "--memory", 1).stdout)
    for limit in (least + (14 << 20), least + (22 << 20)):
        done = metered(*job, "--memory", limit)
        assert (done.returncode, int(done.stdout) <= limit) == (1, True)
    advice = int(re.search(r"raise it to about (\d+)M", done.stderr)[1]) << 20
    for limit in (least + (35 << 20), advice):  # the first fits only with fewer threads
        assert measured(*job, "--memory", limit)[1] <= limit


def test_overlap_takes_only_the_memory_that_is_left(run, large, monkeypatch):
    job, limit = (*large["mdd-invert"], "--batch", 12), 70_000_000
    run(*job)
    wanted = read(job[-3])
    monkeypatch.setenv("TLRS_OVERLAP", "1")
    summary, peak = measured(*job, "--memory", limit)
    assert (summary["batch"], peak < limit) == (12, True)
    assert np.array_equal(read(job[-3]), wanted)


def test_a_few_large_gathers_fit(run, tmp_path):
    survey = noise_survey(sources=(2, 2), receivers=(33, 32), nfft=2048, bins=[40, 41])
    data = np.ones((2, 1056, 2048), "f4")
    given = write_gathers(tmp_path / "x.h5", data, np.ones((2, 3)), survey.receivers, survey.dt)
    job = (
        "--kernel",
        compressed(run, survey, tmp_path / "k.tlr"),
        "--input",
        given,
        "--threads",
        1,
    )
    limit = 70_000_000
    _, peak = measured(
        "mdc-apply", *job, "--device", "cpu", "--memory", limit, "-o", tmp_path / "y.h5"
    )
    assert peak < limit


@pytest.mark.parametrize("name", ["tlr-compress", *SOLVERS])
@pytest.mark.slow
def test_dry_run_leaves_saved_progress_alone(run, jobs, tmp_path, name):
    def files():
        return {path: path.read_bytes() for path in tmp_path.iterdir()}

    job = jobs[name].to(tmp_path / "out.h5")
    words = run.call(*job, "--dry-run").stdout
    assert all(word in words for word in ("Estimates", "memory a rank", "output", "time"))
    assert not files()
    interrupt(jobs[name], tmp_path / "out.h5")
    saved = files()
    for more in ((), ("--resume",)):
        assert run(*job, "--dry-run", *more)["expected_seconds"] > 0
        assert files() == saved != {}


def test_dry_run_under_a_launcher(run, large):
    assert run(*large["mdc-apply"], "--dry-run", ranks=2)["planned_ranks"] == 2


def test_refusals(run, large, tmp_path):
    job = large["mdd-invert"]
    assert "--dry-run only" in run.refused(*job, "--ranks", 2, status=2)
    assert "--groups 3" in run.refused(*job, "--dry-run", "--ranks", 2, "--groups", 3, status=2)
    assert "more memory" in run.refused(*job, "--dry-run", "--memory", "1M")
    assert "nowhere" in run.refused(*job[:-1], tmp_path / "nowhere" / "out.h5", "--dry-run")
    missing = ("tlr-compress", tmp_path / "none.h5", "-o", tmp_path / "k.tlr", "--dry-run")
    assert "none.h5" in run.refused(*missing)


@pytest.mark.parametrize(("name", "batch"), [("marchenko-image", 4), ("marchenko-demultiple", 1)])
def test_the_plan_counts_the_scan_of_the_scale(run, large, name, batch):
    """A scan runs GMRES on four points or on one gather, and the batch is as wide here."""

    def planned(solver, scale):
        given = large["mdc-apply"]
        job = (name, "--reflection", given[2], "--input", given[4], "--window-offset", 0.02)
        if name == "marchenko-image":
            job = (*large[name][:7], "--grid", "0,0,400:600:10")
            job += ("--free-surface",) * (solver == "gmres")  # It then works in time, like a scan.
        more = "--solver", solver, "--scale", scale, "--batch", batch, "-o", given[-1], "--dry-run"
        return run(*job, *more)["memory_bytes_per_rank"]

    least, scanning, most = planned("neumann", 1), planned("neumann", "auto"), planned("gmres", 1)
    assert abs(scanning - most) < (most - least) / 2


def test_the_expected_time_follows_the_work(run, large):
    """Each run times its own sample, so the bounds leave a factor of 30 for a busy machine."""
    job = (*large["mdd-invert"][:5], "--threads", 1, "-o", large["mdd-invert"][-1])
    few, many = (run(*job, "--iterations", n, "--dry-run")["expected_seconds"] for n in (2, 20000))
    assert within((1 / 30, 30), many / few, 40001 / 5)
    solved = run(*job, "--iterations", 2, "--device", "cpu")["solve_seconds"]
    assert within((1 / 30, 30), few, solved)


def test_the_traveltimes_of_a_model_are_planned(large, run, tmp_path):
    """A solve takes up to 40 bytes for each of the model's million nodes."""
    axes = {"x": np.linspace(0, 110, 100), "y": np.linspace(0, 110, 100), "z": 7.0 * np.arange(100)}
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file.update(axes, data=np.full((100, 100, 100), 2000, "f4"))
    name, *given = large["marchenko-image"]
    job = (name, *given[:2], "--wavelet", "ricker:15", "--grid", "50,50,7", "-o", tmp_path / "i.h5")
    plain, model = (run(*job, "--velocity", v, "--dry-run") for v in (2000, tmp_path / "v.h5"))
    assert 35e6 < model["memory_bytes_per_rank"] - plain["memory_bytes_per_rank"] < 55e6
    limit = plain["memory_bytes_per_rank"] + 20_000_000
    message = run.refused(
        *job, "--velocity", tmp_path / "v.h5", "--device", "cpu", "--memory", limit
    )
    assert "v.h5: the traveltimes of one point need 0.04 GB" in message

"""The chain of jobs: with stand-ins for Slurm, and for real inside tests/slurm/one-node.sh."""

import itertools
import os
import shlex
import shutil
import subprocess
import time

import numpy as np
import pytest
import tapes
from jobs import saved_bytes
from launch import BIN, LONG, ROOT
from surveys import misfit, read

# They run each job at once, and note what is asked of them.
STAND_INS = {
    "sbatch": """
        echo "sbatch${SLURM_ARRAY_TASK_ID:-}${SLURM_NTASKS:-}" >>"$CALLS"
        [[ $* != *--partition=none* ]] || exit 1
        for ((; $#; )); do
            [[ $1 != --array=* ]] || last=${1#*-*-*-}
            [[ $1 == --* ]] && shift || break
        done
        export SLURM_JOB_ID=7 SLURM_ARRAY_JOB_ID=7
        for task in $(seq 0 "${last:-0}"); do SLURM_ARRAY_TASK_ID=${last:+$task} "$@" || exit; done
        echo '7;cluster'""",
    "srun": 'export SRUN_WORDS="$*"; while [[ $1 == --* ]]; do shift; done; exec "$@"',
    "squeue": 'echo "$STATE"',
    "scontrol": 'echo "scontrol $*" >>"$CALLS"',
    "scancel": 'echo "scancel $*" >>"$CALLS"',
}
STEP = ROOT / "scripts/slurm/step.sh"
IMPORT, COMPRESS = ("--fmax", 60), ("--tile", 16)
real_slurm = pytest.mark.skipif("TLRS_SLURM" not in os.environ, reason="run scripts/test-long.sh")


@pytest.fixture
def calls(tmp_path, monkeypatch):
    folder = tmp_path / "stand-ins"
    folder.mkdir()
    for name, text in STAND_INS.items():
        (folder / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    monkeypatch.setenv("CALLS", str(folder / "calls"))
    (folder / "calls").touch()
    return lambda: (folder / "calls").read_text().splitlines()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with a down-going and an up-going survey in it."""
    folder = tmp_path / 'it\'s a "job" $(touch x) %j *'
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    source, receiver = np.divmod(np.arange(40 * 40), 40)
    for seed, name in enumerate(["down `id`.su", "up; rm.su"]):
        traces = np.random.default_rng(seed).normal(size=(len(source), 64))
        (folder / name).write_bytes(tapes.su(traces, sx=10 * source, gx=10 * receiver))
    return folder


MDD = ("mdd", "--down", "down `id`.su", "--up", "up; rm.su", "-o", "the result.su", "--parts", 3)


def submit(*args):
    command = [ROOT / "scripts/slurm/tlrseis-submit", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)


def submit_mdd(*options, solve):
    done = submit(*MDD, *options, "--import", *IMPORT, "--compress", *COMPRESS, "--solve", *solve)
    assert done.returncode == 0, done.stderr
    return dict(line.split() for line in done.stdout.splitlines())


def check_mdd(run, folder, solve):
    run("seis-import", MDD[2], "-o", "d.h5", *IMPORT)
    run("seis-import", MDD[4], "-o", "u.h5", *IMPORT)
    run("tlr-compress", "d.h5", "-o", "d.tlr", *COMPRESS)
    run("mdd-invert", "--down", "d.tlr", "--up", "u.h5", "-o", "r.h5", *solve)
    exported = np.fromfile("the result.su", "f4").reshape(40, 40, -1)[..., 60:]
    assert misfit(exported, read("r.h5")) < 1e-4
    assert not (folder / "x").exists()


@pytest.mark.slow
def test_chain_keeps_names_as_text_and_repeats_nothing(run, folder, calls):
    solve = ("--iterations", 5)
    submit_mdd(solve=solve)
    assert calls() == 5 * ["sbatch"]
    check_mdd(run, folder, solve)
    work = folder / "the result.su.work"
    made = {path: path.stat().st_mtime_ns for path in work.glob("*.*")}
    submit_mdd(solve=solve)
    assert len(made) == 6
    assert {path: path.stat().st_mtime_ns for path in work.glob("*.*")} == made


def check_image_chain(run, wait):
    settings = ("--velocity", 2000, "--wavelet", "ricker:20", "--grid", "0:100:50,0,50:150:10")
    settings += ("--scale", 0.01)
    chain = ("image", "--reflection", MDD[2], "-o", "image.h5", "--parts", 2)
    assert submit(*chain, "--import", *IMPORT, "--solve", *settings).returncode == 0
    wait()
    run("seis-import", MDD[2], "-o", "r.h5", *IMPORT)
    run("tlr-compress", "r.h5", "-o", "r.tlr")
    run("marchenko-image", "--reflection", "r.tlr", "-o", "wanted.h5", *settings)
    assert misfit(read("image.h5"), read("wanted.h5")) < 1e-4


@pytest.mark.slow
def test_image_chain(run, folder, calls):
    check_image_chain(run, wait=calls)


def test_gpu_partition_and_dependencies(folder):
    places = ("--partition", "cpu", "--gpu-partition", "gpu", "--gpus", 4, "--nodes", 2)
    lines = [
        set(shlex.split(line)) for line in submit(*MDD, *places, "--dry-run").stdout.splitlines()
    ]
    assert [any("gpu:4" in word for word in line) for line in lines] == [0, 0, 0, 1, 0]
    assert {"--dependency=afterok:import-down", "--array=0-2"} <= lines[1]
    assert {"--partition=gpu", "--ntasks=8", "--device=cuda"} <= lines[3]
    assert {"--dependency=afterok:compress-down:import-up", "--kill-on-invalid-dep=yes"} <= lines[3]
    assert not (folder / "the result.su.work").exists()


def test_demultiple_chain_takes_its_gathers(folder):
    chain = ("demultiple", "--reflection", MDD[2], "-o", "p.h5", "--dry-run")
    solver = shlex.split(submit(*chain, "--input", MDD[4]).stdout.splitlines()[-1])
    assert any(word.endswith("/marchenko-demultiple") for word in solver)
    assert solver[solver.index("--input") + 1] == MDD[4]
    assert submit(*chain).returncode == 2


NODES = ("--pressure", MDD[2], "--vz", MDD[4], "-o", "image.su")


def planned(*words):
    """Each job's words, by its name."""
    jobs = [shlex.split(line) for line in submit("--dry-run", *words).stdout.splitlines()]
    return {job[2].removeprefix("--job-name="): job for job in jobs}


def test_the_chain_from_nodes_to_an_image(folder):
    jobs = planned("image", *NODES, "--import-vz", "--trace-id", 12, "--mdd", "--damp=0.1")
    waits = {name: [word for word in job if "afterok" in word] for name, job in jobs.items()}
    assert {name: words[0].split(":")[1:] for name, words in waits.items() if words} == {
        "separate": ["import-pressure", "import-vz"],
        "compress-down": ["separate"],
        "compress-up": ["separate"],
        "mdd": ["compress-down", "compress-up"],
        "image": ["mdd"],
        "export": ["image"],
    }
    assert "--trace-id" in set(jobs["import-vz"]) - set(jobs["import-pressure"])
    assert "--calibrate" in jobs["separate"]
    assert {"--reciprocal", "direct", "kernel", "--damp=0.1"} <= set(jobs["mdd"])
    assert "auto" not in jobs["mdd"]

    jobs = planned("mdd", *NODES, "--slices", "--calibrated", "--solve", "--upside-down")
    assert list(jobs) == ["separate", "compress-down", "mdd", "export"]
    assert "--calibrate" not in jobs["separate"] and "--up" not in jobs["mdd"]
    assert submit("mdd", *NODES[:2], "-o", "r.h5").returncode == 2


@pytest.mark.slow
def test_a_chain_from_nodes_runs_and_repeats_nothing(run, folder, calls):
    model = "--sources", "7x1", "--receivers", "12x1", "--sensors", "--vz-gain", -2
    run("seis-synth", "seabed", *model, "-o", ".")
    grid = "--velocity", 1500, "--wavelet", "ricker:12", "--grid", "0,0,90:130:10"
    chain = "image", "--slices", "--pressure", "p.h5", "--vz", "vz.h5", "-o", "image.h5"
    assert submit(*chain, "--solve", *grid).returncode == 0
    assert read("image.h5").argmax() == 2  # the sea bed, at 110 m
    made = {path: path.stat().st_mtime_ns for path in (folder / "image.h5.work").glob("*.*")}
    assert submit(*chain, "--solve", *grid).returncode == 0
    assert len(made) == 5 and all(path.stat().st_mtime_ns == made[path] for path in made)


def test_the_chain_from_a_streamer_to_an_image(folder):
    chain = "image", "--recorded", MDD[2], "-o", "image.su", "--parts", 2
    jobs = planned(*chain, "--import", "--deconvolve=ricker:9", "--srme", "--iterations", 5)
    names = [
        "import-recorded",
        "compress-recorded",
        "srme",
        "compress-reflection",
        "image",
        "export",
    ]
    assert list(jobs) == names
    for before, name in itertools.pairwise(names):
        assert f"--dependency=afterok:{before}" in jobs[name]
    assert {"spike", "--iterations"} <= set(jobs["srme"]) - set(jobs["image"])
    assert sum("/recorded-" in word for word in jobs["srme"]) == 2
    assert "spike" not in planned(*chain)["srme"]
    assert submit("image", "--reflection", MDD[2], "-o", "i.h5", "--srme", "-v").returncode == 2


@pytest.mark.skipif(not LONG, reason="TLRS_LONG is not set")
def test_a_chain_from_a_streamer_runs(run, folder, calls):
    run("seis-synth", "streamer", "--stations", "61x1", "--samples", 256, "-o", ".")
    raw = "--stations 12.5 --reciprocity --deconvolve signature.h5 --deghost --infill rms.txt"
    grid = "--velocity velocity.h5 --wavelet ricker:16 --line stations --grid 375,0,150:250:10"
    words = f"--import {raw} --fmax 50 --solve {grid}".split()
    assert submit("image", "--recorded", "shots.sgy", "-o", "image.h5", *words).returncode == 0
    assert read("image.h5").argmax() == 5  # the sea bed, at 200 m


def test_half_a_chain_is_withdrawn_and_inherits_nothing(folder, calls, monkeypatch):
    for name in ("SLURM_JOB_ID", "SLURM_ARRAY_TASK_ID", "SLURM_NTASKS"):
        monkeypatch.setenv(name, "5")
    assert submit(*MDD, "--gpu-partition", "none").returncode == 1
    assert calls() == [*4 * ["sbatch"], "scancel 7 7 7"]


def test_no_step_replaces_an_input_or_another_output(folder, calls):
    (folder / "soft.su").symlink_to(MDD[4])
    (folder / "hard.su").hardlink_to(MDD[2])
    (folder / "later.h5").symlink_to("w/up.h5")
    (folder / "down.h5").touch()
    (folder / "wavelet.su").touch()
    for *words, clash in [
        ("-o", f"./{MDD[2]}", "an input"),
        ("-o", "soft.su", "an input"),
        ("-o", "hard.su", "an input"),
        ("-o", "wavelet.su", "--import", "--deconvolve", "wavelet.su", "an input"),
        ("-o", "down.h5", "--compress", "--sources=down.h5:/xyz", "an input"),
        ("--work", ".", "--up", "down.h5", "an input"),
        ("--work", ".", "-o", "down-2.tlr", "another output"),
        ("--work", ".", "-o", "w/../up.h5", "another output"),
        ("--work", "w", "-o", "later.h5", "another output"),
    ]:
        (folder / "w").mkdir(exist_ok=True)
        done = submit(*MDD, *words)
        assert (done.returncode, clash in done.stderr, calls()) == (2, True, []), words


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (("--parts", "a[$(touch x)]"), 2),
        (("--up", "lost.su"), 1),
        (("-o", "no/r.su"), 1),
        (("-o", "."), 1),
        (("--work", "a\\b"), 2),
        (("--gpus",), 2),
        (("--separate", "--over", "sources"), 2),
        (("--mdd", "--reciprocal"), 2),
    ],
)
def test_mistakes_submit_nothing(folder, calls, words, status):
    done = submit(*MDD, *words)
    assert (done.returncode, len(done.stderr.splitlines()), calls()) == (status, 1, [])


def step(script, job, state="RUNNING"):
    """Runs the job script as job 7, with these variables of Slurm."""
    env = {f"SLURM_{key}": str(value) for key, value in job.items()}
    env |= {"SLURM_JOB_ID": "7", "STATE": state}
    command = [STEP, "sh", "-c", script]
    return subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize(
    ("status", "state", "restarts", "requeued"),
    [
        (75, "RUNNING", 0, True),
        (75, "COMPLETING", 0, False),
        (75, "RUNNING", 50, False),
        (1, "RUNNING", 0, False),
    ],
)
def test_only_a_stopped_job_is_requeued(calls, status, state, restarts, requeued):
    job = {"ARRAY_JOB_ID": 7, "ARRAY_TASK_ID": 2, "RESTART_COUNT": restarts}
    assert step(f"exit {status}", job, state).returncode == status
    assert calls() == requeued * ["scontrol requeue 7_2"]


def test_a_job_from_an_array_task_requeues_itself(calls):
    step("exit 75", {"ARRAY_JOB_ID": 3, "ARRAY_TASK_ID": 2})
    assert calls() == ["scontrol requeue 7"]


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ({"CPUS_PER_TASK": 2, "CPUS_ON_NODE": 8}, "--mpi=none --ntasks=1 --cpus-per-task=2 "),
        ({"CPUS_ON_NODE": 8}, "--mpi=none --ntasks=1 --cpus-per-task=8 "),
        ({"JOB_NUM_NODES": 3}, "--mpi=pmix --ntasks=3 "),
        ({"JOB_NUM_NODES": 3, "NTASKS_PER_NODE": 2}, "--mpi=pmix --ntasks=6 "),
        ({"JOB_NUM_NODES": 3, "NTASKS": 5}, "--mpi=pmix --ntasks=5 "),
    ],
)
def test_srun_is_told_how_many_tasks_to_start(calls, job, words):
    assert words in step('echo "$SRUN_WORDS"', job).stdout


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def wait_for(condition):
    deadline = time.monotonic() + 400
    while not condition():
        assert time.monotonic() < deadline, slurm("squeue")
        time.sleep(0.05)


def wait_for_progress(output):
    before = saved_bytes(output)
    wait_for(lambda: saved_bytes(output) > before)


def wait_for_empty_queue():
    wait_for(lambda: time.sleep(0.5) or not slurm("squeue", "--noheader"))


@real_slurm
def test_real_chain_with_a_cancelled_a_warned_and_a_requeued_step(run, folder):
    solve = ("--iterations", 400, "--stop", 0, "--damp", 0.1, "--batch", 1, "--groups", 2)
    work = folder / "the result.su.work"
    first = submit_mdd("--ranks", 2, solve=solve)
    wait_for_progress(work / "mdd.h5")
    slurm("scancel", first["mdd"])
    wait_for_empty_queue()  # the export is gone too, and nothing was requeued
    assert not (work / "mdd.h5").exists()

    job = submit_mdd("--ranks", 3, solve=solve)["mdd"]
    log = work / f"logs/mdd-{job}.log"
    for attempt, disturbance in enumerate([("scancel", "--signal=USR1"), ("scontrol", "requeue")]):
        wait_for(lambda n=attempt: log.exists() and log.read_text().count("resuming after") > n)
        wait_for_progress(work / "mdd.h5")
        slurm(*disturbance, job)
    wait_for_empty_queue()
    assert log.read_text().count("resuming after") == 3
    assert all(line.isprintable() for line in log.read_bytes().decode().split("\n"))
    check_mdd(run, folder, solve[:6])


@real_slurm
def test_real_image_chain(run, folder):
    check_image_chain(run, wait_for_empty_queue)


@real_slurm
def test_real_job_from_an_array_task_without_a_task_count(folder):
    script = "echo run >>runs; [ $(wc -l <runs) -gt 1 ] || exit 75"
    inner = shlex.join(["sbatch", "--exclusive", "-c1", str(STEP), "sh", "-c", script])
    slurm("sbatch", "--array=0", "--output=/dev/null", f"--wrap={inner}")
    wait_for_empty_queue()
    assert (folder / "runs").read_text() == 2 * "run\n"  # one copy, and requeued once


@real_slurm
def test_real_tasks_with_and_without_mpi(run, folder):
    srun = ("srun", "--ntasks=2", "--mpi=pmix")
    shutil.copy(MDD[2], "0.su")
    shutil.copy(MDD[4], "1.su")
    slurm(*srun, "sh", "-c", "seis-import $SLURM_PROCID.su -o $SLURM_PROCID.h5")
    assert misfit(read("0.h5", "slices"), read("1.h5", "slices")) > 1
    assert '"ranks": 2' in slurm(*srun, "tlr-compress", "0.h5", "-o", "k.tlr", "--json")
    lone = "tlr-compress 0.h5 -o $SLURM_PROCID.tlr 2>&1"
    assert slurm(*srun, "--mpi=none", "sh", "-c", lone).count("without MPI") == 2


@real_slurm
@pytest.mark.parametrize("tasks", [1, 2])
def test_real_interactive_shell(folder, tasks):
    commands = "".join(f"seis-import up*.su -o {name}.h5\n" for name in "ab") + "exit\n"
    shell = f"srun --mpi=pmix --ntasks={tasks} --pty bash --norc"
    terminal = ["script", "--quiet", "--return", "--command", shell, "/dev/null"]
    subprocess.run(terminal, input=commands, text=True, check=True, timeout=60)
    assert np.array_equal(read("a.h5", "slices"), read("b.h5", "slices"))

"""Damaged kernels, full disks, too little memory and failing ranks."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time
import zlib

import first_kernel
import h5py
import numpy as np
import pytest
from jobs import EVERY_JOB, MAKERS, interrupt, saved_bytes
from launch import LONG, Running, command_line
from surveys import edit, misfit, read, write_gathers

HDF5_LEAKS = {"LSAN_OPTIONS": "detect_leaks=0"}  # an object header that fails its checksum


@pytest.fixture
def out(tmp_path):
    """An older output, which no failure may touch."""
    (tmp_path / "out").mkdir()
    older = tmp_path / "out" / "result.h5"
    older.write_text("older")
    return older


@pytest.fixture(scope="module")
def gathers(tmp_path_factory):
    survey, data = first_kernel.survey(), np.random.default_rng(0).normal(size=(2, 50, 8))
    path = tmp_path_factory.mktemp("gathers") / "x.h5"
    return write_gathers(path, data, np.ones((2, 3)), survey.receivers, survey.dt)


def test_format_version_1_stays_readable(run, tmp_path, gathers, device):
    survey, kernel, out = first_kernel.survey(), first_kernel.KERNEL, tmp_path / "y.h5"
    panels = np.array([read(kernel, f"factors/{number}/panels") for number in survey.bins])
    assert set(panels[:, :8, 0].ravel()) == {0, 1}  # bases: identities and shared ones
    assert set(panels[:, 8:, 0].ravel()) == {0, 1, 2}  # tiles: empty, factored and dense
    assert panels[..., 1:].any(axis=(0, 1)).all()  # fp32, fp16 and int8

    run("tlr-info", kernel, "--verify", "--expand", out)
    errors = [misfit(*pair) for pair in zip(read(out, "slices"), survey.slices, strict=True)]
    assert errors == pytest.approx(read(kernel, "error"), rel=0.01)
    assert max(errors) < first_kernel.TOLERANCE
    run("mdc-apply", "--kernel", kernel, "--input", gathers, "-o", out, *device)
    wanted = read(gathers).reshape(2, -1) @ survey.matrix().T
    assert misfit(read(out).reshape(2, -1), wanted) < 2 * first_kernel.TOLERANCE


def test_bit_flips_and_truncations(run, tmp_path, gathers):
    whole, kernel, out = first_kernel.KERNEL.read_bytes(), tmp_path / "k.tlr", tmp_path / "y.h5"
    job = ("mdc-apply", "--kernel", kernel, "--input", gathers, "-o", out, "--device", "cpu")
    kernel.write_bytes(whole)
    run(*job, "--threads", 1)
    wanted, trials, refusals = read(out), 2000 if LONG else 60, 0
    for seed in range(trials):
        chance, damaged = random.Random(seed), bytearray(whole)
        if seed % 5:
            damaged[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        else:
            del damaged[chance.randrange(len(whole)) :]
        kernel.write_bytes(damaged)
        out.unlink(missing_ok=True)
        done = run.call(*job, "--threads", 1, "--quiet", errors="replace", env=HDF5_LEAKS)
        errors = [line for line in done.stderr.splitlines() if "warning:" not in line]
        if done.returncode == 0:
            assert np.array_equal(read(out), wanted), seed
        else:
            assert (done.returncode, len(errors), out.exists()) == (1, 1, False), (seed, errors)
            assert "k.tlr" in errors[0], seed
            refusals += 1
    assert refusals > trials / 2
    print(f"{trials} damaged kernels: {refusals} refused, {trials - refusals} unchanged results")


def renew_checksums(path):
    """As a writer with a fault in it would."""
    attributes = "dt tolerance nfft nt dimensions part_index part_count set_id"
    arrays = """source_xyz receiver_xyz receiver_weight source_order receiver_order
        source_tile_start receiver_tile_start bin unit norm error stored_bytes checksum"""
    with h5py.File(path, "r+") as file:
        for index, group in enumerate(file["factors"].values()):
            parts = [group[name][()] for name in ("panels", "scales", "fp32", "fp16", "int8")]
            file["checksum"][index] = zlib.crc32(b"".join(part.tobytes() for part in parts))
        parts = [file.attrs[name] for name in attributes.split()]
        parts += [file[name][()] for name in arrays.split()]
        file.attrs["header_checksum"] = zlib.crc32(b"".join(part.tobytes() for part in parts))


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("source_order", 0, 61),
        ("receiver_order", 0, 1),
        ("source_tile_start", 1, -(2**63)),
        ("receiver_tile_start", 2, 2**62),
        ("bin", 1, 5),
        ("stored_bytes", 0, 2**63 - 1),
        ("receiver_weight", 3, np.inf),
        ("source_xyz", (3, 1), np.nan),
        ("factors/1/panels", (0, 1), 65535),
        ("factors/3/panels", (9, 0), 7),
        ("factors/3/panels", (9, 3), 2),
        ("factors/3/scales", 0, np.nan),
    ],
)
def test_wrong_sizes_behind_right_checksums(run, tmp_path, gathers, out, name, place, value):
    kernel = shutil.copy(first_kernel.KERNEL, tmp_path / "k.tlr")
    with h5py.File(kernel, "r+") as file:
        file[name][place] = value
    renew_checksums(kernel)
    line = run.refused("mdc-apply", "--kernel", kernel, "--input", gathers, "-o", out)
    assert "k.tlr" in line
    assert "checksum" not in line.replace(str(tmp_path), "")


def size_limit(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


@pytest.mark.parametrize("name", EVERY_JOB)
@pytest.mark.heavy
def test_a_file_size_limit(run, jobs, out, name):
    job = jobs[name]
    line = run.refused(*job.to(out), **size_limit(job.reference.stat().st_size // 2))
    assert f"{out}: cannot be written" in line
    assert out.read_text() == "older"


def test_progress_outlives_a_full_disk(run, jobs, out):
    job = jobs["tlr-compress"]
    limit = size_limit(job.reference.stat().st_size // 2)
    assert run.call(*job.to(out), "--resume", **limit).returncode == 1
    assert out.read_text() == "older"
    assert run(*job.to(out), "--resume")["resumed"] > 0
    job.check(out)


@pytest.mark.parametrize("name", ["tlr-compress", "mdc-apply"])
def test_a_really_full_disk(jobs, out, name):
    private = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    mount = 'mount -t tmpfs -o size=256k none "$0"'
    if subprocess.run([*private, mount, out.parent], check=False).returncode != 0:
        pytest.skip("no file system can be mounted here")
    script = f'{mount}; echo older >"$0/result.h5"; "$@"; echo $?; ls -A "$0"; cat "$0"/*'
    program, *args = jobs[name].to(out)
    command = [*private, script, out.parent, *command_line(program, args)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["1", "result.h5", "older"]
    assert "No space left" in done.stderr


@pytest.mark.parametrize("name", MAKERS)
def test_an_unwritable_folder_is_found_first(jobs, out, name):
    as_anyone = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    program, *args = jobs[name].to(out)
    out.parent.chmod(0o555)
    done = subprocess.run(
        [*as_anyone, *command_line(program, args)], capture_output=True, text=True, check=False
    )
    out.parent.chmod(0o755)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)  # so no progress was shown
    assert "Permission denied" in done.stderr
    assert out.read_text() == "older"


@pytest.mark.parametrize("name", MAKERS)
def test_too_little_memory(run, jobs, out, name, device):
    where = () if name in ("seis-import", "tlr-compress") else device
    assert "memory" in run.refused(*jobs[name].to(out), "--memory", "1K", *where)
    assert out.read_text() == "older"


@pytest.mark.slow  # the sanitizers need terabytes of addresses
@pytest.mark.parametrize("megabytes", [200, 300, 450, 600, 900])
def test_a_limit_on_virtual_memory_never_hangs(run, jobs, out, megabytes):
    job, limit = jobs["tlr-compress"], 2 * (megabytes << 20,)
    done = run.call(
        *job.to(out),
        env={"OPENBLAS_NUM_THREADS": "2"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit),
    )
    if done.returncode == 0 or megabytes == 900:
        job.check(out)
    else:
        assert (done.returncode, out.read_text()) == (1, "older")
        assert "memory" in done.stderr.splitlines()[-1]


@pytest.mark.heavy
def test_a_mistaken_command_leaves_the_progress_alone(run, jobs, out):
    job = jobs["mdd-invert"]
    interrupt(job, out)
    run.refused(*job.to(out), "--virtual-sources", "first", status=2)
    assert run(*job.to(out), "--resume")["resumed"] > 0


def refused_in_seconds(run, *command):
    start = time.monotonic()
    line = run.refused(*command, ranks=3)
    assert time.monotonic() - start < 20
    return line


def test_one_of_three_ranks_finds_a_damaged_slice(run, jobs, tmp_path, out):
    job = jobs["mdd-invert"]
    kernel = shutil.copy(job.args[1], tmp_path / "k.tlr")
    edit(kernel, **{"factors/1/scales": 2 * read(kernel, "factors/1/scales")})
    command = (job.program, "--down", kernel, "--up", job.input, "-o", out, "--groups", 1)
    assert "fails its checksum" in refused_in_seconds(run, *command)
    assert out.read_text() == "older"


@pytest.mark.heavy
def test_one_of_three_groups_finds_nan_in_a_later_round(run, jobs, tmp_path, out):
    job = jobs["mdc-apply"]
    given = shutil.copy(job.input, tmp_path / "x.h5")
    with h5py.File(given, "r+") as file:
        file["data"][11, 5, 5] = np.nan
    command = (job.program, *job.args[:3], given, "-o", out, "--groups", 3, "--batch", 1)
    assert "NaN" in refused_in_seconds(run, *command)
    assert out.read_text() == "older"


@pytest.mark.slow
def test_one_of_three_ranks_is_killed(run, jobs, out):
    job = jobs["mdd-invert"]
    with Running(*job.to(out, 1), ranks=3) as running:
        assert running.until(lambda: saved_bytes(out))
        os.kill(running.workers()[1], signal.SIGKILL)
        assert running.end(timeout=20)[0] != 0
    assert out.read_text() == "older"
    assert run(*job.to(out), "--resume")["resumed"] > 0
    job.check(out)

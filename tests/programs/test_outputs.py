"""No output destroys an input, another output, its own link and mode, or saved progress."""

import fcntl
import os
import shutil
import stat
import subprocess

import h5py
import numpy as np
import pytest
import tapes
from jobs import interrupt, journal_of, partial_of
from surveys import edit, noise_survey, read, write_gathers


@pytest.fixture
def slices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "disk").mkdir()
    return noise_survey().write(tmp_path / "s.h5")


@pytest.mark.parametrize("program", ["tlr-compress", "seis-export"])
def test_an_output_keeps_its_links_and_its_mode(run, slices, tmp_path, program):
    given = slices
    if program == "seis-export":
        given = write_gathers("g.h5", np.ones((1, 2, 8)), np.ones((1, 3)), np.eye(2, 3), 0.004)
    link, target = tmp_path / "out.su", tmp_path / "disk/real.su"
    link.symlink_to("disk/next")
    (tmp_path / "disk/next").symlink_to("real.su")
    run(program, given, "-o", link, umask=0o027)
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    group = 12345 if os.geteuid() == 0 else os.getegid()
    os.chown(target, -1, group)
    for mode in (0o600, 0o464):
        target.chmod(mode)
        older = target.stat().st_ino
        run(program, given, "-o", link, umask=0o027)
        newer = target.stat()
        assert (stat.S_IMODE(newer.st_mode), newer.st_gid) == (mode, group)
        assert newer.st_ino != older
    assert link.is_symlink()
    assert sorted(os.listdir("disk")) == ["next", "real.su"]
    (tmp_path / "lost.su").symlink_to("no/folder.su")
    assert "create its folder" in run.refused(program, given, "-o", "lost.su")


def test_two_outputs_that_do_not_exist_yet(run, slices, tmp_path):
    (tmp_path / "alias").symlink_to("disk")
    (tmp_path / "link.h5").symlink_to("disk/d.h5")
    job = ("seis-separate", "--pressure", slices, "--vz", slices, "--down", "disk/d.h5", "--up")
    for name in ("./disk//d.h5", tmp_path / "disk/../disk/d.h5", "alias/d.h5", "link.h5"):
        assert "another output" in run.refused(*job, name, status=2)
    (tmp_path / "disk/up.h5").symlink_to("down.h5")
    synth = ("seis-synth", "seabed", "--stations", "2x2", "-o", "disk")
    assert "another output" in run.refused(*synth, status=2)
    assert os.listdir("disk") == ["up.h5"]


def test_standard_input_and_a_partial_file_are_inputs(run, slices, tmp_path):
    shots = tmp_path / "shots.su"
    shots.write_bytes(tapes.su(np.ones((2, 8)), sx=[0, 0], gx=[0, 10]))
    with shots.open("rb") as stream:
        assert "an input" in run.refused("seis-import", "-", "-o", shots, stdin=stream, status=2)
    partial = slices.rename(partial_of("k.tlr"))
    assert "an input" in run.refused("tlr-compress", partial, "-o", "k.tlr", status=2)


@pytest.mark.parametrize("kind", ["link", "virtual"])
def test_the_files_behind_an_input_are_inputs(run, slices, kind):
    values = read(slices, "slices")
    front = edit(shutil.copy(slices, "disk/front.h5"), slices=None)
    with h5py.File(front, "r+") as file:
        if kind == "link":
            file["slices"] = h5py.ExternalLink("../s.h5", "slices")
        else:
            layout = h5py.VirtualLayout(values.shape, values.dtype)
            layout[:] = h5py.VirtualSource("../s.h5", "slices", values.shape)
            file.create_virtual_dataset("slices", layout)
    assert "links to it" in run.refused("tlr-compress", front, "-o", slices, status=2)

    job = ("tlr-compress", front, "-o", "k.tlr", "--resume")
    run(*job)
    assert run(*job)["already_finished"]
    slices.write_bytes(slices.read_bytes().replace(values.tobytes(), (-values).tobytes()))
    assert not run(*job)["already_finished"]


def test_a_failed_run_leaves_the_progress_that_it_found(run, jobs, tmp_path):
    job, out = jobs["tlr-compress"], tmp_path / "k.tlr"
    survey = noise_survey()
    survey.slices[4, 2, 1] = np.nan  # found only after four slices have been saved
    faulty = survey.write(tmp_path / "nan.h5")
    out.touch(0o600)
    interrupt(job, out)
    saved = partial_of(out).read_bytes()
    assert {stat.S_IMODE(name(out).stat().st_mode) for name in (partial_of, journal_of)} == {0o600}
    assert "memory" in run.refused(*job.to(out), "--memory", "1K")
    assert "cannot reach" in run.refused(
        "tlr-compress", faulty, "-o", out, "--fmax", 20, "--precision", "int8", "--tol", 1e-6
    )
    assert "NaN" in run.refused("tlr-compress", faulty, "-o", out)
    assert partial_of(out).read_bytes() == saved
    assert run(*job.to(out), "--resume")["resumed"] > 0
    job.check(out)
    assert set(tmp_path.iterdir()) == {out, faulty}


# As on SMB, a locked file can be read only through the descriptor that holds the lock.
MANDATORY_LOCKS = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
static int holder = -1;
int flock(int descriptor, int how) {
    if (syscall(SYS_flock, descriptor, how) == 0) return holder = descriptor, 0;
    return errno = EACCES, -1;
}
ssize_t pread(int descriptor, void *data, size_t bytes, off_t offset) {
    struct stat held, mine;
    if (descriptor != holder && !fstat(holder, &held) && !fstat(descriptor, &mine) &&
        held.st_ino == mine.st_ino)
        return errno = EACCES, -1;
    return syscall(SYS_pread64, descriptor, data, bytes, offset);
}
"""


@pytest.mark.slow  # the sanitizers must be loaded first
def test_a_file_system_with_mandatory_locks(run, slices, tmp_path):
    library = tmp_path / "locks.so"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=MANDATORY_LOCKS, text=True, check=True)
    job, env = ("tlr-compress", slices, "-o", "k.tlr"), {"LD_PRELOAD": str(library)}
    assert run(*job, env=env)["stored_bytes"] > 0
    with journal_of("k.tlr").open("w") as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)
        assert "another job is writing" in run.refused(*job, env=env)

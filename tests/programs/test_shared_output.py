"""Ranks that write their own shares of one file, and the choice of its fields."""

import subprocess
from collections import defaultdict

import numpy as np
import pytest
from jobs import datasets, interrupt
from surveys import misfit, read

BLOCK = 8192

# The output's file system has blocks of 8 KB, and logs each write and sync. Rank 1 may see another
# file of that name, as on a node's own disk, or fail to sync.
FILE_SYSTEM = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
static int rank(void) { return atoi(getenv("OMPI_COMM_WORLD_RANK")); }
static int is_output(int descriptor) {
    char link[64], path[4096] = "";
    sprintf(link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".tlrseis-partial");
}
static void record(const char *call, long offset, long bytes) {
    int log = syscall(SYS_openat, AT_FDCWD, getenv("LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    dprintf(log, "%s %d %ld %ld\n", call, rank(), offset, bytes);
    close(log);
}
int open(const char *path, int flags, ...) {
    va_list more;
    va_start(more, flags);
    if (strstr(path, ".tlrseis-partial") && getenv("OTHER") && rank() == 1) path = getenv("OTHER");
    return syscall(SYS_openat, AT_FDCWD, path, flags, va_arg(more, int));
}
int fstat(int descriptor, struct stat *about) {
    int result = syscall(SYS_fstat, descriptor, about);
    if (result == 0 && is_output(descriptor)) about->st_blksize = 8192;
    return result;
}
ssize_t pwrite(int descriptor, const void *data, size_t bytes, off_t offset) {
    if (is_output(descriptor)) record("write", offset, bytes);
    return syscall(SYS_pwrite64, descriptor, data, bytes, offset);
}
int fdatasync(int descriptor) {
    if (!is_output(descriptor)) return 0;
    if (getenv("FAILS") && rank() == 1) return errno = EIO, -1;
    return record("sync", 0, 0), 0;
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("mock") / "file_system.so"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(compiler, input=FILE_SYSTEM, text=True, check=True)
    return path


@pytest.fixture
def mock(library, tmp_path):
    (tmp_path / "log").touch()
    return {"LD_PRELOAD": str(library), "LOG": str(tmp_path / "log")}


def calls(tmp_path):
    lines = map(str.split, (tmp_path / "log").read_text().splitlines())
    return [(call, *map(int, numbers)) for call, *numbers in lines]


@pytest.mark.slow  # the sanitizers must be loaded first
@pytest.mark.parametrize(("groups", "overlap"), [(3, "1"), (2, "0")])
def test_each_block_has_one_writer_who_syncs_it(run, jobs, tmp_path, mock, device, groups, overlap):
    job, out = jobs["mdc-apply"], tmp_path / "out.h5"
    command = (job.program, *job.args, "--batch", 20, "--groups", groups, *device, "-o", out)
    run(*command, ranks=3, env={**mock, "TLRS_OVERLAP": overlap})
    bound = job.bound if "cpu" in device else 1e-3  # A GPU's batches use its tensor cores.
    assert misfit(read(out), read(job.reference)) < bound
    writers, written, last = defaultdict(set), np.zeros(3), {}
    for call, rank, offset, size in calls(tmp_path):
        last[rank] = call
        written[rank] += size
        for block in range(offset // BLOCK, -(-(offset + size) // BLOCK)):
            writers[block].add(rank)
    assert {len(ranks) for ranks in writers.values()} == {1}
    assert list(last.values()) == 3 * ["sync"]
    assert written[1] > 0
    assert written[2] > 0.85 * out.stat().st_size / groups
    assert written.sum() < out.stat().st_size + 100


@pytest.mark.slow
def test_a_rank_that_sees_another_file_sends_its_share(run, jobs, tmp_path, mock):
    job, out, other = jobs["mdc-apply"], tmp_path / "out.h5", tmp_path / "other"
    other.write_text("another node's file")
    command = (job.program, *job.args, "--batch", 50, "--groups", 2, "--device", "cpu", "-o", out)
    run(*command, ranks=2, env={**mock, "OTHER": str(other)})
    job.check(out)
    assert other.read_text() == "another node's file"


@pytest.mark.slow
def test_what_a_rank_could_not_sync_is_no_progress(run, jobs, tmp_path, mock):
    job, out = jobs["mdc-apply"], tmp_path / "out.h5"
    command = (job.program, *job.args, "--batch", 50, "--groups", 2, "-o", out, "--resume")
    message = run.refused(*command, ranks=2, env={**mock, "FAILS": "1"})
    assert "out.h5: cannot be written (Input/output error)" in message


@pytest.mark.parametrize(
    ("name", "fields", "left_out"),
    [
        ("mdd-invert", "data", {"adjoint", "residual", "iteration"}),
        pytest.param(
            "marchenko-image",
            " /residual, data,data",
            {"single_scattering", "iterations_taken", "diverged"},
            marks=pytest.mark.heavy,
        ),
    ],
)
def test_fields_that_are_left_out(run, jobs, tmp_path, device, name, fields, left_out):
    job, out = jobs[name], tmp_path / "out.h5"
    run(job.program, *job.args, "--fields", fields, *device, "-o", out)
    found, whole = datasets(out), datasets(job.reference)
    assert found.keys() == whole.keys() - left_out
    assert misfit(found["data"], whole["data"]) < (job.bound if "cpu" in device else 1e-2)


def test_the_fields_are_part_of_a_job(run, jobs, tmp_path):
    job, out = jobs["mdd-invert"], tmp_path / "out.h5"
    for fields in ("dat", "data,adjoints", ","):
        message = run.refused(*job.to(out), "--fields", fields, status=2)
        assert message.endswith("choose from data,adjoint,residual")
    kernel = ("--solver", "direct", "--to", "kernel", "--fields", "data")
    assert "leave out --fields" in run.refused(*job.to(out), *kernel, status=2)
    sizes = [
        run(*job.to(out), "--dry-run", *fields)["output_bytes"]
        for fields in ((), ("--fields", "data,residual"))
    ]
    assert sizes[0] - sizes[1] == datasets(job.reference)["adjoint"].nbytes

    interrupt(job, out, "--fields", "adjoint")
    assert "--fields has changed" in run.refused(*job.to(out), "--fields", "data", "--resume")
    assert run(*job.to(out, -1), "--fields", "adjoint", "--resume")["resumed"] > 0
    assert misfit(datasets(out)["adjoint"], datasets(job.reference)["adjoint"]) < job.bound

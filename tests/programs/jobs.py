"""Jobs of about a second for each resumable program, and the means to disturb them."""

import contextlib
import signal
import subprocess
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np
import pytest
import tapes
from launch import LONG, Running, command_line
from surveys import grid, misfit, noise_survey, wave_survey, write_gathers


@dataclass
class Job:
    program: str
    args: tuple[object, ...]
    paces: tuple[tuple[object, ...], ...]  # ways to cut up the work, which may change on resuming
    change: tuple[object, ...]  # an option that gives another result
    bound: float  # on the difference between two paces; 0 where they agree in every bit
    input: Path
    folder: Path | None = None
    expands: bool = False  # The output is a kernel whose bits may depend on the ranks.

    @cached_property
    def reference(self):
        """The undisturbed result."""
        program, *args = self.to(self.folder / "reference.h5")
        subprocess.run(command_line(program, [*args, "--quiet"]), check=True)
        return self.folder / "reference.h5"

    def to(self, output, pace=0):
        return (self.program, *self.args, *self.paces[pace], "-o", output, "--threads", 1)

    def contents(self, path):
        if not self.expands:
            return datasets(path)
        words = [path, "--expand", self.folder / "expanded.h5", "--quiet"]
        subprocess.run(command_line("tlr-info", words), check=True, capture_output=True)
        return datasets(self.folder / "expanded.h5")

    def check(self, output):
        wanted, found = self.contents(self.reference), self.contents(output)
        assert found.keys() == wanted.keys()
        for name, values in wanted.items():
            if not np.array_equal(found[name], values):
                assert misfit(found[name], values) < self.bound, name


def datasets(path):
    found = {}

    def take(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = item[()]

    with h5py.File(path) as file:
        file.visititems(take)
    return found


BATCHES = (("--batch", 2), ("--batch", 1), ("--batch", 3))


def compressed(run, survey, path, *options):
    run("tlr-compress", survey.write(path.with_suffix(".h5")), "-o", path, *options)
    return path


def import_job(run, folder):
    source, receiver = np.divmod(np.arange(150 * 100), 100)
    traces = np.random.default_rng(0).normal(size=(len(source), 250))
    traces[::1000] = 0
    shots = folder / "shots.su"
    shots.write_bytes(tapes.su(traces, sx=10 * source, gx=10 * receiver))
    args = (shots, "--nfft", 2003, "--fmax", 20)
    return Job("seis-import", args, BATCHES, ("--gain", 2), 0, shots)


def stations_job(run, folder):
    job = import_job(run, folder)
    depths = "--deghost", "--source-depth", 6, "--cable-depth", 9
    args = (*job.args, "--stations", 10, "--reciprocity", "--infill", 1500, *depths)
    return replace(job, args=args, change=("--moveout", 2000))


def compress_job(run, folder):
    slices = wave_survey((19, 17), (17, 16), bins=range(1, 31)).write(folder / "slices.h5")
    return Job("tlr-compress", (slices, "--tile", 64), ((),), ("--tol", 0.02), 0, slices)


def apply_job(run, folder):
    survey = noise_survey(sources=(12, 12), receivers=(8, 8), nfft=128)
    data = np.random.default_rng(0).normal(size=(400, 64, 64)).astype("f4")
    given = write_gathers(folder / "x.h5", data, np.ones((400, 3)), survey.receivers, survey.dt)
    args = ("--kernel", compressed(run, survey, folder / "k.tlr"), "--input", given)
    return Job("mdc-apply", args, BATCHES, ("--conjugate",), 1e-5, given)


def mdd_job(run, folder):
    down, up = (noise_survey(seed, (12, 12), (10, 9), nfft=32) for seed in (0, 1))
    data = up.write(folder / "up.h5")
    args = ("--down", compressed(run, down, folder / "k.tlr"), "--up", data, "--damp", 0.01)
    return Job("mdd-invert", (*args, "--stop", 0), BATCHES, ("--iterations", 9), 1e-4, data)


def direct_job(run, folder):
    job = mdd_job(run, folder)
    return replace(job, args=(*job.args, "--solver", "direct"))


def direct_slices_job(run, folder):
    survey = noise_survey(0, (10, 10), (9, 9), nfft=256)
    kernel = compressed(run, survey, folder / "k.tlr")
    args = ("--down", kernel, "--up", kernel, "--solver", "direct", "--to", "slices", "--damp", 0.1)
    return Job("mdd-invert", args, BATCHES, ("--virtual-sources", 3), 1e-4, kernel)


def direct_kernel_job(run, folder):
    job = direct_slices_job(run, folder)
    args = (*job.args[:6], "--to", "kernel", "--damp", "auto", "--tol", 1e-5)
    return replace(job, args=args, paces=((),), expands=True)


def reflection(run, folder):
    survey = noise_survey(sources=(8, 8), receivers=(8, 8), nfft=64)
    kernel = compressed(run, replace(survey, receivers=survey.sources), folder / "r.tlr")
    arrivals = ("--velocity", 2000, "--wavelet", "ricker:40")
    return ("--reflection", kernel, *arrivals, "--scale", 0.1, "--iterations", 4, "--stop", 0)


def invert_job(run, folder):
    np.savetxt(folder / "points.txt", grid(12, 12, 6.0, depth=120.0))
    args = (*reflection(run, folder), "--points", folder / "points.txt")
    return Job("marchenko-invert", args, BATCHES, ("--solver", "lsqr"), 1e-4, args[1])


def image_job(run, folder):
    args = (*reflection(run, folder), "--grid", "0:70:10,0:60:20,80:140:10")
    return Job("marchenko-image", args, BATCHES, ("--solver", "lsqr"), 1e-4, args[1])


def demultiple_job(run, folder):
    kernel = reflection(run, folder)[1]
    data = np.random.default_rng(0).normal(size=(96, 64, 32)).astype("f4")
    given = write_gathers(folder / "x.h5", data, np.ones((96, 3)), grid(8, 8), 0.004)
    args = (
        "--reflection",
        kernel,
        "--input",
        given,
        "--scale",
        0.1,
        "--iterations",
        2,
        "--stop",
        0,
    )
    return Job("marchenko-demultiple", args, BATCHES, ("--tmax", 0.1), 1e-4, given)


def srme_job(run, folder):
    survey = noise_survey(sources=(12, 12), receivers=(12, 12), nfft=64)
    kernel = compressed(run, replace(survey, receivers=survey.sources), folder / "p.tlr")
    args = ("--kernel", kernel, "--signature", "spike")
    return Job("seis-srme", args, BATCHES, ("--iterations", 3), 1e-4, kernel)


MAKERS = {
    "seis-import": import_job,
    "tlr-compress": compress_job,
    "mdc-apply": apply_job,
    "mdd-invert": mdd_job,
    "direct": direct_job,
    "direct-slices": direct_slices_job,
    "direct-kernel": direct_kernel_job,
    "marchenko-invert": invert_job,
    "marchenko-image": image_job,
    "marchenko-demultiple": demultiple_job,
    "seis-srme": srme_job,
}
if LONG:
    MAKERS["stations"] = stations_job
# These three have all the ways of saving progress; the other solvers share that of mdc-apply.
QUICK = ("seis-import", "tlr-compress", "mdc-apply")
EVERY_JOB = [
    name if name in QUICK else pytest.param(name, marks=pytest.mark.heavy) for name in MAKERS
]


class Jobs(dict[str, Job]):
    """Makes each job when first asked."""

    def __init__(self, run, folders):
        self.run, self.folders = run, folders

    def __missing__(self, name):
        folder = self.folders.mktemp(name)
        self[name] = replace(MAKERS[name](self.run, folder), folder=folder)
        return self[name]


def journal_of(output):
    return Path(f"{output}.tlrseis-progress")


def partial_of(output):
    return Path(f"{output}.tlrseis-partial")


def saved_bytes(output):
    """How much of the journal is sealed; it grows with the progress."""
    with contextlib.suppress(FileNotFoundError), journal_of(output).open("rb") as journal:
        return int.from_bytes(journal.read(32)[24:], "little")
    return 0


def interrupt(job, output, *more, how=signal.SIGTERM, ranks=1):
    """Signals a job once it has saved something; gives its status and log."""
    before = saved_bytes(output)
    with Running(*job.to(output), *more, ranks=ranks) as running:
        assert running.until(lambda: saved_bytes(output) > before)
        running.process.send_signal(how)
        return running.end(timeout=10)

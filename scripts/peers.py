#!/usr/bin/env python3
"""What benchmark.sh needs Python for: peak memory, plain writes, SVDs, PyLops and models."""

import gc
import importlib
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

SHOWN: tuple[str, ...] = (
    "ranks",
    "groups",
    "batch",
    "stored_bytes",
    "error",
    "iterations",
    "eikonal_solves",
)
SHOWN += ("load_seconds", "solve_seconds", "seconds")
# Its saveRt only costs time: a copy of the kernel for 22 adjoint products.
PYLOPS_SETTINGS = (("scipy", True), ("numpy", True), ("numpy", False))
WRITE_BYTES = 8 << 20
TILE_STEP = 13  # every so many tiles are timed; an SVD's time hardly depends on the values


def measure(*command: str) -> None:
    done, wall = timed(subprocess.run, command, check=True, stdout=subprocess.PIPE)
    summary = json.loads(done.stdout)
    words = [word for word in command[:-2] if not re.search(r"/[1-9]\d*\.tlr$", word)]
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024e-6
    figures = ", ".join(f"{key} {summary[key]:.4g}" for key in SHOWN if key in summary)
    print(f"$ {' '.join(words)}\n  wall {wall:.4g} s, {figures}, peak {peak:.0f} MB")


def write_share(descriptor: int, offsets: range) -> None:
    piece = bytes([1]) * WRITE_BYTES
    for offset in offsets:
        if os.pwrite(descriptor, piece, offset) < WRITE_BYTES:
            sys.exit("the disk is full; use a larger one")
    os.fdatasync(descriptor)


def writes(size: str) -> None:
    """Every core writes its share of that many bytes, in the working folder."""
    cores, offsets = len(os.sched_getaffinity(0)), range(0, int(size), WRITE_BYTES)
    for count in (1, cores):
        with ExitStack() as stack, ThreadPoolExecutor(cores) as threads:
            files = [stack.enter_context(tempfile.TemporaryFile(dir=".")) for _ in range(count)]
            descriptors = [files[core % count].fileno() for core in range(cores)]
            start = time.perf_counter()
            list(threads.map(write_share, descriptors, [offsets[i::cores] for i in range(cores)]))
            seconds = time.perf_counter() - start
        print(f"plain writes by {cores} threads to {count} file(s): {seconds:.2f} s")


def time_svds(tiles: list[NDArray[np.complex64]]) -> float:
    from scipy.linalg import svd  # NumPy's would compute in double precision

    start = time.perf_counter()
    for tile in tiles:
        svd(tile, full_matrices=False, check_finite=False, lapack_driver="gesdd")
    return time.perf_counter() - start


def svd(slices: str, kernel: str) -> None:
    with h5py.File(kernel) as file:
        rows, columns = (
            np.split(file[f"{side}_order"][()], file[f"{side}_tile_start"][1:-1])
            for side in ("source", "receiver")
        )
    with h5py.File(slices) as file:
        count = len(file["slices"])
        middle = file["slices"][count // 2]
    tiles = [middle[np.ix_(*pair)] for pair in list(product(rows, columns))[::TILE_STEP]]
    cores = len(os.sched_getaffinity(0))
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(cores) as workers:
        seconds = max(workers.map(time_svds, [tiles] * cores))
    whole = seconds / len(tiles) * len(rows) * len(columns) * count / cores
    print(f"full SVDs of every tile on {cores} cores: {whole:.1f} s, scaled up from a sample")


def pylops_seconds(
    reflection: Any, direct: Any, traveltime: Any, settings: dict[str, Any], matmul: bool
) -> float:
    from pylops.waveeqprocessing import Marchenko

    start = time.perf_counter()
    solver = Marchenko(
        reflection, prescaled=True, saveRt=False, dtype="float32", nsmooth=3, **settings
    )
    common = {"greens": True, "iter_lim": 10, "usematmul": matmul}
    if len(direct) == 1:
        solver.apply_onepoint(traveltime[0], G0=direct[0], **common)
    else:
        solver.apply_multiplepoints(traveltime.T, G0=direct.transpose(1, 0, 2), **common)
    return time.perf_counter() - start


def marchenko(slices: str, kernel: str, points: str, peak: str, scale: str) -> None:
    """Our time is the whole program's; that of PyLops starts with its inputs in memory."""
    command = ["marchenko-invert", "--reflection", kernel, "--points", points, "--scale", scale]
    command += ["--velocity", "2400", "--wavelet", f"ricker:{peak}", "--device", "cpu", "--quiet"]
    ours = []
    for _ in range(5):
        Path("green.h5").unlink(missing_ok=True)
        start = time.perf_counter()
        subprocess.run([*command, "-o", "green.h5"], check=True)
        ours.append(time.perf_counter() - start)
    subprocess.run(
        [*command, "-o", "direct.h5", "--window-offset", "99"],
        check=True,
        stderr=subprocess.DEVNULL,
    )
    with h5py.File("direct.h5") as file, h5py.File("green.h5") as green:
        direct, traveltime = file["green_plus"][()], file["traveltime"][()]
        offset = green.attrs["window_offset"]
    with h5py.File(slices) as file, h5py.File(kernel) as compressed:
        dt, nt, weight = file.attrs["dt"], int(file.attrs["nt"]), compressed["receiver_weight"][0]
        delay = np.exp(-2j * np.pi * file["frequency"][()] * (nt - 1) * dt)
        reflection = file["slices"][()]
        reflection *= (float(scale) * dt * weight * delay).astype(np.complex64)[:, None, None]
    median, size = float(np.median(ours)), reflection.nbytes / 1e9
    print(f"{len(direct)} point(s) of {slices} ({size:.3g} GB): ours {median:.3f} s")
    for engine, matmul in PYLOPS_SETTINGS:
        settings = {"dt": dt, "nt": nt, "toff": offset, "fftengine": engine}
        settings["kwargs_fft"] = {"workers": -1} if engine == "scipy" else {}
        theirs = pylops_seconds(reflection.transpose(1, 2, 0), direct, traveltime, settings, matmul)
        print(
            f"  PyLops, {engine} FFT, {matmul=}: {theirs:.2f} s, {theirs / median:.1f} times ours"
        )


def timed(work: Any, *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def mdd(down: str, up: str, virtual_sources: str = "1", iterations: str = "10") -> None:
    """One PyLops script, with its own MDC and with ours. Neither is given coordinates."""
    import pylops
    import tlrseis

    nv = int(virtual_sources)
    with h5py.File(down) as file, h5py.File(up) as data:
        dt, nt, dr = file.attrs["dt"], int(file.attrs["nfft"]), file["receiver_weight"][0]
        bins = np.rint(file["frequency"][()] * nt * dt).astype(int)
        G = np.zeros((bins[-1] + 1, *file["slices"].shape[1:]), np.complex64)
        for index, position in enumerate(bins):
            G[position] = file["slices"][index] / np.float32(np.sqrt(nt))
        spectrum = np.zeros((nt // 2 + 1, G.shape[1], nv), complex)
        first = G.shape[2] // 2 - 8
        spectrum[bins] = data["slices"][:, :, first : first + nv]
    G *= np.float32(dt * dr * np.sqrt(nt))
    d = np.fft.irfft(spectrum, nt, axis=0).astype(np.float32).ravel()

    def solve(operator: Any) -> tuple[Any, float]:
        return timed(
            pylops.optimization.basic.lsqr, operator, d, niter=int(iterations), calc_var=False
        )

    common = {"nt": nt, "nv": nv, "twosided": nt % 2 == 1, "prescaled": True}
    ours, compressing = timed(tlrseis.pylops.MDC, G, device="cpu", progress=False, **common)
    print(f"{nv} virtual source(s) of {down}, {G.shape}, {iterations} iterations of PyLops's LSQR")
    print(f"  compressing takes {compressing:.1f} s, for {ours.kernel}")
    solve(ours)
    tuned = {"fftengine": "scipy", "workers": -1}
    for label, settings in (("tuned", tuned), ("as typed", {"prescaled": False})):
        if settings is not tuned:  # PyLops then makes two copies in double precision.
            np.save("G.npy", G / np.float32(np.sqrt(nt)))
            G = np.load("G.npy", mmap_mode="r")
            Path("G.npy").unlink()
        operator, making = timed(pylops.waveeqprocessing.MDC, G, **common | settings)
        (found, *_), before = solve(ours)
        (wanted, *_), theirs = solve(operator)
        seconds = (before + solve(ours)[1]) / 2
        del operator
        gc.collect()
        print(
            f"  PyLops, {label}: {theirs:.2f} s, {theirs / seconds:.1f} times our "
            f"{seconds:.2f} s; {(theirs + making) / (seconds + compressing):.1f} times with both "
            f"set-ups; they differ by {np.linalg.norm(found - wanted) / np.linalg.norm(wanted):.1e}"
        )


def call(device: str, *kernel: str) -> None:
    """A call from Python on the device's own arrays, beside the same MDC within the library."""
    import tlrseis

    arrays = importlib.import_module("cupy" if device == "cuda" else "numpy")
    inside = {}
    for count in (1, 16):
        command = ["tlr-bench", *kernel, "--device", device, "--rhs", str(count), "--in-time"]
        command += ["--exact-products", "--json", "--quiet"]
        inside[count] = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    with tlrseis.open(kernel, device=device) as opened:
        for count, figures in inside.items():
            shape = (count, opened.shape[2], opened.nfft)
            x = arrays.asarray(np.random.default_rng(0).random(shape, np.float32))
            ours = float(np.median([timed(opened.apply, x)[1] for _ in range(204)][3:])) / count
            mdc, bare = figures["in_time_seconds_per_rhs"], figures["seconds_per_rhs"]
            print(
                f"{count:2} gather(s), each: apply {1e3 * ours:.4f} ms; the MDC within the library "
                f"{1e3 * mdc:.4f} ms ({ours / mdc - 1:+.1%}); its product without transforms "
                f"{1e3 * bare:.4f} ms"
            )


def compare(result: str, check: str) -> None:
    """The second file holds the start of the first."""
    with h5py.File(result) as whole, h5py.File(check) as part:
        wanted = part["data"][()].astype(float)
        found = whole["data"][tuple(map(slice, wanted.shape))]
    print(f"they differ by {np.linalg.norm(found - wanted) / np.linalg.norm(wanted):.2e}")


def compare_images(result: str, check: str) -> None:
    """The second image has some of the first one's points."""
    with h5py.File(result) as whole, h5py.File(check) as part:
        wanted = part["data"][()].astype(float)
        places = [np.abs(whole[axis][()][:, None] - part[axis][()]).argmin(0) for axis in "xyz"]
        found = whole["data"][()][np.ix_(*places)]
        iterations = whole["iterations_taken"][()].mean()
    difference = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
    print(
        f"{wanted.size} points differ by {difference:.2e}; {iterations:.2f} iterations on average"
    )


def lens(kind: str, output: str) -> None:
    """A model of 181 x 121 x 111 nodes under `carpet`: compacting sediments that dip a little, and
    a tilted lens off the centre, within the image. The smooth lens is 10 % slow, like gas, so it
    focuses the waves. The sharp one is 20 % fast, like a carbonate bank, and has head waves."""
    axes = {
        "x": np.linspace(-1080, 1080, 181),
        "y": np.linspace(-1080, 1080, 121),
        "z": np.linspace(0, 1100, 111),
    }
    x, y, z = np.meshgrid(*axes.values(), indexing="ij")
    plan = (x - 120 + 1j * (y + 80)) * np.exp(-0.5j)
    depth = z - 450 - 0.1 * plan.real
    squared = (plan.real / 400) ** 2 + (plan.imag / 280) ** 2 + (depth / 120) ** 2
    contrast = {"smooth": -0.1 * np.exp(-squared), "sharp": 0.2 * (squared < 1)}[kind]
    velocity = (1950 + 0.8 * z + 0.05 * x + 0.03 * y) * (1 + contrast)
    with h5py.File(output, "w") as file:
        file.update(axes, data=velocity.astype(np.float32))


if __name__ == "__main__":
    actions: dict[str, Any] = {
        "measure": measure,
        "writes": writes,
        "svd": svd,
        "marchenko": marchenko,
        "mdd": mdd,
        "call": call,
        "compare": compare,
        "compare-images": compare_images,
        "lens": lens,
    }
    actions[sys.argv[1]](*sys.argv[2:])

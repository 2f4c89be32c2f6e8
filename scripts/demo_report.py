"""Prints how the demo went and draws it. Usage: demo_report.py FOLDER"""

import json
import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

Array = NDArray[np.float64]


def summary(folder: Path, step: str) -> Any:
    return json.loads((folder / f"{step}.json").read_text())


def recorded_gather(path: Path, receiver: int) -> tuple[Array, Array]:
    """One receiver's traces as [source, time], and the sources' coordinates."""
    with h5py.File(path) as file:
        nfft, nt = int(file.attrs["nfft"]), int(file.attrs["nt"])
        bins = np.rint(file["frequency"][()] * nfft * file.attrs["dt"]).astype(int)
        sources = file["source_xyz"][()]
        spectra = np.zeros((len(sources), nfft // 2 + 1), complex)
        spectra[:, bins] = file["slices"][:, :, receiver].T
    return np.fft.irfft(spectra, nfft)[:, :nt], sources


def with_wavelet(traces: Array, peak: float, dt: float) -> Array:
    """Filtered by a zero-phase Ricker wavelet's spectrum, up to a constant."""
    nt = traces.shape[1]
    ratio = np.fft.rfftfreq(2 * nt, dt) / peak
    return np.fft.irfft(np.fft.rfft(traces, 2 * nt) * ratio**2 * np.exp(-(ratio**2)))[:, :nt]


def correlation(a: Array, b: Array) -> float:
    return float(np.sum(a * b) / np.sqrt(np.sum(a * a) * np.sum(b * b)))


def draw(axes: Axes, title: str, traces: Array, xyz: Array, time: Array, clip: float) -> None:
    """The line of stations along x through the survey's centre."""
    line = xyz[:, 1] == xyz[len(xyz) // 2, 1]
    extent = (xyz[line, 0].min(), xyz[line, 0].max(), time[-1], time[0])
    axes.imshow(
        traces[line].T,
        cmap="RdBu_r",
        vmin=-clip,
        vmax=clip,
        extent=extent,
        aspect="auto",
        interpolation="lanczos",
        interpolation_stage="data",
    )
    axes.set_title(title, fontsize=11)


def print_costs(folder: Path) -> None:
    model, kernel, solve = (summary(folder, step) for step in ("synth", "compress", "invert"))
    dense, stored = kernel["dense_bytes"], kernel["stored_bytes"]
    print(
        f"Survey       {model['sources']} sources, {model['receivers']} receivers, "
        f"{model['frequencies']} frequencies\n"
        f"Compression  {dense / 1e6:.1f} MB to {stored / 1e6:.1f} MB, {dense / stored:.1f} times, "
        f"at an error of {kernel['error']:.2g}\n"
        f"Time         {model['seconds']:.1f} s modelling, {kernel['seconds']:.1f} s compressing, "
        f"{solve['seconds']:.1f} s for {solve['iterations']} iterations on {solve['device']}"
    )


def report(folder: Path) -> None:
    with h5py.File(folder / "reflectivity_truth.h5") as file:
        time, receivers = file["time"][()], file["trace_xyz"][()]
        peak, dt = float(file.attrs["peak_frequency"]), float(time[1] - time[0])
        truth = with_wavelet(file["data"][0], peak, dt)
        up, sources = recorded_gather(folder / "up.h5", int(file.attrs["central_receiver"]))
    with h5py.File(folder / "reflectivity.h5") as file:
        result, adjoint = (with_wavelet(file[name][0], peak, dt) for name in ("data", "adjoint"))

    offsets = np.abs(receivers[:, :2])
    central = (offsets <= offsets.max(axis=0) / 2).all(axis=1)
    match, adjoint_match = (correlation(x[central], truth[central]) for x in (result, adjoint))

    figure = Figure(figsize=(12, 5), layout="constrained")
    panels = (
        ("Input: up-going wavefield", up, sources, up),
        (f"Adjoint (correlation {adjoint_match:.3f})", adjoint, receivers, adjoint),
        (f"MDD result (correlation {match:.3f})", result, receivers, truth),
        ("Truth", truth, receivers, truth),
    )
    for index, (title, traces, xyz, scale) in enumerate(panels):
        axes = figure.add_subplot(1, len(panels), index + 1)
        draw(axes, title, traces, xyz, time, 0.3 * np.abs(scale).max())
        axes.set_xlabel("receiver x (m)" if index else "source x (m)")
        axes.set_ylabel("" if index else "time (s)")
    figure.savefig(folder / "mdd.png", dpi=100)

    print_costs(folder)
    print(
        f"Match        correlation {match:.3f} with the truth under the central receivers "
        f"(adjoint: {adjoint_match:.3f})\n"
        f"Picture      {folder / 'mdd.png'}"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    report(Path(sys.argv[1]))

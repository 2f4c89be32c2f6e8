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
Extent = tuple[float, float, float, float]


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


def show(axes: Axes, title: str, traces: Array, extent: Extent, clip: float) -> None:
    axes.imshow(
        traces.T,
        cmap="RdBu_r",
        vmin=-clip,
        vmax=clip,
        extent=extent,
        aspect="auto",
        interpolation="lanczos",
        interpolation_stage="data",
    )
    axes.set_title(title, fontsize=11)


def draw(axes: Axes, title: str, traces: Array, xyz: Array, time: Array, clip: float) -> None:
    """The line of stations along x through the survey's centre."""
    line = xyz[:, 1] == xyz[len(xyz) // 2, 1]
    extent = (xyz[line, 0].min(), xyz[line, 0].max(), time[-1], time[0])
    show(axes, title, traces[line], extent, clip)


def draw_image(axes: Axes, title: str, image: Array, x: Array, z: Array, clip: float) -> None:
    dx, dz = (x[1] - x[0]) / 2, (z[1] - z[0]) / 2
    show(axes, title, image, (x[0] - dx, x[-1] + dx, z[-1] + dz, z[0] - dz), clip)
    axes.set_xlabel("x (m)")


def print_costs(folder: Path) -> None:
    model, kernel, solve = (summary(folder, step) for step in ("synth", "compress", "invert"))
    dense, stored = kernel["dense_bytes"], kernel["stored_bytes"]
    print(
        f"MDD          {model['sources']} sources, {model['receivers']} receivers, "
        f"{model['frequencies']} frequencies\n"
        f"Compression  {dense / 1e6:.1f} MB to {stored / 1e6:.1f} MB, {dense / stored:.1f} times, "
        f"at an error of {kernel['error']:.2g}\n"
        f"Time         {model['seconds']:.1f} s modelling, {kernel['seconds']:.1f} s compressing, "
        f"{solve['seconds']:.1f} s for {solve['iterations']} iterations on {solve['device']}"
    )


def report_mdd(folder: Path) -> None:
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


def syncline_interfaces(x: Array) -> Array:
    """[interface, x]: the depths in data/syncline."""
    return np.array(
        [
            240 + 0.02 * x,
            430 + 130 * np.exp(-(((x - 100) / 550) ** 2)),
            750 - 0.03 * x,
            1170 - 60 * np.exp(-(((x + 200) / 600) ** 2)),
        ]
    )


def report_marchenko(folder: Path) -> None:
    with h5py.File(folder / "image.h5") as file:
        x, z = file["x"][()], file["z"][()]
        single, image = file["single_scattering"][:, 0], file["data"][:, 0]
    interfaces = syncline_interfaces(x)
    empty = (z > 800) & (np.abs(z - interfaces[:, :, None]).min(axis=0) > 100)
    gain = np.abs(single[empty]).max() / np.abs(image[empty]).max()

    figure = Figure(figsize=(9, 5.5), layout="constrained")
    for index, (title, values) in enumerate((("Single scattering", single), ("Marchenko", image))):
        axes = figure.add_subplot(1, 2, index + 1)
        draw_image(axes, title, values, x, z, 0.4 * np.abs(image).max())
        axes.plot(x, interfaces.T, "k:", linewidth=1)
        axes.set_ylabel("" if index else "depth (m); dotted: the true interfaces")
    figure.savefig(folder / "marchenko.png", dpi=100)

    solve = summary(folder, "image")
    print(
        f"\nMarchenko    {image.size} image points in {solve['seconds']:.1f} s "
        f"on {solve['device']}, with at most {solve['iterations']} iterations\n"
        f"False events the worst below 800 m is {gain:.1f} times weaker than in single scattering\n"
        f"Picture      {folder / 'marchenko.png'}"
    )


def seabed_interfaces(x: Array) -> Array:
    """[interface, x]: the depths in data/seabed."""
    return np.array([330 + 0.03 * x, 480 + 70 * np.exp(-(((x - 100) / 350) ** 2)), 760 - 0.08 * x])


def report_nodes(folder: Path) -> None:
    work = folder / "nodes"
    with h5py.File(work / "shot.h5") as file:
        time, nodes = file["time"][()], file["trace_xyz"][()]
        response = with_wavelet(file["data"][0], 14, float(time[1] - time[0]))
    with h5py.File(work / "image.h5") as file:
        x, z, image = file["x"][()], file["z"][()], file["data"][:, 0]
    pressure, sources = recorded_gather(work / "p.h5", len(nodes) // 2)
    up, _ = recorded_gather(work / "up.h5", len(nodes) // 2)

    figure = Figure(figsize=(12, 5), layout="constrained")
    panels = (
        ("Pressure at the middle node", pressure, sources, up),
        ("Its up-going part", up, sources, up),
        ("Reflection response", response, nodes, response),
    )
    for index, (title, traces, xyz, scale) in enumerate(panels):
        axes = figure.add_subplot(1, 4, index + 1)
        draw(axes, title, traces, xyz, time, 0.35 * np.abs(scale).max())
        axes.set_xlabel("node x (m)" if xyz is nodes else "source x (m)")
        axes.set_ylabel("" if index else "time (s)")
    axes = figure.add_subplot(1, 4, 4)
    draw_image(axes, "Image", image, x, z, 0.7 * np.abs(image).max())
    axes.plot(x, seabed_interfaces(x).T, "k:", linewidth=1)
    axes.set_ylabel("depth (m); dotted: the true interfaces")
    figure.savefig(folder / "ocean-bottom.png", dpi=80)

    sensors, solve = summary(work, "separate"), summary(work, "invert")
    print(
        f"\nNodes        vz calibrated on the {sensors['calibration']}, with a gain of "
        f"{sensors['vz_gain']:.2f}; held-out shots chose a damping of {solve['damp']:.2g}\n"
        f"Picture      {folder / 'ocean-bottom.png'}"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    report_mdd(Path(sys.argv[1]))
    report_marchenko(Path(sys.argv[1]))
    report_nodes(Path(sys.argv[1]))

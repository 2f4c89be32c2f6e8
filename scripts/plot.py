#!/usr/bin/env python3
"""Draws a tlrseis file: gathers with their window and residuals, an image, slices, or a kernel."""

from __future__ import annotations

import argparse
import math
import sys
from pathlib import Path
from typing import Any

try:
    import h5py
    import matplotlib.pyplot as plt
    import numpy as np
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import NDArray

    Array = NDArray[Any]
    MISSING = None
except ImportError as failure:  # --help needs none of them
    MISSING = failure.name

PROGRAM = Path(sys.argv[0]).name
MOST_CURVES = 50


class Refusal(Exception):
    """The file or an option cannot be used; the text says why."""


def nearest(values: Array, wanted: float | None) -> int:
    """The middle entry if nothing is wanted."""
    return len(values) // 2 if wanted is None else int(np.abs(values - wanted).argmin())


def panels(figure: Figure, count: int) -> list[Axes]:
    figure.set_size_inches(5.5 * count, 5.5)
    return [figure.add_subplot(1, count, place + 1) for place in range(count)]


def field_of(file: h5py.File, name: str) -> h5py.Dataset:
    field = file.get(name)
    if not isinstance(field, h5py.Dataset) or field.ndim != 3:
        raise Refusal(f"has no field {name} with three axes; pick one as FILE:/name")
    return field


def clip_of(values: Array, percentile: float) -> float:
    """A percentile of the sizes that are not 0."""
    sizes = np.abs(values[values != 0])
    return float(np.percentile(sizes, percentile)) if sizes.size else 1.0


def draw_section(axes: Axes, across: Array, down: Array, values: Array, clip: float) -> None:
    """values[across, down] in grey, black positive."""
    least = values.min() if 0 < values.min() < clip else -clip
    if 1 in values.shape:  # a lone trace or sample has no width, so draw it twice
        across, down = (
            axis + np.array([-0.25, 0.25]) if len(axis) == 1 else axis for axis in (across, down)
        )
        values = np.broadcast_to(values, (len(across), len(down)))
    mesh = axes.pcolormesh(across, down, values.T, cmap="gray_r", vmin=least, vmax=clip)
    axes.invert_yaxis()
    axes.figure.colorbar(mesh, ax=axes)


def trace_axis(xyz: Array) -> tuple[Array, str]:
    for coordinate, name in zip(xyz.T, "xyz", strict=True):
        steps = np.diff(coordinate)
        if steps.size and (np.all(steps > 0) or np.all(steps < 0)):
            return coordinate, f"{name} (m)"
    return np.arange(len(xyz)), "trace"


def draw_window(axes: Axes, file: h5py.File, gather: int, across: Array, both_sides: bool) -> None:
    traveltime = file["traveltime"][gather]
    axes.plot(across, traveltime, color="tab:blue", linewidth=1, label="direct arrival")
    if "window_offset" in file.attrs:
        opposite = file.get("opposite_traveltime", file["traveltime"])[gather]
        centre = (traveltime - opposite) / 2
        edge = np.maximum(traveltime - centre - file.attrs["window_offset"], 0)
        axes.plot(across, centre + edge, "--", color="tab:red", linewidth=1, label="window")
        if both_sides:
            axes.plot(across, centre - edge, "--", color="tab:red", linewidth=1)
    axes.legend(loc="lower right")


def draw_residuals(axes: Axes, residual: Array, gather: int) -> None:
    others = residual[:: max(1, len(residual) // MOST_CURVES)]
    steps = 1 + np.arange(residual.shape[1])
    axes.plot(steps, others.T, color="0.8", linewidth=0.8)
    axes.plot(steps, residual[gather], ".-", color="tab:blue", label=f"gather {gather}")
    axes.set(xlabel="iteration", ylabel="relative residual", title="Convergence")
    if residual.max() > 0:
        axes.set_yscale("log")
    axes.legend()


def draw_scan(axes: Axes, file: h5py.File) -> None:
    scale = file.attrs["scale"]
    axes.plot(file["scanned_scale"][:], file["scale_scan"][:], ".-", color="tab:blue")
    axes.axvline(scale, linestyle="--", color="tab:red", label=f"scale {scale:.4g}")
    axes.set(xscale="log", xlabel="scale", ylabel="relative norm", title="Scale scan")
    axes.legend()


def gather_source(file: h5py.File, gather: int) -> str:
    xyz = file["gather_xyz"][gather]
    if "angle" in file and "azimuth" in file:
        angle, azimuth = file["angle"][gather], file["azimuth"][gather]
        return f"from z = {xyz[2]:.8g} m\nat {angle:.4g}°, azimuth {azimuth:.4g}°"
    return f"at ({', '.join(f'{value:.8g}' for value in xyz)})"


def corners(text: str) -> list[float]:
    values = [float(word) for word in text.split(",")]
    if len(values) != 4 or values != sorted(values) or not 0 <= values[0] < values[3] < math.inf:
        raise argparse.ArgumentTypeError("give four rising frequencies, such as 2,5,30,40")
    return values


def ricker(text: str) -> float:
    kind, _, peak = text.lower().partition(":")
    if kind != "ricker" or not 0 < float(peak) < math.inf:
        raise argparse.ArgumentTypeError("give ricker:HZ; seis-export takes a wavelet's file")
    return float(peak)


def shaped(traces: Array, time: Array, band: list[float] | None, peak: float | None) -> Array:
    """With a zero-phase band-pass and a Ricker wavelet, as seis-export gives them."""
    if band is None and peak is None:
        return traces
    if len(time) < 2:
        raise Refusal("has one sample a trace; drop --band and --wavelet")
    frequency = np.fft.rfftfreq(2 * len(time), time[1] - time[0])
    gain = np.ones_like(frequency)
    if band is not None:
        gain *= np.sin(np.pi / 2 * np.interp(frequency, band, [0, 1, 1, 0], 0, 0)) ** 2
    if peak is not None:
        ratio = frequency / peak
        gain *= 2 / (np.sqrt(np.pi) * peak) * ratio**2 * np.exp(-(ratio**2))
    return np.fft.irfft(gain * np.fft.rfft(traces, 2 * len(time)))[:, : len(time)]


def split_name(text: str) -> tuple[str, str]:
    """The path and the field of FILE or FILE:/name."""
    if Path(text).exists() or ":/" not in text:
        return text, ""
    path, _, name = text.rpartition(":/")
    return path, name


def input_gather(text: str, result: h5py.File, gather: int, time: Array) -> Array:
    """The gather that gave a result's, in that one's order of traces and on its times."""
    path, name = split_name(text)
    wanted = result["trace_xyz"][:]
    with h5py.File(path, "r", locking=False) as file:
        field, xyz, times = field_of(file, name or "data"), file["trace_xyz"][:], file["time"][:]
        order = np.array([np.linalg.norm(xyz - place, axis=1).argmin() for place in wanted])
        steps = np.linalg.norm(np.diff(wanted, axis=0), axis=1)
        reach = 0.1 * (np.median(steps) if steps.size else 1)
        away = np.linalg.norm(file["gather_xyz"][:] - result["gather_xyz"][gather], axis=1)
        same = gather if gather < len(away) and away[gather] <= reach else int(away.argmin())
        if away[same] > reach or np.linalg.norm(xyz[order] - wanted, axis=1).max() > reach:
            raise Refusal(f"{path} has no gather with the stations of {gather}; check --input")
        samples = np.abs(times - time[:, None]).argmin(axis=1)
        if np.abs(times[samples] - time).max() > 0.01 * np.ptp(time) / len(time):
            raise Refusal(f"{path} lacks some of its times; check --input")
        return np.asarray(field[same][order][:, samples])


def draw_gathers(figure: Figure, file: h5py.File, name: str, args: argparse.Namespace) -> None:
    field = field_of(file, name)
    gather = len(field) // 2 if args.gather is None else args.gather
    if not 0 <= gather < len(field):
        raise Refusal(f"has no gather {gather}; give --gather from 0 to {len(field) - 1}")
    two_sided = field.shape[2] != len(file["time"])
    time = file["time_two_sided" if two_sided else "time"][:]
    across, label = trace_axis(file["trace_xyz"][:])
    has_history = "residual" in file and file["residual"].size > 0
    sections = {f"{field.name}, gather {gather} {gather_source(file, gather)}": field[gather]}
    if args.input:
        given = input_gather(args.input, file, gather, time)
        sections |= {"Input": given, "Difference": given - field[gather]}
    elif name == "/data" and "multiples" in file:
        multiples = file["multiples"][gather]
        sections |= {"Input": field[gather] + multiples, "Difference": multiples}
    sections = {title: shaped(s, time, args.band, args.wavelet) for title, s in sections.items()}
    clip = clip_of(sections.get("Input", next(iter(sections.values()))), args.clip)
    axes = panels(figure, len(sections) + has_history + ("scale_scan" in file))
    for panel, (title, traces) in zip(axes, sections.items(), strict=False):
        draw_section(panel, across, time, traces, clip)
        panel.set(xlabel=label, ylabel="time (s)", title=title)
    if "scale_scan" in file:
        draw_scan(axes[-1], file)
    if "traveltime" in file:
        limits = axes[0].get_ylim()
        draw_window(axes[0], file, gather, across, time[0] < 0)
        axes[0].set_ylim(limits)
    if has_history:
        draw_residuals(axes[len(sections)], file["residual"][:], gather)


def draw_image(figure: Figure, file: h5py.File, name: str, args: argparse.Namespace) -> None:
    grid = {axis: file[axis][:] for axis in "xyz"}
    wanted = {axis: getattr(args, axis) for axis in "xyz"}
    chosen = [axis for axis in "xyz" if wanted[axis] is not None]
    flat = [axis for axis in "yxz" if len(grid[axis]) == 1]
    cut = (chosen or flat or ["y"])[0]
    across, down = (axis for axis in "xyz" if axis != cut)
    at = nearest(grid[cut], wanted[cut])
    section = tuple(at if axis == cut else slice(None) for axis in "xyz")
    fields = [field_of(file, name)]
    if name == "/data" and "single_scattering" in file:
        fields.append(field_of(file, "single_scattering"))
    labels = {axis: f"{axis} (m)" for axis in "xyz"}
    if "line_distance" in file:
        labels |= {"x": "along the line (m)", "y": "left of the line (m)"}
    all_axes = panels(figure, len(fields) + ("scale_scan" in file))
    if "scale_scan" in file:
        draw_scan(all_axes[-1], file)
    for axes, field in zip(all_axes, fields, strict=False):
        values = field[section]
        draw_section(axes, grid[across], grid[down], values, clip_of(values, args.clip))
        title = f"{field.name} at {cut} = {grid[cut][at]:.8g} m"
        axes.set(xlabel=labels[across], ylabel=labels[down], title=title)


def draw_slices(figure: Figure, file: h5py.File, name: str, args: argparse.Namespace) -> None:
    field, frequency = field_of(file, name), file["frequency"][:]
    at = nearest(frequency, args.frequency)
    sources, receivers = (np.arange(0, n, max(1, n // 1000)) for n in field.shape[1:])
    matrix, spectrum = panels(figure, 2)
    values = np.array([field[at, source][receivers].real for source in sources])
    draw_section(matrix, receivers, sources, values.T, clip_of(values, args.clip))
    matrix.set(xlabel="receiver", ylabel="source", title=f"Real part at {frequency[at]:.4g} Hz")
    source = field.shape[1] // 2
    spectrum.plot(frequency, np.abs(field[:, source]).mean(axis=1))
    spectrum.set(xlabel="frequency (Hz)", ylabel="mean amplitude", title=f"Source {source}")


def draw_kernel(figure: Figure, file: h5py.File, _: str, args: argparse.Namespace) -> None:
    bins = file["bin"][:]
    if not bins.size:
        raise Refusal("holds no slices; draw another part of the kernel")
    frequency = bins / (file.attrs["nfft"] * file.attrs["dt"])
    at = nearest(frequency, args.frequency)
    rows, columns = (len(file[f"{side}_tile_start"]) - 1 for side in ("source", "receiver"))
    tiles = file[f"factors/{bins[at]}/panels"][rows + columns :]
    ranks, sizes = panels(figure, 2)
    figure.colorbar(ranks.imshow(tiles[:, 1:].sum(axis=1).reshape(rows, columns), vmin=0), ax=ranks)
    ranks.set(
        xlabel="receiver tile", ylabel="source tile", title=f"Ranks at {frequency[at]:.4g} Hz"
    )
    ranks.locator_params(integer=True)
    dense = 8e-6 * len(file["source_xyz"]) * len(file["receiver_xyz"])
    sizes.plot(frequency, 1e-6 * file["stored_bytes"][:], ".-")
    sizes.set(
        xlabel="frequency (Hz)", ylabel="MB", title=f"Size of a slice (dense: {dense:.3g} MB)"
    )
    sizes.set_ylim(bottom=0)


def draw(figure: Figure, args: argparse.Namespace) -> None:
    path, name = split_name(args.file)
    with h5py.File(path, "r", locking=False) as file:
        for belongs, painter, default in (
            ("tlr_format_version" in file.attrs, draw_kernel, ""),
            ("time" in file, draw_gathers, "data"),
            ("z" in file, draw_image, "data"),
            ("frequency" in file, draw_slices, "slices"),
        ):
            if (
                belongs
                and painter is not draw_gathers
                and (args.band or args.wavelet or args.input)
            ):
                raise Refusal(
                    "--band, --wavelet and --input serve gathers; see seis-import --to gathers"
                )
            if belongs:
                return painter(figure, file, f"/{name or default}", args)
    raise Refusal("holds neither gathers, an image, slices nor a kernel; check the name")


def parse_arguments(words: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="FILE, or FILE:/name for another field than the default")
    parser.add_argument("-o", "--output", help="picture to write, such as out.png [a window]")
    parser.add_argument("--gather", type=int, help="which gather, from 0 [the middle one]")
    parser.add_argument("--input", metavar="GATHERS", help="also draw these, and the difference")
    parser.add_argument("--frequency", type=float, metavar="HZ", help="which slice [the middle]")
    parser.add_argument("--clip", type=float, default=99, help="percentile of the sizes [99]")
    parser.add_argument("--band", type=corners, metavar="F1,F2,F3,F4", help="band-pass a gather")
    parser.add_argument("--wavelet", type=ricker, metavar="ricker:HZ", help="convolve it with this")
    cuts = parser.add_mutually_exclusive_group()
    for axis in "xyz":
        cuts.add_argument(f"--{axis}", type=float, help=f"cut an image nearest to this {axis}")
    return parser.parse_args(words)


def main() -> None:
    args = parse_arguments()
    if MISSING:
        sys.exit(f"{PROGRAM}: error: Python lacks {MISSING}; install h5py and matplotlib")
    if args.output and Path(args.output).exists():
        for path in (split_name(text)[0] for text in (args.file, args.input) if text):
            if Path(path).exists() and Path(path).samefile(args.output):
                sys.exit(f"{PROGRAM}: error: {path}: is both the output and an input; change -o")
    figure = plt.figure(layout="constrained")
    try:
        draw(figure, args)
        if args.output:
            figure.savefig(args.output, dpi=110)
        else:
            plt.show()
    except (Refusal, OSError, KeyError, ValueError) as problem:
        sys.exit(f"{PROGRAM}: error: {args.file}: {' '.join(str(problem).split())}")


if __name__ == "__main__":
    main()

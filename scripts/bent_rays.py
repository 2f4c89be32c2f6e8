#!/usr/bin/env python3
"""Makes a few points of an image from traveltimes that owe nothing to the eikonal solver.

Usage: bent_rays.py cpu|cuda MODEL X0:X1:DX,Y0:Y1:DY,Z0:Z1:DZ OUTPUT KERNEL...

Each ray is bent until its time is least, so the model must be smooth and evenly sampled. The
wavelet is ricker:20, and the survey is 3-D.
"""

import importlib
import sys
import warnings
from typing import Any

import h5py
import numpy as np
import tlrseis

HERTZ, POINTS_AT_ONCE = 20, 10
MODES, STEPS, BENDING_SAMPLES, TIMING_SAMPLES = 12, 80, 96, 400
STARTS = ((0, 0, 0), (400, -400, 0), (-400, 400, 0))  # Rays may pass a slow body on either side.


class Rays:
    """A ray is the straight line plus a sine series. Arrays are [axis, ray, sample or mode]."""

    def __init__(self, device: str, model: str) -> None:
        on_gpu = device == "cuda"
        self.arrays = importlib.import_module("cupy" if on_gpu else "numpy")
        self.ndimage = importlib.import_module("cupyx.scipy.ndimage" if on_gpu else "scipy.ndimage")
        with h5py.File(model) as file:
            velocity, axes = file["data"][()].astype(float), [file[name][()] for name in "xyz"]
        self.velocity = self.arrays.asarray(velocity)
        self.gradient = [self.arrays.asarray(part) for part in np.gradient(1 / velocity, *axes)]
        self.first = self.arrays.asarray([axis[0] for axis in axes])[:, None, None]
        self.step = self.arrays.asarray([axis[1] - axis[0] for axis in axes])[:, None, None]

    def at(self, field: Any, places: Any) -> Any:
        nodes = (places - self.first) / self.step
        return self.ndimage.map_coordinates(field, nodes, order=1, mode="nearest")

    def series(self, samples: int) -> tuple[Any, Any, Any]:
        """The way along a ray from 0 to 1, and each mode's shape and slope there."""
        way = (self.arrays.arange(samples) + 0.5) / samples
        turns = np.pi * self.arrays.arange(1, MODES + 1)[:, None]
        return way, self.arrays.sin(turns * way) / turns, self.arrays.cos(turns * way)

    def bend(self, source: Any, chord: Any, start: tuple[int, int, int]) -> Any:
        """Descends from that first mode. The steps are scaled as Newton's for a straight ray."""
        arrays = self.arrays
        modes = arrays.zeros((*chord.shape[:2], MODES))
        modes[:, :, 0] = arrays.asarray(start)[:, None]
        way, shapes, slopes = self.series(BENDING_SAMPLES)
        for _ in range(STEPS):
            places, tangent = source + chord * way + modes @ shapes, chord + modes @ slopes
            slowness, length = 1 / self.at(self.velocity, places), arrays.sqrt((tangent**2).sum(0))
            pull = arrays.stack([self.at(part, places) for part in self.gradient]) * length
            slope = pull @ shapes.T + (tangent * slowness / length) @ slopes.T
            modes -= 0.8 * slope * (length.mean(1) / slowness.sum(1))[:, None]
        way, shapes, slopes = self.series(TIMING_SAMPLES)
        length = arrays.sqrt(((chord + modes @ slopes) ** 2).sum(0))
        return (length / self.at(self.velocity, source + chord * way + modes @ shapes)).mean(1)

    def traveltimes(self, points: Any, stations: Any) -> Any:
        source = self.arrays.asarray(np.repeat(points, len(stations), 0).T[..., None])
        chord = self.arrays.asarray(np.tile(stations, (len(points), 1)).T[..., None]) - source
        times = self.arrays.stack([self.bend(source, chord, start) for start in STARTS]).min(0)
        return (times if self.arrays is np else times.get()).reshape(len(points), -1)


def image_of(kernel: tlrseis.Kernel, points: Any, times: Any, offset: float) -> Any:
    distance = np.linalg.norm(points[:, None] - kernel.receiver_xyz, axis=2)
    phase = (np.pi * HERTZ * (kernel.dt * np.arange(kernel.nt) - times[..., None])).astype("f4")
    direct = (2 * phase**2 - 3) * phase * np.exp(-(phase**2)) / distance[..., None].astype("f4")
    options: dict[str, Any] = {"window_offset": offset, "stop": 1e-4, "fields": "green_minus"}
    green = tlrseis.marchenko(kernel, direct, traveltime=times, progress=False, **options)
    weight = kernel.receiver_weight
    return (green["green_minus"] * direct).sum(2) @ weight / ((direct**2).sum(2) @ weight)


def main(device: str, model: str, grid: str, output: str, *parts: str) -> None:
    warnings.simplefilter("ignore")
    ranges = [[float(word) for word in axis.split(":")] for axis in grid.split(",")]
    axes = [np.arange(first, last + step / 2, step) for first, last, step in ranges]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 3)
    rays, kernel, values = Rays(device, model), tlrseis.open(*parts, device=device), []
    usual = tlrseis.image(
        kernel, velocity=2400, wavelet=f"ricker:{HERTZ}", grid="0,0,100", progress=False
    )
    for first in range(0, len(points), POINTS_AT_ONCE):
        some = points[first : first + POINTS_AT_ONCE]
        times = rays.traveltimes(some, kernel.receiver_xyz)
        values.append(image_of(kernel, some, times, usual.attrs["window_offset"]))
    with h5py.File(output, "w") as file:
        file.update(zip("xyz", axes, strict=True))
        file["data"] = np.concatenate(values).reshape([len(axis) for axis in axes])


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Exact pressure and vz at ocean-bottom nodes, in water between a free surface and a sea bed.

Only the density changes at the sea bed and at a deeper plane, so every arrival is a mirror source.
"""

from dataclasses import dataclass

import h5py
import numpy as np
from scipy.special import j0, j1, y0, y1

VELOCITY, IMPEDANCE = 1500.0, 1.5e6


def line(x, depth):
    return np.stack(np.broadcast_arrays(x, 0.0, depth), 1)


def area(x, y, depth):
    return np.stack(np.broadcast_arrays(x, y[:, None], depth), 2).reshape(-1, 3)


@dataclass
class Water:
    depth: float  # at x = 0
    dimensions: int = 2
    dip: float = 0.0  # degrees, deepening towards +x
    coefficient: float = 0.4
    dt: float = 0.008
    nt: int = 128
    peak: float = 10.0
    surface: float = -1.0

    def __post_init__(self):
        frequency = np.fft.rfftfreq(2 * self.nt, self.dt)
        self.frequency = frequency[(frequency > 0) & (frequency < 2.7 * self.peak)]

    def bed(self, x):
        return self.depth + x * np.tan(np.deg2rad(self.dip))

    def mirrors(self, sources):
        """Yields (positions, amplitude, whether the wave goes up)."""
        normal = np.array([-np.sin(np.deg2rad(self.dip)), 0, np.cos(np.deg2rad(self.dip))])
        planes = [(0, self.coefficient), (130, 0.25 * (1 - self.coefficient**2))]
        flip = np.array([1, 1, -1])
        waiting = [(sources, 1.0), (sources * flip, self.surface)]
        while waiting:
            xyz, amplitude = waiting.pop()
            if abs(amplitude) < 0.01 or -xyz[:, 2].max() > VELOCITY * self.nt * self.dt:
                continue
            yield xyz, amplitude, False
            for below, coefficient in planes:
                height = self.depth * normal[2] + below - xyz @ normal
                image = xyz + 2 * height[:, None] * normal
                yield image, amplitude * coefficient, True
                waiting.append((image * flip, self.surface * amplitude * coefficient))

    def record(self, sources, receivers):
        """Slices of pressure, vz and the up-going pressure."""
        k = 2 * np.pi * self.frequency[:, None] / VELOCITY
        step = 0.25  # metres, in the table of the wave against distance
        table = step * np.arange(1, 1.5 * VELOCITY * self.nt * self.dt / step)
        if self.dimensions == 2:
            wave, radial = j0(k * table) - 1j * y0(k * table), 1j * j1(k * table) + y1(k * table)
            radial = -radial
        else:
            wave = np.exp(-1j * k * table) / table
            radial = wave * (1 - 1j / (k * table))
        ratio = self.frequency[:, None] / self.peak
        wave, radial = (np.complex64(ratio**2 * np.exp(-(ratio**2)) * a) for a in (wave, radial))
        pressure, vz, up = np.zeros((3, len(k), len(sources), len(receivers)), "c8")
        for xyz, amplitude, goes_up in self.mirrors(sources):
            ray = receivers - xyz[:, None]
            distance = np.linalg.norm(ray, axis=2)
            row = np.minimum(np.rint(distance / step).astype(int), len(table)) - 1
            size = np.float32(amplitude * (distance < table[-1]))
            arrival = size * wave[:, row]
            pressure += arrival
            vz += np.float32(size * ray[..., 2] / distance / IMPEDANCE) * radial[:, row]
            if goes_up:
                up += arrival
        return pressure, vz, up

    def save(self, path, slices, sources, receivers):
        with h5py.File(path, "w") as file:
            file.update(slices=np.complex64(slices), frequency=self.frequency)
            file.update(source_xyz=sources, receiver_xyz=receivers)
            file.attrs.update(dt=self.dt, nfft=2 * self.nt, nt=self.nt)
        return path

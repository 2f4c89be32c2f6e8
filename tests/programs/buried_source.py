"""A source at (0, 620) m in the model of data/seabed, by finite differences."""

import numpy as np
from datasets import WATER_DENSITY, WATER_VELOCITY

STEP, TICK, TICKS_A_SAMPLE, SAMPLES, LEAD = 5.0, 0.001, 8, 256, 16
X, Z = np.arange(-1200, 1201, STEP), np.arange(-500, 1101, STEP)
SURFACE = int(np.searchsorted(Z, 0))


def interfaces(x):
    return 330 + 0.03 * x, 480 + 70 * np.exp(-(((x - 100) / 350) ** 2)), 760 - 0.08 * x


def difference(field, axis, ahead):
    """Of fourth order, half a cell ahead or behind. The borders absorb, so they may wrap."""
    a, b, c, d = (np.roll(field, shift - ahead, axis) for shift in (2, 1, 0, -1))
    return np.float32(9 / 8) * (c - b) - np.float32(1 / 24) * (d - a)


def record(depths, interface_count=3, free_surface=True, samples=SAMPLES):
    """Pressure and vz as [depth, x, time], for a 14 Hz Ricker that peaks at t = 0."""
    layer = np.sum([Z[:, None] >= depth for depth in interfaces(X)[:interface_count]], axis=0)
    density = np.array([WATER_DENSITY, 1500, 1900, 2300])[layer]
    modulus = np.float32(density * np.array([WATER_VELOCITY, 1650, 1900, 2200])[layer] ** 2)
    modulus *= TICK / STEP
    lightness = [np.float32(2 * TICK / STEP / (density + np.roll(density, -1, k))) for k in (0, 1)]
    inside = [np.minimum(np.minimum(u - u[0], u[-1] - u) / 280, 1) for u in (Z[:, None], X)]
    damping = np.float32(np.exp(-0.12 * ((1 - inside[0]) ** 2 + (1 - inside[1]) ** 2)))
    pressure, *velocity = np.zeros((3, *layer.shape), "f4")
    rows, source = np.searchsorted(Z, depths), (np.searchsorted(Z, 620), np.searchsorted(X, 0))
    traces = np.zeros((2, len(depths), len(X), SAMPLES))
    for tick in range(-LEAD * TICKS_A_SAMPLE, samples * TICKS_A_SAMPLE):
        before = velocity[0][rows] + velocity[0][rows - 1]
        for k in (0, 1):
            velocity[k] = damping * (velocity[k] - lightness[k] * difference(pressure, k, 1))
        if tick >= 0 and tick % TICKS_A_SAMPLE == 0:
            vz = (before + velocity[0][rows] + velocity[0][rows - 1]) / 4
            traces[..., tick // TICKS_A_SAMPLE] = pressure[rows], vz
        divergence = difference(velocity[0], 0, 0) + difference(velocity[1], 1, 0)
        pressure = damping * (pressure - modulus * divergence)
        phase = (np.pi * 14 * TICK * (tick + 0.5)) ** 2
        pressure[source] += (1 - 2 * phase) * np.exp(-phase)
        if free_surface:
            pressure[:SURFACE] = -pressure[2 * SURFACE : SURFACE : -1]
            pressure[SURFACE] = 0
    return traces

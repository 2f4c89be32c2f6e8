"""The survey in tests/data/version-1.tlr. It stands for the files users keep: never remake it."""

import numpy as np
from launch import ROOT
from surveys import Survey, grid

KERNEL = ROOT / "tests/data/version-1.tlr"
TOLERANCE = 2e-5


def survey():
    """A smooth slice, and one with a rough tile and an empty one; tiles are 16 wide."""
    sources, receivers = grid(61, 1), grid(50, 1, depth=150.0)
    distance = np.linalg.norm(sources[:, None] - receivers, axis=2)
    slices = np.exp(-1j * np.array([0.02, 0.06])[:, None, None] * distance) / distance
    slices[1, :16, :16] += 1e-3 * np.exp(1j * np.arange(256).reshape(16, 16) ** 3 / 7)
    slices[1, 48:, :16] = 0
    weights = np.linspace(8, 12, len(receivers))
    return Survey(slices.astype(np.complex64), np.array([1, 3]), sources, receivers, weights, 8)

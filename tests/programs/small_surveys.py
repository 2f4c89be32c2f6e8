"""Tiny surveys as SEG-Y and SU, and checks of what seis-import makes of them."""

from dataclasses import dataclass

import h5py
import numpy as np
import tapes


@dataclass
class Survey:
    traces: np.ndarray  # [source, receiver, time]
    source_x: np.ndarray
    receiver_x: np.ndarray

    def rows(self, keep=slice(None)):
        """The traces one after another, and their header fields."""
        sx, gx = np.meshgrid(self.source_x, self.receiver_x, indexing="ij")
        flat = self.traces.reshape(sx.size, -1)
        return flat[keep], {"sx": sx.ravel()[keep], "gx": gx.ravel()[keep]}

    def su(self, keep=slice(None), **changes):
        traces, fields = self.rows(keep)
        return tapes.su(traces, **fields | changes)

    def segy(self, **changes):
        traces, fields = self.rows()
        return tapes.segy(traces, **fields | changes)


def survey(nt=21, sources=(30, 10, 20), receivers=(5, 15, 25, 35)):
    """Whole samples from 1 to 99, which every sample format holds exactly."""
    traces = np.random.default_rng(nt).integers(1, 100, (len(sources), len(receivers), nt))
    return Survey(traces.astype(float), np.array(sources), np.array(receivers))


def load(path):
    with h5py.File(path) as file:
        fields = {name: item[()] for name, item in file.items() if isinstance(item, h5py.Dataset)}
        return fields | dict(file.attrs)


def assert_slices(got, traces, filter_=1):
    want = np.moveaxis(np.fft.rfft(traces, got["nfft"]) * filter_, 2, 0)
    assert got["slices"].shape == want.shape
    assert np.abs(got["slices"] - want).max() <= 3e-7 * np.abs(want).max()

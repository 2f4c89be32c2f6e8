"""Small random surveys in the project's files, and the equations in dense double precision."""

from dataclasses import dataclass

import h5py
import numpy as np


def grid(nx, ny, spacing=10.0, depth=0.0):
    x, y = np.meshgrid(np.arange(nx) * spacing, np.arange(ny) * spacing, indexing="ij")
    return np.c_[x.ravel(), y.ravel(), np.full(x.size, depth)]


def read(path, name="data"):
    with h5py.File(path) as file:
        return file[name][()]


def edit(path, attributes=None, **datasets):
    """Replaces datasets (None deletes one) and attributes."""
    with h5py.File(path, "r+") as file:
        for name, value in datasets.items():
            file.pop(name, None)
            if value is not None:
                file[name] = value
        file.attrs.update(attributes or {})
    return path


def misfit(result, reference):
    result, reference = np.asarray(result) * np.float64(1), np.asarray(reference) * np.float64(1)
    assert result.shape == reference.shape
    size = np.abs(reference).max()
    return np.linalg.norm((result - reference) / size) / np.linalg.norm(reference / size)


def correlation(a, b):
    return np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)


def write_gathers(path, data, gathers, traces, dt, first_sample=0, **more):
    with h5py.File(path, "w") as file:
        time = dt * (first_sample + np.arange(data.shape[-1]))
        file.update(data=data, time=time, gather_xyz=gathers, trace_xyz=traces, **more)
    return path


@dataclass
class Survey:
    slices: np.ndarray
    bins: np.ndarray
    sources: np.ndarray
    receivers: np.ndarray
    weights: np.ndarray
    nfft: int
    dt: float = 0.004

    @property
    def nt(self):
        return (self.nfft + 1) // 2

    def write(self, path):
        with h5py.File(path, "w") as file:
            file["slices"] = self.slices.astype(np.complex64)
            file["frequency"] = self.bins / (self.nfft * self.dt)
            file["source_xyz"], file["receiver_xyz"] = self.sources, self.receivers
            file["receiver_weight"] = self.weights
            file.attrs.update(dt=self.dt, nfft=self.nfft)
        return path

    def traces(self):
        """[source, receiver, circular time]"""
        spectrum = np.zeros((self.nfft // 2 + 1, *self.slices.shape[1:]), complex)
        spectrum[self.bins] = self.slices
        return np.fft.irfft(spectrum, self.nfft, axis=0).transpose(1, 2, 0)

    def matrix(self, conjugate=False):
        """The MDC as a real matrix, from [receiver, time] to [source, time]."""
        lag = np.subtract.outer(np.arange(self.nfft), np.arange(self.nfft))
        terms = self.traces()[:, :, (-lag if conjugate else lag) % self.nfft]
        terms = self.dt * terms * self.weights[:, None, None]
        return terms.transpose(0, 2, 1, 3).reshape(len(self.sources) * self.nfft, -1)


def noise_survey(seed=0, sources=(5, 3), receivers=(3, 3), nfft=16, bins=None):
    """Incompressible, with energy at DC and Nyquist and with uneven weights."""
    random = np.random.default_rng(seed)
    bins = np.arange(nfft // 2 + 1) if bins is None else np.asarray(bins)
    sources, receivers = grid(*sources), grid(*receivers, depth=50.0)
    shape = (len(bins), len(sources), len(receivers))
    slices = random.normal(size=shape) + 1j * random.normal(size=shape)
    weights = np.random.default_rng(99).uniform(80, 120, len(receivers))
    return Survey(slices.astype(np.complex64), bins, sources, receivers, weights, nfft)


def wave_survey(sources=(23, 19), receivers=(21, 17), bins=(2, 5, 8), seed=0):
    """A mirror source and some scatterers: as compressible as real data."""
    random = np.random.default_rng(seed)
    sources, receivers = grid(*sources), grid(*receivers, depth=300.0)
    points = random.uniform((0, 0, 500), (220, 180, 900), (30, 3))
    wavenumber = 2 * np.pi * np.asarray(bins)[:, None, None] / (64 * 0.004 * 1500)

    def wave(a, b):
        distance = np.linalg.norm(a[:, None] - b, axis=2)
        return np.exp(-1j * wavenumber * distance) / distance

    slices = wave(sources, receivers) + 30 * wave(sources, points) @ wave(points, receivers)
    weights = np.full(len(receivers), 100.0)
    return Survey(slices.astype(np.complex64), np.asarray(bins), sources, receivers, weights, 64)

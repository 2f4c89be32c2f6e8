"""The finite-difference sets under data/, converted to slice and gather files."""

import lzma
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

DATA = Path(__file__).resolve().parents[2] / "data"
WATER_VELOCITY, WATER_DENSITY = 1500.0, 1000.0
SU_HEADER = np.dtype(
    {
        "names": ["sx", "gx", "ns", "dt"],
        "formats": ["<i4", "<i4", "<u2", "<u2"],
        "offsets": [72, 80, 114, 116],
        "itemsize": 240,
    }
)


@dataclass
class Shots:
    traces: np.ndarray  # [source, receiver, time]
    source_x: np.ndarray
    receiver_x: np.ndarray
    dt: float


def load_shots(path):
    """One of the sets' SU files, which have the same receivers in every shot."""
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as stream:
        content = stream.read()
    first = np.frombuffer(content, SU_HEADER, count=1)[0]
    records = np.frombuffer(content, [("header", SU_HEADER), ("samples", "<f4", int(first["ns"]))])
    records = records.reshape(np.unique(records["header"]["sx"]).size, -1)
    millimetres = records["header"]
    return Shots(
        records["samples"],
        millimetres["sx"][:, 0] / 1000,
        millimetres["gx"][0] / 1000,
        int(first["dt"]) / 1e6,
    )


def _stations(x, depth):
    xyz = np.zeros((len(x), 3))
    xyz[:, 0], xyz[:, 2] = x, depth
    return xyz


def _save(path, datasets, **attributes):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file.attrs.update(attributes)


def _save_slices(path, shots, traces, depths, highest_frequency):
    nt = traces.shape[2]
    nfft = 2 * nt
    frequencies = np.fft.rfftfreq(nfft, shots.dt)
    count = np.searchsorted(frequencies, highest_frequency, side="right")
    spectra = np.fft.rfft(traces, nfft)[..., :count]
    datasets = {
        "slices": np.moveaxis(spectra, 2, 0).astype(np.complex64),
        "frequency": frequencies[:count],
        "source_xyz": _stations(shots.source_x, depths[0]),
        "receiver_xyz": _stations(shots.receiver_x, depths[1]),
    }
    _save(path, datasets, dt=shots.dt, nfft=nfft, nt=nt)


def _save_gather(path, su_file, survey, gather_depth, trace_depth, **more):
    traces = load_shots(su_file).traces
    datasets = {
        "data": traces,
        "time": np.arange(traces.shape[2]) * survey.dt,
        "gather_xyz": _stations([0.0], gather_depth),
        "trace_xyz": _stations(survey.receiver_x, trace_depth),
    }
    _save(path, datasets | more)


def one_way_fields(pressure, vz):
    """The down- and up-going pressure, by the formula in data/seabed/README.md."""
    _, receivers, nt = pressure.traces.shape
    padded = (256, 512)
    spacing = pressure.receiver_x[1] - pressure.receiver_x[0]
    wavenumber = np.abs(np.fft.fftfreq(padded[0], spacing))
    frequency = np.fft.rfftfreq(padded[1], pressure.dt)
    sine = np.ones((wavenumber.size, frequency.size))  # f = 0 counts as grazing, and is removed
    sine[:, 1:] = np.minimum(WATER_VELOCITY * wavenumber[:, None] / frequency[1:], 1)
    degrees = np.rad2deg(np.arcsin(sine))
    passed = degrees < 80
    taper = passed * np.cos(np.deg2rad(4.5 * np.maximum(degrees - 60, 0))) ** 2
    impedance = WATER_DENSITY * WATER_VELOCITY / np.sqrt(np.where(passed, 1 - sine**2, 1))

    def filtered(shots, response):
        spectrum = np.fft.rfft2(shots.traces, padded) * response
        return np.fft.irfft2(spectrum, padded)[:, :receivers, :nt]

    mean, half_difference = filtered(pressure, taper / 2), filtered(vz, taper * impedance / 2)
    return mean + half_difference, mean - half_difference


def seabed(folder):
    """Writes down.h5, up.h5 and reflectivity_truth.h5 into the folder, and returns it."""
    folder, origin = Path(folder), DATA / "seabed"
    pressure = load_shots(origin / "p.su.xz")
    down, up = one_way_fields(pressure, load_shots(origin / "vz.su.xz"))
    _save_slices(folder / "down.h5", pressure, down, (15, 200), 39)
    _save_slices(folder / "up.h5", pressure, up, (15, 200), 39)
    _save_gather(folder / "reflectivity_truth.h5", origin / "truth.su", pressure, 200, 200)
    return folder


def syncline(folder):
    """Writes reflection.h5, direct.h5 and green_truth.h5 into the folder, and returns it."""
    folder, origin = Path(folder), DATA / "syncline"
    shots = load_shots(origin / "shots.su.xz")
    traveltime = np.loadtxt(origin / "traveltime.txt").reshape(1, -1)
    _save_slices(folder / "reflection.h5", shots, shots.traces, (0, 0), 45)
    _save_gather(folder / "direct.h5", origin / "direct.su", shots, 920, 0, traveltime=traveltime)
    _save_gather(folder / "green_truth.h5", origin / "green.su", shots, 920, 0)
    return folder

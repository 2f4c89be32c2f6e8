"""Surveys with and without the multiples of a free surface, and the Green's function of one point.

Traces are [source, receiver, time], at scale 1 and without a wavelet."""

from dataclasses import dataclass
from functools import cache

import datasets
import exact_earths
import h5py
import numpy as np
from scipy import fft
from surveys import correlation, grid, read, write_gathers

DT = 0.008


def passband(hertz, corners):
    return np.sin(np.pi / 2 * np.interp(hertz, corners, [0, 1, 1, 0])) ** 2


def ricker(hertz, peak):
    return (hertz / peak) ** 2 * np.exp(1 - (hertz / peak) ** 2)


def gun(hertz):
    """A wavelet that the programs are not told: turned, late, with a bubble, and of any size."""
    delay = np.exp(-2j * np.pi * hertz * np.array([[0.064], [0.168]]))
    return 37 * np.exp(0.7j) * ricker(hertz, 18) * (delay[0] + 0.3 * delay[1])


def filtered(traces, response):
    nt = traces.shape[-1]
    factors = response(fft.rfftfreq(2 * nt, DT)).astype("c8")
    return fft.irfft(fft.rfft(traces, 2 * nt) * factors)[..., :nt]


@dataclass
class Earth:
    stations: np.ndarray
    weight: float
    top: float  # the band's highest frequency
    reflection: np.ndarray
    recorded: np.ndarray  # with the surface's multiples
    point: tuple[float, float, float] = (0, 0, 0)
    traveltime: np.ndarray | None = None
    direct: np.ndarray | None = None  # [station, time], as are the Green's functions
    green: np.ndarray | None = None
    recorded_green: np.ndarray | None = None

    def kernel(self, run, path, traces, *options, every=1):
        """Compresses these traces, or those between every few stations of a line."""
        nfft = 2 * traces.shape[-1]
        hertz = fft.rfftfreq(nfft, DT)
        hertz = hertz[hertz <= self.top]
        slices = fft.rfft(traces[::every, ::every], nfft)[..., : hertz.size].transpose(2, 0, 1)
        with h5py.File(path.with_suffix(".h5"), "w") as file:
            file.update(slices=slices.astype("c8"), frequency=hertz)
            file["source_xyz"] = file["receiver_xyz"] = self.stations[::every]
            file["receiver_weight"] = np.full(slices.shape[2], every * self.weight)
            file.attrs.update(dt=DT, nfft=nfft)
        run("tlr-compress", path.with_suffix(".h5"), "-o", path, *options)
        return path

    def coda(self, run, kernel, *options, truth=None):
        """How the coda of marchenko-invert's result correlates with the truth's, and its log."""
        direct, out = kernel.with_name("direct.h5"), kernel.with_name("green.h5")
        times = self.traveltime[None]
        write_gathers(direct, self.direct[None], [self.point], self.stations, DT, traveltime=times)
        summary = run(
            "marchenko-invert", "--reflection", kernel, "--direct", direct, "-o", out, *options
        )
        late = read(out, "time") > times.T + 0.08
        truth = self.green if truth is None else truth
        return correlation(read(out)[0][late], truth[late]), summary["log"]

    def wrong_signature(self, path):
        """The gun as it might be measured: off by 20 degrees, 6 ms and a factor of 5."""
        hertz = fft.rfftfreq(256, DT)
        error = np.exp(1j * np.radians(20) - 2j * np.pi * hertz * 0.006) / 5
        trace = np.roll(fft.irfft(gun(hertz) * error), 32)[None, None, :128]
        return write_gathers(path, trace, np.zeros((1, 3)), np.zeros((1, 3)), DT, -32)


def line(count, spacing):
    return grid(count, 1, spacing) - [spacing * (count // 2), 0, 0]


@cache
def syncline():
    """The finite-difference set. Its surface multiples are (I + R)^-1 R, solved at a complex
    frequency so that the endless series does not wrap round."""
    folder = datasets.DATA / "syncline"
    reflection = 2 * datasets.load_shots(folder / "shots.su.xz").traces
    direct, green = (datasets.load_shots(folder / n).traces[0] for n in ("direct.su", "green.su"))
    decay = np.exp(-3 * DT * np.arange(256)).astype("f4")
    both = np.concatenate([reflection, green[:, None]], axis=1)
    spectra = fft.rfft(both * decay, 512).transpose(2, 0, 1)
    solved = np.linalg.solve(np.eye(101, dtype="f4") + 25 * DT * spectra[..., :-1], spectra)
    both = fft.irfft(solved.transpose(1, 2, 0))[..., :256] / decay
    arrival = (0, 0, 920), np.loadtxt(folder / "traveltime.txt"), direct, green, both[:, -1]
    return Earth(line(101, 25.0), 25, 45, reflection, both[:, :-1], *arrival)


@cache
def flat(
    velocities=(1500, 1750, 1650, 2000, 2300),
    densities=(1000, 2100, 1200, 2300, 3000),
    thicknesses=(180, 170, 225, 330),
    count=121,
    nt=256,
):
    """Endless flat layers, exact for each plane wave. They reflect beyond the critical angle, and
    send in multiples from outside the spread. The point is 150 m into the last finite layer."""
    spacing, size, damping, last = 16.0, 4 * nt, 1.0, len(thicknesses) - 1
    hertz = fft.rfftfreq(size, DT)
    omega = 2 * np.pi * hertz - 1j * damping
    across = 2 * np.pi * fft.fftfreq(size, spacing)[:, None]
    vertical = [-1j * np.sqrt(across**2 - (omega / v) ** 2) for v in velocities]
    admittance = [k / density for k, density in zip(vertical, densities, strict=True)]
    response, direct = 0, omega / vertical[last] * np.exp(-150j * vertical[last])
    for layer in range(last, -1, -1):
        above, below = admittance[layer : layer + 2]
        coefficient = (above - below) / (above + below)
        crossing = np.exp(-1j * vertical[layer] * thicknesses[layer])
        reverberation = 1 / (1 + coefficient * response)
        if layer == last:
            green = direct * (1 + coefficient * crossing**2 * np.exp(300j * vertical[last]))
        else:
            direct = direct * (1 - coefficient) * crossing
            green = green * (1 - coefficient) * crossing * reverberation
        response = (coefficient + response) * reverberation * crossing**2

    def traces(field, shape):
        """[offset, time]. The shape is for real frequencies, so it follows the undamping."""
        damped = fft.irfft(fft.ifft(field * passband(hertz, (-2, -1, 50, 62)), axis=0))
        undamped = damped[:, : 2 * nt] * np.exp(damping * DT * np.arange(2 * nt))
        return fft.irfft(fft.rfft(undamped, size) * shape)[:, :nt].astype("f4")

    index, band = np.arange(count), passband(hertz, (0, 4, 36, 45)) / (spacing * DT)
    surveys = [traces(response / d, band)[index[:, None] - index] for d in (1, 1 + response)]
    fields = direct, green, green / (1 + response)
    gathers = [traces(field, ricker(hertz, 15))[index - count // 2] for field in fields]
    depths, speeds = np.r_[thicknesses[:last], 150], np.array(velocities[: last + 1])
    sines = np.linspace(0, 0.999, 2000)[:, None] * speeds / speeds.max()
    paths, stations = depths / np.sqrt(1 - sines**2), line(count, spacing)
    traveltime = np.interp(abs(stations[:, 0]), (paths * sines).sum(1), (paths / speeds).sum(1))
    return Earth(stations, spacing, 45, *surveys, (0, 0, depths.sum()), traveltime, *gathers)


@cache
def layers(side=15, nt=80, interfaces=((90, 0.5), (230, -0.45), (420, 0.3)), spacing=25.0):
    """In 3-D, from mirror sources at 2000 m/s."""
    stations = grid(side, side, spacing) - spacing * (side // 2) * np.array([1, 1, 0])
    squared = np.rint(((stations[:, None] - stations) ** 2).sum(axis=2))
    offsets, pairs = np.unique(np.sqrt(squared), return_inverse=True)
    hertz = fft.rfftfreq(4 * nt, DT)

    def survey(surface):
        longest = 2000 * DT * nt
        events = exact_earths.arrivals(dict(interfaces) | surface, 0, 0, longest)[exact_earths.UP]
        spectra = 0
        for path, amplitude in events.items():
            mirror = np.c_[offsets, 0 * offsets, np.full(offsets.size, path)][:, None]
            spectra += amplitude * exact_earths.dipole(2 * np.pi * hertz / 2000, mirror)
        traces = fft.irfft(spectra * passband(hertz, (0, 4, 32, 40)) / DT)[:, :nt]
        return traces.astype("f4")[pairs.reshape(squared.shape)]

    return Earth(stations, spacing**2, 40, survey({}), survey({0: 1}))

"""The synthetic earths from their description, by following rays; and dense solvers to try them."""

import heapq
from collections import defaultdict

import h5py
import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres, lsqr

DOWN, UP = 1, -1


def arrivals(interfaces, source, receiver, longest):
    """{heading: {path length: amplitude}} at the receiver's depth. `interfaces` maps a depth to its
    pressure reflection coefficient from above; a free surface is {0: 1}, so -1 from below."""
    stops = sorted({*interfaces, source, receiver})
    leaving = defaultdict(float, {(0, source, DOWN): 1.0, (0, source, UP): 1.0})
    queue, found = sorted(leaving), {DOWN: defaultdict(float), UP: defaultdict(float)}
    while queue:
        path, depth, heading = ray = heapq.heappop(queue)
        amplitude, next_stop = leaving.pop(ray), stops.index(depth) + heading
        if not 0 <= next_stop < len(stops) or path > longest:
            continue
        path, depth = path + abs(stops[next_stop] - depth), stops[next_stop]
        if depth == receiver:
            found[heading][path] += amplitude
        reflected = heading * interfaces.get(depth, 0)
        for onward, factor in ((heading, 1 + reflected), (-heading, reflected)):
            if factor and (path, depth, onward) not in leaving:
                heapq.heappush(queue, (path, depth, onward))
            if factor:
                leaving[path, depth, onward] += amplitude * factor
    return found


def fade(time, record):
    return np.cos(np.pi / 2 * np.clip((time / record - 0.9) / 0.1, 0, 1)) ** 2


def dipole(k, offsets):
    d = np.linalg.norm(offsets, axis=-1)
    return offsets[..., 2] * (1 + 1j * k * d) * np.exp(-1j * k * d) / (2 * np.pi * d**3)


def ricker(peak, time):
    squared = (np.pi * peak * time) ** 2
    return (1 - 2 * squared) * np.exp(-squared)


def ricker_rate(peak, time):
    squared = (np.pi * peak * time) ** 2
    return 2 * (np.pi * peak) ** 2 * time * (2 * squared - 3) * np.exp(-squared)


def pressure_traces(events, offsets, wavelet, velocity, time, record):
    """[offset, time] for a point source whose arrivals are `events`, summed in the time domain."""
    traces = np.zeros((len(offsets), len(time)))
    for path, amplitude in events.items():
        distance = np.hypot(offsets, path)[:, None]
        size = amplitude * fade(distance / velocity, record) / (4 * np.pi * distance)
        traces += size * wavelet(time - distance / velocity)
    return traces


def plane_traveltime(offsets, angle, azimuth, velocity):
    """To stations at these offsets from where the level fires at t = 0."""
    angle, azimuth = np.radians([angle, azimuth])
    heading = np.sin(angle) * np.cos(azimuth), np.sin(angle) * np.sin(azimuth), -np.cos(angle)
    return offsets @ heading / velocity


def plane_traces(events, stations, angle, azimuth, wavelet, velocity, time):
    """[station, time] for an endless level that fires at t = 0 under the origin, and whose
    arrivals at z = 0 are `events`. Each is the plane wave of a mirror image of the level."""
    traces = np.zeros((len(stations), len(time)))
    for path, amplitude in events.items():
        delay = plane_traveltime(stations - [0, 0, path], angle, azimuth, velocity)
        traces += amplitude * wavelet(time - delay[:, None])
    return traces * velocity / (2 * np.cos(np.radians(angle)))


def load(path):
    """Every dataset and attribute of a file, by name."""
    with h5py.File(path) as file:
        datasets = {name: item[()] for name, item in file.items() if isinstance(item, h5py.Dataset)}
        return {**file.attrs, **datasets}


def correlation(a, b):
    return float(np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b)))


def relative_error(got, want):
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


class DenseMdc:
    """The MDC of a slices file in double precision, on fields [station, nfft]."""

    def __init__(self, survey):
        self.nfft, self.dt = int(survey["nfft"]), float(survey["dt"])
        self.nt = int(survey.get("nt", (self.nfft + 1) // 2))
        self.bins = np.rint(survey["frequency"] * self.nfft * self.dt).astype(int)
        self.kernel = survey["slices"] * (self.dt * survey["receiver_weight"].astype(float))

    def traces(self, spectra):
        """From [frequency, station] on the file's bins."""
        padded = np.zeros((spectra.shape[1], self.nfft // 2 + 1), complex)
        padded[:, self.bins] = spectra.T
        return np.fft.irfft(padded, self.nfft)

    def spectra(self, field):
        return np.fft.rfft(field, self.nfft).T[self.bins]

    def forward(self, field):
        return self.traces((self.kernel @ self.spectra(field)[..., None])[..., 0])

    def conjugate(self, field):
        return self.traces((self.kernel @ self.spectra(field).conj()[..., None])[..., 0].conj())

    def adjoint(self, field):
        return self.traces((self.spectra(field).conj()[:, None] @ self.kernel)[:, 0].conj())

    def deconvolve(self, up, iterations):
        """LSQR from zero, for exactly that many iterations."""
        _, sources, receivers = self.kernel.shape
        operator = LinearOperator(
            (sources * self.nfft, receivers * self.nfft),
            matvec=lambda x: self.forward(x.reshape(receivers, -1)).ravel(),
            rmatvec=lambda y: self.adjoint(y.reshape(sources, -1)).ravel(),
            dtype=float,
        )
        solution = lsqr(operator, up.ravel(), atol=0, btol=0, conlim=0, iter_lim=iterations)[0]
        return solution.reshape(receivers, -1)

    def marchenko(self, direct, traveltime, offset):
        """G-, G+ and (1 - W) R fd for t >= 0, with a window taper of half the offset."""
        first = np.pad(direct, ((0, 0), (0, self.nfft - self.nt)))[:, -np.arange(self.nfft)]
        fields = self.focus(first, self.window(-traveltime, traveltime, offset))
        return [field[:, : self.nt] for field in fields[:3]]

    @property
    def time(self):
        return self.dt * np.fft.fftfreq(self.nfft, 1 / self.nfft)

    def window(self, start, end, offset):
        """Open between two times a station, less the offset, with a taper of half of that."""
        inside = np.minimum(self.time - start[:, None], end[:, None] - self.time) - offset
        return np.sin(np.pi / 2 * np.clip(inside / (offset / 2), 0, 1)) ** 2

    def focus(self, first, window, rtol=1e-5):
        """G-, G+, (1 - W) R fd, f- and f+ on the circular axis."""

        def round_trip(field):
            return window * self.conjugate(window * self.forward(field.reshape(first.shape)))

        operator = LinearOperator(
            (first.size, first.size), matvec=lambda m: m - round_trip(m).ravel(), dtype=float
        )
        coda, unconverged = gmres(operator, round_trip(first).ravel(), rtol=rtol, maxiter=3)
        assert not unconverged
        f_plus = first + coda.reshape(first.shape)
        response = self.forward(f_plus)
        return (
            (1 - window) * response,
            (f_plus - self.conjugate(window * response))[:, -np.arange(self.nfft)],
            (1 - window) * self.forward(first),
            window * response,
            f_plus,
        )

    def plane_wave(self, traveltime, opposite, wavelet, offset):
        """The fields of marchenko-invert, on the circular axis, for a wave with these traveltimes
        and those of its opposite tilt."""

        def solve(start, end):
            first = wavelet(start[:, None] - self.time)
            return self.focus(first, self.window(start, end, offset), 1e-8)

        minus, _, single, f_minus, f_plus = solve(-opposite, traveltime)
        plus = solve(-traveltime, opposite)[1]
        begun = self.time + self.dt / 2 >= (traveltime - opposite)[:, None] / 2
        return {
            "green_minus": begun * minus,
            "green_plus": begun * plus,
            "data": begun * (minus + plus),
            "single_scattering": begun * (single + wavelet(self.time - traveltime[:, None])),
            "f_minus": f_minus,
            "f_plus": f_plus,
        }


def shaped(traces, peak, dt):
    """Convolved with a zero-phase Ricker wavelet."""
    wavelet = ricker(peak, dt * np.arange(-32, 33))
    return np.apply_along_axis(np.convolve, -1, traces, wavelet, "same")


def central(xyz):
    """The stations within the middle half of the spread, along both x and y."""
    return np.all(np.abs(xyz[:, :2]) <= np.abs(xyz[:, :2]).max(axis=0) / 2, axis=1)

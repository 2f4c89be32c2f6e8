"""The MDC as a PyLops operator. Only this module needs PyLops."""

import math
from typing import Any

import numpy as np

from ._arrays import family_of, take
from ._kernel import Kernel, compress, settings_of
from ._library import InputError

try:
    from pylops import LinearOperator
except ModuleNotFoundError as error:
    raise ImportError("tlrseis.pylops needs PyLops; pip install pylops") from error

__all__ = ["MDC", "KernelOperator"]


class KernelOperator(LinearOperator):  # type: ignore[misc]
    """A kernel's own MDC, with its dt and its receivers' weights, on arrays [time, trace, nv].

    Both sides have `nt` samples, by default the kernel's `nfft`. They start at t = 0 or, if
    `twosided`, have t = 0 at sample nt // 2.
    """

    def __init__(
        self,
        kernel: Kernel,
        nt: int | None = None,
        nv: int = 1,
        twosided: bool = False,
        conj: bool = False,
        dtype: Any = "float32",
        name: str = "M",
    ) -> None:
        if not isinstance(kernel, Kernel):
            raise InputError("kernel: is no kernel; get one from compress or open")
        nt = kernel.nfft if nt is None else nt
        if not (0 < nt <= kernel.nfft and nv > 0):
            raise InputError(
                f"nt must be from 1 to {kernel.nfft} and nv above 0, not {nt} and {nv}"
            )
        start = -(nt // 2) if twosided else 0
        self.kernel = kernel
        self.shapes = [(int(nt), traces, int(nv)) for traces in kernel.shape[:0:-1]]
        self.settings: dict[str, float] = {
            "time_first": 1,
            "conjugate": bool(conj),
            "receiver_start": start,
            "source_start": start,
        }
        dims, dimsd = self.shapes
        super().__init__(dtype=np.dtype(dtype), dims=dims, dimsd=dimsd, name=name)

    def _convolve(self, x: Any, adjoint: bool) -> Any:
        if x.dtype.kind == "c":  # PyLops's real FFT drops the imaginary part too.
            x = x.real
        block = take("x", x, "float32").reshape(self.shapes[adjoint])
        settings = settings_of(adjoint=adjoint, **self.settings)
        y = self.kernel._product(block, self.shapes[not adjoint], settings, progress=False)
        return family_of(y).dense(y, self.dtype.name).ravel()

    def _matvec(self, x: Any) -> Any:
        return self._convolve(x, adjoint=False)

    def _rmatvec(self, x: Any) -> Any:
        return self._convolve(x, adjoint=True)


class Leading:
    """The first slices of G, as complex numbers."""

    def __init__(self, G: Any, count: int) -> None:
        self.G, self.shape, self.dtype = G, (count, *G.shape[1:]), np.dtype(np.complex64)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> Any:
        return self.G[index]


def compress_slices(G: Any, nt: int, options: dict[str, Any]) -> Kernel:
    """Stations without coordinates are put on a line, in their given order."""
    if len(getattr(G, "shape", ())) != 3:
        raise InputError("G: must be a kernel, or an array [frequency, source, receiver]")
    count, sources, receivers = G.shape
    for name, stations in (("source_xyz", sources), ("receiver_xyz", receivers)):
        if options.get(name) is None:
            options[name] = np.outer(np.arange(stations), [1, 0, 0])
    weights = np.ones(receivers)
    return compress(
        Leading(G, min(count, nt // 2 + 1)),
        first_bin=0,
        nfft=nt,
        receiver_weight=weights,
        **options,
    )


def MDC(
    G: Any,
    nt: int,
    nv: int,
    dt: float = 1.0,
    dr: float = 1.0,
    twosided: bool = True,
    fftengine: str = "numpy",
    saveGt: bool = True,
    conj: bool = False,
    usematmul: bool = False,
    prescaled: bool = False,
    name: str = "M",
    *,
    tol: float = 1e-2,
    **options: Any,
) -> KernelOperator:
    """As pylops.waveeqprocessing.MDC, with G[frequency, source, receiver] compressed to `tol`.

    G may be a kernel with nfft = nt, such as the `kernel` of another of these operators. It then
    stands for its slices: the scale is still dt dr sqrt(nt), whatever its own dt and weights.

    `options` go to `tlrseis.compress`. PyLops's choices of an FFT and of a product are ignored.
    """
    if twosided and nt % 2 == 0:
        raise InputError(f"nt must be odd when twosided=True, not {nt}")
    for ignored in ("workers", "planner_effort", "planning_timelimit", "flags", "overwrite_x"):
        options.pop(ignored, None)
    if isinstance(G, Kernel):
        if options:
            raise InputError(f"{', '.join(options)}: cannot be given with a kernel; drop it")
        if G.nfft != nt:
            raise InputError(f"G: has nfft = {G.nfft} but nt is {nt}; use KernelOperator")
        kernel, dtype = G, np.dtype("float32")
    else:
        kernel = compress_slices(G, nt, {"tol": tol, "dt": abs(dt) or 1, **options})
        single = str(getattr(G, "dtype", "")).endswith(("complex64", "float32"))
        dtype = np.dtype("float32" if single else "float64")
    made = KernelOperator(kernel, nt, nv, twosided, conj, dtype, name)
    # PyLops centres only the model's time axis. The data's is centred by a delay within G.
    gain = 1 if prescaled else dt * dr * math.sqrt(nt)
    made.settings |= {"source_start": 0, "weighted": 0, "gain": float(gain) / kernel.dt}
    return made

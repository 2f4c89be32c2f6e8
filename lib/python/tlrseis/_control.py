"""The sampled fit and the Riccati equation. The manual is docs/control.md."""

import ctypes
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import take, take_on_host
from ._callbacks import Call
from ._calls import Setting
from ._library import EDEVICE, Error, InputError, function
from ._lowrank import by_columns, numeric_settings

SINGLE_DIFFERENCE = 1e-3  # for residuals in single precision, whose rounding hides a smaller one


class Sample(ctypes.Structure):
    """tlrs_fit_sample."""

    _fields_ = (
        ("count", ctypes.c_int64),
        ("indices", ctypes.c_void_p),
        ("is_new", ctypes.c_int),
        ("stream", ctypes.c_void_p),
    )


class Summary(ctypes.Structure):
    """tlrs_fit_summary."""

    _fields_ = (
        ("iterations", ctypes.c_int64),
        ("sampled", ctypes.c_int64),
        ("unseen", ctypes.c_int64),
        ("evaluated", ctypes.c_double),
        ("misfit", ctypes.c_double),
    )


_address, _size, _pointer = ctypes.c_void_p, ctypes.c_int64, ctypes.POINTER
Residual = ctypes.CFUNCTYPE(ctypes.c_int, _address, _address, _pointer(Sample), _address)
_fit = function(
    "tlrs_fit_stochastic",
    *(_size, _address, _size, Residual, _address, _pointer(Setting), _pointer(Summary)),
)
_dare = function(
    "tlrs_solve_dare", _size, _size, *5 * (_address, _size), _pointer(Setting), _address
)


class HostMemory:
    """The library's arrays as NumPy's."""

    module: Any = np

    def view(self, address: int, count: int, dtype: str) -> Any:
        return np.ctypeslib.as_array((ctypes.c_int64 * count).from_address(address)).view(dtype)

    def accept(self, values: Any) -> Any:
        return take_on_host("residual", values, "float64")

    def finish(self) -> None:
        """Waits until the residuals are written."""


class GpuMemory(HostMemory):
    """The library's arrays as CuPy's."""

    def __init__(self) -> None:
        try:
            self.module = __import__("cupy")
        except ImportError:
            raise Error("device: a fit on a GPU needs CuPy; install it", EDEVICE) from None

    def view(self, address: int, count: int, dtype: str) -> Any:
        cuda = self.module.cuda
        memory = cuda.UnownedMemory(address, 8 * count, None, cuda.Device().id)
        return self.module.ndarray((count,), dtype, cuda.MemoryPointer(memory, 0))

    def accept(self, values: Any) -> Any:
        return self.module.asarray(take("residual", values, "float64"))

    def finish(self) -> None:
        """The library's own stream is idle from a sample's first call to its last."""
        self.module.cuda.get_current_stream().synchronize()


def fit_stochastic(
    residual: Callable[[NDArray[np.float64], Any], Any],
    x0: ArrayLike,
    count: int,
    fraction: float = 1e-3,
    *,
    block: int | None = None,
    iterations: int | None = None,
    stop: float | None = None,
    difference: float | None = None,
    seed: int = 0,
    device: str = "cpu",
    full_output: bool = False,
) -> Any:
    """Minimises the sum of `count` squared residuals by stochastic Levenberg-Marquardt; gives x.

    residual(x, indices) gives the residuals with those numbers. On the device "cuda" the indices
    are CuPy's, and x is still NumPy's. With `full_output` the result is x and a dictionary of
    `iterations`, `sampled`, `evaluated` and `misfit`.
    """
    x = np.array(take_on_host("x0", x0, "float64"), ndmin=1)
    if not callable(residual):
        raise InputError("residual: is no function; give residual(x, indices)")
    if not (isinstance(count, numbers.Real) and 1 <= count <= 2**48 and count == int(count)):
        raise InputError(f"count: cannot be {count!r}; give from 1 to 2^48 residuals")
    if device not in ("cpu", "cuda"):
        raise InputError(f"device: cannot be {device!r}; give cpu or cuda, as suits the residual")
    memory = GpuMemory() if device == "cuda" else HostMemory()
    if difference is None and x.size > 0 and np.isfinite(x).all():
        probe = residual(x.copy(), memory.module.arange(min(int(count), 2), dtype="int64"))
        if str(getattr(probe, "dtype", "")).endswith("float32"):
            difference = SINGLE_DIFFERENCE
    settings = numeric_settings(
        device,
        fraction=fraction,
        block=block,
        iterations=iterations,
        stop=stop,
        difference=difference,
        seed=seed,
    )

    def evaluate(_: Any, at: int, pointer: Any, out: int) -> None:
        sample = pointer.contents
        if call.raised:
            raise call.raised
        point = HostMemory().view(at, x.size, "float64").reshape(x.shape).copy()
        indices = memory.view(sample.indices, sample.count, "int64").copy()
        values = memory.accept(residual(point, indices))
        if values.size != sample.count:
            raise InputError(
                f"residual: gave shape {values.shape} for {sample.count} indices; "
                "give one value for each"
            )
        memory.view(out, sample.count, "float64")[...] = values.reshape(-1)
        memory.finish()

    summary = Summary()
    with Call(False) as call:
        callback = Residual(call.guard(evaluate))
        arguments = (x.size, x.ctypes.data, int(count), callback, None, settings, summary)
        call.run(lambda _: _fit(*arguments))
        if summary.unseen >= 0:
            call.warnings.append(
                f"parameter {summary.unseen} changed no residual of the last sample, so it is not "
                "fitted; raise the fraction, or start elsewhere"
            )
    names = ("iterations", "sampled", "evaluated", "misfit")
    return (x, {name: getattr(summary, name) for name in names}) if full_output else x


def solve_dare(
    a: ArrayLike,
    b: ArrayLike,
    q: ArrayLike,
    r: ArrayLike,
    *,
    tolerance: float | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> NDArray[np.float64]:
    """The stabilising solution of P = A'PA - A'PB (R + B'PB)^-1 B'PA + Q, for real matrices.

    The arguments are those of scipy.linalg.solve_discrete_are. An equation that has no such
    solution raises Error. Dense arrays of float64 are not copied if a and b have one order.
    """

    def is_by_columns(values: Any) -> bool:
        return isinstance(values, np.ndarray) and values.ndim == 2 and np.isfortran(values)

    def as_it_lies(name: str, values: Any, columns: bool) -> NDArray[np.float64]:
        return np.atleast_2d((by_columns if columns else take_on_host)(name, values, "float64"))

    columns = is_by_columns(a)
    given = (
        as_it_lies("a", a, columns),
        as_it_lies("b", b, columns),
        as_it_lies("q", q, is_by_columns(q)),
        as_it_lies("r", r, is_by_columns(r)),
    )
    n, m = len(given[0]), given[1].shape[1]
    for name, matrix, shape in zip("abqr", given, ((n, n), (n, m), (n, n), (m, m)), strict=True):
        if matrix.shape != shape:
            raise InputError(f"{name}: has shape {matrix.shape}; give {shape}")
    p = np.empty((n, n))
    settings = numeric_settings(
        device, transposed=not columns, tolerance=tolerance, threads=threads
    )
    strides = (n, n if columns else m, n, m, n)
    arrays = [(x.ctypes.data, stride) for x, stride in zip((*given, p), strides, strict=True)]
    _dare(n, m, *(value for pair in arrays for value in pair), settings, None)
    return p

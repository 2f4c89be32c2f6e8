"""One compressed matrix, real or complex, and its products at a steady pace."""

import copy
import ctypes
import numbers
import threading
import weakref
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import take_on_host
from ._calls import Setting
from ._library import InputError, function, library

DEVICES = ("auto", "cpu", "cuda")

_address, _size, _settings = ctypes.c_void_p, ctypes.c_int64, ctypes.POINTER(Setting)
_made, _columns = ctypes.POINTER(_address), (_address, _size)
_compress = function(
    "tlrs_lowrank_compress", _size, _size, *_columns, _address, _address, _settings, _made
)
_query = function("tlrs_lowrank_query", _address, ctypes.c_char_p, ctypes.POINTER(ctypes.c_double))
_apply = function("tlrs_lowrank_apply", _address, ctypes.c_int, _size, *_columns, *_columns)
_solve = function(
    "tlrs_lowrank_solve", _address, _size, *_columns, *_columns, _settings, _address, _address
)
_start = function("tlrs_realtime_start", _address, _settings, _made)
_step = function("tlrs_realtime_apply", _address, _address, _address)
_swap = function("tlrs_realtime_swap", _address, _address)
for _free in (library.tlrs_lowrank_free, library.tlrs_realtime_free):
    _free.argtypes, _free.restype = (_address,), None


def numeric_settings(device: str = "", **settings: Any) -> Any:
    """A list of tlrs_setting, without those that are None."""
    if device != "":
        if device not in DEVICES:
            raise InputError(f"device: cannot be {device!r}; give one of {', '.join(DEVICES)}")
        settings["device"] = DEVICES.index(device)
    listed = []
    for name, value in settings.items():
        if isinstance(value, numbers.Real):
            listed.append(Setting(name.encode(), float(value)))
        elif value is not None:
            raise InputError(f"{name}: cannot be {value!r}; give a number")
    return (Setting * (len(listed) + 1))(*listed)


def by_columns(name: str, values: Any, real: str, complex_: str | None = None) -> NDArray[Any]:
    """A column-major array on the host, after as few copies as may be."""
    if not isinstance(values, np.ndarray):
        values = take_on_host(name, values, real, complex_)
    turned: NDArray[Any] = take_on_host(name, values.T, real, complex_)
    return turned.T


def positions(name: str, xyz: ArrayLike | None, count: int) -> NDArray[np.float64] | None:
    if xyz is None:
        return None
    given = take_on_host(name, xyz, "float64")
    if given.shape not in ((count,), (count, 1), (count, 2), (count, 3)):
        raise InputError(f"{name}: has shape {given.shape}; give [{count}, 3], or fewer axes")
    padded = np.zeros((count, 3))
    padded[:, : given.size // count] = given.reshape(count, -1)
    return padded


class Owner:
    """Frees an object of the library when it is collected."""

    def __init__(self, pointer: ctypes.c_void_p, free: Any) -> None:
        self.pointer, self.lock = pointer, threading.Lock()
        self.release = weakref.finalize(self, free, pointer)
        self.release.atexit = False  # A daemon thread may still be using it.


class LowRank:
    """A matrix compressed so that |a - result|_F <= tolerance |a|_F. A real one stays real.

    `row_xyz` and `column_xyz` give positions, by which neighbours are put in one tile. Products
    keep the given order. They take a vector or columns, and give NumPy's in single precision.
    """

    __array_ufunc__ = None  # NumPy then leaves `x @ matrix` to __rmatmul__.

    def __init__(
        self,
        a: ArrayLike,
        tolerance: float = 1e-2,
        *,
        row_xyz: ArrayLike | None = None,
        column_xyz: ArrayLike | None = None,
        device: str = "auto",
        tile: int | None = None,
        threads: int | None = None,
    ) -> None:
        dense = by_columns("a", a, "float32", "complex64")
        if dense.ndim != 2 or dense.size == 0:
            raise InputError(f"a: has shape {dense.shape}; give a matrix that is not empty")
        rows, columns = dense.shape
        xyz = positions("row_xyz", row_xyz, rows), positions("column_xyz", column_xyz, columns)
        settings = numeric_settings(
            device, tolerance=tolerance, tile=tile, threads=threads, real=dense.dtype.kind == "f"
        )
        places = [None if side is None else side.ctypes.data for side in xyz]
        pointer = _address()
        _compress(rows, columns, dense.ctypes.data, rows, *places, settings, pointer)
        self._owner = Owner(pointer, library.tlrs_lowrank_free)
        self._adjoint = self._conjugate = False
        self.shape, self.dtype = (rows, columns), dense.dtype
        self.stored_bytes, self.error = int(self._query("stored_bytes")), self._query("error")
        self.device = "cpu" if self._query("gpu") < 0 else "cuda"

    def _query(self, name: str) -> float:
        value = ctypes.c_double()
        _query(self._owner.pointer, name.encode(), value)
        return value.value

    def _turned(self, conjugate: bool) -> "LowRank":
        view = copy.copy(self)
        view.shape, view._adjoint = (self.shape[1], self.shape[0]), not self._adjoint
        view._conjugate = self._conjugate != conjugate
        return view

    @property
    def H(self) -> "LowRank":
        """The adjoint, which shares the factors."""
        return self._turned(False)

    @property
    def T(self) -> "LowRank":
        """The transpose, likewise."""
        return self._turned(self.dtype.kind == "c")

    def _plain(self, what: str) -> ctypes.c_void_p:
        if self._adjoint or self._conjugate:
            raise InputError(f"{what}: cannot use .H or .T; compress the transposed array instead")
        return self._owner.pointer

    def _map(self, name: str, values: Any, side: int, call: Any) -> NDArray[Any]:
        """Gives call(count, input, stride, output, stride) columns as long as shape[side]."""
        given = by_columns(name, values, "float32", "complex64")
        length, other = self.shape[side], self.shape[1 - side]
        if given.ndim not in (1, 2) or len(given) != length:
            raise InputError(f"{name}: has shape {given.shape}; give [{length}] or [{length}, k]")
        if given.dtype.kind == "c" and self.dtype.kind == "f":
            real, imaginary = (self._map(name, x, side, call) for x in (given.real, given.imag))
            return np.asarray(real + np.complex64(1j) * imaginary)
        given = np.asfortranarray(given.conj() if self._conjugate else given, self.dtype)
        result = np.empty((other, *given.shape[1:]), self.dtype, order="F")
        with self._owner.lock:
            call(given.size // length, given.ctypes.data, length, result.ctypes.data, other)
        return result.conj() if self._conjugate else result

    def __matmul__(self, x: ArrayLike) -> NDArray[Any]:
        return self._map("x", x, 1, lambda *rest: _apply(self._owner.pointer, self._adjoint, *rest))

    def __rmatmul__(self, x: ArrayLike) -> NDArray[Any]:
        return (self.T @ by_columns("x", x, "float32", "complex64").T).T

    def matvec(self, x: ArrayLike) -> NDArray[Any]:
        """With rmatvec, this lets SciPy's solvers take the matrix."""
        return self @ x

    def rmatvec(self, y: ArrayLike) -> NDArray[Any]:
        return self.H @ y

    def solve(
        self, b: ArrayLike, *, iterations: int = 30, stop: float = 1e-6, damp: float = 0.0
    ) -> NDArray[Any]:
        """Minimises |A x - b|^2 + (damp |x|)^2 by LSQR, for each column of b."""
        pointer = self._plain("solve")
        settings = numeric_settings(iterations=iterations, stop=stop, damp=damp)
        return self._map("b", b, 0, lambda *rest: _solve(pointer, *rest, settings, None, None))

    def realtime(self, *, threads: int | None = None, first_core: int | None = None) -> "RealTime":
        """Starts a loop of products. On the CPU its threads spin until it is closed."""
        return RealTime(self, threads=threads, first_core=first_core)

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise InputError("a LowRank cannot be pickled; send the array, and compress it there")

    def __copy__(self) -> "LowRank":
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __repr__(self) -> str:
        return (
            f"<LowRank {self.shape[0]} x {self.shape[1]} {self.dtype} on {self.device}: "
            f"{self.stored_bytes} bytes, error {self.error:.2g}>"
        )


class RealTime:
    """Products of one vector each, in a steady time. It is a context, which closes it."""

    def __init__(
        self, matrix: LowRank, *, threads: int | None = None, first_core: int | None = None
    ) -> None:
        if not isinstance(matrix, LowRank):
            raise InputError("matrix: give a LowRank")
        pointer = _address()
        settings = numeric_settings(threads=threads, first_core=first_core)
        _start(matrix._plain("realtime"), settings, pointer)
        self._owner, self._swapping = Owner(pointer, library.tlrs_realtime_free), threading.Lock()
        self.shape, self.dtype = matrix.shape, matrix.dtype

    def _open(self) -> ctypes.c_void_p:
        if not self._owner.release.alive:
            raise InputError("the loop is closed; start another")
        return self._owner.pointer

    def _suits(self, vector: Any, side: int) -> bool:
        return (
            type(vector) is np.ndarray
            and (vector.dtype, vector.shape) == (self.dtype, (self.shape[side],))
            and vector.flags.c_contiguous
        )

    def __call__(self, x: Any, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """A x. No array is made if `out` is given and x has the matrix's dtype."""
        if not self._suits(x, 1):
            name = self.dtype.name
            x = take_on_host("x", x, name, name if self.dtype.kind == "c" else None)
            if x.shape != (self.shape[1],):
                raise InputError(f"x: has shape {x.shape}; give [{self.shape[1]}]")
        if out is None:
            out = np.empty(self.shape[0], self.dtype)
        elif not (self._suits(out, 0) and out.flags.writeable):
            raise InputError(f"out: give a writable, dense array of {self.shape[0]} {self.dtype}")
        with self._owner.lock:
            _step(self._open(), x.ctypes.data, out.ctypes.data)
        return out

    def swap(self, matrix: LowRank) -> None:
        """Changes the matrix between two products. Another thread may do this while they go on."""
        if not isinstance(matrix, LowRank):
            raise InputError("swap: give a LowRank")
        with self._swapping:
            _swap(self._open(), matrix._plain("swap"))

    def close(self) -> None:
        with self._swapping, self._owner.lock:
            self._owner.release()

    def __enter__(self) -> "RealTime":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""A compressed kernel: making one, opening one, and its MDC."""

import ctypes
import operator
import threading
import weakref
from collections.abc import Iterable
from functools import lru_cache
from os import PathLike
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import family_of, take
from ._callbacks import Call, Callbacks, Progress
from ._calls import Argument, Array, Setting, encode, is_text
from ._labels import plain_gathers
from ._library import InputError, function, library

Path = str | PathLike[str]
LONG_PRODUCT = 16  # With more gathers than this, a product shows progress and can be interrupted.

_handle, _pointer = ctypes.c_void_p, ctypes.POINTER
_creates = (_pointer(Argument), _pointer(Callbacks), _pointer(_handle))
_open, _compress = function("tlrs_tlr_open", *_creates), function("tlrs_tlr_compress", *_creates)
_save = function("tlrs_tlr_save", _handle, ctypes.c_char_p, _pointer(Callbacks))
_query = function("tlrs_tlr_query", _handle, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64)
_expand = function("tlrs_tlr_expand", _handle, ctypes.c_int64, ctypes.c_void_p)
_apply = function(
    "tlrs_tlr_apply", _handle, *2 * [_pointer(Array)], _pointer(Setting), _pointer(Callbacks)
)
library.tlrs_tlr_close.argtypes, library.tlrs_tlr_close.restype = (_handle,), None


@lru_cache(maxsize=64)
def settings_of(**settings: float) -> Any:
    listed = [Setting(name.encode(), value) for name, value in settings.items()]
    return (Setting * (len(listed) + 1))(*listed)


class Handle:
    """A context that gives the tlrs_tlr, and keeps other threads from using or closing it."""

    def __init__(self, pointer: ctypes.c_void_p) -> None:
        self.pointer, self.lock, self.users = pointer, threading.RLock(), 0
        self.release = weakref.finalize(self, library.tlrs_tlr_close, pointer)
        self.release.atexit = False  # A daemon thread may still be using it.

    def __enter__(self) -> ctypes.c_void_p:
        self.lock.acquire()
        if not self.release.alive:
            self.lock.release()
            raise InputError("the kernel is closed; open it again")
        self.users += 1
        return self.pointer

    def __exit__(self, *_: object) -> None:
        self.users -= 1
        self.lock.release()

    def close(self) -> None:
        with self.lock:
            if self.users:
                raise InputError("the kernel is in use; close it after the call has ended")
            self.release()


class Kernel:
    """The compressed slices of a survey, from `compress` or `open`.

    It stays loaded on its device from one call to the next, until it is closed or collected.
    `kernel[i]` decompresses a slice.
    """

    def __init__(self, handle: Handle, comm: Any) -> None:
        self.comm = comm
        self._handle = handle
        self._has_multiplied = False
        self.shape = tuple(int(self._query(name)) for name in ("slices", "sources", "receivers"))
        self.dt = float(self._query("dt"))
        self.nt, self.nfft = int(self._query("nt")), int(self._query("nfft"))
        self.dimensions = int(self._query("dimensions"))
        self.tolerance, self.error = float(self._query("tolerance")), float(self._query("error"))
        self.stored_bytes = int(self._query("stored_bytes"))
        self.dense_bytes = int(self._query("dense_bytes"))
        self.device = "cpu" if self._query("gpu") < 0 else "cuda"
        self.frequency = self._query("frequency", self.shape[0])
        self.source_xyz = self._query("source_xyz", self.shape[1], 3)
        self.receiver_xyz = self._query("receiver_xyz", self.shape[2], 3)
        self.receiver_weight = self._query("receiver_weight", self.shape[2])

    def _query(self, name: str, *shape: int) -> NDArray[np.float64]:
        values = np.empty(shape)
        with self._handle as handle:
            _query(handle, name.encode(), values.ctypes.data, values.size)
        values.flags.writeable = False
        return values

    def _product(self, x: Any, shape: tuple[int, ...], settings: Any, progress: Progress) -> Any:
        """The MDC of dense floats with 3 axes, as an array of that shape."""
        family = family_of(x)
        y, on_gpu, stream = family.empty(shape, "float32"), family.on_gpu, family.stream()
        source = Array(family.address(x), 0, 3, tuple(x.shape), on_gpu, stream)
        target = Array(family.address(y), 0, 3, shape, on_gpu, stream)
        with self._handle as handle:
            # Only a kernel's first product can warn, and callbacks would slow a short one.
            if self._has_multiplied and min(shape[0], shape[2]) <= LONG_PRODUCT:
                _apply(handle, source, target, settings, None)
                return y
            with Call(progress) as call:
                call.run(_apply, handle, source, target, settings)
            self._has_multiplied = True
        return y

    def apply(
        self,
        x: Any,
        adjoint: bool = False,
        conjugate: bool = False,
        *,
        batch: int | None = None,
        progress: Progress = True,
    ) -> Any:
        """The MDC of x[gather, trace, time], or of one gather, as mdc-apply gives it.

        The time axis is circular, of `nfft` samples with t = 0 at sample 0. Shorter traces count as
        padded with zeros. The result has x's times and kind of array, in single precision.
        """
        if hasattr(x, "dims"):
            x = plain_gathers("x", x, at_sources=adjoint)
        x = take("x", x, "float32")
        if x.ndim == 2:
            return self.apply(x[None], adjoint, conjugate, batch=batch, progress=progress)[0]
        if x.ndim != 3:
            raise InputError(f"x: has shape {tuple(x.shape)}; give [gather, trace, time]")
        limit = {} if batch is None else {"batch": operator.index(batch)}
        settings = settings_of(adjoint=bool(adjoint), conjugate=bool(conjugate), **limit)
        traces = self.shape[2 if adjoint else 1]
        if x.shape[1] != self.shape[1 if adjoint else 2]:
            traces = 1  # The library refuses x, so there is no need for a large result.
        return self._product(x, (x.shape[0], traces, x.shape[2]), settings, progress)

    def save(self, path: Path, *, progress: Progress = True) -> None:
        """Writes a .tlr file, which the programs read too."""
        with self._handle as handle, Call(progress) as call:
            call.run(_save, handle, encode("path", path))

    def close(self) -> None:
        self._handle.close()

    def __enter__(self) -> "Kernel":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> NDArray[np.complex64]:
        position = range(len(self))[operator.index(index)]
        values = np.empty(self.shape[1:], np.complex64)
        with self._handle as handle:
            _expand(handle, position, values.ctypes.data)
        return values

    def __reduce__(self) -> NoReturn:
        raise TypeError("a kernel cannot be copied or pickled; save it, and open it elsewhere")

    def __repr__(self) -> str:
        return (
            f"<tlrseis.Kernel of {self.shape[0]} slices of {self.shape[1]} x {self.shape[2]}, "
            f"{self.stored_bytes / 1e6:.3g} MB, error {self.error:.2g}, on {self.device}>"
        )


def create(maker: Any, call: Call, device: str, comm: Any, options: dict[str, Any]) -> Kernel:
    device, _, gpu = str(device).partition(":")
    if comm is not None and not hasattr(comm, "py2f"):
        raise InputError("comm: is no communicator; give one of mpi4py's")
    settings = {
        "device": device,
        "gpu": gpu or None,
        "communicator": None if comm is None else comm.py2f(),
    }
    for name, value in (settings | options).items():
        call.arguments.add(name, value)
    pointer = ctypes.c_void_p()
    call.run(maker, call.arguments.listed(), after=(pointer,))
    return Kernel(Handle(pointer), comm)


def open(
    *paths: Path | Iterable[Path],
    device: str = "auto",
    threads: int | None = None,
    memory: int | str | None = None,
    comm: Any = None,
) -> Kernel:
    """Opens a .tlr file, or all the parts of one kernel.

    `device` is "auto", "cpu", "cuda" or "cuda:N". With `comm`, an mpi4py communicator, the ranks
    share every call on the kernel, and each gets the whole result.
    """
    with Call(progress=False) as call:
        for item in paths:
            for path in item if isinstance(item, Iterable) and not is_text(item) else [item]:
                call.arguments.add_text("kernel", path)
        return create(_open, call, device, comm, {"threads": threads, "memory": memory})


def compress(
    slices: Any,
    *,
    frequency: ArrayLike | None = None,
    source_xyz: ArrayLike | None = None,
    receiver_xyz: ArrayLike | None = None,
    receiver_weight: ArrayLike | None = None,
    dt: float | None = None,
    nfft: int | None = None,
    nt: int | None = None,
    tol: float | None = None,
    denoise: bool = False,
    device: str = "auto",
    comm: Any = None,
    progress: Progress = True,
    **options: Any,
) -> Kernel:
    """Compresses slices[frequency, source, receiver], as tlr-compress does.

    `slices` is anything whose [i] gives a slice, and is read one slice at a time. It may also be a
    mapping with the names of a file of slices, or the paths of such files. `tol` is 1e-2 by
    default. `options` are the program's others; with `output`, the kernel is saved as it is made.
    """
    axes = {
        "frequency": frequency,
        "source_xyz": source_xyz,
        "receiver_xyz": receiver_xyz,
        "receiver_weight": receiver_weight,
    }
    with Call(progress) as call:
        call.arguments.add("slices", slices, large=True)
        for name, values in axes.items():
            if values is not None:
                call.arguments.add_axis("slices", name, values)
        named = {"dt": dt, "nfft": nfft, "nt": nt, "tol": tol, "denoise": denoise}
        return create(_compress, call, device, comm, named | options)

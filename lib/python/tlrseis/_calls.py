"""The structures of tlrseis.h, and Python's values as the arguments of a call."""

import ctypes
import numbers
import os
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ._arrays import NUMPY, Family, family_of, take, take_on_host
from ._library import InputError

ELEMENTS = ("float32", "float64", "complex64", "complex128")
Read = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)

# Beside the samples, the datasets and attributes that the library reads from each kind of file.
GATHER_AXES = ("time", "gather_xyz", "trace_xyz", "traveltime", "delay", "slowness")
SLICE_AXES = ("frequency", "source_xyz", "receiver_xyz", "receiver_weight", "dt", "nfft", "nt")
MODEL_AXES = ("x", "y", "z")
FILTER_AXES = ("frequency",)
# An xarray with these names may have them in any order.
NAMED_AXES = (("frequency", "source", "receiver"), ("gather", "trace", "time"))


class Array(ctypes.Structure):
    """tlrs_array."""

    _fields_ = (
        ("values", ctypes.c_void_p),
        ("element", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("shape", ctypes.c_int64 * 3),
        ("on_device", ctypes.c_int),
        ("stream", ctypes.c_void_p),
        ("read", Read),
        ("state", ctypes.c_void_p),
    )


class Argument(ctypes.Structure):
    """tlrs_argument."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("text", ctypes.c_char_p),
        ("array", ctypes.POINTER(Array)),
        ("kernel", ctypes.c_void_p),
    )


class Setting(ctypes.Structure):
    """tlrs_setting."""

    _fields_ = (("name", ctypes.c_char_p), ("value", ctypes.c_double))


def encode(name: str, text: Any) -> bytes:
    try:
        encoded = os.fsencode(text)
    except (TypeError, ValueError):
        raise InputError(f"{name}: cannot be {text!r}; give a text or a path") from None
    if b"\0" in encoded:
        raise InputError(f"{name}: has a null character; remove it")
    return encoded


def is_text(value: Any) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def describe(name: str, array: Any) -> Array:
    """For what `take` gave, which must outlive the result."""
    if array.ndim > 3:
        raise InputError(f"{name}: has shape {tuple(array.shape)}; give at most 3 axes")
    family = family_of(array)
    element = ELEMENTS.index(str(array.dtype).removeprefix("torch."))
    shape = tuple(array.shape)
    return Array(family.address(array), element, len(shape), shape, family.on_gpu, family.stream())


def is_lazy(values: Any) -> bool:
    """Whether it is a volume that is best read an entry at a time, as one on a disk is."""
    if isinstance(values, list | tuple):
        return bool(values) and len(getattr(values[0], "shape", ())) == 2
    if family_of(values) is not NUMPY:
        return False
    if type(values) in (np.ndarray, np.memmap):
        as_it_is = values.flags.c_contiguous and values.dtype in (np.float32, np.complex64)
        return values.ndim == 3 and not (as_it_is and values.flags.aligned)
    if hasattr(values, "shape"):
        return len(values.shape) == 3
    return hasattr(values, "__getitem__") and hasattr(values, "__len__")


class Arguments:
    """A list of tlrs_argument, with all that it points to.

    `guard` wraps a function that the library will call, so that its exception is not lost.
    """

    def __init__(self, guard: Callable[[Callable[..., None]], Callable[..., int]]) -> None:
        self.guard = guard
        self.items: list[Argument] = []
        self.kept: list[Any] = []
        self.family: Family = NUMPY  # that of the results

    def listed(self) -> Any:
        return (Argument * (len(self.items) + 1))(*self.items)

    def add_text(self, name: str, text: Any) -> None:
        self.items.append(Argument(encode(name, name), encode(name, text)))

    def add_kernel(self, name: str, handle: ctypes.c_void_p) -> None:
        self.items.append(Argument(encode(name, name), kernel=handle))

    def add_array(self, name: str, values: Any) -> None:
        """For small arrays, which go to the host in double precision."""
        array = take_on_host(name, values, "float64", "complex128")
        if name.endswith(("/traveltime", "/delay", "/gather_xyz")):
            array = np.atleast_2d(array)
        self.add_described(name, describe(name, array), array)

    def add_described(self, name: str, array: Array, owner: Any) -> None:
        self.kept.append(owner)
        self.items.append(Argument(encode(name, name), array=ctypes.pointer(array)))

    def add_lazy(self, name: str, values: Any) -> None:
        if len(values) == 0:
            raise InputError(f"{name}: is empty; check its shape")
        if not hasattr(values, "shape") or not isinstance(getattr(values, "dtype", 0), np.dtype):
            first = take_on_host(name, values[0], "float64", "complex64")
            shape, is_complex = tuple(first.shape), first.dtype.kind == "c"
        else:
            shape, is_complex = tuple(values.shape[1:]), values.dtype.kind == "c"
        if len(shape) != 2:
            raise InputError(f"{name}: has entries of shape {shape}; give an array of 3 axes")
        dtype = "complex64" if is_complex else "float64"

        def read(_: Any, index: int, address: int) -> None:
            entry = take_on_host(name, values[index], dtype, dtype if is_complex else None)
            if entry.shape != shape:
                raise InputError(f"{name}: entry {index} has shape {entry.shape}, not {shape}")
            ctypes.memmove(address, entry.ctypes.data, entry.nbytes)

        array = Array(None, ELEMENTS.index(dtype), 3, (len(values), *shape))
        array.read = Read(self.guard(read))
        self.add_described(name, array, values)

    def add_samples(self, name: str, values: Any) -> None:
        """For gathers and slices, which stay where they are. A lone gather gets its first axis."""
        for axes in NAMED_AXES:
            if hasattr(values, "transpose") and set(getattr(values, "dims", ())) == set(axes):
                values = values.transpose(*axes)
        if is_lazy(values):
            self.add_lazy(name, values)
            return
        array = take(name, values, "float32", "complex64")
        self.family = family_of(array)
        if array.ndim == 2:
            array = array[None]
        self.add_described(name, describe(name, array), array)

    def add_datasets(self, name: str, file: Any, large: bool) -> None:
        """From a result, an h5py.File or any other mapping with a file's names."""
        datasets = ChainMap(file, dict(getattr(file, "attrs", {})))
        axes: tuple[str, ...]
        if name == "source_filter":
            main, axes = "source_filter", FILTER_AXES
        elif "slices" in datasets:
            main, axes = "slices", SLICE_AXES
        else:
            main, axes = "data", MODEL_AXES if name == "velocity" else GATHER_AXES
        if main not in datasets:
            raise InputError(f"{name}: has no key {main!r}; add it")
        (self.add_samples if large else self.add_array)(name, datasets[main])
        for key in axes:
            if key in datasets:
                self.add_array(f"{name}/{key}", datasets[key])

    def add(self, name: str, value: Any, large: bool = False) -> None:
        if value is None:
            return
        if isinstance(value, bool | np.bool_):
            self.add_text(name, "true" if value else "false")
        elif is_text(value):
            self.add_text(name, value)
        elif isinstance(value, numbers.Integral):
            self.add_text(name, str(int(value)))
        elif isinstance(value, numbers.Real):
            self.add_text(name, f"{float(value):.17g}")
        elif isinstance(value, Mapping):
            self.add_datasets(name, value, large)
        elif isinstance(value, list | tuple) and value and all(map(is_text, value)):
            for text in [",".join(value)] if name == "fields" else value:
                self.add_text(name, text)
        else:
            (self.add_samples if large else self.add_array)(name, value)

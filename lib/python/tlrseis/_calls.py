"""The structures of tlrseis.h, and Python's values as the arguments of a call."""

import ctypes
import numbers
import os
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from . import _labels as labels
from ._arrays import FAINT, NUMPY, Family, TooFaint, family_of, take, take_on_host
from ._library import InputError

ELEMENTS = ("float32", "float64", "complex64", "complex128")
Read = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)

# Beside the samples, the datasets and attributes that the library reads from each kind of file.
GATHER_AXES = ("time", "gather_xyz", "trace_xyz", "traveltime", "delay", "slowness")
SLICE_AXES = ("frequency", "source_xyz", "receiver_xyz", "receiver_weight", "dt", "nfft", "nt")
MODEL_AXES = ("x", "y", "z")
FILTER_AXES = ("frequency",)
GATHER_ROLES = {"up": labels.AT_SOURCES, "input": labels.AT_RECEIVERS}
# Amplitudes keep their unit, and a slowness only marks plane waves.
OF_ANY_UNIT = ("wavelet", "signature", "source_filter", "source_weights", "slowness")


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


def layout_of(name: str, has_slices: bool) -> tuple[Sequence[labels.Role], Sequence[str]]:
    """The axes of an option's main dataset, and the names of its other datasets."""
    if name == "source_filter":
        return labels.SLICES[:1], FILTER_AXES
    if name == "velocity":
        return labels.MODEL, MODEL_AXES
    if name == "slices" or has_slices:
        return labels.SLICES, SLICE_AXES
    if name in ("up", "input", "direct", "wavelet", "signature"):
        return GATHER_ROLES.get(name, labels.GATHERS), GATHER_AXES
    return (), ()


class Arguments:
    """A list of tlrs_argument, with all that it points to.

    `guard` wraps a function that the library will call, so that its exception is not lost.
    """

    def __init__(self, guard: Callable[[Callable[..., None]], Callable[..., int]]) -> None:
        self.guard = guard
        self.items: list[Argument] = []
        self.kept: list[Any] = []
        self.family: Family = NUMPY  # that of the results
        self.inputs: dict[str, Any] = {}  # the main datasets
        self.axes: dict[str, Any] = {}  # their others, as in "direct/time"
        self.output: Any = None

    def listed(self) -> Any:
        """Ends the list."""
        for name, values in self.axes.items():
            owner, _, key = name.partition("/")
            if owner not in self.inputs:
                raise InputError(
                    f"{key}: is for an array given as {owner}, and there is none; drop it"
                )
            self.add_array(name, values)
        for name, values in self.inputs.items():
            if is_text(self.output) and labels.is_read_from(values, self.output):
                raise InputError(f"output: is the file of {name}; choose another name")
        return (Argument * (len(self.items) + 1))(*self.items)

    def add_text(self, name: str, text: Any) -> None:
        self.items.append(Argument(encode(name, name), encode(name, text)))

    def add_kernel(self, name: str, handle: ctypes.c_void_p) -> None:
        self.items.append(Argument(encode(name, name), kernel=handle))

    def add_array(self, name: str, values: Any) -> None:
        """For small arrays, which go to the host in double precision."""
        labels.check_coding(name, values, any_unit=name.endswith(OF_ANY_UNIT))
        array = take_on_host(name, values, "float64", "complex128")
        labels.check_complete(name, values, array)
        if name.endswith(("/traveltime", "/delay", "/gather_xyz")):
            array = np.atleast_2d(array)
        self.add_described(name, describe(name, array), array)

    def add_axis(self, owner: str, key: str, values: Any, file: Mapping[str, Any] = {}) -> None:
        """A later one takes the place of an earlier one."""
        if key in ("traveltime", "delay"):
            values = labels.in_order(key, values, GATHER_ROLES.get(owner, labels.GATHERS)[:2], file)
        self.axes[f"{owner}/{key}"] = values

    def add_described(self, name: str, array: Array, owner: Any) -> None:
        self.kept.append(owner)
        self.items.append(Argument(encode(name, name), array=ctypes.pointer(array)))

    def add_lazy(self, name: str, values: Any) -> None:
        if len(values) == 0:
            raise InputError(f"{name}: is empty; check its shape")
        if not hasattr(values, "shape") or not isinstance(getattr(values, "dtype", 0), np.dtype):
            first = take_on_host(name, values[0], "float64", "complex128")
            shape, is_complex = tuple(first.shape), first.dtype.kind == "c"
        else:
            shape, is_complex = tuple(values.shape[1:]), values.dtype.kind == "c"
        if len(shape) != 2:
            raise InputError(f"{name}: has entries of shape {shape}; give an array of 3 axes")
        dtype = "complex64" if is_complex else "float64"

        @cache
        def is_all_faint() -> bool:
            return all(abs(values[i]).max() < FAINT for i in range(len(values)))

        def read(_: Any, index: int, address: int) -> None:
            given = values[index]
            try:
                entry = take_on_host(name, given, dtype, dtype if is_complex else None)
            except TooFaint:  # The ends of a band may be, beside the other slices.
                if is_all_faint():
                    raise
                entry = np.ascontiguousarray(given, dtype)
            labels.check_complete(name, values, entry)
            if entry.shape != shape:
                raise InputError(f"{name}: entry {index} has shape {entry.shape}, not {shape}")
            ctypes.memmove(address, entry.ctypes.data, entry.nbytes)

        array = Array(None, ELEMENTS.index(dtype), 3, (len(values), *shape))
        array.read = Read(self.guard(read))
        self.add_described(name, array, values)

    def add_samples(self, name: str, values: Any) -> None:
        """For gathers and slices, which stay where they are. A lone gather gets its first axis."""
        labels.check_coding(name, values, any_unit=True)
        if is_lazy(values):
            self.add_lazy(name, values)
            return
        array = take(name, values, "float32", "complex64")
        labels.check_complete(name, values, array)
        self.family = family_of(array)
        if array.ndim == 2:
            array = array[None]
        self.add_described(name, describe(name, array), array)

    def add_input(self, name: str, values: Any, large: bool, file: Mapping[str, Any] = {}) -> None:
        """An array with the other datasets that it brings, or that its file has."""
        is_complex = getattr(getattr(values, "dtype", None), "kind", "") == "c"
        roles, keys = layout_of(name, is_complex or "slices" in file)
        self.inputs[name] = values
        values = labels.in_order(name, values, roles, file)
        (self.add_samples if large else self.add_array)(name, values)
        others = labels.coordinates(values, roles, keys)
        for key, other in (others | {key: file[key] for key in keys if key in file}).items():
            self.add_axis(name, key, other, file)

    def add_datasets(self, name: str, file: Any, large: bool) -> None:
        """From a result, an h5py.File or any other mapping with a file's names."""
        attrs = dict(labels.attributes(file))
        datasets = ChainMap(file.variables if hasattr(file, "ncattrs") else file, attrs)
        main = "slices" if name == "slices" or "slices" in datasets else "data"
        if name == "source_filter":
            main = name
        if main not in datasets:
            raise InputError(f"{name}: has no key {main!r}; add it")
        self.add_input(name, datasets[main], large, datasets)

    def add(self, name: str, value: Any, large: bool = False) -> None:
        if value is None:
            return
        if name == "output":
            self.output = value
        if isinstance(value, bool | np.bool_):
            self.add_text(name, "true" if value else "false")
        elif is_text(value):
            self.add_text(name, value)
        elif isinstance(value, numbers.Integral):
            self.add_text(name, str(int(value)))
        elif isinstance(value, numbers.Real):
            self.add_text(name, f"{float(value):.17g}")
        elif isinstance(value, Mapping) or hasattr(value, "createVariable"):
            self.add_datasets(name, value, large)
        elif isinstance(value, list | tuple) and value and all(map(is_text, value)):
            for text in [",".join(value)] if name == "fields" else value:
                self.add_text(name, text)
        else:
            self.add_input(name, value, large)

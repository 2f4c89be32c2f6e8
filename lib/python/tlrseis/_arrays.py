"""Hands arrays of NumPy, CuPy and PyTorch to the library, and makes results of the same kind."""

import sys
from typing import Any

import numpy as np

from ._library import InputError

Shape = tuple[int, ...]
FAINT = 1e-30  # An array with no larger value would lose digits in single precision.


class TooFaint(InputError):
    """All of an array's values are faint."""


class Family:
    """NumPy's arrays, and the base of the other kinds. A dtype is a name such as "float32"."""

    on_gpu = False

    def adopt(self, values: Any) -> Any:
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            raise ValueError("some of its values are masked")
        return np.asarray(values)

    def kind(self, array: Any) -> str:
        """As numpy.dtype.kind."""
        return str(array.dtype.kind)

    def dense(self, array: Any, dtype: str) -> Any:
        """The array itself if it is of that type and in C order, and otherwise a copy."""
        with np.errstate(over="raise", under="ignore"):
            made = np.require(array, dtype, ["C", "A"])
        faint = made.itemsize < array.itemsize and np.abs(made.flat[::1021]).max(initial=0) < FAINT
        if faint and 0 < np.abs(array).max(initial=0) < FAINT:
            raise TooFaint("its values are too small for single precision; scale them up")
        return made

    def empty(self, shape: Shape, dtype: str) -> Any:
        return np.empty(shape, dtype)

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def stream(self) -> int:
        """The CUDA stream on which the caller's work is queued."""
        return 0

    def to_numpy(self, array: Any) -> Any:
        return array


class CuPy(Family):
    on_gpu = True

    def __init__(self, device: Any) -> None:
        self.cupy, self.device = sys.modules["cupy"], device

    def adopt(self, values: Any) -> Any:
        return values

    def dense(self, array: Any, dtype: str) -> Any:
        if array.dtype == dtype and array.flags.c_contiguous:
            return array
        with self.device:
            return array.astype(dtype, order="C")

    def empty(self, shape: Shape, dtype: str) -> Any:
        if self.is_current():
            return self.cupy.ndarray(shape, dtype)
        with self.device:
            return self.cupy.ndarray(shape, dtype)

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def stream(self) -> int:
        if self.is_current():
            return int(self.cupy.cuda.get_current_stream().ptr)
        with self.device:
            return int(self.cupy.cuda.get_current_stream().ptr)

    def is_current(self) -> bool:
        """Asking takes less time than switching to the device and back."""
        return bool(self.cupy.cuda.runtime.getDevice() == self.device.id)

    def to_numpy(self, array: Any) -> Any:
        return array.get()


class Torch(Family):
    def __init__(self, device: Any) -> None:
        self.torch, self.device = sys.modules["torch"], device
        self.on_gpu = device.type == "cuda"

    def adopt(self, values: Any) -> Any:
        if self.device.type not in ("cpu", "cuda") or values.layout != self.torch.strided:
            raise ValueError("it is no dense tensor on the CPU or on an NVIDIA GPU")
        return values.detach().resolve_conj().resolve_neg()

    def kind(self, array: Any) -> str:
        return "c" if array.is_complex() else "f"

    def dense(self, array: Any, dtype: str) -> Any:
        return array.to(getattr(self.torch, dtype)).contiguous()

    def empty(self, shape: Shape, dtype: str) -> Any:
        return self.torch.empty(shape, dtype=getattr(self.torch, dtype), device=self.device)

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def stream(self) -> int:
        return int(self.torch.cuda.current_stream(self.device).cuda_stream) if self.on_gpu else 0

    def to_numpy(self, array: Any) -> Any:
        return array.cpu().numpy()


NUMPY = Family()


def family_of(values: Any) -> Family:
    """Neither CuPy nor PyTorch is imported here: a caller who has their arrays has done so."""
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    if cupy and isinstance(values, cupy.ndarray):
        return CuPy(values.device)
    if torch and isinstance(values, torch.Tensor):
        return Torch(values.device)
    return NUMPY


def take(name: str, values: Any, real: str | None, complex_: str | None = None) -> Any:
    """Gives a dense array of the same family, of one type if it is real and another if complex.

    Where that type is None, the values are refused. `name` is for messages.
    """
    family = family_of(values)
    try:
        array = family.adopt(values)
        kind = family.kind(array)
        dtype = complex_ if kind == "c" else real if kind in "biuf" else None
        if dtype is not None:
            return family.dense(array, dtype)
    except TooFaint as error:
        raise TooFaint(f"{name}: {error}") from None
    except FloatingPointError:
        raise InputError(f"{name}: is too large for single precision; scale it down") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: cannot be used as an array of numbers ({error})") from None
    wanted = "numbers" if real and complex_ else "real numbers" if real else "complex numbers"
    raise InputError(f"{name}: has the type {array.dtype}; give {wanted}")


def take_on_host(name: str, values: Any, real: str | None, complex_: str | None = None) -> Any:
    """As `take`, but always gives NumPy's."""
    return family_of(values).to_numpy(take(name, values, real, complex_))

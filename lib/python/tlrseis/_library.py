"""Loads libtlrseis, and turns its statuses into exceptions."""

import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

SONAME = "libtlrseis.so.0"
OK, EUSAGE, EDATA, EIO, ENOMEM, EDEVICE, ENUMERIC, ESTOPPED = range(8)

# The Debian and the conda-forge package of each library that ours is linked with.
PACKAGES = {
    "libfftw3": ("libfftw3-dev", "fftw"),
    "libgomp": ("libgomp1", "libgomp"),
    "libhdf5": ("libhdf5-dev", "hdf5"),
    "liblapack": ("liblapacke-dev", "openblas"),
    "libmatio": ("libmatio-dev", "libmatio"),
    "libmpi": ("libopenmpi-dev", "openmpi"),
    "libopenblas": ("libopenblas-dev", "openblas"),
    "libpng": ("libpng-dev", "libpng"),
    "libstdc++": ("libstdc++6", "libstdcxx"),
    "libz.": ("zlib1g", "zlib"),
    "libzip": ("libzip-dev", "libzip"),
}


class Error(Exception):
    """Any failure of the library. `status` is its tlrs_status."""

    def __init__(self, text: str, status: int = EUSAGE) -> None:
        super().__init__(text)
        self.status = status


class InputError(Error, ValueError):
    """An argument or a file is wrong."""


class Warning(UserWarning):
    """What a program would print as a warning."""


class Failure(ctypes.Structure):
    """tlrs_error."""

    _fields_ = (("status", ctypes.c_int), ("text", ctypes.c_char * 1024))


def explain(cause: str) -> str:
    """Adds the remedy to a message of the dynamic loader."""
    missing = Path(cause.partition(": ")[0]).name
    for start, (debian, conda) in PACKAGES.items():
        if missing.startswith(start):
            return f"{cause}; install the package {debian} (on conda-forge, {conda})"
    return f"{cause}; install tlrseis with pip, or set TLRS_LIB to the folder of {SONAME}"


def load() -> ctypes.CDLL:
    """Symbols stay local, so other modules may bring their own HDF5 and BLAS."""
    folder = Path(os.environ.get("TLRS_LIB") or Path(__file__).parent)
    try:
        return ctypes.CDLL(str(folder.absolute() / SONAME))
    except OSError as error:
        raise ImportError(explain(str(error))) from None


library = load()
library.tlrs_version.restype = ctypes.c_char_p
version: str = library.tlrs_version().decode()


def function(name: str, *types: Any) -> Callable[..., None]:
    """Binds a function that takes those types and then a tlrs_error. It releases the GIL."""
    bound = library[name]
    bound.argtypes = (*types, ctypes.POINTER(Failure))

    def call(*arguments: Any) -> None:
        failure = Failure()
        if status := bound(*arguments, failure):
            kind = InputError if status in (EUSAGE, EDATA) else Error
            raise kind(failure.text.decode(errors="replace"), status)

    return call

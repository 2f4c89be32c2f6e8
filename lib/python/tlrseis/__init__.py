"""Seismic inversion on tile low-rank frequency slices. The manual is docs/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

from ._callbacks import Result
from ._kernel import Kernel, compress, open
from ._library import Error, InputError, Warning, version
from ._problems import demultiple, image, marchenko, mdd, srme

if TYPE_CHECKING:
    from . import pylops as pylops

__version__ = version
__all__ = [
    "Error",
    "InputError",
    "Kernel",
    "Result",
    "Warning",
    "compress",
    "demultiple",
    "image",
    "marchenko",
    "mdd",
    "open",
    "srme",
]


def __getattr__(name: str) -> Any:
    """PyLops is imported only when `tlrseis.pylops` is first used."""
    if name == "pylops":
        return importlib.import_module(".pylops", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

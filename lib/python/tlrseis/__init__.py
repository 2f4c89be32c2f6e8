"""Seismic inversion on tile low-rank frequency slices. The manual is docs/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

from ._callbacks import Result
from ._control import fit_stochastic, solve_dare
from ._kernel import Kernel, compress, open
from ._library import Error, InputError, Warning, version
from ._lowrank import LowRank, RealTime
from ._problems import demultiple, image, marchenko, mdd, srme

if TYPE_CHECKING:
    from . import pylops as pylops

__version__ = version
__all__ = [
    "Error",
    "InputError",
    "Kernel",
    "LowRank",
    "RealTime",
    "Result",
    "Warning",
    "compress",
    "demultiple",
    "fit_stochastic",
    "image",
    "marchenko",
    "mdd",
    "open",
    "solve_dare",
    "srme",
]


def __getattr__(name: str) -> Any:
    """PyLops is imported only when `tlrseis.pylops` is first used."""
    if name == "pylops":
        return importlib.import_module(".pylops", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Seismic inversion on tile low-rank frequency slices. The manual is docs/python.md."""

from ._library import Error, InputError, Warning, version

__version__ = version
__all__ = ["Error", "InputError", "Warning"]

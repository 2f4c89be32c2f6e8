"""The programs that solve a problem with a kernel. Keywords are their options, with _ for -."""

import ctypes
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, overload

from numpy.typing import ArrayLike

from ._callbacks import Call, Callbacks, Progress, Result
from ._calls import GATHER_AXES, Argument, is_text
from ._kernel import Kernel, open
from ._library import InputError, function

_types = (ctypes.c_void_p, ctypes.POINTER(Argument), ctypes.POINTER(Callbacks))
PROBLEMS = {
    name: function(f"tlrs_tlr_{name}", *_types)
    for name in ("mdd", "marchenko", "image", "demultiple", "srme")
}


def solve(
    problem: str, kernel: Kernel, gathers: str | None, progress: Progress, options: dict[str, Any]
) -> Result:
    """`gathers` names the option whose axes may be among the keywords."""
    if not isinstance(kernel, Kernel):
        raise InputError(f"{problem}: needs a kernel first; get one from compress or open")
    others = {name: value for name, value in options.items() if isinstance(value, Kernel)}
    with ExitStack() as held:
        # Every thread takes its kernels in one order, so that no two wait for each other.
        handles = {
            id(one): held.enter_context(one._handle)
            for one in sorted([kernel, *others.values()], key=id)
        }
        with Call(progress) as call:
            for name, value in options.items():
                if name in others:
                    call.arguments.add_kernel(name, handles[id(value)])
                elif gathers and name in GATHER_AXES and value is not None:
                    call.arguments.add_axis(gathers, name, value)
                else:
                    call.arguments.add(name, value, large=name == gathers)
            call.run(PROBLEMS[problem], handles[id(kernel)], call.arguments.listed())
            return call.datasets


@overload
def mdd(
    down: Kernel,
    up: Any = None,
    *,
    to: Literal["kernel"],
    progress: Progress = True,
    **options: Any,
) -> Kernel: ...
@overload
def mdd(
    down: Kernel,
    up: Any = None,
    *,
    to: Literal["gathers", "slices"] = "gathers",
    progress: Progress = True,
    **options: Any,
) -> Result: ...
def mdd(
    down: Kernel, up: Any = None, *, to: str = "gathers", progress: Progress = True, **options: Any
) -> Result | Kernel:
    """Deconvolves the up-going by the down-going field, as mdd-invert does.

    `up` is gathers [virtual source, source, time], complex slices, a kernel, or their file. The
    result has "data" [virtual source, receiver, time], "adjoint" and "residual". With to="kernel"
    it is a kernel.
    """
    options = {"up": up, "to": to, **options}
    if to != "kernel":
        return solve("mdd", down, "up", progress, options)
    comm = getattr(down, "comm", None)
    with tempfile.TemporaryDirectory(prefix="tlrseis-") as folder:
        if options.get("output") is None and comm is None:
            options["output"] = Path(folder, "kernel.tlr")
        solve("mdd", down, "up", progress, options)
        return open(options["output"], device=options.get("device") or down.device, comm=comm)


def marchenko(
    reflection: Kernel,
    direct: Any = None,
    *,
    traveltime: ArrayLike | None = None,
    progress: Progress = True,
    **options: Any,
) -> Result:
    """Retrieves Green's functions and focusing functions, as marchenko-invert does.

    Give `direct` [point, station, time], with `traveltime` [point, station] unless it is to be
    picked; or else `velocity`, `wavelet`, and `points` or `levels`. The result has "data",
    "green_minus", "green_plus", "f_minus", "f_plus" and more.
    """
    options = {"direct": direct, "traveltime": traveltime, **options}
    return solve("marchenko", reflection, "direct", progress, options)


def spell_axis(axis: Any) -> str:
    if isinstance(axis, range) and axis:
        axis = (axis[0], axis[-1], axis.step)
    return (
        ":".join(map(str, axis)) if isinstance(axis, Sequence) and not is_text(axis) else str(axis)
    )


def image(
    reflection: Kernel,
    *,
    velocity: Any,
    wavelet: Any,
    grid: str | Sequence[float | Sequence[float]],
    progress: Progress = True,
    **options: Any,
) -> Result:
    """Images the subsurface, as marchenko-image does.

    `grid` gives x, y and z, each as a number, a range or (first, last, step). `velocity` is a
    number, a file, an xarray, or a mapping with "data", "x", "y" and "z". The result has "data"
    [x, y, z] and "single_scattering".
    """
    if isinstance(grid, Sequence) and not is_text(grid):
        grid = ",".join(map(spell_axis, grid))
    options = {"velocity": velocity, "wavelet": wavelet, "grid": grid, **options}
    return solve("image", reflection, None, progress, options)


def demultiple(
    reflection: Kernel, input: Any, *, progress: Progress = True, **options: Any
) -> Result:
    """Removes internal multiples from input[gather, station, time], as marchenko-demultiple does.

    Give `gather_xyz` too, unless there is a gather for each of the kernel's sources.
    """
    return solve("demultiple", reflection, "input", progress, {"input": input, **options})


def srme(recording: Kernel, *, progress: Progress = True, **options: Any) -> Result:
    """Removes surface multiples and the wavelet, as seis-srme does.

    The result has "slices", and can be given to `compress` as it is. With to="gathers" it has
    "data" and "multiples". Both have "source_filter".
    """
    return solve("srme", recording, None, progress, options)

"""What xarray, h5py, netCDF4 and pandas say of an array: its axes, coordinates, units and file."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._library import InputError


class Role(NamedTuple):
    """An axis: the dataset of its coordinates, and the words that its name may have."""

    coordinates: str
    words: str


SOURCE, RECEIVER = "source src nsrc shot s xs sx", "receiver rec nrec rcv geophone r xr gx rx"
SLICES = (
    Role("frequency", "frequency frequencie freq nfreq f omega bin"),
    Role("source_xyz", SOURCE),
    Role("receiver_xyz", RECEIVER),
)
MODEL = (Role("x", "x easting"), Role("y", "y northing"), Role("z", "z depth"))


def gather_roles(gather: str = "", trace: str = "") -> tuple[Role, ...]:
    return (
        Role("gather_xyz", f"gather virtual vs point {gather}"),
        Role("trace_xyz", f"trace station {trace}"),
        Role("time", "time t twt sample"),
    )


GATHERS = gather_roles()
AT_SOURCES, AT_RECEIVERS = gather_roles(RECEIVER, SOURCE), gather_roles(SOURCE, RECEIVER)
PACKING = ("scale_factor", "add_offset", "_Unsigned")
OUR_UNITS = re.compile(r"m²?|met(er|re)s?|mps|s|sec(ond)?s?|hz|hertz|cps|cycles?|per|or")


def attributes(values: Any) -> Mapping[str, Any]:
    if hasattr(values, "ncattrs"):  # netCDF4 unpacks and masks by itself.
        return {key: values.getncattr(key) for key in values.ncattrs() if key not in PACKING}
    found = getattr(values, "attrs", None)
    return found if isinstance(found, Mapping) else {}


def text_of(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def axis_names(values: Any) -> list[str]:
    """Those of xarray or netCDF4, or an h5py.Dataset's scales or labels."""
    if hasattr(values, "ncattrs"):
        return list(values.dimensions)
    names = []
    for axis in getattr(values, "dims", ()):
        scales = axis.values() if hasattr(axis, "attach_scale") else None
        name = axis if scales is None else scales[0].name if scales else axis.label
        names.append(str(name).rpartition("/")[2])
    own = getattr(values, "name", None)
    return [str(own).rpartition("/")[2]] if names == [""] else names


def role_of(name: str, roles: Sequence[Role], file: Mapping[str, Any]) -> int | None:
    """An axis is known by the file's coordinates along it, or else by its name's first word."""
    along = [
        number
        for number, role in enumerate(roles)
        if name and role.coordinates in file and name in axis_names(file[role.coordinates])
    ]
    if len(along) == 1:
        return along[0]
    for word in re.findall("[a-z]+", name.lower()):
        for number, role in enumerate(roles):
            if {word, word.removesuffix("s") if len(word) > 3 else word} & {*role.words.split()}:
                return number
    return None


def in_order(name: str, values: Any, roles: Sequence[Role], file: Mapping[str, Any] = {}) -> Any:
    """Gives an array with named axes in the order of the last of those roles."""
    names = axis_names(values)
    if not 2 <= len(names) <= len(roles):
        return values
    roles = roles[-len(names) :]
    claims = [role_of(axis, roles, file) for axis in names]
    known = {role: axis for axis, role in enumerate(claims) if claims.count(role) == 1}
    known.pop(None, None)
    if all(role == axis for role, axis in known.items()):
        return values
    others = set(range(len(names))) - set(known.values())
    if len(others) > 1 or not hasattr(values, "transpose"):
        wanted = ", ".join(role.words.split()[0] for role in roles)
        raise InputError(
            f"{name}: has the axes [{', '.join(names)}]; give them as [{wanted}], or give its "
            "file's path"
        )
    order = [known.get(role, min(others, default=0)) for role in range(len(names))]
    return values.transpose(*(values.dims[axis] for axis in order))


def coordinates(values: Any, roles: Sequence[Role], keys: Sequence[str]) -> dict[str, Any]:
    """Those of `keys` that an array brings with it. Its axes are in order."""
    own = getattr(values, "coords", {})
    found = {}
    for axis, name, role in zip(
        tuple(getattr(values, "dims", ()))[::-1],
        axis_names(values)[::-1],
        roles[::-1],
        strict=False,
    ):
        if role.coordinates.endswith("_xyz") or role_of(name, [role], {}) is None:
            continue
        if not hasattr(axis, "attach_scale"):
            scale = own[axis] if axis in own else None  # noqa: SIM401 (get makes up an index)
        elif len(axis) and "not a netCDF variable" not in text_of(axis[0].attrs.get("NAME")):
            scale = axis[0]
        else:
            scale = None
        if scale is not None and not re.search("bin|sample|^nfreq", name.lower()):
            found[role.coordinates] = scale
    return found | {key: own[key] for key in keys if key in own}


def check_coding(name: str, values: Any, any_unit: bool) -> None:
    """Refuses what would mean something else in a file, whose readers unpack and convert."""
    attrs, cause = attributes(values), ""
    units = "" if any_unit else text_of(attrs.get("units", ""))
    words = re.findall(r"[^\W\d_]+", re.sub(r"^ms\^?-1$", "m/s", units.lower()))
    columns = "".join(str(column).lower() for column in getattr(values, "columns", ()))
    if not all(map(OUR_UNITS.fullmatch, words)):
        cause = f"has units {units!r}; convert it to m, s or Hz, or give its file's path"
    elif np.any(attrs.get("scale_factor", 1) != 1) or np.any(attrs.get("add_offset", 0) != 0):
        cause = "has a scale_factor or an add_offset; unpack it, or give its file's path"
    elif text_of(attrs.get("_Unsigned")).lower() == "true" and values.dtype.kind == "i":
        cause = "is marked as unsigned; unpack it, or give its file's path"
    elif text_of(attrs.get("positive")).lower() == "up":
        cause = "is positive up; give depths, or its file's path"
    elif sorted(columns) == ["x", "y", "z"] and columns != "xyz":
        cause = f"has the columns {', '.join(columns)}; give x, y, z"
    if cause:
        raise InputError(f"{name}: {cause}")


def check_complete(name: str, values: Any, part: Any) -> None:
    """Refuses a part of an array, on the host, that has the array's mark of a missing value."""
    attrs = attributes(values)
    for key in ("_FillValue", "missing_value"):
        for mark in np.ravel(attrs.get(key, ())):
            if isinstance(mark, np.number) and mark != 0 and (part == mark).any():
                raise InputError(f"{name}: has the value {mark}, which is its {key}; replace it")


def plain_gathers(name: str, values: Any, at_sources: bool) -> Any:
    """Labelled gathers as NumPy's [gather, trace, time]."""
    check_coding(name, values, any_unit=True)
    array = np.asarray(in_order(name, values, AT_SOURCES if at_sources else AT_RECEIVERS))
    check_complete(name, values, array)
    return array


def is_read_from(values: Any, path: Any) -> bool:
    """Whether an h5py object, a memmap or an xarray comes from that file."""
    own = getattr(getattr(values, "file", values), "filename", None)
    encoding = getattr(values, "encoding", None)
    if own is None and isinstance(encoding, Mapping):
        own = encoding.get("source")
    try:
        return isinstance(own, str | os.PathLike) and os.path.samefile(own, path)
    except OSError:
        return False

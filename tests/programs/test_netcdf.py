"""Inputs saved by xarray and netCDF mean what their axes' names and their attributes say."""

import re
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from surveys import read

RANDOM = np.random.default_rng(5)
FOOT = 0.3048
# Three of everything, so that no shape gives the order away.
XYZ = np.array([[0.0, 1, 2], [10, 1, 4], [20, 1, 8]])
SLICES = RANDOM.normal(size=(3, 3, 3)) + 1j * RANDOM.normal(size=(3, 3, 3))
DATA = RANDOM.normal(size=(3, 3, 3)).astype("f4")
AXIS = np.array([0.0, 200, 400])
PACKED = {"dtype": "i2", "scale_factor": 2e-4, "add_offset": 0.5, "_FillValue": -32768}


def slices():
    axes = ("frequency", "source", "receiver")
    return xr.Dataset(
        {
            "real": (axes, SLICES.real),
            "imag": (axes, SLICES.imag),
            "source_xyz": (("source", "xyz"), XYZ),
            "receiver_xyz": (("receiver", "xyz"), XYZ + 1),
            "receiver_weight": ("receiver", [10.0, 20, 30]),
        },
        {"frequency": 31.25 * np.arange(1, 4)},
        {"dt": 0.004, "nfft": 8},
    ).copy(deep=True)


def gathers():
    return xr.Dataset(
        {
            "data": (("gather", "trace", "time"), DATA),
            "gather_xyz": (("gather", "xyz"), XYZ),
            "trace_xyz": (("trace", "xyz"), XYZ + 1),
        },
        {"time": 0.004 * np.arange(3)},
    ).copy(deep=True)


def model():
    velocity = np.broadcast_to(1500 + 3 * AXIS, (3, 3, 3)).copy()
    return xr.Dataset({"data": (("x", "y", "z"), velocity)}, {"x": AXIS, "y": AXIS, "z": AXIS})


def marked(dataset, name, **attributes):
    dataset[name].attrs.update(attributes)
    return dataset


def in_units(dataset, **units):
    for name, (unit, size) in units.items():
        dataset[name] = (dataset[name].dims, dataset[name].values / size, {"units": unit})
    return dataset


def saved(dataset, folder, **encoding):
    dataset.to_netcdf(folder / "in.nc", engine="netcdf4", encoding=encoding)
    return folder / "in.nc"


@pytest.fixture
def compress(run, tmp_path):
    def expanded(path, *options):
        log = run("tlr-compress", path, *options, "--tol", 1e-5, "-o", tmp_path / "k.tlr")["log"]
        run("tlr-info", tmp_path / "k.tlr", "--expand", tmp_path / "back.h5")
        return tmp_path / "back.h5", log

    return expanded


@pytest.mark.parametrize("names", [{}, {"source": "i", "receiver": "j"}])
def test_slices_follow_their_names_units_and_packing(compress, tmp_path, names):
    given = in_units(
        slices(),
        source_xyz=("km", 1e3),
        receiver_xyz=("feet", FOOT),
        receiver_weight=("ft", FOOT),
        frequency=("rad s-1", 0.5 / np.pi),
    )
    back, _ = compress(saved(given.rename(names).transpose(), tmp_path, real=PACKED))
    np.testing.assert_allclose(read(back, "slices"), SLICES, atol=2e-4)
    for name in ("source_xyz", "receiver_xyz", "receiver_weight", "frequency"):
        np.testing.assert_allclose(read(back, name), slices()[name])


def test_the_axes_option_overrules_names_with_a_warning(compress, tmp_path):
    back, log = compress(saved(slices(), tmp_path), "--axes", "frs")
    np.testing.assert_allclose(read(back, "slices"), SLICES.transpose(0, 2, 1), atol=1e-4)
    assert "another order than --axes" in log


@pytest.mark.parametrize("order", [("time", "trace", "gather"), ("trace", "gather", "time")])
def test_gathers_follow_their_names_units_and_packing(run, tmp_path, order):
    given = in_units(gathers(), time=("ms", 1e-3), gather_xyz=("km", 1e3))
    path = saved(given.transpose("xyz", *order), tmp_path, data=PACKED | {"zlib": True})
    run("seis-import", path, "--to", "gathers", "-o", tmp_path / "out.h5")
    for name, expected in gathers().variables.items():
        np.testing.assert_allclose(read(tmp_path / "out.h5", name), expected, atol=1.1e-4)


def test_models_and_arrivals_give_the_same_traveltimes_in_any_form(run, tmp_path):
    flat = np.c_[AXIS, np.zeros((3, 2))]
    with h5py.File(tmp_path / "r.h5", "w") as file:
        file["slices"] = np.full((40, 3, 3), 1e-5, "c8")
        file["frequency"] = np.arange(40) / (256 * 0.008)
        file["source_xyz"] = file["receiver_xyz"] = flat
        file.attrs.update(dt=0.008, nfft=256)
    run("tlr-compress", tmp_path / "r.h5", "-o", tmp_path / "r.tlr")
    (tmp_path / "points.txt").write_text("0 0 300\n200 0 200\n400 0 350\n")

    def traveltimes(*options):
        out = ("--iterations", 1, "--device", "cpu", "-o", tmp_path / "g.h5")
        run("marchenko-invert", "--reflection", tmp_path / "r.tlr", *options, *out)
        return read(tmp_path / "g.h5", "traveltime")

    points = ("--wavelet", "ricker:8", "--points", tmp_path / "points.txt", "--velocity")
    expected = traveltimes(*points, saved(model(), tmp_path))
    given = in_units(model(), data=("ft/s", FOOT), x=("km", 1e3), z=("ft", -FOOT))
    given = marked(given, "z", positive="up").transpose()
    packed = {"dtype": "i2", "scale_factor": 0.2, "_Unsigned": "true", "_FillValue": -1}
    found = traveltimes(*points, saved(given, tmp_path, data=packed))
    np.testing.assert_allclose(found, expected, rtol=1e-4)

    time = 0.008 * np.arange(128)
    phase = (np.pi * 8 * (time - expected[..., None])) ** 2
    arrivals = xr.Dataset(
        {
            "data": (("point", "station", "time"), (1 - 2 * phase) * np.exp(-phase)),
            "traveltime": (("point", "station"), 1e3 * expected, {"units": "ms"}),
            "gather_xyz": (("point", "xyz"), np.loadtxt(tmp_path / "points.txt")),
            "trace_xyz": (("station", "xyz"), flat),
        },
        {"time": time},
    )
    found = traveltimes("--direct", saved(arrivals.transpose(), tmp_path))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def with_hole(dataset, name, value=np.nan):
    dataset[name][1, 2, 0] = value
    return dataset


def dated():
    return gathers().assign_coords(time=np.datetime64("2024-01-31", "ns") + 4000000 * np.arange(3))


HOLE = "missing value, NaN or Inf in gather 1, trace 2"
REFUSED = [
    (HOLE, with_hole(gathers(), "data"), {"data": {"_FillValue": -999.25}}),
    (HOLE, with_hole(gathers(), "data"), {"data": PACKED}),
    (HOLE, marked(with_hole(gathers(), "data", 9.9), "data", missing_value=[7, 9.9]), {}),
    (HOLE, marked(with_hole(gathers(), "data", 50), "data", valid_range=[-9.0, 9.0]), {}),
    (HOLE, marked(with_hole(gathers(), "data", -5), "data", valid_min=-4.0), {"data": PACKED}),
    ("missing value.*source 2, receiver 0", with_hole(slices(), "imag"), {"imag": PACKED}),
    ("position 0 of /trace_xyz", marked(gathers(), "trace_xyz", missing_value=3.0), {}),
    ("units 'degrees_east'", marked(gathers(), "trace_xyz", units="degrees_east"), {}),
    ("positive up", marked(slices(), "source_xyz", positive="up"), {}),
    ("order z, y, x", slices().assign_coords(xyz=["z", "y", "x"]), {}),
    ("different orders", slices().assign(imag=slices()["imag"].T), {}),
    ("counts from a date", dated(), {}),
    ("dimension without coordinates", gathers().drop_vars("time"), {}),
    ("units 'ms'", marked(model(), "z", units="ms"), {}),
    ("formula_terms", marked(model(), "z", formula_terms="sigma: z"), {}),
]


@pytest.mark.parametrize(("cause", "dataset", "encoding"), REFUSED, ids=[r[0] for r in REFUSED])
def test_what_cannot_be_followed_is_refused(run, tmp_path, cause, dataset, encoding):
    path = saved(dataset, tmp_path, **encoding)
    program, output = ("tlr-compress", "k.tlr") if "real" in dataset else ("seis-export", "o.sgy")
    assert re.search(cause, run.refused(program, path, "-o", tmp_path / output))


def test_values_never_written_and_classic_files_are_refused(run, tmp_path):
    path = saved(gathers().drop_vars("data"), tmp_path)
    with netCDF4.Dataset(path, "a") as file:
        file.createVariable("data", "f4", ("gather", "trace", "time"))[:2] = DATA[:2]
    assert "in gather 2" in run.refused("seis-export", path, "-o", tmp_path / "o.sgy")
    gathers().to_netcdf(path, format="NETCDF3_CLASSIC")
    assert "nccopy" in run.refused("seis-export", path, "-o", tmp_path / "o.sgy")


def test_a_fill_value_of_zero_is_a_zero(run, tmp_path):
    path = saved(with_hole(gathers(), "data"), tmp_path, data={"_FillValue": 0})
    run("seis-import", path, "--to", "gathers", "-o", tmp_path / "out.h5")
    assert np.array_equal(
        read(tmp_path / "out.h5", "data"), with_hole(gathers(), "data", 0)["data"]
    )


def bytes_read():
    """By this process and by the children that it has waited for."""
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="no count of bytes read")
def test_compressed_chunks_are_read_once(run, tmp_path):
    data = RANDOM.normal(size=(48, 16, 512)).astype("f4")  # more than HDF5's own cache holds
    spent = {}
    for name, gathers_a_chunk in [("single", 1), ("shared", 40), ("virtual", None)]:
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            if gathers_a_chunk:
                file.create_dataset(
                    "data", data=data, chunks=(gathers_a_chunk, 16, 512), compression=1
                )
            else:
                layout = h5py.VirtualLayout(data.shape, "f4")
                layout[:] = h5py.VirtualSource(tmp_path / "shared.h5", "data", data.shape)
                file.create_virtual_dataset("data", layout)
            file["time"] = 0.004 * np.arange(512)
            file["gather_xyz"], file["trace_xyz"] = (
                np.outer(range(n), [9, 0, 0]) for n in (48, 16)
            )
        before = bytes_read()
        run("seis-import", tmp_path / f"{name}.h5", "--to", "gathers", "-o", tmp_path / "out.h5")
        spent[name] = bytes_read() - before
        np.testing.assert_allclose(read(tmp_path / "out.h5", "data"), data, atol=1e-6)
    assert max(spent.values()) < spent["single"] + data.nbytes

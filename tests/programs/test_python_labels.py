"""The Python package reads an array as its names, coordinates and attributes say, or refuses it."""

import h5py
import numpy as np
import pytest
import tlrseis
from python_arrays import compress
from surveys import misfit, noise_survey, write_gathers

xarray = pytest.importorskip("xarray")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tlrseis.Warning")]
SURVEY = noise_survey(sources=(4, 3), receivers=(4, 3), nfft=64, bins=range(3, 20))
SURVEY.receivers[:] = SURVEY.sources
GATHERS = np.random.default_rng(0).normal(size=(12, 12, 12))
TIME = SURVEY.dt * np.arange(-3, 9)


@pytest.fixture(scope="module")
def kernel():
    return compress(SURVEY, device="cpu")


def test_slices_bring_their_frequencies(kernel, tmp_path):
    named = xarray.DataArray(
        SURVEY.slices.swapaxes(1, 2), {"freq": kernel.frequency}, ("freq", "rec", "src")
    )
    with h5py.File(SURVEY.write(tmp_path / "s.h5"), "r+") as file:
        file["frequency"].make_scale()
        file["slices"].dims[0].attach_scale(file["frequency"])
        for slices in (named, file["slices"]):
            made = compress(SURVEY, slices, frequency=None, device="cpu")
            assert np.array_equal(made.frequency, kernel.frequency)
            assert np.array_equal(list(made), list(kernel))
        assert (tlrseis.compress(file, receiver_weight=np.full(12, 7)).receiver_weight == 7).all()


def test_gathers_follow_their_names_and_times(kernel):
    wanted = tlrseis.mdd(kernel, GATHERS, time=TIME, iterations=2)["data"]
    for names in (("gather", "trace", "time"), ("virtual_source", "sources", "t")):
        named = xarray.DataArray(GATHERS, {names[2]: TIME}, names).T
        assert np.array_equal(tlrseis.mdd(kernel, named, iterations=2)["data"], wanted)
        assert misfit(tlrseis.mdd(kernel, named[..., 0], iterations=2)["data"], wanted[:1]) < 1e-5
        assert np.array_equal(kernel.apply(named, True), kernel.apply(GATHERS, True))


def test_a_model_follows_its_names(kernel):
    axis = np.linspace(-20, 160, 7)
    axes = {"x": axis, "y": axis, "z": axis}
    model = xarray.DataArray(2000 + 5 * np.broadcast_to(axis, (7, 7, 7)), axes, ("x", "y", "z"))
    options = {"wavelet": "ricker:30", "scale": 0.1, "iterations": 1}
    wanted = tlrseis.image(
        kernel, velocity={"data": model.values, **axes}, grid="0:20:10,0,120", **options
    )
    for velocity in (model.T, xarray.Dataset({"data": model.T})):
        found = tlrseis.image(kernel, velocity=velocity, grid=[range(0, 30, 10), 0, 120], **options)
        assert np.array_equal(found["data"], wanted["data"])


@pytest.mark.parametrize(
    ("dataset", "attrs", "cause"),
    [
        ("time", {"units": "ms"}, "up/time: has units 'ms'"),
        ("gather_xyz", {"units": "ft"}, "has units 'ft'"),
        ("gather_xyz", {"positive": "up"}, "positive up"),
        ("data", {"scale_factor": 0.5}, "unpack it"),
        ("data", {"_FillValue": np.float32(1)}, "its _FillValue"),
        ("data", {"DIMENSION_LABELS": ["time", "trace", "gather"]}, r"as \[gather, trace, time\]"),
        ("data", {"units": "Pa", "_FillValue": -999.0}, "output: is the file of up"),
        ("time", {"units": "seconds"}, "output: is the file of up"),
    ],
)
def test_an_open_file_is_never_misread_or_replaced(kernel, tmp_path, dataset, attrs, cause):
    up, places = np.ones((12, 12, 12), "f4"), SURVEY.sources
    path = write_gathers(tmp_path / "up.h5", up, places, places, SURVEY.dt)
    with h5py.File(path, "r+") as file:
        file[dataset].attrs.update(attrs)
        with pytest.raises(tlrseis.InputError, match=cause):
            tlrseis.mdd(kernel, file, output=path if "output" in cause else None)


def test_the_units_of_plane_waves_are_accepted(kernel):
    slowness = xarray.DataArray([0.1], attrs={"units": "s/km"})
    with pytest.raises(tlrseis.InputError, match="holds plane waves"):
        tlrseis.marchenko(kernel, {"data": GATHERS[:1], "slowness": slowness}, scale=0.1)


def test_an_axis_needs_its_array(kernel):
    with pytest.raises(tlrseis.InputError, match="time: is for an array given as up"):
        tlrseis.mdd(kernel, kernel, time=TIME)


def test_only_slices_that_are_all_faint_are_refused(kernel):
    slices = SURVEY.slices.astype(complex)
    slices[[0, -1]] *= 1e-50
    assert np.array_equal(compress(SURVEY, slices, device="cpu")[5], kernel[5])
    with pytest.raises(tlrseis.InputError, match="too small"):
        compress(SURVEY, 1e-50 * slices)

"""Our outputs, as segyio, xarray, ncdump, h5py and matplotlib see them."""

import runpy
import subprocess
import sys
from pathlib import Path

import h5py
import matplotlib.image
import numpy as np
import pytest
import segyio
import xarray
from launch import ROOT, Running
from matplotlib.figure import Figure

DATA = np.random.default_rng(4).normal(size=(3, 4, 25)).astype("f4")
GATHER_XYZ = np.array([500000.25, 6200000.5, 12.5]) + np.outer(np.arange(3), [25, 3, 0])
TRACE_XYZ = np.array([500100.75, 6200040.0, 200.125]) + np.outer(np.arange(4), [12.5, 0, 1])
GRID = {"x": -50 + 12.5 * np.arange(3), "y": 20.0 * np.arange(4), "z": 100 + 2.5 * np.arange(25)}
PLOT = ROOT / "scripts" / "plot.py"


def save(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


def save_gathers(folder, start=-0.0125, dt=0.0025, **changes):
    time = start + dt * np.arange(25)
    usual = {"data": DATA, "time": time, "gather_xyz": GATHER_XYZ, "trace_xyz": TRACE_XYZ}
    return save(folder / "gathers.h5", **usual | changes)


def open_tape(path):
    if path.suffix == ".su":
        return segyio.su.open(path, ignore_geometry=True, endian=sys.byteorder)
    return segyio.open(path, ignore_geometry=True)


@pytest.mark.parametrize("name", ["out.sgy", "out.su"])
def test_segyio_reads_gathers_back(run, tmp_path, name):
    start = -0.0125 if name == "out.sgy" else -0.01
    run("seis-export", save_gathers(tmp_path, start), "--gathers", "2,0", "-o", tmp_path / name)
    with open_tape(tmp_path / name) as tape:
        np.testing.assert_array_equal(tape.trace.raw[:], DATA[[2, 0]].reshape(8, 25))
        np.testing.assert_allclose(tape.samples, 1000 * start + 2.5 * np.arange(25))

        def lengths(x, y, z, sign):
            values = [tape.attributes(byte)[:] for byte in (x, y, z, 71, 69)]
            return np.c_[
                values[0] / -values[3], values[1] / -values[3], sign * values[2] / -values[4]
            ]

        np.testing.assert_array_equal(lengths(73, 77, 49, 1), GATHER_XYZ[[2, 0]].repeat(4, 0))
        np.testing.assert_array_equal(lengths(81, 85, 41, -1), np.tile(TRACE_XYZ, (2, 1)))
        assert tape.attributes(segyio.su.fldr)[:].tolist() == [3] * 4 + [1] * 4
        assert name == "out.su" or b"seis-export" in bytes(tape.text[0])


def test_segyio_reads_an_image_as_a_cube(run, tmp_path):
    run("seis-export", save(tmp_path / "image.h5", data=DATA, **GRID), "-o", tmp_path / "out.sgy")
    with segyio.open(tmp_path / "out.sgy") as tape:
        np.testing.assert_array_equal(segyio.tools.cube(tape), DATA)
        np.testing.assert_allclose(tape.samples, GRID["z"])
        np.testing.assert_array_equal(tape.attributes(segyio.su.cdpx)[::4] / 1000, GRID["x"])


@pytest.mark.parametrize("name", ["out.sgy", "out.su"])
def test_times_that_the_old_fields_cannot_hold_come_back(run, tmp_path, name):
    run("seis-export", save_gathers(tmp_path, -0.0125, 1 / 3000), "-o", tmp_path / name)
    run("seis-import", tmp_path / name, "--to", "gathers", "-o", tmp_path / "back.h5")
    with h5py.File(tmp_path / "back.h5") as file:
        np.testing.assert_array_equal(file["data"], DATA)
        np.testing.assert_allclose(file["time"], -0.0125 + np.arange(25) / 3000, atol=1e-8)


@pytest.mark.parametrize(("name", "endian"), [("out.su", "big"), ("out.sgy", "little")])
def test_the_byte_order_can_be_chosen(run, tmp_path, name, endian):
    run("seis-export", save_gathers(tmp_path, 0), "--endian", endian, "-o", tmp_path / name)
    opener = segyio.su.open if name == "out.su" else segyio.open
    with opener(tmp_path / name, ignore_geometry=True, endian=endian) as tape:
        np.testing.assert_array_equal(tape.trace.raw[:], DATA.reshape(12, 25))
        np.testing.assert_allclose(tape.samples, 2.5 * np.arange(25))


@pytest.mark.parametrize(
    ("name", "start", "dt", "count", "warning"),
    [
        ("out.sgy", 0, 0.04, 3, "up to 32767"),
        ("out.su", -40, 0.08, 3, "16-bit delrt"),
        ("out.sgy", -40, 0.004, 66000, "66000 samples"),
    ],
)
def test_axes_beyond_16_bits_are_kept_with_a_warning(
    run, bring, tmp_path, name, start, dt, count, warning
):
    data, time = np.resize(DATA, (1, 1, count)), start + dt * np.arange(count)
    stations = {"gather_xyz": GATHER_XYZ[:1], "trace_xyz": TRACE_XYZ[:1]}
    source = save_gathers(tmp_path, data=data, time=time, **stations)
    assert warning in run("seis-export", source, "-o", tmp_path / name)["log"]
    got = bring((tmp_path / name).read_bytes(), "--to", "gathers")
    np.testing.assert_array_equal(got["data"], data)
    np.testing.assert_allclose(got["time"], time, atol=1e-9)


def test_an_image_with_falling_axes_is_written_rising(run, tmp_path):
    falling = {name: axis[::-1] for name, axis in GRID.items()}
    image = save(tmp_path / "image.h5", data=DATA[::-1, ::-1, ::-1], **falling)
    run("seis-export", image, "-o", tmp_path / "out.sgy")
    np.testing.assert_array_equal(segyio.tools.cube(str(tmp_path / "out.sgy")), DATA)
    arguments = [save_gathers(tmp_path), "--memory", "1M", "-o", tmp_path / "no.sgy"]
    assert "one gather takes" in run.refused("seis-export", *arguments)


@pytest.mark.slow
def test_an_image_larger_than_the_memory_limit(tmp_path):
    data = np.arange(2 * 8000 * 1000, dtype="f4").reshape(2, 8000, 1000)
    axes = {"x": [0, 10], "y": 10.0 * np.arange(8000)[::-1], "z": 5.0 * np.arange(1000)}
    image = save(tmp_path / "image.h5", data=data, **axes)
    peak = 0
    with Running("seis-export", image, "--memory", "48M", "-o", tmp_path / "out.sgy") as job:
        while job.process.poll() is None:
            status = Path(f"/proc/{job.process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in status if "VmHWM" in line)])
        assert job.end()[0] == 0
    assert 0 < peak <= 48 * 1024
    np.testing.assert_array_equal(segyio.tools.cube(str(tmp_path / "out.sgy")), data[:, ::-1])


@pytest.mark.parametrize("kind", ["gathers", "image"])
def test_a_picture_shows_each_value_in_its_place(run, tmp_path, kind):
    run.needs("libpng")
    if kind == "gathers":
        source, choice, section = save_gathers(tmp_path), ["--gathers", 2], DATA[2]
    else:
        source = save(tmp_path / "image.h5", data=DATA, **GRID)
        choice, section = ["--y", 21], DATA[:, 1]
    clip = run("seis-export", source, *choice, "--clip", 90, "-o", tmp_path / "out.png")["clip"]
    assert np.mean(np.abs(section) <= clip) == pytest.approx(0.9, abs=0.02)
    grey = matplotlib.image.imread(tmp_path / "out.png")
    left, top, width, height = 120, 56, 800, 640
    x = (left + width * (np.arange(len(section)) + 0.5) / len(section)).astype(int)
    y = (top + height * (np.arange(25) + 0.5) / 25).astype(int)
    np.testing.assert_allclose(
        grey[np.ix_(y, x)].T, np.clip(0.5 - section / clip / 2, 0, 1), atol=0.04
    )
    assert grey[top : top + height, : left - 10].min() == grey[top + height + 10 :].min() == 0


@pytest.mark.parametrize(
    ("cause", "changes"),
    [
        ("NaN or Inf in gather 0", {"data": DATA * np.nan}),
        ("does not rise evenly", {"time": np.arange(25) ** 2}),
        ("/trace_xyz has shape (3, 3) where (4, 3)", {"trace_xyz": GATHER_XYZ}),
        ("does not hold real numbers", {"data": DATA * 1j}),
        ("do not fit 4-byte floats", {"data": DATA.astype(float) * 1e60}),
    ],
)
def test_faulty_gathers_are_refused(run, tmp_path, cause, changes):
    source = save_gathers(tmp_path, **changes)
    assert cause in run.refused("seis-export", source, "-o", tmp_path / "out.sgy")


def test_an_unknown_extension_is_a_misuse(run, tmp_path):
    arguments = [save_gathers(tmp_path), "-o", tmp_path / "out.jpg"]
    assert ".png" in run.refused("seis-export", *arguments, status=2)


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
@pytest.mark.parametrize(
    ("options", "name", "axes", "units"),
    [
        (["--to", "slices"], "slices", ("frequency", "source", "receiver"), ("frequency", "Hz")),
        (["--to", "gathers"], "data", ("gather", "trace", "time"), ("time", "s")),
        (["--to", "model", "--dx", 5, "--dz", 5], "data", ("x", "y", "z"), ("z", "m")),
    ],
)
def test_outputs_describe_themselves(run, tmp_path, options, name, axes, units):
    path = tmp_path / "it's é.h5"
    run("seis-import", save_gathers(tmp_path), *options, "-o", path)
    with h5py.File(path) as file:
        assert tuple(axis[0].name[1:] for axis in file[name].dims) == axes
        values = file[name][:]
    with xarray.open_dataset(path, engine="netcdf4") as opened:
        assert opened[name].dims == axes
        assert opened[name].values.tobytes() == values.tobytes()
        assert opened[units[0]].attrs["units"] == units[1]
        assert opened.attrs["command"].startswith("seis-import ")
        assert opened.attrs["tlrseis_version"] in run.call("seis-import", "--version").stdout
    header = subprocess.run(["ncdump", "-h", path], capture_output=True, text=True, check=True)
    assert f"{name}({', '.join(axes)})" in header.stdout


def plotted(*words):
    script, figure = runpy.run_path(str(PLOT)), Figure()
    script["draw"](figure, script["parse_arguments"]([str(word) for word in words]))
    return figure.axes


def test_plot_draws_gathers_with_window_and_residuals(tmp_path):
    traveltime, residual = (
        np.arange(12).reshape(3, 4) / 200,
        np.array([[1, 0.5, 0.1]]) ** [[1], [2], [3]],
    )
    path = save_gathers(tmp_path, traveltime=traveltime, residual=residual, other=2 * DATA)
    with h5py.File(path, "a") as file:
        file.attrs["window_offset"] = 0.01
    section, history, _ = plotted(f"{path}:/other", "--gather", 2)
    np.testing.assert_array_equal(section.collections[0].get_array(), 2 * DATA[2].T)
    np.testing.assert_allclose(section.lines[1].get_ydata(), traveltime[2] - 0.01)
    np.testing.assert_array_equal(history.lines[-1].get_ydata(), residual[2])


@pytest.mark.heavy
def test_plot_draws_an_input_the_difference_and_the_scan(tmp_path):
    scan = {"scanned_scale": [1, 2, 4], "scale_scan": [1, 0.5, 3]}
    result = save_gathers(tmp_path, data=DATA / 4, **scan).rename(tmp_path / "result.h5")
    with h5py.File(result, "r+") as file:
        file.attrs["scale"] = 2.1
        backwards = {name: file[name][:][::-1] for name in ("gather_xyz", "trace_xyz")}
    given = save_gathers(tmp_path, data=DATA[::-1, ::-1], **backwards)
    *sections, curve = plotted(result, "--input", given, "--gather", 0)[:4]
    for axes, share in zip(sections, (0.25, 1, 0.75), strict=True):
        np.testing.assert_allclose(axes.collections[0].get_array(), share * DATA[0].T, rtol=1e-6)
        assert axes.collections[0].get_clim() == sections[1].collections[0].get_clim()
    assert list(curve.lines[0].get_ydata()) == scan["scale_scan"]
    assert curve.lines[1].get_xdata()[0] == 2.1
    with pytest.raises(Exception, match="check --input"):
        plotted(result, "--input", save_gathers(tmp_path, gather_xyz=GATHER_XYZ + 500))


def test_plot_draws_images_slices_and_kernels(run, tmp_path):
    image = save(tmp_path / "image.h5", data=DATA, single_scattering=-DATA, **GRID)
    np.testing.assert_array_equal(
        plotted(image, "--x", -26)[1].collections[0].get_array(), -DATA[2].T
    )
    column = save(image, data=DATA[:1, :1], x=[5], y=[0], z=GRID["z"])
    assert plotted(column)[0].get_xlim() == (4.5, 5.5)
    slices, kernel = tmp_path / "slices.h5", tmp_path / "k.tlr"
    run("seis-import", save_gathers(tmp_path, data=np.ones_like(DATA) * DATA[0, 0]), "-o", slices)
    assert plotted(slices)[0].collections[0].get_array().shape == (3, 4)
    summary = run("tlr-compress", slices, "-o", kernel, "--tile", 4, "--shared-bases", "off")
    ranks, sizes, _ = plotted(kernel)
    assert ranks.images[0].get_array().tolist() == [[1]]
    assert 1e6 * sizes.lines[0].get_ydata().sum() == pytest.approx(summary["stored_bytes"])
    subprocess.run([sys.executable, PLOT, kernel, "-o", tmp_path / "k.png"], check=True)
    assert matplotlib.image.imread(tmp_path / "k.png").std() > 0

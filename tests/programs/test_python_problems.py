"""The Python package's solvers give what the programs write, dataset for dataset."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
import tlrseis
from python_arrays import compress, host
from small_surveys import load
from surveys import grid, misfit, noise_survey, write_gathers

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tlrseis.Warning")]
DT, STEPS = 0.004, {"scale": 0.1, "iterations": 4, "stop": 0}
NUMBERINGS = {"gather", "trace", "source", "receiver", "iteration", "xyz"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    square = noise_survey(sources=(4, 3), receivers=(4, 3), nfft=64)
    turned = replace(square, receivers=square.sources, sources=square.sources[::-1])
    for name, survey in (("down", noise_survey(0)), ("up", noise_survey(1)), ("r", turned)):
        compress(survey, output=folder / f"{name}.tlr", device="cpu")
    return folder


@pytest.fixture
def agrees(run, tmp_path, to_device):
    """Compares a result with the output of a program, whose options may be keywords."""

    def check(result, program, *args, but=(), **options):
        for name, value in options.items():
            args += (f"--{name.replace('_', '-')}", *([] if value is True else [value]))
        summary = run(program, *args, "--device", to_device.device, "-o", tmp_path / "out.h5")
        with h5py.File(tmp_path / "out.h5") as file:
            names = {name for name, item in file.items() if isinstance(item, h5py.Dataset)}
        wanted = load(tmp_path / "out.h5")
        assert set(result) == names - NUMBERINGS - set(but)
        for name, values in result.items():
            assert (
                np.array_equal(host(values), wanted[name])
                or misfit(host(values), wanted[name]) < 1e-4
            )
        assert result.attrs == pytest.approx(
            {name: wanted[name] for name in result.attrs}, rel=1e-4
        )
        assert set(result.summary) == set(summary) - {"log", "already_finished"}
        assert result.summary["mdc_applications"] == summary["mdc_applications"]

    return check


@pytest.mark.parametrize("options", [{}, {"causal": True, "batch": 2}, {"solver": "direct"}])
def test_mdd_of_gathers(folder, tmp_path, agrees, to_device, options):
    down, options = (
        tlrseis.open(folder / "down.tlr", device=to_device.device),
        options | {"damp": 0.1},
    )
    up = np.random.default_rng(0).normal(size=(5, 15, 12)).astype("f4")
    up[3] *= 1e-14
    given = to_device(up)
    result = tlrseis.mdd(down, given, **options)
    assert type(result["data"]) is type(given)
    path = write_gathers(tmp_path / "up.h5", up, np.zeros((5, 3)), down.source_xyz, DT)
    agrees(result, "mdd-invert", down=folder / "down.tlr", up=path, **options, but=["gather_xyz"])


def test_mdd_follows_the_axes_that_it_is_given(folder, tmp_path, agrees, to_device):
    down = tlrseis.open(folder / "down.tlr", device=to_device.device)
    up, weights = np.random.default_rng(0).normal(size=(2, 15, 12)), np.arange(15.0)
    places, traces = down.receiver_xyz[[7, 2]], down.source_xyz[::-1]
    path = write_gathers(tmp_path / "up.h5", up, places, traces, DT, -3)
    np.savetxt(tmp_path / "w.txt", weights)
    axes = {"time": DT * np.arange(-3, 9), "trace_xyz": traces}
    options = {"mute": 3000, "two_sided": True, "iterations": 5}
    common = options | {"source_weights": weights, "virtual_sources": [7, 2]}
    options |= {"down": folder / "down.tlr", "source_weights": tmp_path / "w.txt"}
    with h5py.File(path) as file:
        for given, more in ((to_device(up), axes), (file, {}), (path, {})):
            result = tlrseis.mdd(down, given, **more, **common)
            agrees(result, "mdd-invert", up=path, virtual_sources="7,2", **options)


def test_mdd_of_slices_and_kernels(run, folder, tmp_path, agrees, to_device):
    down, up = (tlrseis.open(folder / f"{n}.tlr", device=to_device.device) for n in ("down", "up"))
    files = {"down": folder / "down.tlr", "up": folder / "up.tlr"}
    direct = {"solver": "direct", "damp": 0.1}
    agrees(tlrseis.mdd(down, up, iterations=4), "mdd-invert", **files, iterations=4)
    for given in (up, to_device(np.array(list(up)))):
        slices = tlrseis.mdd(down, given, to="slices", **direct)
        agrees(slices, "mdd-invert", **files, to="slices", **direct)
    kernel = tlrseis.mdd(down, up, to="kernel", tol=1e-4, **direct)
    assert misfit(list(kernel), host(slices["slices"])) < 2e-4
    written = tlrseis.mdd(down, up, iterations=4, output=tmp_path / "file.h5")
    assert not written
    assert set(tlrseis.mdd(down, up, fields=["data", "residual"])) & {"data", "adjoint"} == {"data"}
    assert written.summary["iterations"] == 4
    assert (
        misfit(load(tmp_path / "file.h5")["data"], tlrseis.mdd(down, up, iterations=4)["data"])
        < 1e-6
    )


def test_faint_gathers_beside_dead_ones_are_not_lost(folder, tmp_path):
    down, out = tlrseis.open(folder / "down.tlr", device="cpu"), tmp_path / "out.h5"
    options = {"batch": 1, "iterations": 2, "gather_xyz": down.receiver_xyz[:3], "output": out}
    up = np.random.default_rng(0).normal(size=(3, 15, 12))
    with pytest.raises(tlrseis.Error, match="after a first batch of zeros"):
        tlrseis.mdd(down, up * [[[0]], [[0]], [[1e-60]]], **options)
    wanted = tlrseis.mdd(down, up[1], iterations=2)["data"][0]
    for size, batch in ((1, 1), (1e-60, 2)):
        tlrseis.mdd(down, up * [[[0]], [[size]], [[1e-60]]], **options | {"batch": batch})
        assert misfit(load(out)["data"][1] / size, wanted) < 1e-5


@pytest.fixture
def reflection(folder, to_device):
    return tlrseis.open(folder / "r.tlr", device=to_device.device)


def ricker(count):
    phase = (np.pi * 30 * DT * (np.arange(count) - count // 2)) ** 2
    return (1 - 2 * phase) * np.exp(-phase)


def test_marchenko(folder, reflection, tmp_path, agrees, to_device):
    points, files = grid(3, 1, 8.0, depth=130.0), {"reflection": folder / "r.tlr"}
    np.savetxt(tmp_path / "p.txt", points)
    write_gathers(tmp_path / "w.h5", ricker(21)[None, None], [[0, 0, 0]], [[0, 0, 0]], DT, -10)
    made = tlrseis.marchenko(reflection, points=points, velocity=2000, wavelet=ricker(21), **STEPS)
    sources = {"points": tmp_path / "p.txt", "velocity": 2000, "wavelet": tmp_path / "w.h5"}
    agrees(made, "marchenko-invert", **files, **sources, **STEPS)

    direct, times = made["green_plus"], made["traveltime"]
    path = write_gathers(
        tmp_path / "d.h5", direct, points, reflection.receiver_xyz, DT, traveltime=times
    )
    result = tlrseis.marchenko(reflection, to_device(direct), traveltime=to_device(times), **STEPS)
    agrees(result, "marchenko-invert", **files, direct=path, **STEPS, but=["gather_xyz"])
    one = tlrseis.marchenko(reflection, direct[1], traveltime=times[1], **STEPS)
    assert misfit(one["f_plus"][0], host(result["f_plus"][1])) < 1e-4
    with pytest.raises(tlrseis.Error, match=r"traveltime has shape \(2, 12\)"):
        tlrseis.marchenko(reflection, direct, traveltime=times[:2])

    waves = {"velocity": 2000, "wavelet": "ricker:30", "levels": 130, **STEPS}
    result = tlrseis.marchenko(reflection, angles=[-5, 0.5], **waves)
    agrees(result, "marchenko-invert", **files, angles="-5,0.5", **waves)


def test_image_in_segments_of_two_lengths(folder, reflection, agrees):
    options = {"velocity": 2000, "wavelet": "ricker:30", "scale": 0.1, "exact_products": True}
    options["grid"] = "0:33:3,0:20:2,90:150:5"
    result = tlrseis.image(reflection, **options)
    agrees(result, "marchenko-image", reflection=folder / "r.tlr", **options)


def test_image_through_a_model(folder, reflection, tmp_path, agrees):
    axis = np.linspace(-20, 160, 7)
    model = {"data": 2000 + np.broadcast_to(axis, (7, 7, 7)), "x": axis, "y": axis, "z": axis}
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file.update(model)
    options = {"wavelet": "ricker:30", "exact_products": True, **STEPS}
    result = tlrseis.image(
        reflection, velocity=model, grid=[(0, 20, 10), (0, 5, 5), (110, 140, 10)], **options
    )
    given = {"reflection": folder / "r.tlr", "velocity": tmp_path / "v.h5"}
    agrees(result, "marchenko-image", **given, grid="0:20:10,0:5:5,110:140:10", **options)


def test_demultiple(folder, reflection, tmp_path, agrees, to_device):
    shots = np.random.default_rng(0).normal(size=(3, 12, 24)).astype("f4")
    places = reflection.source_xyz[:3]
    path = write_gathers(tmp_path / "x.h5", shots, places, reflection.receiver_xyz, DT)
    result = tlrseis.demultiple(reflection, to_device(shots), gather_xyz=places, **STEPS)
    agrees(result, "marchenko-demultiple", reflection=folder / "r.tlr", input=path, **STEPS)


@pytest.mark.parametrize("to", ["slices", "gathers"])
def test_srme_and_what_follows_it(folder, reflection, tmp_path, agrees, to):
    options = {"signature": "ricker:60", "iterations": 3, "batch": 5, "exact_products": True}
    result = tlrseis.srme(reflection, to=to, **options)
    agrees(result, "seis-srme", kernel=folder / "r.tlr", to=to, **options)
    if to == "slices":
        assert misfit(list(tlrseis.compress(result)), result["slices"]) < 1e-2
    waves = {"velocity": 2000, "wavelet": "ricker:30", "levels": 130, "free_surface": True, **STEPS}
    (tmp_path / "out.h5").rename(tmp_path / "filter.h5")
    green = tlrseis.marchenko(reflection, source_filter=result, **waves)
    files = {"reflection": folder / "r.tlr", "source_filter": tmp_path / "filter.h5"}
    agrees(green, "marchenko-invert", **files, **waves)


def test_a_kernel_stays_loaded_and_each_call_gets_its_own_form(tmp_path, to_device):
    survey = noise_survey()
    kernel = compress(survey, output=tmp_path / "k.tlr", device=to_device.device)
    up, x = np.ones((1, 15, 16), "f4").cumsum(1), np.ones((9, 16)).cumsum(0)
    first = kernel.apply(x), tlrseis.mdd(kernel, up)["data"]
    weighted = tlrseis.mdd(kernel, up, source_weights=np.arange(15))["data"]
    assert misfit(weighted, first[1]) > 0.01
    assert np.array_equal(kernel.apply(x), first[0])
    assert np.array_equal(tlrseis.mdd(kernel, up)["data"], first[1])
    with (tmp_path / "k.tlr").open("r+b") as file:
        file.truncate(100)
    assert np.array_equal(kernel.apply(x), first[0])

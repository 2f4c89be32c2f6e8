"""seis-separate against the exact fields of one source above the receivers and one below."""

import h5py
import numpy as np
import pytest
from scipy.special import hankel2

VELOCITY, DENSITY, FREQUENCY = 1600.0, 1100.0, np.array([25.0, 37.5])


def one_way(xyz, source, dimensions):
    """Pressure, and vz from Newton's law: -dp/dz = i omega density vz."""
    omega = 2 * np.pi * FREQUENCY[:, None]
    k, distance = omega / VELOCITY, np.linalg.norm(xyz - source, axis=1)
    if dimensions == 2:
        pressure, slope = hankel2(0, k * distance), -k * hankel2(1, k * distance)
    else:
        pressure = np.exp(-1j * k * distance) / distance
        slope = -(1j * k + 1 / distance) * pressure
    return np.array(
        [pressure, -slope * (xyz[:, 2] - source[2]) / distance / (1j * omega * DENSITY)]
    )


def save(path, values, receivers, sources=((0, 0, 0), (50, 0, 0))):
    with h5py.File(path, "w") as file:
        file.update(slices=values, frequency=FREQUENCY, source_xyz=sources, receiver_xyz=receivers)
        file.attrs.update(dt=0.004, nfft=100)
    return path


def separate(run, folder, pressure, vz, *options):
    outputs = {name: folder / f"{name}.h5" for name in ("down", "up")}
    medium = ["--velocity", VELOCITY, "--density", DENSITY]
    files = ["--pressure", pressure, "--vz", vz, "--down", outputs["down"], "--up", outputs["up"]]
    summary = run("seis-separate", *files, *medium, *options)
    for name, path in outputs.items():
        with h5py.File(path) as file:
            summary[name] = file["slices"][:]
    return summary


def receivers_on(steps, counts):
    """A shuffled lattice about the origin, turned by 25 degrees."""
    nodes = np.stack(np.meshgrid(*(np.arange(n) - n // 2 for n in counts)), -1).reshape(-1, 2)
    xy = (nodes * steps) @ [1, 1j] * np.exp(np.deg2rad(25) * 1j)
    return np.random.default_rng(1).permutation(np.c_[xy.real, xy.imag, np.zeros(len(xy))])


@pytest.mark.parametrize(("dimensions", "counts"), [(2, (121, 1)), (3, (101, 75))])
def test_oblique_waves_separate_on_a_lattice(run, tmp_path, dimensions, counts):
    xyz = receivers_on((12.5, 17), counts)
    down, up = (one_way(xyz, np.array([0, 0, z]), dimensions) for z in (-300, 400))
    pressure, vz = np.stack([down + up, down - up], 2)  # two shots
    surveyed = np.round(xyz + np.array([5e5, 6e6, 200]))
    got = separate(
        run,
        tmp_path,
        save(tmp_path / "p.h5", pressure, surveyed),
        save(tmp_path / "vz.h5", -4 * vz[:, ::-1, ::-1], surveyed[::-1], ((50, 0, 0), (0, 0, 0))),
        *["--vz-polarity", "up", "--vz-scale", 0.25],
    )
    assert got["dimensions"] == dimensions and "warning" not in got["log"]
    inner = np.linalg.norm(xyz, axis=1) < 250  # up to 40 degrees, and far from the edges

    def error(estimate, truth):
        return np.linalg.norm((estimate - truth)[:, inner]) / np.linalg.norm(truth[:, inner])

    vertical = (pressure[:, 0] - DENSITY * VELOCITY * vz[:, 0]) / 2
    assert error(got["up"][:, 0], up[0]) < 0.5 * error(vertical, up[0])
    assert error(got["up"][:, 1], -up[0]) < 0.03
    assert error(got["down"][:, 1], down[0]) < 0.03


@pytest.mark.parametrize("disorder", [(4, 4, 0), (0, 0, 5)])
def test_other_receivers_get_normal_incidence_and_a_warning(run, tmp_path, disorder):
    random = np.random.default_rng(2)
    xyz = receivers_on((10, 10), (6, 5)) + disorder * random.uniform(-1, 1, (30, 3))
    pressure, vz = random.normal(size=(2, 2, 2, 30)) + 1j
    files = save(tmp_path / "p.h5", pressure, xyz), save(tmp_path / "vz.h5", vz / 1e8, xyz)
    got = separate(run, tmp_path, *files)
    assert "normal incidence" in got["log"] and "check --vz-scale" in got["log"]
    np.testing.assert_allclose(got["up"], (pressure - DENSITY * VELOCITY * vz / 1e8) / 2, atol=1e-6)


def test_different_receivers_are_refused(run, tmp_path):
    xyz, values = receivers_on((10, 10), (6, 1)), np.ones((2, 2, 6), "c8")
    pressure, vz = save(tmp_path / "p.h5", values, xyz), save(tmp_path / "vz.h5", values, xyz + 3)
    outputs = ["--down", tmp_path / "down.h5", "--up", tmp_path / "up.h5"]
    assert "receivers" in run.refused("seis-separate", "--pressure", pressure, "--vz", vz, *outputs)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.h5", "vz.h5"]


def test_a_narrow_grid_with_a_hole_gets_both_warnings(run, tmp_path):
    xyz, values = receivers_on((10, 30), (20, 3))[1:], np.ones((2, 2, 59), "c8")
    files = save(tmp_path / "p.h5", values, xyz), save(tmp_path / "vz.h5", values / 2e6, xyz)
    log = separate(run, tmp_path, *files)["log"]
    assert "only 3 receivers across" in log and "1 places of the grid" in log

"""Many focal points in a velocity model, whose eikonal solves are shared."""

import h5py
import numpy as np
import pytest
from surveys import misfit, read

GRADIENT = np.array([0.2, 0, 0.8])
STATIONS = np.c_[np.arange(0, 401, 50.0), np.zeros((9, 2))]


def speed(xyz):
    return 1600 + xyz @ GRADIENT


def gradient_times(points):
    slope, distance = np.linalg.norm(GRADIENT), np.linalg.norm(points[:, None] - STATIONS, axis=2)
    ratio = (slope * distance) ** 2 / (2 * speed(points)[:, None] * speed(STATIONS))
    return np.arccosh(1 + ratio) / slope


@pytest.fixture(scope="module")
def job(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("traveltimes")
    with h5py.File(folder / "r.h5", "w") as file:
        frequency = np.arange(20) / (128 * 0.008)
        delay = np.exp(-2j * np.pi * 0.2 * frequency)
        file["slices"] = (0.5 * delay[:, None, None] * np.eye(9)).astype("c8")
        file.update(frequency=frequency, source_xyz=STATIONS, receiver_xyz=STATIONS)
        file.attrs.update(dt=0.008, nfft=128)
    run("tlr-compress", folder / "r.h5", "-o", folder / "r.tlr")
    axes = {"x": np.arange(0, 401, 20.0), "y": [0.0], "z": np.arange(0, 401, 20.0)}
    with h5py.File(folder / "v.h5", "w") as file:
        file.update(axes, data=speed(np.stack(np.meshgrid(*axes.values(), indexing="ij"), -1)))
    given = ("--reflection", folder / "r.tlr", "--velocity", folder / "v.h5")
    return (*given, "--wavelet", "ricker:8", "--iterations", 2)


def test_a_list_of_points_gets_the_times_of_a_gradient(run, job, tmp_path, device):
    points = np.random.default_rng(0).uniform([20, 0, 100], [380, 0, 380], (500, 3))
    np.savetxt(tmp_path / "points.txt", points)
    out = tmp_path / "g.h5"
    summary = run("marchenko-invert", *job, "--points", tmp_path / "points.txt", *device, "-o", out)
    assert 0 < summary["eikonal_solves"] < 100
    assert read(out, "traveltime") == pytest.approx(gradient_times(points), abs=1e-4)


def test_ranks_share_the_solves_of_an_image(run, job, tmp_path, device, monkeypatch):
    image = ("marchenko-image", *job, "--grid", "20:380:15,0,100:380:10", *device)
    alone = run(*image, "-o", tmp_path / "one.h5")
    monkeypatch.setenv("TLRS_OVERLAP", "1")
    shared = run(*image, "--groups", 3, "--batch", 40, "-o", tmp_path / "three.h5", ranks=3)
    # Each rank also solves for one point, to size its batch.
    assert shared["eikonal_solves"] - 3 == alone["eikonal_solves"] - 1 < 100
    assert misfit(read(tmp_path / "three.h5"), read(tmp_path / "one.h5")) < 1e-4


def test_a_swept_volume_is_the_same_in_any_batches(run, job, tmp_path, device, monkeypatch):
    """A resumed job, or one on other ranks, puts each source in another team."""
    axes = {"x": np.arange(0, 401, 8.0), "y": np.arange(-16, 17, 8.0), "z": np.arange(0, 201, 8.0)}
    nodes = np.stack(np.meshgrid(*axes.values(), indexing="ij"), -1)
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file.update(axes, data=speed(nodes))
    points = np.random.default_rng(0).uniform([20, -9, 50], [380, 9, 150], (60, 3))
    np.savetxt(tmp_path / "points.txt", points)
    given = (*job[:3], tmp_path / "v.h5", *job[4:], "--points", tmp_path / "points.txt", *device)
    alone = run("marchenko-invert", *given, "-o", tmp_path / "one.h5")
    monkeypatch.setenv("TLRS_OVERLAP", "1")
    apart = ("--groups", 2, "--batch", 4, "-o", tmp_path / "two.h5")
    shared = run("marchenko-invert", *given, *apart, ranks=2)
    assert shared["eikonal_solves"] - 2 == alone["eikonal_solves"] - 1 == len(points)
    times = read(tmp_path / "one.h5", "traveltime")
    assert np.array_equal(read(tmp_path / "two.h5", "traveltime"), times)
    assert times == pytest.approx(gradient_times(points), abs=1e-4)


def test_a_far_point_leaves_a_depth_table_as_fine(run, job, tmp_path, device):
    """The head wave of a fast layer puts a kink between the table's offsets."""
    depth = np.arange(0, 201, 5.0)
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file.update(x=[0.0], y=[0.0], z=depth, data=np.where(depth > 60, 6e3, 1.5e3)[None, None])
    times = []
    for far in (2500, 5000):
        points = np.c_[[*range(0, 50, 7), far], np.zeros(9), np.full(9, 30)]
        np.savetxt(tmp_path / "points.txt", points)
        given = (*job[:3], tmp_path / "v.h5", *job[4:], "--points", tmp_path / "points.txt")
        run("marchenko-invert", *given, *device, "-o", tmp_path / "g.h5")
        times.append(read(tmp_path / "g.h5", "traveltime")[:-1])
    assert times[0] == pytest.approx(times[1], abs=5e-4)

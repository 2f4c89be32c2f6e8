"""seis-separate on uneven, sloping, sparse and faulty nodes, against mirror sources."""

import h5py
import numpy as np
import pytest
from nodes import IMPEDANCE, Water, area, line
from surveys import misfit, read

SHOTS, NODES = line(np.arange(-300, 301, 50.0), 10), line(np.arange(-500, 501, 20.0), 150)


def job_of(folder, water, sources, receivers, pressure, vz):
    sensors = [
        water.save(folder / f"{name}.h5", values, sources, receivers)
        for name, values in (("p", pressure), ("vz", vz))
    ]
    outputs = "--down", folder / "down.h5", "--up", folder / "up.h5"
    return "seis-separate", "--pressure", sensors[0], "--vz", sensors[1], *outputs


def near(sources, receivers, offset):
    """[source, receiver]: pairs whose waves are steep, and far from the spread's edges."""
    return np.linalg.norm((sources[:, None] - receivers)[..., :2], axis=2) < offset


@pytest.mark.parametrize("dimensions", [2, 3])
def test_uneven_nodes_on_a_slope_keep_the_angle(run, tmp_path, dimensions):
    axis, shots = np.arange(-500, 501, 25.0), line(np.array([-40.0, 30]), 10)

    def errors(dip, disorder):
        """Of the separation, and of one at normal incidence."""
        water = Water(220, dimensions, dip, nt=64 if dimensions == 3 else 128)
        nodes = line(axis, 0) if dimensions == 2 else area(axis, axis[4:-4], 0)
        jitter = np.random.default_rng(0).uniform(-disorder, disorder, nodes.shape)
        nodes += jitter * (1, dimensions == 3, 0.1)
        nodes[:, 2] += water.bed(nodes[:, 0]) - 1
        pressure, vz, up = water.record(shots, nodes)
        summary = run(*job_of(tmp_path, water, shots, nodes, pressure, vz))
        assert summary["dimensions"] == dimensions and "warning" not in summary["log"]
        inner, found = near(shots, nodes, 220), read(tmp_path / "up.h5", "slices")
        return [misfit(a[:, inner], up[:, inner]) for a in (found, (pressure - IMPEDANCE * vz) / 2)]

    (level, _), (uneven, vertical) = errors(0, 0), errors(5, 5)
    assert uneven < 1.2 * level < vertical


def test_sparse_nodes_separate_over_the_sources(run, tmp_path):
    water, shots = Water(280), line(np.arange(-900, 901, 20.0), 10)
    nodes = line(np.arange(-600, 601, 100.0), 200)
    pressure, vz, up = water.record(shots, nodes)
    job, inner = job_of(tmp_path, water, shots, nodes, pressure, vz), near(shots, nodes, 200)
    assert "use --over sources" in run(*job)["log"]
    aliased = misfit(read(tmp_path / "up.h5", "slices")[:, inner], up[:, inner])
    assert "warning" not in run(*job, "--over", "sources")["log"]
    assert misfit(read(tmp_path / "up.h5", "slices")[:, inner], up[:, inner]) < 0.05 < aliased


def test_a_cable_misses_the_angle_of_shots_beside_it(run, tmp_path):
    water, turn = Water(150, 3, nt=16), np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]])
    for width, warned in ((25, False), (250, True)):
        shots = area(np.array([-200.0, 0, 200]), np.array([-width, 0, width]), 10)
        stations = [xyz @ turn + (5e5, 6e6, 0) for xyz in (shots, NODES)]
        log = run(*job_of(tmp_path, water, *stations, *water.record(shots, NODES)[:2]))["log"]
        assert ("use --over sources" in log) == warned


@pytest.fixture(scope="module")
def recorded():
    """By the height of the nodes above the sea bed."""
    waters = {height: Water(150 + height) for height in (0, 150)}
    return {height: (water, *water.record(SHOTS, NODES)) for height, water in waters.items()}


@pytest.mark.parametrize(
    ("height", "size", "evidence"), [(150, 1e-20, "direct arrival"), (0, 1e15, "surface ghost")]
)
def test_calibration_undoes_the_geophones(run, tmp_path, recorded, height, size, evidence):
    water, pressure, vz, _ = recorded[height]
    run(*job_of(tmp_path, water, SHOTS, NODES, pressure, vz))
    wanted = read(tmp_path / "up.h5", "slices")
    gains = 40 * np.random.default_rng(1).uniform(0.5, 2, len(NODES))
    gains[[14, 15, 31]] *= -1
    gains[22] = 0
    ratio = water.frequency / 4
    response = np.exp(-2j * np.pi * water.frequency * 0.008) * ratio / (ratio - 1j)
    faulty = np.complex128(vz) * gains * response[:, None, None]
    job = job_of(tmp_path, water, SHOTS, NODES, size * pressure, size * faulty)
    summary = run(*job, "--calibrate")
    assert summary["calibration"] == evidence
    assert "reversed geophones: 14, 15, 31" in summary["log"] and "noise: 22;" in summary["log"]
    assert [summary[f"{kind}_nodes"] for kind in ("reversed", "dead", "odd")] == [3, 1, 0]
    inner = near(SHOTS, NODES, 200)
    assert misfit(read(tmp_path / "up.h5", "slices")[:, inner] / size, wanted[:, inner]) < 0.06
    with h5py.File(tmp_path / "down.h5") as file:
        turn = file["vz_phase"][()] + 2 * np.pi * water.frequency * file.attrs["vz_delay"]
        left = (file["vz_amplitude"] * np.exp(1j * turn) * response)[:, None] * file["vz_gain"]
        assert np.flatnonzero(file["node_state"][()] == 2).tolist() == [22]
    band, live = (water.frequency > 6) & (water.frequency < 18), np.r_[12:22, 23:39]
    assert np.abs((left * gains)[band][:, live] - 1).max() < 0.06


def test_a_reversed_hydrophone_makes_an_odd_node(run, tmp_path, recorded):
    water, pressure, vz, _ = recorded[150]
    signs = np.where(np.arange(len(NODES)) == 20, -1, 1)
    log = run(*job_of(tmp_path, water, SHOTS, NODES, signs * pressure, vz), "--calibrate")["log"]
    assert "reversed hydrophone: 20;" in log


@pytest.mark.parametrize("height", [0, 150])
def test_a_mismatch_gets_a_warning_and_sound_sensors_none(run, tmp_path, recorded, height):
    water, pressure, vz, _ = recorded[height]
    late = np.exp(-2j * np.pi * water.frequency * 0.008)[:, None, None]
    uneven = np.random.default_rng(2).uniform(0.6, 1.6, len(NODES))
    for factor, words in (
        (1, ""),
        (-1, "polarity is reversed"),
        (3, "its gain is 3,"),
        (late, "its gain is 1, and its delay"),
        (uneven, "gains differ"),
    ):
        log = run(*job_of(tmp_path, water, SHOTS, NODES, pressure, factor * vz))["log"]
        assert (words in log and "add --calibrate" in log) if words else "warning" not in log


def test_a_hard_sea_bed_is_no_mismatch(run, tmp_path):
    water = Water(150, coefficient=0.7)
    pressure, vz, _ = water.record(SHOTS, NODES)
    assert "warning" not in run(*job_of(tmp_path, water, SHOTS, NODES, pressure, vz))["log"]


@pytest.mark.parametrize("gain", [1, 5])
def test_a_calibration_without_the_ghost_is_doubted_in_any_units(run, tmp_path, recorded, gain):
    water, pressure, vz, _ = recorded[0]
    few = slice(22, 28)
    nodes = NODES[few] + np.outer([0, 3, -4, 2, 5, -1], (1, 0, 0))
    job = job_of(tmp_path, water, SHOTS, nodes, pressure[..., few], gain * vz[..., few])
    assert "ghost was not found" in run(*job, "--calibrate")["log"]


def test_what_cannot_be_calibrated_is_refused(run, tmp_path, recorded):
    water, pressure, vz, _ = recorded[150]
    noise = np.random.default_rng(3).normal(size=vz.shape) / IMPEDANCE
    for sensor, nodes in ((noise, NODES), (vz, NODES * (1, 1, 0))):
        job = job_of(tmp_path, water, SHOTS, nodes, pressure, sensor)
        assert "no direct wave" in run.refused(*job, "--calibrate")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.h5", "vz.h5"]


def test_resume_repeats_only_what_has_changed(run, tmp_path, recorded):
    water, pressure, vz, _ = recorded[150]
    job = *job_of(tmp_path, water, SHOTS[:2], NODES, pressure[:, :2], vz[:, :2]), "--resume"
    assert [run(*job)["already_finished"] for _ in range(2)] == [False, True]
    (tmp_path / "up.h5").unlink()
    assert not run(*job)["already_finished"] and (tmp_path / "up.h5").exists()
    assert "made with another --density" in run(*job, "--density", 1030)["log"]

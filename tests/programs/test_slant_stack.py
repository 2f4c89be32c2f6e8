"""The plane waves of seis-import, against pulses delayed and summed in time."""

import numpy as np
import pytest
import tapes
from exact_earths import load, relative_error, ricker
from surveys import grid

TIME = 0.004 * np.arange(100)


def pulses(sources, receivers, delay=0):
    """[source, receiver, time]"""
    distance = np.linalg.norm(sources[:, None] - receivers, axis=2)
    arrival = 0.14 + distance / 2000 + np.reshape(delay, (-1, 1))
    return (1 + sources[:, 1, None, None] / 50) * ricker(15, TIME - arrival[..., None])


def tape(folder, sources, receivers, **fields):
    s, r = np.divmod(np.arange(len(sources) * len(receivers)), len(receivers))
    places = {
        "sx": sources[s, 0],
        "sy": sources[s, 1],
        "gx": receivers[r, 0],
        "gy": receivers[r, 1],
    }
    traces = pulses(sources, receivers).reshape(len(s), -1)
    (folder / "shots.su").write_bytes(tapes.su(traces, **places, **fields))
    return ("seis-import", folder / "shots.su", "-o", folder / "waves.h5", "--to", "gathers")


@pytest.mark.parametrize(
    ("sources", "options", "azimuth", "weight"),
    [
        (grid(9, 1, 20), (), 0, 20),
        (grid(1, 9, 20)[::-1], ("--batch", 2), 90, 20),
        (np.outer(np.arange(9), [-12, 16, 0]), (), -53.130102354, 20),
        (grid(5, 4, 20), (), 0, 400),
        (grid(5, 4, 20), ("--azimuth", 130, "--batch", 7), 130, 400),
    ],
)
def test_a_wave_is_the_sum_of_its_delayed_shots(run, tmp_path, sources, options, azimuth, weight):
    receivers = sources[::2] + np.array([30, 0, 0])
    run(*tape(tmp_path, sources, receivers, delrt=-20), "--slowness", "-1.5,0:0.31:0.31", *options)
    found = load(tmp_path / "waves.h5")
    assert list(found["slowness"]) == [-1.5, 0, 0.31]
    assert found["azimuth"] == pytest.approx([azimuth] * 3)
    np.testing.assert_allclose(found["time"], TIME - 0.02, atol=1e-12)
    heading = np.array([np.cos(np.radians(azimuth)), np.sin(np.radians(azimuth)), 0])
    for wave, slowness in enumerate(found["slowness"]):
        delay = 1e-3 * slowness * np.r_[sources, receivers] @ heading
        fired, passed = np.split(delay - delay.min(), [len(sources)])
        wanted = weight * pulses(sources, receivers, fired).sum(axis=0)
        assert relative_error(found["data"][wave], wanted) < 1e-6
        np.testing.assert_allclose(found["delay"][wave], passed, atol=1e-7)


def test_the_edge_shots_fade(run, tmp_path):
    line = grid(9, 1, 20)
    run(*tape(tmp_path, line, line), "--slowness", 0, "--aperture-taper", 40)
    inside = np.minimum(line[:, 0], 160 - line[:, 0])
    fade = np.sin(np.pi / 2 * np.minimum(1, (inside + 20) / 60)) ** 2
    wanted = np.tensordot(20 * fade, pulses(line, line), 1)
    assert relative_error(load(tmp_path / "waves.h5")["data"][0], wanted) < 1e-6


def test_losing_the_delay_gets_a_warning(run, tmp_path):
    line = grid(9, 1, 20)
    run(*tape(tmp_path, line, line), "--slowness", 0.3)
    again = run("seis-import", tmp_path / "waves.h5", "--to", "gathers", "-o", tmp_path / "x.h5")
    exported = run("seis-export", tmp_path / "waves.h5", "-o", tmp_path / "x.su")
    assert all("/delay, which is not carried over" in done["log"] for done in (again, exported))


def test_misuse_is_refused(run, tmp_path):
    line = grid(9, 1, 20)
    stack = tape(tmp_path, line, line)
    assert "stay below 2.5" in run.refused(*stack, "--slowness", 20, status=2)
    assert "cannot use" in run.refused(*stack, "--slowness", "0:1", status=2)
    assert "only --slowness" in run.refused(*stack, "--azimuth", 0, status=2)
    assert "only --to gathers" in run.refused(*stack[:4], "--slowness", 0, status=2)
    assert "one shot" in run.refused(*stack, "--slowness", 0, "--shots", 3)
    assert "--memory" in run.refused(*stack, "--slowness", "0:1:1e-5", "--memory", "1G")

"""Velocity models from SEG-Y and SU: their first depth, and grids that do not follow x and y."""

import numpy as np
import pytest
import tapes

ORIGIN = np.array([500000, 6000000])
MODEL = ("--to", "model", "--dz", 20)


def velocity(along, across):
    """Linear interpolation reproduces this field."""
    return (2000 + 0.5 * along + 0.2 * across)[..., None] + np.arange(3)


def model_file(along, across, degrees, **fields):
    xy = (along + 1j * across) * np.exp(1j * np.radians(degrees)) + ORIGIN @ [1, 1j]
    raw = [(181, "i4", np.rint(100 * xy.real)), (185, "i4", np.rint(100 * xy.imag))]
    return tapes.segy(velocity(along, across), raw=raw, scalco=-100, **fields)


def grid(count, lines):
    return (axis.ravel() for axis in np.meshgrid(25.0 * np.arange(count), 60.0 * np.arange(lines)))


@pytest.mark.parametrize(("lines", "degrees"), [(6, 14), (6, 132), (1, 30), (1, -80)])
def test_rotated_grids_and_oblique_lines(bring, lines, degrees):
    got = bring(model_file(*grid(12, lines), degrees), *MODEL)
    nodes = (got["x"] - ORIGIN[0])[:, None] + 1j * (got["y"] - ORIGIN[1])
    local = nodes * np.exp(-1j * np.radians(degrees))
    # Outside the traces, the value is that of the nearest point on their edge.
    want = velocity(np.clip(local.real, 0, 275), np.clip(local.imag, 0, 60 * (lines - 1)))
    np.testing.assert_allclose(got["data"], want, atol=0.1)
    assert local.real.min() < 0.1 and local.real.max() > 274.9
    assert "warning" not in got["log"]


def test_holes_outliers_and_repeats(bring, refusal):
    along, across = grid(5, 4)
    got = bring(model_file(along, across, 0, trid=1 + (np.arange(20) == 7)), *MODEL)
    want = velocity(along, across).reshape(4, 5, 3).swapaxes(0, 1)
    np.testing.assert_allclose(got["data"], want, atol=12.5)  # The hole may take a neighbour's.
    assert (got["data"] == want).all(axis=2).sum() >= 19 and "1 traces are dead" in got["log"]
    assert "trace 21 has the position" in refusal(
        model_file(np.r_[along, 0], np.r_[across, 0], 9), *MODEL
    )
    assert "outlying" in refusal(model_file(np.r_[along, 1e6], np.r_[across, 0], 9), *MODEL)


def test_first_depth_and_exact_axes(bring, refusal):
    along, across = grid(3, 1)
    got = bring(model_file(along, across, 0, delrt=100, dt=20000), *MODEL)
    assert got["z"].tolist() == [100, 120, 140] and "warning" not in got["log"]
    assert "--z0" in bring(model_file(along, across, 0, delrt=100), *MODEL)["log"]
    uneven = model_file(along, across, 0, delrt=[0, 0, 40])
    assert "trace 3 starts at another depth" in refusal(uneven, *MODEL)
    axes = [(181, "f4", 0.05), (185, "f4", 10), (189, "f4", 12.5)]
    content = tapes.su(velocity(along, across), raw=axes, gx=[0, 12, 25], dt=0)
    got = bring(content, "--to", "model", "--units", "ft")
    np.testing.assert_allclose(got["z"] / 0.3048, [10, 10.05, 10.1])
    np.testing.assert_allclose(got["x"] / 0.3048, [0, 12.5, 25])

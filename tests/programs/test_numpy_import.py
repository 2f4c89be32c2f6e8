"""seis-import on traces that NumPy saved."""

import numpy as np
import pytest
from small_surveys import assert_slices, load

R = np.random.default_rng(0).normal(size=(4, 5, 21))
SOURCES, RECEIVERS = [[30, 10, 20, 0], [6] * 4], [[5, 15, 25, 35, 45], [9] * 5]
AXES = {"s": SOURCES, "r": RECEIVERS, "t": 0.004 * np.arange(21)}


@pytest.fixture
def imported(run, tmp_path):
    def bring(name, *options):
        summary = run("seis-import", tmp_path / name, *options, "-o", tmp_path / "out.h5")
        return summary | load(tmp_path / "out.h5")

    return bring


@pytest.mark.parametrize(
    "stored", [R, R.swapaxes(0, 1), R.T.astype(">f4"), R.transpose(2, 0, 1).copy()]
)
def test_an_archive_as_pylops_has_it(imported, tmp_path, stored):
    np.savez_compressed(tmp_path / "in.npz", R=stored, rho=np.ones((7, 8)), wav=R[0, 0], **AXES)
    found = imported("in.npz")
    assert_slices(found, R)
    assert "warning" not in found["log"]
    assert found["dt"] == pytest.approx(0.004)
    assert found["source_xyz"].tolist() == [[x, 0, 6] for x in SOURCES[0]]
    assert found["receiver_xyz"].tolist() == [[x, 0, 9] for x in RECEIVERS[0]]


@pytest.mark.parametrize("rows", [[0, 1], [0, 1, 1]])
def test_three_sources_are_stored_as_the_receivers_are(imported, tmp_path, rows):
    s, r = np.array(SOURCES)[rows, :3], np.array(RECEIVERS)[rows]
    np.savez(tmp_path / "in.npz", R=R[:3], s=s, r=r, dt=0.004)
    assert imported("in.npz")["source_xyz"][:, ::2].tolist() == [[30, 6], [10, 6], [20, 6]]


def test_one_gather_and_one_trace(imported, tmp_path):
    np.savez(tmp_path / "in.npz", R=R, G0sub=R[1].T, vs=[25, 900], wav=R[0, 0, :9], **AXES)
    found = imported("in.npz:/G0sub", "--to", "gathers")
    assert np.allclose(found["data"], R[1:2], atol=1e-6)
    assert found["gather_xyz"].tolist() == [[25, 0, 900]]
    found = imported("in.npz:/wav", "--to", "gathers")
    assert np.allclose(found["data"], R[:1, :1, :9], atol=1e-6)


def test_a_bare_array_takes_its_axes_from_options(imported, run, tmp_path):
    np.save(tmp_path / "in.npy", np.asfortranarray(R))
    np.savez(tmp_path / "geom.npz", srcs=SOURCES, recs=RECEIVERS, t=AXES["t"] - 0.008)
    found = imported("in.npy", "--geometry", tmp_path / "geom.npz", "--to", "gathers")
    assert np.allclose(found["data"], R, atol=1e-6)
    assert found["time"][0] == pytest.approx(-0.008)
    grids = ("--sources", "0:30:10,0,6", "--receivers", "5:45:10,0,9", "--dt", 0.002)
    assert_slices(imported("in.npy", *grids, "--memory", "64M"), R)
    job = ("seis-import", tmp_path / "in.npy", "-o", tmp_path / "no.h5")
    assert "give --sources or --geometry" in run.refused(*job)
    assert "give --dt" in run.refused(*job, *grids[:4])
    assert "(4, 5, 21), which does not fit" in run.refused(*job, *grids, "--axes", "rst")
    assert "order of s, r and t" in run.refused(*job, *grids, "--axes", "fsr", status=2)


def test_a_square_survey_leaves_a_doubt(imported, tmp_path):
    np.savez(tmp_path / "in.npz", R=R[:, :4], **AXES | {"r": SOURCES})
    found = imported("in.npz")
    assert_slices(found, R[:, :4])
    assert found["log"].count("as srt, though rst fits too") == 1
    found = imported("in.npz", "--axes", "rst")
    assert_slices(found, R[:, :4].swapaxes(0, 1))
    assert "fits too" not in found["log"]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"R": R, "Q": R}, "both R and Q"),
        ({"R": R + 0j}, "give frequency slices to tlr-compress"),
        ({"R": np.where(R > 2, np.nan, R)}, "NaN"),
        ({"R": R, "t": np.arange(21.0) ** 2}, "does not rise evenly"),
        ({"R": R[..., :20]}, "of 21 times"),
        ({"R": R[:0]}, "R"),
    ],
)
def test_faulty_archives_are_refused(run, tmp_path, arrays, cause):
    np.savez(tmp_path / "in.npz", **AXES | arrays)
    assert cause in run.refused("seis-import", tmp_path / "in.npz", "-o", tmp_path / "no.h5")

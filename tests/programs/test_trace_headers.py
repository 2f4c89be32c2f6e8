"""What trace headers mean: depths, scalars, weights, codes, and stations that cannot be right."""

import numpy as np
import tapes
from small_surveys import assert_slices, survey


def test_depths(bring):
    shots = survey()
    land = {"selev": np.repeat([400, -10, 7], 4), "sdepth": np.repeat([10, 10, 0], 4)}
    got = bring(shots.segy(gelev=400, **land))
    assert got["source_xyz"][:, 2].tolist() == [-390, 10, -7]
    assert got["receiver_xyz"][0, 2] == -400
    seabed = shots.segy(selev=20, gelev=50, raw=[(65, "i4", 50)])
    assert "gdepth=41" in bring(seabed)["log"]
    for place in (41, 65):
        got = bring(seabed, "--header", f"sdepth=45,gdepth={place}")
        assert (got["source_xyz"][0, 2], got["receiver_xyz"][0, 2]) == (20, 50)
        assert "warning" not in got["log"]


def test_scalars_are_checked_against_the_standard_and_the_offsets(bring, refusal):
    shots = survey()
    fields = shots.rows()[1]
    offset = fields["gx"] - fields["sx"]
    assert "32 times their offset" in refusal(shots.segy(scalco=32, offset=offset))
    log = bring(shots.segy(scalco=32, scalel=7, gelev=-1))["log"]
    assert "scalco is 32 in trace 1" in log and "scalel is 7 in trace 1" in log
    assert "10 times their offset" in bring(shots.segy(scalco=10, offset=offset))["log"]
    mended = bring(shots.segy(scalco=32, offset=offset), "--coordinate-scale", 1)
    assert mended["receiver_xyz"][1, 0] == 15 and "warning" not in mended["log"]
    assert "warning" not in bring(shots.segy(sy=500, offset=offset))["log"]  # They are inline.


def test_the_weighting_factor_applies_to_integers_alone(bring):
    shots, exponents = survey(), np.arange(12) - 2
    weighted = shots.traces * 2.0 ** -exponents.reshape(3, 4, 1)
    assert_slices(bring(shots.segy(code=3, trwf=exponents)), weighted)
    assert_slices(bring(shots.segy(code=5, trwf=exponents)), shots.traces)
    got = bring(shots.segy(code=3, trwf=0x4040))
    assert_slices(got, shots.traces)
    assert "trwf is 16448" in got["log"]


def test_su_gives_its_exact_time_axis(bring):
    for dt, delrt, d1, f1, step, start in [
        (3999, 0, 0.004, 0, 0.004, 0),
        (166, -12, 1 / 6000, -0.0129, 1 / 6000, -0.0129),
        (0, 0, 0.1, 0, 0.1, 0),
        (80000 % 2**16, -40000 + 2**16, 0.08, -40, 0.08, -40),
        (4000, 0, 0, -0.5, 0.004, -0.5),
    ]:
        content = survey().su(dt=dt, delrt=delrt, raw=[(181, "f4", d1), (185, "f4", f1)])
        got = bring(content, "--to", "gathers")
        np.testing.assert_allclose(got["time"], start + step * np.arange(21), rtol=1e-6, atol=1e-9)
        assert "warning" not in got["log"]
    log = bring(survey().su(delrt=8, raw=[(181, "f4", 0.002)]))["log"]
    assert "dt = 0.004 s but d1 = 0.002" in log


def test_only_seismic_traces_make_stations_and_samples(bring):
    shots = survey(sources=500000 + np.array([30, 10, 20]), receivers=500005 + 10 * np.arange(4))
    codes = [4, 9, 10, 18, 21, -1, 3, 2]
    others = tapes.su(np.ones((8, 21)), trid=codes, sx=500030, dt=1000, counit=3)
    padding = tapes.su(np.zeros((1, 21)))
    got = bring(others + shots.su() + padding)
    assert_slices(got, shots.traces)
    assert (got["dt"], got["dead"], got["missing"]) == (0.004, 3, 0)
    unplaced = tapes.su(shots.traces[0], trid=[4, 1, 2, 1])
    assert bring(unplaced, "--to", "gathers")["data"].any(axis=2).tolist() == [[True, False, True]]
    signature = bring(tapes.su(shots.traces[0, :1], trid=10), "--to", "gathers")
    np.testing.assert_array_equal(signature["data"], shots.traces[:1, :1])


def test_components_are_never_mixed(bring, refusal):
    shots = survey()
    traces, fields = shots.rows()
    content = shots.su(trid=11) + tapes.su(3 * traces, trid=12, **fields)
    assert "12 of trid 11 (pressure), 12 of trid 12" in refusal(content, "--stack")
    assert "--trace-id" in refusal(shots.su(trid=[11, 12] * 6))
    assert_slices(bring(content, "--trace-id", 12), 3 * shots.traces)


def test_inspection_and_import_agree_on_dead_traces(run, bring, tmp_path):
    shots = survey()
    shots.traces[1] = 0
    imported = bring(shots.su(trid=[1, 1, 1, 2] * 3))
    for got in (imported, run("seis-import", tmp_path / "in.dat", "--inspect")):
        assert [got[key] for key in ("dead", "dead_sources", "dead_receivers")] == [6, 1, 1]
        assert "source 1 at (10, 0, 0)" in got["log"] and "receiver 3 at (35, 0, 0)" in got["log"]


def test_scattered_coordinates_are_refused_with_the_snap_that_mends_them(bring, refusal):
    shots = survey(sources=25 * np.arange(8), receivers=12 * np.arange(10))
    rng = np.random.default_rng(3)
    exact = {name: 100 * x for name, x in shots.rows()[1].items()} | {"sy": 0, "gy": 0}
    for names in (["gx", "gy"], list(exact)):
        noisy = {name: exact[name] + rng.integers(-100, 101, 80) for name in names}
        content = shots.su(scalco=-100, **exact | noisy)
        snap = refusal(content).split("--snap ")[1].split()[0]
        assert_slices(bring(content, "--snap", snap), shots.traces)
    assert bring(content, "--snap", 0)["receivers"] == 80
    streamer = shots.su(gx=exact["sx"] // 100 + 10 * np.tile(np.arange(10), 8))
    assert "scatter" not in bring(streamer)["log"]


def test_far_outliers_are_named_in_every_kind_of_input(run, bring, tmp_path):
    receivers = 10 * np.arange(20)
    shots = survey(receivers=receivers)
    assert "warning" not in bring(shots.su())["log"]
    pair = shots.su(gx=np.tile(receivers + 9000 * (receivers >= 20), 3))
    assert "receiver 0 at (0, 0, 0), receiver 1 at (10, 0, 0) lie far" in bring(pair)["log"]
    aside = shots.su(gy=np.tile(300 * (receivers == 50), 3))
    named, slices, kernel = "5 at (50, 300, 0) lies far", tmp_path / "out.h5", tmp_path / "k.tlr"
    assert named in bring(aside)["log"]
    assert named in run("tlr-compress", slices, "-o", kernel)["log"]
    assert named in run("tlr-info", kernel)["log"]
    bring(aside, "--to", "gathers")
    gathers = tmp_path / "out.h5"
    assert named in run("seis-export", gathers, "-o", tmp_path / "out.su")["log"]
    applied = run("mdc-apply", "--kernel", kernel, "--input", gathers, "-o", tmp_path / "y.h5")
    assert named in applied["log"]

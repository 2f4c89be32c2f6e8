"""seis-import puts moving spreads on common stations, over an earth whose traces are a formula."""

import numpy as np
import pytest
import tapes
from surveys import misfit
from test_sizing import measured

DT, NT, STEP, SPEED = 0.008, 96, 20.0, 1800.0
TIME = DT * np.arange(NT)
COUNT, GAP = 30, 4  # stations, and steps to the first channel
EAST, NORTH = 500000, 6200000
STRETCH = 0.03  # the error from moveout's stretch of the wavelet, and from moved midpoints
FILL = "--reciprocity", "--infill", SPEED


def exact(sources, receivers, dip=0.04):
    """A level reflector and a dipping one. Places are complex, and z is 0 unless it follows."""
    (s, zs), (r, zr) = (p if isinstance(p, tuple) else (p, 0) for p in (sources, receivers))
    traces = 0
    for depth, slope in ((200, 0), (380, dip)):
        below = [depth - z + slope * (p.real - EAST) for p, z in ((s, zs), (r, zr))]
        squared = abs(s - r) ** 2 + (zs - zr) ** 2 + 4 * below[0] * below[1] / (1 + slope**2)
        lag = (np.pi * 14 * (TIME - np.sqrt(squared)[..., None] / SPEED)) ** 2
        traces = traces + (1 - 2 * lag) * np.exp(-lag)
    return traces


def tape(sources, receivers, depths=(0, 0), traces=None):
    ends = {"sx": sources.real, "sy": sources.imag, "gx": receivers.real, "gy": receivers.imag}
    if traces is None:
        traces = exact((sources, depths[0]), (receivers, depths[1]))
    headers = {name: np.rint(100 * values) for name, values in ends.items()}
    return tapes.su(traces, dt=8000, scalco=-100, sdepth=depths[0], gelev=-depths[1], **headers)


def straight(along, turn=0):
    return EAST + 1j * NORTH + STEP * along * np.exp(1j * np.radians(turn))


def crooked(along):
    """An arc, which turns through 40 degrees."""
    return straight(40j * (1 - np.exp(1j * along / 40)))


def end_on(shots=None, channel_step=1.0):
    """The places of each trace's ends along a line, in steps."""
    shots = np.arange(COUNT) if shots is None else np.asarray(shots)
    behind = GAP + channel_step * np.arange(COUNT / channel_step)
    s, r = np.broadcast_arrays(shots[:, None], np.ceil(shots[:, None]) - behind)
    return s[r >= 0], r[r >= 0]


def places(got):
    assert np.array_equal(got["gather_xyz"], got["trace_xyz"])
    return got["trace_xyz"][:, 0] + 1j * got["trace_xyz"][:, 1]


def error(got, chosen=None):
    """Of the traces between stations that are at most 20 steps apart."""
    at, z = places(got), got["trace_xyz"][0, 2]
    near = (abs(at[:, None] - at) <= 20 * STEP) & (True if chosen is None else chosen)
    return misfit(got["data"][near], exact((at[:, None], z), (at, z))[near])


@pytest.fixture
def gathers(bring):
    return lambda content, *options: bring(content, "--to", "gathers", *options)


def test_traces_at_their_stations_stay_as_they_are(bring):
    s, r = end_on()
    noise = np.random.default_rng(0).normal(size=(s.size, NT)).astype("f4")
    got = bring(tape(straight(s), straight(r), traces=noise), "--stations", STEP, "--fmin", 5)
    want = np.zeros((COUNT, COUNT, NT))
    want[s, r.astype(int)] = noise
    spectra = np.fft.rfft(want, got["nfft"]).transpose(2, 0, 1)[-got["frequencies"] :]
    assert misfit(got["slices"], spectra) < 1e-6
    assert np.array_equal(got["source_xyz"][:, 0], straight(np.arange(COUNT)).real)
    assert (got["recorded"], got["mean_fold"], got["largest_move"]) == (s.size, 1, 0)
    assert got["holes"] == sum(COUNT - lag for lag in range(GAP))
    assert "one-sided" in got["log"] and "--infill" in got["log"]


def test_infill_is_the_moveout_of_the_nearest_offset_of_the_midpoint(gathers, tmp_path):
    s, r = end_on()
    table = np.array([[0.1, 1500], [0.3, 1700], [0.6, 2600]])
    np.savetxt(tmp_path / "rms.txt", table, header="time velocity")
    gain = 1 + np.cos(s + 2 * r)  # so that no other donor would do
    content = tape(straight(s), straight(r), traces=gain[:, None] * exact(straight(s), straight(r)))
    got = gathers(content, "--stations", STEP, "--reciprocity", "--infill", tmp_path / "rms.txt")
    assert (got["filled"], got["infilled"], got["holes"]) == (s.size, COUNT**2 - 2 * s.size, 0)
    fine = np.fft.irfft(np.fft.rfft(got["data"], 2 * NT), 64 * NT) * 32
    for a, b, p, q in [(12, 12, 14, 10), (12, 13, 10, 15), (14, 12, 15, 11), (1, 0, 4, 0)]:
        squared = TIME**2 + STEP**2 * ((p - q) ** 2 - (a - b) ** 2) / np.interp(TIME, *table.T) ** 2
        want = np.interp(np.sqrt(squared), DT / 32 * np.arange(64 * NT), fine[p, q])
        assert misfit(got["data"][a, b], want) < 3e-3


JITTER = np.random.default_rng(1).uniform(-0.05, 0.05, COUNT)


@pytest.mark.parametrize(
    ("shots", "channel_step", "fold"),
    [
        (np.delete(np.arange(COUNT), [14, 15]), 1, 1),
        (np.arange(1, COUNT, 2), 1, 1),
        (np.arange(COUNT) - 0.5 + JITTER, 1, 1),
        (None, 0.5, 2),
    ],
    ids=["missed", "every second", "between", "denser channels"],
)
def test_any_pattern_of_shots(gathers, shots, channel_step, fold):
    s, r = end_on(shots, channel_step)
    got = gathers(tape(straight(s), straight(r)), "--stations", STEP, *FILL)
    assert (got["holes"], got["dropped"]) == (0, 0)
    assert got["mean_fold"] == pytest.approx(fold, rel=0.08)  # The line's ends differ.
    assert error(got) < STRETCH


def test_a_feathered_cable_at_any_bearing(gathers):
    s, r = end_on()
    content = tape(straight(s, 125), straight(s + (r - s) * np.exp(0.17j), 125))
    got = gathers(content, "--stations", STEP, *FILL)
    across = (places(got) - straight(0)) * np.exp(-1j * np.radians(125))
    assert np.abs(across.imag).max() < 0.02 and np.allclose(abs(np.diff(across)), STEP)
    assert got["largest_move"] > 4 * STEP and got["dropped"] == 0
    assert error(got) < 0.06  # The dip is partly across the line, where no moveout can follow.


def test_a_crooked_line(gathers):
    s, r = end_on()
    got = gathers(tape(crooked(s), crooked(r)), "--stations", STEP, *FILL)
    assert "crooked line of 30" in got["log"]
    assert np.abs(abs(places(got) - straight(40j)) - 40 * STEP)[GAP:].max() < 0.25 * STEP
    assert error(got) < 0.02


def test_the_velocity_of_the_moves_is_found(gathers):
    s, r = end_on(np.arange(COUNT) - 0.5)
    content = tape(straight(s), straight(r))
    got = gathers(content, "--stations", STEP)
    assert got["moveout_velocity"] == pytest.approx(SPEED, rel=0.02)
    recorded = got["data"].any(axis=2)
    assert error(got, recorded) < STRETCH
    assert error(gathers(content, "--stations", STEP, "--moveout", 1e9), recorded) > 0.2


def test_depths_become_those_of_the_stations(gathers):
    s, r = end_on()
    content = tape(straight(s), straight(r), depths=(6, 14))
    grid = f"{EAST}:{EAST + 580}:20,{NORTH},0"
    for stations, z in ((("--stations", grid), 0), (("--stations", STEP), 10), ((), 10)):
        got = gathers(content, *stations, *FILL, "--water-velocity", SPEED)
        assert got["trace_xyz"][:, 2] == pytest.approx(z)
        at = places(got)
        assert error(got, abs(at[:, None] - at) < 12 * STEP) < 0.04


def area(side=9):
    """Sail lines with five cables, at a bearing."""
    x, y = np.meshgrid(np.arange(side + 4), np.arange(side))
    s, r = np.meshgrid((x + 1j * y).ravel(), (x + 1j * y).ravel(), indexing="ij")
    taken = ((s - r).real >= 2) & (abs((s - r).imag) <= 2)
    return s[taken], r[taken]


def test_a_grid_at_any_bearing(gathers):
    s, r = area()
    got = gathers(tape(straight(s, 25), straight(r, 25)), "--stations", STEP, *FILL)
    node = (places(got) - straight(0)) / STEP * np.exp(-1j * np.radians(25))
    assert np.allclose(node, (np.arange(13) + 1j * np.arange(9)[:, None]).ravel(), atol=2e-3)
    spanned = abs((node[:, None] - node).imag) < 2.5
    assert got["holes"] == 0 and got["data"].any(axis=2)[spanned].all()
    assert not got["data"][abs((node[:, None] - node).imag) > 3.5].any()
    assert error(got, spanned) < 0.02


def test_the_users_stations_keep_their_order_and_their_gaps(gathers, tmp_path):
    s, r = end_on()
    at = straight(np.r_[np.random.default_rng(2).permutation(20), 45, 46])
    np.savetxt(tmp_path / "stations.txt", np.c_[at.real, at.imag, np.zeros(22)])
    options = "--stations", tmp_path / "stations.txt", "--reciprocity"
    got = gathers(tape(straight(s), straight(r)), *options)
    assert np.array_equal(places(got), at) and got["dropped"] == np.sum(s >= 20)
    recorded = np.zeros((22, 22), bool)
    recorded[:20, :20] = abs(at[:20, None] - at[:20]) >= GAP * STEP
    assert np.array_equal(got["data"].any(axis=2), recorded) and error(got, recorded) < 1e-5


def test_batches_threads_and_the_order_of_the_traces_change_nothing(gathers):
    s, r = end_on(np.arange(COUNT) - 0.3)
    options = "--stations", STEP, "--infill", SPEED, "--deghost"
    whole = gathers(tape(straight(s), straight(r), (6, 10)), *options)["data"]
    order = np.random.default_rng(3).permutation(s.size)
    content = tape(straight(s[order]), straight(r[order]), (6, 10))
    picked = "--gather-by", "receiver", "--shots", "9,2:5", "--batch", 3, "--threads", 2
    assert (
        misfit(gathers(content, *options, *picked)["data"], whole[:, [9, 2, 3, 4]].swapaxes(0, 1))
        < 1e-5
    )


@pytest.mark.heavy
def test_a_table_larger_than_the_memory_limit(tmp_path):
    s, r = np.nonzero(np.tri(120, k=-GAP))
    noise = np.random.default_rng(0).normal(size=(s.size, 600)).astype("f4")
    (tmp_path / "in.su").write_bytes(tape(straight(s), straight(r), (6, 10), noise))
    options = "--stations", STEP, *FILL, "--deghost", "--memory", "50M", "--threads", 2
    _, peak = measured("seis-import", tmp_path / "in.su", *options, "-o", tmp_path / "out.h5")
    assert peak <= 50 * 2**20 < (tmp_path / "out.h5").stat().st_size


def test_reciprocity_alone_adds_the_stations_of_an_end_on_line(gathers):
    s, r = end_on()
    got = gathers(tape(straight(s), straight(r)), "--reciprocity")
    at = places(got)
    assert np.array_equal(np.sort(at.real), straight(np.arange(COUNT)).real)
    assert got["filled"] == s.size and error(got, abs(at[:, None] - at) >= GAP * STEP) < 1e-6
    assert f"{COUNT} gathers of {COUNT} traces, not {COUNT - GAP}" in got["log"]


def test_reciprocity_alone_keeps_the_stations_of_a_two_sided_line(gathers):
    s, r = np.nonzero(np.outer(np.arange(COUNT) != 5, np.arange(COUNT) != 9))
    got = gathers(tape(straight(s), straight(r)), "--reciprocity")
    assert np.array_equal(got["data"], gathers(tape(straight(s), straight(r)))["data"])


def test_inspect_gives_the_fold(run, tmp_path):
    s, r = end_on(channel_step=0.5)
    (tmp_path / "in.su").write_bytes(tape(straight(s), straight(r)))
    found = run("seis-import", tmp_path / "in.su", "--inspect", "--stations", STEP, *FILL)
    assert found["mean_fold"] == pytest.approx(s.size / found["recorded"])
    assert found["recorded"] + found["filled"] + found["infilled"] == COUNT**2


def test_what_cannot_be_put_on_stations_is_refused(refusal, tmp_path):
    s, r = end_on()
    content = tape(straight(s), straight(r))
    sparse = refusal(content, "--stations", STEP / 4, *FILL)
    assert "too sparse" in sparse and f"{2 * s.size} have a trace" in sparse
    assert "too sparse" in refusal(content, "--stations", 0.005)
    assert "at a step of" in refusal(content, "--stations", 1e-6)
    assert "no trace has both ends" in refusal(content, "--stations", "0:100:20,0,0")
    assert "two or more" in refusal(content, "--stations", "0,0,0:40:20")
    assert "--source-depth" in refusal(content, "--stations", STEP, "--deghost")
    assert "give --stations" in refusal(tape(straight(s - 0.5), straight(r)), *FILL)
    for table in ("100 1500\n900 2500", "0.1 1.5\n0.9 2.5", "0.5 1500\n0.1 2000", "1500\n1600"):
        (tmp_path / "rms.txt").write_text(table)
        assert "rms.txt" in refusal(content, "--infill", tmp_path / "rms.txt")
    for words in ("--stations -5", "--infill 1.5", "--moveout 1500", "--cable-depth 5"):
        assert words.split()[0] in refusal(content, *words.split(), status=2)


def test_degrees_get_a_way_to_project_them(refusal):
    s, r = end_on()
    degrees = {"sx": 25000 + 3 * s, "gx": 25000 + 3 * r, "sy": 565000, "gy": 565000}
    for unit in (0, 3):
        content = tapes.su(np.ones((s.size, 8)), scalco=-10000, counit=unit, **degrees)
        assert "cs2cs" in refusal(content, "--stations", STEP)

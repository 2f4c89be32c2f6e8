"""seis-import against NumPy's transform of traces that the tests themselves put on tape."""

import os
import subprocess

import numpy as np
import pytest
import tapes
from launch import BIN
from small_surveys import assert_slices, load, survey

DT = 0.004


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", [1, *tapes.SAMPLE_TYPES])
def test_every_sample_format(bring, code, order):
    shots = survey()
    shots.traces -= 0 if code in (10, 11, 16) else 50
    got = bring(shots.segy(code=code, order=order))
    assert_slices(got, shots.traces)
    assert (got["dt"], got["nt"], got["nfft"]) == (DT, 21, 48)
    np.testing.assert_allclose(got["frequency"], np.fft.rfftfreq(48, DT))
    assert got["source_xyz"][:, 0].tolist() == [30, 10, 20]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("nt", [1, 257, 514, 40000])
def test_su_byte_order_and_long_traces(bring, nt, order):
    shots = survey(nt, receivers=(5, 15))
    got = bring(shots.su(order=order, dt=40000), "--to", "gathers")
    np.testing.assert_array_equal(got["data"], shots.traces)
    assert got["dt"] == 0.04


def test_unnormalised_ibm_floats(bring):
    words = np.array([[0x42000000, 0x42010000, 0xC2640000, 0x41100000]], np.uint32)
    got = bring(tapes.segy(words, code=1), "--to", "gathers")
    assert got["data"].ravel().tolist() == [0, 1, -100, 1]


def test_ieee_floats_marked_as_ibm(bring):
    shots = survey(200)
    shots.traces = np.random.default_rng(1).normal(size=shots.traces.shape).astype("f4")
    mislabelled = shots.segy(binary=[(3225, "i2", 1)])
    assert "--floats ieee" in bring(mislabelled)["log"]
    assert_slices(bring(mislabelled, "--floats", "ieee"), shots.traces.astype(float))
    assert "--floats" not in bring(shots.segy(code=1))["log"]


def revision_2(*fields):
    return {"binary": [(3501, "u1", 2), *fields]}


RUBBISH = np.random.default_rng(5).integers(3, 120, 400)
END_TEXT = "((SEG: EndText))".ljust(3200)
HABITS = {
    "text records": {"binary": [(3505, "i2", 2)], "text": b"C " * 3200},
    "uncounted text": {"binary": [(3505, "i2", -1)], "text": b" " * 3200 + END_TEXT.encode()},
    "uncounted EBCDIC": {"binary": [(3505, "i2", -1)], "text": END_TEXT.encode("cp037")},
    "extra headers": {"binary": [(3501, "u1", 2), (3507, "i4", 2)], "extension": bytes(480 * 12)},
    "rubbish": {
        "binary": [(3261 + i, "u1", RUBBISH[i]) for i in range(340)],
        "raw": [(181 + i, "u1", RUBBISH[i]) for i in range(60)],
    },
    "ns only in traces": {"binary": [(3221, "u2", 0), (3217, "u2", 0)]},
    "ns only in the file's header": {"ns": 0},
    "ns nowhere": {"binary": [(3221, "u2", 0)], "ns": 0},
    "dt not in the first trace": {"binary": [(3217, "u2", 0)], "dt": [0] + [4000] * 11},
    "text without a count": {"binary": [(3501, "u1", 1)], "text": b"C " * 3200},
    "a count without text": {"binary": [(3501, "u1", 1), (3505, "i2", 1)]},
    "extra headers in revision 1": {"binary": [(3507, "i4", 1)], "extension": bytes(240 * 12)},
    "blanks in revision 2": revision_2(*[(i, "u1", 0x40) for i in range(3261, 3601) if i != 3501]),
    "stray extension count": revision_2((3507, "i4", 3)),
    "stray first trace": revision_2((3521, "i8", 4000)),
    "stray trailer count": revision_2((3529, "i4", 1)),
    "stray long ns": revision_2((3269, "i4", 2**31 - 1)),
    "stray trace count": revision_2((3513, "i8", 100)),
    "wrong ns in the file's header": {"binary": [(3221, "u2", 1000)]},
}


@pytest.mark.parametrize("habit", HABITS)
def test_habits_of_segy_writers(bring, habit):
    shots = survey()
    got = bring(shots.segy(**HABITS[habit]))
    assert_slices(got, shots.traces)
    assert got["dt"] == DT


def test_a_tape_label_and_a_trailer(bring):
    shots = survey()
    content = shots.segy(**revision_2((3529, "i4", 1))) + END_TEXT.encode()
    assert_slices(bring("   1SY2.0RECORD".ljust(128).encode("cp037") + content), shots.traces)


def test_traces_of_more_than_65535_samples(bring):
    traces = survey(66000, [0], [5, 15]).traces[0]
    long_count = [(3221, "u2", 0), (3269, "i4", 66000)]
    for content, options in [
        (tapes.segy(traces[:1], binary=long_count, ns=0), []),
        (tapes.su(traces, gx=[5, 15], ns=66000 % 2**16), []),
        (tapes.su(traces, ">", gx=[5, 15], ns=65535), []),
        (tapes.su(traces[:1], ns=0), ["--samples", 66000]),
    ]:
        got = bring(content, "--to", "gathers", *options)["data"][0]
        np.testing.assert_array_equal(got, traces[: len(content) // 264000])


def test_samples_that_differ_from_their_headers(bring):
    shots = survey(200)
    swapped = tapes.su(shots.rows()[0].astype("f4").byteswap(), **shots.rows()[1])
    got = bring(swapped)
    assert_slices(got, shots.traces)
    assert "other byte order" in got["log"]
    shots.traces = np.random.default_rng(1).normal(size=shots.traces.shape)
    assert "look like IBM" in bring(shots.segy(code=1, binary=[(3225, "i2", 5)]))["log"]
    for code in (1, 5):
        got = bring(shots.segy(code=code, binary=[(3225, "i2", 0)]), "--to", "gathers")
        np.testing.assert_allclose(got["data"], shots.traces, rtol=2.0**-20)
    shots.traces *= 1e-60
    assert "--gain" in bring(shots.segy(code=6))["log"]


def test_a_count_of_text_records_that_are_not_there(bring):
    shots = survey(740)  # so that a trace is as long as a text record
    shots.traces = np.random.default_rng(1).normal(size=shots.traces.shape).astype("f4")
    for count in (1, 2):
        got = bring(shots.segy(binary=[(3505, "i2", count)], tracl=-1), "--to", "gathers")
        np.testing.assert_array_equal(got["data"], shots.traces)


def test_scalars_feet_and_depths(bring):
    shots = survey()
    traces, fields = shots.rows()
    scalar = np.resize([-100, 0, 5, 1, -10], 12)
    factor = np.where(scalar < 0, -scalar, 1 / np.maximum(scalar, 1))
    scaled = {name: np.rint(values * factor) for name, values in fields.items()}
    depths = {"scalel": -10, "gelev": -2000, "selev": -70, "sdepth": np.repeat([150, 0, 150], 4)}
    got = bring(tapes.segy(traces, binary=[(3255, "i2", 2)], scalco=scalar, **scaled, **depths))
    assert_slices(got, shots.traces)
    np.testing.assert_allclose(got["source_xyz"] / 0.3048, [[30, 0, 22], [10, 0, 7], [20, 0, 22]])
    np.testing.assert_allclose(got["receiver_xyz"][1] / 0.3048, [15, 0, 200])


def test_coordinates_in_other_bytes(bring, refusal):
    shots = survey()
    traces, fields = shots.rows()
    content = tapes.segy(traces, raw=[(189, "i2", fields["sx"]), (201, "f4", fields["gx"] + 0.5)])
    assert "--header" in refusal(content)
    got = bring(content, "--header", "sx=189:2,gx=201:f")
    assert_slices(got, shots.traces)
    np.testing.assert_array_equal(got["receiver_xyz"][:, 0], shots.receiver_x + 0.5)
    assert bring(content, "--to", "gathers")["data"].shape == (1, 12, 21)


def test_revision_2_coordinates_take_precedence(bring):
    shots = survey()
    extension = np.zeros((12, 240), "u1")
    extension[:, 232:] = list(b"SEG00001")
    tapes.put(extension, 97, ">f8", shots.rows()[1]["sx"] + 0.125)
    binary = [(3501, "u1", 2), (3502, "u1", 1), (3507, "i2", 1), (3273, "f8", 62.5)]
    got = bring(shots.segy(binary=binary, extension=extension.tobytes(), dt=62))
    assert got["source_xyz"][:, 0].tolist() == [30.125, 10.125, 20.125]
    assert got["dt"] == 62.5e-6


def test_delays_and_shift(bring):
    shots = survey()
    delays = np.resize([8, -12, 6], (3, 4))
    got = bring(shots.su(delrt=delays.ravel()), "--shift", "0.001", "--nfft", "63")
    times = delays[..., None] / 1000 + 0.001
    assert_slices(got, shots.traces, np.exp(-2j * np.pi * got["frequency"] * times))
    assert got["nt"] == 24
    assert_slices(bring(shots.su(delrt=8), "--ignore-delay"), shots.traces)
    np.testing.assert_allclose(bring(shots.su(delrt=-6), "--to", "gathers")["time"][0], -0.006)


def test_mute_and_gain(bring):
    shots = survey()
    mute = ["--mute", 1000, "--mute-delay", 0.01, "--mute-taper", 0.02]
    got = bring(shots.su(), *mute, "--gain", -2, "--gain-power", 0.5)
    time = DT * np.arange(21)
    arrival = np.abs(shots.source_x[:, None] - shots.receiver_x)[..., None] / 1000
    ramp = np.sin(np.pi / 2 * np.clip((time - arrival - 0.01) / 0.02, 0, 1)) ** 2
    assert_slices(got, shots.traces * ramp * -2 * np.sqrt(time))


def test_deconvolution_undoes_a_convolution(bring, tmp_path):
    shots, wavelet = survey(), np.array([0.2, 1, -0.4])
    reflectivity = np.pad(shots.traces, [(0, 0), (0, 0), (1, 1)])
    shots.traces = DT * np.apply_along_axis(np.convolve, 2, shots.traces, wavelet)
    (tmp_path / "wavelet.su").write_bytes(tapes.su(wavelet[None], delrt=-4))
    got = bring(shots.su(), "--deconvolve", tmp_path / "wavelet.su", "--to", "gathers")
    np.testing.assert_allclose(got["data"], reflectivity, atol=1e-4)


def test_deconvolving_a_ricker_leaves_a_flat_band(bring):
    square = (np.pi * 20 * DT * np.arange(-25, 26)) ** 2
    content = tapes.su(((1 - 2 * square) * np.exp(-square))[None], delrt=-100)
    got = bring(content, "--deconvolve", "ricker:20", "--fmin", 5, "--fmax", 45)
    assert 5 <= got["frequency"][0] < 5 + 1 / (got["nfft"] * DT)
    np.testing.assert_allclose(got["slices"] * DT, 1, atol=1e-4)


def test_missing_dead_and_reciprocal_traces(bring):
    shots = survey(sources=(0, 10, 20, 30), receivers=(30, 20, 10, 0))
    shots.traces[3, 1] = 0
    codes = np.where(np.arange(16) == 4, 2, 1)
    keep = np.arange(16) != 1
    content = shots.su(keep, trid=codes[keep])
    want = shots.traces[:, ::-1].copy()  # co-located receivers take the sources' order
    want[0, 2] = want[1, 3] = 0
    got = bring(content)
    assert_slices(got, want)
    assert (got["missing"], got["dead"]) == (2, 2)
    assert "2 of 16 traces are missing" in got["log"]
    got = bring(content, "--reciprocity")
    assert_slices(got, np.where(want == 0, want.swapaxes(0, 1), want))
    assert got["filled"] == 3


def test_repeated_traces(bring, refusal):
    shots = survey()
    traces, fields = shots.rows()
    content = shots.su(trid=1) + tapes.su(3 * traces, trid=0, **fields)
    assert "trace 13 is a repeated one" in refusal(content)
    got = bring(content, "--stack")
    assert_slices(got, 2 * shots.traces)
    assert got["repeated"] == 12


def test_snap_merges_positions_that_wander(bring):
    shots = survey()
    content = shots.su(gx=shots.rows()[1]["gx"] + np.repeat([0, 1, -1], 4))
    assert bring(content)["missing"] == 24
    assert_slices(bring(content, "--snap", 1.5), shots.traces)


def test_picked_gathers_and_back_to_slices(bring, tmp_path):
    shots = survey()
    np.savetxt(tmp_path / "times.txt", np.arange(6) / 8)
    options = ["--to", "gathers", "--gather-by", "receiver", "--shots", "3,1"]
    got = bring(shots.su(), *options, "--traveltime", tmp_path / "times.txt")
    np.testing.assert_array_equal(got["data"], shots.traces[:, [3, 1]].swapaxes(0, 1))
    np.testing.assert_array_equal(got["traveltime"], np.arange(6).reshape(2, 3) / 8)
    assert got["gather_xyz"][:, 0].tolist() == [35, 15]
    assert_slices(bring((tmp_path / "out.h5").read_bytes()), got["data"].astype(float))


def test_velocity_models(bring, refusal):
    velocity = 1500 + np.arange(30.0).reshape(3, 2, 5)
    x, y = (axis.ravel() for axis in np.meshgrid([0, 20, 40], [100, 150], indexing="ij"))
    order = [4, 0, 5, 2, 1, 3]
    columns = velocity.reshape(6, 5)[order]
    cube = tapes.segy(columns, raw=[(181, "i4", x[order]), (185, "i4", y[order])])
    assert "--dz" in refusal(cube, "--to", "model")
    got = bring(cube, "--to", "model", "--dz", 5)
    np.testing.assert_array_equal(got["data"], velocity)
    assert (got["y"].tolist(), got["z"][-1]) == ([100, 150], 20)
    axes = [(181, "f4", 2.5), (185, "f4", 10), (189, "f4", 12.5), (193, "f4", -25)]
    got = bring(tapes.su(velocity[:, 0], raw=axes, dt=0), "--to", "model")
    assert (got["x"].tolist(), got["z"][1]) == ([-25, -12.5, 0], 12.5)


def with_nan():
    shots = survey()
    shots.traces[1, 2, 7] = np.nan
    return shots.su()


def lengths(*counts, order="<"):
    return b"".join(tapes.su(np.ones((1, count)), order) for count in counts)


FAULTS = {
    "is cut short in trace 12": survey().su()[:-5],
    "is cut short in trace 12 (SEG-Y": survey().segy()[:-100],
    "no traces": survey().segy()[:3600],
    "is empty": b"",
    "neither SEG-Y nor SU": b"a shopping list\n" * 3,
    "neither SEG-Y nor SU, for no header in it fits its 24400": np.full(
        6100, 1500, ">f4"
    ).tobytes(),
    "unpack it": b"\xfd7zXZ\0" + bytes(500),
    "format 4": survey().segy(binary=[(3225, "i2", 4)]),
    "give --dt": survey().su(dt=0),
    "0.002 s in its binary header": survey().segy(binary=[(3217, "u2", 2000)]),
    "trace 12 has dt = 0.002": survey().su(dt=[4000] * 11 + [2000]),
    "trace 3 differs in length": survey().su(ns=[21, 21, 102] + [21] * 9),
    "trace 7 has NaN": with_nan(),
    "trace 5 differs in length from the first (ns is 30": lengths(21, 21, 21, 21, 30, 21),
    "trace 2 differs in length from the first (ns is 21": lengths(9, 21, 21),
    "trace 3 differs in length from the first (ns is 8": survey().segy()[: 3600 + 2 * 324]
    + lengths(8, 21, order=">"),
    "second file's header follows trace 12": 2 * survey().segy(),
    "swapped in pairs": survey().segy(order="<", binary=[(3297, "u4", 0x03040102)]),
    "format code is 0": survey().segy(binary=[(3225, "i2", 0)]),
    "trace 1 has values too large": tapes.segy(np.array([[1, 2**31 - 1]], "u4"), code=1),
    "trace 2 has values too large": tapes.su(np.outer([1, 3e38], [1, 1]), gx=[0, 5]),
    "12 of trid 111 (spectrum": survey().su(trid=111),
    "latitude and longitude": survey().su(counit=3),
    "absurd coordinate": survey().su(scalco=10000, sy=2**31 - 1),
    "no header in it fits": survey().segy(binary=[(3221, "u2", 0)], ns=0, dt=0),
    "either byte order": tapes.su(np.zeros((2, 257)), tracl=0),
    "none of the 12 traces is live": survey().su(trid=2),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_faulty_files_are_refused(refusal, cause):
    line = refusal(FAULTS[cause])
    assert cause in line and "in.dat" in line


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--nfft", 20], 1),
        (["--fmin", 500], 1),
        (["--shift", -5], 1),
        (["--memory", "1M"], 1),
        (["--shots", 3], 2),
        (["--header", "sx=239"], 2),
        (["--to", "gathers", "--fmax", 30], 2),
    ],
)
def test_options_that_cannot_be_met(refusal, options, status):
    assert options[-2] in refusal(survey().su(), *options, status=status)


def test_a_cut_file_can_be_used_on_request(bring):
    shots = survey()
    got = bring(shots.su()[:-5], "--allow-cut")
    shots.traces[-1, -1] = 0
    assert_slices(got, shots.traces)


def test_inspect_reads_standard_input_and_writes_nothing(run, tmp_path):
    content = survey().su() + survey().su([0])
    found = run("seis-import", "-", "--inspect", input=content, text=False, cwd=tmp_path)
    assert [found[key] for key in ("traces", "samples", "dt", "repeated")] == [13, 21, DT, 1]
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_shuffled_survey_larger_than_the_memory_limit(tmp_path):
    shots = survey(500, np.arange(1, 161), np.arange(1000, 1200))
    order = np.random.default_rng(2).permutation(160 * 200)
    (tmp_path / "in.su").write_bytes(shots.su(order))
    command = [BIN / "seis-import", "in.su", "-o", "out.h5", "--memory", "60M", "--quiet"]
    peak = 0
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"OMP_NUM_THREADS": "2"}) as job:
        while job.poll() is None:  # rusage would count the memory of this process, from the fork
            with open(f"/proc/{job.pid}/status") as status:
                sizes = [int(line.split()[1]) for line in status if line.startswith("VmHWM")]
            peak = max([peak, *sizes])
    assert job.returncode == 0
    assert 0 < peak <= 60 * 1024
    got = load(tmp_path / "out.h5")
    assert got["slices"].nbytes > 120e6
    rows, columns = got["source_xyz"][:, 0].astype(int) - 1, got["receiver_xyz"][:, 0].astype(int)
    got["slices"] = got["slices"][:, ::9]
    assert_slices(got, shots.traces[np.ix_(rows[::9], columns - 1000)])

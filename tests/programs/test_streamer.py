"""From a streamer's raw shots to a Green's function and an image."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import segyio
import surface_earths as earths
import tapes
from launch import LONG
from scipy import fft
from small_surveys import load
from surveys import correlation, edit, misfit, read

long = pytest.mark.skipif(not LONG, reason="TLRS_LONG is not set")
RAW = "--reciprocity", "--deconvolve", "signature.h5", "--deghost", "--infill", "rms.txt"


@pytest.fixture
def model(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *options: run("seis-synth", "streamer", "-o", ".", *options)


def central_shot(run, centre, *options):
    run("seis-import", "shots.sgy", "--to", "gathers", "--shots", centre, *options, "-o", "shot.h5")
    return read("shot.h5")[0]


def test_the_model_matches_an_independent_one(model):
    model("--stations", "21x1", "--spacing", 16, "--peak", 15, "--samples", 256)
    layers = (1500, 1700, 1600, 2050, 2400), (1000, 2000, 1250, 2300, 2900), (200, 150, 240, 320)
    earth = earths.flat(*layers, count=21, nt=128)
    found = [read("direct.h5"), read("green_truth.h5"), read("green_truth.h5", "with_surface")]
    size = np.linalg.norm(found[0][0, :, ::2]) / np.linalg.norm(earth.direct)
    for ours, other in zip(found, (earth.direct, earth.green, earth.recorded_green), strict=True):
        assert misfit(ours[0, :, ::2], size * other) < 0.01
    assert np.allclose(read("direct.h5", "traveltime"), earth.traveltime, atol=1e-5)
    signature = fft.rfft(read("signature.h5")[0, 0], 512)[:129] * 0.004
    band = earths.passband(fft.rfftfreq(256, 0.008), (0, 4, 36, 45))
    for name, other in (("data", earth.reflection), ("with_surface", earth.recorded)):
        ours = earths.filtered(read("shot_truth.h5", name)[0, :, ::2], lambda _: band)
        assert (
            misfit(ours[:, :100], earths.filtered(other[10], lambda _: signature)[:, :100]) < 0.02
        )


def test_a_line_of_point_sources_is_a_line_source(model):
    options = "--spacing", 12.5, "--near-offset", 0, "--samples", 110, "--cables", 1
    model("--stations", "3x1", *options)
    line = read("shot_truth.h5")[0]
    model("--stations", "3x101", *options)
    assert misfit(12.5 * read("shot_truth.h5")[0].reshape(101, 3, -1).sum(axis=0), line) < 2e-3


@pytest.mark.parametrize(
    ("survey", "left"),
    [
        (("--stations", "61x1", "--samples", 200), 0.1),
        (("--stations", "61x1", "--samples", 200, "--feather", 5, "--azimuth", 40), 0.1),
        pytest.param(("--stations", "25x25", "--spacing", 20, "--samples", 128), 0.1, marks=long),
    ],
    ids=["line", "feathered", "area"],
)
def test_deghosting_gives_the_response_at_the_surface(run, model, survey, left):
    centre = model(*survey, "--near-offset", 50, "--peak", 14)["central_receiver"]
    options = "--stations", "stations.txt", "--reciprocity", "--infill", "rms.txt", "--deghost"
    truth, xyz = read("shot_truth.h5", "with_surface")[0], read("shot_truth.h5", "trace_xyz")
    inner = np.linalg.norm(xyz - xyz[centre], axis=1) < 0.6 * np.abs(xyz).max()
    whole = (inner, slice(-25))  # The record's end is tapered.
    found = misfit(central_shot(run, centre, *options)[whole], truth[whole])
    print(f"error {found:.3f}")
    assert found < left


def test_deghosting_moves_the_data_to_the_stations_depth(run, model):
    model("--stations", "41x1", "--samples", 128, "--near-offset", 0)
    shots = [
        central_shot(run, 20, "--stations", f"-250:250:12.5,0,{z}", "--reciprocity", "--deghost")
        for z in (0, 15)
    ]
    assert np.argmax(shots[0][20]) - np.argmax(shots[1][20]) == 2 * 15 / 1500 / 0.004


def test_each_trace_has_the_ghost_of_its_own_depth(run, model):
    """Every other shot is towed deeper. Taken for the mean depth, they would be a third off."""
    tapes_by_depth = []
    for depth, missed in ((4, "0:31:2"), (8, "1:31:2")):
        survey = "--stations", "31x1", "--samples", 128, "--near-offset", 0, "--peak", 10
        model(*survey, "--cable-depth", depth, "--missed-shots", missed)
        tapes_by_depth.append(Path("shots.sgy").rename(f"{depth}.sgy"))
    options = "--to", "gathers", "--shots", 15, "--reciprocity", "--deghost", "--stations", 12.5
    log = run("seis-import", *tapes_by_depth, *options, "-o", "shot.h5")["log"]
    assert "depths vary" in log
    found, truth = read("shot.h5")[0, 10:21], read("shot_truth.h5", "with_surface")[0, 10:21]
    assert misfit(found[:, :115], truth[:, :115]) < 0.2


def test_q_undoes_the_loss(run, model):
    def shot(*options):
        traces = central_shot(run, 1, "--deconvolve", "signature.h5", *options)[:2]
        wavelet = earths.ricker(fft.rfftfreq(600, 0.004), 16)
        return fft.irfft(fft.rfft(traces, 600) * wavelet)[:, :250]

    survey = "--stations", "11x1", "--samples", 300
    model(*survey)
    lossless = shot()
    model(*survey, "--q", 60)
    lossy, phase_only = shot(), shot("--q", 60, "--q-limit", 0)
    assert misfit(lossy, lossless) > 0.4
    assert misfit(shot("--q", 60), lossless) < 0.04
    assert np.linalg.norm(phase_only) == pytest.approx(np.linalg.norm(lossy), rel=0.01)
    assert correlation(phase_only, lossless) > correlation(lossy, lossless)


def test_the_options_of_the_model_shape_its_shots(run, model):
    faults = "--shot-every", 2, "--shot-shift", -0.5, "--missed-shots", 16, "--feather", 10
    model("--stations", "21x1", "--samples", 64, "--azimuth", 90, "--noise", 1, *faults)
    with segyio.open("shots.sgy", ignore_geometry=True) as file:
        sx, sy, gx, gy = (file.attributes(byte)[:] / 1000 for byte in (73, 77, 81, 85))
        assert file.trace[0][:20].std() > 0.5 * file.trace.raw[:].std()
    assert np.allclose(np.unique(sy), 12.5 * (np.array([0, 2, 4, 8, 10]) - 0.5))
    assert np.allclose(np.degrees(np.arctan2(gx - sx, sy - gy)), 10, atol=0.01)
    for words in ("layers --feather 3", "streamer --fmax 30", "streamer --stations 5x1"):
        run.refused("seis-synth", *words.split(), "-o", "no", status=2)


def remove_multiples(run, shots, *options):
    """Gives the kernel of the reflection response."""
    run("seis-import", shots, *options, "-o", "recorded.h5")
    run("tlr-compress", "recorded.h5", "-o", "recorded.tlr")
    log = run("seis-srme", "--kernel", "recorded.tlr", "--signature", "spike", "-o", "r.h5")["log"]
    assert "record are empty" in log
    run("tlr-compress", "r.h5", "-o", "r.tlr")
    return "r.tlr"


def test_srme_adds_no_multiples_where_deconvolution_left_no_data(run, model):
    model(
        "--stations", "41x1", "--spacing", 20, "--peak", 12, "--samples", 256, "--near-offset", 40
    )
    run("seis-import", "shots.sgy", *RAW, "--fmax", 36, "-o", "recorded.h5")
    run("tlr-compress", "recorded.h5", "-o", "p.tlr")
    job = "--kernel", "p.tlr", "--signature", "spike", "--to", "gathers", "--shots", 20
    assert "record are empty" in run("seis-srme", *job, "-o", "p0.h5")["log"]
    primaries = read("p0.h5")[0]
    assert primaries[:, 200:210].any() and not primaries[:, -20:].any()


def coda(run, kernel):
    run("marchenko-invert", "--reflection", kernel, "--direct", "direct.h5", "-o", "green.h5")
    late = read("green.h5", "time") > read("direct.h5", "traveltime")[..., None] + 0.08
    return correlation(read("green.h5")[late], read("green_truth.h5")[late])


@long
@pytest.mark.parametrize(
    "faults",
    [
        "",
        "--noise 0.05",
        "--feather 4 --azimuth 30 --shot-every 2 --shot-shift -0.5 --missed-shots 80",
    ],
)
def test_the_manuals_chain(run, model, faults):
    model(*faults.split())
    kernel = remove_multiples(run, "shots.sgy", "--stations", "stations.txt", *RAW, "--fmax", 50)
    found = coda(run, kernel)
    print(f"coda {found:.3f}")
    assert found > 0.95


def ghosted(traces, spacing, velocity):
    """Pressure from point sources at 6 m, on a cable at 10 m. Both ghosts delay by the depth."""
    k = 2 * np.pi * np.maximum(fft.rfftfreq(512, earths.DT), 1e-3) / velocity
    vertical = np.sqrt(k**2 - (2 * np.pi * fft.fftfreq(512, spacing)[:, None]) ** 2 + 0j)
    source = 2j * np.sin(6 * vertical)
    cable = 2j * 10 * k * np.sinc(10 * vertical / np.pi)
    spectra = fft.rfft(traces, 512)
    for factor in (cable, source):
        spectra = fft.ifft(fft.fft(spectra, 512, axis=1) * factor.astype("c8"), axis=1)
        spectra = spectra[:, : len(traces)].swapaxes(0, 1)
    return fft.irfft(spectra)[..., : traces.shape[2]]


@long
@pytest.mark.parametrize(
    ("name", "velocity", "has_ghosts", "target"),
    [
        ("syncline", 2400, False, 0.96),
        ("flat", 1500, False, 0.9),
        ("syncline", 2400, True, 0.9),
        ("flat", 1500, True, 0.8),
    ],
)
def test_an_end_on_line_with_a_wrong_signature(
    run, tmp_path, monkeypatch, name, velocity, has_ghosts, target
):
    monkeypatch.chdir(tmp_path)
    earth = getattr(earths, name)()
    x = earth.stations[:, 0]
    traces = ghosted(earth.recorded, earth.weight, velocity) if has_ghosts else earth.recorded
    s, r = np.nonzero(x - x[:, None] > 100)
    headers = {
        "dt": 8000,
        "sx": x[s],
        "gx": x[r],
        "sdepth": 6 * has_ghosts,
        "gelev": -10 * has_ghosts,
    }
    (tmp_path / "line.su").write_bytes(
        tapes.su(earths.filtered(traces, earths.gun)[s, r], **headers)
    )
    signature = earth.wrong_signature(tmp_path / "signature.h5")
    options = ["--stations", earth.weight, "--reciprocity", "--deconvolve", signature, "--fmax", 45]
    options += ["--infill", velocity, "--water-velocity", velocity, *["--deghost"] * has_ghosts]
    found, _ = earth.coda(run, tmp_path / remove_multiples(run, "line.su", *options))
    print(f"coda {found:.3f}")
    assert found > target


def turned(xyz, degrees, origin):
    place = origin + (xyz[..., 0] + 1j * xyz[..., 1]) * np.exp(1j * np.radians(degrees))
    return np.stack([place.real, place.imag, xyz[..., 2]], axis=-1)


@pytest.mark.parametrize("stations", ["15x1", "7x6"])
def test_an_image_turns_with_its_survey(run, tmp_path, monkeypatch, stations):
    monkeypatch.chdir(tmp_path)
    run("seis-synth", "layers", "--stations", stations, "--every", 2, "-o", ".")
    origin = 500000.25 + 6200000.5j

    def image(grid, *options, refused=0):
        job = "--reflection", "k.tlr", "--velocity", 2000, "--wavelet", "ricker:15", "--grid", grid
        if refused:
            return run.refused("marchenko-image", *job, *options, "-o", "no.h5", status=refused)
        run("marchenko-image", *job, *options, "-o", "image.h5")
        return load("image.h5")

    run("tlr-compress", "reflection.h5", "--tol", 1e-5, "-o", "k.tlr")
    want = image("-30:50:40,0:10:10,70:90:10")["data"]
    xyz = turned(read("reflection.h5", "source_xyz"), 70, origin)
    edit("reflection.h5", source_xyz=xyz, receiver_xyz=xyz)
    run("tlr-compress", "reflection.h5", "--tol", 1e-5, "-o", "k.tlr")
    ends = turned(np.array([[-175.0, 0, 0], [9, 0, 0]]), 70, origin)[:, :2]
    lines = [",".join(map(str, ends.ravel()))]
    if stations == "15x1":
        lines.append("stations")
    else:
        assert "cover an area" in image("0,0,80", "--line", "stations", refused=2)
    for line in lines:
        assert misfit(image("145:225:40,0:10:10,70:90:10", "--line", line)["data"], want) < 2e-3
    got = image("-30:50:40,0:10:10,70:90:10", "--azimuth", 70, "--origin", "500000.25,6200000.5")
    assert misfit(got["data"], want) < 2e-3
    columns = turned(np.stack(np.meshgrid(got["x"], got["y"], 0, indexing="ij"), -1), 70, origin)
    assert np.allclose(got["map_x"], columns[..., 0, 0], rtol=0, atol=1e-6)
    run("seis-export", "image.h5", "-o", "image.sgy")
    with segyio.open("image.sgy", ignore_geometry=True) as file:
        assert np.allclose(file.attributes(85)[:] / 100, columns[..., 1].ravel(), rtol=0, atol=0.01)
    if stations == "15x1":
        for words in (
            "--line 1,2,3",
            "--line 1,2,1,2",
            "--line stations --azimuth 3",
            "--origin 4",
        ):
            assert words.split()[0] in image("0,0,80", *words.split(), refused=2)


def test_an_image_follows_a_crooked_line(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("seis-synth", "layers", "--stations", "6x5", "--every", 4, "-o", ".")
    run("tlr-compress", "reflection.h5", "-o", "k.tlr")
    job = "marchenko-image", "--reflection", "k.tlr", "--wavelet", "ricker:15", "--velocity"
    run(*job, 2000, "--grid", "0:30:30,0:20:20,80", "-o", "plain.h5")
    bent = "--line", "0,0,30,0,30,20,0,20", "--grid", "0:80:10,0,80"
    run(*job, 2000, *bent, "-o", "bent.h5")
    assert misfit(read("bent.h5").ravel()[[0, 8, 3, 5]], read("plain.h5").ravel()) < 1e-3
    assert "along a line" in run.refused(*job, "bent.h5", *bent, "-o", "no.h5")
    edit("plain.h5", data=np.full((2, 1, 2), 2000), x=[-70, 70], y=[0], z=[0, 100])
    outward = "--line", "0,0,90,0,90,10,0,10", "--grid", "0:190:10,0,80"
    assert "leaves out the point" in run.refused(*job, "plain.h5", *outward, "-o", "no.h5")


def test_traveltimes_from_a_model_follow_a_crooked_line(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("seis-synth", "layers", "--stations", "6x5", "--every", 2, "-o", ".")
    run("tlr-compress", "reflection.h5", "-o", "k.tlr")
    job = "marchenko-image", "--reflection", "k.tlr", "--wavelet", "ricker:15", "--velocity"
    x, y, z = np.linspace(-70, 70, 3), np.linspace(-70, 70, 3), np.array([0.0, 100])
    speeds = 2000 + 3 * x[:, None, None] - 4 * y[:, None] + z
    with h5py.File("model.h5", "w") as file:
        file.update(data=speeds, x=x, y=y, z=z)
    bent = "--line", "-40,-40,40,-40,40,40", "--grid", "0:160:5,0,70"
    run(*job, "model.h5", *bent, "-o", "bent.h5")
    run(*job, "model.h5", "--grid", "40,-35:25:30,70", "-o", "leg.h5")
    assert misfit(read("bent.h5").ravel()[17:30:6], read("leg.h5").ravel()) < 0.01

"""The figures of docs/noise.md. `scripts/test-long.sh noise` runs them, in 3 GB."""

import shutil
from itertools import product

import numpy as np
import pytest
from exact_earths import central, load, relative_error, ricker_rate, shaped
from launch import LONG
from surveys import read

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not LONG, reason="needs TLRS_LONG")]


def distance(a, b):
    """It goes row by row, since the slices are large."""
    a, b = (x.reshape(-1, x.shape[-1]) for x in (a, b))
    missed = sum(float(np.linalg.norm(x - y)) ** 2 for x, y in zip(a, b, strict=True))
    return (missed / sum(float(np.linalg.norm(y)) ** 2 for y in b)) ** 0.5


def modelled(run, folder, *options):
    run("seis-synth", *options, "-o", folder)
    return folder / "reflection.h5"


def denoised(run, slices, device):
    kernel, back = slices.with_name("k.tlr"), slices.with_name("back.h5")
    summary = run("tlr-compress", slices, "-o", kernel, "--denoise", *device)
    run("tlr-info", kernel, "--expand", back)
    return summary, read(back, "slices")


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


CARPET = ("carpet", "--fmin", 25, "--fmax", 25)


@pytest.fixture(scope="module")
def carpet(run, tmp_path_factory):
    path = modelled(run, tmp_path_factory.mktemp("carpet"), *CARPET)
    slices = read(path, "slices")
    path.unlink()
    return slices


@pytest.mark.parametrize(
    ("noise", "spread", "megabytes", "bound"),
    [
        (0, 1, 7, 0.015),
        (0.03, 1, 7, 0.015),
        (0.1, 1, 7, 0.025),
        (0.1, 3, 7, 0.03),
        (0.3, 1, 5, 0.06),
    ],
)
def test_carpet(run, folder, carpet, device, noise, spread, megabytes, bound):
    slices = modelled(run, folder, *CARPET, "--noise", noise, "--noise-spread", spread)
    summary, stored = denoised(run, slices, device)
    size, missed, true = summary["stored_bytes"] / 1e6, distance(stored, carpet), noise
    true /= np.hypot(1, noise)
    print(
        f"\n{device[1]}, noise {noise} x {spread}: {size:.2f} MB,"
        f" {missed:.2%} from the clean slice,"
        f" noise {summary['noise']:.4f} for {true:.4f}, {summary['seconds']:.2f} s"
    )
    assert size <= megabytes
    assert missed <= bound
    assert summary["noise"] == pytest.approx(true, rel=0.1, abs=1e-4)


@pytest.mark.parametrize(
    ("frequency", "spacing", "stations"),
    [(20, 20, "51x51"), (40, 20, "51x51"), (40, 40, "35x35"), (40, 80, "27x27")],
)
def test_rough(run, folder, device, frequency, spacing, stations):
    band = ("--fmin", frequency, "--fmax", frequency)
    slices = modelled(run, folder, "rough", *band, "--spacing", spacing, "--stations", stations)
    plain = run("tlr-compress", slices, "-o", folder / "plain.tlr", *device)
    summary, stored = denoised(run, slices, device)
    moved = distance(stored, read(slices, "slices"))
    print(
        f"\n{device[1]}, rough at {frequency} Hz and {spacing} m: {plain['stored_bytes']} bytes,"
        f" {plain['dense_bytes'] / plain['stored_bytes']:.1f} times smaller;"
        f" --denoise moves it by {moved:.2%} and finds noise {summary['noise']:.2g}"
    )
    assert "--denoise" not in plain["log"]
    assert moved < 0.02


def true_image(stations, x, y, z):
    """The imaging condition, on the exact primaries of `layers` with their transmission loss. Each
    interface has the same flank below it as above."""
    time, offset = np.arange(80) * 0.008, np.hypot(*(stations[:, :2] - (x, y)).T)[:, None]

    def arrival(depth):
        path = np.hypot(offset, depth)
        return ricker_rate(20, time - path / 2000) / path

    through = 1 - 0.55**2
    primaries = {80: 0.55, 220: -0.55 * through, 410: 0.25 * through**2}
    up = sum(a * arrival(z + 2 * abs(depth - z)) for depth, a in primaries.items())
    return np.vdot(up, arrival(z)) / np.vdot(arrival(z), arrival(z))


def test_an_image_is_as_near_to_the_truth(run, folder, device):
    def image(slices, *options):
        run("tlr-compress", slices, "-o", folder / "k.tlr", *options, *device)
        where = (
            "--velocity",
            2000,
            "--wavelet",
            "ricker:20",
            "--grid",
            "0:50:50,0:50:50,50:450:10",
        )
        run("marchenko-image", "--reflection", folder / "k.tlr", *where, "-o", output, *device)
        return read(output)

    output = folder / "image.h5"
    clean = image(modelled(run, folder, "layers"), "--tol", 1e-3)
    slices = modelled(run, folder, "layers", "--noise", 0.3)
    kept, dropped = image(slices), image(slices, "--denoise")
    points = product(*(read(output, axis) for axis in "xyz"))
    stations = read(slices, "receiver_xyz")
    truth = np.reshape([true_image(stations, *point) for point in points], clean.shape)
    for name, result in (("clean", clean), ("noisy", kept), ("denoised", dropped)):
        print(
            f"\n{device[1]}, {name} image: {relative_error(result, truth):.2%} from the truth,"
            f" {relative_error(result, clean):.2%} from the clean image"
        )
    assert relative_error(dropped, truth) <= relative_error(kept, truth)


def test_mdd_is_nearer_to_the_truth(run, folder, device):
    centre = run("seis-synth", "seabed", "-o", folder, "--noise", 0.3)["central_receiver"]
    truth = load(folder / "reflectivity_truth.h5")
    inside, dt = central(truth["trace_xyz"]), truth["time"][1] - truth["time"][0]

    def error(down, up):
        output = ("--virtual-sources", centre, "-o", folder / "r.h5", *device)
        run("mdd-invert", "--down", folder / down, "--up", folder / up, *output)
        fields = read(folder / "r.h5"), truth["data"]
        return relative_error(*(shaped(x[0, inside], truth["peak_frequency"], dt) for x in fields))

    for name in ("down", "up"):
        job = ("tlr-compress", folder / f"{name}.h5", *device, "-o")
        run(*job, folder / name)
        run(*job, folder / f"denoised-{name}", "--denoise")
    kept, one = error("down", "up"), error("denoised-down", "up")
    both = error("denoised-down", "denoised-up")
    print(
        f"\n{device[1]}, MDD: {kept:.1%} from the truth; {both:.1%} with both fields denoised,"
        f" {one:.1%} with only the down-going one"
    )
    assert both <= kept

"""Marchenko on earths with exact answers, and the chain from it to MDD."""

from functools import partial

import exact_earths as exact
import h5py
import numpy as np
import pytest
from exact_earths import DOWN, UP, central, correlation, load, relative_error
from jobs import compressed
from scipy.special import hankel2
from surveys import Survey, edit, read, write_gathers

INTERFACES, VELOCITY = {120: 0.5, 260: -0.5, 590: 0.3, 800: -0.3}, 2000
DT, NFFT, PEAK, DATUM = 0.008, 320, 15, 400
BINS = np.arange(1, 110)
LAYERS, LEVEL, OFFSET = {80: 0.55, 220: -0.55, 410: 0.25}, 350, 0.0425  # of seis-synth
MADE = ("--velocity", VELOCITY, "--wavelet", f"ricker:{PEAK}")


def line(half_length, depth):
    x = np.arange(-half_length, half_length + 1, 20.0)
    return np.c_[x, 0 * x, 0 * x + depth]


def line_response(stations, interfaces=INTERFACES, bins=BINS):
    """From the mirror images of line sources, with nothing above the stations."""
    depth, record = int(stations[0, 2]), (NFFT // 2 - 1) * DT
    below = {z: coefficient for z, coefficient in interfaces.items() if z > depth}
    k = 2 * np.pi * bins[:, None] / (NFFT * DT * VELOCITY)
    by_offset = 0
    for path, amplitude in exact.arrivals(below, depth, depth, VELOCITY * record)[UP].items():
        distance = np.hypot(stations[:, 0] - stations[0, 0], path)
        size = amplitude * exact.fade(distance / VELOCITY, record) * path / distance
        by_offset += -0.5j * k * size * hankel2(1, k * distance) / DT
    numbers = np.arange(len(stations))
    slices = by_offset[:, np.abs(numbers[:, None] - numbers)]
    return Survey(slices, bins, stations, stations, np.full(len(stations), 20.0), NFFT, DT)


@pytest.fixture(scope="module")
def reflection(run, tmp_path_factory):
    survey = line_response(line(900, 0))
    return ("--reflection", compressed(run, survey, tmp_path_factory.mktemp("line") / "r.tlr"))


def points(folder, xyz):
    np.savetxt(folder / "points.txt", np.atleast_2d(xyz))
    return ("--points", folder / "points.txt")


@pytest.fixture(scope="module")
def layers(run, tmp_path_factory):
    """The folder, with a kernel for each tolerance, and the dense solve's fields."""
    folder = tmp_path_factory.mktemp("layers")
    slices = folder / "reflection.h5"
    run("seis-synth", "layers", "-o", folder)
    run("tlr-compress", slices, "-o", folder / "default.tlr")
    run("tlr-compress", slices, "-o", folder / "fine.tlr", "--tol", 3e-3)
    direct, dense = load(folder / "direct.h5"), exact.DenseMdc(load(slices))
    slices.unlink()
    return folder, dense.marchenko(direct["data"][0], direct["traveltime"][0], OFFSET)


@pytest.mark.slow
@pytest.mark.long
def test_layers_matches_the_dense_solve_and_beats_single_scattering(run, layers, tmp_path, device):
    folder, (minus, plus, single) = layers

    def solved(kernel):
        inputs = ("--reflection", folder / kernel, "--direct", folder / "direct.h5")
        options = ("--window-offset", OFFSET, "-o", tmp_path / "g.h5", *device)
        run("marchenko-invert", *inputs, *options)
        return load(tmp_path / "g.h5")

    result, truth = solved("default.tlr"), load(folder / "green_truth.h5")
    assert relative_error(result["data"][0], minus + plus) < 0.02
    # G- is the small remainder of R f+, so it takes a finer kernel to come as close.
    assert relative_error(solved("fine.tlr")["green_minus"][0], minus) < 0.02
    inside = central(truth["trace_xyz"])
    for name in ("green_minus", "green_plus"):
        assert correlation(result[name][0, inside], truth[name][0, inside]) > 0.9
    assert correlation(single[inside], truth["green_minus"][0, inside]) < 0.7


def in_layers(run, kernel, out, *options):
    made = ("--velocity", VELOCITY, "--wavelet", "ricker:20", "--window-offset", OFFSET)
    run("marchenko-invert", "--reflection", kernel, *made, *options, "-o", out)
    return load(out)


def matches(result, gather, plus, minus):
    """Correlations of G, G+ and G- with the exact ones, under the central stations and for as long
    as the record holds their reflections unfaded."""
    way_down = result.get("opposite_traveltime", result["traveltime"])[gather]
    recorded = result["time"] + way_down[:, None] < 0.9 * result["time"][-1]
    kept = central(result["trace_xyz"])[:, None] & recorded
    wanted = {"data": plus + minus, "green_plus": plus, "green_minus": minus}
    found = np.array(
        [correlation(result[name][gather][kept], wanted[name][kept]) for name in wanted]
    )
    print(
        f"at {result['angle'][gather]:g} degrees" if "angle" in result else "point", found.round(3)
    )
    return found


def exact_plane_wave(result, gather):
    """G+ and G-."""
    events = exact.arrivals(LAYERS, 0, LEVEL, 4000)
    wave = result["trace_xyz"], result["angle"][gather], result["azimuth"][gather]
    rest = partial(exact.ricker, 20), VELOCITY, result["time"]
    return [exact.plane_traces(events[heading], *wave, *rest) for heading in (DOWN, UP)]


@pytest.mark.slow
@pytest.mark.long
def test_plane_waves_in_layers_match_nearly_as_well_as_the_point(run, layers, tmp_path, device):
    """This spread is only two depths wide, and a tilted wave soon reflects out of it."""
    solved = partial(in_layers, run, layers[0] / "default.tlr", tmp_path / "g.h5", *device)
    truth = load(layers[0] / "green_truth.h5")
    point = solved(*points(tmp_path, [0, 0, LEVEL]))
    bar = matches(point, 0, truth["green_plus"][0], truth["green_minus"][0])
    result = solved("--levels", LEVEL, "--angles", "-10:10:10", "--azimuths", "0,60")
    for gather, angle in enumerate(result["angle"]):
        found = matches(result, gather, *exact_plane_wave(result, gather))
        assert np.all(found > bar - [0.01, 0.01, 0.04 if angle else 0.01])


@pytest.mark.slow
def test_plane_waves_on_a_long_line_match_as_well_as_the_point(run, tmp_path, device):
    survey = line_response(line(1200, 0), LAYERS, np.arange(1, 134))
    solved = partial(in_layers, run, compressed(run, survey, tmp_path / "r.tlr"), tmp_path / "g.h5")
    events, omega = exact.arrivals(LAYERS, 0, LEVEL, 2500), 2 * np.pi * survey.bins / (NFFT * DT)
    dense = exact.DenseMdc(load(tmp_path / "r.h5"))
    rate = dense.spectra(exact.ricker_rate(20, dense.time[None]))

    def line_source(heading):
        return dense.traces(
            sum(
                -0.25j * size * rate * hankel2(0, np.outer(omega, np.hypot(x, path)) / VELOCITY)
                for path, size in events[heading].items()
            )
        )[:, : dense.nt]

    x = survey.receivers[:, 0]
    point = solved(*points(tmp_path, [0, 0, LEVEL]), *device)
    bar = matches(point, 0, line_source(DOWN), line_source(UP))
    result = solved("--levels", LEVEL, "--angles", "-20:20:10", *device)
    for gather in range(5):
        found = matches(result, gather, *exact_plane_wave(result, gather))
        assert np.all(found > np.maximum(bar, 0.98))

    # A point's window, or one solve for both fields, would have failed.
    truth, samples = exact_plane_wave(result, 4), np.rint(result["time"] / DT).astype(int)
    late, early = result["traveltime"][4], result["opposite_traveltime"][4]
    first = exact.ricker(20, dense.time + early[:, None])
    for start, end, field in ((-early, early, 0), (-late, late, 0), (-early, late, 1)):
        wrong = dense.focus(first, dense.window(start, end, OFFSET), 1e-3)[field][:, samples]
        name = ("green_minus", "green_plus")[field]
        assert matches(result | {name: {4: wrong}}, 4, *truth)[2 - field] < 0.5


@pytest.mark.slow
def test_the_chain_gives_the_response_below_the_datum(run, reflection, tmp_path, device):
    datum, green, down = line(700, DATUM), tmp_path / "green.h5", tmp_path / "down.tlr"
    run("marchenko-invert", *reflection, *points(tmp_path, datum), *MADE, "-o", green, *device)
    slices, out = tmp_path / "down.h5", tmp_path / "below.h5"
    convert = ("seis-import", f"{green}:/green_plus", "-o", slices)
    mdd = ("mdd-invert", "--down", down, "--up", f"{green}:/green_minus", "-o", out, *device)

    run(*convert, "--fmax", 4)
    run("tlr-compress", slices, "-o", down)
    assert "--gather-by receiver" in run.refused(*mdd)

    run(*convert, "--gather-by", "receiver", "--fmax", 42)
    run("tlr-compress", slices, "-o", down)
    run(*mdd, "--virtual-sources", 35, "--iterations", 10)
    got, adjoint, want = (
        exact.shaped(gather[central(datum), : NFFT // 2], PEAK, DT)
        for gather in (read(out)[0], read(out, "adjoint")[0], line_response(datum).traces()[35])
    )
    assert correlation(got, want) > 0.95
    assert relative_error(got, want) < 0.3  # so the overburden's transmission loss is gone too
    assert correlation(adjoint, want) < 0.85


def test_files_serve_for_the_velocity_the_wavelet_and_the_arrival(run, reflection, tmp_path):
    def solved(*options):
        run("marchenko-invert", *reflection, *options, "-o", tmp_path / "g.h5")
        return load(tmp_path / "g.h5")

    point, model, wavelet = [[30, 0, DATUM]], tmp_path / "v.h5", tmp_path / "w.h5"
    given = points(tmp_path, point)
    wanted = solved(*given, *MADE)
    stations = wanted["trace_xyz"]

    samples = exact.ricker(PEAK, 0.002 * np.arange(-99, 100))
    write_gathers(wavelet, samples[None, None], point, point, 0.002, -99)
    from_file = solved(*given, *MADE[:2], "--wavelet", wavelet)
    assert relative_error(from_file["data"], wanted["data"]) < 1e-3

    x, z = np.arange(-900, 901, 20.0), np.arange(0, 701, 20.0)
    with h5py.File(model, "w") as file:
        file.update(data=np.tile(VELOCITY + z, (len(x), 1, 1)), x=x, y=[0.0], z=z)
    squared = np.sum((stations - point) ** 2, axis=1)
    in_gradient = np.arccosh(1 + squared / (2 * VELOCITY * (VELOCITY + DATUM)))
    found = solved(*given, "--velocity", model, *MADE[2:])["traveltime"][0]
    assert found == pytest.approx(in_gradient, abs=DT / 2)

    arrival = solved(*given, *MADE, "--window-offset", 9)["green_plus"]
    direct = write_gathers(tmp_path / "d.h5", arrival, point, stations, DT)
    picked = solved("--direct", direct, "--window-offset", wanted["window_offset"])
    assert picked["traveltime"] == pytest.approx(wanted["traveltime"], abs=DT / 4)
    assert relative_error(picked["green_minus"], wanted["green_minus"]) < 0.02

    tapered = solved(*given, *MADE, "--window-offset", 9, "--aperture-taper", 180)["green_plus"]
    factor = np.sin(np.pi / 2 * np.minimum((920 - np.abs(stations[:, :1])) / 200, 1)) ** 2
    assert relative_error(tapered, factor * arrival) < 1e-5


def test_a_warning_is_given_once_whichever_ranks_see_its_cause(run, reflection, tmp_path):
    out, direct = tmp_path / "g.h5", tmp_path / "d.h5"
    given = points(tmp_path, line(20, DATUM))
    run("marchenko-invert", *reflection, *given, *MADE, "--window-offset", 9, "-o", direct)
    early = read(direct, "traveltime") - [[0], [0.1], [0.1]]
    edit(direct, data=read(direct, "green_plus"), traveltime=early)
    options = ("--direct", direct, "--groups", 3, "-o", out)
    log = run("marchenko-invert", *reflection, *options, ranks=3)["log"]
    assert log.count("misses its traveltimes") == 1


def test_a_faulty_first_point_does_not_pass_for_a_title(run, reflection, tmp_path):
    (tmp_path / "p.csv").write_text("x,y,z\nabout -12.5,0,400.25\n0,0,350\n")
    options = ("--points", tmp_path / "p.csv", *MADE, "-o", tmp_path / "g.h5")
    assert "p.csv" in run.refused("marchenko-invert", *reflection, *options)


def test_sparse_stations_are_warned_of(run, tmp_path):
    kernel = compressed(run, line_response(line(900, 0)[::4]), tmp_path / "r.tlr")
    options = (*points(tmp_path, [0, 0, DATUM]), *MADE, "-o", tmp_path / "g.h5")
    assert "too sparse" in run("marchenko-invert", "--reflection", kernel, *options)["log"]


@pytest.mark.slow
def test_a_faint_reflection_response_is_warned_of_and_its_scale_found(run, tmp_path, device):
    survey = line_response(line(900, 0))
    survey.slices *= 1e-8
    kernel, out = compressed(run, survey, tmp_path / "r.tlr"), tmp_path / "image.h5"
    image = ("marchenko-image", "--reflection", kernel, *MADE, "-o", out, *device)
    assert "no multiple was removed" in run(*image, "--grid", "0,0,400")["log"]
    images = []
    for depths in ("0:900:20", "900:0:-20"):
        summary = run(*image, "--grid", f"0,0,{depths}", "--scale", "auto")
        assert summary["scale"] == pytest.approx(1e8, rel=0.1)
        assert "warning" not in summary["log"]
        images.append(read(out)[0, 0])
    assert relative_error(images[1][::-1], images[0]) < 1e-3
    assert read(out, "z")[[images[1].argmax(), images[1].argmin()]] == pytest.approx([120, 260])


@pytest.mark.slow
def test_an_image_takes_no_more_memory_for_more_points(run, tmp_path):
    kernel = compressed(run, line_response(line(40, 0)), tmp_path / "r.tlr")

    def peak_bytes(step):
        args = ("--reflection", kernel, *MADE, "--grid", f"-40:40:{step},0,20:400:{step}")
        more = ("-o", tmp_path / "image.h5", "--device", "cpu", "--threads", 1, "--batch", 32)
        return run("marchenko-image", *args, *more)["peak_host_bytes"]

    few, many = peak_bytes(10), peak_bytes(2)  # 351 and 7831 points, of 3 kB a field
    assert few > 32 * 3000
    assert many - few < 200_000

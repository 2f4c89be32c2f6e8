"""seis-synth against rays followed in Python, and against the equations its earths must obey."""

import resource
from functools import partial

import exact_earths as exact
import numpy as np
import pytest
from exact_earths import DOWN, UP, load, relative_error

CARPET = {200: 0.375, 360: -0.3, 560: 0.43, 760: -0.33, 880: 0.27}
SEABED = {110: 0.4, 200: -0.25, 300: 0.3}
LAYERS = {80: 0.55, 220: -0.55, 410: 0.25}
ROUNDING = 2e-6  # single precision, over sums of up to 500 terms


def reflection_slices(survey, interfaces, velocity, dip=0.0, depth=0):
    normal = np.array([-np.sin(np.radians(dip)), 0, np.cos(np.radians(dip))])
    record = (survey["nt"] - 1) * survey["dt"]
    k = 2 * np.pi * survey["frequency"][:, None, None] / velocity
    sources = survey["source_xyz"]
    total = 0
    for path, amplitude in exact.arrivals(interfaces, depth, depth, 2 * velocity * record)[
        UP
    ].items():
        mirrors = sources + np.outer(path - 2 * (sources @ normal - depth), normal)
        offsets = mirrors[:, None] - survey["receiver_xyz"]
        time = np.linalg.norm(offsets, axis=-1) / velocity
        total += amplitude * exact.fade(time, record) * exact.dipole(k, offsets)
    return total / survey["dt"]


def splitmix(seed, counter):
    bits = (seed + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * factor % 2**64
    return bits ^ bits >> 31


def diffractor_slices(survey, half_extent):
    """Also pins the benchmark's 500 diffractors, which published figures depend on."""
    draws = [splitmix(splitmix(1, 2), i) / 2**63 - 1 for i in range(2000)]
    draws = np.reshape(draws, (500, 4))
    points = draws[:, :3] * [*half_extent, 375] + [0, 0, 625]
    k = 2 * np.pi * survey["frequency"][:, None, None] / 2400
    distance = np.linalg.norm(points - survey["source_xyz"][:, None], axis=-1)
    incident = 1.5 * np.sign(draws[:, 3]) * np.exp(-1j * k * distance) / distance
    return incident @ exact.dipole(k, points[:, None] - survey["receiver_xyz"]) / survey["dt"]


@pytest.mark.parametrize(
    ("options", "half_extent"),
    [
        (["--stations", "7x5", "--spacing", 300], (900, 600)),
        (["--sources", "6x3", "--receivers", "5x8"], (37.5, 52.5)),
        (["--sources", "131x1", "--receivers", "2x3"], (975, 15)),
        (["--sources", "1x2", "--receivers", "23x24"], (165, 172.5)),
        (["--stations", "6x5", "--jitter", 0.4], (37.5, 30)),
    ],
)
def test_carpet_is_its_layers_plus_its_diffractors(run, tmp_path, options, half_extent):
    run("seis-synth", "carpet", "-o", tmp_path, "--every", 37, *options)
    survey = load(tmp_path / "reflection.h5")
    want = reflection_slices(survey, CARPET, 2400, dip=5) + diffractor_slices(survey, half_extent)
    assert max(map(relative_error, survey["slices"], want)) < ROUNDING


def test_carpet_has_the_benchmark_sampling_and_stations(run, tmp_path):
    run("seis-synth", "carpet", "-o", tmp_path, "--stations", "1x1")
    survey = load(tmp_path / "reflection.h5")
    assert (survey["dt"], survey["nt"], survey["nfft"]) == (0.0025, 601, 1201)
    np.testing.assert_allclose(survey["frequency"], np.arange(150) / 3.0025)
    run("seis-synth", "carpet", "-o", tmp_path, "--sources", "1x1", "--every", 150)
    survey = load(tmp_path / "reflection.h5")
    stations = [(x, y, 0) for y in range(-600, 601, 15) for x in range(-900, 901, 15)]
    assert np.array_equal(survey["receiver_xyz"], stations)
    assert np.all(survey["receiver_weight"] == 225)


def one_source_traces(survey):
    return exact.DenseMdc(survey | {"receiver_weight": np.ones(1)}).traces(survey["slices"][:, 0])


@pytest.mark.parametrize("jitter", [0, 0.3])
def test_seabed_traces_are_sums_of_delayed_wavelets(run, tmp_path, jitter):
    grids = ["--sources", "1x1", "--receivers", "6x3", "--spacing", 90, "--jitter", jitter]
    run("seis-synth", "seabed", "-o", tmp_path, *grids, "--fmin", 0, "--fmax", 62.5)
    events = exact.arrivals({0: 1, **SEABED}, 10, 40, 1600)
    time = (np.arange(256) - 64) * 0.008
    for name, heading in (("down.h5", DOWN), ("up.h5", UP)):
        survey = load(tmp_path / name)
        offsets = np.linalg.norm((survey["receiver_xyz"] - survey["source_xyz"])[:, :2], axis=1)
        wavelet = partial(exact.ricker, 12)
        want = exact.pressure_traces(events[heading], offsets, wavelet, 1500, time, 127 * 0.008)
        assert relative_error(np.roll(one_source_traces(survey), 64, axis=1), want) < ROUNDING

    truth = load(tmp_path / "reflectivity_truth.h5")
    assert truth["peak_frequency"] == 12
    assert np.array_equal(
        truth["gather_xyz"][0], truth["trace_xyz"][int(truth["central_receiver"])]
    )
    survey["source_xyz"] = truth["gather_xyz"]
    survey["slices"] = reflection_slices(survey, SEABED, 1500, depth=40)
    assert relative_error(truth["data"][0], one_source_traces(survey)[:, :128]) < ROUNDING


def test_layers_gathers_are_sums_of_delayed_wavelets(run, tmp_path):
    options = ["--stations", "4x3", "--jitter", 0.5, "--peak", 14, "--fmin", 0, "--fmax", 62.5]
    run("seis-synth", "layers", "-o", tmp_path, *options)
    survey, direct = load(tmp_path / "reflection.h5"), load(tmp_path / "direct.h5")
    green = load(tmp_path / "green_truth.h5")
    assert np.array_equal(survey["source_xyz"], survey["receiver_xyz"])
    assert "receiver_weight" not in survey
    want = reflection_slices(survey, LAYERS, 2000)
    assert relative_error(survey["slices"][:-1], want[:-1]) < ROUNDING
    assert relative_error(survey["slices"][-1], want[-1].real) < ROUNDING

    assert np.array_equal(direct["gather_xyz"], [[0, 0, 350]])
    offsets = np.linalg.norm(survey["receiver_xyz"], axis=1)
    np.testing.assert_allclose(direct["traveltime"][0], np.hypot(offsets, 350) / 2000, rtol=1e-6)
    events = exact.arrivals(LAYERS, 0, 350, 1300)
    for got, arrivals in (
        (direct["data"], {350: 1.55 * 0.45}),
        (green["green_plus"], events[DOWN]),
        (green["green_minus"], events[UP]),
        (green["data"] - green["green_plus"], events[UP]),
    ):
        wavelet = partial(exact.ricker_rate, 14)
        want = exact.pressure_traces(arrivals, offsets, wavelet, 2000, green["time"], 79 * 0.008)
        assert relative_error(got[0], want) < ROUNDING


def test_layers_shots_are_its_reflections_with_a_wavelet(run, tmp_path):
    options = ["--stations", "4x3", "--jitter", 0.5, "--peak", 14, "--fmin", 0, "--fmax", 62.5]
    run("seis-synth", "layers", "-o", tmp_path, "--shots", "7,2", *options)
    shots, primaries = load(tmp_path / "shots.h5"), load(tmp_path / "primaries_truth.h5")
    assert np.array_equal(shots["gather_xyz"], shots["trace_xyz"][[7, 2]])
    offsets = np.linalg.norm(shots["gather_xyz"][:, None] - shots["trace_xyz"], axis=2)[..., None]
    loss = 1 - 0.55**2
    for got, arrivals in (
        (shots["data"], exact.arrivals(LAYERS, 0, 0, 1300)[UP]),
        (primaries["data"], {160: 0.55, 440: -0.55 * loss, 820: 0.25 * loss**2}),
        (primaries["compensated"], {160: 0.55, 440: -0.55, 820: 0.25}),
    ):
        want = np.zeros(got.shape)
        for path, amplitude in arrivals.items():
            d = np.hypot(offsets, path)
            lag, size = shots["time"] - d / 2000, amplitude * exact.fade(d / 2000, 79 * 0.008)
            pulse = exact.ricker(14, lag) + d / 2000 * exact.ricker_rate(14, lag)
            want += size * path * pulse / (2 * np.pi * d**3)
        assert relative_error(got, want) < ROUNDING
    assert "drop --shots" in run.refused(
        "seis-synth", "seabed", "-o", tmp_path / "no", "--shots", 0, status=2
    )


VARIED = ["carpet", "--sources", "17x16", "--receivers", "5x3", "--every", 30, "--noise", 0.1]


@pytest.mark.parametrize("jitter", [0, 0.2])
@pytest.mark.heavy
def test_no_bit_depends_on_threads_ranks_memory_or_parts(run, tmp_path, jitter):
    def made(*options, ranks=1):
        run("seis-synth", *VARIED, "--jitter", jitter, "-o", tmp_path, *options, ranks=ranks)
        return load(tmp_path / "reflection.h5")["slices"]

    whole = made("--threads", 1)
    assert np.array_equal(made("--threads", 3, "--memory", "1K"), whole)
    assert np.array_equal(made("--threads", 1, "--memory", "1K", ranks=3), whole)
    assert np.array_equal(made("--part", "0/2"), whole[[0, 3, 4]])
    assert np.array_equal(made("--part", "1/2", "--threads", 1, ranks=3), whole[[1, 2]])
    assert not np.array_equal(made("--seed", 2), whole)


def test_noise_has_the_level_asked_for_and_differs_between_files(run, tmp_path):
    for noise in (0, 0.2):
        options = ["--stations", "9x9", "--every", 20, "--noise", noise]
        run("seis-synth", "seabed", "-o", tmp_path / "new" / str(noise), *options)
    noises = []
    for name in ("down.h5", "up.h5"):
        clean, noisy = (load(tmp_path / "new" / level / name)["slices"] for level in ("0", "0.2"))
        np.testing.assert_allclose(list(map(relative_error, noisy, clean)), 0.2, rtol=0.05)
        noises.extend((noisy - clean).view(np.float32).reshape(len(clean), -1))
    assert np.abs(np.corrcoef(noises) - np.eye(len(noises))).max() < 0.05


def test_equal_band_ends_pick_the_nearest_slice(run, tmp_path):
    options = ["--stations", "2x2", "--fmin", 25, "--fmax", 25]
    assert run("seis-synth", "carpet", "-o", tmp_path, *options)["frequencies"] == 1
    np.testing.assert_allclose(load(tmp_path / "reflection.h5")["frequency"], [75 / 3.0025])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["moon"], "moon"),
        (["seabed", "--stations", "41"], "41x31"),
        (["seabed", "--sources", "0x3"], "41x31"),
        (["seabed", "--receivers", "99999999999x99999999999"], "at most"),
        (["seabed", "--stations", "3x3", "--sources", "2x2"], "both"),
        (["seabed", "--fmax", 70], "62.5 Hz"),
        (["seabed", "--fmin", 20, "--fmax", 10], "no frequency"),
        (["seabed", "--every", 30, "--part", "0/4"], "fewer parts"),
        (["layers", "--sources", "3x3"], "same stations"),
        (["carpet", "--peak", 20], "no wavelet"),
        (["carpet", "--stations", "400x1"], "meets the surface"),
    ],
)
def test_misuse_is_refused(run, tmp_path, options, cause):
    assert cause in run.refused("seis-synth", *options, "-o", tmp_path / "out", status=2)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_file_in_the_folders_place_is_refused(run, tmp_path, ranks):
    (tmp_path / "taken").write_text("kept")
    line = run.refused("seis-synth", "seabed", "-o", tmp_path / "taken", ranks=ranks)
    assert "taken: cannot be made a folder" in line


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_full_disk_ends_every_rank_and_leaves_nothing(run, tmp_path, ranks):
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (30 << 20, 30 << 20))
    options = ["seabed", "--threads", 1, "-o", tmp_path / "out"]
    assert "down.h5" in run.refused("seis-synth", *options, ranks=ranks, preexec_fn=limit)


def nodes_of(run, folder, *options):
    survey = "--sources", "3x1", "--receivers", "6x4", "--fmin", 10, "--fmax", 12
    run("seis-synth", "seabed", *survey, *options, "-o", folder)
    return {path.stem: load(path) for path in folder.glob("*.h5")}


@pytest.mark.parametrize("place", [("--slope", 4, "--node-spacing", 50), ("--on-sea-bed",)])
def test_sensors_record_the_mirror_sources(run, tmp_path, place):
    fields, sensors = (
        nodes_of(run, tmp_path / "a", *place),
        nodes_of(run, tmp_path, "--sensors", *place),
    )
    nodes, survey = sensors["p"]["receiver_xyz"], sensors["p"]
    depth = 110 if "--on-sea-bed" in place else 40 + np.tan(np.radians(4)) * nodes[:, 0]
    assert nodes[:, 2] == pytest.approx(depth)
    assert nodes[1, 0] - nodes[0, 0] == (20 if "--on-sea-bed" in place else 50)
    assert (
        relative_error(fields["down"]["slices"] + fields["up"]["slices"], survey["slices"])
        < ROUNDING
    )
    record, frequency = (survey["nt"] - 1) * survey["dt"], survey["frequency"][:, None, None]
    k, pressure, vz = 2 * np.pi * frequency / 1500, 0, 0
    datum = 110 if "--on-sea-bed" in place else 40
    rays = exact.arrivals({0: 1} | SEABED, 10, datum, 1500 * record + 100)
    for path in {*rays[DOWN], *rays[UP]}:  # Nodes on an interface lie just above it.
        rays[UP][path] += SEABED.get(datum, 0) * (rays[DOWN][path] - rays[UP][path])
    for heading in (DOWN, UP):
        for path, amplitude in rays[heading].items():
            offsets = nodes - survey["source_xyz"][:, None]
            offsets[..., 2] = path + heading * (nodes[:, 2] - datum)
            distance = np.linalg.norm(offsets, axis=-1)
            wave = (
                amplitude
                * exact.fade(distance / 1500, record)
                * np.exp(-1j * k * distance)
                / distance
            )
            pressure += wave
            cosine = heading * offsets[..., 2] / distance
            vz += wave * cosine * (1 - 1j / (k * distance)) / 1.5e6
    assert relative_error(sensors["vz"]["slices"] * pressure, survey["slices"] * vz) < 10 * ROUNDING


def test_faults_of_the_nodes(run, tmp_path):
    clean = nodes_of(run, tmp_path / "a", "--sensors")
    faults = "--vz-gain 3 --vz-spread 4 --vz-reversed 0.3 --vz-delay 0.008 --geophone 10"
    found = nodes_of(
        run, tmp_path, "--sensors", *faults.split(), "--dead-geophones", 5, "--bad-shots", 2
    )
    p, vz = (found[name]["slices"] / clean[name]["slices"] for name in ("p", "vz"))
    assert np.allclose(p[:, :2], 1) and np.allclose(abs(p[:, 2]), 5) and abs(p[:, 2].mean()) < 1
    s = 2j * np.pi * clean["p"]["frequency"][:, None, None]
    gains = vz[:, :2] / (
        np.exp(-0.008 * s) * s**2 / (s**2 + 1.4 * 20 * np.pi * s + (20 * np.pi) ** 2)
    )
    assert np.allclose(gains, gains[0, 0].real, rtol=1e-4) and gains[0, 0, 5] == 0
    sizes = np.delete(abs(gains[0, 0]), 5)
    assert (
        1.5 <= sizes.min() < 2.2 and 4 < sizes.max() <= 6 and 2 < (gains[0, 0].real < 0).sum() < 13
    )
    for earth, *options in (
        ("seabed", "--vz-gain", 2),
        ("layers", "--sensors"),
        ("seabed", "--slope", 30),
    ):
        run.refused("seis-synth", earth, *options, "-o", tmp_path / "no", status=2)

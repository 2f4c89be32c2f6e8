"""The two modelled data sets, from their SU files to a picture with our programs alone."""

import lzma

import datasets
import h5py
import matplotlib.image
import numpy as np
import pytest
import tapes
from datasets import DATA

pytestmark = pytest.mark.slow
SURVEYS = {"syncline/shots.su.xz": (0, 0), "seabed/p.su.xz": (15, 200)}


def unpack_and_import(run, name, output, *options):
    content = lzma.decompress((DATA / name).read_bytes())
    run("seis-import", "-", "-o", output, *options, input=content, text=False)
    return output


def correlation(estimate, truth):
    return np.vdot(estimate, truth) / np.linalg.norm(estimate) / np.linalg.norm(truth)


def first_gather_and_its_picture(run, path):
    run.needs("libpng")
    run("seis-export", path, "-o", path.with_suffix(".png"))
    assert matplotlib.image.imread(path.with_suffix(".png")).std() > 0
    with h5py.File(path) as file:
        return file["data"][0]


def test_seabed(run, tmp_path):
    p, vz = (
        unpack_and_import(run, f"seabed/{name}.su.xz", tmp_path / f"{name}.h5", "--fmax", 39)
        for name in ("p", "vz")
    )
    down, up, kernel, result = (tmp_path / name for name in ("d.h5", "u.h5", "d.tlr", "r.h5"))
    run("seis-separate", "--pressure", p, "--vz", vz, "--down", down, "--up", up)
    run("tlr-compress", down, "-o", kernel)
    run("mdd-invert", "--down", kernel, "--up", up, "--virtual-sources", 40, "-o", result)
    got = first_gather_and_its_picture(run, result)
    truth = datasets.load_shots(DATA / "seabed/truth.su").traces[0]
    assert correlation(got, truth) >= 0.85
    assert correlation(got[20:61], truth[20:61]) >= 0.95


def test_syncline(run, tmp_path):
    folder = DATA / "syncline"
    slices = unpack_and_import(run, "syncline/shots.su.xz", tmp_path / "r.h5", "--fmax", 45)
    kernel, direct, result = (tmp_path / name for name in ("r.tlr", "direct.h5", "green.h5"))
    run("tlr-compress", slices, "-o", kernel)
    times = ["--traveltime", folder / "traveltime.txt"]
    run("seis-import", folder / "direct.su", "--to", "gathers", *times, "-o", direct)
    run("marchenko-invert", "--reflection", kernel, "--direct", direct, "--scale", 2, "-o", result)
    got = first_gather_and_its_picture(run, result)
    truth = datasets.load_shots(folder / "green.su").traces[0]
    coda = 0.008 * np.arange(256) > np.loadtxt(folder / "traveltime.txt")[:, None] + 0.08
    assert correlation(got, truth) >= 0.99
    assert correlation(got[coda], truth[coda]) >= 0.98


def rewritten(form, shots, depths):
    """The survey as files of another form, and the shift of its coordinates."""
    sources, receivers, nt = shots.traces.shape
    order = np.arange(sources * receivers)
    if form == "receiver-sorted":
        order = order.reshape(sources, receivers).T.ravel()
    if form == "shuffled":
        order = np.random.default_rng(6).permutation(order)
    east, north = (512345.67, 6712345.89) if form == "UTM" else (0, 0)
    fields = {"scalco": -100, "dt": 8000, "sdepth": depths[0], "gelev": -depths[1]}
    fields["sy"] = fields["gy"] = round(100 * north)
    files = []
    for part in np.split(order, sources if form == "one file a shot" else 1):
        fields["sx"] = np.rint(100 * (east + shots.source_x[part // receivers]))
        fields["gx"] = np.rint(100 * (east + shots.receiver_x[part % receivers]))
        traces = shots.traces.reshape(-1, nt)[part]
        if form == "IBM SEG-Y":
            files.append(tapes.segy(traces, code=1, **fields))
        else:
            files.append(tapes.su(traces, ">" if form == "big-endian SU" else "<", **fields))
    return files, np.array([east, north, 0])


@pytest.mark.parametrize("name", SURVEYS)
def test_every_form_of_a_survey_gives_the_same_slices(run, tmp_path, name):
    shots = datasets.load_shots(DATA / name)
    with h5py.File(unpack_and_import(run, name, tmp_path / "plain.h5", "--fmax", 45)) as file:
        want, stations = file["slices"][:], [file["source_xyz"][:], file["receiver_xyz"][:]]
    spectra = np.moveaxis(np.fft.rfft(shots.traces.astype(float), 512), 2, 0)[: len(want)]
    assert np.linalg.norm(want - spectra) < 1e-7 * np.linalg.norm(spectra)
    forms = ["IBM SEG-Y", "big-endian SU", "receiver-sorted", "shuffled", "one file a shot", "UTM"]
    for form in forms:
        files, shift = rewritten(form, shots, SURVEYS[name])
        paths = [tmp_path / f"{number}.sgy" for number in range(len(files))]
        for path, content in zip(paths, files, strict=True):
            path.write_bytes(content)
        run("seis-import", *paths, "-o", tmp_path / "other.h5", "--fmax", 45)
        with h5py.File(tmp_path / "other.h5") as file:
            got, found = file["slices"][:], [file["source_xyz"][:], file["receiver_xyz"][:]]
        rows, columns = (np.argsort(xyz[:, 0]) for xyz in found)
        np.testing.assert_allclose(found[0][rows] - shift, stations[0], atol=1e-6)
        np.testing.assert_allclose(found[1][columns] - shift, stations[1], atol=1e-6)
        rounding = 2.0**-20 if form == "IBM SEG-Y" else 0  # IBM floats keep as few as 21 bits
        assert np.linalg.norm(got[:, rows][:, :, columns] - want) <= rounding * np.linalg.norm(want)

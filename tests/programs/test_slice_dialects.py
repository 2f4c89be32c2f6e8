"""Slices as other programs save them give the same kernel as our own layout."""

import itertools
import resource

import h5py
import numpy as np
import pytest
import scipy.io
from surveys import misfit, read, wave_survey

NT, NFFT, DT, COUNT = 16, 31, 0.004, 12
SOURCES = np.c_[10.5 * np.arange(5), np.zeros(5), np.full(5, 7.25)]
RECEIVERS = np.c_[12.5 * np.arange(7), np.zeros(7), np.full(7, 100.0)]
TRACES = np.random.default_rng(3).normal(size=(5, 7, NT))
SLICES = np.moveaxis(np.fft.rfft(TRACES, NFFT), 2, 0)[:COUNT]
FREQUENCY = np.fft.rfftfreq(NFFT, DT)[:COUNT]
SURVEY = {"frequency": FREQUENCY, "source_xyz": SOURCES, "receiver_xyz": RECEIVERS}
GRIDS = ["--sources", "0:42:10.5,0,7.25", "--receivers", "z=100,x=0:75:12.5"]
SUPPLIED = ["--dt", DT, "--nfft", NFFT, *GRIDS]


def compound(values, real, imaginary, kind="f4"):
    pairs = np.empty(values.shape, [(real, kind), (imaginary, kind)])
    pairs[real], pairs[imaginary] = values.real, values.imag
    return pairs


def save(path, datasets, attributes=None, **storage):
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            if values is not None:
                file.create_dataset(name, data=values, **storage if np.ndim(values) > 2 else {})
        file.attrs.update({"dt": DT, "nfft": NFFT} | (attributes or {}))
    return path


@pytest.fixture
def check(run, tmp_path):
    """Compresses and expands the input, which must give SLICES and their survey."""

    def same_kernel(*arguments):
        run("tlr-compress", *arguments, "-o", tmp_path / "k.tlr", "--tol", "1e-5")
        run("tlr-info", tmp_path / "k.tlr", "--expand", tmp_path / "back.h5")
        with h5py.File(tmp_path / "back.h5") as file:
            assert np.linalg.norm(file["slices"][:] - SLICES) < 1.1e-5 * np.linalg.norm(SLICES)
            for name, values in SURVEY.items():
                np.testing.assert_allclose(file[name], values)
            assert (file.attrs["nt"], file.attrs["nfft"]) == (NT, NFFT)

    return same_kernel


@pytest.fixture
def refusal(run, tmp_path):
    return lambda *arguments: run.refused("tlr-compress", *arguments, "-o", tmp_path / "no.tlr")


FORMS = {
    "complex64": {"slices": SLICES.astype("c8")},
    "complex128": {"slices": SLICES},
    "big-endian": {"slices": SLICES.astype(">c8")},
    "real and imag": {"slices": compound(SLICES, "real", "imag")},
    "R's members": {"slices": compound(SLICES, "Real", "Imaginary", "f8")},
    "imaginary part first": {"slices": compound(1j * SLICES.conj(), "i", "r")},
    "a last axis of 2": {"slices": np.stack([SLICES.real, SLICES.imag], -1)},
    "two datasets": {"R/real": SLICES.real, "R/imag": SLICES.imag},
    "another name": {"survey/R": SLICES},
    "one dataset a frequency": {f"R/f{i}": values for i, values in enumerate(SLICES)},
    "numbered with gaps": {f"R_{8 * i}Hz": values for i, values in enumerate(SLICES)},
    "falling frequencies": {"slices": SLICES[::-1], "frequency": FREQUENCY[::-1]},
}


@pytest.mark.parametrize("form", FORMS)
def test_hdf5_forms(check, tmp_path, form):
    check(save(tmp_path / "in.h5", SURVEY | FORMS[form]))


@pytest.mark.parametrize("storage", [{}, {"chunks": (2, 3, 4), "compression": "gzip"}])
@pytest.mark.parametrize("axes", ["".join(order) for order in itertools.permutations("fsr")])
def test_axis_orders(check, tmp_path, axes, storage):
    values = np.einsum(f"fsr->{axes}", SLICES).astype("c8")
    check(save(tmp_path / "in.h5", SURVEY | {"slices": values}, **storage), "--axes", axes)


def test_named_datasets(check, refusal, tmp_path):
    path = save(tmp_path / "in.h5", SURVEY | {"down": 2 * SLICES, "up": SLICES})
    assert "--dataset" in refusal(path)
    check(f"{path}:/up")
    path = save(tmp_path / "in.h5", SURVEY | {"a": SLICES.real, "b": SLICES.imag})
    assert "--imaginary" in refusal(path, "--dataset", "a")
    check(path, "--dataset", "a", "--imaginary", "b")


@pytest.mark.parametrize("program", ["MATLAB", "Octave"])
def test_programs_that_reverse_the_axes(check, tmp_path, program):
    variables = SURVEY | {"R": compound(SLICES, "real", "imag", "f8"), "dt": DT, "nfft": NFFT}
    with h5py.File(tmp_path / "in.mat", "w", userblock_size=512) as file:
        for name, values in variables.items():
            if program == "MATLAB":
                file[name] = np.atleast_2d(values).T
                file[name].attrs["MATLAB_class"] = np.bytes_("double")
            else:
                file[f"{name}/value"], file[f"{name}/type"] = (
                    np.transpose(values),
                    np.bytes_("matrix"),
                )
                file[name].attrs["OCTAVE_NEW_FORMAT"] = np.uint8(1)
    check(tmp_path / "in.mat")


def test_julia_leaves_no_mark_so_its_order_must_be_given(check, refusal, run, tmp_path):
    reversed_ = {name: values.T for name, values in (SURVEY | {"slices": SLICES}).items()}
    path = save(tmp_path / "in.h5", reversed_)
    assert "--axes, such as rsf" in refusal(path)
    check(path, "--axes", "rsf")
    square = reversed_ | {"receiver_xyz": SOURCES.T, "slices": SLICES[:, :, :5]}
    assert "square slices" in refusal(save(path, square))
    save(path, {"slices": SLICES[:, :, :5], "frequency": FREQUENCY})
    stations = ["--sources", "x=0:40:10", "--receivers", "x=0:40:10"]
    log = run("tlr-compress", path, *stations, "-o", tmp_path / "k.tlr", "--quiet")["log"]
    assert "--axes settles the order" in log


@pytest.mark.parametrize("compressed", [False, True])
def test_mat5(check, refusal, run, tmp_path, compressed):
    run.needs("matio")
    path = tmp_path / "in.mat"
    variables = SURVEY | {"dt": DT, "nfft": NFFT, "note": "text", "R": SLICES.transpose(1, 2, 0)}
    scipy.io.savemat(path, variables, do_compression=compressed)
    check(path, "--axes", "srf")
    content = path.read_bytes()
    if compressed:
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))  # the checksum no longer agrees
        assert "damaged" in refusal(path, "--axes", "srf")
    path.write_bytes(content[:-40])
    assert "cut short" in refusal(path, "--axes", "srf")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", ["<c8", ">c16"])
def test_npy(check, tmp_path, kind, order):
    np.save(tmp_path / "in.npy", np.asarray(SLICES, kind, order))
    check(tmp_path / "in.npy", *SUPPLIED)


@pytest.mark.parametrize("saver", [np.savez, np.savez_compressed])
def test_npz(check, tmp_path, saver):
    saver(tmp_path / "in.npz", slices=SLICES, dt=DT, nfft=NFFT, **SURVEY)
    check(tmp_path / "in.npz")


def test_the_layout_of_the_public_marchenko_set(check, refusal, run, tmp_path):
    run.needs("matio")
    delayed = np.fft.rfft(np.concatenate([np.zeros((5, 7, NT - 1)), TRACES], 2)) / np.sqrt(NFFT)
    for i in range(COUNT):
        values = delayed[..., i].astype("c8") if i else delayed[..., 0].real  # as MATLAB would
        scipy.io.savemat(tmp_path / f"Mck_freqslice{i}_sub1.mat", {"Rfreq": values})
    np.savez(tmp_path / "aux.npz", srcs=SOURCES, recs=RECEIVERS.T, t=DT * np.arange(NT))
    options = ["--geometry", tmp_path / "aux.npz", "--convention", "pylops"]
    files = sorted(tmp_path.glob("Mck_*.mat"))
    check(*files, *options)
    assert "--first-bin" in refusal(*files[1:], *options)
    assert "number 10 is missing" in refusal(files[0], *files[2:], *options)


def test_files_numbered_from_one(check, tmp_path):
    for i, values in enumerate(SLICES):
        np.save(tmp_path / f"slice{i + 1}.npy", values.T)
    files = [*tmp_path.glob("*.npy"), "--axes", "rs"]
    np.savetxt(tmp_path / "hz.txt", FREQUENCY)
    check(*files, *SUPPLIED, "--first-bin", 0)
    check(*files, *SUPPLIED, "--frequencies", tmp_path / "hz.txt")


def test_files_with_their_stations_in_another_order(check, tmp_path):
    s, r = [3, 0, 4, 1, 2], [6, 2, 0, 1, 5, 3, 4]
    odd = {"source_xyz": SOURCES[s], "receiver_xyz": RECEIVERS[r], "frequency": FREQUENCY[1::2]}
    check(
        save(tmp_path / "a.h5", SURVEY | {"slices": SLICES[::2], "frequency": FREQUENCY[::2]}),
        save(tmp_path / "b.h5", odd | {"slices": SLICES[1::2][:, s][:, :, r]}),
    )


def test_station_tables(check, tmp_path):
    rows = [";".join(f"{value:g}" for value in row).replace(".", ",") for row in SOURCES]
    text = "\r\n".join(["Shots, May 2024", "x;y;z", "", *rows, ""])
    (tmp_path / "s.csv").write_text(text, encoding="utf-8-sig")
    np.savetxt(tmp_path / "r.txt", RECEIVERS[:, ::-1], header="z y x")
    path = save(tmp_path / "in.h5", {"slices": SLICES, "frequency": FREQUENCY})
    check(path, "--sources", tmp_path / "s.csv", "--receivers", tmp_path / "r.txt")


def test_virtual_dataset(check, refusal, tmp_path):
    layout = h5py.VirtualLayout(SLICES.shape, SLICES.dtype)
    for half in (0, 1):
        save(tmp_path / f"half{half}.h5", {"part": SLICES[half::2]})
        layout[half::2] = h5py.VirtualSource(f"half{half}.h5", "part", SLICES[::2].shape)
    with h5py.File(save(tmp_path / "in.h5", SURVEY), "a") as file:
        file.create_virtual_dataset("slices", layout)
    check(tmp_path / "in.h5")
    (tmp_path / "half1.h5").unlink()
    assert "half1.h5" in refusal(tmp_path / "in.h5")


@pytest.mark.parametrize(
    ("cause", "creation"),
    [
        ("never written", {"shape": SLICES.shape, "dtype": "c8"}),
        ("never written", {"shape": (12, 10**6, 10**6), "dtype": "c8", "chunks": (1, 9, 9)}),
        ("above the limit", {"shape": (10**6,) * 3, "dtype": "c8", "chunks": (1, 9, 9)}),
        ("compression='gzip'", {"data": SLICES, "compression": "lzf"}),
        ("neither real nor complex", {"data": compound(SLICES, "amplitude", "phase")}),
    ],
)
def test_datasets_that_hdf5_would_misread(refusal, tmp_path, cause, creation):
    with h5py.File(save(tmp_path / "in.h5", SURVEY), "a") as file:
        file.create_dataset("slices", **creation)
    assert cause in refusal(tmp_path / "in.h5")


@pytest.mark.skipif(h5py.version.hdf5_version_tuple < (2,), reason="this h5py has an older HDF5")
@pytest.mark.parametrize("native", [False, True])
def test_the_newest_file_format_is_read_or_explained(check, run, tmp_path, native):
    with h5py.File(tmp_path / "in.h5", "w", libver="latest") as file:
        file.update(SURVEY | {"dt": DT, "nfft": NFFT})
        kind = h5py.Datatype(h5py.h5t.COMPLEX_IEEE_F32LE) if native else "c8"
        file.create_dataset("slices", SLICES.shape, kind)[...] = SLICES.astype("c8")
    done = run.call("tlr-compress", tmp_path / "in.h5", "-o", tmp_path / "k.tlr")
    if done.returncode:
        assert "libver='earliest'" in done.stderr
    else:
        check(tmp_path / "in.h5")


def spoilt(values, value):
    copy = values.copy()
    copy.flat[9] = value
    return copy


FAULTS = {
    "NaN, Inf or a value above 3e38 at source 1, receiver 2": {"slices": spoilt(SLICES, np.inf)},
    "no multiple of": {"frequency": 1.01 * FREQUENCY},
    "Nyquist": {"frequency": -FREQUENCY},
    "repeats the frequency": {"frequency": spoilt(FREQUENCY, 0)},
    "a frequency for 11 slices": {"frequency": FREQUENCY[1:]},
    "no dataset /frequency": {"frequency": None},
    "no dataset /source_xyz": {"source_xyz": None},
    "does not fit 4 sources": {"source_xyz": SOURCES[1:]},
    "shape (5, 2)": {"source_xyz": SOURCES[:, :2]},
    "receiver_xyz is NaN": {"receiver_xyz": spoilt(RECEIVERS, np.nan)},
    "negative": {"receiver_weight": -np.ones(7)},
    "6 values for 7 receivers": {"receiver_weight": np.ones(6)},
    "holds gathers": {"slices": None, "data": TRACES, "time": np.arange(NT)},
}


@pytest.mark.parametrize("cause", FAULTS)
def test_faulty_slices(refusal, tmp_path, cause):
    line = refusal(save(tmp_path / "in.h5", SURVEY | {"slices": SLICES} | FAULTS[cause]))
    assert cause in line and "in.h5" in line


@pytest.mark.parametrize("change", [{"dt": 0}, {"dt": "4 ms"}, {"nfft": 31.5}, {"nt": 32}])
def test_faulty_attributes(refusal, tmp_path, change):
    path = save(tmp_path / "in.h5", SURVEY | {"slices": SLICES}, change)
    assert f" {next(iter(change))} is " in refusal(path)


def test_a_kernel_is_not_slices(check, refusal, tmp_path):
    check(save(tmp_path / "in.h5", SURVEY | {"slices": SLICES}))
    assert "is a compressed kernel" in refusal(tmp_path / "k.tlr")


@pytest.mark.parametrize("limit", [1100, 6000, 12000])
def test_a_full_disk_keeps_the_older_output(check, run, tmp_path, limit):
    check(save(tmp_path / "in.h5", SURVEY | {"slices": SLICES}))
    older = (tmp_path / "k.tlr").read_bytes()
    line = run.refused(
        "tlr-compress",
        *[tmp_path / "in.h5", "-o", tmp_path / "k.tlr"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert "k.tlr: cannot be written (File too large)" in line
    assert (tmp_path / "k.tlr").read_bytes() == older


@pytest.mark.parametrize("place", ["plain", "after a user block", "behind a link"])
def test_large_slices_are_read_from_where_they_lie(run, tmp_path, place):
    survey = wave_survey((30, 28), (27, 26), bins=(2, 3))
    path, other = survey.write(tmp_path / "a.h5"), tmp_path / "b.h5"
    if place != "plain":
        with h5py.File(path) as old, h5py.File(other, "w", userblock_size=512) as new:
            new.attrs.update(old.attrs)
            new.update({name: old[name][()] for name in old if name != "slices"})
            if place == "behind a link":
                new["slices"], new["filler"] = h5py.ExternalLink(path, "slices"), 2 * survey.slices
            else:
                new["slices"] = survey.slices
        path = other
    run("tlr-compress", path, "-o", tmp_path / "k.tlr", "--tol", 1e-3)
    run("tlr-info", tmp_path / "k.tlr", "--expand", tmp_path / "back.h5")
    assert misfit(read(tmp_path / "back.h5", "slices"), survey.slices) < 1e-3

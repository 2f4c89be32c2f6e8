"""The Python package: its kernels and products, and how it behaves in a process."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import tlrseis
from launch import MPIRUN, environment
from python_arrays import compress, host
from surveys import misfit, noise_survey, read, wave_survey, write_gathers

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tlrseis.Warning")]
PACKAGE = Path(tlrseis.__file__).parent


@pytest.fixture(scope="module")
def survey():
    return noise_survey(bins=[0, 1, 2, 4, 5, 6, 8])


@pytest.fixture(scope="module")
def kernel(survey):
    return compress(survey, tol=1e-7, tile=4, device="cpu")


def python(code, *launcher, **env):
    env = environment(2) | {"PYTHONPATH": str(PACKAGE.parent)} | env
    words = [*launcher, sys.executable, "-c", code]
    return subprocess.run(words, capture_output=True, text=True, env=env, timeout=120, check=False)


@pytest.mark.parametrize(("nfft", "samples", "batch"), [(16, 16, None), (15, 15, 7), (16, 9, 40)])
def test_the_product_is_the_mdc(to_device, nfft, samples, batch):
    survey = noise_survey(nfft=nfft, bins=[0, 1, 2, 4, 5, 6, nfft // 2])
    kernel = compress(survey, tol=1e-7, tile=4, device=to_device.device)
    for adjoint, conjugate, count in ((0, 0, 37), (1, 0, 37), (0, 1, 1), (1, 1, 3)):
        matrix = survey.matrix(conjugate).T if adjoint else survey.matrix(conjugate)
        x = np.random.default_rng(0).normal(size=(count, matrix.shape[1] // nfft, nfft))
        x[..., samples:] = 0
        wanted = (x.reshape(count, -1) @ matrix.T).reshape(count, -1, nfft)[..., :samples]
        given = to_device(x[..., :samples])
        found = kernel.apply(given, adjoint, conjugate, batch=batch and min(batch, count))
        assert type(found) is type(given)
        assert misfit(host(found), wanted) < 1e-5
    assert misfit(host(kernel.apply(given[0], True, True)), wanted[0]) < 1e-5


@pytest.mark.parametrize(
    ("nfft", "samples", "tol"),
    [(600, 600, 1e-7), (675, 675, 1e-7), (600, 590, 1e-7), (134, 134, 3e-4), (131, 97, 3e-4)],
)
def test_long_traces_go_through_the_fft_or_the_tensor_cores(to_device, nfft, samples, tol):
    bins = np.delete(np.arange(nfft // 2 + 1), [3, 40])
    survey = noise_survey(sources=(3, 1), receivers=(2, 1), nfft=nfft, bins=bins)
    kernel = compress(survey, tol=tol, precision="fp32", device=to_device.device)
    x = np.random.default_rng(0).normal(size=(19, 2, samples))
    spectra = np.fft.rfft(survey.traces()), np.fft.rfft(x, nfft), survey.dt * survey.weights
    wanted = np.fft.irfft(np.einsum("srf,grf,r->gsf", *spectra), nfft)[..., :samples]
    for batch in (None, None, 8):
        found = host(kernel.apply(to_device(x), batch=batch))
        assert misfit(found, wanted) < max(1e-5, tol / 10)


def test_gathers_of_any_size_share_a_batch(to_device):
    kernel = compress(noise_survey(), device=to_device.device)
    x, sizes = np.random.default_rng(0).normal(size=(9, 16)), [1, 1e-25, 1e25, 0, 1e-12, 1e12]
    found = host(kernel.apply(to_device(np.multiply.outer(sizes, x))))
    assert not found[3].any()
    for gather, size in zip(found, sizes, strict=True):
        assert size == 0 or misfit(gather / np.float64(size), found[0]) < 1e-4
    for bad in (np.nan, np.inf):
        x[4, 5] = bad
        with pytest.raises(tlrseis.Error, match="NaN"):
            kernel.apply(to_device(x))
    assert (
        misfit(host(kernel.apply(to_device(np.ones((9, 16))))), kernel.apply(np.ones((9, 16))))
        < 1e-6
    )


def test_a_result_that_vanishes_in_single_precision_is_refused(to_device):
    survey, x = noise_survey(), np.random.default_rng(0).normal(size=(9, 16))
    usual = compress(survey, device="cpu").apply(x)
    survey.slices *= 1e-22
    kernel = compress(survey, device=to_device.device)
    assert misfit(1e32 * host(kernel.apply(to_device(1e-10 * x))).astype(float), usual) < 1e-3
    with pytest.raises(tlrseis.Error, match="too small"):
        kernel.apply(to_device(1e-25 * x))


def test_a_kernel_is_the_programs_own(run, tmp_path):
    survey = wave_survey((9, 8), (8, 7))
    run("tlr-compress", survey.write(tmp_path / "s.h5"), "-o", tmp_path / "a.tlr", "--tile", 16)
    with compress(survey, tile=16) as kernel:
        kernel.save(tmp_path / "b.tlr")
        kernel.save(tmp_path / "b.tlr")
        assert kernel.shape == survey.slices.shape
        assert (kernel.dt, kernel.nfft, kernel.nt) == (survey.dt, 64, 32)
        assert np.array_equal(kernel.source_xyz, survey.sources)
        assert 0 < misfit(kernel[-1], survey.slices[-1]) <= kernel.error * 1.001 <= 1.001e-2
        expanded = np.array(list(kernel))
    info = run("tlr-info", tmp_path / "b.tlr", "--verify")
    assert info["stored_bytes"] == kernel.stored_bytes
    run("tlr-info", tmp_path / "a.tlr", "--expand", tmp_path / "a.h5")
    assert np.array_equal(read(tmp_path / "a.h5", "slices"), expanded)


def test_parts_open_together_and_save_as_one(run, tmp_path):
    survey, parts = noise_survey(), [tmp_path / f"{i}.tlr" for i in range(2)]
    for i, path in enumerate(parts):
        lone = compress(survey, part=f"{i}/2", output=path)
    with pytest.raises(tlrseis.Error, match="one part"):
        lone.apply(np.ones((9, 16)))
    with pytest.raises(tlrseis.Error, match="part 1/2 is missing"):
        tlrseis.open(parts[0])
    tlrseis.open(parts[::-1]).save(tmp_path / "whole.tlr")
    assert run("tlr-info", tmp_path / "whole.tlr", "--verify")["slices"] == 9
    x = np.random.default_rng(0).normal(size=(2, 9, 16))
    write_gathers(tmp_path / "x.h5", x, np.zeros((2, 3)), survey.receivers, survey.dt)
    run("mdc-apply", "--kernel", *parts, "--input", tmp_path / "x.h5", "-o", tmp_path / "y.h5")
    assert misfit(tlrseis.open(tmp_path / "whole.tlr").apply(x), read(tmp_path / "y.h5")) < 1e-5


class Counted:
    """Has nothing but a length and items."""

    def __init__(self, slices):
        self.slices, self.asked = slices, []

    def __len__(self):
        return len(self.slices)

    def __getitem__(self, index):
        self.asked.append(index)
        return self.slices[index]


def test_slices_come_one_at_a_time_from_anything(survey, kernel, tmp_path):
    xarray = pytest.importorskip("xarray")
    path, counted, wanted = survey.write(tmp_path / "s.h5"), Counted(survey.slices), list(kernel)
    np.save(tmp_path / "s.npy", survey.slices.astype(">c16"))
    named = xarray.DataArray(survey.slices.T, dims=("receiver", "source", "frequency"))
    mapped = np.load(tmp_path / "s.npy", mmap_mode="r")
    options = {"tol": 1e-7, "tile": 4, "device": "cpu"}
    with h5py.File(path) as file:
        for slices in (file["slices"], mapped, named, list(survey.slices), counted):
            assert np.array_equal(list(compress(survey, slices, **options)), wanted)
        for whole in (file, path):
            assert np.array_equal(list(tlrseis.compress(whole, **options)), wanted)
    assert counted.asked == [0, *range(7)]


def test_slices_on_the_device(survey, to_device):
    kernel = compress(survey, to_device(survey.slices), device=to_device.device)
    assert misfit(list(kernel), survey.slices) < 1e-2


def test_the_sources_own_exception_comes_through_and_nothing_is_left(survey, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    broken = Counted(dict(enumerate(survey.slices[:4])) | {9: 0, 8: 0, 7: 0})
    with pytest.raises(KeyError, match="4"):
        compress(survey, broken)
    before = len(os.listdir("/proc/self/fd"))
    compress(survey)
    assert list(tmp_path.iterdir()) == []
    assert len(os.listdir("/proc/self/fd")) <= before


WRONG = {
    r"shape \(1, 8, 16\).* 9 receivers": lambda s, k: k.apply(np.ones((8, 16))),
    "15 sources": lambda s, k: k.apply(np.ones((9, 16)), adjoint=True),
    "up to 16 samples": lambda s, k: k.apply(np.ones((9, 17))),
    "gather, trace, time": lambda s, k: k.apply(np.ones(16)),
    "empty": lambda s, k: k.apply(np.ones((0, 9, 16))),
    "give real numbers": lambda s, k: k.apply(np.ones((9, 16), complex)),
    "has the type": lambda s, k: k.apply("text"),
    "cannot be used as an array": lambda s, k: k.apply([[1, 2], [3]]),
    "masked": lambda s, k: k.apply(np.ma.masked_all((9, 16))),
    "too small": lambda s, k: k.apply(np.full((9, 16), 1e-60)),
    "does not fit 15 sources": lambda s, k: compress(s, s.slices[:, :9]),
    "real, but slices are complex": lambda s, k: compress(s, s.slices.real),
    "entry 1 has shape": lambda s, k: compress(s, [s.slices[0], *s.slices[1:, 1:]]),
    "NaN": lambda s, k: compress(s, s.slices * np.nan),
    "no multiple": lambda s, k: compress(s, frequency=np.arange(7.0)),
    "tol: cannot use '2'": lambda s, k: compress(s, tol=2),
    "tolerance: is no option.* tol,": lambda s, k: compress(s, tolerance=0.1),
    "auto.cpu.cuda": lambda s, k: compress(s, device="tpu"),
    "SLICES is missing": lambda s, k: tlrseis.compress(None),
    "cannot be opened": lambda s, k: tlrseis.open("/no/such.tlr"),
    "kernel is missing": lambda s, k: tlrseis.open(),
    "null character": lambda s, k: k.save("a\0b"),
    "create its folder": lambda s, k: k.save("/no/such/k.tlr"),
    "needs a kernel": lambda s, k: tlrseis.mdd(s.slices, s.slices),
    "up is required": lambda s, k: tlrseis.mdd(k),
    "each of the kernel's 15 sources": lambda s, k: tlrseis.mdd(k, np.ones((2, 9, 16))),
    "give gather_xyz": lambda s, k: tlrseis.mdd(k, np.ones((2, 15, 16)), mute=1500),
    "NaN or Inf in gather 0": lambda s, k: tlrseis.mdd(k, np.full((1, 15, 4), np.nan, "f4")),
    "beyond single precision": lambda s, k: tlrseis.mdd(k, np.full((1, 15, 4), 1e60)),
    "does not fit 1 gather": lambda s, k: tlrseis.mdd(k, np.ones((1, 15, 4)), time=[0, 0.004]),
    "causal: cannot use '1'": lambda s, k: tlrseis.mdd(k, k, causal=1),
    "iterations: cannot use '1,2'": lambda s, k: tlrseis.mdd(k, k, iterations=[1, 2]),
    "damp: cannot take": lambda s, k: tlrseis.mdd(k, k, damp=k),
    "not the same stations": lambda s, k: tlrseis.marchenko(k, np.ones((1, 9, 8))),
}


@pytest.mark.parametrize("cause", WRONG)
def test_wrong_input_raises(survey, kernel, cause):
    with pytest.raises(tlrseis.Error, match=cause):
        WRONG[cause](survey, kernel)


def test_a_closed_kernel_raises(survey, kernel, tmp_path):
    with compress(survey) as closed:
        pass
    closed.close()
    for call in (
        lambda: closed.apply(np.ones((9, 16))),
        lambda: closed.save(tmp_path / "k.tlr"),
        lambda: closed[0],
        lambda: tlrseis.mdd(closed, kernel),
        lambda: tlrseis.mdd(kernel, closed),
    ):
        with pytest.raises(tlrseis.Error, match="closed"):
            call()


def test_a_callback_cannot_pull_the_kernel_away(kernel):
    for misuse in (kernel.close, lambda: kernel.apply(np.ones((9, 16)))):
        with pytest.raises(tlrseis.Error, match="in use"):
            tlrseis.mdd(kernel, kernel, progress=lambda *_, misuse=misuse: misuse())
    assert tlrseis.mdd(kernel, kernel)["data"].any()


def test_the_output_never_replaces_the_kernel(survey, tmp_path):
    kernel = compress(survey, output=tmp_path / "k.tlr")
    with pytest.raises(tlrseis.Error, match="both the output and the kernel"):
        tlrseis.mdd(kernel, kernel, output=tmp_path / "k.tlr")


def test_warnings_and_progress(kernel, capsys, monkeypatch):
    seen = []
    with pytest.warns(tlrseis.Warning) as caught:
        tlrseis.mdd(kernel, kernel, batch=3, progress=lambda *now: seen.append(now))
    assert "2 frequencies inside the band are missing" in str([one.message for one in caught])
    assert caught[0].filename == __file__
    assert seen[-1] == ("virtual sources", 9, 9)
    assert [now[1] for now in seen] == sorted(now[1] for now in seen)
    for quiet_seconds, progress, shown in ((60, True, False), (0, False, False), (0, True, True)):
        monkeypatch.setattr("tlrseis._callbacks.QUIET_SECONDS", quiet_seconds)
        with pytest.warns(tlrseis.Warning):
            tlrseis.mdd(kernel, kernel, progress=progress)
        assert ("100% of 9 virtual sources" in capsys.readouterr().err) == shown


def test_ctrl_c_stops_a_solve_while_other_threads_run():
    """The job would take hours, and only a thread that gets the GIL can send the signal."""
    kernel, started = compress(noise_survey(nfft=256), device="cpu"), threading.Event()
    up = np.random.default_rng(0).normal(size=(2000, 15, 8)).astype("f4")

    def interrupt():
        started.wait()
        time.sleep(0.05)
        signal.raise_signal(signal.SIGINT)

    thread = threading.Thread(target=interrupt, daemon=True)
    thread.start()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    options = {"iterations": 100000, "stop": 0, "causal": True, "batch": 1}
    with pytest.raises(KeyboardInterrupt):
        tlrseis.mdd(kernel, up, **options, progress=lambda *_: started.set())
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert tlrseis.mdd(kernel, up[:1])["data"].any()


def test_threads_may_share_kernels():
    survey, x = noise_survey(), np.ones((3, 9, 16))
    shared, results = compress(survey), []

    def work():
        for count in (1, 2, 3):
            own = compress(survey)
            results.extend([shared.apply(x[:count])[0], own.apply(x)[0]])
            tlrseis.mdd(own, shared, iterations=2)
        gc.collect(0)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 18
    assert max(misfit(result, results[0]) for result in results) < 1e-5


def test_the_import_is_light_and_starts_no_mpi(kernel, tmp_path):
    kernel.save(tmp_path / "k.tlr")
    code = f"""import sys, tlrseis
assert not {{"pylops", "scipy", "h5py", "mpi4py"}} & set(sys.modules)
print(tlrseis.open({str(tmp_path / "k.tlr")!r}).shape)
class Comm: py2f = lambda self: 0
tlrseis.open({str(tmp_path / "k.tlr")!r}, comm=Comm())"""
    done = python(code, OMPI_COMM_WORLD_SIZE="4", OMPI_COMM_WORLD_RANK="1")
    assert done.stdout == "(7, 15, 9)\n"
    assert "InputError: communicator: the MPI that tlrseis was built with is not" in done.stderr


def test_a_missing_library_is_named_by_its_package(tmp_path):
    library = Path(tlrseis._library.library._name).read_bytes()
    (tmp_path / "libtlrseis.so.0").write_bytes(
        library.replace(b"libfftw3f.so.3", b"libfftw3f.so.X")
    )
    done = python("import tlrseis", TLRS_LIB=str(tmp_path))
    assert "libfftw3f.so.X" in done.stderr
    assert "install the package libfftw3-dev" in done.stderr


def test_ranks_of_mpi4py_share_a_kernel(tmp_path):
    pytest.importorskip("mpi4py")
    path = noise_survey().write(tmp_path / "s.h5")
    code = f"""import h5py, numpy as np, tlrseis
from mpi4py import MPI
file, x = h5py.File({str(path)!r}), np.ones((2, 9, 16)).cumsum(2)
shared = tlrseis.compress(file, comm=MPI.COMM_WORLD, output={str(tmp_path / "k.tlr")!r})
own = tlrseis.compress(file)
for work in (lambda k: k.apply(x), lambda k: tlrseis.mdd(k, k, iterations=3)["data"]):
    assert abs(work(shared) - work(own)).max() < 1e-4 * abs(work(own)).max()
assert tlrseis.mdd(shared, own).summary["ranks"] == 3
rank, up = MPI.COMM_WORLD.rank, np.ones((3, 15, 16))
mdd = lambda up: tlrseis.mdd(shared, up)
for work, share in ((mdd, up[rank:]), (mdd, up + rank), (shared.apply, x + rank)):
    with np.testing.assert_raises_regex(tlrseis.Error, "differs between the ranks"):
        work(share)
MPI.Finalize()
shared.close()"""
    done = python(code, *MPIRUN, "-np", "3")
    assert done.returncode == 0, done.stderr


def test_torch_gets_tensors_back(survey, device):
    torch = pytest.importorskip("torch")
    kernel, x = compress(survey, device=device[1]), torch.rand(2, 16, 9, device=device[1]).mT
    y = kernel.apply(x.requires_grad_())
    assert y.device == x.device
    assert misfit(y.cpu(), kernel.apply(x.detach().cpu().numpy())) < 1e-6
    found = tlrseis.mdd(kernel, y, iterations=2)["data"]
    assert misfit(found.cpu(), tlrseis.mdd(kernel, y.cpu().numpy(), iterations=2)["data"]) < 1e-4

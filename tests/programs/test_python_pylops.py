"""tlrseis.pylops beside PyLops's own operator, and the examples of the manual."""

import re

import numpy as np
import pytest
import tlrseis
from launch import BIN, ROOT
from python_arrays import compress, host
from surveys import correlation, misfit, noise_survey, read, wave_survey

pylops = pytest.importorskip("pylops")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:numpy backend always returns")]


@pytest.mark.parametrize("tol", [1e-2, 1e-5])
@pytest.mark.parametrize(
    ("nt", "nv", "options"),
    [
        (63, 1, {"twosided": True}),
        (63, 3, {"twosided": True, "conj": True, "dt": 0.004, "dr": 10.0}),
        (63, 70, {"twosided": False, "prescaled": True, "dt": 0.004}),
        (22, 2, {"twosided": False, "dt": 0.004, "dr": 10.0}),
    ],
)
def test_the_operator_is_that_of_pylops(to_device, nt, nv, options, tol):
    G = wave_survey((7, 6), (6, 5), bins=range(12)).slices.astype("c16" if nv == 2 else "c8")
    theirs = pylops.waveeqprocessing.MDC(G, nt, nv, **options)
    ours = tlrseis.pylops.MDC(G, nt, nv, **options, tol=tol, tile=16, device=to_device.device)
    again = tlrseis.pylops.MDC(ours.kernel, nt, nv, **options)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    random = np.random.default_rng(0)
    x, y = random.normal(size=ours.shape[1]), random.normal(size=ours.shape[0])
    for op in (ours, again):
        assert misfit(host(op @ to_device(x)), theirs @ x) < 1.5 * tol
        assert misfit(host(op.H @ to_device(y)), theirs.H @ y) < 1.5 * tol
    np.random.seed(0)  # noqa: NPY002  The dot test draws from it.
    assert pylops.utils.dottest(ours, rtol=1e-4)


def test_a_kernel_stands_for_its_slices_or_for_its_own_mdc():
    survey = noise_survey(nfft=15)
    kernel, x = compress(survey, tol=1e-7), np.random.default_rng(0).normal(size=(15, 9, 2))
    theirs = pylops.waveeqprocessing.MDC(survey.slices, 15, 2, dt=0.1, dr=3)
    assert (
        misfit(tlrseis.pylops.MDC(kernel, 15, 2, dt=0.1, dr=3) @ x.ravel(), theirs @ x.ravel())
        < 1e-5
    )
    for nt, twosided in ((15, False), (7, True)):
        own = tlrseis.pylops.KernelOperator(kernel, nt, 2, twosided)
        assert misfit(own @ x[:nt], kernel.apply(x[:nt].T).T) < 1e-5
    with pytest.raises(ValueError, match="odd"):
        tlrseis.pylops.MDC(survey.slices, 16, 1)
    with pytest.raises(tlrseis.Error, match="nfft = 15"):
        tlrseis.pylops.MDC(kernel, 17, 1)


def test_the_solvers_of_pylops_take_it(monkeypatch):
    survey = noise_survey(nfft=15)
    G, d = survey.traces()[..., :8], np.random.default_rng(0).normal(size=(15, 2, 8))
    options = {"dt": 0.004, "dr": 10, "nfmax": 7, "adjoint": True, "iter_lim": 5}
    wanted = pylops.waveeqprocessing.MDD(G, d, **options)
    monkeypatch.setattr("pylops.waveeqprocessing.mdd.MDC", tlrseis.pylops.MDC)
    for found, reference in zip(pylops.waveeqprocessing.MDD(G, d, **options), wanted, strict=True):
        assert 0 < misfit(found, reference) < 3e-2
    monkeypatch.undo()
    makers = pylops.waveeqprocessing.MDC, lambda *args: tlrseis.pylops.MDC(*args, tol=1e-6)
    for solver in (pylops.optimization.basic.cgls, pylops.optimization.basic.lsqr):
        b = np.random.default_rng(0).normal(size=15 * 15).astype("f4")
        theirs, ours = (solver(make(survey.slices, 15, 1), b, niter=5)[0] for make in makers)
        assert misfit(ours.ravel(), theirs.ravel()) < 1e-4


def test_the_examples_of_the_manual(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    monkeypatch.setenv("MPLBACKEND", "agg")
    page, names = (ROOT / "docs/python.md").read_text(), {}
    examples = page[page.index("## A kernel from arrays") : page.index("## Reference")]
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", examples)), names)
    assert (tmp_path / "python.png").stat().st_size > 10000

    virtual = ("--virtual-sources", names["centre"])
    run("tlr-compress", "down.h5", "-o", "d.tlr")
    run(
        "mdd-invert", "--down", "d.tlr", "--up", "up.h5", *virtual, "--iterations", 10, "-o", "x.h5"
    )
    assert misfit(names["result"]["data"], read("x.h5")) < 1e-4
    run("tlr-compress", "reflection.h5", "-o", "r.tlr")
    run("marchenko-invert", "--reflection", "r.tlr", "--direct", "direct.h5", "-o", "g.h5")
    assert misfit(names["green"]["green_minus"], read("g.h5", "green_minus")) < 1e-4
    assert correlation(names["smooth"], names["result"]["data"][0]) > 0.9

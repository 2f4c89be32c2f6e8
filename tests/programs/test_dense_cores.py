"""A Hopper GPU's dense cores, and MDD between their bases, beside the CPU."""

import numpy as np
import pytest
from surveys import misfit, read, wave_survey

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def folder(run, gpu, tmp_path_factory):
    """The kernel has a real bin, and the data have a part that it cannot explain."""
    if not any(name in run.call("mdd-invert", "--version").stdout for name in ("H100", "H200")):
        pytest.skip("not a Hopper GPU")
    folder = tmp_path_factory.mktemp("cores")
    survey = wave_survey(bins=range(16))
    run("tlr-compress", survey.write(folder / "s.h5"), "-o", folder / "k.tlr", "--tile", 64)
    random = np.random.default_rng(1)
    survey.slices[...] += 0.1 * survey.slices.std() * random.normal(size=survey.slices.shape)
    survey.write(folder / "up.h5")
    weights = random.uniform(0.2, 1, len(survey.sources))
    weights[: len(weights) // 3] = 0  # Some strips lose their rank, and others all of it.
    np.savetxt(folder / "weights.txt", weights)
    return folder


@pytest.mark.parametrize(
    ("ranks", "bound", "options"),
    [
        (1, 5e-4, ()),
        (1, 3e-5, ("--exact-products",)),
        (2, 5e-4, ("--damp", 0.05, "--groups", 1)),
        (1, 3e-5, ("--exact-products", "--solver", "cgls", "--source-weights", "weights.txt")),
        (1, 3e-5, ("--causal",)),
    ],
)
def test_mdd_agrees_with_the_cpu(run, folder, tmp_path, ranks, bound, options):
    """By default the core between the bases is rounded to fp16, which changes it by 2e-4."""
    job = ("mdd-invert", "--down", "k.tlr", "--up", "up.h5", "--virtual-sources", "90:112")
    job += ("--iterations", 4, "--batch", 16, *options)
    for where in ("cpu", "cuda"):
        summary = run(*job, "-o", tmp_path / where, "--device", where, ranks=ranks, cwd=folder)
        assert ("dense_core_bytes" in summary) == (where == "cuda")
    for name in ("data", "adjoint", "residual"):
        assert misfit(read(tmp_path / "cuda", name), read(tmp_path / "cpu", name)) < bound


def test_cores_that_would_crowd_the_memory_are_left_out(run, folder, tmp_path):
    job = ("mdd-invert", "--down", "k.tlr", "--up", "up.h5", "--virtual-sources", "90:98")
    job += ("--iterations", 4, "--device", "cuda", "--exact-products")
    ample = run(*job, "-o", tmp_path / "ample", cwd=folder)
    tight = run(
        *job, "-o", tmp_path / "tight", "--memory", 2 * ample["dense_core_bytes"], cwd=folder
    )
    assert "dense_core_bytes" not in tight
    assert misfit(read(tmp_path / "tight"), read(tmp_path / "ample")) < 1e-4

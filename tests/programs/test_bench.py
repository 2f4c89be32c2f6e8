"""tlr-bench, the kernels filled from shapes, and kernels too large for a GPU."""

import subprocess
import sys

import pytest
from launch import ROOT
from surveys import misfit, read, wave_survey


@pytest.fixture(scope="module")
def kernel(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    wave_survey(bins=range(8)).write(folder / "s.h5")
    run("tlr-compress", folder / "s.h5", "-o", folder / "k.tlr", "--tile", 64)
    return folder / "k.tlr"


@pytest.mark.parametrize(("columns", "ranks"), [(1, 1), (20, 2)])
def test_the_summary_is_consistent(run, kernel, device, columns, ranks):
    summary = run(
        "tlr-bench",
        kernel,
        "--rhs",
        columns,
        "--baseline",
        "--repeats",
        3,
        "--memory",
        "400M",
        *device,
        ranks=ranks,
    )
    stored = run("tlr-info", kernel)["stored_bytes"]
    assert summary["bytes_per_second"] == pytest.approx(
        stored / (columns * summary["seconds_per_rhs"])
    )
    assert 0 < summary["product_error"] < (1e-3 if device[1] == "cuda" and columns > 1 else 1e-5)
    assert summary["baseline_bytes"] > 2 * stored
    assert summary["dense_slices"] == 8
    assert min(summary[key] for key in ("read_bytes_per_second", "baseline_seconds_per_rhs")) > 0


def test_a_kernel_filled_from_shapes_has_the_same_size(run, tmp_path, kernel):
    for action, given, made in (("save", kernel, "s.npz"), ("fill", tmp_path / "s.npz", "f.tlr")):
        subprocess.run(
            [
                sys.executable,
                ROOT / "scripts/shapes.py",
                action,
                given,
                "-o",
                tmp_path / made,
            ],
            check=True,
        )
    assert (
        run("tlr-info", tmp_path / "f.tlr", "--verify")["stored_bytes"]
        == run("tlr-info", kernel)["stored_bytes"]
    )


@pytest.mark.gpu
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_kernel_beyond_the_memory_is_streamed(run, tmp_path, gpu, ranks):
    survey = wave_survey(bins=range(1, 32)).write(tmp_path / "s.h5")
    size = run("tlr-compress", survey, "-o", tmp_path / "k.tlr", "--tol", 1e-9)["stored_bytes"]
    job = (
        "--down",
        tmp_path / "k.tlr",
        "--up",
        survey,
        "--virtual-sources",
        "100:106",
        "--iterations",
        4,
        "--groups",
        1,
    )
    run("mdd-invert", *job, "-o", tmp_path / "cpu.h5", "--device", "cpu")
    summary = run(
        "mdd-invert",
        *job,
        "-o",
        tmp_path / "gpu.h5",
        "--device",
        "cuda",
        "--memory",
        size // 2 // ranks,
        ranks=ranks,
    )
    assert "streamed" in summary["log"]
    assert misfit(read(tmp_path / "gpu.h5"), read(tmp_path / "cpu.h5")) < 1e-4


def test_the_triangular_routines_are_checked_against_blas(run, device):
    summary = run("tlr-bench", "--triangular", 600, *device)
    for routine in ("herk", "trsm", "trmm"):
        assert summary[f"{routine}_error"] < (3e-3 if "cuda" in device else 1e-5)
        assert min(summary[f"{routine}_seconds"], summary[f"{routine}_baseline_seconds"]) > 0
    assert "K.tlr" in run.refused("tlr-bench", status=2)


def test_direct_mdd_is_the_solve_of_mdd_invert(run, tmp_path, device):
    kernel = tmp_path / "k.tlr"
    run("tlr-compress", wave_survey().write(tmp_path / "k.h5"), "-o", kernel)
    job = "--down", kernel, "--up", kernel, "--solver", "direct", "--damp", 0.03, "--to", "slices"
    written = run("mdd-invert", *job, "-o", tmp_path / "x.h5", *device)
    timed = run("tlr-bench", kernel, "--direct-mdd", 0.03, *device)
    assert timed["residual"] == pytest.approx(written["residual"], 1e-4)
    assert 0 < timed["solve_seconds"] < timed["seconds"]

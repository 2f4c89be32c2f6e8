"""The whole job in 3-D, with every default: seis-synth, tlr-compress, mdd-invert."""

import pytest
from exact_earths import DenseMdc, central, correlation, load, relative_error, shaped


@pytest.mark.slow
def test_seabed_matches_the_dense_solve_and_the_truth(run, tmp_path):
    centre = run("seis-synth", "seabed", "-o", tmp_path)["central_receiver"]
    kernel, up, output = tmp_path / "down.tlr", tmp_path / "up.h5", tmp_path / "result.h5"
    run("tlr-compress", tmp_path / "down.h5", "-o", kernel)
    run("mdd-invert", "--down", kernel, "--up", up, "--virtual-sources", centre, "-o", output)
    result, truth = load(output), load(tmp_path / "reflectivity_truth.h5")

    down = DenseMdc(load(tmp_path / "down.h5"))
    dense = down.deconvolve(down.traces(load(up)["slices"][:, :, centre]), 30)[:, : down.nt]
    assert relative_error(result["data"][0], dense) < 0.03

    inside = central(truth["trace_xyz"])
    got, adjoint, want = (
        shaped(field[0, inside], truth["peak_frequency"], down.dt)
        for field in (result["data"], result["adjoint"], truth["data"])
    )
    assert correlation(got, want) >= 0.95
    assert relative_error(got, want) < 0.15  # so the units are the truth's too
    assert correlation(adjoint, want) < 0.85

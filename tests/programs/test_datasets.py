"""The converted finite-difference sets against what was stored with them."""

import datasets
import numpy as np
from exact_earths import DenseMdc, correlation, load


def test_seabed_separates_as_it_did_for_pylops(tmp_path):
    stored = load(datasets.DATA / "seabed" / "pylops.h5")
    down, up = (load(datasets.seabed(tmp_path) / name) for name in ("down.h5", "up.h5"))
    count = len(down["frequency"])
    for got, traces in (
        (down["slices"][:, 50], stored["down_centre_shot"]),
        (up["slices"][:, :, 40], stored["up"]),
    ):
        want = np.fft.rfft(traces, 512).T[:count]
        np.testing.assert_allclose(got, want, atol=1e-5 * np.abs(want).max())


def test_syncline_and_the_dense_marchenko_solver_give_the_true_coda(tmp_path):
    folder = datasets.syncline(tmp_path)
    direct, truth = load(folder / "direct.h5"), load(folder / "green_truth.h5")
    twice_the_spacing = np.full(101, 2 * 25.0)
    reflection = DenseMdc(load(folder / "reflection.h5") | {"receiver_weight": twice_the_spacing})
    traveltime = direct["traveltime"][0]
    minus, plus, _ = reflection.marchenko(direct["data"][0], traveltime, 0.048)
    coda = truth["time"] > traveltime[:, None] + 0.08
    assert correlation((minus + plus)[coda], truth["data"][0][coda]) > 0.985

"""LowRank, fit_stochastic and solve_dare, against NumPy and SciPy; and their benchmarks."""

import launch  # noqa: F401 (it finds the library)
import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse.linalg
import tlrseis
from surveys import misfit

ROUNDING = 1e-6  # of a product in single precision


@pytest.fixture
def on(device):
    return {"device": device[1]}


def waves(rows, columns, noise=0.0, kind=np.cos):
    """A matrix between scattered points, and their positions."""
    random = np.random.default_rng(rows)
    here, there = random.random((rows, 2)), random.random((columns, 2))
    distance = np.linalg.norm(here[:, None] - there, axis=2)
    a = kind(20 * distance) / (0.1 + distance) + noise * random.standard_normal(distance.shape)
    return a, {"row_xyz": here, "column_xyz": there}


# Between them these have shared bases, dense tiles, every precision and odd lengths.
@pytest.mark.parametrize(
    ("rows", "columns", "tile", "tolerance", "noise"),
    [
        (201, 703, 64, 1e-2, 0),
        (151, 403, 37, 1e-4, 0),
        (129, 400, 128, 1e-6, 0),
        (500, 131, 128, 1e-2, 0.1),
        (3, 70, 5, 1e-3, 0),
        (1, 1, 128, 1e-2, 0),
    ],
)
def test_a_real_matrix_is_within_its_tolerance(on, rows, columns, tile, tolerance, noise):
    a, xyz = waves(rows, columns, noise)
    m = tlrseis.LowRank(a, tolerance, tile=tile, **xyz, **on)
    stored = m @ np.eye(columns)
    assert (stored.dtype, m.device) == (np.float32, on["device"])
    assert misfit(stored, a) == pytest.approx(m.error, abs=ROUNDING)
    assert m.error <= tolerance
    assert misfit(m.H @ np.eye(rows), stored.T) < ROUNDING
    x, y = np.sin(np.arange(columns) + 1), np.cos(np.arange(3 * rows)).reshape(3, rows)
    assert misfit(m @ x, stored @ x) < 3 * ROUNDING
    assert misfit(y @ m, y @ stored) < 3 * ROUNDING
    with m.realtime() as loop:
        assert np.array_equal(loop(x), m @ x)


def test_a_real_matrix_takes_half_the_bytes():
    a, xyz = waves(256, 700)
    real, complex_ = (tlrseis.LowRank(form, device="cpu", **xyz) for form in (a, a + 0j))
    assert real.stored_bytes <= 0.6 * complex_.stored_bytes


@pytest.mark.parametrize("kind", [np.cos, lambda phase: np.exp(1j * phase)])
@pytest.mark.parametrize("size", [1e-15, 1e15])
def test_products_and_solutions_of_either_type(on, kind, size):
    a, xyz = waves(90, 41, 1, kind)
    a *= size
    m = tlrseis.LowRank(a, 1e-6, tile=16, **xyz, **on)
    x, y = size * np.exp(1j * np.arange(41) ** 2), np.exp(1j * np.arange(90) ** 2)
    for ours, dense, vector in (
        (m, a, x),
        (m.H, a.conj().T, y),
        (m.T, a.T, y),
        (m.T.H, a.conj(), x),
    ):
        assert misfit(ours @ vector / size, dense @ vector / size) < 1e-5
    assert misfit(m.solve(y, iterations=200) * size, np.linalg.lstsq(a / size, y)[0]) < 1e-3
    assert misfit(scipy.sparse.linalg.aslinearoperator(m).H @ y, a.conj().T @ y) < 1e-5
    with m.realtime(threads=1) as loop:
        assert np.array_equal(loop(x.real), m @ x.real)


def test_what_single_precision_cannot_hold_is_refused(on):
    m = tlrseis.LowRank(1e-25 * np.eye(3), **on)
    with pytest.raises(tlrseis.Error, match="result is too small"):
        m @ np.full(3, 1e-25)
    with pytest.raises(tlrseis.Error, match="x: is too large"):
        m @ np.full(3, 1e40)
    assert not (m @ np.zeros(3)).any()


def test_a_loop_takes_a_new_matrix_and_survives_bad_input(on):
    a, xyz = waves(40, 90)
    x, y = np.ones(90, "float32"), np.empty(40, "float32")
    with tlrseis.LowRank(a, 1e-5, **on).realtime() as loop:
        loop.swap(tlrseis.LowRank(-2 * a, 1e-5, tile=8, **xyz, **on))
        for wrong in (a.T, a + 0j):
            with pytest.raises(tlrseis.Error, match="differs from the loop's"):
                loop.swap(tlrseis.LowRank(wrong, **on))
        for wrong, cause in ((x * np.nan, "NaN"), (x[1:], "shape"), (x * 3e38, "too large")):
            with pytest.raises(tlrseis.Error, match=cause):
                loop(wrong)
        with pytest.raises(tlrseis.Error, match="out:"):
            loop(x, out=y[::-1])
        assert loop(x, out=y) is y
        assert misfit(y, -2 * a @ x) < 1e-4
    with pytest.raises(tlrseis.Error, match="closed"):
        loop(x)


@pytest.mark.parametrize(
    ("a", "options", "cause"),
    [
        ([[1, 2], [3, np.inf]], {}, "column 1 has NaN or Inf"),
        ([1, 2], {}, "shape"),
        ([[1]], {"tolerance": 2}, "tolerance"),
        ([[1]], {"row_xyz": np.zeros((2, 3))}, "row_xyz"),
        ([[1]], {"device": "gpu"}, "device"),
    ],
)
def test_a_bad_matrix_is_refused(a, options, cause):
    with pytest.raises(tlrseis.Error, match=cause):
        tlrseis.LowRank(a, **options)


TRUTH, START, COUNT = np.array([2, 3, 9, 0.5]), [1, 1, 8, 0], 100_000


def ringing(x, t):
    return x[0] * np.exp(-x[1] * t) * np.cos(x[2] * t) + x[3]


def noisy_ringing(noise):
    t = np.linspace(0, 1, COUNT)
    return t, ringing(TRUTH, t) + noise


@pytest.mark.parametrize("run_length", [1, 500])  # of noise that repeats
def test_a_sample_fits_as_well_as_all_residuals(device, run_length):
    xp = pytest.importorskip("cupy") if device[1] == "cuda" else np
    noise = 0.1 * np.random.default_rng(1).standard_normal(COUNT // run_length).repeat(run_length)
    t, data = noisy_ringing(noise)
    times, measured = xp.asarray(t), xp.asarray(data)

    def residual(x, indices):
        return ringing(x, times[indices]) - measured[indices]

    best = scipy.optimize.least_squares(lambda x: ringing(x, t) - data, TRUTH)
    for seed in range(3):
        x, summary = tlrseis.fit_stochastic(
            residual, START, COUNT, seed=seed, device=device[1], full_output=True
        )
        assert np.sum((ringing(x, t) - data) ** 2) < 1.01 * 2 * best.cost
        assert summary["evaluated"] < COUNT
    full = tlrseis.fit_stochastic(residual, TRUTH, COUNT, 1, device=device[1])
    assert full == pytest.approx(best.x, rel=1e-5)


@pytest.mark.parametrize(("dtype", "accuracy"), [("float64", 1e-8), ("float32", 1e-5)])
def test_exact_data_give_the_truth_in_any_units(dtype, accuracy):
    t, data = noisy_ringing(0)
    units = np.array([1e-14, 1e6, 1, 1])

    def residual(x, indices):
        return 1e-10 * (ringing(x / units, t[indices]).astype(dtype) - data[indices].astype(dtype))

    assert tlrseis.fit_stochastic(residual, START * units, COUNT) / units == pytest.approx(
        TRUTH, rel=accuracy
    )


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_fall_from_a_very_bad_start_is_not_taken_for_the_end():
    t = np.linspace(0, 1, COUNT)
    x = tlrseis.fit_stochastic(
        lambda x, i: x[0] * np.exp(x[1] * t[i]) - 2 * np.exp(t[i]), [1, 30], COUNT
    )
    assert x == pytest.approx([2, 1])


def peak(x, t):
    return x[0] * np.exp(-(((t - x[1]) / x[2]) ** 2))


def decay_in_single_precision(x, t):
    return (1000 + np.float32(x[0]) * np.exp(-np.float32(x[1]) * t.astype("f4"))).astype("f8")


# Each has a model of x and t, the truth and a start.
AWKWARD = {
    "a line far from the origin": (
        lambda x, t: x[0] * (10 * t + 6.5e6) + x[1],
        [1, -6.5e6],
        [1, 1],
    ),
    "a trend in years": (lambda x, t: np.polyval(x, 2000 + 10 * t), [1, -4010, 2005**2], [1, 1, 1]),
    "a narrow peak": (lambda x, t: peak(x, t) + x[3], [1, 0.5, 5e-4, 0.1], [0.7, 0.5003, 7e-4, 0]),
    "a start just off 0": (lambda x, t: x[0] + x[1] * t, [5, 3], [1, 1e-12]),
    "a delay in seconds": (lambda x, t: x[0] * np.sin(20 * t - 1e9 * x[1]), [2, 3e-10], [1, 0]),
    "a time since 1970": (
        lambda x, t: peak([*x, 10], 1.7e9 + 99 * t),
        [1, 1.7e9 + 50],
        [2, 1.7e9 + 46],
    ),
    "hidden rounding": (decay_in_single_precision, [2, 3], [1, 1]),
}


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_fit_reaches_the_noise(name):
    model, truth, start = AWKWARD[name]
    t, noise = np.linspace(0, 1, COUNT), 0.01 * np.random.default_rng(0).standard_normal(COUNT)
    data = model(truth, t) + noise
    for seed in range(3):
        x = tlrseis.fit_stochastic(lambda x, i: model(x, t[i]) - data[i], start, COUNT, seed=seed)
        assert np.mean((model(x, t) - data) ** 2) < 1.01 * np.mean(noise**2)


def test_samples_are_new_blocks_that_repeat_with_the_seed():
    def samples(seed):
        seen = []

        def residual(x, indices):
            seen.append(indices)
            return x[0] - np.sin(indices)

        options = {"block": 50, "seed": seed, "difference": 1e-6, "full_output": True}
        assert tlrseis.fit_stochastic(residual, [5], 10**12, 1e-8, **options)[1]["sampled"] == 10**4
        return np.unique(np.concatenate(seen)).reshape(-1, 50)

    blocks = samples(0)
    assert len(blocks) >= 4 * 200
    assert (np.diff(blocks) == 1).all()
    assert np.histogram(blocks, 10, (0, 10**12))[0].min() > blocks.size / 11
    assert np.array_equal(blocks, samples(0))
    assert not np.isin(blocks, samples(1)).any()


def test_a_parameter_without_effect_gets_a_warning():
    with pytest.warns(tlrseis.Warning, match="parameter 1 changed no"):
        x = tlrseis.fit_stochastic(lambda x, i: x[0] + x[2] - 3 + 0 * i, [0, 7, 0], 5)
    assert x == pytest.approx([1.5, 7, 1.5])


@pytest.mark.parametrize(
    ("residual", "options", "cause"),
    [
        (lambda x, i: np.nan * i, {}, "NaN or Inf"),
        (lambda x, i: x, {}, "one value for each"),
        (lambda x, i: 1j * i, {}, "real numbers"),
        (lambda x, i: np.exp(x[0]) - 2 + 0 * i, {"iterations": 1}, "not settled"),
        (lambda x, i: abs(x[0]) + 1 + 0 * i, {}, "no step lowers"),
        (lambda x, i: 0 * i, {"fraction": 0}, "fraction"),
    ],
)
def test_a_fit_that_fails_says_why(residual, options, cause):
    with pytest.raises(tlrseis.Error, match=cause):
        tlrseis.fit_stochastic(residual, [0], 1000, **options)


def test_an_exception_of_the_residual_comes_through():
    with pytest.raises(IndexError):
        tlrseis.fit_stochastic(lambda x, i: x[0] - np.ones(10)[i], [0], 1000)


def system(n, m, radius):
    random = np.random.default_rng(n)
    a, b, q, r = (random.standard_normal(shape) for shape in ((n, n), (n, m), (n, n), (m, m)))
    return a * radius / abs(np.linalg.eigvals(a)).max(), b, q @ q.T, r @ r.T + np.eye(m)


A, B, Q, R = system(30, 6, 1.4)
EQUATIONS = {
    "scalars": (2, 1, 1, 1),
    "unstable": (A, B, Q, R),
    "in column order": tuple(map(np.asfortranarray, (A, B, Q, R))),
    "in mixed order": (A, np.asfortranarray(B), Q, R),
    "one input": system(40, 1, 1.2),
    "more inputs than states": system(5, 30, 2),
    "several panels": system(200, 130, 1.3),
    "Q of rank one": (A, B, np.outer(Q[0], Q[0]), R),
    "Q blind to unstable modes": (A, B, 0 * Q, R),
    "Q indefinite": (A / 3, B, Q - np.eye(30), R),
    "R zero": (A, B, Q, 0 * R),
    "R singular": (A, B, Q, np.outer(R[0], R[0])),
    "cheap control": (A, B, Q, 1e-12 * R),
    "dear control": (A, B, 1e-12 * Q, R),
    "A nilpotent": (np.eye(9, k=1), np.eye(9)[:, -1:], np.eye(9), 1),
    "a slow loop": ([[1, 1e-4], [0, 1]], [[5e-9], [1e-4]], np.eye(2), 1),
}


@pytest.mark.parametrize("name", EQUATIONS)
def test_riccati_agrees_with_scipy(on, name):
    p = tlrseis.solve_dare(*EQUATIONS[name], **on)
    assert misfit(p, scipy.linalg.solve_discrete_are(*EQUATIONS[name])) < 1e-8
    assert np.array_equal(p, p.T)


@pytest.mark.parametrize(("decades", "cost"), [(3, 1), (12, 1), (0, 1e100), (6, 1e-100)])
def test_riccati_is_indifferent_to_units(on, decades, cost):
    random = np.random.default_rng(decades)
    x, u = (10 ** random.uniform(-decades, decades, count) for count in B.shape)
    scaled = (
        A * x / x[:, None],
        B * u / x[:, None],
        cost * Q * np.outer(x, x),
        cost * R * np.outer(u, u),
    )
    p = tlrseis.solve_dare(*scaled, **on) / np.outer(x, x) / cost
    assert misfit(p, scipy.linalg.solve_discrete_are(A, B, Q, R)) < 1e-8


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("mode", "reached", "seen"), [(2, 0, 1), (1, 0, 1), (1, 1, 0), (-1, 0, 0), (0.5, 1, -1)]
)
def test_no_stabilising_solution_is_an_error(on, turned, mode, reached, seen):
    t = np.linalg.qr(A[:3, :3])[0] if turned else np.eye(3)
    a, b, q = np.diag([mode, 0.5, 1.2]), np.diag([reached, 1, 1]), np.diag([seen, 1, 1])
    with pytest.raises(tlrseis.Error, match="no stabilising solution"):
        tlrseis.solve_dare(t @ a @ t.T, t @ b, t @ q @ t.T, np.eye(3), **on)


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        ((A, B, np.triu(Q), R), "q: is not symmetric"),
        ((A, B * np.nan, Q, R), "b: has NaN"),
        ((A, B.T, Q, R), "b: has shape"),
        ((A + 0j, B, Q, R), "real numbers"),
    ],
)
def test_a_bad_equation_is_refused(equation, cause):
    with pytest.raises(tlrseis.Error, match=cause):
        tlrseis.solve_dare(*equation)


def test_the_benchmarks_check_their_results(run, device):
    product = run("tlr-bench", "--reconstructor", 512, "--repeats", 50, "--baseline", *device)
    assert 0 < product["product_error"] < 2e-2
    assert product["stored_bytes"] <= 0.6 * product["complex_bytes"]
    keys = ("seconds_per_rhs", "percentile_99_9_seconds_per_rhs", "slowest_seconds_per_rhs")
    assert 0 < product[keys[0]] <= product[keys[1]] <= product[keys[2]]
    fit = run("tlr-bench", "--fit", 640, *device)
    assert fit["true_misfit"] == pytest.approx(0.1**2, rel=0.01)
    assert fit["misfit"] < 1.01 * fit["true_misfit"]
    assert run("tlr-bench", "--riccati", 90, *device)["residual"] < 1e-10

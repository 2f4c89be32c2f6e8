"""tlr-compress and tlr-info."""

import re
import zlib
from dataclasses import replace

import h5py
import numpy as np
import pytest
from surveys import edit, grid, misfit, noise_survey, read, wave_survey

KINDS = ("fp32", "fp16", "int8")


def decode_by_the_specification(path):
    """docs/kernel-format.md, followed with h5py alone."""
    with h5py.File(path) as file:
        order = file["source_order"][()], file["receiver_order"][()]
        starts = file["source_tile_start"][()], file["receiver_tile_start"][()]
        result = np.zeros((len(file["bin"]), len(order[0]), len(order[1])), complex)
        for index, number in enumerate(file["bin"]):
            arrays = [file[f"factors/{number}/{name}"][()] for name in ("panels", "scales", *KINDS)]
            assert zlib.crc32(b"".join(a.tobytes() for a in arrays)) == file["checksum"][index]
            result[index][np.ix_(*order)] = file["unit"][index] * decode_slice(starts, *arrays)
    return result


def decode_slice(starts, panels, scales, *values):
    panels, scales = iter(panels.astype(int)), iter(scales)
    values = [iter(pairs.astype(float) @ [1, 1j]) for pairs in values]

    def take(counts, length):
        parts = [np.fromiter(v, complex, n * length) for v, n in zip(values, counts, strict=True)]
        return np.concatenate(parts).reshape(sum(counts), length).T

    def basis(size):
        kind, *counts = next(panels)
        return (
            take(counts, size) * np.fromiter(scales, float, sum(counts)) if kind else np.eye(size)
        )

    def tile(q, p):
        kind, *counts = next(panels)
        left = take(counts, q.shape[1]) * np.fromiter(scales, float, sum(counts))
        return q @ left @ (np.eye(p.shape[1]) if kind == 2 else take(counts, p.shape[1])).T @ p.T

    rows, columns = ([basis(size) for size in np.diff(side)] for side in starts)
    return np.block([[tile(q, p) for p in columns] for q in rows])


def errors_of(stored, survey):
    return np.array([misfit(a, b) for a, b in zip(stored, survey.slices, strict=True)])


@pytest.fixture(scope="module")
def waves(tmp_path_factory):
    survey = wave_survey()
    return survey, survey.write(tmp_path_factory.mktemp("waves") / "waves.h5")


@pytest.mark.parametrize(
    ("tolerance", "options"),
    [
        (3e-2, "--tile 64"),
        (1e-2, "--tile 64 --order morton"),
        (1e-2, "--tile 109 --order none"),  # 437 sources leave a tile of one row
        (1e-2, "--tile 64 --shared-bases off"),
        (2e-2, "--tile 64 --precision int8"),
        (1e-3, "--tile 64 --precision fp16"),
        (1e-3, "--tile 64 --precision fp32"),
        (1e-3, "--tile 1024"),
        (1e-4, ""),
        (2e-6, "--tile 64"),
        (1e-9, "--tile 64"),
    ],
)
def test_every_slice_keeps_the_tolerance(run, tmp_path, waves, tolerance, options):
    survey, slices = waves
    kernel, back = tmp_path / "k.tlr", tmp_path / "back.h5"
    summary = run("tlr-compress", slices, "-o", kernel, "--tol", tolerance, *options.split())
    decoded = decode_by_the_specification(kernel)
    errors = errors_of(decoded, survey)
    assert errors.max() <= tolerance
    assert read(kernel, "error") == pytest.approx(errors, rel=1e-3, abs=2e-7)
    assert summary["error"] == pytest.approx(read(kernel, "error").max())
    assert summary["dense_bytes"] == survey.slices.nbytes
    assert run("tlr-info", kernel, "--expand", back)["stored_bytes"] == summary["stored_bytes"]
    assert misfit(read(back, "slices"), decoded) < 1e-6
    assert np.array_equal(read(back, "source_xyz"), survey.sources)
    if "--precision" in options:
        used = {kind for kind in KINDS if read(kernel, f"factors/8/{kind}").size}
        assert used == {options.split()[-1]}


def test_each_idea_saves_bytes(run, tmp_path, waves):
    survey, _ = waves
    order = np.random.default_rng(0).permutation(len(survey.sources))
    shuffled = replace(survey, slices=survey.slices[:, order], sources=survey.sources[order])
    slices = shuffled.write(tmp_path / "shuffled.h5")

    def size(*options):
        summary = run("tlr-compress", slices, "-o", tmp_path / "k.tlr", "--tile", 64, *options)
        assert summary["error"] > 0.95e-2  # the budget is spent
        return summary["stored_bytes"]

    plain = size("--shared-bases", "off")
    assert size() < 0.7 * plain
    assert size() <= 1.05 * size("--exact-svd")
    assert plain < 0.5 * size("--shared-bases", "off", "--precision", "fp32")
    assert plain < 0.8 * size("--shared-bases", "off", "--order", "none")


def test_empty_and_dense_tiles_and_a_silent_slice(run, tmp_path):
    survey = noise_survey(sources=(400, 1), receivers=(400, 1), bins=[1, 2])
    survey.slices[0, :200, 200:] = survey.slices[1] = 0
    kernel = tmp_path / "k.tlr"
    run("tlr-compress", survey.write(tmp_path / "s.h5"), "-o", kernel, "--tile", 200)
    assert sorted(read(kernel, "factors/1/panels")[4:, 0]) == [0, 2, 2, 2]
    decoded = decode_by_the_specification(kernel)
    assert misfit(decoded[0], survey.slices[0]) <= 1e-2
    assert not decoded[1].any()
    assert read(kernel, "error")[1] == 0


@pytest.mark.parametrize("size", [1e-20, 1e20])
def test_the_data_may_have_any_size(run, tmp_path, waves, size):
    survey = replace(waves[0], slices=waves[0].slices * size)
    summary = run("tlr-compress", survey.write(tmp_path / "s.h5"), "-o", tmp_path / "k.tlr")
    assert errors_of(decode_by_the_specification(tmp_path / "k.tlr"), survey).max() <= 1e-2
    ordinary = run("tlr-compress", waves[1], "-o", tmp_path / "k.tlr")
    assert summary["stored_bytes"] == pytest.approx(ordinary["stored_bytes"], rel=0.02)


@pytest.mark.parametrize(("ranks", "threads"), [(1, 2), (2, 1), (5, 1)])
def test_a_run_repeats_on_any_ranks_and_threads(run, tmp_path, waves, ranks, threads):
    one, other = tmp_path / "one.tlr", tmp_path / "other.tlr"
    run("tlr-compress", waves[1], "-o", one, "--threads", 1)
    assert (
        run("tlr-compress", waves[1], "-o", other, "--threads", threads, ranks=ranks)["ranks"]
        == ranks
    )
    assert np.array_equal(read(one, "checksum"), read(other, "checksum"))


def test_an_unreachable_precision_names_what_it_reaches(run, tmp_path, waves):
    forced = (waves[1], "-o", tmp_path / "k.tlr", "--precision", "int8", "--tol")
    message = run.refused("tlr-compress", *forced, 1e-3)
    reach = float(re.search(r"int8 cannot reach .* it reaches (\S+) ", message)[1])
    assert run("tlr-compress", *forced, reach)["error"] <= reach
    run.refused("tlr-compress", *forced, 0.85 * reach)


def test_a_band_is_chosen_and_faint_slices_suggest_one(run, tmp_path):
    survey = noise_survey()
    survey.slices[[0, 7, 8]] *= 1e-5
    slices, kernel = survey.write(tmp_path / "s.h5"), tmp_path / "k.tlr"
    band = re.search(r"(--fmin \S+ --fmax \S+)", run("tlr-compress", slices, "-o", kernel)["log"])
    assert "warning" not in run("tlr-compress", slices, "-o", kernel, *band[1].split())["log"]
    assert list(read(kernel, "bin")) == [1, 2, 3, 4, 5, 6]

    survey = noise_survey(nfft=64)
    survey.slices[0] *= 1e-5  # leaving it out would save a thirtieth
    assert "warning" not in run("tlr-compress", survey.write(slices), "-o", kernel)["log"]


@pytest.mark.parametrize(("shape", "dimensions", "weight"), [((9, 1), 2, 10), ((3, 3), 3, 100)])
def test_weights_come_from_the_geometry(run, tmp_path, shape, dimensions, weight):
    slices = edit(noise_survey(receivers=shape).write(tmp_path / "s.h5"), receiver_weight=None)
    assert f"{dimensions}-D survey" in run("tlr-compress", slices, "-o", tmp_path / "k.tlr")["log"]
    assert read(tmp_path / "k.tlr", "receiver_weight") == pytest.approx(np.full(9, weight))


def test_parts_combine_in_any_order_and_only_when_whole(run, tmp_path):
    mine, other = (noise_survey(seed).write(tmp_path / f"{seed}.h5") for seed in (0, 1))
    parts = [tmp_path / f"part{i}.tlr" for i in range(3)]
    for i, part in enumerate(parts):
        run("tlr-compress", mine, "-o", part, "--part", f"{i}/3")
    run("tlr-compress", mine, "-o", tmp_path / "whole.tlr")
    run("tlr-compress", other, "-o", tmp_path / "foreign.tlr", "--part", "2/3")
    run("tlr-info", tmp_path / "whole.tlr", "--expand", tmp_path / "whole.h5")
    run("tlr-info", *parts[::-1], "--expand", tmp_path / "parts.h5")
    assert np.array_equal(
        read(tmp_path / "parts.h5", "slices"), read(tmp_path / "whole.h5", "slices")
    )
    assert run("tlr-info", parts[1], "--verify")["slices"] == 3
    assert "part 2/3 is missing" in run.refused("tlr-info", *parts[:2])
    assert "repeats part 0/3" in run.refused("tlr-info", *parts, parts[0])
    assert "foreign.tlr: is a part of another" in run.refused(
        "tlr-info", *parts[:2], tmp_path / "foreign.tlr"
    )
    assert "give each frequency once" in run.refused("tlr-info", *parts, tmp_path / "whole.tlr")


def test_a_part_made_before_an_edit_is_refused(run, tmp_path):
    def part(index, name):
        slices = survey.write(tmp_path / f"{name}.h5")
        run("tlr-compress", slices, "-o", tmp_path / name, "--part", f"{index}/2")
        return tmp_path / name

    survey = noise_survey()
    old, from_a_copy = part(0, "old"), part(1, "copy")
    assert run("tlr-info", old, from_a_copy)["slices"] == 9
    survey.slices[0, 14, 0] *= -1  # one value, at a frequency of the old part
    assert "their data differ" in run.refused("tlr-info", old, part(1, "new"))
    with h5py.File(old, "r+") as file:
        del file.attrs["data_checksum"]  # as release 0.1.0 wrote it
    assert run("tlr-info", old, from_a_copy)["slices"] == 9


@pytest.mark.slow
def test_an_edit_of_a_survey_too_large_to_read_whole(run, tmp_path):
    survey = noise_survey(sources=(32, 32), receivers=(32, 32), nfft=256, bins=[1])
    slices = edit(survey.write(tmp_path / "s.h5"), frequency=np.arange(65) / 256 / survey.dt)
    with h5py.File(slices, "r+") as file:
        del file["slices"]
        file.create_dataset("slices", (65, 1024, 1024), "c8")[-1, -1, -1] = 1  # a sparse file

    def checksum():
        run("tlr-compress", slices, "-o", tmp_path / "k.tlr", "--part", "0/65")
        with h5py.File(tmp_path / "k.tlr") as file:
            return file.attrs["data_checksum"]

    found = {checksum()}
    for place in (np.s_[:, 5, 7], np.s_[32]):  # a trace, and the one slice that is not read whole
        with h5py.File(slices, "r+") as file:
            file["slices"][place] = 2
        found.add(checksum())
    assert len(found) == 3


def test_more_parts_than_frequencies(run, tmp_path):
    slices = noise_survey(bins=[3]).write(tmp_path / "s.h5")
    for i in range(2):
        run("tlr-compress", slices, "-o", tmp_path / f"{i}.tlr", "--part", f"{i}/2")
    assert run("tlr-info", tmp_path / "1.tlr", tmp_path / "0.tlr", "--verify")["slices"] == 1


def test_separate_frequencies_combine_whatever_their_tiles_and_order(run, tmp_path):
    survey = noise_survey()
    low = replace(survey, slices=survey.slices[:4], bins=survey.bins[:4])
    high = replace(
        survey, slices=survey.slices[4:, ::-1], bins=survey.bins[4:], sources=survey.sources[::-1]
    )
    for name, half, tile in (("low", low, 4), ("high", high, 7)):
        run("tlr-compress", half.write(tmp_path / "s.h5"), "-o", tmp_path / name, "--tile", tile)
    run("tlr-info", tmp_path / "high", tmp_path / "low", "--expand", tmp_path / "back.h5")
    assert errors_of(read(tmp_path / "back.h5", "slices"), survey).max() <= 1e-2
    run(
        "tlr-compress",
        replace(high, sources=grid(5, 3, 12)).write(tmp_path / "s.h5"),
        "-o",
        tmp_path / "high",
    )
    assert "sources" in run.refused("tlr-info", tmp_path / "high", tmp_path / "low")


@pytest.mark.parametrize("name", ["factors/5/int8", "factors/5/scales", "receiver_weight", "unit"])
def test_verify_finds_a_changed_value(run, tmp_path, waves, name):
    kernel = tmp_path / "k.tlr"
    run("tlr-compress", waves[1], "-o", kernel)
    assert run("tlr-info", kernel, "--verify")["verified"]
    with h5py.File(kernel, "r+") as file:
        file[name][0] = file[name][0] // 2 + 101
    assert "k.tlr: is damaged" in run.refused("tlr-info", kernel, "--verify")


def test_a_newer_format_is_refused(run, tmp_path, waves):
    run("tlr-compress", waves[1], "-o", tmp_path / "k.tlr")
    assert "newer" in run.refused("tlr-info", edit(tmp_path / "k.tlr", {"tlr_format_version": 2}))


@pytest.mark.parametrize("ranks", [1, 3])
def test_nan_in_one_slice_ends_every_rank(run, tmp_path, ranks):
    survey = noise_survey()
    survey.slices[4, 2, 1] = np.nan
    slices = survey.write(tmp_path / "s.h5")
    assert re.search(
        "s.h5.*NaN", run.refused("tlr-compress", slices, "-o", tmp_path / "k", ranks=ranks)
    )


def test_bad_input_is_refused(run, tmp_path):
    slices, out = noise_survey().write(tmp_path / "s.h5"), ("-o", tmp_path / "k.tlr")
    assert "none.h5" in run.refused("tlr-compress", tmp_path / "none.h5", *out)
    assert "/other" in run.refused("tlr-compress", f"{slices}:/other", *out)
    assert "no frequency" in run.refused("tlr-compress", slices, *out, "--fmin", 900)
    assert "memory" in run.refused("tlr-compress", slices, *out, "--memory", "1K")
    assert "not a compressed kernel" in run.refused("tlr-info", slices)
    for misuse in (
        "--tolerance 1",
        "--tol 2",
        "--tol x",
        "--tol",
        "--part 3/3",
        "--order z",
        "--tile 0",
    ):
        assert misuse.split()[0] in run.refused(
            "tlr-compress", slices, *out, *misuse.split(), status=2
        )
    (tmp_path / "link").symlink_to(slices)
    assert "an input" in run.refused("tlr-compress", slices, "-o", tmp_path / "link", status=2)
    assert "4 sources" in run.refused("tlr-compress", edit(slices, source_xyz=grid(2, 2)), *out)


@pytest.mark.slow
@pytest.mark.long
def test_the_benchmark_slice_is_small_enough(run, tmp_path):
    run("seis-synth", "carpet", "-o", tmp_path, "--fmin", 25, "--fmax", 25)
    summary = run("tlr-compress", tmp_path / "reflection.h5", "-o", tmp_path / "k.tlr")
    (tmp_path / "reflection.h5").unlink()
    assert summary["dense_bytes"] == 8 * 9801**2
    assert summary["stored_bytes"] <= 8.8e6
    assert summary["error"] <= 1e-2

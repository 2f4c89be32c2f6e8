#!/usr/bin/env python3
"""Keeps the shape of a kernel (its ranks and precisions) and fills it with random values again.

A product's speed depends on the shape alone, so tuning needs neither the data nor its compression.
"""

import argparse
import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

NUMBERS = ("dt", "tolerance")
INTEGERS = ("nfft", "nt", "dimensions", "part_index", "part_count", "set_id")
GEOMETRY = (
    "source_xyz",
    "receiver_xyz",
    "receiver_weight",
    "source_order",
    "receiver_order",
    "source_tile_start",
    "receiver_tile_start",
)
PRECISIONS = {"fp32": np.float32, "fp16": np.float16, "int8": np.int8}
ABSENT, VECTORS = 0, 1


def save(kernels: list[Path], output: Path) -> None:
    panels: dict[int, NDArray[np.uint16]] = {}
    for kernel in kernels:
        with h5py.File(kernel) as file:
            header = {name: file.attrs[name] for name in NUMBERS + INTEGERS}
            header |= {name: file[name][()] for name in GEOMETRY}
            panels |= {number: file[f"factors/{number}/panels"][()] for number in file["bin"]}
    bins = sorted(panels)
    header |= {"part_index": 0, "part_count": 1, "set_id": 0, "bin": bins}
    np.savez_compressed(output, panels=np.stack([panels[number].T for number in bins]), **header)


def random_factors(
    shapes: Any, panels: NDArray[np.uint16], noise: NDArray[np.int8]
) -> dict[str, NDArray[Any]]:
    """Scaled so that the slice's norm stays below 1, as the format asks."""
    rows, columns = np.diff(shapes["source_tile_start"]), np.diff(shapes["receiver_tile_start"])
    stations, kind, counts = np.r_[rows, columns], panels[:, 0], panels[:, 1:].astype(np.int64)
    rank, bases = counts.sum(axis=1), len(stations)
    core = np.where(kind[:bases] == ABSENT, stations, rank[:bases])
    left, right = np.repeat(core[: len(rows)], len(columns)), np.tile(core[len(rows) :], len(rows))
    right = np.where(kind[bases:] == VECTORS, right, 0)
    norms = np.r_[
        105 * stations**0.5,
        105 * left**0.5 * np.maximum(1, 105 * right**0.5) * (2 * rank.sum()) ** 0.5,
    ]
    factors: dict[str, NDArray[Any]] = {
        "panels": panels,
        "scales": np.repeat(1 / np.maximum(norms, 1), rank).astype(np.float32),
    }
    for (name, dtype), total in zip(
        PRECISIONS.items(), np.r_[stations, left + right] @ counts, strict=True
    ):
        factors[name] = np.resize(noise[: 2 * total].astype(dtype), (total, 2))
    return factors


def checksum(arrays: list[Any]) -> int:
    result = 0
    for array in arrays:
        result = zlib.crc32(np.ascontiguousarray(array).data, result)
    return result


def fill(path: Path, output: Path) -> None:
    shapes = dict(np.load(path))
    noise = np.random.default_rng(0).integers(-127, 128, 1000003, np.int8)
    sizes, sums = [], []
    with h5py.File(output, "w") as file:
        for number, panels in zip(shapes["bin"], shapes["panels"], strict=True):
            factors = random_factors(shapes, np.ascontiguousarray(panels.T), noise)
            file.create_group(f"factors/{number}").update(factors)
            sizes.append(sum(array.nbytes for array in factors.values()))
            sums.append(checksum(list(factors.values())))
        ones = np.ones(len(sizes))
        attributes = {name: np.float64(shapes[name]) for name in NUMBERS}
        integers = {name: np.int64(shapes[name]) for name in INTEGERS}
        arrays = {name: shapes[name] for name in (*GEOMETRY, "bin")}
        arrays |= {"unit": ones, "norm": ones, "error": ones * shapes["tolerance"]}
        arrays |= {"stored_bytes": np.array(sizes, np.int64), "checksum": np.array(sums, np.uint32)}
        file.update(arrays, frequency=shapes["bin"] / (shapes["nfft"] * shapes["dt"]))
        header = [*attributes.values(), *integers.values(), *arrays.values()]
        file.attrs.update(
            attributes, tlr_format_version=1, header_checksum=checksum(header), **integers
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["save", "fill"])
    parser.add_argument("inputs", nargs="+", type=Path, help="a kernel's files, or saved shapes")
    parser.add_argument("-o", "--output", required=True, type=Path)
    arguments = parser.parse_args()
    if arguments.action == "save":
        save(arguments.inputs, arguments.output)
    else:
        fill(arguments.inputs[0], arguments.output)


if __name__ == "__main__":
    main()

"""The engine's rates on the boards, how busy its lanes are, and software beside it.

python benchmarks/speed.py DATA_FOLDER [--only software lanes builds full]
"""

import timeit
from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np
from measure import BUILD_HEADER, build_row, data_and_parts, nearfab, print_table, workspace
from sklearn.neighbors import KNeighborsClassifier
from untrained import networks

from nearfab import load, train
from nearfab.boards import BOARDS, design_for
from nearfab.roles import read_training
from nearfab.sim.batch import Simulator

PARTS = ("software", "lanes", "builds", "full")
LETTER = {
    "NOSDIC": ("icebreaker", 1_200_000),
    "NNIN": ("ulx3s-25f", 3_000_000),
}
BULK = networks.nosdic(features=64, units=256, bits=8, classes=10)


def best_seconds(call: object) -> float:
    return min(timeit.repeat(call, number=1, repeat=7))


def golden(data: Path) -> Iterator[list[object]]:
    for name in ("letter", "satellite"):
        taught, test = (read_training(data / f"{name}-{p}.csv") for p in ("train", "test"))
        knn = KNeighborsClassifier(1, algorithm="brute").fit(taught.samples, taught.labels)
        theirs = len(test.labels) / best_seconds(lambda: knn.predict(test.samples))  # noqa: B023
        for network in ("nosdic", "nnin"):
            model = train(data / f"{name}-train.csv", network=network).model_
            ours = len(test.labels) / best_seconds(lambda: model.classify(test.samples))  # noqa: B023
            yield [
                *(name, f"{network.upper()}, {model.network.format}"),
                *(f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}"),
            ]


@numba.njit(fastmath=True)
def nearest(samples: np.ndarray, units: np.ndarray) -> np.ndarray:
    winners = np.empty(len(samples), np.int32)
    for row in range(len(samples)):
        least = np.int32(1 << 30)
        for unit in range(len(units)):
            total = np.int32(0)
            for at in range(64):
                gap = np.int32(np.int32(samples[row, at]) - np.int32(units[unit, at]))
                total = np.int32(total + np.int32(abs(gap)))
            if total < least:
                least, winners[row] = total, unit
    return winners


def bulk() -> Iterator[list[object]]:
    levels = networks.levels(BULK, 10_000)
    as_bytes = levels.astype(np.uint8), BULK.prototypes.astype(np.uint8)
    assert np.array_equal(nearest(*as_bytes), BULK.classify(levels).unit)
    knn = KNeighborsClassifier(1, algorithm="brute", p=1).fit(BULK.prototypes, BULK.unit_labels)
    calls = {
        "One core, tuned with numba": lambda: nearest(*as_bytes),
        "The golden model": lambda: BULK.classify(levels),
        "scikit-learn's 1-NN, on all cores": lambda: knn.predict(levels),
    }
    for name, call in calls.items():
        yield [name, f"{len(levels) * BULK.format.terms / best_seconds(call) / 1e9:.1f}"]


def lanes() -> Iterator[list[object]]:
    for features, units in ((3, 500), (9, 500), (150, 80), (784, 16), (784, 140)):
        model = networks.model(networks.nosdic(features, units, 6, classes=10))
        shape = (design := design_for(model, "icebreaker")).shape
        cycles = Simulator(design).run(networks.levels(model.network, 24)).cycles_per_sample
        yield [
            *(
                features,
                units,
                f"{shape.sample_lanes}, {shape.unit_lanes}, {shape.feature_lanes}",
            ),
            *(shape.memory, f"{cycles:,.6g}", f"{features * units / cycles / shape.lanes:.1%}"),
        ]


def builds(data: Path, work: Path) -> Iterator[list[object]]:
    load(networks.model(BULK)).save(model := work / "bulk.npz")
    levels = networks.levels(BULK, 400)
    np.savez(work / "rows.npz", X=levels, y=BULK.classify(levels).label)
    yield [f"NOSDIC, {BULK.format}", *build_row(model, work / "rows.npz", "ulx3s-25f", work)]
    for network, (board, rate) in LETTER.items():
        options = ("--network", network, "--board", board, "--rate", rate)
        nearfab("train", data / "letter-train.csv", "-o", model, *options)
        row = build_row(model, data / "letter-test.csv", board, work)
        yield [f"letter {network}, {load(model).model_.network.format}", *row]


def full(data: Path, work: Path) -> Iterator[list[object]]:
    """With no options at all, so that each build fills its board."""
    nearfab("train", data / "digits-train.csv", "-o", model := work / "digits.npz")
    for board in BOARDS:
        yield build_row(model, data / "digits-test.csv", board, work)


def main() -> None:
    data, parts = data_and_parts(__doc__, PARTS)
    with workspace() as work:
        if "software" in parts:
            print_table(("Table", "Model", "Golden, a second", "1-NN", "Ratio"), golden(data))
            print_table(("Software", "G differences a second"), bulk())
        if "lanes" in parts:
            header = ("Features", "Units", "Sample, unit and feature lanes", "Memory")
            print_table((*header, "Clocks a sample", "Lanes busy"), lanes())
        if "builds" in parts:
            print_table(("Model", *BUILD_HEADER), builds(data, work))
        if "full" in parts:
            print_table(BUILD_HEADER, full(data, work))


if __name__ == "__main__":
    main()

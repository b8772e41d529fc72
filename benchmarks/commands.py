"""Seconds and peak memory of each command and its Python call, on usual and on large input.

python benchmarks/commands.py DATA_FOLDER [--only CASE ...]
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from measure import Run, data_and_parts, nearfab, print_table, python, workspace
from sklearn.datasets import make_blobs
from speed import LETTER

# Rows, features and classes. None of them is a table that anything was tuned on.
TABLES = {
    "usual": (16_000, 16, 20),
    "160,000 rows": (160_000, 16, 20),
    "784 features": (16_000, 784, 10),
    "200 classes": (16_000, 16, 200),
}
COPIES = {"140 images": 1, "1,400 images": 10}
CASES = (*TABLES, *COPIES, "others")
CALLS = {
    "predict": "predict(model, data)",
    "compare": "compare(model, data)",
    "sim": "simulate(model, data)",
    "verilog": "write_verilog(model, model + '.verilog')",
}


def write_table(path: Path, rows: int, features: int, classes: int) -> None:
    """Each class is three overlapping clouds."""
    spread = 1.4 * features**0.45
    samples, clouds = make_blobs(
        rows, features, centers=3 * classes, cluster_std=spread, random_state=0
    )
    table = pd.DataFrame(np.rint(4 * samples).astype(np.int16)).add_prefix("x")
    table.assign(label=clouds % classes).to_csv(path, index=False)


def shown(run: Run) -> str:
    return f"{run.seconds:.1f} s, {run.peak_mb:.0f} MB"


def timed(network: str, taught: Path, test: Path, work: Path) -> list[str]:
    """Each command goes first, so its Python call finds the cache full."""
    model, given = work / "model.npz", "import sys, nearfab; model, data = sys.argv[1:]; nearfab."
    cells = [shown(nearfab("train", taught, "-o", model, "--network", network))]
    for command, call in CALLS.items():
        rest = ("-o", work / "verilog") if command == "verilog" else (test,)
        runs = nearfab(command, model, *rest), python("-c", given + call, model, test)
        cells.append(" / ".join(map(shown, runs)))
    return cells


def rows(data: Path, work: Path, cases: list[str]) -> Iterator[list[object]]:
    for case in cases:
        if case in TABLES:
            write_table(table := work / "table.csv", *TABLES[case])
            for network in ("nnin", "nosdic"):
                yield [case, network.upper(), *timed(network, table, table, work)]
        elif case in COPIES:
            shutil.unpack_archive(data / "keys.zip", work)
            images = work / "keys60" / "test"
            for file in list(images.glob("*/*")):
                for copy in range(1, COPIES[case]):
                    shutil.copy(file, file.with_stem(f"{file.stem}-{copy}"))
            yield [case, "HONN", *timed("honn", images, images, work)]


def others(data: Path, work: Path) -> Iterator[list[object]]:
    def best(*arguments: object) -> str:
        run = min((nearfab(*arguments) for _ in range(3)), key=lambda run: run.seconds)
        return f"{run.seconds:.2f} s, {run.peak_mb:.0f} MB"

    model = work / "model.npz"
    yield ["`--help`", best("--help")]
    yield ["`boards`", best("boards")]
    for network in ("nnin", "nosdic"):
        nearfab("train", data / "letter-train.csv", "-o", model, "--network", network)
        compared = best("compare", model, data / "letter-test.csv")
        yield [f"`compare`, letter {network.upper()}, simulator cached", compared]
    board, rate = LETTER["NNIN"]
    nearfab("train", data / "letter-train.csv", "-o", model, "--board", board, "--rate", rate)
    compared = best("compare", model, data / "letter-test.csv", "--board", board)
    yield [f"`compare`, letter NNIN that fills the {board}, simulator cached", compared]
    for name, copies in (("letter", 250), ("digits", 1_852)):
        nearfab("train", data / f"{name}-train.csv", "-o", model, "--units", 260, "--bits", 6)
        header, *lines = (data / f"{name}-test.csv").read_text().splitlines(keepends=True)
        with (work / "million.csv").open("w") as file:
            file.writelines([header, *["".join(lines)] * copies])
        predicted = shown(nearfab("predict", model, work / "million.csv"))
        yield [f"`predict`, a million rows of {name}", predicted]
    options = ("--board", "icebreaker", "-o", work / "explore")
    yield [
        "`explore`, satellite",
        shown(nearfab("explore", data / "satellite-train.csv", *options)),
    ]


def main() -> None:
    data, cases = data_and_parts(__doc__, CASES)
    with workspace() as work:
        print_table(("Input", "Network", "train", *CALLS), rows(data, work, cases))
        if "others" in cases:
            print_table(("Command", "Time, peak memory"), others(data, work))


if __name__ == "__main__":
    main()

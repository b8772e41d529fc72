"""The live device: each network on each board, and the driver against a virtual board.

python benchmarks/device.py DATA_FOLDER [--only link boards]
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
from measure import data_and_parts, nearfab, print_table, workspace
from sklearn.datasets import load_iris

import nearfab as api
from nearfab.boards import BOARDS, design_for, virtual

# Small models, so that all 21 builds take minutes. The other benchmarks fill the chips.
SMALL = {
    "NOSDIC": ("iris.csv", "--network nosdic --units 4 --bits 5"),
    "NNIN": ("iris.csv", "--units 3 --bits 4"),
    "HONN": ("keys60/train", "--pixels 4 --levels 8"),
}


@contextmanager
def served(model: Path, *options: str) -> Iterator[str]:
    command = [sys.executable, "-m", "nearfab", "serve", model, *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as board:
        try:
            yield board.stdout.readline().strip()
        finally:
            board.terminate()


def steps(data: Path, work: Path) -> Iterator[list[object]]:
    """Through `nearfab serve`, with the commands as a user types them."""
    test, first, second = data / "letter-test.csv", work / "letter.npz", work / "second.npz"

    def predicts(what: str, model: Path, port: str) -> list[object]:
        run = nearfab("predict", model, test, "--on", port)
        pairs = zip(run.output.split(), nearfab("predict", model, test).output.split(), strict=True)
        return [
            what,
            f"{sum(a != b for a, b in pairs)} of {len(run.output.split()) - 1:,} rows",
            f"{run.seconds:.1f}",
        ]

    nearfab(
        "train",
        data / "letter-train.csv",
        "-o",
        second,
        "--like",
        first,
        "--units",
        104,
        "--seed",
        1,
    )
    with served(first) as port:
        yield predicts("Predict letter", first, port)
        yield [
            "Upload a second model",
            "",
            f"{nearfab('upload', second, '--port', port).seconds:.1f}",
        ]
        yield predicts("Predict with that", second, port)

    digits, start, grown = data / "digits-train.csv", work / "digits.npz", work / "grown.npz"
    nearfab("train", digits, "-o", start, "--network", "nosdic", "--units", 10, "--bits", 4)
    with served(start, "--board", "icebreaker", "--spare-units", "190") as port:
        run = nearfab("learn", start, digits, "--port", port, "-o", grown, "--empty")
    table, learnt = pd.read_csv(digits), api.load(grown).model_
    golden = (
        api.load(start)
        .forget()
        .partial_fit(table.iloc[:, :-1], table.iloc[:, -1].astype(str))
        .model_
    )
    units = [np.c_[each.network.prototypes, each.network.unit_labels] for each in (learnt, golden)]
    differing = np.count_nonzero(np.not_equal(*units).any(axis=1))
    yield ["Learn digits from empty", f"{differing} of {len(units[0])} units", f"{run.seconds:.1f}"]


def rate(name: str, path: Path, table: Path, board: str) -> list[object]:
    """Counted in the chip's clocks, from the first byte of a call to the last."""
    model, rows = api.load(path).model_, pd.read_csv(table)
    design = design_for(model, board)
    chip = virtual.chip(design, virtual.bit_cycles_on(design, BOARDS[board]))
    device = api.Device(chip)
    start, began = chip.clocks, time.perf_counter()
    device.classify(model, rows)
    clocks, seconds = chip.clocks - start, time.perf_counter() - began
    sizes, hz = design.shape.format, virtual.likely_pll(design, BOARDS[board]).hz
    bits = sizes.features * sizes.bits, sum(sizes.result_bits.values())
    share = len(rows) * max(bits) / 8 * chip.byte_cycles / clocks
    return [
        *(name, board, f"{BOARDS[board].baud(hz):,}", "{} / {}".format(*bits)),
        *(f"{len(rows) * hz / clocks:,.0f}", f"{share:.1%}", f"{clocks / seconds:,.0f}"),
    ]


def link(data: Path, work: Path) -> None:
    options = ("--network", "nosdic", "--board", "icebreaker", "--rate", 600_000)
    nearfab("train", data / "letter-train.csv", "-o", work / "letter.npz", *options)
    print_table(("Step", "Differing from the golden model", "Seconds"), steps(data, work))
    header = ("Model", "Board", "Baud", "Bits in / out", "Samples a second", "Of the most")
    cases = (("letter", "icebreaker"), ("digits", "ulx3s-25f"))
    rates = (
        rate(name, work / f"{name}.npz", data / f"{name}-test.csv", board) for name, board in cases
    )
    print_table((*header, "Simulated clocks a second"), rates)


def boards(data: Path, work: Path) -> None:
    ZipFile(data / "keys.zip").extractall(work)
    load_iris(as_frame=True).frame.to_csv(work / "iris.csv", index=False)
    for name, (source, options) in SMALL.items():
        nearfab("train", work / source, "-o", work / name, *options.split())

    def cell(name: str, board: str) -> str:
        built = nearfab("build", work / name, "--board", board, "-o", work / board, "--json").report
        return f"{built['luts']:,} cells, {built['clock_mhz']:.0f} ({built['fmax_mhz']:.0f}) MHz"

    print_table(
        ("Board", *SMALL), ([board, *(cell(name, board) for name in SMALL)] for board in BOARDS)
    )


def main() -> None:
    parts = {"link": link, "boards": boards}
    data, names = data_and_parts(__doc__, list(parts))
    with workspace() as work:
        for name in names:
            parts[name](data, work)


if __name__ == "__main__":
    main()

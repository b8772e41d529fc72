"""Wired NNIN in half the area of a pruned power-of-two MLP compiled by alkaid.

python benchmarks/wired.py DATA_FOLDER [--peer PYTHON SCRIPT]
"""

import argparse
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measure import BUILD_HEADER, build_row, nearfab, print_table, workspace

from nearfab import modelfile
from nearfab.boards import design_for
from nearfab.boards.area import synthesized

# The peer's name for each point, the table, and half the peer's area.
POINTS = {
    "digits-small": ("digits", 1_117),
    "digits": ("digits", 1_360),
    "satellite-small": ("satellite", 1_700),
    "satellite": ("satellite", 4_135),
    "letter-small": ("letter", 4_789),
    "letter": ("letter", 9_462),
}
BUILDS = {"digits": "icebreaker", "letter-small": "ulx3s-25f"}


def rows(
    data: Path, work: Path, points: list[str], peer: list[str] | None
) -> Iterator[list[object]]:
    for point in points:
        (name, luts), model = POINTS[point], work / f"{point}.npz"
        trained = nearfab("train", data / f"{name}-train.csv", "-o", model, "--max-luts", luts)
        report = nearfab("compare", model, data / f"{name}-test.csv", "--json").report
        area = synthesized(design_for(modelfile.read(model)))
        theirs = "not run"
        if peer:
            built = json.loads(
                subprocess.check_output([*peer, data, point, "-o", work / f"peer-{point}"])
            )
            theirs = f"{built['accuracy']}% in {built['area']:,}"
        yield [
            *(name, f"{luts:,}", *(f"{count:,}" for count in area)),
            *(report["latency_cycles"], f"{report['accuracy']['rtl']:.2%}", report["mismatches"]),
            *(f"{trained.seconds:.0f} s, {trained.peak_mb:.0f} MB", theirs),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the tables that docs/figures.md lists")
    parser.add_argument("--peer", nargs=2, help="a Python that has alkaid, and the peer's script")
    parser.add_argument("--points", nargs="+", choices=POINTS, default=list(POINTS))
    data, peer, points = vars(parser.parse_args()).values()
    with workspace() as work:
        header = ("Table", "Budget", "Area", "Flip-flops", "Latency", "RTL", "Mismatches")
        print_table((*header, "Training", "Peer"), rows(data, work, points, peer))
        builds = (
            build_row(
                work / f"{point}.npz", data / f"{POINTS[point][0]}-test.csv", board, work / board
            )
            for point, board in BUILDS.items()
            if point in points
        )
        print_table(BUILD_HEADER, builds)


if __name__ == "__main__":
    main()

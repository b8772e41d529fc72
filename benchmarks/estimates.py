"""The estimate of cells, RAMs and DSP blocks beside synthesis, on engines drawn at random.

python benchmarks/estimates.py [--seed N] [--count N] [--verify]

The families' `cells_each` were fitted on seed 0, and the parts were mended by seed 1.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measure import print_table
from untrained import networks

from nearfab.boards import BOARDS, Board, flow
from nearfab.boards.fit import candidates, cost_on
from nearfab.boards.verify import exercise, netlist_chip
from nearfab.golden import Design

FAMILIES = ("icebreaker", "ulx3s-25f", "tang-nano-9k")
MOST_CELLS = 7_000  # for the sake of time


def network_for(number: int, rng: np.random.Generator) -> object:
    features, classes = int(rng.choice([3, 9, 16, 40, 150, 784])), int(rng.integers(2, 20))
    sizes = (features, classes * int(rng.integers(1, 2 + 300 // features)), int(rng.integers(2, 9)))
    finder = "stepped" if rng.random() < 0.15 else "tree"
    if number % 6 == 5:
        triangles = str(rng.choice(["equal", "similar"]))
        return networks.honn(int(rng.choice([32, 64, 128])), classes, triangles, levels=12)
    if number % 2 == 0:
        return networks.nosdic(*sizes, classes, power=1 + (number % 6 == 4), finder=finder)
    product = str(rng.choice(["log", "log", "min", "direct"]))
    layer = "trained" if rng.random() < 0.2 else "identity"
    return networks.nnin(*sizes, classes, product=product, output_layer=layer, finder=finder)


def designs(board: Board, seed: int, count: int) -> Iterator[Design]:
    """Each is the fastest within a budget that is drawn too."""
    rng = np.random.default_rng([seed, FAMILIES.index(board.name)])
    for number in range(count):
        found = []
        while not found:
            network, budget = network_for(number, rng), rng.uniform(2_000, MOST_CELLS)
            found = [each for each in candidates(network.format, board) if each.cost.cells < budget]
        yield Design(network, max(found, key=lambda each: each.rate).shape)


def verified(design: Design, board: Board) -> str:
    """Synthesis can get a shape wrong that no test has. That raises MismatchError."""
    routed = flow.Routed(flow.likely_pll(design, board), 0, 1, {}, Path())
    exercise(netlist_chip(design, board, routed), design)
    return "equal"


def rows(seed: int, count: int, verify: bool) -> Iterator[list[object]]:
    for board in map(BOARDS.get, FAMILIES):
        for design in designs(board, seed, count):
            shape = design.shape
            cost, used = cost_on(shape, board), flow.measured(design, board)
            yield [
                *(board.name, design.network.family.upper(), shape.format, shape.lanes),
                *(f"{used['luts']:,}", f"{cost.cells / used['luts'] - 1:+.1%}"),
                *(f"{cost.brams} / {used['brams']}", f"{cost.dsps} / {used['dsps']}"),
                verified(design, board) if verify else "not run",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--count", type=int, default=6, help="on each family")
    parser.add_argument("--verify", action="store_true", help="also check each netlist's answers")
    header = ("Board", "Network", "Size", "Lanes", "Cells", "Estimate's error")
    header += ("RAMs: estimated / used", "DSPs", "Netlist")
    print_table(header, rows(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()

"""A wired core's cost and clock on a board, and the area that a board has room for."""

import math

from nearfab.boards import clocks, estimate
from nearfab.boards.families import Family
from nearfab.boards.fit import WIRED_FILL
from nearfab.boards.parts import Parts, priced, total
from nearfab.boards.table import Board
from nearfab.golden import WiredShape
from nearfab.golden.sparse import MAX_SPARSE_BITS


@estimate.parts.register
def _parts(shape: WiredShape, family: Family) -> Parts:
    return total(estimate.link(shape), Parts(cells=shape.luts * family.wired_cells))


@clocks.usual_path_ns.register
def _path_ns(shape: WiredShape, family: Family) -> float:
    return family.wired_path_ns


def most_luts(board: Board, features: int) -> int:
    """The `--max-luts` that fills `board`, which may be 0."""
    link = total(estimate.BARE_LINK, Parts(luts=50, registers=MAX_SPARSE_BITS * features))
    room = WIRED_FILL * board.room - priced(link, board.family).cells
    return max(int(room / board.family.wired_cells), 0)


def likely_rate(board: Board) -> float:
    """Of a wired core that fills `board`."""
    family = board.family
    return 1e9 / (family.wired_path_ns + family.spread_ns * math.sqrt(board.room))

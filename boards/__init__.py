"""Boards: what each holds, which engine fits it, and building its bitstream."""

from nearfab.boards import honn, wired  # noqa: F401 (they register their shapes and costs)
from nearfab.boards.choice import CoreOptions, design_for
from nearfab.boards.families import ECP5, GOWIN, ICE40_HX, ICE40_UP, Family
from nearfab.boards.table import BOARDS, Board, add_board, board_named

__all__ = [
    "BOARDS",
    "ECP5",
    "GOWIN",
    "ICE40_HX",
    "ICE40_UP",
    "Board",
    "CoreOptions",
    "Family",
    "add_board",
    "board_named",
    "design_for",
]

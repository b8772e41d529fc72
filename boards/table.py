"""The boards, as rows of data."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from nearfab.boards.families import ECP5, GOWIN, ICE40_HX, ICE40_UP, Family
from nearfab.boards.pll import Pll, ice40_plls
from nearfab.errors import InputError, require_choice
from nearfab.golden.protocol import BAUDS, MIN_BIT_CYCLES


@dataclass(frozen=True, kw_only=True)
class Board:
    """`platform` is the Amaranth platform that has the pins, or its name as `module:class`.

    It needs a default clock and a `uart`. A `button` is the reset, and an `led` shows the status.
    `device_options` are nextpnr's, and `loader_options` openFPGALoader's.
    """

    name: str
    family: Family
    platform: str | Callable[[], Any]
    device_options: tuple[str, ...]
    oscillator_hz: float
    cells: int
    brams: int
    dsps: int = 0
    sprams: int = 0
    max_luts: int | None = None
    """The cells that a design may take, where the rest are to stay free."""
    max_baud: int = 115_200
    loader_options: tuple[str, ...] = ()

    @property
    def room(self) -> float:
        """The cells of which a design may fill its share. A user's own budget opens them all."""
        return self.cells if self.max_luts else min(self.cells, self.family.most_cells)

    def plls(self) -> list[Pll]:
        """Every clock that the board can run, fastest first."""
        return [pll for pll in self.family.plls(self.oscillator_hz) if pll.hz <= self.family.max_hz]

    def baud(self, clock_hz: float) -> int:
        """The fastest that both its USB bridge and a chip at that clock can take."""
        return max(baud for baud in BAUDS if baud <= min(self.max_baud, clock_hz / MIN_BIT_CYCLES))


def _ulx3s(size: int, cells: int, brams: int, dsps: int) -> Board:
    return Board(
        name=f"ulx3s-{size}f",
        family=ECP5,
        platform=f"amaranth_boards.ulx3s:ULX3S_{size}F_Platform",
        device_options=(f"--{size}k", "--package", "CABGA381", "--speed", "6"),
        oscillator_hz=25e6,
        cells=cells,
        brams=brams,
        dsps=dsps,
        max_baud=3_000_000,  # an FT231X
        loader_options=("-b", "ulx3s"),
    )


BOARDS = {
    board.name: board
    for board in (
        Board(
            name="icebreaker",
            family=replace(ICE40_UP, plls=partial(ice40_plls, on_pad=True)),
            platform="amaranth_boards.icebreaker:ICEBreakerPlatform",
            device_options=("--up5k", "--package", "sg48"),
            oscillator_hz=12e6,
            cells=5_280,
            brams=30,
            dsps=8,
            sprams=4,
            max_baud=12_000_000,  # an FT2232H
            loader_options=("-b", "ice40_generic"),
        ),
        Board(
            name="hx8k-evn",
            family=ICE40_HX,
            platform="amaranth_boards.ice40_hx8k_b_evn:ICE40HX8KBEVNPlatform",
            device_options=("--hx8k", "--package", "ct256"),
            oscillator_hz=12e6,
            cells=7_680,
            brams=32,
            max_baud=12_000_000,  # an FT2232H
            loader_options=("-b", "ice40_generic"),
        ),
        Board(
            name="tang-nano-9k",
            family=GOWIN,
            platform="nearfab.boards.platforms:TangNano9k",
            device_options=("--device", "GW1NR-LV9QN88PC6/I5", "--vopt", "family=GW1N-9C"),
            oscillator_hz=27e6,
            cells=8_640,
            brams=26,
            max_baud=3_000_000,  # a BL702
            loader_options=("-b", "tangnano9k"),
        ),
        # nextpnr offers a 12F all of the 25F's die. Only what Lattice sells it with is counted.
        _ulx3s(12, cells=12_144, brams=32, dsps=28),
        _ulx3s(25, cells=24_288, brams=56, dsps=28),
        _ulx3s(45, cells=43_848, brams=108, dsps=72),
        _ulx3s(85, cells=83_640, brams=208, dsps=156),
    )
}


def add_board(board: Board) -> None:
    """Make `board` known by its name, wherever one is asked for in this process."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", board.name):
        raise InputError(f"a board's name has small letters, digits and dashes, not {board.name!r}")
    if BOARDS.get(board.name, board) != board:
        raise InputError(f"there is already a board called {board.name}")
    require_choice("max_baud", board.max_baud, BAUDS)
    if not board.plls():
        raise InputError(f"its family's PLL cannot run from {board.oscillator_hz:,.0f} Hz")
    BOARDS[board.name] = board


def board_named(name: str) -> Board:
    require_choice("board", str(name).lower(), BOARDS)
    return BOARDS[name.lower()]

"""A virtual board: the chip's own logic, UART included, behind a pseudo-terminal."""

import os
import select
import tty
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from nearfab.boards.flow import likely_pll
from nearfab.boards.table import Board
from nearfab.boards.top import SerialCore
from nearfab.golden import Design
from nearfab.golden.protocol import MIN_BIT_CYCLES
from nearfab.sim.chip import Chip
from nearfab.sim.compiled import PLATFORM, library
from nearfab.sim.verilog import CORE_NAME, to_rtlil

_STEP_BYTES = 16
_MOST_UNREAD = 1 << 16


def bit_cycles_on(design: Design, board: Board | None) -> float:
    """At the clock that `build` tries first."""
    if board is None:
        return MIN_BIT_CYCLES
    hz = likely_pll(design, board).hz
    return hz / board.baud(hz)


def chip(design: Design, bit_cycles: float = MIN_BIT_CYCLES, *, host_error: float = 0) -> Chip:
    """The host's baud rate is out by that share."""
    rtlil = to_rtlil(SerialCore(design, bit_cycles=bit_cycles), CORE_NAME, PLATFORM)
    return Chip(library("chip.cc", {"design.il": rtlil}), design, bit_cycles / (1 + host_error))


def serve(chip: Chip, announce: Callable[[str], object]) -> NoReturn:
    """Tell `announce` the port's name, and answer on it until interrupted."""
    # The far end stays open here too, so that hosts can come and go.
    near, far = os.openpty()
    try:
        tty.setraw(far)
        os.set_blocking(near, False)
        announce(os.ttyname(far))
        unread = b""
        while True:
            readable, _, _ = select.select(
                [near], [near] * bool(unread), [], 0 if chip.busy else None
            )
            if readable:
                chip.write(os.read(near, _MOST_UNREAD))
            if chip.busy:
                unread = (unread + chip.run(_STEP_BYTES))[-_MOST_UNREAD:]
            with suppress(BlockingIOError):
                unread = unread[os.write(near, unread) :]
    finally:
        os.close(near)
        os.close(far)

"""Choosing an engine's lanes for a board, or saying why a model does not fit it."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import singledispatch
from itertools import takewhile
from typing import NamedTuple

from nearfab.boards import clocks, estimate
from nearfab.boards.parts import SPRAM_BITS, SPRAM_WORDS, Cost, priced, total
from nearfab.boards.table import BOARDS, Board
from nearfab.errors import FitError, InputError, require_range
from nearfab.golden import EngineShape, Format, Network, Shape, WiredShape
from nearfab.golden.accumulator import MAX_LANES
from nearfab.golden.arithmetic import ceil_div
from nearfab.golden.engine import most_sample_lanes
from nearfab.golden.network import MAX_WEIGHTS

_PLAIN_LANES, _MOST_COUNTERS = 32, 256
WIRED_FILL = _FLIP_FLOP_FILL = 0.85
_TIGHTER = 0.06  # more of the cells, where only that gives the rate
_BUDGET_FILL = 0.9  # of a user's budget, which leaves room for the estimate's error
_CLOCK_MARGIN = 0.95  # of the likely clock, where a rate is promised
_ANY = 10**9
_NEAR = 1.04  # an engine this close to the fastest is as good, and the smaller one is taken


class Candidate(NamedTuple):
    """`rate` is what a build of it can be relied on for."""

    shape: Shape
    cost: Cost
    rate: float


def even_shares(count: int, most: int) -> list[int]:
    """The lane counts worth having: each takes fewer passes over `count` than any below it."""
    passes = {ceil_div(count, lanes) for lanes in range(1, min(count, most) + 1)}
    return sorted(ceil_div(count, each) for each in passes)


@singledispatch
def ladders(format: Format, board: Board | None, memory: str) -> Iterator[Iterator[Shape]]:
    """The shapes worth trying, in runs along which each takes more cells than the last."""
    most, dsps = _PLAIN_LANES, 0
    if board:
        # Each lane of one sample reads its own weight on every clock.
        ram_bits = board.brams * board.family.ram_shapes[0][0]
        most = min(MAX_LANES, ram_bits // format.lane.weight_bits)
        dsps = board.dsps * format.lane.multiplies
    elif format.finder_shape(1).interval_cycles > 1:
        most = max(most, min(format.max_unit_lanes, _MOST_COUNTERS))

    def run(feature_lanes: int, sample_lanes: int, dsps: int) -> Iterator[Shape]:
        room = min(most, MAX_LANES // sample_lanes) // feature_lanes
        for unit_lanes in even_shares(format.max_unit_lanes, room):
            if sample_lanes <= most_sample_lanes(format, unit_lanes):
                multipliers = min(dsps // sample_lanes, unit_lanes * feature_lanes)
                yield EngineShape(
                    format, unit_lanes, feature_lanes, sample_lanes, memory, multipliers
                )

    # Where DSP blocks hold the clock down, it may be better to do without them.
    uses = {dsps, 0 if board and board.family.dsp_hz < board.family.max_hz else dsps}
    for sample_lanes in range(1, 1 + (most_sample_lanes(format, 1) if board else 1)):
        for feature_lanes in reversed(even_shares(format.features, most)):
            yield from (run(feature_lanes, sample_lanes, each) for each in sorted(uses))


def _costed(shape: Shape, board: Board) -> tuple[Cost, bool]:
    family = board.family
    parts, trade = estimate.parts(shape, family), estimate.buffer_trade(shape, family)
    trades = 0 < trade.brams <= board.brams - parts.brams
    return priced(total(parts, trade) if trades else parts, family), trades


def cost_on(shape: Shape, board: Board) -> Cost:
    return _costed(shape, board)[0]


def buffer_in_ram(shape: Shape, board: Board) -> bool:
    """Whether a sample buffer that synthesis would build from logic is to take spare block RAM."""
    return _costed(shape, board)[1]


def likely_hz(shape: Shape, board: Board) -> float:
    return clocks.likely_hz(shape, board.family, cost_on(shape, board).cells)


def candidate(shape: Shape, board: Board) -> Candidate:
    cost = cost_on(shape, board)
    hz = _CLOCK_MARGIN * clocks.likely_hz(shape, board.family, cost.cells)
    return Candidate(shape, cost, hz / shape.cycles_per_sample)


def _has_cells(cost: Cost, board: Board, fill: float) -> bool:
    return (
        cost.cells <= min(fill * board.room, _BUDGET_FILL * (board.max_luts or math.inf))
        and cost.flip_flops <= _FLIP_FLOP_FILL * board.room * board.family.flip_flops_a_cell
    )


def _fitting(runs: Iterable[Iterator[Shape]], board: Board, rate: float) -> Iterator[Candidate]:
    # An engine cannot be faster than its lanes, so most of the slow ones need no estimate.
    most_cycles = board.family.max_hz / rate if rate else math.inf
    fill = board.family.fill
    for run in runs:
        quick = (candidate(each, board) for each in run if each.cycles_per_sample <= most_cycles)
        for each in takewhile(lambda each: _has_cells(each.cost, board, fill + _TIGHTER), quick):
            _, _, brams, dsps, sprams = each.cost
            blocks = brams <= board.brams and dsps <= board.dsps and sprams <= board.sprams
            if blocks and each.rate >= rate and (rate or _has_cells(each.cost, board, fill)):
                yield each


def candidates(format: Format, board: Board, rate: float | None = None) -> Iterator[Candidate]:
    """The engines that fit `board` at `rate`. SPRAM starts empty, so it is the last resort."""
    width, depth = board.family.ram_shapes[0]
    room = {
        "registered" if board.family.free_flip_flops else "block": board.brams * width * depth,
        "spram": board.sprams * SPRAM_BITS * SPRAM_WORDS,
    }
    for memory, bits in room.items():
        # More sample lanes only add to an engine, so those with one show whether any fits.
        runs = ladders(format, board, memory)
        single = (takewhile(lambda shape: shape.sample_lanes == 1, run) for run in runs)
        if format.weight_bits <= bits and any(_fitting(single, board, 0)):
            return _fitting(ladders(format, board, memory), board, rate or 0)
    return iter(())


def fits(format: Format, board: Board, rate: float | None) -> bool:
    return any(candidates(format, board, rate))


def choose(format: Format, board: Board, rate: float | None = None) -> Candidate | None:
    """The smallest engine that gives `rate`, or with none the fastest."""
    found = list(candidates(format, board, rate))
    least = 0 if rate else max((each.rate for each in found), default=0) / _NEAR
    good = (each for each in found if each.rate >= least)
    return min(good, key=lambda each: each.cost.cells, default=None)


def most_units(format: Format, limit: int, board: Board, rate: float | None) -> int:
    """The most units, up to `limit`, with which a network like `format` fits; else 0."""

    def too_many(units: int) -> bool:
        return units * format.features > MAX_WEIGHTS or not fits(
            replace(format, units=units), board, rate
        )

    fitting = bisect_left(range(format.classes, limit + 1), True, key=too_many)
    return fitting and format.classes + fitting - 1


@singledispatch
def smaller(format: Format, board: Board, rate: float | None) -> list[str]:
    """The options with which a network like `format` would fit."""
    remedies = []
    if units := most_units(format, format.units, board, rate):
        remedies.append(f"--units {units}")
    narrower = (replace(format, bits=bits) for bits in range(format.bits - 1, 0, -1))
    if fewer := next((each for each in narrower if fits(each, board, rate)), None):
        remedies.append(f"--bits {fewer.bits}")
    return remedies


def _place(board: Board) -> str:
    return f"{board.max_luts:,} cells of {board.name}" if board.max_luts else board.name


def _refusal(format: Format, board: Board, rate: float | None) -> str:
    where = _place(board)
    problem = f"{format} do not fit {where}"
    if rate and (reach := max((each.rate for each in candidates(format, board, 1)), default=0)):
        problem = f"{format} reach about {reach:,.0f} samples a second on {where}, not {rate:,.0f}"
    remedies = smaller(format, board, rate)
    held_back, unbounded = board.max_luts or board.room < board.cells, replace(board, max_luts=_ANY)
    if held_back and (found := choose(format, unbounded, rate or 1)):
        remedies.append(f"--max-luts {int(found.cost.cells / _BUDGET_FILL) + 1}")
    elif larger := next((each for each in BOARDS.values() if fits(format, each, rate)), None):
        remedies.append(f"--board {larger.name}")
    return (
        f"{problem}; what would fit: {' or '.join(remedies) or 'a smaller problem or a lower rate'}"
    )


def fit(format: Format, board: Board | None, rate: float | None = None) -> Shape:
    """As `choose` does, or FitError.

    With no board it has up to 32 lanes, or a counter for each unit where the finder counts.
    """
    if board is None:
        return min(
            (shape for run in ladders(format, None, "block") for shape in run),
            key=lambda shape: (shape.cycles_per_sample, shape.lanes, shape.unit_lanes),
        )
    if (found := choose(format, board, rate)) is None:
        raise FitError(_refusal(format, board, rate))
    return found.shape


def fit_wired(network: Network, board: Board | None, rate: float | None = None) -> WiredShape:
    shape = WiredShape.of(network)

    def holds(board: Board) -> bool:
        return _has_cells(cost_on(shape, board), board, WIRED_FILL)

    if board and not holds(board):
        remedy = f"training with --board {board.name}"
        if board.max_luts:
            remedy = f"--max-luts {int(cost_on(shape, board).cells / _BUDGET_FILL) + 1}"
        elif larger := next(filter(holds, BOARDS.values()), None):
            remedy += f" or --board {larger.name}"
        raise FitError(
            f"wired, {shape.format} take about {shape.luts:,} LUTs, and do not fit "
            f"{_place(board)}; what would fit: {remedy}"
        )
    if board and rate and rate > (reach := likely_hz(shape, board)):
        raise FitError(f"a wired core gives about {reach:,.0f} samples a second on {board.name}")
    return shape


def within(board: Board | None, max_luts: int | None) -> Board | None:
    """`board`, with only so many of its cells to spend."""
    if max_luts is None:
        return board
    require_range("--max-luts", max_luts, 1, _ANY)
    if board is None:
        raise InputError("--max-luts needs --arch wired, or for an engine's cells it needs --board")
    return replace(board, max_luts=max_luts)

"""A HONN engine's cost, its clock, and the shapes worth trying."""

from collections.abc import Iterator
from dataclasses import replace

from nearfab.boards import clocks, estimate
from nearfab.boards.families import Family
from nearfab.boards.fit import even_shares, fits, ladders, smaller
from nearfab.boards.parts import Parts, ram, store, table, times, total
from nearfab.boards.table import Board
from nearfab.golden import HonnFormat, HonnShape
from nearfab.golden.honn_engine import MAX_TRIANGLE_LANES
from nearfab.golden.triangles import COORDINATE_BITS, FIELD

_NEAR_RAMS, _FAR_RAM_NS = 56, 0.025  # more are spread over a large die, with longer routes
_PLAIN_LANES, _MOST_UNIT_LANES = 8, 16


@estimate.parts.register
def _parts(shape: HonnShape, family: Family) -> Parts:
    sizes, scheme, lanes = shape.format, shape.format.scheme, shape.lanes
    codes, counts, product = scheme.code_bits, shape.count_bits, sizes.lane.bits * sizes.bits
    listing = Parts(200 + 25 * codes, 220 + 30 * codes, 140 + 20 * codes, 14 + codes)
    each_lane = Parts(
        luts=(6 + 5 * scheme.sorts) * codes + 2.5 * counts + 15,
        registers=(9 + 6 * scheme.sorts) * codes + 2 * counts + 15,
        carries=(5 + 3 * scheme.sorts) * codes + 2 * counts,
        chains=5 + 3 * scheme.sorts,
    )
    each_class = Parts(
        product, 0.5 * sizes.distance_bits, 1.3 * product + sizes.distance_bits, sizes.bits + 1
    )
    return total(
        estimate.link(shape),
        listing,
        times(lanes, each_lane, ram(family, counts, scheme.bins)),
        times(shape.unit_lanes, each_class),
        ram(family, 2 * COORDINATE_BITS, sizes.pixels),
        times(2, table(family, 2 * COORDINATE_BITS, FIELD)),
        ram(family, lanes * codes, sizes.pixels),
        store(family, shape.unit_lanes, sizes.bits, shape.groups * scheme.bins, shape.memory),
        *estimate.reducer_parts(sizes, shape.unit_lanes, family),
    )


@clocks.usual_path_ns.register
def _path_ns(shape: HonnShape, family: Family) -> float:
    path = clocks.path_ns(shape.format, shape.unit_lanes, shape.accumulator.total_bits // 2, family)
    far_rams = max(_parts(shape, family).brams - _NEAR_RAMS, 0)
    # Its counts go from block RAM straight into logic.
    return path + family.free_flip_flops * 2 * family.lut_ns + far_rams * _FAR_RAM_NS


@ladders.register
def _ladders(format: HonnFormat, board: Board | None, memory: str) -> Iterator[Iterator[HonnShape]]:
    most = min(MAX_TRIANGLE_LANES if board else _PLAIN_LANES, format.pixels - 2)
    if memory != "spram":
        for unit_lanes in even_shares(format.classes, _MOST_UNIT_LANES if board else _PLAIN_LANES):
            yield (HonnShape(format, lanes, unit_lanes) for lanes in range(1, most + 1))


@smaller.register
def _smaller(format: HonnFormat, board: Board, rate: float | None) -> list[str]:
    def coarser(levels: int) -> HonnFormat:
        return replace(format, levels=levels, features=replace(format.scheme, levels=levels).bins)

    options = {
        "--levels": ((n, coarser(n)) for n in range(format.levels - 1 & ~1, 5, -2)),
        "--pixels": ((n, replace(format, pixels=n)) for n in range(format.pixels - 1 & ~7, 7, -8)),
    }
    found = {
        name: next((value for value, each in choices if fits(each, board, rate)), None)
        for name, choices in options.items()
    }
    return [f"{name} {value}" for name, value in found.items() if value]

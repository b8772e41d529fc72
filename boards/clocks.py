"""The clock that a design is likely to reach after routing, and the most that it may be given."""

from functools import singledispatch

from nearfab import golden
from nearfab.boards.families import Family
from nearfab.golden.arithmetic import tree_levels


@singledispatch
def reducer_levels(format: golden.Format) -> float:
    """The levels of logic by which a reducer's longest path passes the engine's usual one."""
    return 0


@reducer_levels.register
def _product_levels(format: golden.NninFormat) -> float:
    # A multiplier feeds itself on every clock; an output layer can stall all the lanes.
    return 9 if format.product == "direct" else 0.6 + 2 * format.has_output_layer


def path_ns(format: golden.Format, unit_lanes: int, carry_bits: int, family: Family) -> float:
    finder, levels = format.finder_shape(unit_lanes), reducer_levels(format)
    if finder.kind != "tree":
        # Every counter has a say in whether any of them counts.
        levels = max(levels, tree_levels(finder.count * finder.total_bits) / 2)
    return family.path_ns + family.carry_ns * carry_bits + family.lut_ns * levels


@singledispatch
def usual_path_ns(shape: golden.Shape, family: Family) -> float:
    raise TypeError(f"no clock is registered for {type(shape).__name__}")


@usual_path_ns.register
def _engine_path_ns(shape: golden.EngineShape, family: Family) -> float:
    # The samples' turns are one more choice in the handshakes, and so is a long queue.
    handshakes = 0.3 * (shape.sample_lanes > 1) + 0.3 * shape.deep_queue
    path = path_ns(shape.format, shape.unit_lanes, shape.accumulator.total_bits, family)
    return path + family.lut_ns * handshakes


def most_hz(shape: golden.Shape, family: Family) -> float:
    """The data sheet's limit, for blocks that nextpnr does not time."""
    limits = [family.max_hz]
    limits += [family.spram_hz] * (shape.memory == "spram")
    limits += [family.dsp_hz] * bool(shape.multipliers)
    return min(limits)


def likely_hz(shape: golden.Shape, family: Family, cells: float) -> float:
    """More `cells` lie farther apart."""
    path = usual_path_ns(shape, family) + family.spread_ns * cells**0.5
    return min(1e9 / path, most_hz(shape, family))

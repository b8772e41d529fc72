"""NOSDIC's lane: the absolute difference, and its square."""

from typing import Any

import numpy as np
from amaranth import Cat, Const, Signal, Value

from nearfab import golden
from nearfab.golden.arithmetic import largest_of
from nearfab.hdl.network import lane_term
from nearfab.hdl.pipeline import Pipeline, Term, logic_table


def absolute_difference(pipeline: Pipeline, name: str, feature: Value, weight: Value) -> Any:
    """|feature - weight|, two stages later."""
    bits = len(feature)
    # This is feature - weight - 1, and carries where the feature is the larger. Then it lacks 1;
    # else its inverse is the answer. Either way some bits flip, which needs no carry chain.
    left, right = (Term(each, largest_of(bits)) for each in (feature, ~weight))
    difference = pipeline.hold(f"{name}_difference", pipeline.add(left, right, None, bits + 1))
    ones_below = Cat(Const(1, 1), *(difference[:bit].all() for bit in range(1, bits)))
    flips = ones_below | (~difference[bits]).replicate(bits)
    return pipeline.hold(f"{name}_magnitude", difference[:bits] ^ flips)


def magnitude_term(pipeline: Pipeline, name: str, feature: Value, weight: Value) -> Term:
    """|feature - weight| in one stage: a negative difference is inverted, and lacks a carry."""
    bits, largest = len(feature), largest_of(len(feature))
    difference = Signal(bits + 1, name=f"{name}_difference")
    if flips := pipeline.primitives.adder is not None:
        operands = Term(feature, largest), Term(Cat(~weight, 1), largest)
        pipeline.m.d.comb += difference.eq(pipeline.add(*operands, Const(1), bits + 1))
    else:
        pipeline.m.d.comb += difference.eq(feature - weight)
    # An iCE40 inverts in the subtraction's own LUTs, and an ECP5 in those of the next adder.
    value = difference[:bits] if flips else difference[:bits] ^ difference[bits].replicate(bits)
    negative = pipeline.hold(f"{name}_negative", difference[bits])
    return Term(pipeline.hold(f"{name}_magnitude", value), largest, negative, flips)


def square(pipeline: Pipeline, name: str, value: Value) -> Value:
    """`value` squared, after one stage and an adder tree over its bits.

    Each product of two different bits occurs twice, so it is taken once and doubled: half the
    logic of a multiplier.
    """
    rows = []
    for bit in range(len(value)):
        factor = Cat(Const(1, 2), value[bit + 1 :])
        row = pipeline.hold(f"{name}_row_{bit}", factor & value[bit].replicate(len(factor)))
        rows.append(Term(Cat(Const(0, 2 * bit), row), largest_of(len(row)) - 2 << 2 * bit))
    return pipeline.sum_rows(f"{name}_square", rows)


@lane_term.register
def _difference_lane(
    lane: golden.DifferenceLane, pipeline: Pipeline, name: str, feature: Value, weight: Value
) -> Any:
    if lane.carries:
        return magnitude_term(pipeline, name, feature, weight)
    if lane.power == 1:
        levels = np.arange(1 << lane.bits)
        table = lane.terms(levels, levels[:, None]).ravel()
        return pipeline.hold(f"{name}_magnitude", logic_table(Cat(feature, weight), table))
    magnitude = absolute_difference(pipeline, name, feature, weight)
    if not pipeline.multipliers:
        return square(pipeline, name, magnitude)
    pipeline.multipliers -= 1
    if squarer := pipeline.primitives.squarer:
        magnitude = pipeline.delay(f"{name}_factor", magnitude, lane.latency_cycles - 4)
        return squarer(pipeline.m, magnitude, pipeline.advance)
    magnitude = pipeline.delay(f"{name}_factor", magnitude, lane.latency_cycles - 3)
    return pipeline.hold(f"{name}_square", magnitude * magnitude)

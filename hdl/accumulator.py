"""Lanes, adder trees and accumulators."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from nearfab.golden import AccumulatorShape
from nearfab.golden.accumulator import MultiplyLane
from nearfab.golden.arithmetic import ceil_div, largest_of
from nearfab.hdl.network import lane_term, totals_fields
from nearfab.hdl.pipeline import ZERO, Block, Pipeline, Term


@lane_term.register
def multiply_lane(
    lane: MultiplyLane, pipeline: Pipeline, name: str, feature: Value, weight: Value
) -> Value:
    rows = []
    for bit in range(len(weight)):
        row = pipeline.hold(f"{name}_row_{bit}", feature & weight[bit].replicate(lane.bits))
        rows.append(Term(Cat(Const(0, bit), row), largest_of(lane.bits) << bit))
    return pipeline.sum_rows(f"{name}_product", rows)


class Accumulator(Block):
    """Sums the terms of several units at once, a slice of features on each clock.

    With a `DifferenceLane`, this is the absolute-difference accumulator.

    `i`: `features` by feature lane; `weights` by unit lane and feature lane; `last`, on a unit's
    last slice; `tag`, which is passed on from that slice. Lanes past `shape.features` hold zeros.
    `o`: `totals` by unit lane, and `tag`, `latency_cycles` after the last slice.

    If `skewed`, the `lane.late` bits of each weight are given that late.
    """

    def __init__(self, shape: AccumulatorShape, *, tag: Any = 1, skewed: bool = False) -> None:
        self.shape, self.skewed = shape, skewed
        unit_weights = data.ArrayLayout(shape.lane.weight_bits, shape.feature_lanes)
        super().__init__(
            i={
                "features": data.ArrayLayout(shape.lane.bits, shape.feature_lanes),
                "weights": data.ArrayLayout(unit_weights, shape.unit_lanes),
                "last": 1,
                "tag": tag,
            },
            o=totals_fields(shape.total_bits, shape.unit_lanes, tag),
        )

    @property
    def latency_cycles(self) -> int:
        return self.shape.latency_cycles

    def _slice_sum(self, pipeline: Pipeline, unit: int) -> Value:
        lane, item = self.shape.lane, self.i.payload
        early, waits = lane.weight_bits - lane.late[0], 0 if self.skewed else lane.late[1]
        terms: list[Any] = []
        for index, (feature, weight) in enumerate(
            zip(item.features, item.weights[unit], strict=True)
        ):
            late = pipeline.delay(f"late_{unit}_{index}", weight[early:], waits)
            terms.append(
                lane_term(
                    lane, pipeline, f"lane_{unit}_{index}", feature, Cat(weight[:early], late)
                )
            )
        terms = [term if isinstance(term, Term) else Term(term, lane.max_term) for term in terms]
        summed = pipeline.sum(f"sum_{unit}", terms, self.shape.levels)
        if summed.carry is None:
            return summed.value
        return pipeline.add(summed, ZERO, summed.carry, self.shape.total_bits)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shape, pipeline = self.shape, Pipeline(m, self, platform)
        pipeline.multipliers = shape.multipliers
        sums = [self._slice_sum(pipeline, unit) for unit in range(shape.unit_lanes)]
        valid = pipeline.delay("valid", self.i.valid, self.latency_cycles - shape.parts, reset=True)
        last = pipeline.delay("last", self.i.payload.last, self.latency_cycles - shape.parts)

        bits = ceil_div(shape.total_bits, shape.parts)
        done: list[Value] = [Const(0, 0)] * shape.unit_lanes
        carries: list[Value] = [Const(0, 0)] * shape.unit_lanes
        for part in range(shape.parts):
            fresh = Signal(init=1, name=f"fresh_{part}")
            with m.If(pipeline.advance & valid):
                m.d.sync += fresh.eq(last)
            for unit, added in enumerate(sums):
                name, width = f"{unit}_{part}", min(bits, shape.total_bits - part * bits)
                total = Signal(width, name=f"total_{name}", reset_less=True)
                lower = Signal(len(done[unit]), name=f"lower_{name}", reset_less=True)
                carry = Signal(name=f"carry_{name}", reset_less=True)
                # Below both operands, the carry goes in with no second adder.
                summed = Cat(carries[unit], total) + Cat(carries[unit], added[:width])
                summed = summed[len(carries[unit]) :]
                # Choosing after the addition lets the choice share the adder's LUTs.
                summed = added if shape.slices == 1 else Mux(fresh, added[:width], summed)
                with m.If(pipeline.advance & valid):
                    m.d.sync += [Cat(total, carry).eq(summed), lower.eq(done[unit])]
                done[unit], carries[unit] = Cat(lower, total), carry
                sums[unit] = pipeline.hold(f"upper_{name}", added[width:])
            goes_on = valid if part < shape.parts - 1 else valid & last
            valid = pipeline.hold(f"part_valid_{part}", goes_on, reset=True)
            last = pipeline.hold(f"part_last_{part}", last)

        totals = Signal(data.ArrayLayout(shape.total_bits, shape.unit_lanes))
        m.d.comb += [
            totals.eq(Cat(done)),
            self.o.valid.eq(valid),
            self.o.payload.totals.eq(totals),
            self.o.payload.tag.eq(pipeline.delay("tag", self.i.payload.tag, self.latency_cycles)),
        ]
        return m

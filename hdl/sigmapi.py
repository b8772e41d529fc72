"""Sigma-pi units: the lane that makes w (x - r)^2, and the thresholds that finish a net input."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from nearfab.golden import SigmaPiLane, sigmapi
from nearfab.golden.arithmetic import bits_for
from nearfab.golden.sigmapi import (
    MANTISSA_BITS,
    NET_BITS,
    SHIFT_BITS,
    TERM_BITS,
    THRESHOLD_BITS,
)
from nearfab.hdl.network import lane_term, totals_fields
from nearfab.hdl.nosdic import absolute_difference
from nearfab.hdl.pipeline import TAG, Block, Pipeline, wrapping_step
from nearfab.hdl.store import Store
from nearfab.hdl.weights import in_order

_WIDEST_TABLE = 8


def logarithm(lane: SigmaPiLane, pipeline: Pipeline, name: str, magnitude: Value) -> Any:
    """`lane.logs[magnitude]`: a table, which for a wide magnitude starts at its leading one."""
    narrow = lane.bits <= MANTISSA_BITS + 1
    if narrow or (pipeline.primitives.tables and lane.bits <= _WIDEST_TABLE):
        logs = pipeline.in_logic(f"{name}_logs", magnitude, lane.logs)
        return pipeline.delay(f"{name}_log", logs, 1 if narrow else 2)
    padded, fraction_bits = Cat(Const(0, MANTISSA_BITS), magnitude), lane.fraction_bits + 1
    normal: Value = Const(0)
    for bit in range(lane.bits):
        whole = Const(int(lane.logs[1 << bit]) >> fraction_bits, lane.code_bits - fraction_bits)
        normal = Mux(magnitude[bit], Cat(padded[bit : bit + MANTISSA_BITS], whole), normal)
    normal = pipeline.hold(f"{name}_normal", normal)
    fraction = pipeline.in_logic(f"{name}_logs", normal[:MANTISSA_BITS], lane.mantissa_logs)
    return pipeline.hold(f"{name}_log", Cat(fraction, normal[MANTISSA_BITS:]))


@lane_term.register
def sigma_pi_lane(
    lane: SigmaPiLane, pipeline: Pipeline, name: str, feature: Value, weight: Value
) -> Value:
    magnitude = absolute_difference(pipeline, name, feature, weight[: lane.bits])
    code = weight[lane.bits :]
    summed = pipeline.hold(f"{name}_sum", logarithm(lane, pipeline, name, magnitude) + code)
    table_bits = bits_for(len(lane.powers) - 1)
    power = pipeline.in_logic(f"{name}_powers", summed[:table_bits], lane.powers)
    saturated = power | summed[table_bits:-1].any().replicate(TERM_BITS)
    term: Value = pipeline.hold(f"{name}_term", saturated & summed[-1].replicate(TERM_BITS))
    return term


def nets_fields(lanes: int) -> dict[str, Any]:
    return {"nets": data.ArrayLayout(NET_BITS, lanes), "last": 1, "tag": TAG}


class Thresholds(Block):
    """Shifts each total, adds its threshold and saturates. `store` is by group and lane.

    `i`: the `totals` of one group after another; `tag.final` sends it back to the first.
    `o`: `nets`, and `last` on every `depth`th group, which ends a class.
    """

    latency_cycles = sigmapi.Thresholds.LATENCY_CYCLES

    def __init__(self, store: Store, *, depth: int, total_bits: int) -> None:
        self.store, self.depth = store, depth
        self.words, lanes, _ = store.contents.words.shape
        super().__init__(i=totals_fields(total_bits, lanes), o=nets_fields(lanes))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = Pipeline(m, self)
        _, following = in_order(pipeline, self.i.valid, self.i.payload.tag.final, self.words)
        word = self.store.read(pipeline, following)
        for lane, net in enumerate(self.o.payload.nets):
            field = word.word_select(lane, SHIFT_BITS + THRESHOLD_BITS)
            total = pipeline.hold(f"total_{lane}", self.i.payload.totals[lane])
            shifted = pipeline.hold(f"shifted_{lane}", total >> field[:SHIFT_BITS])
            threshold = pipeline.hold(f"threshold_{lane}", field[SHIFT_BITS:].as_signed())
            summed = pipeline.hold(f"summed_{lane}", shifted + threshold)
            saturated = summed[:NET_BITS] | summed[NET_BITS:].any().replicate(NET_BITS)
            m.d.comb += net.eq(pipeline.hold(f"net_{lane}", Mux(summed[-1], 0, saturated)))
        unit = Signal(range(self.depth))
        last = Signal(init=self.depth == 1)
        with m.If(pipeline.advance & self.i.valid):
            m.d.sync += wrapping_step(unit, last, self.depth)
        m.d.comb += self.o.payload.last.eq(pipeline.delay("last", last, self.latency_cycles))
        pipeline.pass_on(self.latency_cycles, "tag")
        return m

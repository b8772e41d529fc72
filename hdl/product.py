"""The sigmoid, the product units, and the scores of an output layer that is the identity."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data

from nearfab.golden import product as golden
from nearfab.golden.arithmetic import bits_for
from nearfab.golden.product import HALF, MAX_SCORE, SIGMOID_BITS, STRENGTH_BITS
from nearfab.golden.sigmapi import NET_BITS, NET_ZERO
from nearfab.hdl.minimum import RunningMinimum
from nearfab.hdl.network import totals_fields
from nearfab.hdl.pipeline import Block, Pipeline, logic_table
from nearfab.hdl.sigmapi import nets_fields


def factors_fields(product: str, lanes: int) -> dict[str, Any]:
    factors = {} if product == "min" else {"factors": data.ArrayLayout(STRENGTH_BITS, lanes)}
    return nets_fields(lanes) | factors


def batch_tag(lanes: int, depth: int) -> Any:
    """The engine's tag, and which of its `depth` units is the `nearest` in each lane's class."""
    nearest = data.ArrayLayout(bits_for(depth - 1), lanes)
    return data.StructLayout({"final": 1, "error": 1, "nearest": nearest})


def strengths_fields(lanes: int, depth: int) -> dict[str, Any]:
    return {
        "strengths": data.ArrayLayout(STRENGTH_BITS, lanes),
        "nets": data.ArrayLayout(NET_BITS, lanes),
        "tag": batch_tag(lanes, depth),
    }


class Sigmoid(Block):
    """`i`: `nets`. `o`: the same with their `factors`, in the form that `product` multiplies."""

    latency_cycles = golden.Sigmoid.LATENCY_CYCLES

    def __init__(self, product: str, *, lanes: int) -> None:
        self.product = product
        super().__init__(i=nets_fields(lanes), o=factors_fields(product, lanes))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, table = Pipeline(m, self), golden.sigmoid_table(self.product)
        # Zero lies on a boundary of half the table, so the bits above that half say all.
        half, zero = SIGMOID_BITS - 1, NET_ZERO >> SIGMOID_BITS - 1
        halves = range(1 << NET_BITS - half)
        for lane, net in enumerate(self.i.payload.nets):
            inside = logic_table(net[half:], [zero - 1 <= each <= zero for each in halves])
            positive = logic_table(net[half:], [each >= zero for each in halves])
            place = Cat(Mux(inside, net[:half], positive.replicate(half)), positive)
            factor = pipeline.look_up(f"table_{lane}", pipeline.hold(f"place_{lane}", place), table)
            m.d.comb += self.o.payload.factors[lane].eq(factor)
        pipeline.pass_on(self.latency_cycles, "nets", "last", "tag")
        return m


def add_logs(strength: Value, factor: Value) -> Value:
    total = strength + factor
    return total[:-1] | total[-1].replicate(STRENGTH_BITS)


def multiply(strength: Value, factor: Value) -> Value:
    return strength + (~strength * factor + HALF >> STRENGTH_BITS)


class ProductUnits(Block):
    """Joins `depth` units into their class in each lane, one unit a clock.

    `i`: `nets`, their `factors` unless `product` is "min", and `last` on a class's last unit.
    `o`: each class's strength, its smallest net input, and in the tag the unit that had it.
    """

    latency_cycles = golden.ProductUnits.LATENCY_CYCLES

    def __init__(self, product: str, *, lanes: int, depth: int) -> None:
        self.product, self.depth = product, depth
        super().__init__(i=factors_fields(product, lanes), o=strengths_fields(lanes, depth))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, item, result = Pipeline(m, self), self.i.payload, self.o.payload
        for lane, net in enumerate(item.nets):
            minimum = RunningMinimum(total_bits=NET_BITS, stride=1, count=self.depth)
            m.submodules[f"minimum_{lane}"] = minimum
            m.d.comb += [
                minimum.i.valid.eq(self.i.valid),
                minimum.i.payload.total.eq(net),
                minimum.i.payload.tag.final.eq(item.last),
                minimum.o.ready.eq(self.o.ready),
                result.nets[lane].eq(minimum.o.payload.total),
                result.tag.nearest[lane].eq(minimum.o.payload.index),
            ]
        by_min = ~result.nets.as_value()
        m.d.comb += [
            result.strengths.eq(by_min if self.product == "min" else self._products(pipeline)),
            Cat(result.tag.final, result.tag.error).eq(pipeline.delay("tag", item.tag, 2)),
            self.o.valid.eq(minimum.o.valid),
        ]
        return m

    def _products(self, pipeline: Pipeline) -> Any:
        m, item = pipeline.m, self.i.payload
        join = add_logs if self.product == "log" else multiply
        factors = pipeline.hold("factors", item.factors)
        held = pipeline.hold("held", self.i.valid, reset=True)
        last = pipeline.hold("last", item.last)
        strengths = Signal(item.factors.shape(), reset_less=True)
        fresh = Signal(init=1)
        with m.If(pipeline.advance & held):
            m.d.sync += fresh.eq(last)
            for strength, factor in zip(strengths, factors, strict=True):
                m.d.sync += strength.eq(join(Mux(fresh, 0, strength), factor))
        return strengths


class Scores(Block):
    """The identity output layer: a score for each class, on every clock.

    `i`: a batch from the `ProductUnits`. `o`: the `totals` that the finder compares.
    """

    latency_cycles = golden.Scores.LATENCY_CYCLES

    def __init__(self, *, lanes: int, depth: int) -> None:
        super().__init__(
            i=strengths_fields(lanes, depth),
            o=totals_fields(bits_for(MAX_SCORE), lanes, batch_tag(lanes, depth)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, item = Pipeline(m, self), self.i.payload
        for lane, strength in enumerate(item.strengths):
            saturated = strength.all() | ~strength.any()
            decider = pipeline.hold(f"decider_{lane}", Mux(saturated, item.nets[lane], NET_ZERO))
            score = pipeline.hold(f"weakness_{lane}", ~strength) + decider
            m.d.comb += self.o.payload.totals[lane].eq(pipeline.hold(f"score_{lane}", score))
        pipeline.pass_on(self.latency_cycles, "tag")
        return m

"""Memories that are read in order, one word a clock."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data

from nearfab.golden import Lane
from nearfab.golden.arithmetic import bits_for
from nearfab.hdl.pipeline import TAG, Block, Pipeline, slice_fields
from nearfab.hdl.store import Store


def in_order(pipeline: Pipeline, valid: Value, ends: Value, words: int) -> tuple[Signal, Signal]:
    """Counts a stream's items, from 0 again after one that `ends`: now, and on the next clock."""
    address = Signal(bits_for(words - 1))
    following = Signal.like(address)
    pipeline.m.d.comb += following.eq(
        Mux(pipeline.advance & valid, Mux(ends, 0, address + 1), address)
    )
    pipeline.m.d.sync += address.eq(following)
    return address, following


class WeightStore(Block):
    """Joins each slice to the next word of `store`, which is by unit lane and feature lane.

    `i`: slices from a `SampleBuffer`; `tag.final` sends it back to the first word.
    `o`: the same with their `weights`, `latency_cycles` later. Their top bits come from the `late`
    store, if there is one, after `lane.late` more clocks on which `o` is ready.

    If it `holds`, a sample is one slice, whose features need last only `latency_cycles` items.
    """

    def __init__(
        self,
        *,
        lane: Lane,
        store: Store,
        late: Store | None = None,
        holds: bool = False,
        tag: Any = TAG,
    ) -> None:
        self.lane, self.store, self.late, self.holds = lane, store, late, holds
        self.words, unit_lanes, feature_lanes = store.contents.words.shape
        self.latency_cycles = store.read_cycles
        features, last = slice_fields(lane.bits, feature_lanes).values()
        weights = data.ArrayLayout(data.ArrayLayout(lane.weight_bits, feature_lanes), unit_lanes)
        super().__init__(
            i={"features": features, "last": last, "tag": tag},
            o={"features": features, "weights": weights, "last": last, "tag": tag},
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, item = Pipeline(m, self, platform), self.i.payload
        address, following = in_order(pipeline, self.i.valid, item.tag.final, self.words)
        word = self.store.read(pipeline, following, weights=True, inverted=True)
        if self.late:
            word = self._with_late_bits(pipeline, self.late, address, word)
        if self.holds:
            features = Signal(len(item.features.as_value()), reset_less=True)
            due = Signal(init=self.latency_cycles == 1)
            with m.If(pipeline.advance & self.i.valid):
                first = self.latency_cycles == 1
                m.d.sync += due.eq(item.tag.final if first else address == self.latency_cycles - 2)
            with m.If(pipeline.advance & due):
                m.d.sync += features.eq(item.features)
        else:
            features = pipeline.delay("features", item.features.as_value(), self.latency_cycles)
        m.d.comb += [self.o.payload.weights.eq(word), self.o.payload.features.eq(features)]
        pipeline.pass_on(self.latency_cycles, "last", "tag")
        return m

    def _with_late_bits(
        self, pipeline: Pipeline, store: Store, address: Signal, word: Value
    ) -> Value:
        m = pipeline.m
        m.submodules.late = beyond = Module()
        lanes = Pipeline(beyond, None)  # which moves with the lanes' own stages
        lanes.primitives = pipeline.primitives
        m.d.comb += lanes.advance.eq(self.o.ready)
        for stage in range(self.lane.late[1]):
            advance = (pipeline if stage < self.latency_cycles else lanes).advance
            earlier, address = address, Signal.like(address, name=f"late_address_{stage}")
            following = Mux(advance, earlier, address)
            m.d.sync += address.eq(following)
        late = store.read(lanes, following, weights=True)
        early_bits, late_bits = self.store.contents.bits, store.contents.bits
        return Cat(
            Cat(word.word_select(at, early_bits), late.word_select(at, late_bits))
            for at in range(len(word) // early_bits)
        )

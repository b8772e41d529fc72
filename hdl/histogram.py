"""Counting triangles by bin, in one memory a lane, and playing the counts out."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import memory

from nearfab.golden import histogram
from nearfab.golden.arithmetic import bits_for, largest_of
from nearfab.hdl.pipeline import TAG, Block, Pipeline, Term, slice_fields, wrapping_step
from nearfab.hdl.triangles import bins_fields


class Histogram(Block):
    """Counts one triangle a lane on every clock, however often a bin repeats.

    `i`: the `bins` of the `active` lanes, until `tag.final`.
    `o`: `features`, the count of each bin over all lanes, in `groups` passes that end with `last`.
    The last pass clears the memories. After a reset in mid-image, a silent pass does.
    A count leaves on every clock, `latency_cycles` after it is read.
    """

    def __init__(
        self, *, bins: int, lanes: int, groups: int, count_bits: int, total_bits: int
    ) -> None:
        self.bins, self.groups, self.count_bits = bins, groups, count_bits
        self.latency_cycles = histogram.Histogram.latency_cycles(lanes)
        super().__init__(i=bins_fields(bins, lanes), o=slice_fields(total_bits, 1) | {"tag": TAG})

    def _lane(
        self, pipeline: Pipeline, lane: int, place: Value, adds: Value, clears: Value
    ) -> Term:
        m = pipeline.m
        counts: memory.Memory = memory.Memory(shape=self.count_bits, depth=self.bins, init=[])
        m.submodules[f"counts_{lane}"] = counts
        write = counts.write_port()
        read = counts.read_port(transparent_for=[write])
        places, adding = [place], [adds]
        for stage in range(histogram.Histogram.STAGES):
            places.append(pipeline.hold(f"place_{lane}_{stage}", places[-1]))
            adding.append(pipeline.hold(f"adds_{lane}_{stage}", adding[-1], reset=True))
        # A read misses the two writes still on their way, so it adds those for the same bin itself.
        missed = Cat((places[1] == places[ahead]) & adding[ahead] for ahead in (2, 3))
        missed = pipeline.hold(f"missed_{lane}", missed)
        increment = pipeline.hold(f"increment_{lane}", adding[2] + missed[0] + missed[1])
        old = pipeline.hold(f"old_{lane}", read.data)
        new = pipeline.hold(f"count_{lane}", old + increment, self.count_bits)
        m.d.comb += [
            read.addr.eq(places[1]),
            read.en.eq(pipeline.advance),
            write.addr.eq(places[-1]),
            write.data.eq(Mux(clears, 0, new)),
            write.en.eq(pipeline.advance & (adding[-1] | clears)),
        ]
        return Term(new, largest_of(self.count_bits))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, item = Pipeline(m, self, stalls_input=False), self.i.payload
        stages, cycles = histogram.Histogram.STAGES, self.latency_cycles
        dirty = Signal(reset_less=True)
        known = Signal()  # low after a reset: if it is `dirty` too, a silent pass starts
        counting = Signal()
        sweeping = Signal()
        silent = Signal()
        error = Signal(reset_less=True)
        address = Signal(bits_for(self.bins - 1))
        group = Signal(bits_for(self.groups - 1))
        last = Signal()
        last_group = Signal(init=self.groups == 1)

        accepted = self.i.valid & self.i.ready
        m.d.comb += self.i.ready.eq(pipeline.advance & (counting | ~dirty))
        with m.If(accepted):
            m.d.sync += [Cat(dirty, known).eq(0b11), error.eq(item.tag.error), silent.eq(0)]
            m.d.sync += [counting.eq(~item.tag.final), sweeping.eq(item.tag.final)]
        with m.If(dirty & ~known):
            m.d.sync += [
                Cat(known, sweeping, silent, last_group).eq(0b1111),
                group.eq(self.groups - 1),
            ]
        final = sweeping & last & last_group
        with m.If(pipeline.advance & sweeping):
            m.d.sync += [*wrapping_step(address, last, self.bins), sweeping.eq(~final)]
            with m.If(last):
                m.d.sync += wrapping_step(group, last_group, self.groups)
        with m.If(pipeline.advance & pipeline.delay("ends", final, stages, reset=True)):
            m.d.sync += dirty.eq(0)

        clears = pipeline.delay("clears", sweeping & last_group, stages, reset=True)
        counts = [
            self._lane(pipeline, lane, Mux(sweeping, address, place), accepted & active, clears)
            for lane, (place, active) in enumerate(zip(item.bins, item.active, strict=True))
        ]
        m.d.comb += [
            self.o.payload.features.eq(pipeline.sum("sum", counts).value),
            self.o.payload.last.eq(pipeline.delay("last", last, cycles)),
            self.o.payload.tag.eq(pipeline.delay("tag", Cat(final, error), cycles)),
            self.o.valid.eq(pipeline.delay("valid", sweeping & ~silent, cycles, reset=True)),
        ]
        return m

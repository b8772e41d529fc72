"""The sample buffer: takes a sample once and plays it once for each group of units."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import memory

from nearfab.golden.arithmetic import bits_for
from nearfab.hdl.pipeline import (
    TAG,
    UNGUARDED,
    Block,
    Pipeline,
    occupancy,
    slice_fields,
    wrapping_step,
)
from nearfab.hdl.setup import Recall


class SampleBuffer(Block):
    """Two slots of `slices` beats, so that one sample loads while the other plays.

    `i`: `features`, and `last` on a sample's last beat.
    `o`: the sample `groups` times, from 2 clocks after its last beat; `last` ends each pass,
    `tag.final` ends the last pass, and `tag.error` says that it did not have `slices` beats.

    A sample of one beat can be `kept` for only so many groups, and then one register is enough.
    If the input `lingers` for a clock after it is taken, that register is written then.
    While a `recall` is active, `o` shows that slice of the last sample.
    """

    def __init__(
        self,
        *,
        bits: int,
        feature_lanes: int,
        slices: int,
        groups: int,
        kept: int = 0,
        lingers: bool = False,
        recall: Recall | None = None,
    ) -> None:
        self.slices, self.groups, self.kept, self.recall = slices, groups, kept, recall
        self.lingers = lingers
        fields = slice_fields(bits, feature_lanes)
        super().__init__(i=fields, o={**fields, "tag": TAG})

    def _slots(self, m: Module, write: Value, into: Value, read: Value, out_of: Value) -> Any:
        """The features to show. `into` and `out_of` are each a slot with a slice above it."""
        features = self.i.payload.features
        if self.kept:
            slot = Signal(features.shape(), reset_less=True)
            with m.If(Pipeline(m, None).hold("writes", write) if self.lingers else write):
                m.d.sync += slot.eq(features)
            return slot
        slots: memory.Memory = memory.Memory(
            shape=features.shape(), depth=2 * self.slices, init=[], attrs=UNGUARDED
        )
        m.submodules.slots = slots
        writer, reader = slots.write_port(), slots.read_port()
        if self.recall:
            out_of = Mux(self.recall.active, Cat(~out_of[0], self.recall.slice_index), out_of)
        m.d.comb += [
            Cat(writer.en, writer.data, writer.addr).eq(Cat(write, features, into)),
            Cat(reader.en, reader.addr).eq(Cat(read, out_of)),
        ]
        return reader.data

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        slices, groups, kept = self.slices, self.groups, self.kept
        # Every condition below is a register, worked out a clock ahead: these are the tight paths.
        misframed = Signal(2, reset_less=True)
        played = Signal()
        write_slot = Signal()
        beat = Signal(bits_for(slices))  # stops at `slices`, past which beats are dropped
        end_due = Signal(init=slices == 1)
        overrun = Signal()
        accepted = self.i.valid & self.i.ready
        whole = accepted & self.i.payload.last
        loaded = occupancy(m, "loaded", 1 if kept else 2, up=whole, down=played)
        m.d.comb += self.i.ready.eq(~loaded[-1])
        with m.If(whole):
            m.d.sync += [
                misframed.bit_select(write_slot, 1).eq(~end_due),
                write_slot.eq(0 if kept else ~write_slot),
                Cat(beat, overrun).eq(0),
                end_due.eq(slices == 1),
            ]
        with m.Elif(accepted):
            m.d.sync += [
                beat.eq(beat + ~overrun),
                end_due.eq(beat == slices - 2 if slices > 1 else 0),
                overrun.eq(overrun | end_due),
            ]

        read_slot = Signal()
        slice_index = Signal(bits_for(slices - 1))
        group = Signal(bits_for(groups - 1))
        last = Signal(init=slices == 1)
        last_group = Signal(init=groups == 1)
        advance = self.o.ready | ~self.o.valid
        midway = Signal()  # in a sample that may have left its slot
        frees = Signal()
        playing = loaded[0] | midway
        places = Cat(write_slot, beat), Cat(read_slot, slice_index)
        shown = self._slots(m, accepted & ~overrun, places[0], advance, places[1])
        m.d.comb += self.o.payload.features.eq(shown)
        with m.If(advance):
            m.d.sync += [
                self.o.valid.eq(playing),
                self.o.payload.last.eq(last),
                self.o.payload.tag.final.eq(last & last_group),
            ]
            with m.If(~midway):
                m.d.sync += self.o.payload.tag.error.eq(misframed.bit_select(read_slot, 1))
        with m.If(advance & playing):
            m.d.sync += wrapping_step(slice_index, last, slices)
            with m.If(last):
                m.d.sync += wrapping_step(group, last_group, groups)
            if kept:
                m.d.sync += [midway.eq(~last_group), frees.eq(group == kept - 1)]
                m.d.comb += played.eq(frees)
            else:
                with m.If(last & last_group):
                    m.d.comb += played.eq(1)
                    m.d.sync += read_slot.eq(~read_slot)
        return m

"""NNIN's trained output layer: a buffer, and the engine's weight memory and accumulator."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, memory

from nearfab.golden import output
from nearfab.golden.arithmetic import bits_for
from nearfab.golden.output import DROPPED_BITS, MAX_SCORE, OutputShape
from nearfab.golden.product import FULL, STRENGTH_BITS, activations
from nearfab.hdl.accumulator import Accumulator
from nearfab.hdl.network import totals_fields
from nearfab.hdl.pipeline import UNGUARDED, Block, Chain, Pipeline, occupancy, slice_fields
from nearfab.hdl.product import batch_tag, strengths_fields
from nearfab.hdl.store import Store
from nearfab.hdl.weights import WeightStore


class ProductBuffer(Block):
    """Holds the strengths of two samples, and plays one's inputs once for each of its batches.

    `i`: batches from the `ProductUnits`.
    `o`: `features`, which is 1 - Pin of each class in turn and `last` a 1, with the batch's `tag`.
    """

    def __init__(self, shape: OutputShape, *, depth: int) -> None:
        self.shape = shape
        super().__init__(
            i=strengths_fields(shape.lanes, depth),
            o=slice_fields(STRENGTH_BITS, 1) | {"tag": batch_tag(shape.lanes, depth)},
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shape, item = self.shape, self.i.payload
        pipeline = Pipeline(m, self, stalls_input=False)
        slots: memory.Memory = memory.Memory(
            shape=data.StructLayout({"strengths": item.strengths.shape(), "tag": item.tag.shape()}),
            depth=2 * shape.batches,
            init=[],
            attrs=UNGUARDED,
        )
        m.submodules.slots = slots
        write: Any = slots.write_port()
        read: Any = slots.read_port()
        write_slot = Signal()
        filled = Signal(bits_for(shape.batches - 1))
        played = Signal()
        accepted = self.i.valid & self.i.ready
        loaded = occupancy(m, "loaded", 2, up=accepted & item.tag.final, down=played)
        m.d.comb += [
            self.i.ready.eq(~loaded[1]),
            write.addr.eq(Cat(write_slot, filled)),
            write.data.strengths.eq(item.strengths),
            write.data.tag.eq(item.tag),
            write.en.eq(accepted),
        ]
        with m.If(accepted):
            m.d.sync += [
                filled.eq(Mux(item.tag.final, 0, filled + 1)),
                write_slot.eq(write_slot ^ item.tag.final),
            ]

        read_slot = Signal()
        batch = Signal.like(filled)
        word = Signal.like(filled)
        lane = Signal(bits_for(shape.lanes - 1))
        column = Signal(bits_for(shape.classes))
        last = Signal()
        final = last & (batch == shape.batches - 1)
        with m.If(pipeline.advance & loaded[0]):
            m.d.comb += played.eq(final)
            m.d.sync += last.eq(column == shape.classes - 1)
            with m.If(last):
                m.d.sync += [
                    Cat(column, word, lane).eq(0),
                    batch.eq(Mux(final, 0, batch + 1)),
                    read_slot.eq(read_slot ^ final),
                ]
            with m.Else():
                wraps = lane == shape.lanes - 1
                m.d.sync += column.eq(column + 1)
                m.d.sync += [lane.eq(Mux(wraps, 0, lane + 1)), word.eq(word + wraps)]
        # The constant input needs no strength, so its read fetches the batch's own tag.
        m.d.comb += [
            read.addr.eq(Cat(read_slot, Mux(last, batch, word))),
            read.en.eq(pipeline.advance),
        ]

        constant = pipeline.hold("constant", last)
        chosen = read.data.strengths[pipeline.hold("chosen", lane)]
        strength = pipeline.hold("strength", Mux(constant, FULL, chosen))
        result, stages = self.o.payload, output.ProductBuffer.STAGES
        m.d.comb += [
            result.features.eq(pipeline.look_up("table", strength, activations(shape.product))),
            result.last.eq(pipeline.delay("last", constant, stages - 1)),
            result.tag.eq(pipeline.delay("tag", read.data.tag, stages - 1)),
            result.tag.final.eq(pipeline.delay("final", final, stages)),
            self.o.valid.eq(pipeline.delay("valid", loaded[0], stages, reset=True)),
        ]
        return m


class Narrow(Block):
    """Drops the low bits of each total and saturates it, so that any finder can take it.

    `i` and `o`: `totals` and `tag`, on every clock.
    """

    def __init__(self, *, total_bits: int, lanes: int, tag: Any) -> None:
        super().__init__(
            i=totals_fields(total_bits, lanes, tag),
            o=totals_fields(bits_for(MAX_SCORE), lanes, tag),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = Pipeline(m, self)
        for lane, score in enumerate(self.o.payload.totals):
            kept = Cat(self.i.payload.totals[lane][DROPPED_BITS:], Const(0, len(score)))
            narrowed = Mux(kept[len(score) :].any() | kept[1 : len(score)].all(), MAX_SCORE, kept)
            m.d.comb += score.eq(pipeline.hold(f"score_{lane}", narrowed, len(score)))
        pipeline.pass_on(1, "tag")
        return m


class OutputLayer(Chain):
    """`i`: batches from the `ProductUnits`. `o`: the `totals` that the finder compares.

    A batch leaves every `classes` + 1 clocks, once the whole sample is in.
    """

    def __init__(self, shape: OutputShape, store: Store, *, depth: int) -> None:
        tag, sums = batch_tag(shape.lanes, depth), shape.accumulator
        super().__init__(
            {
                "buffer": ProductBuffer(shape, depth=depth),
                "weights": WeightStore(lane=sums.lane, store=store, tag=tag),
                "accumulator": Accumulator(sums, tag=tag),
                "narrow": Narrow(total_bits=sums.total_bits, lanes=shape.lanes, tag=tag),
            }
        )

"""NOSDIC's growth on the chip: a sample that was answered wrongly becomes an exemplar."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value

from nearfab.golden import Shape
from nearfab.golden.arithmetic import bits_for
from nearfab.golden.port import UNSAVED, Outcome
from nearfab.hdl.pipeline import Pipeline, bytes_of, pick_cycles, wrapping_step
from nearfab.hdl.setup import Setup


class Learner:
    """Part of the port's module, whose hold on the stores it takes over while it works.

    The new exemplar counts only from the last clock, so a reset on the way loses nothing else.
    """

    def __init__(self, m: Module, shape: Shape, setup: Setup) -> None:
        self.m, self.free, self.shape, self.setup = m, Pipeline(m, None), shape, setup
        self.group, self.lane = setup.registers["full_groups"], setup.registers["filled_lanes"]
        self.answer = Signal(shape.format.label_bits, reset_less=True)
        self.unknown = Signal(reset_less=True)
        self.teachable = Signal()

    def watch(self, result: Any, delivered: Value, *, forget: Value) -> None:
        m = self.m
        with m.If(delivered):
            m.d.sync += [
                self.answer.eq(result.label),
                self.unknown.eq(result.unknown),
                self.teachable.eq(~result.error),
            ]
        with m.If(forget):
            m.d.sync += self.teachable.eq(0)

    def teach(self, writing: Value, due: Value, high: Value, byte: Value, ack: Signal) -> Value:
        """While `writing` a class's low or `high` byte. The high one's `ack` is held back."""
        m, free, sizes, labels = self.m, self.free, self.shape.format, self.setup.stores["labels"]
        teaching = free.hold("teaching", writing, reset=True)
        high, finishing = free.hold("high", high), free.hold("finishing", teaching & high)
        groups, lanes = divmod(sizes.units, self.shape.unit_lanes)
        full = free.hold("full", (self.group == groups) & (self.lane == lanes))
        low = Signal(8, reset_less=True)
        lesson = Cat(low, byte)
        proper = free.hold("proper", self.teachable & (lesson < sizes.classes))
        wrong = free.hold("wrong", (lesson[: sizes.label_bits] != self.answer) | self.unknown)

        # The class goes to the next free place at once, where it is harmless until that is filled.
        wide = labels.contents.lane_bytes > 1
        with m.If(free.hold("placing", teaching) | teaching):
            m.d.comb += labels.offset.eq(Cat(high if wide else Cat(), self.lane, self.group))
        with m.If(teaching & ~full & (wide | ~high)):
            m.d.sync += labels.selected.eq(1)

        outcome = Signal(2)
        done = Signal(name="taught")
        copying = self._copy(done)
        with m.If(teaching & due & ~high):
            m.d.sync += low.eq(byte)
        with m.If(finishing):
            m.d.sync += ack.eq(done)
        with m.If(free.hold("deciding", finishing & due, reset=True)):
            verdict = Mux(wrong, Mux(full, Outcome.FULL, Outcome.LEARNT), Outcome.KNOWN)
            learns = proper & wrong & ~full
            m.d.sync += [
                outcome.eq(Mux(proper, verdict, Outcome.REFUSED)),
                self.teachable.eq(0),
                copying.eq(learns),
                done.eq(~learns),
            ]
        return outcome

    def _copy(self, done: Signal) -> Signal:
        """While the signal returned is set, the last sample goes to the next free place."""
        m, free, recall, store = self.m, self.free, self.setup.recall, self.setup.stores["weights"]
        assert recall
        contents = store.contents
        slices = len(contents.words) // self.shape.format.groups(self.shape.unit_lanes)
        pieces = bytes_of(recall.features[: contents.lane_bits])
        piece = Signal(bits_for(len(pieces) - 1))
        last_piece = Signal(init=len(pieces) == 1)
        last_slice = Signal(init=slices == 1)
        step = Signal(name="copy_step")

        # Long enough for the byte to be picked, and for its address to reach the store.
        settle = pick_cycles(len(pieces)) + 4
        timer = Signal(range(settle + 1))
        m.d.sync += [
            timer.eq(Mux(recall.active & ~step, timer + 1, 0)),
            step.eq(timer == settle - 1),
        ]
        with m.If(step):
            m.d.sync += wrapping_step(piece, last_piece, len(pieces))
            with m.If(last_piece):
                m.d.sync += wrapping_step(
                    recall.slice_index[: bits_for(slices - 1)], last_slice, slices
                )

        place = free.times("lane_start", self.lane, len(pieces)) + piece
        word = free.times("group_start", self.group, slices) + recall.slice_index
        target = free.hold(
            "target", Cat((place | 1 << contents.place_bits)[: contents.place_bits], word)
        )
        picked = free.hold("picked", free.pick("piece", pieces, piece))
        lingering = free.hold("lingering", recall.active, reset=True)
        with m.If(recall.active):
            m.d.sync += store.selected.eq(1)
        with m.If(lingering):
            m.d.comb += [
                store.offset.eq(target),
                store.write.eq(step),
                store.written_byte.eq(picked),
            ]

        ends = step & last_piece & last_slice
        m.d.sync += done.eq(ends)
        with m.If(ends):
            m.d.sync += recall.active.eq(0)
        state = self.setup.registers["state"]
        wraps = free.hold("lane_wraps", self.lane == self.shape.unit_lanes - 1)
        with m.If(done & lingering):
            m.d.sync += [
                self.lane.eq(Mux(wraps, 0, self.lane + 1)),
                self.group.eq(self.group + wraps),
            ]
            m.d.sync += state.eq(state | UNSAVED)
        return recall.active

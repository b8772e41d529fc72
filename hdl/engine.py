"""The engine: sample buffer, weight memory, lanes and accumulators, reducer, result queue."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import fifo, wiring

from nearfab.golden import EngineShape, Network
from nearfab.hdl.accumulator import Accumulator
from nearfab.hdl.buffer import SampleBuffer
from nearfab.hdl.core import engine
from nearfab.hdl.network import Reducer
from nearfab.hdl.pipeline import TAG, Classifier, Pipeline, chain, occupancy, slice_fields
from nearfab.hdl.range_check import RangeCheck
from nearfab.hdl.setup import Setup
from nearfab.hdl.weights import WeightStore


def _in_turn(m: Module, name: str, count: int, step: Value) -> Value:
    """One of so many bits is set, and at each `step` the next."""
    if count == 1:
        return Const(1)
    turn = Signal(count, name=name, init=1)
    with m.If(step):
        m.d.sync += turn.eq(turn.rotate_left(1))
    return turn


def _of_turn(turn: Value, choices: Sequence[Value]) -> Value:
    return reduce(or_, (each & turn[at].replicate(len(each)) for at, each in enumerate(choices)))


@engine.register(EngineShape)
class Engine(Classifier):
    """Classifies a sample every `shape.cycles_per_sample` clocks.

    `i`: `features`, a slice of a sample on each beat, and `last` on its last beat.
    `o`: the fields of `golden.Results`, and `error` where the sample had the wrong number of
    beats or no model is loaded, which makes the others meaningless.

    A sample is admitted only when its result has a place in the queue, so a waiting output never
    stalls the lanes and they need no enables. Samples go to the sample lanes in turn. A pass over
    the weights starts as soon as one is there, with all that are.
    """

    def __init__(self, shape: EngineShape, network: Network, setup: Setup) -> None:
        self.shape, self.setup = shape, setup
        sizes = shape.format
        super().__init__(i=slice_fields(sizes.bits, shape.feature_lanes), o=sizes.result_bits)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shape = self.shape
        buffers, pipelines = zip(
            *(self._lane(m, at) for at in range(shape.sample_lanes)), strict=True
        )
        admitted = self.i.valid & self.i.ready & self.i.payload.last
        delivered = self.o.valid & self.o.ready
        places = shape.queue_depth * shape.sample_lanes
        pending = occupancy(m, "pending", places, up=admitted, down=delivered)
        m.d.comb += self.idle.eq(~pending[0])
        self._load(m, buffers, ~pending[-1])
        beats, results = zip(*pipelines, strict=True)
        present = self._play(m, [each.o for each in buffers], beats, results[0].valid)
        self._deliver(m, results, present, _in_turn(m, "leaving", len(buffers), delivered))
        if shape.format.range_check:
            self._check_range(m, places, delivered)
        return m

    def _check_range(self, m: Module, depth: int, delivered: Value) -> None:
        m.submodules.range_check = check = RangeCheck(
            bits=self.shape.format.bits,
            feature_lanes=self.shape.feature_lanes,
            last_features=self.shape.last_features,
            depth=depth,
        )
        m.d.comb += [
            check.reserved_level.eq(self.setup.registers["reserved_level"]),
            check.beat.eq(self.i.payload),
            check.accepted.eq(self.i.valid & self.i.ready),
            check.delivered.eq(delivered),
        ]
        with m.If(check.out_of_range):
            m.d.comb += self.o.payload.unknown.eq(1)

    def _lane(self, m: Module, at: int) -> tuple[SampleBuffer, tuple[Any, Any]]:
        """Its buffer, and the two ends of the rest."""
        shape, setup = self.shape, self.setup.follower() if at else self.setup
        suffix = f"_{at}" if at else ""
        m.submodules[f"buffer{suffix}"] = buffer = SampleBuffer(
            bits=shape.format.bits,
            feature_lanes=shape.feature_lanes,
            slices=shape.slices,
            groups=shape.groups,
            kept=shape.kept,
            lingers=shape.sample_lanes > 1,
            recall=setup.recall,
        )
        blocks = {
            "weights": WeightStore(
                lane=shape.format.lane,
                store=setup.stores["weights"],
                late=setup.stores.get("late_weights"),
                holds=bool(shape.kept),
            ),
            "accumulator": Accumulator(shape.accumulator, tag=TAG, skewed=True),
            "reducer": Reducer(shape.format, shape.unit_lanes, setup),
        }
        return buffer, chain(m, {name + suffix: block for name, block in blocks.items()})

    def _load(self, m: Module, buffers: Sequence[SampleBuffer], room: Value) -> None:
        shape = self.shape
        beat: Any = Signal(self.i.payload.shape())
        m.d.comb += beat.eq(self.i.payload)
        # Whatever a sender leaves in the lanes past the last feature counts as zero.
        with m.If(self.i.payload.last):
            m.d.comb += [padding.eq(0) for padding in list(beat.features)[shape.last_features :]]
        if buffers[1:]:
            latest = self._deal(m, beat, buffers, room)
        else:
            (buffer,), latest = buffers, buffers[0].o.payload.features
            m.d.comb += [buffer.i.payload.eq(beat), buffer.i.valid.eq(self.i.valid & room)]
            m.d.comb += self.i.ready.eq(buffer.i.ready & room)
        if self.setup.recall:
            m.d.comb += self.setup.recall.features.eq(latest)

    def _deal(self, m: Module, beat: Any, buffers: Sequence[SampleBuffer], room: Value) -> Any:
        """Through a register, as the buffers lie far apart. Returns what to recall."""
        staged: Any = Signal(beat.shape(), reset_less=True)
        offers, waiting = Signal(len(buffers)), Signal()
        accepted = self.i.valid & self.i.ready
        turn = _in_turn(m, "filling", len(buffers), accepted & beat.last)
        left = offers & ~Cat(buffer.i.ready for buffer in buffers)
        m.d.comb += self.i.ready.eq(room & ~waiting)
        m.d.sync += [offers.eq(Mux(accepted, turn, left)), waiting.eq(accepted | left.any())]
        # Each wide register is enabled straight from a flip-flop, since that net crosses the chip.
        free = Signal(init=1)  # a copy of ~waiting
        m.d.sync += free.eq(~accepted & ~left.any())
        with m.If(free):
            m.d.sync += staged.eq(beat)
        for buffer, offer in zip(buffers, offers, strict=True):
            m.d.comb += [buffer.i.payload.eq(staged), buffer.i.valid.eq(offer)]
        if self.shape.slices == 1:
            latest = Signal(staged.features.shape(), reset_less=True)
            with m.If(Pipeline(m, None).hold("arrived", accepted)):
                m.d.sync += latest.eq(staged.features)
            return latest
        return _of_turn(
            turn.rotate_right(1), [each.o.payload.features.as_value() for each in buffers]
        )

    def _play(self, m: Module, offers: Sequence[Any], beats: Sequence[Any], ends: Value) -> Value:
        """Returns the lanes that had a sample in the pass which `ends` at the reducers."""
        if not offers[1:]:
            wiring.connect(m, offers[0], beats[0])
            return Const(1)
        playing = Signal(len(offers), init=(1 << len(offers)) - 1)
        valids = Cat(offer.valid for offer in offers)
        # A buffer that waits shows a sample's first beat, which adds nothing to these.
        last = Cat(offer.payload.last for offer in offers).any()
        final = Cat(offer.payload.tag.final for offer in offers).any()
        m.d.sync += playing.eq(Mux(final | ~valids.any(), -1, playing & valids))
        for at, (offer, beat) in enumerate(zip(offers, beats, strict=True)):
            m.d.comb += [offer.ready.eq(playing[at]), beat.valid.eq(valids.any())]
            m.d.comb += beat.payload.eq(offer.payload)
            m.d.comb += [beat.payload.last.eq(last), beat.payload.tag.final.eq(final)]
        m.submodules.passes = passes = fifo.SyncFIFO(
            width=len(offers), depth=self.shape.queue_depth
        )
        m.d.comb += [passes.w_data.eq(playing), passes.w_en.eq(final), passes.r_en.eq(ends)]
        return passes.r_data

    def _deliver(self, m: Module, results: Sequence[Any], present: Value, turn: Value) -> None:
        shape, queues = self.shape, []
        # `flow.NO_COLLISIONS` finds a deep queue by this name.
        kind, name = (
            (fifo.SyncFIFOBuffered, "deep_queue") if shape.deep_queue else (fifo.SyncFIFO, "queue")
        )
        for at, result in enumerate(results):
            queue = kind(width=len(self.o.payload.as_value()), depth=shape.queue_depth)
            m.submodules[f"{name}_{at}"] = queue
            m.d.comb += [
                queue.w_data.eq(result.payload),
                queue.w_en.eq(results[0].valid & present[at]),
                result.ready.eq(1),
                queue.r_en.eq(self.o.ready & turn[at]),
            ]
            queues.append(Cat(queue.r_rdy, queue.r_data))
        m.d.comb += Cat(self.o.valid, self.o.payload).eq(_of_turn(turn, queues))

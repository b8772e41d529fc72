"""From a sensor to the engine: windows of raw readings, scaled to levels and packed into beats."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import memory, wiring

from nearfab.errors import require_range
from nearfab.golden import Network, ScaledShape, readings
from nearfab.golden.accumulator import MAX_FEATURES, MultiplyLane
from nearfab.golden.arithmetic import bits_for, largest_of
from nearfab.golden.piecewise import BASE_FRACTION_BITS
from nearfab.golden.scaling_stores import FACTOR_BITS, MAX_LEFT_SHIFT, get_search_store_name
from nearfab.hdl.accumulator import multiply_lane
from nearfab.hdl.core import engine
from nearfab.hdl.network import Stages
from nearfab.hdl.pipeline import (
    UNGUARDED,
    Block,
    Classifier,
    Pipeline,
    chain,
    slice_fields,
    wrapping_step,
)
from nearfab.hdl.setup import Setup
from nearfab.hdl.store import Store
from nearfab.hdl.weights import in_order

_FINE_BITS = 3


class Window(Block):
    """A sliding window: the last `length` readings, oldest first, after every `hop` new ones.

    `i`: one `reading` of so many `bits`. Channels take turns, and both sizes count them all.
    `o`: `features`, which is one reading, and `last` on a window's last.
    """

    def __init__(self, *, bits: int, length: int, hop: int) -> None:
        require_range("length", length, 1, MAX_FEATURES)
        require_range("hop", hop, 1, length)
        self.length, self.hop = length, hop
        super().__init__(i={"reading": bits}, o=slice_fields(bits, 1))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        length, hop, pipeline = self.length, self.hop, Pipeline(m, self, stalls_input=False)
        depth, reading = readings.Window.depth(length, hop), self.i.payload.reading
        ring: memory.Memory = memory.Memory(
            shape=len(reading), depth=depth, init=[], attrs=UNGUARDED
        )
        m.submodules.ring = ring
        write, read = ring.write_port(), ring.read_port()
        held = Signal(range(depth + 1))
        place = Signal(bits_for(length - 1))
        last = Signal(init=length == 1)
        start = Signal.like(read.addr)
        playing = pipeline.advance & (held >= length)
        m.d.comb += [
            self.i.ready.eq(~held[-1]),
            write.data.eq(reading),
            write.en.eq(self.i.valid & self.i.ready),
            read.addr.eq(start + place),
            read.en.eq(pipeline.advance),
            self.o.payload.features.eq(read.data),
            self.o.payload.last.eq(pipeline.hold("ends", last)),
            self.o.valid.eq(pipeline.hold("valid", playing, reset=True)),
        ]
        m.d.sync += [
            write.addr.eq(write.addr + write.en),
            held.eq(Mux(playing & last, held - hop, held) + write.en),
        ]
        with m.If(playing):
            m.d.sync += wrapping_step(place, last, length)
            with m.If(last):
                m.d.sync += start.eq(start + hop)
        return m


class Scaler(Block):
    """`i`: one signed reading a beat, in the order of the features. `o`: its level.

    `store` holds the scaling, as `golden.scaling_stores` lays it out. A piecewise one also has
    `search_stores`, one for each step of the binary search for a reading's segment.
    """

    def __init__(
        self,
        store: Store,
        *,
        reading_bits: int,
        bits: int,
        search_stores: Sequence[Store] | None = None,
    ) -> None:
        self.store, self.bits, self.search_stores = store, bits, search_stores
        search_depth = None if search_stores is None else len(search_stores)
        self.latency_cycles = readings.count_scaler_cycles(search_depth)
        super().__init__(i=slice_fields(reading_bits, 1), o=slice_fields(bits, 1))
        self.idle = Signal()

    def _find_segment(self, pipeline: Pipeline) -> tuple[Value, Value]:
        """Return the reading after the search, and its word's address a cycle ahead of that."""
        m, item, search_stores = pipeline.m, self.i.payload, self.search_stores or ()
        feature_count = len(self.store.contents.words) >> len(search_stores)
        wraps = Signal()
        address: Value
        next_address: Value
        address, next_address = in_order(pipeline, self.i.valid, item.last | wraps, feature_count)
        m.d.comb += wraps.eq(address == feature_count - 1)
        reading = item.features[0]
        for depth, store in enumerate(search_stores):
            m.submodules[f"search_{depth}"] = step_module = Module()
            step = Pipeline(step_module, None)
            m.d.comb += step.advance.eq(pipeline.advance)
            start = store.read(step, next_address).as_signed()
            reading = step.hold("reading", reading)
            is_above = step.hold("is_above", reading.as_signed() >= start)
            child = Cat(is_above, step.delay("parent", address, 2))
            address = step.hold("child", child)
            next_address = Mux(step.advance, child, address)
            reading = step.delay("reading", reading, 2)
        return reading, next_address

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, item, contents = Pipeline(m, self), self.i.payload, self.store.contents
        width, bits = len(item.features[0]), self.bits
        reading, next_address = self._find_segment(pipeline)
        word = self.store.read(pipeline, next_address)
        low, high, multiplier, shift = (word.word_select(at, contents.bits) for at in range(4))

        reading = pipeline.hold("reading", reading)
        ends = [each[:width].as_signed() for each in (low, high)]
        under = pipeline.hold("under", reading.as_signed() < ends[0])
        over = pipeline.hold("over", reading.as_signed() > ends[1])
        low, high = pipeline.hold("low", low[:width]), pipeline.hold("high", high[:width])
        inside = Mux(over, high, pipeline.hold("kept", reading))
        clipped = pipeline.hold("clipped", Mux(under, low, inside))
        above = pipeline.hold("above", clipped - pipeline.hold("floor", low), width)

        lane = MultiplyLane(bits=width, factor_bits=FACTOR_BITS)
        multiplier = pipeline.delay("multiplier", multiplier[:FACTOR_BITS], 3)
        product = multiply_lane(lane, pipeline, "gain", above, multiplier)
        # A linear scaling keeps one bit below the point, to round by.
        fraction_bits = 1 if self.search_stores is None else BASE_FRACTION_BITS
        shift_bits = bits_for(MAX_LEFT_SHIFT + width + FACTOR_BITS + fraction_bits)
        shift = pipeline.delay("shift", shift[:shift_bits], 3 + lane.latency_cycles)
        extended = Cat(Const(0, MAX_LEFT_SHIFT + fraction_bits), product)
        coarse = extended >> Cat(Const(0, _FINE_BITS), shift[_FINE_BITS:])
        offset_bits = bits + fraction_bits
        coarse_bits = offset_bits + largest_of(_FINE_BITS)
        far = pipeline.hold("far", coarse[coarse_bits:].any())
        coarse = pipeline.hold("coarse", coarse[:coarse_bits])
        fine = coarse >> pipeline.hold("rest", shift[:_FINE_BITS])
        offset = pipeline.hold("offset_level", fine[:offset_bits])
        saturates = pipeline.hold("saturates", far | fine[offset_bits:].any())
        if self.search_stores is None:
            rounded = offset + 1 >> 1
            saturates |= offset[1:].all()
        else:
            base = word.word_select(4, contents.bits)[:offset_bits]
            base = pipeline.delay("base", base, 5 + lane.latency_cycles)
            total = pipeline.hold("total", offset + base)
            rounded = total[fraction_bits:]
            saturates = pipeline.hold("overflows", saturates) | total[-1]
        level = pipeline.hold("level", Mux(saturates, largest_of(bits), rounded), bits)

        valid = [self.i.valid]
        for stage in range(self.latency_cycles):
            valid.append(pipeline.hold(f"valid_{stage}", valid[-1], reset=True))
        m.d.comb += [
            self.o.payload.features.eq(level),
            self.o.payload.last.eq(pipeline.delay("last", item.last, self.latency_cycles)),
            self.o.valid.eq(valid[-1]),
            self.idle.eq(~Cat(valid[1:]).any()),
        ]
        return m


class Packer(Block):
    """`i`: one level a beat. `o`: beats of so many `lanes`, for samples of so many `features`.

    A last beat that comes short goes twice, so that the engine finds the sample misframed. So
    does that of a sample which is part-way in while `reloading` is high.
    """

    def __init__(self, *, bits: int, features: int, lanes: int) -> None:
        self.features, self.lanes = features, lanes
        super().__init__(i=slice_fields(bits, 1), o=slice_fields(bits, lanes))
        self.reloading = Signal()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        item, beat, final = self.i.payload, self.o.payload, self.features - 1
        levels = Signal(beat.features.shape(), reset_less=True)
        feature = Signal(bits_for(final))
        lane = Signal(self.lanes, init=1)
        again = Signal()
        stale = Signal()
        m.d.sync += stale.eq((stale | self.reloading) & feature.any())
        m.d.comb += [
            beat.features.eq(levels),
            self.i.ready.eq(~self.o.valid | self.o.ready & ~again),
        ]
        with m.If(self.o.ready):
            m.d.sync += [self.o.valid.eq(again), beat.last.eq(1), again.eq(0)]
        with m.If(self.i.valid & self.i.ready):
            ends = item.last | (feature == final)
            short = (
                item.last & (feature >= final - final % self.lanes) & ((feature != final) | stale)
            )
            m.d.sync += [
                self.o.valid.eq(ends | lane[-1]),
                beat.last.eq(item.last & ~short),
                again.eq(short),
                feature.eq(Mux(ends, 0, feature + 1)),
                lane.eq(Mux(ends, 1, lane.rotate_left(1))),
            ]
            for at, level in enumerate(levels):
                with m.If(lane[at]):
                    m.d.sync += level.eq(item.features[0])
        return m


def front(shape: ScaledShape, setup: Setup) -> Stages:
    sizes, lanes = shape.format, shape.inner.feature_lanes
    search_stores = None
    if shape.search_depth is not None:
        names = map(get_search_store_name, range(shape.search_depth))
        search_stores = [setup.stores[name] for name in names]
    scaler = Scaler(
        setup.stores["scaling"],
        reading_bits=shape.reading_bits,
        bits=sizes.bits,
        search_stores=search_stores,
    )
    yield "scaler", scaler
    yield "packer", Packer(bits=sizes.bits, features=sizes.features, lanes=lanes)


@engine.register(ScaledShape)
class Scaled(Classifier):
    """An engine, or a wired core, behind a `Scaler` and a `Packer`.

    `i`: `features`, which is one raw reading, and `last`. `o`: the inner block's results.
    """

    def __init__(self, shape: ScaledShape, network: Network, setup: Setup) -> None:
        self.shape, self.network, self.setup = shape, network, setup
        super().__init__(i=slice_fields(shape.reading_bits, 1), o=shape.format.result_bits)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        ahead: dict[str, Any] = dict(front(self.shape, self.setup))
        scaler, packer = ahead.values()
        inner = engine(self.shape.inner, self.network, self.setup)
        i, o = chain(m, {**ahead, "inner": inner})
        wiring.connect(m, wiring.flipped(self.i), i)
        wiring.connect(m, o, wiring.flipped(self.o))
        m.d.comb += packer.reloading.eq(~self.setup.loaded)
        m.d.comb += self.idle.eq(scaler.idle & ~packer.o.valid & inner.idle)
        return m

"""The core behind the framed protocol, on two streams of bytes."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from nearfab.golden import Design
from nearfab.golden.arithmetic import bits_for, unpack
from nearfab.golden.port import PAGE_BYTES, TEACH
from nearfab.golden.protocol import (
    BIT_CYCLES_OFFSET,
    DESCRIPTION_BYTES,
    Command,
    Description,
    Status,
)
from nearfab.hdl.core import Core
from nearfab.hdl.framing import Deframer, Framer, crc
from nearfab.hdl.pipeline import Pipeline, logic_table, occupancy, wrapping_step

_HEADER = data.StructLayout({"command": 8, "sequence": 8, "last_item": 16, "operand": 16})
_STATES = (
    *("header", "check", "judge", "gather", "launch", "emit", "next", "align", "drain"),
    *("conclude", "teach", "account", "trailer", "seal", "close"),
)


def _paced(m: Module, name: str, wanted: Value) -> tuple[Value, Signal]:
    """A step on the clock after it is granted, and never two within three clocks.

    So all that a step depends on can come from registers, each worked out a clock ahead.
    """
    step = Signal(name=name)
    resting = Signal(name=f"{name}_resting")
    granted = wanted & ~step & ~resting
    m.d.sync += [step.eq(granted), resting.eq(step)]
    return granted, step


class Link(wiring.Component):
    """`i` takes requests and `o` gives replies. `loaded` is high while the core has a model.

    A request is worked on as it arrives, but nothing lasts of one that fails its CRC.
    `bit_cycles`, the clocks of a bit on the wire, is only told to the host.
    """

    i: Any
    o: Any
    loaded: Signal

    def __init__(self, design: Design, *, bit_cycles: int | Value) -> None:
        self.design, self.bit_cycles = design, Value.cast(bit_cycles)
        bytes_in = In(stream.Signature(8, always_ready=True))
        super().__init__({"i": bytes_in, "o": Out(stream.Signature(8)), "loaded": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.core = core = Core(self.design)
        m.submodules.deframer = deframer = Deframer()
        m.submodules.framer = framer = Framer()
        wiring.connect(m, wiring.flipped(self.i), deframer.i)
        wiring.connect(m, framer.o, wiring.flipped(self.o))
        m.d.comb += self.loaded.eq(core.setup.loaded)
        _Sequencer(m, core, deframer, framer, self.bit_cycles).build()
        return m


class _Sequencer:
    """The link's state machine. Its states are one-hot, and it moves only on a paced `step`."""

    def __init__(
        self, m: Module, core: Core, source: Deframer, sink: Framer, bit_cycles: Value
    ) -> None:
        self.m, self.free, self.core, self.source, self.sink = (
            m,
            Pipeline(m, None),
            core,
            source,
            sink,
        )
        self.shape, self.bit_cycles = core.design.shape, bit_cycles
        self.state = {name: Signal(name=f"in_{name}", init=name == "header") for name in _STATES}
        self.beat_bits = self.shape.feature_lanes * self.shape.feature_bits
        header: Any = Signal(_HEADER, reset_less=True)
        self.header = header
        self.gathered = Signal(max(self.beat_bits, 8), reset_less=True)
        self.fetched = Signal(8, reset_less=True)
        self.place = Signal(bits_for(max(self.beat_bits, _HEADER.size) - 1))
        self.item = Signal(len(self.header.last_item), reset_less=True)
        self.status = Signal(bits_for(max(Status)))
        self.expected = Signal(8)
        self.opened = Signal()
        self.damaged = Signal()
        self.in_body = Signal()
        self.padding = Signal()
        self.shifts = Signal()  # a register of its own, as it reaches every bit of a beat
        self.on_bus = Signal()
        self.teaching = Signal()

        known = {Command.OPEN, Command.SYNC, Command.CLASSIFY}
        if self.shape.reloadable:
            known |= {Command.READ, Command.WRITE, *[Command.LEARN] * self.shape.format.learns}
        self.is_ = {
            each: self.free.hold(f"is_{each.name.lower()}", self.header.command == each)
            if each in known
            else Const(0)
            for each in Command
        }
        self.samples = self.free.hold(
            "samples", self.is_[Command.CLASSIFY] | self.is_[Command.LEARN]
        )
        self.describes = self.free.hold(
            "describes", self.is_[Command.OPEN] | self.is_[Command.SYNC]
        )

    def build(self) -> None:
        m, free, state, source, sink = self.m, self.free, self.state, self.source, self.sink
        results_due, result_step, result_bit = self._results()
        reads = state["header"] | state["check"] | state["gather"] & ~self.padding
        reads = free.hold("reads", reads | state["align"] & ~source.aligned)
        writes = state["emit"] | state["trailer"] | state["seal"] | state["check"] & self.in_body
        writes = free.hold("writes", writes | state["drain"] & ~sink.aligned)
        waits = state["launch"] & results_due[-1] | state["drain"] & results_due[0]
        waits = free.hold("waits", waits | self.on_bus | self.core.s_axis_tvalid)
        sends = writes | state["close"]
        granted, step = _paced(m, "step", (source.valid | ~reads) & (sink.ready | ~sends) & ~waits)
        put = free.hold("put", granted & writes, reset=True)
        closes = free.hold("closes", granted & state["close"], reset=True)
        m.d.sync += [source.take.eq(granted & reads), self.shifts.eq(granted & state["gather"])]

        taken = {"clear": closes, "step": source.take, "feeds": ~state["check"], "bit": source.bit}
        receipt = crc(m, "request_crc", **taken)
        given = {"clear": closes, "step": sink.put, "feeds": ~state["seal"], "bit": sink.bit}
        seal = crc(m, "reply_crc", **given)
        bits = {"check": receipt, "seal": seal, **self._told()}
        told = free.hold("told", Cat(state[name] & bit for name, bit in bits.items()).any())
        m.d.comb += [
            sink.put.eq(put | result_step),
            sink.bit.eq(told | result_bit & result_step),
            sink.close.eq(closes),
            source.skip.eq(closes),
        ]
        with m.If(source.take & (source.cut | state["check"] & (source.bit != receipt))):
            m.d.sync += self.damaged.eq(1)
        self._connect()
        self._move(step, reads, writes)

    def _results(self) -> tuple[Value, Value, Value]:
        """The results that are still to be sent, as that many ones; then a step and its bit."""
        m, core, design = self.m, self.core, self.core.design
        fields = design.shape.format.result_bits.items()
        result = Cat(
            core.m_axis_tdata[8 * design.result_fields[name].start :][:n] for name, n in fields
        )
        shifted = Signal(len(result), reset_less=True)
        sent = Signal(range(len(result)))
        last = Signal()
        holding = Signal()
        _, step = _paced(m, "result_step", holding & self.sink.ready)
        # A wired core is never made to wait, which spares it the enables, so it gets one at a time.
        m.d.comb += core.m_axis_tready.eq(~holding if self.shape.reloadable else 1)
        with m.If(~holding):
            m.d.sync += [shifted.eq(result), holding.eq(core.m_axis_tvalid)]
        with m.Elif(step):
            m.d.sync += [
                shifted.eq(shifted >> 1),
                holding.eq(~last),
                *wrapping_step(sent, last, len(result)),
            ]
        entered = self.free.hold(
            "entered", core.s_axis_tvalid & core.s_axis_tready & core.s_axis_tlast, reset=True
        )
        most = 2 if self.shape.reloadable else 1
        due = occupancy(m, "results_due", most, up=entered, down=step & last)
        return due | entered.replicate(most) & Cat(1, due[:-1]), step, shifted[0]

    def _told(self) -> dict[str, Value]:
        """The bit that each of these states sends."""
        free, place = self.free, self.place
        content = int.from_bytes(Description.of(self.core.design, 0).to_bytes(), "little")
        table = logic_table(Cat(place[:3], self.item), unpack(content, 1, 8 * DESCRIPTION_BYTES))
        there = self.item[1 : bits_for(DESCRIPTION_BYTES)] == BIT_CYCLES_OFFSET // 2
        timing = there & self.bit_cycles.bit_select(Cat(place[:3], self.item[0]), 1)
        described = free.hold("described", table) | free.hold("timing", timing)
        read = free.hold("read", self.fetched.bit_select(place[:3], 1))
        trailer = Cat(self.status, Const(0, 8 - len(self.status)), self.expected)
        return {
            "emit": Mux(self.describes, described, read),
            "trailer": free.hold("trailer", trailer.bit_select(place[:4], 1)),
        }

    def _connect(self) -> None:
        m, core, bits = self.m, self.core, self.shape.feature_bits
        for lane, start in enumerate(
            range(len(self.gathered) - self.beat_bits, len(self.gathered), bits)
        ):
            field = core.s_axis_tdata.word_select(lane, 8 * core.design.feature_bytes)
            m.d.comb += field.eq(self.gathered[start : start + bits])
        with m.If(core.s_axis_tready):
            m.d.sync += core.s_axis_tvalid.eq(0)
        if not self.shape.reloadable:
            return
        m.d.comb += [
            Cat(core.wb_cyc, core.wb_stb).eq(self.on_bus.replicate(2)),
            core.wb_we.eq(~self.is_[Command.READ]),
            core.wb_adr.eq(Cat(self.item[: bits_for(PAGE_BYTES - 1)], self.header.operand)),
            core.wb_dat_w.eq(self.gathered[-8:]),
        ]
        with m.If(self.is_[Command.LEARN]):
            m.d.comb += [
                core.wb_adr.eq(TEACH.start | self.teaching),
                core.wb_dat_w.eq(self.header.operand.word_select(self.teaching, 8)),
            ]
        with m.If(core.wb_ack):
            m.d.sync += [self.on_bus.eq(0), self.fetched.eq(core.wb_dat_r)]

    def _ends(self) -> Value:
        """Whether this step is the last of a state that takes many."""
        state, place = self.state, self.place
        lengths = [
            (state["header"], _HEADER.size),
            (state["check"] | state["seal"], 32),
            (state["gather"] & self.samples, self.beat_bits),
            (state["gather"] & ~self.samples | state["emit"], 8),
            (state["trailer"], 16),
        ]
        # Counting up from 0, a number is first met where all of its ones are.
        met = Cat(when & (place & length - 1 == length - 1) for when, length in lengths)
        counting = Cat(when for when, _ in lengths).any()
        ends: Value = self.free.hold("ends", met.any() | ~counting)
        return ends

    def _verdict(self) -> Value:
        """The status that a sound header earns."""
        free = self.free
        in_turn = free.hold("in_turn", self.header.sequence == self.expected) | self.describes
        status = free.hold("by_turn", Mux(in_turn, Status.DONE, Status.OUT_OF_TURN))
        status = Mux(free.hold("known", Cat(self.is_.values()).any()), status, Status.UNSUPPORTED)
        status = Mux(
            free.hold("admitted", self.opened | self.is_[Command.OPEN]), status, Status.NOT_OPEN
        )
        verdict: Value = self.free.hold("verdict", status)
        return verdict

    def _move(self, step: Value, reads: Value, writes: Value) -> None:
        m, free, core, shape = self.m, self.free, self.core, self.shape
        state, bit, verdict, ends = self.state, self.source.bit, self._verdict(), self._ends()
        gathers = free.hold("gathers", self.samples | self.is_[Command.WRITE])
        refused = free.hold("refused", self.damaged | (verdict != Status.DONE))
        final = free.hold("final", (self.item == self.header.last_item) | self.damaged)
        teaches = free.hold("teaches", self.is_[Command.LEARN] & ~self.damaged)
        beat = Signal(range(shape.slices), reset_less=True)
        last_beat = Signal(reset_less=True)
        used = (shape.sample_features * shape.feature_bits - 1) % self.beat_bits + 1
        spent = free.hold("spent", self.samples & last_beat & (self.place == used - 1))

        body = {"gather": gathers, "launch": ~gathers}
        successors: dict[str, dict[str, Value | int]] = {
            "header": {"check": 1},
            "check": {"judge": ~self.in_body, "conclude": self.in_body},
            "judge": {"trailer": refused, **{name: when & ~refused for name, when in body.items()}},
            "gather": {"launch": 1},
            "launch": {"next": gathers, "emit": ~gathers},
            "emit": {"next": 1},
            "next": {"align": final, **{name: when & ~final for name, when in body.items()}},
            "align": {"align": reads, "drain": ~reads},
            "drain": {"drain": writes, "check": ~writes},
            "conclude": {"teach": teaches, "account": ~teaches},
            "teach": {"account": 1},
            "account": {"trailer": 1},
            "trailer": {"seal": 1},
            "seal": {"close": 1},
            "close": {"header": 1},
        }
        with m.If(step):
            m.d.sync += self.place.eq(Mux(ends, 0, self.place + 1))
        with m.If(step & ends):
            for name, flag in state.items():
                ways = (state[old] & new[name] for old, new in successors.items() if name in new)
                m.d.sync += flag.eq(Cat(ways).any())

        def on(name: str) -> Any:
            return m.If(step & state[name])

        with on("header"):
            m.d.sync += self.header.eq(Cat(self.header.as_value()[1:], bit))
        with on("judge"):
            m.d.sync += [
                self.status.eq(Mux(self.damaged, Status.DAMAGED, verdict)),
                self.in_body.eq(1),
                Cat(self.item, beat).eq(0),
                last_beat.eq(shape.fixed_length and shape.slices == 1),
            ]
        with m.If(self.shifts):
            m.d.sync += self.gathered.eq(Cat(self.gathered[1:], bit))
            if used < self.beat_bits:
                m.d.sync += self.padding.eq((self.padding | spent) & ~ends)
        with on("launch"):
            m.d.sync += [
                core.s_axis_tvalid.eq(self.samples),
                core.s_axis_tlast.eq(last_beat | final),
                self.on_bus.eq(self.is_[Command.READ] | self.is_[Command.WRITE]),
            ]
        with on("next"):
            m.d.sync += self.item.eq(self.item + 1)
            if shape.fixed_length:
                m.d.sync += wrapping_step(beat, last_beat, shape.slices)
        with on("conclude"):
            m.d.sync += [self.status.eq(self.damaged), self.on_bus.eq(teaches)]
        with on("teach"):
            m.d.sync += [self.on_bus.eq(1), self.teaching.eq(1)]
        with on("account"):
            # The port's outcomes for a lesson that was not taken are also the statuses.
            with m.If(self.teaching & self.fetched[1]):
                m.d.sync += self.status.eq(self.fetched[:2])
            with m.Elif(~self.damaged):
                m.d.sync += self.expected.eq(self.expected + ~self.describes)
                m.d.sync += self.opened.eq(1)
        with on("close"):
            m.d.sync += Cat(self.damaged, self.in_body, self.teaching).eq(0)

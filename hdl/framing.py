"""SLIP frames and their CRC, a bit at a time. A bit may pass on every third clock."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

from nearfab.golden import protocol
from nearfab.hdl.pipeline import UNGUARDED, Pipeline

_END, _ESCAPE, _ESCAPED_END = protocol.END[0], protocol.ESCAPE[0], protocol.ESCAPED_END[0]
_POLYNOMIAL = 0xEDB88320  # CRC-32's, lowest bit first


def crc(m: Module, name: str, *, clear: Value, step: Value, feeds: Value, bit: Value) -> Value:
    """Each `step` either `feeds` it `bit`, or turns it by one. Returns the next bit that it shows.

    32 turns show all of it and leave it as it was.
    """
    state = Signal(32, name=name, init=(1 << 32) - 1)
    taps = Mux(feeds & (state[0] ^ bit), _POLYNOMIAL, 0)
    with m.If(clear):
        m.d.sync += state.eq(state.init)
    with m.Elif(step):
        m.d.sync += state.eq(Cat(state[1:], state[0] & ~feeds) ^ taps)
    return ~state[0]


class Deframer(wiring.Component):
    """Buffers the bytes of `i`, and offers the bits of one frame.

    `bit` is right from the clock after `valid`, until `take`. Past the frame's end, bits are `cut`.
    `skip` goes on to the next frame. A buffer that overflows loses bytes, as a wire might.
    It is `aligned` between two bytes.
    """

    i: Any
    valid: Signal
    bit: Signal
    cut: Signal
    aligned: Signal
    take: Signal
    skip: Signal

    def __init__(self) -> None:
        outputs = dict.fromkeys(("valid", "bit", "cut", "aligned"), Out(1))
        bytes_in = In(stream.Signature(8, always_ready=True))
        super().__init__({"i": bytes_in, **outputs, "take": In(1), "skip": In(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        free = Pipeline(m, None)
        attrs = {**UNGUARDED, "ram_style": "block"}
        ring: Any = memory.Memory(shape=8, depth=protocol.BUFFER_BYTES, init=[], attrs=attrs)
        m.submodules.ring = ring
        write, read = ring.write_port(), ring.read_port()
        pop = Signal()
        m.d.comb += [write.data.eq(self.i.payload), write.en.eq(self.i.valid)]
        m.d.sync += [write.addr.eq(write.addr + write.en), read.addr.eq(read.addr + pop), pop.eq(0)]

        # The byte is read, held and then looked at, as block RAM is slow to show its output.
        known: Value = read.addr != write.addr
        for stage in range(3):
            known = free.hold(f"known_{stage}", known & ~pop, reset=True)
        known &= ~pop
        byte = free.hold("byte", read.data)
        is_end = free.hold("is_end", byte == _END)
        is_escape = free.hold("is_escape", byte == _ESCAPE)
        place = Signal(3)
        escaped = Signal()
        inside = Signal()
        seeking = Signal()
        meant = Mux(byte[0], Const(_ESCAPE, 8), Const(_END, 8)).bit_select(place, 1)
        plain = free.hold("plain", byte.bit_select(place, 1))
        m.d.sync += [
            self.bit.eq(Mux(escaped, free.hold("meant", meant), plain)),
            self.cut.eq(is_end),
        ]
        m.d.sync += self.valid.eq(known & inside & ~is_escape & ~self.skip)
        m.d.comb += self.aligned.eq(place == 0)

        with m.If(self.skip):
            m.d.sync += [Cat(place, escaped, inside).eq(0), seeking.eq(1)]
        with m.Elif(self.take):
            m.d.sync += place.eq(place + 1)
            with m.If(place.all()):
                m.d.sync += [escaped.eq(0), pop.eq(~is_end)]
        with m.Elif(known & inside):
            m.d.sync += [pop.eq(is_escape), escaped.eq(escaped | is_escape)]
        with m.Elif(known):
            waits = seeking | is_end
            m.d.sync += [pop.eq(waits), inside.eq(~waits), seeking.eq(seeking & ~is_end)]
        return m


class Framer(wiring.Component):
    """When `ready`, `put` adds `bit` to a frame and `close` ends it.

    `o`: the bytes to send. It is `aligned` between two bytes.
    """

    o: Any
    ready: Signal
    aligned: Signal
    put: Signal
    bit: Signal
    close: Signal

    def __init__(self) -> None:
        inputs = dict.fromkeys(("put", "bit", "close"), In(1))
        super().__init__(
            {"o": Out(stream.Signature(8)), "ready": Out(1), "aligned": Out(1), **inputs}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        byte = Signal(8, reset_less=True)
        place = Signal(3)
        full = Signal()
        closing = Signal()
        escaped = Signal()
        special = Pipeline(m, None).hold("special", (byte == _END) | (byte == _ESCAPE))
        stand_in = Mux(escaped, _ESCAPED_END | byte[0], _ESCAPE)
        m.d.comb += [
            self.ready.eq(~full),
            self.aligned.eq(place == 0),
            self.o.payload.eq(Mux(closing, _END, Mux(special, stand_in, byte))),
        ]
        m.d.sync += self.o.valid.eq(full)
        with m.If(self.put):
            m.d.sync += [
                byte.eq(Cat(byte[1:], self.bit)),
                place.eq(place + 1),
                full.eq(place.all()),
            ]
        with m.If(self.close):
            m.d.sync += [full.eq(1), closing.eq(1)]
        with m.If(self.o.valid & self.o.ready):
            more = special & ~escaped & ~closing
            m.d.sync += [self.o.valid.eq(0), escaped.eq(more), full.eq(more), closing.eq(0)]
        return m

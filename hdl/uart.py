"""A UART: 8 data bits, no parity, 1 stop bit, with a stream of bytes each way."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from nearfab.errors import InputError
from nearfab.golden.protocol import MIN_BIT_CYCLES

_FRAME_BITS = 10
_RATE_BITS = 8  # of a bit's share that one clock is, which puts the rate within 0.4%
_SPARE_BITS = 2  # at the top of a phase, which no step reaches


def phase_bits(bit_cycles: float) -> int:
    return int(bit_cycles).bit_length() + _RATE_BITS - 1


def phase_step(bit_cycles: float, bits: int) -> Const:
    """What a clock adds to a phase of so many bits, which wraps once a bit."""
    return Const(round((1 << bits) / bit_cycles), bits - _SPARE_BITS)


def _mid_bits(m: Module, name: str, step: Value, running: Value) -> Value:
    """High for one clock in the middle of each bit since `running` rose."""
    # Only ever cleared: loading a constant would split an iCE40's carry chain over several tiles.
    phase = Signal(len(step) + _SPARE_BITS, name=f"{name}_phase", reset_less=True)
    was_late = Signal(name=f"{name}_was_late")
    m.d.sync += [phase.eq(Mux(running, phase + step, 0)), was_late.eq(phase[-1])]
    return phase[-1] & ~was_late


class Uart(wiring.Component):
    """`rx` and `tx` are the pins, and a bit lasts `bit_cycles` clocks, which need not be whole.

    `received` shows each byte for one clock. Glitches and frames without a stop bit are dropped.
    `to_send` takes a byte whenever the line is free. A `phase_step` may be given as a signal.
    """

    rx: Signal
    tx: Signal
    received: Any
    to_send: Any

    def __init__(self, *, bit_cycles: float, step: Value | None = None) -> None:
        if bit_cycles < MIN_BIT_CYCLES:
            raise InputError(f"a UART needs {MIN_BIT_CYCLES} clocks a bit, not {bit_cycles:g}")
        self.step = phase_step(bit_cycles, phase_bits(bit_cycles)) if step is None else step
        super().__init__(
            {
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "received": Out(stream.Signature(8, always_ready=True)),
                "to_send": In(stream.Signature(8)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._receive(m)
        self._send(m)
        return m

    def _receive(self, m: Module) -> None:
        line = Signal(init=1)
        level = Signal(init=1)  # a clock behind, as the middle of a bit is noticed a clock late
        receiving = Signal()
        m.submodules.rx_synchroniser = FFSynchronizer(self.rx, line, init=1)
        mid_bit = _mid_bits(m, "rx", self.step, receiving | ~line)
        # Starts as ones; the start bit's zero reaches the far end as the stop bit is due.
        shifted = Signal(_FRAME_BITS - 1, reset_less=True)
        started = Signal()
        m.d.comb += self.received.payload.eq(shifted[:8])
        m.d.sync += [level.eq(line), self.received.valid.eq(0)]
        with m.If(~receiving):
            m.d.sync += [receiving.eq(~line), shifted.eq(-1), started.eq(0)]
        with m.Elif(mid_bit):
            m.d.sync += [
                shifted.eq(Cat(shifted[1:], level)),
                started.eq(1),
                receiving.eq(shifted[0] & (started | ~level)),
                self.received.valid.eq(~shifted[0] & level),
            ]

    def _send(self, m: Module) -> None:
        # The byte, its stop bit, and then zeros, so that it is empty once the stop bit is out.
        shifted = Signal(_FRAME_BITS - 1)
        empty = Signal()
        tick = Signal()
        m.d.sync += [tick.eq(_mid_bits(m, "tx", self.step, Const(1))), empty.eq(shifted == 0)]
        m.d.comb += self.to_send.ready.eq(tick & empty)
        with m.If(tick & ~empty):
            m.d.sync += Cat(self.tx, shifted).eq(shifted)
        with m.Elif(tick & self.to_send.valid):
            m.d.sync += [self.tx.eq(0), shifted.eq(Cat(self.to_send.payload, 1))]

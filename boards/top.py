"""The whole chip: PLL, reset, UART, link, core and status LED."""

from collections.abc import Mapping
from typing import Any

from amaranth import ClockSignal, Const, Elaboratable, Instance, Module, Signal, Value
from amaranth.hdl import ClockDomain
from amaranth.lib import io, wiring
from amaranth.lib.cdc import ResetSynchronizer
from amaranth.lib.wiring import In, Out

from nearfab import hdl
from nearfab.boards import clocking
from nearfab.boards.pll import Pll
from nearfab.boards.table import Board
from nearfab.golden import Design


class SerialCore(wiring.Component):
    """All of the chip that is not the board's own. `led` is lit while it has a model loaded."""

    rx: Signal
    tx: Signal
    led: Signal

    def __init__(
        self, design: Design, *, bit_cycles: float, settings: Mapping[str, Value] | None = None
    ) -> None:
        self.design, self.bit_cycles, self.settings = design, bit_cycles, settings or {}
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1), "led": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.uart = uart = hdl.Uart(
            bit_cycles=self.bit_cycles, step=self.settings.get("step")
        )
        told = self.settings.get("bit_cycles", int(self.bit_cycles))
        m.submodules.link = link = hdl.Link(self.design, bit_cycles=told)
        wiring.connect(m, uart.received, link.i)
        wiring.connect(m, link.o, uart.to_send)
        m.d.comb += [uart.rx.eq(self.rx), self.tx.eq(uart.tx)]
        m.d.sync += self.led.eq(link.loaded)
        return m


def pin_in(m: Module, name: str, pin: Any) -> Value:
    m.submodules[name] = buffer = io.Buffer(io.Direction.Input, pin)
    return buffer.i


def pin_out(m: Module, name: str, pin: Any, value: Value) -> None:
    m.submodules[name] = buffer = io.Buffer(io.Direction.Output, pin)
    m.d.comb += buffer.o.eq(value)


def add_clock(m: Module, platform: Any, pll: Pll) -> None:
    """The `sync` domain: in reset until the PLL locks, and while the first button is pressed."""
    m.domains.sync = ClockDomain()
    locked, pad = Signal(name="locked"), platform.request(platform.default_clk, dir="-")
    nets = {
        "pad": pad.io,
        "reference": pin_in(m, "reference", pad) if "reference" in pll.ports else None,
        "clock": ClockSignal(),
        "locked": locked,
        "feedback": Signal(name="pll_feedback"),
    }
    ports = {port: nets[role] for role, names in pll.ports.items() for port in names}
    settings: dict[str, Any] = {
        name: Const(int(value), 1) if name.startswith("i_") else value
        for name, value in pll.settings.items()
    }
    m.submodules.pll = Instance(pll.cell, **settings, **ports)
    pressed: Value = Const(0)
    if ("button", 0) in platform.resources:
        pressed = pin_in(m, "button", platform.request("button", 0, dir="-"))
    m.submodules.reset = ResetSynchronizer(~locked | pressed)


class Top(Elaboratable):
    def __init__(self, design: Design, board: Board, pll: Pll) -> None:
        self.design, self.board, self.pll = design, board, pll

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        add_clock(m, platform, self.pll)
        board, hz = self.board, self.pll.hz
        settings = {
            name: clocking.changeable(m, board, name, value)
            for name, value in clocking.settings(board, hz).items()
        }
        serial = SerialCore(self.design, bit_cycles=hz / board.baud(hz), settings=settings)
        m.submodules.serial = serial
        pins = platform.request("uart", 0, dir="-")
        m.d.comb += serial.rx.eq(pin_in(m, "rx", pins.rx))
        pin_out(m, "tx", pins.tx, serial.tx)
        if ("led", 0) in platform.resources:
            pin_out(m, "led", platform.request("led", 0, dir="-"), serial.led)
        return m

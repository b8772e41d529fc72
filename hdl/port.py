"""The Wishbone port through which a running engine is reloaded, read and taught."""

from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from nearfab.golden import Design, port
from nearfab.golden.port import REGISTERS, TEACH
from nearfab.hdl.learner import Learner
from nearfab.hdl.pipeline import Pipeline, bytes_of, chosen, pick_cycles
from nearfab.hdl.setup import Setup

_REGISTER_BITS = (TEACH.stop - 1).bit_length()


def wishbone(design: Design) -> dict[str, wiring.Member]:
    """A Wishbone B4 classic slave, 8 bits wide."""
    return {
        "wb_cyc": In(1),
        "wb_stb": In(1),
        "wb_we": In(1),
        "wb_adr": In(port.address_bits(design.setup)),
        "wb_dat_w": In(8),
        "wb_dat_r": Out(8),
        "wb_ack": Out(1),
    }


class WishboneSlave(wiring.Component):
    """The types of the members of `wishbone`."""

    wb_cyc: Signal
    wb_stb: Signal
    wb_we: Signal
    wb_adr: Signal
    wb_dat_w: Signal
    wb_dat_r: Signal
    wb_ack: Signal


class Port(WishboneSlave):
    """Reaches the registers and stores of `setup`.

    Any access but the reading of a register `closes` the core's input, and waits until the engine
    is `idle`. `result` and `delivered` are what the engine gives out, which teaching goes by.
    """

    closes: Signal
    idle: Signal

    def __init__(self, design: Design, setup: Setup, *, result: Any, delivered: Value) -> None:
        self.design, self.setup, self.result, self.delivered = design, setup, result, delivered
        super().__init__({**wishbone(design), "closes": Out(1), "idle": In(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        free, stores = Pipeline(m, None), self.setup.stores
        split = port.region_bits(self.design.setup)
        address = free.hold("address", self.wb_adr)
        offset, region = address[:split], address[split:]
        # sim/verilog.py makes this one comparison exact, so that the port can be left unconnected.
        requested = Signal(name="wb_requested")
        m.d.comb += requested.eq(Cat(self.wb_cyc, self.wb_stb) == 0b11)
        copying = self.setup.recall.active if self.setup.recall else 0
        m.d.sync += self.closes.eq(requested & (self.wb_we | self.wb_adr[split:].any()) | copying)
        asked = free.hold("asked", requested & ~self.wb_ack, reset=True)

        # As many ones as the clocks for which this access has been going.
        slowest = max(pick_cycles(TEACH.stop), *(store.settle_cycles for store in stores.values()))
        elapsed = Signal(slowest + 3)
        going = asked & ~self.wb_ack & (self.idle | ~self.closes)
        m.d.sync += elapsed.eq(Cat(1, elapsed) & going.replicate(len(elapsed)))
        active = elapsed[0] & asked & ~self.wb_ack
        due = free.hold("due", elapsed[-2] & ~elapsed[-1], reset=True)
        write = free.hold("write", due & self.wb_we, reset=True)
        byte = free.hold("byte", self.wb_dat_w)
        m.d.sync += self.wb_ack.eq(due)
        # These are a clock behind the address, so they count only once the access is going.
        for number, store in enumerate(stores.values(), 1):
            m.d.sync += store.selected.eq(
                active & free.hold(f"in_store_{number}", region == number)
            )
            m.d.comb += [
                store.offset.eq(offset),
                store.write.eq(write),
                store.written_byte.eq(byte),
            ]

        in_registers = free.hold("in_registers", region == 0)
        at_teach = offset[1:_REGISTER_BITS] == TEACH.start // 2
        teaches = free.hold("teaches", (region == 0) & at_teach)
        content: list[Value] = [Const(0, 8)] * TEACH.stop
        with m.If(write & ~teaches):
            m.d.sync += self.setup.loaded.eq(0)
        for name, at in REGISTERS.items():
            for place, part in enumerate(bytes_of(self.setup.registers[name]), at.start):
                content[place] = part
                named = in_registers & (offset[:_REGISTER_BITS] == place)
                with m.If(free.hold(f"write_{place}", write & named, reset=True)):
                    m.d.sync += part.eq(byte)

        read = [
            free.pick("register", content, offset),
            *(each.read_byte for each in stores.values()),
        ]
        m.d.sync += self.wb_dat_r.eq(chosen(read, region))
        outcome: Value = Const(port.Outcome.REFUSED)
        if self.setup.recall:
            learner = Learner(m, self.design.shape, self.setup)
            learner.watch(self.result, self.delivered, forget=write & ~teaches)
            outcome = learner.teach(
                active & teaches & self.wb_we, due, offset[0], byte, self.wb_ack
            )
        with m.If(teaches):
            m.d.sync += self.wb_dat_r.eq(outcome)
        return m

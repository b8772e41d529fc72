"""Cells of a chip that synthesis would use badly or not at all. Only a bitstream has them."""

from functools import reduce
from operator import xor
from typing import Any

from amaranth import Cat, ClockSignal, Const, Instance, Module, Signal, Value

from nearfab.golden.arithmetic import pack
from nearfab.hdl.pipeline import Primitives, Term

_INPUTS = [pack((row >> at & 1 for row in range(16)), 1) for at in range(4)]  # as truth tables
_CARRY_IN = 0b1010
_SPRAM_BITS = 16


def ecp5_adder(m: Module, left: Term, right: Term, carry: Value, bits: int) -> Value:
    """A chain of CCU2C halves, each of which gives the XOR of its four inputs and the carry.

    Where that XOR is 0, it carries out the XOR of its first two. It makes its own carry in and
    out, so see `open_chains`.
    """
    # The first half is 0 with C and D high, and carries out its A.
    halves: list[tuple[int, list[Value | None]]] = [(_CARRY_IN, [carry, None, None, None])]
    for bit in range(bits + (bits + 1) % 2):
        inputs = [
            each if bit < min(len(term.value), bits) else None
            for term in (left, right)
            for each in (term.value[bit : bit + 1], term.carry if term.flips else None)
        ]
        used = (table for table, each in zip(_INPUTS, inputs, strict=True) if each is not None)
        halves.append((reduce(xor, used, 0), inputs))

    sums, link = Signal(len(halves)), None
    for at in range(0, len(halves), 2):
        ports: dict[str, Any] = {} if link is None else {"i_CIN": link}
        for side, (table, inputs) in enumerate(halves[at : at + 2]):
            ports |= {f"p_INIT{side}": Const(table, 16), f"p_INJECT1_{side}": "NO"}
            ports[f"o_S{side}"] = sums[at + side]
            for pin, each in zip("ABCD", inputs, strict=True):
                ports[f"i_{pin}{side}"] = Const(1) if each is None else each
        if halves[at + 2 :]:
            ports["o_COUT"] = link = Signal(name="")
        m.submodules += Instance("CCU2C", **ports)
    return sums[1 : 1 + bits]


def open_chains(netlist: Any) -> None:
    """Yosys puts a net on both ends of each chain, for each of which nextpnr would add a CCU2C."""
    cells = netlist["modules"]["top"]["cells"].values()
    read = {
        net
        for cell in cells
        for port, nets in cell["connections"].items()
        if cell["port_directions"][port] != "output"
        for net in nets
    }
    for cell in (cell for cell in cells if cell["type"] == "CCU2C"):
        ports = cell["connections"]
        if read.isdisjoint(ports.get("COUT", ())):
            ports["COUT"] = ["x"]
        if int(cell["parameters"]["INIT0"], 2) == _CARRY_IN:
            ports["CIN"] = ["x"]


def ice40_spram(m: Module, address: Value, data: Value, nibbles: Value, enable: Value) -> Value:
    word = Signal(len(data) + -len(data) % _SPRAM_BITS)
    data, nibbles = Cat(data, Const(0, 12)), Cat(nibbles, Const(0, 3))
    for at in range(0, len(word), _SPRAM_BITS):
        masks = nibbles[at // 4 :][:4]
        m.submodules[f"spram_{at // _SPRAM_BITS}"] = Instance(
            "SB_SPRAM256KA",
            i_CLOCK=ClockSignal(),
            i_ADDRESS=Cat(address, Const(0, 14))[:14],
            i_DATAIN=data[at:][:_SPRAM_BITS],
            i_MASKWREN=masks,
            i_WREN=masks.any(),
            i_CHIPSELECT=enable,
            i_STANDBY=Const(0),
            i_SLEEP=Const(0),
            i_POWEROFF=Const(1),  # active low
            o_DATAOUT=word[at:][:_SPRAM_BITS],
        )
    return word


def ice40_squarer(m: Module, value: Value, enable: Value) -> Value:
    """Not inferred: where two products meet in an adder, Yosys 0.72 loses one of them."""
    factor, product = Cat(value, Const(0, 16))[:16], Signal(32)
    unused = ("AHOLD", "BHOLD", "CHOLD", "DHOLD", "IRSTTOP", "IRSTBOT", "ORSTTOP", "ORSTBOT")
    ports: dict[str, Any] = {f"i_{pin}": Const(0) for pin in unused}
    ports |= {f"p_{name}": Const(1) for name in ("A_REG", "B_REG", "PIPELINE_16x16_MULT_REG2")}
    ports |= {f"p_{half}OUTPUT_SELECT": Const(3) for half in ("TOP", "BOT")}  # the whole product
    m.submodules += Instance(
        "SB_MAC16", i_CLK=ClockSignal(), i_CE=enable, i_A=factor, i_B=factor, o_O=product, **ports
    )
    return product[: 2 * len(value)]


ECP5 = Primitives(adder=ecp5_adder)
ICE40 = Primitives(large_ram=ice40_spram, squarer=ice40_squarer)

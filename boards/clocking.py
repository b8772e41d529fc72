"""Changing the clock of a design that is already routed.

Only the PLL's dividers and two numbers of the serial link depend on the clock. Each bit of those
is a LUT of its own, so a new clock changes what cells hold, and not where they are.
"""

import json
import re
from pathlib import Path
from typing import Any

from amaranth import Const, Instance, Module, Signal, Value

from nearfab import tools
from nearfab.boards.pll import Pll
from nearfab.boards.table import Board
from nearfab.errors import ToolError
from nearfab.hdl.uart import phase_bits, phase_step

_NAME = "clock_setting"
_PLL_TILES = 16  # on an iCE40, at most


def settings(board: Board, hz: float) -> dict[str, Const]:
    """Their widths serve all of the board's clocks."""
    longest = max(pll.hz / board.baud(pll.hz) for pll in board.plls())
    bit_cycles = hz / board.baud(hz)
    return {
        "step": phase_step(bit_cycles, phase_bits(longest)),
        "bit_cycles": Const(int(bit_cycles), int(longest).bit_length()),
    }


def changeable(m: Module, board: Board, name: str, value: Const) -> Value:
    cell, parameter, output, inputs = board.family.lut
    bits = Signal(len(value), name=name)
    for at in range(len(value)):
        ports: dict[str, Any] = {f"i_{pin}": Const(0) for pin in inputs}
        ports |= {f"p_{parameter}": Const(-(value.value >> at & 1), 16), f"o_{output}": bits[at]}
        m.submodules[f"{_NAME}_{name}_{at}"] = Instance(cell, a_keep=1, **ports)
    return bits


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ToolError(f"the clock cannot be set in what this version of nextpnr writes: {what}")


def _dividers(pll: Pll) -> dict[str, int]:
    return {
        name[2:]: value
        for name, value in pll.settings.items()
        if name.startswith("p_") and isinstance(value, int)
    }


def _setting_cells(cells: dict[str, Any], board: Board, pll: Pll) -> list[tuple[Any, str]]:
    """Each with the bit that it is to give."""
    values = settings(board, pll.hz)
    named = ((re.fullmatch(rf"{_NAME}_([a-z_]+)_(\d+)(_LC)?", name), name) for name in cells)
    found = [(cells[name], str(values[at[1]].value >> int(at[2]) & 1)) for at, name in named if at]
    _require(len(found) == sum(map(len, values.values())), "a setting has lost its LUT")
    return found


def _in_netlist(folder: Path, netlist: Any, board: Board, pll: Pll) -> None:
    cells, dividers = netlist["modules"]["top"]["cells"], _dividers(pll)
    for cell, bit in _setting_cells(cells, board, pll):
        (table,) = (name for name in cell["parameters"] if "INIT" in name)
        cell["parameters"][table] = bit * 16
    plls = [
        held for cell in cells.values() if dividers.keys() <= (held := cell["parameters"]).keys()
    ]
    _require(len(plls) == 1, "there is not one PLL")
    plls[0] |= {name: f"{value:0{len(plls[0][name])}b}" for name, value in dividers.items()}
    (folder / "routed").write_text(json.dumps(netlist))


def _through_nextpnr(folder: Path, netlist: Any, board: Board, pll: Pll) -> None:
    def tiles() -> set[str]:
        return set(re.findall(r"^\.(?!sym)[^.]*", (folder / "routed").read_text(), re.MULTILINE))

    before = tiles()
    _in_netlist(folder, netlist, board, pll)
    as_is = ("--json", "routed", "--no-pack", "--no-place", "--no-route", "--asc", "routed")
    tools.yowasp(board.family.nextpnr, [*board.device_options, *as_is], folder)
    most = sum(map(len, settings(board, pll.hz).values())) + _PLL_TILES
    _require(len(before ^ tiles()) <= 2 * most, "other cells changed")


def _in_text(folder: Path, netlist: Any, board: Board, pll: Pll) -> None:
    """nextpnr cannot read a routed ECP5 back as it was, so its words are changed by name."""
    words = {
        (r"\.tile_group .*PLL.*", name): f"{value - name.endswith('_DIV'):07b}"
        for name, value in _dividers(pll).items()
    }
    for cell, bit in _setting_cells(netlist["modules"]["top"]["cells"], board, pll):
        column, row, lut = cell["attributes"]["NEXTPNR_BEL"].split("/")
        words[rf"\.tile R{row[1:]}C{column[1:]}:PLC2", f"{lut}.INIT"] = bit * 16
    text = (folder / "routed").read_text()
    for (tile, word), bits in words.items():
        line = rf"^({tile}\n(?:.+\n)*?word: {word} )[01]{{{len(bits)}}}$"
        text, count = re.subn(line, rf"\g<1>{bits}", text, flags=re.MULTILINE)
        _require(count == 1, f"there is not one {word}")
    (folder / "routed").write_text(text)


def set_clock(folder: Path, netlist: Any, board: Board, pll: Pll) -> None:
    """In the folder's `routed`, which the packer reads. `netlist` is nextpnr's, with its routes."""
    ways = {"--write": _in_netlist, "--asc": _through_nextpnr, "--textcfg": _in_text}
    ways[board.family.output_option](folder, netlist, board, pll)

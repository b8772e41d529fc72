"""From a design to a bitstream that meets timing: Yosys, nextpnr and the packer, cached."""

import json
import pkgutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from amaranth import Elaboratable

from nearfab import caching, progress, tools
from nearfab.boards import clocking, clocks, primitives
from nearfab.boards.fit import buffer_in_ram, likely_hz
from nearfab.boards.pll import Pll
from nearfab.boards.table import Board
from nearfab.boards.top import Top
from nearfab.errors import FitError, TimingError
from nearfab.golden import Design, WiredShape
from nearfab.sim.verilog import READ_RTLIL

NO_COLLISIONS = (
    "proc; memory_collect; "
    "setparam -set RD_COLLISION_X_MASK 1'1 a:no_rw_check *deep_queue*/storage; "
)
"""Yosys heeds that attribute only in Verilog, and would add logic for a collision."""
_ATTEMPTS = 6
_WITHIN_REACH = 0.88  # of the clock that a rate needs; placements differ by no more than that


@dataclass(frozen=True)
class Routed:
    """A routed design. `used` counts `luts`, `ffs`, `brams`, `dsps`, `sprams`."""

    pll: Pll
    fmax_hz: float
    seed: int
    used: dict[str, int]
    folder: Path


def tool_versions(board: Board) -> dict[str, str]:
    return tools.versions(
        "nearfab", "amaranth", "yosys", board.family.nextpnr, board.family.packer[0]
    )


def new_platform(board: Board) -> Any:
    named = board.platform
    platform = (pkgutil.resolve_name(named) if isinstance(named, str) else named)()
    if board.family.primitives:
        platform.primitives = pkgutil.resolve_name(board.family.primitives)
    return platform


def synthesis(design: Design, board: Board) -> str:
    """Yosys's commands up to the last, which is the family's own, and may take more options."""
    extra = board.family.wired_options if isinstance(design.shape, WiredShape) else ""
    in_ram = 'setattr -set ram_style "block" */slots; ' * buffer_in_ram(design.shape, board)
    return f"{in_ram}{board.family.synthesis}{extra} -top top"


def prepared(top: Elaboratable, board: Board) -> tuple[str, str]:
    """Its RTLIL and its pin file."""
    # With no source paths in it, the same design gives the same bitstream on any machine.
    files = new_platform(board).prepare(top, "top", emit_src=False).files
    return files["top.il"], files[f"top.{board.family.constraints}"]


def place_and_route(top: Elaboratable, board: Board, pll: Pll, *, seed: int = 1) -> Routed:
    """Any design, at the one clock that it was made for, whether or not it meets timing."""
    script = f"{board.family.synthesis} -top top"
    return _packed(_route(prepared(top, board), board, pll, seed, script), board, None)


def _synthesize(sources: tuple[str, str], board: Board, script: str, folder: Path) -> None:
    for name, text in zip(("design.il", "pins"), sources, strict=True):
        (folder / name).write_text(text)
    script = f"{READ_RTLIL}{NO_COLLISIONS}{script}; tee -q -o cells.json stat -json; "
    with progress.step("Synthesizing"):
        tools.yosys(f"{script}delete t:$scopeinfo; write_json top.json", folder)
    if board.family.own_adders:
        netlist = json.loads((folder / "top.json").read_bytes())
        primitives.open_chains(netlist)
        (folder / "top.json").write_text(json.dumps(netlist))


def _nextpnr(
    sources: tuple[str, str], board: Board, script: str, options: list[str], outputs: dict[str, str]
) -> Path:
    """A folder with its report, and in `routed.zip` its `outputs`, which are by option."""
    family = board.family
    options = [*board.device_options, "--json", "top.json", *family.nextpnr_options, *options]
    options += ["--report", "report.json", *(word for pair in outputs.items() for word in pair)]

    def make(folder: Path) -> None:
        _synthesize(sources, board, script, folder)
        with progress.step("Placing and routing"):
            tools.yowasp(family.nextpnr, options, folder)
        with ZipFile(folder / "routed.zip", "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for name in ("pins", *outputs.values()):
                archive.write(folder / name, name)
        for bulky in ("design.il", "top.json", "yosys-all.log", *outputs.values()):
            (folder / bulky).unlink()

    key = [*sources, script, *options, str(tool_versions(board))]
    return caching.cached("route", key, make)


def _used(folder: Path, board: Board) -> dict[str, int]:
    counts = json.loads((folder / "report.json").read_text())["utilization"]
    cells = json.loads((folder / "cells.json").read_text())["design"]["num_cells_by_type"]
    used = {
        role: sum(counts[name]["used"] for name in names)
        for role, names in board.family.cell_names.items()
    }
    flip_flops = (n for cell, n in cells.items() if cell.startswith(board.family.flip_flop_prefix))
    return {**used, "ffs": sum(flip_flops)}


def measured(design: Design, board: Board) -> dict[str, int]:
    """What `Routed.used` would be, in a fraction of the time."""
    sources = prepared(Top(design, board, board.plls()[-1]), board)
    return _used(_nextpnr(sources, board, synthesis(design, board), ["--pack-only"], {}), board)


def _outputs(board: Board) -> dict[str, str]:
    return {"--write": "netlist"} | {board.family.output_option: "routed"}


def _route(sources: tuple[str, str], board: Board, pll: Pll, seed: int, script: str) -> Routed:
    options = ["--freq", f"{pll.hz / 1e6:.6f}", "--seed", str(seed), "--timing-allow-fail"]
    folder = _nextpnr(sources, board, script, options, _outputs(board))
    reached = json.loads((folder / "report.json").read_text())["fmax"].values()
    fmax_hz = 1e6 * min(clock["achieved"] for clock in reached)
    return Routed(pll, fmax_hz, seed, _used(folder, board), folder)


def _packed(routed: Routed, board: Board, pll: Pll | None) -> Routed:
    """With its bitstream, which runs at `pll` if that is given."""
    family = board.family

    def make(folder: Path) -> None:
        with ZipFile(routed.folder / "routed.zip") as archive, progress.step("Packing"):
            archive.extractall(folder, ["routed", "pins"])
            if pll:
                netlist = json.loads(archive.read(_outputs(board)["--write"]))
                clocking.set_clock(folder, netlist, board, pll)
            tools.yowasp(family.packer[0], [*family.packer[1:], family.bitstream], folder)
        (folder / "routed").unlink()

    clock_settings = clocking.settings(board, (pll or routed.pll).hz)
    key = [routed.folder.name, str(pll), str(clock_settings), *family.packer, family.bitstream]
    return replace(routed, pll=pll or routed.pll, folder=caching.cached("build", key, make))


def _highest(board: Board, most_hz: float) -> Pll | None:
    return next((pll for pll in board.plls() if pll.hz <= most_hz), None)


def likely_pll(design: Design, board: Board) -> Pll:
    return _highest(board, likely_hz(design.shape, board)) or board.plls()[-1]


def close_timing(design: Design, board: Board, rate: float | None) -> Routed:
    """Place and route, then set the highest clock that those routes allow.

    Only where that is too slow for `rate` are other placements tried.
    """
    needed_hz = max((rate or 0) * design.shape.cycles_per_sample, board.plls()[-1].hz)
    most_hz = clocks.most_hz(design.shape, board.family)
    if not (top := _highest(board, most_hz)) or top.hz < needed_hz:
        raise TimingError(f"{board.name} has no clock of {needed_hz / 1e6:.1f} MHz")
    aim, script = likely_pll(design, board), synthesis(design, board)
    sources, best_hz = prepared(Top(design, board, aim), board), 0.0
    for seed in range(1, _ATTEMPTS + 1):
        routed = _route(sources, board, aim, seed, script)
        if board.max_luts and routed.used["luts"] > board.max_luts:
            raise FitError(f"it took {routed.used['luts']:,} cells: try a lower --max-luts")
        if (pll := _highest(board, min(routed.fmax_hz, most_hz))) and pll.hz >= needed_hz:
            return _packed(routed, board, pll)
        progress.note(f"That placement reached only {routed.fmax_hz / 1e6:.1f} MHz")
        if (best_hz := max(best_hz, routed.fmax_hz)) < _WITHIN_REACH * needed_hz:
            break
    raise TimingError(
        f"timing is not met on {board.name}: it needs {needed_hz / 1e6:.1f} MHz and reached "
        f"{best_hz / 1e6:.1f}; ask for a lower --rate, or train with fewer --bits "
        f"(log: {routed.folder / f'{board.family.nextpnr}.log'})"
    )

"""A core's area as synthesis counts it."""

import json
from pathlib import Path
from typing import NamedTuple

from nearfab import caching, hdl, progress, tools
from nearfab.golden import Design
from nearfab.sim.verilog import CORE_NAME, to_verilog

_SCRIPT = (
    f"read_verilog {CORE_NAME}.v; synth_ecp5 -nowidelut -top {CORE_NAME}; "
    "tee -q -o cells.json stat -json"
)


class Area(NamedTuple):
    """`luts` is LUT4 + 2 * CCU2C."""

    luts: int
    flip_flops: int


def synthesized(design: Design) -> Area:
    """Of the exported Verilog, on an ECP5."""
    verilog = to_verilog(hdl.Core(design), CORE_NAME)

    def make(entry_directory: Path) -> None:
        (entry_directory / f"{CORE_NAME}.v").write_text(verilog)
        with progress.step("Measuring the area"):
            tools.yosys(_SCRIPT, entry_directory)

    entry_directory = caching.cached("area", [verilog, str(tools.versions("yosys"))], make)
    cells = json.loads((entry_directory / "cells.json").read_text())["design"]["num_cells_by_type"]
    return Area(cells.get("LUT4", 0) + 2 * cells.get("CCU2C", 0), cells["TRELLIS_FF"])

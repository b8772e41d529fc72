"""Running the cocotb test behind every bench, on Icarus Verilog or on Verilator."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cocotb_tools.config
from find_libpython import find_libpython

from nearfab import tools
from nearfab.errors import ToolError
from nearfab.sim import replay
from nearfab.sim.verilog import CORE_NAME

_LEAST_VERILATOR = "5.036"  # cocotb's
_GET_VERILATOR = "conda-forge has it: `conda install -c conda-forge verilator`"
_WAVES = f"""module waves;
  initial begin $dumpfile("waves"); $dumpvars(0, {CORE_NAME}); end
endmodule
"""


def _require_icarus() -> None:
    if not (shutil.which("iverilog") and shutil.which("vvp")):
        raise ToolError(
            "Icarus Verilog is not installed: run `sudo apt install iverilog` "
            "or `brew install icarus-verilog`"
        )


def _for_icarus(folder: Path, waves: str | None) -> list[str]:
    (folder / "waves.v").write_text(_WAVES)
    (folder / "options.f").write_text("+timescale+1ns/1ns\n")
    sources = ["design.v", "waves.v"] if waves else ["design.v"]
    tools.run("iverilog", ["iverilog", "-g2005", "-f", "options.f", "-o", "sim", *sources], folder)
    vpi = cocotb_tools.config.lib_entry("vpi", "icarus")
    return ["vvp", "-n", "-m", vpi, "sim", f"-{waves or 'vcd'}"]


def _require_verilator() -> None:
    if not shutil.which("verilator"):
        raise ToolError(f"Verilator is not installed; {_GET_VERILATOR}")
    told = subprocess.run(["verilator", "--version"], capture_output=True, text=True, check=False)
    version = re.search(r"\d+\.\d+", told.stdout)
    if not version or float(version[0]) < float(_LEAST_VERILATOR):
        raise ToolError(
            f"Verilator {version[0] if version else 'of no known version'} is too old: cocotb "
            f"needs {_LEAST_VERILATOR} or later; {_GET_VERILATOR}"
        )


def _for_verilator(folder: Path, waves: str | None) -> list[str]:
    # By names of their own, since make cannot take a path with a space in it.
    (folder / "cocotb").symlink_to(cocotb_tools.config.libs_dir)
    shutil.copy(cocotb_tools.config.share_dir / "lib" / "verilator" / "verilator.cpp", folder)
    command = [
        *("verilator", "--cc", "--exe", "--build", "-j", "0", "-Mdir", ".", "-o", "sim"),
        *("--top-module", CORE_NAME, "--prefix", "Vtop", "--vpi", "--public-flat-rw"),
        *("--timescale", "1ns/1ns", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
        *("-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0"),  # cocotb sets the pace, not the model
        *("-LDFLAGS", "-Wl,-rpath,cocotb -Lcocotb -lcocotbvpi_verilator"),
        *{None: [], "vcd": ["--trace"], "fst": ["--trace-fst"]}[waves],
        *("verilator.cpp", "design.v"),
    ]
    tools.run("verilator", command, folder)
    return ["./sim", *["--trace", "--trace-file", f"waves.{waves}"] * bool(waves)]


class Simulator(NamedTuple):
    """`compile` builds the folder's `design.v`, and gives the command that runs it."""

    require: Callable[[], None]
    compile: Callable[[Path, str | None], list[str]]


SIMULATORS = {
    "icarus": Simulator(_require_icarus, _for_icarus),
    "verilator": Simulator(_require_verilator, _for_verilator),
}


def replayed(folder: Path, simulator: str, waves: Path | None) -> Mapping[str, Any]:
    """The verdict on the folder's design and trace."""
    if (libpython := find_libpython()) is None:
        raise ToolError("cocotb needs Python's shared library: run `sudo apt install python3-dev`")
    environment = {
        **os.environ,
        "GPI_USERS": f"{libpython};{cocotb_tools.config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "COCOTB_TOPLEVEL": CORE_NAME,
        "COCOTB_TEST_MODULES": replay.__name__,
        # Rewriting the asserts of every imported module would take seconds.
        "COCOTB_REWRITE_ASSERTION_FILES": "",
    }
    kind = None if waves is None else "fst" if waves.suffix.lower() == ".fst" else "vcd"
    tools.run("cocotb", SIMULATORS[simulator].compile(folder, kind), folder, environment)
    if not (folder / replay.VERDICT_FILE).exists():
        raise ToolError(f"the cocotb bench did not finish (log: {folder / 'cocotb.log'})")
    verdict: Mapping[str, Any] = json.loads((folder / replay.VERDICT_FILE).read_text())
    return verdict


def read_waveform(work_directory: Path) -> bytes:
    """Return the waveform that `replayed` left in `work_directory`."""
    path = next(path for path in work_directory.glob("waves*") if path.suffix != ".v")
    return path.read_bytes()

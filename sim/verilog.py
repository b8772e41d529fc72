"""From an Amaranth component to Verilog text."""

import re
from pathlib import Path

from amaranth.back.rtlil import convert as convert_to_rtlil
from amaranth.lib import wiring
from pygments.lexers.hdl import SystemVerilogLexer
from pygments.token import Name

from nearfab import caching, tools
from nearfab.errors import InputError

CORE_NAME = "nearfab_core"

READ_RTLIL = "read_rtlil design.il; rename -hide w:*]*; "
"""Amaranth names an array's elements `x[3]`, which Yosys 0.72 can take for bits of `x` and fail."""

# `proc` turns every process into plain assignments. An `always @*` block would stay X under
# -g2012 until one of its inputs changed. With `===`, a Wishbone port can be left unconnected.
# Amaranth repeats the gates that a table shares; merged, they simulate over twice as fast.
_TO_VERILOG = (
    f"{READ_RTLIL}proc -norom; opt_merge t:$not t:$and t:$or; opt_clean; memory_collect; "
    "chtype -map $eq $eqx w:wb_requested %ci1; "
    "attrmap -remove src; attrmap -modattr -remove src -remove generator -remove top; "
    "write_verilog design.v"
)


def require_module_name(name: str) -> None:
    """It is also the start of names in C, and of those of files."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise InputError(
            f"--name must be a letter, then up to 63 letters, digits or _, not {name!r}"
        )
    if next(SystemVerilogLexer().get_tokens(f"{name};"))[0] is not Name:
        raise InputError(f"--name cannot be {name!r}, which is a keyword of Verilog")


def to_rtlil(component: wiring.Component, name: str, platform: object = None) -> str:
    """The design with no source paths in it, so that it is the same text on every machine."""
    text: str = convert_to_rtlil(component, name=name, platform=platform, emit_src=False)
    return text


def to_verilog(component: wiring.Component, name: str) -> str:
    """Verilog-2005 with top module `name`."""
    design = to_rtlil(component, name)

    def convert(folder: Path) -> None:
        (folder / "design.il").write_text(design)
        tools.yosys(_TO_VERILOG, folder)

    key = [design, str(tools.versions("yosys"))]
    return (caching.cached("verilog", key, convert) / "design.v").read_text()

"""From labelled data to a verified classifier on a small FPGA, with open tools only."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearfab import progress
from nearfab.errors import (
    DeviceError,
    FitError,
    InputError,
    MemoryFullError,
    MismatchError,
    NearfabError,
    TimingError,
    ToolError,
)

if TYPE_CHECKING:
    from nearfab.bitstream import build, flash
    from nearfab.boards import BOARDS, Board, add_board
    from nearfab.comparison import compare
    from nearfab.device import Device
    from nearfab.exploring import explore
    from nearfab.export import port_writes, write_verilog
    from nearfab.fitting import load, train
    from nearfab.honn import HONN
    from nearfab.images import figures
    from nearfab.nnin import NNIN
    from nearfab.nosdic import NOSDIC
    from nearfab.running import classify, predict, serve, simulate
    from nearfab.tour import demo

# Loaded on first use: scikit-learn and Amaranth take a second that `--help` should not wait for.
_MODULES = {
    "BOARDS": "boards",
    "Board": "boards",
    "Device": "device",
    "HONN": "honn",
    "NNIN": "nnin",
    "NOSDIC": "nosdic",
    "add_board": "boards",
    "build": "bitstream",
    "classify": "running",
    "compare": "comparison",
    "demo": "tour",
    "explore": "exploring",
    "figures": "images",
    "flash": "bitstream",
    "load": "fitting",
    "port_writes": "export",
    "predict": "running",
    "serve": "running",
    "simulate": "running",
    "train": "fitting",
    "write_verilog": "export",
}

__all__ = [
    "BOARDS",
    "HONN",
    "NNIN",
    "NOSDIC",
    "Board",
    "Device",
    "DeviceError",
    "FitError",
    "InputError",
    "MemoryFullError",
    "MismatchError",
    "NearfabError",
    "TimingError",
    "ToolError",
    "add_board",
    "build",
    "classify",
    "compare",
    "demo",
    "explore",
    "figures",
    "flash",
    "load",
    "port_writes",
    "predict",
    "progress",
    "serve",
    "simulate",
    "train",
    "write_verilog",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'nearfab' has no attribute {name!r}")
    return getattr(import_module(f"nearfab.{_MODULES[name]}"), name)

"""Amaranth components. Those of the data path have golden models in `nearfab.golden`."""

from nearfab.hdl import nearest, nnin, nosdic  # noqa: F401 (each registers a lane or stages)
from nearfab.hdl.accumulator import Accumulator
from nearfab.hdl.buffer import SampleBuffer
from nearfab.hdl.core import Core
from nearfab.hdl.engine import Engine
from nearfab.hdl.finder import ComparatorTree, DecrementFinder
from nearfab.hdl.histogram import Histogram
from nearfab.hdl.honn_engine import HonnEngine
from nearfab.hdl.link import Link
from nearfab.hdl.listing import PairLister, TriangleLister
from nearfab.hdl.minimum import RunningMinimum
from nearfab.hdl.network import Reducer
from nearfab.hdl.output import OutputLayer
from nearfab.hdl.product import ProductUnits, Sigmoid
from nearfab.hdl.ranking import Entrants, Ranking
from nearfab.hdl.readings import Packer, Scaler, Window
from nearfab.hdl.setup import Setup
from nearfab.hdl.sigmapi import Thresholds
from nearfab.hdl.store import Store
from nearfab.hdl.triangles import Binner, PairCoder
from nearfab.hdl.uart import Uart
from nearfab.hdl.weights import WeightStore
from nearfab.hdl.wired import Wired

__all__ = [
    "Accumulator",
    "Binner",
    "ComparatorTree",
    "Core",
    "DecrementFinder",
    "Engine",
    "Entrants",
    "Histogram",
    "HonnEngine",
    "Link",
    "OutputLayer",
    "Packer",
    "PairCoder",
    "PairLister",
    "ProductUnits",
    "Ranking",
    "Reducer",
    "RunningMinimum",
    "SampleBuffer",
    "Scaler",
    "Setup",
    "Sigmoid",
    "Store",
    "Thresholds",
    "TriangleLister",
    "Uart",
    "WeightStore",
    "Window",
    "Wired",
]

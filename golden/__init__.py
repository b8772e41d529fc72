"""The specification: integer models in plain NumPy, as answers and clock by clock."""

from nearfab.golden.accumulator import AccumulatorShape, Lane
from nearfab.golden.core import Design
from nearfab.golden.engine import EngineShape
from nearfab.golden.finder import FINDERS, FinderShape
from nearfab.golden.honn import FloatHonn, Honn, HonnFormat
from nearfab.golden.honn_engine import HonnShape
from nearfab.golden.model import Model
from nearfab.golden.network import ABSENT, Format, Network, Results
from nearfab.golden.nnin import Nnin, NninFormat
from nearfab.golden.nnin_float import FloatNnin
from nearfab.golden.nosdic import DifferenceLane, FloatNosdic, Nosdic, NosdicFormat
from nearfab.golden.piecewise import PiecewiseScaling
from nearfab.golden.placement import Figure, ImageModel, Placement
from nearfab.golden.product import PRODUCTS
from nearfab.golden.readings import ScaledShape
from nearfab.golden.reference import Reference
from nearfab.golden.scaling import Scaling, ValidRange
from nearfab.golden.shape import Shape
from nearfab.golden.sigmapi import SigmaPiLane
from nearfab.golden.sparse import FloatSparse, Sparse, SparseFormat
from nearfab.golden.splitting import SumGraph
from nearfab.golden.warp import Warp
from nearfab.golden.wired import WiredShape

__all__ = [
    "ABSENT",
    "FINDERS",
    "PRODUCTS",
    "AccumulatorShape",
    "Design",
    "DifferenceLane",
    "EngineShape",
    "Figure",
    "FinderShape",
    "FloatHonn",
    "FloatNnin",
    "FloatNosdic",
    "FloatSparse",
    "Format",
    "Honn",
    "HonnFormat",
    "HonnShape",
    "ImageModel",
    "Lane",
    "Model",
    "Network",
    "Nnin",
    "NninFormat",
    "Nosdic",
    "NosdicFormat",
    "PiecewiseScaling",
    "Placement",
    "Reference",
    "Results",
    "ScaledShape",
    "Scaling",
    "Shape",
    "SigmaPiLane",
    "Sparse",
    "SparseFormat",
    "SumGraph",
    "ValidRange",
    "Warp",
    "WiredShape",
]

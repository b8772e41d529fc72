"""The tests' networks of random weights, for figures that no data bears on."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import networks

__all__ = ["networks"]

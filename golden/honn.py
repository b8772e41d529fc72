"""The modified third-order network: each class sums a weight for each triangle of active pixels.

Weights are held as costs, so the smallest total wins. An image is the x and y of its active
pixels, in any order. In an array of images, the rows past an image's last pixel are -1.
"""

from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import ClassVar, Self

import numpy as np

from nearfab.errors import InputError, require_choice, require_range
from nearfab.golden.accumulator import MultiplyLane
from nearfab.golden.arithmetic import (
    Floats,
    Ints,
    bits_for,
    first_minimum,
    largest_of,
    require_floats,
    require_ints,
)
from nearfab.golden.nearest import NearestFormat, NearestNetwork
from nearfab.golden.network import Format
from nearfab.golden.reference import Reference
from nearfab.golden.setup import Store
from nearfab.golden.triangles import FIELD, MAX_REACH, EqualTriangles, Scheme, SimilarTriangles

SCHEMES = ("equal", "similar")
MAX_PIXELS = 2_048


def scheme_of(triangles: str, levels: int, reach: int) -> Scheme:
    require_choice("triangles", triangles, SCHEMES)
    return EqualTriangles(levels, reach) if triangles == "equal" else SimilarTriangles(levels)


def active_pixels(image: Ints) -> Ints:
    return np.asarray(image[image[:, 0] >= 0])


def padded(images: list[Ints], pixels: int) -> Ints:
    """Images of at most so many `pixels` as one array."""
    levels = np.full((len(images), pixels, 2), -1, np.int16)
    for row, image in zip(levels, images, strict=True):
        row[: len(image)] = image
    return levels


@dataclass(frozen=True, kw_only=True)
class HonnFormat(NearestFormat):
    """`features` are bins, `units` classes, and `bits` a weight's. It holds so many `pixels`."""

    name: ClassVar[str] = "honn"
    triangles: str
    levels: int
    reach: int
    pixels: int

    def __post_init__(self) -> None:
        require_range("pixels", self.pixels, 3, MAX_PIXELS)
        require_range("reach", self.reach, 1, MAX_REACH)
        if (self.features, self.units) != (self.scheme.bins, self.classes):
            raise InputError("a HONN has a feature for each bin and a unit for each class")
        super().__post_init__()

    def __str__(self) -> str:
        return f"{self.classes:,} classes at {self.levels} levels and {self.pixels:,} pixels"

    @cached_property
    def scheme(self) -> Scheme:
        return scheme_of(self.triangles, self.levels, self.reach)

    @property
    def terms(self) -> int:
        return comb(self.pixels, 3)

    @property
    def lane(self) -> MultiplyLane:
        return MultiplyLane(bits=bits_for(self.terms), factor_bits=self.bits)

    @property
    def max_distance(self) -> int:
        return self.terms * largest_of(self.bits)

    def with_room(self, units: int, classes: int) -> Self:
        if units:
            raise InputError("a HONN has one unit for each class: reserve --spare-classes")
        return super().with_room(classes, classes)

    def limits(self) -> dict[str, int]:
        return {"classes": self.classes, "bits": self.bits, "pixels": self.pixels}

    def options(self) -> dict[str, object]:
        sides = {"a longest side of": self.reach} if self.triangles == "equal" else {}
        return {"--triangles": self.triangles, "--levels": self.levels, **sides}


@dataclass(frozen=True, eq=False)
class Honn(NearestNetwork):
    """`costs` by class and bin."""

    name: ClassVar[str] = HonnFormat.name
    format: HonnFormat
    costs: Ints
    max_known: int | None = None

    def __post_init__(self) -> None:
        sizes = self.format
        require_ints(
            "costs", self.costs, (sizes.classes, sizes.features), 0, largest_of(sizes.bits)
        )
        object.__setattr__(self, "unit_labels", np.arange(sizes.classes))

    @property
    def weights(self) -> Ints:
        return self.costs

    def stores(self, engine: Format, unit_lanes: int) -> dict[str, Store]:
        """Its units are the classes in order, so they need no labels."""
        return {}

    def histograms(self, levels: Ints) -> Ints:
        require_ints("pixels", levels, (len(levels), self.format.pixels, 2), -1, FIELD - 1)
        rows = [self.format.scheme.histogram(active_pixels(image)) for image in levels]
        return np.array(rows, np.int64).reshape(-1, self.format.features)

    def totals(self, levels: Ints) -> Ints:
        costs = self.costs.astype(np.int64)
        rows = [costs @ self.histograms(image[None])[0] for image in levels]
        return np.array(rows, np.int64).reshape(-1, len(costs))

    def mean_terms(self, levels: Ints) -> float:
        return float(np.mean([comb(len(active_pixels(image)), 3) for image in levels]))

    def edge_samples(self) -> Ints:
        """The corners of the field, a line, and one pixel many times over."""
        corners = (FIELD - 1) * np.array([[0, 0], [1, 1], [0, 1], [1, 0]])
        line = np.array([[100 + 9 * step, 100] for step in range(7)])
        images: list[Ints] = [corners, line, np.full((5, 2), 77)]
        return padded([image[: self.format.pixels] for image in images], self.format.pixels)

    def made_up_samples(self, count: int, rng: np.random.Generator) -> Ints:
        sizes = self.format
        lengths = rng.integers(3, min(sizes.pixels, 24) + 1, count)
        spread = min(sizes.reach, FIELD)
        return padded([rng.integers(spread, size=(length, 2)) for length in lengths], sizes.pixels)


@dataclass(frozen=True, eq=False)
class FloatHonn(Reference):
    """`weights` by class and bin, on each bin's share of an image's triangles. The largest wins."""

    weights: Floats

    def check(self, format: Format) -> None:
        require_floats("weights", self.weights, (format.classes, format.features))

    def classify(self, samples: Floats) -> Ints:
        return first_minimum(-samples @ self.weights.T)

"""HONN's weight sharing: each pair of pixels gets a code, and three codes give a triangle's bin."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import ClassVar

import numpy as np

from nearfab.errors import InputError, require_range
from nearfab.golden.arithmetic import Ints, bits_for, ceil_div

COORDINATE_BITS = 8
FIELD = 1 << COORDINATE_BITS
MAX_REACH = 362  # the field's diagonal
MEASURE_BITS = 17
"""Two table entries of 16 bits, summed."""


@dataclass(frozen=True)
class Scheme(ABC):
    """A pair's code is the number of `thresholds` that its measure reaches, of `levels` - 1."""

    levels: int
    sorts: ClassVar[int]

    @property
    def code_bits(self) -> int:
        return bits_for(self.levels - 1)

    @property
    def binning_cycles(self) -> int:
        """Two for each sort of three values, and the rest for the arithmetic."""
        return 2 * self.sorts + 3

    @property
    @abstractmethod
    def bins(self) -> int: ...

    @property
    @abstractmethod
    def tables(self) -> tuple[Ints, Ints]:
        """The two parts of a measure, by a pair's extent along each axis."""

    @property
    @abstractmethod
    def thresholds(self) -> Ints: ...

    @abstractmethod
    def measures(self, across: Ints, down: Ints) -> Ints: ...

    @abstractmethod
    def bins_of(self, codes: Ints) -> Ints:
        """The bin of each triangle, whose three codes lie along the first axis."""

    def codes(self, one: Ints, other: Ints) -> Ints:
        """For pixels with x and y along the last axis."""
        steps = np.asarray(other, np.int32) - one
        return np.searchsorted(
            self.thresholds, self.measures(steps[..., 0], steps[..., 1]), "right"
        )

    @cached_property
    def _bin_table(self) -> Ints:
        return self.bins_of(np.indices((self.levels,) * 3).reshape(3, -1))

    def histogram(self, pixels: Ints) -> Ints:
        """The number of triangles in each bin, of all that three of `pixels` make."""
        count, levels = len(pixels), self.levels
        codes = self.codes(pixels[:, None], pixels)
        # Pairs (j, k) with k < j, in the order of j, so that those below any i come first.
        j, k = np.tril_indices(count, -1)
        last_sides, by_sides = codes[j, k], np.zeros(levels**3, np.int64)
        keys: list[Ints] = []
        for i in range(2, count):
            pairs = comb(i, 2)
            key = np.repeat(codes[i, :i] * levels**2, np.arange(i))
            key += (codes[i] * levels).take(k[:pairs])
            key += last_sides[:pairs]
            keys.append(key)
            if i == count - 1 or len(keys) * pairs > 4 * len(by_sides):
                by_sides += np.bincount(np.concatenate(keys), minlength=len(by_sides))
                keys.clear()
        return np.bincount(self._bin_table, by_sides, self.bins).astype(np.int64)


@dataclass(frozen=True)
class EqualTriangles(Scheme):
    """The paper's: sides in `levels` even steps of length up to `reach`, in any order."""

    reach: int
    sorts = 1

    def __post_init__(self) -> None:
        require_range("levels", self.levels, 2, 32)
        require_range("reach", self.reach, 1, MAX_REACH)

    @property
    def bins(self) -> int:
        return comb(self.levels + 2, 3)

    @cached_property
    def tables(self) -> tuple[Ints, Ints]:
        return np.arange(FIELD) ** 2, np.arange(FIELD) ** 2

    @cached_property
    def thresholds(self) -> Ints:
        lengths = range(self.reach, self.reach * self.levels, self.reach)
        return np.array([ceil_div(length**2, self.levels**2) for length in lengths])

    def measures(self, across: Ints, down: Ints) -> Ints:
        return np.asarray(across * across + down * down)

    def bins_of(self, codes: Ints) -> Ints:
        a, b, c = np.sort(codes, axis=0)
        return np.asarray(c * (c + 1) * (c + 2) // 6 + b * (b + 1) // 2 + a)


@dataclass(frozen=True)
class SimilarTriangles(Scheme):
    """The older scheme: sides in `levels` directions, and a bin for the two smallest angles."""

    sorts = 2
    ANGLE_BITS: ClassVar[int] = 4
    _STEPS: ClassVar[int] = 4_096  # of a logarithm
    _ZERO: ClassVar[int] = 40_000

    def __post_init__(self) -> None:
        require_range("levels", self.levels, 6, 62)
        if self.levels % 2:
            raise InputError(f"similar triangles need an even number of levels, not {self.levels}")

    @property
    def bins(self) -> int:
        return self.levels // 6 + 1 << self.ANGLE_BITS

    @cached_property
    def tables(self) -> tuple[Ints, Ints]:
        """Their sum is the logarithm of a slope, and least for a slope of 0."""
        logs = np.rint(np.log(np.arange(1, FIELD)) * self._STEPS).astype(int)
        return np.pad(self._ZERO - logs, (1, 0)), np.pad(self._ZERO + logs, (1, 0))

    @cached_property
    def thresholds(self) -> Ints:
        slopes = np.tan(np.arange(1, self.levels // 2) * np.pi / self.levels)
        quadrant = 2 * self._ZERO + np.rint(np.log(slopes) * self._STEPS).astype(int)
        return np.concatenate([quadrant, np.pad(quadrant, (1, 0)) + (1 << MEASURE_BITS)])

    def measures(self, across: Ints, down: Ints) -> Ints:
        # The second quadrant is turned into the first, so a quarter turn is exact.
        second = (down != 0) & (across * down <= 0)
        run, rise = np.abs(np.where(second, [down, across], [across, down]))
        return np.asarray(self.tables[0][run] + self.tables[1][rise] + (second << MEASURE_BITS))

    def bins_of(self, codes: Ints) -> Ints:
        a, b, c = np.sort(codes, axis=0)
        smallest, middle, _ = np.sort([b - a, c - b, self.levels - (c - a)], axis=0) >> 1
        return np.asarray(smallest << self.ANGLE_BITS | middle)

"""From the user's units to the integer levels that the chip takes."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearfab.errors import InputError, require_range
from nearfab.golden.arithmetic import (
    Floats,
    Ints,
    quantise,
    require_floats,
    require_ints,
    row_chunks,
)

MAX_BITS = 16
MULTIPLIER_BITS = 12
RANGE_MARGIN = 0.5
"""How far a valid range extends on each side of a trained range, in units of its width."""


def has_reserved_level(levels: ArrayLike, max_level: int) -> NDArray[np.bool_]:
    """Return whether any level along the last axis is 0 or `max_level`.

    A model with a range check reserves those two for values below and above its valid range.
    """
    return np.asarray((np.equal(levels, 0) | np.equal(levels, max_level)).any(axis=-1))


@dataclass(frozen=True, eq=False)
class ValidRange:
    """Each feature's raw values, `low` to `high` inclusive, that are not out of range."""

    low: Floats
    high: Floats

    def find_violations(self, samples: Floats) -> NDArray[np.bool_]:
        """Return which values of `samples`, of shape (rows, features), are out of range."""
        return (samples < self.low) | (samples > self.high)


@dataclass(frozen=True, eq=False)
class Scaling:
    """For each feature, `level = round((clip(x, low, high) - low) * multiplier / 2**shift)`.

    Levels saturate at `bits` bits. A feature that held whole numbers in training has whole `low`
    and `high`, so integer arithmetic gives the same level, as on the chip.
    """

    kind: ClassVar[str] = "linear"
    low: Floats
    high: Floats
    multiplier: Ints
    shift: Ints
    bits: int

    def __post_init__(self) -> None:
        shape = (self.low.size,)
        require_range("bits", self.bits, 1, MAX_BITS)
        require_floats("low", self.low, shape)
        require_floats("high", self.high, shape)
        require_ints("multiplier", self.multiplier, shape, 0, 1 << MULTIPLIER_BITS)
        require_ints("shift", self.shift, shape, -1100, 1100)
        if (self.low > self.high).any():
            raise InputError("a feature's low end lies above its high end")
        with np.errstate(all="ignore"):
            require_floats("ranges in levels", (self.high - self.low) * self.gain, shape)

    @classmethod
    def from_gain(cls, low: Floats, high: Floats, gain: Floats, bits: int) -> Self:
        """The scaling nearest to `gain` levels for each of the user's units."""
        fraction, exponent = np.frexp(gain)
        multiplier = np.round(np.ldexp(fraction, MULTIPLIER_BITS)).astype(np.int32)
        return cls(low, high, multiplier, MULTIPLIER_BITS - exponent, bits)

    @property
    def feature_count(self) -> int:
        return self.low.size

    @property
    def clip_range(self) -> tuple[Floats, Floats]:
        """Each feature's raw values between which its level varies."""
        return self.low, self.high

    @property
    def gain(self) -> Floats:
        return np.ldexp(self.multiplier.astype(np.float64), -self.shift)

    def levels(self, samples: Floats) -> Ints:
        """By row and feature."""
        levels, gain = np.empty(samples.shape, np.int32), self.gain
        for rows in row_chunks(*samples.shape):
            scaled = (np.clip(samples[rows], self.low, self.high) - self.low) * gain
            levels[rows] = quantise(scaled, self.bits)
        return levels

    def invert_levels(self, levels: Ints) -> Floats:
        """Return the raw values at `levels`, of shape (rows, features)."""
        return self.low + levels / np.where(self.gain > 0, self.gain, np.inf)

    def describe(self) -> dict[str, Any]:
        """Return the formula and its arrays, for a core's JSON."""
        return {
            "formula": (
                "min(floor((clip(x, low, high) - low) * multiplier / 2^shift + 1/2), "
                "2^feature_bits - 1)"
            ),
            "low": self.low.tolist(),
            "high": self.high.tolist(),
            "multiplier": self.multiplier.tolist(),
            "shift": self.shift.tolist(),
        }

"""Piecewise-linear scaling, from raw feature values to levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from nearfab.errors import InputError, require_range
from nearfab.golden.arithmetic import Floats, Ints, largest_of, require_ints, row_chunks
from nearfab.golden.scaling import Scaling

BASE_FRACTION_BITS = 4
"""The bits of a segment's `base` below the binary point."""
BASE_ONE = 1 << BASE_FRACTION_BITS
MAX_SEGMENTS = 64


@dataclass(frozen=True, eq=False)
class PiecewiseScaling:
    """Several linear segments for each feature. All arrays have shape (features, segments).

    A value x takes the last segment whose `low` is at most x, or else the first. There,

        offset = floor((clip(x, low, high) - low) * multiplier * 16 / 2**shift)
        level = min((offset + base + 8) >> 4, 2**bits - 1)

    so `base` is the level at `low`, in sixteenths. A feature with fewer segments repeats its last.
    For a feature that held integers in training, `low` and `high` are integers.
    """

    kind: ClassVar[str] = "piecewise"
    low: Floats
    high: Floats
    multiplier: Ints
    shift: Ints
    bits: int
    base: Ints

    def __post_init__(self) -> None:
        shapes = {array.shape for array in (self.low, self.high, self.multiplier, self.shift)}
        if len(shapes) > 1 or self.low.ndim != 2:
            raise InputError(f"segments must have one shape (features, segments), not {shapes}")
        require_range("the number of segments", self.segment_count, 1, MAX_SEGMENTS)
        _ = self.gain  # which validates each segment
        require_ints("base", self.base, self.low.shape, 0, largest_of(self.bits) * BASE_ONE)
        if (np.diff(self.low) < 0).any():
            raise InputError("each feature's segments must be sorted by low")

    @classmethod
    def from_segments(
        cls, features: list[list[tuple[float, float, float, float]]], bits: int
    ) -> Self:
        """Build it from each feature's segments, as (low, high, level at low, level at high).

        Slopes are rounded down, so that no segment passes its level at `high`.
        """
        segment_count = max(map(len, features))
        padded = [
            segments + segments[-1:] * (segment_count - len(segments)) for segments in features
        ]
        low, high, first_level, last_level = np.moveaxis(np.array(padded, float), 2, 0)
        slopes = (last_level - first_level) / np.where(high > low, high - low, np.inf)
        linear = Scaling.from_gain(low.ravel(), high.ravel(), slopes.ravel(), bits)
        # The tolerance keeps a slope that is exact but for floating-point error.
        is_rounded_up = linear.gain > slopes.ravel() * (1 + 1e-9)
        multiplier = (linear.multiplier - is_rounded_up).reshape(low.shape)
        base = np.rint(first_level * BASE_ONE).astype(np.int32)
        return cls(low, high, multiplier, linear.shift.reshape(low.shape), bits, base)

    @classmethod
    def from_linear(cls, scaling: Scaling) -> Self:
        """Return `scaling` as one segment for each feature, which gives the same levels."""
        arrays: list[Any] = [scaling.low, scaling.high, scaling.multiplier, scaling.shift]
        low, high, multiplier, shift = (array[:, None] for array in arrays)
        return cls(low, high, multiplier, shift, scaling.bits, np.zeros(low.shape, np.int32))

    @property
    def feature_count(self) -> int:
        return len(self.low)

    @property
    def segment_count(self) -> int:
        return int(self.low.shape[1])

    @cached_property
    def gain(self) -> Floats:
        """Each segment's slope, in levels for each raw unit."""
        arrays: list[Any] = [self.low, self.high, self.multiplier, self.shift]
        low, high, multiplier, shift = (array.ravel() for array in arrays)
        return Scaling(low, high, multiplier, shift, self.bits).gain.reshape(self.low.shape)

    @cached_property
    def _knots(self) -> list[tuple[Floats, Floats]]:
        """For each feature, the raw values and the levels at the ends of its sloped segments."""
        first_levels = self.base / BASE_ONE
        last_levels = first_levels + (self.high - self.low) * self.gain
        knots: list[tuple[Floats, Floats]] = []
        for feature, is_sloped in enumerate(self.gain > 0):
            if not is_sloped.any():
                # Any others than the feature's own segment belong to a range check.
                constant = np.unique(self.low[feature])[-2:][:1]
                knots.append((constant, np.zeros(1)))
                continue
            values = np.r_[self.low[feature, is_sloped], self.high[feature, is_sloped]]
            levels = np.r_[first_levels[feature, is_sloped], last_levels[feature, is_sloped]]
            knots.append((np.sort(values), np.sort(levels)))
        return knots

    @property
    def clip_range(self) -> tuple[Floats, Floats]:
        """Each feature's raw values between which its level varies."""
        low, high = np.array([values[[0, -1]] for values, _ in self._knots]).T
        return low, high

    def levels(self, samples: Floats) -> Ints:
        """Return the levels of `samples`, of shape (rows, features)."""
        levels = np.empty(samples.shape, np.int32)
        first_indices = np.arange(self.feature_count) * self.segment_count
        for rows in row_chunks(*samples.shape):
            values = samples[rows]
            indices = np.tile(first_indices, (len(values), 1))
            for starts in self.low.T[1:]:
                indices += values >= starts
            low = self.low.take(indices)
            distances = np.clip(values, low, self.high.take(indices)) - low
            rises = np.minimum(distances * self.gain.take(indices), largest_of(self.bits))
            offsets = (rises * BASE_ONE).astype(np.int32)
            rounded = offsets + self.base.take(indices) + BASE_ONE // 2 >> BASE_FRACTION_BITS
            levels[rows] = np.minimum(rounded, largest_of(self.bits))
        return levels

    def invert_levels(self, levels: Ints) -> Floats:
        """Return raw values within `clip_range` that lie nearest to `levels`, (rows, features)."""
        columns = [
            np.interp(column, knot_levels, knot_values)
            for column, (knot_values, knot_levels) in zip(levels.T, self._knots, strict=True)
        ]
        return np.column_stack(columns)

    def describe(self) -> dict[str, Any]:
        """Return the formula and its arrays, for a core's JSON."""
        formula = (
            "min((floor((clip(x, low, high) - low) * multiplier * 16 / 2^shift) + base + 8) >> 4, "
            "2^feature_bits - 1), in the last segment whose low is at most x, or else the first"
        )
        segments = {
            "low": self.low.tolist(),
            "high": self.high.tolist(),
            "multiplier": self.multiplier.tolist(),
            "shift": self.shift.tolist(),
            "base": self.base.tolist(),
        }
        return {"formula": formula, "segments": segments}


TableScaling = Scaling | PiecewiseScaling

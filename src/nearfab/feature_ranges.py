"""The values that features may take in training, and the ranges that a user reserves for them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearfab.errors import InputError
from nearfab.golden.arithmetic import Floats
from nearfab.headers import fold, to_float

MAX_MAGNITUDE = 1e100
MIN_SPAN = 1e-100
"""Within these two, no square, sum or reciprocal in training overflows."""


class FeatureNames(NamedTuple):
    """The features' column `names`, if they have any, and their column `numbers` from 1."""

    names: Sequence[str] | None
    numbers: Sequence[int]

    def describe(self, index: int) -> str:
        return f"column {self.names[index] if self.names else self.numbers[index]!r}"

    def find_index(self, column: object) -> int:
        """Return the feature for a name, a column number as text, or an index from 0."""
        if isinstance(column, int | np.integer) and 0 <= column < len(self.numbers):
            return int(column)
        if isinstance(column, str):
            names = list(self.names or ())
            if column in names:
                return names.index(column)
            folded_names = list(map(fold, names))
            if folded_names.count(fold(column)) == 1:
                return folded_names.index(fold(column))
            if column.isdecimal() and int(column) in self.numbers:
                return self.numbers.index(int(column))
        shown = ", ".join(map(repr, list(self.names or self.numbers)[:8]))
        raise InputError(
            f"--range names {column!r}, which is not a feature; the features are in columns "
            f"{shown}{', ...' if len(self.numbers) > 8 else ''}"
        )


def require_trainable_values(samples: Floats, features: FeatureNames) -> None:
    """Refuse a feature of `samples`, (rows, features), that is too large or varies too little."""
    low, high = samples.min(axis=0), samples.max(axis=0)
    for index in np.flatnonzero((low < -MAX_MAGNITUDE) | (high > MAX_MAGNITUDE)).tolist():
        raise InputError(
            f"{features.describe(index)} runs from {low[index]:.3g} to {high[index]:.3g}, and a "
            f"feature must lie within ±{MAX_MAGNITUDE:g}: rescale it, or remove those rows"
        )
    for index in np.flatnonzero((high > low) & (high - low < MIN_SPAN)).tolist():
        raise InputError(
            f"{features.describe(index)} varies by only {high[index] - low[index]:.3g}, and a "
            f"feature must be constant or vary by {MIN_SPAN:g}: rescale it, or drop it"
        )


def _split_option(text: object) -> tuple[str, list[str]]:
    column, separator, ends = str(text).rpartition("=")
    if not separator:
        raise InputError(f"--range must be COLUMN=LOW:HIGH, such as temp=0:700, not {text!r}")
    return column.strip(), ends.split(":")


def parse_ranges(ranges: Any, features: FeatureNames) -> dict[int, tuple[float, float]]:
    """Return the (low, high) of `ranges` by feature index.

    `ranges` maps columns to pairs of numbers, or is one or more texts `COLUMN=LOW:HIGH`.
    """
    if isinstance(ranges, Mapping):
        items = list(ranges.items())
    else:
        items = list(map(_split_option, np.ravel(() if ranges is None else ranges).tolist()))
    bounds = {}
    for column, ends in items:
        values = [to_float(str(end)) for end in np.ravel(ends)]
        low, high = values if len(values) == 2 else (math.nan, math.nan)
        if not -MAX_MAGNITUDE <= low < high <= MAX_MAGNITUDE:
            raise InputError(
                f"--range of {column!r} must be two numbers LOW:HIGH, with LOW below HIGH and both "
                f"within ±{MAX_MAGNITUDE:g}, not {':'.join(map(str, np.ravel(ends)))}"
            )
        if (index := features.find_index(column)) in bounds:
            raise InputError(f"--range is given twice for {features.describe(index)}")
        bounds[index] = low, high
    return bounds

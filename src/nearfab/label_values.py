"""Whether a column's values are class labels or a measurement."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearfab.golden.arithmetic import Floats, Ints
from nearfab.golden.network import MAX_CLASSES
from nearfab.headers import to_float

# Numbers of distinct values.
FEW_VALUES = 5  # fewer numbers are class labels, even with one row each
SEVERAL_VALUES = 10  # fewer numbers that repeat are class labels, such as grades from 3 to 9
MANY_VALUES = 20  # a table typed by hand has fewer classes of one row
_MAX_ONE_ROW_CLASSES = 100

_MAX_DISTINCT_FRACTION = 0.9  # of the rows, in a table with over `_MAX_ONE_ROW_CLASSES` values
_MIN_CODE_DENSITY = 0.8  # of the codes up to the largest, since some classes may be absent
_MIN_TAIL_FRACTION = 0.1  # of a measurement's values, in its tails, occur in one row
_MAX_BALANCED_RATIO = 4  # of the largest class to the smallest; a measurement has rarer tails


@dataclass(frozen=True)
class ValueCounts:
    """The row count of each distinct value of a column, and the values that are `numbers`."""

    counts: Ints
    numbers: Floats

    @classmethod
    def from_column(cls, column: NDArray[Any]) -> Self:
        """Count the values of a `column` of text or of numbers."""
        values, counts = np.unique(column, return_counts=True)
        if values.dtype.kind == "U":
            values = np.array([to_float(value) for value in values.tolist()])
        return cls(counts, values[np.isfinite(values)])

    @property
    def value_count(self) -> int:
        return len(self.counts)

    @cached_property
    def row_count(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def singleton_count(self) -> int:
        """The number of values that occur in one row."""
        return int(np.count_nonzero(self.counts == 1))

    @property
    def is_numeric(self) -> bool:
        """A few other values, such as `?`, do not make a column text."""
        return 2 * len(self.numbers) > self.value_count

    @cached_property
    def is_fractional(self) -> bool:
        return self.is_numeric and bool((self.numbers != np.round(self.numbers)).any())

    @cached_property
    def is_class_codes(self) -> bool:
        """Whether the values are integers counted from 0 or 1, with perhaps -1 among them."""
        if not self.is_numeric or self.is_fractional or self.numbers.min() not in (-1, 0, 1):
            return False
        return bool(len(self.numbers) >= _MIN_CODE_DENSITY * self.numbers.max())

    @property
    def is_mostly_singletons(self) -> bool:
        return 2 * self.singleton_count > self.value_count

    @property
    def is_balanced(self) -> bool:
        return bool(
            self.counts.min() > 1 and self.counts.max() <= _MAX_BALANCED_RATIO * self.counts.min()
        )

    @property
    def has_equal_counts(self) -> bool:
        """Whether every value repeats equally often, as the classes of a planned experiment do."""
        return bool(self.counts.min() > 1 and np.ptp(self.counts) <= self.counts.min() // 10)


def is_unmistakable_measurement(values: ValueCounts) -> bool:
    """Whether `values` are refused even where --label names their column."""
    max_class_count = max(_MAX_ONE_ROW_CLASSES, _MAX_DISTINCT_FRACTION * values.row_count)
    if values.value_count > min(MAX_CLASSES, max_class_count):
        return True
    if not values.is_numeric or values.is_class_codes or not values.is_mostly_singletons:
        return False
    return values.value_count > (MANY_VALUES if values.is_fractional else _MAX_ONE_ROW_CLASSES)


def is_plain_measurement(values: ValueCounts) -> bool:
    """Whether `values` are refused under a name such as `label`."""
    if not values.is_numeric or values.is_class_codes or values.has_equal_counts:
        return False
    if values.is_fractional:
        return values.value_count >= (FEW_VALUES if values.is_mostly_singletons else MANY_VALUES)
    if values.singleton_count >= _MIN_TAIL_FRACTION * values.value_count:
        return values.value_count >= MANY_VALUES
    return values.value_count > _MAX_ONE_ROW_CLASSES and not values.is_balanced


def is_likely_measurement(values: ValueCounts) -> bool:
    """Whether `values` are refused where only their position makes them the label."""
    if not values.is_numeric:
        return values.value_count >= MANY_VALUES and 2 * values.singleton_count > values.row_count
    if values.is_class_codes:
        return values.value_count >= MANY_VALUES and values.is_mostly_singletons
    if values.is_mostly_singletons:
        return values.value_count >= FEW_VALUES
    if values.has_equal_counts:
        return False
    if values.is_balanced and not values.is_fractional:
        return values.value_count >= MANY_VALUES
    return values.value_count >= SEVERAL_VALUES


def is_plausible_label(values: ValueCounts) -> bool:
    """Whether a column of `values` that is not the label could be suggested as one."""
    has_repeats = 2 <= values.value_count <= values.row_count / 2
    return has_repeats and not is_likely_measurement(values)

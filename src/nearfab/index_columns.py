"""Columns with no heading: the row index that pandas and R write, or a feature."""

import re
from collections.abc import Sequence

import numpy as np

from nearfab.golden.arithmetic import Floats

INDEX_HEADING = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.1")
"""What pandas and R call a first column that had no heading."""
GENERATED_NAME = re.compile(r"column \d+")
_PLACEHOLDER_NAME = re.compile(rf"{GENERATED_NAME.pattern}|Unnamed: \d+(\.\d+)?|\.\.\.\d+")

_MIN_MONOTONIC_ROWS = 10  # 2 in 10! orders of a measurement are monotonic
_MIN_COUNTER_ROWS = 3


def generate_name(column_index: int) -> str:
    return f"column {column_index + 1}"


def is_placeholder(name: str) -> bool:
    """Whether nearfab, pandas or R generated `name` for a column with no heading."""
    return bool(_PLACEHOLDER_NAME.fullmatch(name))


def is_row_counter(values: Sequence[float] | Floats) -> bool:
    """Whether `values` are at least three integers that rise by 1 from each row to the next."""
    if len(values) < _MIN_COUNTER_ROWS or values[0] % 1:
        return False
    return bool((np.diff(values) == 1).all())


def is_row_index(values: Sequence[float]) -> bool:
    """Whether the first `values` of a column, with NaN for text, look like a row index.

    An index holds text, distinct or counting integers, or times in order.
    """
    numbers = np.array(values)
    numbers = numbers[np.isfinite(numbers)]
    if 2 * len(numbers) <= len(values):
        return True
    steps = np.diff(numbers)
    if (numbers % 1 == 0).all() and numbers.min() >= 0:
        is_distinct = len(np.unique(numbers)) == len(numbers)
        # The index of concatenated frames restarts.
        is_counting = 2 * np.count_nonzero(steps == 1) > len(steps)
        if is_distinct or is_counting:
            return True
    if len(numbers) < _MIN_COUNTER_ROWS or not steps.any():
        return False
    if len(numbers) < _MIN_MONOTONIC_ROWS:
        return bool(np.allclose(steps, steps[0]))
    # A few levels in order are a setting that the rows were sorted by, not a time.
    is_monotonic = (steps >= 0).all() or (steps <= 0).all()
    return bool(is_monotonic and np.count_nonzero(steps) + 1 >= _MIN_MONOTONIC_ROWS)

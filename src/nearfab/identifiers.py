"""IDs, clocks, counters and recording numbers: columns that describe the log, not the sample.

As a feature, one scores well in training and fails on the next recording.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nearfab.column_names import NameKind, classify_name, is_ambiguous_recording_name, is_id_name
from nearfab.golden.arithmetic import Floats, Ints
from nearfab.leakage import detect_label_leakage

_QUANTITY = re.compile(r"[-+]?[\d.,]+ ?[^\W\d_]{1,4}(/\w{1,3})?")  # such as 2.5 kg
_MIN_ROWS = 20  # fewer may count or rise by chance
_MIN_DISTINCT_FRACTION = 0.98  # of an ID's values; a few rows may be duplicates
_MIN_REGULAR_FRACTION = 0.8  # of a clock's steps; the rest are restarts, one in five rows at most
_MIN_TREND_Z_SCORE = 4  # of rises against falls; noise reaches it in 1 of 16,000 columns
_MIN_CLOCK_VALUES = 10  # fewer values in order may be the levels of a setting
_MIN_RECORDING_ROWS = 3  # on average
_UNIX_TIME_RANGE = (1.2e9, 2.2e9)  # in seconds, the years 2008 to 2039
_UNIX_TIME_UNITS = (1, 1e3, 1e6, 1e9)
_SCREENED_ROWS = 256  # enough for nearly every measurement to repeat a value under two labels
_CHUNK_CELLS = 1 << 18  # few enough to stay in the processor's cache


class Action(Enum):
    OMIT = auto()
    """Leave the column out, and say so."""
    ASK_GROUP = auto()
    """Refuse the table, and suggest --group first."""
    ASK_DROP = auto()
    """Refuse the table, and suggest --drop first."""
    ASK_LABEL = auto()
    """Refuse the table, and suggest --label first."""


@dataclass(frozen=True)
class Finding:
    """Why a column is no feature. `cause` continues a sentence that starts with the column."""

    action: Action
    cause: str


_ID = Finding(Action.OMIT, "looks like an ID")
_CLOCK = Finding(Action.OMIT, "looks like a clock or a counter that gives the label away")
_NAMED_RECORDING = Finding(
    Action.ASK_GROUP, "has the name of a recording or a subject, and repeats its values"
)
_REPEATED_ID = Finding(
    Action.ASK_GROUP,
    "has the name of an ID, and its repeated values keep to one label or one run of rows",
)
_UNNAMED_RECORDING = Finding(
    Action.ASK_GROUP,
    "repeats each value under one label, as a recording number does, so it gives the label away",
)
_ORDERED = Finding(
    Action.ASK_DROP,
    "nearly always rises or falls, as a clock or a counter does, and gives the label away",
)
_SHUFFLED_CLOCK = Finding(
    Action.ASK_DROP, "has the name or the values of a clock, and gives the label away"
)


def inspect_text_column(name: str, cells: Sequence[str]) -> Finding:
    """Return what to do with a column of text, given its first `cells`."""
    has_repeats = len(set(cells)) < len(cells)
    is_recording = classify_name(name) is NameKind.RECORDING
    example = f"holds text such as {cells[0][:40]!r}"
    if is_recording and has_repeats:
        return Finding(Action.ASK_GROUP, f"{example}, which names a recording or a subject")
    is_id = is_recording or is_id_name(name) or (not has_repeats and len(cells) >= _MIN_ROWS)
    if is_id and not any(map(_QUANTITY.fullmatch, cells)):
        return _ID
    return Finding(Action.ASK_LABEL, f"{example}, and a feature must be a number")


def inspect_numeric_columns(
    names: Sequence[str], samples: Floats, class_indices: Ints
) -> Iterator[tuple[int, Finding]]:
    """Yield the index and the finding of each column of `samples` that may be no feature."""
    row_pairs = _pair_rows_within_classes(class_indices)
    rise_counts, fall_counts = _count_rises_and_falls(samples, row_pairs)
    move_counts = rise_counts + fall_counts
    trend_counts = np.maximum(rise_counts, fall_counts)
    has_trend = (move_counts > 0) & (trend_counts >= _MIN_REGULAR_FRACTION * move_counts)
    is_significant = (rise_counts - fall_counts) ** 2 >= _MIN_TREND_Z_SCORE**2 * move_counts
    is_unix_time = _find_unix_times(samples)
    is_suspect = has_trend | is_unix_time | _screen_for_keys(samples, class_indices)
    for index, name in enumerate(names):
        if not is_suspect[index] and classify_name(name) is NameKind.OTHER:
            continue
        column = _Column(
            name=name,
            values=np.ascontiguousarray(samples[:, index]),
            class_indices=class_indices,
            row_pairs=row_pairs,
            is_unix_time=bool(is_unix_time[index]),
            has_trend=bool(has_trend[index]),
            has_significant_trend=bool(has_trend[index] and is_significant[index]),
        )
        with np.errstate(over="ignore", invalid="ignore"):  # a step between huge values
            finding = _detect_id(column) or _detect_recording(column) or _detect_clock(column)
        if finding:
            yield index, finding


def _find_unix_times(samples: Floats) -> NDArray[np.bool_]:
    """Return which columns hold only plausible Unix times, in seconds or a smaller unit."""
    earliest, latest = np.outer(_UNIX_TIME_RANGE, _UNIX_TIME_UNITS)[..., None]
    is_within = (samples.min(axis=0) >= earliest) & (samples.max(axis=0) <= latest)
    return np.asarray(is_within.any(axis=0))


def _pair_rows_within_classes(class_indices: Ints) -> Ints:
    """Return each row's index beside that of the next row of its class, in shape (pairs, 2)."""
    order = np.argsort(class_indices, kind="stable")
    is_same_class = np.diff(class_indices[order]) == 0
    return np.column_stack([order[:-1][is_same_class], order[1:][is_same_class]])


def _count_rises_and_falls(samples: Floats, row_pairs: Ints) -> tuple[Ints, Ints]:
    rise_counts = np.zeros(samples.shape[1], np.int64)
    fall_counts = np.zeros_like(rise_counts)
    chunk_size = _CHUNK_CELLS // samples.shape[1] + 1
    for start in range(0, len(row_pairs), chunk_size):
        pairs = row_pairs[start : start + chunk_size]
        earlier, later = samples[pairs[:, 0]], samples[pairs[:, 1]]
        rise_counts += (later > earlier).sum(axis=0, dtype=np.int32)
        fall_counts += (later < earlier).sum(axis=0, dtype=np.int32)
    return rise_counts, fall_counts


def _screen_for_keys(samples: Floats, class_indices: Ints) -> NDArray[np.bool_]:
    """Mark the columns that, in some of the rows, hold integers with one label for each value."""
    stride = len(samples) // _SCREENED_ROWS + 1
    values = samples[::stride]
    order = np.argsort(values, axis=0)
    sorted_values = np.take_along_axis(values, order, axis=0)
    is_repeat = sorted_values[1:] == sorted_values[:-1]
    is_other_class = np.diff(class_indices[::stride][order], axis=0) != 0
    is_integer = (values == np.round(values)).all(axis=0)
    return np.asarray(is_integer & ~(is_repeat & is_other_class).any(axis=0))


@dataclass(frozen=True, kw_only=True)
class _Column:
    """A column's `values`. It `has_trend` if it nearly always rises, or falls, in each class."""

    name: str
    values: Floats
    class_indices: Ints
    row_pairs: Ints
    is_unix_time: bool
    has_trend: bool
    has_significant_trend: bool

    @cached_property
    def name_kind(self) -> NameKind:
        return classify_name(self.name)

    @property
    def row_count(self) -> int:
        return len(self.values)

    @cached_property
    def class_count(self) -> int:
        return int(self.class_indices.max()) + 1

    @cached_property
    def distinct_values(self) -> Floats:
        return np.unique(self.values)

    @property
    def value_count(self) -> int:
        return len(self.distinct_values)

    @cached_property
    def classes_by_value(self) -> Ints:
        """The class of each distinct pair of value and class, in order of value."""
        value_indices = np.searchsorted(self.distinct_values, self.values)
        return np.unique(value_indices * self.class_count + self.class_indices) % self.class_count

    @property
    def class_run_count(self) -> int:
        """The number of runs of one class in order of value."""
        return 1 + int(np.count_nonzero(np.diff(self.classes_by_value)))

    @property
    def is_integer(self) -> bool:
        return bool((self.distinct_values == np.round(self.distinct_values)).all())

    @property
    def is_distinct(self) -> bool:
        return self.value_count >= _MIN_DISTINCT_FRACTION * self.row_count

    @cached_property
    def run_count(self) -> int:
        return 1 + int(np.count_nonzero(np.diff(self.values)))

    @property
    def has_one_run_per_value(self) -> bool:
        return self.run_count == self.value_count

    @property
    def is_monotonic(self) -> bool:
        steps = np.diff(self.values)
        return bool((steps >= 0).all() or (steps <= 0).all())

    @property
    def is_ordered(self) -> bool:
        """Whether it has a trend that chance does not explain."""
        has_many_values = self.value_count >= max(2 * self.class_count, _MIN_CLOCK_VALUES)
        return self.has_significant_trend or (self.is_monotonic and has_many_values)

    @property
    def is_counter(self) -> bool:
        """Whether it nearly always steps by 1, or by -1, over the file or within each class."""
        class_steps = self.values[self.row_pairs[:, 1]] - self.values[self.row_pairs[:, 0]]
        return self.is_integer and any(
            np.count_nonzero(steps == step) >= _MIN_REGULAR_FRACTION * len(steps) > 0
            for steps in (np.diff(self.values), class_steps)
            for step in (1, -1)
        )

    @property
    def is_evenly_spaced(self) -> bool:
        """Whether nearly all gaps between its sorted values are equal."""
        gaps = np.diff(self.distinct_values)
        if not len(gaps):
            return False
        return bool(np.isclose(gaps, np.median(gaps), atol=0).mean() >= _MIN_REGULAR_FRACTION)


def _detect_id(column: _Column) -> Finding | None:
    if not column.is_integer:
        return None
    if column.name_kind is NameKind.RECORDING and (column.is_distinct or column.value_count == 1):
        return _ID
    has_id_name = is_id_name(column.name)
    if has_id_name and column.is_distinct:
        return _ID
    if column.row_count < _MIN_ROWS:
        return None
    if has_id_name and column.name_kind is not NameKind.RECORDING and column.is_counter:
        return _ID
    is_permuted_range = column.value_count == column.row_count == np.ptp(column.values) + 1
    return _ID if is_permuted_range else None


def _detect_recording(column: _Column) -> Finding | None:
    if not column.is_integer:
        return None
    conflict_count = len(column.classes_by_value) - column.value_count
    if column.name_kind is NameKind.RECORDING:
        is_scattered = conflict_count and column.row_count < _MIN_RECORDING_ROWS * column.run_count
        is_feature = is_scattered and is_ambiguous_recording_name(column.name)
        return None if is_feature else _NAMED_RECORDING
    is_coarse_clock = column.name_kind in (NameKind.CLOCK, NameKind.POSSIBLE_CLOCK) and (
        column.has_trend
    )
    if column.row_count < _MIN_ROWS or is_coarse_clock:
        return None
    repeat_count = column.row_count - column.value_count
    has_long_groups = column.row_count >= _MIN_RECORDING_ROWS * column.value_count
    if is_id_name(column.name):
        max_conflict_fraction = 0.25  # of repeats; an unrelated value has 0.5 with two classes
        keeps_to_one_label = conflict_count <= max_conflict_fraction * repeat_count
        if keeps_to_one_label or (has_long_groups and column.has_one_run_per_value):
            return _REPEATED_ID
    if conflict_count or not has_long_groups or column.value_count <= column.class_count:
        return None
    if column.has_one_run_per_value:
        return _UNNAMED_RECORDING
    # In shuffled rows: along a measurement each class comes once or twice, not again and again.
    alternates = column.class_run_count > 2 * column.class_count
    return _UNNAMED_RECORDING if alternates and column.is_evenly_spaced else None


def _detect_clock(column: _Column) -> Finding | None:
    has_clock_name = column.name_kind is NameKind.CLOCK
    if column.row_count < _MIN_ROWS:
        # Too few rows for a statistical test, so the name must be clear and the classes disjoint.
        is_disjoint = column.class_run_count == column.class_count < column.value_count
        return _CLOCK if has_clock_name and column.has_trend and is_disjoint else None
    may_have_clock_name = column.name_kind is NameKind.POSSIBLE_CLOCK
    if column.is_ordered or (has_clock_name and column.has_trend):
        is_clear = column.name_kind is not NameKind.OTHER or column.is_counter
        finding = _CLOCK if is_clear else _ORDERED
    elif may_have_clock_name and (column.has_trend or column.is_monotonic):
        finding = _ORDERED
    elif (
        has_clock_name
        or column.is_unix_time
        or (
            (may_have_clock_name or column.is_integer)
            and column.is_distinct
            and column.is_evenly_spaced
        )
    ):
        finding = _SHUFFLED_CLOCK
    else:
        return None
    return finding if detect_label_leakage(column.values, column.class_indices) else None

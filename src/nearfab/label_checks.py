"""Checks that the column taken for the label holds classes, and which column is more likely."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from nearfab import label_values
from nearfab.column_names import NameKind, classify_name, is_label_name
from nearfab.errors import InputError
from nearfab.golden.arithmetic import Floats
from nearfab.headers import fold
from nearfab.label_values import FEW_VALUES, MANY_VALUES, ValueCounts
from nearfab.leakage import compute_explained_variance
from nearfab.sheets import Sheet
from nearfab.tables import Table

_MIN_ROWS = 20  # fewer do not show a column's range or its relation to the others
_MIN_PEER_COLUMNS = 2
_RANGE_TOLERANCE = 0.15  # of the label's range, at each end; less than one step of 0 to 5
_MAX_SEARCHED_COLUMNS = 64  # in a wider table, some feature resembles a label by chance
# Fractions of a feature's variance. Unrelated labels stay below the first in `_MIN_ROWS` rows or
# so, and class means two standard deviations apart exceed the second.
_WEAK_RELATION = 0.15
_STRONG_RELATION = 0.4


class LabelSource(Enum):
    """What made a column the label."""

    OPTION = auto()
    NAME = auto()
    POSITION = auto()


def require_class_labels(
    sheet: Sheet, table: Table, source: LabelSource, text_columns: Sequence[int]
) -> None:
    """Refuse a label column that is constant, a measurement, or less likely than another column.

    `table` holds the numeric columns of `sheet` and the labels. `text_columns` are the indices
    of the other columns that could be the label.
    """
    choice = _LabelChoice(sheet, table, text_columns)
    values, label_index = choice.values, choice.label_index
    value_count = values.value_count
    summary = (
        f"{sheet.source}: label {sheet.title(label_index)} holds {value_count:,} different "
        f"value{'s' * (value_count > 1)} in {values.row_count:,} rows"
    )
    confirmation = f"give {sheet.format_option('--label', label_index)} if it does hold classes"
    cause = ", so it looks like a measurement or an ID, not a class"
    if value_count == 1:
        raise InputError(f"{summary}; {choice.format_advice()}")
    if label_values.is_unmistakable_measurement(values):
        raise InputError(f"{summary}{cause}; {choice.format_advice()}")
    if source is LabelSource.OPTION:
        return
    if label_values.is_plain_measurement(values):
        raise InputError(f"{summary}{cause}; {choice.format_advice()}, or {confirmation}")
    if source is LabelSource.NAME:
        return
    if choice.is_likely_measurement():
        raise InputError(f"{summary}{cause}; {choice.format_advice()}, or {confirmation}")
    rival_index = choice.find_rival()
    if rival_index is not None:
        raise InputError(
            f"{sheet.source}: the label could be {sheet.title(rival_index)} or the last, "
            f"{sheet.title(label_index)}; choose with {sheet.format_option('--label', rival_index)}"
            f" or {sheet.format_option('--label', label_index)}"
        )


@dataclass(frozen=True)
class _LabelChoice:
    """The label column of `table` among its alternatives. Indices are those of `sheet`."""

    sheet: Sheet
    table: Table
    text_columns: Sequence[int]

    @property
    def label_index(self) -> int:
        assert self.table.label_position is not None
        return self.table.label_position - 1

    @cached_property
    def values(self) -> ValueCounts:
        return ValueCounts.from_column(self.table.labels)

    @cached_property
    def features(self) -> list[int]:
        return [position - 1 for position in self.table.feature_positions]

    @cached_property
    def first_feature(self) -> int:
        """The first numeric column, or the second if the first is an ID or a clock."""
        first_values = self._get_column(self.features[0])
        if len(self.features) > 1 and (first_values[1:] > first_values[:-1]).all():
            return self.features[1]
        return self.features[0]

    @cached_property
    def shares_label_range(self) -> dict[int, bool]:
        """For each feature, whether it has the label's range and, as it may, only integers."""
        samples, numbers = self.table.samples, self.values.numbers
        low, high = numbers.min(), numbers.max()
        tolerance = _RANGE_TOLERANCE * high - _RANGE_TOLERANCE * low
        is_similar = np.isclose(samples.min(axis=0), low, rtol=0, atol=tolerance)
        is_similar &= np.isclose(samples.max(axis=0), high, rtol=0, atol=tolerance)
        first_rows = samples[:_MIN_ROWS]
        is_fractional = (first_rows != np.round(first_rows)).any(axis=0)
        is_similar &= is_fractional == self.values.is_fractional
        return dict(zip(self.features, is_similar.tolist(), strict=True))

    def _get_column(self, index: int) -> Floats:
        return self.table.samples[:, self.features.index(index)]

    def _count_values(self, index: int) -> ValueCounts:
        return ValueCounts.from_column(self._get_column(index))

    def _has_label_name(self, index: int) -> bool:
        name = self.sheet.name(index)
        is_coordinate = fold(name) == "y" and "x" in map(fold, self.sheet.names)
        return is_label_name(name) and not is_coordinate

    def _has_range_of_most_features(self) -> bool:
        if self.values.row_count < _MIN_ROWS:
            return False
        peer_count = sum(self.shares_label_range.values())
        return peer_count >= _MIN_PEER_COLUMNS and 2 * peer_count > len(self.features)

    def is_likely_measurement(self) -> bool:
        values = self.values
        has_label_name = self._has_label_name(self.label_index)
        if has_label_name and (values.is_class_codes or not values.is_numeric):
            return False
        if label_values.is_likely_measurement(values):
            return True
        if not values.is_numeric or values.value_count <= FEW_VALUES:
            return False
        if classify_name(self.sheet.name(self.label_index)) is NameKind.CLOCK:
            return True
        labels = self.table.labels
        is_sorted = 1 + np.count_nonzero(labels[1:] != labels[:-1]) == values.value_count
        if is_sorted or np.ptp(values.counts) <= 1:
            return False
        if self._has_range_of_most_features():
            return True
        if has_label_name or values.has_equal_counts:
            return False
        has_header = bool(self.sheet.names)
        if not values.is_class_codes and (has_header or values.is_fractional):
            return True
        if values.is_class_codes and not has_header and values.value_count < MANY_VALUES:
            return False
        # Counts and percentages also start at 0, but no feature depends on them as on a class.
        samples, class_indices = self.table.samples, np.unique(labels, return_inverse=True)[1]
        columns = list(range(samples.shape[1]))
        relation = compute_explained_variance(samples, columns, class_indices.astype(np.float64))
        return relation < _WEAK_RELATION

    def _iterate_named_candidates(self) -> Iterator[int]:
        for index in filter(self._has_label_name, self.features):
            if label_values.is_plausible_label(self._count_values(index)):
                yield index

    def _iterate_candidates(self) -> Iterator[int]:
        """Yield the other columns that could be the label, the most likely first."""
        yield from filter(self._has_label_name, self.text_columns)
        yield from self._iterate_named_candidates()
        yield from self.text_columns
        indices = [self.first_feature, self.features[-1]]
        if len(self.features) <= _MAX_SEARCHED_COLUMNS:
            indices += self.features
        plausible = {}
        for index in indices:
            values = self._count_values(index)
            is_recording = classify_name(self.sheet.name(index)) is NameKind.RECORDING
            if label_values.is_plausible_label(values) and not is_recording:
                plausible[index] = values
        yield from (index for index, values in plausible.items() if values.is_class_codes)
        yield from plausible

    def format_advice(self) -> str:
        index = next(self._iterate_candidates(), None)
        if index is None or not self.sheet.may_hold_labels:
            return "choose another with --label"
        option = self.sheet.format_option("--label", index)
        return f"choose another with --label, most likely {option}"

    def find_rival(self) -> int | None:
        """Return a column that is a more plausible label than a numeric last column."""
        if not self.values.is_numeric or self._has_label_name(self.label_index):
            return None
        if classify_name(self.sheet.name(self.label_index)) is NameKind.RECORDING:
            return next(self._iterate_candidates(), None)
        named_index = next(self._iterate_named_candidates(), None)
        if named_index is not None:
            return named_index
        return self.first_feature if self._is_first_column_more_plausible() else None

    def _is_first_column_more_plausible(self) -> bool:
        first_column = self._get_column(self.first_feature)
        first, last = ValueCounts.from_column(first_column), self.values
        if not first.is_class_codes or not label_values.is_plausible_label(first):
            return False
        if classify_name(self.sheet.name(self.first_feature)) is not NameKind.OTHER:
            return False
        last_column = np.unique(self.table.labels, return_inverse=True)[1].astype(np.float64)
        pair_count = len(np.unique(first_column * last.value_count + last_column))
        if pair_count == first.value_count:
            return False  # it determines the last column, as a recording number does

        if last.row_count >= _MIN_ROWS:
            samples = self.table.samples
            other_columns = list(
                range(self.features.index(self.first_feature) + 1, samples.shape[1])
            )
            first_relation = compute_explained_variance(samples, other_columns, first_column)
            last_relation = compute_explained_variance(samples, other_columns, last_column)
            if first_relation < _WEAK_RELATION and last_relation > _STRONG_RELATION:
                return False
            if last_relation < _WEAK_RELATION and first_relation > _STRONG_RELATION:
                return True
        if self._has_range_of_most_features() and not self.shares_label_range[self.first_feature]:
            return True
        if last.value_count <= first.value_count or last.has_equal_counts:
            return False
        if last.is_class_codes:
            has_rare_values = last.value_count > FEW_VALUES and not last.is_balanced
            return has_rare_values and first.is_balanced and last.row_count >= _MIN_ROWS
        return last.value_count >= FEW_VALUES

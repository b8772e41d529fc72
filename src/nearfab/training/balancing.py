"""Choosing how much more often to draw small classes, where training would lose one."""

from collections.abc import Callable, Sequence

import numpy as np

from nearfab.golden.arithmetic import Ints
from nearfab.training.holdout import FOLDS
from nearfab.training.validation import Validation

_SMALL_CLASS_FRACTION = 0.25  # of the largest class's rows
_MIN_RECALL = 0.4
"""A small class with a lower recall counts as lost."""
_MAX_ERRORS_PER_ROW = 6
_MAX_ACCURACY_LOSS = 0.05
"""What restoring lost classes may cost: errors for each of their rows, and accuracy in all."""
_MIN_LEAD = 1  # in standard errors of balanced accuracy


def _count_lost_rows(validation: Validation, class_sizes: Ints) -> int:
    """Return the held-out rows of the small classes that `validation` shows to be lost."""
    is_small = class_sizes <= _SMALL_CLASS_FRACTION * class_sizes.max()
    is_measurable = validation.row_counts >= FOLDS
    is_lost = is_small & is_measurable & (validation.recalls < _MIN_RECALL)
    return int(validation.row_counts[is_lost].sum())


def select_balance(
    labels: Ints, balances: Sequence[float], validate: Callable[[float], Validation]
) -> float:
    """Return the least of `balances` that restores every lost class at an acceptable cost.

    Failing that it is the acceptable one with the highest recalls, or 0. `validate` gives the
    held-out results for a balance, and `labels` are those of all training rows.
    """
    baseline, class_sizes = validate(0), np.bincount(labels)
    lost_fraction = _count_lost_rows(baseline, class_sizes) / len(baseline.labels)
    if not lost_fraction:
        return 0
    min_accuracy = baseline.accuracy - min(_MAX_ERRORS_PER_ROW * lost_fraction, _MAX_ACCURACY_LOSS)
    scores = {0.0: baseline.balanced_accuracy}
    for balance in balances:
        validation = validate(balance)
        has_lead = validation.measure_lead(baseline, balanced=True) >= _MIN_LEAD
        is_affordable = has_lead and validation.accuracy >= min_accuracy
        if not is_affordable and validation.macro_f1 <= baseline.macro_f1:
            continue
        if not _count_lost_rows(validation, class_sizes):
            return balance
        scores[balance] = validation.balanced_accuracy
    return max(scores, key=scores.__getitem__)

"""Which rows are held out: for cross-validation, and to calibrate the reject threshold."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearfab.errors import InputError
from nearfab.golden.arithmetic import Floats, Ints
from nearfab.training.recordings import find_recordings

FOLDS = 5
MOST_HELD_OUT = 20_000
_REJECTED_SAMPLES = 10  # the calibration set is sized for this many to lie past the threshold
_MIN_SAMPLED_CLASS_ROWS = 50
_MAX_GAP_ROWS = 16
_MIN_ROWS_PER_GAP_ROW = 50
"""In an ordered table, the rows beside a held-out block are near copies of its own, so a gap of up
to this many, and this fraction of the class, is not trained on."""
_CALIBRATION_BLOCKS = 20  # for each class of an ordered table

Fold = tuple[Ints, Ints]
"""The indices of the rows to train on, and of those held out."""


class Split(NamedTuple):
    """Cross-validation `folds`. Rows of one of `clusters` are not independent of each other."""

    folds: list[Fold]
    clusters: Ints


def sample_classes(labels: Ints, max_rows: int, rng: np.random.Generator) -> Ints:
    """Return the indices of up to about `max_rows` rows, among them all those of small classes."""
    if len(labels) <= max_rows:
        return np.arange(len(labels))
    class_sizes = np.bincount(labels)
    quota = max(max_rows / len(class_sizes), _MIN_SAMPLED_CLASS_ROWS)
    return np.flatnonzero(rng.random(len(labels)) * class_sizes[labels] < quota)


def assign_blocks(labels: Ints, clusters: Ints, block_count: int) -> Ints:
    """Return each row's block, of `block_count` contiguous ones in its class.

    No block boundary lies within one of `clusters`, each of which is a run of one class's rows.
    """
    order = np.argsort(labels, kind="stable")
    class_sizes = np.bincount(labels)
    ranks = np.empty(len(labels))
    ranks[order] = np.arange(len(labels)) - np.repeat(
        np.cumsum(class_sizes) - class_sizes, class_sizes
    )
    middle_ranks = (np.bincount(clusters, ranks) / np.bincount(clusters))[clusters] + 0.5
    return np.asarray((middle_ranks * block_count / class_sizes[labels]).astype(int))


def _assign_groups(labels: Ints, groups: Ints, fold_count: int, rng: np.random.Generator) -> Ints:
    """Return each row's fold, with each class's `groups` dealt out in random order."""
    first_rows = np.unique(groups, return_index=True)[1]
    order = rng.permutation(len(first_rows))
    order = order[np.argsort(labels[first_rows][order], kind="stable")]
    group_folds = np.empty(len(first_rows), int)
    group_folds[order] = np.arange(len(first_rows)) % fold_count
    return group_folds[groups]


def _add_gaps(is_held_out: NDArray[np.bool_], labels: Ints) -> NDArray[np.bool_]:
    """Return the mask `is_held_out`, of one block of each class, with the rows beside each."""
    is_excluded = is_held_out.copy()
    for label in np.unique(labels[is_held_out]):
        rows = np.flatnonzero(labels == label)
        ranks = np.flatnonzero(is_held_out[rows])
        gap = min(_MAX_GAP_ROWS, len(rows) // _MIN_ROWS_PER_GAP_ROW, (len(rows) - len(ranks)) // 4)
        is_excluded[rows[max(ranks[0] - gap, 0) : ranks[-1] + 1 + gap]] = True
    return is_excluded


def split_rows(
    labels: Ints,
    rng: np.random.Generator,
    groups: Ints | None = None,
    samples: Floats | None = None,
) -> Split:
    """Return stratified folds, with each of `groups` on one side.

    With no groups, each fold holds out a contiguous block of each class, which ends between the
    recordings that `samples` show. No fold holds out all rows of a class. Raises InputError for
    groups that leave nothing to hold out.
    """
    fold_count = max(FOLDS, len(labels) // MOST_HELD_OUT)
    recordings = None
    if groups is None:
        recordings = None if samples is None else find_recordings(samples, labels)
        clusters = np.arange(len(labels)) if recordings is None else recordings
        row_folds = assign_blocks(labels, clusters, fold_count)
    else:
        clusters = np.unique(groups, return_inverse=True)[1]
        row_folds = _assign_groups(labels, clusters, fold_count, rng)
    # A class that lies in one fold keeps its clusters out of all of them.
    folds_per_class = np.bincount(np.unique(labels * fold_count + row_folds) // fold_count)
    row_folds[np.isin(clusters, clusters[folds_per_class[labels] == 1])] = -1
    fold_numbers = rng.permutation(np.unique(row_folds[row_folds >= 0]))[:FOLDS]
    if groups is not None and not len(fold_numbers):
        raise InputError(
            "each class has one group, so no rows can be held out: cut the recordings into "
            "several groups, or leave out --group"
        )
    folds: list[Fold] = []
    for number in fold_numbers:
        is_held_out = row_folds == number
        is_excluded = is_held_out if recordings is None else _add_gaps(is_held_out, labels)
        folds.append((np.flatnonzero(~is_excluded), np.flatnonzero(is_held_out)))
    return Split(folds, clusters)


def require_calibration_count(count: int, reject_rate: float, qualifier: str) -> None:
    """Refuse a `reject_rate` too low for `count` samples, which are those that `qualifier`."""
    if (count + 1) * reject_rate < 1:
        raise InputError(
            f"--reject {reject_rate:g} is calibrated on {math.ceil(1 / reject_rate) - 1:,} "
            f"samples or more, and only {count:,} {qualifier}: raise it, or add samples"
        )


def select_calibration_rows(
    labels: Ints,
    reject_rate: float,
    seed: int,
    groups: Ints | None = None,
    samples: Floats | None = None,
) -> NDArray[np.bool_]:
    """Return the mask of the rows that only calibrate a threshold for `reject_rate`.

    Rows that were trained on, and their near copies, lie too near to the units for that. So whole
    `groups` are taken, or with none, whole blocks of the recordings that `samples` show.
    """
    recordings = None
    if groups is None and samples is not None:
        recordings = find_recordings(samples, labels)
    if recordings is not None:
        groups = labels * _CALIBRATION_BLOCKS + assign_blocks(
            labels, recordings, _CALIBRATION_BLOCKS
        )
    groups = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    group_count = int(groups.max()) + 1
    turns = np.argsort(np.random.default_rng(seed).permutation(group_count))[groups]
    order = np.argsort(turns, kind="stable")
    # Each class keeps its first group for training.
    first_rows = order[np.unique(labels[order], return_index=True)[1]]
    available = order[~np.isin(turns[order], turns[first_rows])]
    # The rows of a group count as one independent sample.
    target_count = math.ceil(_REJECTED_SAMPLES / reject_rate * len(labels) / group_count)
    count = min(target_count, len(labels) // 4, len(available))
    if count:
        count = int(np.searchsorted(turns[available], turns[available[count - 1]], "right"))
    require_calibration_count(count, reject_rate, "can be spared")
    is_calibration = np.zeros(len(labels), bool)
    is_calibration[available[:count]] = True
    return is_calibration

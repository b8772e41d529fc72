"""Finding the recordings in a table whose neighbouring rows are near copies."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from nearfab.golden.arithmetic import Floats, Ints, ceil_div

_MAX_QUANTILE_ROWS = 5_000
_MAX_VALUES = 1 << 24  # features are examined in chunks of this size
_MAX_STEP_RATIO = 0.75
"""A feature is serially correlated below this ratio of its mean squared step to that of shuffled
rows, which is 1 less its lag-1 autocorrelation."""
_SIGNIFICANCE = 5
"""Standard errors below 1 that the ratio must also lie, since a table has many features."""
_JUMP_FACTOR = 4
"""A step of this many times the median one starts a new recording."""
_WINDOW_ROWS = (1, 3, 8, 24)
"""A step is between the means of this many rows on each side. Longer windows see through noise."""
_MIN_LABEL_RUN = 4  # rows on average, from which the end of a label's run ends a recording
_MAX_RECORDING_FRACTION = 2 / 3
"""Of its class. With a longer recording held out, too few of the class's rows would train."""
_PARTS_OF_LONG_RECORDING = 10


def _select_correlated(samples: Floats, labels: Ints) -> Floats:
    """Return the serially correlated features, standardised within each class.

    The rows are sorted by label.
    """
    stride = ceil_div(len(samples), _MAX_QUANTILE_ROWS)
    low, high = np.quantile(samples[::stride], [0.01, 0.99], axis=0)
    values = (np.clip(samples, low, high) - low) / np.where(high > low, high - low, 1)
    class_sizes = np.bincount(labels)
    class_starts = np.cumsum(class_sizes) - class_sizes
    values -= (np.add.reduceat(values, class_starts) / class_sizes[:, None])[labels]
    step_sums = (np.diff(labels) == 0) @ np.diff(values, axis=0) ** 2
    square_sums = (values**2).sum(axis=0)
    max_ratio = min(_MAX_STEP_RATIO, 1 - _SIGNIFICANCE / np.sqrt(len(samples)))
    is_correlated = (step_sums > 0) & (step_sums < max_ratio * 2 * square_sums)
    return np.asarray(values[:, is_correlated] / np.sqrt(square_sums[is_correlated]))


def _sum_squared_steps(values: Floats, window_rows: int) -> Floats:
    """Return, between each two rows, the squared step between the sums of the windows there."""
    sums = np.cumsum(np.pad(values, ((window_rows, window_rows - 1), (0, 0)), "edge"), axis=0)
    count = len(values) - 1
    before, middle, after = (sums[start:][:count] for start in (0, window_rows, 2 * window_rows))
    return np.asarray(((after - 2 * middle + before) ** 2).sum(axis=1))


def _find_jumps(squared_steps: Floats) -> NDArray[np.bool_]:
    """Return where a recording starts, from the steps by window size and row."""
    is_jump = np.zeros(squared_steps.shape[1], bool)
    for window_rows, steps in zip(_WINDOW_ROWS, squared_steps, strict=True):
        span = 2 * window_rows - 1
        is_peak = steps == maximum_filter1d(steps, span)
        # A shorter window that saw the same jump has placed it better.
        is_new = ~maximum_filter1d(is_jump, span)
        is_jump |= is_peak & is_new & (steps > _JUMP_FACTOR**2 * np.median(steps) + 1e-12)
    return is_jump


def find_recordings(samples: Floats, labels: Ints) -> Ints | None:
    """Return the index of each row's recording, or None if the rows look independent.

    A recording is a run of one class's rows with no jump in it. One that is most of its class is
    cut into equal parts. Within a class, the indices rise with the rows.
    """
    order = np.argsort(labels, kind="stable")
    sorted_labels = labels[order]
    chunk_width = ceil_div(_MAX_VALUES, len(samples))
    squared_steps = np.zeros((len(_WINDOW_ROWS), len(samples) - 1))
    for start in range(0, samples.shape[1], chunk_width):
        values = _select_correlated(samples[order, start : start + chunk_width], sorted_labels)
        if values.size:
            squared_steps += [_sum_squared_steps(values, rows) for rows in _WINDOW_ROWS]
    if not squared_steps.any():
        return None

    is_boundary = _find_jumps(squared_steps) | (np.diff(sorted_labels) != 0)
    if len(labels) >= _MIN_LABEL_RUN * (1 + np.count_nonzero(np.diff(labels))):
        is_boundary |= np.diff(order) != 1
    is_start = np.r_[True, is_boundary]
    starts, class_sizes = np.flatnonzero(is_start), np.bincount(labels)
    lengths = np.diff(starts, append=len(samples))
    is_long = lengths > _MAX_RECORDING_FRACTION * class_sizes[sorted_labels[starts]]
    for start, length in zip(starts[is_long], lengths[is_long], strict=True):
        offsets = np.arange(_PARTS_OF_LONG_RECORDING) * length // _PARTS_OF_LONG_RECORDING
        is_start[start + offsets] = True
    recordings = np.empty(len(samples), int)
    recordings[order] = np.cumsum(is_start) - 1
    return recordings

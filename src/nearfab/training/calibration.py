"""What makes a sample unknown: each feature's valid range, and the threshold on the distance."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearfab.golden import Model, ValidRange, Warp
from nearfab.golden.arithmetic import Floats, ceil_div, row_chunks
from nearfab.golden.scaling import RANGE_MARGIN
from nearfab.training.trainer import Rows

_OUTLIER_FRACTION_OF_RATE = 0.25
"""Of the reject rate: the training rows that may be gross outliers, beyond the valid range."""
_DEFAULT_RATE = 0.04  # stands for the reject rate of a model that has none
_MAX_MARGIN = 16
"""A calibration row that needs more widens only its own features, and not the margin of all."""
_CLASS_WIDTHS, _MAX_NARROWING = 4, 8
"""Where classes are tight and far apart, the margin goes by this many of their widths, though by no
less than this fraction of the whole range."""
_MEDIAN_ROWS = 1_000
_MIN_VARYING_ROWS = 10
"""A feature that leaves its median in fewer rows has not shown its range."""


def count_allowed_rejects(row_count: int, reject_rate: float) -> int:
    """Return how many calibration rows may be unknown, for a new one to be at `reject_rate`."""
    return max(int((row_count + 1) * reject_rate) - 1, 0)


@dataclass(frozen=True)
class _Extent:
    """Each feature's `low` and `high`, and the raw distance beyond each that a margin of 1 is."""

    low: Floats
    high: Floats
    low_unit: Floats
    high_unit: Floats

    def measure_excess(self, samples: Floats) -> Floats:
        """Return the least margin that each row of `samples` needs."""
        excess = np.zeros(len(samples))
        for rows in row_chunks(*samples.shape):
            below = (self.low - samples[rows]) / self.low_unit
            above = (samples[rows] - self.high) / self.high_unit
            excess[rows] = np.maximum(below, above).max(axis=1, initial=0)
        return excess

    def include(self, samples: Floats) -> _Extent:
        low = np.minimum(self.low, samples.min(axis=0, initial=np.inf))
        high = np.maximum(self.high, samples.max(axis=0, initial=-np.inf))
        return replace(self, low=low, high=high)


def _measure_extent(rows: Rows, warp: Warp | None, low: Floats, high: Floats) -> _Extent:
    """Return the extent from `low` to `high`, in units of its width after any warp."""
    samples = rows.samples
    is_varying = samples != np.median(samples[:: ceil_div(len(samples), _MEDIAN_ROWS)], axis=0)
    is_established = is_varying.sum(axis=0) >= min(_MIN_VARYING_ROWS, len(samples) / 10)
    class_widths = [
        np.ptp(samples[rows.labels == label], axis=0) for label in np.unique(rows.labels)
    ]
    widths = high - low
    units = np.clip(_CLASS_WIDTHS * np.max(class_widths, axis=0), widths / _MAX_NARROWING, widths)
    # A feature with no established range is measured by its own magnitude, or at 0 by the others.
    typical_unit = np.median(units[is_established]) if is_established.any() else 1
    fallback_units = np.where((low > 0) | (high < 0), np.abs(high), typical_unit)
    units = np.where(is_established & (units > 0), units, np.maximum(units, fallback_units))
    low_unit, high_unit = np.where(units > 0, [units, units], 1)
    if warp:
        for column, inputs, outputs in zip(warp.columns, warp.inputs, warp.outputs, strict=True):
            steps = np.diff(inputs)
            inverse_slopes = steps[steps > 0] / np.diff(outputs)[steps > 0]
            low_unit[column], high_unit[column] = np.ptp(outputs) * inverse_slopes[[0, -1]]
    return _Extent(low, high, low_unit, high_unit)


def fit_valid_range(
    rows: Rows,
    warp: Warp | None,
    required: Floats,
    calibration_samples: Floats,
    reject_rate: float | None,
) -> ValidRange:
    """Return the range of the raw `rows`, less their grossest outliers, with a margin.

    It covers the rows of `required` and each class's median. The margin grows until the range
    excludes at most half of the `calibration_samples` that `reject_rate` allows to be unknown.
    """
    samples, labels = rows
    medians = [np.median(samples[labels == label], axis=0) for label in np.unique(labels)]
    core = np.vstack([required, *medians])
    extent = _measure_extent(rows, warp, core.min(axis=0), core.max(axis=0))
    outlier_count = math.ceil(
        _OUTLIER_FRACTION_OF_RATE * (reject_rate or _DEFAULT_RATE) * len(samples)
    )
    excess = extent.measure_excess(samples)
    max_excess = np.sort(excess)[:-outlier_count].max(initial=RANGE_MARGIN)
    extent = extent.include(samples[(excess > 0) & (excess <= max_excess)])
    extent = _measure_extent(rows, warp, extent.low, extent.high)

    margin = RANGE_MARGIN
    if reject_rate is not None:
        excluded_count = (count_allowed_rejects(len(calibration_samples), reject_rate) + 1) // 2
        excess = extent.measure_excess(calibration_samples)
        max_excess = np.sort(excess)[-1 - excluded_count]
        margin = float(np.clip(2 * max_excess, RANGE_MARGIN, _MAX_MARGIN))
        extent = extent.include(calibration_samples[(excess > margin) & (excess <= max_excess)])
    low, high = extent.low - margin * extent.low_unit, extent.high + margin * extent.high_unit
    is_integer = rows.frame(shared=False).whole
    # Every fraction below the next integer has the level of `high`.
    integer_high = np.nextafter(np.ceil(high) + 1, -np.inf)
    return ValidRange(
        np.where(is_integer, np.floor(low), low), np.where(is_integer, integer_high, high)
    )


def calibrate_threshold(model: Model, samples: Any, reject_rate: float) -> Model:
    """Return `model` with the least `max_known` that holds `reject_rate`.

    A new sample like `samples` is then unknown, or out of range, with at most that probability.
    """
    results, max_distance = model.classify(samples), model.network.format.max_distance
    distances = np.sort(np.where(results.unknown, max_distance, results.distance))
    threshold = distances[-1 - count_allowed_rejects(len(distances), reject_rate)]
    network: Any = model.network
    return replace(model, network=replace(network, max_known=int(threshold)))

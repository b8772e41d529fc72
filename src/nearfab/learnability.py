"""Which samples a NOSDIC can learn one at a time, given that its scaling is fixed."""

import shlex
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from nearfab import progress
from nearfab.errors import InputError
from nearfab.golden import Model, growth
from nearfab.golden.arithmetic import Floats, Ints, ceil_div, largest_of, row_chunks
from nearfab.golden.network import MAX_UNITS, MAX_WEIGHTS

_MAX_POINTS = 2_000  # of the clipped rows, and of those that they are compared with
_MIN_CLIPPED_RATIO = 2
"""Clipping confuses a row with another class if it took this many times the distance left."""
_DEFAULT_RADIUS = 1 / 8  # of the largest distance, for a model with no two classes to measure
_MAX_NAMED_FEATURES = 4


def _thin(indices: Ints) -> Ints:
    return indices[:: max(ceil_div(len(indices), _MAX_POINTS), 1)]


def _measure_nearest(
    levels: Ints, classes: Ints, points: Ints, point_classes: Ints, *, same_class: bool
) -> Floats:
    """Return each row's L1 distance to the nearest of `points` of its own, or another, class."""
    nearest = np.empty(len(levels))
    for rows in row_chunks(len(levels), len(points)):
        is_eligible = (classes[rows, None] == point_classes) == same_class
        distances = cdist(levels[rows], points, "cityblock")
        nearest[rows] = distances.min(axis=1, where=is_eligible, initial=np.inf)
    return nearest


def _measure_class_spacing(model: Model) -> float:
    """Return the typical distance from a unit to the nearest of another class."""
    network = growth.exemplars(model)
    units = _thin(np.arange(network.format.units))
    points, classes = network.prototypes[units], network.unit_labels[units]
    if len(np.unique(classes)) < 2:
        return _DEFAULT_RADIUS * network.format.features * largest_of(network.format.bits)
    return float(np.median(_measure_nearest(points, classes, points, classes, same_class=False)))


def _find_lost_values(model: Model, samples: Floats) -> NDArray[np.bool_]:
    """Return the values that are out of range, or that differ from a feature's constant."""
    low, high = model.scaling.clip_range
    leaves_constant = (low == high) & ~np.isclose(samples, low)
    return np.asarray(model.find_out_of_range(samples) | leaves_constant)


def _measure_clipping(model: Model, samples: Floats) -> Floats:
    """Return roughly how many levels clipping takes from each value of `samples`."""
    valid_range, top_level = model.get_valid_range(), largest_of(model.network.format.bits)
    low, high = model.scaling.clip_range
    half_widths = (valid_range.high - valid_range.low) / 2
    with np.errstate(over="ignore"):
        excess = np.abs(samples - np.clip(samples, low, high))
        widths = excess / np.where(half_widths > 0, half_widths, np.inf)
        return np.asarray(top_level * np.maximum(widths, _find_lost_values(model, samples) / 2))


def _find_confused_rows(model: Model, samples: Floats, classes: Ints) -> NDArray[np.bool_]:
    """Return the rows that clipping moves onto the values of another class."""
    network, levels = growth.exemplars(model), model.levels(samples)
    clipped_levels = _measure_clipping(model, samples).sum(axis=1)
    is_far = model.find_out_of_range(samples).any(axis=1)
    is_checked = np.zeros(len(samples), bool)
    for index in np.unique(classes):
        is_checked[_thin(np.flatnonzero((classes == index) & (clipped_levels >= 1)))] = True
    rows, others = np.flatnonzero(is_checked), _thin(np.arange(len(samples)))
    points = np.vstack([network.prototypes, levels[others]])
    point_classes = np.r_[network.unit_labels, classes[others]]
    arguments = levels[rows], classes[rows]
    to_other = _measure_nearest(*arguments, points, point_classes, same_class=False)
    to_own = _measure_nearest(*arguments, network.prototypes, network.unit_labels, same_class=True)
    is_claimed = to_other < to_own

    is_confused = np.zeros(len(samples), bool)
    is_near = to_other <= np.minimum(
        _measure_class_spacing(model), clipped_levels[rows] / _MIN_CLIPPED_RATIO
    )
    is_confused[rows] = is_claimed & is_near & is_far[rows]
    # Rows just outside the range count only where most of their class cannot be learnt at all.
    collides = np.zeros(len(samples), bool)
    is_lost = _find_lost_values(model, samples[rows]).any(axis=1)
    collides[rows] = is_claimed & ((to_other == 0) | is_near & is_lost)
    is_unchecked = (clipped_levels >= 1) & ~is_checked
    return is_confused | _keep_majorities(collides, classes, ~is_unchecked)


def _keep_majorities(
    mask: NDArray[np.bool_], classes: Ints, is_counted: Any = True
) -> NDArray[np.bool_]:
    """Return `mask` in only those classes where it holds for most of the counted rows."""
    counted = np.bincount(classes, np.broadcast_to(is_counted, classes.shape))
    return np.asarray(mask & (2 * np.bincount(classes, mask) > counted)[classes])


def _build_refusal(model: Model, samples: Floats, labels: NDArray[Any], rows: Ints) -> InputError:
    clipped_levels = _measure_clipping(model, samples[rows])
    clipping = clipped_levels.max(axis=0)
    features = np.argsort(-clipping, kind="stable")[: np.count_nonzero(clipping >= 1)]
    low, high = model.scaling.clip_range
    low_ends, high_ends = (
        np.minimum(low, samples.min(axis=0)),
        np.maximum(high, samples.max(axis=0)),
    )
    options = []
    for index in features[:_MAX_NAMED_FEATURES]:
        value = f"{model.get_feature_name(index)}={low_ends[index]:.6g}:{high_ends[index]:.6g}"
        options.append(f"--range {shlex.quote(value)}")
    if len(features) > _MAX_NAMED_FEATURES:
        options.append("and so on")
    worst = int(clipping.argmax())
    row = rows[clipped_levels[:, worst].argmax()]
    return InputError(
        f"{len(rows):,} of {len(samples):,} samples lie so far outside the model's range that they "
        f"cannot be told from another class, so nothing is learnt: sample {row + 1:,} "
        f"({str(labels[row])!r}) has {samples[row, worst]:.6g} in feature "
        f"{model.get_feature_name(worst)!r}, whose levels cover {low[worst]:.6g} to "
        f"{high[worst]:.6g}; train again with {' '.join(options)}"
    )


def _require_resolution(model: Model, samples: Floats, labels: NDArray[Any]) -> None:
    """Refuse a new class of which most rows have exactly the levels of another class's unit."""
    network, classes = growth.exemplars(model), model.class_indices(labels)
    rows = np.flatnonzero(~np.isin(classes, network.unit_labels))
    if not len(rows):
        return
    capacity = min(MAX_UNITS, MAX_WEIGHTS // network.format.features)
    results = growth.taught(model, samples, labels, capacity)[0].classify(samples[rows])
    collides = (results.distance == 0) & (results.label != classes[rows])
    for row in rows[_keep_majorities(collides, classes[rows])][:1]:
        other = model.labels[results.label[rows == row][0]]
        raise InputError(
            f"at {network.format.bits} bits, most samples of {str(labels[row])!r} have the same "
            f"levels as another class, as sample {row + 1:,} has those of {str(other)!r}, so "
            "nothing is learnt: remove samples that are repeated under two labels, or train "
            "again with more --bits or with a --range that fits them"
        )


def select_learnable_rows(model: Model, samples: Floats, labels: NDArray[Any]) -> Ints:
    """Return the indices of the `samples` to teach `model`, which has a class for all `labels`.

    Raises InputError if the scaling would confuse rows with another class. With a range check,
    rows out of range stay unknown whatever is learnt: strays are skipped, and a class is refused.
    """
    classes = model.class_indices(labels)
    is_far = model.find_out_of_range(samples).any(axis=1)
    is_skipped = is_far & model.network.format.range_check
    is_refused = _keep_majorities(is_skipped, classes)
    if not is_skipped.all():
        rows = np.flatnonzero(~is_skipped)
        is_refused[rows] |= _find_confused_rows(model, samples[rows], classes[rows])
    if is_refused.any():
        raise _build_refusal(model, samples, labels, np.flatnonzero(is_refused))
    _require_resolution(model, samples[~is_skipped], labels[~is_skipped])
    if is_skipped.any():
        progress.warn(
            f"{is_skipped.sum():,} of {len(samples):,} samples are out of range and are not "
            f"learnt; the first is sample {is_skipped.argmax() + 1:,}"
        )
    return np.flatnonzero(~is_skipped)

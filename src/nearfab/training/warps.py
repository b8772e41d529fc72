"""Proposing warps for the features whose classes a linear scaling would merge."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeClassifier

from nearfab.golden.arithmetic import Floats, Ints
from nearfab.training.holdout import sample_classes
from nearfab.training.trainer import Rows

Knots = dict[int, tuple[Floats, Floats]]
"""By feature index: increasing raw values, and the values that they are warped to."""

_MAX_TREE_VALUES = 1_000_000  # rows times features, which bounds the time of the tree
_MAX_LEAVES = 256
_MIN_SPLIT_GAIN = 0.05
"""In units of the decrease in impurity that parts two whole classes."""
_MIN_MERGED_WEIGHT = 0.05
"""Of a class, on each side of a split, that must fall into one level for the split to be lost."""
_MIN_MERGED_FRACTION = 0.25
"""The same, of the split's smaller side."""
_RESOLVED_BITS = 5
"""A linear scaling must keep a split at this width, which is typical of a trained model."""
_MAX_THRESHOLDS = 13  # for one feature; each takes two segments
_CELL_QUANTILES = (0.05, 0.95)
_MAX_GAP_WIDTH = 3  # after warping, in widths of a cell
_LOG_SEGMENTS = 12
_MIN_LOG_RATIO = 30  # of the largest magnitude to a small one, below which a log is nearly linear
_MIN_KNOT_GAP = 1e-200  # a closer pair would overflow its slope


class _Split(NamedTuple):
    threshold: float
    gain: float
    is_lost: bool


def _find_splits(
    samples: Floats, labels: Ints, weights: Floats, linear_levels: Floats
) -> dict[int, list[_Split]]:
    """Return by feature the splits of a decision tree, and whether `linear_levels` lose each.

    The `weights` of each class sum to 1.
    """
    class_count = int(labels.max()) + 1
    # The tree works in float32, in which only ranks keep every value apart.
    ranks = rankdata(samples, "dense", axis=0).astype(np.float32)
    classifier = DecisionTreeClassifier(
        max_leaf_nodes=min(4 * class_count + 8, _MAX_LEAVES), random_state=0
    )
    tree = classifier.fit(ranks, labels, sample_weight=weights).tree_
    impurities = tree.impurity * tree.weighted_n_node_samples
    node_rows = classifier.decision_path(ranks).T.tocsr()
    splits = defaultdict(list)
    for node in np.flatnonzero(tree.children_left >= 0):
        feature, children = (
            tree.feature[node],
            [tree.children_left[node], tree.children_right[node]],
        )
        gain = impurities[node] - impurities[children].sum()
        if gain < _MIN_SPLIT_GAIN:
            continue
        left, right = (node_rows[child].indices for child in children)
        values, levels = samples[:, feature], linear_levels[:, feature]
        boundary = (levels[left].max() + levels[right].min()) / 2
        merged_weight = min(
            weights[side][np.abs(levels[side] - boundary) <= 0.5].sum() for side in (left, right)
        )
        smaller_weight = tree.weighted_n_node_samples[children].min()
        is_merged = merged_weight >= max(_MIN_MERGED_WEIGHT, _MIN_MERGED_FRACTION * smaller_weight)
        is_clipped = levels[left].max() == levels[right].min()
        threshold = values[left].max() / 2 + values[right].min() / 2
        splits[int(feature)].append(_Split(threshold, gain, is_merged or is_clipped))
    return splits


def _compute_quantiles(values: Floats, weights: Floats, fractions: tuple[float, ...]) -> Floats:
    return np.asarray(np.quantile(values, fractions, weights=weights, method="inverted_cdf"))


def _place_tree_knots(values: Floats, weights: Floats, splits: list[_Split]) -> Floats:
    """Return knots that give one segment to each cell between thresholds, and one to each gap."""
    strongest = sorted(splits, key=lambda split: -split.gain)[:_MAX_THRESHOLDS]
    cells = np.searchsorted(sorted(split.threshold for split in strongest), values)
    ends = np.array(
        [
            _compute_quantiles(values[cells == cell], weights[cells == cell], _CELL_QUANTILES)
            for cell in np.unique(cells)
        ]
    )
    # The outer cells also keep their tails, up to their own width.
    ends[0, 0] = max(values.min(), ends[0, 0] - np.ptp(ends[0]))
    ends[-1, 1] = min(values.max(), ends[-1, 1] + np.ptp(ends[-1]))
    return ends.ravel()


def _place_log_knots(values: Floats, weights: Floats) -> Floats | None:
    """Return knots at even steps of a signed logarithm, or None if that is nearly linear."""
    is_nonzero = values != 0
    (scale,) = _compute_quantiles(np.abs(values[is_nonzero]), weights[is_nonzero], (0.02,))
    ends = _compute_quantiles(values, weights, (0.001, 0.999))
    scale = max(scale, _MIN_KNOT_GAP)
    if np.abs(ends).max() < _MIN_LOG_RATIO * scale:
        return None
    first, last = np.arcsinh(ends / scale)
    return np.asarray(scale * np.sinh(np.linspace(first, last, _LOG_SEGMENTS + 1)))


def _space_knots(knots: dict[int, Floats], is_integer: np.ndarray) -> Knots:
    """Return each feature's distinct `knots`, and their warped values.

    Those are equally spaced, except that a gap between two narrower segments stays wider.
    """
    spaced = {}
    for feature, values in knots.items():
        values = np.unique(np.rint(values) if is_integer[feature] else values)
        values = values[np.r_[True, np.diff(values) > _MIN_KNOT_GAP]]
        if len(values) > 1:
            steps, widths = np.diff(values), np.ones(len(values) - 1)
            neighbour_steps = np.maximum(steps[:-2], steps[2:])
            gaps = np.clip(steps[1:-1], neighbour_steps, _MAX_GAP_WIDTH * neighbour_steps)
            widths[1:-1] = gaps / neighbour_steps
            spaced[feature] = values, np.r_[0, np.cumsum(widths)]
    return spaced


def propose_knots(rows: Rows, bits: int | None, seed: int) -> list[Knots]:
    """Return the warps worth validating for a model of at most `bits` bits; usually none.

    They cover the features on which a class-balanced decision tree makes a split that a linear
    scaling loses. One is a logarithm where it can be, and one follows the tree's thresholds.
    """
    frame, rng = rows.frame(shared=False), np.random.default_rng(seed)
    indices = sample_classes(rows.labels, _MAX_TREE_VALUES // rows.samples.shape[1], rng)
    samples, labels = rows.samples[indices], rows.labels[indices]
    weights = 1 / np.bincount(labels)[labels]
    level_count = 1 << min(bits or _RESOLVED_BITS, _RESOLVED_BITS)
    linear_levels = frame.stretched().scale(samples) * (level_count - 1)
    splits = _find_splits(samples, labels, weights, linear_levels)

    tree_knots, log_knots = {}, {}
    for feature, feature_splits in sorted(splits.items()):
        if any(split.is_lost for split in feature_splits):
            values = samples[:, feature]
            tree_knots[feature] = _place_tree_knots(values, weights, feature_splits)
            if (knots := _place_log_knots(values, weights)) is not None:
                log_knots[feature] = knots
    proposals = [tree_knots | log_knots, tree_knots] if log_knots else [tree_knots]
    return list(filter(None, (_space_knots(proposal, frame.whole) for proposal in proposals)))

"""Statistical tests of whether a column's values tell the classes apart."""

import numpy as np
from scipy import stats

from nearfab.golden.arithmetic import Floats, Ints

_SIGNIFICANCE = 1e-3  # the chance that a column unrelated to the label is reported
_TEST_COUNT = 3  # they share `_SIGNIFICANCE` (Bonferroni correction)
_MAX_VARIANCE_ROWS = 2000  # enough to estimate a variance ratio to a few percent


def detect_label_leakage(values: Floats, class_indices: Ints) -> bool:
    """Whether the classes, or any one of them, cluster when the rows are sorted by `values`."""
    # Ties are broken at random, or the file's own order would show through them.
    permutation = np.random.default_rng(0).permutation(len(values))
    order = permutation[np.argsort(values[permutation], kind="stable")]
    sorted_classes = class_indices[order]
    p_value = min(
        _test_equal_neighbours(sorted_classes),
        _test_class_runs(sorted_classes),
        _test_class_distributions(sorted_classes),
    )
    return p_value < _SIGNIFICANCE / _TEST_COUNT


def _test_equal_neighbours(sorted_classes: Ints) -> float:
    """Return the p-value of the number of neighbours with equal classes. It suits small classes."""
    row_count = len(sorted_classes)
    class_sizes = np.bincount(sorted_classes)
    equal_probability = (class_sizes * (class_sizes - 1)).sum() / (row_count * (row_count - 1))
    equal_count = np.count_nonzero(np.diff(sorted_classes) == 0)
    return float(stats.binom.sf(equal_count - 1, row_count - 1, equal_probability))


def _test_class_runs(sorted_classes: Ints) -> float:
    """Return the least corrected p-value of a runs test of each class against the rest."""
    row_count = len(sorted_classes)
    class_sizes = np.bincount(sorted_classes)
    is_run_start = np.diff(sorted_classes, prepend=-1) != 0
    run_counts = np.bincount(sorted_classes[is_run_start])
    # In a random order, a class's runs are drawn from the gaps around the other rows.
    gap_counts = row_count - class_sizes + 1
    p_values = stats.hypergeom.cdf(run_counts, row_count, gap_counts, class_sizes)
    return float(p_values.min()) * len(class_sizes)


def _test_class_distributions(sorted_classes: Ints) -> float:
    """Return the least corrected p-value of a Kolmogorov-Smirnov test of each class."""
    row_count = len(sorted_classes)
    class_sizes = np.bincount(sorted_classes)
    ranks_by_class = np.split(np.argsort(sorted_classes, kind="stable"), class_sizes.cumsum()[:-1])
    max_statistic = 0.0
    for ranks in ranks_by_class:
        other_count = row_count - len(ranks)
        own_below = np.arange(len(ranks))
        other_cdf = (ranks - own_below) / other_count
        distance = max(
            (other_cdf - own_below / len(ranks)).max(),
            ((own_below + 1) / len(ranks) - other_cdf).max(),
        )
        effective_size = len(ranks) * other_count / row_count
        max_statistic = max(max_statistic, distance * np.sqrt(effective_size))
    return float(stats.kstwobign.sf(max_statistic)) * len(class_sizes)


def compute_explained_variance(samples: Floats, columns: list[int], labels: Floats) -> float:
    """Return the largest fraction of the variance of one of `columns` that `labels` explain.

    It is the adjusted R-squared of a one-way analysis of variance: near 0 for unrelated labels.
    """
    rows = np.random.default_rng(0).permutation(len(samples))[:_MAX_VARIANCE_ROWS]
    _, class_indices, class_sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
    values = samples[np.ix_(rows, columns)]
    values = values[:, values.min(axis=0) < values.max(axis=0)]
    residual_degrees = len(rows) - len(class_sizes)
    if not values.size or not residual_degrees:
        return 0.0
    values /= np.abs(values).max(axis=0)  # so that squares neither overflow nor underflow
    class_sums = np.zeros((len(class_sizes), values.shape[1]))
    np.add.at(class_sums, class_indices, values)
    residuals = values - (class_sums / class_sizes[:, None])[class_indices]
    residual_variance = (residuals**2).sum(axis=0) / residual_degrees
    return float(1 - (residual_variance / values.var(axis=0, ddof=1)).min())

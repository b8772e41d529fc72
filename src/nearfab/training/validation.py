"""Scores on held-out rows that count every class, and when two of them count as equal."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfab.golden.arithmetic import Floats, Ints

_NOISE_ERRORS = 0.7  # standard errors within which two candidates count as equally accurate
_NEGLIGIBLE_LOSS = 0.0025
_NEGLIGIBLE_SAMPLES = 1.5
"""The most accuracy that a smaller candidate may lose: the larger of a fraction of the rows, and
one independent sample with some slack."""


@dataclass(frozen=True, eq=False)
class Validation:
    """The class indices that were `predicted` for held-out rows, and their true `labels`.

    Rows of one of `clusters` count as one independent sample in a standard error.
    """

    labels: Ints
    predicted: Ints
    clusters: Ints
    class_count: int

    @cached_property
    def is_correct(self) -> NDArray[np.bool_]:
        return np.asarray(self.predicted == self.labels)

    @cached_property
    def row_counts(self) -> Ints:
        return np.bincount(self.labels, minlength=self.class_count)

    @cached_property
    def correct_counts(self) -> Ints:
        return np.bincount(self.labels[self.is_correct], minlength=self.class_count)

    @cached_property
    def predicted_counts(self) -> Ints:
        return np.bincount(self.predicted, minlength=self.class_count)

    @property
    def accuracy(self) -> float:
        return float(self.is_correct.mean())

    @property
    def recalls(self) -> Floats:
        """By class; NaN for one with no held-out row."""
        return self.correct_counts / np.where(self.row_counts, self.row_counts, np.nan)

    @property
    def precisions(self) -> Floats:
        """By class; NaN for one that was never predicted."""
        return self.correct_counts / np.where(self.predicted_counts, self.predicted_counts, np.nan)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes."""
        return float(np.nanmean(self.recalls))

    @property
    def macro_f1(self) -> float:
        """The mean F1 score of the classes, which also counts false alarms."""
        totals = np.maximum(self.row_counts + self.predicted_counts, 1)
        return float(np.mean((2 * self.correct_counts / totals)[self.row_counts > 0]))

    def measure_lead(self, other: Validation, *, balanced: bool) -> float:
        """Return by how many standard errors of their paired difference this beats `other`.

        That is in `balanced_accuracy` if `balanced`, else in `accuracy`.
        """
        gains = self.is_correct.astype(float) - other.is_correct
        if balanced:
            gains /= self.row_counts[self.labels]
        cluster_gains = np.bincount(self.clusters, gains)
        return float(cluster_gains.sum() / (np.linalg.norm(cluster_gains) or 1))


def describe_validation(validation: Validation | None) -> dict[str, Any]:
    """Return the entries of a model's record, with None for what was not measured."""
    if validation is None:
        return {"holdout_accuracy": None}

    def to_list(scores: Floats) -> list[float | None]:
        return [None if np.isnan(score) else score for score in scores.tolist()]

    return {
        "holdout_accuracy": validation.accuracy,
        "recalls": to_list(validation.recalls),
        "precisions": to_list(validation.precisions),
    }


def select_best[Choice](validations: dict[Choice, Validation]) -> Choice:
    """Return the first choice with the highest balanced accuracy."""
    return max(validations, key=lambda choice: round(validations[choice].balanced_accuracy, 12))


def select_equivalent[Choice](validations: dict[Choice, Validation], errors: float) -> list[Choice]:
    """Return the choices that the best leads by at most `errors` standard errors.

    That must hold for plain accuracy too, as a small class's noise can hide a loss in a large one.
    """
    best = validations[select_best(validations)]
    return [
        choice
        for choice, validation in validations.items()
        if best.measure_lead(validation, balanced=True) <= errors
        and best.measure_lead(validation, balanced=False) <= errors
    ]


def select_first_equivalent[Choice](validations: dict[Choice, Validation]) -> Choice:
    """Return the first choice that is as accurate as the best, within noise and by little.

    On few rows a real loss is within noise too, so its size is bounded as well.
    """
    best = validations[select_best(validations)]
    max_loss = max(_NEGLIGIBLE_LOSS, _NEGLIGIBLE_SAMPLES / len(np.unique(best.clusters)))
    return next(
        choice
        for choice in select_equivalent(validations, _NOISE_ERRORS)
        if best.accuracy - validations[choice].accuracy <= max_loss
    )

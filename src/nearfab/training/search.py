"""Choosing scaling, units and bits on held-out rows, within a board and a rate."""

from bisect import bisect_left
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from nearfab import progress
from nearfab.boards import Board
from nearfab.boards.fit import fit, fits, most_units
from nearfab.errors import InputError
from nearfab.golden import Format
from nearfab.golden.arithmetic import Ints
from nearfab.golden.network import MIN_RANGE_CHECK_BITS
from nearfab.threads import in_threads
from nearfab.training.balancing import select_balance
from nearfab.training.holdout import MOST_HELD_OUT, Fold, sample_classes, split_rows
from nearfab.training.trainer import Draft, Recipe, Rows, Trained, Trainer
from nearfab.training.validation import (
    Validation,
    select_best,
    select_equivalent,
    select_first_equivalent,
)

_ENOUGH_HELD_OUT = 3_000  # independent rows; folds are added until this many are held out
_ENOUGH_CLASS_ROWS = 30  # and until each class has this many held out
_ENOUGH_ERRORS = 30  # with fewer, candidates cannot be told apart, and more folds are added
_FIRST_RUNG = 3  # recipes are compared at the middle size, or this one if that is smaller
_PATIENCE = 2  # larger sizes are tried until so many in a row are no better
_MOST_CHANGED = 0.6  # the held-out rows that fewer bits may turn either way, for each error
_MAX_CHANGED_FRACTION = 0.015  # and of all rows; about a fifth of such changes is a net loss
_LESSON_EFFORT = 10
_ROOMY = 1.3
_SOUND_BITS = 6  # the width at which more units are preferred to more bits
_CLOSE_ERRORS = 1.5
_MAX_ERROR_GROWTH, _MAX_RECALL_DROP = 1.5, 0.5  # factors from the folds to the final model


class Candidate(NamedTuple):
    recipe: Recipe
    units: int
    bits: int


class Found(NamedTuple):
    """The final model, and its settings' results on held-out rows, if any were held out."""

    trained: Trained
    validation: Validation | None


@dataclass(frozen=True)
class Limits:
    """What the user fixed."""

    units: int | None = None
    bits: int | None = None
    board: Board | None = None
    rate: float | None = None
    like: Format | None = None
    """The engine that the model must load into."""
    groups: Ints | None = None
    """Rows of one group stay on one side of a holdout."""
    needs_resolution: bool = False
    """Whether distances must also be meaningful between classes, which accuracy does not show."""


def _has_degraded(training: Validation, validation: Validation) -> bool:
    """Return whether a model does clearly worse on `training` rows than its settings held out."""
    if 1 - training.balanced_accuracy > _MAX_ERROR_GROWTH * (1 - validation.balanced_accuracy):
        return True
    return bool((training.recalls < _MAX_RECALL_DROP * validation.recalls).any())


class Search:
    """Settles the recipe, then the units, then the bits, and trains the winner on all rows."""

    def __init__(self, trainer: Trainer, rows: Rows, limits: Limits, seed: int) -> None:
        self.trainer, self.rows, self.limits, self.seed = trainer, rows, limits, seed
        self.classes = int(rows.labels.max()) + 1
        bits = limits.bits or (limits.like and limits.like.bits)
        min_bits = MIN_RANGE_CHECK_BITS if trainer.range_check else 1
        self.widths = [bits] if bits else [width for width in trainer.widths if width >= min_bits]
        # With one scale for all, a narrow feature would get few levels for its reserved range.
        self.recipes = [each for each in trainer.recipes if not (each.shared and rows.bounds)]
        rng = np.random.default_rng(seed)
        self._all_folds, self._clusters = split_rows(rows.labels, rng, limits.groups, rows.samples)
        self.folds = self._folds_holding(_ENOUGH_HELD_OUT)
        self._drafts: dict[tuple[Recipe, int, int], Draft] = {}
        self._taught: list[Rows] = []
        self._predictions: dict[tuple[Candidate, int], Ints] = {}
        self._keep_from_spram()
        self.sizes = self._sizes()

    def _keep_from_spram(self) -> None:
        """It starts empty, so it is only for a size that the user fixed and nothing else holds."""
        limits = self.limits
        if limits.board:
            self.limits = replace(limits, board=replace(limits.board, sprams=0))
            if limits.units and not self._fits(limits.units, limits.bits or _SOUND_BITS - 2):
                self.limits = limits

    def _folds_holding(self, cluster_count: float) -> list[Fold]:
        """Return the folds that hold out `cluster_count` clusters and enough of each class."""
        labels, class_rows = self.rows.labels, np.zeros(self.classes, int)
        for index, (_, held_out) in enumerate(self._all_folds):
            cluster_count -= len(np.unique(self._clusters[held_out]))
            class_rows += np.bincount(labels[held_out], minlength=self.classes)
            if cluster_count <= 0 and class_rows.min() >= _ENOUGH_CLASS_ROWS:
                return self._all_folds[: index + 1]
        return self._all_folds

    def _format(self, units: int, bits: int) -> Format:
        features = self.rows.samples.shape[1]
        return self.trainer.format(features=features, classes=self.classes, units=units, bits=bits)

    def _fits(self, units: int, bits: int) -> bool:
        try:
            format = self._format(units, bits)
        except InputError:
            return False
        if self.limits.like:
            return not self.limits.like.misfit(format)
        return not self.limits.board or fits(format, self.limits.board, self.limits.rate)

    def _sizes(self) -> dict[int, int]:
        """The numbers of units to try, fewest first, each with the most bits that it can have."""
        units, board, rate = self.limits.units, self.limits.board, self.limits.rate
        # Refuses, with the reason, where not even the smallest network is possible.
        smallest = self._format(units or self.classes, self.widths[-1])
        if like := self.limits.like:
            like.require_room(smallest)
        else:
            fit(smallest, board, rate)
        rows, features = self.rows.samples.shape
        sizes = {units} if units else set(self.trainer.sizes(rows, features, self.classes))
        most = max(sizes)
        if like and not units:
            more = range(self.classes + 1, most + 1)
            sizes.add(
                self.classes
                + bisect_left(more, True, key=lambda n: not self._fits(n, self.widths[-1]))
            )
        elif board and not units:
            # The ladder is coarse, so add what just fills the board at the two best widths.
            possible = [bits for bits in self.widths if self._fits(self.classes, bits)]
            for bits in [bits for bits in possible if bits <= _SOUND_BITS][:2] or possible:
                sizes.add(most_units(self._format(self.classes, bits), most, board, rate))
        widest = {
            size: next((bits for bits in self.widths if self._fits(size, bits)), 0)
            for size in sorted(sizes)
        }
        # More units at very few bits never paid for their trial.
        floor = max(1, min(max(widest.values()), _SOUND_BITS - 2))
        return {size: bits for size, bits in widest.items() if bits >= floor}

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])

    def _predict(self, candidate: Candidate, fold: int) -> Ints:
        key = (candidate.recipe, candidate.units, fold)
        if key not in self._drafts:
            rows, rng = self._taught[fold], self._rng(fold, candidate.units)
            self._drafts[key] = self.trainer.draft(rows, candidate.units, candidate.recipe, 1, rng)
        trained = self._drafts[key].finish(candidate.bits, self._rng(fold))
        return trained.labels(self.rows.samples[self.folds[fold][1]])

    def _get_validation(self, candidate: Candidate) -> Validation:
        rows = np.concatenate([held_out for _, held_out in self.folds])
        predicted = [self._predictions[candidate, fold] for fold in range(len(self.folds))]
        labels, clusters = self.rows.labels[rows], self._clusters[rows]
        return Validation(labels, np.concatenate(predicted), clusters, self.classes)

    def _try(self, what: str, candidates: Sequence[Candidate]) -> dict[Candidate, Validation]:
        # The largest go first, so that the threads finish together.
        jobs = [(each, fold) for each in reversed(candidates) for fold in range(len(self.folds))]
        # Drafts keep their rows, so those of one fold share them.
        for kept, _ in self.folds[len(self._taught) :]:
            self._taught.append(self.rows.select(kept))
        if new := [job for job in jobs if job not in self._predictions]:
            predictions = in_threads(f"Choosing {what}", self._predict, new)
            self._predictions |= zip(new, predictions, strict=True)
        return {candidate: self._get_validation(candidate) for candidate in candidates}

    @property
    def _first_rung(self) -> int:
        return min(len(self.sizes) // 2, _FIRST_RUNG)

    def validate_rows(self, rows: Rows) -> Validation | None:
        """Return one typical candidate's results on `rows`, another form of this search's own."""
        if not self.folds:
            return None
        search = copy(self)
        search.rows, search._drafts, search._taught, search._predictions = rows, {}, [], {}
        recipe = next(each for each in self.recipes if not each.shared)
        candidate = Candidate(recipe, *list(self.sizes.items())[self._first_rung])
        with threadpool_limits(1):
            return search._try("the form of the scaling", [candidate])[candidate]

    def _recipe(self, units: int, bits: int) -> Recipe:
        candidates = [Candidate(recipe, units, bits) for recipe in self.recipes]
        validations = self._try("the scaling", candidates)
        error_rate = max(1 - validations[select_best(validations)].accuracy, 1e-9)
        row_count = min(max(_ENOUGH_ERRORS / error_rate, _ENOUGH_HELD_OUT), MOST_HELD_OUT)
        self.folds = self._folds_holding(row_count)
        return select_best(self._try("the scaling", candidates)).recipe

    def _confirmed(self, by_units: dict[Candidate, Validation]) -> tuple[Candidate, Candidate]:
        """The smallest as good as the best, and the best. Close ones meet on more rows."""
        usual, close = self.folds, select_equivalent(by_units, _CLOSE_ERRORS)
        self.folds = max(usual, self._folds_holding(3 * _ENOUGH_HELD_OUT), key=len)
        validations = self._try("the units", close) if close[1:] else by_units
        self.folds = usual
        return select_first_equivalent(validations), select_best(validations)

    def _choose_units(self, recipe: Recipe) -> tuple[Candidate, Candidate]:
        rungs = [Candidate(recipe, *size) for size in self.sizes.items()]
        by_units = self._try("the units", rungs[: self._first_rung + 1 + _PATIENCE])
        while len(by_units) < (
            reach := min(rungs.index(select_best(by_units)) + 1 + _PATIENCE, len(rungs))
        ):
            by_units = self._try("the units", rungs[:reach])
        return self._confirmed(by_units)

    def _validate_balance(self, candidate: Candidate, balance: float) -> Validation:
        recipe = replace(candidate.recipe, balance=balance)
        trials = [candidate._replace(recipe=recipe)]
        if balance:
            # Many units memorise a few rows however often they are drawn, so the fewest try too.
            trials.append(Candidate(recipe, *next(iter(self.sizes.items()))))
        validations = self._try("the class weights", list(dict.fromkeys(trials)))
        return max(validations.values(), key=lambda each: each.balanced_accuracy + each.accuracy)

    def _choose(self) -> Candidate:
        recipe = self._recipe(*list(self.sizes.items())[self._first_rung])
        widest, best = self._choose_units(recipe)
        validate = partial(self._validate_balance, widest)
        if balance := select_balance(self.rows.labels, self.trainer.balances, validate):
            widest, best = self._choose_units(replace(recipe, balance=balance))
        by_units = self._try("the units", [widest, best])
        min_bits = min(_SOUND_BITS, widest.bits) if self.limits.needs_resolution else 1
        # Classes that will fill a reserved range may need every bit.
        min_bits = widest.bits if self.rows.bounds else min_bits
        widths = [bits for bits in self.widths[::-1] if min_bits <= bits <= widest.bits]
        narrower = [widest._replace(bits=bits) for bits in widths]
        # On few rows a coarse model can score well by luck, but not by the same answers.
        is_correct = by_units[widest].is_correct
        error_count = np.count_nonzero(~is_correct)
        most_changed = min(_MOST_CHANGED * error_count, _MAX_CHANGED_FRACTION * len(is_correct))
        by_bits = {
            candidate: validation
            for candidate, validation in self._try("the bits", narrower).items()
            if np.count_nonzero(validation.is_correct != is_correct) <= most_changed
        }
        self._drafts.clear()
        self._taught.clear()
        # Held to the best of all, so that two allowances for noise do not add up.
        return select_first_equivalent(by_bits | {best: by_units[best]})

    def choose(self) -> tuple[Candidate, Validation | None]:
        """The winner, and its results on held-out rows if there were any."""
        if not self.folds:
            return Candidate(self.recipes[0], *next(iter(self.sizes.items()))), None
        chosen = self._choose()
        return chosen, self._get_validation(chosen)

    def run(self) -> Found:
        # Several small jobs run at once, and one thread each keeps their sums in a fixed order.
        with threadpool_limits(1):
            chosen, validation = self.choose()
            lesson = None
            if validation and self._is_cramped(chosen):
                accuracy = validation.accuracy
                lesson = self.trainer.lesson(self.rows, accuracy, self.seed, self.limits.groups)
            with progress.step("Training on all rows"):
                return Found(self._final(chosen, lesson, validation), validation)

    def _is_cramped(self, chosen: Candidate) -> bool:
        """Whether the hardware has no room for a good many more units of that width."""
        return not self._fits(round(_ROOMY * chosen.units), chosen.bits)

    def _final(
        self, chosen: Candidate, lesson: Rows | None, validation: Validation | None
    ) -> Trained:
        """All rows give other levels than the folds did. Where those fall badly, add bits."""
        rng, most_bits = self._rng(), self.sizes[chosen.units]
        if lesson is None:
            effort = self.trainer.get_final_effort(self.rows, chosen.units)
            draft = self.trainer.draft(self.rows, chosen.units, chosen.recipe, effort, rng)
        else:
            # The holdout did not see the lesson, whose finer borders fewer bits would blur again.
            chosen, quiet = chosen._replace(bits=most_bits), replace(chosen.recipe, noise=0)
            draft = self.trainer.draft(lesson, chosen.units, quiet, _LESSON_EFFORT, rng)
        rows = sample_classes(self.rows.labels, MOST_HELD_OUT, self._rng())
        samples, labels = self.rows.select(rows)
        for bits in sorted(bits for bits in self.widths if chosen.bits <= bits <= most_bits):
            trained = draft.finish(bits, rng)
            training = Validation(labels, trained.labels(samples), rows, self.classes)
            if validation is None or not _has_degraded(training, validation):
                break
        return trained

"""Choosing a HONN's placement, size and rule from the training images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist, pdist

from nearfab import progress
from nearfab.boards import Board
from nearfab.boards.fit import fit, fits
from nearfab.golden import Figure, FloatHonn, Honn, HonnFormat, Placement
from nearfab.golden.arithmetic import Floats, Ints, ceil_div
from nearfab.golden.honn import MAX_PIXELS, scheme_of
from nearfab.golden.placement import radius
from nearfab.golden.triangles import FIELD
from nearfab.threads import in_threads
from nearfab.training.holdout import split_rows
from nearfab.training.honn_rules import RULES, Rule, class_means, rounded, shares
from nearfab.training.validation import Validation, select_first_equivalent
from nearfab.training.views import view

_PIXELS = (128, 96, 64, 48, 32, 24, 16)
_LEVELS = {"equal": (24, 20, 16, 12, 8), "similar": (60, 36, 24)}
_SPARE_PIXELS = 1.5  # a turned outline can have up to 1.41 times the pixels
_WIDEST = 0.8 * FIELD  # for the largest training shape, where sizes are kept
_ENOUGH_VIEWS = 3  # of each class, for held-out images to judge by
_VIEW_TRIANGLES = 1.5e9  # bounds the time spent on made-up views
_MOST_VIEWS = 4_000
_MOST_VIEWS_EACH = 60
_BEND = 0.05
_CLEARLY = 2.5  # standard errors by which a placement must beat the usual one


class Counted(NamedTuple):
    """Triangle counts by view, figure and bin. The first view is the figure as given."""

    format: HonnFormat
    placement: Placement
    counts: Floats


class Found(NamedTuple):
    placement: Placement
    network: Honn
    reference: FloatHonn
    rule: str
    validation: Validation | None


def _span(pixels: Ints) -> float:
    return float(pdist(pixels[:: len(pixels) // 128 + 1]).max())


@dataclass(frozen=True, kw_only=True)
class HonnSearch:
    """Options that are None are chosen. A `pixels` of 0 keeps all."""

    figures: Sequence[Figure]
    labels: Ints
    triangles: str
    levels: int | None
    pixels: int | None
    normalise: bool | None
    holes: bool | None
    rule: str | None
    bits: int
    finder: str
    board: Board | None
    rate: float | None
    seed: int
    like: HonnFormat | None = None

    def _placements(self) -> list[Placement]:
        """Those that the options allow, the most invariant first."""
        thin = self.pixels != 0
        sizes = [True, False] if self.normalise is None else [bool(self.normalise)]
        holes = [False, True] if self.holes is None else [bool(self.holes)]
        if not thin or (self.holes is None and all(f.whole is f.outer for f in self.figures)):
            holes = [False]
        widest = max(pdist(each.outer[::16]).max() for each in self.figures)
        if not thin and widest >= FIELD:
            sizes = sizes[:1]
        gain = (
            float(min(_WIDEST, self.like.reach if self.like else FIELD) / widest) if thin else 1.0
        )
        return [
            Placement(thin, kept, None if normalise else gain)
            for kept, normalise in product(holes, sizes)
        ]

    def _formats(self, placement: Placement) -> Iterator[HonnFormat]:
        """The finest first."""
        pixels = self.pixels or (self.like and self.like.pixels)
        budgets: Sequence[int] = [pixels] if pixels else _PIXELS
        if not placement.thin and not self.like:
            most = max(len(each.pixels) for each in self.figures)
            budgets = [min(ceil_div(int(most * _SPARE_PIXELS), 32) * 32, MAX_PIXELS)]
        spans = [_span(placement.levels(each, max(budgets[0], 64))) for each in self.figures]
        # A few long shapes should not coarsen the levels for all, unless size tells them apart.
        reach = int(np.quantile(spans, 0.9 if placement.gain is None else 1)) + 1
        classes = int(self.labels.max()) + 1
        choices = _LEVELS[self.triangles] if self.levels is None else [self.levels]
        if self.like:
            reach, choices = self.like.reach, [self.levels or self.like.levels]
        for pixels, levels in product(budgets, choices):
            yield HonnFormat(
                features=scheme_of(self.triangles, levels, reach).bins,
                units=classes,
                classes=classes,
                bits=self.bits,
                finder=self.finder,
                triangles=self.triangles,
                levels=levels,
                reach=reach,
                pixels=pixels,
            )

    def _format(self, placement: Placement) -> HonnFormat:
        for format in self._formats(placement):
            if self.like:
                self.like.require_room(format)
                return format
            if not self.board or fits(format, self.board, self.rate):
                break
        fit(format, self.board, self.rate)  # where none fits, this gives the reason
        return format

    def _count(self, placement: Placement, bends: Sequence[float], key: int = 0) -> Counted:
        format = self._format(placement)

        def count(place: int) -> Floats:
            figure, rng = self.figures[place], np.random.default_rng([self.seed, key, place])
            views = [view(figure, placement, format.pixels, bend, rng) for bend in bends]
            images = [placement.levels(figure, format.pixels), *views]
            return np.array([format.scheme.histogram(image) for image in images], np.float32)

        jobs = [(place,) for place in range(len(self.figures))]
        return Counted(
            format, placement, np.stack(in_threads("Counting triangles", count, jobs), 1)
        )

    def _learn(self, rule: Rule, counts: Floats, labels: Ints) -> Floats:
        return rule(counts.reshape(-1, counts.shape[2]).astype(float), np.tile(labels, len(counts)))

    def _build_validation(self, labels: Ints, predicted: Ints) -> Validation:
        return Validation(labels, predicted, np.arange(len(labels)), int(self.labels.max()) + 1)

    def _held_out(self, rule: Rule, counted: Counted) -> Validation:
        labels, predicted = [], []
        for kept, held_out in split_rows(self.labels, np.random.default_rng(self.seed)).folds:
            weights = self._learn(rule, counted.counts[:, kept], self.labels[kept])
            costs = rounded(weights, counted.counts[0, kept], self.bits)
            labels.append(self.labels[held_out])
            predicted.append((counted.counts[0, held_out] @ costs.T).argmin(axis=1))
        return self._build_validation(np.concatenate(labels), np.concatenate(predicted))

    @property
    def _has_holdout(self) -> bool:
        return bool(np.bincount(self.labels).min() >= _ENOUGH_VIEWS)

    def _twins(self, placement: Placement) -> int:
        """How many classes lie as near to another as redrawing by a pixel would move them."""
        counts = self._count(placement, [0] * 3).counts
        rows = np.sqrt(shares(counts.reshape(-1, counts.shape[2]))).reshape(counts.shape)
        means = class_means(rows.mean(axis=0), self.labels)
        sizes = class_means(np.array([radius(each.outer) for each in self.figures]), self.labels)
        blur = class_means(np.sqrt(rows.var(axis=0).sum(axis=1)), self.labels) + 1 / sizes
        close = cdist(means, means) < np.maximum.outer(blur, blur)
        return int(np.count_nonzero(close.sum(axis=1) > 1))

    def _placement(self) -> Placement:
        """Size and holes count only where classes cannot be told apart without them."""
        best, *others = self._placements()
        twins = cache(self._twins)

        @cache
        def validate(placement: Placement) -> Validation:
            return self._held_out(RULES["discriminant"][0], self._count(placement, []))

        for other in others:
            lead = 0.0
            if self._has_holdout:
                lead = validate(other).measure_lead(validate(best), balanced=True)
            if lead > _CLEARLY or (lead >= 0 and twins(best) and twins(other) < twins(best)):
                best = other
        return best

    def run(self) -> Found:
        placement = self._placement()
        affordable = min(_VIEW_TRIANGLES / self._format(placement).terms, _MOST_VIEWS)
        views = int(np.clip(affordable / len(self.figures), 0, _MOST_VIEWS_EACH))
        # The paper's rule learns from the views that it is given.
        bends = [] if self.rule == "perceptron" else [_BEND, _BEND / 3] * (views // 2)
        counted = self._count(placement, bends)
        names = [self.rule] if self.rule else ["discriminant", "log"]
        candidates = [(name, rule) for name in names for rule in RULES[name]]

        if self._has_holdout:
            judged = in_threads(
                "Choosing the rule", self._held_out, [(rule, counted) for _, rule in candidates]
            )
        else:
            trials = self._count(placement, [_BEND] * min(len(bends), 10), key=1).counts

            def on_new_views(rule: Rule) -> Validation:
                weights = self._learn(rule, counted.counts, self.labels)
                costs = rounded(weights, counted.counts[0], self.bits)
                predicted = (trials @ costs.T).argmin(axis=2).ravel()
                return self._build_validation(np.tile(self.labels, len(trials)), predicted)

            judged = in_threads(
                "Choosing the rule", on_new_views, [(rule,) for _, rule in candidates]
            )
        validations = dict(zip(candidates, judged, strict=True))
        name, rule = select_first_equivalent(validations)
        with progress.step("Training on all images"):
            weights = self._learn(rule, counted.counts, self.labels)
            some = counted.counts.reshape(-1, counted.format.features)[:2_000]
            network = Honn(counted.format, rounded(weights, some, self.bits))
        validation = validations[name, rule] if self._has_holdout else None
        return Found(placement, network, FloatHonn(weights), name, validation)

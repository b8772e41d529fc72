"""The search over sparse units: one unit at a time, for the least loss plus a price on area."""

from typing import NamedTuple

import numpy as np

from nearfab.golden.arithmetic import Floats, Ints, largest_of
from nearfab.training import annealing_kernels as kernels
from nearfab.training.menu import Menu

_ONE_COST = 0.7  # of each 1 in a threshold
_IDLE_FEATURES = 16  # of those with no term, so many are tried on a visit
_WORTH = 1.3  # times its cost that a unit must save, since others adapt once it is gone
_REVIVED_SHARE = 0.06
_BETA_ROWS = 20_000  # enough to fit one number to
_SLACK = 3  # in LUTs: what a visit may lose on the rows that it left out


class Lesson(NamedTuple):
    """`levels` by feature and row, and a teacher's `chances` by class and row."""

    levels: Ints
    chances: Floats


class Units(NamedTuple):
    """`choices` are places in the menu, by unit and feature."""

    choices: Ints
    thresholds: Ints
    labels: Ints


class Annealer:
    def __init__(
        self,
        lesson: Lesson,
        menu: Menu,
        start: Units,
        total_bits: int,
        beta: float,
        rng: np.random.Generator,
        *,
        drops: bool,
    ) -> None:
        self.lesson, self.menu, self.beta, self.rng = lesson, menu, beta, rng
        self.drops = drops
        self.top, rows = largest_of(total_bits), lesson.levels.shape[1]
        self.unit_cost = 2.3 * total_bits - 1  # its place in the finder
        self.choices, self.thresholds, self.labels = (each.copy() for each in start)
        self.alive = np.ones(len(self.labels), bool)
        self.totals, self.rests = np.zeros((2, len(self.labels), rows), np.int16)
        self.uses = np.zeros((len(lesson.levels), menu.luts.max() + 1), np.int32)
        self.weights = np.ones(rows, np.float32)
        self._curves = np.empty((rows, kernels.curve_length(self.top)), np.float32)
        for unit in range(len(self.labels)):
            self._evaluate(unit)
            self._count_uses(unit, 1)
        self.least = np.array([self._least_of(label) for label in range(len(lesson.chances))])
        # The earlier class wins a tie, so it is half a step ahead of a later one.
        order = np.arange(len(lesson.chances))[:, None] - lesson.chances.argmax(axis=0)
        self.lags = np.sign(order).astype(np.float32) / 2
        self.refresh(0)

    @property
    def units(self) -> Units:
        """Those alive, class after class."""
        order = np.flatnonzero(self.alive)[np.argsort(self.labels[self.alive], kind="stable")]
        return Units(self.choices[order], self.thresholds[order], self.labels[order])

    def _evaluate(self, unit: int) -> None:
        tables, threshold = self.menu.tables[self.choices[unit]], int(self.thresholds[unit])
        kernels.unit_totals(
            self.lesson.levels, tables, threshold, self.totals[unit], self.rests[unit]
        )

    def _count_uses(self, unit: int, change: int) -> None:
        features = np.arange(len(self.uses))[:, None]
        np.add.at(self.uses, (features, self.menu.luts[self.choices[unit]]), change)

    def _least_of(self, label: int, without: int = -1) -> Ints:
        least = np.full(len(self.weights), self.top, np.int16)
        for unit in np.flatnonzero(self.alive & (self.labels == label)):
            if unit != without:
                np.minimum(least, self.totals[unit], out=least)
        return least

    def _cost(self, unit: int) -> float:
        luts = self.menu.luts[self.choices[unit]]
        own = np.count_nonzero((np.take_along_axis(self.uses, luts, 1) == 1) & (luts > 0))
        ones = int(self.thresholds[unit]).bit_count()
        return float(
            self.menu.costs[self.choices[unit]].sum() + own + _ONE_COST * ones + self.unit_cost
        )

    @property
    def area(self) -> float:
        """In LUTs, roughly."""
        ones = np.bitwise_count(self.thresholds[self.alive]).sum()
        terms = self.menu.costs[self.choices[self.alive]].sum() + np.count_nonzero(self.uses[:, 1:])
        return float(terms + _ONE_COST * ones + self.unit_cost * self.alive.sum())

    @property
    def agreement(self) -> float:
        """The teacher's mean chance of the class that wins."""
        winners = self.least.argmin(axis=0)
        return float(self.lesson.chances[winners, np.arange(len(winners))].mean())

    def refresh(self, leniency: float) -> None:
        """Refit beta, and weigh each row by how well it is known, to the power `leniency`.

        A small network cannot get every row right, and does better to give up on the hopeless ones.
        """
        least = self.least[:, :_BETA_ROWS] + self.lags[:, :_BETA_ROWS]
        chances = self.lesson.chances[:, :_BETA_ROWS]

        def loss(beta: float) -> float:
            each = beta * (least * chances).sum(axis=0) + np.log(np.exp(-beta * least).sum(axis=0))
            return float(each @ self.weights[:_BETA_ROWS])

        self.beta = min(
            [
                self.beta * step
                for step in (0.97, 1, 1.03)
                if 0.1 < self.beta * step < 1.5 or step == 1
            ],
            key=loss,
        )
        powers = np.exp(-self.beta * np.arange(self.top + 1))
        self.everyone, known = np.zeros((2, len(self.weights)))
        self.leads = np.exp(-np.float32(self.beta) * self.lags)
        for least, leads, chances in zip(self.least, self.leads, self.lesson.chances, strict=True):
            share = powers.take(least) * leads
            self.everyone += share
            known += share * chances
        self.doubts = np.maximum(self.lesson.chances.max(axis=0) - known / self.everyone, 0) ** 2
        self.weights = ((known / self.everyone) ** leniency).astype(np.float32)

    def visit(self, unit: int, price: float, noise: float, *, may_drop: bool = True) -> None:
        """Improve one unit, and drop it if it does not pay for its area."""
        label, top = self.labels[unit], self.top
        mates = self._least_of(label, without=unit)
        state = (
            self.least[label],
            self.leads[label],
            self.everyone,
            self.lesson.chances[label],
            self.weights,
            self.beta,
            top,
        )
        rows = kernels.loss_curves(self.rests[unit], mates, *state, self._curves)
        choices, cost = self.choices[unit], self._cost(unit)
        before = choices.copy(), self.thresholds[unit]
        idle = self.rng.permutation(np.flatnonzero(choices == 0))[:_IDLE_FEATURES]
        features = self.rng.permutation(np.concatenate([np.flatnonzero(choices), idle]))
        self.thresholds[unit], loss = kernels.improve_unit(
            *(self.lesson.levels, rows, self.totals[unit], self._curves, features, choices),
            *(
                int(before[1]),
                tuple(self.menu[1:]),
                self.uses,
                (price, noise, _ONE_COST),
                top,
                self.rng,
            ),
        )
        spare = may_drop and self.drops and np.sum(self.alive & (self.labels == label)) > 1
        if spare and -loss < _WORTH * price * self._cost(unit):
            self.alive[unit] = False
            self._count_uses(unit, -1)
            kernels.loss_change(mates, mates, *state, True)
        elif (choices != before[0]).any() or self.thresholds[unit] != before[1]:
            self._evaluate(unit)
            change = kernels.loss_change(self.totals[unit], mates, *state, False)
            if change / price + self._cost(unit) - cost <= _SLACK + 20 * noise:
                kernels.loss_change(self.totals[unit], mates, *state, True)
                return
            self._count_uses(unit, -1)
            self.choices[unit], self.thresholds[unit] = before
            self._count_uses(unit, 1)
            self._evaluate(unit)

    def _revive(self, unit: int, price: float) -> None:
        """Try a copy of the unit nearest to a badly known row. It stays if it finds work to do."""
        row = self.rng.choice(len(self.doubts), p=self.doubts / self.doubts.sum())
        label = self.lesson.chances[:, row].argmax()
        mates = np.flatnonzero(self.alive & (self.labels == label))
        parent = mates[self.totals[mates, row].argmin()]
        for array in (self.choices, self.thresholds, self.labels, self.totals, self.rests):
            array[unit] = array[parent]
        self.alive[unit] = True
        self._count_uses(unit, 1)
        for share in (0.3, 0.6):
            self.visit(unit, share * price, 0, may_drop=False)
        self.visit(parent, price, 0)
        self.visit(unit, price, 0)

    def sweep(self, price: float, noise: float) -> None:
        for unit in self.rng.permutation(np.flatnonzero(self.alive)):
            self.visit(unit, price, noise)
        if self.doubts.any():
            for unit in np.flatnonzero(~self.alive)[: 1 + int(self.alive.sum() * _REVIVED_SHARE)]:
                self._revive(unit, price)

"""Training for area: the most accurate sparse units that a number of LUTs can hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from nearfab import progress
from nearfab.boards.area import synthesized
from nearfab.errors import FitError
from nearfab.golden import Design, FloatSparse, Scaling, Sparse, SparseFormat, WiredShape
from nearfab.golden.arithmetic import Ints
from nearfab.golden.sparse import WEIGHT_ONE
from nearfab.golden.wired import require_wirable
from nearfab.threads import in_threads
from nearfab.training.annealing import Annealer, Lesson, Units
from nearfab.training.annealing_kernels import LARGEST_TERM
from nearfab.training.frame import get_min_level
from nearfab.training.menu import Menu, menu
from nearfab.training.pruning import Pruned, pruned
from nearfab.training.teacher import Teacher
from nearfab.training.trainer import Rows, Trained

MAX_LUTS = 100_000
_FIRST_BETA = 0.8
_WORK = 1.7e10  # units times rows times features, over all the sweeps of one search
_SWEEPS = (12, 70)
_MOST_EXTRA_SWEEPS = 100  # by then the price has left no term
_PRUNING_WORK, _PRUNING_STEPS = 6e7, (800, 10_000)  # weights times steps; the least and most steps
_FIRST_NOISE = 0.6  # in LUTs
_LENIENCY = 0.3
_MOST_UNITS = 1_024
_LUTS_A_TERM = 3
_SPREAD = (0.18, 0.45)
_STARTS = {4: 1.0, 5: 0.85}
"""One search for each width of the totals, from that share of the units that the area may hold."""


def usual_luts(units: int) -> int:
    return 500 + 80 * units


class Goal(NamedTuple):
    luts: int
    units: int | None


def _nearest_tables(start: Pruned, lesson: Lesson, offered: Menu, total_bits: int) -> Units:
    """The menu's nearest to each term, where it is small. What is left goes into the thresholds."""
    count = offered.tables.shape[1]
    terms, thresholds = start.terms[..., :count] / _FIRST_BETA, start.thresholds / _FIRST_BETA
    plain = np.flatnonzero(offered.tables.max(axis=1) <= LARGEST_TERM)
    tables, choices = offered.tables[plain].astype(float), np.zeros(terms.shape[:2], int)
    for feature, levels in enumerate(lesson.levels):
        least = terms[:, feature].min(axis=1)
        rises = terms[:, feature] - least[:, None]
        shares = (np.bincount(levels, minlength=count) / len(levels) + 0.01) * np.exp(-rises / 4)
        shares /= shares.sum(axis=1, keepdims=True)
        rises = np.minimum(rises, LARGEST_TERM)
        offsets = (shares * rises).sum(axis=1, keepdims=True) - shares @ tables.T
        errors = shares @ (tables**2).T - 2 * (shares * rises) @ tables.T - offsets**2
        best = (errors + 0.03 * offered.costs[plain]).argmin(axis=1)
        choices[:, feature] = plain[best]
        thresholds = thresholds + least + offsets[np.arange(len(best)), best]
    thresholds = np.rint(thresholds - np.quantile(thresholds, 0.1)).clip(0, 1 << total_bits - 1)
    return Units(choices, thresholds.astype(int), start.labels)


@dataclass(frozen=True, kw_only=True)
class SparseTrainer:
    family: str
    power: int
    bits: int
    finder: str
    runner_up: bool
    range_check: bool = False
    total_bits: int = min(_STARTS)

    def _network(self, units: Units, classes: int) -> Sparse:
        format = SparseFormat(
            **vars(self),
            features=units.choices.shape[1],
            units=len(units.labels),
            classes=classes,
            term_count=int(np.count_nonzero(units.choices)),
        )
        terms = menu(self.bits, self.power).terms[units.choices]
        terms, thresholds, labels = (each.astype(np.int32) for each in (terms, *units[1:]))
        return Sparse(format, terms, thresholds, labels)

    def _area(self, units: Units, classes: int) -> int:
        shape = WiredShape.of(self._network(units, classes))
        return max(shape.luts, shape.flip_flops)

    def _require_room(self, goal: Goal, features: int, classes: int) -> None:
        count = goal.units or classes
        widest = replace(self, total_bits=max(_STARTS))
        bare = Units(
            np.zeros((count, features), int),
            np.zeros(count, int),
            np.arange(count) * classes // count,
        )
        require_wirable(self._network(bare, classes).format)
        # Besides the finder, each unit needs a few terms to be of any use.
        if goal.luts < (least := widest._area(bare, classes) + 10 * count + 20):
            what = f"{count} units" if goal.units else f"one unit for each of {classes} classes"
            raise FitError(f"{goal.luts:,} LUTs cannot hold {what}: that takes {least:,} or more")

    def _search(
        self,
        lesson: Lesson,
        count: int,
        goal: Goal,
        sweeps: int,
        seed: int,
        advance: Callable[[int], None],
    ) -> tuple[float, Sparse]:
        """The best network seen within the goal, and their agreement with the teacher."""
        rng, offered = np.random.default_rng([seed, count]), menu(self.bits, self.power)
        classes, rows = lesson.chances.shape
        steps = int(
            np.clip(min(_PRUNING_WORK / count / len(lesson.levels), rows / 8), *_PRUNING_STEPS)
        )
        dense = pruned(lesson, count, goal.luts // _LUTS_A_TERM, steps, rng)
        start = _nearest_tables(dense, lesson, offered, self.total_bits)
        search = Annealer(
            lesson, offered, start, self.total_bits, _FIRST_BETA, rng, drops=not goal.units
        )
        fair_price = rows * 0.08 / goal.luts
        price, first, error, best, sweep = fair_price, 1.0, 0.0, (-1.0, start), 0
        aim = float(goal.luts)
        while sweep < sweeps or best[0] < 0:
            if sweep > sweeps + _MOST_EXTRA_SWEEPS:
                raise FitError(
                    f"no network of {classes} classes was found within {goal.luts:,} LUTs"
                )
            done = min(sweep / sweeps, 1)
            search.sweep(price, _FIRST_NOISE * max(1 - done / 0.85, 0))
            search.refresh(_LENIENCY * min(2 * done, 1))
            if sweep % 8 == 0 or done > 0.85:
                exchange = self._area(search.units, classes) / search.area
            excess = np.log(search.area * exchange / aim)
            if done > 0.85 and excess <= 1e-9 and search.agreement > best[0]:
                best = search.agreement, search.units
            # The price steers the area along a path down to just under the goal.
            first = max(excess, 0) if sweep < 2 else first
            previous, error = error, excess + 0.003 - first * max(1 - 2 * done, 0) ** 1.5
            change = (
                np.clip(2 * (error - previous) + error, -0.25, 0.25) if sweep < sweeps else 0.15
            )
            price = max(price * np.exp(change), fair_price / 20)
            sweep += 1
            advance(sweep <= sweeps)
            if sweep >= sweeps and best[0] >= 0:
                # The count from the netlist is a few percent off, so synthesis has the last word.
                network = self._network(best[1], classes)
                if (area := max(synthesized(Design(network, WiredShape.of(network))))) > goal.luts:
                    aim, best = self._area(best[1], classes) * goal.luts / area, (-1.0, start)
        return best[0], self._network(best[1], classes)

    def train(self, rows: Rows, goal: Goal, seed: int, groups: Ints | None = None) -> Trained:
        features, classes = rows.samples.shape[1], int(rows.labels.max()) + 1
        self._require_room(goal, features, classes)
        with threadpool_limits(1):
            teacher = Teacher.fit(rows, seed, groups)
            frame = rows.frame(shared=False)
            scaling, _ = frame.stretched().quantised(
                rows.samples, self.bits, range_check=self.range_check
            )
            # Rows move farther where there are terms enough to memorise them, or classes overlap.
            terms_a_row = goal.luts / _LUTS_A_TERM / len(rows.labels)
            spread = max(1.1 * terms_a_row, 5 * teacher.error_rate)
            samples = teacher.made_up(np.clip(spread, *_SPREAD), np.random.default_rng(seed))
            lesson = Lesson(
                np.ascontiguousarray(scaling.levels(samples).T, np.uint8), teacher.chances(samples)
            )
            del samples

            each_unit = 32 * (features / 16) ** 0.4 + 4 * self.runner_up
            likely = min(goal.luts / each_unit, len(rows.labels) / 4, _MOST_UNITS)
            work = (
                max(goal.units or likely, classes) * teacher.lesson_rows * np.clip(features, 16, 48)
            )
            sweeps = int(np.clip(_WORK / work, *_SWEEPS))
            with progress.step("Searching for terms", sweeps * len(_STARTS)) as advance:

                def search(total_bits: int, share: float) -> tuple[float, Sparse]:
                    units = goal.units or max(int(likely * share), classes)
                    trainer = replace(self, total_bits=total_bits)
                    return trainer._search(lesson, units, goal, sweeps, seed, advance)

                _, network = max(in_threads(None, search, [*_STARTS.items()]), key=itemgetter(0))
        return Trained(scaling, network, unrounded(network, scaling))


def unrounded(network: Sparse, scaling: Scaling) -> FloatSparse:
    sizes, (_, weights, shifts, caps, vetoes) = network.format, network.terms.transpose(2, 0, 1)
    levels: Ints = np.arange(1 << sizes.bits)
    centres = network.centres - get_min_level(scaling)
    return FloatSparse(
        *(scaling.low, scaling.high, scaling.gain, centres, weights / WEIGHT_ONE),
        floors=(np.abs(levels - network.centres[..., None]) ** sizes.power).min(axis=2),
        caps=(caps << shifts).astype(float),
        vetoes=np.where(vetoes, (caps + 0.5) * 2.0**shifts, 1e30),
        thresholds=network.thresholds.astype(float),
        unit_labels=network.unit_labels,
        power=sizes.power,
    )

"""The NOSDIC paper's rule: a sample that the network gets wrong becomes a new exemplar."""

from dataclasses import dataclass

import numpy as np

from nearfab.boards.area import synthesized
from nearfab.errors import FitError
from nearfab.golden import Design
from nearfab.golden.arithmetic import Ints
from nearfab.golden.network import MAX_UNITS, MAX_WEIGHTS
from nearfab.golden.wired import MAX_TERMS, WiredShape, require_wirable
from nearfab.training.frame import Frame
from nearfab.training.nosdic import NosdicTrainer
from nearfab.training.optimiser import compiled
from nearfab.training.search import Found, Limits, Search
from nearfab.training.trainer import Draft, Recipe, Rows, Trained

_MOST_PASSES = 10
_WIRED_BITS = 4  # so that each bit of a term is one LUT


class GrowTrainer(NosdicTrainer):
    """Units are a capacity here: growth stops by itself once no sample is wrong."""

    recipes = (Recipe(shared=True), Recipe(shared=False))

    def sizes(self, rows: int, features: int, classes: int) -> list[int]:
        return [min(rows, MAX_UNITS, MAX_WEIGHTS // features)]

    def draft(
        self, rows: Rows, units: int, recipe: Recipe, effort: float, rng: np.random.Generator
    ) -> Draft:
        return _Draft(self, rows, units, rows.frame(shared=recipe.shared))


@dataclass(frozen=True)
class _Draft(Draft):
    trainer: NosdicTrainer
    rows: Rows
    capacity: int
    frame: Frame

    def finish(self, bits: int, rng: np.random.Generator) -> Trained:
        samples, labels = self.rows
        scaling, _ = self.frame.quantised(samples, bits, range_check=self.trainer.range_check)
        levels = scaling.levels(samples)
        # Shuffled, as a file sorted by class would fill the memory with its first classes. One row
        # of each class goes ahead for the same reason.
        order = rng.permutation(len(labels))
        firsts = order[np.unique(labels[order], return_index=True)[1]]
        kept = grow(levels, labels, firsts, order, self.trainer.power, self.capacity)
        return Trained(
            scaling,
            self.trainer.network(levels[kept], labels[kept], len(firsts), bits),
            self.trainer.reference(self.frame, self.frame.apply(samples[kept]), labels[kept]),
        )


def grow_wired(
    trainer: GrowTrainer, rows: Rows, limits: Limits, luts: int | None, seed: int
) -> Found:
    """With fewer exemplars than growth would add, if those pass `luts`."""
    features, classes = rows.samples.shape[1], int(rows.labels.max()) + 1
    bits = limits.bits or _WIRED_BITS
    require_wirable(trainer.format(features=features, classes=classes, units=classes, bits=bits))
    capacity = limits.units or max(min(len(rows.labels), MAX_TERMS // features), classes)
    if luts and not limits.units:
        capacity = max(min(capacity, 4 * luts // (features + 2 * bits)), classes)
    while True:
        fixed = Limits(capacity, bits, groups=limits.groups)
        result = Search(trainer, rows, fixed, seed).run()
        trained = result.trained
        shape = WiredShape.of(trained.network)
        area, units = max(shape.luts, shape.flip_flops), shape.format.units
        if luts and area <= luts:
            area = max(synthesized(Design(trained.network, shape)))
        if luts is None or area <= luts:
            return result
        if limits.units or units == classes:
            raise FitError(f"{luts:,} LUTs cannot hold {shape.format}: that takes {area:,}")
        capacity = max(min(units * luts // area, units - 1), classes)


@compiled
def grow(levels: Ints, labels: Ints, firsts: Ints, order: Ints, power: int, capacity: int) -> Ints:
    """The rows that become exemplars, over passes in `order` until one adds none."""
    kept = np.empty(capacity, np.int64)
    count = len(firsts)
    kept[:count] = firsts
    # Each row remembers its nearest exemplar, so later passes look only at the new ones.
    seen = np.zeros(len(labels), np.int64)
    nearest = np.full(len(labels), 2**62)
    answer = np.zeros(len(labels), np.int64)
    for _ in range(_MOST_PASSES):
        before = count
        for row in order:
            for exemplar in kept[seen[row] : count]:
                distance = np.int64(0)
                for feature in range(levels.shape[1]):
                    gap = np.int64(levels[exemplar, feature] - levels[row, feature])
                    distance += abs(gap) if power == 1 else gap * gap
                if distance < nearest[row]:
                    nearest[row], answer[row] = distance, labels[exemplar]
            seen[row] = count
            # A row that lies on an exemplar could never win against it.
            if answer[row] != labels[row] and nearest[row] > 0:
                if count == capacity:
                    return kept
                kept[count] = row
                count += 1
        if count == before:
            break
    return kept[:count]

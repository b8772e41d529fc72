"""What a way of training gives the search."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearfab.golden import Format, Network, Reference, Scaling
from nearfab.golden.arithmetic import Floats, Ints
from nearfab.training.frame import Bounds, Frame

_FINAL_EFFORT = 3
_MOST_UNITS = 1_024
_MOST_WEIGHTS = 1 << 17


@dataclass(frozen=True, eq=False)
class Rows:
    """Samples, and the index of each one's class. Every class has a row. It unpacks to the two.

    `bounds` are the ranges that the user reserved.
    """

    samples: Floats
    labels: Ints
    bounds: Bounds = field(default_factory=dict)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.samples, self.labels))

    def select(self, indices: Ints) -> Rows:
        return replace(self, samples=self.samples[indices], labels=self.labels[indices])

    @cached_property
    def _frames(self) -> dict[bool, Frame]:
        return {}

    def frame(self, *, shared: bool) -> Frame:
        """Kept, since every draft on these rows starts from one of the two."""
        if shared not in self._frames:
            self._frames[shared] = Frame.fit(self.samples, self.labels, self.bounds, shared=shared)
        return self._frames[shared]


@dataclass(frozen=True)
class Recipe:
    """Whether features share one scale at the start, and the noise added, in deviations.

    A row is drawn with a probability of its class's size to the power of minus `balance`.
    """

    shared: bool
    noise: float = 0
    balance: float = 0


class Trained(NamedTuple):
    scaling: Scaling
    network: Network
    reference: Reference

    def labels(self, samples: Floats) -> Ints:
        return self.network.classify(self.scaling.levels(samples)).label


class Draft(ABC):
    """A network trained in floating point, which can be finished at several widths."""

    @abstractmethod
    def finish(self, bits: int, rng: np.random.Generator) -> Trained: ...


class Trainer(ABC):
    """One network and one rule, with the options that the user fixed."""

    range_check: bool
    """Whether the lowest and the highest level are reserved for values that are out of range."""

    recipes: Sequence[Recipe]
    """Those worth trying. Of two that do equally well, the earlier is taken."""

    balances: Sequence[float] = ()
    """The values of `Recipe.balance` to try where a class is hardly ever predicted, least first."""

    widths: Sequence[int] = (8, 6, 5, 4, 3, 2, 1)
    """The bits worth trying, widest first."""

    @abstractmethod
    def format(self, *, features: int, classes: int, units: int, bits: int) -> Format:
        """Raises InputError where there can be no such network."""

    @abstractmethod
    def sizes(self, rows: int, features: int, classes: int) -> list[int]:
        """The numbers of units worth trying, fewest first."""

    @abstractmethod
    def draft(
        self, rows: Rows, units: int, recipe: Recipe, effort: float, rng: np.random.Generator
    ) -> Draft:
        """Train with at most `units`. `effort` scales the time spent; the search uses 1."""

    def get_final_effort(self, rows: Rows, units: int) -> float:
        """Return the `effort` for training the chosen network on all `rows`."""
        return _FINAL_EFFORT

    def lesson(self, rows: Rows, accuracy: float, seed: int, groups: Ints | None) -> Rows | None:
        """More rows, if they would raise that accuracy where a limit holds the units down."""
        return None


class GradientTrainer(Trainer):
    """Moves a few units by gradient."""

    recipes = tuple(Recipe(shared, noise) for noise in (0.08, 0, 0.2) for shared in (True, False))
    balances = (0.4, 0.6, 0.8, 1)

    def sizes(self, rows: int, features: int, classes: int) -> list[int]:
        return unit_ladder(rows, features, classes)


def unit_ladder(rows: int, features: int, classes: int) -> list[int]:
    most = max(min(_MOST_UNITS, _MOST_WEIGHTS // features), 4 * classes)
    return ladder(classes, min(rows // 8, most))


def ladder(low: int, high: int) -> list[int]:
    """From `low`, doubling, for as long as it stays within `high`."""
    return [low << step for step in range(max(1, (high // low).bit_length()))]

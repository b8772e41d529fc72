"""Many more rows than the user has, labelled by dense networks, for a small one to learn from."""

from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from nearfab.golden import FloatNnin
from nearfab.golden.arithmetic import Floats, Ints
from nearfab.threads import in_threads
from nearfab.training import ridge
from nearfab.training.nnin import NninTrainer
from nearfab.training.optimiser import compute_row_weights, neighbours
from nearfab.training.ridge import Ridge
from nearfab.training.search import Limits, Search
from nearfab.training.trainer import Recipe, Rows

_MEMBERS = 4
_MOST_ROWS, _MOST_CELLS = 150_000, 20_000_000
_REAL_SHARE = 0.1
_NEIGHBOURS, _NEAREST = 16, 3
_LONELINESS, _CONTEST = 0.5, 2.5
_RIVAL_TERMS = 10**10
_NOISE = 0.35  # of the usual gap between neighbours
_PROVEN_NOISE = 0.7  # of that with which the teacher did best on held-out rows
_LOCAL_MOVES, _LOCAL_STRIDE = 6, 0.18
_SOFTNESS = 0.75  # the power of the chances: softer ones tell more of the classes that lose


def _importance(rows: Rows, gaps: Floats, rng: np.random.Generator) -> Floats:
    """New samples go wrong where another class is as near as their own, and where rows are few."""
    samples, labels = rows
    rivals = np.empty(len(labels))
    for label in range(int(labels.max()) + 1):
        others = rng.permutation(np.flatnonzero(labels != label))
        others = others[: max(_RIVAL_TERMS // samples.size, 64)]
        search = NearestNeighbors(n_neighbors=min(_NEAREST, len(others))).fit(samples[others])
        rivals[labels == label] = search.kneighbors(samples[labels == label])[0].mean(axis=1)
    floor = 0.2 * gaps.mean() + 1e-9
    contest = np.minimum((gaps + floor) / (rivals + floor), 1)
    return np.asarray(
        contest**_CONTEST * (np.minimum(gaps, 4 * gaps.mean()) + floor) ** _LONELINESS
    )


@dataclass(frozen=True)
class Teacher:
    """Several NNINs, and on a small table kernel ridge. Their chances are mixed by `shares`.

    `error_rate` is that of one NNIN on held-out rows.
    """

    rows: Rows
    recipe: Recipe
    members: list[FloatNnin | Ridge]
    shares: Floats
    error_rate: float

    @classmethod
    def fit(cls, rows: Rows, seed: int, groups: Ints | None = None) -> Teacher:
        trainer = NninTrainer("log", "identity", "tree")
        chosen, validation = Search(trainer, rows, Limits(bits=8, groups=groups), seed).choose()
        accuracy = validation.accuracy if validation else None

        def member(number: int) -> FloatNnin | Ridge:
            if number == _MEMBERS:
                return Ridge.fit(rows, rows.frame(shared=chosen.recipe.shared))
            # Averaging keeps more units from overfitting, so each member has twice as many.
            rng = np.random.default_rng([seed, number])
            return trainer.draft(rows, 2 * chosen.units, chosen.recipe, 2, rng).reference

        # Kernel ridge weights all rows alike, so it would outvote a rebalanced class.
        uses_ridge = len(rows.labels) <= ridge.MOST_ROWS and not chosen.recipe.balance
        jobs = [(number,) for number in range(_MEMBERS + uses_ridge)]
        members = in_threads("Training a teacher", member, jobs)
        # The fewer errors on rows left out, the greater the say.
        shares = np.array(
            [
                (1.003 - each.accuracy) ** -4
                if isinstance(each, Ridge)
                else (1.003 - (accuracy or 1)) ** -4 / _MEMBERS
                for each in members
            ]
        )
        return cls(rows, chosen.recipe, members, shares / shares.sum(), 1 - (accuracy or 1))

    def chances(self, samples: Floats) -> Floats:
        """By class and row."""
        jobs = [(member,) for member in self.members]
        each = in_threads("Labelling new rows", lambda member: member.chances(samples), jobs)
        chances = np.average(each, axis=0, weights=self.shares).T ** _SOFTNESS
        return np.ascontiguousarray(chances / chances.sum(axis=0), np.float32)

    @property
    def lesson_rows(self) -> int:
        samples, labels = self.rows
        width = max(samples.shape[1], int(labels.max()) + 1)
        return min(100 * len(labels), _MOST_ROWS, _MOST_CELLS // width)

    def labelled_rows(self, spread: float, rng: np.random.Generator) -> Rows:
        """The real rows and made-up ones, in their range and whole where they are."""
        real, labels = self.rows
        samples = np.clip(self.made_up(spread, rng), real.min(axis=0), real.max(axis=0))
        samples = np.where((real == np.round(real)).all(axis=0), np.round(samples), samples)
        labels = np.r_[labels, self.chances(samples).argmax(axis=0)]
        return Rows(np.vstack([real, samples]), labels, self.rows.bounds)

    def made_up(self, spread: float, rng: np.random.Generator) -> Floats:
        """Real rows, most of them moved among their neighbours and at random.

        By `spread`, they also move as other parts of their class vary, and towards other classes.
        """
        (samples, labels), count = self.rows, self.lesson_rows
        frame = self.rows.frame(shared=self.recipe.shared)
        scaled, samples = frame.apply(samples), np.clip(samples, frame.low, frame.high)
        near = neighbours(scaled, labels, rng, 1 + _NEIGHBOURS)[:, 1:]
        gaps = np.mean(
            [np.linalg.norm(scaled - scaled[each], axis=1) for each in near.T[:_NEAREST]], axis=0
        )
        shares = _importance(Rows(scaled, labels), gaps, rng)
        shares *= compute_row_weights(labels, self.recipe.balance)
        rows = rng.choice(len(samples), count, p=shares / shares.sum())

        def beside(these: Ints) -> Floats:
            return np.asarray(samples[near[these, rng.integers(_NEIGHBOURS, size=count)]])

        noise = _NOISE * gaps.mean() / (np.sqrt(scaled.var(axis=0).sum()) or 1)
        noise += _PROVEN_NOISE * self.recipe.noise
        moves = rng.standard_normal((count, samples.shape[1])) * noise * samples.std(axis=0)
        for _ in range(_LOCAL_MOVES):
            moves += rng.normal(0, _LOCAL_STRIDE, (count, 1)) * (beside(rows) - beside(rows))
        by_class, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
        starts = (np.cumsum(sizes) - sizes)[labels[rows]]
        for kin in by_class[starts + rng.integers(sizes[labels[rows]], size=(3, count))]:
            moves += rng.normal(0, spread, (count, 1)) * (samples[kin] - beside(kin))
        others = rng.integers(len(samples), size=count)
        moves += spread * rng.random((count, 1)) ** 2 * (samples[others] - samples[rows])
        return np.asarray(samples[rows] + moves * (rng.random((count, 1)) > _REAL_SHARE))

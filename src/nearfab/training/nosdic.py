"""NOSDIC's default rule: a few prototypes, moved by gradient and finished on the integer grid.

The loss is -ln(sum of e^-d over the sample's own class / sum of e^-d over all units). Each feature
has a learnt weight in d, which ends up in the input scaling and so costs the chip nothing.
"""

from dataclasses import dataclass

import numpy as np

from nearfab.golden import FloatNosdic, Nosdic, NosdicFormat, Scaling
from nearfab.golden.arithmetic import Floats, Ints, largest_of, quantise
from nearfab.training.clusters import cluster, share_out
from nearfab.training.frame import Frame, get_min_level
from nearfab.training.optimiser import (
    NEGLIGIBLE_SLOPE,
    Parameter,
    batches,
    compiled,
    compute_row_weights,
    exp_negative,
    steps_for,
)
from nearfab.training.teacher import Teacher
from nearfab.training.trainer import Draft, GradientTrainer, Recipe, Rows, Trained, Trainer

_FIRST_DISTANCE = 6  # the mean distance to the nearest unit at the start, in logits
_SOFT_SIGN = 0.35  # deviations over which the slope of |x| turns from -1 to 1
_FINER, _FINE_BITS = (1, 1.25, 1.55, 1.9), 8
_SCALING_TOTALS, _WORST_LOSS = 500_000, 5
_FINISHING_RATE = 0.01
_WORTHY_TEACHER = 0.8  # of the student's errors, at most
_LESSON_SPREAD = 0.1


@dataclass(frozen=True)
class NosdicTrainer(Trainer):
    """What NOSDIC's rules share."""

    power: int
    finder: str
    range_check: bool = False

    def format(self, *, features: int, classes: int, units: int, bits: int) -> NosdicFormat:
        return NosdicFormat(
            features=features,
            classes=classes,
            units=units,
            bits=bits,
            power=self.power,
            finder=self.finder,
            range_check=self.range_check,
        )

    def network(self, prototypes: Ints, unit_labels: Ints, classes: int, bits: int) -> Nosdic:
        units, features = prototypes.shape
        format = self.format(features=features, classes=classes, units=units, bits=bits)
        return Nosdic(format, prototypes.astype(np.int32), unit_labels.astype(np.int32))

    def reference(self, frame: Frame, prototypes: Floats, unit_labels: Ints) -> FloatNosdic:
        return FloatNosdic(frame.low, frame.high, frame.gain, prototypes, unit_labels, self.power)


class PrototypeTrainer(NosdicTrainer, GradientTrainer):
    def lesson(self, rows: Rows, accuracy: float, seed: int, groups: Ints | None) -> Rows | None:
        teacher = Teacher.fit(rows, seed, groups)
        if teacher.error_rate > _WORTHY_TEACHER * (1 - accuracy):
            return None
        return teacher.labelled_rows(_LESSON_SPREAD, np.random.default_rng(seed))

    def draft(
        self, rows: Rows, units: int, recipe: Recipe, effort: float, rng: np.random.Generator
    ) -> Draft:
        frame = rows.frame(shared=recipe.shared)
        samples = frame.apply(rows.samples)
        counts = share_out(units, rows.labels)
        unit_labels = np.repeat(np.arange(len(counts)), counts)
        means, _ = cluster(samples, rows.labels, counts, rng)
        nearest = [
            (np.abs(means - sample) ** self.power).sum(axis=1).min()
            for sample in rng.choice(samples, 200)
        ]
        # Where every sample has a unit on it, the spread of the data must do for a scale.
        spread = max(np.mean(nearest), 0.02 * (samples.std(axis=0) ** self.power).sum(), 1e-3)

        prototypes = Parameter(means, 0.06)
        relevance = Parameter(np.zeros(samples.shape[1]), 0.01)
        sharpness = Parameter(np.log(np.array([_FIRST_DISTANCE / spread])), 0.002)
        span = frame.span.astype(np.float32)
        steps = steps_for(len(samples), means.size, effort)
        noise = recipe.noise * samples.std(axis=0)
        weights = np.exp(relevance.value + sharpness.value)
        reserved = list(frame.reserved)
        noisy = batches(samples, rows.labels, steps, noise, rng, balance=recipe.balance)
        for batch, labels, pace in noisy:
            add_gradients(
                *(batch, labels, prototypes.value, unit_labels, weights, self.power, _SOFT_SIGN),
                *(prototypes.gradient, relevance.gradient),
            )
            sharpness.gradient[0] = relevance.gradient.sum()
            relevance.gradient -= relevance.gradient.mean()
            for parameter in (prototypes, relevance, sharpness):
                parameter.step(pace)
            if reserved:
                # Classes that are learnt later may differ in these alone.
                relevance.value[reserved] = relevance.value.max()
            np.clip(prototypes.value, 0, span, out=prototypes.value)
            weights = np.exp(relevance.value - relevance.value.mean() + sharpness.value)

        stretch = (weights / np.exp(sharpness.value)).astype(float) ** (1 / self.power)
        return _Draft(
            *(self, rows, recipe, steps // 3),
            frame=frame.weighted(stretch),
            prototypes=prototypes.value * stretch,
            unit_labels=unit_labels,
            sharpness=float(np.exp(sharpness.value[0])),
        )


@dataclass(frozen=True)
class _Draft(Draft):
    trainer: NosdicTrainer
    rows: Rows
    recipe: Recipe
    steps: int
    frame: Frame
    prototypes: Floats
    unit_labels: Ints
    sharpness: float

    def _in_levels(self, scaling: Scaling, step: float) -> Floats:
        origin = (scaling.low - self.frame.low) * self.frame.gain
        return (self.prototypes - origin) / step + get_min_level(scaling)

    def _scaling(self, bits: int) -> tuple[Scaling, float]:
        """Clipping moves rival distances alike and rounding does not, so finer steps can pay."""
        range_check = self.trainer.range_check
        if bits >= _FINE_BITS:
            return self.frame.quantised(self.rows.samples, bits, range_check=range_check)
        stride = len(self.rows.labels) * len(self.prototypes) // _SCALING_TOTALS + 1
        samples, labels = self.rows.samples[::stride], self.rows.labels[::stride]
        own = labels[:, None] == self.unit_labels
        row_weights = compute_row_weights(self.rows.labels, self.recipe.balance)[::stride]

        def loss(choice: tuple[Scaling, float]) -> float:
            exemplars = quantise(self._in_levels(*choice), bits)
            network = self.trainer.network(exemplars, self.unit_labels, self.classes, bits)
            totals = network.totals(choice[0].levels(samples)).astype(np.float32)
            margins = totals.min(1, where=~own, initial=1e30) - totals.min(
                1, where=own, initial=1e30
            )
            logits = margins * self.sharpness * choice[1] ** self.trainer.power
            return float(np.minimum(np.logaddexp(0, -logits), _WORST_LOSS) @ row_weights)

        choices = self.frame.finer(self.rows.samples, bits, _FINER, range_check=range_check)
        return min(choices, key=loss)

    @property
    def classes(self) -> int:
        return int(self.unit_labels.max()) + 1

    def finish(self, bits: int, rng: np.random.Generator) -> Trained:
        """Go on training on the levels, with the prototypes rounded wherever they are used."""
        frame, power = self.frame, self.trainer.power
        scaling, step = self._scaling(bits)
        levels = scaling.levels(self.rows.samples).astype(np.float32)
        prototypes = Parameter(self._in_levels(scaling, step), _FINISHING_RATE / step)
        weights = np.full(levels.shape[1], self.sharpness * step**power, np.float32)
        unused = np.zeros_like(weights)
        noise = self.recipe.noise * levels.std(axis=0)
        noisy = batches(
            levels, self.rows.labels, self.steps, noise, rng, balance=self.recipe.balance
        )
        min_level = get_min_level(scaling)
        level_range = min_level, largest_of(bits) - min_level
        for batch, labels, pace in noisy:
            np.clip(prototypes.value, *level_range, out=prototypes.value)
            rounded = np.floor(prototypes.value + np.float32(0.5))
            add_gradients(
                *(batch, labels, rounded, self.unit_labels, weights, power, _SOFT_SIGN / step),
                *(prototypes.gradient, unused),
            )
            prototypes.step(pace)
        exemplars = quantise(prototypes.value.clip(*level_range), bits)
        return Trained(
            scaling,
            self.trainer.network(exemplars, self.unit_labels, self.classes, bits),
            self.trainer.reference(frame, self.prototypes, self.unit_labels),
        )


@compiled
def add_gradients(
    samples: Floats,
    labels: Ints,
    prototypes: Floats,
    unit_labels: Ints,
    weights: Floats,
    power: int,
    soft_sign: float,
    by_prototype: Floats,
    by_log_weight: Floats,
) -> None:
    """Add the slopes of the batch's loss. The inner loops run along the batch, to vectorise."""
    (units, features), rows = prototypes.shape, len(samples)
    columns = np.ascontiguousarray(samples.T)
    distance = np.zeros((units, rows), np.float32)
    for unit in range(units):
        for feature in range(features):
            centre, weight = prototypes[unit, feature], weights[feature]
            for row in range(rows):
                gap = centre - columns[feature, row]
                distance[unit, row] += weight * (abs(gap) if power == 1 else gap * gap)

    slopes = soft_minimum_slopes(distance, labels, unit_labels)
    steepness, one = np.float32(1 / soft_sign), np.float32(1)
    for unit in range(units):
        for row in range(rows):
            slope = slopes[unit, row]
            if abs(slope) < NEGLIGIBLE_SLOPE:
                continue
            for feature in range(features):
                gap, pull = (
                    prototypes[unit, feature] - samples[row, feature],
                    slope * weights[feature],
                )
                turn = min(max(gap * steepness, -one), one) if power == 1 else gap + gap
                by_prototype[unit, feature] += pull * turn
                by_log_weight[feature] += pull * (abs(gap) if power == 1 else gap * gap)


@compiled
def soft_minimum_slopes(distance: Floats, labels: Ints, unit_labels: Ints) -> Floats:
    """The slope of the loss by each distance, by unit and row."""
    units, rows = distance.shape
    far = np.float32(1e30)
    nearest, nearest_own = np.full(rows, far), np.full(rows, far)
    for unit in range(units):
        for row in range(rows):
            own_distance = distance[unit, row] if labels[row] == unit_labels[unit] else far
            nearest[row] = min(nearest[row], distance[unit, row])
            nearest_own[row] = min(nearest_own[row], own_distance)

    share, own_share = np.empty_like(distance), np.empty_like(distance)
    everyone, own = np.zeros(rows, np.float32), np.zeros(rows, np.float32)
    for unit in range(units):
        for row in range(rows):
            share[unit, row] = exp_negative(distance[unit, row] - nearest[row])
            everyone[row] += share[unit, row]
        for row in range(rows):
            is_own = labels[row] == unit_labels[unit]
            own_share[unit, row] = exp_negative(
                distance[unit, row] - nearest_own[row] if is_own else far
            )
            own[row] += own_share[unit, row]
    slopes: Floats = own_share / own - share / everyone
    return slopes

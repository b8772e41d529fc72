"""Training NNIN: from clusters, by back-propagation, and last on the integer levels."""

from dataclasses import dataclass

import numpy as np

from nearfab.golden import FloatNnin, Nnin, NninFormat
from nearfab.golden.arithmetic import Floats, Ints, largest_of, quantise
from nearfab.golden.output import quantise_layer
from nearfab.golden.sigmapi import NET_STEPS, SHIFT_BITS, THRESHOLD_LIMIT
from nearfab.training import nnin_kernels as kernels
from nearfab.training.clusters import cluster
from nearfab.training.frame import Frame, get_min_level
from nearfab.training.optimiser import Parameter, batches, neighbours, steps_for
from nearfab.training.trainer import Draft, GradientTrainer, Recipe, Rows, Trained

_LEAST_VARIANCE = 0.3
_FIRST_DISTANCE = 4  # the median from a sample to its class's nearest unit, at the start
_FIRST_THRESHOLD = -5
_SHRINK = 6e-4  # each step draws a unit's log weights this far towards those of all units
OUTPUT_GAIN = 8  # logits for each 1 of Pnet
_ROUNDING_TERMS = 10**7  # the work spent on measuring each shift
_NEAR_NETS = (-8, 12)  # outside this, a net input's exact value decides little
_STEPS = 2  # times those of a network with one parameter a term
_LONG_TRAINING_EFFORT = 7
_LONG_TRAINING_MIN_ROWS, _LONG_TRAINING_MAX_WEIGHTS = 1_500, 5_000
"""On training folds, a small network gained up to 0.7 points from longer training on a table of
some thousand rows, for a few seconds. A smaller table gained nothing."""


class OutputLayer:
    """Pw and Ptheta, which add the cross-entropy of softmax(-gain * Pnet) to the loss."""

    def __init__(self, pw: Floats, ptheta: Floats, rate: float) -> None:
        self.pw, self.ptheta = Parameter(pw, rate), Parameter(ptheta, rate)

    def add_gradients(self, floors: Floats, sums: Floats, labels: Ints) -> Floats:
        """Returns what it adds to `class_slopes`."""
        scales = np.exp(-np.minimum(floors, 40))
        pin = np.exp(-np.minimum(sums * scales, 40))
        logits = -OUTPUT_GAIN * (self.pw.value @ pin + self.ptheta.value[:, None])
        chances = np.exp(logits - logits.max(axis=0))
        chances /= chances.sum(axis=0)
        chances[labels, np.arange(len(labels))] -= 1
        by_pnet = -OUTPUT_GAIN * chances
        self.pw.gradient += by_pnet @ pin.T
        self.ptheta.gradient += by_pnet.sum(axis=1)
        return np.asarray(self.pw.value.T @ by_pnet * pin * scales)


@dataclass(frozen=True)
class Learner:
    """The parameters of one network while it is trained."""

    classes: int
    by_min: bool
    centres: Parameter
    log_weights: Parameter
    thresholds: Parameter
    layer: OutputLayer | None

    def add_gradients(
        self, samples: Floats, labels: Ints, centres: Floats, weights: Floats
    ) -> None:
        """`centres` and `weights` stand in for the parameters, as the forward pass uses them."""
        nets = kernels.net_inputs(samples, centres, weights, self.thresholds.value)
        floors, sums, unit_slopes = kernels.product_units(nets, self.classes, self.by_min)
        by_class = kernels.class_slopes(floors, sums, labels)
        if self.layer:
            by_class += self.layer.add_gradients(floors, sums, labels)
        kernels.add_gradients(
            *(samples, centres, weights, unit_slopes, by_class),
            *(self.centres.gradient, self.log_weights.gradient, self.thresholds.gradient),
        )

    def step(self, pace: float) -> None:
        layer = (self.layer.pw, self.layer.ptheta) if self.layer else ()
        for parameter in (self.centres, self.log_weights, self.thresholds, *layer):
            parameter.step(pace)


def first_units(rows: Rows, units: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The paper's start: each cluster's mean, and weights that go as one over its variance."""
    unit_labels = np.arange(units) % (int(rows.labels.max()) + 1)
    means, variances = cluster(rows.samples, rows.labels, np.bincount(unit_labels), rng)
    order = np.argsort(np.argsort(unit_labels, kind="stable"))
    centres, weights = means[order], 1 / (variances[order] + np.float32(_LEAST_VARIANCE))
    some = rng.integers(len(rows.labels), size=256)
    distances = kernels.net_inputs(rows.samples[some], centres, weights, np.zeros(units, "f4"))
    own = np.where(unit_labels[:, None] == rows.labels[some], distances, np.inf).min(axis=0)
    # Where every sample has a unit on it, the number of features must do for a scale.
    return centres, weights * _FIRST_DISTANCE / max(np.median(own), 0.02 * centres.shape[1])


@dataclass(frozen=True)
class NninTrainer(GradientTrainer):
    product: str
    output_layer: str
    finder: str
    range_check: bool = False

    def format(self, *, features: int, classes: int, units: int, bits: int) -> NninFormat:
        return NninFormat(features=features, classes=classes, units=units, bits=bits, **vars(self))

    def get_final_effort(self, rows: Rows, units: int) -> float:
        row_count, feature_count = rows.samples.shape
        if (
            row_count >= _LONG_TRAINING_MIN_ROWS
            and units * feature_count <= _LONG_TRAINING_MAX_WEIGHTS
        ):
            return _LONG_TRAINING_EFFORT
        return super().get_final_effort(rows, units)

    def draft(
        self, rows: Rows, units: int, recipe: Recipe, effort: float, rng: np.random.Generator
    ) -> _Draft:
        frame, classes = rows.frame(shared=recipe.shared), int(rows.labels.max()) + 1
        scaled = Rows(frame.apply(rows.samples), rows.labels)
        centres, weights = first_units(scaled, units, rng)
        trains_layer = self.output_layer == "trained"
        learner = Learner(
            classes,
            self.product == "min",
            Parameter(centres, 0.04),
            Parameter(np.log(weights), 0.02),
            Parameter(np.full(units, _FIRST_THRESHOLD), 0.2),
            OutputLayer(np.eye(classes), np.zeros(classes), 1e-3) if trains_layer else None,
        )
        centres, log_weights = learner.centres.value, learner.log_weights.value
        relevance = Parameter(np.zeros(centres.shape[1]), 0.02)  # shared by all units
        span = frame.span.astype(np.float32)
        steps = steps_for(len(rows.labels), centres.size, _STEPS * effort)
        near, noise = (
            neighbours(scaled.samples, scaled.labels, rng),
            recipe.noise * scaled.samples.std(axis=0),
        )
        noisy = batches(scaled.samples, scaled.labels, steps, noise, rng, near, recipe.balance)
        for samples, labels, pace in noisy:
            learner.add_gradients(samples, labels, centres, np.exp(log_weights + relevance.value))
            relevance.gradient += learner.log_weights.gradient.sum(axis=0)
            relevance.step(pace)
            learner.step(pace)
            log_weights -= _SHRINK * pace * (log_weights - log_weights.sum(axis=0) / units)
            np.clip(centres, 0, span, out=centres)

        layer = learner.layer
        reference = FloatNnin(
            *(frame.low, frame.high, frame.gain, centres, np.exp(log_weights + relevance.value)),
            *(learner.thresholds.value, classes, self.product),
            *((layer.pw.value, layer.ptheta.value) if layer else ()),
        )
        return _Draft(self, rows, frame, reference, near, recipe, steps // 6)


def round_units(format: NninFormat, levels: Ints, learner: Learner) -> Nnin:
    """The integer network whose net inputs on `levels` stay closest to the learner's."""
    centres, weights = (
        quantise(learner.centres.value, format.bits),
        np.exp(learner.log_weights.value),
    )
    exact = kernels.net_inputs(
        levels.astype("f4"), centres.astype("f4"), weights, learner.thresholds.value
    ).T
    trained = learner.layer
    layer = quantise_layer(trained.pw.value, trained.ptheta.value) if trained else None

    def network(shifts: Ints, thresholds: Floats) -> Nnin:
        steps = np.rint(thresholds * NET_STEPS).clip(-THRESHOLD_LIMIT, THRESHOLD_LIMIT)
        codes = format.lane.codes(weights, shifts[:, None])
        return Nnin(format, centres, codes, steps.astype(np.int32), shifts.astype(np.int32), layer)

    telling = exact < _NEAR_NETS[1]
    errors, corrected = [], []
    for shift in range(1 << SHIFT_BITS):
        totals = network(np.full(format.units, shift), learner.thresholds.value).totals(levels)
        nets = (totals >> shift) / NET_STEPS + learner.thresholds.value
        # Roundings that lean one way go into the threshold.
        lean = ((exact - nets) * telling).sum(axis=0) / (telling.sum(axis=0) + 2)
        errors.append(
            (((nets + lean).clip(*_NEAR_NETS) - exact.clip(*_NEAR_NETS)) ** 2).sum(axis=0)
        )
        corrected.append(learner.thresholds.value + lean)
    # A larger shift saturates sooner, on rows that these may lack, so it must clearly be better.
    shifts = np.argmax(errors <= 1.3 * np.min(errors, axis=0), axis=0)
    return network(shifts, np.choose(shifts, corrected))


@dataclass(frozen=True)
class _Draft(Draft):
    trainer: NninTrainer
    rows: Rows
    frame: Frame
    reference: FloatNnin
    near: Ints
    recipe: Recipe
    steps: int

    def finish(self, bits: int, rng: np.random.Generator) -> Trained:
        """Go on training on the levels, with the centres rounded wherever they are used."""
        frame, exact, top = self.frame, self.reference, largest_of(bits)
        # Each feature has weights of its own, so each can fill all the levels.
        scaling, step = frame.stretched().quantised(
            self.rows.samples, bits, range_check=self.trainer.range_check
        )
        levels = scaling.levels(self.rows.samples).astype(np.float32)
        level_worth = step * np.where(frame.span > 0, frame.span, 1)
        start = (exact.prototypes - (scaling.low - frame.low) * frame.gain) / level_worth
        start += get_min_level(scaling)
        layer = None
        if exact.pw is not None and exact.ptheta is not None:
            layer = OutputLayer(exact.pw, exact.ptheta, 2e-4)
        learner = Learner(
            exact.classes,
            exact.product == "min",
            Parameter(start.clip(0, top), 0.004 / float(np.median(level_worth))),
            Parameter(np.log(np.maximum(exact.weights * level_worth**2, 1e-30)), 0.002),
            Parameter(exact.thresholds, 0.01),
            layer,
        )
        units, features = start.shape
        format = self.trainer.format(
            features=features, classes=exact.classes, units=units, bits=bits
        )
        noise, centres = self.recipe.noise * levels.std(axis=0), learner.centres.value
        noisy = batches(
            levels, self.rows.labels, self.steps, noise, rng, self.near, self.recipe.balance
        )
        for samples, labels, pace in noisy:
            weights = np.exp(learner.log_weights.value)
            learner.add_gradients(np.rint(samples), labels, np.rint(centres), weights)
            learner.step(pace)
            np.clip(centres, 0, top, out=centres)
        some = rng.choice(levels, min(2_000, max(_ROUNDING_TERMS // centres.size, 200)))
        return Trained(scaling, round_units(format, some.astype(np.int32), learner), exact)

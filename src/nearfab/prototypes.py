"""A NOSDIC from prototypes that were trained elsewhere."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid, NearestNeighbors
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from nearfab.errors import InputError
from nearfab.golden import Scaling
from nearfab.golden.arithmetic import Floats
from nearfab.training.frame import Bounds, Frame, InnerScaling, count_level_steps
from nearfab.training.nosdic import NosdicTrainer
from nearfab.training.trainer import Trained

_WIDTHS = (8, 10, 12, 16)
_AGREEMENT = 0.995
_PROBE_COUNT = 4_000
_MIN_REAL_PROBES = 1_000  # fewer cannot show a loss of half a percent
_PROBE_NEIGHBOURS = 8
_PROBE_SPREAD = 0.3  # of the difference between two neighbours
_POWERS = {"manhattan": 1, "cityblock": 1, "l1": 1, "euclidean": 2, "sqeuclidean": 2, "l2": 2}


class Prototypes(NamedTuple):
    """`points` are in the user's units, and `gain` is the weight of each feature in a distance."""

    points: Any
    labels: NDArray[Any]
    gain: Floats | float = 1
    power: int | None = None


def _power(metric: Any) -> int:
    if not isinstance(metric, str) or metric not in _POWERS:
        raise InputError(f"NOSDIC's distance is manhattan or euclidean, not {metric!r}")
    return _POWERS[metric]


def _unscaled(pipeline: Pipeline) -> Prototypes:
    found = of_estimator(pipeline[-1])
    steps = [
        (name, step) for name, step in pipeline.steps[:-1] if step not in (None, "passthrough")
    ]
    if not steps:
        return found
    undo = getattr(scalers := Pipeline(steps), "inverse_transform", None)
    if undo and scalers.n_features_in_ == found.points.shape[1]:
        points, origin = np.asarray(undo(found.points)), np.zeros_like(found.points[:1])
        offset, step = np.asarray(undo(origin)), np.asarray(undo(origin + 1))
        if np.allclose(points - offset, found.points * (step - offset)) and (step != offset).all():
            return found._replace(points=points, gain=1 / np.abs(step - offset)[0])
    raise InputError("the steps ahead of the classifier may only shift and scale each feature")


def of_estimator(fitted: Any) -> Prototypes:
    if not isinstance(fitted, Pipeline | NearestCentroid | KNeighborsClassifier):
        raise InputError(
            "expected a KNeighborsClassifier, a NearestCentroid, or rows with their labels, "
            f"not a {type(fitted).__name__} alone"
        )
    check_is_fitted(fitted)
    if isinstance(fitted, Pipeline):
        return _unscaled(fitted)
    if isinstance(fitted, NearestCentroid):
        if np.ptp(fitted.class_prior_) > 1e-9:
            raise InputError("NOSDIC takes the nearest centroid, so the priors must be uniform")
        return Prototypes(fitted.centroids_, fitted.classes_, power=_power(fitted.metric))
    if fitted.n_neighbors != 1:
        raise InputError(
            "NOSDIC takes the one nearest prototype, and no vote: set n_neighbors to 1, "
            f"not {fitted.n_neighbors}"
        )
    if fitted.outputs_2d_ or fitted.effective_metric_params_.get("w") is not None:
        raise InputError("the classifier must have one label a row, and no weights in its metric")
    # scikit-learn has no public way to its rows.
    points, labels = fitted._fit_X, fitted.classes_[fitted._y]
    return Prototypes(points, labels, power=_power(fitted.effective_metric_))


def _build_scaling(frame: Frame, bits: int, *, range_check: bool) -> Scaling:
    """One step for all features. Where all are whole, it divides 1, so distances stay exact."""
    gain = count_level_steps(bits, range_check=range_check) / (frame.span.max() or 1)
    if frame.whole.all() and (frame.gain == 1).all() and gain >= 1:
        gain = 2.0 ** np.floor(np.log2(gain))
    scaling_type = InnerScaling if range_check else Scaling
    return scaling_type.from_gain(frame.low, frame.high, frame.gain * gain, bits)


def _build_frame(source: Prototypes, power: int, samples: Floats | None, bounds: Bounds) -> Frame:
    points = source.points
    all_rows = points if samples is None else np.vstack([points, samples])
    # Under absolute differences, clipping to the prototypes' own range changes no winner.
    covered = points if power == 1 else all_rows
    low, high = covered.min(axis=0), covered.max(axis=0)
    margin = (power == 2) * (high - low) * (2 if samples is None else 0.25)
    low, high = low - margin, high + margin
    for feature, (min_value, max_value) in bounds.items():
        low[feature], high[feature] = min(low[feature], min_value), max(high[feature], max_value)
    whole = (points == np.round(points)).all(axis=0)
    low, high = np.where(whole, [np.floor(low), np.ceil(high)], [low, high])
    return Frame(low, high, np.broadcast_to(source.gain, low.shape).astype(float), whole)


def _synthesise_probes(points: Floats, frame: Frame, is_integer: NDArray[np.bool_]) -> Floats:
    """Return points among neighbouring prototypes, where a new sample would lie."""
    rng, scaled = np.random.default_rng(0), frame.scale(points)
    origins = rng.integers(len(points), size=_PROBE_COUNT)
    search = NearestNeighbors(n_neighbors=min(_PROBE_NEIGHBOURS, len(points))).fit(scaled)
    neighbours = search.kneighbors(scaled[origins], return_distance=False)
    first, second, third = points[
        rng.permuted(neighbours, axis=1).T[np.arange(3) % search.n_neighbors]
    ]
    probes = points[origins] + rng.random((_PROBE_COUNT, 1)) * (first - points[origins])
    probes += rng.normal(0, _PROBE_SPREAD, (_PROBE_COUNT, 1)) * (second - third)
    return np.asarray(np.where(is_integer, np.rint(probes), probes))


def exclude_prototypes(samples: Floats, points: Floats) -> Floats:
    """Return the `samples` that are not among `points`.

    One that is lies on its own unit, so it shows neither rounding errors nor a typical distance.
    """
    prototype_rows = {point.tobytes() for point in points}
    is_other = np.array([sample.tobytes() not in prototype_rows for sample in samples], bool)
    return np.asarray(samples[is_other])


def _select_probes(points: Floats, frame: Frame, samples: Floats | None) -> list[Floats]:
    """Return the sets of points on which to check the rounding."""
    if samples is None:
        return [_synthesise_probes(points, frame, np.zeros_like(frame.whole))]
    others = exclude_prototypes(samples, points)
    probe_sets = [others[:: len(others) // _PROBE_COUNT + 1]] if len(others) else []
    if len(others) < _MIN_REAL_PROBES:
        is_integer = frame.whole & (samples == np.round(samples)).all(axis=0)
        probe_sets.append(_synthesise_probes(points, frame, is_integer))
    return probe_sets


def quantise_prototypes(
    trainer: NosdicTrainer,
    source: Prototypes,
    samples: Floats | None,
    bounds: Bounds,
    bits: int | None,
) -> Trained:
    """Return the network of `source`, whose labels are class indices.

    Unless `bits` is given, it has the fewest that change hardly any answers.
    """
    points, labels = source.points, source.labels
    frame = _build_frame(source, trainer.power, samples, bounds)
    reference = trainer.reference(frame, frame.scale(points), labels)
    probe_sets = [] if bits else _select_probes(points, frame, samples)
    expected = [reference.classify(probes) for probes in probe_sets]
    for width in [bits] if bits else _WIDTHS:
        scaling = _build_scaling(frame, width, range_check=trainer.range_check)
        network = trainer.network(scaling.levels(points), labels, int(labels.max()) + 1, width)
        trained = Trained(scaling, network, reference)
        agreements = (
            np.mean(trained.labels(probes) == answers)
            for probes, answers in zip(probe_sets, expected, strict=True)
        )
        if (agreement := min(agreements, default=1)) >= _AGREEMENT:
            return trained
    raise InputError(
        f"even {width} bits give only {agreement:.1%} of the prototypes' answers, as the features' "
        "scales are far apart: scale them first, or give bits to accept that"
    )

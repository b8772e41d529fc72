"""What lies between raw feature values and the values that a trainer sees, and folding it back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from nearfab.golden import PiecewiseScaling, Scaling, ValidRange, Warp
from nearfab.golden.arithmetic import Floats, largest_of
from nearfab.golden.piecewise import TableScaling
from nearfab.golden.reference import TableReference
from nearfab.training.calibration import fit_valid_range
from nearfab.training.frame import Bounds, get_min_level
from nearfab.training.trainer import Rows, Trained
from nearfab.training.validation import Validation, select_best
from nearfab.training.warps import Knots, propose_knots

_MIN_WARP_LEAD = 1.3
"""Standard errors of balanced accuracy by which a warp must beat the linear scaling."""
_EXTENSION_SEGMENTS = 4
_EXTENSION_SPANS = 2
"""The most that reserved room takes on one side of a feature, in widths of its trained range."""


def _extend_knots(inputs: Floats, outputs: Floats, end: float) -> tuple[Floats, Floats]:
    """Return the knots with more up to the raw value `end`, at geometrically growing steps."""
    if end <= inputs[-1]:
        return inputs, outputs
    input_span, output_span = np.ptp(inputs), np.ptp(outputs)
    ratio = (end - inputs[-1]) / input_span
    if ratio <= _EXTENSION_SPANS:
        return np.r_[inputs, end], np.r_[outputs, outputs[-1] + ratio * output_span]
    fractions = np.arange(1, _EXTENSION_SEGMENTS + 1) / _EXTENSION_SEGMENTS
    distances = input_span * ((1 + ratio) ** fractions[:-1] - 1)
    inputs = np.r_[inputs, inputs[-1] + distances, end]
    return inputs, np.r_[outputs, outputs[-1] + fractions * _EXTENSION_SPANS * output_span]


def _reserve_ranges(knots: Knots, rows: Rows, bounds: Bounds) -> Knots:
    """Return `knots` extended to `bounds`, which would otherwise take most of the levels."""
    knots, frame = dict(knots), rows.frame(shared=False)
    for feature, (low, high) in bounds.items():
        ends = np.array([frame.low[feature], frame.high[feature]])
        is_near = max(ends[0] - low, high - ends[1]) <= _EXTENSION_SPANS * np.ptp(ends)
        if feature not in knots and (is_near or not np.ptp(ends)):
            continue
        inputs, outputs = knots.get(feature, (ends, ends))
        inputs, outputs = _extend_knots(inputs, outputs, high)
        inputs, outputs = _extend_knots(-inputs[::-1], -outputs[::-1], -low)
        inputs = np.rint(inputs) if frame.whole[feature] else inputs
        knots[feature] = -inputs[::-1], -outputs[::-1]
    return knots


@dataclass(frozen=True)
class Preprocessing:
    """The `raw` rows, and the `warp`, if any, that makes them the `rows` to train on.

    `bounds` are the reserved ranges, as raw values.
    """

    raw: Rows
    bounds: Bounds
    warp: Warp | None
    rows: Rows

    @classmethod
    def from_knots(cls, raw: Rows, knots: Knots, bounds: Bounds) -> Preprocessing:
        """Warp `raw` by `knots`, with room for the raw values in `bounds`."""
        if not knots and not bounds:
            return cls(raw, bounds, None, raw)
        knots = _reserve_ranges(knots, raw, bounds)
        warp = Warp.from_knots(knots) if knots else None
        warped_bounds = {}
        for feature, ends in bounds.items():
            low, high = np.interp(ends, *knots[feature]) if feature in knots else ends
            warped_bounds[feature] = low, high
        samples = warp.apply(raw.samples) if warp else raw.samples
        return cls(raw, bounds, warp, Rows(samples, raw.labels, warped_bounds))

    @classmethod
    def select(
        cls,
        raw: Rows,
        bounds: Bounds,
        validate: Callable[[Rows], Validation | None],
        *,
        bits: int | None,
        seed: int,
    ) -> Preprocessing:
        """Return the linear one, unless `validate` shows a clear gain from a proposed warp."""
        linear = cls.from_knots(raw, {}, bounds)
        proposals = [cls.from_knots(raw, knots, bounds) for knots in propose_knots(raw, bits, seed)]
        if not proposals or (baseline := validate(linear.rows)) is None:
            return linear
        validations = {
            index: validation
            for index, proposal in enumerate(proposals)
            if (validation := validate(proposal.rows))
            and validation.measure_lead(baseline, balanced=True) >= _MIN_WARP_LEAD
        }
        return proposals[select_best(validations)] if validations else linear

    def fold_into(
        self, trained: Trained, calibration_samples: Floats, reject_rate: float | None
    ) -> tuple[TableScaling, TableReference, ValidRange]:
        """Return the scaling, the floating-point model and the valid range, all for raw values."""
        assert isinstance(trained.reference, TableReference)
        reference, linear = replace(trained.reference, warp=self.warp), trained.scaling
        is_integer = self.raw.frame(shared=False).whole
        clip_range = _compose_scaling(linear, self.warp, None, is_integer).clip_range
        required = np.vstack([*clip_range, *reference.trained_range])
        for feature, ends in self.bounds.items():
            required[2:, feature] = ends
        valid_range = fit_valid_range(
            self.raw, self.warp, required, calibration_samples, reject_rate
        )
        checked_range = valid_range if trained.network.format.range_check else None
        return (
            _compose_scaling(linear, self.warp, checked_range, is_integer),
            reference,
            valid_range,
        )


def _compose_scaling(
    scaling: Scaling, warp: Warp | None, valid_range: ValidRange | None, is_integer: np.ndarray
) -> TableScaling:
    """Return the scaling of raw values that applies `warp` and then `scaling`.

    With a `valid_range`, the values beyond it get the two reserved levels. Features in the mask
    `is_integer` get segments that start on integers.
    """
    if warp is None and valid_range is None:
        return scaling
    min_level, top_level = get_min_level(scaling), largest_of(scaling.bits)
    level_spans = np.minimum((scaling.high - scaling.low) * scaling.gain, top_level - 2 * min_level)
    warped_highs = scaling.low + level_spans / np.where(scaling.gain > 0, scaling.gain, np.inf)
    warp_indices = {column: index for index, column in enumerate(warp.columns if warp else ())}
    features = []
    for feature, level_span in enumerate(level_spans):
        warped = values = np.unique([scaling.low[feature], warped_highs[feature]])
        if warp and feature in warp_indices:
            inputs, outputs = (
                knots[warp_indices[feature]] for knots in (warp.inputs, warp.outputs)
            )
            warped = np.unique(np.clip(np.r_[outputs, warped], warped[0], warped[-1]))
            values = np.interp(warped, outputs, inputs)
        levels = min_level + np.minimum((warped - warped[0]) * scaling.gain[feature], level_span)
        starts = np.unique(
            np.r_[np.floor(values), np.ceil(values)] if is_integer[feature] else values
        )
        knots = list(zip(starts, np.interp(starts, values, levels), strict=True))
        pairs = list(pairwise(knots)) or [(knots[0], knots[0])]
        segments = [(low, high, first, last) for (low, first), (high, last) in pairs]
        if valid_range:
            low, high = valid_range.low[feature], valid_range.high[feature]
            above = np.floor(high) + 1 if is_integer[feature] else np.nextafter(high, np.inf)
            below_range = [(low, low, 0, 0), (low, low, knots[0][1], knots[0][1])]
            segments = [*below_range, *segments, (above, above, top_level, top_level)]
        features.append(segments)
    return PiecewiseScaling.from_segments(features, scaling.bits)

"""From the user's units to those that training works in, and from there to integer levels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearfab.golden import Scaling
from nearfab.golden.arithmetic import Floats, Ints, ceil_div, largest_of, quantise, row_chunks

_WINDOW_ROWS = 2_000
_RARE_CLASS_SPANS = 4
_STEP_SHARES = 2.0 ** -np.arange(0, 3.1, 0.25)
_MIN_DEVIATION = 1e-200  # a feature with less counts as constant, as its gain would overflow
_MAX_RESERVED_DEVIATIONS = 20  # in a reserved range, which matters for a nearly constant feature

Bounds = Mapping[int, tuple[float, float]]
"""By feature index: the lowest and the highest value that the levels must cover."""


class InnerScaling(Scaling):
    """A linear scaling to all levels but the lowest and the highest, for a range check.

    It serves only in training. The model gets a piecewise scaling, which also gives those two.
    """

    def levels(self, samples: Floats) -> Ints:
        return np.minimum(super().levels(samples) + 1, largest_of(self.bits) - 1)


def get_min_level(scaling: object) -> int:
    """Return the level at a linear scaling's `low`."""
    return int(isinstance(scaling, InnerScaling))


def count_level_steps(bits: int, *, range_check: bool) -> int:
    """Return the steps from the lowest to the highest level that values in range can have."""
    return largest_of(bits) - 2 * range_check


@dataclass(frozen=True)
class Frame:
    """`(clip(x, low, high) - low) * gain` for each feature. `whole` marks whole-number features.

    The features in `reserved` keep all of their range at any number of bits.
    """

    low: Floats
    high: Floats
    gain: Floats
    whole: np.ndarray
    reserved: tuple[int, ...] = ()

    @classmethod
    def fit(cls, samples: Floats, labels: Ints, bounds: Bounds, *, shared: bool) -> Self:
        """Fence off outliers, then scale to unit deviation: each feature alone, or all as one."""
        whole = (samples == np.round(samples)).all(axis=0)
        low, high = _fences(samples, labels)
        for feature, (min_value, max_value) in bounds.items():
            low[feature], high[feature] = (
                min(low[feature], min_value),
                max(high[feature], max_value),
            )
        low, high = np.where(whole, np.floor(low), low), np.where(whole, np.ceil(high), high)
        # Measured on a range of 1, where squares can neither overflow nor vanish.
        span = np.where(high > low, high - low, 1)
        deviation = ((np.clip(samples, low, high) - low) / span).std(axis=0) * span
        reserved = list(bounds)
        min_deviation = span[reserved] / _MAX_RESERVED_DEVIATIONS
        deviation[reserved] = np.maximum(deviation[reserved], min_deviation)
        varies = deviation > _MIN_DEVIATION
        if shared and varies.any():
            largest = deviation.max()
            deviation[:] = largest * np.sqrt(np.mean((deviation[varies] / largest) ** 2))
        return cls(low, high, varies / np.where(varies, deviation, 1), whole, tuple(bounds))

    def scale(self, samples: Floats) -> Floats:
        return (np.clip(samples, self.low, self.high) - self.low) * self.gain

    def apply(self, samples: Floats) -> Floats:
        scaled = np.empty(samples.shape, np.float32)
        for rows in row_chunks(*samples.shape):
            scaled[rows] = self.scale(samples[rows])
        return scaled

    @property
    def span(self) -> Floats:
        return (self.high - self.low) * self.gain

    def weighted(self, weights: Floats) -> Self:
        return replace(self, gain=self.gain * weights)

    def stretched(self) -> Self:
        """With every feature's span 1, so that each can fill all the levels."""
        return self.weighted(1 / np.where(self.span > 0, self.span, 1))

    def quantised(self, samples: Floats, bits: int, *, range_check: bool) -> tuple[Scaling, float]:
        """The scaling to `bits` that loses least of `samples`, and what one level is worth here.

        All features share that step, so distances keep their proportions. A feature too wide for
        the levels keeps the window where most of its values lie.
        """
        return self.finer(samples, bits, [1], range_check=range_check)[0]

    def finer(
        self, samples: Floats, bits: int, factors: Sequence[float], *, range_check: bool
    ) -> list[tuple[Scaling, float]]:
        """The same, with a step that is finer by each of `factors`."""
        rows = self.apply(samples[:: ceil_div(len(samples), _WINDOW_ROWS)])
        span, centre = self.span, rows.mean(axis=0)
        top = count_level_steps(bits, range_check=range_check)
        scaling_type = InnerScaling if range_check else Scaling

        def window(step: float) -> Floats:
            start: Floats = np.clip(centre - step * top / 2, 0, np.maximum(span - step * top, 0))
            return start

        def loss(step: float) -> float:
            moved = (rows - window(step)) / step
            return float(np.mean((np.minimum(quantise(moved, bits), top) - moved) ** 2) * step**2)

        def scaling(step: float) -> Scaling:
            gain = np.where(self.gain > 0, self.gain, 1)
            low = self.low + window(step) / gain
            low = np.where(self.whole, np.round(low), low)
            high = low + step * top / gain
            high = np.where(self.whole, np.ceil(high), high).clip(low, np.maximum(low, self.high))
            return scaling_type.from_gain(low, high, self.gain / step, bits)

        best = float(min((span.max() or 1) / top * _STEP_SHARES, key=loss))
        min_step = float(span[list(self.reserved)].max(initial=0)) / top
        steps = [max(best / factor, min_step) for factor in factors]
        return [(scaling(step), step) for step in steps]


def _fences(samples: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Each feature's range without its far outliers."""
    low, high = samples.min(axis=0), samples.max(axis=0)
    # Tukey's fences, twice over: near ones on nearly all values, far ones on most.
    for share, reach in ((0.01, 0.5), (0.1, 4)):
        lower, upper = np.quantile(samples, [share, 1 - share], axis=0)
        margin = np.where(upper > lower, reach * (upper - lower), np.inf)
        low, high = np.maximum(low, lower - margin), np.minimum(high, upper + margin)
    # A rare class may live among what looks like outliers, so make room for its middle half.
    room = _RARE_CLASS_SPANS * (high - low)
    lowest, highest = low - room, high + room
    for label in range(int(labels.max()) + 1):
        lower, upper = np.quantile(samples[labels == label], [0.25, 0.75], axis=0)
        low, high = np.minimum(low, lower), np.maximum(high, upper)
    return np.maximum(low, lowest), np.minimum(high, highest)

"""Lanes that each make one term a clock, and the accumulators that sum them for each unit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from nearfab.errors import require_range
from nearfab.golden.arithmetic import Ints, bits_for, ceil_div, largest_of, tree_levels
from nearfab.golden.clocked import Block, Delay, Payload, Registers

MAX_FEATURES = 65_536
MAX_LANES = 8_192
_PART_BITS = 16


class Lane(ABC):
    """The arithmetic of one term, from a feature of `bits` bits and a stored weight."""

    bits: int

    @property
    def late(self) -> tuple[int, int]:
        """So many of a weight's top bits are not needed until so many clocks after the rest."""
        return 0, 0

    @property
    def carries(self) -> bool:
        """Whether its term lacks a last 1 or 0, which goes into an adder of the tree."""
        return False

    @property
    def multiplies(self) -> bool:
        """Whether a DSP block can take the place of most of its logic."""
        return False

    @property
    @abstractmethod
    def weight_bits(self) -> int: ...

    @property
    @abstractmethod
    def max_term(self) -> int:
        """The largest term that any feature and any weight can give."""

    @property
    @abstractmethod
    def latency_cycles(self) -> int: ...

    @abstractmethod
    def terms(self, features: Ints, weights: Ints) -> Ints:
        """The term of each pair, broadcast. Signed inputs must be wide enough for `max_term`."""


@dataclass(frozen=True, kw_only=True)
class MultiplyLane(Lane):
    bits: int
    factor_bits: int

    @property
    def weight_bits(self) -> int:
        return self.factor_bits

    @property
    def max_term(self) -> int:
        return largest_of(self.bits) * largest_of(self.factor_bits)

    @property
    def latency_cycles(self) -> int:
        """A row for each bit of the weight, and their adder tree."""
        return 1 + tree_levels(self.factor_bits)

    def terms(self, features: Ints, weights: Ints) -> Ints:
        return features * weights


@dataclass(frozen=True, kw_only=True)
class AccumulatorShape:
    """`unit_lanes` accumulators, each of which takes `feature_lanes` of `features` a clock.

    `max_total` is for features that cannot all be at their largest together. So many lanes use
    `multipliers`, which changes neither values nor timing.
    """

    lane: Lane
    features: int
    unit_lanes: int = 1
    feature_lanes: int = 1
    max_total: int | None = None
    multipliers: int = 0

    def __post_init__(self) -> None:
        require_range("features", self.features, 1, MAX_FEATURES)
        require_range("feature_lanes", self.feature_lanes, 1, min(self.features, MAX_LANES))
        require_range("unit_lanes", self.unit_lanes, 1, MAX_LANES // self.feature_lanes)

    @property
    def slices(self) -> int:
        """The clocks that one unit's features take. The last slice is padded with zeros."""
        return ceil_div(self.features, self.feature_lanes)

    @property
    def total_bits(self) -> int:
        return bits_for(self.max_total or self.features * self.lane.max_term)

    @property
    def parts(self) -> int:
        """A wide total is added in parts, on successive clocks, to keep each carry chain short."""
        return ceil_div(self.total_bits, _PART_BITS) if self.slices > 1 else 1

    @property
    def levels(self) -> int:
        """Of the adder tree.

        n carries need n adders, so it gets one more leaf. With one slice, the total takes the last.
        """
        return tree_levels(self.feature_lanes + (self.lane.carries and self.slices > 1))

    @property
    def latency_cycles(self) -> int:
        """From the last slice to the totals: the lane, the adder tree and the accumulator."""
        return self.lane.latency_cycles + self.levels + self.parts


class Accumulator(Block):
    """Sums the terms of each unit until a slice marked `last`."""

    def __init__(self, shape: AccumulatorShape) -> None:
        self._lane = shape.lane
        self._sums = Delay(shape.latency_cycles - 1, self._sum_slice)
        self.reset()

    def _sum_slice(self, item: Payload) -> Payload:
        terms = self._lane.terms(np.array(item["features"]), np.array(item["weights"]))
        return {**item, "sums": terms.sum(axis=1, dtype=np.int64)}

    @property
    def output(self) -> Payload | None:
        return self._output

    def tick(self, item: Payload | None, taken: bool) -> None:
        if not self.ready(taken):
            return
        arriving = self._sums.output
        self._sums.tick(item, True)
        self._output: Payload | None = None
        if arriving is not None:
            totals = arriving["sums"] + (0 if self._fresh else self._registers["totals"])
            self._registers: Registers = {"totals": totals.tolist()}
            self._fresh: bool = arriving["last"]
            if arriving["last"]:
                self._output = {**self._registers, "tag": arriving["tag"]}

    def reset(self) -> None:
        self._sums.reset()
        self._output, self._registers, self._fresh = None, {}, True

    def registers(self) -> Registers:
        return self._registers

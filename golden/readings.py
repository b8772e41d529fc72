"""From a sensor to the engine: windows of raw readings, scaled to levels and packed into beats."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfab.errors import FitError, InputError, require_range
from nearfab.golden.arithmetic import Ints, bits_for, largest_of, tree_levels
from nearfab.golden.clocked import Block, Chain, Delay, Payload, Registers
from nearfab.golden.network import Network
from nearfab.golden.piecewise import PiecewiseScaling, TableScaling
from nearfab.golden.scaling import Scaling
from nearfab.golden.scaling_stores import FACTOR_BITS, build_linear_store, build_piecewise_stores
from nearfab.golden.setup import Setup, Store
from nearfab.golden.shape import Shape

MAX_READING_BITS = 32
SEARCH_STEP_CYCLES = 3
"""For one step of the search for a segment: read its start, compare, and form the next address."""


def count_scaler_cycles(search_depth: int | None) -> int:
    """Return a `Scaler`'s latency. A piecewise one also searches, and adds the segment's base."""
    linear_cycles = 8 + tree_levels(FACTOR_BITS)
    if search_depth is None:
        return linear_cycles
    return SEARCH_STEP_CYCLES * search_depth + linear_cycles + 1


class Window(Block):
    """Plays the last `length` readings, oldest first, after every `hop` new ones."""

    def __init__(self, *, length: int, hop: int) -> None:
        self._length, self._hop = length, hop
        self.reset()

    @staticmethod
    def depth(length: int, hop: int) -> int:
        return 1 << bits_for(length + hop - 1)

    @property
    def output(self) -> Payload | None:
        return self._output

    def ready(self, taken: bool) -> bool:
        return len(self._held) < self.depth(self._length, self._hop)

    def tick(self, item: Payload | None, taken: bool) -> None:
        if taken or self._output is None:
            self._output: Payload | None = self._play() if len(self._held) >= self._length else None
        if item is not None:
            self._held.append(item["reading"])

    def _play(self) -> Payload:
        played = {"features": [self._held[self._place]], "last": self._place == self._length - 1}
        self._place: int = (self._place + 1) % self._length
        if played["last"]:
            del self._held[: self._hop]
        return played

    def reset(self) -> None:
        self._held: list[int] = []
        self._output, self._place = None, 0

    def registers(self) -> Registers:
        return {"held": [len(self._held)], "place": [self._place]}


class Scaler(Delay):
    """From one reading a beat, in two's complement, to its level.

    `search_depth` is that of the search for a piecewise scaling's segment, or None if it is linear.
    """

    def __init__(
        self, scaling: TableScaling, reading_bits: int, search_depth: int | None = None
    ) -> None:
        super().__init__(count_scaler_cycles(search_depth), self._scale)
        self._scaling, self._sign = scaling, 1 << reading_bits - 1
        self._feature = 0

    def _scale(self, item: Payload) -> Payload:
        reading = (item["features"][0] ^ self._sign) - self._sign
        levels = self._scaling.levels(np.full((1, self._scaling.feature_count), float(reading)))[0]
        level = int(levels[self._feature])
        self._feature = 0 if item["last"] else (self._feature + 1) % len(levels)
        return {"features": [level], "last": item["last"]}

    def reset(self) -> None:
        super().reset()
        self._feature = 0

    def registers(self) -> Registers:
        return {"address": [self._feature]} if self._scaling.feature_count > 1 else {}


class Packer(Block):
    """Gathers single levels into beats of so many `lanes`.

    A last beat that comes short goes twice, so that the engine finds the sample misframed.
    """

    def __init__(self, *, features: int, lanes: int) -> None:
        self._features, self._levels = features, [0] * lanes
        self.reset()

    @property
    def output(self) -> Payload | None:
        return {"features": list(self._levels), "last": self._lasts[0]} if self._lasts else None

    def ready(self, taken: bool) -> bool:
        return len(self._lasts) <= taken

    def tick(self, item: Payload | None, taken: bool) -> None:
        if taken:
            del self._lasts[:1]
        if item is None:
            return
        lanes, final = len(self._levels), self._features - 1
        self._levels[self._feature % lanes] = item["features"][0]
        if item["last"] and final - final % lanes <= self._feature < final:
            self._lasts: list[bool] = [False, True]
        elif item["last"] or self._feature == final or self._feature % lanes == lanes - 1:
            self._lasts = [item["last"]]
        self._feature: int = 0 if item["last"] else (self._feature + 1) % self._features

    def reset(self) -> None:
        self._lasts, self._feature = [], 0


@dataclass(frozen=True, eq=False)
class ScaledShape(Shape):
    """The `inner` shape behind a stage that takes one raw reading a beat.

    The stage holds `segment_count` segments for each feature, a power of two, or with 0 only a
    linear scaling. By default that is the least that `scaling` needs.
    """

    inner: Shape
    scaling: TableScaling
    reading_bits: int
    segment_count: int | None = None

    feature_lanes = 1

    def __post_init__(self) -> None:
        if not isinstance(self.scaling, TableScaling):
            raise InputError("a HONN takes pixels, not readings")
        require_range("the bits of a reading", self.reading_bits, 2, MAX_READING_BITS)
        for name in ("format", "unit_lanes", "sample_lanes", "multipliers", "memory"):
            object.__setattr__(self, name, getattr(self.inner, name))
        required = 0 if isinstance(self.scaling, Scaling) else self.scaling.segment_count
        if self.segment_count is None:
            object.__setattr__(self, "segment_count", required and 1 << tree_levels(required))
        elif required > self.segment_count:
            raise FitError(
                f"the model's scaling has {required} segments for a feature, and the core's "
                f"holds {self.segment_count or 1}: export the core again, from this model"
            )

    @property
    def search_depth(self) -> int | None:
        """The steps of the binary search for a reading's segment, or None if it has none."""
        return tree_levels(self.segment_count) if self.segment_count else None

    @property
    def reloadable(self) -> bool:
        return self.inner.reloadable

    @property
    def feature_bits(self) -> int:
        return self.reading_bits

    @property
    def lanes(self) -> int:
        return self.inner.lanes

    @property
    def slices(self) -> int:
        return self.format.features

    @property
    def cycles_per_sample(self) -> float:
        return max(self.slices, self.inner.cycles_per_sample)

    @property
    def latency_cycles(self) -> int:
        packing = self.slices - self.inner.slices + 1
        return count_scaler_cycles(self.search_depth) + packing + self.inner.latency_cycles

    def levels(self, inputs: Ints) -> Ints:
        return self.scaling.levels(inputs.astype(float))

    def inputs(self, levels: Ints) -> Ints:
        """The two ends of the levels become the two ends of the readings."""
        scaling, half = self.scaling, 1 << self.reading_bits - 1
        readings = np.rint(scaling.invert_levels(levels))
        readings = np.select(
            [levels == 0, levels == largest_of(scaling.bits)], [-half, half], readings
        )
        return np.asarray(np.clip(readings, -half, half - 1).astype(int))

    def beats(self, levels: Ints) -> Ints:
        return levels[..., None] & largest_of(self.reading_bits)

    def stores(self, network: Network) -> dict[str, Store]:
        scaling, stores = self.scaling, self.inner.stores(network)
        if self.search_depth is None:
            assert isinstance(scaling, Scaling)
            linear_store = build_linear_store(scaling, self.reading_bits, self.format.features)
            return {**stores, "scaling": linear_store}
        if isinstance(scaling, Scaling):
            scaling = PiecewiseScaling.from_linear(scaling)
        return stores | build_piecewise_stores(
            scaling,
            self.format,
            reading_bits=self.reading_bits,
            search_depth=self.search_depth,
            padding_level=network.format.padding_level,
        )

    def front(self) -> dict[str, Block]:
        return {
            "scaler": Scaler(self.scaling, self.reading_bits, self.search_depth),
            "packer": Packer(features=self.format.features, lanes=self.inner.feature_lanes),
        }

    def engine(self, network: Network, setup: Setup) -> Block:
        return Chain({**self.front(), "inner": self.inner.engine(network, setup)})

    def describe_input(self) -> dict[str, Any]:
        return {"raw_readings": "signed", "segments": self.segment_count}

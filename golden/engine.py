"""The engine: sample buffer, weight memory, lanes and accumulators, reducer, result queue."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearfab.errors import require_choice, require_range
from nearfab.golden.accumulator import Accumulator, AccumulatorShape
from nearfab.golden.arithmetic import Ints, ceil_div, largest_of
from nearfab.golden.buffer import SampleBuffer
from nearfab.golden.clocked import Block, Chain, Payload, Registers
from nearfab.golden.network import Format, Network
from nearfab.golden.scaling import has_reserved_level
from nearfab.golden.setup import Setup, Store
from nearfab.golden.shape import Shape
from nearfab.golden.weights import MEMORIES, WeightStore, read_cycles

MAX_SAMPLE_LANES = 16
_SHALLOW_QUEUE = 4


def most_sample_lanes(format: Format, unit_lanes: int) -> int:
    """They run in step, and all their samples must load in the time of one pass, at half speed."""
    return 1 if format.stalls else min(max(format.groups(unit_lanes) // 2, 1), MAX_SAMPLE_LANES)


@dataclass(frozen=True)
class EngineShape(Shape):
    """An engine that sums `feature_lanes` terms for each of `unit_lanes` units on every clock.

    It does so for up to `sample_lanes` samples in one *pass* over the weights. Each of those has
    so many `multipliers`.
    """

    format: Format
    unit_lanes: int
    feature_lanes: int
    sample_lanes: int = 1
    memory: str = "block"
    multipliers: int = 0

    def __post_init__(self) -> None:
        require_range("unit_lanes", self.unit_lanes, 1, self.format.max_unit_lanes)
        most = most_sample_lanes(self.format, self.unit_lanes)
        require_range("sample_lanes", self.sample_lanes, 1, most)
        require_choice("memory", self.memory, MEMORIES)
        _ = self.accumulator

    @cached_property
    def accumulator(self) -> AccumulatorShape:
        return AccumulatorShape(
            lane=self.format.lane,
            features=self.format.features,
            unit_lanes=self.unit_lanes,
            feature_lanes=self.feature_lanes,
            multipliers=self.multipliers,
        )

    @property
    def lanes(self) -> int:
        return self.sample_lanes * self.unit_lanes * self.feature_lanes

    @property
    def slices(self) -> int:
        return self.accumulator.slices

    @property
    def last_features(self) -> int:
        """Those of a sample's last slice."""
        return (self.format.features - 1) % self.feature_lanes + 1

    @cached_property
    def groups(self) -> int:
        return self.format.groups(self.unit_lanes)

    @property
    def words(self) -> int:
        return self.groups * self.slices

    @property
    def read_cycles(self) -> int:
        return read_cycles(self.words, self.memory)

    @property
    def kept(self) -> int:
        """See `SampleBuffer`. It needs time to refill after the lanes have taken their copy."""
        refills = self.slices == 1 and self.groups >= self.read_cycles + 2 * self.sample_lanes
        return self.read_cycles if refills else 0

    @cached_property
    def _timing(self) -> tuple[int, int]:
        """The clocks of a pass, and those from a lone sample's first beat into the queue."""
        interval, reducing = self.format.timing(self.unit_lanes, self.slices)
        loading = self.slices * min(self.sample_lanes, 2)
        summing = self.slices + self.read_cycles + self.accumulator.latency_cycles
        return interval, loading + summing + reducing

    @property
    def cycles_per_sample(self) -> float:
        whole, rest = divmod(self._timing[0], self.sample_lanes)
        return self._timing[0] / self.sample_lanes if rest else whole

    @property
    def deep_queue(self) -> bool:
        """Whether results wait in a RAM, which takes a clock more."""
        interval, latency = self._timing
        return latency + 2 > _SHALLOW_QUEUE * interval

    @property
    def latency_cycles(self) -> int:
        return self._timing[1] + 1 + self.deep_queue

    @property
    def usual_cycles(self) -> float:
        # Totals are typically a small part of the worst case that a counting finder is rated for.
        cycles = max(self.words / self.sample_lanes, self.cycles_per_sample / 16)
        return cycles * self.format.lane.latency_cycles

    @property
    def queue_depth(self) -> int:
        """The passes under way at once, at the full rate. Each result has a place."""
        in_turn = (self.sample_lanes - 1) * (2 * self.slices + 1)
        return max(2, ceil_div(self.latency_cycles + 1 + in_turn, self._timing[0]))

    def engine(self, network: Network, setup: Setup) -> Block:
        return Engine(self, setup)

    def beats(self, levels: Ints) -> Ints:
        """The last beat is padded with zeros."""
        padding = self.slices * self.feature_lanes - levels.shape[1]
        return np.pad(levels, ((0, 0), (0, padding))).reshape(-1, self.slices, self.feature_lanes)

    def stores(self, network: Network) -> dict[str, Store]:
        sizes, lanes = self.format, self.unit_lanes
        weights = network.format.pad_features(network.weights, sizes.features)
        by_group = network.scheduled(self.beats(weights), sizes, lanes)
        words = by_group.transpose(0, 2, 1, 3).reshape(-1, lanes, self.feature_lanes)
        # Read later from a store of their own, late bits need no registers to wait in.
        late_bits = sizes.lane.late[0]
        early_bits = sizes.lane.weight_bits - late_bits
        stores = {"weights": Store(words & largest_of(early_bits), early_bits)}
        if late_bits:
            stores["late_weights"] = Store(words >> early_bits, late_bits)
        return stores | network.stores(sizes, lanes)

    def unit_weights(self, words: Ints) -> Ints:
        """By place and feature, from the words of whole groups in the store of weights."""
        by_group = words.reshape(-1, self.slices, self.unit_lanes, self.feature_lanes)
        return by_group.transpose(0, 2, 1, 3).reshape(-1, self.slices * self.feature_lanes)


class _SampleLane:
    """All that one of the samples of a pass has to itself."""

    def __init__(self, shape: EngineShape, setup: Setup, words: Ints) -> None:
        self.buffer = SampleBuffer(
            feature_lanes=shape.feature_lanes,
            slices=shape.slices,
            groups=shape.groups,
            kept=shape.kept,
        )
        self.pipeline = Chain(
            {
                "weights": WeightStore(words, shape.memory, holds=bool(shape.kept)),
                "accumulator": Accumulator(shape.accumulator),
                "reducer": shape.format.reducer(shape.unit_lanes, setup),
            }
        )


class Engine(Block):
    """Admits a sample only when its result has a place, so the output never stalls the lanes.

    Samples go to several sample lanes in turn, by way of a register that takes a beat on every
    other clock. A pass starts once one is there, with all that are.
    """

    _arriving: dict[int, Payload | None]
    _staged: Payload | None
    _pending: int
    _filling: int
    _leaving: int
    _is_out_of_range: bool

    def __init__(self, shape: EngineShape, setup: Setup) -> None:
        self._shape, (words, early_bits) = shape, setup.stores["weights"]
        if "late_weights" in setup.stores:
            words = words | setup.stores["late_weights"].words << early_bits
        self._lanes = [_SampleLane(shape, setup, words) for _ in range(shape.sample_lanes)]
        self._reserved_level = setup.registers["reserved_level"] * shape.format.range_check
        self._everyone = frozenset(range(shape.sample_lanes))
        self.reset()

    @property
    def output(self) -> Payload | None:
        queue = self._queues[self._leaving]
        result = queue[0] if queue else None
        if result is not None and self._range_flags[0]:
            return {**result, "unknown": 1}
        return result

    def ready(self, taken: bool) -> bool:
        room = self._pending < self._shape.queue_depth * len(self._lanes)
        if self._lanes[1:]:
            return room and self._staged is None
        return room and self._lanes[0].buffer.ready(True)

    def tick(self, item: Payload | None, taken: bool) -> None:
        if taken and self.output is not None:
            self._queues[self._leaving].popleft()
            self._leaving = (self._leaving + 1) % len(self._lanes)
            self._pending -= 1
            self._range_flags.popleft()
        self._collect()
        if item is not None:
            self._pending += item["last"]
            self._check_range(item)
            item = self._without_padding(item)
        if self._lanes[1:]:
            moves = self._staged is not None and self._lanes[self._filling].buffer.ready(True)
            item, self._staged = (self._staged, None) if moves else (None, self._staged or item)
        self._play(item)
        if item is not None and item["last"]:
            self._filling = (self._filling + 1) % len(self._lanes)

    def _collect(self) -> None:
        results = {}
        if self._lanes[0].pipeline.output is not None:
            self._finished = self._passes.popleft()
            results = {at: self._lanes[at].pipeline.output for at in self._finished}
        if self._shape.deep_queue:
            results, self._arriving = self._arriving, results
        for at, result in results.items():
            self._queues[at].append(result)

    def _play(self, item: Payload | None) -> None:
        moves, playing = self._lanes[0].pipeline.ready(True), self._playing
        beats = {at: beat for at in playing if (beat := self._lanes[at].buffer.output)}
        lead = next(iter(beats.values()), None) if moves else None
        for at, lane in enumerate(self._lanes):
            lane.pipeline.tick(lead and beats.get(at, lead), True)
            lane.buffer.tick(item if at == self._filling else None, moves and at in playing)
        if lead and lead["tag"]["final"]:
            self._passes.append(frozenset(beats))
            self._playing: frozenset[int] = self._everyone
        elif lead:
            self._playing = frozenset(beats)

    def _get_used_levels(self, beat: Payload) -> list[int]:
        return list(beat["features"][: self._shape.last_features if beat["last"] else None])

    def _without_padding(self, beat: Payload) -> Payload:
        """Whatever a sender leaves in the lanes past the last feature counts as zero."""
        levels = self._get_used_levels(beat)
        return {**beat, "features": levels + [0] * (self._shape.feature_lanes - len(levels))}

    def _check_range(self, beat: Payload) -> None:
        """Queue, with each sample's last beat, whether any of its beats had a reserved level."""
        if self._reserved_level:
            levels = self._get_used_levels(beat)
            self._is_out_of_range |= bool(has_reserved_level(levels, self._reserved_level))
        if beat["last"]:
            self._range_flags.append(self._is_out_of_range)
            self._is_out_of_range = False

    def reset(self) -> None:
        for lane in self._lanes:
            lane.buffer.reset()
            lane.pipeline.reset()
        self._queues: list[deque[Payload | None]] = [deque() for _ in self._lanes]
        self._arriving, self._staged = {}, None
        self._range_flags: deque[bool] = deque()
        self._is_out_of_range = False
        self._passes: deque[frozenset[int]] = deque()
        self._playing = self._finished = self._everyone
        self._pending = self._filling = self._leaving = 0

    def registers(self) -> Registers:
        # The hardware keeps this count as that many ones.
        registers = {"pending": [largest_of(self._pending)]}
        # A lane that sits out a pass runs on whatever its buffer shows.
        sound = self._playing.intersection(self._finished, *self._passes)
        for at, lane in enumerate(self._lanes):
            own = {f"buffer.{name}": values for name, values in lane.buffer.registers().items()}
            for name, values in (own | (lane.pipeline.registers() if at in sound else {})).items():
                # Only the first lane's addresses reach the stores.
                if not (at and name.endswith(".address")):
                    registers[name.replace(".", f"_{at}." if at else ".", 1)] = values
        return registers

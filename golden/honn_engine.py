"""The HONN engine: pairs, triangles, bins and counts; then the weights, accumulator and finder."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nearfab.errors import require_range
from nearfab.golden.accumulator import Accumulator, AccumulatorShape
from nearfab.golden.arithmetic import Ints, bits_for
from nearfab.golden.clocked import Block, Chain, Payload, Registers
from nearfab.golden.histogram import Histogram
from nearfab.golden.honn import HonnFormat, active_pixels
from nearfab.golden.listing import Binner, PairCoder, PairLister, TriangleLister, pair_count
from nearfab.golden.network import Network
from nearfab.golden.setup import Setup, Store
from nearfab.golden.shape import Shape
from nearfab.golden.triangles import COORDINATE_BITS, FIELD
from nearfab.golden.weights import WeightStore, read_cycles

MAX_TRIANGLE_LANES = 256


@dataclass(frozen=True)
class HonnShape(Shape):
    """Bins `triangle_lanes` triangles a clock, and then scores `unit_lanes` classes at a time."""

    format: HonnFormat
    triangle_lanes: int
    unit_lanes: int

    feature_lanes = 2
    fixed_length = False

    def __post_init__(self) -> None:
        require_range("triangle_lanes", self.triangle_lanes, 1, MAX_TRIANGLE_LANES)
        require_range("unit_lanes", self.unit_lanes, 1, self.format.classes)

    @property
    def feature_bits(self) -> int:
        return COORDINATE_BITS

    @property
    def sample_features(self) -> int:
        return 2 * self.format.pixels

    @property
    def lanes(self) -> int:
        return self.triangle_lanes

    @property
    def slices(self) -> int:
        return self.format.pixels

    @property
    def groups(self) -> int:
        return self.format.groups(self.unit_lanes)

    @cached_property
    def pairs(self) -> int:
        return pair_count(self.format.pixels, self.lanes)

    @property
    def count_bits(self) -> int:
        """A lane could put all of its triangles in one bin."""
        return bits_for(min(self.pairs, self.format.terms))

    @cached_property
    def accumulator(self) -> AccumulatorShape:
        sizes = self.format
        return AccumulatorShape(
            lane=sizes.lane,
            features=sizes.features,
            unit_lanes=self.unit_lanes,
            max_total=sizes.max_distance,
        )

    @property
    def latency_cycles(self) -> int:
        sizes, scheme = self.format, self.format.scheme
        listing = PairLister.STAGES + PairCoder.latency_cycles(scheme)
        listing += TriangleLister.LATENCY_CYCLES + scheme.binning_cycles
        scoring = Histogram.latency_cycles(self.lanes) + self.accumulator.latency_cycles
        scoring += sizes.features + sizes.timing(self.unit_lanes, sizes.features)[1]
        scoring += read_cycles(self.groups * sizes.features)
        return sizes.pixels + 1 + self.pairs + listing + scoring  # 1 starts the list

    @property
    def cycles_per_sample(self) -> int:
        return self.latency_cycles + 2

    def beats(self, levels: Ints) -> list[Ints]:
        return [active_pixels(image) for image in levels]

    def stores(self, network: Network) -> dict[str, Store]:
        by_group = network.scheduled(network.weights, self.format, self.unit_lanes)
        words = by_group.transpose(0, 2, 1).reshape(-1, self.unit_lanes, 1)
        return {"weights": Store(words, self.format.bits)}

    def front(self) -> dict[str, Block]:
        scheme = self.format.scheme
        return {
            "pairs": PairLister(pixels=self.format.pixels, lanes=self.lanes),
            "codes": PairCoder(scheme),
            "triangles": TriangleLister(lanes=self.lanes),
            "bins": Binner(scheme),
            "histogram": Histogram(bins=scheme.bins, lanes=self.lanes, groups=self.groups),
        }

    def engine(self, network: Network, setup: Setup) -> Block:
        return HonnEngine(self, setup)

    def describe_input(self) -> dict[str, Any]:
        return {"features": ["x", "y"], "field": FIELD, "min_beats_per_sample": 3}


class HonnEngine(Block):
    """Takes an image only when the last one's result has left, so nothing inside ever waits."""

    def __init__(self, shape: HonnShape, setup: Setup) -> None:
        front = shape.front()
        self._histogram = front["histogram"]
        self._pipeline = Chain(
            {
                **front,
                "weights": WeightStore(setup.stores["weights"].words),
                "accumulator": Accumulator(shape.accumulator),
                "reducer": shape.format.reducer(shape.unit_lanes, setup),
            }
        )
        self.reset()

    @property
    def output(self) -> Payload | None:
        return self._output

    def ready(self, taken: bool) -> bool:
        return self._ready

    def tick(self, item: Payload | None, taken: bool) -> None:
        ends = bool(item and item["last"])
        self._ready: bool = not self._busy and not ends and self._histogram.ready(True)
        if taken and self._output is not None:
            self._output: Payload | None = None
            self._busy: bool = False
        self._output = self._pipeline.output or self._output
        self._busy = self._busy or ends
        self._pipeline.tick(item, True)

    def reset(self) -> None:
        self._pipeline.reset()
        self._output, self._busy, self._ready = None, False, False

    def registers(self) -> Registers:
        return self._pipeline.registers()

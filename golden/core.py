"""The core as its users see it: a network in an engine, behind AXI4-Stream."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from nearfab.golden.arithmetic import Ints, ceil_div, largest_of, pack, unpack
from nearfab.golden.clocked import Block, Chain, Payload, Registers
from nearfab.golden.network import Network, Results
from nearfab.golden.port import LOADED
from nearfab.golden.setup import Setup
from nearfab.golden.shape import Shape

Bytes = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Design:
    """One core: `network` loaded into an engine of that `shape`. Fields start on whole bytes.

    `fingerprint` is that of the model, by which a host knows it.
    """

    network: Network
    shape: Shape
    fingerprint: int = 0

    def __post_init__(self) -> None:
        self.shape.format.require_room(self.network.format)

    @cached_property
    def setup(self) -> Setup:
        sizes = self.network.format
        full_groups, filled_lanes = divmod(sizes.entrants, self.shape.unit_lanes)
        registers = {
            "state": LOADED,
            "classes": sizes.classes,
            "model": self.fingerprint,
            "first_units": sizes.units,
            "full_groups": full_groups,
            "filled_lanes": filled_lanes,
            "reserved_level": sizes.reserved_level,
            "max_known": self.network.farthest_known,
        }
        return Setup(self.shape.stores(self.network), registers)

    @property
    def feature_bytes(self) -> int:
        return ceil_div(self.shape.feature_bits, 8)

    @property
    def beat_bytes(self) -> int:
        return self.shape.feature_lanes * self.feature_bytes

    @cached_property
    def result_fields(self) -> dict[str, slice]:
        """The bytes of each field in a result, lowest first."""
        wide = ceil_div(self.shape.format.distance_bits, 8)
        sizes = {"label": 2, "unit": 2, "error": 1, "unknown": 1, "runner_up": 2}
        sizes |= {"distance": wide, "runner_up_distance": wide}
        ends = accumulate(sizes.values())
        return {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}

    @property
    def result_bytes(self) -> int:
        return int(max(at.stop for at in self.result_fields.values()))

    def classify(self, inputs: Ints) -> Results:
        """What the core gives for each row of `inputs`."""
        return self.network.classify(self.shape.levels(inputs))

    def beats(self, inputs: Ints) -> tuple[Bytes, Ints]:
        """`s_axis_tdata` for `inputs`, by beat and byte, and the beats of each sample."""
        samples = self.shape.beats(inputs)
        words = np.concatenate(samples).astype("<u4", order="C")
        kept = words[..., None].view(np.uint8)[..., : self.feature_bytes]
        lengths = np.array([len(sample) for sample in samples])
        return np.ascontiguousarray(kept.reshape(len(words), -1)), lengths

    def frames(self, inputs: Ints) -> list[Bytes]:
        """The beats of each sample."""
        beats, lengths = self.beats(inputs)
        return np.split(beats, np.cumsum(lengths)[:-1])

    def result_word(self, result: Payload) -> int:
        """`m_axis_tdata` for one result. A field that this core lacks is 0."""
        fields = self.shape.format.result_payload(result)
        places = self.result_fields
        return int(sum(value << 8 * places[name].start for name, value in fields.items()))

    def decode(self, words: Bytes) -> tuple[Results, Ints]:
        """Results and their error flags, from `m_axis_tdata` as result by byte."""
        fields = {
            name: words[:, at] @ (1 << 8 * np.arange(at.stop - at.start))
            for name, at in self.result_fields.items()
            if name in self.shape.format.result_bits
        }
        return self.shape.format.results(fields), fields["error"]


class Core(Block):
    """The engine with its payloads packed as `tdata` and `tlast`."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._engine = Chain({"engine": design.shape.engine(design.network, design.setup)})

    @property
    def output(self) -> Payload | None:
        result = self._engine.output
        return None if result is None else {"tdata": self._design.result_word(result), "tlast": 1}

    def ready(self, taken: bool) -> bool:
        return self._engine.ready(taken)

    def tick(self, item: Payload | None, taken: bool) -> None:
        if item is not None:
            design = self._design
            fields = unpack(item["tdata"], 8 * design.feature_bytes, design.shape.feature_lanes)
            features = [field & largest_of(design.shape.feature_bits) for field in fields]
            item = {"features": features, "last": item["tlast"]}
        self._engine.tick(item, taken)

    def reset(self) -> None:
        self._engine.reset()

    def registers(self) -> Registers:
        return self._engine.registers()


def frame(beats: Bytes) -> list[Payload]:
    """The transfers of one sample, from its beats."""
    return [
        {"tdata": pack(beat, 8), "tlast": index == len(beats) - 1}
        for index, beat in enumerate(beats)
    ]

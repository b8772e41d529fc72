"""What every architecture tells the core, the simulators and the boards about itself."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from nearfab.golden.arithmetic import Ints
from nearfab.golden.clocked import Block
from nearfab.golden.network import Format, Network
from nearfab.golden.setup import Setup, Store


class Shape(ABC):
    """The hardware for the networks that `format` holds. A beat holds `feature_lanes` features."""

    format: Format
    unit_lanes: int
    feature_lanes: int
    fixed_length: ClassVar[bool] = True
    """Whether every sample has `slices` beats, or else at most so many."""
    sample_lanes: int = 1
    """The samples that share each read of the weights."""
    multipliers: int = 0
    """The lanes of each of those that have a DSP block."""
    memory: str = "block"
    """Where the weights are: one of `weights.MEMORIES`."""

    @property
    def reloadable(self) -> bool:
        """Whether the core has a port to its stores."""
        return True

    @property
    def starts_empty(self) -> bool:
        """Whether it gives no answers until a model is written through its port."""
        return self.memory == "spram"

    def levels(self, inputs: Ints) -> Ints:
        """What the network is given, where the core is sent `inputs`."""
        return inputs

    def inputs(self, levels: Ints) -> Ints:
        """Something to send that comes near to `levels`, for benches."""
        return levels

    @property
    def sample_features(self) -> int:
        """The features of a whole sample, without the padding of its last beat."""
        return self.format.features

    @property
    def feature_bits(self) -> int:
        return self.format.bits

    @property
    @abstractmethod
    def lanes(self) -> int:
        """The terms that it can make on one clock."""

    @property
    @abstractmethod
    def slices(self) -> int:
        """The beats of one sample."""

    @property
    @abstractmethod
    def cycles_per_sample(self) -> float:
        """The steady interval between results, at worst."""

    @property
    @abstractmethod
    def latency_cycles(self) -> int:
        """From the clock that takes a lone sample's first beat to its result, at worst."""

    @property
    def patience_cycles(self) -> int:
        """A core that holds a sample and gives no result for so long has failed."""
        return 2 * (self.latency_cycles + math.ceil(self.cycles_per_sample * self.sample_lanes))

    @property
    def usual_cycles(self) -> float:
        """For planning a simulation: a rough interval between results, times its lanes' stages."""
        return self.cycles_per_sample

    @abstractmethod
    def beats(self, levels: Ints) -> Sequence[Ints] | Ints:
        """Each sample of `levels`, by beat and feature lane."""

    def stores(self, network: Network) -> dict[str, Store]:
        """What its memories hold for `network`."""
        return {}

    @abstractmethod
    def engine(self, network: Network, setup: Setup) -> Block:
        """From beats of `features` and `last` to results, clock by clock."""

    def describe_input(self) -> dict[str, Any]:
        """Whatever else a sender needs to know."""
        return {}

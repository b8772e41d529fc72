"""NOSDIC: the class of the exemplar e with the smallest sum of |e - p|^n over the pattern p."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nearfab.errors import require_range
from nearfab.golden.accumulator import Lane
from nearfab.golden.arithmetic import (
    Floats,
    Ints,
    first_minimum,
    largest_of,
    require_floats,
    require_ints,
    row_chunks,
    tree_levels,
)
from nearfab.golden.nearest import NearestFormat, NearestNetwork
from nearfab.golden.network import ABSENT, Format, TableNetwork
from nearfab.golden.reference import TableReference
from nearfab.golden.scaling import MAX_BITS


@dataclass(frozen=True, kw_only=True)
class DifferenceLane(Lane):
    """|e - p|^`power` on `bits` bits. With one bit, the sum of these is the Hamming distance."""

    bits: int
    power: int = 1

    def __post_init__(self) -> None:
        require_range("bits", self.bits, 1, MAX_BITS)
        require_range("power", self.power, 1, 2)

    @property
    def weight_bits(self) -> int:
        return self.bits

    @property
    def max_term(self) -> int:
        return int(largest_of(self.bits) ** self.power)

    @property
    def carries(self) -> bool:
        """Two bits of each operand fit one LUT, so those need no subtraction."""
        return self.power == 1 and self.bits > 2

    @property
    def multiplies(self) -> bool:
        return self.power == 2 and self.bits > 5

    @property
    def latency_cycles(self) -> int:
        """A square takes the difference, its magnitude, its rows and their adder tree."""
        return 1 if self.power == 1 else 3 + tree_levels(self.bits)

    def terms(self, features: Ints, weights: Ints) -> Ints:
        difference = weights - features
        return np.abs(difference) if self.power == 1 else difference * difference


@dataclass(frozen=True, kw_only=True)
class NosdicFormat(NearestFormat):
    name: ClassVar[str] = "nosdic"
    power: int = 1

    @property
    def lane(self) -> DifferenceLane:
        return DifferenceLane(bits=self.bits, power=self.power)

    @property
    def max_distance(self) -> int:
        return self.features * self.lane.max_term

    @property
    def learns(self) -> bool:
        return True

    def limits(self) -> dict[str, int]:
        return super().limits() | {"units": self.units, "bits": self.bits}

    def options(self) -> dict[str, object]:
        return {"--power": self.power}


@dataclass(frozen=True, eq=False)
class Nosdic(TableNetwork, NearestNetwork):
    """`prototypes` by unit and feature, and the index of each unit's class."""

    name: ClassVar[str] = NosdicFormat.name
    format: NosdicFormat
    prototypes: Ints
    unit_labels: Ints
    max_known: int | None = None

    def __post_init__(self) -> None:
        sizes = self.format
        shape = (sizes.units, sizes.features)
        require_ints("prototypes", self.prototypes, shape, 0, largest_of(sizes.bits))
        require_ints("unit_labels", self.unit_labels, shape[:1], 0, sizes.classes - 1)

    @property
    def weights(self) -> Ints:
        return self.prototypes

    def with_units(self, prototypes: Ints, unit_labels: Ints, classes: int) -> Nosdic:
        format = replace(self.format, units=len(unit_labels), classes=classes)
        return Nosdic(
            format, prototypes.astype(np.int32), unit_labels.astype(np.int32), self.max_known
        )

    def to_learn(self, levels: Ints, labels: Ints) -> Iterator[int]:
        """The rows that become exemplars when taught in order: each is unknown or misclassified."""
        lane, start = self.format.lane, self.classify(levels)
        answers, is_out_of_range = start.label, self.find_out_of_range(levels)
        nearest = np.where(answers == ABSENT, self.format.max_distance + 1, start.distance)
        levels = levels.astype(np.result_type(np.min_scalar_type(-1 - lane.max_term), np.int16))
        for row, label in enumerate(labels.tolist()):
            if answers[row] != label or nearest[row] > self.farthest_known or is_out_of_range[row]:
                yield row
                distances = lane.terms(levels[row:], levels[row]).sum(axis=1)
                answers[row:][distances < nearest[row:]] = label
                np.minimum(nearest[row:], distances, out=nearest[row:])


@dataclass(frozen=True, eq=False)
class FloatNosdic(TableReference):
    """NOSDIC on scaled features, with nothing rounded."""

    prototypes: Floats
    unit_labels: Ints
    power: int

    def check(self, format: Format) -> None:
        super().check(format)
        units = format.units
        require_floats("prototypes", self.prototypes, (units, format.features))
        require_ints("unit_labels", self.unit_labels, (units,), 0, format.classes - 1)

    def classify(self, samples: Floats) -> Ints:
        labels = []
        for rows in row_chunks(len(samples), len(self.prototypes)):
            patterns = self.scaled(samples[rows])
            totals = np.zeros((len(patterns), len(self.prototypes)))
            for column, exemplars in zip(patterns.T, self.prototypes.T, strict=True):
                totals += np.abs(exemplars - column[:, None]) ** self.power
            labels.append(self.unit_labels[first_minimum(totals)])
        return np.concatenate(labels)

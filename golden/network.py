"""What a kind of network gives the engine: its number formats, its arithmetic and its reducer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearfab.errors import FitError, InputError, require_choice, require_range
from nearfab.golden.accumulator import MAX_FEATURES, Lane
from nearfab.golden.arithmetic import (
    Ints,
    bits_for,
    ceil_div,
    first_minimum,
    largest_of,
    require_ints,
    row_chunks,
)
from nearfab.golden.clocked import Block, Chain, Payload
from nearfab.golden.finder import FinderShape, require_finder
from nearfab.golden.scaling import MAX_BITS, has_reserved_level
from nearfab.golden.setup import Setup, Store

ABSENT = -1
"""In hardware, a field of all ones."""
MAX_UNITS = 65_536
MAX_CLASSES = 4_096
MAX_WEIGHTS = 1 << 24
MIN_RANGE_CHECK_BITS = 2
_MOST_KEPT_TERMS = 1 << 24


class Results(NamedTuple):
    """For each sample: the index of its class, the winning unit and that unit's distance.

    `runner_up` is the next best class. `unknown` is 1 where the distance is past the network's
    `max_known`, or a range check fails. What is not there, such as the runner-up of a lone class,
    is `ABSENT`.
    """

    label: Ints
    unit: Ints
    distance: Ints
    runner_up: Ints
    runner_up_distance: Ints
    unknown: Ints


@dataclass(frozen=True, kw_only=True)
class Format(ABC):
    """The sizes and number formats of a network. Every width follows from these, at worst case.

    With `range_check`, a sample that has the lowest or the highest level in any feature is unknown.
    `name` is the network's key in `schemas.NETWORKS`.
    """

    name: ClassVar[str]
    features: int
    units: int
    classes: int
    bits: int
    finder: str = "tree"
    range_check: bool = False

    def __post_init__(self) -> None:
        require_range("features", self.features, 1, MAX_FEATURES)
        require_range("classes", self.classes, 1, MAX_CLASSES)
        require_range("units", self.units, 0, MAX_UNITS)
        require_range("bits", self.bits, 1, MAX_BITS)
        require_choice("range_check", self.range_check, (False, True))
        if self.range_check and self.bits < MIN_RANGE_CHECK_BITS:
            raise InputError(
                "--reject reserves the lowest and the highest level for values that are out of "
                f"range, so it needs {MIN_RANGE_CHECK_BITS} bits or more, not {self.bits}"
            )
        if self.units * self.features > MAX_WEIGHTS:
            raise InputError(
                f"{self.units:,} units of {self.features:,} features are more than "
                f"{MAX_WEIGHTS:,} weights: use fewer --units"
            )
        require_finder(self.finder, self.max_distance)

    def __str__(self) -> str:
        return f"{self.units:,} units of {self.features:,} features at {self.bits} bits"

    @property
    def terms(self) -> int:
        """The terms that one sample takes, at most."""
        return self.units * self.features

    @property
    def weight_bits(self) -> int:
        """Of all that the lanes read."""
        return self.units * self.features * self.lane.weight_bits

    @property
    def reserved_level(self) -> int:
        """The level of a value above the valid range, or 0 with no range check."""
        return largest_of(self.bits) if self.range_check else 0

    @property
    def padding_level(self) -> int:
        """The level of each feature that an engine has beyond this format's. It is in range."""
        return int(self.range_check)

    def pad_features(self, levels: Ints, feature_count: int) -> Ints:
        """Return `levels`, of shape (rows, features), for an engine of `feature_count` features."""
        padding = ((0, 0), (0, feature_count - self.features))
        return np.pad(levels, padding, constant_values=self.padding_level)

    @property
    def label_bits(self) -> int:
        """With room for `ABSENT`, as a distance has."""
        return bits_for(self.classes)

    @property
    def unit_bits(self) -> int:
        return bits_for(self.units - 1)

    @property
    def distance_bits(self) -> int:
        return bits_for(self.max_distance + 1)

    @property
    def result_bits(self) -> dict[str, int]:
        """The fields that the hardware gives, and their widths."""
        return {
            "label": self.label_bits,
            "unit": self.unit_bits,
            "error": 1,
            "unknown": 1,
            "runner_up": self.label_bits,
            "distance": self.distance_bits,
            "runner_up_distance": self.distance_bits,
        }

    def result_payload(self, result: Payload) -> Payload:
        """`result` as the hardware holds it. What it lacks is absent."""
        return {
            name: int(result.get(name, ABSENT)) & largest_of(bits)
            for name, bits in self.result_bits.items()
        }

    def results(self, fields: dict[str, Ints]) -> Results:
        """From the arrays of `result_bits`, as the hardware gave them."""
        absent = np.full(len(fields["label"]), ABSENT)
        results = {name: fields.get(name, absent) for name in Results._fields}
        for leader, *others in (("label", "unit", "distance"), ("runner_up", "runner_up_distance")):
            there = results[leader] < self.classes
            results |= {name: np.where(there, results[name], ABSENT) for name in (leader, *others)}
        return Results(**results)

    @property
    @abstractmethod
    def lane(self) -> Lane: ...

    @property
    @abstractmethod
    def max_distance(self) -> int:
        """The largest that a unit's distance can be."""

    @property
    def entrants(self) -> int:
        """How many totals the finder is given for one sample."""
        return self.units

    @property
    def learns(self) -> bool:
        """Whether an engine can add a sample to its units."""
        return False

    @property
    def stalls(self) -> bool:
        """Whether the reducer can make the lanes wait."""
        return self.finder != "tree"

    @property
    def max_unit_lanes(self) -> int:
        return self.units

    def finder_shape(self, unit_lanes: int) -> FinderShape:
        return FinderShape(
            kind=self.finder,
            count=unit_lanes,
            max_total=self.max_distance,
            label_bits=self.label_bits,
            shared_labels=self.entrants != self.classes or self.learns,
        )

    def with_room(self, units: int, classes: int) -> Self:
        """The format of an engine that has room for so many more."""
        return replace(self, units=self.units + units, classes=self.classes + classes)

    def limits(self) -> dict[str, int]:
        """An engine holds any network that has no more of these, and the same `options`."""
        return {"features": self.features, "classes": self.classes}

    def options(self) -> dict[str, object]:
        return {}

    def misfit(self, other: Format) -> str | None:
        """Why an engine of this format cannot hold a network of the `other`, if it cannot."""
        if type(other) is not type(self):
            return "it is built for another network"
        for name, value in self.options().items():
            if (wanted := other.options()[name]) != value:
                return f"it is built for {name} {value}, and the model has {wanted}"
        for name, most in self.limits().items():
            if (needed := other.limits()[name]) > most:
                return f"it holds {most:,} {name}, and the model has {needed:,}"
        return None

    def require_room(self, other: Format) -> None:
        if reason := self.misfit(other):
            raise FitError(f"the model does not fit the engine: {reason}")

    def groups(self, unit_lanes: int) -> int:
        """How many times a sample is played for all units to see it."""
        return ceil_div(self.units, unit_lanes)

    @abstractmethod
    def timing(self, unit_lanes: int, slices: int) -> tuple[int, int]:
        """The reducer's clocks at worst, where a group's totals come every `slices` clocks.

        These are the interval between samples, and the time from a lone sample's first totals
        to its result.
        """

    @abstractmethod
    def stages(self, unit_lanes: int, setup: Setup) -> dict[str, Block]:
        """The reducer's blocks, under their names in the hardware."""

    def reducer(self, unit_lanes: int, setup: Setup) -> Block:
        return Chain(self.stages(unit_lanes, setup))


class Network(ABC):
    """A trained integer network. Subclasses are frozen dataclasses of `format` and arrays."""

    name: ClassVar[str]
    format: Format
    max_known: int | None
    """The largest distance at which a sample is still known."""

    @property
    def farthest_known(self) -> int:
        if self.max_known is None:
            return self.format.max_distance
        require_range("max_known", self.max_known, 0, self.format.max_distance)
        return self.max_known

    @property
    def family(self) -> str:
        """What users know it as."""
        return self.name

    @property
    @abstractmethod
    def weights(self) -> Ints:
        """What the lanes read, by unit and feature."""

    @abstractmethod
    def schedule(self, engine: Format, unit_lanes: int) -> Ints:
        """The unit that each lane holds in each group. An empty place has one past the last."""

    def scheduled(self, by_unit: Ints, engine: Format, unit_lanes: int, empty: int = 0) -> Ints:
        """An array by unit, as one by group and lane."""
        spare = np.full((1, *by_unit.shape[1:]), empty)
        return np.asarray(np.concatenate([by_unit, spare])[self.schedule(engine, unit_lanes)])

    @abstractmethod
    def stores(self, engine: Format, unit_lanes: int) -> dict[str, Store]:
        """What the reducer of such an engine reads."""

    @abstractmethod
    def reduce(self, totals: Ints) -> Results:
        """From each sample's totals, by unit, to its result."""

    def ranked(self, totals: Ints, labels: Ints) -> Results:
        """The winner of each row of `totals` as the `unit`, and the best under another label."""
        rows, far = np.arange(len(totals)), self.format.max_distance + 1
        # A last entrant stands for none, and wins only where there is no other.
        totals, labels = (
            np.pad(totals, ((0, 0), (0, 1)), constant_values=far),
            np.r_[labels, ABSENT],
        )
        unit = first_minimum(totals)
        label, distance = labels[unit], totals[rows, unit].astype(int)
        totals[labels == label[:, None]] = far
        rival = first_minimum(totals)
        behind = totals[rows, rival].astype(int)
        winner = np.where(distance < far, [label, unit, distance], ABSENT)
        second = np.where(behind < far, [labels[rival], behind], ABSENT)
        return Results._make([*winner, *second, distance > self.farthest_known])

    @abstractmethod
    def totals(self, levels: Ints) -> Ints:
        """The sum of terms for each sample and unit."""

    def mean_terms(self, levels: Ints) -> float:
        return self.format.terms

    @abstractmethod
    def edge_samples(self) -> Ints:
        """Levels at the extremes, for benches."""

    @abstractmethod
    def made_up_samples(self, count: int, rng: np.random.Generator) -> Ints:
        """Levels for a bench that has no data: they come from the network alone."""

    def classify(self, levels: Ints) -> Results:
        """The result of each row of `levels`: exactly what the chip gives."""
        # Levels are narrower than totals and are read once, so they count for less of the cache.
        chunks = row_chunks(len(levels), max(self.format.units, levels.shape[1] // 8))
        parts = [self.reduce(self.totals(levels[rows])) for rows in chunks]
        return Results(*(np.concatenate(part).astype(int) for part in zip(*parts, strict=True)))


class TableNetwork(Network):
    """A network on rows of features. A unit's terms are zero at its row of `prototypes`."""

    prototypes: Ints

    @property
    def _total_type(self) -> np.dtype[Any]:
        """The narrowest that cannot overflow is also the fastest."""
        return np.min_scalar_type(-2 - self.format.features * self.format.lane.max_term)

    @cached_property
    def _columns(self) -> Ints:
        """The weights by feature, wide enough to work out their terms in."""
        holding = np.min_scalar_type(-2 - (1 << self.format.lane.weight_bits))
        return self.weights.T.astype(np.promote_types(holding, self._total_type), order="C")

    @cached_property
    def _terms(self) -> Ints | None:
        """By feature, level and unit, unless that is too much to keep."""
        if self.format.terms << self.format.bits > _MOST_KEPT_TERMS:
            return None
        levels = np.arange(1 << self.format.bits, dtype=self._columns.dtype)[:, None]
        lane = self.format.lane
        return np.array([lane.terms(levels, each) for each in self._columns], self._total_type)

    def totals(self, levels: Ints) -> Ints:
        lane, features = self.format.lane, self.format.features
        require_ints("levels", levels, (len(levels), features), 0, largest_of(lane.bits))
        totals = np.zeros((len(levels), self.format.units), self._total_type)
        if self._terms is None:
            columns = levels.T.astype(self._columns.dtype, order="C")
            for column, weights in zip(columns, self._columns, strict=True):
                totals += lane.terms(column[:, None], weights)
        else:
            for column, terms in zip(levels.T.astype(np.intp, order="C"), self._terms, strict=True):
                totals += terms.take(column, axis=0, mode="clip")
        return totals

    def find_out_of_range(self, levels: Ints) -> NDArray[np.bool_]:
        """Return which rows of `levels` fail the range check."""
        if not self.format.range_check:
            return np.zeros(len(levels), bool)
        return has_reserved_level(levels, self.format.reserved_level)

    def classify(self, levels: Ints) -> Results:
        results = super().classify(levels)
        return results._replace(unknown=results.unknown | self.find_out_of_range(levels))

    @property
    def _anchors(self) -> Ints:
        return (
            self.prototypes.astype(int)
            if self.format.units
            else np.zeros((1, self.format.features), int)
        )

    def edge_samples(self) -> Ints:
        """The two ends of the levels, the farthest from a unit, on two units and between them."""
        bits, ends = self.format.bits, self._anchors[[0, -1]]
        lowest, top = np.zeros_like(ends[0]), largest_of(bits)
        farthest = np.where(ends[0] >> bits - 1, 0, top)
        return np.vstack([lowest, lowest + top, farthest, ends, ends.sum(axis=0) // 2])

    def made_up_samples(self, count: int, rng: np.random.Generator) -> Ints:
        bits, near = self.format.bits, rng.choice(self._anchors, count)
        near = near + rng.integers(-1, 2, near.shape) * (1 + (1 << bits >> 4))
        return np.asarray(np.clip(near, 0, largest_of(bits)))

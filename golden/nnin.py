"""NNIN in integers: sigma-pi units, a product unit for each class, and the output layer.

Unit u belongs to class u mod `classes`, so any number of units is shared out evenly.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from nearfab.errors import InputError, require_choice, require_range
from nearfab.golden import output, product, sigmapi
from nearfab.golden.arithmetic import (
    Ints,
    bits_for,
    ceil_div,
    first_minimum,
    largest_of,
    require_ints,
)
from nearfab.golden.clocked import Block, Payload
from nearfab.golden.finder import FinderShape, finder
from nearfab.golden.network import MAX_UNITS, Format, Results, TableNetwork
from nearfab.golden.output import OutputShape
from nearfab.golden.product import PRODUCTS, ProductUnits, Scores, Sigmoid
from nearfab.golden.ranking import Entrants, Ranking, finding_cycles
from nearfab.golden.setup import Setup, Store
from nearfab.golden.sigmapi import THRESHOLD_LIMIT, SigmaPiLane, Thresholds

OUTPUT_LAYERS = ("identity", "trained")


@dataclass(frozen=True, kw_only=True)
class NninFormat(Format):
    """Each unit lane takes one class at a time, and the lanes together take a *batch*."""

    name: ClassVar[str] = "nnin"
    product: str = "log"
    output_layer: str = "identity"

    def __post_init__(self) -> None:
        require_choice("product", self.product, PRODUCTS)
        require_choice("output layer", self.output_layer, OUTPUT_LAYERS)
        super().__post_init__()
        require_range(f"units, for {self.classes} classes,", self.units, self.classes, MAX_UNITS)
        if self.has_output_layer:
            require_range("classes of a trained output layer", self.classes, 1, output.MAX_CLASSES)

    @property
    def has_output_layer(self) -> bool:
        return self.output_layer == "trained"

    @property
    def depth(self) -> int:
        """The most units that a class has: the paper's Ns."""
        return ceil_div(self.units, self.classes)

    @property
    def depth_bits(self) -> int:
        return bits_for(self.depth - 1)

    @property
    def lane(self) -> SigmaPiLane:
        return SigmaPiLane(bits=self.bits)

    @property
    def max_distance(self) -> int:
        return output.MAX_SCORE if self.has_output_layer else product.MAX_SCORE

    @property
    def stalls(self) -> bool:
        return super().stalls or self.has_output_layer

    @property
    def max_unit_lanes(self) -> int:
        return self.classes

    @property
    def entrants(self) -> int:
        return self.classes

    def finder_shape(self, unit_lanes: int) -> FinderShape:
        return replace(super().finder_shape(unit_lanes), note_bits=self.depth_bits)

    def with_room(self, units: int, classes: int) -> Self:
        """Every class has as many places as the deepest."""
        depth, classes = ceil_div(self.units + units, self.classes), self.classes + classes
        return replace(self, units=depth * classes, classes=classes)

    def limits(self) -> dict[str, int]:
        return super().limits() | {"units a class": self.depth}

    def options(self) -> dict[str, object]:
        return {"--bits": self.bits, "--product": self.product, "--output-layer": self.output_layer}

    def output_shape(self, unit_lanes: int) -> OutputShape:
        return OutputShape(product=self.product, classes=self.classes, lanes=unit_lanes)

    def groups(self, unit_lanes: int) -> int:
        return ceil_div(self.classes, unit_lanes) * self.depth

    def timing(self, unit_lanes: int, slices: int) -> tuple[int, int]:
        shape, layer = self.finder_shape(unit_lanes), self.output_shape(unit_lanes)
        arriving = self.depth * slices
        first_scores = arriving - slices + Thresholds.LATENCY_CYCLES + ProductUnits.LATENCY_CYCLES
        first_scores += 0 if self.product == "min" else Sigmoid.LATENCY_CYCLES
        if self.has_output_layer:
            first_scores += (layer.batches - 1) * arriving + layer.latency_cycles
            leaving = max(self.classes + 1, shape.interval_cycles)
        else:
            first_scores += Scores.LATENCY_CYCLES
            leaving = max(arriving, shape.interval_cycles)
        latency = first_scores + (layer.batches - 1) * leaving + finding_cycles(shape)
        return layer.batches * max(arriving, leaving), latency

    def stages(self, unit_lanes: int, setup: Setup) -> dict[str, Block]:
        layer, shape = self.output_shape(unit_lanes), self.finder_shape(unit_lanes)
        return {
            "thresholds": Thresholds(setup.stores["thresholds"].words, depth=self.depth),
            **({} if self.product == "min" else {"sigmoid": Sigmoid(self.product)}),
            "products": ProductUnits(self.product, lanes=unit_lanes),
            "output_layer": output.output_layer(layer, setup.stores["output_weights"].words)
            if self.has_output_layer
            else Scores(),
            "entrants": Entrants(shape, layer.batches, setup),
            "finder": finder(shape),
            "ranking": ClassRanking(self, unit_lanes, setup),
        }


class ClassRanking(Ranking):
    """The winner's note says which of its class's units is the nearest."""

    def unit(self, best: Payload) -> int:
        return int(best["note"] * self._setup.registers["classes"] + best["label"])


@dataclass(frozen=True, eq=False)
class Nnin(TableNetwork):
    """`prototypes` (r) and `codes` (of w) by unit and feature; `thresholds` and `shifts` by unit.

    `output_weights` are by class and input, or None where the output layer is the identity.
    A result's unit is the winning class's with the smallest net input, and its distance is that
    class's score.
    """

    name: ClassVar[str] = NninFormat.name
    format: NninFormat
    prototypes: Ints
    codes: Ints
    thresholds: Ints
    shifts: Ints
    output_weights: Ints | None = None
    max_known: int | None = None

    def __post_init__(self) -> None:
        sizes = self.format
        shape = (sizes.units, sizes.features)
        require_ints("prototypes", self.prototypes, shape, 0, largest_of(sizes.bits))
        require_ints("codes", self.codes, shape, 0, largest_of(sizes.lane.code_bits))
        require_ints("thresholds", self.thresholds, shape[:1], -THRESHOLD_LIMIT, THRESHOLD_LIMIT)
        require_ints("shifts", self.shifts, shape[:1], 0, largest_of(sigmapi.SHIFT_BITS))
        if sizes.has_output_layer != (self.output_weights is not None):
            raise InputError("a trained output layer has output_weights, and no other does")
        if self.output_weights is not None:
            shape, top = (sizes.classes, sizes.classes + 1), largest_of(output.WEIGHT_BITS)
            require_ints("output_weights", self.output_weights, shape, 0, top)

    @property
    def weights(self) -> Ints:
        codes, prototypes = self.codes.astype(np.int32), self.prototypes.astype(np.int32)
        return np.asarray(codes << self.format.bits | prototypes)

    def schedule(self, engine: Format, unit_lanes: int) -> Ints:
        assert isinstance(engine, NninFormat)
        sizes, classes = self.format, engine.output_shape(unit_lanes).batched()[:, None]
        slots = classes + sizes.classes * np.arange(engine.depth)[:, None]
        slots = np.where(classes < sizes.classes, np.minimum(slots, sizes.units), sizes.units)
        return np.asarray(slots.reshape(-1, unit_lanes))

    def _thresholds(self, engine: Format, unit_lanes: int) -> tuple[Ints, Ints]:
        """Thresholds and shifts by group and lane. An empty place never responds."""
        thresholds = self.scheduled(self.thresholds, engine, unit_lanes, THRESHOLD_LIMIT)
        return thresholds, self.scheduled(self.shifts, engine, unit_lanes)

    @cached_property
    def _own_thresholds(self) -> tuple[Ints, Ints]:
        return self._thresholds(self.format, self.format.classes)

    def stores(self, engine: Format, unit_lanes: int) -> dict[str, Store]:
        assert isinstance(engine, NninFormat)
        stores = {"thresholds": sigmapi.threshold_store(*self._thresholds(engine, unit_lanes))}
        if self.output_weights is not None:
            stores["output_weights"] = engine.output_shape(unit_lanes).store(self.output_weights)
        return stores

    def reduce(self, totals: Ints) -> Results:
        sizes, rows = self.format, np.arange(len(totals))
        dtype: Any = np.int16 if sizes.features * sizes.lane.max_term < 1 << 14 else np.int32
        slots = np.zeros((sizes.depth * sizes.classes, len(totals)), dtype)
        slots[: sizes.units] = totals.T
        thresholds, shifts = (each.astype(dtype)[..., None] for each in self._own_thresholds)
        # By unit of a class, class and sample.
        nets = sigmapi.net_inputs(slots.reshape(*shifts.shape[:2], -1), thresholds, shifts)
        strengths = product.class_strengths(sizes.product, nets).T
        if self.output_weights is None:
            scores = product.scores(strengths, nets.min(axis=0).T)
        else:
            scores = output.scores(sizes.product, strengths, self.output_weights)
        results = self.ranked(scores, np.arange(sizes.classes))
        nearest = first_minimum(nets[:, results.label, rows].T)
        return results._replace(unit=nearest * sizes.classes + results.label)

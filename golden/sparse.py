"""Sparse units, for the wired architecture: a threshold plus a few coarse terms w |x - r|^n.

A term is `round(w * (|x - r|^n - its least value))` in steps of 2^shift. Past `cap` steps it either
stays there or, with `veto`, puts its unit out of the race. Totals saturate, since a far unit only
needs to be far. The smallest wins, so for NNIN, Min stands in for the product.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from nearfab.errors import InputError, require_choice, require_range
from nearfab.golden.accumulator import Lane
from nearfab.golden.arithmetic import (
    Floats,
    Ints,
    bits_for,
    first_minimum,
    largest_of,
    require_floats,
    require_ints,
    row_chunks,
)
from nearfab.golden.nearest import NearestFormat, NearestNetwork
from nearfab.golden.network import ABSENT, Format, Results, TableNetwork
from nearfab.golden.reference import TableReference

MAX_SPARSE_BITS = 4
"""So that each bit of a term is one LUT4."""
FAMILIES = ("nnin", "nosdic")
MAX_CAP = 7
MAX_SHIFT = 3
WEIGHT_ONE = 1_024


@dataclass(frozen=True, kw_only=True)
class SparseFormat(NearestFormat):
    """A `family` of "nnin" or "nosdic", whose totals saturate at `total_bits` bits.

    Without `runner_up`, a result has neither that nor the winning unit, for a smaller finder.
    """

    name: ClassVar[str] = "sparse"
    family: str
    power: int
    total_bits: int
    term_count: int = 0
    runner_up: bool = False

    def __post_init__(self) -> None:
        require_choice("family", self.family, FAMILIES)
        require_range("bits of sparse units", self.bits, 1, MAX_SPARSE_BITS)
        require_range("power", self.power, 1, 2)
        require_range("total_bits", self.total_bits, 4, 8)
        require_choice("runner_up", self.runner_up, (False, True))
        super().__post_init__()
        require_range("term_count", self.term_count, 0, self.units * self.features)

    @property
    def terms(self) -> int:
        return self.term_count

    def __str__(self) -> str:
        return f"{self.units:,} sparse units on {self.features:,} features at {self.bits} bits"

    @property
    def lane(self) -> Lane:
        raise InputError("sparse units run only in the wired architecture")

    @property
    def max_distance(self) -> int:
        return largest_of(self.total_bits)

    @property
    def entrants(self) -> int:
        """Each class's units first meet among themselves."""
        return self.classes

    @property
    def result_bits(self) -> dict[str, int]:
        if self.runner_up:
            return super().result_bits
        label_bits = bits_for(self.classes - 1)
        return {"label": label_bits, "error": 1, "unknown": 1, "distance": self.total_bits}


def term_tables(format: SparseFormat, terms: Ints) -> Ints:
    """Each term's value at each level. See `Sparse` for the last axis of `terms`."""
    half_centre, weight, shift, cap, veto = np.moveaxis(terms.astype(np.int64)[..., None], -2, 0)
    rises = np.abs(2 * np.arange(1 << format.bits) - half_centre) ** format.power
    rises -= rises.min(axis=-1, keepdims=True)
    one = WEIGHT_ONE << format.power + shift
    steps = (weight * rises + one // 2) // one
    values = np.where(veto & (steps > cap), format.max_distance, np.minimum(steps, cap) << shift)
    return values.astype(np.int16)


@dataclass(frozen=True, eq=False)
class Sparse(TableNetwork, NearestNetwork):
    """`terms` by unit and feature: twice r, w in 1024ths, `shift`, `cap` and `veto`.

    Units come class after class.
    """

    name: ClassVar[str] = SparseFormat.name
    format: SparseFormat
    terms: Ints
    thresholds: Ints
    unit_labels: Ints
    max_known: int | None = None

    def __post_init__(self) -> None:
        sizes = self.format
        shape, reach = (sizes.units, sizes.features), 4 << sizes.bits
        require_ints("terms", self.terms, (*shape, 5), -reach, 64 * WEIGHT_ONE)
        limits = [(-reach, reach), (0, 64 * WEIGHT_ONE), (0, MAX_SHIFT), (0, MAX_CAP), (0, 1)]
        for at, (low, high) in enumerate(limits):
            require_ints(f"terms[:, :, {at}]", self.terms[..., at], shape, low, high)
        require_ints("thresholds", self.thresholds, shape[:1], 0, sizes.max_distance)
        require_ints("unit_labels", self.unit_labels, shape[:1], 0, sizes.classes - 1)
        if not np.isin(np.diff(self.unit_labels, prepend=-1, append=sizes.classes), (0, 1)).all():
            raise InputError("sparse units must come class after class, with one or more for each")
        if sizes.term_count != np.count_nonzero(self.weights):
            raise InputError(f"term_count is {sizes.term_count}, which is not that of the terms")
        nearest_levels = np.clip(self.terms[..., 0] // 2, 0, largest_of(sizes.bits))
        object.__setattr__(self, "prototypes", nearest_levels)

    @property
    def family(self) -> str:
        return self.format.family

    @property
    def centres(self) -> Floats:
        """r, in levels. It may lie outside them."""
        return self.terms[..., 0] / 2

    @property
    def weights(self) -> Ints:
        """w, in 1024ths. It is 0 where a unit has no term."""
        return self.terms[..., 1]

    @cached_property
    def tables(self) -> Ints:
        """By unit, feature and level."""
        return term_tables(self.format, self.terms)

    def totals(self, levels: Ints) -> Ints:
        sizes = self.format
        require_ints("levels", levels, (len(levels), sizes.features), 0, largest_of(sizes.bits))
        totals = np.tile(self.thresholds.astype(np.int32), (len(levels), 1))
        for feature in np.flatnonzero(self.weights.any(axis=0)):
            totals += self.tables[:, feature].T[levels[:, feature]]
        return np.asarray(np.minimum(totals, sizes.max_distance))

    def reduce(self, totals: Ints) -> Results:
        results, absent = super().reduce(totals), np.full(len(totals), ABSENT)
        lacking = set(Results._fields) - set(self.format.result_bits)
        return results._replace(**dict.fromkeys(lacking, absent))


@dataclass(frozen=True, eq=False)
class FloatSparse(TableReference):
    """The same units on scaled features, with no input or term rounded.

    A term is `weights * (|x - centres|^power - floors)`. It stays at `caps`, and from `vetoes` on
    it outweighs all others.
    """

    centres: Floats
    weights: Floats
    floors: Floats
    caps: Floats
    vetoes: Floats
    thresholds: Floats
    unit_labels: Ints
    power: int

    def check(self, format: Format) -> None:
        super().check(format)
        for name in ("centres", "weights", "floors", "caps", "vetoes"):
            require_floats(name, getattr(self, name), (format.units, format.features))
        require_floats("thresholds", self.thresholds, (format.units,))
        require_ints("unit_labels", self.unit_labels, (format.units,), 0, format.classes - 1)

    def classify(self, samples: Floats) -> Ints:
        labels = []
        for rows in row_chunks(len(samples), self.centres.size):
            x = self.scaled(samples[rows, None])
            terms = self.weights * (np.abs(x - self.centres) ** self.power - self.floors)
            terms = np.where(terms < self.vetoes, np.minimum(terms, self.caps), 1e6)
            totals = self.thresholds + terms.sum(axis=2)
            labels.append(self.unit_labels[first_minimum(totals)])
        return np.concatenate(labels)

"""A trained classifier: all that a model file holds."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfab.errors import InputError
from nearfab.golden import schemas
from nearfab.golden.arithmetic import Floats, Ints, require_floats
from nearfab.golden.network import ABSENT, Network, Results
from nearfab.golden.piecewise import TableScaling
from nearfab.golden.reference import Reference, TableReference
from nearfab.golden.scaling import RANGE_MARGIN, ValidRange


def require_finite(samples: Floats, names: Any) -> None:
    if not np.isfinite(samples).all():
        row, column = np.argwhere(~np.isfinite(samples))[0]
        value = "NaN" if np.isnan(samples[row, column]) else samples[row, column]
        name = "" if names is None else f", in column {names[column]!r},"
        raise InputError(f"samples[{row}, {column}]{name} is {value}, not a number")


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """The integer `network`, the `scaling` into it and the `labels` of its classes.

    `reference` is the same network before rounding. `columns` and `label_column` are the names
    in the training table, if it had any. `settings` are the options that it was trained with,
    among them `board` and `rate`; `record` is what training noted. `source` is the training
    file, from which a comparison teaches k-NN; its rows stay out of the model. Values outside
    `valid_range` are far from all training rows.
    """

    network: Network
    scaling: TableScaling
    labels: NDArray[Any]
    reference: Reference
    columns: tuple[str, ...] | None = None
    label_column: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    record: Mapping[str, Any] = field(default_factory=dict)
    source: Path | None = None
    valid_range: ValidRange | None = None

    def __post_init__(self) -> None:
        sizes = self.network.format
        self.check_scaling()
        if self.labels.shape != (sizes.classes,):
            raise InputError(f"{sizes.classes} classes need as many labels, not {self.labels.size}")
        if not all(isinstance(label, str | int | float) for label in self.labels.tolist()):
            raise InputError("labels must be numbers or text")
        if len(set(self.labels.tolist())) < sizes.classes:
            raise InputError("each class needs a label of its own")
        if not isinstance(self.label_column, str | None):
            raise InputError("the label column's name must be text")
        if self.columns is not None and len(self.columns) != sizes.features:
            raise InputError(f"{sizes.features} features need as many names")
        self.reference.check(sizes)
        _ = self.network.farthest_known

    @property
    def is_wired(self) -> bool:
        return self.settings.get("arch") == "wired"

    def check_scaling(self) -> None:
        sizes = self.network.format
        if (self.scaling.feature_count, self.scaling.bits) != (sizes.features, sizes.bits):
            raise InputError("the scaling does not match the network's features and bits")
        if self.valid_range:
            require_floats("valid_range.low", self.valid_range.low, (sizes.features,))
            require_floats("valid_range.high", self.valid_range.high, (sizes.features,))

    def get_valid_range(self) -> ValidRange:
        """Return `valid_range`, or if the model has none, its trained range with a margin."""
        if self.valid_range:
            return self.valid_range
        assert isinstance(self.reference, TableReference)
        low, high = self.reference.trained_range
        margin = RANGE_MARGIN * (high - low)
        return ValidRange(low - margin, high + margin)

    def find_out_of_range(self, samples: Any) -> NDArray[np.bool_]:
        """Return which values of `samples`, of shape (rows, features), are out of range."""
        return self.get_valid_range().find_violations(self.rows(samples))

    def get_feature_name(self, index: int) -> str:
        """Return the column name of feature `index`, or else its number from 1."""
        return self.columns[index] if self.columns else str(index + 1)

    def rows(self, samples: Any) -> Floats:
        """`samples` as software takes them: the `reference`, and k-NN."""
        return np.asarray(samples, np.float64)

    def describe_scaling(self) -> dict[str, Any]:
        return self.scaling.describe()

    def levels(self, samples: Any) -> Ints:
        """What the chip is sent for each row of `samples`."""
        samples, features = self.rows(samples), self.network.format.features
        if samples.ndim != 2 or samples.shape[1] != features:
            raise InputError(f"the model takes rows of {features} features, not {samples.shape}")
        require_finite(samples, self.columns)
        return self.scaling.levels(samples)

    def fingerprint(self) -> int:
        """32 bits that stand for all that decides its answers."""
        schema = schemas.NETWORKS[self.network.name]
        inputs = [
            schemas.get_values(self.network.format, schema.format),
            *schemas.get_values(self.network, schema.network).values(),
            *schemas.get_values(self.scaling, schemas.SCALINGS[self.scaling.kind]).values(),
            [str(label) for label in self.labels.tolist()],
        ]
        digest = hashlib.sha256()
        for value in inputs:
            if isinstance(value, np.ndarray):
                digest.update(value.astype("<f8").tobytes())
            else:
                digest.update(json.dumps(value, default=lambda scalar: scalar.item()).encode())
        return int.from_bytes(digest.digest()[:4], "little")

    def class_indices(self, labels: NDArray[Any]) -> Ints:
        """The index of each label among its own, or -1. Text and numbers match as they print."""
        known: dict[Any, int] = {}
        for index, label in enumerate(self.labels.tolist()):
            known |= {label: index, str(label): index}
        return np.array(
            [known.get(each, known.get(str(each), -1)) for each in labels.tolist()], int
        )

    def get_labels(self, class_indices: Ints) -> NDArray[Any]:
        """Return the label of each class index, and None for one that is `ABSENT`."""
        labels = self.labels[class_indices]
        if (is_absent := class_indices == ABSENT).any():
            labels = labels.astype(object)
            labels[is_absent] = None
        return labels

    def require_units(self) -> None:
        if not self.network.format.units:
            raise InputError("the model has no units yet, so it has no answers: teach it first")

    def classify(self, samples: Any) -> Results:
        return self.network.classify(self.levels(samples))

"""What `train` reports of a model: the columns that it used, and how each class fared."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from nearfab.golden import ImageModel, Model
from nearfab.headers import NUMBER, fold, to_float

_MISSING_MARKER = re.compile(r"\?+|-+|n/?a|nan|null|none|missing|#[a-z/0]+[!?]?")
_MAX_NAMED_LABELS = 10


@dataclass(frozen=True)
class ClassSummary:
    """`support` is the class's row count. The other two are on held-out rows, if measured."""

    support: int
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class TrainingSummary:
    """The fields of `train --json`. A column with no name is given by its number from 1."""

    network: str
    units: int
    bits: int
    samples: int
    label_column: str | None
    features: list[str]
    left_out: list[str]
    piecewise_features: list[str]
    per_class: dict[str, ClassSummary]
    validation_accuracy: float | None
    warnings: list[str]


def _format_labels(labels: list[str]) -> str:
    shown = ", ".join(map(repr, labels[:_MAX_NAMED_LABELS]))
    hidden_count = len(labels) - _MAX_NAMED_LABELS
    return f"{shown} and {hidden_count:,} more" if hidden_count > 0 else shown


def _normalise_label(label: str) -> str | float:
    """Return what `label` shares with a near duplicate, as `Hot` with `hot`, or 1 with 1.0."""
    if NUMBER.fullmatch(label):
        return to_float(label)
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)|[\s.;,]+$", "", fold(label).strip("'\""))


def _find_warnings(per_class: dict[str, ClassSummary], *, is_table: bool) -> list[str]:
    spellings = defaultdict(list)
    for label in per_class:
        spellings[_normalise_label(label)].append(label)
    warnings = [
        f"near-duplicate labels are separate classes: {_format_labels(labels)}"
        for labels in spellings.values()
        if len(labels) > 1
    ]
    findings = {
        "labels that look like missing values are classes": [
            label for label in per_class if _MISSING_MARKER.fullmatch(fold(label))
        ],
        # One image of each class is the usual case.
        "classes with only one row": [
            label for label, summary in per_class.items() if is_table and summary.support == 1
        ],
        "classes that were never predicted correctly on held-out rows": [
            label for label, summary in per_class.items() if summary.recall == 0
        ],
    }
    return warnings + [
        f"{finding}: {_format_labels(labels)}" for finding, labels in findings.items() if labels
    ]


def summarise_training(model: Model) -> TrainingSummary:
    """Return the summary of a `model` that has just been trained on a file or a directory."""
    record, sizes = model.record, model.network.format
    unmeasured: list[Any] = [None] * sizes.classes
    scores = (
        record["class_rows"],
        record.get("precisions", unmeasured),
        record.get("recalls", unmeasured),
    )
    per_class = {
        str(label): ClassSummary(*values)
        for label, *values in zip(model.labels.tolist(), *scores, strict=True)
    }
    features = list(model.columns or map(str, record.get("feature_positions", ())))
    label_position, warp = record.get("label_position"), getattr(model.reference, "warp", None)
    return TrainingSummary(
        network=model.network.family,
        units=sizes.units,
        bits=sizes.bits,
        samples=record["rows"],
        label_column=model.label_column or (label_position and str(label_position)),
        features=features,
        left_out=list(record.get("identifiers", ())),
        piecewise_features=[features[index] for index in warp.columns] if warp else [],
        per_class=per_class,
        validation_accuracy=record["holdout_accuracy"],
        warnings=_find_warnings(per_class, is_table=not isinstance(model, ImageModel)),
    )

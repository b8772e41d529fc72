"""Learning one sample at a time: the NOSDIC paper's growth, as the chip does it."""

from collections import defaultdict
from dataclasses import replace
from itertools import islice
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from nearfab.errors import InputError
from nearfab.golden.arithmetic import Ints
from nearfab.golden.model import Model
from nearfab.golden.nosdic import FloatNosdic, Nosdic

_LASTING = ("rows", "label_index", "left_out", "source_sha256")  # of what training noted


def can_learn(model: Model) -> bool:
    return isinstance(model.network, Nosdic) and not model.is_wired


def exemplars(model: Model) -> Nosdic:
    if not can_learn(model):
        raise InputError("only a NOSDIC in the engine learns one sample at a time")
    return cast(Nosdic, model.network)


def with_exemplars(model: Model, levels: Ints, labels: Ints, keep: int | None = None) -> Model:
    """`model` with a new unit at each row of `levels`, after its own or their first `keep`."""
    network, exact, scaling = exemplars(model), model.reference, model.scaling
    assert isinstance(exact, FloatNosdic)
    points = exact.scaled(scaling.invert_levels(levels))
    labels = np.concatenate([network.unit_labels[:keep], labels])
    network = network.with_units(
        np.vstack([network.prototypes[:keep], levels]), labels, len(model.labels)
    )
    points = np.vstack([exact.prototypes[:keep], points])
    return replace(
        model,
        network=network,
        reference=replace(exact, prototypes=points, unit_labels=network.unit_labels),
        record={name: model.record[name] for name in _LASTING if name in model.record},
    )


def emptied(model: Model) -> Model:
    """`model` with its scaling and its classes, and no units."""
    return as_loaded(model, 0, len(model.labels))


def as_loaded(model: Model, units: int, classes: int) -> Model:
    """`model` cut back to its first `units` and `classes`, as it was before it learnt the rest."""
    none = exemplars(model).prototypes[:0]
    model = with_exemplars(model, none, none[:, 0], keep=units)
    network, labels = exemplars(model), model.labels[:classes]
    # Another model's units may have later classes. It then only has to give another fingerprint.
    owners = np.minimum(network.unit_labels, len(labels) - 1)
    network = network.with_units(network.prototypes, owners, len(labels))
    exact: Any = model.reference
    exact = replace(exact, unit_labels=network.unit_labels)
    return replace(model, network=network, reference=exact, labels=labels)


def leads_to(model: Model, levels: Ints, classes: Ints) -> bool:
    """Whether the units of `model` are the first rows of `levels`, with those `classes`."""
    network = exemplars(model)
    found = np.c_[levels, classes][: network.format.units]
    return np.array_equal(found, np.c_[network.prototypes, network.unit_labels])


def with_classes(model: Model, labels: NDArray[Any]) -> Model:
    """With a class for each new one of `labels`, after its own and in the order that they come."""
    network, new = exemplars(model), labels[model.class_indices(labels) < 0]
    if not len(new):
        return model
    # Its own labels must go on printing as they did, since its fingerprint is of that.
    own, new = model.labels, np.array(list(dict.fromkeys(new.tolist())))
    if {own.dtype.kind, new.dtype.kind} <= set("iuf") and (
        own.dtype.kind == "f" or (new % 1 == 0).all()
    ):
        kind: Any = float if own.dtype.kind == "f" else int
    else:
        kind = str
    names = np.concatenate([own.astype(kind), new.astype(kind)])
    network = network.with_units(network.prototypes, network.unit_labels, len(names))
    return replace(model, network=network, labels=names)


def get_placeholder_label(index: int) -> str:
    """Return the label of the class at `index` where its own name is not known."""
    return f"new class {index + 1}"


def with_names(
    model: Model, levels: Ints, classes: Ints, lessons: tuple[Any, NDArray[Any]] | None
) -> Model:
    """`model` with a label for each of `classes` that it lacks.

    A class takes the one label that all its `levels` have among the `lessons`, or else a number.
    """
    labels_of: dict[bytes, set[Any]] = defaultdict(set)
    if lessons is not None:
        for row, label in zip(
            model.levels(lessons[0]).astype(int), lessons[1].tolist(), strict=True
        ):
            labels_of[row.tobytes()].add(label)
    for index in range(len(model.labels), classes.max(initial=0) + 1):
        fitting = [labels_of[row.tobytes()] for row in levels[classes == index].astype(int)]
        names = np.array(list(set.intersection(*fitting) if fitting else ()))
        names = names[model.class_indices(names) < 0]
        model = with_classes(
            model, names if len(names) == 1 else np.array([get_placeholder_label(index)])
        )
    return model


def has_unnamed(model: Model) -> bool:
    labels = model.labels.tolist()
    return any(label == get_placeholder_label(index) for index, label in enumerate(labels))


def taught(
    model: Model, samples: Any, labels: NDArray[Any], capacity: int
) -> tuple[Model, int | None]:
    """The model after these samples in order, and the first row that found no room, if one did."""
    model = with_classes(model, labels)
    levels, indices = model.levels(samples), model.class_indices(labels)
    room = max(capacity - model.network.format.units, 0)
    rows = list(islice(exemplars(model).to_learn(levels, indices), room + 1))
    refused = rows.pop() if len(rows) > room else None
    return with_exemplars(model, levels[rows], indices[rows]), refused

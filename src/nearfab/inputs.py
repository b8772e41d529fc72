"""What the public functions accept: a model or its file, and samples or their file."""

import os
from functools import singledispatch
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearfab import modelfile, tables
from nearfab.errors import InputError
from nearfab.golden import ImageModel, Model
from nearfab.golden.arithmetic import Ints

ModelLike = Any
"""A fitted classifier, its `model_`, or the path of a model file."""

DataLike = Any
"""The path of a table, a DataFrame, or an array by row and feature. For a HONN: a folder, an
image's file, or a sequence of images."""


class Labelled(NamedTuple):
    """What training reads from a path. A model keeps `notes` in its record, `names` as fields."""

    samples: Any
    labels: NDArray[Any]
    groups: NDArray[Any] | None
    notes: dict[str, Any]
    names: dict[str, Any]

    def part(self, rows: Ints) -> Labelled:
        groups = None if self.groups is None else self.groups[rows]
        return self._replace(samples=self.samples[rows], labels=self.labels[rows], groups=groups)


def as_model(model: ModelLike) -> Model:
    if isinstance(model, str | os.PathLike):
        return modelfile.read(model)
    found = getattr(model, "model_", model)
    if not isinstance(found, Model):
        raise InputError(f"expected a fitted nearfab classifier or a model file, not {model!r}")
    return found


def is_dataframe(data: object) -> bool:
    return hasattr(data, "iloc") and hasattr(data, "columns")


@singledispatch
def as_samples(model: Model, data: DataLike, label: str | None = None) -> Any:
    """Return all of `data` at once. A file's empty rows are skipped."""
    if isinstance(data, str | os.PathLike):
        return tables.read_for(model, data, label, skip_empty_rows=True).samples
    if is_dataframe(data):
        return tables.read_frame(model, data, label)
    try:
        samples = np.asarray(data, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the samples must be numbers: {error}") from error
    if not samples.size:
        raise InputError("there are no samples")
    return samples


@as_samples.register
def _as_figures(model: ImageModel, data: DataLike, label: str | None = None) -> Any:
    from nearfab import images

    images.refuse_label(label)
    return images.figures(data)


@singledispatch
def _read_labelled(model: Model, path: Path, label: str | None) -> tuple[Any, NDArray[Any]]:
    table = tables.read_for(model, path, label, labelled=True)
    return table.samples, table.labels


@_read_labelled.register
def _read_folder(model: ImageModel, path: Path, label: str | None) -> tuple[Any, NDArray[Any]]:
    from nearfab import images

    files, labels = images.labelled_files(path)
    return as_samples(model, files, label), labels


def as_labelled(
    model: Model, data: DataLike, y: Any = None, label: str | None = None
) -> tuple[Any, NDArray[Any]]:
    """Samples and their labels: from a file or a folder, or from `data` and `y`."""
    if y is None:
        if not isinstance(data, str | os.PathLike):
            raise InputError("samples in an array need their labels, y")
        return _read_labelled(model, Path(data), label)
    samples, labels = as_samples(model, data, label), np.asarray(y)
    if labels.shape != (len(samples),):
        raise InputError(f"{len(samples)} samples need as many labels, not shape {labels.shape}")
    return samples, labels

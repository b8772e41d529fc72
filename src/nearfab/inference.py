"""From a user's data to one result for each sample, whatever runs the network."""

import os
from collections.abc import Callable, Iterator

import numpy as np

from nearfab import progress, tables
from nearfab.golden import ImageModel, Model, Results
from nearfab.golden.arithmetic import Floats, Ints
from nearfab.inputs import DataLike, as_samples

_BATCH_VALUES = 1 << 21
_MAX_NAMED_FEATURES = 3


def _iterate_batches(model: Model, data: DataLike, label: str | None) -> Iterator[Floats]:
    """Yield a table's samples in batches, so that its file need not fit in memory."""
    if not isinstance(data, str | os.PathLike):
        yield as_samples(model, data, label)
        return
    pending: list[Floats] = []
    for samples in tables.batches_for(model, data, label):
        pending.append(samples)
        if len(pending) * samples.size >= _BATCH_VALUES:
            yield np.concatenate(pending)
            pending = []
    if pending:
        yield np.concatenate(pending)


def _note_out_of_range(model: Model, is_row_out: np.ndarray, feature_counts: Ints) -> None:
    features = np.argsort(-feature_counts, kind="stable")[: np.count_nonzero(feature_counts)]
    names = ", ".join(
        repr(model.get_feature_name(index)) for index in features[:_MAX_NAMED_FEATURES]
    )
    effect = "their labels may be wrong; a model trained with --reject marks such rows unknown"
    report = progress.warn
    if model.network.format.range_check:
        effect, report = "they are unknown", progress.note
    report(
        f"{is_row_out.sum():,} of {len(is_row_out):,} rows are out of range, so {effect}. The "
        f"first is row {is_row_out.argmax() + 1:,}; the features out of range include {names}"
    )


def classify_data(
    model: Model, data: DataLike, label: str | None, classify_levels: Callable[[Ints], Results]
) -> Results:
    """Return the results of `classify_levels` on the levels of `data`, aligned with its samples.

    Rows that are out of range, and blank images, are reported through `progress`.
    """
    if isinstance(model, ImageModel):
        from nearfab import images

        images.refuse_label(label)
        return images.classify_images(data, lambda figures: classify_levels(model.levels(figures)))
    results, row_flags = [], []
    feature_counts = np.zeros(model.network.format.features, int)
    for samples in _iterate_batches(model, data, label):
        results.append(classify_levels(model.levels(samples)))
        is_out_of_range = model.find_out_of_range(samples)
        row_flags.append(is_out_of_range.any(axis=1))
        feature_counts += is_out_of_range[row_flags[-1]].sum(axis=0)
    if feature_counts.any():
        _note_out_of_range(model, np.concatenate(row_flags), feature_counts)
    return Results(*map(np.concatenate, zip(*results, strict=True)))

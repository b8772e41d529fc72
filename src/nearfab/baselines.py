"""scikit-learn's k-NN, as the software to compare with."""

import os
from pathlib import Path

import numpy as np

from nearfab.digests import hash_data, hash_directory_listing
from nearfab.golden import ImageModel, Model
from nearfab.golden.arithmetic import Floats, Ints
from nearfab.storage import holder

_MOST_TERMS = 3e10  # past this, k-NN is scored on evenly spaced rows
_RANKING_TERMS = 24  # what ranking a pair of rows costs, beside their features
_FOLDS = 10


def training_file(model: Model) -> Path | None:
    """The file or folder that `model` was trained on, if it is still in its place and unchanged."""
    if (path := model.source) is None or not os.access(file := holder(path), os.R_OK):
        return None
    usable = file.is_dir() if isinstance(model, ImageModel) else file.is_file()
    if not usable:
        return None
    recorded_digest = model.record.get("source_sha256")
    if path.is_dir() and hash_directory_listing(path) == recorded_digest:
        return path
    return path if hash_data(path) == recorded_digest else None


def nearest_neighbours(
    samples: Floats, truth: Ints, taught: tuple[Floats, Ints] | None
) -> tuple[dict[str, float], str]:
    """The accuracy of 1-NN and 5-NN, plain and on standardised features, and how it was found."""
    # Only here, so that loading it goes on beside the simulation.
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    terms = len(samples) * (samples.shape[1] + _RANKING_TERMS)  # for each row that is known
    if taught is None:
        stride = int(np.sqrt(len(samples) * terms / _MOST_TERMS)) + 1
        method = "cross-validated on this data alone; give the training data with --train"
    else:
        stride = int(len(taught[0]) * terms / _MOST_TERMS) + 1
        method = f"trained on {len(taught[0]):,} rows"
    method += f"; one row in {stride} was scored" if stride > 1 else ""
    samples, truth = samples[::stride], truth[::stride]
    known = len(taught[0]) if taught else len(samples) * (_FOLDS - 1) // _FOLDS

    scores = {}
    for suffix, standardised in (("", False), (", standardised", True)):
        for count in (count for count in (1, 5) if count <= known):
            knn = make_pipeline(StandardScaler(with_std=standardised), KNeighborsClassifier(count))
            if taught is None:
                folds = KFold(min(_FOLDS, len(samples)), shuffle=True, random_state=0)
                votes = cross_val_predict(knn, samples, truth, cv=folds)
            else:
                votes = knn.fit(*taught).predict(samples)
            scores[f"{count}-NN{suffix}"] = float(np.mean((votes == truth) & (truth >= 0)))
    return scores, method

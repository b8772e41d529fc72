"""Training from a path, and loading, for any network."""

import os
from pathlib import Path
from typing import Any

from nearfab.classifier import Classifier
from nearfab.errors import InputError, require_choice
from nearfab.honn import HONN
from nearfab.inputs import ModelLike, as_model
from nearfab.nnin import NNIN
from nearfab.nosdic import NOSDIC
from nearfab.roles import Roles
from nearfab.storage import PathLike
from nearfab.targets import engine_of

ESTIMATORS: dict[str, type[Classifier]] = {each.network: each for each in (NNIN, NOSDIC, HONN)}
_KEPT = ("bits", "power", "product", "output_layer", "finder", "triangles")


def default_network(data: PathLike) -> str:
    return HONN.network if Path(data).is_dir() else NNIN.network


def train(
    data: PathLike,
    *,
    network: str | None = None,
    **options: Any,
) -> Classifier:
    """Fit a classifier to a table, or a folder of images. `options` are its parameters,
    and the `Roles` of columns.

    The default network is HONN for a folder, else NNIN unless an option is only another's.
    With `like`, the network and its formats are that model's, unless they are given.
    With `max_luts`, the default `arch` is wired.
    """
    classifier, roles = _build_classifier(data, network, options)
    return classifier.fit_path(data, **roles)


def check_training_input(data: PathLike, *, network: str | None = None, **options: Any) -> None:
    """Raise the InputError that `train` would for its options or its data, with no training."""
    classifier, roles = _build_classifier(data, network, options)
    classifier.check_parameters()
    classifier.read(data, **roles)


def _build_classifier(
    data: PathLike, network: str | None, options: dict[str, Any]
) -> tuple[Classifier, dict[str, Any]]:
    """Return the unfitted classifier for `options`, and those of them that are column roles."""
    if not isinstance(data, str | os.PathLike):
        raise InputError("train takes a path; for samples in memory, use NNIN().fit(X, y)")
    roles = {name: options.pop(name) for name in Roles.__optional_keys__ & options.keys()}
    if options.get("max_luts") is not None:
        options.setdefault("arch", "wired")
    if options.get("like") is not None:
        sizes, settings = engine_of(options["like"])
        kept = {name: value for name, value in vars(sizes).items() if name in _KEPT}
        if (network := network or settings["network"]) != settings["network"]:
            raise InputError(
                f"--like names a {settings['network'].upper()}, and no other network loads there"
            )
        options = {**kept, "board": settings.get("board"), **options}
    foreign = {
        name: options.keys() - estimator().get_params().keys()
        for name, estimator in ESTIMATORS.items()
    }
    if network is None:
        network = default_network(data)
        if network == NNIN.network:
            network = min(foreign, key=lambda name: len(foreign[name]))
    require_choice("network", network, ESTIMATORS)
    if foreign[network]:
        option = min(foreign[network]).replace("_", "-")
        raise InputError(f"--{option} is not an option of --network {network}")
    return ESTIMATORS[network](**options), roles


def load(path: ModelLike) -> Classifier:
    """Open a model file, or a model from a `Device`, as a fitted classifier."""
    model = as_model(path)
    return ESTIMATORS[model.network.family].from_model(model)

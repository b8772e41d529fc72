"""Protecting the units that a model file has learnt, of which it may be the only copy."""

from dataclasses import replace
from pathlib import Path

from nearfab import digests, modelfile
from nearfab.errors import InputError
from nearfab.golden import Model, growth

_REMEDY = "choose another output, or overwrite with --force"


def has_learnt_units(model: Model) -> bool:
    """Whether `model` has units and lacks the training record, which learning discards.

    An imported model has no such record either, so it counts as having learnt.
    """
    if not growth.can_learn(model) or model.network.format.units == 0:
        return False
    return model.record.keys() <= growth.emptied(model).record.keys()


def read_learnt_model(path: Path) -> Model | None:
    """Return the model in the file `path` if there is one and it has learnt units."""
    if not path.is_file() or not digests.is_model_archive(path):
        return None
    try:
        model = modelfile.read(path)
    except InputError as error:
        raise InputError(f"{error}; it may hold learnt units, so {_REMEDY}") from error
    return model if has_learnt_units(model) else None


def require_units_kept(path: Path, saved_model: Model, new_model: Model) -> None:
    """Raise InputError unless `new_model` has all that `saved_model`, the one in `path`, has."""
    if (loss := _describe_loss(saved_model, new_model)) is not None:
        raise InputError(f"{path}: replacing it would lose what it has learnt ({loss}); {_REMEDY}")


def _describe_loss(saved_model: Model, new_model: Model) -> str | None:
    if not growth.can_learn(new_model):
        return "the new model is another kind of network"
    saved_count, new_count = saved_model.network.format.units, new_model.network.format.units
    if new_count < saved_count:
        return f"it has {saved_count:,} units, and the new model has {new_count:,}"
    new_network = growth.exemplars(new_model)
    if not growth.leads_to(saved_model, new_network.prototypes, new_network.unit_labels):
        return f"its {saved_count:,} units differ from the new model's first {saved_count:,}"

    new_labels = [str(label) for label in new_model.labels.tolist()]
    for index, label in enumerate(map(str, saved_model.labels.tolist())):
        if index >= len(new_labels):
            return f"the new model lacks its class {label!r}"
        is_placeholder = label == growth.get_placeholder_label(index)
        if label != new_labels[index] and not is_placeholder:
            return f"its class {label!r} is {new_labels[index]!r} in the new model"

    prefix_model = growth.as_loaded(new_model, saved_count, len(saved_model.labels))
    if replace(prefix_model, labels=saved_model.labels).fingerprint() != saved_model.fingerprint():
        return "the new model has another scaling, metric or threshold"
    return None

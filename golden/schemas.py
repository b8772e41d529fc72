"""The released names and order of a model's values, each mapped to the attribute that holds it.

Model files, fingerprints and the link's description outlive the code that made them. They are read
and written only through these tables: to rename an attribute, change the right-hand side alone.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

Schema = Mapping[str, str]
"""Attribute names by released key, in the released order."""


class NetworkSchema(NamedTuple):
    """The schemas of one network's format, its integer parameters and its floating-point model."""

    format: Schema
    network: Schema
    reference: Schema


_FORMAT = {
    "features": "features",
    "units": "units",
    "classes": "classes",
    "bits": "bits",
    "finder": "finder",
}
_TABLE_REFERENCE = {"low": "low", "high": "high", "gain": "gain"}

NETWORKS = {
    "nosdic": NetworkSchema(
        format={**_FORMAT, "power": "power", "range_check": "range_check"},
        network={
            "prototypes": "prototypes",
            "unit_labels": "unit_labels",
            "max_known": "max_known",
        },
        reference={
            **_TABLE_REFERENCE,
            "prototypes": "prototypes",
            "unit_labels": "unit_labels",
            "power": "power",
        },
    ),
    "nnin": NetworkSchema(
        format={
            **_FORMAT,
            "product": "product",
            "output_layer": "output_layer",
            "range_check": "range_check",
        },
        network={
            "prototypes": "prototypes",
            "codes": "codes",
            "thresholds": "thresholds",
            "shifts": "shifts",
            "output_weights": "output_weights",
            "max_known": "max_known",
        },
        reference={
            **_TABLE_REFERENCE,
            "prototypes": "prototypes",
            "weights": "weights",
            "thresholds": "thresholds",
            "classes": "classes",
            "product": "product",
            "pw": "pw",
            "ptheta": "ptheta",
        },
    ),
    "honn": NetworkSchema(
        format={
            **_FORMAT,
            "triangles": "triangles",
            "levels": "levels",
            "reach": "reach",
            "pixels": "pixels",
        },
        network={"costs": "costs", "max_known": "max_known"},
        reference={"weights": "weights"},
    ),
    "sparse": NetworkSchema(
        format={
            **_FORMAT,
            "family": "family",
            "power": "power",
            "total_bits": "total_bits",
            "term_count": "term_count",
            "runner_up": "runner_up",
            "range_check": "range_check",
        },
        network={
            "terms": "terms",
            "thresholds": "thresholds",
            "unit_labels": "unit_labels",
            "max_known": "max_known",
        },
        reference={
            **_TABLE_REFERENCE,
            "centres": "centres",
            "weights": "weights",
            "floors": "floors",
            "caps": "caps",
            "vetoes": "vetoes",
            "thresholds": "thresholds",
            "unit_labels": "unit_labels",
            "power": "power",
        },
    ),
}

_LINEAR_SCALING = {
    "low": "low",
    "high": "high",
    "multiplier": "multiplier",
    "shift": "shift",
    "bits": "bits",
}
SCALINGS = {
    "linear": _LINEAR_SCALING,
    "piecewise": {**_LINEAR_SCALING, "base": "base"},
    "placement": {"thin": "thin", "holes": "holes", "gain": "gain"},
}
WARP = {"columns": "columns", "inputs": "inputs", "outputs": "outputs"}
VALID_RANGE = {"low": "low", "high": "high"}

_OPTIONAL_KEYS = ("range_check",)
"""Added after format version 1, and omitted while false, so that fingerprints stay as they were."""


def get_values(source: object, schema: Schema) -> dict[str, Any]:
    """Return the attributes of `source` by released key, in the order of `schema`."""
    values = {key: getattr(source, attribute) for key, attribute in schema.items()}
    return {key: value for key, value in values.items() if key not in _OPTIONAL_KEYS or value}


def get_arguments(values: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """Return `values` by attribute name. Raises KeyError for a key that `schema` lacks."""
    return {schema[key]: value for key, value in values.items()}

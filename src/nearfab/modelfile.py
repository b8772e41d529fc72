"""Model files: a `.npz` of plain arrays, with the rest as JSON. Nothing in one is executed."""

import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from nearfab import storage
from nearfab.errors import InputError
from nearfab.golden import (
    FloatHonn,
    FloatNnin,
    FloatNosdic,
    FloatSparse,
    Honn,
    HonnFormat,
    ImageModel,
    Model,
    Nnin,
    NninFormat,
    Nosdic,
    NosdicFormat,
    PiecewiseScaling,
    Placement,
    Scaling,
    Sparse,
    SparseFormat,
    ValidRange,
    Warp,
    schemas,
)

VERSION = 2
"""The newest format version. It adds piecewise scalings; other models are written as version 1."""
MAX_BYTES = 1 << 30
"""The most that a model file may unpack to."""

_NETWORKS: dict[str, tuple[Any, ...]] = {
    Nosdic.name: (NosdicFormat, Nosdic, FloatNosdic, Model),
    Nnin.name: (NninFormat, Nnin, FloatNnin, Model),
    Sparse.name: (SparseFormat, Sparse, FloatSparse, Model),
    Honn.name: (HonnFormat, Honn, FloatHonn, ImageModel),
}
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError),
)


def serialise_model(model: Model, directory: Path) -> bytes:
    """Return the content of a model file in `directory`. Equal models give equal bytes."""
    schema = schemas.NETWORKS[model.network.name]
    metadata: dict[str, Any] = {
        "version": VERSION if isinstance(model.scaling, PiecewiseScaling) else 1,
        "name": model.network.name,
        "format": schemas.get_values(model.network.format, schema.format),
        "labels": model.labels.tolist(),
        "columns": model.columns,
        "label_column": model.label_column,
        "settings": dict(model.settings),
        "record": dict(model.record),
        # Relative, so that the two can move together and the file tells little of this machine.
        "source": model.source and os.path.relpath(model.source, directory),
    }
    parts = {
        "scaling": (model.scaling, schemas.SCALINGS[model.scaling.kind]),
        "network": (model.network, schema.network),
        "reference": (model.reference, schema.reference),
        "warp": (getattr(model.reference, "warp", None), schemas.WARP),
        "valid_range": (model.valid_range, schemas.VALID_RANGE),
    }
    arrays: dict[str, Any] = {}
    for part_name, (part, part_schema) in parts.items():
        if part is None:
            continue
        metadata[part_name] = {}
        for key, value in schemas.get_values(part, part_schema).items():
            if isinstance(value, np.ndarray):
                arrays[f"{part_name}.{key}"] = value
            else:
                metadata[part_name][key] = value
    text = json.dumps(metadata, default=lambda value: value.item())
    arrays["metadata"] = np.frombuffer(text.encode(), np.uint8)

    content = io.BytesIO()
    # Not np.savez, which stamps each entry with the time.
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            entry = io.BytesIO()
            np.save(entry, array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), entry.getvalue(), zipfile.ZIP_DEFLATED)
    return content.getvalue()


def read(path: storage.PathLike) -> Model:
    storage.require_file(Path(path))
    try:
        if storage.unpacked_bytes(path) > MAX_BYTES:
            raise InputError(f"it unpacks to more than {MAX_BYTES:,} bytes")
        with np.load(path, allow_pickle=False) as archive:
            metadata = json.loads(archive["metadata"].tobytes())
            if (version := metadata["version"]) in range(1, VERSION + 1):
                return _model(metadata, archive, Path(path).resolve().parent)
    except _DAMAGE as error:
        raise InputError(f"{path}: not a nearfab model, or a damaged one: {error}") from error
    raise InputError(
        f"{path}: the model has format version {version}, and this nearfab reads versions "
        f"1 to {VERSION}: upgrade nearfab"
    )


def _signed(array: Any) -> Any:
    """The golden arithmetic subtracts and negates, which wraps in a narrow or unsigned type."""
    return (
        array.astype(np.promote_types(array.dtype, np.int32)) if array.dtype.kind in "iu" else array
    )


def _model(metadata: dict[str, Any], archive: Any, home: Path) -> Model:
    def build_part(part_name: str, part_type: Any, schema: schemas.Schema, **others: Any) -> Any:
        values = dict(metadata[part_name])
        for key in schema:
            if f"{part_name}.{key}" in archive:
                values[key] = _signed(archive[f"{part_name}.{key}"])
        return part_type(**schemas.get_arguments(values, schema), **others)

    schema = schemas.NETWORKS[metadata["name"]]
    format_type, network_type, reference_type, model_type = _NETWORKS[metadata["name"]]
    scaling_type: Any = PiecewiseScaling if "scaling.base" in archive else Scaling
    if model_type is ImageModel:
        scaling_type = Placement
    format = build_part("format", format_type, schema.format)
    warp = {"warp": build_part("warp", Warp, schemas.WARP)} if "warp" in metadata else {}
    valid_range = None
    if "valid_range" in metadata:
        valid_range = build_part("valid_range", ValidRange, schemas.VALID_RANGE)
    model: Model = model_type(
        network=build_part("network", network_type, schema.network, format=format),
        scaling=build_part("scaling", scaling_type, schemas.SCALINGS[scaling_type.kind]),
        reference=build_part("reference", reference_type, schema.reference, **warp),
        valid_range=valid_range,
        labels=np.array(metadata["labels"]),
        columns=None if metadata["columns"] is None else tuple(map(str, metadata["columns"])),
        label_column=metadata["label_column"],
        settings=dict(metadata["settings"]),
        record=dict(metadata["record"]),
        source=metadata["source"] and home / metadata["source"],
    )
    return model

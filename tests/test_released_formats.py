"""Model files, fingerprints and the link's description, against values that a release recorded.

Each `NAME-vN.npz` in saved_models/ was written with format version N, and `NAME-vN.json` holds what
that release gave for it. Neither is ever regenerated.
"""

import hashlib
import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from drawings import SHAPES, draw
from sklearn.datasets import load_iris

import nearfab
from nearfab import golden, modelfile
from nearfab.boards import design_for
from nearfab.golden import port, schemas
from nearfab.golden.protocol import Description

MODEL_PATHS = sorted((Path(__file__).parent / "saved_models").glob("*.npz"))
FAR_SAMPLES = [[1e6, 0, 0, 0], [5, 3, -1e6, 1]]
for_each_model = pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: path.stem)


def read_expected(path):
    return json.loads(path.with_suffix(".json").read_text())


def read_entries(path):
    with np.load(path) as archive:
        arrays = {name: archive[name].tolist() for name in archive.files if name != "metadata"}
        return arrays, json.loads(archive["metadata"].tobytes())


def test_every_network_has_a_saved_model():
    assert {modelfile.read(path).network.name for path in MODEL_PATHS} == set(schemas.NETWORKS)


@for_each_model
def test_results_and_fingerprint_are_unchanged(path):
    expected, model = read_expected(path), nearfab.load(path).model_
    samples = np.vstack([load_iris().data[::10], FAR_SAMPLES])
    if isinstance(model, golden.ImageModel):
        samples = nearfab.figures([draw(name, 90) for name in SHAPES])
    assert np.array(model.classify(samples)).tolist() == expected["results"]
    assert model.reference.classify(model.rows(samples)).tolist() == expected["float"]
    assert f"{model.fingerprint():08x}" == expected["fingerprint"]


@for_each_model
def test_description_and_port_writes_are_unchanged(path):
    expected, design = read_expected(path), design_for(modelfile.read(path))
    description = Description.of(design, bit_cycles=300)
    assert description.to_bytes().hex() == expected["description"]
    decoded = Description.from_bytes(bytes.fromhex(expected["description"]))
    assert decoded[1:] == description[1:]
    assert decoded.to_bytes() == description.to_bytes()
    if design.shape.reloadable:
        assert decoded.format == design.shape.format
        writes = port.writes(design.setup)
        content = b"".join(address.to_bytes(4, "little") + data for address, data in writes)
        assert hashlib.sha256(content).hexdigest() == expected["port_writes_sha256"]


@for_each_model
def test_saving_again_keeps_every_key_and_value(path, tmp_path):
    nearfab.load(path).save(tmp_path / "copy.npz")
    expected_arrays, expected_metadata = read_entries(path)
    actual_arrays, actual_metadata = read_entries(tmp_path / "copy.npz")
    assert actual_arrays == expected_arrays
    assert actual_metadata.keys() == expected_metadata.keys()
    for key, expected in expected_metadata.items():
        actual = actual_metadata[key]
        if isinstance(expected, dict):  # a key that the file left out may gain its default
            actual = {name: actual[name] for name in expected}
        assert actual == expected, key


@for_each_model
def test_the_schemas_cover_every_field(path):
    """A field that its schema lacks would be lost on saving, and missed by the fingerprint."""
    model = modelfile.read(path)
    schema = schemas.NETWORKS[model.network.name]
    unused = {"range_check"} if isinstance(model, golden.ImageModel) else set()
    parts = [
        (model.network.format, schema.format, unused),
        (model.network, schema.network, {"format"}),
        (model.reference, schema.reference, {"warp"}),
        (model.scaling, schemas.SCALINGS[model.scaling.kind], set()),
    ]
    for part, part_schema, stored_elsewhere in parts:
        assert {field.name for field in fields(part)} - stored_elsewhere == {*part_schema.values()}

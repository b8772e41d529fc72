import json

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris

import nearfab
from nearfab import InputError, caching, modelfile, storage


@pytest.mark.parametrize("labels", [[3, 5, 9], ["007", "é", "=1"], [-1.0, 0.0, 1.0]])
@pytest.mark.parametrize(
    "classifier",
    [nearfab.NOSDIC(power=2), nearfab.NNIN(), nearfab.NNIN(product="min", output_layer="trained")],
)
def test_a_model_comes_back_whole(classifier, labels, tmp_path):
    samples, indices = load_iris(return_X_y=True, as_frame=True)
    fitted = clone(classifier).set_params(units=5, bits=5, finder="stepped", board="icebreaker")
    fitted.fit(samples, np.array(labels)[indices]).save(tmp_path / "iris.model")
    loaded = nearfab.load(tmp_path / "iris.model")
    assert loaded.get_params() == fitted.get_params()
    assert loaded.predict(samples).tolist() == fitted.predict(samples).tolist()
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "iris.model").read_bytes()


def test_damage_is_refused_or_harmless(wine_model, tmp_path):
    sound, path = wine_model.read_bytes(), tmp_path / "damaged.npz"
    prototypes = modelfile.read(wine_model).network.prototypes
    rng = np.random.default_rng(0)
    refused = 0
    for trial in range(300):
        content = bytearray(sound[: rng.integers(1, len(sound))] if trial % 3 == 0 else sound)
        content[rng.integers(len(content))] ^= 1 << rng.integers(8)
        path.write_bytes(content)
        try:
            assert np.array_equal(modelfile.read(path).network.prototypes, prototypes)
        except InputError as error:
            refused += str(path) in str(error)
    assert refused > 200


def edited(change):
    def edit(array):
        change(metadata := json.loads(array.tobytes()))
        return np.frombuffer(json.dumps(metadata).encode(), np.uint8)

    return edit


def test_narrow_and_unsigned_arrays_change_no_answer(wine_model, wine_test_file, tmp_path):
    with np.load(wine_model) as archive:
        names = ("scaling.shift", "network.unit_labels", "network.prototypes")
        narrow = {name: archive[name].astype(np.uint8) for name in names}
        np.savez(tmp_path / "narrow.npz", **{**archive, **narrow})
    one, other = (
        nearfab.classify(each, wine_test_file) for each in (wine_model, tmp_path / "narrow.npz")
    )
    assert np.array_equal(one, other)


@pytest.mark.parametrize(
    ("entry", "change", "message"),
    [
        ("network.prototypes", lambda array: array + 1000, "prototypes must lie in 0 to 31"),
        ("network.unit_labels", lambda array: array[1:], "unit_labels must be integers"),
        ("scaling.shift", lambda array: array * 0 - 1100, "ranges in levels must be finite"),
        ("metadata", edited(lambda data: data.update(labels=[0] * 3)), "a label of its own"),
        ("metadata", edited(lambda data: data.update(labels=[{}] * 3)), "numbers or text"),
        ("metadata", edited(lambda data: data.update(label_column=[1])), "must be text"),
        ("metadata", edited(lambda data: data["reference"].update(power=2)), "power is 2"),
        ("scaling.low", lambda array: array * np.nan, "low must be finite"),
        ("scaling.low", lambda array: array.astype(object), "allow_pickle"),
        (
            "metadata",
            lambda array: np.frombuffer(b'{"version": 99}', np.uint8),
            "format version 99.*upgrade",
        ),
    ],
)
def test_a_file_with_wrong_contents_is_refused(wine_model, tmp_path, entry, change, message):
    with np.load(wine_model) as archive:
        np.savez(tmp_path / "wrong.npz", **{**archive, entry: change(archive[entry])})
    with pytest.raises(InputError, match=message):
        nearfab.load(tmp_path / "wrong.npz")


def test_an_interrupted_write_leaves_the_old_files(tmp_path, monkeypatch):
    storage.write_files(tmp_path, {"a": b"old", "b": b"old"})
    calls = iter([None])

    def interrupted_on_the_second(descriptor):
        if next(calls, "stop"):
            raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", interrupted_on_the_second)
    with pytest.raises(KeyboardInterrupt):
        storage.write_files(tmp_path, {"a": b"new", "b": b"new"})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "a": b"old",
        "b": b"old",
    }


def test_a_failed_attempt_is_not_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARFAB_CACHE", str(tmp_path))
    with pytest.raises(ZeroDivisionError):
        caching.cached("kind", ["key"], lambda folder: ((folder / "half").touch(), 1 / 0))
    folder = caching.cached("kind", ["key"], lambda folder: (folder / "whole").touch())
    assert {path.name for path in folder.iterdir()} == {"whole", "finished"}
    assert caching.cached("kind", ["key"], lambda folder: 1 / 0) == folder

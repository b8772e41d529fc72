"""The commands and the driver against a virtual board, and learning beside its golden model."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import networks
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris
from wires import CutWire, Wire

import nearfab
from nearfab import Device, DeviceError, InputError, MemoryFullError, learnt_units, outputs
from nearfab.boards import design_for, virtual
from nearfab.golden import growth

SPARE = {"spare_units": 33, "spare_classes": 1}


@contextmanager
def served(model, *options):
    command = [sys.executable, "-m", "nearfab", "serve", model, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as board:
        try:
            yield board.stdout.readline().strip(), board
        finally:
            board.terminate()


@pytest.fixture(scope="module")
def wine(wine_model, wine_test_file):
    """The model, and samples with their labels in a mixed order."""
    table = pd.read_csv(wine_test_file).sample(frac=1, random_state=0)
    return nearfab.load(wine_model).model_, table.iloc[:, :-1], table["target"].to_numpy(str)


@pytest.fixture
def chip(wine):
    return virtual.chip(design_for(wine[0], **SPARE))


def same(one, other):
    return one.fingerprint() == other.fingerprint()


def test_every_command_through_a_pseudo_terminal(
    cli, wine_model, wine_file, wine_test_file, tmp_path
):
    second, grown, again = (tmp_path / name for name in ("second", "grown", "again"))
    nearfab.train(wine_test_file, like=wine_model, reject=0.1).save(second)
    with served(wine_model, "--spare-units", "33", "--spare-classes", "1") as (port, board):

        def agrees(model):
            on_device = cli("predict", model, wine_file, "--on", port)
            assert on_device.stdout == cli("predict", model, wine_file).stdout, on_device.stderr
            return on_device.stdout.split()[0]

        assert agrees(wine_model) == "label,unit,distance,runner_up,runner_up_distance"
        refused = cli("predict", second, wine_file, "--on", port)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert "another model" in refused.stderr
        assert cli("upload", second, "--port", port).returncode == 0
        assert agrees(second).endswith(",unknown")

        assert cli("learn", second, wine_file, "--port", port, "-o", grown).returncode == 0
        table = pd.read_csv(wine_file)
        expected = nearfab.load(second).partial_fit(table.iloc[:, :-1], table["target"])
        assert same(nearfab.load(grown).model_, expected.model_)
        assert expected.model_.network.format.units > 7
        assert cli("download", second, "--port", port, "-o", again).returncode == 0
        assert again.read_bytes() == grown.read_bytes()

        with Device(port) as device:
            with pytest.raises(InputError, match="cannot be opened"):
                Device(port)
            assert list(device.predict(grown, wine_file)) == list(nearfab.predict(grown, wine_file))
            board.kill()
            board.wait()
            with pytest.raises(DeviceError, match="unplugged"):
                device.predict(grown, wine_file)


def test_learning_from_an_empty_memory(chip, wine):
    model, samples, labels = wine
    expected = nearfab.load(model).forget().partial_fit(samples, labels).model_
    device = Device(Wire(chip))
    grown = device.learn(model, samples, labels, empty=True)
    assert same(grown, expected)
    assert 3 <= grown.network.format.units == device.info().learnt
    assert np.array_equal(device.classify(grown, samples), grown.classify(samples))
    with pytest.raises(InputError, match="has learnt more than this model"):
        device.classify(growth.emptied(model), samples)


def test_an_empty_device_knows_nothing(chip, wine):
    device, empty = Device(Wire(chip)), growth.emptied(wine[0])
    device.upload(empty)
    results = device.classify(empty, wine[1][:2])
    assert np.array_equal(results, [[-1, -1]] * 5 + [[1, 1]])
    assert np.array_equal(results, empty.classify(wine[1][:2]))
    with pytest.raises(InputError, match="no units yet"):
        device.predict(empty, wine[1])


def test_a_full_memory_is_reported_and_overwrites_nothing(chip, wine, tmp_path):
    model, samples, labels = wine
    wrong, expected = np.roll(labels, 1), nearfab.load(model)
    with pytest.raises(MemoryFullError) as in_python:
        expected.partial_fit(samples, wrong, capacity=40)
    device = Device(Wire(chip))
    with pytest.raises(MemoryFullError, match="all 40 units") as on_chip:
        device.learn(model, samples, wrong, output=tmp_path / "full")
    assert on_chip.value.row == in_python.value.row < len(labels) - 1
    assert same(nearfab.load(tmp_path / "full").model_, expected.model_)
    assert np.array_equal(device.classify(expected, samples), expected.classify(samples))


def test_download_recovers_what_a_dead_host_taught(chip, wine, tmp_path):
    model, samples, labels = wine
    labels = np.where(labels == "barolo", "=new", np.roll(labels, 1))
    device = Device(wire := CutWire(chip, 10**9))
    device.classify(model, samples[:1])
    wire.left = 700
    with pytest.raises(DeviceError, match="unplugged"):
        device.learn(model, samples, labels)

    device = Device(Wire(chip))
    with pytest.raises(InputError, match="in no file yet"):
        device.upload(model)
    nameless = device.download(model, data=samples[40:], y=np.full(len(samples) - 40, "other"))
    assert list(nameless.labels[3:]) == ["new class 4"]
    with pytest.raises(InputError, match="classes with no names"):
        device.learn(nameless, samples, labels)
    recovered = device.download(model, data=samples, y=labels)
    stages = (growth.taught(model, samples[:n], labels[:n], 40)[0] for n in range(10, 40))
    assert any(same(recovered, stage) for stage in stages)
    device.download(recovered, tmp_path / "recovered")
    device.upload(model)
    assert device.info().learnt == 0


def test_learning_is_unsaved_until_it_is_in_a_regular_file(chip, wine, tmp_path):
    model, samples, _ = wine
    device = Device(Wire(chip))
    grown = device.learn(model, samples[:1], ["sherry"])
    assert device.info().unsaved
    os.mkfifo(tmp_path / "fifo")
    reader = os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    device.download(grown, tmp_path / "fifo")
    os.close(reader)
    with pytest.raises(InputError, match="in no file yet"):
        device.upload(model)
    device.download(grown, tmp_path / "grown")
    assert not device.info().unsaved


def test_learnt_units_survive_a_restart_of_the_device(chip, wine, tmp_path):
    model, samples, _ = wine
    path, device = tmp_path / "grown", Device(Wire(chip))
    outputs.write_model(model, path)
    grown = device.learn(path, samples[:1], ["sherry"], output=path)
    device.learn(grown, samples[1:2], ["sherry"], output=path)
    saved_content = path.read_bytes()

    device.upload(model)  # as after a power cycle
    with pytest.raises(InputError, match=r"grown: .*and the new model has 7.*--force"):
        device.download(path, path)
    for empty in (False, True):
        with pytest.raises(InputError, match="would lose what it has learnt"):
            device.learn(model, samples[2:6], ["sherry"] * 4, output=path, empty=empty)
    assert (device.info().units, device.info().learnt) == (7, 0)
    assert path.read_bytes() == saved_content

    device.download(path, path, force=True)
    assert same(nearfab.load(path).model_, model)


def test_a_model_that_never_learnt_is_replaced(chip, wine, tmp_path):
    model, samples, labels = wine
    nearfab.NOSDIC(units=9, bits=3).fit(samples, labels).save(tmp_path / "trained")
    Device(Wire(chip)).download(model, tmp_path / "trained")
    assert same(nearfab.load(tmp_path / "trained").model_, model)


def test_nothing_is_taught_if_the_output_is_not_a_model(chip, wine, tmp_path):
    model, samples, _ = wine
    (tmp_path / "notes").write_text("the user's")
    device = Device(Wire(chip))
    with pytest.raises(InputError, match="not a model that nearfab wrote"):
        device.learn(model, samples[:1], ["sherry"], output=tmp_path / "notes")
    assert device.info().learnt == 0


def test_class_names_and_scaling_are_part_of_what_was_learnt(wine, tmp_path):
    model, samples, _ = wine
    named, _ = growth.taught(model, samples[:1], np.array(["sherry"]), 40)
    unnamed = replace(named, labels=np.array([*model.labels, "new class 4"]))
    rescaled = replace(named, scaling=replace(named.scaling, low=named.scaling.low - 1))
    learnt_units.require_units_kept(tmp_path, unnamed, named)
    with pytest.raises(InputError, match="'sherry' is 'new class 4'"):
        learnt_units.require_units_kept(tmp_path, named, unnamed)
    with pytest.raises(InputError, match="another scaling"):
        learnt_units.require_units_kept(tmp_path, named, rescaled)


def test_download_recovers_learning_that_began_from_empty(chip, wine, monkeypatch):
    model, samples, labels = wine
    with monkeypatch.context() as patch:
        patch.setattr(Device, "download", lambda *arguments: None)
        Device(Wire(chip)).learn(model, samples, labels, empty=True)
    expected = nearfab.load(model).forget().partial_fit(samples, labels).model_
    assert same(Device(Wire(chip)).download(model), expected)


@pytest.mark.parametrize(("first", "new"), [("u1", "u1"), ("i8", "f8"), ("f8", "i8")])
def test_a_new_class_leaves_numbers_as_numbers(first, new):
    samples, labels = load_iris(return_X_y=True)
    classifier = nearfab.NOSDIC().partial_fit(samples[:100], labels[:100].astype(first))
    classifier.partial_fit(samples, labels.astype(new))
    assert classifier.classes_.tolist() == [0, 1, 2]


def test_partial_fit_keeps_to_the_engine_that_it_is_like():
    classifier = nearfab.NOSDIC(like=networks.model(networks.nosdic(4, 2, 3)))
    with pytest.raises(MemoryFullError, match="all 2 units"):
        classifier.partial_fit(*load_iris(return_X_y=True))
    assert classifier.model_.network.format.bits == 3


def test_a_model_that_learnt_other_samples_is_refused(chip, wine):
    model, samples, _ = wine
    device, wrong = Device(Wire(chip)), np.array(["barolo", "barbera"] * 3)
    grown = device.learn(model, samples[:1], ["sherry"])
    other, _ = growth.taught(model, samples[1:2], np.array(["sherry"]), 40)
    with pytest.raises(InputError, match="has not learnt what this model has"):
        device.classify(other, samples)
    with pytest.raises(InputError, match=r"'port' there would be 5 classes.*--spare-classes"):
        device.learn(grown, samples[:7], [*wrong, "port"])
    assert device.info().learnt == 1


@pytest.mark.parametrize(
    ("network", "reason"),
    [
        (networks.nosdic(13, 41, 5), "it holds 40 units, and the model has 41"),
        (networks.nosdic(13, 9, 5, classes=5), "it holds 4 classes"),
        (networks.nosdic(14, 9, 5), "it holds 13 features"),
        (networks.nosdic(13, 9, 6), "it holds 5 bits"),
        (networks.nosdic(13, 9, 5, power=2), "built for --power 1"),
    ],
)
def test_a_model_that_does_not_fit_leaves_the_device_as_it_was(chip, wine, network, reason):
    device = Device(Wire(chip))
    with pytest.raises(nearfab.FitError, match=reason):
        device.upload(networks.model(network))
    assert np.array_equal(device.classify(*wine[:2]), wine[0].classify(wine[1]))


@pytest.mark.parametrize("seed", range(8))
def test_growth_equals_the_rule_applied_one_sample_at_a_time(seed):
    rng = np.random.default_rng(seed)
    network = networks.nosdic(4, 3, 1 + seed, seed=seed, power=1 + seed % 2)
    samples, labels = networks.levels(network, 60), rng.integers(3, size=60)
    if seed > 3:
        network = networks.with_threshold(network, samples)
    grown, _ = growth.taught(networks.model(network), samples, labels, 99)
    for sample, label in zip(samples, labels, strict=True):
        result = network.classify(sample[None])
        if result.label[0] != label or result.unknown[0]:
            prototypes = np.vstack([network.prototypes, sample])
            network = network.with_units(prototypes, np.r_[network.unit_labels, label], 3)
    assert np.array_equal(grown.network.prototypes, network.prototypes)
    assert np.array_equal(grown.network.unit_labels, network.unit_labels)


def test_partial_fit_from_nothing_in_batches(tmp_path):
    samples, labels = load_digits(return_X_y=True)
    classifier = nearfab.NOSDIC(bits=4)
    for rows in np.array_split(np.arange(1200), 4):
        classifier.partial_fit(samples[rows], labels[rows], classes=range(10))
    classifier.save(tmp_path / "grown")
    assert nearfab.load(tmp_path / "grown").score(samples[1200:], labels[1200:]) > 0.85
    with pytest.raises(InputError, match="one sample alone"):
        nearfab.NOSDIC().partial_fit(samples[:1], labels[:1])


@pytest.mark.parametrize("estimator", [nearfab.NOSDIC, nearfab.NNIN])
def test_the_threshold_rejects_few_usual_samples_and_most_strange_ones(estimator):
    samples, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    train, test = order[:1200], order[1200:]
    fitted = estimator(units=30, bits=4, reject=0.05).fit(samples[train], labels[train])
    assert 0.01 < fitted.classify(samples[test]).unknown.mean() < 0.1
    assert fitted.classify(16 - samples[test]).unknown.mean() > 0.95
    comparison = nearfab.compare(fitted, samples[test], labels[test])
    assert comparison.mismatches == 0 < comparison.shares["unknown"]


def test_too_few_samples_for_a_threshold():
    with pytest.raises(InputError, match="999 samples or more"):
        nearfab.NOSDIC(reject=0.001).fit(*load_iris(return_X_y=True))


def test_like_makes_a_model_that_fits(wine_file, shape_folders, shapes_model, tmp_path):
    first = nearfab.train(wine_file, units=6, bits=3, product="min")
    iris = load_iris(as_frame=True).frame[50:]
    iris.to_csv(tmp_path / "iris.csv", index=False)
    nearfab.write_verilog(first, tmp_path)
    for like, data in (
        (first, "iris.csv"),
        (tmp_path, "iris.csv"),
        (shapes_model, shape_folders[1]),
    ):
        engine = (nearfab.load(like) if like == shapes_model else first).model_.network.format
        assert (
            engine.misfit(nearfab.train(tmp_path / data, like=like).model_.network.format) is None
        )
    with pytest.raises(nearfab.FitError, match="holds 2 units a class"):
        nearfab.train(tmp_path / "iris.csv", like=first, units=6)
    with pytest.raises(InputError, match="no other network"):
        nearfab.train(wine_file, like=first, network="nosdic")


@pytest.mark.parametrize(
    ("port", "message"), [("gold", "must be one of"), ("/dev/null", "serial port")]
)
def test_what_is_no_port(wine, port, message):
    with pytest.raises(InputError, match=message):
        nearfab.predict(*wine[:2], on=port)

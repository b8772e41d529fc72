import numpy as np
import pytest
from checks import split, whole_levels
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine, make_blobs

import nearfab
from nearfab.boards import BOARDS, design_for
from nearfab.boards.fit import candidate
from nearfab.training import nosdic
from nearfab.training.clusters import share_out

EITHER = pytest.mark.parametrize("network", [nearfab.NNIN, nearfab.NOSDIC])


@pytest.fixture(scope="module")
def digits():
    return split(*load_digits(return_X_y=True))


@pytest.mark.parametrize("power", [1, 2])
def test_prototypes_learn_digits(digits, power):
    train, test, train_labels, test_labels = digits
    fitted = nearfab.NOSDIC(power=power, units=30, bits=5).fit(train, train_labels)
    assert fitted.model_.network.prototypes.shape == (30, 64)
    assert fitted.score(test, test_labels) > 0.96


@pytest.mark.parametrize("power", [1, 2])
def test_growth_keeps_few_rows_and_gets_every_row_right(digits, power):
    train, test, train_labels, test_labels = digits
    fitted = nearfab.NOSDIC(rule="grow", power=power, bits=5).fit(train, train_labels)
    model = fitted.model_
    rows = set(map(tuple, model.levels(train)))
    assert all(tuple(exemplar) in rows for exemplar in model.network.prototypes)
    assert model.network.format.units < len(train) / 5
    assert fitted.score(train, train_labels) == 1
    assert fitted.score(test, test_labels) > 0.93


def test_growth_stops_at_its_capacity_with_every_class(digits):
    train, _, labels, _ = digits
    order = np.argsort(labels)
    network = nearfab.NOSDIC(rule="grow", units=25).fit(train[order], labels[order]).model_.network
    assert network.format.units == 25
    assert set(network.unit_labels) == set(range(10))


def test_binary_patterns_stay_as_they_are():
    rng = np.random.default_rng(0)
    labels = np.arange(120) % 3
    patterns = rng.integers(2, size=(3, 40))[labels] ^ (rng.random((120, 40)) < 0.1)
    fitted = nearfab.NOSDIC(rule="grow", bits=1).fit(patterns, labels)
    assert np.array_equal(fitted.model_.levels(patterns), patterns)


@pytest.mark.parametrize("power", [1, 2])
def test_gradients_match_finite_differences(power):
    rng = np.random.default_rng(0)
    samples, prototypes = rng.random((8, 3), np.float32), rng.random((4, 3), np.float32)
    labels, unit_labels = np.arange(8) % 2, np.arange(4) % 2
    log_weights = rng.random(3, np.float32)

    def loss(prototypes, log_weights):
        gaps = np.abs(samples[:, None].astype(float) - prototypes) ** power
        shares = np.exp(-gaps @ np.exp(log_weights))
        own = (shares * (labels[:, None] == unit_labels)).sum(axis=1)
        return -np.log(own / shares.sum(axis=1)).sum()

    by_prototype, by_weight = np.zeros_like(prototypes), np.zeros_like(log_weights)
    nosdic.add_gradients(
        *(samples, labels, prototypes, unit_labels, np.exp(log_weights), power, 1e-6),
        *(by_prototype, by_weight),
    )
    base = loss(prototypes, log_weights.astype(float))
    nudges = 1e-6 * np.eye(12).reshape(12, 4, 3)
    expected = [
        (loss(prototypes + nudge, log_weights.astype(float)) - base) / 1e-6 for nudge in nudges
    ]
    assert by_prototype.ravel() == pytest.approx(expected, abs=5e-3)
    expected = [(loss(prototypes, log_weights + nudge) - base) / 1e-6 for nudge in 1e-6 * np.eye(3)]
    assert by_weight == pytest.approx(expected, abs=5e-3)


@EITHER
def test_scaling_copes_with_awkward_columns(network):
    samples, labels = load_wine(return_X_y=True)
    samples = samples * np.logspace(-9, 9, 13) * np.resize([1, -1], 13) + np.logspace(-6, 12, 13)
    samples = np.column_stack([samples, np.full(len(samples), 7.0)])
    train, test, train_labels, test_labels = split(samples, labels)
    train[::50, ::3] *= 1e6
    assert network().fit(train, train_labels).score(test, test_labels) > 0.92


@EITHER
def test_a_rare_class_among_the_outliers_is_learnt(network):
    rng = np.random.default_rng(0)
    samples, labels = rng.normal(size=(4000, 2)), np.zeros(4000, int)
    samples[:24, 0], labels[:24] = rng.normal(30, 2, 24), 1
    samples[24:36, 0] = rng.normal(10, 1, 12)
    assert network(units=4).fit(samples, labels).score(samples[:36], labels[:36]) == 1


def test_values_outside_the_trained_range_saturate():
    samples, labels = load_wine(return_X_y=True)
    model = nearfab.NOSDIC(units=3, bits=6).fit(samples, labels).model_
    ends = np.array([samples.min(axis=0), samples.max(axis=0)])
    beyond = np.array([[-1e300], [1e300]]) + ends
    assert np.array_equal(model.levels(beyond), model.levels(ends))


def test_whole_number_features_have_an_integer_scaling(digits):
    train, test, labels, _ = digits
    model = nearfab.NOSDIC(units=10, bits=3).fit(train * 37 - 500, labels).model_
    readings = (test * 37 - 500).astype(int)
    assert np.array_equal(whole_levels(model.scaling, readings), model.levels(readings))


def test_easy_data_gets_a_small_model():
    samples, labels = make_blobs(600, 5, centers=4, cluster_std=0.3, random_state=0)
    format = nearfab.NOSDIC().fit(samples, labels).model_.network.format
    assert format.units == 4
    assert format.bits <= 3


@pytest.mark.parametrize(
    "classifier", [nearfab.NNIN(), nearfab.NOSDIC(), nearfab.NOSDIC(rule="grow")]
)
@pytest.mark.parametrize(
    ("samples", "labels"),
    [
        ([[0.0], [1.0]], ["a", "b"]),
        ([[0, 5], [0, 5], [0, 5], [9, 5]], [1, 1, 1, 2]),
        ([[1, 0, 0], [0, 1, 0], [0, 0, 1]], [True, False, False]),
    ],
)
def test_tiny_tables_are_learnt(classifier, samples, labels):
    assert clone(classifier).fit(samples, labels).predict(samples).tolist() == labels


def test_a_board_and_rate_bound_the_model(digits):
    train, _, labels, _ = digits
    model = nearfab.NOSDIC(board="icebreaker", rate=4e6).fit(train, labels).model_
    assert candidate(design_for(model).shape, BOARDS["icebreaker"]).rate >= 4e6
    assert model.network.format.units < 30


def test_a_decrement_finder_bounds_the_bits(digits):
    train, _, labels, _ = digits
    fitted = nearfab.NOSDIC(units=10, power=2, finder="decrement").fit(train[:300], labels[:300])
    assert fitted.model_.network.format.max_distance <= 65_535


@EITHER
def test_the_same_seed_gives_the_same_file(network, tmp_path):
    samples, labels = load_wine(return_X_y=True)
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        clone(network(units=6, random_state=seed)).fit(samples, labels).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    one, other = (nearfab.load(tmp_path / name).model_.reference.prototypes for name in "ac")
    assert not np.array_equal(one, other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": 2}, "units, for 3 classes, must be a whole number from 3"),
        ({"bits": 17}, "bits must be"),
        ({"power": 3}, "power must be"),
        ({"rule": "hebb"}, "rule must be one of prototypes, grow"),
        ({"board": "arty"}, "board must be one of icebreaker"),
        ({"rate": 1000}, "needs --board"),
        ({"rate": -1, "board": "icebreaker"}, "positive"),
        ({"rate": 1e9, "board": "icebreaker"}, "samples a second on icebreaker"),
        ({"units": 19_000, "bits": 8, "board": "icebreaker"}, "do not fit icebreaker"),
        ({"bits": 16, "finder": "decrement"}, "--finder stepped"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(nearfab.InputError, match=message):
        nearfab.NOSDIC(**options).fit(*load_wine(return_X_y=True))


def test_every_class_gets_a_unit():
    assert share_out(12, np.repeat([0, 1, 2], [10_000, 100, 1])).tolist() == [9, 2, 1]

from itertools import groupby

import networks
import numpy as np
import pytest
from checks import clocked_results, whole_levels
from scipy.spatial.distance import cdist

from nearfab import InputError
from nearfab.golden import (
    FINDERS,
    AccumulatorShape,
    DifferenceLane,
    FinderShape,
    Nosdic,
    NosdicFormat,
    Scaling,
)
from nearfab.golden.accumulator import Accumulator
from nearfab.golden.arithmetic import quantise
from nearfab.golden.finder import finder


def by_hand(power):
    format = NosdicFormat(features=3, units=3, classes=2, bits=3, power=power)
    return Nosdic(format, np.array([[1, 2, 3], [3, 3, 5], [1, 1, 7]]), np.array([0, 1, 0]))


def test_distances_worked_out_by_hand():
    pattern = np.array([[1, 2, 7]])
    assert by_hand(1).totals(pattern).tolist() == [[0 + 0 + 4, 2 + 1 + 2, 0 + 1 + 0]]
    assert by_hand(2).totals(pattern).tolist() == [[0 + 0 + 16, 4 + 1 + 4, 0 + 1 + 0]]
    assert [int(field[0]) for field in by_hand(1).classify(pattern)] == [0, 2, 1, 1, 5, 0]


def test_a_tie_goes_to_the_lowest_unit():
    pattern = np.array([[1, 3, 6]])
    assert by_hand(1).totals(pattern).tolist() == [[0 + 1 + 3, 2 + 0 + 1, 0 + 2 + 1]]
    assert [int(field[0]) for field in by_hand(1).classify(pattern)] == [1, 1, 3, 0, 3, 0]


@pytest.mark.parametrize("bits", range(1, 17))
@pytest.mark.parametrize(("power", "metric"), [(1, "cityblock"), (2, "sqeuclidean")])
def test_totals_equal_scipy(bits, power, metric):
    network = networks.nosdic(37, 11, bits, power=power)
    network.prototypes[1] = (1 << bits) - 1
    patterns = np.vstack([networks.levels(network, 50), np.zeros(37, int)])
    expected = cdist(patterns, network.prototypes, metric)
    assert np.array_equal(network.totals(patterns), expected)
    assert expected.max() == network.format.max_distance
    assert np.array_equal(network.classify(patterns).unit, expected.argmin(axis=1))


@pytest.mark.parametrize("power", [1, 2])
def test_one_bit_is_the_hamming_distance(power):
    network = networks.nosdic(200, 9, 1, power=power)
    patterns = networks.levels(network, 30)
    hamming = np.round(200 * cdist(patterns, network.prototypes, "hamming"))
    assert np.array_equal(network.totals(patterns), hamming)


def test_accumulator_clock_by_clock_by_hand():
    block = Accumulator(AccumulatorShape(lane=DifferenceLane(bits=3), features=3))
    slices = [
        {"features": [x], "weights": [[w]], "last": last, "tag": 0}
        for x, w, last in [(1, 3, False), (2, 3, False), (7, 4, True)]
    ]
    seen = []
    for item in [*slices, None, None]:
        block.tick(item, True)
        seen.append((block.registers().get("totals"), block.output is not None))
    assert seen == [(None, False), (None, False), ([2], False), ([3], False), ([6], True)]


@pytest.mark.parametrize(
    ("kind", "counters"),
    [
        (
            "decrement",
            [[6, 5, 5], [5, 4, 4], [4, 3, 3], [3, 2, 2], [2, 1, 1], [1, 0, 0], [0, 7, 7]],
        ),
        ("stepped", [[6, 5, 5], [2, 1, 1], [1, 0, 0], [0, 7, 7]]),
    ],
)
def test_counters_clock_by_clock_by_hand(kind, counters):
    block = finder(FinderShape(kind=kind, count=3, max_total=6))
    block.tick({"totals": [6, 5, 5], "labels": [0, 1, 1], "notes": [0] * 3, "tag": 1}, True)
    seen = []
    while block.output is None:
        seen.append(block.registers()["counters"])
        block.tick(None, True)
    assert [each for each, _ in groupby(seen)] == counters
    assert block.output["best"] == {"index": 1, "total": 5, "label": 1, "note": 0}
    assert block.output["rival"] == {"index": 0, "total": 6, "label": 0, "note": 0}


@pytest.mark.parametrize("classes", [1, 2, 5])
def test_the_runner_up_is_the_best_of_the_other_classes(classes):
    network = networks.nosdic(3, 12, 2, classes)
    patterns = networks.levels(network, 60)
    results = network.classify(patterns)
    for row, totals in enumerate(cdist(patterns, network.prototypes, "cityblock")):
        order = sorted(zip(totals, range(12), network.unit_labels, strict=True))
        others = [(label, total) for total, _, label in order if label != order[0][2]]
        assert (results.runner_up[row], results.runner_up_distance[row]) == [*others, (-1, -1)][0]


@pytest.mark.parametrize("seed", range(30))
def test_the_clocked_core_gives_the_formulas_answers_in_the_stated_time(seed):
    rng = np.random.default_rng(seed)
    features, units, bits = rng.integers(1, [9, 12, 4]).tolist()
    kind = FINDERS[seed % 3]
    network = networks.nosdic(features, units, bits, seed=seed, finder=kind, power=1 + seed % 2)
    lanes, spare = (
        rng.integers(1, [units + 1, features + 1]).tolist(),
        rng.integers(4, size=2).tolist(),
    )
    patterns = networks.levels(network, 40, seed)
    network = networks.with_threshold(network, patterns)
    design = networks.design(network, *lanes, spare)

    results, error, clocks = clocked_results(design, patterns)
    assert np.array_equal(results, network.classify(patterns))
    assert not error.any()
    shape = design.shape
    if kind == "tree":
        assert clocks[0] == shape.latency_cycles
        assert set(np.diff(clocks)) == {shape.cycles_per_sample}
    else:
        assert clocks[0] <= shape.latency_cycles
        assert clocks[-1] - clocks[0] <= 39 * shape.cycles_per_sample


def test_the_worst_case_of_a_decrement_is_reached():
    network = networks.nosdic(3, 4, 2, finder="decrement")
    network.prototypes[:] = 3
    design = networks.design(network, 2, 1)
    *_, clocks = clocked_results(design, np.zeros((4, 3), int))
    assert clocks[0] == design.shape.latency_cycles
    assert set(np.diff(clocks)) == {design.shape.cycles_per_sample} == {2 * (9 + 7)}


def test_a_long_decrement_is_refused_with_the_remedy():
    NosdicFormat(features=1, units=1, classes=1, bits=16, finder="decrement")
    with pytest.raises(InputError, match=r"131,070 clocks.*65,535.*--finder stepped"):
        NosdicFormat(features=2, units=1, classes=1, bits=16, finder="decrement")


@pytest.mark.parametrize(
    "wrong",
    [{"bits": 0}, {"bits": 17}, {"bits": 2.5}, {"power": 3}, {"units": -1}, {"finder": "x"}],
)
def test_a_format_is_validated(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        NosdicFormat(**{"features": 2, "units": 2, "classes": 2, "bits": 4, **wrong})


def test_rounding_is_half_up_and_saturates():
    assert quantise(np.array([-3, 0.49, 0.5, 1.5, 2.5, 99]), 2).tolist() == [0, 0, 1, 2, 3, 3]


def test_scaling_by_hand():
    scaling = Scaling.from_gain(np.array([-10.0]), np.array([10.0]), np.array([0.25]), 3)
    samples = np.array([[-1e300], [-10], [-8], [0], [10], [1e300]])
    assert scaling.levels(samples).ravel().tolist() == [0, 0, 1, 3, 5, 5]


@pytest.mark.parametrize("bits", [1, 4, 8, 16])
def test_whole_numbers_scale_exactly_in_integers(bits):
    rng = np.random.default_rng(bits)
    low = rng.integers(-(10**9), 10**9, 50)
    span = np.ceil(10 ** rng.uniform(0, 9, 50)).astype(int)
    gain = rng.uniform(0.5, 1.5, 50) * 2**bits / span
    scaling = Scaling.from_gain(low.astype(float), (low + span).astype(float), gain, bits)
    readings = rng.integers(low - span, low + 2 * span, (500, 50))
    assert np.array_equal(whole_levels(scaling, readings), scaling.levels(readings.astype(float)))

"""Each block, and the whole core, against its golden model on every clock."""

from functools import partial

import networks
import pytest
from checks import assert_passes

from nearfab.golden import FINDERS, AccumulatorShape, DifferenceLane, FinderShape
from nearfab.golden.accumulator import Accumulator
from nearfab.golden.finder import finder
from nearfab.sim import benches


@pytest.mark.parametrize(
    ("bits", "power", "features", "unit_lanes", "feature_lanes"),
    [
        (1, 1, 1, 1, 1),
        (1, 2, 16, 2, 5),
        (2, 2, 4, 1, 1),
        (4, 1, 7, 3, 3),
        (5, 2, 6, 2, 6),
        (8, 1, 9, 1, 2),
        (16, 1, 5, 1, 4),
        (16, 2, 3, 2, 2),
    ],
)
def test_accumulator(bits, power, features, unit_lanes, feature_lanes):
    shape = AccumulatorShape(
        lane=DifferenceLane(bits=bits, power=power),
        features=features,
        unit_lanes=unit_lanes,
        feature_lanes=feature_lanes,
    )
    assert_passes(benches.accumulator(shape))


@pytest.mark.parametrize("kind", FINDERS)
@pytest.mark.parametrize(
    ("count", "most", "shared"),
    [(1, 1, True), (2, 15, True), (5, 100, False), (8, 62, True), (13, 6, True)],
)
def test_finder(kind, count, most, shared):
    labels = {"label_bits": 3, "note_bits": count % 3, "shared_labels": shared}
    assert_passes(benches.finder(FinderShape(kind=kind, count=count, max_total=most, **labels)))


@pytest.mark.parametrize(
    ("bits", "stride", "groups"), [(1, 1, 1), (3, 1, 7), (4, 3, 5), (9, 4, 2), (33, 2, 9)]
)
def test_running_minimum(bits, stride, groups):
    assert_passes(benches.minimum(total_bits=bits, stride=stride, groups=groups))


@pytest.mark.parametrize(("slices", "groups"), [(1, 1), (1, 3), (2, 1), (3, 2), (4, 4), (7, 3)])
def test_sample_buffer(slices, groups):
    assert_passes(benches.buffer(bits=3, feature_lanes=2, slices=slices, groups=groups))


@pytest.mark.parametrize(("groups", "kept"), [(2, 1), (5, 3)])
def test_sample_buffer_of_one_slot(groups, kept):
    assert_passes(benches.buffer(bits=3, feature_lanes=2, slices=1, groups=groups, kept=kept))


@pytest.mark.parametrize(
    ("make", "sizes", "lanes", "tuning"),
    [
        (networks.nosdic, (4, 17, 5), (2, 4), {"sample_lanes": 3, "memory": "registered"}),
        (networks.nosdic, (7, 9, 3), (2, 2), {"sample_lanes": 2}),
        (networks.nosdic, (2, 8, 4), (2, 2), {"sample_lanes": 2}),
        (networks.nosdic, (3, 40, 4), (2, 3), {"sample_lanes": 4, "memory": "spram"}),
        (partial(networks.nosdic, power=2), (3, 5, 6), (2, 3), {"multipliers": 4}),
        (partial(networks.nosdic, finder="stepped"), (3, 9, 3), (2, 3), {"memory": "registered"}),
        (networks.nnin, (5, 14, 4), (2, 5), {"sample_lanes": 2, "memory": "registered"}),
        (partial(networks.nnin, output_layer="trained"), (4, 9, 4), (2, 4), {"memory": "spram"}),
    ],
)
def test_tuned_core(make, sizes, lanes, tuning):
    network = make(*sizes)
    design = networks.design(network, *lanes, **tuning)
    assert_passes(benches.core(design, networks.levels(network, 60)))


@pytest.mark.parametrize("kind", FINDERS)
@pytest.mark.parametrize(
    ("features", "units", "bits", "power", "lanes"),
    [(1, 1, 1, 1, (1, 1)), (7, 11, 3, 2, (3, 2)), (4, 8, 2, 1, (8, 4)), (3, 5, 9, 1, (2, 3))],
)
def test_core(kind, features, units, bits, power, lanes):
    network = networks.nosdic(features, units, bits, power=power, finder=kind)
    design = networks.design(network, *lanes)
    assert_passes(benches.core(design, networks.levels(network, 40)))


@pytest.mark.full
def test_core_with_its_weights_in_banks():
    network = networks.nosdic(1, 2100, 4)
    assert_passes(benches.core(networks.design(network, 1, 1), networks.levels(network, 1)))


def test_core_at_the_widest_format():
    network = networks.nosdic(3, 3, 16, power=2)
    assert_passes(benches.core(networks.design(network, 2, 2), networks.levels(network, 20)))


def cycles_to_output(model, item):
    model.tick(item, True)
    cycles = 1
    while model.output is None:
        model.tick(None, True)
        cycles += 1
    return cycles


@pytest.mark.parametrize(("power", "expected"), [(1, 1 + 3 + 1), (2, 2 + 1 + 2 + 3 + 1)])
def test_accumulator_latency(power, expected):
    shape = AccumulatorShape(lane=DifferenceLane(bits=4, power=power), features=5, feature_lanes=5)
    bench = benches.accumulator(shape)
    assert cycles_to_output(Accumulator(shape), bench.frames[0][0]) == expected
    assert bench.component.latency_cycles == expected
    assert_passes(bench)


@pytest.mark.parametrize(("kind", "expected"), [("tree", 4), ("decrement", 20), ("stepped", 14)])
def test_finder_latency_at_worst(kind, expected):
    shape = FinderShape(kind=kind, count=3, max_total=14)
    bench = benches.finder(shape)
    item = {"totals": [14, 1, 14], "labels": [0, 1, 0], "notes": [0] * 3, "tag": 0}
    assert cycles_to_output(finder(shape), item) == expected
    assert bench.component.latency_cycles == expected
    assert_passes(bench)


def test_waves_go_to_the_file_that_is_named(tmp_path):
    benches.finder(FinderShape(count=2, max_total=3)).run(waves=tmp_path / "my waves.vcd")
    assert [path.name for path in tmp_path.iterdir()] == ["my waves.vcd"]
    assert "right_wins" in (tmp_path / "my waves.vcd").read_text()

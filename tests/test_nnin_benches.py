"""NNIN's blocks, and its whole core, against their golden models on every clock."""

import networks
import numpy as np
import pytest
from checks import assert_passes

from nearfab import hdl
from nearfab.golden import AccumulatorShape, SigmaPiLane, product
from nearfab.golden.accumulator import Accumulator
from nearfab.golden.nnin import OUTPUT_LAYERS
from nearfab.sim import benches
from nearfab.sim.batch import Simulator
from nearfab.sim.bench import Bench

TAG = {"final": 1, "error": 0}


@pytest.mark.parametrize(
    ("bits", "features", "lanes"), [(1, 1, (1, 1)), (3, 7, (3, 3)), (8, 9, (2, 2)), (16, 5, (2, 5))]
)
def test_sigma_pi_accumulator(bits, features, lanes):
    shape = AccumulatorShape(
        lane=SigmaPiLane(bits=bits), features=features, unit_lanes=lanes[0], feature_lanes=lanes[1]
    )
    assert_passes(benches.accumulator(shape))


@pytest.mark.parametrize("bits", [3, 6, 8])
def test_the_lane_at_every_difference_and_code(bits):
    shape = AccumulatorShape(lane=SigmaPiLane(bits=bits), features=1, unit_lanes=16)
    codes = np.arange(1 << shape.lane.code_bits).reshape(-1, 16, 1)
    frames = [
        [{"features": [x], "weights": weights << bits, "last": 1, "tag": 0}]
        for x in range(1 << bits)
        for weights in codes
    ]
    assert_passes(Bench("lane", hdl.Accumulator(shape), Accumulator(shape), frames))


@pytest.mark.parametrize("kind", ["log", "direct"])
def test_the_sigmoid_at_every_net_input(kind):
    frames = [[{"nets": [net], "last": net % 2, "tag": TAG}] for net in range(1024)]
    assert_passes(Bench("sigmoid", hdl.Sigmoid(kind, lanes=1), product.Sigmoid(kind), frames))


@pytest.mark.parametrize(
    ("kind", "layer", "classes", "units", "lanes"),
    [
        ("log", "identity", 5, 18, 2),
        ("direct", "trained", 5, 15, 3),
        ("min", "trained", 1, 1, 1),
        ("log", "trained", 4, 7, 4),
    ],
)
def test_stages(kind, layer, classes, units, lanes):
    network = networks.nnin(60, units, 5, classes, product=kind, output_layer=layer)
    stages = list(benches.stages(networks.design(network, lanes, 1), networks.levels(network, 30)))
    assert len(stages) == 5 - (kind == "min")
    for bench in stages:
        assert_passes(bench)


@pytest.mark.parametrize(
    ("kind", "finder", "layer", "features", "classes", "units", "lanes"),
    [
        ("log", "tree", "identity", 1, 1, 1, (1, 1)),
        ("log", "tree", "identity", 7, 5, 13, (2, 3)),
        ("direct", "stepped", "identity", 4, 3, 12, (3, 4)),
        ("min", "decrement", "identity", 3, 2, 5, (2, 1)),
        ("min", "tree", "trained", 5, 7, 7, (3, 5)),
        ("log", "stepped", "trained", 5, 4, 9, (1, 2)),
    ],
)
def test_core(kind, finder, layer, features, classes, units, lanes):
    options = {"product": kind, "finder": finder, "output_layer": layer}
    network = networks.nnin(features, units, 4, classes, **options)
    assert_passes(benches.core(networks.design(network, *lanes), networks.levels(network, 30)))


@pytest.mark.parametrize("layer", OUTPUT_LAYERS)
@pytest.mark.parametrize(
    ("kind", "classes", "units", "lanes"),
    [("log", 7, 30, (3, 4)), ("direct", 2, 2, (2, 9)), ("min", 9, 9, (2, 9))],
)
def test_the_rtl_gives_the_answers_in_the_stated_clocks(layer, kind, classes, units, lanes):
    network = networks.nnin(9, units, 7, classes, product=kind, output_layer=layer)
    design, levels = networks.design(network, *lanes), networks.levels(network, 2000)
    streamed = Simulator(design).run(levels)
    assert np.array_equal(streamed.results, network.classify(levels))
    assert streamed.cycles_per_sample == design.shape.cycles_per_sample
    assert streamed.latency_cycles == design.shape.latency_cycles

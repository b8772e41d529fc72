"""HONN's blocks, and its whole core, against their golden models on every clock."""

import networks
import numpy as np
import pytest
from checks import assert_passes

from nearfab.golden.honn import padded
from nearfab.sim import benches
from nearfab.sim.batch import Simulator


@pytest.mark.parametrize(
    ("pixels", "options", "lanes"),
    [
        (3, {"classes": 1, "levels": 2, "bits": 1, "finder": "decrement"}, (1, 1)),
        (16, {"levels": 8}, (1, 3)),
        (19, {"classes": 5, "levels": 5, "finder": "stepped"}, (4, 2)),
        (20, {"triangles": "similar", "levels": 60, "bits": 5}, (3, 1)),
    ],
)
def test_blocks_and_core(pixels, options, lanes):
    network = networks.honn(pixels, **options)
    for bench in benches.for_design(
        networks.honn_design(network, *lanes), networks.images(network, 10)
    ):
        assert_passes(bench)


@pytest.mark.parametrize(
    ("pixels", "options", "lanes"),
    [
        (64, {"levels": 32, "reach": 362}, (8, 2)),
        (47, {"triangles": "similar", "levels": 16, "classes": 9, "bits": 16}, (5, 4)),
    ],
)
def test_the_rtl_gives_the_answers_in_the_stated_clocks(pixels, options, lanes):
    network = networks.honn(pixels, **options)
    core = networks.honn_design(network, *lanes)
    full = np.random.default_rng(0).integers(0, 256, (30, pixels, 2))
    full[1] = 9  # every triangle in one bin, which fills the counters
    simulator = Simulator(core)
    streamed = simulator.run(full)
    assert np.array_equal(streamed.results, network.classify(full))
    assert streamed.cycles_per_sample == core.shape.cycles_per_sample
    assert streamed.latency_cycles == core.shape.latency_cycles

    lengths = [3, pixels + 1, 9, 2, pixels + 50, 1, pixels]
    images = padded([np.resize(full[0], (length, 2)) for length in lengths], pixels + 50)
    streamed = simulator.run(images)
    assert streamed.error.tolist() == [0, 1, 0, 1, 1, 1, 0]
    assert np.array_equal(
        np.array(streamed.results)[:, ::2][:, [0, 1, 3]],
        network.classify(images[[0, 2, 6], :pixels]),
    )

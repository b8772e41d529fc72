"""Node splitting, sparse units, and the wired core that both become."""

import json
import re
from dataclasses import replace

import networks
import numpy as np
import pytest
from checks import assert_bench_passes, assert_passes, example, split
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import nearfab
from nearfab import tools
from nearfab.boards.area import synthesized
from nearfab.golden import Design, SparseFormat, SumGraph, WiredShape
from nearfab.golden.sparse import term_tables
from nearfab.golden.wired import structures, wire_graph
from nearfab.sim import benches
from nearfab.sim.batch import Simulator


def test_a_split_worked_out_by_hand():
    graph = SumGraph.flat(np.array([[1, 1, 1, 1, 0], [1, 1, 1, 0, 1]])).split()
    held = [
        [[graph.pairs[at] for at in graph.nodes[node - 7]] for node in unit] for unit in graph.units
    ]
    shared = [(0, 1), (1, 1), (2, 1)]
    assert held == [[[(3, 1), (4, 0)], shared], [shared, [(3, 0), (4, 1)]]]
    assert graph.size == (5, 11, 6)


@pytest.mark.parametrize("seed", range(24))
def test_every_total_equals_the_flat_distance(seed):
    rng = np.random.default_rng(seed)
    features, units, bits, power = *rng.integers(1, [20, 40, 4]).tolist(), 1 + seed % 2
    network = networks.nosdic(features, units, bits, seed=seed, power=power)
    patterns = networks.levels(network, 30)
    expected = cdist(patterns, network.prototypes, ["cityblock", "sqeuclidean"][power - 1])
    graphs = structures(network)
    for graph in graphs.values():
        assert np.array_equal(graph.totals(patterns, power), expected)
        netlist = wire_graph(network, graph)
        *_, values = netlist.evaluate(patterns)
        totals = values[np.array(netlist.totals)].T.transpose(0, 2, 1) @ (
            1 << np.arange(len(netlist.totals[0]))
        )
        assert np.array_equal(totals, expected)
    assert graphs["merged"].size.adders <= graphs["split"].size.adders <= graphs["flat"].size.adders


def test_terms_worked_out_by_hand():
    sizes = {"features": 1, "units": 1, "classes": 1, "bits": 3}
    format = SparseFormat(family="nnin", power=2, total_bits=5, **sizes)
    # (x - 2)^2 / 2 is 2, 0.5, 0, 0.5, 2, 4.5, 8 and 12.5.
    terms = np.array([[4, 512, 0, 7, 0], [4, 512, 1, 3, 0], [4, 512, 0, 3, 1], [5, 1024, 0, 7, 0]])
    assert term_tables(format, terms).tolist() == [
        [2, 1, 0, 1, 2, 5, 7, 7],
        [2, 0, 0, 0, 2, 4, 6, 6],
        [2, 1, 0, 1, 2, 31, 31, 31],
        [6, 2, 0, 0, 2, 6, 7, 7],
    ]


NETWORKS = {
    "one sparse unit": lambda: networks.sparse(1, 1, bits=1, classes=1),
    "sparse": lambda: networks.sparse(12, 11),
    "sparse at 2 bits": lambda: replace(networks.sparse(5, 4, bits=2, power=1), max_known=6),
    "with a runner-up": lambda: networks.sparse(12, 11, classes=5, runner_up=True),
    "Hamming": lambda: networks.nosdic(20, 13, 1),
    "squares": lambda: networks.nosdic(5, 6, 6, power=2),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_every_register_on_every_clock(name):
    network = NETWORKS[name]()
    assert_passes(benches.core(networks.wired_design(network), networks.levels(network, 100)))


def test_a_result_on_every_clock():
    network = networks.sparse(20, 37)
    design, levels = networks.wired_design(network), networks.levels(network, 3000)
    streamed = Simulator(design).run(levels)
    assert np.array_equal(streamed.results, network.classify(levels))
    assert (streamed.cycles_per_sample, streamed.latency_cycles) == (1, design.shape.latency_cycles)


@pytest.mark.parametrize(
    ("options", "network"),
    [
        ("--max-luts 250", nearfab.NNIN),
        ("--network nosdic --max-luts 250", nearfab.NOSDIC),
        ("--rule grow --arch wired", nearfab.NOSDIC),
    ],
)
def test_every_command_takes_a_wired_model(
    options, network, cli, wine_file, wine_test_file, tmp_path
):
    model = tmp_path / "wine"
    trained = cli("train", wine_file, "-o", model, *options.split())
    assert "Wired area" in trained.stdout, trained.stderr
    assert ("adders" in trained.stdout) == ("grow" in options)
    assert type(nearfab.load(model)) is network
    report = json.loads(cli("compare", model, wine_test_file, "--json").stdout)
    assert (report["mismatches"], report["cycles_per_sample"]) == (0, 1)
    assert report["accuracy"]["rtl"] > 0.85
    assert re.search(r"core +PASS", cli("sim", model, wine_test_file).stdout)
    core, _, bench, _ = nearfab.write_verilog(model, tmp_path)
    assert_bench_passes(tmp_path, bench, core)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_luts": 40}, "cannot hold one unit for each of 3 classes"),
        ({"max_luts": 40, "rule": "grow"}, "cannot hold 3 units"),
        ({"max_luts": 900, "arch": "engine"}, "needs --arch wired"),
        ({"finder": "stepped"}, "finder must be tree"),
        ({"bits": 6}, "bits of sparse units"),
        ({"product": "direct"}, "uses Min"),
        ({"board": "icebreaker", "rate": 1e9}, "samples a second on icebreaker"),
    ],
)
def test_impossible_options_are_refused(options, message, wine_file):
    with pytest.raises(nearfab.InputError, match=message):
        nearfab.train(wine_file, **{"arch": "wired", **options})


def test_too_large_a_design_is_refused_before_synthesis(monkeypatch, tmp_path):
    monkeypatch.setattr(tools, "run", lambda *arguments: pytest.fail("a tool was run"))
    model = networks.model(networks.nosdic(30, 60, 4), arch="wired")
    with pytest.raises(nearfab.FitError, match=r"do not fit icebreaker.*--board ulx3s"):
        nearfab.build(model, tmp_path, board="icebreaker")


@pytest.mark.full
def test_training_keeps_to_its_budget_and_the_core_builds(tmp_path):
    train, test, labels, truth = split(*load_digits(return_X_y=True))
    fitted = nearfab.NNIN(arch="wired", max_luts=600).fit(train[:400], labels[:400])
    assert fitted.score(test, truth) > 0.9
    luts, flip_flops = synthesized(networks.wired_design(fitted.model_.network))
    assert 500 < max(luts, flip_flops) <= 600
    built = nearfab.build(fitted, tmp_path / "built", board="icebreaker")
    assert built.samples_per_second == built.clock_mhz * 1e6 > 25e6


@pytest.mark.full
def test_synthesis_confirms_the_saving_from_splitting():
    samples, labels = load_digits(return_X_y=True)
    fitted = nearfab.NOSDIC(rule="grow", bits=1, units=30).fit(samples >= 8, labels)
    network = fitted.model_.network
    flat, split, merged = (
        synthesized(Design(network, WiredShape.of(network, wire_graph(network, graph)))).luts
        for graph in fitted.structures().values()
    )
    assert max(merged, split) < 0.9 * flat


@pytest.mark.full
def test_the_splitting_example(tmp_path):
    output = example("node_splitting.py", tmp_path, "-o", "nodes.png")
    _, split, merged = map(float, re.findall(r"\d\.\d{3}$", output, re.M))
    assert split <= 0.35
    assert merged <= 0.1
    assert (tmp_path / "nodes.png").read_bytes().startswith(b"\x89PNG")

"""Which engine a board, a rate or a budget gets, and that each keeps the rate that it states."""

import re
from dataclasses import replace

import networks
import numpy as np
import pytest
from checks import clocked_results

import nearfab
from nearfab import tools
from nearfab.boards import BOARDS, design_for
from nearfab.boards.fit import candidate, candidates, choose, fit, fits
from nearfab.golden import NosdicFormat
from nearfab.golden.engine import most_sample_lanes
from nearfab.golden.weights import MEMORIES

ICEBREAKER, ULX3S = BOARDS["icebreaker"], BOARDS["ulx3s-25f"]
BULK = networks.model(networks.nosdic(64, 256, 8))


@pytest.mark.parametrize("board", ["icebreaker", "tang-nano-9k", "ulx3s-25f"])
@pytest.mark.parametrize(("features", "units"), [(3, 900), (9, 400), (150, 60), (784, 20)])
def test_an_engine_fills_its_board_with_busy_lanes(board, features, units):
    format = NosdicFormat(features=features, units=units, classes=2, bits=5)
    shape, cost, _ = choose(format, BOARDS[board])
    assert 0.4 < cost.cells / BOARDS[board].cells < 0.86
    assert cost.brams <= BOARDS[board].brams
    assert format.terms / shape.lanes / shape.cycles_per_sample > 0.88


def test_samples_share_each_read_where_ram_is_the_limit():
    shape = design_for(BULK, "ulx3s-25f").shape
    assert shape.lanes * 8 > ULX3S.brams * 36
    assert shape.sample_lanes > 1


def test_a_rate_gets_the_smallest_engine_that_reaches_it():
    found = candidate(design_for(BULK, "ulx3s-25f", rate=3e5).shape, ULX3S)
    enough = [each for each in candidates(BULK.network.format, ULX3S) if each.rate >= 3e5]
    assert found.rate >= 3e5
    assert found.cost.cells == min(each.cost.cells for each in enough) < ULX3S.cells / 4


def test_a_budget_gets_the_fastest_engine_within_it():
    small, large = (
        candidate(design_for(BULK, "ulx3s-25f", max_luts=luts).shape, ULX3S)
        for luts in (4000, 9000)
    )
    assert small.cost.cells < 4000 < large.cost.cells < 9000
    assert large.rate > 2 * small.rate


def test_too_small_a_budget_is_refused_with_one_that_would_do():
    with pytest.raises(nearfab.FitError, match="500 cells of ulx3s-25f") as refusal:
        design_for(BULK, "ulx3s-25f", max_luts=500)
    luts = int(re.search(r"--max-luts (\d+)", str(refusal.value))[1])
    assert design_for(BULK, "ulx3s-25f", max_luts=luts).shape.lanes
    with pytest.raises(nearfab.InputError, match="needs --board"):
        design_for(BULK, max_luts=luts)


def test_a_rate_binds_only_on_the_models_own_board():
    model = networks.model(networks.nosdic(16, 100, 4), board="ulx3s-85f", rate=2e7)
    assert design_for(model).shape.lanes > 256
    assert design_for(model, "icebreaker").shape.lanes < 256


def test_spram_is_only_for_what_block_ram_cannot_hold():
    small, large = (
        fit(NosdicFormat(features=64, units=units, classes=2, bits=8), ICEBREAKER)
        for units in (150, 1500)
    )
    assert (small.starts_empty, large.starts_empty) == (False, True)


def test_squares_go_to_dsp_blocks():
    format = NosdicFormat(features=16, units=200, classes=2, bits=8, power=2)
    assert ULX3S.dsps >= choose(format, ULX3S).cost.dsps > ULX3S.dsps / 2


def test_too_large_a_model_is_refused_before_synthesis_with_what_would_fit(monkeypatch, tmp_path):
    monkeypatch.setattr(tools, "run", lambda *arguments: pytest.fail("a tool was run"))
    model = networks.model(networks.nosdic(64, 3000, 8))
    with pytest.raises(nearfab.FitError, match="do not fit icebreaker") as refusal:
        nearfab.build(model, tmp_path / "out", board="icebreaker")
    remedies = re.search(r"--units (\d+) or --bits (\d+) or --board (\S+)", str(refusal.value))
    units, bits, board = remedies.groups()
    format = model.network.format
    assert fits(replace(format, units=int(units)), ICEBREAKER, None)
    assert not fits(replace(format, units=int(units) + 1), ICEBREAKER, None)
    assert fits(replace(format, bits=int(bits)), ICEBREAKER, None)
    assert fits(format, BOARDS[board], None)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("seed", range(40))
def test_any_engine_keeps_its_stated_rate_and_latency(seed):
    rng = np.random.default_rng(seed)
    features, units, unit_lanes = (int(each) for each in rng.integers([1, 6, 1], [6, 24, 4]))
    network = (networks.nnin if seed % 3 == 0 else networks.nosdic)(features, units, 3)
    shared = int(rng.integers(min(most_sample_lanes(network.format, unit_lanes), 5))) + 1
    tuning = {"sample_lanes": shared, "memory": str(rng.choice(MEMORIES))}
    feature_lanes = int(rng.choice([features, rng.integers(features) + 1]))
    design = networks.design(network, unit_lanes, feature_lanes, **tuning)
    levels = networks.levels(network, 1 + 12 * shared)
    results, _, clocks = clocked_results(design, levels)
    assert np.array_equal(results, network.classify(levels))
    assert clocks[0] == design.shape.latency_cycles
    assert clocks[-shared] - clocks[0] == pytest.approx(
        12 * shared * design.shape.cycles_per_sample
    )


def test_only_a_budget_opens_more_of_a_large_chip_than_is_known_to_route():
    format, board = networks.nnin(64, 40, 4, classes=10).format, BOARDS["ulx3s-85f"]
    usual, opened = choose(format, board), choose(format, replace(board, max_luts=board.cells))
    assert 25_000 < usual.cost.cells <= 33_000 < 50_000 < opened.cost.cells
    with pytest.raises(nearfab.FitError, match=r"--max-luts \d{5}"):
        fit(format, board, opened.rate)


def test_a_tool_that_never_ends_is_stopped(tmp_path):
    with pytest.raises(nearfab.ToolError, match=r"did not finish.*--max-luts"):
        tools.run("nextpnr", ["sleep", "600"], tmp_path, hours=1e-5)

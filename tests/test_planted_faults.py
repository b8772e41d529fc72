"""The checks can fail: each fault planted in the Amaranth source must be caught."""

import re
from dataclasses import replace

import networks
import pytest
from checks import icarus
from faults import plant

import nearfab
from nearfab import MismatchError, cli, hdl
from nearfab.golden import ScaledShape
from nearfab.hdl import (
    finder,
    minimum,
    nnin,
    nosdic,
    output,
    pipeline,
    product,
    range_check,
    sigmapi,
    triangles,
    weights,
    wired,
)
from nearfab.sim import benches

REVERSED_TIE = (finder._match, "less(one[:bits], other", "~less(other[:bits], one")
NO_RESULTS = (hdl.Engine._deliver, "results[0].valid & present[at]", "0")


def assert_caught(monkeypatch, name, design, levels, change):
    """The bench of that name passes, and fails once the fault is in."""

    def run():
        return next(b for b in benches.for_design(design, levels) if b.name == name).run(seed=3)

    assert run().cycles
    plant(monkeypatch, *change)
    with pytest.raises(MismatchError, match=rf"{name}: seed 3, clock \d+: \S+ is .* has .*waves"):
        run()


# Each is the bench that must catch it, the finder, the function, its text and the fault.
FAULTS = {
    "accumulator one bit short": (
        *("accumulator", "tree", hdl.Accumulator.elaborate),
        *("carry).eq(summed)", "carry).eq(summed[: len(total) - 1])"),
    ),
    "accumulator never cleared": (
        *("accumulator", "tree", hdl.Accumulator.elaborate),
        *("fresh.eq(last)", "fresh.eq(0)"),
    ),
    "magnitude off by one": (
        *("accumulator", "tree", nosdic.absolute_difference),
        *("Const(1, 1)", "Const(0, 1)"),
    ),
    "square without its diagonal": (
        *("accumulator", "tree", nosdic.square),
        *("Const(1, 2)", "Const(0, 2)"),
    ),
    "lost stall": (
        *("accumulator", "tree", pipeline.Pipeline.hold),
        *("self.m.If(self.advance)", "self.m.If(1)"),
    ),
    "reversed tie in the tree": ("tree finder", "tree", *REVERSED_TIE),
    "reversed tie in the decrement": (
        *("decrement finder", "decrement", hdl.DecrementFinder.elaborate),
        *("_lowest_set(zeros)", "len(zeros) - 1 - _lowest_set(zeros[::-1])"),
    ),
    "result overwritten while it waits": (
        *("decrement finder", "decrement", hdl.DecrementFinder.elaborate),
        *("m.If(self.o.ready)", "m.If(1)"),
    ),
    "a step that goes negative": (
        *("stepped finder", "stepped", hdl.DecrementFinder.elaborate),
        *("~racing).all()", "~racing).any()"),
    ),
    "reversed tie between groups": (
        *("core", "tree", minimum.keep_least),
        *("less(total, best)", "~less(best, total)"),
    ),
    "a runner-up of the winner's class": (
        *("tree finder", "tree", finder._match),
        *("left.best[bits:end] == right.best[bits:end]", "Const(0)"),
    ),
    "a runner-up kept when the winner changes class": (
        *("core", "tree", hdl.Ranking.elaborate),
        *("first | take & (same == 0)", "first"),
    ),
    "an empty place that takes part": (
        *("entrants", "tree", hdl.Entrants.elaborate),
        *("<= lane", "< lane"),
    ),
    "reset that misses a counter": (
        *("core", "tree", weights.in_order),
        *(
            "Signal(bits_for(words - 1))",
            "Signal(range(words), reset_less=True)",
        ),
    ),
    "padding that counts": (
        *("core", "tree", hdl.Engine._load),
        *("m.If(self.i.payload.last)", "m.If(0)"),
    ),
    "queue overrun": (
        *("core", "tree", hdl.Engine._deliver),
        *("depth=shape.queue_depth", "depth=shape.queue_depth - 1"),
    ),
    "misframing not flagged": (
        *("sample buffer", "tree", hdl.SampleBuffer.elaborate),
        *(".eq(~end_due)", ".eq(0)"),
    ),
}


# Likewise, with the network's options in place of the finder.
DIRECT, TRAINED = {"product": "direct"}, {"output_layer": "trained"}
NNIN_FAULTS = {
    "a term that wraps": (
        *("accumulator", {}, sigmapi.sigma_pi_lane),
        *("summed[table_bits:-1].any()", "Const(0)"),
    ),
    "a code one clock early": (
        *("core", {}, hdl.WeightStore._with_late_bits),
        *("range(self.lane.late[1])", "range(self.lane.late[1] - 1)"),
    ),
    "a negative net input that wraps": (
        *("thresholds", {"features": 60}, hdl.Thresholds.elaborate),
        *("Mux(summed[-1], 0, saturated)", "saturated"),
    ),
    "a sigmoid that repeats": (
        *("sigmoid", {}, hdl.Sigmoid.elaborate),
        *("Mux(inside,", "Mux(1,"),
    ),
    "a sum of logarithms that wraps": (
        *("products", {}, product.add_logs),
        *(" | total[-1].replicate(STRENGTH_BITS)", ""),
    ),
    "a product that is not rounded": ("products", DIRECT, product.multiply, " + HALF", ""),
    "a product that runs into the next class": (
        *("products", DIRECT, hdl.ProductUnits._products),
        *("fresh.eq(last)", "fresh.eq(0)"),
    ),
    "Min the wrong way up": (
        *("products", {"product": "min"}, hdl.ProductUnits.elaborate),
        *("~result.nets", "result.nets"),
    ),
    "no Min among far classes": (
        *("output layer", {}, product.Scores.elaborate),
        *(" | ~strength.any()", ""),
    ),
    "an output layer without its thresholds": (
        *("output layer", TRAINED, output.ProductBuffer.elaborate),
        *("Mux(constant, FULL, chosen)", "Mux(constant, 0, chosen)"),
    ),
    "another class's unit": (
        *("core", {}, nnin.ClassRanking.unit),
        *("(label, *rows)", "(label[:1], *rows)"),
    ),
}


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
@pytest.mark.parametrize("fault", FAULTS | NNIN_FAULTS)
def test_the_bench_catches(fault, monkeypatch):
    name, options, *change = (FAULTS | NNIN_FAULTS)[fault]
    if fault in FAULTS:
        network = networks.nosdic(7, 11, 2, power=2, finder=options)
    else:
        network = networks.nnin(**{"features": 7, "units": 11, "bits": 4, "classes": 4} | options)
    design, levels = networks.design(network, 3, 2), networks.levels(network, 30)
    assert_caught(monkeypatch, name, design, levels, change)


SHARING_FAULTS = {
    "a lane that sat out gives a result": (hdl.Engine._deliver, " & present[at]", ""),
    "a sample that joins in mid-pass": (hdl.Engine._play, "playing & valids", "-1"),
    "a beat dropped while its slot is full": (hdl.Engine._deal, "turn, left)", "turn, 0)"),
    "a slot given up early": (hdl.SampleBuffer.elaborate, "kept - 1", "kept - 2"),
    "a negative difference that lacks its carry": (
        nosdic.magnitude_term,
        "largest, negative,",
        "largest, None,",
    ),
}


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
@pytest.mark.parametrize("fault", SHARING_FAULTS)
def test_the_bench_of_a_shared_engine_catches(fault, monkeypatch):
    network = networks.nosdic(3, 14, 4)
    design = networks.design(network, 2, 3, sample_lanes=2, memory="registered")
    assert_caught(monkeypatch, "core", design, networks.levels(network, 40), SHARING_FAULTS[fault])


HONN_FAULTS = {
    "a block too few": ("pairs", hdl.PairLister.elaborate, "self.lanes + 2", "self.lanes + 3"),
    "too many pixels cut in silence": ("pairs", hdl.PairLister.elaborate, "eq(full | ~", "eq(~"),
    "a threshold not counted": (
        "codes",
        triangles.search,
        "never - thresholds",
        "never - 1 - thresholds",
    ),
    "a lane that starts early": (
        *("triangles", hdl.TriangleLister.elaborate),
        *("pair.place.fresh, 0,", "pair.place.fresh, 1,"),
    ),
    "a row read before it is written": (
        *("triangles", hdl.TriangleLister.elaborate),
        *("transparent_for=[write]", ""),
    ),
    "sides out of order": ("bins", triangles.sort, "Mux(ab ^ bc, c, b)", "Mux(bc, b, c)"),
    "a lost count": ("histogram", hdl.Histogram._lane, " + missed[1]", ""),
    "counts kept for the next image": ("histogram", hdl.Histogram._lane, "clears, 0,", "0, 0,"),
    "counts kept through a reset": (
        *("core", hdl.Histogram.elaborate),
        *("dirty = Signal(reset_less=True)", "dirty = Signal()"),
    ),
}


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
@pytest.mark.parametrize("fault", HONN_FAULTS)
def test_the_honn_bench_catches(fault, monkeypatch):
    name, *change = HONN_FAULTS[fault]
    network = networks.honn(14, reach=12)
    design, levels = networks.honn_design(network, 3, 2), networks.images(network, 10)
    assert_caught(monkeypatch, name, design, levels, change)


WIRED_FAULTS = {
    "a lost carry": (wired.word_value, "(left + right)", "(left ^ right)"),
    "an overflow missed": (wired.word_value, "[1:]).any()", "[1:]).xor()"),
    "a reversed tie": (wired.below, "~left[0] & right[0]", "~left[0] | right[0]"),
    "a wrong top bit": (wired.top_of_least, "left[-1] & right[-1]", "left[-1]"),
    "a long sample not flagged": (hdl.Wired.elaborate, "eq(~self.i.payload.last)", "eq(0)"),
}


@pytest.mark.parametrize("fault", WIRED_FAULTS)
def test_the_wired_bench_catches(fault, monkeypatch):
    network = networks.sparse(9, 7)
    network = replace(network, thresholds=network.thresholds + 12)  # so that all can saturate
    design, levels = networks.wired_design(network), networks.levels(network, 200)
    assert_caught(monkeypatch, "core", design, levels, WIRED_FAULTS[fault])


RANGE_FAULTS = {
    "the lowest level passes": (range_check.is_reserved, "(level == 0) | ", ""),
    "the highest level passes": (range_check.is_reserved, " | (level == reserved_level)", ""),
    "padding is checked": (range_check.RangeCheck.elaborate, "&= ~self.beat.last", "&= 1"),
    "only the last beat counts": (range_check.RangeCheck.elaborate, "earlier_flag | ", ""),
    "the flag is never cleared": (range_check.RangeCheck.elaborate, " & ~last", ""),
}


@pytest.mark.parametrize("fault", RANGE_FAULTS)
def test_the_core_bench_catches_a_wrong_range_check(fault, monkeypatch):
    network = networks.nosdic(5, 3, 4, range_check=True)
    design, levels = networks.design(network, 3, 3), networks.levels(network, 30)
    assert_caught(monkeypatch, "core", design, levels, RANGE_FAULTS[fault])


SEGMENT_FAULTS = {
    "a segment starts one late": (hdl.Scaler._find_segment, ">= start", "> start"),
    "the base is lost": (hdl.Scaler.elaborate, "offset + base", "offset + 0 * base"),
}


@pytest.mark.parametrize("fault", SEGMENT_FAULTS)
def test_the_scaler_bench_catches_a_wrong_segment(fault, monkeypatch):
    network = networks.nosdic(8, 2, 3)
    design = networks.design(network, 1, 1)
    scaling = networks.piecewise_scaling(8, bits=3, reading_bits=4, segment_count=4)
    design = replace(design, shape=ScaledShape(design.shape, scaling, 4))
    assert_caught(
        monkeypatch, "scaler", design, networks.levels(network, 20), SEGMENT_FAULTS[fault]
    )


@pytest.fixture
def tied():
    return networks.model(networks.nosdic(3, 4, 3))


def test_compare_catches_a_fault_and_exits_1(tied, monkeypatch, tmp_path, capsys):
    nearfab.NOSDIC.from_model(tied).save(tmp_path / "model")
    row = ",".join(map(str, tied.network.prototypes[0]))
    (tmp_path / "data.csv").write_text(f"a,b,c,label\n{row},0\n")
    plant(monkeypatch, *REVERSED_TIE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["nearfab", "compare", "model", "data.csv", "--json"])
    with pytest.raises(SystemExit) as stop:
        cli.main()
    output = capsys.readouterr()
    assert stop.value.code == 1
    assert '"mismatches": 1' in output.out
    assert re.search(r"sample 1: label, unit, .* are \[0, 3, 0, .* not \[0, 0, 0, ", output.err)


def test_the_compiled_simulator_reports_a_core_that_hangs(tied, monkeypatch):
    plant(monkeypatch, *NO_RESULTS)
    with pytest.raises(MismatchError, match="no result for sample 1"):
        nearfab.predict(tied, [[0, 0, 0]], on="rtl")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (REVERSED_TIE, "FAIL: result"),
        (NO_RESULTS, "never came"),
    ],
)
def test_the_exported_bench_catches_a_fault(tied, change, complaint, monkeypatch, tmp_path):
    plant(monkeypatch, *change)
    core, _, bench, _ = nearfab.write_verilog(tied, tmp_path)
    run = icarus(tmp_path, bench, core)
    assert run.returncode != 0
    assert complaint in run.stdout
    assert "PASS" not in run.stdout

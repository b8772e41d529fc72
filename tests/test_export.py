"""What goes out with a core: its name, its C header, and a bench for one that starts empty."""

import ctypes
import os
from dataclasses import replace

import networks
import numpy as np
import pytest
from checks import assert_bench_passes, compile_c, icarus
from faults import plant
from sklearn.datasets import load_wine

import nearfab
from nearfab import hdl
from nearfab.golden import FinderShape
from nearfab.sim import benches
from nearfab.sim import testbench as exported
from nearfab.sim.verilog import to_verilog

AWKWARD = ['*/ "x" \\', "é??/\n1", "%s`define"]
PROGRAM = """
#include "first.h"
#include "second.h"
int level(int feature, double x) { return first_level(feature, x); }
int whole_level(int feature, int32_t x) { return second_whole_level(feature, x); }
const char *label(int index) { return first_labels[index]; }
"""


def test_two_cores_live_in_one_design(tmp_path):
    first, second = (
        nearfab.write_verilog(networks.model(networks.nosdic(3, units, 4)), tmp_path, name=name)
        for name, units in (("first", 4), ("second", 9))
    )
    for bench in (first[2], second[2]):
        assert_bench_passes(tmp_path, first[0], second[0], bench)
    model = networks.model(networks.nosdic(3, 4, 4))
    with pytest.raises(nearfab.InputError, match="several cores"):
        nearfab.port_writes(model, tmp_path)
    assert nearfab.port_writes(model, second[1]) != nearfab.port_writes(model, first[1])


@pytest.mark.parametrize("name", ["module", "logic", "wire", "a b", "../x", "x;y", "é", "1st", ""])
def test_a_name_must_suit_verilog_and_c(name, wine_model, tmp_path):
    with pytest.raises(nearfab.InputError, match="--name"):
        nearfab.write_verilog(wine_model, tmp_path, name=name)
    assert not list(tmp_path.iterdir())


def test_the_c_header_scales_as_the_golden_model(tmp_path):
    samples, indices = load_wine(return_X_y=True)
    tables = {"first": samples * np.logspace(-7, 7, 13), "second": np.rint(samples * 300) - 900}
    models = {}
    for name, rows in tables.items():
        models[name] = nearfab.NOSDIC(units=3, bits=9).fit(rows, np.array(AWKWARD)[indices]).model_
        core, _, bench, _ = nearfab.write_verilog(models[name], tmp_path, name=name)
        assert "define" not in core.read_text() + bench.read_text()
    library = compile_c(PROGRAM, tmp_path)
    library.label.restype = ctypes.c_char_p
    assert [library.label(at).decode() for at in range(3)] == sorted(AWKWARD)

    calls = {"first": (library.level, ctypes.c_double), "second": (library.whole_level, int)}
    for name, (call, kind) in calls.items():
        rows = np.vstack([tables[name], 2 * tables[name], -tables[name], np.full(13, 2**31 - 1)])
        found = [[call(at, kind(x)) for at, x in enumerate(row)] for row in rows]
        assert np.array_equal(found, models[name].levels(rows))
    nearfab.write_verilog(models["second"], tmp_path, name="raw", reading_bits=24)
    assert "level" not in (tmp_path / "raw.h").read_text()
    assert_bench_passes(tmp_path, "raw.v", "raw_tb.v")


def test_the_bench_fills_a_core_that_starts_empty(tmp_path):
    design = networks.design(networks.nnin(5, 7, 4), 1, 3, memory="spram")
    (tmp_path / "core.v").write_text(to_verilog(hdl.Core(design), "core"))
    (tmp_path / "tb.v").write_text(exported.testbench(design, "core"))
    assert_bench_passes(tmp_path, "core.v", "tb.v")
    preloaded = replace(design, shape=replace(design.shape, memory="registered"))
    (tmp_path / "tb.v").write_text(exported.testbench(preloaded, "core"))
    assert "FAIL" in icarus(tmp_path, "core.v", "tb.v").stdout


def test_an_old_verilator_is_named_as_the_cause(wine_model, wine_test_file, monkeypatch, tmp_path):
    (tmp_path / "verilator").write_text("#!/bin/sh\necho Verilator 5.006 2023-01-22\n")
    (tmp_path / "verilator").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(nearfab.ToolError, match=r"5\.006 is too old.* 5\.036"):
        nearfab.simulate(wine_model, wine_test_file, simulator="verilator")


@pytest.mark.full
def test_sim_on_verilator(cli, wine_model, wine_test_file, tmp_path):
    options = ("--simulator", "verilator", "--samples", 8, "--waves", tmp_path / "my waves.vcd")
    run = cli("sim", wine_model, wine_test_file, *options)
    assert run.stdout.count("PASS") == 6, run.stderr
    assert "s_axis_tdata" in (tmp_path / "my waves.vcd").read_text()


@pytest.mark.full
def test_verilator_catches_a_fault(monkeypatch):
    plant(monkeypatch, hdl.finder._match, "less(one[:bits], other", "~less(other[:bits], one")
    with pytest.raises(nearfab.MismatchError, match="o__payload"):
        benches.finder(FinderShape(count=3, max_total=5)).run(simulator="verilator")

"""The command line, as a user's shell sees it."""

import csv
import io
import json
import re
import shutil

import networks
import numpy as np
import pandas as pd
import pytest
from checks import assert_bench_passes, example
from sklearn.neighbors import KNeighborsClassifier

import nearfab
from nearfab.golden import FINDERS
from nearfab.sim.batch import Simulator


@pytest.mark.parametrize("network", ["nnin", "nosdic"])
def test_train_then_predict(network, cli, wine_file, wine_test_file, tmp_path):
    model = tmp_path / "new folder" / "wine"
    trained = cli("train", wine_file, "-o", model, "--network", network)
    assert trained.returncode == 0, trained.stderr
    assert "Holdout accuracy" in trained.stdout
    assert "Choosing the units" in trained.stderr

    test = pd.read_csv(wine_test_file)
    golden = cli("predict", model, wine_test_file).stdout
    labels = pd.read_csv(io.StringIO(golden))["label"]
    assert golden.startswith("label,unit,distance,runner_up,runner_up_distance\n")
    assert (labels == test["target"]).mean() > 0.9
    assert labels.tolist() == nearfab.load(model).predict(test.drop(columns="target")).tolist()
    test.drop(columns="target").to_csv(tmp_path / "bare.csv", index=False)
    assert cli("predict", model, tmp_path / "bare.csv", "--on", "rtl").stdout == golden


def test_compare(cli, wine_model, wine_file, wine_test_file):
    report = json.loads(cli("compare", wine_model, wine_test_file, "--json").stdout)
    assert (report["samples"], report["mismatches"], report["terms_per_sample"]) == (89, 0, 7 * 13)
    assert report["accuracy"]["rtl"] == report["accuracy"]["golden"] > 0.9
    assert report["accuracy"]["float"] > 0.9
    assert report["cycles_per_sample"] == 4
    train, test = pd.read_csv(wine_file), pd.read_csv(wine_test_file)
    knn = KNeighborsClassifier(1).fit(train.iloc[:, :-1], train["target"])
    assert report["baselines"]["1-NN"] == knn.score(test.iloc[:, :-1], test["target"])
    assert re.search(r"RTL accuracy +9\d", cli("compare", wine_model, wine_test_file).stdout)


def test_compare_says_when_the_training_file_is_gone(
    wine_model, wine_file, wine_test_file, tmp_path
):
    moved = shutil.copy(wine_model, tmp_path)
    assert "cross-validated" in nearfab.compare(moved, wine_test_file).baseline_method
    assert "89 rows" in nearfab.compare(moved, wine_test_file, train=wine_file).baseline_method


@pytest.mark.parametrize("power", [1, 2])
def test_every_finder_passes_and_gives_the_same_winners(power, wine_file, wine_test_file):
    winners = []
    for kind in FINDERS:
        model = nearfab.train(
            wine_file, network="nosdic", units=6, bits=4, power=power, finder=kind
        )
        assert nearfab.compare(model, wine_test_file).mismatches == 0
        assert nearfab.simulate(model, wine_test_file, samples=10)[-1].name == "core"
        winners.append(np.array(nearfab.classify(model, wine_test_file, on="rtl")).tolist())
    assert winners[0] == winners[1] == winners[2]


@pytest.mark.parametrize(
    ("features", "units", "bits", "power", "lanes"),
    [
        (1, 1, 1, 1, (1, 1)),
        (9, 300, 16, 2, (3, 4)),
        (40, 6, 7, 1, (1, 20)),
        (50, 100, 3, 1, (1, 1)),
    ],
)
def test_the_rtl_takes_the_stated_clocks(features, units, bits, power, lanes):
    network = networks.nosdic(features, units, bits, power=power)
    design, levels = networks.design(network, *lanes), networks.levels(network, 500)
    streamed = Simulator(design).run(levels)
    assert np.array_equal(streamed.results, network.classify(levels))
    assert streamed.cycles_per_sample == design.shape.cycles_per_sample
    assert streamed.latency_cycles == design.shape.latency_cycles


def test_the_default_is_nnin_unless_an_option_is_nosdics(wine_file):
    assert isinstance(nearfab.train(wine_file, units=3, bits=4), nearfab.NNIN)
    assert isinstance(nearfab.train(wine_file, units=3, bits=4, power=2), nearfab.NOSDIC)


@pytest.mark.parametrize(
    "options",
    [
        "--product log --finder decrement",
        "--product direct --finder tree --output-layer trained",
        "--product min --finder stepped",
    ],
)
def test_every_command_takes_an_nnin(options, cli, wine_file, wine_test_file, tmp_path):
    model = tmp_path / "wine"
    trained = cli("train", wine_file, "-o", model, "--units", 7, "--bits", 5, *options.split())
    assert "NNIN, 7 units" in trained.stdout, trained.stderr
    report = json.loads(cli("compare", model, wine_test_file, "--json").stdout)
    assert report["mismatches"] == 0
    assert min(report["accuracy"].values()) > 0.9
    assert 0.5 < report["shares"]["min_certified"] <= report["shares"]["min_agrees"]
    assert re.search(r"core +PASS", cli("sim", model, wine_test_file, "--samples", 5).stdout)
    core, _, bench, _ = nearfab.write_verilog(model, tmp_path)
    assert_bench_passes(tmp_path, bench, core)


@pytest.mark.full
def test_the_shapes_example(tmp_path):
    output = example("nnin_shapes.py", tmp_path, "--units", "2")
    floating, rtl, lvq, means, _ = map(float, re.findall(r"([\d.]+)%", output))
    assert max(floating, rtl) < lvq < means


def test_sim(cli, wine_model, wine_test_file, tmp_path):
    run = cli("sim", wine_model, wine_test_file, "--samples", 8, "--waves", tmp_path / "core.vcd")
    assert run.returncode == 0, run.stderr
    assert re.search(r"core +PASS", run.stdout)
    assert "s_axis_tdata" in (tmp_path / "core.vcd").read_text()


def test_sim_names_a_missing_icarus(wine_model, wine_test_file, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(nearfab.ToolError, match="apt install iverilog"):
        nearfab.simulate(wine_model, wine_test_file)


@pytest.mark.parametrize("kind", FINDERS)
def test_exported_verilog_passes_its_own_bench(kind, tmp_path):
    model = networks.model(networks.nosdic(7, 9, 4, finder=kind))
    core, _, bench, _ = nearfab.write_verilog(model, tmp_path, board="icebreaker")
    assert_bench_passes(tmp_path, bench, core)
    assert not re.search(r"SB_|TRELLIS|\.py\b", core.read_text())
    assert not re.search(r"\\\S+\]", core.read_text())  # a name like x[3] can stop Yosys


def test_the_description_is_enough_to_scale_a_sample(cli, wine_model, wine_test_file, tmp_path):
    assert cli("verilog", wine_model, "-o", tmp_path).returncode == 0
    description = json.loads((tmp_path / "nearfab_core.json").read_text())
    samples = pd.read_csv(wine_test_file)[description["features"]].to_numpy()
    low, high, multiplier, shift = (
        np.array(description["scaling"][name]) for name in ("low", "high", "multiplier", "shift")
    )
    levels = np.floor((np.clip(samples, low, high) - low) * multiplier / 2.0**shift + 0.5)
    levels = np.minimum(levels, 2 ** description["input"]["feature_bits"] - 1)
    assert np.array_equal(levels, nearfab.load(wine_model).model_.levels(samples))
    assert description["labels"] == ["barbera", "barolo", "grignolino"]


def test_labels_stay_text_in_a_spreadsheet(cli, tmp_path):
    labels = ["=SUM(A1)", "-1", "+1", "007", "a,b", "@x", "-x"]
    with (tmp_path / "data.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("x", "label"), *enumerate(labels)])
    nearfab.train(tmp_path / "data.csv", network="nosdic").save(tmp_path / "model")
    rows = csv.DictReader(
        io.StringIO(cli("predict", tmp_path / "model", tmp_path / "data.csv").stdout)
    )
    assert [row["label"] for row in rows] == ["'=SUM(A1)", "-1", "+1", "007", "a,b", "'@x", "'-x"]


@pytest.mark.parametrize(
    ("command", "content", "cause"),
    [
        ("train missing.csv -o out", "", "missing.csv: no such file"),
        ("train data.csv -o out --label kind", "a,b\n1,x\n2,y\n", "no label column 'kind'"),
        ("train data.csv -o out", "a,b,c\n1,2,x\n3,four,y\n", "line 3, column 'b': 'four'"),
        ("train data.csv -o out", "a,b,c\n1,2,x\n,4,y\n", "line 3, column 'a'.*empty"),
        ("train data.csv -o out", "a,b\n1,x\n2,x\n", "holds 1 different value"),
        ("train data.csv -o data.csv", "a,b\n1,x\n2,y\n", "would overwrite an input"),
        ("train data.csv -o out --bits 40", "a,b\n1,x\n2,y\n", "bits must be"),
        ("train data.csv -o out --product sum", "a,b\n1,x\n2,y\n", "one of log, direct, min"),
        ("train data.csv -o out --network nnin --power 2", "", "--power is not an option"),
        ("predict MODEL data.csv", "1,2,3\n4,5,6\n", "takes 13 features.* has 3"),
        ("predict data.csv data.csv", "a,b\n1,x\n", "not a nearfab model"),
        ("compare MODEL data.csv", "1," * 12 + "1\n", "no label column"),
        ("compare MODEL data.csv", "1," * 13 + "rioja\n", "no label in the data is one of"),
        ("build MODEL -o built", "", "needs --board"),
        ("verilog MODEL -o out", "", "must be a folder"),
    ],
)
def test_bad_input_gets_one_line(cli, wine_model, tmp_path, monkeypatch, command, content, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text(content)
    (tmp_path / "out").write_text("precious")
    run = cli(*(wine_model if word == "MODEL" else word for word in command.split()))
    assert (run.returncode, run.stdout) == (2, "")
    assert re.fullmatch(f"error: .*{cause}.*\n", run.stderr)
    assert (tmp_path / "out").read_text() == "precious"
    assert (tmp_path / "data.csv").read_text() == content

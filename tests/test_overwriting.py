"""A command replaces its own outputs, and a user's files only with --force."""

import shutil
from pathlib import Path

import joblib
import networks
import numpy as np
import pytest

import nearfab
from nearfab import InputError, output_kinds, progress, table_classifier, tour
from nearfab.boards import BOARDS, design_for
from nearfab.golden import growth
from nearfab.golden.finder import FinderShape
from nearfab.sim import benches

MODEL = networks.model(networks.nosdic(3, 2, 4))
SAMPLES = networks.levels(MODEL.network, 12)
LABELS = np.resize(MODEL.labels, 12)
USER_CONTENT = b'{"the user\'s": 1}\n'

SAVED_DIRECTORY = Path(__file__).parent / "saved_outputs"
SAVED_OUTPUTS = {  # from nearfab 0.1 and its tools, cut down to the identifying parts
    "core.v": output_kinds.CORE,
    "testbench.v": output_kinds.TESTBENCH,
    "header.h": output_kinds.C_HEADER,
    "core.json": output_kinds.CORE_DESCRIPTION,
    "build.json": output_kinds.BUILD_REPORT,
    "ice40.bin": output_kinds.BITSTREAM,
    "ecp5.bit": output_kinds.BITSTREAM,
    "gowin.fs": output_kinds.BITSTREAM,
    "report.html": output_kinds.HTML_REPORT,
    "verilator.vcd": output_kinds.WAVEFORM,
    "verilator.fst": output_kinds.WAVEFORM,
    "../saved_models/nnin-v1.npz": output_kinds.MODEL,
}


@pytest.mark.parametrize("name", SAVED_OUTPUTS)
def test_an_earlier_output_is_recognised_as_its_kind_alone(name):
    kinds = {kind for kind in SAVED_OUTPUTS.values() if kind.matches(SAVED_DIRECTORY / name)}
    assert kinds == {SAVED_OUTPUTS[name]}


@pytest.mark.parametrize(
    ("name", "original", "replacement"),
    [
        ("core.v", "top.engine", "top.filter"),
        ("core.v", "s_axis_tlast", "s_axis_tuser"),
        ("core.v", "module \\top.port", "module soc"),
        ("core.v", "endmodule", '(* src = "soc.v:1" *) endmodule'),
        ("verilator.vcd", "$scope module nearfab_core", "$scope module tb $end $scope module core"),
    ],
)
def test_a_similar_file_of_the_user_is_not_recognised(name, original, replacement, tmp_path):
    (tmp_path / name).write_text(
        (SAVED_DIRECTORY / name).read_text().replace(original, replacement)
    )
    assert not SAVED_OUTPUTS[name].matches(tmp_path / name)


def test_a_damaged_waveform_raises_no_error(tmp_path):
    content = (SAVED_DIRECTORY / "verilator.fst").read_bytes()
    rng = np.random.default_rng(0)
    matches = set()
    for _ in range(300):
        corrupted = bytearray(content)
        for index in rng.integers(len(content), size=20):
            corrupted[index] = rng.integers(256)
        (tmp_path / "waves.fst").write_bytes(corrupted)
        matches.add(output_kinds.WAVEFORM.matches(tmp_path / "waves.fst"))
    assert matches == {True, False}


def test_an_array_table_is_not_a_model(tmp_path):
    np.savez(tmp_path / "table.npz", X=SAMPLES, y=LABELS, metadata=[1])
    with pytest.raises(InputError, match=r"table\.npz: exists and is not a model.*--force"):
        nearfab.load(MODEL).save(tmp_path / "table.npz")


@pytest.fixture
def commands(mock_build, wine_file, monkeypatch):
    """Each takes an output directory and `force`."""
    mock_build(BOARDS["icebreaker"], luts=1)
    monkeypatch.setattr(table_classifier, "TRIED_BITS", (2,))
    monkeypatch.setattr(benches, "blocks", lambda *arguments: [])

    def explore(directory, force):
        options = {"board": "icebreaker", "network": "nosdic", "arch": "engine"}
        with joblib.parallel_config(backend="sequential"):
            nearfab.explore(wine_file, directory, force=force, **options)

    def simulate(waves, force):
        nearfab.simulate(MODEL, SAMPLES, samples=1, waves=waves, force=force)

    return {
        "save": lambda directory, force: nearfab.load(MODEL).save(directory / "m", force=force),
        "verilog": lambda directory, force: nearfab.write_verilog(
            MODEL, directory, name="top", force=force
        ),
        "build": lambda directory, force: nearfab.build(
            MODEL, directory, board="icebreaker", force=force
        ),
        "compare": lambda directory, force: nearfab.compare(
            MODEL, SAMPLES, LABELS, html=directory / "r.html", force=force
        ),
        "vcd": lambda directory, force: simulate(directory / "w.vcd", force),
        "fst": lambda directory, force: simulate(directory / "w.fst", force),
        "explore": explore,
    }


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("save", ["m"]),
        ("verilog", ["top.v", "top.json", "top_tb.v", "top.h"]),
        ("build", ["nearfab.bin", "build.json"]),
        ("compare", ["r.html"]),
        ("vcd", ["w.vcd"]),
        ("fst", ["w.fst"]),
        ("explore", ["front.json", "front.svg"]),
    ],
)
def test_a_users_file_needs_force_and_an_own_output_does_not(
    commands, command, names, tmp_path, monkeypatch
):
    for name in names:
        path = tmp_path / f"with {name}" / name
        path.parent.mkdir()
        path.write_bytes(USER_CONTENT)
        with monkeypatch.context() as patch:
            patch.setattr(progress, "step", lambda *arguments: pytest.fail("a slow step ran"))
            with pytest.raises(InputError, match=f"{name}: exists and is not .*--force"):
                commands[command](path.parent, force=False)
        assert list(path.parent.iterdir()) == [path]
        assert path.read_bytes() == USER_CONTENT

    commands[command](path.parent, force=True)
    assert path.read_bytes() != USER_CONTENT
    commands[command](path.parent, force=False)


def test_an_empty_file_is_replaced(tmp_path):
    (tmp_path / "model").touch()
    nearfab.load(MODEL).save(tmp_path / "model")
    assert nearfab.load(tmp_path / "model").model_.fingerprint() == MODEL.fingerprint()


def test_a_bench_that_passes_can_omit_its_waveform(tmp_path):
    bench = benches.finder(FinderShape(count=2, max_total=3))
    bench.run(waves=tmp_path / "waves.vcd", waves_if_passed=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["digits-test.csv", "digits.npz", "verilog/nearfab_core.h", "icebreaker/build.json"]
)
def test_the_demo_checks_every_file_before_it_writes_any(name, tmp_path):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(USER_CONTENT)
    with pytest.raises(InputError, match=f"{name}: exists"):
        nearfab.demo(tmp_path)
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


def test_the_demo_replaces_its_own_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(tour, "ThreadPoolExecutor", lambda: 1 / 0)  # it follows the tables
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            nearfab.demo(tmp_path)


def test_an_input_is_refused_even_with_force(wine_model, wine_file, shape_folders, cli, tmp_path):
    data_path = shutil.copy(wine_file, tmp_path / "data.csv")
    (tmp_path / "link").symlink_to(data_path)
    with pytest.raises(InputError, match="would overwrite an input"):
        nearfab.compare(wine_model, data_path, html=tmp_path / "link", force=True)
    model_path = shutil.copy(wine_model, tmp_path / "top.json")
    with pytest.raises(InputError, match="would overwrite an input"):
        nearfab.write_verilog(model_path, tmp_path, name="top", force=True)
    image_directory = shutil.copytree(shape_folders[0], tmp_path / "images")
    run = cli("train", image_directory, "-o", next(image_directory.rglob("*.png")), "--force")
    assert run.returncode == 2
    assert "would overwrite an input" in run.stderr


def test_force_on_the_command_line(cli, wine_file, tmp_path):
    (tmp_path / "test.csv").write_bytes(USER_CONTENT)
    command = ["train", wine_file, "-o", tmp_path / "test.csv", "--rule", "grow", "--bits", "3"]
    refused = cli(*command)
    assert (refused.returncode, len(refused.stderr.splitlines())) == (2, 1)
    assert cli(*command, "--force").returncode == 0
    assert output_kinds.MODEL.matches(tmp_path / "test.csv")


def test_verilog_says_when_the_core_starts_empty(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("nearfab.hdl.Core", lambda design: None)
    monkeypatch.setattr("nearfab.export.to_verilog", lambda component, name: "")
    large_model = networks.model(networks.nosdic(64, 400, 8))
    assert design_for(large_model, board="icebreaker").shape.starts_empty
    with progress.shown():
        nearfab.write_verilog(MODEL, tmp_path)
        assert "starts empty" not in capsys.readouterr().err
        nearfab.write_verilog(large_model, tmp_path, board="icebreaker")
        assert "starts empty, as its weights are in SPRAM" in capsys.readouterr().err
        nearfab.write_verilog(growth.emptied(MODEL), tmp_path, spare_units=4)
        assert "starts empty, as the model has no units" in capsys.readouterr().err

import itertools
import subprocess
import sys
import tempfile

import drawings
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_wine

import nearfab


def pytest_configure(config):
    """Give the run an empty cache, which xdist's workers and all subprocesses inherit.

    YoWASP and Zig keep their compiled code in caches of their own, so it is not compiled again.
    """
    if hasattr(config, "workerinput"):
        return
    cache_directory = tempfile.TemporaryDirectory(prefix="nearfab-test-cache-")
    config.add_cleanup(cache_directory.cleanup)
    environment = pytest.MonkeyPatch()
    environment.setenv("NEARFAB_CACHE", cache_directory.name)
    config.add_cleanup(environment.undo)


@pytest.fixture(scope="session")
def wine_file(tmp_path_factory):
    """Every other row of scikit-learn's wine; the rest are in wine-test.csv beside it."""
    folder = tmp_path_factory.mktemp("wine data é")
    wine = load_wine(as_frame=True).frame
    wine["target"] = np.array(["barolo", "grignolino", "barbera"])[wine["target"]]
    wine[::2].to_csv(folder / "wine.csv", index=False)
    wine[1::2].to_csv(folder / "wine-test.csv", index=False)
    return folder / "wine.csv"


@pytest.fixture(scope="session")
def wine_test_file(wine_file):
    return wine_file.with_name("wine-test.csv")


@pytest.fixture(scope="session")
def wine_model(wine_file):
    path = wine_file.with_name("wine.npz")
    nearfab.train(wine_file, network="nosdic", units=7, bits=5).save(path)
    return path


@pytest.fixture
def mock_build(monkeypatch, tmp_path):
    """Call it with a board and cells, and `build` runs no tool and notes nothing in the cache."""
    from nearfab import bitstream
    from nearfab.boards import flow

    get_record_path = bitstream._get_record_path

    def get_temporary_record_path(design, board):
        return tmp_path / "build records" / get_record_path(design, board).name

    monkeypatch.setattr(bitstream, "_get_record_path", get_temporary_record_path)

    def stand_in(board, luts):
        (tmp_path / board.family.bitstream).write_bytes(bytes.fromhex("ff0000ff7eaa997e"))
        used = {"luts": luts, "ffs": 1, "brams": 1, "dsps": 0, "sprams": 0}
        routed = flow.Routed(board.plls()[0], 1e9, 1, used, tmp_path)
        monkeypatch.setattr(flow, "close_timing", lambda *arguments: routed)

    return stand_in


@pytest.fixture
def cli():
    def run(*arguments):
        command = [sys.executable, "-m", "nearfab", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


@pytest.fixture(scope="session")
def shape_folders(tmp_path_factory):
    """One upright view of each shape in train/, and four turned ones in test/."""
    root = tmp_path_factory.mktemp("shapes é")
    for part, angles in {"train": [0], "test": [17, 100, 205, 311]}.items():
        for name, angle in itertools.product(drawings.SHAPES, angles):
            (root / part / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(drawings.draw(name, angle)).save(root / part / name / f"{angle}.png")
    return root / "train", root / "test"


@pytest.fixture(scope="session")
def shapes_model(shape_folders):
    path = shape_folders[0].with_name("shapes.npz")
    nearfab.train(shape_folders[0], pixels=32, levels=8).save(path)
    return path

"""Which folder may import which, what loads at start-up, and what the wheel holds."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from checks import ROOT

import nearfab
from nearfab.boards import BOARDS, design_for
from nearfab.boards.fit import cost_on

LEAVES = {"caching", "digests", "errors", "progress", "storage", "tools"}
MAY_IMPORT = {
    "golden": {"golden", "errors"},
    "hdl": {"hdl", "golden", "errors"},
    "sim": {"sim", "hdl", "golden", *LEAVES},
    "boards": {"boards", "sim", "hdl", "golden", *LEAVES},
}


def imports(paths):
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def own_imports(paths):
    return {parts[1] for parts in imports(paths) if parts[0] == "nearfab"}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_go_one_way(folder):
    assert {"golden"} <= own_imports((ROOT / folder).glob("*.py")) <= MAY_IMPORT[folder]


def test_leaves_import_only_leaves():
    assert own_imports(ROOT / "src" / "nearfab" / f"{leaf}.py" for leaf in LEAVES) <= LEAVES


@pytest.mark.parametrize(("folder", "allowed"), [("golden", set()), ("hdl", {"amaranth"})])
def test_outside_libraries(folder, allowed):
    used = {parts[0] for parts in imports((ROOT / folder).glob("*.py"))}
    assert used - sys.stdlib_module_names - {"nearfab", "numpy"} == allowed
    assert not used & {"subprocess", "os"}


@pytest.mark.parametrize("start", [["-c", "import nearfab.golden"], ["-m", "nearfab", "--help"]])
def test_start_up_loads_nothing_heavy(start):
    command = [sys.executable, "-X", "importtime", *start]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "nearfab.errors" in loaded
    assert not [name for name in ("sklearn", "amaranth", "numba", "pandas") if name in loaded]


@pytest.mark.full
def test_the_wheel_holds_every_source_file_and_runs_the_demo(tmp_path):
    source = tmp_path / "source"
    leftovers = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "demo")
    shutil.copytree(ROOT, source, symlinks=True, ignore=leftovers)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("nearfab/")}
    package = source / "src" / "nearfab"
    files = [path for path in [*package.glob("*"), *package.glob("*/*")] if path.is_file()]
    assert packed == {path.relative_to(package.parent).as_posix() for path in files}

    install = ["-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", wheel]
    subprocess.run([sys.executable, *install], check=True)
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = [sys.executable, "-c", "import nearfab.hdl; print(nearfab.hdl.__file__)"]
    assert subprocess.check_output(where, text=True, **outside).startswith(str(tmp_path / "site"))
    shown = subprocess.check_output([sys.executable, "-m", "nearfab", "demo"], text=True, **outside)
    assert re.search(r"RTL accuracy +9[6-9]", shown)
    assert re.search(r"Mismatches +0\n", shown)
    demo = tmp_path / "demo"
    assert (demo / "verilog" / "nearfab_core.v").exists()
    report = json.loads((demo / "icebreaker" / "build.json").read_text())
    shape = design_for(nearfab.load(demo / "digits.npz").model_).shape
    assert report["luts"] == pytest.approx(cost_on(shape, BOARDS["icebreaker"]).cells, rel=0.15)

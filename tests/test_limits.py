"""Input past a limit is refused under a cap on memory and time, and no model file is trusted."""

import gzip
import io
import json
import os
import random
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nearfab
from nearfab import caching, summaries
from nearfab.boards import design_for
from nearfab.export import describe, to_json
from nearfab.golden import ImageModel, protocol

# RLIMIT_CPU ends a command that works on for too long, however busy the machine is.
CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (3 << 29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60,) * 2)
import nearfab.cli
nearfab.cli.main()
"""
ODD_VALUES = [None, -1, 0, 2**70, 1e300, 0.5, True, "", "x", "/", [], [[1]], [None], {}, {"a": 1}]


def stated_size(path, entry):
    """An archive whose directory says that it unpacks to 3 GiB."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(entry, b"0")
        archive.infolist()[0].file_size = 3 << 30


def huge_image(path):
    for name in "ab":
        (path / name).mkdir(parents=True)
        Image.new("1", (9_000, 9_000)).save(path / name / "large.png")


def rows(*lines):
    return lambda path: path.write_text("\n".join(lines))


def wide(features):
    return rows(*("1," * features + label for label in "abab"))


TOO_MUCH = {
    "features": (wide(70_000), "train IN -o m", "65,536"),
    "columns": (wide(500_000), "train IN -o m", "131,072 cells"),
    "classes": (rows(*(f"{n % 7},c{n // 2}" for n in range(10_000))), "train IN -o m", "5,000"),
    "units": (rows("1,a", "2,b"), "train IN -o m --units 100000", "65,536"),
    "a label": (rows("1,a", "2," + "b" * 100_000), "train IN -o m", "256 characters"),
    "a line": (
        lambda path: path.write_bytes(gzip.compress(b"1" * (1 << 24)) * 256),
        *("train IN -o m", "4,194,304 characters"),
    ),
    "arrays": (lambda path: stated_size(path, "X.npy"), "train IN -o m", "unpacks to more"),
    "a workbook": (lambda path: stated_size(path, "xl/workbook.xml"), "train IN -o m", "unpacks"),
    "a model": (lambda path: stated_size(path, "metadata.npy"), "verilog IN -o v", "unpacks"),
    "an image": (huge_image, "train IN -o m", "large.png"),
}


@pytest.mark.parametrize("what", TOO_MUCH)
def test_too_much_is_refused(what, tmp_path):
    write, command, cause = TOO_MUCH[what]
    write(tmp_path / "IN")
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, *command.split()],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 2, run.stderr
    assert cause in run.stderr.splitlines()[-1]


def places(value, path=()):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield (*path, key)
            yield from places(inner, (*path, key))


def spoilt(entries, dice):
    """With one value of its metadata, or one array, changed or gone."""
    entries, metadata = dict(entries), json.loads(entries["metadata"].tobytes())
    if dice.random() < 0.3:
        array = entries[name := dice.choice(sorted(entries))]
        changes = [array.T, array[:0], array[None], -array, array.astype(str), array * 1e30]
        entries[name] = dice.choice([*changes, array.astype(bool), array.view(np.int8)])
        return entries
    *parents, key = dice.choice(list(places(metadata)))
    holder = metadata
    for parent in parents:
        holder = holder[parent]
    holder[key] = dice.choice(ODD_VALUES)
    if dice.random() < 0.1:
        del holder[key]
    return entries | {"metadata": np.frombuffer(json.dumps(metadata).encode(), np.uint8)}


@pytest.mark.parametrize(
    "saved", sorted(Path(__file__).parent.glob("saved_models/*.npz")), ids=lambda path: path.stem
)
def test_a_spoilt_model_is_refused_or_works(saved, tmp_path):
    with np.load(saved) as archive:
        entries, dice, used = dict(archive), random.Random(0), 0
    for _ in range(250):
        np.savez(path := tmp_path / "spoilt.npz", **spoilt(entries, dice))
        with suppress(nearfab.InputError):
            model = nearfab.load(path).model_
            model.network.classify(model.network.edge_samples())
            if not isinstance(model, ImageModel):
                samples = np.ones((2, model.network.format.features))
                model.reference.classify(samples)
                summaries.write_predictions(model, model.classify(samples), None, io.StringIO())
            to_json(describe(model, design_for(model)))
            used += 1
    assert 0 < used < 200


def test_no_frame_upsets_the_parser_or_passes_when_damaged():
    dice, special = random.Random(0), b"\xc0\xdb\xdc\xdd\0"
    for _ in range(5_000):
        body = bytes(
            dice.choice([*special, dice.randrange(256)]) for _ in range(dice.randrange(24))
        )
        frame = protocol.escaped(body + protocol.crc(body))
        sound = protocol.Reply.parse(frame)
        assert (sound is None) == (len(body) < 2)
        at = dice.randrange(len(frame))
        damaged = frame[:at] + dice.randbytes(dice.randrange(3)) + frame[at + dice.randrange(3) :]
        assert protocol.Reply.parse(damaged) in (None, sound)


def test_two_commands_at_once_share_the_cache(
    cli, wine_model, wine_test_file, monkeypatch, tmp_path
):
    (tmp_path / "my cache é").mkdir()
    (tools := caching.cache_root() / "tools").mkdir(exist_ok=True)
    (tmp_path / "my cache é" / "tools").symlink_to(tools)
    monkeypatch.setenv("NEARFAB_CACHE", str(tmp_path / "my cache é"))
    with ThreadPoolExecutor() as pool:
        runs = list(
            pool.map(lambda _: cli("predict", wine_model, wine_test_file, "--on", "rtl"), "abc")
        )
    assert {run.stdout for run in runs} == {cli("predict", wine_model, wine_test_file).stdout}
    assert sum("Compiling" in run.stderr for run in runs) == 1

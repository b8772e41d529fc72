"""HONN on MPEG-7 silhouettes and on key outlines: accuracy, bitstreams and speed.

python benchmarks/honn.py DATA_FOLDER
"""

import argparse
import shutil
import timeit
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measure import BUILD_HEADER, build_row, nearfab, print_table, workspace

from nearfab import modelfile
from nearfab.golden.triangles import EqualTriangles

EVERY_PIXEL = ("--pixels", 0, "--no-normalise")
MODELS = {
    "rotation": ("rotation", ()),
    "similarity": ("similarity", ()),
    "keys": ("keys170", ()),
    "keys, every pixel": ("keys170", EVERY_PIXEL),
    "keys for the iCEBreaker": ("keys170", ("--board", "icebreaker")),
    "keys for the iCEBreaker, every pixel": ("keys170", ("--board", "icebreaker", *EVERY_PIXEL)),
    "keys at 60 x 60": ("keys60", ()),
}
BUILDS = {"keys for the iCEBreaker": "icebreaker", "keys": "ulx3s-25f", "rotation": "ulx3s-85f"}
RTL_IMAGES = 20


def some_images(work: Path, images: str) -> Path:
    files, folder = sorted((work / images / "test").glob("*/*")), work / f"some of {images}"
    for file in files[:: len(files) // RTL_IMAGES][:RTL_IMAGES]:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / file.parent.name)
    return folder


def accuracy(work: Path) -> Iterator[list[object]]:
    for name, (images, options) in MODELS.items():
        model = work / f"{name}.npz"
        trained = nearfab("train", work / images / "train", "-o", model, *options)
        predicted = nearfab("predict", model, work / images / "test")
        rows = [line.split(",") for line in predicted.output.splitlines()[1:]]
        right = np.mean([row[0] == Path(row[-1]).parent.name for row in rows])
        report = nearfab("compare", model, some_images(work, images), "--json").report
        sizes = modelfile.read(model).network.format
        yield [
            *(name, sizes.levels, sizes.pixels, f"{right:.1%}"),
            *(f"{run.seconds:.0f} s, {run.peak_mb:.0f} MB" for run in (trained, predicted)),
            f"{report['mismatches']} in {report['samples']}",
        ]


def builds(work: Path) -> Iterator[list[object]]:
    for name, board in BUILDS.items():
        images = some_images(work, MODELS[name][0])
        yield [name, *build_row(work / f"{name}.npz", images, board, work / board)]


def golden() -> Iterator[list[object]]:
    scheme, angles = EqualTriangles(32, 170), np.linspace(0, 2 * np.pi, 330, endpoint=False)
    pixels = (85 + np.column_stack([70 * np.cos(angles), 40 * np.sin(angles)])).astype(int)
    tracemalloc.start()
    triangles = scheme.histogram(pixels).sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    seconds = timeit.timeit(lambda: scheme.histogram(pixels), number=10) / 10
    yield [len(pixels), f"{triangles:,}", f"{seconds:.3f}", f"{peak / 1e6:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds mpeg7.zip and keys.zip")
    data = parser.parse_args().data
    print_table(("Pixels", "Triangles", "Golden model, s", "Allocated, MB"), golden())
    with workspace() as work:
        for archive in ("mpeg7.zip", "keys.zip"):
            shutil.unpack_archive(data / archive, work)
        header = ("Model", "Levels", "Pixels", "Accuracy", "Training", "Predicting")
        print_table((*header, "RTL mismatches"), accuracy(work))
        print_table(("Model", *BUILD_HEADER), builds(work))


if __name__ == "__main__":
    main()

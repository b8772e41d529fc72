"""NNIN with default options: six tables through the RTL, and four unseen ones beside k-NN.

python benchmarks/nnin.py DATA_FOLDER
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measure import BUILD_HEADER, build_row, nearfab, print_table, workspace
from sklearn import datasets
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearfab import NNIN, modelfile
from nearfab.golden import FINDERS, PRODUCTS
from nearfab.roles import read_training

TABLES = ("letter", "satellite", "digits", "shuttle", "dna", "vehicle")
PARTS = ("accuracy", "builds", "options", "unseen")


def accuracy(data: Path, work: Path, seed: int) -> Iterator[list[object]]:
    scores = []
    for name in TABLES:
        model, rate = work / f"{name}.npz", ("--rate", 300_000) if name == "letter" else ()
        options = ("--board", "icebreaker", *rate, "--seed", seed)
        trained = nearfab("train", data / f"{name}-train.csv", "-o", model, *options)
        report = nearfab("compare", model, data / f"{name}-test.csv", "--json").report
        sizes, shown = modelfile.read(model).network.format, report["accuracy"]
        scores.append([shown["float"], shown["rtl"], max(report["baselines"].values())])
        yield [
            *(name, sizes.units, sizes.bits, *(f"{score:.2%}" for score in scores[-1])),
            *(
                report["mismatches"],
                " / ".join(f"{each:.1%}" for each in report["shares"].values()),
            ),
            f"{trained.seconds:.0f} s, {trained.peak_mb:.0f} MB",
        ]
    yield ["mean", "", "", *(f"{score:.2%}" for score in np.mean(scores, axis=0)), "", "", ""]


def options(data: Path, work: Path) -> Iterator[list[object]]:
    model, test = work / "options.npz", data / "satellite-test.csv"
    choices = [
        *itertools.product(PRODUCTS, FINDERS, ["identity"]),
        *itertools.product(PRODUCTS, ["tree"], ["trained"]),
    ]
    for product, finder, layer in choices:
        nearfab(
            *("train", data / "satellite-train.csv", "-o", model, "--units", 24, "--bits", 6),
            *("--product", product, "--finder", finder, "--output-layer", layer),
        )
        report = nearfab("compare", model, test, "--json").report
        checked = nearfab("sim", model, test)
        yield [
            *(
                product,
                finder,
                layer,
                *(f"{report['accuracy'][on]:.2%}" for on in ("float", "rtl")),
            ),
            *(report["mismatches"], f"{report['cycles_per_sample']:.1f}"),
            f"{checked.output.count('PASS')} in {checked.seconds:.0f} s",
        ]


def unseen(data: Path, seed: int) -> Iterator[list[object]]:
    """Five-fold cross-validation, with the whole search inside each fold."""
    wifi = read_training(data / "wifi_localization.txt")
    sets = {
        "wine": datasets.load_wine(return_X_y=True),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "iris": datasets.load_iris(return_X_y=True),
        "wifi": (wifi.samples, wifi.labels),
    }
    peers = [make_pipeline(StandardScaler(), KNeighborsClassifier(count)) for count in (1, 5)]
    folds, scores = StratifiedKFold(5, shuffle=True, random_state=seed), []
    for name, rows in sets.items():
        each = [cross_val_score(c, *rows, cv=folds).mean() for c in [NNIN(), *peers]]
        scores.append([*each, max(each[1:])])
        yield [name, *(f"{score:.2%}" for score in scores[-1])]
    yield ["mean", *(f"{score:.2%}" for score in np.mean(scores, axis=0))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the tables that docs/figures.md lists")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    data, seed, parts = vars(parser.parse_args()).values()
    with workspace() as work:
        if "accuracy" in parts or "builds" in parts:
            header = ("Table", "Units", "Bits", "Float", "RTL", "Best k-NN", "Mismatches")
            print_table((*header, "Min certified / agrees", "Training"), accuracy(data, work, seed))
        if "builds" in parts:
            model, test = work / "letter.npz", data / "letter-test.csv"
            print_table(BUILD_HEADER, [build_row(model, test, "icebreaker", work)])
        if "options" in parts:
            header = ("Product", "Finder", "Output layer", "Float", "RTL", "Mismatches")
            print_table((*header, "Clocks a sample", "Benches passed"), options(data, work))
        if "unseen" in parts:
            print_table(("Table", "NNIN", "1-NN", "5-NN", "The better k-NN"), unseen(data, seed))


if __name__ == "__main__":
    main()

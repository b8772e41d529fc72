"""NOSDIC on UCI letter, each of its options, and the speed of the two simulators.

python benchmarks/nosdic.py DATA_FOLDER
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from measure import nearfab, print_table, workspace

from nearfab import modelfile, tables
from nearfab.golden import FINDERS, Design, EngineShape
from nearfab.sim import benches
from nearfab.sim.batch import Simulator


def accuracy(data: Path, work: Path, seeds: int) -> Iterator[list[object]]:
    for seed in range(seeds):
        model = work / f"letter-{seed}.npz"
        trained = nearfab(
            *("train", data / "letter-train.csv", "-o", model, "--network", "nosdic"),
            *("--board", "icebreaker", "--rate", 1_200_000, "--seed", seed),
        )
        report = nearfab("compare", model, data / "letter-test.csv", "--json").report
        sizes = modelfile.read(model).network.format
        scores = [*report["accuracy"].values(), max(report["baselines"].values())]
        yield [
            *(seed, sizes.units, sizes.bits, f"{trained.seconds:.0f}"),
            *(f"{score:.2%}" for score in scores),
            report["mismatches"],
        ]


def finders(data: Path, work: Path) -> Iterator[list[object]]:
    model, test = work / "satellite.npz", data / "satellite-test.csv"
    for power in (1, 2):
        for finder in FINDERS:
            nearfab(
                *("train", data / "satellite-train.csv", "-o", model, "--network", "nosdic"),
                *("--units", 24, "--bits", 5, "--power", power, "--finder", finder),
            )
            report = nearfab("compare", model, test, "--json").report
            passed = nearfab("sim", model, test).output.count("PASS")
            scores = f"{report['accuracy']['rtl']:.2%}", report["mismatches"]
            yield [power, finder, *scores, f"{report['cycles_per_sample']:.1f}", passed]


def simulators(model_file: Path, test: Path) -> Iterator[list[object]]:
    model = modelfile.read(model_file)
    design = Design(model.network, EngineShape(model.network.format, 2, 16))
    levels = model.levels(tables.read_for(model, test).samples)
    icarus = benches.core(design, levels[:100]).run().cycles_per_second
    compiled = Simulator(design).run(levels).cycles_per_second
    yield [design.shape.lanes, f"{icarus:,.0f}", f"{compiled:,.0f}", f"{compiled / icarus:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds letter- and satellite-train.csv, -test.csv")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    data = arguments.data
    with workspace() as work:
        test = data / "letter-test.csv"
        header = ("Seed", "Units", "Bits", "Train, s", "Float", "Golden", "RTL", "Best k-NN")
        print_table((*header, "Mismatches"), accuracy(data, work, arguments.seeds))
        model = work / "letter-0.npz"
        header = ("Power", "Finder", "RTL", "Mismatches", "Clocks a sample", "Benches passed")
        print_table(header, finders(data, work))
        print_table(("Lanes", "cocotb on Icarus", "Compiled", "Ratio"), simulators(model, test))


if __name__ == "__main__":
    main()

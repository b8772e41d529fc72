"""The demo: the whole path from data to bitstream, on scikit-learn's digits."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from nearfab import output_kinds, storage, tools
from nearfab.bitstream import Build, build, list_build_files
from nearfab.boards import board_named
from nearfab.comparison import Comparison, compare
from nearfab.errors import MismatchError
from nearfab.export import list_verilog_files, write_verilog
from nearfab.fitting import train
from nearfab.golden import Model
from nearfab.outputs import OutputFiles, require_model_replaceable
from nearfab.sim import compiled

BOARD = "icebreaker"


class Demo(NamedTuple):
    model: Model
    comparison: Comparison
    verilog: list[Path]
    build: Build


def demo(folder: storage.PathLike = "demo", *, force: bool = False) -> Demo:
    """Train, compare through the RTL, write Verilog and build, leaving every file in `folder`.

    A file that nearfab did not write is replaced only with `force`.
    """
    folder = Path(folder)
    storage.require_writable(folder, folder=True)
    digits = load_digits(as_frame=True).frame.astype(int)
    parts = train_test_split(digits, test_size=0.3, stratify=digits.target, random_state=0)
    names = ("digits-train.csv", "digits-test.csv")
    tables = {
        name: part.to_csv(index=False).encode() for name, part in zip(names, parts, strict=True)
    }
    model_path = folder / "digits.npz"
    require_model_replaceable(model_path, force=force)
    OutputFiles(folder / "verilog", list_verilog_files(), force).require_replaceable()
    OutputFiles(folder / BOARD, list_build_files(board_named(BOARD)), force).require_replaceable()
    OutputFiles(folder, dict.fromkeys(tables, output_kinds.DEMO_TABLE), force).write(tables)

    # On a new machine each tool first compiles itself, which can go on during training.
    # One that fails here fails again, and is reported, where it is needed.
    with ThreadPoolExecutor() as pool:
        for tool in ("yosys", board_named(BOARD).family.nextpnr):
            pool.submit(tools.prepare, tool)
        pool.submit(compiled.prepare)
        classifier = train(folder / names[0], board=BOARD)
        classifier.save(model_path, force=force)
        building = pool.submit(build, classifier, folder / BOARD, force=force)
        comparison = compare(classifier, folder / names[1])
        if comparison.mismatches:
            raise MismatchError(
                f"the RTL differs from the golden model: {comparison.first_mismatch}"
            )
        verilog = write_verilog(classifier, folder / "verilog", force=force)
        return Demo(classifier.model_, comparison, verilog, building.result())

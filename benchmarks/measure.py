"""What the benchmarks share: running a command as a user would, and printing a table."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from nearfab import caching

# From a small process, since a child's peak memory starts at its parent's.
_METER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(time.perf_counter() - start, usage.ru_maxrss, file=sys.stderr)
sys.exit(bool(status))
"""


class Run(NamedTuple):
    output: str
    seconds: float
    peak_mb: float

    @property
    def report(self) -> Any:
        return json.loads(self.output)


def data_and_parts(description: str | None, parts: Sequence[str]) -> tuple[Path, Sequence[str]]:
    """From the command line: the folder of data sets, and which of `parts` to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds the sets that docs/figures.md lists")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    arguments = parser.parse_args()
    return arguments.data, arguments.only


@contextmanager
def workspace() -> Iterator[Path]:
    """A folder with a cache of its own, so that builds are timed and not recalled."""
    with tempfile.TemporaryDirectory() as folder:
        tools = caching.cache_root() / "tools"
        tools.mkdir(exist_ok=True)
        os.environ["NEARFAB_CACHE"] = str(Path(folder, "cache"))
        (caching.cache_root() / "tools").symlink_to(tools)
        yield Path(folder)


def nearfab(*arguments: object) -> Run:
    return python("-m", "nearfab", *arguments)


def python(*arguments: object) -> Run:
    """In a new process, start-up included. A failure ends the benchmark."""
    command = [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        status = subprocess.call(
            [sys.executable, "-S", "-c", _METER, *command], stdout=output, stderr=messages
        )
        output.seek(0)
        messages.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{messages.read()}")
        seconds, peak = map(float, messages.read().split()[-2:])
        return Run(output.read(), seconds, peak * (1e-6 if sys.platform == "darwin" else 1.024e-3))


def print_machine() -> None:
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, each row as soon as it is measured."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


BUILD_HEADER = ("Board", "Lanes", "Cells", "RAMs", "MHz (fmax)", "Clocks a sample (counted)")
BUILD_HEADER += ("Samples a second", "G terms a second", "M a cell", "RTL", "Build, s")


def build_row(model: object, test: object, board: str, folder: object) -> list[object]:
    run = nearfab("build", model, "--board", board, "-o", folder, "--json")
    built = run.report
    counted = nearfab("compare", model, test, "--board", board, "--json").report
    return [
        *(board, built["lanes"], f"{built['luts']:,}", built["brams"]),
        f"{built['clock_mhz']:.1f} ({built['fmax_mhz']:.1f})",
        f"{built['cycles_per_sample']:.8g} ({counted['cycles_per_sample']:.8g})",
        f"{built['samples_per_second']:,.0f}",
        f"{built['terms_per_second'] / 1e9:.3g}",
        f"{built['terms_per_second'] / built['luts'] / 1e6:.2f}",
        f"{counted['accuracy']['rtl']:.2%}",
        f"{run.seconds:.0f}",
    ]

"""What the tests of several subjects do alike."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

from nearfab.golden.core import Core, frame

ROOT = Path(__file__).parents[1]
_MOST_CLOCKS = 200_000


def assert_passes(bench):
    """A bench raises at a mismatch. This adds that it was not nearly empty."""
    checked = bench.run()
    assert checked.values > 2 * checked.cycles > 200, checked


def icarus(folder, *sources, generation="-g2005"):
    subprocess.run(["iverilog", generation, "-o", "tb", *sources], cwd=folder, check=True)
    return subprocess.run(["vvp", "tb"], cwd=folder, capture_output=True, text=True, check=False)


def assert_bench_passes(folder, *sources):
    """An exported bench, as Verilog and as SystemVerilog."""
    for generation in ("-g2005", "-g2012"):
        run = icarus(folder, *sources, generation=generation)
        assert (run.returncode, run.stdout.splitlines()[0]) == (0, "PASS"), run.stdout


def compile_c(source, directory):
    """Return the library of a C99 `source` that may include the headers in `directory`."""
    (directory / "use.c").write_text(source)
    flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC"]
    command = [sys.executable, "-m", "ziglang", "cc", *flags, "use.c", "-o", "use.so"]
    subprocess.run(command, cwd=directory, check=True)
    return ctypes.CDLL(directory / "use.so")


def compute_c_levels(directory, samples):
    """Return the levels of integer `samples` from both functions of nearfab_core.h."""
    library = compile_c(
        """#include "nearfab_core.h"
        int level(int feature, double x) { return nearfab_core_level(feature, x); }
        int whole_level(int feature, int32_t x) { return nearfab_core_whole_level(feature, x); }
        """,
        directory,
    )
    return [
        np.array([[call(index, cast(x)) for index, x in enumerate(row)] for row in samples])
        for call, cast in ((library.level, ctypes.c_double), (library.whole_level, int))
    ]


def output(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path}
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def example(script, folder, *arguments):
    return output([sys.executable, ROOT / "examples" / script, *arguments], folder)


def split(samples, labels):
    return train_test_split(samples, labels, test_size=0.3, stratify=labels, random_state=1)


def clocked_results(design, levels):
    """The golden core's results and errors at full rate, and the clock that each came on."""
    beats = [beat for sample in design.frames(levels) for beat in frame(sample)][::-1]
    core, clocks, words = Core(design), [], []
    for clock in range(_MOST_CLOCKS):
        if core.output:
            clocks.append(clock)
            words.append(list(core.output["tdata"].to_bytes(design.result_bytes, "little")))
        if len(clocks) == len(levels):
            break
        core.tick(beats.pop() if beats and core.ready(True) else None, True)
    return *design.decode(np.array(words)), clocks


def whole_levels(scaling, readings):
    """The manual's formula for a microcontroller, in integers alone."""
    low, high = scaling.low.astype(int), scaling.high.astype(int)
    left, right = np.maximum(-scaling.shift, 0), np.maximum(scaling.shift, 0).astype(int)
    scaled = (np.clip(readings, low, high) - low) * scaling.multiplier << left
    return np.minimum((scaled + (1 << right >> 1)) >> right, (1 << scaling.bits) - 1)

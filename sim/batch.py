"""Whole data sets through the RTL, in the compiled simulator."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from nearfab import hdl, progress
from nearfab.errors import MismatchError
from nearfab.golden import Design, Results
from nearfab.golden.arithmetic import Ints
from nearfab.golden.core import Bytes
from nearfab.sim.compiled import NUMBER, PLATFORM, POINTER, library
from nearfab.sim.verilog import CORE_NAME, to_rtlil

_CHUNK_TERMS = 1 << 22  # under a second. Chunks run on all cores, and Ctrl-C works between them.


class Streamed(NamedTuple):
    """The RTL's answers, and the clocks that it was counted to take."""

    results: Results
    error: Ints
    cycles_per_sample: float
    latency_cycles: int
    cycles_per_second: float


class Simulator:
    """The core that is exported and built, compiled with its lanes' tables looked up."""

    def __init__(self, design: Design) -> None:
        self.design = design
        rtlil = to_rtlil(hdl.Core(design, port=False), CORE_NAME, PLATFORM)
        self._stream = library("batch.cc", {"design.il": rtlil}).stream
        self._stream.restype = NUMBER
        self._stream.argtypes = [POINTER, POINTER, NUMBER, NUMBER, POINTER, NUMBER, POINTER, NUMBER]

    def _chunk(self, rows: Ints) -> tuple[Bytes, Ints]:
        """Their results, and the clock of each that was sent."""
        design, shape = self.design, self.design.shape
        # A repeat of the first row goes ahead, so each row has an interval to count.
        # Others fill the last pass.
        filling = rows[:1].repeat(-len(rows) % shape.sample_lanes, axis=0)
        beats, lengths = design.beats(np.concatenate([rows[:1], rows, filling]))
        results = np.zeros((len(lengths), design.result_bytes), np.uint8)
        clocks = np.zeros(len(lengths), np.int64)
        sent = beats, lengths, len(lengths), design.beat_bytes
        came = self._stream(*sent, results, design.result_bytes, clocks, shape.patience_cycles)
        return results[1 : 1 + len(rows)], clocks[:came]

    def run(self, levels: Ints) -> Streamed:
        """Classify one or more rows of `levels`, sent as fast as the core takes them."""
        shape, words = self.design.shape, []
        cycles = steady_cycles = intervals = latency_cycles = 0
        size = max(8, int(_CHUNK_TERMS / (shape.cycles_per_sample * max(shape.lanes, 64))))
        starts, began = range(0, len(levels), size), time.perf_counter()
        pool = ThreadPoolExecutor(os.cpu_count())
        with progress.step("Simulating the RTL", len(levels)) as advance, ExitStack() as stack:
            stack.callback(pool.shutdown, cancel_futures=True)
            chunks = pool.map(self._chunk, (levels[start : start + size] for start in starts))
            for start, (results, clocks) in zip(starts, chunks, strict=True):
                if len(clocks) <= len(results):
                    raise MismatchError(
                        f"the RTL gave no result for sample {start + max(len(clocks), 1)} "
                        f"within {shape.patience_cycles:,} clocks"
                    )
                words.append(results)
                cycles += int(clocks[-1])
                steady_cycles += int(clocks[-shape.sample_lanes] - clocks[0])
                intervals += len(clocks) - 1
                latency_cycles = max(latency_cycles, int(clocks[0]))
                advance(len(results))
        rate = cycles / (time.perf_counter() - began)
        decoded = self.design.decode(np.concatenate(words))
        return Streamed(*decoded, steady_cycles / intervals, latency_cycles, rate)

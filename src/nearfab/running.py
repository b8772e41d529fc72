"""Running a model: for its labels, or through the benches."""

import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Unpack

import numpy as np
from numpy.typing import NDArray

from nearfab import output_kinds, progress, storage
from nearfab.boards import CoreOptions, design_for
from nearfab.boards.choice import target_for
from nearfab.errors import InputError, MismatchError, require_choice, require_range
from nearfab.golden import Design, Results
from nearfab.golden.arithmetic import Ints
from nearfab.inference import classify_data
from nearfab.inputs import DataLike, ModelLike, as_model, as_samples
from nearfab.outputs import OutputFiles

if TYPE_CHECKING:
    from nearfab.sim.bench import Checked

BACK_ENDS = ("golden", "rtl")
_DEFAULT_SAMPLES = 100
_DEFAULT_LANE_CYCLES = 2_000_000  # about what Icarus gets through in 15 seconds


def classify(
    model: ModelLike,
    data: DataLike,
    *,
    on: str = "golden",
    label: str | None = None,
    **core: Unpack[CoreOptions],
) -> Results:
    """Each sample's class index, winning unit and distance, and the rest of `Results`.

    `on` is "golden", "rtl", or the serial port of a device that holds the model.
    """
    opened, on = as_model(model), os.fspath(on)
    if (on := on.lower() if on.lower() in BACK_ENDS else on) not in BACK_ENDS:
        if not re.search(r"[/\\]|^com\d", on, re.IGNORECASE):
            raise InputError(f"--on must be one of golden, rtl, or a serial port, not {on!r}")
        from nearfab.device import Device

        with Device(on) as device:
            return device.classify(opened, data, label=label)
    run = opened.network.classify if on == "golden" else _in_rtl(design_for(opened, **core))
    return classify_data(opened, data, label, run)


def _in_rtl(design: Design) -> Callable[[Ints], Results]:
    from nearfab.sim.batch import Simulator

    simulator = cache(lambda: Simulator(design))  # not compiled for a file that cannot be read

    def run(levels: Ints) -> Results:
        streamed = simulator().run(levels)
        if streamed.error.any():
            raise MismatchError("the RTL flagged a sample as misframed")
        return streamed.results

    return run


def predict(model: ModelLike, data: DataLike, **options: Any) -> NDArray[Any]:
    """Each sample's label, or None for a blank image. The options are those of `classify`."""
    opened = as_model(model)
    opened.require_units()
    return opened.get_labels(classify(opened, data, **options).label)


def simulate(
    model: ModelLike,
    data: DataLike,
    *,
    samples: int | None = None,
    simulator: str = "icarus",
    waves: storage.PathLike | None = None,
    seed: int = 0,
    label: str | None = None,
    force: bool = False,
    **core: Unpack[CoreOptions],
) -> list["Checked"]:  # noqa: UP037  # quoted, so that inspect.signature works
    """Hold each block and the whole core to the golden model on every clock, in cocotb.

    `samples` rows are taken evenly from `data`: by default 100, or fewer for a slow core.
    Raises MismatchError at the first difference. `waves` gets the waveform of the bench that
    failed, or else of the core's. It replaces a file that is no such waveform only with `force`.
    """
    from nearfab.sim import benches
    from nearfab.sim.bench import AxiBench
    from nearfab.sim.simulators import SIMULATORS

    require_choice("simulator", simulator := simulator.lower(), SIMULATORS)
    require_range("seed", seed, 0, 2**63 - 1)
    if waves is not None:
        waveform_file = OutputFiles.for_file(
            waves, output_kinds.WAVEFORM, force=force, inputs=[model, data]
        )
        waveform_file.require_replaceable()
    model = as_model(model)
    levels = model.levels(as_samples(model, data, label))
    design = design_for(model, **core)
    if samples is None:
        lane_cycles = design.shape.usual_cycles * max(design.shape.lanes, 32)
        samples = min(max(int(_DEFAULT_LANE_CYCLES / lane_cycles), 1), _DEFAULT_SAMPLES)
    require_range("samples", samples, 1, 10**9)
    rows = np.linspace(0, len(levels) - 1, min(samples, len(levels))).astype(int)
    SIMULATORS[simulator].require()
    waves_path = None if waves is None else Path(waves)

    passed = []
    for bench in benches.for_design(design, levels[rows], seed):
        # The waveform is written only once, so that `waves` can be a FIFO.
        is_core = isinstance(bench, AxiBench)
        with progress.step(f"Checking the {bench.name} on every clock"):
            result = bench.run(
                seed=seed, waves=waves_path, waves_if_passed=is_core, simulator=simulator
            )
        passed.append(result)
    return passed


def _print_at_once(line: str) -> None:
    print(line, flush=True)


def serve(
    model: ModelLike,
    announce: Callable[[str], object] = _print_at_once,
    **core: Unpack[CoreOptions],
) -> NoReturn:
    """Run the chip that `build` would make behind a pseudo-terminal, whose name `announce` gets."""
    from nearfab.boards import virtual

    model = as_model(model)
    design = design_for(model, **core)
    virtual.serve(
        virtual.chip(design, virtual.bit_cycles_on(design, target_for(model, **core).board)),
        announce,
    )

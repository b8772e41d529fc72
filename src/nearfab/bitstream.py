"""Building a model into a board's bitstream, and loading that."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Unpack

from nearfab import caching, digests, output_kinds, progress, storage, tools
from nearfab.boards import Board, CoreOptions, board_named, design_for, flow
from nearfab.boards.choice import target_for
from nearfab.boards.driver import link_cycles
from nearfab.boards.verify import exercise, netlist_chip
from nearfab.errors import InputError, ToolError
from nearfab.export import describe, to_json
from nearfab.golden import Design
from nearfab.inputs import ModelLike, as_model
from nearfab.outputs import OutputFiles
from nearfab.targets import read_report


@dataclass(frozen=True)
class Build:
    """A bitstream that meets timing. Rates are the core's, at `clock_mhz` and at worst."""

    board: str
    bitstream: str
    clock_mhz: float
    fmax_mhz: float
    luts: int
    ffs: int
    brams: int
    dsps: int
    sprams: int
    starts_empty: bool
    lanes: int
    units: int
    classes: int
    cycles_per_sample: float
    latency_cycles: int
    samples_per_second: float
    terms_per_second: float
    baud: int
    link_samples_per_second: float
    verified: str | None
    tools: dict[str, str]
    seed: int


def list_build_files(board: Board) -> dict[str, output_kinds.OutputKind]:
    """Return the kind of each file that `build` writes, by file name."""
    return {board.family.bitstream: output_kinds.BITSTREAM, "build.json": output_kinds.BUILD_REPORT}


def build(
    model: ModelLike,
    folder: storage.PathLike,
    *,
    verify: bool = False,
    force: bool = False,
    **core: Unpack[CoreOptions],
) -> Build:
    """Write the bitstream, and beside it `build.json`, at the highest clock that meets timing.

    With `verify`, the driver's traffic first goes through the synthesized netlist, and a
    difference raises MismatchError. A file that nearfab did not write is replaced only with
    `force`.

    Raises FitError before synthesis where the model cannot fit, and TimingError where no clock
    that gives the rate is met.
    """
    inputs = [model]
    model, folder = as_model(model), Path(folder)
    chosen, wanted = target_for(model, **core)
    if chosen is None:
        raise InputError("the model was trained for no board, so the build needs --board")
    storage.require_writable(folder, folder=True)
    output_files = OutputFiles(folder, list_build_files(chosen), force, inputs)
    output_files.require_replaceable()
    design = design_for(model, **core)
    routed = flow.close_timing(design, chosen, wanted)
    verified = None
    if verify:
        chip = netlist_chip(design, chosen, routed)
        with progress.step("Running the driver against the netlist"):
            exercise(chip, design)
        verified = "netlist" if chosen.family.models_ram else "netlist, with block RAM unmapped"

    shape, bitstream, hz = design.shape, chosen.family.bitstream, routed.pll.hz
    rate, baud = hz / shape.cycles_per_sample, chosen.baud(hz)
    result = Build(
        board=chosen.name,
        bitstream=str(folder / bitstream),
        clock_mhz=hz / 1e6,
        fmax_mhz=routed.fmax_hz / 1e6,
        **routed.used,
        starts_empty=shape.starts_empty,
        lanes=shape.lanes,
        units=shape.format.units,
        classes=shape.format.classes,
        cycles_per_sample=shape.cycles_per_sample,
        latency_cycles=shape.latency_cycles,
        samples_per_second=rate,
        terms_per_second=rate * shape.format.terms,
        baud=baud,
        link_samples_per_second=hz / link_cycles(design, hz / baud),
        verified=verified,
        tools=flow.tool_versions(chosen),
        seed=routed.seed,
    )
    report = {**asdict(result), "bitstream": bitstream, "core": describe(model, design)}
    contents = {bitstream: (routed.folder / bitstream).read_bytes(), "build.json": to_json(report)}
    output_files.write(contents)
    caching.write_record(_get_record_path(design, chosen.name), asdict(result))
    return result


def _get_record_path(design: Design, board: str) -> Path:
    shape = design.shape
    lanes = shape.sample_lanes, shape.unit_lanes, shape.feature_lanes
    engine = "-".join(map(str, (*lanes, shape.format.units, shape.format.classes)))
    directory = caching.cache_root() / "built" / digests.hash_package_source()[:24]
    return directory / f"{design.fingerprint:08x} {engine} {board}"


def last_build(design: Design, board: str | None) -> Build | None:
    """Of that very core, or with no board of its model, while the cache has an intact record."""
    record_path = _get_record_path(design, board or "")
    pattern = record_path.name if board else f"{design.fingerprint:08x} *"
    paths = sorted(record_path.parent.glob(pattern), key=lambda path: path.stat().st_mtime)
    for path in reversed(paths):
        if (record := caching.read_record(path)) is not None:
            return Build(**record)
    return None


def flash(folder: storage.PathLike, *, persistent: bool = False) -> None:
    """Load a build with openFPGALoader: into volatile memory, or if `persistent` into flash."""
    folder = Path(folder)
    board = board_named(read_report(folder / "build.json").get("board", ""))
    storage.require_file(bitstream := folder / board.family.bitstream)
    if not board.loader_options:
        raise InputError(f"{board.name} has no loader_options, which openFPGALoader needs")
    if not (loader := shutil.which("openFPGALoader")):
        raise ToolError(
            "openFPGALoader is not installed: run `sudo apt install openfpgaloader` or "
            "`brew install openfpgaloader`"
        )
    logs = caching.cache_root() / "flash"
    logs.mkdir(exist_ok=True)
    memory = "--write-flash" if persistent else "--write-sram"
    with progress.step(f"Loading {board.name}"):
        tools.run(
            "openFPGALoader",
            [loader, *board.loader_options, memory, str(bitstream.resolve())],
            logs,
        )

"""The core as Verilog, with its description and a bench of its own."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from nearfab import hdl, output_kinds, progress, storage
from nearfab.boards import CoreOptions, design_for
from nearfab.c_header import c_header
from nearfab.errors import FitError, InputError
from nearfab.golden import Design, Model, ScaledShape, port, schemas
from nearfab.golden.protocol import Description
from nearfab.inputs import ModelLike, as_model
from nearfab.outputs import OutputFiles
from nearfab.sim.testbench import testbench
from nearfab.sim.verilog import CORE_NAME, require_module_name, to_verilog
from nearfab.targets import read_report


def _describe_port(design: Design) -> dict[str, Any]:
    bases, places = port.bases(design.setup), {**port.REGISTERS, "teach": port.TEACH}
    return {
        "address_bits": port.address_bits(design.setup),
        "registers": {
            name: {"address": at.start, "bytes": at.stop - at.start} for name, at in places.items()
        },
        "stores": {
            name: {
                "address": bases[name],
                **dict(zip(("words", "lanes", "fields"), store.words.shape, strict=True)),
                "field_bits": store.bits,
                "lane_stride": store.lane_bytes,
                "word_stride": 1 << store.place_bits,
            }
            for name, store in design.setup.stores.items()
        },
    }


def describe(model: Model, design: Design) -> dict[str, Any]:
    """All that a sender and a receiver need to know. docs/core.md explains each field."""
    shape = design.shape
    return {
        "network": model.network.family,
        "arch": model.settings.get("arch", "engine"),
        "format": schemas.get_values(shape.format, schemas.NETWORKS[shape.format.name].format),
        "unit_lanes": shape.unit_lanes,
        "feature_lanes": shape.feature_lanes,
        "sample_lanes": shape.sample_lanes,
        "starts_empty": shape.starts_empty,
        "cycles_per_sample": shape.cycles_per_sample,
        "latency_cycles": shape.latency_cycles,
        "input": {
            "tdata_bits": 8 * design.beat_bytes,
            "beats_per_sample": shape.slices,
            "features_per_beat": shape.feature_lanes,
            "feature_bits": shape.feature_bits,
            "feature_stride_bits": 8 * design.feature_bytes,
            **shape.describe_input(),
        },
        "output": {
            "tdata_bits": 8 * design.result_bytes,
            "fields": {
                name: {"offset": 8 * design.result_fields[name].start, "bits": bits}
                for name, bits in shape.format.result_bits.items()
            },
        },
        "port": _describe_port(design) if shape.reloadable else None,
        "description": Description.of(design, 0).to_bytes().hex(),
        "model": f"{design.fingerprint:08x}",
        "max_known": design.network.max_known,
        "labels": model.labels.tolist(),
        "features": model.columns,
        "scaling": model.describe_scaling(),
    }


def to_json(content: Any) -> bytes:
    return (json.dumps(content, indent=2, default=lambda value: value.item()) + "\n").encode()


def list_verilog_files(name: str = CORE_NAME) -> dict[str, output_kinds.OutputKind]:
    """Return the kind of each file that `write_verilog` writes, by file name."""
    return {
        f"{name}.v": output_kinds.CORE,
        f"{name}.json": output_kinds.CORE_DESCRIPTION,
        f"{name}_tb.v": output_kinds.TESTBENCH,
        f"{name}.h": output_kinds.C_HEADER,
    }


def _note_empty_core(design: Design) -> None:
    load_instructions = "through its Wishbone port, with the writes that nearfab.port_writes gives"
    if design.network.format.units == 0:
        progress.note(
            "The core starts empty, as the model has no units: teach it, or load a model "
            f"{load_instructions}"
        )
    elif design.shape.starts_empty:
        progress.note(
            "The core starts empty, as its weights are in SPRAM: it gives no answers until the "
            f"model is loaded {load_instructions}"
        )


def write_verilog(
    model: ModelLike,
    folder: storage.PathLike,
    *,
    name: str = CORE_NAME,
    reading_bits: int | None = None,
    force: bool = False,
    **core: Unpack[CoreOptions],
) -> list[Path]:
    """Write the module `name` as `name`.v, with its .json, _tb.v and .h, and return those paths.

    With `reading_bits`, the core takes raw signed readings of that width, and scales them itself.
    A file that nearfab did not write is replaced only with `force`.
    """
    inputs = [model]
    model, folder = as_model(model), Path(folder)
    require_module_name(name)
    storage.require_writable(folder, folder=True)
    output_files = OutputFiles(folder, list_verilog_files(name), force, inputs)
    output_files.require_replaceable()
    design = design_for(model, **core)
    if reading_bits is not None:
        design = replace(design, shape=ScaledShape(design.shape, model.scaling, reading_bits))
    description = to_json({"module": name, **describe(model, design)})
    with progress.step("Writing Verilog"):
        verilog = output_kinds.CORE_MARKER + to_verilog(hdl.Core(design), name)
        contents = {
            f"{name}.v": verilog.encode(),
            f"{name}.json": description,
            f"{name}_tb.v": testbench(design, name).encode(),
            f"{name}.h": c_header(model, design, name).encode(),
        }
    output_files.write(contents)
    _note_empty_core(design)
    return [folder / file for file in contents]


def port_writes(model: ModelLike, exported: storage.PathLike) -> list[tuple[int, bytes]]:
    """The addresses and bytes that, written in order, load `model` into the core in that folder."""
    model, report = as_model(model), read_report(Path(exported))
    if (shape := report["engine"].engine) is None:
        raise InputError(f"{exported}: the core is wired, so it has no port")
    if model.network.format.range_check and not shape.format.range_check:
        raise FitError(
            f"{exported}: the core has no range check, which a model with --reject needs: export "
            "it again from a model with --reject"
        )
    if "raw_readings" in (inputs := report["core"]["input"]):
        shape = ScaledShape(shape, model.scaling, inputs["feature_bits"], inputs.get("segments", 0))
    return port.writes(Design(model.network, shape, model.fingerprint()).setup)

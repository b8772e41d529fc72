"""The command line. Each command is a thin call to a public function."""

import atexit
import gc
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import nearfab
from nearfab import cli_device, progress, streams, summaries
from nearfab.cli_options import (
    AsJson,
    Board,
    DataFile,
    Folder,
    Force,
    Label,
    ModelFile,
    OutputModel,
    Rate,
    Seed,
    chooses_core,
    gives_roles,
    option,
)
from nearfab.errors import InputError, MismatchError, NearfabError

app = typer.Typer(
    help=nearfab.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def _prepare_command() -> None:
    # Not in `main`, so that `--help` does not wait for these imports.
    from nearfab import signals

    signals.install_stop_handlers()


@app.command()
def demo(output: Folder = Path("demo"), force: Force = False) -> None:
    """Train, check, write Verilog and build, on bundled data."""
    with progress.shown():
        result = nearfab.demo(output, force=force)
    print(summaries.trained(result.model))
    print(summaries.compared(result.comparison))
    print(f"{'Verilog':<20}{result.verilog[0]}")
    print(summaries.built(result.build))


@app.command()
@gives_roles
def train(
    data: DataFile,
    output: OutputModel,
    network: Annotated[
        str | None, option("nnin (default for a table), nosdic, or honn for images.")
    ] = None,
    arch: Annotated[str | None, option("engine (default), or wired for a sample a clock.")] = None,
    board: Board = None,
    rate: Rate = None,
    max_luts: Annotated[
        int | None,
        option("The most area of a wired core, or with --arch engine, cells on the board."),
    ] = None,
    runner_up: Annotated[
        bool | None, option("For a wired core. Default: unless --max-luts.")
    ] = None,
    like: Annotated[
        Path | None,
        option("A model, or a build's folder, whose engine it must fit.", metavar="MODEL"),
    ] = None,
    reject: Annotated[
        float | None,
        option("Mark far samples unknown, and at most this share of usual ones.", metavar="RATE"),
    ] = None,
    ranges: Annotated[
        list[str] | None,
        option(
            "Values that a feature's levels must cover, for classes learnt later. May be repeated.",
            "--range",
            metavar="COLUMN=LOW:HIGH",
        ),
    ] = None,
    units: Annotated[int | None, option("Units over all classes. Default: chosen.")] = None,
    bits: Annotated[int | None, option("Bits of inputs and units, 1-16. Default: chosen.")] = None,
    power: Annotated[int | None, option("NOSDIC's n in |e - p|^n: 1 (default) or 2.")] = None,
    finder: Annotated[str | None, option("tree (default), decrement or stepped.")] = None,
    rule: Annotated[
        str | None,
        option(
            "For NOSDIC: prototypes (default) or grow. "
            "For HONN: discriminant, log, averaged or perceptron; default: chosen."
        ),
    ] = None,
    product: Annotated[str | None, option("For NNIN: log (default), direct or min.")] = None,
    output_layer: Annotated[str | None, option("For NNIN: identity (default) or trained.")] = None,
    triangles: Annotated[str | None, option("For HONN: equal (default) or similar.")] = None,
    levels: Annotated[int | None, option("For HONN: steps of a side. Default: chosen.")] = None,
    pixels: Annotated[int | None, option("For HONN: thin to so many; 0 keeps all.")] = None,
    normalise: Annotated[
        bool | None, option("For HONN: one size for all. Default: chosen.")
    ] = None,
    holes: Annotated[bool | None, option("For HONN: keep inner edges. Default: chosen.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    force: Force = False,
    **roles: Any,
) -> None:
    """Train a model on a table of labelled samples, or a folder with a subfolder for each class."""
    from nearfab import fitting, outputs
    from nearfab.training_summary import summarise_training

    words = {"network": network, "arch": arch, "board": board, "finder": finder, "rule": rule}
    words |= {"product": product, "output_layer": output_layer, "triangles": triangles}
    options: dict[str, Any] = {
        name: word.lower() for name, word in words.items() if word is not None
    }
    numbers: dict[str, Any] = {"rate": rate, "units": units, "bits": bits, "power": power}
    numbers |= {"levels": levels, "pixels": pixels, "normalise": normalise, "holes": holes}
    numbers |= {"max_luts": max_luts, "runner_up": runner_up, "reject": reject, "like": like}
    numbers |= {"range": ranges or None}
    options |= {name: number for name, number in numbers.items() if number is not None}
    try:
        outputs.require_model_replaceable(output, force=force, inputs=[data])
    except InputError:
        # --force is not suggested for a command that would fail anyway.
        fitting.check_training_input(data, **options, **roles)
        raise
    with progress.shown():
        classifier = nearfab.train(data, random_state=seed, **options, **roles)
    classifier.save(output, force=force)
    if as_json:
        print(json.dumps(asdict(summarise_training(classifier.model_)), indent=2))
    else:
        print(summaries.trained(classifier.model_))


@app.command()
@chooses_core
def predict(
    model: ModelFile,
    data: DataFile,
    on: Annotated[str, option("golden (default), rtl, or the serial port of a device.")] = "golden",
    label: Label = None,
    **core: Any,
) -> None:
    """Print each row's label, winning unit, distance and runner-up as CSV."""
    from nearfab import modelfile
    from nearfab.golden import ImageModel

    opened, files = modelfile.read(model), None
    opened.require_units()
    if isinstance(opened, ImageModel):
        from nearfab import images

        files = list(map(str, images.files_in(data)))
    with progress.shown():
        results = nearfab.classify(opened, files or data, on=on, label=label, **core)
    summaries.write_predictions(opened, results, files, sys.stdout)


@app.command()
@chooses_core
def compare(
    model: ModelFile,
    data: DataFile,
    as_json: AsJson = False,
    html: Annotated[Path | None, option("Also write a report.", metavar="FILE")] = None,
    train: Annotated[
        Path | None, option("The table for k-NN. Default: the model's training file.")
    ] = None,
    label: Label = None,
    force: Force = False,
    **core: Any,
) -> None:
    """Run all rows through the RTL, and compare with float, golden and k-NN."""
    with progress.shown():
        result = nearfab.compare(
            model, data, train=train, html=html, label=label, force=force, **core
        )
    print(json.dumps(asdict(result), indent=2) if as_json else summaries.compared(result))
    if result.mismatches:
        raise MismatchError(f"the RTL differs from the golden model: {result.first_mismatch}")


@app.command()
@chooses_core
def sim(
    model: ModelFile,
    data: DataFile,
    samples: Annotated[int | None, option("Rows to use. Default: up to 100.")] = None,
    simulator: Annotated[str, option("icarus (default) or verilator.")] = "icarus",
    waves: Annotated[Path | None, option("Write a .vcd or .fst waveform.", metavar="FILE")] = None,
    seed: Annotated[int, option("Of the idles, stalls and resets. Default: 0.")] = 0,
    label: Label = None,
    force: Force = False,
    **core: Any,
) -> None:
    """Check each block and the core against the golden model on every clock."""
    with progress.shown():
        benches = nearfab.simulate(
            model,
            data,
            samples=samples,
            simulator=simulator,
            waves=waves,
            seed=seed,
            label=label,
            force=force,
            **core,
        )
    print(summaries.checked(benches))


@app.command()
@chooses_core
def verilog(
    model: ModelFile,
    output: Folder,
    name: Annotated[
        str, option("Of the module and its files. Default: nearfab_core.")
    ] = "nearfab_core",
    reading_bits: Annotated[
        int | None, option("Take raw signed readings of this width, and scale them.")
    ] = None,
    force: Force = False,
    **core: Any,
) -> None:
    """Write the core as Verilog, with its description, a self-checking bench and a C header."""
    with progress.shown():
        paths = nearfab.write_verilog(
            model, output, name=name, reading_bits=reading_bits, force=force, **core
        )
    print(*paths, sep="\n")


@app.command()
@chooses_core
def build(
    model: ModelFile,
    output: Folder,
    verify: Annotated[
        bool, option("Run the driver against the synthesized netlist.", "--verify")
    ] = False,
    as_json: AsJson = False,
    force: Force = False,
    **core: Any,
) -> None:
    """Build a bitstream that meets timing."""
    with progress.shown():
        result = nearfab.build(model, output, verify=verify, force=force, **core)
    print(json.dumps(asdict(result), indent=2) if as_json else summaries.built(result))


@app.command()
@gives_roles
def explore(
    data: DataFile,
    board: Annotated[str, option("One that `nearfab boards` lists.")],
    output: Folder = Path("explore"),
    network: Annotated[str | None, option("Only this one. Default: all that can.")] = None,
    arch: Annotated[str | None, option("Only engine, or wired. Default: both.")] = None,
    cluster: Annotated[str | None, option("A Dask scheduler's address.", metavar="ADDRESS")] = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    force: Force = False,
    **roles: Any,
) -> None:
    """Train many networks, and show the front of accuracy against area and rate."""
    from nearfab import signals
    from nearfab.threads import on_cluster

    signals.start_resource_trackers()
    network, arch = network and network.lower(), arch and arch.lower()
    with progress.shown(), on_cluster(cluster):
        found = nearfab.explore(
            data, output, board=board, seed=seed, network=network, arch=arch, force=force, **roles
        )
    print(json.dumps(asdict(found), indent=2) if as_json else summaries.explored(found))


app.add_typer(cli_device.app)


def _describe_error(error: Exception) -> str:
    """Return one line, which for an operating-system error starts with its file."""
    message = str(error)
    if isinstance(error, OSError) and error.filename is not None:
        message = f"{error.filename}: {error.strerror}"
    return " ".join(message.splitlines())


def main() -> None:
    streams.configure_standard_streams()
    # A design is millions of live objects, and searching them for garbage is a third of the work.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    try:
        try:
            app(prog_name="nearfab")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        sys.exit(1)  # silently, as the reader has all that it needs
    except (NearfabError, OSError) as error:
        print(f"error: {_describe_error(error)}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))

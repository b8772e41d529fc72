"""The commands for boards, real and virtual."""

from pathlib import Path
from typing import Annotated, Any

import typer

import nearfab
from nearfab import progress, summaries
from nearfab.cli_options import (
    DataFile,
    Label,
    ModelFile,
    OutputModel,
    chooses_core,
    option,
)

app = typer.Typer()
Port = Annotated[str, option("The device's serial port.", "--port", metavar="PORT")]
ForceModel = Annotated[
    bool, option("Overwrite a file that is not a model, or that has other learnt units.", "--force")
]


@app.command()
def boards() -> None:
    """List the boards, and what each holds."""
    print(summaries.boards(nearfab.BOARDS.values()))


@app.command()
def flash(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `build` wrote.")],
    persistent: Annotated[bool, option("Write the board's flash instead.", "--persistent")] = False,
) -> None:
    """Load a bitstream into a board's volatile memory, with openFPGALoader."""
    with progress.shown():
        nearfab.flash(folder, persistent=persistent)


@app.command()
@chooses_core
def serve(
    model: ModelFile,
    **core: Any,
) -> None:
    """Run a virtual board until interrupted. The first line printed is its port."""
    with progress.shown():
        nearfab.serve(model, **core)


@app.command()
def upload(
    model: ModelFile,
    port: Port,
    discard: Annotated[bool, option("Even over learning that is in no file.", "--discard")] = False,
) -> None:
    """Load a model into a running device, with no synthesis."""
    from nearfab import modelfile

    opened = modelfile.read(model)
    with progress.shown(), nearfab.Device(port) as device:
        device.upload(opened, discard=discard)
    print(summaries.held(opened))


@app.command()
def download(
    model: ModelFile,
    port: Port,
    output: OutputModel,
    data: Annotated[
        Path | None, option("The table that was taught, to name new classes.", metavar="FILE")
    ] = None,
    label: Label = None,
    force: ForceModel = False,
) -> None:
    """Read back the model that a device holds: MODEL, and all that it has learnt since."""
    from nearfab import outputs

    outputs.require_model_replaceable(output, force=force, inputs=[data])
    with progress.shown(), nearfab.Device(port) as device:
        grown = device.download(model, output, data=data, label=label, force=force)
    print(summaries.held(grown))


@app.command()
def learn(
    model: ModelFile,
    data: DataFile,
    port: Port,
    output: OutputModel,
    empty: Annotated[bool, option("Start from no units, with MODEL's scaling.", "--empty")] = False,
    label: Label = None,
    force: ForceModel = False,
) -> None:
    """Teach a NOSDIC device each row, and read the grown model back."""
    from nearfab import outputs

    outputs.require_model_replaceable(output, force=force, inputs=[data])
    with progress.shown(), nearfab.Device(port) as device:
        grown = device.learn(model, data, output=output, empty=empty, label=label, force=force)
    print(summaries.held(grown))

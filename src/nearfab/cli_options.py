"""The arguments and options that several commands have."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
DataFile = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A table (CSV, TSV, .xlsx, .npz), or a folder of images."),
]
Folder = Annotated[Path, option("The folder to write to.", "-o", "--output", metavar="DIR")]
Board = Annotated[
    str | None,
    option("One that `nearfab boards` lists. A model remembers its own."),
]
Label = Annotated[
    str | None,
    option("The label column's name or number. Default: label, class or target, else the last."),
]
Seed = Annotated[int, option("Default: 0.")]
AsJson = Annotated[bool, option("Print JSON.", "--json")]
Force = Annotated[bool, option("Overwrite files that nearfab did not write.", "--force")]
OutputModel = Annotated[Path, option("The model file to write.", "-o", "--output", metavar="MODEL")]
Rate = Annotated[float | None, option("The least samples a second on that board.")]
_Command = Callable[..., None]


def _sharing(**options: tuple[Any, Any]) -> Callable[[_Command], _Command]:
    """Puts those options, each a type and a default, in the place of a command's `**` parameter."""
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)
        for name, (kind, default) in options.items()
    ]

    def decorate(command: _Command) -> _Command:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        vars(command)["__signature__"] = signature.replace(parameters=[*own, *shared])
        return command

    return decorate


chooses_core = _sharing(
    board=(Board, None),
    rate=(Rate, None),
    max_luts=(Annotated[int | None, option("The most logic cells on that board.")], None),
    spare_units=(Annotated[int, option("Room for so many more units, to load or to learn.")], 0),
    spare_classes=(Annotated[int, option("Room for so many more classes.")], 0),
)
gives_roles = _sharing(
    label=(Label, None),
    group=(
        Annotated[
            str | None,
            option("A column whose equal values, such as one recording's, are held out together."),
        ],
        None,
    ),
    drop=(Annotated[list[str], option("A column that is no feature. May be repeated.")], []),
    keep=(Annotated[list[str], option("A column that is a feature, though like an ID.")], []),
)

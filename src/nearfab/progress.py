"""Progress of long steps, on standard error. Silent unless a caller turns it on."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_display: Progress | None = None


@contextmanager
def shown() -> Iterator[None]:
    """Show the steps that run inside: as live bars on a terminal, else as plain lines."""
    from rich import progress
    from rich.console import Console

    global _display
    console = Console(stderr=True)
    _display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    try:
        with _display:
            yield
    finally:
        _display = None


def note(message: str) -> None:
    """Say something that stays on the screen."""
    if _display is not None:
        print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """Report something that affects the results: as a note if progress is shown, else a warning."""
    if _display is None:
        warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parent),), stacklevel=2)
    note(message)


@contextmanager
def step(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show one step. Yields a function that takes how much more of `total` is done."""
    display = _display
    if display is None:
        yield lambda amount: None
        return
    if display.disable:
        note(f"{description} ...")
    task = display.add_task(description, total=total)
    try:
        yield lambda amount: display.advance(task, amount)
    finally:
        display.remove_task(task)

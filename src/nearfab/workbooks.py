"""The rows of an .xlsx workbook, as the text that its cells show."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from nearfab.errors import InputError
from nearfab.headers import NUMBER, Row, fold, has_content
from nearfab.storage import unpacked_bytes

MAX_BYTES = 1 << 30
_MOST_ROWS = 1 << 20  # the format's own limit
_PEEKED_ROWS = 50
_FIXED = re.compile(r"(0+)(?:\.(0+))?")


def _text(cell: Any) -> str:
    """A format such as 000 or 0.0 is how a label was written. One that would round is not used."""
    if cell.value is None:
        return ""
    if type(cell.value) in (int, float) and (fixed := _FIXED.fullmatch(cell.number_format or "")):
        shown = f"{cell.value:0{len(fixed[0])}.{len(fixed[2] or '')}f}"
        if float(shown) == cell.value:
            return shown
    return str(cell.value)


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # which some programs state wrongly
    for number, cells in enumerate(islice(sheet.iter_rows(), _MOST_ROWS), 1):
        yield number, list(map(_text, cells))


def _chosen(path: Path, sheets: list[Any], name: str | None) -> Any:
    def has_table(sheet: Any) -> bool:
        rows = (cells for _, cells in _rows(sheet) if has_content(cells))
        return any(any(map(NUMBER.fullmatch, cells)) for cells in islice(rows, _PEEKED_ROWS))

    if name is None:
        found = [each for each in sheets if each.sheet_state == "visible" and has_table(each)]
    else:
        found = [each for each in sheets if fold(each.title) == fold(name)]
    if len(found) == 1:
        return found[0]
    titles = ", ".join(repr(each.title) for each in found or sheets)
    if found:
        choice = path / found[0].title
        raise InputError(f"{path}: sheets {titles} each hold numbers; choose as in {str(choice)!r}")
    wanted = "with numbers in it" if name is None else repr(name)
    raise InputError(f"{path}: there is no sheet {wanted}; its sheets are {titles}")


def rows(path: Path, name: str | None) -> Iterator[Row]:
    """All rows, empty ones included, of the sheet called `name`, or of the one with a table."""
    try:
        if unpacked_bytes(path) > MAX_BYTES:
            raise InputError(f"{path}: it unpacks to more than {MAX_BYTES:,} bytes")
        with path.open("rb") as file:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            with closing(book):
                yield from _rows(_chosen(path, book.worksheets, name))
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for damage
        raise InputError(f"{path}: cannot be read as a workbook: {error}") from error

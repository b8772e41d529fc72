"""What every kind of table gives: its columns, and its rows some at a time."""

import shlex
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfab import headers, index_columns
from nearfab.errors import InputError
from nearfab.golden.arithmetic import Floats

MAX_VALUES = 1 << 28
"""Of a table that is held whole, as for training."""
HEAD_ROWS = 200
BATCH_CELLS = 4096  # few enough to stay in the processor's cache
NOT_TEXT = "this is not UTF-8 text; save it as CSV in UTF-8"

Batch = tuple[Floats, list[NDArray[Any]]]


class Sheet(ABC):
    """`width` columns, of which `columns` hold data. `names` is empty where there is no header.

    `label` is the column that the format itself sets aside for labels.
    """

    kind = "file"
    path: Path
    width: int
    columns: list[int]
    names: list[str]
    label: int | None = None
    may_hold_labels = True
    """Whether any other column can."""
    skip_empty_rows = True
    """If false, `batches` refuses an empty row between samples."""

    @property
    def source(self) -> str:
        """What an error message calls the table."""
        return str(self.path)

    @abstractmethod
    def batches(self, features: list[int], words: list[int]) -> Iterator[Batch]:
        """Some rows at a time: those `features` as finite numbers, and the `words` as text."""

    def read(self, features: list[int], words: list[int]) -> Batch:
        numbers, texts = bytearray(), []  # which grows in place, so the table is in memory once
        for samples, columns in self.batches(features, words):
            numbers += samples.tobytes()
            texts.append(columns)
            if len(numbers) > 8 * MAX_VALUES:
                raise InputError(f"{self.source}: it has more than {MAX_VALUES:,} values")
        samples = np.frombuffer(numbers, np.float64).reshape(-1, len(features))
        return samples, [np.concatenate(column) for column in zip(*texts, strict=True)]

    def peek(self, index: int) -> list[str]:
        """The first cells of a column of text."""
        return []

    def peek_numbers(self, index: int) -> list[float]:
        """The first cells of a column as numbers, with NaN for text."""
        return [headers.to_float(cell) for cell in self.peek(index)]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for index, name in enumerate(self.names):
            places[headers.fold(name)].append(index)
        return places

    def find(self, name: str) -> int | None:
        """The column of that name; failing that, the one that differs from it only in case."""
        alike = self._places.get(headers.fold(name), [])
        places = [index for index in alike if self.names[index] == name] or alike
        if len(places) > 1:
            raise InputError(f"{self.source}: {len(places)} columns are called {name!r}")
        return places[0] if places else None

    def name(self, index: int) -> str:
        return self.names[index] if self.names else ""

    def title(self, index: int) -> str:
        return f"column {self.name(index) or index + 1!r}"

    def format_option(self, option: str, index: int) -> str:
        """`option` with the argument that selects column `index`, as typed in a shell."""
        name = self.name(index)
        if not name or index_columns.GENERATED_NAME.fullmatch(name):
            return f"{option} {index + 1}"
        return f"{option} {shlex.quote(name)}"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: {NOT_TEXT}") from error
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as a table: {error}") from error

"""Tables whose cells are text, as people save them, and the place of any cell that is at fault."""

import csv
import gzip
import math
import re
from abc import abstractmethod
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfab import headers, storage
from nearfab.empty_rows import iterate_aligned_rows
from nearfab.errors import InputError
from nearfab.golden.accumulator import MAX_FEATURES
from nearfab.headers import Row
from nearfab.sheets import BATCH_CELLS, HEAD_ROWS, NOT_TEXT, Batch, Sheet, reading

MAX_COLUMNS = 2 * MAX_FEATURES
_LONGEST_LINE, _LONGEST_WORD = 32 * MAX_COLUMNS, 256
_HEAD_CELLS = 100_000
_EMPTY_LINE = re.compile(r'[\s,;|"]*')
_THOUSANDS = re.compile(r"\s*[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}\s*")


class _Cells(Sheet):
    """Rows of text, which are read in batches so that only their numbers stay in memory."""

    _separator = "\t"

    def __init__(self, path: Path, expected: Collection[str], quoted: Collection[int] = ()) -> None:
        self.path, head, count = path, [], 0
        filled_rows = (row for row in self._rows() if headers.has_content(row[1]))
        for line, cells in islice(filled_rows, HEAD_ROWS):
            if len(cells) > MAX_COLUMNS:
                raise InputError(f"{path}, line {line}: it has more than {MAX_COLUMNS:,} cells")
            head.append((line, [cell.strip() for cell in cells]))
            if (count := count + len(cells)) > _HEAD_CELLS and len(head) > 10:
                break
        if not head:
            raise InputError(f"{path}: the file is empty")
        try:
            self._layout = layout = headers.find_layout(head, expected, quoted)
        except InputError as error:
            raise InputError(f"{path}, {error}") from None
        self.width, self.names, self.columns = layout.width, layout.names, layout.columns

    @abstractmethod
    def _rows(self) -> Iterator[Row]:
        """All rows, empty ones included. A blank line of text has at most one cell."""

    def peek(self, index: int) -> list[str]:
        return headers.column(self._layout.samples, index)

    def _samples(self) -> Iterator[Row]:
        """The rows below the header, each with a cell for every column."""
        width, blank, start = self.width, self._layout.blank, self._layout.samples[0][0]
        rows: Iterator[Row] = (row for row in self._rows() if row[0] >= start)
        if self.skip_empty_rows:
            rows = (row for row in rows if headers.has_content(row[1]))
        else:
            rows = iterate_aligned_rows(rows, width, self.path)
        for row in rows:
            line, cells = row
            beyond = "".join(cells[width:]).strip()
            if len(cells) < width or beyond:
                raise InputError(
                    f"{self.path}, line {line}: it has {len(cells)} "
                    f"cell{'s' * (len(cells) > 1)}, not {width}"
                    + f"; {beyond[:40]!r} stands beside the table"
                    * bool(beyond)
                )
            for index in blank:
                if cells[index].strip():
                    raise self._fault(row, index, "stands in a column that is empty above")
            yield row

    def _fault(self, row: Row, index: int, cause: str) -> InputError:
        cell = row[1][index].strip()
        cause = f"{cell[:40]!r} {cause}" if cell else "the cell is empty"
        return InputError(f"{self.path}, line {row[0]}, {self.title(index)}: {cause}")

    def batches(self, features: list[int], words: list[int]) -> Iterator[Batch]:
        rows, size = self._samples(), BATCH_CELLS // self.width + 1
        pick = itemgetter(*features) if len(features) > 1 else lambda cells: [cells[features[0]]]
        marks: dict[str, tuple[Row, int]] = {}
        while batch := list(islice(rows, size)):
            cells = list(chain.from_iterable([pick(cells) for _, cells in batch]))
            text = "\0".join(cells)
            if (plain := headers.plain(text)) != text:
                cells = plain.split("\0")
            values = np.array([math.nan])
            with suppress(ValueError):
                values = np.fromiter(map(float, cells), np.float64, len(cells))
            if values.size != len(batch) * len(features) or not np.isfinite(values).all():
                raise next(
                    self._fault(row, index, "is not a number")
                    for row in batch
                    for index in features
                    if not math.isfinite(headers.to_float(row[1][index]))
                )
            for mark in ".,":
                if mark in text:
                    _note_mark(marks, mark, batch, features)
            yield values.reshape(-1, len(features)), [self._words(batch, index) for index in words]
        self._check_marks(marks)

    def _words(self, batch: list[Row], index: int) -> NDArray[Any]:
        words = [cells[index].strip() for _, cells in batch]
        if "" in words:
            raise self._fault(batch[words.index("")], index, "is no label")
        if len(longest := max(words, key=len)) > _LONGEST_WORD:
            cause = f"... is longer than a label's {_LONGEST_WORD} characters"
            raise self._fault(batch[words.index(longest)], index, cause)
        return np.array(words)

    def _check_marks(self, marks: dict[str, tuple[Row, int]]) -> None:
        """Points and commas were both read as decimal marks: refuse where one may not be."""
        usual, other = ",." if self._separator == ";" else ".,"
        if other not in marks:
            return
        row, index = marks[other]
        if usual in marks:
            (line, cells), place = marks[usual]
            cause = f"and {cells[place].strip()!r} on line {line} differ in their decimal mark"
            raise self._fault(row, index, f"{cause}; use one, and no mark between thousands")
        # Three places after the point in every cell are a number format, not thousands.
        if _is_unclear(row, index) and not all("." in cell for cell in self.peek(index)):
            raise self._fault(
                row,
                index,
                "could have a decimal or a thousands mark; "
                f"write decimals with {usual!r} and thousands with no mark",
            )


class WorkbookSheet(_Cells):
    width = 0

    def _rows(self) -> Iterator[Row]:
        from nearfab import workbooks

        file = storage.holder(self.path)
        # A workbook leaves out the empty cells at the end of a row.
        for line, cells in workbooks.rows(file, None if file == self.path else self.path.name):
            yield line, cells + [""] * (self.width - len(cells))


class TextSheet(_Cells):
    def __init__(self, path: Path, expected: Collection[str], *, gzipped: bool) -> None:
        self.path, self._gzipped = path, gzipped
        filled = (each for each in enumerate(self._lines(), 1) if not _is_empty(each[1]))
        # The start of a very long line tells as much as all of it.
        lines = {line: text[:_HEAD_CELLS] for line, text in islice(filled, HEAD_ROWS)}
        if any("\0" in text for text in lines.values()):
            raise InputError(f"{path}: {NOT_TEXT}")
        if not lines:
            raise InputError(f"{path}: the file is empty")
        self._separator = headers.find_separator(list(lines.values()))
        super().__init__(path, expected, {line for line, text in lines.items() if text[0] == '"'})

    def _lines(self) -> Iterator[str]:
        opener: Any = gzip.open if self._gzipped else open
        with reading(self.path), opener(self.path, "rt", encoding="utf-8-sig") as file:
            for text in iter(lambda: file.readline(_LONGEST_LINE), ""):
                if len(text) == _LONGEST_LINE:
                    raise InputError(f"{self.path}: a line has over {_LONGEST_LINE:,} characters")
                yield text

    def _rows(self) -> Iterator[Row]:
        lines, separator = self._lines(), self._separator
        if separator == " ":
            lines = (text.replace("\t", " ").strip() + "\n" for text in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                # A stray quote swallows the rows below it, where a real line break holds only text.
                if reader.line_num > line and any(
                    part.count(separator) >= max(1, len(cells) - 1)
                    and any(map(headers.NUMBER.fullmatch, map(str.strip, part.split(separator))))
                    for cell in cells
                    for part in cell.split("\n")[1:]
                ):
                    raise csv.Error
                yield line, cells
                line = reader.line_num + 1
        except csv.Error:
            raise InputError(
                f"{self.path}, line {line}: a cell runs on; look for a quote that is not closed"
            ) from None


def _is_empty(line: str) -> bool:
    return bool(_EMPTY_LINE.fullmatch(line))


def _is_unclear(row: Row, index: int) -> bool:
    return bool(_THOUSANDS.fullmatch(row[1][index]))


def _note_mark(
    marks: dict[str, tuple[Row, int]], mark: str, batch: list[Row], features: list[int]
) -> None:
    """Keep the first cell in which `mark` can only be decimal; until then, the first with it."""
    if mark not in marks or _is_unclear(*marks[mark]):
        found = [(row, index) for row in batch for index in features if mark in row[1][index]]
        clear = (each for each in found if not _is_unclear(*each))
        marks[mark] = next(clear, marks.get(mark, found[0]))

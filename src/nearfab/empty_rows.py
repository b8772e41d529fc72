"""Empty rows in a file whose results must stay aligned with its rows."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from nearfab.errors import InputError
from nearfab.headers import Row, has_content


def iterate_aligned_rows(rows: Iterable[Row], width: int, path: Path) -> Iterator[Row]:
    """Yield the `rows` that have content, and refuse an empty row between two of them.

    Leading and trailing empty rows are skipped. So is a blank line where `width` is over 1, as
    it has no cells, and so are the empty rows of a file that has equally many after each sample.
    """
    empty_lines: list[int] = []  # since the previous sample
    first_gap: list[int] = []  # the empty lines between the first two samples
    sample_count = 0
    for line, cells in rows:
        if not has_content(cells):
            if len(cells) > 1 or width == 1:
                empty_lines.append(line)
            continue
        sample_count += 1
        if sample_count == 2:
            first_gap = empty_lines
        elif sample_count > 2 and len(empty_lines) != len(first_gap):
            raise _build_error(path, max(first_gap, empty_lines, key=len)[0])
        empty_lines = []
        yield line, cells
    # One gap alone does not show that the file is evenly spaced.
    if sample_count == 2 and first_gap and not empty_lines:
        raise _build_error(path, first_gap[0])


def _build_error(path: Path, line: int) -> InputError:
    return InputError(
        f"{path}, line {line}: the row is empty, so the results below it would not line up "
        "with their rows; fill it or delete it"
    )

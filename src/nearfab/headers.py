"""What the first lines of a text table show: its separator, its header and where its rows start.

A row that could be a sample is never passed over: it is read as one, or the file is refused.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from unicodedata import normalize

from nearfab import index_columns
from nearfab.errors import InputError

Row = tuple[int, list[str]]
"""The number of a row's first line, and its cells."""

LABEL_NAMES = ("label", "class", "target")
NUMBER = re.compile(r"[-+\u2212]?(\d+(\.\d*|,\d+)?|[.,]\d+)([eE][-+]?\d+)?")
_TWO_NUMBERS = re.compile(rf"{NUMBER.pattern} +(?!\d{{3}}\b){NUMBER.pattern}(\s|$)")
# A missing or badly written number still marks its row as a sample.
_VALUE = re.compile(
    rf"{NUMBER.pattern}|[^\w]*\d[\W\d]*|[-+]?([Ii]nf(inity)?|nan|NaN)|NA|[Nn]/[Aa]|NULL|null|None"
    r"|[-?]|#[A-Z/0]+[!?]?"
)


@dataclass(frozen=True)
class Layout:
    """`samples` are the first rows. The columns in `blank` have no name and nothing in them."""

    samples: list[Row]
    width: int
    names: list[str]
    columns: list[int]
    blank: list[int]


def fold(name: str) -> str:
    """A name without its letter case, its spacing and the way its accents are stored."""
    return " ".join(normalize("NFC", name).casefold().split())


def is_value(cell: str) -> bool:
    """A number, even one that is missing, badly written or has a sign such as % or $."""
    return bool(_VALUE.fullmatch(cell))


def has_content(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def find_separator(lines: list[str]) -> str:
    """The mark that sets the most numbers apart. A space stands for any run of spaces and tabs."""
    lines = lines[len(lines) // 2 :][-20:]

    def cells(mark: str) -> list[str]:
        return [cell.strip('" \t\n') for line in lines if mark in line for cell in line.split(mark)]

    def score(mark: str) -> tuple[int, bool]:
        split = cells(mark)
        return sum(bool(NUMBER.fullmatch(cell)) for cell in split), bool(split)

    best = max("\t;|,", key=score)  # the comma loses ties, since it also marks decimals
    if not score(best)[0]:
        return max(best, " ", key=score)
    joined = sum(bool(_TWO_NUMBERS.match(cell)) for cell in cells(best))
    return " " if best in "\t," and joined >= len(lines) and score(" ") >= score(best) else best


def find_layout(rows: list[Row], expected: Collection[str], quoted: Collection[int]) -> Layout:
    """`expected` are names that the header may hold; `quoted`, lines that open with a quote."""
    at, start = _find_start(rows, {fold(name) for name in expected})
    samples = rows[start:]
    if not samples:
        raise InputError(f"line {rows[-1][0]}: there is a header but no row of samples")
    lengths = [len(_trimmed(cells)) for _, cells in samples]
    width = _commonest([len(cells) for _, cells in samples])
    width = min(width, max(lengths))
    names = []
    has_row_names = False
    if at is not None:
        line, (first, *others) = rows[at]
        # NumPy writes its header as a comment.
        names = others if first == "#" and len(others) == width else [first, *others]
        names[0] = names[0].removeprefix("# ")
        if len(names) < min(lengths):
            if len(names) != width - 1 or width < 3 or not _has_row_names(samples, quoted):
                raise InputError(
                    f"line {line}: the header names {len(names)} of the {width} columns below it"
                )
            names = ["", *names]
            has_row_names = True
        width = max(len(_trimmed(names)), min(width, len(names)))
        names = names[:width]
    unnamed = [index for index in range(width) if not (names and names[index])]
    blank = [index for index in unnamed if not any(column(samples, index))]
    columns = sorted(set(range(width)) - set(blank))
    if names:
        row_indices = [0] if has_row_names else _find_row_indices(samples, names, columns)
        for index in columns:
            names[index] = names[index] or index_columns.generate_name(index)
        columns = [index for index in columns if index not in row_indices]
    return Layout(samples, width, names, columns, blank)


def _find_row_indices(samples: list[Row], names: list[str], columns: list[int]) -> list[int]:
    """Return those of `columns` that hold the row index that pandas and R write."""
    candidates = [index for index in columns if index_columns.INDEX_HEADING.fullmatch(names[index])]
    if not names[columns[0]]:
        candidates.append(columns[0])
    return [
        index
        for index in candidates
        if index_columns.is_row_index([to_float(cell) for cell in column(samples, index)])
    ]


def column(rows: Sequence[Row], index: int) -> list[str]:
    return [cells[index] for _, cells in rows if index < len(cells)]


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: next((at for at in range(len(cells), 0, -1) if cells[at - 1]), 0)]


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _commonest(counts: list[int]) -> int:
    return Counter(counts).most_common(1)[0][0]


def _has_row_names(samples: list[Row], quoted: Collection[int]) -> bool:
    """R gives its row names no heading. Anything else under a short header may be a feature."""
    first = column(samples, 0)
    return len(set(first)) == len(first) and (
        first == [str(at + 1) for at in range(len(first))]
        or all(line in quoted for line, _ in samples)
        or not any(map(_VALUE.fullmatch, first))
    )


def _find_start(rows: list[Row], expected: set[str]) -> tuple[int | None, int]:
    """The place in `rows` of the header, if there is one, and of the first sample."""
    valued = [cells for _, cells in rows if any(map(_VALUE.fullmatch, cells))]
    if not valued:
        at = max(range(len(rows)), key=lambda at: _filled(rows[at][1]))
        return at, at + 1
    typical = valued[len(valued) // 2 :][-10:]
    width = _commonest([_filled(cells) for cells in typical])
    numeric = [
        index
        for index, cells in enumerate(zip_longest(*typical, fillvalue=""))
        if 2 * sum(bool(_VALUE.fullmatch(cell)) for cell in cells) >= len(cells)
    ]
    known = {name for name in (*expected, *LABEL_NAMES) if not NUMBER.fullmatch(name)}

    def values(at: int) -> int:
        cells = rows[at][1]
        return sum(bool(_VALUE.fullmatch(cells[index])) for index in numeric if index < len(cells))

    def is_wide(at: int) -> bool:
        return 2 * _filled(rows[at][1]) >= width

    def is_known(at: int) -> bool:
        return not known.isdisjoint(map(fold, rows[at][1]))

    def merit(at: int) -> tuple[bool, int, bool]:
        line, cells = rows[at]
        return is_known(at), -abs(_filled(cells) - width), rows[at + 1][0] == line + 1

    first = next((at for at in range(len(rows)) if 2 * values(at) > len(numeric)), 0)
    # The earlier row wins a tie, so that a row of units is refused and not taken for the header.
    if worded := [at for at in range(first) if is_wide(at) and (is_known(at) or not values(at))]:
        at = max(worded, key=merit)
        return at, at + 1

    def is_title(at: int) -> bool:
        cells = rows[at][1]
        return not (
            (values(at) and (2 * _filled(cells) > width or _VALUE.fullmatch(cells[0])))
            or any(cell and cell in column(rows[first:], i) for i, cell in enumerate(cells))
        )

    at = next((at for at in range(first) if not is_title(at)), first)
    return (at, at + 1) if _is_header(rows[at], rows[at + 1 :], known, expected) else (None, at)


def _is_header(row: Row, below: list[Row], known: set[str], expected: set[str]) -> bool:
    """Whether a first row with numbers in it names the columns, as 0, 1, 2 or wavelengths do."""
    line, cells = row
    if len(expected) > 3 and expected <= set(map(fold, cells)):
        return True
    numbers = {index: cell for index, cell in enumerate(cells) if NUMBER.fullmatch(cell)}
    words = {
        index: cell
        for index, cell in enumerate(cells)
        if cell and not _VALUE.fullmatch(cell) and cell not in column(below, index)
    }
    odd = [
        index
        for index in words
        if len(below) > 1 and all(map(NUMBER.fullmatch, column(below, index)))
    ]
    named = {fold(cell) for cell in words.values()} & known
    # Target is also a likely name for a class, so it needs a second sign.
    if named - {"target"} or any(fold(words[index]) == "target" for index in odd):
        return True

    written = list(numbers.values())
    counted = written[:-1] if len(written) > 3 else written  # pandas may call the label 0 too
    counts = len(counted) > 1 and counted == [str(at) for at in range(len(counted))]
    if counts and below:
        has_index = not cells[0] and all(column(below, 0))
        has_decimals = any(
            all("." in cell or "," in cell for cell in column(below, index)) for index in numbers
        )
        if named or has_index or has_decimals:
            return True
    scale = _is_scale(numbers, below)
    if named and scale:
        return True

    advice = "if this line is the header, call its label column 'label'; if not, add a header"
    if odd:
        index = odd[0]
        raise InputError(
            f"line {line}, column {index + 1}: {cells[index][:40]!r} is not a number, "
            f"unlike the cells below it; {advice}"
        )
    if below and (named or (counts and len(counted) > 2) or (scale and len(below) > 4)):
        raise InputError(f"line {line}: this could be the header or a sample; {advice}")
    return False


def _is_scale(numbers: dict[int, str], below: list[Row]) -> bool:
    """Whether the numbers only rise or only fall, and mostly lie outside the values below them."""
    values = [to_float(cell) for cell in numbers.values()]
    if len(values) < 3 or {(a < b) - (a > b) for a, b in pairwise(values)} not in ({1}, {-1}):
        return False
    outside = 0
    for index, value in zip(numbers, values, strict=True):
        others = [to_float(cell) for cell in column(below, index) if NUMBER.fullmatch(cell)]
        if others:
            spread = max(others) - min(others)
            outside += not min(others) - spread <= value <= max(others) + spread
    return 2 * outside > len(values)


def plain(text: str) -> str:
    """Numbers as `float` reads them. It would take 1_2 for 12, so the underscore is spoilt."""
    return text.replace(",", ".").replace("\u2212", "-").replace("_", "?")


def to_float(cell: str) -> float:
    """The number in a cell, or nan."""
    try:
        return float(plain(cell))
    except ValueError:
        return float("nan")

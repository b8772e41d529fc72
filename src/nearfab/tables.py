"""Finding a table's label, and in it the features of a model."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nearfab import index_columns
from nearfab.errors import InputError
from nearfab.frame_sheets import FrameSheet
from nearfab.golden import Model
from nearfab.golden.arithmetic import Floats
from nearfab.headers import LABEL_NAMES, NUMBER, to_float
from nearfab.opening import open_sheet
from nearfab.sheets import Sheet
from nearfab.storage import PathLike

if TYPE_CHECKING:
    from pandas import DataFrame

_MIN_ROW_NUMBERS = 10  # a feature may count up by chance in fewer rows


@dataclass(frozen=True)
class Table:
    """Samples by row and feature, and the labels as text where they were asked for.

    `label_index` is the number of features that stand to the left of the label. `left_out` are
    the places of the other columns, among which those that were taken for `identifiers`.
    `label_position` and `feature_positions` are column numbers from 1, as `--label` takes them.
    """

    samples: Floats
    labels: NDArray[Any]
    columns: tuple[str, ...] | None
    label_column: str | None
    label_index: int
    groups: NDArray[Any] | None = None
    left_out: Sequence[int] = ()
    identifiers: Sequence[str] = ()
    label_position: int | None = None
    feature_positions: Sequence[int] = ()


def column_named(sheet: Sheet, name: str, role: str) -> int:
    index = sheet.find(name)
    if index is None and name.isdecimal() and 1 <= int(name) <= sheet.width:
        index = int(name) - 1
    if index is None:
        hint = (
            f"its columns are {_some(sheet.names)}"
            if sheet.names
            else f"it has no header, so give a number from 1 to {sheet.width}"
        )
        raise InputError(f"{sheet.source}: there is no {role} column {name!r}; {hint}")
    return index


def named_label(
    sheet: Sheet, label: str | None, trained: str | None = None, features: Collection[int] = ()
) -> int | None:
    """The column that `label` names, else the `trained` one, else one with a label's name."""
    if label is not None:
        index = column_named(sheet, label, "label")
        if index in features:
            raise InputError(f"{sheet.source}: {sheet.title(index)} is a feature, not the label")
        return index
    for names in ([trained] if trained else [], LABEL_NAMES):
        found = [at for at in map(sheet.find, names) if at is not None and at not in features]
        if len(found) > 1:
            both = " or ".join(map(sheet.title, found))
            raise InputError(f"{sheet.source}: the label could be {both}; choose with --label")
        if found:
            return found[0]
    return sheet.label


def _some(names: list[str]) -> str:
    shown = list(map(repr, names))
    return ", ".join(shown if len(shown) <= 8 else [*shown[:5], "...", *shown[-2:]])


def read_table(
    sheet: Sheet, features: list[int], target: int | None, group: int | None = None
) -> Table:
    samples, words = sheet.read(features, [at for at in (target, group) if at is not None])
    return described(sheet, features, target, samples, *words)


def described(
    sheet: Sheet,
    features: list[int],
    target: int | None,
    samples: Floats,
    labels: NDArray[Any] | None = None,
    groups: NDArray[Any] | None = None,
) -> Table:
    names = sheet.names
    return Table(
        samples,
        np.array([], str) if labels is None else labels,
        columns=tuple(names[index] for index in features) if names else None,
        label_column=names[target] if names and target is not None else None,
        label_index=sum(target is None or index < target for index in features),
        groups=groups,
        label_position=None if target is None else target + 1,
        feature_positions=[index + 1 for index in features],
    )


def open_table(path: PathLike, label: str | None, columns: Collection[str] = ()) -> Sheet:
    return open_sheet(Path(path), [*columns, *([label] if label and not label.isdecimal() else [])])


def read_for(
    model: Model,
    path: PathLike,
    label: str | None = None,
    *,
    labelled: bool = False,
    skip_empty_rows: bool = False,
) -> Table:
    """Read the features of `model`: by name where model and file have names, else by position.

    An empty row between samples is refused, since every later result would be one row out of
    line with its input. With `labelled` or `skip_empty_rows` it is skipped.
    """
    sheet = open_table(path, label, model.columns or ())
    sheet.skip_empty_rows = labelled or skip_empty_rows
    return read_table(sheet, *_match_columns(sheet, model, label, labelled=labelled))


def batches_for(model: Model, path: PathLike, label: str | None = None) -> Iterator[Floats]:
    """As `read_for`, in batches of rows. The file is valid only if the iterator is exhausted."""
    sheet = open_table(path, label, model.columns or ())
    sheet.skip_empty_rows = False
    features, _ = _match_columns(sheet, model, label, labelled=False)
    return (samples for samples, _ in sheet.batches(features, []))


def read_frame(model: Model, frame: DataFrame, label: str | None = None) -> Floats:
    """Return the features of `model` in `frame`, matched as a file's are. NaN is passed through."""
    sheet = FrameSheet(frame, model.columns or ())
    features, _ = _match_columns(sheet, model, label, labelled=False)
    return sheet.read_features(features)


def _match_columns(
    sheet: Sheet, model: Model, label: str | None, *, labelled: bool
) -> tuple[list[int], int | None]:
    """Return the column indices of the features and, if `labelled`, of the label."""
    names = [sheet.names[index] for index in sheet.columns] if sheet.names else []
    # The 0, 1, 2 that pandas writes above an array are places, unless the model has such names.
    counted = names == [str(at) for at in range(len(names))]
    if model.columns and names and not (counted and set(names).isdisjoint(model.columns)):
        features = _by_name(sheet, model.columns)
        target = _spare_label(sheet, model, label, features) if labelled else None
    else:
        features, target = _by_place(sheet, model, label)
    if labelled and target is None:
        raise InputError(
            f"{sheet.source}: there is no label column beside the model's {len(features)} features"
        )
    return features, target if labelled else None


def _by_name(sheet: Sheet, columns: tuple[str, ...]) -> list[int]:
    if list(columns) == sheet.names and len(sheet.columns) == sheet.width:
        return sheet.columns
    unnamed = _match_unnamed_columns(sheet, columns)
    found = [unnamed[name] if name in unnamed else sheet.find(name) for name in columns]
    uses = Counter(found)  # one column must not serve for both x and X
    missing = [
        name
        for name, at in zip(columns, found, strict=True)
        if at is None or (uses[at] > 1 and sheet.names[at] != name)
    ]
    if missing:
        raise InputError(
            f"{sheet.source}: the model takes {len(columns)} features, and this {sheet.kind} "
            f"has no column for {_some(missing)}; its columns are {_some(sheet.names)}"
        )
    return [at for at in found if at is not None]


def _match_unnamed_columns(sheet: Sheet, columns: tuple[str, ...]) -> dict[str, int | None]:
    """Map the model's `columns` that had no heading to those of `sheet` that have none.

    Their placeholder names depend on the program that read them and on their position, so they
    are matched in order. One is None if `sheet` has only a row counter in its position.
    """
    names = [name for name in columns if index_columns.is_placeholder(name)]
    if not names:
        return {}
    unnamed = [
        index for index, name in enumerate(sheet.names) if index_columns.is_placeholder(name)
    ]
    data_columns = set(sheet.columns)
    if all(sheet.find(name) in data_columns for name in names):
        return {}
    row_counters = [
        index
        for index in unnamed
        if index not in data_columns and index_columns.is_row_counter(sheet.peek_numbers(index))
    ]
    # In a few rows a feature can look like an index, so those columns are the second choice.
    first_choice = [index for index in unnamed if index in data_columns]
    second_choice = [index for index in unnamed if index not in row_counters]
    for candidates in (first_choice, second_choice):
        if len(candidates) == len(names):
            return dict(zip(names, candidates, strict=True))
    generated_names = filter(index_columns.GENERATED_NAME.fullmatch, names)
    return {name: None for name in generated_names if sheet.find(name) in row_counters}


def _spare_label(sheet: Sheet, model: Model, label: str | None, features: list[int]) -> int | None:
    target = named_label(sheet, label, model.label_column, features)
    spare = sorted(set(sheet.columns) - set(features))
    if target is not None or not spare:
        return target
    if len(spare) > 1 and spare[-1] != sheet.columns[-1]:
        names = _some([sheet.names[index] for index in spare])
        raise InputError(f"{sheet.source}: the label could be any of {names}; choose with --label")
    return spare[-1]


def _label_share(sheet: Sheet, model: Model, index: int) -> float:
    """Of the different values in a column's first cells."""
    values = {to_float(cell) if NUMBER.fullmatch(cell) else cell for cell in sheet.peek(index)}
    known = model.labels.astype(str).tolist()
    return len(values & {*known, *map(to_float, known)}) / max(len(values), 1)


def _holds_labels(sheet: Sheet, model: Model, index: int) -> bool:
    """Whether column `index` holds text or the model's labels, perhaps among a few new ones."""
    cells = sheet.peek(index)
    number_count = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
    if 2 * number_count < len(cells):
        return True
    known_fraction = _label_share(sheet, model, index)
    has_repeats = 2 * len(set(cells)) <= len(cells)
    return known_fraction == 1 or (has_repeats and known_fraction >= 0.5)


def _require_label_column(sheet: Sheet, model: Model, label_index: int, first_feature: int) -> None:
    """Refuse an extra column that may not be the label, as the features would then be shifted."""
    first_values = sheet.peek_numbers(first_feature)
    if not _holds_labels(sheet, model, label_index):
        cause = f"{sheet.title(label_index)} does not hold the model's labels"
    elif (
        len(first_values) >= _MIN_ROW_NUMBERS
        and index_columns.is_row_counter(first_values)
        and np.isfinite(sheet.peek_numbers(label_index)).all()
    ):
        cause = f"{sheet.title(first_feature)} looks like a row number"
    else:
        return
    feature_count = model.network.format.features
    raise InputError(
        f"{sheet.source}: the model takes {feature_count} features, and this {sheet.kind} has "
        f"{feature_count + 1} columns, of which {cause}; give the column to leave out with --label"
    )


def _as_in_training(sheet: Sheet, model: Model, place: int) -> list[int]:
    """The file's columns, less any that stand where training left one out."""
    left_out, columns = model.record.get("left_out"), sheet.columns
    if not isinstance(left_out, list) or not left_out:
        return columns
    width = model.network.format.features + 1 + len(left_out)
    used = [at for at in range(width) if at not in left_out]
    if len(columns) == width:
        return [columns[at] for at in used]
    if len(columns) != width - 1:
        return columns
    # With one column left out, this may as well be the features and the label.
    share = 0 if left_out[1:] else _label_share(sheet, model, columns[place])
    if share < 0.25:
        return [columns[at - (at > used[place])] for at in used if at != used[place]]
    if share == 1 and len(set(sheet.peek(columns[place]))) > 1:
        return columns
    raise InputError(
        f"{sheet.source}: {sheet.title(columns[place])} could be the label, or a feature beside "
        "the column that training left out; give the column that is no feature with --label"
    )


def _by_place(sheet: Sheet, model: Model, label: str | None) -> tuple[list[int], int | None]:
    count, noted = model.network.format.features, model.record.get("label_index")
    place = noted if isinstance(noted, int) and 0 <= noted < count else count
    target = named_label(sheet, label, model.label_column)
    features = [index for index in sheet.columns if index != target]
    if len(features) > count:
        features = [index for index in _as_in_training(sheet, model, place) if index != target]
    if target is None and len(features) == count + 1:
        target = features.pop(place)
        _require_label_column(sheet, model, target, features[0])
    if len(features) != count:
        raise InputError(
            f"{sheet.source}: the model takes {count} features, and this {sheet.kind} has "
            f"{len(features)} column{'s' * (len(features) != 1)}"
            f"{'' if target is None else ' and a label'}"
        )
    return features, target

"""The role of each column of a table that is to be trained on."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import TypedDict

import numpy as np

from nearfab import identifiers, index_columns, progress
from nearfab.column_names import NameKind, classify_name
from nearfab.errors import InputError
from nearfab.golden.accumulator import MAX_FEATURES
from nearfab.headers import is_value
from nearfab.identifiers import Action, Finding
from nearfab.label_checks import LabelSource, require_class_labels
from nearfab.sheets import Sheet
from nearfab.storage import PathLike
from nearfab.tables import Table, column_named, described, named_label, open_table, read_table

_MAX_EXPLAINED_COLUMNS = 8  # an error only names any further ones

Findings = dict[int, Finding]
"""By column index."""


class Roles(TypedDict, total=False):
    """Columns, each by name or by number from 1.

    Without `label`, the labels are the column called label, class or target, else the last. Rows
    with equal values under `group` are held out together. Those in `drop` are no features, and
    those in `keep` are, though they look like IDs, clocks or recording numbers.
    """

    label: str | None
    group: str | None
    drop: Collection[str]
    keep: Collection[str]


def _is_text(sheet: Sheet, index: int) -> bool:
    cells = sheet.peek(index)
    return bool(cells) and not any(not cell or is_value(cell) for cell in cells)


def _inspect_features(sheet: Sheet, table: Table, features: list[int], kept: set[int]) -> Findings:
    """Return the findings for the numeric `features`, of which at least one is not omitted."""
    class_indices = np.unique(table.labels, return_inverse=True)[1]
    names = [sheet.name(index) for index in features]
    findings = {
        features[feature_index]: finding
        for feature_index, finding in identifiers.inspect_numeric_columns(
            names, table.samples, class_indices
        )
        if features[feature_index] not in kept
    }
    omitted_count = sum(finding.action is Action.OMIT for finding in findings.values())
    if len(features) > 1 and omitted_count < len(features):
        return findings
    # Nothing else is left to train on, so only a clear name counts against these columns.
    return {
        index: replace(finding, action=Action.ASK_DROP)
        for index, finding in findings.items()
        if classify_name(sheet.name(index)) not in (NameKind.OTHER, NameKind.POSSIBLE_CLOCK)
    }


def _format_remedy(sheet: Sheet, index: int, action: Action, has_group: bool) -> str:
    options = {
        Action.ASK_GROUP: ["--group", "--drop"],
        Action.ASK_DROP: ["--drop", "--group"],
        Action.ASK_LABEL: ["--label", "--group", "--drop"],
    }[action]
    if has_group:
        options.remove("--group")
    remedy = "give " + " or ".join(sheet.format_option(option, index) for option in options)
    if not _is_text(sheet, index):
        remedy += f", or {sheet.format_option('--keep', index)} if it is a feature"
    return remedy


def _require_clear_roles(sheet: Sheet, findings: Findings, has_group: bool) -> None:
    """Raise one error for all columns that need an option. It also lists those left out."""
    omitted = [index for index in sorted(findings) if findings[index].action is Action.OMIT]
    doubtful = sorted(findings.keys() - omitted)
    if not doubtful:
        return
    sentences = []
    for index in doubtful[:_MAX_EXPLAINED_COLUMNS]:
        remedy = _format_remedy(sheet, index, findings[index].action, has_group)
        sentences.append(f"{sheet.title(index)} {findings[index].cause}; {remedy}")
    if unexplained := doubtful[_MAX_EXPLAINED_COLUMNS:]:
        sentences.append(f"an option is needed for {', '.join(map(sheet.title, unexplained))}")
    for index in omitted:
        sentences.append(f"{sheet.title(index)} {findings[index].cause}, and will be left out")
    raise InputError(f"{sheet.source}: {'. Also, '.join(sentences)}")


def _require_own_names(sheet: Sheet, columns: list[int]) -> None:
    if sheet.names:
        name, count = Counter(sheet.names[index] for index in columns).most_common(1)[0]
        if count > 1:
            cause = f"{count} columns are called {name!r}; give each its own name"
            raise InputError(f"{sheet.source}: {cause}")


def _restore_kept_columns(sheet: Sheet, kept: set[int]) -> None:
    """Add those of `kept` that were taken for the row index to the columns of `sheet`."""
    for index in kept.difference(sheet.columns):
        # Matching a model never takes an unnamed row counter for a feature.
        if index_columns.is_row_counter(sheet.peek_numbers(index)):
            raise InputError(
                f"{sheet.source}: column {index + 1} is an unnamed row index; "
                "give it a heading to use it with --keep"
            )
    sheet.columns = sorted(kept.union(sheet.columns))


def _choose_label(sheet: Sheet, label: str | None, columns: list[int]) -> tuple[int, LabelSource]:
    """Return the label's column index. The default is the last of `columns`."""
    label_index = named_label(sheet, label)
    if label_index is not None:
        return label_index, LabelSource.NAME if label is None else LabelSource.OPTION
    if not sheet.may_hold_labels:
        raise InputError(f"{sheet.source}: it has no array y, for the labels")
    if not columns:
        raise InputError(f"{sheet.source}: no column is left for the features and the label")
    return columns[-1], LabelSource.POSITION


def read_training(
    path: PathLike,
    label: str | None = None,
    group: str | None = None,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
) -> Table:
    """Read a table's features and labels. See `Roles` for the options.

    A column that is clearly an ID, or a clock that gives the label away, is left out and listed
    in `Table.identifiers`. Raises InputError if the label column does not hold classes, or if a
    column's role is in doubt.
    """
    drop, keep = ([each] if isinstance(each, str) else each for each in (drop, keep))
    named = [name for name in (group, *drop, *keep) if name and not name.isdecimal()]
    sheet = open_table(path, label, named)
    group_index = None if group is None else column_named(sheet, group, "--group")
    dropped = {group_index, *(column_named(sheet, name, "--drop") for name in drop)}
    kept = {column_named(sheet, name, "--keep") for name in keep}
    _restore_kept_columns(sheet, kept)
    columns = [index for index in sheet.columns if index not in dropped]
    label_index, label_source = _choose_label(sheet, label, columns)
    if label_index in dropped:
        raise InputError(
            f"{path}: {sheet.title(label_index)} is the label; give another with --label"
        )
    candidates = [index for index in columns if index != label_index]
    if not candidates:
        raise InputError(f"{path}: there is one column, and training needs features and a label")
    if len(candidates) > MAX_FEATURES:
        raise InputError(
            f"{path}: it has {len(candidates):,} features, and the most is {MAX_FEATURES:,}"
        )
    _require_own_names(sheet, columns)

    findings = {
        index: identifiers.inspect_text_column(sheet.name(index), sheet.peek(index))
        for index in candidates
        if index not in kept and _is_text(sheet, index)
    }
    features = [index for index in candidates if index not in findings]
    if not features:
        _require_clear_roles(sheet, findings, group is not None)
        raise InputError(f"{path}: no column beside the label holds numbers, as a feature must")
    table = read_table(sheet, features, label_index, group_index)
    text_columns = [index for index in findings if findings[index].action is Action.ASK_LABEL]
    require_class_labels(sheet, table, label_source, text_columns)
    findings |= _inspect_features(sheet, table, features, kept)
    _require_clear_roles(sheet, findings, group is not None)
    return _omit_columns(sheet, table, features, label_index, findings)


def _omit_columns(
    sheet: Sheet, table: Table, features: list[int], label_index: int, findings: Findings
) -> Table:
    """Return `table` without the columns of `findings`, and tell the user of each."""
    for index in sorted(findings):
        remedy = "; --keep would use it" if index in features else ""
        progress.note(
            f"The {sheet.title(index)} {findings[index].cause}, so it is left out{remedy}"
        )
    is_feature = [index not in findings for index in features]
    if not all(is_feature):
        samples = np.ascontiguousarray(table.samples[:, is_feature])
        features = [index for index in features if index not in findings]
        table = described(sheet, features, label_index, samples, table.labels, table.groups)
    used = {*features, label_index}
    left_out = [position for position, index in enumerate(sheet.columns) if index not in used]
    titles = [sheet.title(index) for index in sorted(findings)]
    return replace(table, left_out=left_out, identifiers=titles)

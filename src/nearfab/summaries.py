"""Results as the command line prints them."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from nearfab.bitstream import Build
    from nearfab.boards import Board
    from nearfab.comparison import Comparison
    from nearfab.exploring import Exploration
    from nearfab.golden import Model, Results
    from nearfab.sim.bench import Checked
    from nearfab.training_summary import TrainingSummary

# What a spreadsheet would run as a formula. Plain signed numbers, such as -1 and +1, are safe.
_FORMULA = re.compile(r"[=@\t\r]|[-+](?!\d*\.?\d*\Z)")
_ROWS_AT_ONCE = 1 << 16
_MAX_LISTED_NAMES = 40


def _lines(rows: Iterable[tuple[str, Any]]) -> str:
    return "\n".join(f"{name:<20}{value}" for name, value in rows)


def _escape(text: str) -> str:
    """Return a user's `text` with nothing in it that a terminal would act on."""
    return text if text.isprintable() else repr(text)


def _format_names(names: Sequence[str]) -> str:
    if len(names) > _MAX_LISTED_NAMES:
        hidden_count = len(names) - _MAX_LISTED_NAMES
        names = [*names[: _MAX_LISTED_NAMES - 1], f"... ({hidden_count:,} more)", names[-1]]
    return ", ".join(map(_escape, names))


def _format_classes(summary: TrainingSummary) -> str:
    rows: list[tuple[str, ...]] = [("Class", "Rows", "Recall", "Precision")]
    for label, scores in summary.per_class.items():
        fractions = scores.recall, scores.precision
        percentages = ("-" if value is None else f"{value:.2%}" for value in fractions)
        rows.append((_escape(label), f"{scores.support:,}", *percentages))
    return _table(rows, words=1)


def trained(model: Model) -> str:
    from nearfab.training_summary import summarise_training

    sizes, summary = model.network.format, summarise_training(model)
    rows = [
        ("Network", f"{model.network.family.upper()}, {sizes}"),
        ("Data", f"{summary.samples:,} samples, {sizes.classes:,} classes"),
    ]
    prefix = "" if model.columns else "column "
    if summary.label_column:
        rows.append(("Label", prefix + _escape(summary.label_column)))
        rows.append(("Features", prefix + _format_names(summary.features)))
    if summary.left_out:
        rows.append(("Left out", _format_names(summary.left_out)))
    if summary.piecewise_features:
        rows.append(("Piecewise scaling", prefix + _format_names(summary.piecewise_features)))
    if area := model.record.get("luts"):
        rows.append(
            ("Wired area", f"about {area:,} LUTs, {model.record['flip_flops']:,} flip-flops")
        )
    for name, size in model.record.get("structure", {}).items():
        rows.append((name.capitalize(), "{:,} nodes, {:,} connections, {:,} adders".format(*size)))
    if rule := model.record.get("rule"):
        rows.append(("Rule", rule))
    if model.network.max_known is not None:
        causes = f"past a distance of {model.network.max_known:,}"
        rows.append(("Unknown", causes + ", or out of range" * sizes.range_check))
    if summary.validation_accuracy is not None:
        rows.append(("Holdout accuracy", f"{summary.validation_accuracy:.2%}"))
    warnings = [f"Warning: {warning}" for warning in summary.warnings]
    return "\n".join([_lines(rows), "", _format_classes(summary), *warnings])


def compared(comparison: Comparison) -> str:
    accuracy = comparison.accuracy
    rows = [
        ("Samples", f"{comparison.samples:,}"),
        ("Float accuracy", f"{accuracy['float']:.2%}"),
        ("Golden accuracy", f"{accuracy['golden']:.2%}"),
        ("RTL accuracy", f"{accuracy['rtl']:.2%}"),
        *((name, f"{score:.2%}") for name, score in comparison.baselines.items()),
        ("k-NN", f"scikit-learn's, {comparison.baseline_method}"),
        *(
            (name.replace("_", " ").capitalize(), f"{share:.2%} of the samples")
            for name, share in comparison.shares.items()
        ),
        ("Mismatches", f"{comparison.mismatches:,}"),
        ("Clocks a sample", f"{comparison.cycles_per_sample:,.6g}"),
        ("Lanes", f"{comparison.lanes:,}"),
        ("Simulator", f"{comparison.sim_cycles_per_second:,.0f} clocks a second"),
    ]
    if comparison.unknown_labels:
        rows.insert(
            1, ("Untrained labels", f"{comparison.unknown_labels:,} rows, counted as wrong")
        )
    return _lines(rows)


def checked(benches: Iterable[Checked]) -> str:
    return _lines(
        (each.name, f"PASS: {each.values:,} values equal over {each.cycles:,} clocks")
        for each in benches
    )


def built(build: Build) -> str:
    return _lines(
        [
            ("Bitstream", f"{build.bitstream}, for {build.board}"),
            ("Clock", f"{build.clock_mhz:.4g} MHz; timing is met up to {build.fmax_mhz:.4g} MHz"),
            ("Area", f"{build.luts:,} logic cells, {build.brams} block RAMs, {build.dsps} DSPs"),
            ("Core rate", f"{build.samples_per_second:,.0f} samples a second"),
            ("Latency", f"{build.latency_cycles:,} clocks"),
            (
                "Link rate",
                f"{build.link_samples_per_second:,.0f} samples a second, at {build.baud:,} baud",
            ),
            ("Room", f"{build.units:,} units, {build.classes:,} classes"),
            *([("Weights", "in SPRAM, which starts empty: use `upload`")] * build.starts_empty),
            *([("Verified", build.verified)] if build.verified else []),
        ]
    )


def held(model: Model) -> str:
    sizes = model.network.format
    return _lines(
        [("Network", f"{model.network.family.upper()}, {sizes}"), ("Classes", f"{sizes.classes:,}")]
    )


def boards(boards: Iterable[Board]) -> str:
    from nearfab.boards.fit import most_units
    from nearfab.golden import NosdicFormat
    from nearfab.golden.network import MAX_UNITS

    usual = NosdicFormat(features=64, units=10, classes=10, bits=8)
    small = 3_000  # larger engines hold hardly more, and are ten times the work to search
    rows: list[tuple[str, ...]] = [
        ("Board", "Chips", "Logic cells", "Block RAM, kbit", "NOSDIC units*", "Most baud")
    ]
    for board in boards:
        width, depth = board.family.ram_shapes[0]
        numbers = (
            board.cells,
            board.brams * width * depth // 1024,
            most_units(usual, MAX_UNITS, replace(board, max_luts=small), None),
            board.max_baud,
        )
        rows.append((board.name, board.family.name, *(f"{number:,}" for number in numbers)))
    return _table(rows, words=2) + f"\n* of 64 features at 8 bits, within {small:,} cells"


def _table(rows: Sequence[Sequence[str]], words: int) -> str:
    """The first so many columns go to the left, and the numbers after them to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if at < words else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    )


def explored(found: Exploration) -> str:
    rows = [("", "Network", "Size", "Accuracy", "Cells", "Samples a second")]
    for number, point in enumerate(found.front, 1):
        network, arch, *_ = point.options.values()
        size = ", ".join(f"{n} {name}" for name, n in point.options.items() if isinstance(n, int))
        figures = f"{point.accuracy:.2%}", f"{point.cells:,}", f"{point.rate:,.0f}"
        rows.append(
            (str(number), f"{network.upper()} {arch}", size.replace("max_luts", "LUTs"), *figures)
        )
    best = found.front[0].accuracy
    error = (max(best * (1 - best), 1 / found.held_out) / found.held_out) ** 0.5
    method = (
        f"Accuracy is on {found.held_out:,} held-out samples, give or take {100 * error:.1f} "
        f"points. Cells and rates are estimates for {found.board}. The plot is {found.plot}."
    )
    commands = (f"{point.command}  # {number}" for number, point in enumerate(found.front, 1))
    return "\n".join([_table(rows, words=3), "", method, "", *commands])


def _text(cell: object) -> str:
    """With a leading ', where it would be a formula."""
    return f"'{cell}" if _FORMULA.match(str(cell)) else str(cell)


def write_predictions(
    model: Model, results: Results, files: list[str] | None, output: TextIO
) -> None:
    labels = [*map(_text, model.labels), ""]  # the last is for a class that is absent
    shown = set(model.network.format.result_bits) - (
        {"unknown"} if model.network.max_known is None else set()
    )
    names = [name for name in results._fields if name in shown]
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(names + ["file"] * (files is not None))
    for start in range(0, len(results.label), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        columns = {name: getattr(results, name)[rows].astype(int).tolist() for name in names}
        for name in shown & {"label", "runner_up"}:
            columns[name] = [labels[index] for index in columns[name]]
        for name in shown & {"unit", "distance", "runner_up_distance"}:
            if -1 in columns[name]:
                columns[name] = ["" if value < 0 else value for value in columns[name]]
        if files is not None:
            columns["file"] = [_text(file) for file in files[rows]]
        writer.writerows(zip(*columns.values(), strict=True))

"""Trying many networks on one data set, for the front of accuracy against area and rate."""

import hashlib
import math
import os
import shlex
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from joblib import Parallel, delayed

from nearfab import caching, digests, output_kinds, progress, storage
from nearfab.boards import BOARDS, Board, add_board, board_named, design_for, fit
from nearfab.errors import FitError, InputError, require_choice, require_range
from nearfab.export import to_json
from nearfab.fitting import ESTIMATORS, default_network
from nearfab.golden import Model
from nearfab.inputs import Labelled
from nearfab.outputs import OutputFiles
from nearfab.roles import Roles
from nearfab.training.holdout import split_rows

_SPEEDS = 3  # engines for each model, from the smallest to the fastest

Options = dict[str, Any]


@dataclass(frozen=True)
class Point:
    """`options` are those of `train`. `cells` and `rate` are estimates, and `command` builds it."""

    options: Options
    accuracy: float
    cells: int
    rate: float
    command: str

    def beats(self, other: Point) -> bool:
        mine, theirs = ((each.accuracy, -each.cells, each.rate) for each in (self, other))
        return mine != theirs and all(a >= b for a, b in zip(mine, theirs, strict=True))


@dataclass(frozen=True)
class Exploration:
    """No point beats one of the `front` in accuracy, area and rate alike. Its best come first."""

    board: str
    held_out: int
    points: list[Point]
    front: list[Point]
    plot: str


def _engines(model: Model, board: Board) -> Iterator[tuple[fit.Candidate, float | None]]:
    """Each with the `--rate` that chooses it."""
    sizes, fastest = model.network.format, fit.candidate(design_for(model).shape, board)
    yield fastest, None
    if not model.is_wired and (smallest := fit.choose(sizes, board, 1)):
        for rate in np.geomspace(smallest.rate, fastest.rate, _SPEEDS)[:-1].tolist():
            rate -= rate % 10 ** max(math.floor(math.log10(rate)) - 1, 0)
            if (found := fit.choose(sizes, board, rate)) and found.shape != fastest.shape:
                yield found, rate


def _try(
    name: str, options: Options, board: Board, seed: int, taught: Labelled, held: Labelled
) -> tuple[str, list[Options]]:
    """One job, which needs nothing from the machine that sent it."""
    if board.name not in BOARDS:
        add_board(board)
    own = {key: value for key, value in options.items() if key != "network"}
    classifier = ESTIMATORS[options["network"]](board=board.name, random_state=seed, **own)
    with suppress(FitError):
        classifier.fit(taught.samples, taught.labels, groups=taught.groups)
        accuracy = float(classifier.score(held.samples, held.labels))
        engines = {each.shape: (each, rate) for each, rate in _engines(classifier.model_, board)}
        return name, [
            {
                "accuracy": accuracy,
                "cells": round(each.cost.cells),
                "rate": each.rate,
                "asked": rate,
            }
            for each, rate in engines.values()
        ]
    return name, []


def _command(data: Path, options: Options, rate: float | None) -> str:
    flags = [
        f"--{name.replace('_', '-')}={each}"
        for name, value in options.items()
        for each in np.ravel(value).tolist()
    ]
    source = os.path.join(".", data) if str(data).startswith("-") else str(data)  # noqa: PTH118
    train = ["nearfab", "train", source, "-o", "model.npz", *flags]
    build = [
        "nearfab",
        "build",
        "model.npz",
        "-o",
        "bitstream",
        *[f"--rate={rate or 0:.0f}"] * bool(rate),
    ]
    return f"{shlex.join(train)} && {shlex.join(build)}"


def _run_trials(
    trials: dict[str, Options], directory: Path, *shared: Any
) -> dict[str, list[Options]]:
    """Return each trial's results, running those that have no intact file in `directory`.

    Each is saved as it ends, so an interrupted run loses little.
    """
    results = {name: caching.read_record(directory / name) for name in trials}
    pending = {name: options for name, options in trials.items() if results[name] is None}
    if len(pending) < len(trials):
        progress.note(f"{len(trials) - len(pending)} of {len(trials)} trials were done before")
    with progress.step("Training", len(pending)) as advance:
        jobs = Parallel(n_jobs=-1, batch_size=1, return_as="generator_unordered")
        for name, result in jobs(delayed(_try)(*trial, *shared) for trial in pending.items()):
            caching.write_record(directory / name, result)
            results[name] = caching.read_record(directory / name)
            advance(1)
    return results


def explore(
    data: storage.PathLike,
    folder: storage.PathLike = "explore",
    *,
    board: str,
    network: str | None = None,
    arch: str | None = None,
    seed: int = 0,
    force: bool = False,
    **roles: Unpack[Roles],
) -> Exploration:
    """Train each `network` and `arch` at several sizes, and write `front.json` and `front.svg`.

    Jobs go through joblib, so `joblib.parallel_config(backend="dask")` spreads them over a cluster.
    Trials that `folder` already holds for the same data and code are not run again. A file that
    nearfab did not write is replaced only with `force`.
    """
    from nearfab import plots

    data, folder, chosen = Path(data), Path(folder), board_named(board)
    require_choice("network", first := network or default_network(data), ESTIMATORS)
    require_choice("arch", arch or "engine", ESTIMATORS[first].architectures)
    require_range("seed", seed, 0, 2**63 - 1)
    storage.require_writable(folder, folder=True)
    storage.require_writable(folder / "trials", folder=True)
    kinds = {"front.json": output_kinds.FRONT_DATA, "front.svg": output_kinds.FRONT_PLOT}
    output_files = OutputFiles(folder, kinds, force, inputs=[data])
    output_files.require_replaceable()
    whole = ESTIMATORS[first].read(data, **roles)
    classes = np.unique(whole.labels, return_inverse=True)[1]
    table = whole.samples if whole.samples.ndim == 2 else None
    if not (splits := split_rows(classes, np.random.default_rng(seed), whole.groups, table).folds):
        raise InputError(f"{data}: no class has two samples, so none can be held out")
    taught, held = map(whole.part, splits[0])

    given = {
        name: value
        for name, value in {"board": chosen.name, **roles, "seed": seed}.items()
        if value
    }
    given |= {name: sorted(each) for name, each in given.items() if isinstance(each, Set)}
    stamp = [digests.hash_data(data), data.name, given, digests.hash_package_source()]
    alike = [name for name, each in ESTIMATORS.items() if each.read is ESTIMATORS[first].read]
    trials = {
        hashlib.sha256(to_json([each, stamp])).hexdigest()[:16] + ".json": each
        for name in ([network] if network else alike)
        for options in ESTIMATORS[name].trials(taught, chosen)
        if arch in (None, options["arch"])
        for each in [{"network": name, **options}]
    }
    trial_results = _run_trials(trials, folder / "trials", chosen, seed, taught, held)

    points = [
        Point(each, found["accuracy"], found["cells"], found["rate"], command)
        for name, each in trials.items()
        for found in trial_results[name]
        for command in [_command(data, each | given, found["asked"])]
    ]
    if not points:
        raise FitError(f"none of the {len(trials)} networks that were tried fits {chosen.name}")
    front = [each for each in points if not any(other.beats(each) for other in points)]
    front.sort(key=lambda each: (-each.accuracy, each.cells))
    result = Exploration(chosen.name, len(held.labels), points, front, str(folder / "front.svg"))
    contents = {"front.json": to_json(asdict(result)), "front.svg": plots.front(result).encode()}
    output_files.write(contents)
    return result

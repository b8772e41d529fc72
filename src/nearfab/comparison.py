"""A model's accuracy in floating point, in integers and in the RTL, beside software's."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from nearfab import baselines, output_kinds, progress, storage
from nearfab.boards import CoreOptions, design_for
from nearfab.boards.choice import target_for
from nearfab.errors import InputError
from nearfab.inputs import DataLike, ModelLike, as_labelled, as_model
from nearfab.outputs import OutputFiles
from nearfab.sim.batch import Simulator


@dataclass(frozen=True)
class Comparison:
    """`accuracy` holds fractions under `float`, `golden` and `rtl`, and `baselines` those of k-NN.

    A mismatch is a sample of whose result any field differs between RTL and golden model.
    For NNIN, `shares` has the fractions of samples on which Min is certain to give the product's
    class (`min_certified`), and on which it does (`min_agrees`). With a reject threshold,
    it has the `unknown` ones.
    """

    samples: int
    mismatches: int
    first_mismatch: str | None
    accuracy: dict[str, float]
    baselines: dict[str, float]
    baseline_method: str
    shares: dict[str, float]
    unknown_labels: int
    lanes: int
    cycles_per_sample: float
    latency_cycles: int
    terms_per_sample: float
    sim_cycles_per_second: float


def compare(
    model: ModelLike,
    data: DataLike,
    y: Any = None,
    *,
    train: Any = None,
    label: str | None = None,
    html: storage.PathLike | None = None,
    force: bool = False,
    **core: Unpack[CoreOptions],
) -> Comparison:
    """Run all of `data`, a table's file or samples with labels `y`, through every form of `model`.

    k-NN learns from `train`, a file or a pair (X, y). By default that is the file that the model
    was trained on, if it is still in its place; else it is cross-validated on `data`. `html` is a
    file for a report, which replaces a file that is no report only with `force`.
    """
    inputs = [model, data]
    model = as_model(model)
    model.require_units()
    if train is None:
        train = baselines.training_file(model)
    if html is not None:
        report_file = OutputFiles.for_file(
            html, output_kinds.HTML_REPORT, force=force, inputs=[*inputs, train]
        )
        report_file.require_replaceable()
    samples, labels = as_labelled(model, data, y, label)
    levels, truth = model.levels(samples), model.class_indices(labels)
    if (truth < 0).all():
        raise InputError(
            f"no label in the data is one of the model's: the first is {str(labels[0])!r}, and "
            f"the model's first is {str(model.labels[0])!r}; is --label the right column?"
        )
    taught = None
    if train is not None:
        known, names = as_labelled(model, *(train if isinstance(train, tuple) else (train,)))
        taught = model.rows(known), model.class_indices(names)
    rows = model.rows(samples)
    design = design_for(model, **core)

    with ThreadPoolExecutor(1) as pool:
        neighbours = pool.submit(baselines.nearest_neighbours, rows, truth, taught)
        streamed = Simulator(design).run(levels)
        with progress.step("Running the golden model and k-NN"):
            golden, floating = model.network.classify(levels), model.reference.classify(rows)
            scores, method = neighbours.result()

    wrong = np.flatnonzero(np.any(np.not_equal(golden, streamed.results), axis=0) | streamed.error)
    first = None
    if len(wrong):
        rtl, wanted = ([int(f[wrong[0]]) for f in each] for each in (streamed.results, golden))
        first = f"sample {wrong[0] + 1}: {', '.join(golden._fields)} are {rtl}, not {wanted}"
    answers = {"float": floating, "golden": golden.label, "rtl": streamed.results.label}
    rejected = {} if model.network.max_known is None else {"unknown": float(golden.unknown.mean())}
    comparison = Comparison(
        samples=len(samples),
        mismatches=len(wrong),
        first_mismatch=first,
        accuracy={name: float(np.mean(answer == truth)) for name, answer in answers.items()},
        baselines=scores,
        baseline_method=method,
        shares=model.reference.shares(rows) | rejected,
        unknown_labels=int(np.count_nonzero(truth < 0)),
        lanes=design.shape.lanes,
        cycles_per_sample=streamed.cycles_per_sample,
        latency_cycles=streamed.latency_cycles,
        terms_per_sample=model.network.mean_terms(levels),
        sim_cycles_per_second=streamed.cycles_per_second,
    )
    if html is not None:
        from nearfab.report import page

        board = target_for(model, **core).board
        seen = {"samples": samples, "levels": levels, "truth": truth, "answers": answers["rtl"]}
        text = page(comparison, model, design, board.name if board else None, **seen)
        report_file.write({Path(html).name: text.encode()})
    return comparison

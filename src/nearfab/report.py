"""A comparison as one page that needs no other file."""

import base64
import io
import math
from dataclasses import replace
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from PIL import Image

from nearfab import plots
from nearfab.bitstream import last_build
from nearfab.golden import Design, Honn, ImageModel, Model, Nnin, Nosdic
from nearfab.golden.arithmetic import Ints, largest_of
from nearfab.golden.network import Network, TableNetwork

if TYPE_CHECKING:
    from nearfab.comparison import Comparison

_MOST_CLASSES, _MOST_PAIRS = 40, 15
_MOST_PICTURES, _MOST_COLUMNS = 240, 64
_MOST_FEATURES = 12
_MOST_SCORED = 5_000  # rows, at each number of bits


def _coarse(values: Ints, dropped: int) -> Ints:
    """Each in the middle of its run of 2^`dropped` levels."""
    return np.asarray((values.astype(np.int32) >> dropped << dropped) + (1 << dropped >> 1))


def _by_bits(network: Network, levels: Ints, truth: Ints) -> dict[int, float]:
    """With the low bits cut from inputs and prototypes, or from a HONN's costs."""
    stride, bits = len(truth) // _MOST_SCORED + 1, network.format.bits
    levels, truth, scores = levels[::stride], truth[::stride], {}
    counts = network.histograms(levels) if isinstance(network, Honn) else levels
    for dropped in reversed(range(bits)):
        if isinstance(network, Honn):
            results = network.reduce(counts @ _coarse(network.costs, dropped).T)
        elif isinstance(network, Nosdic | Nnin):
            cut = replace(network, prototypes=_coarse(network.prototypes, dropped))
            results = cut.classify(_coarse(levels, dropped))
        else:
            results = network.classify(_coarse(levels, dropped))
        scores[bits - dropped] = float(np.mean(results.label == truth))
    return scores


def _uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _picture(shares: Any) -> str:
    """A square number of features is drawn as a square, few others as bars, and many in rows."""
    side = math.isqrt(len(shares))
    if side**2 == len(shares) and side > 4:
        ink = shares.reshape(side, side)
    elif len(shares) <= _MOST_COLUMNS:
        ink = 0.08 + 0.85 * (np.linspace(1, 0, 32)[:, None] <= shares)
    else:
        ink = np.pad(shares, (0, -len(shares) % (side + 1))).reshape(-1, side + 1)
    content = io.BytesIO()
    Image.fromarray(np.uint8(255 - 255 * ink)).save(content, "PNG")
    return _uri("png", content.getvalue())


def _pictures(model: Model) -> dict[str, list[dict[str, Any]]]:
    """By label. Each class gets its share of the room."""
    network, sizes = model.network, model.network.format
    values = network.prototypes if isinstance(network, TableNetwork) else network.weights
    owners = getattr(network, "unit_labels", np.arange(sizes.units) % sizes.classes)
    return {
        str(label): [
            {"unit": unit, "uri": _picture(values[unit] / largest_of(sizes.bits))}
            for unit in np.flatnonzero(owners == index)[: max(_MOST_PICTURES // sizes.classes, 1)]
        ]
        for index, label in enumerate(model.labels[:_MOST_PICTURES])
    }


def _confusion(model: Model, truth: Ints, answers: Ints) -> dict[str, Any]:
    names, known = list(map(str, model.labels)), (truth >= 0) & (answers >= 0)
    pairs, counts = np.unique(np.c_[truth, answers][known], axis=0, return_counts=True)
    wrong = pairs[:, 0] != pairs[:, 1]
    # Of many classes, those with the most errors are shown.
    errors = np.bincount(pairs[wrong].ravel(), counts[wrong].repeat(2), len(names))
    shown = np.sort(np.argsort(-errors, kind="stable")[:_MOST_CLASSES]).tolist()
    found = {
        tuple(pair): count for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True)
    }
    totals = np.bincount(truth[known], minlength=len(names))
    worst = sorted((pair for pair in found if pair[0] != pair[1]), key=lambda pair: -found[pair])
    return {
        "names": [names[at] for at in shown],
        "rows": [
            [(count := found.get((row, at), 0), count / max(totals[row], 1)) for at in shown]
            for row in shown
        ],
        "worst": [(names[a], names[b], found[a, b]) for a, b in worst[:_MOST_PAIRS]],
    }


def _saturation(model: Model, samples: Any) -> dict[str, Any] | None:
    if isinstance(model, ImageModel):
        return None
    low, high = model.scaling.clip_range
    below, above = samples < low, samples > high
    shares = (below | above).mean(axis=0)
    names = model.columns or [f"feature {at + 1}" for at in range(len(shares))]
    worst = np.argsort(-shares, kind="stable")[: min(np.count_nonzero(shares), _MOST_FEATURES)]
    return {
        "values": shares.mean(),
        "rows": (below | above).any(axis=1).mean(),
        "features": [
            (names[at], low[at], high[at], below[:, at].mean(), above[:, at].mean()) for at in worst
        ],
    }


def page(
    comparison: Comparison,
    model: Model,
    design: Design,
    board: str | None,
    *,
    samples: Any,
    levels: Ints,
    truth: Ints,
    answers: Ints,
) -> str:
    template = (files("nearfab") / "report.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"percent": "{:.2%}".format, "count": "{:,.0f}".format}
    by_bits = _by_bits(model.network, levels, truth)
    return environment.from_string(template).render(
        comparison=comparison,
        network=model.network,
        confusion=_confusion(model, truth, answers),
        pictures=_pictures(model),
        by_bits=by_bits,
        by_bits_plot=_uri("svg+xml", plots.by_bits(by_bits).encode()),
        saturation=_saturation(model, samples),
        build=last_build(design, board),
    )

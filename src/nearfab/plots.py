"""Figures, as SVG text."""

import io
from itertools import cycle
from typing import TYPE_CHECKING

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, PercentFormatter

if TYPE_CHECKING:
    from nearfab.exploring import Exploration

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")  # told apart by the colour-blind too
_MARKERS = {"engine": "o", "wired": "s"}


def to_svg(figure: Figure) -> str:
    """The same text for the same figure."""
    text = io.StringIO()
    with rc_context({"svg.hashsalt": "nearfab"}):
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    return text.getvalue()


def front(found: Exploration) -> str:
    figure = Figure((11, 4.8), layout="constrained")
    by_area, by_rate = figure.subplots(1, 2, sharey=True)
    beaten = [each for each in found.points if each not in found.front]
    kinds = sorted({(each.options["network"], each.options["arch"]) for each in found.front})
    colours = dict(zip(sorted({network for network, _ in kinds}), cycle(_COLOURS)))
    for axes, field in ((by_area, "cells"), (by_rate, "rate")):
        axes.plot(
            [getattr(p, field) for p in beaten], [p.accuracy for p in beaten], ".", color="0.8"
        )
        for network, arch in kinds:
            own = [
                p
                for p in found.front
                if (p.options["network"], p.options["arch"]) == (network, arch)
            ]
            places = [getattr(p, field) for p in own], [p.accuracy for p in own]
            axes.plot(
                *places, _MARKERS[arch], color=colours[network], label=f"{network.upper()} {arch}"
            )
        for number, point in enumerate(found.front, 1):
            place = getattr(point, field), point.accuracy
            axes.annotate(str(number), place, (4, 3), textcoords="offset points", fontsize=7)
        axes.grid(alpha=0.3)
    by_area.set(xlabel="Logic cells, estimated", ylabel=f"Accuracy on {found.held_out:,} held out")
    by_area.yaxis.set_major_formatter(PercentFormatter(1))
    by_area.legend()
    by_rate.set(xlabel="Samples a second, estimated", xscale="log")
    by_rate.xaxis.set(major_formatter=EngFormatter(), minor_formatter=NullFormatter())
    figure.suptitle(f"The front on {found.board}")
    return to_svg(figure)


def by_bits(scores: dict[int, float]) -> str:
    figure = Figure((5.5, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(list(scores), list(scores.values()), "o-", color=_COLOURS[0])
    axes.set(xlabel="Bits", ylabel="Accuracy", xticks=list(scores))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    return to_svg(figure)

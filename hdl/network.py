"""The two things that each kind of network adds to the engine: a lane and a reducer."""

from collections.abc import Iterator
from functools import singledispatch
from typing import Any

from amaranth import Value
from amaranth.lib import data

from nearfab import golden
from nearfab.hdl.pipeline import TAG, Block, Chain, Pipeline, Term
from nearfab.hdl.setup import Setup

Stages = Iterator[tuple[str, Block]]


@singledispatch
def lane_term(
    lane: golden.Lane, pipeline: Pipeline, name: str, feature: Value, weight: Value
) -> Value | Term:
    """Build one lane. Returns its term, `lane.latency_cycles` stages later.

    The weight's `lane.late` bits come that late.
    """
    raise TypeError(f"no hardware is registered for {type(lane).__name__}")


@singledispatch
def stages(format: golden.Format, unit_lanes: int, setup: Setup) -> Stages:
    """The blocks that turn the groups of totals into a result, named as in the golden model."""
    raise TypeError(f"no hardware is registered for {type(format).__name__}")


class Reducer(Chain):
    """The network's stages behind the lanes, with the rate and latency of `format.timing`.

    `i`: the `totals` of `unit_lanes` units at a time. `o`: the result of each sample.
    """

    def __init__(self, format: golden.Format, unit_lanes: int, setup: Setup) -> None:
        super().__init__(dict(stages(format, unit_lanes, setup)))


def totals_fields(total_bits: int, count: int, tag: Any = TAG) -> dict[str, Any]:
    return {"totals": data.ArrayLayout(total_bits, count), "tag": tag}

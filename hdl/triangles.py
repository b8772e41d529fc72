"""From a pair of pixels to its code, and from three codes to a triangle's bin."""

from collections.abc import Sequence
from math import comb
from typing import Any

import numpy as np
from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib import data

from nearfab.golden import listing
from nearfab.golden.arithmetic import Ints, bits_for
from nearfab.golden.triangles import MEASURE_BITS, Scheme, SimilarTriangles
from nearfab.hdl.listing import PIXEL, place_fields, triangles_fields
from nearfab.hdl.nosdic import absolute_difference
from nearfab.hdl.pipeline import TAG, Block, Pipeline, logic_table


def search(pipeline: Pipeline, measure: Value, thresholds: Ints, bits: int) -> Value:
    """How many of `thresholds` the measure reaches: a binary search, at two stages a bit."""
    never = 1 << len(measure)
    # What a threshold lacks of `never`, so that comparing is a carry with no inverter before it.
    table = np.pad(never - thresholds, (0, (1 << bits) - len(thresholds)))
    found: Value = Const(0, 0)
    for step in range(bits):
        half = 1 << bits - step - 1
        choices = table[half - 1 :: 2 * half]
        lack = logic_table(found, choices) if step else Const(int(choices[0]))
        lack = pipeline.hold(f"lack_{step}", lack)
        measure = pipeline.hold(f"waiting_{step}", measure)
        reached = pipeline.hold(f"reached_{step}", (measure + lack)[len(measure)])
        found = Cat(reached, pipeline.delay(f"found_{step}", found, 2) if step else found)
        measure = pipeline.hold(f"measure_{step}", measure)
    return found


class PairCoder(Block):
    """Measures one pair of pixels on every clock, in the scheme's levels.

    `i`: a pair's `ends` and `place`. `o`: its `code` and `place`.
    """

    def __init__(self, scheme: Scheme, *, pixels: int) -> None:
        self.scheme = scheme
        self.latency_cycles = listing.PairCoder.latency_cycles(scheme)
        super().__init__(
            i={"ends": data.ArrayLayout(PIXEL, 2)} | place_fields(pixels),
            o={"code": scheme.code_bits} | place_fields(pixels),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, scheme, (one, other) = Pipeline(m, self), self.scheme, self.i.payload.ends
        across = absolute_difference(pipeline, "across", one[0], other[0])
        down = absolute_difference(pipeline, "down", one[1], other[1])
        second: Value = Const(0, 0)
        if isinstance(scheme, SimilarTriangles):
            signs = pipeline.delay("signs", Cat(other[0] < one[0], other[1] < one[1]), 2)
            second = down.any() & (~across.any() | signs.xor())
            across, down = Mux(second, down, across), Mux(second, across, down)
            second = pipeline.delay("second", second, 4)
        parts = [
            pipeline.hold(
                f"{name}_part",
                pipeline.look_up(name, pipeline.hold(f"{name}_extent", extent), table),
            )
            for name, extent, table in zip(
                ("run", "rise"), (across, down), scheme.tables, strict=True
            )
        ]
        measure = Cat(pipeline.hold("measure", parts[0] + parts[1], MEASURE_BITS), second)
        code = search(pipeline, measure, scheme.thresholds, scheme.code_bits)
        m.d.comb += self.o.payload.code.eq(code)
        pipeline.pass_on(self.latency_cycles, "place", "tag")
        return m


def sort(pipeline: Pipeline, name: str, values: Sequence[Value]) -> list[Any]:
    """Three values, smallest first, two stages later."""
    a, b, c = values
    ab, ac, bc = pipeline.hold(f"{name}_order", Cat(a <= b, a <= c, b <= c))
    a, b, c = (pipeline.hold(f"{name}_{at}", value) for at, value in enumerate(values))
    ordered = (
        Mux(ab & ac, a, Mux(bc, b, c)),
        Mux(ab ^ ac, a, Mux(ab ^ bc, c, b)),
        Mux(ab | ac, Mux(bc, c, b), a),
    )
    return [pipeline.hold(f"{name}_sorted_{at}", value) for at, value in enumerate(ordered)]


def equal_bin(scheme: Scheme, pipeline: Pipeline, name: str, codes: Sequence[Value]) -> Any:
    a, b, c = sort(pipeline, name, codes)
    every, bits = range(1 << scheme.code_bits), bits_for(scheme.bins - 1)
    layer = pipeline.delay(
        f"{name}_layer", logic_table(c, [comb(n + 2, 3) for n in every])[:bits], 2
    )
    row = pipeline.hold(f"{name}_row", logic_table(b, [comb(n + 1, 2) for n in every]))
    within = pipeline.hold(f"{name}_within", row + pipeline.hold(f"{name}_least", a))
    return pipeline.hold(f"{name}_bin", layer + within, bits)


def similar_bin(scheme: Scheme, pipeline: Pipeline, name: str, codes: Sequence[Value]) -> Any:
    a, b, c = sort(pipeline, name, codes)
    bits = scheme.code_bits + 1
    gaps = [
        pipeline.hold(f"{name}_gap_{at}", gap, bits) for at, gap in enumerate([b - a, c - b, c - a])
    ]
    gaps[2] = scheme.levels - gaps[2]
    angles = [pipeline.hold(f"{name}_angle_{at}", gap[1:bits]) for at, gap in enumerate(gaps)]
    smallest, middle, _ = sort(pipeline, f"{name}_angles", angles)
    return pipeline.hold(f"{name}_bin", smallest << SimilarTriangles.ANGLE_BITS | middle)


def bins_fields(bins: int, lanes: int) -> dict[str, Any]:
    return {"bins": data.ArrayLayout(bits_for(bins - 1), lanes), "active": lanes, "tag": TAG}


class Binner(Block):
    """Finds the bin of one triangle a lane on every clock, from its three codes.

    `i`: triangles from a `TriangleLister`. `o`: the `bins` of the `active` lanes.
    """

    def __init__(self, scheme: Scheme, *, lanes: int) -> None:
        self.scheme, self.latency_cycles = scheme, scheme.binning_cycles
        super().__init__(
            i=triangles_fields(scheme.code_bits, lanes), o=bins_fields(scheme.bins, lanes)
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, item = Pipeline(m, self), self.i.payload
        bin_of = similar_bin if isinstance(self.scheme, SimilarTriangles) else equal_bin
        for lane, sides in enumerate(item.sides):
            place = bin_of(self.scheme, pipeline, f"lane_{lane}", [item.shared, *sides])
            m.d.comb += self.o.payload.bins[lane].eq(place)
        pipeline.pass_on(self.latency_cycles, "active", "tag")
        return m

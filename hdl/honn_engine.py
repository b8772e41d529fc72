"""The HONN engine: pairs, triangles, bins and counts; then the weights, accumulator and finder."""

from typing import Any

from amaranth import Module, Signal

from nearfab.golden import HonnShape, Network
from nearfab.hdl.accumulator import Accumulator
from nearfab.hdl.core import engine
from nearfab.hdl.histogram import Histogram
from nearfab.hdl.listing import PairLister, TriangleLister
from nearfab.hdl.network import Reducer, Stages
from nearfab.hdl.pipeline import TAG, Classifier, chain, slice_fields
from nearfab.hdl.setup import Setup
from nearfab.hdl.triangles import Binner, PairCoder
from nearfab.hdl.weights import WeightStore


def front(shape: HonnShape) -> Stages:
    sizes, scheme, lanes = shape.format, shape.format.scheme, shape.lanes
    yield "pairs", PairLister(pixels=sizes.pixels, lanes=lanes)
    yield "codes", PairCoder(scheme, pixels=sizes.pixels)
    yield "triangles", TriangleLister(pixels=sizes.pixels, lanes=lanes, code_bits=scheme.code_bits)
    yield "bins", Binner(scheme, lanes=lanes)
    widths = {"count_bits": shape.count_bits, "total_bits": sizes.lane.bits}
    yield "histogram", Histogram(bins=scheme.bins, lanes=lanes, groups=shape.groups, **widths)


@engine.register(HonnShape)
class HonnEngine(Classifier):
    """`i`: `features`, an active pixel's x and y, and `last` on an image's last.

    `o`: the result, with `error` where the image had under 3 pixels or more than the core holds.
    It takes an image only when the last one's result has left, so the lanes need no enables.
    """

    def __init__(self, shape: HonnShape, network: Network, setup: Setup) -> None:
        self.shape, self.setup = shape, setup
        super().__init__(i=slice_fields(shape.feature_bits, 2), o=shape.format.result_bits)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shape, setup = self.shape, self.setup
        listing = dict(front(shape))
        scoring = {
            "histogram": listing.pop("histogram"),
            "weights": WeightStore(lane=shape.format.lane, store=setup.stores["weights"]),
            "accumulator": Accumulator(shape.accumulator, tag=TAG),
            "reducer": Reducer(shape.format, shape.unit_lanes, setup),
        }
        (pixels, triangles), (bins, results) = chain(m, listing), chain(m, scoring)
        busy = Signal()
        m.d.comb += [
            pixels.payload.eq(self.i.payload),
            pixels.valid.eq(self.i.valid & self.i.ready),
            bins.payload.eq(triangles.payload),
            bins.valid.eq(triangles.valid),
            self.idle.eq(~busy),
            triangles.ready.eq(1),
            results.ready.eq(1),
        ]
        m.d.sync += self.i.ready.eq(~busy & bins.ready)
        with m.If(pixels.valid & self.i.payload.last):
            m.d.sync += [busy.eq(1), self.i.ready.eq(0)]
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [busy.eq(0), self.o.valid.eq(0)]
        with m.If(results.valid):
            m.d.sync += [self.o.valid.eq(1), self.o.payload.eq(results.payload)]
        return m

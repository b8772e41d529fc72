"""The core as its users see it: a network in an engine, behind AXI4-Stream."""

from functools import singledispatch
from typing import Any

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from nearfab.golden import Design, Network, Shape
from nearfab.hdl.pipeline import Classifier
from nearfab.hdl.port import Port, WishboneSlave, wishbone
from nearfab.hdl.setup import Setup


@singledispatch
def engine(shape: Shape, network: Network, setup: Setup) -> Classifier:
    """The block between beats of `features` and `last`, and results."""
    raise TypeError(f"no hardware is registered for {type(shape).__name__}")


class Core(WishboneSlave):
    """An engine with AXI4-Stream ports. `design` gives the place of each field in `tdata`.

    `s_axis_*`: a sample in up to `design.shape.slices` beats, with `tlast` on the last.
    `m_axis_*`: one beat for each sample, in order; `tlast` is always high.
    `wb_*`: unless the core is wired, or made with no `port`, Wishbone to reload and teach it.
    A shape that `starts_empty` does so only with its port.
    """

    s_axis_tdata: Signal
    s_axis_tlast: Signal
    s_axis_tvalid: Signal
    s_axis_tready: Signal
    m_axis_tdata: Signal
    m_axis_tlast: Signal
    m_axis_tvalid: Signal
    m_axis_tready: Signal

    def __init__(self, design: Design, *, port: bool = True) -> None:
        self.design, self.setup = design, Setup(design, blank=port and design.shape.starts_empty)
        self._bus = wishbone(design) if port and design.shape.reloadable else {}
        super().__init__(
            {
                "s_axis_tdata": In(8 * design.beat_bytes),
                "s_axis_tlast": In(1),
                "s_axis_tvalid": In(1),
                "s_axis_tready": Out(1),
                "m_axis_tdata": Out(8 * design.result_bytes),
                "m_axis_tlast": Out(1),
                "m_axis_tvalid": Out(1),
                "m_axis_tready": In(1),
                **self._bus,
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.engine = inner = engine(self.design.shape, self.design.network, self.setup)
        for index, feature in enumerate(inner.i.payload.features):
            field = self.s_axis_tdata.word_select(index, 8 * self.design.feature_bytes)
            m.d.comb += feature.eq(field)
        for name in self.design.shape.format.result_bits:
            at = self.design.result_fields[name]
            m.d.comb += self.m_axis_tdata[8 * at.start : 8 * at.stop].eq(inner.o.payload[name])
        closed = Signal()
        if self._bus:
            delivered = inner.o.valid & inner.o.ready
            m.submodules.port = port = Port(
                self.design, self.setup, result=inner.o.payload, delivered=delivered
            )
            m.d.comb += [closed.eq(port.closes), port.idle.eq(inner.idle)]
            for name, member in self._bus.items():
                outer, own = getattr(self, name), getattr(port, name)
                m.d.comb += own.eq(outer) if member.flow == In else outer.eq(own)
        m.d.comb += [
            inner.i.payload.last.eq(self.s_axis_tlast),
            inner.i.valid.eq(self.s_axis_tvalid & ~closed),
            self.s_axis_tready.eq(inner.i.ready & ~closed),
            self.m_axis_tlast.eq(1),
            self.m_axis_tvalid.eq(inner.o.valid),
            inner.o.ready.eq(self.m_axis_tready),
        ]
        return m

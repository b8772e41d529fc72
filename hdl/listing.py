"""Listing an image's pairs and triangles: one pair a clock, and with it a triangle in each lane."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, memory

from nearfab.golden import listing
from nearfab.golden.arithmetic import bits_for
from nearfab.golden.triangles import COORDINATE_BITS
from nearfab.hdl.pipeline import TAG, UNGUARDED, Block, Pipeline, slice_fields

PIXEL = data.ArrayLayout(COORDINATE_BITS, 2)


def place_fields(pixels: int) -> dict[str, Any]:
    """A pair's `column`, which is its second pixel; `first` in its row; `fresh` in its block."""
    place = data.StructLayout({"column": bits_for(pixels - 1), "first": 1, "fresh": 1})
    return {"place": place, "tag": TAG}


def triangles_fields(code_bits: int, lanes: int) -> dict[str, Any]:
    sides = data.ArrayLayout(data.ArrayLayout(code_bits, 2), lanes)
    return {"shared": code_bits, "sides": sides, "active": lanes, "tag": TAG}


class PairLister(Block):
    """Loads an image, then lists the pairs that `lanes` lanes need, one on every clock.

    `i`: `features`, a pixel's x and y, and `last` on the image's last.
    `o`: a pair's `ends` and `place`. More than `pixels`, or under three, give one pair with
    `tag.error`.
    """

    def __init__(self, *, pixels: int, lanes: int) -> None:
        self.pixels, self.lanes = pixels, lanes
        super().__init__(
            i=slice_fields(COORDINATE_BITS, 2),
            o={"ends": data.ArrayLayout(PIXEL, 2)} | place_fields(pixels),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, pixel = Pipeline(m, self, stalls_input=False), self.i.payload
        store: memory.Memory = memory.Memory(
            shape=PIXEL.size, depth=self.pixels, init=[], attrs=UNGUARDED
        )
        m.submodules.store = store
        write, read = store.write_port(), store.read_port()
        loaded = Signal(bits_for(self.pixels))
        full = Signal()
        loading = Signal(init=1)
        starting = Signal()
        error = Signal(reset_less=True)
        next_top = Signal.like(loaded, reset_less=True)
        corner = Signal(PIXEL.size, reset_less=True)  # the pixel at `next_top`
        accepted = self.i.valid & self.i.ready
        m.d.comb += [
            write.addr.eq(loaded),
            write.data.eq(pixel.features),
            write.en.eq(accepted & ~full),
        ]
        # The last pixel's values are the ones that stay, so these need not wait for the handshake.
        with m.If(loading):
            m.d.sync += [
                corner.eq(pixel.features),
                next_top.eq(loaded),
                error.eq(full | ~loaded[1:].any()),
            ]
        with m.If(accepted):
            m.d.sync += [
                loaded.eq(Mux(pixel.last, 0, loaded + ~full)),
                full.eq(~pixel.last & (full | (loaded == self.pixels - 1))),
            ]

        # Everything counts down, so that each end is a constant, seen a clock ahead.
        listing = Signal()
        place: Any = Signal(self.o.payload.place.shape(), reset_less=True)
        column = Signal.like(place.column, reset_less=True)
        next_column = Signal.like(column, reset_less=True)
        row_ends = Signal(reset_less=True)
        block_ends = Signal()  # also high while `starting`, so that one register loads a block
        last_block = Signal(reset_less=True)
        with m.If(pipeline.advance & block_ends):
            goes_on = starting | ~last_block
            m.d.sync += [
                starting.eq(0),
                listing.eq(goes_on),
                column.eq(Mux(error, 0, next_top - 1)),
                next_column.eq(next_top - 2),
                next_top.eq(next_top - self.lanes),
                last_block.eq(error | (next_top < self.lanes + 2)),
                Cat(row_ends, block_ends).eq((error & goes_on).replicate(2)),
                Cat(place.first, place.fresh).eq(0b11),
            ]
        with m.Elif(pipeline.advance):
            m.d.sync += [place.first.eq(row_ends), place.fresh.eq(0)]
            with m.If(row_ends):
                m.d.sync += [column.eq(next_column), next_column.eq(next_column - 1)]
                m.d.sync += Cat(row_ends, block_ends).eq(
                    (listing & (next_column == 0)).replicate(2)
                )
            with m.Else():
                m.d.sync += [column.eq(column - 1), row_ends.eq(column == 1)]
        with m.If(accepted & pixel.last):
            m.d.sync += Cat(starting, block_ends).eq(0b11)

        # A row's own pixel was read earlier, as a column: so one read port is enough.
        m.d.comb += [read.addr.eq(column), read.en.eq(pipeline.advance)]
        reading = pipeline.hold("reading", listing, reset=True)
        held = pipeline.hold("held", place)
        origin = Signal.like(corner, reset_less=True)
        next_origin = Signal.like(corner, reset_less=True)
        is_corner = pipeline.hold("is_corner", column == next_top)
        with m.If(pipeline.advance & reading):
            with m.If(held.first):
                m.d.sync += origin.eq(Mux(held.fresh, corner, next_origin))
                m.d.sync += next_origin.eq(read.data)
            with m.If(is_corner):
                m.d.sync += corner.eq(read.data)

        m.d.sync += loading.eq(~(accepted & pixel.last | starting | listing | reading))
        result = self.o.payload
        m.d.comb += [
            self.i.ready.eq(loading),
            self.o.valid.eq(pipeline.hold("valid", reading, reset=True)),
            result.ends.eq(Cat(origin, pipeline.hold("other", read.data))),
            result.place.eq(pipeline.hold("placed", held)),
            result.place.column.eq(pipeline.delay("columns", column, 2)),
            result.tag.eq(pipeline.delay("tag", Cat(block_ends & last_block, error), 2)),
        ]
        return m


class TriangleLister(Block):
    """Keeps the codes of a block's first rows, which are the sides from the lanes' corners.

    `i`: each pair's `code` and `place`.
    `o`: that code as the `shared` side, and the two other `sides` of each `active` lane.
    """

    latency_cycles = listing.TriangleLister.LATENCY_CYCLES

    def __init__(self, *, pixels: int, lanes: int, code_bits: int) -> None:
        self.pixels = pixels
        super().__init__(
            i={"code": code_bits} | place_fields(pixels), o=triangles_fields(code_bits, lanes)
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, pair, result = Pipeline(m, self), self.i.payload, self.o.payload
        bits, lanes = len(pair.code), len(result.active)
        rows: memory.Memory = memory.Memory(shape=bits * lanes, depth=self.pixels, init=[])
        m.submodules.rows = rows
        write = rows.write_port()
        read = rows.read_port(transparent_for=[write])
        m.d.comb += [read.addr.eq(pair.place.column), read.en.eq(pipeline.advance)]
        active = Signal(lanes, reset_less=True)
        with m.If(pipeline.advance & self.i.valid & pair.place.first):
            m.d.sync += active.eq(Mux(pair.place.fresh, 0, Cat(1, active)))

        held = pipeline.hold("held", pair)
        valid = pipeline.hold("held_valid", self.i.valid, reset=True)
        word = Mux(active[-1], read.data, Cat(held.code, read.data))
        m.d.comb += [
            write.addr.eq(held.place.column),
            write.data.eq(word),
            write.en.eq(pipeline.advance & valid),
        ]
        # A row's first column is the next row's own pixel.
        to_origin = Signal(bits * lanes, reset_less=True)
        to_next_origin = Signal.like(to_origin, reset_less=True)
        mask = Cat(each.replicate(bits) for each in active)
        with m.If(pipeline.advance & valid & held.place.first):
            m.d.sync += [to_origin.eq(to_next_origin & mask), to_next_origin.eq(word)]
        to_column = pipeline.hold("to_column", read.data & mask)
        for lane, sides in enumerate(result.sides):
            m.d.comb += sides.eq(
                Cat(each.word_select(lane, bits) for each in (to_origin, to_column))
            )
        m.d.comb += [
            result.shared.eq(pipeline.hold("shared", held.code)),
            result.active.eq(pipeline.hold("lanes", active)),
            result.tag.eq(pipeline.hold("tag", held.tag)),
            self.o.valid.eq(pipeline.hold("valid", valid, reset=True)),
        ]
        return m

"""Three ways to find the smallest of several totals, and the smallest under another label."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from nearfab.golden import FinderShape
from nearfab.hdl.pipeline import Block, Pipeline, chosen, less


def entrants_fields(shape: FinderShape, tag: Any) -> dict[str, Any]:
    widths = {"totals": shape.total_bits, "labels": shape.label_bits, "notes": shape.note_bits}
    return {name: data.ArrayLayout(bits, shape.count) for name, bits in widths.items()} | {
        "tag": tag
    }


def standing_fields(shape: FinderShape, tag: Any) -> dict[str, Any]:
    rival = {"total": shape.total_bits, "label": shape.label_bits}
    best = rival | {"note": shape.note_bits, "index": shape.index_bits}
    return {"best": data.StructLayout(best), "rival": data.StructLayout(rival), "tag": tag}


class Finder(Block):
    """`i`: `totals`, with their `labels` and `notes`, and a `tag`.

    `o`: the `best` of them with its `index`, the best `rival` under another label, and the `tag`.
    Of equal totals the lowest index wins. Where there is no rival, its total is `shape.absent`.
    """

    def __init__(self, shape: FinderShape, *, tag: Any = 1) -> None:
        self.shape = shape
        super().__init__(i=entrants_fields(shape, tag), o=standing_fields(shape, tag))

    @property
    def latency_cycles(self) -> int:
        """At worst."""
        return self.shape.latency_cycles


class Standing(NamedTuple):
    """`best` is a total, its label and note, and the choices that spell its index.

    `rival` is a total and its label. One entrant alone has none.
    """

    best: Value
    rival: Value | None = None


def tournament(pipeline: Pipeline, shape: FinderShape, entrants: Sequence[Value]) -> Standing:
    """After `shape.latency_cycles`."""
    sets = [Standing(entrant) for entrant in entrants]
    if len(sets) == 1:
        best = pipeline.hold("only", entrants[0])
        return Standing(best, Cat(Const(shape.absent), best[shape.total_bits :]))
    for level in range(shape.latency_cycles // 2):
        sets = [
            _match(pipeline, shape, f"match_{level}_{at // 2}", *sets[at : at + 2])
            for at in range(0, len(sets), 2)
        ]
    return sets[0]


def _match(
    pipeline: Pipeline, shape: FinderShape, name: str, left: Standing, right: Standing | None = None
) -> Standing:
    bits, end = shape.total_bits, shape.total_bits + shape.label_bits

    def held(side: str, standing: Standing) -> Standing:
        best, rival = standing
        return Standing(
            pipeline.hold(f"{name}_{side}", best),
            None if rival is None else pipeline.hold(f"{name}_{side}_rival", rival),
        )

    def beats(what: str, one: Value | None, other: Value | None) -> Value:
        if one is None or other is None:
            return Const(one is not None)
        flag: Value = pipeline.hold(f"{name}_{what}", less(one[:bits], other[:bits]))
        return flag

    if right is None:
        return held("bye", held("left", left._replace(best=Cat(left.best, Const(0, 1)))))
    right_wins = beats("right_wins", right.best, left.best)
    same: Value = Const(0)
    if shape.shared_labels:
        same = pipeline.hold(f"{name}_same", left.best[bits:end] == right.best[bits:end])
    right_holds_both = right_wins & beats("right_holds_both", right.rival, left.best)
    left_holds_both = ~right_wins & ~beats("right_is_second", right.best, left.rival)
    right_rival_wins = beats("right_rival_wins", right.rival, left.rival)

    left, right = held("left", left), held("right", right)
    if left.rival is None:
        rival = Mux(right_wins, left.best[:end], right.best[:end]) | same.replicate(bits)
    else:
        # Each of these conditions is one LUT, so the choice is no deeper than it must be.
        choices = [
            (~same & right_wins & ~right_holds_both, left.best),
            (~same & ~right_wins & ~left_holds_both, right.best),
            (Mux(same, ~right_rival_wins, left_holds_both), left.rival),
            (Mux(same, right_rival_wins, right_holds_both), right.rival),
        ]
        rival = reduce(
            or_, (each[:end] & when.replicate(end) for when, each in choices if each is not None)
        )
    best = Cat(Mux(right_wins, right.best, left.best), right_wins)
    return Standing(pipeline.hold(name, best), pipeline.hold(f"{name}_rival", rival))


class ComparatorTree(Finder):
    """A pipelined tournament: one set of totals a clock, and two stages a level."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, item = Pipeline(m, self), self.i.payload
        entrants = list(map(Cat, item.totals, item.labels, item.notes, strict=True))
        best, rival = tournament(pipeline, self.shape, entrants)
        m.d.comb += [self.o.payload.best.eq(best), self.o.payload.rival.eq(rival)]
        pipeline.pass_on(self.latency_cycles, "tag")
        return m


class DecrementFinder(Finder):
    """The paper's finder: all totals count down together, and the first at zero wins.

    Those under other labels then race on, so it takes 6 clocks more than the rival's total. A
    `stepped` shape tries each power of two in turn, largest first, in each of the two races.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bits, stepped = self.shape.total_bits, self.shape.kind == "stepped"
        item, found = self.i.payload, self.o.payload
        counters = Signal(item.totals.shape(), reset_less=True)
        labels = Signal(item.labels.shape(), reset_less=True)
        notes = Signal(item.notes.shape(), reset_less=True)
        elapsed = Signal(bits, reset_less=True)
        racing = Signal(self.shape.count, reset_less=True)
        index = Signal(self.shape.index_bits, reset_less=True)
        second = Signal(reset_less=True)
        zeros = Signal(self.shape.count)
        m.d.comb += zeros.eq(Cat(counter == 0 for counter in counters) & racing)

        step: Value = Const(1)
        fits: Value = Const(1)
        if stepped:
            step = Signal(bits, reset_less=True)
            reach = Signal(bits, reset_less=True)  # the step's bit and all above it
            fits = (Cat((counter & reach).any() for counter in counters) | ~racing).all()
            m.d.sync += [step.eq(1 << bits - 1), reach.eq(1 << bits - 1)]

        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += [
                    Cat(counters, labels, notes).eq(Cat(item.totals, item.labels, item.notes)),
                    Cat(elapsed, second).eq(0),
                    racing.eq(Cat(~total.all() for total in item.totals)),
                    found.tag.eq(item.tag),
                ]
                with m.If(self.i.valid):
                    m.next = "racing"
            with m.State("racing"):
                m.d.sync += index.eq(_lowest_set(zeros))
                if stepped:
                    m.d.sync += [step.eq(step >> 1), reach.eq(reach | step >> 1)]
                with m.If(zeros.any() | ~racing.any()):
                    m.next = "fetching"
                with m.Elif(fits):
                    m.d.sync += [counter.eq(counter - step) for counter in counters]
                    m.d.sync += elapsed.eq(elapsed + step)
            with m.State("fetching"):
                total = Mux(racing.any(), elapsed, self.shape.absent)
                owners = list(map(Cat, labels, notes, strict=True))
                fetched = Cat(total, chosen(owners, index), index)
                with m.If(second):
                    m.d.sync += found.rival.eq(fetched)
                    m.next = "done"
                with m.Else():
                    m.d.sync += found.best.eq(fetched)
                    m.next = "dropping"
            with m.State("dropping"):
                others = Cat(label != found.best.label for label in labels)
                m.d.sync += [racing.eq(racing & others), second.eq(1)]
                m.next = "racing"
            with m.State("done"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    m.next = "idle"
        return m


def _lowest_set(flags: Value) -> Value:
    """The index of the lowest set bit, by halves so that the logic stays shallow."""
    if len(flags) == 1:
        return Const(0, 1)
    half = 1 << (len(flags) - 1).bit_length() - 1
    return Mux(flags[:half].any(), _lowest_set(flags[:half]), half | _lowest_set(flags[half:]))


def finder(shape: FinderShape, *, tag: Any = 1) -> Finder:
    """The finder of `shape.kind`."""
    return (ComparatorTree if shape.kind == "tree" else DecrementFinder)(shape, tag=tag)

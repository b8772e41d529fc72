"""The wired architecture: the netlist's sums, and a tree of comparisons in plain logic."""

from collections.abc import Mapping, Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from nearfab.golden import FinderShape, WiredShape
from nearfab.golden.arithmetic import tree_levels, unpack
from nearfab.golden.nearest import NearestNetwork
from nearfab.golden.netlist import ONE, UNUSED, ZERO, Word
from nearfab.hdl.core import engine
from nearfab.hdl.finder import standing_fields, tournament
from nearfab.hdl.pipeline import Classifier, Pipeline, logic_table, slice_fields
from nearfab.hdl.range_check import is_reserved, reduce_flags
from nearfab.hdl.ranking import unless_absent
from nearfab.hdl.setup import Setup

_LONGEST_LOGIC_COMPARISON = 7


def word_value(word: Word, features: Any, bits: Mapping[int, Value]) -> Value:
    if word.kind == "table":
        levels = 1 << len(features[0])
        return Cat(logic_table(features[at], unpack(truth, 1, levels)) for at, truth in word.inputs)
    if word.kind == "add":
        left, right = (Cat(bits[each] for each in side) for side in zip(*word.inputs, strict=True))
        return (left + right)[1 : len(word.bits)]
    if word.kind == "top":
        total = Cat(bits[each[0]] for each in word.inputs)
        return Mux(Cat(bits[bit] for bit in word.inputs[0][1:]).any(), (1 << len(total)) - 1, total)
    return Cat(Cat(bits[bit] for bit in each).any() for each in word.inputs)


def below(left: Value, right: Value) -> Value:
    """`left < right`. For a few bits, LUTs take less than a carry chain with its inverters."""
    if len(left) > _LONGEST_LOGIC_COMPARISON:
        return left < right
    result = ~left[0] & right[0]
    for one, other in zip(left[1:], right[1:], strict=True):
        result = Mux(one ^ other, other, result)
    return result


def top_of_least(left: Value, right: Value) -> Value:
    """The two top bits of the smaller, which need no comparison of the rest."""
    top = left[-1] & right[-1]
    if len(left) == 1:
        return top
    return Cat((left[-2] | left[-1] & ~top) & (right[-2] | right[-1] & ~top), top)


def _meet(
    pipeline: Pipeline, name: str, entrants: Sequence[Value], levels: int, *, noted: bool
) -> Value:
    """The smallest total, a level a clock. If `noted`, its index is above it."""
    bits = len(entrants[0])
    for level in range(levels):
        pairs, entrants = [entrants[at : at + 2] for at in range(0, len(entrants), 2)], []
        for at, (left, *right) in enumerate(pairs):
            wins = Signal(name=f"{name}_{level}_{at}_right_wins")
            winner = left
            if right:
                pipeline.m.d.comb += wins.eq(below(right[0][:bits], left[:bits]))
                chosen, top = Mux(wins, right[0], left), top_of_least(left[:bits], right[0][:bits])
                winner = Cat(chosen[: bits - len(top)], top, chosen[bits:])
            entrants.append(
                pipeline.hold(f"{name}_{level}_{at}", Cat(winner, wins if noted else Cat()))
            )
    return entrants[0]


@engine.register(WiredShape)
class Wired(Classifier):
    """`i`: all `features` of a sample in one beat, with `last`. `o`: its result, on every clock.

    A beat without `last` is dropped, and the next result has `error`. The whole pipeline holds
    while a result waits; with `o.ready` tied high, synthesis removes the enables.
    """

    def __init__(self, shape: WiredShape, network: NearestNetwork, setup: Setup) -> None:
        self.shape, self.network = shape, network
        sizes = shape.format
        super().__init__(i=slice_fields(sizes.bits, sizes.features), o=sizes.result_bits)

    def _totals(self, pipeline: Pipeline) -> list[Value]:
        m, netlist, features = pipeline.m, self.shape.netlist, self.i.payload.features
        bits: dict[int, Value] = {ZERO: Const(0, 1), ONE: Const(1, 1)}
        for depth, layer in enumerate(netlist.layers):
            for at, word in enumerate(layer):
                value = word_value(word, features, bits)
                # An ECP5 flip-flop can be set by its own pin only if it also starts set.
                start = -(word.kind == "top") % (1 << len(value))
                signal = Signal(len(value), name=f"sum_{depth}_{at}", init=start, reset_less=True)
                if netlist.registered[depth]:
                    with m.If(pipeline.advance):
                        m.d.sync += signal.eq(value)
                else:
                    m.d.comb += signal.eq(value)
                bits.update(zip((bit for bit in word.bits if bit != UNUSED), signal, strict=True))
        return [Cat(bits[bit] for bit in total) for total in netlist.totals]

    def _ranked(
        self, pipeline: Pipeline, finder: FinderShape, winners: list[Value]
    ) -> dict[str, Value]:
        sizes, teams, bits = self.shape.format, self.shape.teams, len(self.shape.netlist.totals[0])
        layouts = standing_fields(finder, 0)
        best: Any = Signal(layouts["best"], name="best")
        rival: Any = Signal(layouts["rival"], name="rival")
        entrants = [
            Cat(
                Cat(winner[:bits], Const(0, finder.total_bits - bits)),
                Const(int(self.network.unit_labels[team.start]), finder.label_bits),
                winner[bits:],
            )
            for team, winner in zip(teams, winners, strict=True)
        ]
        standing = tournament(pipeline, finder, entrants)
        pipeline.m.d.comb += [best.eq(standing.best), rival.eq(standing.rival)]
        unit = best.index
        if finder.note_bits:
            unit = logic_table(best.index, [team.start for team in teams]) + best.note
        fields = {
            "label": best.label,
            "unit": unit,
            "distance": best.total,
            "runner_up": unless_absent(sizes, rival.total, rival.label),
            "runner_up_distance": rival.total,
        }
        return {name: pipeline.hold(name, value) for name, value in fields.items()}

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, shape, result = Pipeline(m, self), self.shape, self.o.payload
        totals, noted = self._totals(pipeline), shape.finder is not None
        winners = [
            _meet(
                pipeline,
                f"team_{at}",
                totals[team.start : team.stop],
                shape.team_levels,
                noted=noted,
            )
            for at, team in enumerate(shape.teams)
        ]
        if shape.finder:
            fields = self._ranked(pipeline, shape.finder, winners)
        else:
            winner = _meet(pipeline, "match", winners, tree_levels(len(winners)), noted=True)
            fields = {"distance": winner[: len(totals[0])], "label": winner[len(totals[0]) :]}
        m.d.comb += [result[name].eq(value) for name, value in fields.items()]
        if self.network.farthest_known < shape.format.max_distance:
            m.d.comb += result.unknown.eq(result.distance > self.network.farthest_known)
        if shape.format.range_check:
            reserved_level = shape.format.reserved_level
            flags = [is_reserved(level, reserved_level) for level in self.i.payload.features]
            with m.If(reduce_flags(pipeline, flags, shape.latency_cycles)):
                m.d.comb += result.unknown.eq(1)

        overrun = Signal()
        with m.If(pipeline.advance & self.i.valid):
            m.d.sync += overrun.eq(~self.i.payload.last)
        ends = self.i.valid & self.i.payload.last
        m.d.comb += [
            result.error.eq(pipeline.delay("error", overrun, shape.latency_cycles)),
            self.o.valid.eq(pipeline.delay("valid", ends, shape.latency_cycles, reset=True)),
        ]
        return m

"""Around the finder: which totals take part, and the two best classes over all groups."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value

from nearfab import golden
from nearfab.golden import ranking
from nearfab.golden.arithmetic import ceil_div, largest_of
from nearfab.hdl.finder import entrants_fields, standing_fields
from nearfab.hdl.minimum import group_base, keep_least
from nearfab.hdl.network import totals_fields
from nearfab.hdl.pipeline import TAG, Block, Pipeline, less
from nearfab.hdl.setup import Setup
from nearfab.hdl.weights import in_order


class Entrants(Block):
    """Gives each total its label, and makes those of empty places absent.

    `i`: the `totals` of each of `groups`; a `nearest` in the tag becomes their notes.
    `o`: what a finder takes. With no model loaded, all are absent and `tag.error` is set.
    """

    latency_cycles = ranking.Entrants.LATENCY_CYCLES

    def __init__(
        self,
        shape: golden.FinderShape,
        groups: int,
        setup: Setup,
        *,
        total_bits: int,
        tag: Any = TAG,
    ) -> None:
        self.shape, self.groups, self.setup = shape, groups, setup
        super().__init__(
            i=totals_fields(total_bits, shape.count, tag), o=entrants_fields(shape, TAG)
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, shape, registers = Pipeline(m, self), self.shape, self.setup.registers
        item, result, loaded = self.i.payload, self.o.payload, self.setup.loaded
        address, following = in_order(pipeline, self.i.valid, item.tag.final, self.groups)
        partial = pipeline.hold("partial", (address == registers["full_groups"]) | ~loaded)
        beyond = Signal()
        ended = pipeline.hold("ended", item.tag.final)
        with m.If(pipeline.advance & pipeline.hold("entered", self.i.valid, reset=True)):
            m.d.sync += beyond.eq((beyond | partial) & ~ended)
        for lane, total in enumerate(item.totals):
            spare = pipeline.hold(f"spare_{lane}", (registers["filled_lanes"] <= lane) | ~loaded)
            total = Mux(
                beyond | partial & spare, shape.absent, pipeline.hold(f"total_{lane}", total)
            )
            m.d.comb += result.totals[lane].eq(pipeline.hold(f"entrant_{lane}", total))

        if store := self.setup.stores.get("labels"):
            labels = store.read(pipeline, following)
        else:
            base = pipeline.hold(
                "start", group_base(pipeline, self.i, shape.count, shape.label_bits)[0]
            )
            labels = Cat((base + lane)[: shape.label_bits] for lane in range(shape.count))
        tag = Cat(item.tag.final, item.tag.error | ~loaded)
        m.d.comb += [
            result.labels.eq(pipeline.hold("labels", labels)),
            result.tag.eq(pipeline.delay("tag", tag, self.latency_cycles)),
        ]
        if shape.note_bits:
            m.d.comb += result.notes.eq(
                pipeline.delay("notes", item.tag.nearest, self.latency_cycles)
            )
        pipeline.pass_on(self.latency_cycles)
        return m


def unless_absent(sizes: golden.Format, total: Value, value: Value) -> Value:
    """`value`, or all ones where `total` is absent."""
    # No distance has all of these top bits set.
    telling = total[(largest_of(len(total)) - sizes.max_distance).bit_length() - 1 :]
    return value | telling.all().replicate(len(value))


class Ranking(Block):
    """`i`: each group's standing from a finder. `o`: the result, after the group tagged `final`."""

    latency_cycles = ranking.Ranking.LATENCY_CYCLES

    def __init__(self, format: golden.Format, stride: int, setup: Setup) -> None:
        self.format, self.setup, self.shape = format, setup, format.finder_shape(stride)
        super().__init__(i=standing_fields(self.shape, TAG), o=format.result_bits)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, sizes, shape = Pipeline(m, self), self.format, self.shape
        new, result, bits = self.i.payload, self.o.payload, shape.total_bits
        end = bits + shape.label_bits
        base, first = group_base(pipeline, self.i, shape.count, sizes.unit_bits)
        rest = Cat(new.best.label, new.best.note, (base + new.best.index)[: len(base)])
        held, take, best = keep_least(
            pipeline, "best", new.best.total, rest, valid=self.i.valid, first=first
        )

        # The runner-up is the least of each step's second best since the winning class changed.
        first = pipeline.hold("was_first", first)
        same = held[bits:end] == best[bits:end] if shape.shared_labels else 0
        restarts = pipeline.delay("restarts", first | take & (same == 0), 3)
        ousted = pipeline.hold("ousted", first | same)
        loser = pipeline.hold("loser", Mux(take, best[:end], held[:end]))
        if shape.count == 1:
            second = pipeline.hold("kept_loser", loser | ousted.replicate(bits))
        else:
            rival = pipeline.delay("rival", new.rival.as_value(), 2)
            prefers = pipeline.hold("prefers_rival", ousted | less(rival[:bits], loser[:bits]))
            second = Mux(
                prefers, pipeline.hold("kept_rival", rival), pipeline.hold("kept_loser", loser)
            )
        second = pipeline.hold("second", second)
        label = unless_absent(sizes, second[:bits], second[bits:])
        valid = pipeline.delay("valid", self.i.valid, 4, reset=True)
        runner_up = keep_least(
            pipeline, "runner_up", second[:bits], label, valid=valid, first=restarts
        )

        self._finals = [self.i.valid & new.tag.final]
        for stage in range(self.latency_cycles):
            self._finals.append(pipeline.hold(f"final_{stage}", self._finals[-1], reset=True))
        total, label, note = best[:bits], best[bits:end], best[end : end + shape.note_bits]
        unknown = less(self.setup.registers["max_known"], total)
        winner = Cat(total, unless_absent(sizes, total, label), unknown)
        m.d.comb += [
            Cat(result.distance, result.label, result.unknown).eq(
                self.carry(pipeline, "winner", winner)
            ),
            result.unit.eq(self.unit(pipeline, total, label, note, best[end + shape.note_bits :])),
            Cat(result.runner_up_distance, result.runner_up).eq(runner_up.best),
            result.error.eq(pipeline.delay("error", new.tag.error, self.latency_cycles)),
            self.o.valid.eq(self._finals[-1]),
        ]
        return m

    def unit(
        self, pipeline: Pipeline, total: Value, label: Value, note: Value, index: Value
    ) -> Value:
        """The winning unit, when the result is due. The winner's fields are of the second stage."""
        return self.carry(pipeline, "unit", unless_absent(self.format, total, index))

    def carry(self, pipeline: Pipeline, name: str, value: Value, stage: int = 2) -> Value:
        """From that stage to the result, in as few registers as the gap between samples allows."""
        groups = ceil_div(self.format.entrants, self.shape.count)
        for start in range(stage, self.latency_cycles, groups):
            register = Signal(len(value), name=f"{name}_{start}", reset_less=True)
            with pipeline.m.If(pipeline.advance & self._finals[start]):
                pipeline.m.d.sync += register.eq(value)
            value = register
        return value

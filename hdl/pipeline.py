"""The parts that every block is built from: stalls, stage registers and adder trees."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cache, reduce
from itertools import pairwise
from operator import or_
from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, memory, stream, wiring

from nearfab.golden.arithmetic import Ints, bits_for, ceil_div, largest_of, tree_levels

_LONGEST_COMPARISON = 20
TAG = data.StructLayout({"final": 1, "error": 1})
"""What travels with a sample in the engine: its last group, and that it was misframed."""
UNGUARDED = {"no_rw_check": "1"}
"""For a memory in which no word is read while it is written, so that synthesis adds no guard."""


def slice_fields(bits: int, feature_lanes: int) -> dict[str, Any]:
    return {"features": data.ArrayLayout(bits, feature_lanes), "last": 1}


class Block(wiring.Component):
    """A component with an input stream `i` and an output stream `o` of named fields."""

    i: Any
    o: Any

    def __init__(self, *, i: Mapping[str, Any], o: Mapping[str, Any]) -> None:
        super().__init__(
            {
                "i": wiring.In(stream.Signature(data.StructLayout(dict(i)))),
                "o": wiring.Out(stream.Signature(data.StructLayout(dict(o)))),
            }
        )


class Classifier(Block):
    """A block from beats to results. It is `idle` while it holds no whole sample.

    Only a `Port` reads that, so a wired core, which has none, leaves it low.
    """

    def __init__(self, *, i: Mapping[str, Any], o: Mapping[str, Any]) -> None:
        super().__init__(i=i, o=o)
        self.idle = Signal()


class Term(NamedTuple):
    """An unsigned value and the largest that it can be, from which sums take their widths.

    A `carry` has yet to be added to it. If the carry `flips`, it first inverts every bit.
    """

    value: Value
    largest: int
    carry: Value | None = None
    flips: bool = False


ZERO = Term(Const(0, 0), 0)


class Primitives(NamedTuple):
    """Cells that a platform offers as its `primitives`. Each stands for plain logic.

    `adder(m, left, right, carry, bits)` gives the sum of two `Term`s that may flip, and one carry.
    `large_ram(m, address, data, nibbles, enable)` writes those nibbles, or else gives the word.
    `squarer(m, value, enable)` gives the square two stages later.
    With `tables`, a lane's small tables are memories, which a simulator reads in one step.
    """

    adder: Callable[[Module, Term, Term, Value, int], Value] | None = None
    large_ram: Callable[[Module, Value, Value, Value, Value], Value] | None = None
    squarer: Callable[[Module, Value, Value], Value] | None = None
    tables: bool = False


class Pipeline:
    """Registers of `block` that all hold while its output waits. This is where stalls are handled.

    Where `o.ready` is tied high, as in the engine, synthesis removes the enables. With no block
    they never hold. A lane may use one of its `multipliers` by counting them down.
    """

    def __init__(
        self, m: Module, block: Block | None, platform: Any = None, *, stalls_input: bool = True
    ) -> None:
        self.m, self.block, self.multipliers = m, block, 0
        self.primitives: Primitives = getattr(platform, "primitives", Primitives())
        self.advance = Signal(name="advance" if block else "", init=1)
        if block:
            m.d.comb += self.advance.eq(block.o.ready | ~block.o.valid)
        if block and stalls_input:
            m.d.comb += block.i.ready.eq(self.advance)

    def hold(self, name: str, value: Any, bits: int | None = None, *, reset: bool = False) -> Any:
        """`value`, one stage later. Data goes without reset, to keep that net short."""
        shape = value.shape() if bits is None else bits
        register = Signal(shape, name=name, reset_less=not reset)
        with self.m.If(self.advance):
            self.m.d.sync += register.eq(value)
        return register

    def delay(self, name: str, value: Any, cycles: int, *, reset: bool = False) -> Any:
        for stage in range(cycles):
            value = self.hold(f"{name}_{stage}", value, reset=reset)
        return value

    def pass_on(self, cycles: int, *fields: str) -> None:
        """Take `valid` and those fields from the block's input to its output."""
        assert self.block
        i, o = self.block.i, self.block.o
        self.m.d.comb += o.valid.eq(self.delay("valid", i.valid, cycles, reset=True))
        for name in fields:
            self.m.d.comb += o.payload[name].eq(self.delay(name, i.payload[name], cycles))

    def _rom(self, name: str, table: Ints) -> Any:
        words = table.tolist()
        rom: Any = memory.Memory(shape=bits_for(max(words)), depth=len(words), init=words)
        self.m.submodules[name] = rom
        return rom

    def look_up(self, name: str, address: Value, table: Ints) -> Any:
        """`table[address]` from a read-only memory, one stage later."""
        port = self._rom(name, table).read_port()
        self.m.d.comb += [port.addr.eq(address), port.en.eq(self.advance)]
        return port.data

    def in_logic(self, name: str, address: Value, table: Ints) -> Value:
        """`table[address]`, with no clock."""
        if not self.primitives.tables:
            return logic_table(address, table)
        port = self._rom(name, table).read_port(domain="comb")
        self.m.d.comb += port.addr.eq(address)
        found: Value = port.data
        return found

    def add(self, left: Term, right: Term, carry: Value | None, bits: int) -> Value:
        """Their values and that one carry, with no clock."""
        if self.primitives.adder:
            return self.primitives.adder(
                self.m, left, right, Const(0) if carry is None else carry, bits
            )
        if carry is None:
            return (left.value + right.value)[:bits]
        # Below both operands, the carry goes in with no second adder.
        return (Cat(carry, left.value) + Cat(1, right.value))[1:][:bits]

    def sum(self, name: str, terms: Sequence[Term], levels: int | None = None) -> Term:
        """The sum of `terms`, after one stage for each level of a binary tree, or for `levels`.

        Each adder takes one carry, so a full tree leaves one over.
        """
        for level in range(tree_levels(len(terms)) if levels is None else levels):
            terms = [
                self._pair(f"{name}_{level}_{at // 2}", *terms[at : at + 2])
                for at in range(0, len(terms), 2)
            ]
        return terms[0]

    def sum_rows(self, name: str, rows: Sequence[Term]) -> Value:
        """The same for shifted values, in plain adders, since synthesis drops their low zeros."""
        plain = copy(self)
        plain.primitives = Primitives()
        return plain.sum(name, rows).value

    def _pair(self, name: str, left: Term, right: Term = ZERO) -> Term:
        largest = left.largest + right.largest
        value, bits = left.value, bits_for(largest)
        if right is not ZERO or left.carry is not None:
            value = self.add(left, right, left.carry, bits)
        carry = None if right.carry is None else self.hold(f"{name}_carry", right.carry)
        return Term(self.hold(name, value, bits), largest, carry)

    def times(self, name: str, value: Value, factor: int) -> Value:
        """`value` by a constant, after a stage for each level of a tree over its ones."""
        ones = [bit for bit in range(factor.bit_length()) if factor >> bit & 1]
        largest = largest_of(len(value))
        return self.sum(name, [Term(value.shift_left(bit), largest << bit) for bit in ones]).value

    def pick(self, name: str, choices: Sequence[Value], index: Value) -> Value:
        """`choices[index]`, after `pick_cycles`. The index must stand still meanwhile."""
        # By ANDs and ORs, eight to a stage, which takes fewer LUTs than a tree of choices.
        for level in range(pick_cycles(len(choices)) - 1):
            digit = index[3 * level : tree_levels(len(choices)) + 3 * level][:3]
            hot = self.hold(
                f"{name}_hot_{level}", Cat(digit == at for at in range(min(len(choices), 8)))
            )
            masked = [each & hot[at % 8].replicate(len(each)) for at, each in enumerate(choices)]
            choices = [
                self.hold(f"{name}_{level}_{at // 8}", reduce(or_, masked[at : at + 8]))
                for at in range(0, len(masked), 8)
            ]
        return choices[0]


def pick_cycles(choices: int) -> int:
    return 1 + ceil_div(tree_levels(choices), 3)


def chosen(choices: Sequence[Value], index: Value) -> Value:
    """`choices[index]`, or any of them for an index past the last."""
    for bit in index[: tree_levels(len(choices))]:
        pairs = (choices[at : at + 2] for at in range(0, len(choices), 2))
        choices = [Mux(bit, pair[1], pair[0]) if pair[1:] else pair[0] for pair in pairs]
    return choices[0]


def bytes_of(value: Value) -> list[Value]:
    return [value[at : at + 8] for at in range(0, len(value), 8)]


def less(left: Value, right: Value) -> Value:
    """`left < right`. Wide values go in halves, side by side, for a shorter carry chain."""
    if len(left) <= _LONGEST_COMPARISON:
        return left < right
    half = len(left) // 2
    upper = left[half:], right[half:]
    return Mux(left[:half] < right[:half], upper[0] <= upper[1], upper[0] < upper[1])


def logic_table(address: Value, table: Sequence[int] | Ints) -> Value:
    """`table[address]` in LUTs, with no clock. Past its end, it is anything."""

    # In gates, since synthesis makes a third more LUTs of a shifted constant.
    @cache
    def function(truth: tuple[int, ...]) -> Value:
        if len(set(truth)) == 1:
            return Const(truth[0], 1)
        bit = tree_levels(len(truth)) - 1
        low, high = truth[: 1 << bit], truth[1 << bit :]
        if low[: len(high)] == high:
            return function(low)
        sides = ((~address[bit], low), (address[bit], high))
        terms = [when if all(part) else when & function(part) for when, part in sides if any(part)]
        return reduce(or_, terms)

    return Cat(
        function(tuple(int(entry) >> bit & 1 for entry in table))
        for bit in range(bits_for(max(table)))
    )


def occupancy(m: Module, name: str, depth: int, *, up: Value, down: Value) -> Signal:
    """A count kept as that many ones, so that "any" and "full" are its two end bits."""
    ones = Signal(depth, name=name)
    # As plain logic, since a clock enable is a slow pin to reach.
    rises, falls = (up & ~down).replicate(depth), (down & ~up).replicate(depth)
    m.d.sync += ones.eq(ones >> 1 | ones & ~falls | Cat(1, ones[:-1]) & rises)
    return ones


def wrapping_step(counter: Value, at_end: Signal, period: int) -> list[Any]:
    """One step of a counter that wraps, and of the flag that is high at its end."""
    if period == 1:
        return []
    return [counter.eq(Mux(at_end, 0, counter + 1)), at_end.eq(counter == period - 2)]


def chain(m: Module, blocks: Mapping[str, Block]) -> tuple[Any, Any]:
    """Add named `blocks`, each feeding the next. Returns the streams at the two ends."""
    for name, block in blocks.items():
        m.submodules[name] = block
    ordered = list(blocks.values())
    for source, sink in pairwise(ordered):
        wiring.connect(m, source.o, sink.i)
    return ordered[0].i, ordered[-1].o


class Chain(Block):
    """Named `blocks` as one, each feeding the next."""

    def __init__(self, blocks: Mapping[str, Block]) -> None:
        self.blocks = blocks
        ordered = list(blocks.values())
        super().__init__(
            i=ordered[0].i.payload.shape().members, o=ordered[-1].o.payload.shape().members
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        i, o = chain(m, self.blocks)
        wiring.connect(m, wiring.flipped(self.i), i)
        wiring.connect(m, o, wiring.flipped(self.o))
        return m

"""A memory of a model, as the block that reads it and the port share it."""

from copy import copy
from itertools import accumulate
from typing import Any, NamedTuple

from amaranth import Cat, Const, Mux, Signal, Value
from amaranth.lib import memory

from nearfab.golden import setup
from nearfab.golden.arithmetic import bits_for, largest_of, pack
from nearfab.golden.weights import BANK_WORDS, read_cycles
from nearfab.hdl.pipeline import UNGUARDED, Pipeline, chosen, pick_cycles


class Store:
    """A memory that one block reads a word at a time, and that the port reaches a byte at a time.

    While `selected`, `read_byte` shows the byte at `offset` after `settle_cycles`, and a clock of
    `write` then puts `written_byte` there one clock later. Left alone, it is a read-only memory.
    """

    def __init__(
        self, contents: setup.Store, memory: str = "block", *, blank: bool = False
    ) -> None:
        self.contents, self.memory, self.blank = contents, memory, blank
        self.read_cycles = read_cycles(len(contents.words), memory)
        self.word = Signal(contents.words.shape[1] * contents.lane_bits)
        self.selected = Signal()
        self.offset = Signal(contents.address_bits)
        self.write = Signal()
        self.written_byte = Signal(8)
        self.read_byte = Signal(8)
        self._follows = False

    @property
    def settle_cycles(self) -> int:
        return 2 + self.read_cycles + pick_cycles(self.contents.word_bytes)

    def follower(self) -> Store:
        """For a second block that runs in step with the first, and is shown the same words."""
        store = copy(self)
        store._follows = True
        return store

    def read(
        self,
        pipeline: Pipeline,
        next_address: Value,
        *,
        weights: bool = False,
        inverted: bool = False,
    ) -> Value:
        """The word that `next_address` named on the clock before, a stage later.

        `weights` are kept in block RAM, and take `read_cycles`. Those that lanes subtract are held
        `inverted`, which cancels the lanes' own inverters.
        """
        if not self._follows:
            self._build(pipeline, next_address, weights, inverted)
        return self.word

    def _build(
        self, pipeline: Pipeline, next_address: Value, weights: bool, inverted: bool
    ) -> None:
        m, contents, free = pipeline.m, self.contents, Pipeline(pipeline.m, None)
        flipped = contents.words ^ inverted * largest_of(contents.bits)
        words = [0 if self.blank else pack(word.ravel(), contents.bits) for word in flipped]
        offset = free.hold("offset", self.offset)
        place, wanted = offset[: contents.place_bits], offset[contents.place_bits :]
        address = Signal(bits_for(len(words) - 1), name="word_address")
        m.d.sync += address.eq(Mux(self.selected, wanted, next_address))
        sizes = contents.piece_bits
        strobes = Cat(self.selected & self.write & (place == at) for at in range(len(sizes)))
        byte = ~self.written_byte if inverted else self.written_byte
        access = _Access(address, [byte[:size] for size in sizes], free.hold("strobes", strobes))

        if self.blank and pipeline.primitives.large_ram:
            banks = [_large_ram(pipeline, access)]
        else:
            depth = BANK_WORDS if weights and self.memory != "spram" else len(words)
            banks = [
                _bank(
                    pipeline, access, words[start : start + depth], start // depth, depth, weights
                )
                for start in range(0, len(words), depth)
            ]
        word = banks[0]
        if len(banks) > 1:
            # Else synthesis chooses between far-flung blocks on the clock that reads them.
            banks = [pipeline.hold(f"bank_{at}", each) for at, each in enumerate(banks)]
            word = chosen(banks, pipeline.delay("chosen", address[bits_for(BANK_WORDS - 1) :], 2))
        if weights and self.read_cycles > 1:
            word = pipeline.hold("held_word", word)
        m.d.comb += self.word.eq(~word if inverted else word)

        ends = accumulate(sizes)
        pieces = [self.word[end - size : end] for size, end in zip(sizes, ends, strict=True)]
        m.d.comb += self.read_byte.eq(free.pick("byte", pieces, place))


class _Access(NamedTuple):
    """Each piece of the word at `address` is written if it has a strobe."""

    address: Value
    pieces: list[Value]
    strobes: Value


def _bank(
    pipeline: Pipeline, access: _Access, words: list[int], bank: int, depth: int, in_block: bool
) -> Value:
    m, (address, pieces, strobes) = pipeline.m, access
    attrs = {**UNGUARDED, **({"ram_style": "block"} if in_block else {})}
    ram: Any = memory.Memory(shape=len(Cat(pieces)), depth=len(words), init=words, attrs=attrs)
    m.submodules[f"words_{bank}"] = ram
    read, write = ram.read_port(), ram.write_port(granularity=1)
    enables = Signal(len(pieces), name=f"enables_{bank}")
    m.d.comb += [
        read.addr.eq(address),
        read.en.eq(pipeline.advance),
        enables.eq(Mux(address[bits_for(depth - 1) :] == bank, strobes, 0)),
        write.addr.eq(address),
        write.data.eq(Cat(pieces)),
        write.en.eq(Cat(enables[at].replicate(len(piece)) for at, piece in enumerate(pieces))),
    ]
    data: Value = read.data
    return data


def _large_ram(pipeline: Pipeline, access: _Access) -> Value:
    """It is written by nibbles, so each piece starts on one."""
    assert pipeline.primitives.large_ram
    address, pieces, strobes = access
    padded = [Cat(piece, Const(0, -len(piece) % 4)) for piece in pieces]
    nibbles = Cat(strobes[at].replicate(len(piece) // 4) for at, piece in enumerate(padded))
    word = pipeline.primitives.large_ram(
        pipeline.m, address, Cat(padded), nibbles, pipeline.advance
    )
    starts = accumulate(map(len, padded), initial=0)
    return Cat(word[start:][: len(piece)] for piece, start in zip(pieces, starts, strict=False))

"""What a piece of hardware is made of, and what that comes to on a family of chips."""

from typing import NamedTuple

from nearfab.boards.families import Family
from nearfab.golden.arithmetic import bits_for, ceil_div
from nearfab.golden.setup import piece_bits
from nearfab.golden.weights import BANK_WORDS

SPRAM_BITS, SPRAM_WORDS = 16, 16_384
_REGISTERED_LUTS, _REGISTERED_CARRIES = 0.48, 0.68  # the shares that end in a flip-flop


class Parts(NamedTuple):
    """`registers` have no logic ahead of them. `carries` are the bits of so many adders, `chains`.

    `cells` are already the family's own.
    """

    luts: float = 0
    registers: float = 0
    carries: float = 0
    chains: float = 0
    cells: float = 0
    brams: int = 0
    dsps: int = 0
    sprams: int = 0


class Cost(NamedTuple):
    """Logic cells as nextpnr counts them, and the rest of a chip."""

    cells: float
    flip_flops: float
    brams: int
    dsps: int
    sprams: int


def total(*parts: Parts) -> Parts:
    return Parts(*map(sum, zip(*parts, strict=True)))


def times(count: int, *parts: Parts) -> Parts:
    return Parts(*(count * sum(each) for each in zip(*parts, strict=True)))


def priced(parts: Parts, family: Family) -> Cost:
    cells = family.fixed_cells + parts.cells
    cells += sum(n * each for n, each in zip(parts, family.cells_each, strict=False))
    flip_flops = (
        parts.registers + _REGISTERED_LUTS * parts.luts + _REGISTERED_CARRIES * parts.carries
    )
    return Cost(cells, flip_flops, parts.brams, parts.dsps, parts.sprams)


def adder(family: Family, bits: int, *, carry_in: bool = False) -> Parts:
    """One of a lane or of its tree, for a sum of so many bits."""
    if family.own_adders:
        return Parts(cells=bits + 2 - bits % 2, registers=bits)
    return Parts(carries=bits + carry_in, chains=1)


def block_rams(family: Family, width: int, depth: int) -> int:
    return min(ceil_div(width, bits) * ceil_div(depth, words) for bits, words in family.ram_shapes)


def ram(family: Family, width: int, depth: int) -> Parts:
    """One that synthesis may put where it likes."""
    blocks, banks = block_rams(family, width, depth), ceil_div(depth, 16)
    if not family.logic_ram_cells:
        in_logic = Parts(luts=0.7 * width * (depth - 1), registers=width * depth)
        return Parts(brams=blocks) if depth > family.deepest_logic_ram else in_logic
    # Yosys takes the cheaper, by these prices of its own.
    if 128 * blocks < 4 * ceil_div(width, 4) * banks + width * (banks - 1) / 2:
        return Parts(brams=blocks)
    return Parts(
        cells=width * (family.logic_ram_cells * banks + 0.8 * (banks - 1)), registers=width
    )


def table(family: Family, width: int, depth: int) -> Parts:
    """One that is never written."""
    if width * depth < family.least_block_rom:
        return Parts(luts=width * depth / 8)
    return Parts(brams=block_rams(family, width, depth))


def store(
    family: Family, lanes: int, lane_bits: int, depth: int, memory: str | None = None
) -> Parts:
    """With the port's way to each of its bytes. Only weights have a `memory`."""
    width, pieces = lanes * lane_bits, piece_bits(lane_bits)
    access = Parts(
        luts=0.72 * width + family.luts_a_byte * lanes * len(pieces) + 2 * bits_for(depth),
        registers=bits_for(depth) + width * (memory in ("registered", "spram")),
    )
    if memory == "spram":
        padded = lanes * sum(4 * ceil_div(piece, 4) for piece in pieces)
        # They are never stacked, so a deeper store asks for more than any chip has.
        return total(
            access, Parts(sprams=ceil_div(padded, SPRAM_BITS) + 99 * (depth > SPRAM_WORDS))
        )
    if depth <= family.deepest_logic_ram and not memory:
        padded = sum(
            4 * ceil_div(piece, 4) if family.logic_ram_cells else piece for piece in pieces
        )
        return total(access, ram(family, lanes * padded, depth))

    def blocks(words: int) -> Parts:
        """Each byte has a write enable, and so a part of a block to itself."""

        def needed(bits: int) -> int:
            part = 1 if bits == family.bit_enables_at else min(bits, 9)
            return ceil_div(lanes * sum(ceil_div(piece, part) for piece in pieces), bits // part)

        count, stacked = min(
            (needed(bits) * ceil_div(words, most), ceil_div(words, most))
            for bits, most in family.ram_shapes
        )
        return Parts(luts=0.7 * width * (stacked - 1), brams=count)

    whole, rest = divmod(depth, BANK_WORDS)
    banks = whole + bool(rest)
    choosing = Parts(luts=0.6 * width * banks, registers=width * banks) if banks > 1 else Parts()
    return total(
        access, times(whole, blocks(BANK_WORDS)), blocks(rest) if rest else Parts(), choosing
    )

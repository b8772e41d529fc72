"""The map of the port through which a running engine is reloaded, read and taught."""

from enum import IntEnum

from nearfab.golden.arithmetic import bits_for
from nearfab.golden.setup import Setup

PAGE_BYTES = 256
REGISTERS = {
    "state": slice(0, 1),
    "classes": slice(2, 4),
    "model": slice(4, 8),
    "first_units": slice(8, 12),
    "full_groups": slice(12, 16),
    "filled_lanes": slice(16, 18),
    "reserved_level": slice(18, 20),
    "max_known": slice(20, 28),
}
"""The bytes of each, lowest first. docs/core.md explains them."""
LOADED, UNSAVED = 1, 2
"""The bits of `state`: that it gives answers, and that it has learnt since `state` was written."""
RESUME = (REGISTERS["state"].start, bytes([LOADED]))
TEACH = slice(30, 32)
"""Writing a class here teaches the last sample. The second byte reads as the `Outcome`."""


class Outcome(IntEnum):
    KNOWN = 0
    LEARNT = 1
    FULL = 2
    REFUSED = 3


def region_bits(setup: Setup) -> int:
    """The registers come first, and then each store has a region of this size."""
    return max(bits_for(PAGE_BYTES - 1), *(store.address_bits for store in setup.stores.values()))


def address_bits(setup: Setup) -> int:
    return region_bits(setup) + bits_for(len(setup.stores))


def bases(setup: Setup) -> dict[str, int]:
    return {name: region << region_bits(setup) for region, name in enumerate(setup.stores, 1)}


def register_bytes(values: dict[str, int]) -> bytes:
    content = bytearray(max(at.stop for at in REGISTERS.values()))
    for name, at in REGISTERS.items():
        content[at] = values[name].to_bytes(at.stop - at.start, "little")
    return bytes(content)


def register_values(content: bytes) -> dict[str, int]:
    return {name: int.from_bytes(content[at], "little") for name, at in REGISTERS.items()}


def writes(setup: Setup) -> list[tuple[int, bytes]]:
    """The addresses and bytes that load `setup`. The first ends all answers, the last resumes."""
    return [
        (0, register_bytes(setup.registers | {"state": 0})),
        *((base, setup.stores[name].to_bytes()) for name, base in bases(setup).items()),
        RESUME,
    ]

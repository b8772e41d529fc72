"""The link's protocol, byte by byte. docs/protocol.md explains it."""

import struct
import zlib
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from nearfab.golden import schemas
from nearfab.golden.arithmetic import Ints
from nearfab.golden.core import Design
from nearfab.golden.engine import EngineShape
from nearfab.golden.honn import HonnFormat
from nearfab.golden.honn_engine import HonnShape
from nearfab.golden.network import Format, Results
from nearfab.golden.nnin import NninFormat
from nearfab.golden.nosdic import NosdicFormat
from nearfab.golden.readings import ScaledShape
from nearfab.golden.shape import Shape
from nearfab.golden.sparse import SparseFormat

VERSION = 1
END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = b"\xc0", b"\xdb", b"\xdc", b"\xdd"  # SLIP's
BAUDS = (3_000_000, 6_000_000, 12_000_000, 2_000_000, 1_000_000, 115_200)
"""Those that a bitstream can have, in the order that a host tries them."""
MIN_BIT_CYCLES = 8
BUFFER_BYTES = 512
"""What a device can hold of requests that it has not begun."""
HEADER = struct.Struct("<BBHH")
"""The command, the sequence number, the count of items less one, and a page or a class."""
CRC_BYTES = 4
REPLY_OVERHEAD = 2 * CRC_BYTES + 3
BIT_CYCLES, ITEM_CYCLES, ACCESS_CYCLES = 4, 12, 20
"""The most that a link spends on a bit, on a beat or a byte besides, and on the port."""

_DESCRIPTION = struct.Struct("<BBHHHI10I")
DESCRIPTION_BYTES = _DESCRIPTION.size
BIT_CYCLES_OFFSET = struct.calcsize("<BBHH")
_FORMAT_WORD_COUNT = 10
_COMMON_WORDS = ("features", "units", "classes", "bits", "finder")
_FORMATS: dict[int, tuple[Any, tuple[str, ...]]] = {
    0: (NosdicFormat, (*_COMMON_WORDS, "power", "range_check")),
    1: (NninFormat, (*_COMMON_WORDS, "product", "output_layer", "range_check")),
    2: (HonnFormat, (*_COMMON_WORDS, "triangles", "levels", "reach", "pixels")),
    3: (SparseFormat, (*_COMMON_WORDS, "family", "power", "total_bits", "term_count", "runner_up")),
}
"""By network code: the format, and the key in `schemas` of each word of its description."""
_CHOICES: dict[str, tuple[Any, ...]] = {
    "finder": ("tree", "decrement", "stepped"),
    "product": ("log", "direct", "min"),
    "output_layer": ("identity", "trained"),
    "triangles": ("equal", "similar"),
    "family": ("nnin", "nosdic"),
    "runner_up": (False, True),
    "range_check": (False, True),
}
"""The values of the words that are sent as an index."""


class Command(IntEnum):
    OPEN = 0
    SYNC = 1
    READ = 2
    WRITE = 3
    CLASSIFY = 4
    LEARN = 5


class Status(IntEnum):
    DONE = 0
    DAMAGED = 1
    FULL = 2
    REFUSED = 3
    OUT_OF_TURN = 4
    NOT_OPEN = 5
    UNSUPPORTED = 6


def crc(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(CRC_BYTES, "little")


def escaped(content: bytes) -> bytes:
    return content.replace(ESCAPE, ESCAPE + ESCAPED_ESCAPE).replace(END, ESCAPE + ESCAPED_END)


class Request(NamedTuple):
    command: Command
    items: int = 1
    operand: int = 0
    payload: bytes = b""

    def framed(self, sequence: int) -> tuple[bytes, bytes]:
        """The bytes to send, and the receipt that their reply will carry."""
        header = HEADER.pack(self.command, sequence & 0xFF, self.items - 1, self.operand)
        receipt = crc(header + self.payload)
        return END + escaped(header + crc(header) + self.payload + receipt) + END, receipt


class Reply(NamedTuple):
    """`sequence` is the number that the device expects next. A refused header gets no receipt."""

    payload: bytes
    receipt: bytes
    status: int
    sequence: int

    @classmethod
    def parse(cls, frame: bytes) -> Self | None:
        """From the bytes between two ends, or None if they are damaged."""
        content = frame.replace(ESCAPE + ESCAPED_END, END).replace(ESCAPE + ESCAPED_ESCAPE, ESCAPE)
        body = content[:-CRC_BYTES]
        if len(body) < 2 or crc(body) != content[-CRC_BYTES:]:
            return None
        return cls(body[: -2 - CRC_BYTES], body[-2 - CRC_BYTES : -2], *body[-2:])


class Description(NamedTuple):
    """What a bitstream is built as. A wired core has no lanes, and one model for good."""

    format: Format
    unit_lanes: int
    other_lanes: int
    bit_cycles: int
    fixed_model: int

    @classmethod
    def of(cls, design: Design, bit_cycles: int) -> Self:
        shape = design.shape.inner if isinstance(design.shape, ScaledShape) else design.shape
        if not shape.reloadable:
            return cls(shape.format, 0, 0, bit_cycles, design.fingerprint)
        others = shape.lanes if isinstance(shape, HonnShape) else shape.feature_lanes
        return cls(shape.format, shape.unit_lanes, others, bit_cycles, 0)

    @property
    def engine(self) -> Shape | None:
        if isinstance(self.format, HonnFormat):
            return HonnShape(self.format, self.other_lanes, self.unit_lanes)
        return (
            EngineShape(self.format, self.unit_lanes, self.other_lanes) if self.unit_lanes else None
        )

    def to_bytes(self) -> bytes:
        (code,) = (code for code, row in _FORMATS.items() if row[0] is type(self.format))
        schema = schemas.NETWORKS[self.format.name].format
        words = [0] * _FORMAT_WORD_COUNT
        for index, key in enumerate(_FORMATS[code][1]):
            value = getattr(self.format, schema[key])
            words[index] = _CHOICES[key].index(value) if key in _CHOICES else value
        header = (self.unit_lanes, self.other_lanes, self.bit_cycles, self.fixed_model)
        return _DESCRIPTION.pack(VERSION, code, *header, *words)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        if content[0] != VERSION:
            raise ValueError(f"its protocol is version {content[0]}, not {VERSION}")
        if len(content) != DESCRIPTION_BYTES:
            raise ValueError(f"its description has {len(content)} bytes, not {DESCRIPTION_BYTES}")
        _, code, unit_lanes, other_lanes, bit_cycles, model, *words = _DESCRIPTION.unpack(content)
        format_type, keys = _FORMATS[code]
        values = {
            key: _CHOICES[key][word] if key in _CHOICES else word
            for key, word in zip(keys, words, strict=False)
        }
        arguments = schemas.get_arguments(values, schemas.NETWORKS[format_type.name].format)
        return cls(format_type(**arguments), unit_lanes, other_lanes, bit_cycles, model)


def packed(values: Ints, bits: int) -> bytes:
    """One after another, lowest bit first, with zeros to the end of the last byte."""
    planes = values.reshape(-1, 1) >> np.arange(bits) & 1
    return np.packbits(planes.astype(np.uint8), bitorder="little").tobytes()


def unpacked_results(format: Format, payloads: list[tuple[bytes, int]]) -> tuple[Results, Ints]:
    """Results and their error flags, from payloads that each hold so many."""
    width = sum(format.result_bits.values())
    rows = np.concatenate(
        [
            np.unpackbits(np.frombuffer(payload, np.uint8), count=count * width, bitorder="little")
            for payload, count in payloads
        ]
    ).reshape(-1, width)
    parts = np.split(rows, np.cumsum(list(format.result_bits.values()))[:-1], axis=1)
    found = {
        name: part @ (1 << np.arange(part.shape[1]))
        for name, part in zip(format.result_bits, parts, strict=True)
    }
    return format.results(found), found["error"]

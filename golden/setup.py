"""What makes an engine one model rather than another: its stores and its registers."""

from typing import NamedTuple

import numpy as np

from nearfab.golden.arithmetic import Ints, bits_for, ceil_div


def piece_bits(lane_bits: int) -> list[int]:
    return [min(8, lane_bits - start) for start in range(0, lane_bits, 8)]


class Store(NamedTuple):
    """A memory. `words` are by word, lane and field, and a field has so many `bits`.

    To the port, each lane starts on a byte and each word on a power of two.
    """

    words: Ints
    bits: int

    @property
    def lane_bits(self) -> int:
        return int(self.words.shape[2]) * self.bits

    @property
    def lane_bytes(self) -> int:
        return ceil_div(self.lane_bits, 8)

    @property
    def word_bytes(self) -> int:
        return int(self.words.shape[1]) * self.lane_bytes

    @property
    def piece_bits(self) -> list[int]:
        """The bits in use of each byte of a word."""
        return piece_bits(self.lane_bits) * int(self.words.shape[1])

    @property
    def place_bits(self) -> int:
        """The address bits of a byte within its word."""
        return (self.word_bytes - 1).bit_length()

    @property
    def address_bits(self) -> int:
        return self.place_bits + bits_for(len(self.words) - 1)

    def to_bytes(self) -> bytes:
        bits = (self.words[..., None] >> np.arange(self.bits) & 1).astype(np.uint8)
        lanes = np.packbits(bits.reshape(*bits.shape[:2], -1), axis=2, bitorder="little")
        gap = (1 << self.place_bits) - self.word_bytes
        return np.pad(lanes.reshape(len(lanes), -1), ((0, 0), (0, gap))).tobytes()

    def from_bytes(self, content: bytes) -> Ints:
        """The words that `to_bytes` turned into `content`, in a store like this one."""
        words = np.frombuffer(content, np.uint8).reshape(-1, 1 << self.place_bits)
        lanes = words[:, : self.word_bytes].reshape(len(words), -1, self.lane_bytes)
        bits = np.unpackbits(lanes, axis=2, count=self.lane_bits, bitorder="little")
        fields = bits.reshape(len(words), *self.words.shape[1:], self.bits)
        return np.asarray(fields @ (1 << np.arange(self.bits)))


class Setup(NamedTuple):
    stores: dict[str, Store]
    registers: dict[str, int]

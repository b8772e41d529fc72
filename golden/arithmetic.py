"""Rounding, saturation, ties and bit packing: each is defined here and nowhere else."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearfab.errors import InputError

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
_CHUNK_VALUES = 1 << 17  # keeps the working arrays in the processor's cache


def bits_for(largest: int) -> int:
    """The width that holds 0 to `largest`; at least 1."""
    return max(1, int(largest).bit_length())


def largest_of(bits: int) -> int:
    """The largest unsigned value of that width."""
    return (1 << bits) - 1


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def tree_levels(leaves: int) -> int:
    """The depth of a binary tree over `leaves` values."""
    return (leaves - 1).bit_length()


def row_chunks(rows: int, columns: int) -> Iterator[slice]:
    """Slices that bound the memory of a table of that size. There is always one."""
    size = max(1, _CHUNK_VALUES // max(columns, 1))
    return (slice(start, start + size) for start in range(0, max(rows, 1), size))


def quantise(values: Floats, bits: int) -> Ints:
    """Round to the nearest whole number, halves up, and saturate to `bits` unsigned bits."""
    levels: Ints = np.clip(np.floor(values + 0.5), 0, largest_of(bits)).astype(np.int32)
    return levels


def first_minimum(totals: ArrayLike) -> Ints:
    """The index of the smallest value along the last axis. Of equal values the first wins."""
    index: Ints = np.argmin(totals, axis=-1)
    return index


def pack(values: Iterable[Any], bits: int) -> int:
    """Unsigned values as one word, the first in the lowest bits."""
    return sum(int(value) << (bits * index) for index, value in enumerate(values))


def unpack(word: int, bits: int, count: int) -> list[int]:
    return [word >> (bits * index) & largest_of(bits) for index in range(count)]


def require_ints(name: str, array: Ints, shape: tuple[int, ...], low: int, high: int) -> None:
    """Refuse an array that is not of that shape, or not whole numbers from `low` to `high`."""
    if array.dtype.kind not in "iu" or array.shape != shape:
        raise InputError(
            f"{name} must be integers of shape {shape}, not {array.dtype} of shape {array.shape}"
        )
    if array.size and not low <= array.min() <= array.max() <= high:
        raise InputError(f"{name} must lie in {low} to {high}, not {array.min()} to {array.max()}")


def require_floats(name: str, array: Floats, shape: tuple[int, ...]) -> None:
    """Refuse an array that is not finite numbers of that shape."""
    if array.dtype.kind != "f" or array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"{name} must be finite floating-point numbers of shape {shape}")

"""A scaling as the memories of a core that takes raw readings."""

import numpy as np

from nearfab.errors import InputError
from nearfab.golden.arithmetic import Ints, largest_of
from nearfab.golden.network import Format
from nearfab.golden.piecewise import BASE_FRACTION_BITS, BASE_ONE, PiecewiseScaling, TableScaling
from nearfab.golden.scaling import MAX_BITS, MULTIPLIER_BITS, Scaling
from nearfab.golden.setup import Store

FACTOR_BITS = MULTIPLIER_BITS + 1
MAX_LEFT_SHIFT = MAX_BITS
"""A larger one would saturate the same levels."""


def get_search_store_name(depth: int) -> str:
    return f"segment_starts_{depth}"


def _require_integer_range(scaling: TableScaling, reading_bits: int) -> None:
    """Refuse features whose range is not one of signed integers of `reading_bits` bits."""
    ends = np.column_stack([scaling.low, scaling.high])
    if len(fractional := np.flatnonzero((ends != np.rint(ends)).any(axis=1))):
        raise InputError(
            "raw readings are whole numbers, and feature "
            f"{fractional[0] + 1} was trained on fractions"
        )
    (low, high), limit = scaling.clip_range, 1 << reading_bits - 1
    if len(wide := np.flatnonzero((low < -limit) | (high >= limit))):
        raise InputError(
            f"feature {wide[0] + 1} runs from {low[wide[0]]:,.0f} to {high[wide[0]]:,.0f}, "
            f"which signed readings of {reading_bits} bits cannot hold"
        )


def _encode_shifts(shifts: Ints, reading_bits: int, fraction_bits: int) -> Ints:
    max_shift = reading_bits + FACTOR_BITS + fraction_bits  # which leaves 0 of any product
    return np.clip(shifts, -MAX_LEFT_SHIFT, max_shift) + MAX_LEFT_SHIFT


def build_linear_store(scaling: Scaling, reading_bits: int, feature_count: int) -> Store:
    """Return a word for each of `feature_count` features: `low`, `high`, `multiplier`, `shift`."""
    _require_integer_range(scaling, reading_bits)
    ends = np.array([scaling.low, scaling.high]).astype(int) & largest_of(reading_bits)
    shifts = _encode_shifts(scaling.shift, reading_bits, fraction_bits=1)
    words = np.column_stack([*ends, scaling.multiplier, shifts])
    words = np.pad(words, ((0, feature_count - len(words)), (0, 0)))
    return Store(words[..., None], max(reading_bits, FACTOR_BITS))


def build_piecewise_stores(
    scaling: PiecewiseScaling,
    engine_format: Format,
    *,
    reading_bits: int,
    search_depth: int,
    padding_level: int,
) -> dict[str, Store]:
    """Return the stores for 2**`search_depth` segments of each feature of `engine_format`.

    "scaling" has a word for each segment: `low`, `high`, `multiplier`, `shift`, and `base` with
    the rounding constant added. The store of each step of the search has the `low` to compare
    with, for each feature and each outcome of the steps before. Features that `scaling` lacks
    get `padding_level`.
    """
    segment_count, limit = 1 << search_depth, 1 << reading_bits - 1
    _require_integer_range(scaling, reading_bits)

    # A flat segment may start beyond the readings. The one below it then takes its slot.
    reachable_counts = np.maximum((scaling.low < limit).sum(axis=1, keepdims=True), 1)
    segments = np.minimum(np.arange(segment_count), reachable_counts - 1)
    ends = np.clip([scaling.low, scaling.high], -limit, limit - 1).astype(int)
    lanes = [
        *(ends & largest_of(reading_bits)),
        scaling.multiplier,
        _encode_shifts(scaling.shift, reading_bits, BASE_FRACTION_BITS),
        scaling.base + BASE_ONE // 2,
    ]
    words = np.zeros((engine_format.features, segment_count, len(lanes)), int)
    words[..., -1] = padding_level * BASE_ONE
    for index, lane in enumerate(lanes):
        words[: scaling.feature_count, :, index] = np.take_along_axis(lane, segments, axis=1)

    field_bits = max(reading_bits, FACTOR_BITS, engine_format.bits + BASE_FRACTION_BITS)
    stores = {"scaling": Store(words.reshape(-1, len(lanes), 1), field_bits)}
    for depth in range(search_depth):
        stride = segment_count >> depth
        starts = words[:, stride // 2 :: stride, 0]
        stores[get_search_store_name(depth)] = Store(starts.reshape(-1, 1, 1), reading_bits)
    return stores

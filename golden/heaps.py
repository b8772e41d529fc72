"""Planning how short ripple adders reduce a heap of bits, by column, to one number."""

import random
from functools import cache
from typing import NamedTuple

_TRIES, _TRIES_IF_LARGE, _LARGE_BITS = 40, 4, 100
_EARLY, _LONGER = 0.5, 0.2  # the chances that an adder starts on two bits, or spans a thin column
_LEVEL_COST = 0.3  # in LUTs, for each bit that a level must carry on


class Adder(NamedTuple):
    """Takes `counts` bits of the columns from `column` on: at most three, then two each."""

    column: int
    counts: tuple[int, ...]


Plan = tuple[tuple[Adder, ...], ...]
"""The adders of each level."""


def _level(
    heights: list[int], patience: float, rng: random.Random
) -> tuple[list[Adder], list[int]]:
    """One level's adders, and the heights after it. Carries out of the last column are dropped."""
    left, made = [*heights, 0], [0] * (len(heights) + 1)
    adders: list[Adder] = []
    for column in range(len(heights)):
        while left[column] > 1:
            settled = all(left[at] + made[at] <= 1 for at in range(column)) and not made[column]
            ends = settled and left[column] <= 3 and max(left[column + 1 :]) <= 2
            if left[column] == 2 and not (settled and (ends or rng.random() < _EARLY)):
                break
            end = column + 1
            last = max(at for at, count in enumerate(left) if count)
            while end <= last and (
                ends or left[end] > 1 or (left[end + 1] > 1 and rng.random() < _LONGER)
            ):
                end += 1
            # A lone full adder costs two LUTs for the one bit that it removes, so it may wait.
            if end == column + 1 and end < len(heights) and adders and rng.random() < patience:
                break
            counts = [min(left[at], 2 + (at == column)) for at in range(column, end)]
            for at, count in enumerate(counts, column):
                left[at] -= count
                made[at] += 1
            made[end] += 1
            adders.append(Adder(column, tuple(counts)))
    return adders, [a + b for a, b in zip(left[:-1], made, strict=False)]


@cache
def plans(heights: tuple[int, ...]) -> dict[int, tuple[float, Plan]]:
    """For each number of levels that was found, the cheapest plan and its cost."""
    rng = random.Random(0)
    best: dict[int, tuple[float, Plan]] = {}
    for attempt in range(_TRIES if sum(heights) < _LARGE_BITS else _TRIES_IF_LARGE):
        now, levels, cost = list(heights), [], 0.0
        while max(now, default=0) > 1:
            adders, now = _level(now, attempt % 4 / 3, rng)
            levels.append(tuple(adders))
            cost += sum(len(adder.counts) + 1 for adder in adders) + _LEVEL_COST * sum(now)
        if len(levels) not in best or cost < best[len(levels)][0]:
            best[len(levels)] = cost, tuple(levels)
    return best


def plan(heights: tuple[int, ...], most_levels: int) -> Plan:
    """The cheapest within `most_levels`, or else the shallowest."""
    found = plans(heights)
    return min(each for levels, each in found.items() if levels <= max(most_levels, min(found)))[1]

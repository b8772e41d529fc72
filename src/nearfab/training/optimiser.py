"""Adam with cosine decay on noisy mini-batches, for every network that learns by gradient."""

import math
from collections.abc import Callable, Iterator
from typing import Any, cast

import numba
import numpy as np
from sklearn.neighbors import NearestNeighbors

from nearfab.golden.arithmetic import Floats, Ints, ceil_div

BATCH = 128
NEGLIGIBLE_SLOPE = 1e-3
"""Nearly all units lie below this for any one sample, and skipping them makes training quick."""
_NOISE_ROWS = 2_048
_NEIGHBOURS = 8
_NEIGHBOUR_TERMS = 10**10
_STRIDE = 0.45


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiled on first use and kept on disk. It frees the interpreter, so threads run at once."""
    jit = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
    return cast(Function, jit(function))


@compiled
def exp_negative(value: Any) -> np.float32:
    """e^-value for a value of 0 or more, to about 1 part in 10,000, in a form that vectorises."""
    small = np.minimum(np.float32(value), np.float32(40)) * np.float32(-1 / 64)
    series = np.float32(1 / 24) + small * np.float32(1 / 120)
    result = np.float32(1) + small * (
        np.float32(1) + small * (np.float32(0.5) + small * (np.float32(1 / 6) + small * series))
    )
    for _ in range(6):
        result *= result
    return np.float32(result)


@compiled
def _adam(value: Floats, gradient: Floats, mean: Floats, square: Floats, rate: float) -> None:
    for index in range(len(value)):
        slope = gradient[index]
        # The small terms keep an idle parameter's averages from turning denormal, which is slow.
        mean[index] = np.float32(0.9) * mean[index] + np.float32(0.1) * slope + np.float32(1e-20)
        square[index] = np.float32(0.99) * square[index] + np.float32(0.01) * slope * slope
        square[index] += np.float32(1e-20)
        value[index] -= np.float32(rate) * mean[index] / (np.sqrt(square[index]) + np.float32(1e-6))
        gradient[index] = 0


class Parameter:
    """An array that is trained at `rate`. Kernels add to `gradient`, and `step` clears it."""

    def __init__(self, value: Floats, rate: float) -> None:
        self.value = np.array(value, np.float32, order="C")
        self.gradient = np.zeros_like(self.value)
        self.rate = rate
        self._flat = [array.reshape(-1) for array in (self.value, self.gradient)]
        self._flat += list(np.zeros((2, self.value.size), np.float32))

    def part(self, rows: Ints) -> Parameter:
        """Those rows alone, with their history."""
        part = Parameter(self.value[rows], self.rate)
        for new, old in zip(part._flat, self._flat, strict=True):
            new[:] = old.reshape(self.value.shape)[rows].ravel()
        return part

    def step(self, pace: float) -> None:
        value, gradient, mean, square = self._flat
        _adam(value, gradient, mean, square, self.rate * pace)


def steps_for(rows: int, weights: int, effort: float) -> int:
    """More rows need more steps, up to a point; a very large network gets fewer, to bound time."""
    steps = min(max(20 * math.sqrt(rows), 150), 3_000)
    return round(effort * min(steps, max(4e7 / weights, 300)))


def neighbours(
    samples: Floats, labels: Ints, rng: np.random.Generator, most: int = _NEIGHBOURS
) -> Ints:
    """Each row's nearest rows in its own class, itself the first."""
    near = np.empty((len(samples), most), np.int32)
    # A very large class is searched in random parts, to bound the time.
    part_rows = max(_NEIGHBOUR_TERMS // samples.size, 64)
    for label in range(int(labels.max()) + 1):
        members = rng.permutation(np.flatnonzero(labels == label))
        for part in np.array_split(members, ceil_div(len(members), part_rows)):
            count = min(most, len(part))
            search = NearestNeighbors(n_neighbors=count).fit(samples[part])
            found = search.kneighbors(samples[part], return_distance=False)
            near[part] = part[found[:, np.arange(most) % count]]
    return near


def compute_row_weights(labels: Ints, balance: float) -> Floats:
    """Return each row's weight: the size of its class to the power of minus `balance`."""
    return np.asarray(np.bincount(labels)[labels] ** -float(balance))


def batches(
    samples: Floats,
    labels: Ints,
    steps: int,
    noise: Floats,
    rng: np.random.Generator,
    near: Ints | None = None,
    balance: float = 0,
) -> Iterator[tuple[Floats, Ints, float]]:
    """For each step: samples with `noise` deviations added, their labels, and the pace to take.

    With `near`, a sample also moves along the line between two of its neighbours, which is a
    direction in which its class does vary. `balance` is that of a `Recipe`.
    """
    jitter = (rng.standard_normal((_NOISE_ROWS + BATCH, samples.shape[1])) * noise).astype("f4")
    strides = rng.normal(0, _STRIDE, (_NOISE_ROWS + BATCH, 1)).astype("f4")
    picks = rng.integers(_NEIGHBOURS, size=(2, _NOISE_ROWS + BATCH))
    probabilities = None
    if balance:
        weights = compute_row_weights(labels, balance)
        probabilities = weights / weights.sum()
    chosen = rng.choice(len(samples), (steps, BATCH), p=probabilities)
    for step, start in enumerate(rng.integers(_NOISE_ROWS, size=steps)):
        rows, dice = chosen[step], slice(start, start + BATCH)
        batch = samples.take(rows, axis=0) + jitter[dice]
        if near is not None:
            one, other = samples.take(near[rows, picks[:, dice]], axis=0)
            batch += strides[dice] * (one - other)
        pace = (1 + math.cos(math.pi * step / steps)) / 2 * min(1, (step + 1) / 20)
        yield batch, labels[rows], pace

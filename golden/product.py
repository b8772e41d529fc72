"""The sigmoid and the product units, which join the sigma-pi units of one class.

A class's *strength* rises from 0 as its product Pin falls from 1. It is -ln Pin in the log domain,
1 - Pin with a direct multiplier, and the smallest net input, inverted, with Min.
"""

import numpy as np

from nearfab.golden.arithmetic import Floats, Ints, largest_of, quantise
from nearfab.golden.clocked import Block, Delay, Payload, Registers
from nearfab.golden.minimum import RunningMinimum
from nearfab.golden.sigmapi import NET_BITS, NET_STEPS, NET_ZERO

PRODUCTS = ("log", "direct", "min")
STRENGTH_BITS = NET_BITS
FULL = largest_of(STRENGTH_BITS)
HALF = 1 << STRENGTH_BITS - 1
SIGMOID_BITS = 7
"""The sigmoid's table covers net inputs from -8 to 8, and is flat beyond."""
_LOG_STEPS = 128


def softplus(values: Floats) -> Floats:
    """ln(1 + e^x), which is -ln sigmoid(-x)."""
    result: Floats = np.logaddexp(0, values)
    return result


def sigmoid(values: Floats) -> Floats:
    return np.exp(-softplus(-values))


def sigmoid_table(product: str) -> Ints:
    """The strength that a lone unit gives its class, for the net inputs around zero."""
    nets = (np.arange(1 << SIGMOID_BITS) - (1 << SIGMOID_BITS - 1)) / NET_STEPS
    scaled = softplus(-nets) * _LOG_STEPS if product == "log" else sigmoid(-nets) * (FULL + 1)
    return quantise(scaled, STRENGTH_BITS)


_SIGMOID_TABLES = {product: sigmoid_table(product) for product in ("log", "direct")}


def factors(product: str, nets: Ints) -> Ints:
    """The sigmoid of each net input, in the form that `multiply` takes."""
    places = nets - NET_ZERO + (1 << SIGMOID_BITS - 1)
    return np.asarray(_SIGMOID_TABLES[product].take(places, mode="clip"))


def multiply(product: str, strengths: Ints, factors: Ints) -> Ints:
    """The strengths after one more factor each. They start at 0."""
    if product == "log":
        return np.asarray(np.minimum(strengths + factors, FULL))
    return np.asarray(strengths + ((FULL - strengths) * factors + HALF >> STRENGTH_BITS))


def class_strengths(product: str, nets: Ints) -> Ints:
    """The product over the first axis of `nets`, taken in order."""
    if product == "min":
        return np.asarray(FULL - nets.min(axis=0))
    strengths: Ints = np.zeros_like(nets[0], np.int32)
    joining = factors(product, nets)
    if product == "log":  # no factor is negative, so saturating once is the same
        joining = joining.sum(axis=0, keepdims=True, dtype=np.int32)
    for each in joining:
        strengths = multiply(product, strengths, each)
    return np.asarray(strengths)


def activations(product: str) -> Ints:
    """1 - Pin for each strength, where `FULL` is 1."""
    strengths = np.arange(FULL + 1.0)
    shares = {
        "log": -np.expm1(-strengths / _LOG_STEPS),
        "direct": strengths / FULL,
        "min": sigmoid((strengths - FULL + NET_ZERO) / NET_STEPS),
    }
    return quantise(shares[product] * FULL, STRENGTH_BITS)


def scores(strengths: Ints, smallest_nets: Ints) -> Ints:
    """What the finder compares, in the order of Pin. Min decides where Pin has saturated."""
    saturated = (strengths == 0) | (strengths == FULL)
    return np.asarray(FULL - strengths + np.where(saturated, smallest_nets, NET_ZERO))


MAX_SCORE = FULL + largest_of(NET_BITS)


class Sigmoid(Delay):
    LATENCY_CYCLES = 2

    def __init__(self, product: str) -> None:
        super().__init__(
            self.LATENCY_CYCLES,
            lambda item: {**item, "factors": factors(product, np.array(item["nets"])).tolist()},
        )


class ProductUnits(Block):
    """One product unit a lane, with the smallest net input beside it, until an item is `last`."""

    LATENCY_CYCLES = RunningMinimum.LATENCY_CYCLES

    def __init__(self, product: str, *, lanes: int) -> None:
        self._product = product
        self._minima = [RunningMinimum(stride=1) for _ in range(lanes)]
        self.reset()

    @property
    def output(self) -> Payload | None:
        smallest = [each.output for each in self._minima if each.output is not None]
        if not smallest:
            return None
        nets = [each["total"] for each in smallest]
        by_min = [FULL - net for net in nets]
        return {
            "strengths": by_min if self._product == "min" else self._registers["strengths"],
            "nets": nets,
            "tag": {**self._tag, "nearest": [each["index"] for each in smallest]},
        }

    def tick(self, item: Payload | None, taken: bool) -> None:
        if not self.ready(taken):
            return
        if (held := self._held) is not None:
            self._tag = held["tag"]
            if self._product != "min":
                so_far = np.array(0 if self._fresh else self._registers["strengths"])
                strengths = multiply(self._product, so_far, np.array(held["factors"]))
                self._registers: Registers = {"strengths": strengths.tolist()}
            self._fresh: bool = held["last"]
        self._held: Payload | None = item
        for lane, minimum in enumerate(self._minima):
            entrant = item and {
                "index": 0,
                "total": item["nets"][lane],
                "tag": {"final": item["last"], "error": 0},
            }
            minimum.tick(entrant, True)

    def reset(self) -> None:
        self._held, self._registers, self._fresh = None, {}, True
        for minimum in self._minima:
            minimum.reset()

    def registers(self) -> Registers:
        return self._registers | {
            f"minimum_{lane}.{name}": values
            for lane, minimum in enumerate(self._minima)
            for name, values in minimum.registers().items()
        }


class Scores(Delay):
    """The output layer where it is the identity."""

    LATENCY_CYCLES = 2

    def __init__(self) -> None:
        super().__init__(self.LATENCY_CYCLES, self._score)

    @staticmethod
    def _score(item: Payload) -> Payload:
        totals = scores(np.array(item["strengths"]), np.array(item["nets"]))
        return {"totals": totals.tolist(), "tag": item["tag"]}

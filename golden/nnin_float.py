"""The paper's NNIN in floating point, and when its product and Min give the same class."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearfab.golden.arithmetic import Floats, Ints, first_minimum, require_floats, row_chunks
from nearfab.golden.network import Format
from nearfab.golden.product import softplus
from nearfab.golden.reference import TableReference

_FAR = 40.0  # from this net input on, -ln sigmoid(S) is e^-S to the last digit


class PaperWeights(NamedTuple):
    """S = theta + w1 @ x + w2 @ x^2 by unit, for x in the user's units; Pnet = ptheta + pw @ Pin.

    `unit_labels` is the index of each unit's class.
    """

    w1: Floats
    w2: Floats
    theta: Floats
    pw: Floats
    ptheta: Floats
    unit_labels: Ints


def _near(nets: Floats) -> Floats:
    """`nets`, moved so that far samples do not underflow. No ratio of -ln Pin changes."""
    return np.asarray(nets - np.maximum(nets.min(axis=(1, 2), keepdims=True) - _FAR, 0))


def product_classes(nets: Floats) -> Ints:
    """The class with the smallest product, for `nets` by sample, unit of a class, and class."""
    return first_minimum(-softplus(-_near(nets)).sum(axis=1))


def min_classes(nets: Floats) -> Ints:
    return first_minimum(nets.min(axis=1))


def certified(nets: Floats) -> np.ndarray:
    """Whether each sample meets a sufficient condition for the product to pick Min's class.

    Let m1 <= m2 be the two smallest of the classes' least net inputs. The product of Min's class is
    at most sigmoid(m1), and any other is at least sigmoid(m2)^Ns.
    """
    least = np.pad(_near(nets).min(axis=1), ((0, 0), (0, 1)), constant_values=np.inf)
    first, second = np.partition(least, 1, axis=1).T[:2]
    return np.asarray(softplus(-first) > nets.shape[1] * softplus(-second))


@dataclass(frozen=True, eq=False)
class FloatNnin(TableReference):
    """S = threshold + the sum of weight (x - prototype)^2, on scaled features.

    `pw` and `ptheta` are None where the output layer is the identity.
    """

    prototypes: Floats
    weights: Floats
    thresholds: Floats
    classes: int
    product: str
    pw: Floats | None = None
    ptheta: Floats | None = None

    def check(self, format: Format) -> None:
        super().check(format)
        for name in ("prototypes", "weights"):
            require_floats(name, getattr(self, name), (format.units, format.features))
        require_floats("thresholds", self.thresholds, (format.units,))
        if self.pw is not None or self.ptheta is not None:
            require_floats("pw", np.asarray(self.pw), (self.classes, self.classes))
            require_floats("ptheta", np.asarray(self.ptheta), (self.classes,))

    def nets(self, samples: Floats) -> Iterator[Floats]:
        """Net inputs by sample, unit of a class, and class, some samples at a time."""
        units, weights = len(self.prototypes), self.weights.astype(float)
        pulls = weights * self.prototypes
        constants = self.thresholds + (pulls * self.prototypes).sum(axis=1)
        for rows in row_chunks(len(samples), max(self.prototypes.shape)):
            x = self.scaled(samples[rows])
            nets = constants + x**2 @ weights.T - 2 * x @ pulls.T
            nets = np.pad(nets, ((0, 0), (0, -units % self.classes)), constant_values=np.inf)
            yield nets.reshape(len(x), -(-units // self.classes), self.classes)

    def _classes(self, nets: Floats) -> Ints:
        if self.pw is None or self.ptheta is None:
            return min_classes(nets) if self.product == "min" else product_classes(nets)
        logs = softplus(-nets)
        pin = np.exp(-(logs.max(axis=1) if self.product == "min" else logs.sum(axis=1)))
        return first_minimum(pin @ self.pw.T + self.ptheta)

    def classify(self, samples: Floats) -> Ints:
        return np.concatenate([self._classes(nets) for nets in self.nets(samples)])

    def chances(self, samples: Floats) -> Floats:
        """Each class's share of -ln Pin, which training makes its probability."""
        sums = np.vstack(
            [softplus(-_near(nets).astype("f4")).sum(axis=1) for nets in self.nets(samples)]
        )
        return np.asarray(sums / sums.sum(axis=1, keepdims=True))

    def shares(self, samples: Floats) -> dict[str, float]:
        sure = agreed = 0
        for nets in self.nets(samples):
            sure += int(certified(nets).sum())
            agreed += int((product_classes(nets) == min_classes(nets)).sum())
        return {"min_certified": sure / len(samples), "min_agrees": agreed / len(samples)}

    def paper_weights(self) -> PaperWeights:
        """They hold for features within `low` to `high`."""
        offsets = self.prototypes + self.low * self.gain
        return PaperWeights(
            w1=-2 * self.weights * offsets * self.gain,
            w2=self.weights * self.gain**2,
            theta=self.thresholds + (self.weights * offsets**2).sum(axis=1),
            pw=np.eye(self.classes) if self.pw is None else self.pw,
            ptheta=np.zeros(self.classes) if self.ptheta is None else self.ptheta,
            unit_labels=np.arange(len(self.prototypes)) % self.classes,
        )

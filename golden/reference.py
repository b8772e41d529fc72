"""A network in floating point, which a comparison sets beside the integer one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from nearfab.errors import InputError
from nearfab.golden.arithmetic import Floats, Ints, require_floats
from nearfab.golden.network import Format
from nearfab.golden.warp import Warp


@dataclass(frozen=True, eq=False)
class Reference(ABC):
    """A network in floating point, on a model's `rows`, as it stood before any rounding."""

    @abstractmethod
    def check(self, format: Format) -> None:
        """Refuse arrays that do not belong to a network of that format."""

    @abstractmethod
    def classify(self, samples: Floats) -> Ints:
        """The index of each sample's class."""

    def shares(self, samples: Floats) -> dict[str, float]:
        """Whatever else a comparison should tell of this network, as fractions of `samples`."""
        return {}


@dataclass(frozen=True, eq=False)
class TableReference(Reference):
    """One on rows of features, which it takes as `(clip(x, low, high) - low) * gain`.

    If it has a `warp`, x is the output of that.
    """

    low: Floats
    high: Floats
    gain: Floats
    warp: Warp | None = field(default=None, kw_only=True)

    def check(self, format: Format) -> None:
        if self.warp:
            self.warp.check(format.features)
        for name in ("low", "high", "gain"):
            require_floats(name, getattr(self, name), (format.features,))
        for name in vars(self).keys() & vars(format).keys():
            own, expected = getattr(self, name), getattr(format, name)
            if own != expected or isinstance(own, float):
                raise InputError(
                    f"the reference's {name} is {own!r}, and the network's {expected!r}"
                )

    @property
    def trained_range(self) -> tuple[Floats, Floats]:
        """`low` and `high` as raw feature values."""
        if self.warp:
            return self.warp.invert(self.low), self.warp.invert(self.high)
        return self.low, self.high

    def scaled(self, samples: Floats) -> Floats:
        samples = self.warp.apply(samples) if self.warp else samples
        return (np.clip(samples, self.low, self.high) - self.low) * self.gain

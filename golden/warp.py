"""A monotonic transform of the features that a linear scaling would resolve too coarsely."""

from dataclasses import dataclass

import numpy as np

from nearfab.errors import InputError
from nearfab.golden.arithmetic import Floats, Ints, require_floats, require_ints


@dataclass(frozen=True, eq=False)
class Warp:
    """Interpolates each of `columns` between its knots, and clips it beyond them.

    `inputs` and `outputs` have shape (len(columns), knots); a column with fewer knots repeats its
    last. Networks are trained on warped features. The chip gets the same through its scaling.
    """

    columns: Ints
    inputs: Floats
    outputs: Floats

    @classmethod
    def from_knots(cls, knots: dict[int, tuple[Floats, Floats]]) -> Warp:
        """Build it from the strictly increasing inputs and outputs of each column."""
        knot_count = max(len(inputs) for inputs, _ in knots.values())
        padded = [
            np.pad(np.array(pair, float), ((0, 0), (0, knot_count - len(pair[0]))), "edge")
            for pair in knots.values()
        ]
        inputs, outputs = np.stack(padded, axis=1)
        return cls(np.array(list(knots), np.int32), inputs, outputs)

    def check(self, feature_count: int) -> None:
        """Raise InputError unless this is a valid warp of `feature_count` features."""
        require_ints("warp.columns", self.columns, (len(self.inputs),), 0, feature_count - 1)
        for name, knots in (("warp.inputs", self.inputs), ("warp.outputs", self.outputs)):
            require_floats(name, knots, (len(self.columns), max(self.inputs.shape[-1], 1)))
            if (np.diff(knots) < 0).any():
                raise InputError(f"{name} must not decrease")

    def apply(self, samples: Floats) -> Floats:
        """Return `samples`, whose last axis is the features, with `columns` warped."""
        warped = np.array(samples, float)
        for column, inputs, outputs in zip(self.columns, self.inputs, self.outputs, strict=True):
            warped[..., column] = np.interp(warped[..., column], inputs, outputs)
        return warped

    def invert(self, warped: Floats) -> Floats:
        """Return the raw values that `apply` maps to `warped`."""
        return Warp(self.columns, self.outputs, self.inputs).apply(warped)

"""From a shape in a user's image to the pixels that a HONN core is sent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nearfab.errors import InputError, require_choice
from nearfab.golden import schemas
from nearfab.golden.arithmetic import Floats, Ints, quantise
from nearfab.golden.honn import Honn, HonnFormat, padded
from nearfab.golden.model import Model
from nearfab.golden.triangles import COORDINATE_BITS, FIELD

RADIUS = 50
"""The root-mean-square radius of a shape whose size is normalised."""


class Figure(NamedTuple):
    """A shape, as points with x and y in its image's pixels.

    `pixels` are its active pixels: an outline's own, or the edge of a silhouette. `outer` are
    points at even steps round its outside, and `whole` likewise with the edges of its holes.
    """

    name: str
    pixels: Ints
    outer: Floats
    whole: Floats


def radius(points: Floats) -> float:
    return float(np.sqrt(points.var(axis=0).sum())) or 1.0


@dataclass(frozen=True)
class Placement:
    """With `thin`, a figure is sent as so many points along its outline, else as its pixels.

    It is scaled by `gain`, or if that is None to `RADIUS`. With `holes`, thinning keeps them.
    """

    kind: ClassVar[str] = "placement"
    thin: bool
    holes: bool
    gain: float | None

    def __post_init__(self) -> None:
        for name in ("thin", "holes"):
            require_choice(name, getattr(self, name), (False, True))
        if self.gain is not None and not 0 < self.gain < np.inf:
            raise InputError(f"gain must be a positive number, not {self.gain!r}")

    def points(self, figure: Figure) -> Floats:
        chosen = (figure.whole if self.holes else figure.outer) if self.thin else figure.pixels
        return np.asarray(chosen, float)

    def place(self, points: Floats, pixels: int, phase: float = 0.5) -> Ints:
        """`points` in the middle of the field, where those beyond its edge saturate."""
        scaled = points * (RADIUS / radius(points) if self.gain is None else self.gain)
        scaled -= np.floor((scaled.min(axis=0) + scaled.max(axis=0) + 1 - FIELD) / 2 + 0.5)
        if self.thin:
            scaled = scaled[((np.arange(pixels) + phase) * len(points) / pixels).astype(int)]
        return quantise(scaled, COORDINATE_BITS)

    def levels(self, figure: Figure, pixels: int) -> Ints:
        points = self.points(figure)
        if not self.thin and len(points) > pixels:
            raise InputError(
                f"{figure.name}: it has {len(points):,} active pixels, and the model holds "
                f"{pixels:,}; train with --pixels N to thin them"
            )
        if not self.thin and self.gain is not None and np.ptp(points, axis=0).max() >= FIELD:
            raise InputError(
                f"{figure.name}: the shape is wider than the field of {FIELD} pixels; "
                "train with --normalise or --pixels N"
            )
        return self.place(points, pixels)


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageModel(Model):
    """A model whose samples are `Figure`s."""

    network: Honn
    scaling: Any

    def check_scaling(self) -> None:
        if not isinstance(self.scaling, Placement) or not isinstance(
            self.network.format, HonnFormat
        ):
            raise InputError("a model of images needs a placement and a HONN")

    def levels(self, samples: Sequence[Figure]) -> Ints:
        pixels = self.network.format.pixels
        return padded([self.scaling.levels(figure, pixels) for figure in samples], pixels)

    def describe_scaling(self) -> dict[str, Any]:
        values = schemas.get_values(self.scaling, schemas.SCALINGS[Placement.kind])
        return {**values, "radius": RADIUS if self.scaling.gain is None else None}

    def rows(self, samples: Sequence[Figure]) -> Floats:
        """Each bin's share of an image's triangles."""
        counts = self.network.histograms(self.levels(samples))
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))

"""Telling an image of a shape from one of only sensor noise and uneven light."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from nearfab.golden.arithmetic import Floats, ceil_div

_MAX_SIDE = 256  # a larger image is averaged down to this, which also lowers its noise
_MIN_SIDE = 16  # a smaller one has too little background to measure noise on
_SMOOTHING_PIXELS = 1.2
_BORDER_PIXELS = 3
_FLAT_FRACTION = 0.85  # of the border, which has one value in a drawing
_EDGE_FACTOR = 4.5
"""An edge's gradient, in units of the median one. Gaussian noise passes it at 1 pixel in 10**6."""
_MIN_EDGE_EXTENT = 11
"""Pixels. The smoothed trace of a hot pixel or of a noise peak is shorter."""


def _downscale(channel: NDArray[Any]) -> Floats:
    factor = min(ceil_div(max(channel.shape), _MAX_SIDE), min(channel.shape) // _MIN_SIDE)
    height, width = (side // factor for side in channel.shape)
    blocks = channel[: height * factor, : width * factor].reshape(height, factor, width, factor)
    return np.asarray(blocks.mean(axis=(1, 3), dtype=float))


def _get_border(values: Floats) -> Floats:
    is_border = np.ones(values.shape, bool)
    is_border[_BORDER_PIXELS:-_BORDER_PIXELS, _BORDER_PIXELS:-_BORDER_PIXELS] = False
    return values[is_border]


def _has_edge(channel: Floats) -> bool:
    """Return whether `channel` has an edge that stands out from the gradients of its background."""
    gradient = ndimage.gaussian_gradient_magnitude(channel, _SMOOTHING_PIXELS)
    # A shape may fill most of the image, or touch most of its border, but hardly both.
    background = min(np.median(gradient), 2 * np.median(_get_border(gradient)))
    edges, _ = ndimage.label(gradient > _EDGE_FACTOR * background, np.ones((3, 3)))
    extents = (axis.stop - axis.start for box in ndimage.find_objects(edges) for axis in box)
    return max(extents, default=0) >= _MIN_EDGE_EXTENT


def is_noise(channels: NDArray[Any]) -> bool:
    """Return whether an image of shape (rows, columns, channels) is noisy and has no edge.

    A drawing has two values or a flat background, so it is never noise, however small its marks.
    """
    if min(channels.shape[:2]) < _MIN_SIDE:
        return False
    planes = [_downscale(channel) for channel in np.moveaxis(channels, 2, 0)]
    border = _get_border(np.sum(planes, axis=0))
    is_flat = np.unique(border, return_counts=True)[1].max() >= _FLAT_FRACTION * len(border)
    if is_flat or len(np.unique(planes)) <= 2:
        return False
    return not any(map(_has_edge, planes))

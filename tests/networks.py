"""Untrained networks of any shape, for the tests of golden models and hardware."""

from dataclasses import replace

import numpy as np

from nearfab.golden import (
    Design,
    EngineShape,
    FloatNosdic,
    Honn,
    HonnFormat,
    HonnShape,
    Model,
    Nnin,
    NninFormat,
    Nosdic,
    NosdicFormat,
    PiecewiseScaling,
    Scaling,
    Sparse,
    SparseFormat,
    WiredShape,
)
from nearfab.golden.honn import scheme_of
from nearfab.training.menu import menu


def nosdic(features, units, bits, classes=3, seed=0, **options):
    """Random prototypes. The last repeats the first under another label, which makes ties."""
    rng = np.random.default_rng(seed)
    prototypes = rng.integers(0, 1 << bits, (units, features))
    prototypes[-1] = prototypes[0]
    format = NosdicFormat(features=features, units=units, classes=classes, bits=bits, **options)
    return Nosdic(format, prototypes, np.arange(units) % classes)


def nnin(features, units, bits, classes=3, seed=0, **options):
    """Random units, of which about half respond to a random sample. Two classes share one."""
    rng = np.random.default_rng(seed)
    format = NninFormat(features=features, units=units, classes=classes, bits=bits, **options)
    prototypes = rng.integers(0, 1 << bits, (units, features))
    codes = rng.integers(0, 12 << format.lane.fraction_bits, (units, features))
    shifts = rng.integers(0, 4, units)
    layer = rng.integers(0, 256, (classes, classes + 1)) if format.has_output_layer else None
    network = Nnin(format, prototypes, codes, np.zeros(units, int), shifts, layer)
    usual = np.median(network.totals(levels(network, 50)), axis=0).astype(int) >> shifts
    network = replace(network, thresholds=np.maximum(rng.integers(-20, 60, units) - usual, -3000))
    for array in (prototypes, codes, shifts, network.thresholds):
        array[classes - 1] = array[0]
    return network


def honn(pixels, classes=3, triangles="equal", levels=6, bits=8, reach=200, seed=0, **options):
    """Random costs. The last class repeats the first, which makes ties."""
    bins = scheme_of(triangles, levels, reach).bins
    sizes = {"features": bins, "units": classes, "classes": classes, "bits": bits}
    format = HonnFormat(
        triangles=triangles, levels=levels, reach=reach, pixels=pixels, **sizes, **options
    )
    costs = np.random.default_rng(seed).integers(0, 1 << bits, (classes, bins))
    costs[-1] = costs[0]
    return Honn(format, costs)


def sparse(features, units, bits=4, classes=3, power=2, seed=0, **options):
    """Random terms from the whole menu. The last unit repeats the first, which makes ties."""
    rng, offered = np.random.default_rng(seed), menu(bits, power)
    choices = rng.integers(len(offered.terms), size=(units, features))
    choices[rng.random(choices.shape) > 5 / features] = 0
    choices[-1], thresholds = choices[0], rng.integers(0, 12, units)
    thresholds[-1] = thresholds[0]
    sizes = {"features": features, "units": units, "classes": classes, "bits": bits, **options}
    sizes["term_count"] = int(np.count_nonzero(choices))
    format = SparseFormat(family="nnin", power=power, total_bits=5, **sizes)
    return Sparse(format, offered.terms[choices], thresholds, np.arange(units) * classes // units)


def wired_design(network):
    return Design(network, WiredShape.of(network))


def images(network, count, seed=1):
    return network.made_up_samples(count, np.random.default_rng(seed))


def design(network, unit_lanes, feature_lanes, spare=(0, 0), **tuning):
    sizes = network.format.with_room(*spare)
    return Design(network, EngineShape(sizes, unit_lanes, feature_lanes, **tuning))


def honn_design(network, lanes, unit_lanes):
    return Design(network, HonnShape(network.format, lanes, unit_lanes))


def levels(network, rows, seed=1):
    sizes = network.format
    return np.random.default_rng(seed).integers(0, 1 << sizes.bits, (rows, sizes.features))


def model(network, **settings):
    """A NOSDIC model whose features are its levels."""
    sizes = network.format
    low, gain = np.zeros(sizes.features), np.ones(sizes.features)
    high = low + (1 << sizes.bits) - 1
    centres = network.prototypes.astype(float)
    return Model(
        network=network,
        scaling=Scaling.from_gain(low, high, gain, sizes.bits),
        labels=np.arange(sizes.classes),
        reference=FloatNosdic(low, high, gain, centres, network.unit_labels, sizes.power),
        settings=settings,
    )


def piecewise_scaling(features, *, bits, reading_bits, segment_count, seed=0):
    """Random segments of very different widths, with a jump between each two."""
    rng, limit = np.random.default_rng(seed), 1 << reading_bits - 1
    segments = []
    for _ in range(features):
        count = 2 * rng.integers(1, segment_count + 1) if segments else 2 * segment_count
        values = rng.integers(-limit, limit, count) >> rng.integers(reading_bits, size=count)
        levels = rng.uniform(0, (1 << bits) - 1, count)
        pairs = np.sort(values).reshape(-1, 2), np.sort(levels).reshape(-1, 2)
        segments.append(np.hstack(pairs).tolist())
    return PiecewiseScaling.from_segments(segments, bits)


def with_threshold(network, rows):
    """Half of `rows` are unknown to it."""
    return replace(network, max_known=int(np.median(network.classify(rows).distance)))

"""The bench of each block, and the cases that every one of them tries."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import singledispatch
from itertools import islice, takewhile
from typing import Any

import numpy as np

from nearfab import hdl
from nearfab.golden import (
    AccumulatorShape,
    Design,
    EngineShape,
    FinderShape,
    HonnShape,
    ScaledShape,
    Shape,
    WiredShape,
)
from nearfab.golden import accumulator as golden_accumulator
from nearfab.golden import buffer as golden_buffer
from nearfab.golden import core as golden_core
from nearfab.golden import finder as golden_finder
from nearfab.golden import minimum as golden_minimum
from nearfab.golden import readings as golden_readings
from nearfab.golden.arithmetic import Ints, ceil_div, largest_of
from nearfab.golden.clocked import Block
from nearfab.golden.triangles import FIELD
from nearfab.hdl import finder as hdl_finder
from nearfab.hdl import honn_engine, readings
from nearfab.hdl import network as hdl_network
from nearfab.hdl.network import Stages
from nearfab.sim.bench import AxiBench, Bench
from nearfab.sim.stimulus import Frame, outputs

_RANDOM_FRAMES = 40
_STAGE_GROUPS = 600  # a stage sees rows until they make so many, which bounds its time


def _values(rng: np.random.Generator, largest: int, shape: tuple[int, ...]) -> Ints:
    """Random values that favour the extremes and repeat themselves, so that ties are common."""
    favourites = [0, largest, largest // 2, *rng.integers(0, largest + 1, 2)]
    anything = rng.integers(0, largest + 1, shape)
    return np.where(rng.random(shape) < 0.5, rng.choice(favourites, shape), anything)


def accumulator(shape: AccumulatorShape, seed: int = 0) -> Bench:
    rng, lane = np.random.default_rng(seed), shape.lane
    padded = shape.slices * shape.feature_lanes
    features = _values(rng, largest_of(lane.bits), (_RANDOM_FRAMES, padded))
    weights = _values(rng, largest_of(lane.weight_bits), (_RANDOM_FRAMES, shape.unit_lanes, padded))
    # The largest totals, from either side.
    features[0], weights[0] = 0, largest_of(lane.weight_bits)
    features[1], weights[1] = largest_of(lane.bits), weights[0] ^ largest_of(lane.bits)
    features[..., shape.features :] = weights[..., shape.features :] = 0
    frames = [
        [
            {
                "features": sample[start : start + shape.feature_lanes],
                "weights": units[:, start : start + shape.feature_lanes],
                "last": start + shape.feature_lanes == padded,
                "tag": rng.integers(2),
            }
            for start in range(0, padded, shape.feature_lanes)
        ]
        for sample, units in zip(features, weights, strict=True)
    ]
    model = golden_accumulator.Accumulator(shape)
    return Bench("accumulator", hdl.Accumulator(shape), model, frames)


def finder(shape: FinderShape, seed: int = 0) -> Bench:
    rng = np.random.default_rng(seed)
    size, most = (_RANDOM_FRAMES, shape.count), shape.max_total
    totals = _values(rng, min(most, 1023) if shape.kind == "decrement" else most, size)
    # Half the sets are lifted off zero, but only a little: a literal count takes that long.
    lift = rng.integers(0, min(most, 200) + 1, (_RANDOM_FRAMES, 1))
    totals[::2] = np.maximum(totals[::2], lift[::2])
    totals[rng.random(size) < 0.1] = shape.absent
    totals[:4] = [[0], [most], [most], [shape.absent]]
    totals[2, -1] = min(most, 5)
    labels = _values(rng, largest_of(shape.label_bits), size)
    if not shape.shared_labels:
        labels = rng.permuted(np.indices(size)[1], axis=1)
    notes = _values(rng, largest_of(shape.note_bits), size)
    frames = [
        [{"totals": row[0], "labels": row[1], "notes": row[2], "tag": rng.integers(2)}]
        for row in np.stack([totals, labels, notes], axis=1).tolist()
    ]
    model = golden_finder.finder(shape)
    return Bench(f"{shape.kind} finder", hdl_finder.finder(shape), model, frames)


def minimum(*, total_bits: int, stride: int, groups: int, seed: int = 0) -> Bench:
    rng = np.random.default_rng(seed)
    frames = [
        [
            {
                "index": int(rng.integers(stride)),
                "total": int(total),
                "tag": {"final": group == groups - 1, "error": rng.integers(2)},
            }
            for group, total in enumerate(totals)
        ]
        for totals in _values(rng, largest_of(total_bits), (_RANDOM_FRAMES, groups))
    ]
    component = hdl.RunningMinimum(total_bits=total_bits, stride=stride, count=stride * groups)
    return Bench("running minimum", component, golden_minimum.RunningMinimum(stride=stride), frames)


def buffer(
    *, bits: int, feature_lanes: int, slices: int, groups: int, kept: int = 0, seed: int = 0
) -> Bench:
    rng = np.random.default_rng(seed)
    lengths = [slices] * _RANDOM_FRAMES
    lengths[3::7] = rng.integers(1, slices + 4, len(lengths[3::7])).tolist()
    frames = [
        [
            {"features": features.tolist(), "last": beat == length - 1}
            for beat, features in enumerate(_values(rng, largest_of(bits), (length, feature_lanes)))
        ]
        for length in lengths
    ]
    sizes: dict[str, Any] = {"feature_lanes": feature_lanes, "slices": slices, "groups": groups}
    sizes["kept"] = kept
    model = golden_buffer.SampleBuffer(**sizes)
    return Bench("sample buffer", hdl.SampleBuffer(bits=bits, **sizes), model, frames)


def window(*, bits: int, length: int, hop: int, seed: int = 0) -> Bench:
    readings = np.random.default_rng(seed).integers(1 << bits, size=(_RANDOM_FRAMES, length + 1))
    frames = [[{"reading": reading} for reading in row] for row in readings.tolist()]
    model = golden_readings.Window(length=length, hop=hop)
    return Bench("window", hdl.Window(bits=bits, length=length, hop=hop), model, frames)


def _totals(design: Design, levels: Ints, seed: int) -> list[Frame]:
    """The totals that `levels` give, and the same cut at random, so that many units compete."""
    network, shape = design.network, design.shape
    real = network.totals(levels)
    cut = real >> np.random.default_rng(seed).integers(6, size=real.shape)
    both = np.hstack([real, cut]).reshape(2 * len(real), -1)
    return [
        [
            {
                "totals": totals.tolist(),
                "tag": {"final": group == len(groups) - 1, "error": sample % 5 == 4},
            }
            for group, totals in enumerate(groups)
        ]
        for sample, by_unit in enumerate(both)
        for groups in [network.scheduled(by_unit, shape.format, shape.unit_lanes)]
    ]


def in_turn(
    models: Mapping[str, Block], components: Stages, frames: Sequence[Frame]
) -> Iterator[Bench]:
    """A bench for each block of a chain, fed by the golden models before it."""
    ahead = islice(components, len(models))  # Amaranth warns of any that is made and not used
    for (name, model), (_, component) in zip(models.items(), ahead, strict=True):
        yield Bench(name.replace("_", " "), component, deepcopy(model), frames)
        frames = [outputs(model, frame) for frame in frames]


def stages(design: Design, levels: Ints, seed: int = 0) -> Iterator[Bench]:
    """Each of the reducer's blocks ahead of the finder."""
    sizes, lanes = design.shape.format, design.shape.unit_lanes
    models = sizes.stages(lanes, design.setup).items()
    ahead = dict(takewhile(lambda stage: stage[0] != "finder", models))
    components = hdl_network.stages(sizes, lanes, hdl.Setup(design))
    return in_turn(ahead, components, _totals(design, levels, seed))


def reducer(design: Design, levels: Ints, seed: int = 0) -> Bench:
    sizes, lanes = design.shape.format, design.shape.unit_lanes
    component = hdl.Reducer(sizes, lanes, hdl.Setup(design))
    return Bench(
        "reducer", component, sizes.reducer(lanes, design.setup), _totals(design, levels, seed)
    )


def core(design: Design, levels: Ints, seed: int = 0) -> Bench:
    """Fed `levels`, the edge samples, noise in the padding, and samples too short and too long."""
    rng = np.random.default_rng(seed)
    samples = design.frames(design.shape.inputs(np.vstack([levels, design.network.edge_samples()])))
    slices = design.shape.slices
    noise = rng.integers(0, 256, (slices + 2, design.beat_bytes), np.uint8)
    lengths = (
        range(max(1, slices - 1), slices + 3) if design.shape.fixed_length else (2, slices + 1)
    )
    frames = [golden_core.frame(each) for each in [*samples, *(noise[:n] for n in lengths)]]
    shuffled = [frames[index] for index in rng.permutation(len(frames))]
    component = hdl.Core(design, port=not design.shape.starts_empty)
    return AxiBench("core", component, golden_core.Core(design), shuffled)


@singledispatch
def blocks(shape: Shape, design: Design, levels: Ints, seed: int) -> Iterator[Bench]:
    """A bench for each block, at the size that it has in an engine of that shape."""
    raise TypeError(f"no benches are registered for {type(shape).__name__}")


def for_design(design: Design, levels: Ints, seed: int = 0) -> Iterator[Bench]:
    yield from blocks(design.shape, design, levels, seed)
    yield core(design, levels, seed)


@blocks.register
def _engine_blocks(shape: EngineShape, design: Design, levels: Ints, seed: int) -> Iterator[Bench]:
    yield buffer(
        bits=shape.format.bits,
        feature_lanes=shape.feature_lanes,
        slices=shape.slices,
        groups=min(shape.groups, 3 + shape.kept),  # the core's bench covers the full count
        kept=shape.kept,
        seed=seed,
    )
    yield accumulator(shape.accumulator, seed)
    yield from stages(design, levels[: min(max(_STAGE_GROUPS // shape.groups, 3), 20)], seed)
    yield finder(shape.format.finder_shape(shape.unit_lanes), seed)
    yield reducer(design, levels[:4], seed)


@blocks.register
def _honn_blocks(shape: HonnShape, design: Design, levels: Ints, seed: int) -> Iterator[Bench]:
    rng, lanes = np.random.default_rng(seed), shape.lanes
    # Small images show every case of the listing. The core's bench has whole ones.
    lengths = [1, 2, 3, 4, lanes + 2, lanes + 3, 2 * lanes + 2, shape.slices + 2, 11, 17]
    images = [_values(rng, min(shape.format.reach, FIELD - 1), (length, 2)) for length in lengths]
    images.append(_values(rng, FIELD - 1, (12, 2)))
    frames = [
        [
            {"features": pixel, "last": at == len(image) - 1}
            for at, pixel in enumerate(image.tolist())
        ]
        for image in images
    ]
    quick = replace(shape, unit_lanes=max(shape.unit_lanes, ceil_div(shape.format.classes, 2)))
    yield from in_turn(quick.front(), honn_engine.front(quick), frames)
    yield finder(shape.format.finder_shape(shape.unit_lanes), seed)
    yield reducer(design, levels[:4], seed)


@blocks.register
def _wired_blocks(shape: WiredShape, design: Design, levels: Ints, seed: int) -> Iterator[Bench]:
    """It is one block, which the core's bench holds to every register."""
    yield from ()


@blocks.register
def _scaled_blocks(shape: ScaledShape, design: Design, levels: Ints, seed: int) -> Iterator[Bench]:
    samples = shape.beats(shape.inputs(np.vstack([levels[:20], design.network.edge_samples()])))
    # Every other one ends early.
    lengths = [len(each) - at % 2 * (at // 2 % len(each)) for at, each in enumerate(samples)]
    frames = [
        [{"features": beat, "last": at == length - 1} for at, beat in enumerate(beats[:length])]
        for beats, length in zip(samples.tolist(), lengths, strict=True)
    ]
    yield from in_turn(shape.front(), readings.front(shape, hdl.Setup(design)), frames)
    yield from blocks(shape.inner, replace(design, shape=shape.inner), levels, seed)

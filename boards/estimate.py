"""What an engine will take of a chip and how fast it will run, worked out without synthesis."""

from functools import lru_cache, singledispatch

from nearfab import golden
from nearfab.boards.families import Family
from nearfab.boards.parts import Parts, adder, block_rams, ram, store, table, times, total
from nearfab.golden.arithmetic import bits_for, tree_levels
from nearfab.golden.nearest import NearestFormat
from nearfab.golden.output import WEIGHT_BITS
from nearfab.golden.product import SIGMOID_BITS, STRENGTH_BITS
from nearfab.golden.sigmapi import SHIFT_BITS, THRESHOLD_BITS

BARE_LINK = Parts(luts=420, registers=130, carries=70, chains=8, brams=1)
_PORT = Parts(luts=130, registers=100)
_LEARNER = Parts(luts=110, registers=30, carries=30, chains=5)


def link(shape: golden.Shape) -> Parts:
    """The UART, the protocol and, where there is one, the port."""
    sizes, beat_bits = shape.format, shape.feature_lanes * shape.feature_bits
    parts = [BARE_LINK, Parts(luts=1.1 * sum(sizes.result_bits.values()), registers=beat_bits)]
    if shape.reloadable:
        parts += [_PORT, Parts(luts=sizes.distance_bits, registers=sizes.distance_bits)]
    if shape.reloadable and sizes.learns:
        parts += [_LEARNER, Parts(luts=0.72 * beat_bits)]
    return total(*parts)


def buffer_trade(shape: golden.Shape, family: Family) -> Parts:
    """What it changes to put a shallow sample buffer in block RAM, where logic holds no RAM."""
    width, depth = shape.feature_lanes * shape.feature_bits, 2 * shape.slices
    if (
        not isinstance(shape, golden.EngineShape)
        or shape.kept
        or family.logic_ram_cells
        or depth > family.deepest_logic_ram
    ):
        return Parts()
    in_blocks = Parts(brams=block_rams(family, width, depth))
    return times(shape.sample_lanes, in_blocks, times(-1, ram(family, width, depth)))


@lru_cache(4096)
def _adder_tree(family: Family, lane: golden.Lane, leaves: int, levels: int) -> Parts:
    parts, largest = [Parts()], lane.max_term
    for _ in range(levels):
        (pairs, bye), largest = divmod(leaves, 2), 2 * largest
        pair = adder(family, bits_for(largest), carry_in=lane.carries)
        parts += [times(pairs, pair, Parts(registers=lane.carries))]
        parts += [pair if lane.carries else Parts(registers=bits_for(largest // 2))] * bye
        leaves = pairs + bye
    return total(*parts)


def ranking_parts(format: golden.Format, unit_lanes: int, family: Family) -> Parts:
    """The entrants, the finder, and the two best over all groups."""
    shape = format.finder_shape(unit_lanes)
    bits, place = shape.total_bits, shape.total_bits + shape.label_bits
    noted = place + shape.note_bits
    comparison = Parts(luts=family.comparing_luts * bits, carries=bits, chains=1)
    if shape.kind == "tree":
        leaves, inner = shape.count // 2, shape.count - 1 - shape.count // 2
        byes = tree_levels(shape.count) - (shape.count - 1).bit_count() + (shape.count & 1)
        finder = total(
            times(leaves, Parts(luts=noted + place + 4, registers=2 * noted), comparison),
            times(inner, Parts(luts=noted + 2.6 * place + 8, registers=2 * (noted + place))),
            times(3 * inner, comparison),
            Parts(registers=min(byes, 2 * shape.count - 2) * 1.5 * noted),
        )
    else:
        counter = Parts(
            luts=bits * (1.5 if shape.kind == "decrement" else 2.2) + 1.3 * shape.label_bits,
            registers=noted - bits,
            carries=bits,
            chains=1,
        )
        finder = total(times(shape.count, counter), Parts(luts=5 * bits, registers=3 * place))
    several = shape.count > 1
    entrants = Parts(luts=3 + 0.3 * bits, registers=1.7 * bits + shape.label_bits)
    over_groups = Parts(
        luts=45 + (2 + several) * place,
        registers=(6 + 3 * several) * place + 3 * format.unit_bits,
        carries=2 * format.unit_bits,
        chains=2,
    )
    return total(times(shape.count, entrants), finder, over_groups, times(5 + several, comparison))


@singledispatch
def lane_parts(lane: golden.Lane, family: Family) -> Parts:
    raise TypeError(f"no cost is registered for {type(lane).__name__}")


@singledispatch
def reducer_parts(format: golden.Format, unit_lanes: int, family: Family) -> tuple[Parts, Parts]:
    """Those of each sample lane, and the stores that they share."""
    raise TypeError(f"no cost is registered for {type(format).__name__}")


def _magnitude(family: Family, bits: int) -> Parts:
    return total(adder(family, bits + 1), Parts(luts=1.4 * bits - 1.5))


def _square(bits: int) -> Parts:
    rows = bits * (bits + 1) / 2
    return Parts(luts=rows - bits, registers=rows / 2, carries=0.75 * bits**2, chains=bits - 1)


@lane_parts.register
def _difference_lane_parts(lane: golden.DifferenceLane, family: Family) -> Parts:
    if lane.power == 2:
        return total(_magnitude(family, lane.bits), _square(lane.bits))
    if not lane.carries:
        return Parts(luts=lane.bits)
    flips = family.flip_cells * lane.bits
    return total(adder(family, lane.bits + 1), Parts(cells=flips + 1 - family.own_adders))


@reducer_parts.register
def _nearest_unit_parts(
    format: NearestFormat, unit_lanes: int, family: Family
) -> tuple[Parts, Parts]:
    labels = store(family, unit_lanes, format.label_bits, format.groups(unit_lanes))
    return ranking_parts(format, unit_lanes, family), labels if format.learns else Parts()


@lane_parts.register
def _sigma_pi_lane_parts(lane: golden.SigmaPiLane, family: Family) -> Parts:
    logarithm = (2, 3, 4, 5, 12, 19)[lane.bits - 1] if lane.bits <= 6 else 5 * lane.bits - 2
    power = 21 if lane.fraction_bits == 2 else 36
    summed = Parts(luts=logarithm + power, carries=lane.code_bits + 1, chains=1)
    return total(_magnitude(family, lane.bits), summed)


@reducer_parts.register
def _strongest_class_parts(
    format: golden.NninFormat, unit_lanes: int, family: Family
) -> tuple[Parts, Parts]:
    layer, depth_bits = format.output_shape(unit_lanes), format.depth_bits
    tag_bits = unit_lanes * depth_bits + 2
    each_lane = [Parts(luts=45, registers=45 + 4 * depth_bits, carries=34, chains=3)]
    if format.product != "min":
        each_lane.append(Parts(luts=15, registers=14, carries=16, chains=1))
        each_lane.append(table(family, STRENGTH_BITS, 1 << SIGMOID_BITS))
    if format.product == "direct":
        each_lane.append(Parts(luts=30, dsps=1) if family.infers_dsps else Parts(luts=300))
    each_lane.append(Parts(luts=20, registers=12))
    own = [
        ranking_parts(format, unit_lanes, family),
        Parts(luts=depth_bits * format.label_bits, registers=2 * tag_bits),
        Parts(carries=1.5 * depth_bits * format.label_bits, chains=depth_bits),
    ]
    shared = [store(family, unit_lanes, THRESHOLD_BITS + SHIFT_BITS, format.groups(unit_lanes))]
    if format.has_output_layer:
        each_lane.append(Parts(luts=90, registers=12 * depth_bits, carries=120, chains=8))
        own += [
            Parts(luts=100, registers=50),
            ram(family, unit_lanes * STRENGTH_BITS + tag_bits, 2 * layer.batches),
            table(family, STRENGTH_BITS, 1 << STRENGTH_BITS),
        ]
        words = layer.batches * (format.classes + 1)
        shared.append(store(family, unit_lanes, WEIGHT_BITS, words, "block"))
    return total(*own, times(unit_lanes, *each_lane)), total(*shared)


@singledispatch
def parts(shape: golden.Shape, family: Family) -> Parts:
    """Of the whole bitstream, link included."""
    raise TypeError(f"no cost is registered for {type(shape).__name__}")


_cached_reducer_parts = lru_cache(4096)(reducer_parts)


def _front(shape: golden.EngineShape, family: Family) -> Parts:
    """One sample lane's buffer, and its copy of the features."""
    width, counters = shape.feature_lanes * shape.format.bits, bits_for(shape.groups * shape.slices)
    slots = Parts(registers=width) if shape.kept else ram(family, width, 2 * shape.slices)
    copies = 1 if shape.kept else shape.read_cycles
    return total(
        slots, Parts(luts=35, registers=width * copies + 25, carries=3 * counters, chains=4)
    )


def _estimate_range_check(shape: golden.EngineShape) -> Parts:
    """Two comparisons for each feature lane, their register, and a FIFO of one flag a sample."""
    if not shape.format.range_check:
        return Parts()
    bits, fifo_depth = shape.format.bits, shape.queue_depth * shape.sample_lanes
    comparisons = Parts(luts=shape.feature_lanes * (bits + 1))
    control = Parts(luts=2 * bits + 4 * bits_for(fifo_depth) + 10, registers=bits + 6)
    return total(comparisons, control, Parts(luts=1.7 * fifo_depth, registers=fifo_depth))


@parts.register
def _engine_parts(shape: golden.EngineShape, family: Family) -> Parts:
    sizes, lane, sums = shape.format, shape.format.lane, shape.accumulator
    adds = shape.slices > 1 or lane.carries
    each_unit = [
        times(shape.feature_lanes, lane_parts(lane, family)),
        _adder_tree(family, lane, shape.feature_lanes, sums.levels),
        Parts(carries=sums.total_bits, chains=sums.parts)
        if adds
        else Parts(registers=sums.total_bits),
        Parts(cells=family.flip_cells * sums.total_bits * (shape.slices > 1)),
        Parts(registers=sums.total_bits * (sums.parts - 1)),
    ]
    waiting = Parts(luts=0.7 * lane.bits, registers=lane.bits * (lane.latency_cycles - 4), dsps=1)
    reducer, tables = _cached_reducer_parts(sizes, shape.unit_lanes, family)
    result_bits = sum(sizes.result_bits.values())
    own = [
        _front(shape, family),
        times(shape.unit_lanes, *each_unit),
        times(shape.multipliers, waiting, times(-1, _square(lane.bits))),
        reducer,
        ram(family, result_bits, shape.queue_depth),
        Parts(luts=2 * shape.queue_depth + 15),
    ]
    if shape.sample_lanes > 1:
        beat_bits = shape.feature_lanes * sizes.bits
        recalling = 0.6 * beat_bits * (sizes.learns and shape.slices > 1)
        staged = beat_bits * (1 + (sizes.learns and shape.slices == 1)) / shape.sample_lanes
        own.append(Parts(0.6 * result_bits + 10 + recalling, staged))
    stores = [
        store(family, shape.unit_lanes, shape.feature_lanes * bits, shape.words, shape.memory)
        for bits in filter(None, (lane.weight_bits - lane.late[0], lane.late[0]))
    ]
    padding = Parts(luts=(shape.feature_lanes - shape.last_features) * sizes.bits)
    shared = [link(shape), padding, _estimate_range_check(shape), tables, *stores]
    return total(times(shape.sample_lanes, *own), *shared)

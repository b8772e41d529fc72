"""The range check: a sample with a reserved level in any feature is unknown."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, fifo, wiring
from amaranth.lib.wiring import In, Out

from nearfab.hdl.pipeline import Pipeline, slice_fields

_FIRST_FAN_IN = 4  # the first stage also holds the comparisons
_FAN_IN = 16  # two levels of LUT4


def is_reserved(level: Value, reserved_level: Value | int) -> Value:
    """Return whether `level` stands for a value below or above the valid range."""
    return (level == 0) | (level == reserved_level)


def reduce_flags(pipeline: Pipeline, flags: Sequence[Value], latency_cycles: int) -> Value:
    """Return the OR of `flags`, `latency_cycles` stages later."""
    for stage in range(latency_cycles):
        fan_in = _FAN_IN if stage else _FIRST_FAN_IN
        groups = [flags[start : start + fan_in] for start in range(0, len(flags), fan_in)]
        flags = pipeline.hold(f"reserved_{stage}", Cat(Cat(group).any() for group in groups))
    return Cat(flags).any()


class RangeCheck(wiring.Component):
    """Watches an engine's input, and keeps one flag for each of up to `depth` pending samples.

    `beat` is the input payload, of `feature_lanes` levels of `bits` bits, and `accepted` marks its
    transfer. Only the first `last_features` lanes of a last beat are checked. `out_of_range` is the
    flag of the oldest sample, from `LATENCY_CYCLES` after its last beat until it is `delivered`.
    A `reserved_level` of 0 disables the check.
    """

    LATENCY_CYCLES = 4  # below the latency of any engine

    reserved_level: Signal
    beat: Any
    accepted: Signal
    delivered: Signal
    out_of_range: Signal

    def __init__(self, *, bits: int, feature_lanes: int, last_features: int, depth: int) -> None:
        self.last_features, self.depth = last_features, depth
        super().__init__(
            {
                "reserved_level": In(bits),
                "beat": In(data.StructLayout(slice_fields(bits, feature_lanes))),
                "accepted": In(1),
                "delivered": In(1),
                "out_of_range": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline, stage_count = Pipeline(m, None), self.LATENCY_CYCLES - 1
        flags = [is_reserved(level, self.reserved_level) for level in self.beat.features]
        for lane in range(self.last_features, len(flags)):
            flags[lane] &= ~self.beat.last
        beat_flag = reduce_flags(pipeline, flags, stage_count)
        last = pipeline.delay("last", self.beat.last, stage_count)
        valid = pipeline.delay("valid", self.accepted, stage_count, reset=True)
        enabled = pipeline.hold("enabled", self.reserved_level.any())

        earlier_flag = Signal()
        sample_flag = earlier_flag | beat_flag
        with m.If(valid):
            m.d.sync += earlier_flag.eq(sample_flag & ~last)
        m.submodules.flags = queue = fifo.SyncFIFO(width=1, depth=self.depth)
        m.d.comb += [
            queue.w_data.eq(sample_flag & enabled),
            queue.w_en.eq(valid & last),
            queue.r_en.eq(self.delivered),
            self.out_of_range.eq(queue.r_data),
        ]
        return m

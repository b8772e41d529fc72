"""With no host: a simulated vibration sensor, a sliding window, the core, and an LED a state.

python examples/sensor_to_leds.py [-o DIR]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from amaranth import Cat, Elaboratable, Module, Mux, Signal, signed
from amaranth.lib import memory
from amaranth.sim import Simulator
from numpy.lib.stride_tricks import sliding_window_view

import nearfab
from nearfab import hdl, progress
from nearfab.boards import BOARDS, design_for, flow
from nearfab.boards.top import add_clock, pin_out
from nearfab.golden import ScaledShape

BITS, LENGTH, HOP = 12, 16, 8
STATES = ("still", "humming", "rattling")
READINGS_A_SECOND = 100


def trace(state, count, rng):
    """Signed 12-bit readings, about an offset. Training never sees a jammed machine."""
    phase = np.arange(count) + rng.uniform(0, 100)
    shapes = {
        "still": 0 * phase,
        "humming": 500 * np.sin(phase * 0.5),
        "rattling": 500 * np.sin(phase * 1.9),
        "jammed": 900 + 0 * phase,
    }
    return np.rint(shapes[state] - 200 + rng.normal(0, 40, count)).astype(int)


def train(rng):
    windows = [sliding_window_view(trace(state, 1_500, rng), LENGTH) for state in STATES]
    labels = np.repeat(STATES, len(windows[0]))
    stretches = np.arange(len(labels)) // 99  # windows overlap, so neighbours are held out together
    classifier = nearfab.NOSDIC(units=30, bits=4, reject=0.01)
    return classifier.fit(np.vstack(windows), labels, groups=stretches).model_


class Monitor(Elaboratable):
    """Plays `recording` in a loop, a reading every `period` clocks. The last LED means unknown."""

    def __init__(self, model, recording, period):
        design = design_for(model)
        shape = ScaledShape(
            replace(design.shape, unit_lanes=2, feature_lanes=2), model.scaling, BITS
        )
        self.core = hdl.Core(replace(design, shape=shape), port=False)
        self.recording, self.period = recording, period
        self.leds = Signal(len(STATES) + 1)

    def elaborate(self, platform):
        m = Module()
        readings = self.recording.tolist()
        m.submodules.sensor = sensor = memory.Memory(
            shape=signed(BITS), depth=len(readings), init=readings
        )
        m.submodules.window = window = hdl.Window(bits=BITS, length=LENGTH, hop=HOP)
        m.submodules.core = core = self.core

        read, timer = sensor.read_port(), Signal(range(self.period))
        m.d.sync += [timer.eq(timer + 1), window.i.valid.eq(timer == self.period - 2)]
        with m.If(window.i.valid):
            m.d.sync += [
                timer.eq(0),
                read.addr.eq(Mux(read.addr == len(readings) - 1, 0, read.addr + 1)),
            ]
        m.d.comb += [
            window.i.payload.reading.eq(read.data),
            core.s_axis_tdata.eq(window.o.payload.features),
            core.s_axis_tlast.eq(window.o.payload.last),
            core.s_axis_tvalid.eq(window.o.valid),
            window.o.ready.eq(core.s_axis_tready),
            core.m_axis_tready.eq(1),
        ]

        fields = core.design.result_fields
        label, unknown = (
            core.m_axis_tdata.word_select(fields[name].start, 8) for name in ("label", "unknown")
        )
        with m.If(core.m_axis_tvalid):
            lit = ((label == at) & ~unknown[0] for at in range(len(STATES)))
            m.d.sync += self.leds.eq(Cat(*lit, unknown[0]))
        return m


class OnIcebreaker(Elaboratable):
    def __init__(self, monitor, pll):
        self.monitor, self.pll = monitor, pll

    def elaborate(self, platform):
        m = Module()
        add_clock(m, platform, self.pll)
        m.submodules.monitor = self.monitor
        platform.add_resources(platform.break_off_pmod)
        for at, lit in enumerate(self.monitor.leds):
            pin_out(m, f"led_{at}", platform.request("led", 2 + at, dir="-"), lit)
        return m


def simulate(monitor, count):
    """The LEDs after each of so many windows."""
    shown = []

    async def watch(ctx):
        while len(shown) < count:
            await ctx.tick().until(monitor.core.m_axis_tvalid)
            shown.append(ctx.get(monitor.leds))

    simulator = Simulator(monitor)
    simulator.add_clock(1e-6)
    simulator.add_testbench(watch)
    simulator.run()
    return np.array(shown)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("sensor"))
    folder, rng = parser.parse_args().output, np.random.default_rng(0)
    model, story = train(rng), (*STATES, "jammed")
    recording = np.concatenate([trace(state, 128, rng) for state in story])

    results = model.classify(sliding_window_view(recording, LENGTH)[::HOP])
    expected = 1 << np.where(results.unknown, len(STATES), results.label)
    shown = simulate(Monitor(model, recording, period=20), len(expected))
    names = {1 << at: name for at, name in enumerate([*model.labels, "unknown"])}
    for at, state in enumerate(story):
        print(f"{state:>9}: the LED for {names[shown[(128 * at + 64) // HOP]]}")
    wrong = np.count_nonzero(shown != expected)
    print(f"The LEDs differ from Python on {wrong} of {len(shown)} windows")
    if wrong:
        raise SystemExit(1)

    board = BOARDS["icebreaker"]
    pll = next(pll for pll in board.plls() if pll.hz <= 24e6)
    top = OnIcebreaker(Monitor(model, recording, round(pll.hz / READINGS_A_SECOND)), pll)
    with progress.shown():
        routed = flow.place_and_route(top, board, pll)
    if routed.fmax_hz < pll.hz:
        raise SystemExit(f"timing is not met: {routed.fmax_hz / 1e6:.1f} MHz")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "sensor.bin").write_bytes((routed.folder / board.family.bitstream).read_bytes())
    print(f"{folder / 'sensor.bin'}: {routed.used['luts']:,} cells, at {pll.hz / 1e6:g} MHz")


if __name__ == "__main__":
    main()

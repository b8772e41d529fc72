"""The exported core on its own: its Wishbone port, raw readings and the sliding window."""

from dataclasses import replace
from itertools import islice

import networks
import numpy as np
import pytest
from amaranth.sim import Simulator
from checks import assert_bench_passes, assert_passes, example

import nearfab
from nearfab import hdl
from nearfab.boards import design_for
from nearfab.golden import ScaledShape, Scaling, growth, port
from nearfab.golden.core import frame
from nearfab.sim import batch, benches


def scaling(features, bits, reading_bits, seed):
    """With gains from far under one level for the whole range to far over one for a step."""
    rng, half = np.random.default_rng(seed), 1 << reading_bits - 1
    low, high = np.sort(
        rng.integers(-half, half, (2, features)) >> rng.integers(reading_bits, size=features),
        axis=0,
    )
    gain = (1 << bits) / (high - low + 1) * 2.0 ** rng.choice([-30, -2, 0, 0, 0, 1, 25], features)
    return Scaling.from_gain(low.astype(float), high.astype(float), gain, bits)


def scaled(design, reading_bits, seed=0):
    sizes = design.shape.format
    shape = ScaledShape(
        design.shape, scaling(sizes.features, sizes.bits, reading_bits, seed), reading_bits
    )
    return replace(design, shape=shape)


@pytest.mark.parametrize(("length", "hop"), [(1, 1), (5, 2), (8, 8), (12, 3)])
def test_window(length, hop):
    assert_passes(benches.window(bits=6, length=length, hop=hop))


@pytest.mark.parametrize(
    ("features", "lanes", "bits", "reading_bits"), [(1, 1, 1, 2), (7, 3, 4, 12), (6, 6, 16, 32)]
)
def test_a_core_for_readings_on_every_clock(features, lanes, bits, reading_bits):
    network = networks.nosdic(features, 5, bits)
    design = scaled(networks.design(network, 2, lanes), reading_bits)
    levels = networks.levels(network, 40)
    for bench in islice(benches.for_design(design, levels), 2):  # the scaler and the packer
        assert bench.run().cycles > 100
    assert_passes(benches.core(design, levels))


def test_every_reading_scales_as_in_python():
    network = networks.nosdic(24, 2, 7)
    design = scaled(networks.design(network, 1, 5), 11, seed=1)
    readings = np.random.default_rng(0).permuted(np.tile(np.arange(-1024, 1024), (24, 1)), axis=1).T
    streamed = batch.Simulator(design).run(readings)
    levels = design.shape.scaling.levels(readings.astype(float))
    assert np.array_equal(streamed.results, network.classify(levels))
    assert streamed.cycles_per_sample == design.shape.cycles_per_sample
    assert streamed.latency_cycles == design.shape.latency_cycles


def test_readings_that_cannot_be_scaled_are_refused(wine_model, tmp_path):
    with pytest.raises(nearfab.InputError, match="feature 1 was trained on fractions"):
        nearfab.write_verilog(wine_model, tmp_path, reading_bits=16)
    with pytest.raises(nearfab.InputError, match="0 to 255, which signed readings of 8 bits"):
        nearfab.write_verilog(networks.model(networks.nosdic(2, 2, 8)), tmp_path, reading_bits=8)


class Master:
    """Drives a core's streams and its Wishbone port in Amaranth's simulator."""

    def __init__(self, core, ctx):
        self.core, self.ctx = core, ctx

    async def access(self, address, byte=None):
        core, ctx = self.core, self.ctx
        for name, value in {
            "cyc": 1,
            "stb": 1,
            "we": byte is not None,
            "adr": address,
            "dat_w": byte or 0,
        }.items():
            ctx.set(getattr(core, f"wb_{name}"), value)
        (read,) = await ctx.tick().sample(core.wb_dat_r).until(core.wb_ack)
        ctx.set(core.wb_stb, 0)
        return read

    async def send(self, inputs, beats=slice(None)):
        core, ctx = self.core, self.ctx
        for beat in frame(core.design.frames(inputs[None])[0])[beats]:
            for name, value in {**beat, "tvalid": 1}.items():
                ctx.set(getattr(core, f"s_axis_{name}"), value)
            await ctx.tick().until(core.s_axis_tready)
        ctx.set(core.s_axis_tvalid, 0)

    async def classify(self, inputs, beats=slice(None)):
        """The result, or None if it has the error flag."""
        core = self.core
        await self.send(inputs, beats)
        (word,) = await self.ctx.tick().sample(core.m_axis_tdata).until(core.m_axis_tvalid)
        content = np.frombuffer(word.to_bytes(core.design.result_bytes, "little"), np.uint8)
        results, error = core.design.decode(content[None])
        return None if error[0] else np.ravel(results).tolist()

    async def teach(self, label):
        await self.access(port.TEACH.start, label)
        return await self.access(port.TEACH.start + 1, 0)


def drive(design, script):
    core = hdl.Core(design)

    async def bench(ctx):
        ctx.set(core.m_axis_tready, 1)
        await script(Master(core, ctx))

    simulator = Simulator(core)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


def test_the_port_teaches_the_last_sample_once():
    model = networks.model(networks.nosdic(5, 3, 4))
    samples, labels = networks.levels(model.network, 14), np.arange(14) % 3
    grown, full = growth.taught(model, samples, labels, 8)
    outcomes = []

    async def script(master):
        assert await master.teach(0) == port.Outcome.REFUSED
        for sample, label in zip(samples, labels.tolist(), strict=True):
            # The access waits for the sample that is still under way.
            await master.send(sample)
            outcomes.append(await master.teach(label))
            assert await master.teach((label + 1) % 3) == port.Outcome.REFUSED
        assert await master.access(0) == port.LOADED | port.UNSAVED
        for sample in samples:
            assert await master.classify(sample) == np.ravel(grown.classify([sample])).tolist()

    drive(networks.design(model.network, 2, 2, (5, 0)), script)
    assert (outcomes.count(port.Outcome.LEARNT), outcomes.index(port.Outcome.FULL)) == (5, full)
    assert port.Outcome.KNOWN in outcomes


def test_the_port_loads_another_model_with_its_scaling(tmp_path):
    first, second = (networks.model(networks.nosdic(3, 4, 4, seed=seed)) for seed in (0, 1))
    second = replace(
        second, scaling=Scaling.from_gain(np.full(3, -90.0), np.full(3, 70.0), np.full(3, 0.1), 4)
    )
    core, _, bench, _ = nearfab.write_verilog(first, tmp_path, reading_bits=8)
    assert_bench_passes(tmp_path, bench, core)
    readings = np.random.default_rng(0).integers(-128, 128, (8, 3))

    async def script(master):
        await master.send(readings[0], slice(2))
        for address, content in nearfab.port_writes(second, tmp_path):
            for offset, byte in enumerate(content):
                await master.access(address + offset, byte)
        assert await master.classify(readings[0], slice(2, None)) is None
        for sample in readings:
            assert await master.classify(sample) == np.ravel(second.classify([sample])).tolist()

    design = design_for(first)
    drive(replace(design, shape=ScaledShape(design.shape, first.scaling, 8)), script)


@pytest.mark.full
def test_the_sensor_example(tmp_path):
    output = example("sensor_to_leds.py", tmp_path, "-o", ".")
    assert "The LEDs differ from Python on 0 of" in output
    assert b"\x7e\xaa\x99\x7e" in (tmp_path / "sensor.bin").read_bytes()[:200]

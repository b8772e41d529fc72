"""A cocotb bench of your own around the exported Verilog, with cocotbext-axi.

pip install cocotbext-axi; python examples/axi_bench.py

The test itself uses nothing of nearfab but the files that `verilog` wrote.
"""

import itertools
import json
import tempfile
from pathlib import Path

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotb_tools.runner import get_results, get_runner
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource


def frame(core, sample):
    """The bytes of one sample: its levels, padded to whole beats."""
    scaling, beats = {name: np.array(each) for name, each in core["scaling"].items()}, core["input"]
    clipped = np.clip(sample, scaling["low"], scaling["high"]) - scaling["low"]
    levels = np.floor(clipped * scaling["multiplier"] / 2.0 ** scaling["shift"] + 0.5)
    levels = np.minimum(levels, 2 ** beats["feature_bits"] - 1)
    content = levels.astype(f"<u{beats['feature_stride_bits'] // 8}").tobytes()
    return content.ljust(beats["beats_per_sample"] * beats["tdata_bits"] // 8, b"\0")


def field(core, result, name):
    place = core["output"]["fields"][name]
    return int.from_bytes(result.tdata, "little") >> place["offset"] & (1 << place["bits"]) - 1


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def gives_the_expected_labels(dut):
    core, rows = json.loads(Path("wine.json").read_text()), np.load("rows.npz")
    Clock(dut.clk, 10, "ns").start()
    dut.wb_cyc.value, dut.rst.value = 0, 1
    await ClockCycles(dut.clk, 2)
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk, dut.rst)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.clk, dut.rst)
    sink.set_pause_generator(itertools.cycle([0, 1, 1]))
    dut.rst.value = 0

    for sample in rows["samples"]:
        await source.send(frame(core, sample))
    for label in rows["labels"]:
        result = await sink.recv()
        assert not field(core, result, "error")
        assert core["labels"][field(core, result, "label")] == label


def main():
    from sklearn.datasets import load_wine

    import nearfab

    samples, labels = load_wine(return_X_y=True)
    classifier = nearfab.NOSDIC(units=6, bits=6).fit(samples, labels)
    with tempfile.TemporaryDirectory() as folder:
        core, *_ = nearfab.write_verilog(classifier, folder, name="wine")
        np.savez(Path(folder, "rows.npz"), samples=samples, labels=classifier.predict(samples))
        runner = get_runner("icarus")
        runner.build(
            sources=[core], hdl_toplevel="wine", build_dir=folder, timescale=("1ns", "1ns")
        )
        results = runner.test(Path(__file__).stem, "wine", results_xml=f"{folder}/results.xml")
        tests, failures = get_results(results)
    print(f"{tests - failures} of {tests} tests passed, on {len(samples)} samples")
    raise SystemExit(failures or not tests)


if __name__ == "__main__":
    main()

"""The scaling keeps classes apart, and is the same in Python, in C and on the chip."""

import json
from dataclasses import replace

import networks
import numpy as np
import pandas as pd
import pytest
from checks import assert_bench_passes, assert_passes, compute_c_levels
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine

import nearfab
from nearfab import InputError
from nearfab.golden import PiecewiseScaling, ScaledShape, Scaling
from nearfab.sim import batch, benches
from nearfab.training.trainer import Rows
from nearfab.training.warps import propose_knots


def make_far_faults(rng):
    """Two rare classes far beyond two large ones, which only a fine scale keeps apart."""
    labels = np.repeat([0, 1, 2, 3], [450, 450, 20, 20])
    return np.array([1000, 1080, 9000, 2e6])[labels] + rng.normal(0, 10, len(labels)), labels


def make_decades(rng):
    labels = rng.integers(7, size=700)
    return 30.0**labels * rng.lognormal(2, 0.3, len(labels)), labels


def make_signed_decades(rng):
    labels = rng.integers(6, size=600)
    return np.array([-1e7, -1e4, -10, 10, 1e4, 1e7])[labels] * rng.uniform(0.5, 2, 600), labels


def make_narrow_bands(rng):
    labels = rng.integers(5, size=500)
    return np.array([0, 50_000, 50_040, 50_080, 1e5])[labels] + rng.normal(0, 4, 500), labels


def make_table(make_feature, seed):
    rng = np.random.default_rng(seed)
    values, labels = make_feature(rng)
    return np.c_[rng.normal(0, 50, len(labels)), values], labels


@pytest.mark.parametrize("network", [nearfab.NNIN, nearfab.NOSDIC])
@pytest.mark.parametrize(
    "make_feature", [make_far_faults, make_decades, make_signed_decades, make_narrow_bands]
)
def test_classes_that_a_tree_keeps_apart_stay_apart(network, make_feature):
    samples, labels = make_table(make_feature, seed=0)
    fitted = network(units=int(labels.max()) + 1).fit(samples, labels)
    samples, labels = make_table(make_feature, seed=1)
    for predicted in (fitted.predict(samples), fitted.model_.reference.classify(samples)):
        recalls = np.bincount(labels, predicted == labels) / np.bincount(labels)
        assert recalls.min() >= 0.95


@pytest.mark.parametrize("load", [load_iris, load_wine, load_digits, load_breast_cancer])
def test_ordinary_tables_get_no_warp(load):
    assert propose_knots(Rows(*load(return_X_y=True)), bits=None, seed=0) == []


def test_levels_worked_out_by_hand():
    scaling = PiecewiseScaling.from_segments(
        [[(0, 4, 0, 2), (4, 100, 2.25, 5.25), (200, 200, 7, 7)]], 3
    )
    values = np.array([[-9, 0, 1, 3, 4, 11, 12, 100, 199, 200, 1e9]]).T
    assert scaling.levels(values).ravel().tolist() == [0, 0, 1, 2, 2, 2, 3, 5, 5, 7, 7]
    assert scaling.invert_levels(np.array([[1], [7]])).ravel().tolist() == [2, 100]


@pytest.mark.parametrize(
    ("features", "bits", "reading_bits", "segment_count"),
    [(1, 1, 2, 1), (3, 4, 9, 3), (2, 16, 32, 9)],
)
def test_the_scaler_on_every_cycle(features, bits, reading_bits, segment_count):
    network = networks.nosdic(features, 3, bits)
    design = networks.design(network, 1, 1)
    scaling = networks.piecewise_scaling(
        features, bits=bits, reading_bits=reading_bits, segment_count=segment_count
    )
    design = replace(design, shape=ScaledShape(design.shape, scaling, reading_bits))
    levels = networks.levels(network, 40)
    assert next(benches.for_design(design, levels)).run().cycles > 100
    assert_passes(benches.core(design, levels))


def test_every_reading_scales_alike_in_python_c_and_hardware(tmp_path):
    scaling = networks.piecewise_scaling(12, bits=7, reading_bits=10, segment_count=6)
    model = replace(networks.model(networks.nosdic(12, 2, 7)), scaling=scaling)
    all_readings = np.tile(np.arange(-512, 512), (12, 1))
    readings = np.random.default_rng(0).permuted(all_readings, axis=1).T
    design = networks.design(model.network, 1, 5)
    design = replace(design, shape=ScaledShape(design.shape, scaling, 10))
    streamed = batch.Simulator(design).run(readings)
    assert np.array_equal(streamed.results, model.classify(readings))
    assert streamed.latency_cycles == design.shape.latency_cycles
    nearfab.write_verilog(model, tmp_path)
    for c_levels in compute_c_levels(tmp_path, readings):
        assert np.array_equal(c_levels, model.levels(readings))


def test_a_trained_warp_is_saved_and_exported(tmp_path):
    samples, labels = make_table(make_far_faults, seed=0)
    readings = np.rint(samples).astype(int)
    fitted = nearfab.NOSDIC(units=4, bits=6).fit(readings, labels)
    fitted.save(tmp_path / "model")
    model = nearfab.load(tmp_path / "model").model_
    assert model.reference.warp.columns.tolist() == [1]
    assert model.fingerprint() == fitted.model_.fingerprint()
    assert (
        nearfab.compare(model, readings, labels, html=tmp_path / "page.html").accuracy["rtl"] > 0.99
    )

    core, description, bench, _ = nearfab.write_verilog(model, tmp_path, reading_bits=24)
    assert_bench_passes(tmp_path, core, bench)
    segments = json.loads(description.read_text())["scaling"]["segments"]
    for feature, column in enumerate(readings.T):
        index = np.maximum(np.searchsorted(segments["low"][feature], column, "right") - 1, 0)
        low, high, multiplier, shift, base = (
            np.array(each[feature])[index] for each in segments.values()
        )
        offset = np.floor((np.clip(column, low, high) - low) * multiplier * 16 / 2.0**shift)
        levels = np.minimum((offset.astype(int) + base + 8) >> 4, 63)
        assert np.array_equal(levels, model.levels(readings)[:, feature])


def test_a_core_for_readings_takes_only_as_many_segments_as_it_has(tmp_path):
    linear = networks.model(networks.nosdic(3, 2, 4))
    few, many = (
        replace(
            linear,
            scaling=networks.piecewise_scaling(3, bits=4, reading_bits=8, segment_count=count),
        )
        for count in (3, 5)
    )
    nearfab.write_verilog(few, tmp_path, reading_bits=8)
    addresses = [
        [address for address, _ in nearfab.port_writes(model, tmp_path)] for model in (few, linear)
    ]
    assert addresses[0] == addresses[1]
    with pytest.raises(nearfab.FitError, match=r"5 segments .* holds 4"):
        nearfab.port_writes(many, tmp_path)


def test_a_linear_scaling_gives_the_same_levels_as_segments():
    rng = np.random.default_rng(0)
    low = rng.integers(-99, 99, 50).astype(float)
    scaling = Scaling.from_gain(low, low + rng.integers(200, size=50), rng.lognormal(-1, 2, 50), 5)
    readings = rng.integers(-150, 350, (500, 50)).astype(float)
    assert np.array_equal(
        PiecewiseScaling.from_linear(scaling).levels(readings), scaling.levels(readings)
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("scale", "cause"), [(1e-320, "varies by only"), (5e307, "runs from")])
def test_a_feature_beyond_floating_point_is_refused_by_name(scale, cause, tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(60) % 3
    values = (labels * 2.0 - 2 + rng.uniform(-1, 1, 60)) * scale
    table = pd.DataFrame({"flow": rng.normal(size=60), "odd": values, "label": labels})
    table.to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(InputError, match=f"column 'odd' {cause}"):
        nearfab.train(tmp_path / "data.csv")


@pytest.mark.filterwarnings("error")
def test_probabilities_down_to_denormal_numbers_train():
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    values = 10 ** (np.array([-315, -40, -3])[labels] + rng.uniform(-2, 2, 300))
    samples = np.c_[values, rng.normal(size=300)]
    assert nearfab.NOSDIC(units=3).fit(samples, labels).score(samples, labels) > 0.98

"""A sample far outside the trained range is unknown everywhere, and is never learnt as another."""

from dataclasses import replace

import networks
import numpy as np
import pandas as pd
import pytest
from checks import assert_bench_passes, assert_passes, compute_c_levels
from wires import Wire

import nearfab
from nearfab import Device, FitError, InputError
from nearfab.boards import design_for, virtual
from nearfab.golden import ScaledShape, growth
from nearfab.sim import batch, benches

FAR = np.array([[10**6, 0, 7], [-(10**6), 0, 7], [300, 20_000, 7], [300, -900, 7], [300, 0, 7000]])
COLUMNS = ["level", "noise", "constant"]


def make_readings(row_count, seed):
    """Integer readings, of which only the first feature tells the class."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=row_count)
    values = np.c_[300 * labels, np.zeros(row_count)] + rng.normal(0, 50, (row_count, 2))
    return np.c_[np.rint(values), np.full(row_count, 7)].astype(int), labels


@pytest.fixture(scope="module")
def rejecting():
    return nearfab.NOSDIC(units=3, bits=4, reject=0.05).fit(*make_readings(800, 0)).model_


@pytest.mark.parametrize(
    "classifier",
    [
        nearfab.NNIN(units=3),
        nearfab.NNIN(units=3, bits=2, product="min", output_layer="trained"),
        nearfab.NOSDIC(units=3, power=2),
        nearfab.NOSDIC(rule="grow", arch="wired", units=6),
        pytest.param(nearfab.NNIN(arch="wired", max_luts=150), marks=pytest.mark.full),
    ],
    ids=["nnin", "nnin at 2 bits", "nosdic", "wired exemplars", "sparse"],
)
def test_far_samples_are_unknown_and_the_rate_holds(classifier):
    fitted = classifier.set_params(reject=0.05).fit(*make_readings(800, 0))
    samples, _ = make_readings(4000, 1)
    assert fitted.classify(samples).unknown.mean() < 0.08
    assert fitted.classify(FAR).unknown.all()
    mixed = np.vstack([FAR, samples[:50]])
    assert np.array_equal(nearfab.classify(fitted, mixed, on="rtl"), fitted.classify(mixed))


def test_a_far_sample_keeps_the_nearest_label(rejecting):
    results = rejecting.classify(FAR)
    assert results.label.tolist() == [2, 0, 1, 1, 1]
    assert results.distance.min() > 0


@pytest.mark.parametrize("network", [nearfab.NNIN, nearfab.NOSDIC])
def test_samples_between_and_beyond_two_tight_classes_are_unknown(network):
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    fitted = network(units=2, reject=0.05).fit(rng.normal(100 * labels)[:, None], labels)
    assert fitted.classify([[-40], [30], [50], [70], [140]]).unknown.all()


def test_glitches_in_training_do_not_widen_the_range():
    samples, labels = make_readings(1000, 0)
    samples[[10, 500, 900], [0, 1, 1]] = 9_999_999
    assert nearfab.NOSDIC(units=3, reject=0.05).fit(samples, labels).classify(FAR).unknown.all()
    model = nearfab.NOSDIC(units=3, bits=4).fit(samples[:80], labels[:80]).model_
    assert model.find_out_of_range(FAR).any(axis=1).all()


def test_the_rate_holds_with_many_long_tailed_features():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=5000)
    samples = np.c_[rng.normal(4 * labels), rng.pareto(1.2, (5000, 60))]
    fitted = nearfab.NOSDIC(units=2, bits=6, reject=0.05).fit(samples[:1000], labels[:1000])
    assert fitted.classify(samples[1000:]).unknown.mean() < 0.08


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(30))
def test_the_reserved_levels_mean_exactly_out_of_range(seed):
    """On awkward features, with or without a warp, a reserved range and integer values."""
    rng = np.random.default_rng(seed)
    labels = np.arange(120) % 3
    columns = [
        rng.normal(labels) * 10.0 ** rng.integers(-3, 6) + rng.choice([0, -1e6, 1e9]),
        rng.choice([-1, 1]) * 100.0**labels * rng.lognormal(1, 0.3, 120),
        rng.integers(2, size=120),
        np.full(120, rng.choice([0, -2.5])),
    ]
    samples = np.rint(np.column_stack(columns)) if seed % 2 else np.column_stack(columns)
    ranges = {int(rng.integers(4)): (-30.5, 10.0 ** rng.integers(9))} if seed % 3 else None
    bits = int(rng.choice([2, 3, 5, 8, 16]))
    classifier = nearfab.NOSDIC(rule="grow", bits=bits, reject=0.1, range=ranges)
    model = classifier.fit(samples, labels).model_
    low, high = model.valid_range.low, model.valid_range.high
    probes = [low, high, np.nextafter(low, -np.inf), np.nextafter(high, np.inf), samples]
    probes = np.sort(np.vstack([*probes, rng.uniform(2 * low - high, 2 * high - low, (99, 4))]), 0)
    levels = model.levels(probes)
    assert (np.diff(levels, axis=0) >= 0).all()
    assert np.array_equal(levels == 0, probes < low)
    assert np.array_equal(levels == (1 << bits) - 1, probes > high)


def test_one_bit_cannot_reject():
    with pytest.raises(InputError, match="needs 2 bits or more, not 1"):
        nearfab.NOSDIC(bits=1, reject=0.1).fit(*make_readings(100, 0))


def test_the_c_header_and_raw_readings_give_unknown(rejecting, tmp_path):
    limits = np.rint([rejecting.valid_range.low, rejecting.valid_range.high]).astype(int)
    near_limits = (limits + np.arange(-2, 3)[:, None, None]).reshape(-1, 3)
    one_at_a_time = np.where(np.eye(3, dtype=bool)[:, None], near_limits, [300, 0, 7]).reshape(
        -1, 3
    )
    readings = np.vstack([FAR, one_at_a_time, make_readings(50, 1)[0]])
    expected = rejecting.classify(readings)
    is_reserved = rejecting.network.find_out_of_range(rejecting.levels(readings))
    assert np.array_equal(is_reserved, rejecting.find_out_of_range(readings).any(axis=1))

    nearfab.write_verilog(rejecting, tmp_path)
    for levels in compute_c_levels(tmp_path, readings):
        assert np.array_equal(rejecting.network.classify(levels), expected)
    design = design_for(rejecting)
    design = replace(design, shape=ScaledShape(design.shape, rejecting.scaling, 24))
    assert np.array_equal(batch.Simulator(design).run(readings).results, expected)
    # With 11 bits, no reading reaches the upper limit of the first feature.
    core, _, bench, _ = nearfab.write_verilog(rejecting, tmp_path, reading_bits=11)
    assert_bench_passes(tmp_path, core, bench)


DESIGNS = {
    "one beat": lambda: networks.design(networks.nosdic(1, 1, 2, range_check=True), 1, 1),
    "shared reads": lambda: networks.design(
        networks.nosdic(5, 8, 4, range_check=True), 1, 2, sample_lanes=3
    ),
    "many lanes": lambda: networks.design(networks.nosdic(70, 2, 8, range_check=True), 1, 70),
    "nnin": lambda: networks.design(networks.nnin(7, 4, 5, range_check=True), 2, 3),
    "sparse": lambda: networks.wired_design(networks.sparse(6, 4, range_check=True)),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_the_range_check_on_every_cycle(name):
    design = DESIGNS[name]()
    levels = networks.levels(design.network, 40)
    assert 0 < design.network.classify(levels).unknown.mean() < 1
    assert_passes(benches.core(design, levels))


@pytest.mark.filterwarnings("ignore:1 of 3 samples are out of range")
@pytest.mark.parametrize("range_check", [True, False], ids=["with a range check", "without"])
def test_any_larger_device_gives_the_same_results(rejecting, range_check):
    """The engine has more features and bits. With no range check of its own, the driver does it."""
    other = networks.model(networks.nosdic(5, 6, 6, range_check=range_check))
    design = replace(networks.design(other.network, 2, 2), fingerprint=other.fingerprint())
    device = Device(Wire(virtual.chip(design)))
    samples = np.vstack([FAR, make_readings(60, 1)[0]])
    device.upload(rejecting)
    assert np.array_equal(device.classify(rejecting, samples), rejecting.classify(samples))

    samples, labels = np.array([[150, 0, 7], [0, 10**6, 7], [160, 9, 7]]), [2, 2, 2]
    expected = nearfab.load(rejecting).partial_fit(samples, labels).model_
    assert expected.network.format.units == 4
    assert device.learn(rejecting, samples, labels).fingerprint() == expected.fingerprint()

    unchecked = networks.model(networks.nosdic(5, 6, 6))
    device.upload(unchecked, discard=True)
    assert not device.classify(unchecked, unchecked.network.edge_samples()).unknown.any()


def test_an_exported_core_with_no_range_check_is_refused(rejecting, tmp_path):
    nearfab.write_verilog(networks.model(networks.nosdic(3, 3, 4)), tmp_path)
    with pytest.raises(FitError, match="no range check"):
        nearfab.port_writes(rejecting, tmp_path)


def test_predict_counts_the_rows_out_of_range(cli, tmp_path):
    samples, labels = make_readings(300, 0)
    table = pd.DataFrame(samples, columns=COLUMNS)
    nearfab.NOSDIC(units=3, bits=2).fit(table, labels).save(tmp_path / "model")
    table.to_csv(tmp_path / "usual.csv", index=False)
    assert "range" not in cli("predict", tmp_path / "model", tmp_path / "usual.csv").stderr
    mixed = pd.DataFrame(np.vstack([samples[:20], FAR]), columns=COLUMNS)
    mixed.to_csv(tmp_path / "mixed.csv", index=False)
    run = cli("predict", tmp_path / "model", tmp_path / "mixed.csv")
    assert "5 of 25 rows are out of range" in run.stderr
    assert "'level'" in run.stderr
    assert (run.returncode, len(run.stdout.splitlines())) == (0, 26)
    with pytest.warns(UserWarning, match="5 of 25 rows are out of range"):
        nearfab.load(tmp_path / "model").predict(mixed)


def make_far_classes(centres, seed):
    rng, labels = np.random.default_rng(seed), np.arange(20 * len(centres)) // 20
    values = np.c_[
        np.array(centres)[labels] * rng.normal(1, 0.02, len(labels)), rng.normal(0, 50, len(labels))
    ]
    return pd.DataFrame(np.c_[values, np.full(len(labels), 7)], columns=COLUMNS), labels + 3


@pytest.mark.parametrize("reject", [None, 0.05])
@pytest.mark.parametrize("centres", [[5000], [5000, 20_000], [-4000, -90_000]])
def test_classes_that_clip_alike_need_a_reserved_range(centres, reject):
    samples, labels = make_readings(300, 0)
    table = pd.DataFrame(samples, columns=COLUMNS)
    fitted = nearfab.NOSDIC(units=3, reject=reject).fit(table, labels)
    before = fitted.model_
    with pytest.raises(InputError, match=r"feature 'level'.*--range level="):
        fitted.partial_fit(*make_far_classes(centres, 0))
    assert fitted.model_ is before

    fitted.set_params(range={"LEVEL": (-100_000, 25_000)}).fit(table, labels)
    fitted.partial_fit(*make_far_classes(centres, 0))
    assert fitted.score(*make_far_classes(centres, 1)) == 1
    assert fitted.score(table, labels) > 0.97


def test_a_class_that_differs_only_in_a_constant_feature_is_refused():
    samples, labels = make_readings(300, 0)
    fitted = nearfab.NOSDIC(units=3, bits=8).fit(samples, labels)
    with pytest.raises(InputError, match=r"--range 3=7:8"):
        fitted.partial_fit(samples[:40] + np.array([0, 0, 1]), [3] * 40)


def test_a_class_between_two_levels_is_refused():
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    samples, new_samples = rng.normal(100 * labels)[:, None], rng.normal(12, 1, (20, 1))
    with pytest.raises(InputError, match=r"at 2 bits, most samples of '2' .* more --bits"):
        nearfab.NOSDIC(units=2, bits=2).fit(samples, labels).partial_fit(new_samples, [2] * 20)
    fitted = nearfab.NOSDIC(units=2, bits=6).fit(samples, labels).partial_fit(new_samples, [2] * 20)
    assert fitted.score(new_samples, [2] * 20) == 1


def test_the_device_refuses_before_it_changes(tmp_path):
    samples, labels = make_readings(300, 0)
    model = (
        nearfab.NOSDIC(units=3, bits=5).fit(pd.DataFrame(samples, columns=COLUMNS), labels).model_
    )
    device = Device(Wire(virtual.chip(design_for(model, spare_units=9, spare_classes=2))))
    for empty in (False, True):
        with pytest.raises(InputError, match="--range"):
            device.learn(
                model, *make_far_classes([5000, 20_000], 0), output=tmp_path / "grown", empty=empty
            )
    assert (device.info().units, device.info().model) == (3, model.fingerprint())
    assert not list(tmp_path.iterdir())
    # A far sample of the class that it clips into changes nothing, and is no fault.
    assert growth.exemplars(device.learn(model, [[9000, 0, 7]], [2])).format.units == 3


def test_the_range_option_takes_names_and_column_numbers(cli, tmp_path):
    samples, labels = make_readings(100, 0)
    table = pd.DataFrame(np.c_[labels, samples], columns=["label", *COLUMNS])
    table.to_csv(tmp_path / "data.csv", index=False)
    options = ("--rule", "grow", "--range", "level=-500:9000", "--range", "4=0:1e3")
    run = cli("train", tmp_path / "data.csv", "-o", tmp_path / "model", *options)
    assert run.returncode == 0, run.stderr
    model = nearfab.load(tmp_path / "model").model_
    levels = model.levels([[-500, 0, 0], [3000, 0, 300], [9000, 0, 1000]])
    assert (np.diff(levels[:, [0, 2]], axis=0) > 10).all()


@pytest.mark.parametrize(
    ("ranges", "cause"),
    [
        ("level", "must be COLUMN=LOW:HIGH"),
        ("level=5:1", "LOW below HIGH"),
        ("level=0:inf", "two numbers"),
        ("speed=0:1", "'speed', which is not a feature"),
        ({3: (0, 1)}, "3, which is not a feature"),
        (["level=0:1", "1=0:2"], "twice for column 'level'"),
    ],
)
def test_a_wrong_range_is_named(ranges, cause):
    samples, labels = make_readings(30, 0)
    with pytest.raises(InputError, match=cause):
        nearfab.NOSDIC(range=ranges).fit(pd.DataFrame(samples, columns=COLUMNS), labels)

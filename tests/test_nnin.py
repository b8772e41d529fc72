"""NNIN's arithmetic against hand-worked values and the formulas, and its training."""

from dataclasses import replace

import networks
import numpy as np
import pytest
from checks import split
from scipy.special import expit, log_softmax
from sklearn.datasets import load_digits, load_wine, make_classification

import nearfab
from nearfab.golden import PRODUCTS, Nnin, NninFormat, SigmaPiLane, output, product
from nearfab.golden.nnin_float import certified, min_classes, product_classes
from nearfab.golden.sigmapi import NET_STEPS, NET_ZERO
from nearfab.training import nnin, nnin_kernels
from nearfab.training.optimiser import Parameter
from nearfab.training.trainer import Rows


def test_terms_worked_out_by_hand():
    lane = SigmaPiLane(bits=4)
    # A w of 1/8 is one step of a net input for each level squared.
    assert lane.codes(np.array([1 / 8, 1 / 4, 0]), np.array(0)).tolist() == [34, 38, 0]
    terms = lane.terms(np.array([5, 6, 3, 8, 1, 13, 15]), np.array(34 << 4 | 5))
    assert terms.tolist() == [0, 1, 4, 10, 16, 64, 108]  # 9 and 100, to a quarter of an octave
    assert lane.terms(np.array([0, 1, 15]), np.array(63 << 4)).tolist() == [0, 152, 255]
    assert not lane.terms(np.arange(16), np.array(0)).any()


@pytest.mark.parametrize(("bits", "error"), [(1, 0.1), (6, 0.22), (7, 0.14), (16, 0.17)])
def test_terms_follow_the_formula(bits, error):
    rng, lane = np.random.default_rng(0), SigmaPiLane(bits=bits)
    x, r = rng.integers(0, 1 << bits, (2, 20_000))
    w, shifts = 2 ** rng.uniform(0, 9, 20_000) / 4**bits, rng.integers(0, 4, 20_000)
    exact = w * (x - r) ** 2 * NET_STEPS * 2**shifts
    terms = lane.terms(x, lane.codes(w, shifts) << bits | r)
    assert (abs(terms - exact) <= error * exact + 0.9)[exact < 140].all()
    assert (terms[exact > 220] == 255).all()


@pytest.mark.parametrize("kind", PRODUCTS)
def test_product_units_follow_the_formula(kind):
    steps = np.random.default_rng(0).integers(-40, 90, (4, 5000))
    outputs = expit(steps / NET_STEPS)
    pin = outputs.min(axis=0) if kind == "min" else outputs.prod(axis=0)
    strengths = product.class_strengths(kind, steps + NET_ZERO)
    assert 1 - product.activations(kind)[strengths] / product.FULL == pytest.approx(pin, abs=0.012)


def test_a_network_worked_out_by_hand():
    """At 4, class 0 has two units at S = 0, so Pin is 1/4. Class 1 has one at -1/2: Pin is 0.38."""
    format = NninFormat(features=1, units=3, classes=2, bits=4)
    arrays = np.array([[2], [4], [6]]), np.full((3, 1), 34), np.full(3, -4), np.zeros(3, int)

    def results(**options):
        network = Nnin(replace(format, **options), *arrays)
        return np.transpose(network.classify(np.array([[4], [15]]))[:3]).tolist()

    # At 15 no unit responds, and the least net input, 76 - 4 steps, decides.
    far = [0, 2, 1023 + 256 + 72]
    assert results() == [[0, 0, 1023 - 2 * 89 + 256], far]  # 128 ln 2 is 89
    assert results(product="direct") == [[0, 0, 255 + 256], far]
    assert results(product="min")[0] == [1, 1, 256 - 4 + 256]


def test_the_output_layer_orders_classes_as_pnet_does():
    rng = np.random.default_rng(0)
    pw, ptheta = np.eye(5) + rng.normal(0, 0.3, (5, 5)), rng.normal(0, 0.2, 5)
    strengths = rng.integers(0, 1024, (2000, 5))
    pnet = (1 - strengths / 1023) @ pw.T + ptheta
    chosen = output.scores("direct", strengths, output.quantise_layer(pw, ptheta)).argmin(axis=1)
    assert (pnet[np.arange(2000), chosen] - pnet.min(axis=1)).max() < 0.02


@pytest.mark.parametrize("depth", [1, 2, 7])
@pytest.mark.parametrize(("middle", "spread"), [(0, 1), (0, 4), (-20, 9), (900, 2)])
def test_where_min_is_certified_the_product_agrees(depth, middle, spread):
    rng = np.random.default_rng(depth)
    nets = middle + spread * (rng.normal(size=(20_000, depth, 3)) + rng.normal(size=(20_000, 1, 3)))
    sure, agree = certified(nets), product_classes(nets) == min_classes(nets)
    assert sure.any()
    assert agree[sure].all()
    assert sure.all() if depth == 1 else not agree.all()


def test_the_condition_is_tight():
    boundary = np.log(1 / 7)  # its sigmoid is 1/8, which is sigmoid(0) cubed
    nets = np.array([[[0, boundary + side], [0, 99], [0, 99]] for side in (-1e-6, 1e-6)])
    assert certified(nets).tolist() == [True, False]
    assert (product_classes(nets) == min_classes(nets)).tolist() == [True, False]


@pytest.mark.parametrize(
    ("by_min", "layer", "threshold"),
    [(False, False, -2), (True, False, -2), (False, True, -2), (False, False, 150)],
)
def test_gradients_match_finite_differences(by_min, layer, threshold):
    rng = np.random.default_rng(0)
    samples, labels = rng.random((12, 4), np.float32), np.arange(12) % 3
    values = [rng.random((6, 4)), rng.random((6, 4)), threshold + rng.random(6)]
    values += [np.eye(3) + rng.normal(0, 0.1, (3, 3)), rng.normal(0, 0.1, 3)] * layer

    def loss(centres, log_weights, thresholds, pw=None, ptheta=None):
        nets = thresholds + ((samples[:, None] - centres) ** 2 * np.exp(log_weights)).sum(axis=2)
        logs = np.logaddexp(0, -nets).reshape(12, 2, 3)
        strengths = logs.max(axis=1) if by_min else logs.sum(axis=1)
        own, everyone = strengths[np.arange(12), labels], strengths.sum(axis=1)
        pull = everyone - own - np.log(-np.expm1(-own))
        total = np.sum(-np.log(own / everyone) + nnin_kernels.PULL * pull)
        if layer:
            chances = log_softmax(-nnin.OUTPUT_GAIN * (np.exp(-strengths) @ pw.T + ptheta), axis=1)
            total -= chances[np.arange(12), labels].sum()
        return total

    parameters = [Parameter(value, 0) for value in values[:3]]
    learner = nnin.Learner(
        3, by_min, *parameters, nnin.OutputLayer(*values[3:], 0) if layer else None
    )
    learner.add_gradients(samples, labels, parameters[0].value, np.exp(parameters[1].value))
    parameters += [learner.layer.pw, learner.layer.ptheta] if layer else []
    base = loss(*values)
    for value, parameter in zip(values, parameters, strict=True):
        for place in np.ndindex(value.shape):
            value[place] += 1e-6
            assert parameter.gradient[place] == pytest.approx(
                (loss(*values) - base) / 1e-6, abs=4e-3
            )
            value[place] -= 1e-6


def test_units_start_from_their_clusters():
    rng = np.random.default_rng(0)
    labels = np.arange(800) % 2
    samples = np.where(labels[:, None], rng.normal(5, [3, 1], (800, 2)), 0.0)
    centres, weights = nnin.first_units(Rows(samples.astype("f4"), labels), 2, rng)
    assert centres[1] == pytest.approx(samples[1::2].mean(axis=0), rel=1e-4)
    assert weights[0] / weights[1] == pytest.approx(1 + samples[1::2].var(axis=0) / 0.3, rel=1e-3)


@pytest.mark.parametrize("layer", ["identity", "trained"])
def test_the_papers_weights_give_the_same_classes(layer):
    samples, labels = load_wine(return_X_y=True)
    fitted = nearfab.NNIN(units=7, bits=6, output_layer=layer).fit(samples, labels)
    paper, reference = fitted.paper_weights(), fitted.model_.reference
    x = np.random.default_rng(0).uniform(np.min(samples, 0), np.max(samples, 0), (500, 13))
    x = (x + samples[np.arange(500) % 178]).clip(2 * reference.low, 2 * reference.high) / 2
    sout = expit(paper.theta + x @ paper.w1.T + x**2 @ paper.w2.T)
    pin = np.column_stack([sout[:, paper.unit_labels == each].prod(axis=1) for each in range(3)])
    pout = expit(paper.ptheta + pin @ paper.pw.T)
    assert np.array_equal(pout.argmin(axis=1), reference.classify(x))
    assert np.array_equal(paper.pw, np.eye(3)) == (layer == "identity")


@pytest.mark.parametrize(
    "options", [{}, {"product": "direct"}, {"product": "min"}, {"output_layer": "trained"}]
)
def test_digits_are_learnt_and_rounding_changes_few_answers(options):
    train, test, train_labels, test_labels = split(*load_digits(return_X_y=True))
    fitted = nearfab.NNIN(units=25, bits=5, **options).fit(train, train_labels)
    results = fitted.classify(test)
    assert np.mean(results.label == test_labels) > 0.965
    assert np.mean(results.label == fitted.model_.reference.classify(test)) > 0.985
    assert np.array_equal(results.unit % 10, results.label)


def test_a_wide_table_of_mostly_noise():
    options = {"n_informative": 4, "n_redundant": 6, "n_clusters_per_class": 1, "class_sep": 2}
    train, test, labels, truth = split(*make_classification(200, 600, random_state=0, **options))
    assert nearfab.NNIN(units=2).fit(train, labels).score(test, truth) > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"codes": np.full((4, 2), 64)}, "codes must lie in 0 to 63"),
        ({"thresholds": np.full(4, 9000)}, "thresholds must lie"),
        ({"output_weights": np.zeros((3, 4), int)}, "a trained output layer"),
    ],
)
def test_arrays_that_the_chip_cannot_hold_are_refused(change, message):
    with pytest.raises(nearfab.InputError, match=message):
        replace(networks.nnin(2, 4, 3), **change)

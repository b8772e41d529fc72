"""Held-out scores are honest for ordered rows, and count every class."""

import json

import numpy as np
import pandas as pd
import pytest

import nearfab
from nearfab import InputError
from nearfab.training.holdout import split_rows
from nearfab.training.recordings import find_recordings
from nearfab.training.validation import Validation, select_best, select_first_equivalent


def make_recordings(lengths, seed=0, noise=0.03):
    """Return near copies within each recording, unrelated labels, and the recording indices."""
    rng = np.random.default_rng(seed)
    recordings = np.repeat(np.arange(len(lengths)), lengths)
    centres = rng.normal(size=(len(lengths), 6))
    return (
        centres[recordings] + rng.normal(0, noise, (len(recordings), 6)),
        recordings % 2,
        recordings,
    )


def make_rare_fault(fault_count, seed):
    rng = np.random.default_rng(seed)
    samples, labels = (
        rng.normal(size=(2400 + fault_count, 3)),
        np.repeat(["ok", "fault"], [2400, fault_count]),
    )
    samples[labels == "fault", 1] = rng.normal(2.4, 0.6, fault_count)
    return samples, labels


def validate(labels, is_correct, clusters=None):
    clusters = np.arange(len(labels)) if clusters is None else clusters
    return Validation(labels, np.where(is_correct, labels, 1 - labels), clusters, 2)


def test_folds_leave_every_class_a_row_to_train_on():
    labels = np.array([0] * 20 + [1] * 2 + [2])
    folds, _ = split_rows(labels, np.random.default_rng(0))
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(22))
    assert all(set(labels[kept]) == {0, 1, 2} for kept, _ in folds)
    assert not any(set(kept) & set(held_out) for kept, held_out in folds)


def test_a_fold_holds_out_a_contiguous_block_of_each_class():
    labels = np.random.default_rng(0).integers(3, size=500)
    for _, held_out in split_rows(labels, np.random.default_rng(0)).folds:
        for label in range(3):
            ranks = np.flatnonzero(np.isin(np.flatnonzero(labels == label), held_out))
            assert (np.diff(ranks) == 1).all()
            assert len(ranks) == pytest.approx(np.sum(labels == label) / 5, abs=1)


@pytest.mark.parametrize("lengths", [[70] * 6, [31, 9, 50, 12, 18, 44, 27, 8, 35, 21, 16, 40]])
@pytest.mark.parametrize("has_groups", [False, True])
def test_no_recording_is_on_both_sides_of_a_fold(lengths, has_groups):
    samples, labels, recordings = make_recordings(lengths)
    groups = recordings if has_groups else None
    folds, _ = split_rows(labels, np.random.default_rng(0), groups, samples)
    assert sum(len(held_out) for _, held_out in folds) == len(labels)
    for kept, held_out in folds:
        assert not set(recordings[kept]) & set(recordings[held_out])


@pytest.mark.parametrize("is_sorted_by_class", [False, True])
def test_a_few_noisy_recordings_are_found(is_sorted_by_class):
    samples, labels, recordings = make_recordings([90, 70, 60, 85, 75, 80], noise=0.45)
    rows = np.argsort(labels, kind="stable") if is_sorted_by_class else slice(None)
    samples, labels, recordings = samples[rows], labels[rows], recordings[rows]
    for kept, held_out in split_rows(labels, np.random.default_rng(0), samples=samples).folds:
        assert np.bincount(recordings[held_out]).argmax() not in recordings[kept]


def test_independent_rows_form_no_recordings():
    rng = np.random.default_rng(0)
    for row_count in (6, 30, 2000):
        labels = np.arange(row_count) * 2 // row_count
        assert find_recordings(rng.normal(labels[:, None], 1, (row_count, 200)), labels) is None


@pytest.mark.parametrize("classifier", [nearfab.NOSDIC(rule="grow"), nearfab.NOSDIC()], ids=repr)
@pytest.mark.parametrize("has_groups", [False, True])
def test_near_copies_do_not_flatter_the_score(classifier, has_groups):
    # Chance is 0.5 with a standard error of 0.046 on 120 recordings. A leak scores near 1.
    samples, labels, recordings = make_recordings([9] * 120)
    fitted = classifier.fit(samples, labels, recordings if has_groups else None)
    assert fitted.model_.record["holdout_accuracy"] < 0.7


def test_one_group_for_each_class_is_refused():
    samples, labels, _ = make_recordings([10] * 6)
    with pytest.raises(InputError, match="each class has one group"):
        nearfab.NOSDIC().fit(samples, labels, groups=labels)


def test_the_reject_rate_holds_on_new_recordings():
    (samples, labels, _), (new_samples, _, _) = (
        make_recordings([10] * 200, seed) for seed in (0, 1)
    )
    fitted = nearfab.NOSDIC(rule="grow", bits=6, reject=0.1).fit(samples, labels)
    assert fitted.classify(new_samples).unknown.mean() < 0.2


def test_the_smallest_within_noise_is_chosen():
    rows = np.arange(1000)
    labels = rows % 2
    candidates = {
        "tiny": validate(labels, rows >= 200),
        "small": validate(labels, (rows < 100) | (rows >= 152)),
        "large": validate(labels, rows >= 50),
    }
    assert select_first_equivalent(candidates) == "small"
    # Also within noise, but the loss is too large to accept.
    candidates["small"] = validate(labels, (rows < 100) | (rows >= 156))
    assert select_first_equivalent(candidates) == "large"


def test_a_candidate_that_loses_a_small_class_is_not_chosen():
    rows = np.arange(2010)
    labels = (rows >= 2000).astype(int)
    candidates = {
        "loses it": validate(labels, labels == 0),
        "keeps it": validate(labels, rows >= 20),
    }
    assert candidates["loses it"].accuracy > candidates["keeps it"].accuracy
    assert select_best(candidates) == select_first_equivalent(candidates) == "keeps it"


def test_the_rows_of_a_cluster_count_as_one_sample():
    rows = np.arange(400)
    for clusters, expected in ((rows, 10), (rows // 100, 1)):
        better, worse = (validate(rows % 2, rows >= errors, clusters) for errors in (0, 100))
        assert better.measure_lead(worse, balanced=False) == pytest.approx(expected)


@pytest.mark.parametrize("network", [nearfab.NNIN, nearfab.NOSDIC])
def test_a_rare_class_that_overlaps_a_large_one_is_predicted(network):
    fitted = network().fit(*make_rare_fault(15, seed=0))
    samples, labels = make_rare_fault(300, seed=1)
    is_correct = fitted.predict(samples) == labels
    assert is_correct[labels == "fault"].mean() >= 0.15
    assert is_correct[labels == "ok"].mean() > 0.9
    assert fitted.model_.record["recalls"][0] >= 0.2


def test_train_reports_columns_and_classes(cli, tmp_path):
    labels = np.repeat(["cold", "hot", "Hot", "?", "Total"], [30, 20, 6, 3, 1])
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": range(60), "temp": rng.normal(9 * (labels != "cold")), "kind": labels}
    )
    table.assign(flow=rng.normal(size=60)).to_csv(tmp_path / "data.csv", index=False)
    arguments = ("train", tmp_path / "data.csv", "-o", tmp_path / "model", "--label", "kind")
    arguments += ("--rule", "grow")
    report = json.loads(cli(*arguments, "--json").stdout)
    assert (report["label_column"], report["features"]) == ("kind", ["temp", "flow"])
    supports = {label: scores["support"] for label, scores in report["per_class"].items()}
    assert supports == {"cold": 30, "hot": 20, "Hot": 6, "?": 3, "Total": 1}
    assert report["per_class"]["cold"]["recall"] == 1
    assert report["per_class"]["Total"]["recall"] is None
    assert 0.5 < report["validation_accuracy"] < 1

    lines = [line.split() for line in cli(*arguments).stdout.splitlines()]
    assert ["Label", "kind"] in lines
    assert ["Features", "temp,", "flow"] in lines
    assert ["cold", "30", "100.00%"] in [line[:3] for line in lines]
    warnings = " ".join(" ".join(line) for line in lines if line[:1] == ["Warning:"])
    assert "near-duplicate labels are separate classes: 'Hot', 'hot'" in warnings
    assert "missing values are classes: '?'" in warnings
    assert "only one row: 'Total'" in warnings

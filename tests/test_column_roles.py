"""A measurement is never the label, and a clock or a recording number is never a silent feature."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from nearfab import InputError
from nearfab.roles import read_training

ROW_COUNT = 240
ROWS = np.arange(ROW_COUNT)
SORTED_CLASSES = ROWS // 80
INTERLEAVED_CLASSES = ROWS % 3
CLASS_NAMES = np.array(["idle", "tap", "shake"])


def create_rng(seed=0):
    return np.random.default_rng(seed)


def build_features(classes):
    """Two features whose means depend on `classes`."""
    values = create_rng(99).normal(size=(len(classes), 2)) + 3 * classes[:, None]
    return pd.DataFrame(values.round(4), columns=["a", "b"])


def build_log(classes, **columns):
    """A table of `columns`, two features and a label."""
    features = build_features(classes).assign(label=CLASS_NAMES[classes])
    return pd.concat([pd.DataFrame(columns), features], axis=1)


@pytest.fixture
def read_csv(tmp_path):
    def write_and_read(frame, header=True, **roles):
        frame.to_csv(tmp_path / "table.csv", index=False, header=header)
        return read_training(tmp_path / "table.csv", **roles)

    return write_and_read


MEASUREMENTS = {
    "fractional": create_rng().normal(size=ROW_COUNT).round(3),
    "coarse fractional": create_rng().normal(20, 0.4, ROW_COUNT).round(1),
    "integer": create_rng().normal(50, 4, ROW_COUNT).round().astype(int),
    "uniform integer": create_rng().integers(300, 340, ROW_COUNT),
    "row number": ROWS + 1,
    "text": [f"note {row}" for row in ROWS],
    "constant": np.zeros(ROW_COUNT, int),
}


@pytest.mark.parametrize("kind", MEASUREMENTS)
@pytest.mark.parametrize(("header", "option"), [(True, "room"), (False, "1")])
def test_a_last_column_of_measurements_is_refused_and_the_label_named(
    read_csv, kind, header, option
):
    frame = build_features(INTERLEAVED_CLASSES).assign(reading=MEASUREMENTS[kind])
    with pytest.raises(InputError, match=r"different value.* choose another with --label(, or|$)"):
        read_csv(frame, header)
    frame.insert(0, "room", INTERLEAVED_CLASSES)
    with pytest.raises(InputError, match=f"most likely --label {option}"):
        read_csv(frame, header)
    table = read_csv(frame, header, label=option, drop=["4"])
    assert (table.label_position, table.feature_positions) == (1, [2, 3])


def test_a_last_column_with_the_range_of_the_features_is_refused(read_csv):
    frame = pd.DataFrame(create_rng().integers(16, size=(ROW_COUNT, 6)))
    with pytest.raises(InputError, match=r"looks like a measurement.* --label 6 if it does"):
        read_csv(frame, header=False)
    assert read_csv(frame, header=False, label="6").label_position == 6


@pytest.mark.parametrize("name", ["y", "Category", "machine", "state"])
@pytest.mark.parametrize("last_values", [[0, 1], [40, 41, 42, 43, 44, 45]])
def test_a_more_plausible_label_is_named(read_csv, name, last_values):
    frame = build_features(INTERLEAVED_CLASSES)
    frame["level"] = create_rng().choice(last_values, ROW_COUNT)
    frame.insert(0 if name == "machine" else 1, name, INTERLEAVED_CLASSES)
    with pytest.raises(InputError, match=f"--label {name},? or (give )?--label level"):
        read_csv(frame)


def test_a_text_column_is_suggested_as_the_label(read_csv):
    frame = build_log(SORTED_CLASSES).rename(columns={"label": "hand motion"})
    with pytest.raises(InputError, match="most likely --label 'hand motion'"):
        read_csv(frame[["a", "hand motion", "b"]])


def test_a_subject_number_in_the_last_column_is_no_default_label(read_csv):
    frame = build_features(INTERLEAVED_CLASSES).assign(pose=INTERLEAVED_CLASSES, subject=ROWS // 40)
    with pytest.raises(InputError, match="--label pose or --label subject"):
        read_csv(frame)


def test_a_measurement_called_target_needs_the_option_or_is_refused_even_with_it(read_csv):
    frame = build_features(SORTED_CLASSES).assign(target=create_rng().poisson(100, ROW_COUNT))
    with pytest.raises(InputError, match=r"label column 'target'.*looks like a measurement"):
        read_csv(frame)
    assert read_csv(frame, label="target").label_column == "target"
    with pytest.raises(InputError, match=r"label column 'target'.*looks like a measurement"):
        read_csv(frame.assign(target=create_rng().normal(size=ROW_COUNT).round(2)), label="target")


def test_many_character_codes_are_classes_under_the_name_label(read_csv):
    classes = create_rng().integers(26, size=ROW_COUNT)
    table = read_csv(build_features(classes).assign(label=ord("A") + classes))
    assert len(set(table.labels)) == 26


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer"])
@pytest.mark.parametrize("header", [True, False])
def test_public_tables_are_read_with_the_label_last_and_refused_with_it_first(
    read_csv, name, header
):
    samples, classes = getattr(datasets, f"load_{name}")(return_X_y=True)
    frame = pd.DataFrame(samples).add_prefix("f").assign(answer=classes)
    assert np.array_equal(read_csv(frame, header).samples, samples)
    with pytest.raises(InputError, match=f"--label {'answer' if header else 1}"):
        read_csv(frame[["answer", *frame.columns[:-1]]], header)


LABELS = {
    "200 sorted codes": np.repeat(np.arange(200), 3),
    "200 cyclic codes": np.tile(np.arange(200), 3),
    "200 random codes": create_rng().integers(200, size=900),
    "fault sizes": create_rng().choice([0.007, 0.014, 0.021], 90),
    "grades": create_rng().binomial(6, 0.5, 500) + 3,
    "angles": np.tile(np.arange(0, 360, 15), 5),
    "signs": create_rng().choice([-1, 1], 50),
    "one row a digit": np.arange(10),
    "one row a word": np.array(["on", "off", "fault"]),
}


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("has_switch", [False, True])
def test_class_labels_in_the_last_column_need_no_option(read_csv, kind, has_switch):
    labels = LABELS[kind]
    frame = build_features(np.unique(labels, return_inverse=True)[1]).assign(answer=labels)
    if has_switch:
        frame.insert(0, "switch", create_rng(1).integers(2, size=len(labels)))
    table = read_csv(frame, header=False)
    assert table.labels.tolist() == labels.astype(str).tolist()
    assert table.samples.shape == (len(labels), 2 + has_switch)


def test_binary_features_and_a_binary_label_need_no_option(read_csv):
    bits = create_rng().integers(2, size=(ROW_COUNT, 5))
    frame = pd.DataFrame(bits).assign(parity=bits.sum(axis=1) % 2)
    assert np.array_equal(read_csv(frame, header=False).samples, bits)


CLOCKS = {
    "over the file": (SORTED_CLASSES, 0.02 * ROWS),
    "falling": (SORTED_CLASSES, 9000 - 7 * ROWS),
    "within each class": (SORTED_CLASSES, np.array([9e4, 1e4, 5e4])[SORTED_CLASSES] + ROWS * 250),
    "restarting": (SORTED_CLASSES, 1000 * (ROWS // 20 * 7 % 12) + 10 * (ROWS % 20)),
    "coarse": (SORTED_CLASSES, 0.5 * (ROWS // 7)),
    "interleaved": (INTERLEAVED_CLASSES, 5000 * INTERLEAVED_CLASSES + 2.5 * ROWS),
    "one class apart": (INTERLEAVED_CLASSES, 5000 * (INTERLEAVED_CLASSES == 1) + 2.5 * ROWS),
    "one long recording": (
        np.repeat([0, 1, 2], [40, 40, 160]),
        np.concatenate([20 * np.arange(length) for length in (40, 40, 160)]),
    ),
}


@pytest.mark.parametrize("kind", CLOCKS)
def test_a_clock_that_gives_the_label_away_is_omitted_if_named_and_else_refused(read_csv, kind):
    classes, values = CLOCKS[kind]
    frame = build_log(classes, time=values)
    table = read_csv(frame)
    assert (table.columns, table.identifiers) == (("a", "b"), ["column 'time'"])
    assert (table.left_out, table.feature_positions, table.label_position) == ([0], [2, 3], 4)
    assert read_csv(frame, keep=["time"]).columns == ("time", "a", "b")
    with pytest.raises(InputError, match=r"column 1 nearly always.*--drop 1.*--group 1.*--keep 1"):
        read_csv(frame, header=False)


@pytest.mark.parametrize(
    "name", ["TIMESTAMP", "Time (s)", "t", "t_ms", "millis", "unixTime", "Sample number", "frame"]
)
def test_names_of_clocks(read_csv, name):
    assert read_csv(build_log(SORTED_CLASSES, **{name: 0.02 * ROWS})).columns == ("a", "b")


def test_an_unnamed_counter_that_gives_the_label_away_is_omitted(read_csv):
    counter = np.array([700, 100, 400])[SORTED_CLASSES] + ROWS % 80
    table = read_csv(build_log(SORTED_CLASSES, counter=counter), header=False)
    assert table.identifiers == ["column 1"]


@pytest.mark.parametrize(
    ("classes", "values"),
    [
        (SORTED_CLASSES, 20 * (ROWS % 80)),
        (SORTED_CLASSES, ROWS % 80 // 8),
        (INTERLEAVED_CLASSES, 0.5 * ROWS),
        (create_rng().integers(3, size=ROW_COUNT), 0.5 * ROWS),
    ],
)
def test_a_clock_unrelated_to_the_label_is_a_feature(read_csv, classes, values):
    assert read_csv(build_log(classes, time=values)).columns == ("time", "a", "b")


def test_a_named_clock_in_a_tiny_table_is_omitted(read_csv):
    frame = build_log(np.repeat([0, 1], 4), timestamp=100 * np.arange(8))
    assert read_csv(frame).columns == ("a", "b")


def test_a_clock_in_shuffled_rows_is_refused(read_csv):
    frame = build_log(SORTED_CLASSES, timestamp=20 * ROWS).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match=r"column 'timestamp'.*--drop timestamp"):
        read_csv(frame)
    with pytest.raises(InputError, match=r"column 1 .*--drop 1"):
        read_csv(frame, header=False)


def test_a_clock_is_refused_as_the_only_feature(read_csv):
    with pytest.raises(InputError, match="--keep time"):
        read_csv(build_log(SORTED_CLASSES, time=0.5 * ROWS)[["time", "label"]])


@pytest.mark.parametrize("name", ["t", "reaction_time", "NO", "run"])
def test_a_measurement_with_a_similar_name_is_a_feature(read_csv, name):
    frame = build_log(SORTED_CLASSES).rename(columns={"a": name})
    assert read_csv(frame).columns == (name, "b")


RECORDINGS = create_rng().permutation(12)[ROWS // 20]
RECORDING_CLASSES = ROWS // 20 % 3


@pytest.mark.parametrize("name", ["recording", "Session_ID", "trial no", "userId", "Patient #"])
@pytest.mark.parametrize("values", [RECORDINGS, ROWS % 4, [f"S{row % 4}" for row in ROWS]])
def test_a_named_recording_column_asks_for_the_group(read_csv, name, values):
    frame = build_log(RECORDING_CLASSES, **{name: values})
    with pytest.raises(InputError, match=f"column '{name}' .*; give --group '?{name}"):
        read_csv(frame)
    assert read_csv(frame, group=name).columns == ("a", "b")


def test_an_unnamed_recording_column_asks_for_the_group(read_csv):
    frame = build_log(RECORDING_CLASSES, number=RECORDINGS)
    for rows in (frame, frame.sample(frac=1, random_state=0)):
        with pytest.raises(InputError, match=r"column 1 .*; give --group 1"):
            read_csv(rows, header=False)


def test_an_integer_feature_that_separates_the_classes_is_a_feature(read_csv):
    levels = 4 * SORTED_CLASSES + create_rng().integers(4, size=ROW_COUNT)
    frame = build_log(SORTED_CLASSES, level=levels, setting=10 * SORTED_CLASSES)
    assert read_csv(frame).columns == ("level", "setting", "a", "b")


def test_one_error_lists_every_doubtful_and_omitted_column(read_csv):
    frame = build_log(
        SORTED_CLASSES, ROW_ID=ROWS % 30, user=ROWS // 30, drift=0.3 * ROWS, colour="red"
    )
    with pytest.raises(InputError, match=r"'user'.*'drift'.*'colour'.*'ROW_ID' looks like an ID"):
        read_csv(frame)
    table = read_csv(frame, group="user", drop=["drift", "colour"])
    assert (table.columns, table.identifiers) == (("a", "b"), ["column 'ROW_ID'"])


@pytest.mark.parametrize(
    ("name", "values", "is_shuffled"),
    [
        ("hour", 9 + ROWS // 70, False),
        ("ts", np.cumsum(create_rng().uniform(0.5, 1.5, ROW_COUNT)), True),
        ("when", 1_700_000_000_000 + np.cumsum(create_rng().integers(5, 60, ROW_COUNT)), True),
        ("start", (1.7e9 + 777.25 * create_rng().permutation(12))[ROWS // 20], False),
    ],
)
def test_a_coarse_or_irregular_clock_is_refused(read_csv, name, values, is_shuffled):
    log = build_log(SORTED_CLASSES, **{name: values})
    with pytest.raises(InputError, match=f"column '{name}' .*clock.*--drop {name}"):
        read_csv(log.sample(frac=1, random_state=0) if is_shuffled else log)


@pytest.mark.parametrize(
    "values", [create_rng().integers(101, size=600), create_rng().integers(40, 48, 600)]
)
def test_a_last_column_of_evenly_spread_integers_is_no_label(read_csv, values):
    with pytest.raises(InputError, match=r"'light' .* looks like a measurement"):
        read_csv(build_features(np.arange(600) % 3).assign(light=values))


def test_a_flag_with_a_recordings_name_is_a_feature(read_csv):
    log = build_log(SORTED_CLASSES, run=create_rng().integers(2, size=ROW_COUNT))
    assert read_csv(log).columns == ("run", "a", "b")

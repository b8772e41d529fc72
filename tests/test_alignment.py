"""Files and DataFrames give a model the same columns, and one result for each input row."""

from dataclasses import replace

import networks
import numpy as np
import openpyxl
import pandas as pd
import pytest

from nearfab import InputError, tables
from nearfab.roles import read_training

SAMPLES = [[1.5, -2], [3, 4.25], [5, 6]]


def build_model(*columns):
    """A model of the named features, whose labels are 0, 1 and 2."""
    return replace(networks.model(networks.nosdic(len(columns), 3, 3)), columns=columns)


@pytest.fixture
def write_table(tmp_path):
    def write_content(content):
        path = tmp_path / "table.csv"
        path.write_text(content)
        return path

    return write_content


@pytest.mark.parametrize(
    ("columns", "content", "line"),
    [
        ("ab", "a,b\n1.5,-2\n,\n3,4.25\n5,6\n", 3),
        ("ab", "a,b\n1.5,-2\n3,4.25\n , \n5,6\n", 4),
        ("ab", "1.5\t-2\n\t\n3\t4.25\n", 2),
        ("ab", 'a;b\n1,5;-2\n3;4,25\n"";""\n5;6\n', 4),
        ("ab", "a,b\n1.5,-2\n,\n3,4.25\n,\n,\n5,6\n,\n", 5),
        ("ab", "a,b\n" + "1,2\n" * 5000 + ",\n1,2\n", 5002),
        ("a", "a\n1.5\n3\n\n5\n", 4),
        ("a", 'a\n1.5\n""\n3\n5\n', 3),
    ],
    ids=range(8),
)
def test_an_empty_row_between_samples_is_refused(write_table, columns, content, line):
    model, path = build_model(*columns), write_table(content)
    with pytest.raises(InputError, match=f"line {line}: the row is empty"):
        tables.read_for(model, path)
    with pytest.raises(InputError, match=f"line {line}: the row is empty"):
        list(tables.batches_for(model, path))
    assert tables.read_for(model, path, skip_empty_rows=True).samples.shape[1] == len(columns)


@pytest.mark.parametrize(
    "content",
    [
        ",\na,b\n,\n1.5,-2\n3,4.25\n5,6\n,\n,\n",
        "a,b\n1.5,-2\n\n3,4.25\n5,6\n",
        "a,b\n1.5,-2\n,\n3,4.25\n,\n5,6\n,\n",
    ],
)
def test_empty_rows_that_shift_nothing_are_skipped(write_table, content):
    assert tables.read_for(build_model("a", "b"), write_table(content)).samples.tolist() == SAMPLES


def test_labelled_rows_need_no_alignment(write_table):
    path = write_table("a,b,label\n1.5,-2,0\n,,\n3,4.25,1\n5,6,0\n")
    assert tables.read_for(build_model("a", "b"), path, labelled=True).samples.tolist() == SAMPLES
    assert read_training(path).samples.tolist() == SAMPLES


def test_an_empty_workbook_row_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], SAMPLES[0], SAMPLES[1], [], SAMPLES[2]):
        book.active.append(row)
    book.save(path := tmp_path / "book.xlsx")
    model = build_model("a", "b")
    with pytest.raises(InputError, match="line 4: the row is empty"):
        tables.read_for(model, path)
    assert np.array_equal(tables.read_for(model, path, skip_empty_rows=True).samples, SAMPLES)


FRAME = pd.DataFrame(SAMPLES, columns=["a", "b"])
FRAMES = {
    "same names": FRAME,
    "other order and case": FRAME[["b", "a"]].rename(columns=str.upper),
    "padded names": FRAME.add_prefix(" "),
    "other columns": FRAME.assign(note="fine", label=1)[["note", "b", "label", "a"]],
    "default headings": pd.DataFrame(SAMPLES),
    "default headings and labels": pd.DataFrame(np.column_stack([SAMPLES, [2, 0, 1]])),
    "nullable types": FRAME.convert_dtypes(),
}


@pytest.mark.parametrize("form", FRAMES)
def test_a_frame_is_matched_as_its_file_is(write_table, form):
    model, frame = build_model("a", "b"), FRAMES[form]
    path = write_table(frame.to_csv(index=False, header="default" not in form))
    assert tables.read_for(model, path).samples.tolist() == SAMPLES
    assert tables.read_frame(model, frame).tolist() == SAMPLES
    assert tables.read_frame(model, frame[:1]).tolist() == SAMPLES[:1]


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (FRAME.set_axis(["c", "d"], axis=1), "this DataFrame has no column for 'a', 'b'"),
        (FRAME[["a", "a", "b"]], "2 columns are called 'a'"),
        (FRAME.assign(b="high"), "column 'b': the samples must be numbers"),
        (FRAME[:0], "there are no samples"),
        (pd.DataFrame([[17, 1.5, 40]]), "column 3 does not hold the model's labels"),
    ],
)
def test_a_frame_that_does_not_match_is_refused(frame, cause):
    with pytest.raises(InputError, match=cause):
        tables.read_frame(build_model("a", "b"), frame)


@pytest.mark.parametrize("dtype", ["float64", "Float64", "object"])
def test_a_missing_value_in_a_frame_reaches_the_model(dtype):
    model, frame = build_model("a", "b"), FRAME.astype(dtype)
    frame.loc[2, "b"] = np.nan if dtype == "float64" else pd.NA
    with pytest.raises(InputError, match=r"samples\[2, 1\], in column 'b', is NaN"):
        model.levels(tables.read_frame(model, frame[["b", "a"]]))


def test_integer_headings_that_the_model_has_are_names():
    frame = FRAME.set_axis([400, 410], axis=1)[[410, 400]]
    assert tables.read_frame(build_model("400", "410"), frame).tolist() == SAMPLES


def test_a_model_without_names_skips_the_index_and_label_of_a_frame():
    model = replace(build_model("a", "b"), columns=None)
    frame = FRAME.assign(label="x").reset_index(names="Unnamed: 0")
    assert tables.read_frame(model, frame).tolist() == SAMPLES


@pytest.mark.parametrize(
    "content", ["17,1.5,40\n", "1,1.5,40\n2,3,40\n", "1,1.5,40\n2,3,1\n", "1,1.5,0.25\n"]
)
def test_an_extra_column_of_other_numbers_is_no_label(write_table, content):
    with pytest.raises(InputError, match="column 3 does not hold the model's labels"):
        tables.read_for(build_model("a", "b"), write_table(content))


@pytest.mark.parametrize("content", ["1.5,-2,2\n", "1.5,-2,2.0\n", "1.5,-2,new\n", "1.5,-2,?\n"])
def test_an_extra_column_of_labels_is_skipped_in_one_row(write_table, content):
    table = tables.read_for(build_model("a", "b"), write_table(content))
    assert table.samples.tolist() == SAMPLES[:1]


def test_row_numbers_beside_a_feature_that_resembles_the_labels_are_refused(write_table):
    model = build_model("a", "b")
    path = write_table("".join(f"{row},2.5,{row % 2}\n" for row in range(1, 13)))
    with pytest.raises(InputError, match="column 1 looks like a row number"):
        tables.read_for(model, path)
    assert tables.read_for(model, path, "1").samples[:2].tolist() == [[2.5, 1], [2.5, 0]]


def build_unnamed_frame(heading, values):
    rng = np.random.default_rng(0)
    return pd.DataFrame({heading: values, "b": rng.normal(size=30), "label": ["x", "y"] * 15})


@pytest.mark.parametrize("heading", ["", "Unnamed: 0"])
@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(1).permutation(500)[:30],
        np.arange(30) % 10,
        np.arange(30) * 0.02,
        pd.date_range("2020-01-01", periods=30),
        [f"row {row}" for row in range(30)],
    ],
    ids=["shuffled", "restarting", "seconds", "dates", "text"],
)
def test_an_unnamed_index_is_skipped(write_table, heading, values):
    table = read_training(write_table(build_unnamed_frame(heading, values).to_csv(index=False)))
    assert (table.columns, table.feature_positions, table.label_position) == (("b",), [2], 3)
    assert not table.identifiers


@pytest.mark.parametrize("heading", ["", "Unnamed: 0"])
@pytest.mark.parametrize("decimals", [0, 2])
def test_an_unnamed_measurement_is_a_feature_and_is_found_again(write_table, heading, decimals):
    values = np.random.default_rng(1).normal(20, 3, 30).round(decimals)
    frame = build_unnamed_frame(heading, values)
    table = read_training(write_table(frame.to_csv(index=False)))
    expected = frame.iloc[:, :2].to_numpy()
    assert np.array_equal(table.samples, expected)

    model = build_model(*table.columns)
    for row_count in (1, 30):
        for other_heading in ("", "Unnamed: 0"):
            rows = frame.rename(columns={heading: other_heading})[:row_count]
            path = write_table(rows.to_csv(index=False))
            assert np.array_equal(tables.read_for(model, path).samples, expected[:row_count])
            assert np.allclose(tables.read_frame(model, pd.read_csv(path)), expected[:row_count])
    assert np.array_equal(tables.read_for(model, write_table(frame.to_csv())).samples, expected)
    with pytest.raises(InputError, match="has no column for"):
        tables.read_for(build_model("column 1", "b"), write_table(frame[["b"]].to_csv()))

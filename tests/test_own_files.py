"""A user's own file, however it was saved, gives the model and the answers of a clean one."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import nearfab
from nearfab import InputError
from nearfab.roles import read_training

SMALL = {"network": "nosdic", "units": 3, "bits": 5}
IRIS = load_iris(as_frame=True).frame.rename(columns={"target": "label"})
IRIS["label"] = np.array(["007", "NA", "é 1.0"])[IRIS["label"]]  # and sorted by class
CLEAN = IRIS.to_csv(index=False)


def text(content, encoding="utf-8"):
    return lambda path: path.write_bytes(content.encode(encoding))


def workbook(path):
    with pd.ExcelWriter(path, "openpyxl") as book:
        pd.DataFrame({"About": ["Measured in May"]}).to_excel(book, sheet_name="Notes", index=False)
        IRIS.to_excel(book, sheet_name="Flowers", startrow=2, startcol=1)
        book.sheets["Flowers"]["A1"] = "Three kinds of iris"


def first(name, values):
    return IRIS.assign(**{name: values})[[name, *IRIS]]


FORMS = {
    "semicolons.csv": text(IRIS.to_csv(index=False, sep=";", decimal=",")),
    "tabs.tsv": text(IRIS.to_csv(index=False, sep="\t", lineterminator="\r\n"), "utf-8-sig"),
    "spaces.txt": text(IRIS.to_csv(index=False, sep=" ", header=False)),
    "title.csv": text("Three kinds of iris\r\r" + CLEAN.replace("\n", "\r,,,,\r")),
    "pandas.csv": text(IRIS.to_csv()),
    "R.csv": text(IRIS.set_index(IRIS.index + 1).to_csv(index_label=False, quoting=2)),
    "packed.csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "book.xlsx": workbook,
    "arrays.npz": lambda path: np.savez(path, X=IRIS.iloc[:, :4], y=IRIS["label"].to_numpy(str)),
    "id.csv": text(first("Sample_ID", 9000 + 7 * IRIS.index).to_csv(index=False)),
    "names.csv": text(first("file", [f"photo {n}.jpg" for n in IRIS.index]).to_csv(index=False)),
    "numbered.npz": lambda path: np.savez(
        path, X=first("n", IRIS.index).iloc[:, :5], y=IRIS["label"].to_numpy(str)
    ),
    "numbered.csv": text(first("n", IRIS.index + 1).to_csv(index=False, header=False)),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    (path := tmp_path_factory.mktemp("clean") / "iris.csv").write_text(CLEAN)
    return path, nearfab.train(path, **SMALL).model_


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model_and_answers(form, clean, tmp_path):
    FORMS[form](path := tmp_path / f"mes données {form}")
    model, answers = nearfab.train(path, **SMALL).model_, nearfab.classify(*clean[::-1])
    assert model.fingerprint() == clean[1].fingerprint()
    assert model.labels.tolist() == ["007", "NA", "é 1.0"]
    assert np.array_equal(nearfab.classify(model, path), answers)
    assert np.array_equal(nearfab.classify(model, clean[0]), answers)


def test_without_a_header_an_id_is_left_out_by_its_place(tmp_path):
    table = first("n", IRIS.index + 1).assign(label=IRIS.index // 50)
    table.to_csv(path := tmp_path / "table.csv", index=False, header=False)
    model = nearfab.train(path, **SMALL)
    expected = model.predict(IRIS.iloc[:, :4].to_numpy()).tolist()
    for columns in (slice(0, 5), slice(1, 6), slice(1, 5)):
        table.iloc[:, columns].to_csv(path, index=False, header=False)
        assert nearfab.predict(model, path).tolist() == expected
    path.write_text("61,5.1,3.5,1.4,0.2\n")
    assert nearfab.predict(model, path).tolist() == expected[:1]
    path.write_text("61,5.1,3.5,1.4,0\n")
    with pytest.raises(InputError, match="could be the label, or a feature"):
        nearfab.predict(model, path)
    assert nearfab.predict(model, path, label="1").tolist() == expected[:1]


def test_readings_under_the_name_of_an_id_stay(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(1024, size=(300, 3)), columns=["index", "NO", "Id"])
    table.assign(ID=rng.random(300), label=np.arange(300) // 100).to_csv(
        tmp_path / "t", index=False
    )
    assert read_training(tmp_path / "t").columns == ("index", "NO", "Id", "ID")


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("drift", 0.37 * IRIS.index, "rises or falls"),
        ("plant_id", IRIS.index // 5, "keep to one label"),
        ("logged", 1_700_000_000 + IRIS.index // 2, "rises or falls"),
        ("mass", [f"{n / 7:.3f} kg" for n in IRIS.index], "holds text"),
        ("colour", ["red", "blue"] * 75, "holds text"),
    ],
)
def test_an_unclear_column_is_refused_with_the_options_that_settle_it(
    name, values, cause, tmp_path
):
    first(name, values).to_csv(path := tmp_path / "table.csv", index=False)
    with pytest.raises(InputError, match=f"column '{name}'.* {cause}.*--drop"):
        read_training(path)
    assert name not in read_training(path, drop=[name]).columns
    assert name not in read_training(path, group=name).columns
    if cause != "holds text":
        assert name in read_training(path, keep=[name]).columns


def test_a_sorted_feature_among_mixed_classes_stays(tmp_path):
    IRIS.sample(frac=1, random_state=0).assign(time=0.37 * np.arange(150)).to_csv(tmp_path / "t")
    assert "time" in read_training(tmp_path / "t").columns


def test_a_workbooks_cells_are_read_as_they_show(tmp_path):
    book = openpyxl.Workbook()
    for row in (["x", "label"], [0.125, 7], [2, 1], [3, 1]):
        book.active.append(row)
    for cell, format in {"A2": "0.0", "B2": "000", "B3": "0.0"}.items():
        book.active[cell].number_format = format
    book.save(path := tmp_path / "book.xlsx")
    table = read_training(path)
    assert (table.samples[0, 0], table.labels.tolist()) == (0.125, ["007", "1.0", "1"])

    book.copy_worksheet(book.active)["A4"] = None
    book.save(path)
    with pytest.raises(InputError, match=r"each hold numbers; choose as in .*book\.xlsx/Sheet"):
        read_training(path)
    nearfab.train(path / "sheet", rule="grow").save(tmp_path / "model")
    assert "3 rows" in nearfab.compare(tmp_path / "model", path / "Sheet").baseline_method
    with pytest.raises(InputError, match="line 4, column 'x': the cell is empty"):
        read_training(path / "Sheet Copy")


def test_a_damaged_workbook_is_named(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "book.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "<")
    with pytest.raises(InputError, match=r"book\.xlsx: cannot be read as a workbook"):
        read_training(path)

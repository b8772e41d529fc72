"""Tables as people save them give the same rows, or an error that names the cause."""

import gzip
from dataclasses import replace

import networks
import numpy as np
import pytest

from nearfab import InputError, tables
from nearfab.roles import read_training

CLEAN = "a,b,label\n1.5,-2,x\n3,4.25,y\n5,6,x\n"
SAMPLES, LABELS = [[1.5, -2], [3, 4.25], [5, 6]], ["x", "y", "x"]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "runs of spaces": CLEAN.replace(",", "   "),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Readings of 3 May\n\n" + CLEAN,
    "padded title": "Readings,,\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quotes": '"a","b","label"\n"1.5","-2","x"\n"3","4.25","y"\n"5","6","x"\n',
    "label first, in capitals": "CLASS,a,b\nx,1.5,-2\ny,3,4.25\nx,5,6\n",
    "index from pandas": ",a,b,label\n0,1.5,-2,x\n1,3,4.25,y\n2,5,6,x\n",
    "row names from R": '"a" "b" "label"\n"1" 1.5 -2 "x"\n"2" 3 4.25 "y"\n"3" 5 6 "x"\n',
    "header from NumPy": "# a b label\n1.5e+00 -2 x\n3 4.25 y\n5 6 x\n",
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(saved, form):
    table = read_training(saved(FORMS[form]))
    assert (table.samples.tolist(), table.labels.tolist()) == (SAMPLES, LABELS)
    assert table.columns == ("a", "b")


@pytest.mark.parametrize("content", ["1.5,-2,x\n3,4.25,y\n5,6,x\n", "1.5 -2 1\n3 4.25 2\n5 6 1\n"])
def test_with_no_header_the_first_row_is_a_sample(saved, content):
    table = read_training(saved(content))
    assert (table.samples.tolist(), table.columns) == (SAMPLES, None)


def test_labels_stay_as_written(saved):
    labels = ["007", "NA", "1.0", "1", "é", "None"]
    content = "a,label\n" + "".join(f"{at},{label}\n" for at, label in enumerate(labels))
    assert read_training(saved(content)).labels.tolist() == labels


@pytest.mark.parametrize("label", ["kind", "KIND", "2"])
def test_the_label_by_name_or_number(saved, label):
    table = read_training(saved("a,kind,b\n1.5,x,-2\n3,y,4.25\n5,x,6\n"), label)
    assert (table.samples.tolist(), table.labels.tolist()) == (SAMPLES, LABELS)


def test_arrays(tmp_path):
    np.savez(tmp_path / "table.npz", X=SAMPLES, y=LABELS)
    table = read_training(tmp_path / "table.npz")
    assert (table.samples.tolist(), table.labels.tolist()) == (SAMPLES, LABELS)
    np.savez(tmp_path / "table.npz", X=SAMPLES, y=np.array(LABELS, object))
    with pytest.raises(InputError, match="holds Python objects"):
        read_training(tmp_path / "table.npz")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        ("a,b,label\n", "header but no row"),
        (CLEAN + "7,x\n", "line 5: it has 2 cells, not 3"),
        (CLEAN + "7,8,9,x\n", "line 5: it has 4 cells, not 3"),
        (CLEAN + "\n7,inf,x\n", "line 6, column 'b': 'inf' is not a number"),
        (CLEAN + "7,1_0,x\n", "'1_0' is not a number"),
        (CLEAN + "7,8,\n", "line 5, column 'label': the cell is empty"),
        (CLEAN + '7,"1,200",x\n', "differ in their decimal mark"),
        ('a,b,label\n1,"1,200",x\n2,3,y\n', "line 2, column 'b': '1,200'"),
        ('a,b,label\n1,2,"x\n3,4,y\n5,6,x\n', "quote that is not closed"),
        ("a,a,label\n1,2,x\n", "2 columns are called 'a'"),
        ("a,class,label\n1,2,x\n", "choose with --label"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("x", "é").encode("latin-1"), "not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot be read"),
    ],
)
def test_a_fault_is_named(saved, content, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        read_training(saved(content))


def test_a_fault_far_down_is_found(saved):
    with pytest.raises(InputError, match="line 5002, column 'b'"):
        read_training(saved("a,b,label\n" + "1,2,x\n" * 5000 + "1,?,x\n"))


@pytest.fixture
def model():
    return replace(networks.model(networks.nosdic(2, 3, 3)), columns=("a", "b"))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "note,B,A\nfine,-2,1.5\n,4.25,3\nlate,6,5\n",
        "1.5,-2\n3,4.25\n5,6\n",
        "1.5,-2,0\n3,4.25,1\n5,6,2\n",
    ],
)
def test_a_model_finds_its_features(saved, model, content):
    assert tables.read_for(model, saved(content)).samples.tolist() == SAMPLES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,c\n1,2\n", "no column for 'b'"),
        ("1,2,3,4\n5,6,7,9\n", "takes 2 features, and this file has 4"),
        ("1,1.5,-2\n2,3,4.25\n3,5,6\n", "does not hold the model's labels"),
    ],
)
def test_a_model_refuses_other_features(saved, model, content, cause):
    with pytest.raises(InputError, match=cause):
        tables.read_for(model, saved(content))

"""Images as people have them give the same shape, or an error that names the file."""

import csv
import io
import shutil

import numpy as np
import pytest
from drawings import draw
from PIL import Image

import nearfab
from nearfab import InputError, images

MASK = draw("arrow", 20)


def coloured(shape, background):
    return Image.fromarray(np.where(MASK[..., None], shape, background).astype(np.uint8))


GREY = Image.fromarray(MASK).convert("L")
FORMS = {
    "light on dark.png": GREY,
    "dark on light.PNG": coloured([0] * 3, [255] * 3),
    "equally bright colours.bmp": coloured([255, 0, 0], [0, 130, 0]),
    "faint.tiff": coloured([120] * 3, [140] * 3),
    "zeros and ones.png": Image.fromarray(MASK.astype(np.uint8)),
    "sixteen bits.png": Image.fromarray(MASK.astype(np.uint16) * 3000 + 400),
    "floats.tif": Image.fromarray(MASK.astype(np.float32) / 2),
    "black on transparent black.png": coloured([0, 0, 0, 255], [0, 0, 0, 0]),
    "opaque alpha.png": coloured([9, 9, 200, 255], [255] * 4),
    "grey with alpha.png": coloured([255, 255], [255, 0]),
    "palette.gif": coloured([200, 30, 0], [0, 0, 90]).quantize(),
    "transparent palette.gif": coloured([0, 0, 0, 255], [0, 0, 0, 0]),
    "bits.pbm": Image.fromarray(~MASK),
    "print colours.tiff": coloured([0] * 3, [255] * 3).convert("CMYK"),
    "lossy.jpg": coloured([20, 20, 120], [240, 240, 200]),
    "cropped tight.png": GREY.crop(GREY.getbbox()),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_pixels(name, tmp_path):
    FORMS[name].save(tmp_path / name)
    (figure,), (expected,) = nearfab.figures(tmp_path), nearfab.figures([MASK])
    assert np.array_equal(figure.pixels, expected.pixels)
    assert figure.name == str(tmp_path / name)


@pytest.mark.parametrize("key", [0, 40_000, 77])
def test_a_sixteen_bit_png_with_a_transparency_key(key, tmp_path):
    """The key is the background's value, or one that no pixel has."""
    background = 40_000 if key == 77 else key
    values = np.where(MASK, 20_000, background).astype(np.uint16)
    Image.fromarray(values).save(tmp_path / "shape.png", transparency=key)
    (figure,), (expected,) = nearfab.figures(tmp_path), nearfab.figures([MASK])
    assert np.array_equal(figure.pixels, expected.pixels)


def photograph(scene, kind, seed=0):
    """Return `scene`, of grey values, as one `kind` of camera would give it."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices(scene.shape) / len(scene) - 0.5
    noisy = scene + rng.normal(0, 15 if kind == "high noise" else 4, scene.shape)
    if kind == "sixteen bits":
        return (200 * noisy).astype(np.uint16)
    if kind == "colour":
        noisy = scene[..., None] + rng.normal(0, 6, (*scene.shape, 3))
    elif kind == "vignetting":
        noisy -= 60 * (rows**2 + columns**2)
    elif kind == "hot pixels":
        noisy += 90 * (rng.random(scene.shape) < 0.001)
    image = Image.fromarray(noisy.clip(0, 255).astype(np.uint8))
    return Image.open(io.BytesIO(encoded(image, "JPEG"))) if kind == "jpeg" else image


@pytest.mark.parametrize(
    "kind", ["grey", "high noise", "sixteen bits", "colour", "vignetting", "hot pixels", "jpeg"]
)
def test_noise_alone_is_blank_and_a_shape_in_it_is_not(kind):
    with pytest.raises(InputError, match="the image is blank"):
        nearfab.figures([photograph(np.full(MASK.shape, 150.0), kind)])
    (figure,), (clean,) = (
        nearfab.figures([photograph(150.0 - 130 * MASK, kind)]),
        nearfab.figures([MASK]),
    )
    if kind != "hot pixels":
        assert figure.outer.var(axis=0) == pytest.approx(clean.outer.var(axis=0), rel=0.15)


def test_a_blank_image_does_not_end_predict(cli, shapes_model, tmp_path):
    for name, scene in {"a": MASK, "b": np.zeros_like(MASK), "c": draw("ell", 50)}.items():
        photograph(150.0 - 120 * scene, "grey").save(tmp_path / f"{name}.png")
    run = cli("predict", shapes_model, tmp_path)
    rows = list(csv.DictReader(io.StringIO(run.stdout)))
    assert [(row["label"], row["file"][-5:]) for row in rows] == [
        ("arrow", "a.png"),
        ("", "b.png"),
        ("ell", "c.png"),
    ]
    assert (run.returncode, rows[1]["distance"]) == (0, "")
    assert "b.png: the image is blank" in run.stderr
    expected = ["arrow", None, "ell"]
    with pytest.warns(UserWarning, match="b.png: the image is blank"):
        assert nearfab.predict(shapes_model, tmp_path).tolist() == expected
    with pytest.warns(UserWarning, match="b.png: the image is blank"):
        assert nearfab.load(shapes_model).predict(tmp_path).tolist() == expected


def test_a_silhouette_gives_its_edge_and_an_outline_itself():
    square = np.pad(np.ones((10, 10)), 3)
    cross = np.pad(np.maximum(*(np.indices((9, 9)) == 4)), 3)
    assert [len(each.pixels) for each in nearfab.figures([square, cross])] == [36, 17]


def test_specks_do_not_move_the_outline():
    dusty = np.pad(MASK, 30)
    dusty[[2, 150, 8], [5, 9, 140]] = True
    clean, dusted = (
        each.outer - each.outer.mean(axis=0) for each in nearfab.figures([MASK, dusty])
    )
    assert dusted == pytest.approx(clean, abs=1e-3)


def test_stray_files_are_left_out(shape_folders, tmp_path):
    folder = shutil.copytree(shape_folders[0], tmp_path / "train")
    for stray in (".DS_Store", "ell/Thumbs.db", "ell/._0.png", "__MACOSX/ell/0.png", "notes.txt"):
        (folder / stray).parent.mkdir(parents=True, exist_ok=True)
        (folder / stray).write_bytes(b"\0\1")
    assert images.labelled_files(folder)[1].tolist() == ["arrow", "ell", "square", "wedge"]


def encoded(image, kind="PNG"):
    content = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(content, kind)
    return content.getvalue()


FAULTS = {
    "is blank": encoded(np.ones((9, 9), bool)),
    "image is blank": encoded(np.random.default_rng(0).integers(250, 256, (30, 30), np.uint8)),
    "needs 3 active pixels, and the image has 2": encoded(np.pad(np.eye(2, dtype=bool), 4)),
    "cannot be read as an image: .*truncated": encoded(GREY, "BMP")[:3000],
    "cannot be read as an image": b"a,b\n1,2\n",
    "9,000 by 9,000 is more than": b"P4 9000 9000\n",
    "more than 50,000,000 pixels": b"P4 90000 90000\n",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_image_is_named(cause, tmp_path):
    GREY.save(tmp_path / "good.png")
    (tmp_path / "odd.png").write_bytes(FAULTS[cause])
    with pytest.raises(InputError, match=f"odd.png: .*{cause}"):
        nearfab.figures(tmp_path)


def test_a_wrong_folder_is_named(shape_folders, tmp_path):
    for folder, cause in [
        (tmp_path / "gone", "no such file or folder"),
        (tmp_path, "no image in this folder"),
        (shape_folders[0] / "ell", "a subfolder for each class"),
        (shape_folders[0].parent, "did you mean .*test"),
    ]:
        with pytest.raises(InputError, match=cause):
            nearfab.train(folder, network="honn")

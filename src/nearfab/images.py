"""Reading images as people have them, and finding the shape in each."""

import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from skimage import filters, measure

from nearfab import progress
from nearfab.errors import InputError
from nearfab.golden import ABSENT, Figure, Results
from nearfab.golden.arithmetic import Floats, ceil_div
from nearfab.image_noise import is_noise
from nearfab.threads import in_threads

MAX_IMAGE_PIXELS = 50_000_000
_FORMATS = ("PNG", "GIF", "BMP", "JPEG", "TIFF", "PPM", "WEBP")
_SUFFIXES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in _FORMATS}
_LARGEST_SIDE = 1_024  # a larger shape is traced at a lower resolution
_FAINTEST = 12  # of 255; less contrast than this is a blank page's noise
_SOLID_SHARE = 0.25  # of the ink that has only ink around it, above which a shape is a silhouette
_SPECK_SHARE = 0.03  # of the largest cluster's ink
_OUTLINE_POINTS = 2_048

Mask = NDArray[np.bool_]
Images = Iterable[Any] | str | os.PathLike[str]


class BlankImageError(InputError):
    """An image holds no shape."""


def files_in(path: Path) -> list[Path]:
    """The images under a folder, in order of name and with no other files; or the one file."""
    if not path.is_dir():
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        return [path]
    files = []
    for folder, folders, names in os.walk(path, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    if not (images := sorted(file for file in files if file.suffix.lower() in _SUFFIXES)):
        raise InputError(f"{path}: there is no image in this folder ({', '.join(_FORMATS)})")
    return images


def labelled_files(folder: Path) -> tuple[list[Path], NDArray[np.str_]]:
    """The images of a folder that has a subfolder for each class, and their subfolders' names."""
    parts = {file: file.relative_to(folder).parts for file in files_in(folder)}
    files = [file for file, names in parts.items() if len(names) > 1]
    if not files:
        raise InputError(f"{folder}: labelled images need a folder with a subfolder for each class")
    if all(len(parts[file]) > 2 for file in files):
        inner = folder / parts[files[0]][0]
        raise InputError(f"{folder}: its subfolders hold only more folders; did you mean {inner}?")
    for file in sorted(parts.keys() - files):
        progress.note(f"{file} is in no class's subfolder, so it is left out")
    return files, np.array([parts[file][0] for file in files])


def refuse_label(label: str | None) -> None:
    if label is not None:
        raise InputError("--label is for tables; an image's label is the name of its subfolder")


def _require_size(name: str, width: int, height: int) -> None:
    if width * height > MAX_IMAGE_PIXELS:
        raise InputError(
            f"{name}: {width:,} by {height:,} is more than {MAX_IMAGE_PIXELS:,} pixels; shrink it"
        )


def _array(image: Image.Image, name: str) -> NDArray[Any]:
    _require_size(name, *image.size)
    if image.mode.startswith("I") and "transparency" in image.info:
        # Pillow's conversion to RGBA would clip 16-bit values to 255.
        values = np.asarray(image)
        return np.dstack([values, values != image.info["transparency"]])
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA"))
    return np.asarray(image if Image.getmodebase(image.mode) == "L" else image.convert("RGB"))


def _read(path: Path) -> NDArray[Any]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            return _array(image, str(path))
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: more than {MAX_IMAGE_PIXELS:,} pixels; shrink it") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"{path}: cannot be read as an image: {error}") from error


def _rim(values: NDArray[Any]) -> NDArray[Any]:
    """The border, in which the corners count half, since a tight crop touches the sides."""
    sides = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    corners = values[[0, 0, -1, -1], [0, -1, 0, -1]]
    return np.concatenate([sides, np.repeat(corners, len(sides) // 4, axis=0)])


def ink(values: NDArray[Any], name: str) -> Mask:
    """The pixels that differ from the background, which is what most of the border shows."""
    channels = np.atleast_3d(values)
    if channels.shape[2] in (2, 4):
        alpha = channels[..., -1:]
        channels = alpha if np.median(_rim(alpha)) < alpha.max() / 2 else channels[..., :-1]
    rim = np.sort(_rim(channels), axis=0)
    contrast = np.zeros(channels.shape[:2], np.float32)
    for channel, background in zip(np.moveaxis(channels, 2, 0), rim[len(rim) // 2], strict=True):
        np.maximum(contrast, np.abs(channel.astype(np.float32) - background), out=contrast)
    most = contrast.max()
    is_faint = values.dtype == np.uint8 and most < _FAINTEST and len(np.unique(contrast)) > 2
    if not most or is_faint or is_noise(channels):
        raise BlankImageError(f"{name}: the image is blank")
    # Otsu's threshold can fall within a noisy background where the shape is small.
    return np.asarray(contrast > max(filters.threshold_otsu(contrast), most / 4))  # type: ignore[no-untyped-call]


def _without_specks(mask: Mask) -> Mask:
    clusters, _ = ndimage.label(ndimage.maximum_filter(mask, 5), np.ones((3, 3)))
    sizes = np.bincount(clusters[mask])
    return np.asarray(mask & (sizes >= _SPECK_SHARE * sizes.max()).take(clusters, mode="clip"))


def _outline(mask: Mask) -> Floats:
    """Points at even steps along all edges of `mask`."""
    points, steps = [], []
    for contour in measure.find_contours(mask, 0.5, fully_connected="high"):  # type: ignore[no-untyped-call]
        # Smoothed, or the staircase would make slanted edges longer than level ones.
        smooth = (2 * contour[:-1] + contour[1:] + np.roll(contour[:-1], 1, axis=0)) / 4
        points.append(np.vstack([smooth, smooth[:1]]))
        steps += [np.zeros(1), np.hypot(*np.diff(points[-1], axis=0).T)]
    along = np.cumsum(np.concatenate(steps))
    places = (np.arange(_OUTLINE_POINTS) + 0.5) * along[-1] / _OUTLINE_POINTS
    return np.column_stack([np.interp(places, along, axis) for axis in np.vstack(points).T[::-1]])


def figure(values: NDArray[Any], name: str) -> Figure:
    """The shape in an image, given by row and column, and perhaps channel."""
    shaped = values.ndim == 2 or (values.ndim == 3 and values.shape[2] <= 4)
    if not shaped or values.dtype.kind not in "biuf" or not values.size:
        raise InputError(f"{name}: an image is numbers by row and column, not shape {values.shape}")
    _require_size(name, *values.shape[1::-1])
    if not np.isfinite(values).all():
        raise InputError(f"{name}: the image holds nan or infinity")
    mask = ink(values, name)
    if (active := np.count_nonzero(mask)) < 3:
        cause = f"a triangle needs 3 active pixels, and the image has {active}"
        raise BlankImageError(f"{name}: the image is blank: {cause}")
    mask = mask[ndimage.find_objects(mask.view(np.uint8))[0]]
    shrink = ceil_div(max(mask.shape), _LARGEST_SIDE)
    mask = np.pad(measure.block_reduce(mask, shrink, np.max) if shrink > 1 else mask, 1)  # type: ignore[no-untyped-call]

    inside = ndimage.binary_erosion(mask)
    solid = inside.sum() > _SOLID_SHARE * mask.sum()
    pixels = np.argwhere(mask & ~inside if solid else mask)[:, ::-1].astype(np.int32)
    mask = _without_specks(mask)
    spaces, _ = ndimage.label(~mask)
    filled = spaces != spaces[0, 0]
    outer = (_outline(filled) * shrink).astype(np.float32)
    whole = outer if np.array_equal(filled, mask) else (_outline(mask) * shrink).astype(np.float32)
    return Figure(name, pixels * shrink, outer, whole)


def _figure_of(source: Any, place: int) -> Figure:
    if isinstance(source, Figure):
        return source
    if isinstance(source, str | os.PathLike):
        return figure(_read(Path(source)), str(source))
    name = f"image {place + 1}"
    return figure(
        _array(source, name) if isinstance(source, Image.Image) else np.asarray(source), name
    )


def _read_sources[Result](images: Images, read: Callable[[Any, int], Result]) -> list[Result]:
    sources = files_in(Path(images)) if isinstance(images, str | os.PathLike) else list(images)
    if not sources:
        raise InputError("there are no images")
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        jobs = [(source, index) for index, source in enumerate(sources)]
        return in_threads("Reading images", read, jobs)


def figures(images: Images) -> list[Figure]:
    """From a directory, a file, or a sequence of arrays, Pillow images or files."""
    return _read_sources(images, _figure_of)


def _read_unless_blank(source: Any, index: int) -> Figure | BlankImageError:
    try:
        return _figure_of(source, index)
    except BlankImageError as error:
        return error


def classify_images(images: Images, classify: Callable[[list[Figure]], Results]) -> Results:
    """Return a result for each of `images`, by calling `classify` on those that hold a shape.

    A blank image is reported, and gets an unknown result with every other field `ABSENT`. Raises
    BlankImageError if all are blank.
    """
    outcomes = _read_sources(images, _read_unless_blank)
    errors = [outcome for outcome in outcomes if isinstance(outcome, BlankImageError)]
    if len(errors) == len(outcomes):
        raise errors[0]
    for error in errors:
        progress.warn(f"{error}, so it has no label")
    has_shape = [isinstance(outcome, Figure) for outcome in outcomes]
    fields = np.full((len(Results._fields), len(outcomes)), ABSENT)
    fields[Results._fields.index("unknown")] = 1
    fields[:, has_shape] = classify([each for each in outcomes if isinstance(each, Figure)])
    return Results(*fields)

"""A table that NumPy saved."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfab import storage
from nearfab.errors import InputError
from nearfab.sheets import BATCH_CELLS, HEAD_ROWS, MAX_VALUES, Batch, Sheet, reading

_MOST_ARRAY_BYTES = 8 * MAX_VALUES


class ArraySheet(Sheet):
    """A `.npz` of `X`, by row and feature, and perhaps `y`."""

    may_hold_labels = False

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path), zipfile.ZipFile(path) as archive:
            self._members = {name.lower(): name for name in archive.namelist()}
            if storage.unpacked_bytes(path) > _MOST_ARRAY_BYTES:
                raise InputError(f"{path}: it unpacks to more than {_MOST_ARRAY_BYTES:,} bytes")
        if "x.npy" not in self._members:
            raise InputError(f"{path}: this archive has no array X; give a CSV or a .npz of X, y")
        self._samples = samples = self._load("X")
        if samples.ndim != 2 or samples.dtype.kind not in "biuf" or not samples.size:
            raise InputError(
                f"{path}: X must hold numbers by row and feature, "
                f"not {samples.dtype} of shape {samples.shape}"
            )
        self.label = samples.shape[1] if "y.npy" in self._members else None
        self.width = samples.shape[1] + (self.label is not None)
        self.columns, self.names = list(range(self.width)), []

    def _load(self, name: str) -> NDArray[Any]:
        with reading(self.path), zipfile.ZipFile(self.path) as archive:
            try:
                with archive.open(self._members[f"{name.lower()}.npy"]) as file:
                    return np.lib.format.read_array(file, allow_pickle=False)
            except (ValueError, MemoryError) as error:
                raise InputError(
                    f"{self.path}: {name} is damaged or holds Python objects; "
                    f"save {name}.astype({'float' if name == 'X' else 'str'})"
                ) from error

    def batches(self, features: list[int], words: list[int]) -> Iterator[Batch]:
        rows, count = self._samples.shape
        if self.label in features:
            raise InputError(f"{self.path}: y holds the labels, and X must hold the features")
        labels = [
            self._labels() if at == self.label else self._samples[:, at].astype(str) for at in words
        ]
        size = 64 * BATCH_CELLS // count + 1
        for start in range(0, rows, size):
            samples = self._samples[start : start + size, features].astype(np.float64)
            if not np.isfinite(samples).all():
                row, column = np.argwhere(~np.isfinite(samples))[0]
                raise InputError(
                    f"{self.path}: X[{start + row}, {features[column]}] is {samples[row, column]}"
                )
            yield samples, [each[start : start + size] for each in labels]

    def peek(self, index: int) -> list[str]:
        cells = self._labels() if index == self.label else self._samples[:, index]
        return list(map(str, cells[:HEAD_ROWS].tolist()))

    def _labels(self) -> NDArray[Any]:
        y, rows = self._load("y"), len(self._samples)
        if y.shape not in ((rows,), (rows, 1)) or y.dtype.kind not in "biufSU":
            raise InputError(f"{self.path}: y must hold one label for each of {rows} rows")
        with reading(self.path):
            labels = (np.char.decode(y, "utf-8") if y.dtype.kind == "S" else y.astype(str)).ravel()
        missing = np.isnan(y) if y.dtype.kind == "f" else labels == ""
        if missing.any():
            raise InputError(f"{self.path}: y[{missing.argmax()}] holds no label")
        return labels

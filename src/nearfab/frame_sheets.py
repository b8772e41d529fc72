"""A pandas DataFrame as a table, so that its columns are matched as a file's are."""

from collections.abc import Collection, Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfab import index_columns
from nearfab.errors import InputError
from nearfab.golden.arithmetic import Floats
from nearfab.sheets import HEAD_ROWS, Batch, Sheet

if TYPE_CHECKING:
    from pandas import DataFrame


class FrameSheet(Sheet):
    """The columns of `frame`. Integer headings are names only if they are among `expected`."""

    kind = "DataFrame"

    def __init__(self, frame: DataFrame, expected: Collection[str]) -> None:
        self._frame = frame
        row_count, self.width = frame.shape
        if not row_count or not self.width:
            raise InputError(f"there are no samples in a DataFrame of shape {frame.shape}")
        headings = frame.columns.tolist()
        self.names = [str(heading).strip() for heading in headings]
        self.columns = list(range(self.width))
        if _are_positions(headings, expected):
            self.names = []
        for index, name in enumerate(self.names):
            if not name:
                self.names[index] = index_columns.generate_name(index)
            may_be_index = index_columns.INDEX_HEADING.fullmatch(name) or (index == 0 and not name)
            if may_be_index and index_columns.is_row_index(self.peek_numbers(index)):
                self.columns.remove(index)

    @property
    def source(self) -> str:
        return self.kind

    def peek(self, index: int) -> list[str]:
        return [str(cell).strip() for cell in self._frame.iloc[:HEAD_ROWS, index].tolist()]

    def batches(self, features: list[int], words: list[int]) -> Iterator[Batch]:
        """One batch of all rows. A missing value is NaN, which the model refuses by position."""
        text_columns = [self._frame.iloc[:, index].to_numpy(str) for index in words]
        yield self.read_features(features), text_columns

    def read_features(self, features: list[int]) -> Floats:
        frame = self._frame
        if features != list(range(self.width)):
            frame = frame.take(features, axis=1)
        try:
            return frame.to_numpy(np.float64)
        except TypeError, ValueError:
            # Either pandas.NA, or a cell that is no number, whose column the error must name.
            return np.column_stack([self._read_column(index) for index in features])

    def _read_column(self, index: int) -> Floats:
        try:
            return self._frame.iloc[:, index].to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self.source}, {self.title(index)}: the samples must be numbers: {error}"
            ) from error


def _are_positions(headings: list[Any], expected: Collection[str]) -> bool:
    if not all(isinstance(heading, Integral) for heading in headings):
        return False
    shared_count = len(set(map(str, headings)).intersection(expected))
    is_default = headings == list(range(len(headings)))
    return not shared_count or (is_default and shared_count < len(expected))

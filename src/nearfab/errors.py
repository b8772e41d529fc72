"""The errors that nearfab raises on purpose. Each message is meant for the user as it stands."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


class NearfabError(Exception):
    """Base of all the errors below."""

    exit_status = 1


class InputError(NearfabError, ValueError):
    """A file, an array or an option cannot be used."""

    exit_status = 2


class FitError(InputError):
    """A model is too large or too slow for the board and rate asked for."""


class ToolError(NearfabError):
    """An outside tool is missing or failed."""


class MismatchError(NearfabError):
    """The hardware differs from the golden model."""


class TimingError(NearfabError):
    """A placed and routed design misses its clock."""


class DeviceError(NearfabError):
    """A device does not answer, or cannot be worked with as it stands."""


class MemoryFullError(NearfabError):
    """Learning stopped at `row`, for want of room. `model` has all that was learnt before."""

    def __init__(self, message: str, row: int = 0, model: Any = None) -> None:
        super().__init__(message)
        self.row, self.model = row, model


def require_range(name: str, value: object, low: int, high: int) -> None:
    """Refuse anything but a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse anything but one of `choices`."""
    if value not in tuple(choices):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def require_rate(rate: object, board: object) -> None:
    if rate is None:
        return
    if not isinstance(rate, Real) or not 0 < float(rate) < math.inf:
        raise InputError(f"rate must be a positive number, not {rate!r}")
    if board is None:
        raise InputError("a rate is samples a second on a board, so it needs --board")

"""The one core that every command uses, for a model and the options that all of them share."""

from typing import Any, NamedTuple, TypedDict, Unpack

from nearfab.boards.fit import fit, fit_wired, within
from nearfab.boards.table import Board, board_named
from nearfab.errors import InputError, require_range, require_rate
from nearfab.golden import Design, Model
from nearfab.golden.network import MAX_CLASSES, MAX_UNITS


class CoreOptions(TypedDict, total=False):
    """By default, the `board` that the model was trained for, and on it its `rate` and `max_luts`.

    A `rate`, in samples a second, gives the smallest engine that reaches it. Else it is the fastest
    within `max_luts`, or the board. It has room for so many more units and classes.
    """

    board: str | None
    rate: float | None
    max_luts: int | None
    spare_units: int
    spare_classes: int


class Target(NamedTuple):
    board: Board | None
    rate: float | None


def target_for(model: Model, **options: Unpack[CoreOptions]) -> Target:
    if unknown := options.keys() - CoreOptions.__optional_keys__:
        raise TypeError(f"there is no option {min(unknown)!r}")
    settings, rate, max_luts = model.settings, options.get("rate"), options.get("max_luts")
    name = options.get("board") or settings.get("board")
    board = None if name is None else board_named(name)
    if board and board.name == str(settings.get("board")).lower():
        rate = settings.get("rate") if rate is None and max_luts is None else rate
        if max_luts is None and not model.is_wired:
            max_luts = settings.get("max_luts")
    require_rate(rate, name)
    return Target(within(board, max_luts), rate)


def design_for(model: Model, board: str | None = None, **options: Any) -> Design:
    """`options` are the other `CoreOptions`."""
    chosen, rate = target_for(model, board=board, **options)
    spare_units, spare_classes = options.get("spare_units", 0), options.get("spare_classes", 0)
    require_range("--spare-units", spare_units, 0, MAX_UNITS)
    require_range("--spare-classes", spare_classes, 0, MAX_CLASSES)
    if model.is_wired:
        if spare_units or spare_classes:
            raise InputError("a wired core cannot be reloaded, so it has no use for spare room")
        return Design(model.network, fit_wired(model.network, chosen, rate), model.fingerprint())
    sizes = model.network.format.with_room(spare_units, spare_classes)
    if not sizes.units:
        raise InputError("the model has no units, so its engine needs --spare-units")
    return Design(model.network, fit(sizes, chosen, rate), model.fingerprint())

"""The memories and registers that hold a model, as the blocks and the port share them."""

from copy import copy

from amaranth import Signal

from nearfab import golden
from nearfab.golden.arithmetic import bits_for
from nearfab.hdl.store import Store


class Recall:
    """While `active`, a sample buffer shows that slice of the last sample as `features`."""

    def __init__(self, sizes: golden.Format) -> None:
        self.active = Signal()
        self.slice_index = Signal(bits_for(sizes.features - 1))
        self.features = Signal(sizes.features * sizes.bits)


class Setup:
    """A design's `stores` and `registers`. Reset changes none of them.

    If `blank`, it starts with no model, and its weights have no first value.
    """

    def __init__(self, design: golden.Design, *, blank: bool = False) -> None:
        sizes, lanes = design.shape.format, design.shape.unit_lanes
        widths = {
            "state": 1 + sizes.learns,
            "classes": sizes.label_bits,
            "model": 32,
            "first_units": bits_for(sizes.units) if sizes.learns else 0,
            "full_groups": bits_for(sizes.entrants // lanes),
            "filled_lanes": (lanes - 1).bit_length(),
            "reserved_level": sizes.bits if sizes.range_check else 0,
            "max_known": sizes.distance_bits,
        }
        first = design.setup.registers | ({"state": 0} if blank else {})
        self.registers = {
            name: Signal(widths[name], name=name, init=value % (1 << widths[name]), reset_less=True)
            for name, value in first.items()
        }
        self.loaded = self.registers["state"][0]
        self.stores = {
            name: Store(contents, design.shape.memory, blank=blank)
            if name in ("weights", "late_weights")
            else Store(contents)
            for name, contents in design.setup.stores.items()
        }
        self.recall = Recall(sizes) if sizes.learns else None

    def follower(self) -> Setup:
        """For the blocks of a further sample lane."""
        setup = copy(self)
        setup.stores = {name: store.follower() for name, store in self.stores.items()}
        return setup

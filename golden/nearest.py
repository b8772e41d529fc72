"""Networks whose answer is the class of the unit with the smallest total."""

from dataclasses import dataclass

import numpy as np

from nearfab.golden.arithmetic import Ints
from nearfab.golden.clocked import Block
from nearfab.golden.finder import finder
from nearfab.golden.network import Format, Network, Results
from nearfab.golden.ranking import Entrants, Ranking, finding_cycles
from nearfab.golden.setup import Setup, Store


@dataclass(frozen=True, kw_only=True)
class NearestFormat(Format):
    def timing(self, unit_lanes: int, slices: int) -> tuple[int, int]:
        shape, groups = self.finder_shape(unit_lanes), self.groups(unit_lanes)
        each_group = max(slices, shape.interval_cycles)
        return groups * each_group, (groups - 1) * each_group + finding_cycles(shape)

    def stages(self, unit_lanes: int, setup: Setup) -> dict[str, Block]:
        shape = self.finder_shape(unit_lanes)
        return {
            "entrants": Entrants(shape, self.groups(unit_lanes), setup),
            "finder": finder(shape),
            "ranking": Ranking(self, unit_lanes, setup),
        }


class NearestNetwork(Network):
    unit_labels: Ints
    """The index of each unit's class."""

    def schedule(self, engine: Format, unit_lanes: int) -> Ints:
        slots = np.arange(engine.groups(unit_lanes) * unit_lanes)
        return np.minimum(slots, self.format.units).reshape(-1, unit_lanes)

    def stores(self, engine: Format, unit_lanes: int) -> dict[str, Store]:
        labels = self.scheduled(self.unit_labels[:, None], engine, unit_lanes)
        return {"labels": Store(labels, engine.label_bits)}

    def reduce(self, totals: Ints) -> Results:
        return self.ranked(totals, self.unit_labels)

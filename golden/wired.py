"""The wired architecture: weights as constants in the logic, and a result on every clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, singledispatch
from itertools import pairwise, starmap

import numpy as np

from nearfab.errors import InputError
from nearfab.golden import heaps
from nearfab.golden.arithmetic import Ints, bits_for, ceil_div, pack, tree_levels
from nearfab.golden.clocked import Block, Delay, Payload, Registers
from nearfab.golden.finder import FinderShape
from nearfab.golden.netlist import Netlist, Sum
from nearfab.golden.network import Format, Network
from nearfab.golden.nosdic import Nosdic
from nearfab.golden.setup import Setup
from nearfab.golden.shape import Shape
from nearfab.golden.sparse import Sparse
from nearfab.golden.splitting import SumGraph

MAX_WIRED_BITS = 8
MAX_TERMS = 100_000
_MAPPING_LOSS = 1.07  # synthesis maps for speed, and spends more on the finder than it must


def require_wirable(format: Format) -> None:
    if format.finder != "tree":
        raise InputError("a wired core gives a result on every clock, so its finder must be tree")
    if format.bits > MAX_WIRED_BITS:
        raise InputError(f"a wired core takes at most {MAX_WIRED_BITS} bits, not {format.bits}")


@singledispatch
def wire(network: Network) -> Netlist:
    raise InputError(f"this {network.name.upper()} was not trained for --arch wired")


def _finish(netlist: Netlist, units: Sequence[Sum], total_bits: int) -> Netlist:
    levels = max(min(heaps.plans(tuple(map(len, unit.columns)))) for unit in units)
    netlist.finish([netlist.reduced(unit, levels) for unit in units], total_bits)
    return netlist


@wire.register
def _wire_sparse(network: Sparse) -> Netlist:
    netlist = Netlist(network.format.bits, network.format.total_bits)
    units = [
        netlist.gathered(
            [netlist.term(at, tables[at]) for at in np.flatnonzero(tables.any(axis=1)).tolist()],
            threshold,
        )
        for tables, threshold in zip(network.tables, network.thresholds.tolist(), strict=True)
    ]
    return _finish(netlist, units, network.format.total_bits)


def structures(network: Nosdic) -> dict[str, SumGraph]:
    flat = SumGraph.flat(network.prototypes)
    split = flat.split()
    # Merging does best with every term still in view, so it also gets a start from the flat net.
    merged = min(split.merged(), flat.merged(), key=lambda graph: graph.size.adders)
    return {"flat": flat, "split": split, "merged": merged}


def wire_graph(network: Nosdic, graph: SumGraph) -> Netlist:
    sizes = network.format
    netlist, levels = Netlist(sizes.bits, None), np.arange(1 << sizes.bits)
    sums = [
        netlist.term(at, sizes.lane.terms(levels, np.array(value))) for at, value in graph.pairs
    ]
    uses = np.bincount(np.concatenate([*graph.nodes, *graph.units]))
    for node in graph.nodes:
        heap = netlist.gathered([sums[each] for each in node])
        # Adders pay only where they leave fewer bits, for more than one sum to take.
        pays = uses[len(sums)] > 1 and sum(map(len, heap.columns)) > len(heap.columns)
        sums.append(netlist.reduced(heap, 0) if pays else heap)
    units = [netlist.gathered([sums[each] for each in unit]) for unit in graph.units]
    return _finish(netlist, units, bits_for(sizes.max_distance))


@wire.register
def _wire_exemplars(network: Nosdic) -> Netlist:
    if network.format.terms > MAX_TERMS:
        raise InputError(f"{network.format} are too many to wire: use fewer --units")
    return wire_graph(network, structures(network)["merged"])


@dataclass(frozen=True, eq=False)
class WiredShape(Shape):
    """The logic of one network. Unlike an engine's shape, it holds no other.

    The units of each of `teams` meet first, and the winners of those then go to the finder.
    """

    format: Format
    netlist: Netlist
    teams: list[range]

    @classmethod
    def of(cls, network: Network, netlist: Netlist | None = None) -> WiredShape:
        sizes = network.format
        require_wirable(sizes)
        netlist, teams = netlist or wire(network), np.arange(sizes.units + 1)
        if isinstance(network, Sparse):
            teams = np.searchsorted(network.unit_labels, np.arange(sizes.classes + 1))
        shape = cls(sizes, netlist, list(starmap(range, pairwise(teams.tolist()))))
        # Every other layer of registers leaves the netlist, while flip-flops outnumber LUTs.
        for depth in range(1, len(netlist.registered) - 1, 2):
            netlist.registered[depth] = shape.flip_flops <= shape.luts
        return shape

    def __post_init__(self) -> None:
        object.__setattr__(self, "unit_lanes", self.format.units)
        object.__setattr__(self, "feature_lanes", self.format.features)

    @property
    def reloadable(self) -> bool:
        return False

    @property
    def lanes(self) -> int:
        return self.format.terms

    @property
    def slices(self) -> int:
        return 1

    @property
    def cycles_per_sample(self) -> int:
        return 1

    @cached_property
    def team_levels(self) -> int:
        return tree_levels(max(map(len, self.teams)))

    @property
    def finder(self) -> FinderShape | None:
        """The engine's, where a result has a runner-up. Else the teams' winners meet alike."""
        if "runner_up" not in self.format.result_bits:
            return None
        return replace(self.format.finder_shape(len(self.teams)), note_bits=self.team_levels)

    @property
    def latency_cycles(self) -> int:
        finding = self.finder.latency_cycles + 1 if self.finder else tree_levels(len(self.teams))
        return sum(self.netlist.registered) + self.team_levels + finding

    def _finding_cost(self) -> tuple[float, int]:
        """In LUTs and flip-flops, with factors fitted to synthesis."""
        bits, teams, finder = len(self.netlist.totals[0]), len(self.teams), self.finder
        luts, flip_flops = (self.format.units - teams) * (2 * bits - 1 + bool(finder)), 0
        for level in range(1, self.team_levels + 1):
            left = sum(ceil_div(len(team), 1 << level) for team in self.teams)
            flip_flops += left * (bits + level * bool(finder))
        if finder is None:
            return luts + teams * 2 * bits, flip_flops + teams * (bits + 2)
        carried = bits + finder.label_bits / 2
        luts += round(
            teams * (3.5 * bits + 2 * carried + finder.note_bits) + 4 * self.format.unit_bits
        )
        return luts, flip_flops + round(teams * (5 * carried + 3 * finder.note_bits + 4))

    def _estimate_range_check(self) -> tuple[int, int]:
        """Return the LUTs and flip-flops of the range check: 4-input gates, and a delay line."""
        if not self.format.range_check:
            return 0, 0
        features = self.format.features
        luts_per_feature = ceil_div(self.format.bits - 1, 3)
        luts = features * luts_per_feature + ceil_div(features, 3)
        return luts, ceil_div(features, 3) + self.latency_cycles

    @property
    def luts(self) -> int:
        """As counted after synthesis for an ECP5, with a carry cell as two."""
        finder_luts = round(_MAPPING_LOSS * self._finding_cost()[0])
        return self.netlist.luts + finder_luts + self._estimate_range_check()[0]

    @property
    def flip_flops(self) -> int:
        layers = zip(self.netlist.layer_bits(), self.netlist.registered, strict=True)
        sums = sum(count for count, kept in layers if kept)
        control = 2 * self.latency_cycles + self._estimate_range_check()[1]
        return sums + self._finding_cost()[1] + control

    def beats(self, levels: Ints) -> Ints:
        return levels[:, None]

    def engine(self, network: Network, setup: Setup) -> Block:
        return Wired(network, self)


class Wired(Delay):
    """Each stage holds a sample's values for all the registers, of which that stage's are shown.

    A beat without `last` gives no result, and flags the next that has it.
    """

    def __init__(self, network: Network, shape: WiredShape) -> None:
        super().__init__(shape.latency_cycles, self._work_out)
        self._network, self._shape = network, shape
        self._overrun = False

    def tick(self, item: Payload | None, taken: bool) -> None:
        super().tick(item if item and item["last"] else None, taken)
        if item is not None:
            self._overrun = not item["last"]

    def reset(self) -> None:
        super().reset()
        self._overrun = False

    def _work_out(self, beat: Payload) -> Payload:
        shape, netlist, levels = self._shape, self._shape.netlist, np.array([beat["features"]])
        stages: list[Registers] = []
        for depth, values in enumerate(netlist.evaluate(levels)):
            if netlist.registered[depth]:
                words = [pack(_shown(word.bits, values), 1) for word in netlist.layers[depth]]
                stages.append({f"sum_{depth}_{at}": [word] for at, word in enumerate(words)})
        totals = [pack(values[total, 0], 1) for total in netlist.totals]
        teams = {
            f"team_{at}": totals[each.start : each.stop] for at, each in enumerate(shape.teams)
        }
        stages += self._meet(teams, shape.team_levels, noted=bool(shape.finder))
        if not shape.finder:
            winners = [each[0] for each in teams.values()]
            stages += self._meet({"match": winners}, tree_levels(len(winners)), noted=True)
        # The result is the formula's, so a bench also holds the netlist to that.
        result = {name: each[0] for name, each in self._network.classify(levels)._asdict().items()}
        return {**shape.format.result_payload(result | {"error": self._overrun}), "stages": stages}

    def _meet(self, teams: dict[str, list[int]], levels: int, *, noted: bool) -> list[Registers]:
        """Each level's registers. If `noted`, the choices that spell its index follow a total."""
        bits, stages = len(self._shape.netlist.totals[0]), []
        for level in range(levels):
            stage = {}
            for name, entrants in teams.items():
                pairs = [entrants[at : at + 2] for at in range(0, len(entrants), 2)]
                entrants.clear()
                for at, pair in enumerate(pairs):
                    right = pair[-1] % (1 << bits) < pair[0] % (1 << bits)
                    entrants.append(pair[right] | (noted and right) << bits + level)
                    stage[f"{name}_{level}_{at}"] = entrants[-1:]
            stages.append(stage)
        return stages

    def registers(self) -> Registers:
        held = [item["stages"][at : at + 1] for at, item in enumerate(self._stages) if item]
        return {name: values for each in held for stage in each for name, values in stage.items()}


def _shown(bits: list[int], values: Ints) -> list[int]:
    return [values[bit, 0] for bit in bits if bit >= 0]

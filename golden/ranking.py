"""Around the finder: which totals take part, and the two best classes over all groups."""

from typing import TYPE_CHECKING

from nearfab.golden.arithmetic import largest_of
from nearfab.golden.clocked import Block, Delay, Payload
from nearfab.golden.finder import FinderShape, merged
from nearfab.golden.setup import Setup
from nearfab.golden.weights import Sequenced

if TYPE_CHECKING:
    from nearfab.golden.network import Format


def finding_cycles(shape: FinderShape) -> int:
    """From the last group's totals, through entrants, finder and ranking, to the result."""
    return Entrants.LATENCY_CYCLES + shape.latency_cycles + Ranking.LATENCY_CYCLES


class Entrants(Sequenced):
    """Gives each total its label, and makes those of empty places absent.

    With no store of labels, the places are the classes in order.
    """

    LATENCY_CYCLES = 2

    def __init__(self, shape: FinderShape, groups: int, setup: Setup) -> None:
        super().__init__(self.LATENCY_CYCLES, groups)
        self._shape, self._setup = shape, setup

    def join(self, item: Payload, address: int) -> Payload:
        shape, (stores, registers) = self._shape, self._setup
        filled = registers["full_groups"] * shape.count + registers["filled_lanes"]
        places = range(address * shape.count, (address + 1) * shape.count)
        labels = stores["labels"].words[address, :, 0].tolist() if "labels" in stores else places
        return {
            "totals": [
                total if place < filled else shape.absent
                for place, total in zip(places, item["totals"], strict=True)
            ],
            "labels": [label & largest_of(shape.label_bits) for label in labels],
            "notes": item["tag"].get("nearest", [0] * shape.count),
            "tag": item["tag"],
        }


class Ranking(Block):
    """From each group's winner and rival to the result, after the group tagged `final`."""

    LATENCY_CYCLES = 6

    def __init__(self, format: Format, stride: int, setup: Setup) -> None:
        self._format, self._stride, self._setup = format, stride, setup
        self._max_known = setup.registers["max_known"]
        self._results = Delay(self.LATENCY_CYCLES, self._result)
        self.reset()

    @property
    def output(self) -> Payload | None:
        return self._results.output

    def tick(self, item: Payload | None, taken: bool) -> None:
        if not self.ready(taken):
            return
        finished = None
        if item is not None:
            best = {**item["best"], "index": self._base + item["best"]["index"]}
            standing: Payload = {"best": best, "rival": item["rival"]}
            self._standing: Payload = merged(self._standing, standing) if self._base else standing
            self._base: int = 0 if item["tag"]["final"] else self._base + self._stride
            if item["tag"]["final"]:
                finished = {**self._standing, "error": item["tag"]["error"]}
        self._results.tick(finished, True)

    def unit(self, best: Payload) -> int:
        return int(best["index"])

    def _result(self, standing: Payload) -> Payload:
        best, rival, absent = (
            standing["best"],
            standing["rival"],
            largest_of(self._format.distance_bits),
        )
        winner = {"label": best["label"], "unit": self.unit(best), "distance": best["total"]}
        second = {"runner_up": rival["label"], "runner_up_distance": rival["total"]}
        flags = {"error": standing["error"], "unknown": best["total"] > self._max_known}
        present = (winner if best["total"] < absent else {}) | (
            second if rival["total"] < absent else {}
        )
        return self._format.result_payload(present | flags)

    def reset(self) -> None:
        self._results.reset()
        self._standing, self._base = {}, 0

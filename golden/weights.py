"""Memories that are read in order, one word a clock."""

from abc import abstractmethod

from nearfab.golden.arithmetic import Ints
from nearfab.golden.clocked import Delay, Payload, Registers

BANK_WORDS = 2_048
MEMORIES = ("block", "registered", "spram")
"""Block RAM; the same with a register after it; or large RAM that no bitstream can fill."""


class Sequenced(Delay):
    """Joins each item to the next of so many `words`, and starts again after one tagged `final`."""

    def __init__(self, cycles: int, words: int) -> None:
        super().__init__(cycles, self._read)
        self._word_count = words
        self._address = 0

    @abstractmethod
    def join(self, item: Payload, address: int) -> Payload: ...

    def _read(self, item: Payload) -> Payload:
        joined = self.join(item, self._address)
        self._address = 0 if item["tag"]["final"] else self._address + 1
        return joined

    def reset(self) -> None:
        super().reset()
        self._address = 0

    def registers(self) -> Registers:
        return {"address": [self._address]} if self._word_count > 1 else {}


def read_cycles(words: int, memory: str = "block") -> int:
    """A deep memory is read in banks, which are registered before and after one is chosen."""
    if memory != "spram" and words > BANK_WORDS:
        return 3
    return 1 if memory == "block" else 2


class WeightStore(Sequenced):
    """Joins each slice to the next of `words`, an array of word by unit lane by feature lane.

    If it `holds`, the features of a sample's first item stand for those of all the others.
    """

    def __init__(self, words: Ints, memory: str = "block", *, holds: bool = False) -> None:
        super().__init__(read_cycles(len(words), memory), len(words))
        self._words, self._holds = words, holds

    def join(self, item: Payload, address: int) -> Payload:
        if not (self._holds and address):
            self._features = item["features"]
        return {**item, "features": self._features, "weights": self._words[address].tolist()}

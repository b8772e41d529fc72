"""The sample buffer: takes a sample once and plays it once for each group of units."""

from nearfab.golden.clocked import Block, Payload, Registers


class SampleBuffer(Block):
    """Two slots of `slices` beats, so that one sample loads while the other plays.

    A sample of one beat can be `kept` for only so many groups, and then one slot is enough.
    """

    def __init__(self, *, feature_lanes: int, slices: int, groups: int, kept: int = 0) -> None:
        self._slices, self._groups, self._kept = slices, groups, kept
        # Reset leaves memory alone, and a short sample shows what was there.
        self._slots = [[[0] * feature_lanes] * slices for _ in range(2)]
        self.reset()

    @property
    def output(self) -> Payload | None:
        if self._kept and self._output:
            return {**self._output, "features": self._slots[0][0]}
        return self._output

    def ready(self, taken: bool) -> bool:
        return len(self._misframed) < (1 if self._kept else 2)

    def tick(self, item: Payload | None, taken: bool) -> None:
        if taken or self._output is None:
            self._output: Payload | None = self._play() if self._misframed or self._group else None
        if item is not None:
            self._load(item)

    def _play(self) -> Payload:
        last = self._slice == self._slices - 1
        final = last and self._group == self._groups - 1
        if not self._group:
            self._error = self._misframed[0]
        freed = self._group == self._kept if self._kept else final
        played = {
            "features": self._slots[self._read_slot][self._slice],
            "last": last,
            "tag": {"final": final, "error": self._error},
        }
        self._slice: int = (self._slice + 1) % self._slices
        self._group: int = (self._group + last) % self._groups
        if freed:
            self._misframed.pop(0)
            self._read_slot ^= not self._kept
        return played

    def _load(self, beat: Payload) -> None:
        if self._beat < self._slices:
            self._slots[self._write_slot][self._beat] = beat["features"]
        if beat["last"]:
            self._misframed.append(self._beat != self._slices - 1)
            self._write_slot ^= not self._kept
        self._beat: int = 0 if beat["last"] else min(self._beat + 1, self._slices)

    def reset(self) -> None:
        self._output = None
        self._misframed: list[bool] = []  # one entry for each loaded sample
        self._beat = self._slice = self._group = self._read_slot = self._write_slot = 0

    def registers(self) -> Registers:
        counters: Registers = {}
        if self._slices > 1:
            counters |= {"beat": [self._beat], "slice_index": [self._slice]}
        if self._groups > 1:
            counters["group"] = [self._group]
        return counters

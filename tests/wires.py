"""Serial ports that go wrong, between the driver and a chip in the simulator."""

import random
from collections import Counter

FAULTS = ("drop", "double", "flip", "replace", "truncate", "noise")


class Wire:
    in_waiting = 0

    def __init__(self, chip):
        self.chip = chip

    def write(self, content):
        self.chip.write(content)

    def read(self, size):
        return self.chip.read(size)

    def close(self):
        pass


class NoisyWire(Wire):
    """In each direction, one fault in about `gap` bytes."""

    def __init__(self, chip, gap, seed):
        super().__init__(chip)
        self.gap, self.random, self.faults = gap, random.Random(seed), Counter()
        self._losing = {"out": 0, "back": 0}

    def _spoil(self, content, way):
        dice, spoilt = self.random, bytearray()
        for byte in content:
            if self._losing[way]:
                self._losing[way] -= 1
            elif dice.random() * self.gap > 1:
                spoilt.append(byte)
            else:
                self.faults[way, fault := dice.choice(FAULTS)] += 1
                self._losing[way] = dice.randrange(40) * (fault == "truncate")
                spoilt += bytes(
                    {
                        "double": [byte, byte],
                        "flip": [byte ^ 1 << dice.randrange(8)],
                        "replace": [dice.choice(b"\xc0\xdb\x00\xff")],
                        "noise": [byte, *dice.randbytes(dice.randrange(1, 9))],
                    }.get(fault, [])
                )
        return bytes(spoilt)

    def write(self, content):
        self.chip.write(self._spoil(content, "out"))

    def read(self, size):
        while replied := self.chip.read(size):
            if replied := self._spoil(replied, "back"):
                break
        return replied


class CutWire(Wire):
    """Unplugged once so many bytes have gone out."""

    def __init__(self, chip, length):
        super().__init__(chip)
        self.left = length

    def write(self, content):
        self.chip.write(content[: self.left])
        self.left -= len(content)
        if self.left < 0:
            raise OSError(5, "Input/output error")


class SlowWire(Wire):
    """A virtual board of so many clocks a second, and the `monotonic` time that goes with it."""

    def __init__(self, chip, hz):
        super().__init__(chip)
        self.hz = hz

    def monotonic(self):
        return self.chip.clocks / self.hz

    def read(self, size):
        for _ in range(3):  # until it times out
            if replied := self.chip.run(4):
                break
        return replied

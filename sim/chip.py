"""A chip in the compiled simulator, as a serial port. Time passes only while it is read."""

import ctypes
import weakref

import numpy as np

from nearfab.golden import Design
from nearfab.golden.protocol import END
from nearfab.sim.compiled import NUMBER, POINTER

_BYTE_BITS = 10
_STEP_BYTES = 8
_LONGEST_READ = 1 << 12
_SLACK = 40  # times the clocks of a byte and of a sample's features


class Chip:
    """`library` is `chip.cc` around a design with pins `clk`, `rst`, `rx`, `tx` and `led`.

    The host's bit lasts `bit_cycles` clocks.
    """

    def __init__(self, library: ctypes.CDLL, design: Design, bit_cycles: float) -> None:
        library.open_bench.argtypes, library.open_bench.restype = [ctypes.c_double], ctypes.c_void_p
        library.run.argtypes = [ctypes.c_void_p, ctypes.c_char_p, NUMBER, NUMBER, NUMBER, POINTER]
        self._library, self._bench = library, ctypes.c_void_p(library.open_bench(bit_cycles))
        weakref.finalize(self, library.close_bench, self._bench)
        self.byte_cycles = _BYTE_BITS * bit_cycles
        self.clocks = 0.0
        self.in_waiting = 0
        self._unsent, self._quiet_cycles = bytearray(), 0.0
        # Past this, a chip that has said nothing is taken to have nothing more to say.
        shape = design.shape
        self._patience = shape.patience_cycles + _SLACK * (shape.format.features + self.byte_cycles)
        self.reset()

    def run(self, slots: int, *, reset: bool = False) -> bytes:
        """What it sends in the time of so many bytes."""
        sent, replies = bytes(self._unsent[:slots]), np.empty(2 * slots, np.uint8)
        del self._unsent[:slots]
        count = self._library.run(self._bench, sent, len(sent), slots, reset, replies)
        self.clocks += slots * self.byte_cycles
        self._quiet_cycles = 0 if sent or count else self._quiet_cycles + slots * self.byte_cycles
        return replies[:count].tobytes()

    def reset(self) -> None:
        """Press the reset button."""
        self.run(1, reset=True)
        self.run(2)

    @property
    def led(self) -> bool:
        return bool(self._library.led(self._bench))

    @property
    def busy(self) -> bool:
        return bool(self._unsent) or self._quiet_cycles < self._patience

    def write(self, content: bytes) -> None:
        self._unsent += content

    def read(self, size: int = 1) -> bytes:
        """What it sends up to the end of a frame or beyond, or until it falls silent.

        So a host's patience, which is in real time, never runs out on a slow simulation.
        """
        replied = b""
        while self.busy and END not in replied and len(replied) < _LONGEST_READ:
            replied += self.run(_STEP_BYTES)
        return replied

    def close(self) -> None:
        """It stays powered."""

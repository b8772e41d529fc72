"""A bench holds a component to its golden model on every clock, in cocotb."""

import pickle
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from amaranth.lib import data, wiring

from nearfab import storage
from nearfab.errors import MismatchError, ToolError
from nearfab.golden.clocked import Block, Payload
from nearfab.sim import replay
from nearfab.sim.simulators import SIMULATORS, read_waveform, replayed
from nearfab.sim.stimulus import Clock, Frame, exercise
from nearfab.sim.verilog import CORE_NAME, to_verilog


class Checked(NamedTuple):
    """What a bench that passed went through."""

    name: str
    cycles: int
    values: int
    cycles_per_second: float


@contextmanager
def _create_work_directory() -> Iterator[Path]:
    """Yield a temporary directory, which is kept if a tool fails, for the sake of its log."""
    directory = Path(tempfile.mkdtemp(prefix="nearfab-bench-"))
    has_tool_failed = False
    try:
        with storage.name_os_errors(directory):
            yield directory
    except ToolError:
        has_tool_failed = True
        raise
    finally:
        if not has_tool_failed:
            shutil.rmtree(directory, ignore_errors=True)


@dataclass(frozen=True)
class Bench:
    """`component` has streams `i` and `o`, and `model` is the golden block that it must equal."""

    name: str
    component: wiring.Component
    model: Block
    frames: Sequence[Frame]

    def port(self, side: str, role: str) -> str:
        """The Verilog name of `valid` or `ready` on side `i` or `o`."""
        return f"{side}__{role}"

    def payload(self, side: str, item: Payload) -> dict[str, int]:
        """The ports that carry a transfer, and their values."""
        return {f"{side}__payload": _word(getattr(self.component, side).payload.shape(), item)}

    def run(
        self,
        *,
        seed: int = 0,
        waves: Path | None = None,
        waves_if_passed: bool = True,
        simulator: str = "icarus",
    ) -> Checked:
        """Raises MismatchError at the first difference.

        `waves` is a VCD file, or FST by name. Without `waves_if_passed`, only a mismatch writes it.
        """
        SIMULATORS[simulator].require()
        verilog = to_verilog(self.component, CORE_NAME)
        with _create_work_directory() as work_directory:
            (work_directory / "design.v").write_text(verilog)
            cycles, values = self._write_trace(work_directory / replay.TRACE_FILE, seed)
            verdict = replayed(work_directory, simulator, waves)
            mismatch = verdict["mismatch"]
            if waves is not None and (waves_if_passed or mismatch is not None):
                storage.write_files(waves.parent, {waves.name: read_waveform(work_directory)})
        if mismatch is not None:
            raise MismatchError(
                f"{self.name}: seed {seed}, clock {mismatch['clock']}: {mismatch['signal']} is "
                f"{mismatch['actual']}, and the golden model has {mismatch['expected']} "
                f"({f'see {waves}' if waves else 'add --waves FILE for the waveform'})"
            )
        return Checked(self.name, cycles, values, cycles / verdict["seconds"])

    def _write_trace(self, path: Path, seed: int) -> tuple[int, int]:
        cycles = values = 0
        self.model.reset()
        with path.open("wb") as trace:
            for clock in exercise(self.model, self.frames, seed):
                inputs, expected = self._signals(clock)
                pickle.dump((inputs, expected), trace)
                cycles, values = cycles + 1, values + sum(map(len, expected.values()))
        return cycles, values

    def _signals(self, clock: Clock) -> tuple[dict[str, int], dict[str, list[int]]]:
        inputs = {
            "rst": int(clock.reset),
            self.port("i", "valid"): int(clock.offered is not None),
            self.port("o", "ready"): int(clock.taken),
            # While idle the payload is another transfer's, which a sound block ignores.
            **self.payload("i", clock.offered or self.frames[-1][-1]),
        }
        outputs = {
            self.port("i", "ready"): int(clock.ready),
            self.port("o", "valid"): int(clock.output is not None),
            **({} if clock.output is None else self.payload("o", clock.output)),
        }
        return inputs, {**clock.registers, **{name: [value] for name, value in outputs.items()}}


class AxiBench(Bench):
    """A bench for a component with `s_axis_*` and `m_axis_*` ports."""

    def port(self, side: str, role: str) -> str:
        return f"{'s' if side == 'i' else 'm'}_axis_t{role}"

    def payload(self, side: str, item: Payload) -> dict[str, int]:
        return {self.port(side, role): int(item[f"t{role}"]) for role in ("data", "last")}


def _word(shape: Any, value: Any) -> int:
    """A payload as bits. Values are not cut to their fields, so one that overflows is caught."""
    if not isinstance(shape, data.Layout):
        return int(value)
    return sum(_word(field.shape, value[key]) << field.offset for key, field in shape)

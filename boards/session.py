"""Requests over a serial port: kept in flight, checked, and repeated where the wire fails."""

import math
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, NamedTuple

import serial

from nearfab.errors import DeviceError, InputError
from nearfab.golden import protocol
from nearfab.golden.protocol import BAUDS, END, Command, Description, Reply, Request, Status

_QUIET_SECONDS = 0.2  # several times a USB bridge's delay
_PATIENCE_SECONDS = 3
_SLOWEST_HZ = 1e5  # a virtual board's, where one sample keeps it silent for long
_SLOWER = 3  # than when it was opened, as a virtual board on a busy machine can become
_MOST_RETRIES = 30
_WINDOW_BYTES = 8_192  # keeps the wire full through a USB bridge's delay
_SAFE_BYTES = protocol.BUFFER_BYTES - 64  # with room for a few requests to get in step
_MOST_IN_FLIGHT = 100  # under half of the sequence numbers
_MOST_PADDING = 4


class Job(NamedTuple):
    """A request, the size of its reply's payload, and the most clocks that it keeps a device busy.

    Of those, it may be `silent` for so many in a row.
    """

    request: Request
    reply_bytes: int
    cycles: float
    silent: float = 0


class Refusal(DeviceError):
    """A device declined the job of that `index`, and did none of those after it."""

    def __init__(self, status: Status, index: int) -> None:
        super().__init__(f"the device answered {status.name.lower()} to request {index + 1}")
        self.status, self.index = status, index


class _Sent(NamedTuple):
    job: int
    sequence: int
    receipt: bytes
    size: int


def with_timeouts(port: Any) -> Any:
    if isinstance(port, serial.SerialBase):
        port.timeout, port.write_timeout = _QUIET_SECONDS, _PATIENCE_SECONDS
    return port


def open_port(name: str) -> Any:
    try:
        return with_timeouts(serial.Serial(name, exclusive=True))
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: it cannot be opened as a serial port: {error}") from error


class Session:
    """`port` is a pyserial port, or anything with its `read`, `write` and `in_waiting`.

    Each of `bauds` is tried until the device answers. With none, the port is left as it is.
    """

    def __init__(self, port: Any, name: str, bauds: Sequence[int] = BAUDS) -> None:
        self.port, self.name, self.retries = port, name, 0
        self._unread, self._window, self._patience = b"", _WINDOW_BYTES, float(_PATIENCE_SECONDS)
        self._frames: deque[bytes] = deque()
        self._flying: deque[_Sent] = deque()
        with self._unplugging():
            reply, seconds = self._get_in_step(
                Command.OPEN, protocol.DESCRIPTION_BYTES, bauds=bauds
            )
        try:
            self.description = Description.from_bytes(reply.payload)
        except (LookupError, ValueError) as error:
            raise DeviceError(
                f"{name}: it was built by another version of nearfab ({error})"
            ) from error
        # A large virtual board takes seconds over one frame, which its first answer shows.
        self._byte_seconds = seconds / (protocol.DESCRIPTION_BYTES + 2 * protocol.REPLY_OVERHEAD)

    @contextmanager
    def _unplugging(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DeviceError(
                f"{self.name}: the port failed; was it unplugged? ({error})"
            ) from error

    def _replies(self) -> Iterator[Reply | None]:
        """Until the device falls silent, or only noise has come for long. None is a damaged one."""
        deadline = time.monotonic() + self._patience
        while True:
            while self._frames:
                if reply := Reply.parse(self._frames.popleft()):
                    deadline = time.monotonic() + self._patience
                yield reply
            if time.monotonic() > deadline or not (
                more := self.port.read(self.port.in_waiting or 1)
            ):
                return
            *whole, self._unread = (self._unread + more).split(END)
            self._frames.extend(filter(None, whole))

    def _allow_for(self, jobs: Sequence[Job]) -> None:
        byte_cycles = 10 * self.description.bit_cycles
        sizes = (len(job.request.payload) + job.cycles / byte_cycles for job in jobs)
        longest = _SLOWER * max(sizes, default=0) * self._byte_seconds
        silent = max((job.silent for job in jobs), default=0) / _SLOWEST_HZ
        self._patience = _PATIENCE_SECONDS + max(longest, silent)

    def _get_in_step(
        self,
        command: Command,
        items: int = 1,
        *,
        bauds: Sequence[int] = (),
        late: Callable[[Reply], object] = bool,
    ) -> tuple[Reply, float]:
        """Ask until the answer comes, and say how many seconds it took.

        Replies to what was sent before go to `late`.
        """
        asked, deadline = {}, time.monotonic() + self._patience
        for attempt in count():
            if bauds:
                with suppress(ValueError, serial.SerialException):  # a rate that this bridge lacks
                    self.port.baudrate = bauds[attempt % len(bauds)]
            # A slow device's buffer is not to be flooded, so the asking thins out.
            if attempt < _MOST_RETRIES or attempt & attempt - 1 == 0:
                frame, receipt = Request(command, items, secrets.randbits(16)).framed(
                    secrets.randbits(8)
                )
                asked[receipt] = time.monotonic()
                self.port.write(frame)
            for reply in filter(None, self._replies()):
                if reply.status == Status.NOT_OPEN and command == Command.SYNC:
                    raise DeviceError(f"{self.name}: the device was reset while it was in use")
                if reply.receipt in asked and reply.status == Status.DONE:
                    self._sequence = reply.sequence
                    return reply, time.monotonic() - asked[reply.receipt]
                if reply.status == Status.DONE:
                    deadline = time.monotonic() + self._patience
                late(reply)
            if time.monotonic() > deadline:
                break
        raise DeviceError(
            f"{self.name}: no answer; is it a board with a nearfab bitstream, and out of reset?"
        )

    def run(self, jobs: Sequence[Job], advance: Callable[[int], object] = bool) -> list[bytes]:
        """The payload of each job's reply. They take effect in order, and a lesson only once."""
        self._jobs, self._advance, self._waiting = jobs, advance, deque(range(len(jobs)))
        self._payloads: dict[int, bytes] = {}
        self._refusal: Refusal | None = None
        failures = done = 0
        with self._unplugging():
            self._allow_for(jobs)
            # Work that was interrupted may still be under way.
            if self._flying:
                self._get_in_step(Command.SYNC)
                self._flying.clear()
            while not self._flow():
                self._recover()
                failures, done = (failures + 1) * (done == len(self._payloads)), len(self._payloads)
                if self._refusal:
                    raise self._refusal
                if failures > _MOST_RETRIES:
                    raise DeviceError(
                        f"{self.name}: the link is too noisy: {failures} tries in a row failed"
                    )
        return [self._payloads[index] for index in range(len(jobs))]

    def _flow(self) -> bool:
        """Send and receive until all is done, or else until the first fault."""
        self._fill()
        replies = self._replies()
        while self._flying:
            reply = next(replies, None)
            if reply and self._accept(reply) == self._flying[0]:
                self._flying.popleft()
                self._window = min(self._window + self._window // 4, _WINDOW_BYTES)
                self._fill()
            elif not (reply and reply.status == Status.DONE and not self._sender(reply)):
                return False
        return True

    def _fill(self) -> None:
        frames, in_flight = [], sum(sent.size for sent in self._flying)
        while self._waiting and len(self._flying) < _MOST_IN_FLIGHT:
            job = self._jobs[self._waiting[0]]
            frame, receipt = job.request.framed(self._sequence)
            # With no flow control, a request is padded to last as long as the work on it. Where
            # that would be long, no more is sent than the device can hold.
            lasting = math.ceil(job.cycles / (10 * self.description.bit_cycles))
            keeps_up = lasting <= _MOST_PADDING * len(frame)
            frame = frame.ljust(lasting * keeps_up, END)
            if self._flying and in_flight + len(frame) > (
                self._window if keeps_up else _SAFE_BYTES
            ):
                break
            self._flying.append(_Sent(self._waiting.popleft(), self._sequence, receipt, len(frame)))
            self._sequence, in_flight = self._sequence + 1, in_flight + len(frame)
            frames.append(frame)
        if frames:
            self.port.write(b"".join(frames))

    def _sender(self, reply: Reply) -> _Sent | None:
        return next((sent for sent in self._flying if sent.receipt == reply.receipt), None)

    def _accept(self, reply: Reply) -> _Sent | None:
        """Note a reply, and return the request that it completes, if any."""
        if not (sent := self._sender(reply)):
            return None
        if reply.status in (Status.FULL, Status.REFUSED):
            self._refusal = Refusal(Status(reply.status), sent.job)
        if reply.status != Status.DONE or len(reply.payload) != self._jobs[sent.job].reply_bytes:
            return None
        self._finish(sent.job, reply.payload)
        return sent

    def _finish(self, job: int, payload: bytes) -> None:
        if job not in self._payloads:
            self._advance(job)
        self._payloads[job] = payload

    def _recover(self) -> None:
        """Find how far the device got, and put back all that is to be sent again."""
        self.retries += 1
        self._window = _SAFE_BYTES
        self._get_in_step(Command.SYNC, late=self._accept)
        carried_out = (self._sequence - self._flying[0].sequence) % 256
        for sent in list(self._flying)[:carried_out]:
            if self._jobs[sent.job].request.command in (Command.LEARN, Command.WRITE):
                self._finish(sent.job, b"")
        again = [sent.job for sent in self._flying if sent.job not in self._payloads]
        self._waiting.extendleft(reversed(again))
        self._flying.clear()

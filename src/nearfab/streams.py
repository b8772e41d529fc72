"""The command line's standard streams, which may be closed, full, or a pipe with no reader."""

import io
import os
import sys
from collections.abc import Buffer
from typing import Any

_STDOUT, _STDERR = 1, 2


class _StandardStream(io.FileIO):
    """Discards all that is written after a failure, so that the flush at exit cannot fail too."""

    has_failed = False

    def write(self, data: Buffer, /) -> int:
        if not self.has_failed:
            try:
                return super().write(data)
            except OSError as error:
                self.has_failed = True
                # Losing progress messages is no reason to stop, and cannot be reported.
                if self.fileno() == _STDOUT:
                    raise OSError(error.errno, error.strerror, "standard output") from error
        return memoryview(data).nbytes


def _reserve_closed_descriptors() -> None:
    """Keep later files off descriptors 0 to 2. Writing to one that was closed still fails."""
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= _STDERR:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _reopen_stream(original: Any, descriptor: int, encoding: str | None) -> io.TextIOWrapper:
    is_line_buffered = False
    if original is not None:
        original.flush()
        is_line_buffered = original.line_buffering or original.write_through
    return io.TextIOWrapper(
        io.BufferedWriter(_StandardStream(descriptor, "w", closefd=False)),
        encoding=encoding,
        errors="backslashreplace",
        line_buffering=is_line_buffered,
    )


def configure_standard_streams() -> None:
    """Make standard output UTF-8, and named in its errors. Errors of standard error are ignored.

    A stream that the calling program has replaced is left as it is.
    """
    _reserve_closed_descriptors()
    if sys.stdout is sys.__stdout__:
        sys.stdout = _reopen_stream(sys.stdout, _STDOUT, "utf-8")
    if sys.stderr is sys.__stderr__:
        sys.stderr = _reopen_stream(sys.stderr, _STDERR, getattr(sys.stderr, "encoding", None))

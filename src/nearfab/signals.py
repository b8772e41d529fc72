"""Stopping a command, and all that it has started, on SIGINT, SIGTERM or SIGHUP."""

import ctypes
import os
import signal
import sys
import threading
from types import FrameType

from nearfab import tools

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_PR_SET_CHILD_SUBREAPER = 36
_REDELIVERY_SECONDS = 0.02


class _StopRequest(SystemExit):
    """Unwinds the main thread, which unlike dying of the signal removes half-written files."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(128 + signal_number)
        self.signal_number = signal_number


def _stop_command(signal_number: int, frame: FrameType | None) -> None:
    tools.stop_all_processes()
    raise _StopRequest(signal_number)


def _redeliver_discarded_stop(unraisable: sys.UnraisableHookArgs) -> None:
    """Send the signal again if its handler ran in a `__del__`, where exceptions are discarded."""
    if not isinstance(request := unraisable.exc_value, _StopRequest):
        sys.__unraisablehook__(unraisable)
        return
    timer = threading.Timer(_REDELIVERY_SECONDS, os.kill, (os.getpid(), request.signal_number))
    timer.daemon = True
    timer.start()


def _adopt_orphans() -> None:
    """Keep a tool's children among this process's descendants if the tool dies first."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def install_stop_handlers() -> None:
    """Handle each stop signal, unless it is ignored, as SIGHUP is under nohup."""
    _adopt_orphans()
    sys.unraisablehook = _redeliver_discarded_stop
    for name in _STOP_SIGNALS:
        signal_number = getattr(signal, name, None)
        if signal_number is not None and signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _stop_command)


def start_resource_trackers() -> None:
    """Start the processes that clean up after joblib's workers, so that a stop is silent.

    Started on demand, they would die of SIGHUP, and warn of each semaphore of a killed worker.
    """
    if os.name != "posix":
        return
    from multiprocessing import resource_tracker

    from joblib.externals.loky.backend import resource_tracker as loky_resource_tracker

    warning_filters = [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"]
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, warning_filters))
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
    try:
        resource_tracker.ensure_running()
        loky_resource_tracker.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)

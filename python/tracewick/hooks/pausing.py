"""Wakes a paused recording, in which no event comes to notice a command."""

from __future__ import annotations

import _thread
import os
import time

from tracewick import _recorder

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # The public module only adds enums, which are slow to import.

POLL_SECONDS = 0.1

_installed = False
_waiting_pid: int | None = None


def install() -> None:
    global _installed
    if not _installed:
        _installed = True
        _recorder.set_pause_callback(_start_waiting)
        os.register_at_fork(after_in_child=_recorder.restart_after_fork)
    if _recorder.poll_pause():
        _start_waiting()


def _start_waiting() -> None:
    global _waiting_pid
    if _waiting_pid != os.getpid():
        _waiting_pid = os.getpid()
        # It inherits the mask, and must take none of the job's signals.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            # Not through `threading`, whose list of threads is the job's.
            _thread.start_new_thread(_wait, ())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _wait() -> None:
    global _waiting_pid
    while _recorder.poll_pause():
        time.sleep(POLL_SECONDS)
    _waiting_pid = None
    if _recorder.poll_pause():  # Another thread paused again just now.
        _start_waiting()

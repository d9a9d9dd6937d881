"""Polls for commands while the recording is paused, since no event is there to check for them."""

from __future__ import annotations

import os

from tracewick import _recorder
from tracewick.job.hooks import threads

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
        threads.start(_wait)


def _wait() -> None:
    global _waiting_pid
    while _recorder.poll_pause():
        threads.sleep(POLL_SECONDS)
    _waiting_pid = None
    if _recorder.poll_pause():  # Another thread paused again just now.
        _start_waiting()

"""Keeps the profile hook of Python 3.10 and 3.11 within a budget, in a job that makes no events."""

from __future__ import annotations

import os
import sys

from tracewick import _recorder
from tracewick.job.hooks import threads

_follows_forks = False
_pacing_pid: int | None = None


def install() -> None:
    global _follows_forks
    if sys.version_info >= (3, 12):
        return
    if not _follows_forks:
        _follows_forks = True
        os.register_at_fork(after_in_child=_start)
    _start()


def _start() -> None:
    global _pacing_pid
    if _pacing_pid != os.getpid() and (seconds := _recorder.pace_hooks()):
        _pacing_pid = os.getpid()
        threads.start(lambda: _pace(seconds))


def _pace(seconds: float) -> None:
    global _pacing_pid
    while seconds:
        threads.sleep(seconds)
        seconds = _recorder.pace_hooks()
    _pacing_pid = None
    _start()  # Another recording may have begun just now.

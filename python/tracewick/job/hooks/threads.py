"""Starts our own threads inside a job. They are real threads, even if gevent has patched it."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from typing import Any
else:
    import _signal as signal  # The public module only adds enums, which are slow to import.


def _unpatched(module: str, name: str) -> Any:
    if monkey := sys.modules.get("gevent.monkey"):
        return monkey.get_original(module, name)
    return getattr(__import__(module), name)


sleep: Callable[[float], None] = _unpatched("time", "sleep")
# We avoid `threading`, so that the job does not see our threads in its list.
_start_new_thread = _unpatched("_thread", "start_new_thread")


def start(body: Callable[[], None]) -> None:
    # The new thread inherits the signal mask, and must take none of the job's signals.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        _start_new_thread(body, ())
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

"""Notes how this process and its children end, which a killed process cannot say for itself."""

from __future__ import annotations

import os
import sys

from tracewick import _recorder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

FAILURE = 1


def install() -> None:
    _recorder.set_callbacks("/subprocess.py", "_handle_exitstatus", on_return=_on_reaped)
    _recorder.set_callbacks("/threading.py", "invoke_excepthook", on_enter=_on_thread_failed)
    for file in ("popen_fork.py", "popen_forkserver.py"):
        _recorder.set_callbacks(f"/multiprocessing/{file}", "poll", on_return=_on_polled)


def _on_thread_failed(_: FrameType) -> None:
    kind = sys.exc_info()[0]
    if kind is not None and not issubclass(kind, SystemExit):
        _recorder.snapshot(f"uncaught {kind.__name__} in a thread")


def _on_reaped(frame: FrameType) -> None:
    child = frame.f_locals["self"]
    if child.returncode:
        _recorder.note_ending(child.pid, child.returncode, "")


def _on_polled(frame: FrameType) -> None:
    # Only the poll that waited for the child has one of these.
    if not {"sts", "timeout"}.isdisjoint(frame.f_locals):
        _on_reaped(frame)


def note_uncaught_exception() -> None:
    """Its type and place, but not its message, which may hold secrets."""
    error = getattr(sys, "last_value", None)
    if error is None or (traceback := error.__traceback__) is None:
        return
    # An interactive session and pytest set `last_value` too, and go on.
    if hasattr(sys, "ps1") or traceback.tb_frame.f_back is not None:
        return
    while traceback.tb_next is not None:
        traceback = traceback.tb_next
    code = traceback.tb_frame.f_code
    place = f"{code.co_name} ({os.path.basename(code.co_filename)}:{traceback.tb_lineno})"
    _recorder.note_ending(os.getpid(), FAILURE, f"{type(error).__name__} in {place}")
    _recorder.snapshot(f"uncaught {type(error).__name__}")

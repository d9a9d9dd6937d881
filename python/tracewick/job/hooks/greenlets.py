"""Has the recorder follow switches between greenlets, once the job has imported greenlet."""

from __future__ import annotations

import sys

from tracewick import _recorder
from tracewick.job.compiling.imports import after_import
from tracewick.notice import notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

EXTENSION = "greenlet._greenlet"

_is_waiting = False


def install() -> None:
    global _is_waiting
    if EXTENSION in sys.modules:
        _follow(sys.modules[EXTENSION])
    elif not _is_waiting:
        _is_waiting = True
        after_import(EXTENSION, _follow)


def _follow(extension: ModuleType) -> None:
    if not _recorder.is_recording():
        return
    try:
        _recorder.follow_greenlets(extension)
    except TypeError as error:
        notice(f"the greenlets of a thread share one stack: {error}")
        _recorder.count_loss("source_failed")

"""Knows when the job builds CUDA graphs, which must happen as if no profiler were there."""

from __future__ import annotations

import threading

from tracewick import _recorder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

GRAPHS = "/torch/cuda/graphs.py"

# Each listener gets True when the first build begins, and False when no build is left.
listeners: list[Callable[[bool], None]] = []
_builds: list[int] = []  # The thread of each build that is running.


def is_building() -> bool:
    return bool(_builds)


def _begin(_: FrameType) -> None:
    _builds.append(threading.get_ident())
    if len(_builds) == 1:
        _recorder.insist_on_shapes(True)  # Each replay stands for these operators.
        for listener in listeners:
            listener(True)


def _end(_: FrameType) -> None:
    if threading.get_ident() not in _builds:
        return  # The build began before the recording.
    _builds.remove(threading.get_ident())
    if not _builds:
        _recorder.insist_on_shapes(False)
        for listener in listeners:
            listener(False)


def install() -> None:
    _builds.clear()
    _recorder.set_callbacks(GRAPHS, "capture_begin", _begin, on_raise=_end)
    _recorder.set_callbacks(GRAPHS, "capture_end", None, _end, on_raise=_end)
    _recorder.set_callbacks(GRAPHS, "instantiate", _begin, _end, on_raise=_end)

"""Operators from torch.profiler, in windows of about a second, where there is no adapter."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from types import FrameType

import torch
from torch._C import _autograd, _profiler

from tracewick import _recorder
from tracewick.hooks import process
from tracewick.hooks import torch_watches as watches

WINDOW_NS = 10**9
BOUNDARIES = (watches.MODULE_CALL, watches.NEXT_BATCH, watches.OPTIMIZER_STEP)
# Python that runs inside an operator has one of these among its callers.
INSIDE_OPERATOR = ("/torch/_ops.py", "/torch/autograd/function.py", "/torch/autograd/graph.py")
# Without record_function: a range that outlived its window would write to freed memory.
SCOPES = {_profiler.RecordScope.FUNCTION, _profiler.RecordScope.BACKWARD_FUNCTION}
ACTIVITIES = {_profiler.ProfilerActivity.CPU}
STEP_PREFIX = "ProfilerStep#"


def _inside_operator(frame: FrameType | None) -> bool:
    while frame is not None:
        code = frame.f_code
        if code.co_filename.endswith(INSIDE_OPERATOR) or code.co_name == "__torch_dispatch__":
            return True
        frame = frame.f_back
    return bool(torch._C._current_graph_task_id() != -1)


@contextlib.contextmanager
def _kineto_silenced() -> Iterator[None]:
    """It would log each window's start and stop in the job's output. It reads this once."""
    ours = "KINETO_LOG_LEVEL" not in os.environ
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    try:
        yield
    finally:
        if ours:
            del os.environ["KINETO_LOG_LEVEL"]


class Fallback:
    """torch.profiler belongs to the thread that started it, and steps aside for the job's own."""

    def __init__(self) -> None:
        self._owner: tuple[int, int] | None = (os.getpid(), threading.get_ident())
        self._is_open = False
        self._ranges: dict[int, tuple[_recorder.Span, int]] = {}
        self._config = torch.autograd.profiler.profile(use_kineto=True).config()
        with _kineto_silenced():
            self._open()
        for watch in BOUNDARIES:
            _recorder.set_callbacks(*watch, on_enter=self._next_window, pause_ns=WINDOW_NS)
        _recorder.set_callbacks(*watches.RANGE_BEGIN, on_enter=self._begin_range)
        _recorder.set_callbacks(*watches.RANGE_END, on_return=self._end_range)
        _recorder.set_callbacks(*watches.PROFILER_START, on_enter=lambda _: self._step_aside())
        process.before_abrupt_exit.append(self._close)
        os.register_at_fork(
            before=self._close, after_in_parent=self._resume, after_in_child=self._leave_to_parent
        )

    def stop(self) -> None:
        for watch in (*BOUNDARIES, watches.RANGE_BEGIN, watches.RANGE_END, watches.PROFILER_START):
            _recorder.set_callbacks(*watch)
        process.before_abrupt_exit.remove(self._close)
        self._close()
        self._owner = None

    def _is_owner(self) -> bool:
        return self._owner == (os.getpid(), threading.get_ident())

    def _open(self) -> None:
        if self._is_owner() and not self._is_open and not _job_is_profiling():
            _autograd._prepare_profiler(self._config, ACTIVITIES)
            _autograd._enable_profiler(self._config, ACTIVITIES, SCOPES)
            _recorder.open_window()
            self._is_open = True

    def _close(self) -> None:
        if self._is_owner() and self._is_open:
            self._is_open = False
            _recorder.close_window()
            _recorder.record_window(_autograd._disable_profiler().events())

    def _next_window(self, frame: FrameType | None) -> None:
        if not _inside_operator(frame):
            self._close()
            self._open()

    def _resume(self) -> None:
        self._next_window(sys._getframe())

    def _step_aside(self) -> None:
        if self._is_open and self._is_owner():
            self._close()
            self._owner = None
            _recorder.count_loss("operators_missing")

    def _leave_to_parent(self) -> None:
        """The profiler is not known to survive a fork."""
        if self._owner is not None:
            _recorder.count_loss("operators_missing")

    def _begin_range(self, frame: FrameType) -> None:
        manager = frame.f_locals["self"]
        if isinstance(manager, torch.autograd.profiler.record_function):
            span = _recorder.Span(manager.name)
            self._ranges[id(manager)] = (span, _recorder.ticks())
            span.__enter__()
        else:  # Any other manager in that file starts a profiler.
            self._step_aside()

    def _end_range(self, frame: FrameType) -> None:
        span, start = self._ranges.pop(id(frame.f_locals["self"]), (None, 0))
        if span is not None:
            span.__exit__()
            if (
                number := span._name.removeprefix(STEP_PREFIX)
            ) != span._name and number.isdecimal():
                _recorder.profiler_step(int(number), start)


def _job_is_profiling() -> bool:
    return bool(_autograd._profiler_enabled())

"""Operators or GPU activity from torch.profiler, in windows of about a second."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType

import torch
from torch._C import _autograd, _profiler

from tracewick import _recorder
from tracewick.hooks import gpu, process
from tracewick.hooks import torch_watches as watches

WINDOW_NS = 10**9
DRAIN_SECONDS = 1.0
BOUNDARIES = (watches.MODULE_CALL, watches.NEXT_BATCH, watches.OPTIMIZER_STEP)
# Python that runs inside an operator has one of these among its callers.
INSIDE_OPERATOR = ("/torch/_ops.py", "/torch/autograd/function.py", "/torch/autograd/graph.py")
# Without record_function: a range that outlived its window would write to freed memory.
SCOPES = {_profiler.RecordScope.FUNCTION, _profiler.RecordScope.BACKWARD_FUNCTION}
# Kineto can tell which thread made a launch only if it has seen an operator there.
SCOPES_FOR_THREADS = {_profiler.RecordScope.BACKWARD_FUNCTION}
ACTIVITIES = {"cuda": "CUDA", "xpu": "XPU", "mtia": "MTIA"}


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


def _wait_for_stream(device: str) -> None:
    """Work that runs past a window's end is lost. A plain synchronize could wait for ever."""
    deadline = time.monotonic() + DRAIN_SECONDS
    with contextlib.suppress(AttributeError, RuntimeError):
        stream = getattr(torch, device).current_stream()
        while not stream.query() and time.monotonic() < deadline:
            time.sleep(0.0005)


class Fallback:
    """torch.profiler belongs to the thread that started it, and steps aside for the job's own."""

    def __init__(self, operators: bool, device: str | None = None) -> None:
        self._operators = operators
        self._devices = [device] if device else []
        self._owner: tuple[int, int] | None = (os.getpid(), threading.get_ident())
        self._is_open = False
        self._config = torch.autograd.profiler.profile(use_kineto=True).config()
        with _kineto_silenced():
            self._open()
        for watch in BOUNDARIES:
            _recorder.set_callbacks(*watch, on_enter=self._next_window, pause_ns=WINDOW_NS)
        # Any other manager in that file starts a profiler.
        ranges = _recorder.Ranges(
            torch.autograd.profiler.record_function, self.step_aside, operators
        )
        _recorder.set_callbacks(*watches.RANGE_BEGIN, on_enter=ranges.entered)
        if operators:
            _recorder.set_callbacks(*watches.RANGE_END, on_return=ranges.left)
        process.before_abrupt_exit.append(self._close)
        os.register_at_fork(
            before=self._close, after_in_parent=self._resume, after_in_child=self._leave_to_parent
        )

    @property
    def is_running(self) -> bool:
        return self._owner is not None and self._owner[0] == os.getpid()

    def add_device(self, device: str) -> bool:
        self._devices.append(device)
        self._next_window(sys._getframe())
        return self.is_running

    def step_aside(self) -> None:
        if self._is_open and self._is_owner():
            self._close()
            self._owner = None
            if self._operators:
                _recorder.count_loss("operators_missing")
            if self._devices:
                _recorder.count_loss("gpu_left_to_profiler")

    def stop(self) -> None:
        for watch in (*BOUNDARIES, watches.RANGE_BEGIN, watches.RANGE_END):
            _recorder.set_callbacks(*watch)
        process.before_abrupt_exit.remove(self._close)
        self._close()
        if self._is_open and self._devices and self.is_running:
            _recorder.count_loss("gpu_not_drained")  # Only its own thread can close a window.
        self._owner = None

    def _is_owner(self) -> bool:
        return self._owner == (os.getpid(), threading.get_ident())

    def _open(self) -> None:
        if self._is_owner() and not self._is_open and not _job_is_profiling():
            names = ["CPU", *(ACTIVITIES.get(device, "PrivateUse1") for device in self._devices)]
            activities = {getattr(_profiler.ProfilerActivity, name) for name in names}
            _autograd._prepare_profiler(self._config, activities)
            scopes = SCOPES if self._operators else SCOPES_FOR_THREADS
            _autograd._enable_profiler(self._config, activities, scopes)
            _recorder.open_window()
            self._is_open = True

    def _close(self) -> None:
        if self._is_owner() and self._is_open:
            self._is_open = False
            if self._devices and not gpu.is_capturing_graph():
                for device in self._devices:
                    _wait_for_stream(device)
            _recorder.close_window()
            _recorder.record_window(_autograd._disable_profiler().events(), self._operators)

    def _next_window(self, frame: FrameType | None) -> None:
        if not _inside_operator(frame) and not gpu.is_capturing_graph():
            self._close()
            self._open()

    def _resume(self) -> None:
        self._next_window(sys._getframe())

    def _leave_to_parent(self) -> None:
        """The profiler is not known to survive a fork."""
        if self._owner is not None and self._operators:
            _recorder.count_loss("operators_missing")


def _job_is_profiling() -> bool:
    return bool(_autograd._profiler_enabled())

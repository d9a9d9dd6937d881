"""GPU activity from torch.profiler, in windows of about a second."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from types import FrameType

import torch
from torch._C import _autograd, _profiler

from tracewick import _recorder
from tracewick.job.hooks import gpu, graphs, process, threads
from tracewick.job.hooks import torch_watches as watches

WINDOW_NS = 10**9
# A window that meets no boundary is closed after this long, wherever the main thread is.
LONGEST_WINDOW_SECONDS = 5.0
DRAIN_SECONDS = 1.0
BOUNDARIES = (watches.MODULE_CALL, watches.NEXT_BATCH, watches.OPTIMIZER_STEP, *watches.BACKWARDS)
# Python that runs inside an operator has one of these among its callers.
INSIDE_OPERATOR = ("/torch/_ops.py", "/torch/autograd/function.py", "/torch/autograd/graph.py")
# Kineto can tell which thread made a launch only if it has seen an operator on that thread. It
# holds those operators until the window closes, which is why each backward pass is a boundary.
SCOPES = {_profiler.RecordScope.BACKWARD_FUNCTION}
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
    """Keeps Kineto from logging each window in the job's output. It reads the variable once."""
    ours = "KINETO_LOG_LEVEL" not in os.environ
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    try:
        yield
    finally:
        if ours:
            del os.environ["KINETO_LOG_LEVEL"]


def _wait_for_stream(device: str) -> None:
    """Waits briefly for the stream, since work that runs past a window's end is lost.

    It polls, because a plain synchronize could wait for ever.
    """
    deadline = time.monotonic() + DRAIN_SECONDS
    with contextlib.suppress(AttributeError, RuntimeError):
        stream = getattr(torch, device).current_stream()
        while not stream.query() and time.monotonic() < deadline:
            time.sleep(0.0005)


class _ThreadLife:
    """An object in a thread's locals. It is finalised on that thread, as the thread ends."""


class Fallback:
    """Runs torch.profiler, and gives it up when the job starts its own.

    Only the thread that started the profiler can use it.
    """

    def __init__(self, device: str) -> None:
        self._devices = [device]
        self._owner: tuple[int, int] | None = (os.getpid(), threading.get_ident())
        self._is_open = False
        self._windows = 0
        self._is_on_main_thread = threading.get_native_id() == os.getpid()
        self._config = torch.autograd.profiler.profile(use_kineto=True).config()
        with _kineto_silenced():
            self._open()
        for watch in BOUNDARIES:
            _recorder.set_callbacks(*watch, on_enter=self._next_window, pause_ns=WINDOW_NS)
        # Every context manager in that file except `record_function` starts a profiler.
        on_enter = _recorder.unless_self_is(
            torch.autograd.profiler.record_function, self.step_aside
        )
        _recorder.set_callbacks(*watches.MANAGER_ENTERED, on_enter=on_enter)
        graphs.listeners.append(self._avoid_graphs)
        process.before_abrupt_exit.append(self._close)
        process.after_failed_exit.append(self._resume)
        os.register_at_fork(before=self._close, after_in_parent=self._resume)
        if not self._is_on_main_thread:
            # A window that outlives its thread is lost, and crashes torch 2.6 at exit.
            self._locals = threading.local()
            self._locals.life = _ThreadLife()
            weakref.finalize(self._locals.life, self._close)
        threads.start(self._watch_windows)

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
            _recorder.count_loss("gpu_left_to_profiler")

    def stop(self) -> None:
        for watch in (*BOUNDARIES, watches.MANAGER_ENTERED):
            _recorder.set_callbacks(*watch)
        graphs.listeners.remove(self._avoid_graphs)
        process.before_abrupt_exit.remove(self._close)
        process.after_failed_exit.remove(self._resume)
        self._close()
        if self._is_open and self.is_running:
            _recorder.count_loss("gpu_not_drained")  # Only its own thread can close a window.
        self._owner = None

    def _is_owner(self) -> bool:
        return self._owner == (os.getpid(), threading.get_ident())

    def _avoid_graphs(self, is_building: bool) -> None:
        """Keeps windows closed while a CUDA graph is built.

        A graph that is captured within a window would give no kernels in later windows.
        """
        if _inside_operator(sys._getframe()):
            return
        if is_building:
            self._close(waits=True)
        else:
            self._open()

    def _open(self) -> None:
        if self._is_owner() and not self._is_open and not _job_is_profiling():
            names = ["CPU", *(ACTIVITIES.get(device, "PrivateUse1") for device in self._devices)]
            activities = {getattr(_profiler.ProfilerActivity, name) for name in names}
            _autograd._prepare_profiler(self._config, activities)
            _autograd._enable_profiler(self._config, activities, SCOPES)
            _recorder.open_window()
            self._windows += 1
            self._is_open = True

    def _close(self, waits: bool = False) -> None:
        if self._is_owner() and self._is_open:
            self._is_open = False
            if waits or not gpu.is_capturing_graph():
                for device in self._devices:
                    _wait_for_stream(device)
            _recorder.close_window()
            _recorder.record_window(_autograd._disable_profiler().events())

    def _next_window(self, frame: FrameType | None) -> None:
        if not _inside_operator(frame) and not gpu.is_capturing_graph():
            self._close()
            self._open()

    def _watch_windows(self) -> None:
        """Ends windows that last too long.

        The profiler's memory, and the pause in which we read it, grow with a window's length.
        """
        counted = None
        while self.is_running:
            window = self._windows
            threads.sleep(LONGEST_WINDOW_SECONDS)
            if not self._is_open or self._windows != window:
                continue
            if self._is_on_main_thread:
                _recorder.call_on_main_thread(self._end_long_window)
            elif counted != window:  # Python can interrupt only the main thread.
                counted = window
                _recorder.count_loss("gpu_long_windows")

    def _end_long_window(self) -> None:
        if self._is_open:
            self._resume()

    def _resume(self) -> None:
        self._next_window(sys._getframe())


def _job_is_profiling() -> bool:
    return bool(_autograd._profiler_enabled())

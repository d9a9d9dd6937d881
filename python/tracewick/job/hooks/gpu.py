"""Decides when and how this process's GPU activity is captured."""

from __future__ import annotations

import os
import sys

from tracewick import _recorder
from tracewick.job.hooks import graphs, process
from tracewick.notice import notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

LIBRARY_VARIABLE = "TRACEWICK_GPU_LIBRARY"
INJECTED = os.path.join(os.path.dirname(_recorder.__file__), "libtracewick_injected.so")
NVIDIA_FILES = ("/dev/nvidiactl", "/dev/dxg")
AMD_FILE = "/dev/kfd"
DEVICES = ("cuda", "xpu", "mtia")
PROFILER_STOP = ("/torch/autograd/profiler.py", "_run_on_profiler_stop")
# These attributes select torch's own back end for CUPTI. It has had both names since 2.13.
TORCH_MONITORS = ("_use_cuspy", "_use_cupti_monitor")
NVTX = "/torch/cuda/nvtx.py"
SDK_ROCTX = "librocprofiler-sdk-roctx"
PATIENCE_MS = 3000
# torch.profiler would fail for the same reasons.
LOSSES_WITHOUT_FALLBACK = ("gpu_no_driver", "gpu_forked")

_current: Capture | None = None


class Capture:
    """Waits until torch initialises a device, so that a job without one pays nothing."""

    def __init__(self, mode: str, use_profiler: Callable[[str], bool]) -> None:
        self.source = ""  # The library in use, or why there is none.
        self._mode = mode
        self._use_profiler = use_profiler
        self._library = "" if mode == "torch" else os.environ.get(LIBRARY_VARIABLE, "")
        self._begun: set[str] = set()
        self._is_native = False
        self._is_paused = False
        self._stopped_for_exit = False
        self._job_is_profiling = False
        self._job_has_profiled = False
        self._is_left_for_good = False
        self._exported: list[str] = []

    def begin_early(self) -> None:
        """Begins at once if the user names a library, so that programs without torch work too."""
        if self._library:
            self._export("NVTX_INJECTION64_PATH")
            self._begin("cuda")

    def before_torch(self, folder: str) -> None:
        """Offers our tool to rocprofiler-sdk, which accepts tools only while torch loads.

        A tool makes the SDK start before Kineto is loaded, which can lock out the job's own
        torch.profiler. So only the mode `native` offers the tool.
        """
        if self._mode == "native" and not self._library and os.path.exists(AMD_FILE):
            from tracewick.job.hooks import gpu_libraries

            if gpu_libraries.links_rocprofiler(folder):
                self._export("ROCP_TOOL_LIBRARIES", joins_others=True)

    def after_torch(self, torch: Any) -> None:
        # With this variable set, a child that cannot find the SDK would die.
        self._withdraw("ROCP_TOOL_LIBRARIES")
        if self._mode == "native" or any(map(os.path.exists, NVIDIA_FILES)):
            self._export("NVTX_INJECTION64_PATH")
        self._job_is_profiling = self._job_has_profiled = (
            torch.autograd.profiler._is_profiler_enabled
        )
        for device in DEVICES:
            self._begin_with(device, getattr(torch, device, None))
        if self._mode == "torch" and torch._C._get_privateuse1_backend_name() != "privateuseone":
            self._begin(torch._C._get_privateuse1_backend_name())

    def step_aside(self) -> None:
        """Pauses capture, because the job's torch.profiler needs the vendor's library to itself."""
        self._job_is_profiling = self._job_has_profiled = True
        if self._is_native:
            self.stop_native()
            _recorder.forget_gpu_stall()  # We could not see the stall end.
            self._pause()

    def leave_for_good(self) -> None:
        """Stops capture for a profiler that keeps the library after its profile has ended.

        torch's own monitor and Proton both do that.
        """
        self._is_left_for_good = True
        self.step_aside()

    def resume(self, frame: FrameType) -> None:
        if frame.f_back is None or frame.f_back.f_code.co_name != "__exit__":
            return  # The profiler has yet to collect its records.
        if self._is_left_for_good:
            return
        self._job_is_profiling = False
        if self._is_paused:
            self._is_paused = False
            self._start_native()

    def stop_native(self) -> None:
        if self._is_native:
            self._is_native = False
            _recorder.stop_gpu(0 if is_capturing_graph() else PATIENCE_MS)

    def before_exit(self) -> None:
        self._stopped_for_exit = self._is_native
        self.stop_native()

    def after_failed_exit(self) -> None:
        if self._stopped_for_exit:
            self._start_native()

    def end(self) -> None:
        self.stop_native()
        for variable in list(self._exported):
            self._withdraw(variable)

    def _begin_with(self, device: str, module: Any) -> None:
        once_initialised(module, lambda: self._begin(device))

    def _begin(self, device: str) -> None:
        if self is not _current or device in self._begun:
            return
        self._begun.add(device)
        try:
            if self._mode == "torch" or (self._mode == "auto" and device != "cuda"):
                self._start_profiler(device)
            elif device == "cuda":
                self._start_native()
        except Exception as error:  # torch would raise it in the job.
            notice(f"GPU activity is not recorded: {error!r}")
            _recorder.count_loss("source_failed")

    def _pause(self) -> None:
        self._is_paused = True
        _recorder.count_loss("gpu_left_to_profiler")

    def _start_native(self) -> None:
        from tracewick.job.hooks import gpu_libraries

        if self._job_is_profiling:
            self._pause()
            return
        library = self._library or gpu_libraries.find()
        if self._job_has_profiled and not gpu_libraries.survives_profiler(library):
            if not self.source:
                _recorder.count_loss("gpu_left_to_profiler")
            return
        if gpu_libraries.is_rocprofiler(library):
            # The SDK sees only the ranges of its own ROCTX library. Unless torch links that
            # library, torch calls roctracer's ROCTX.
            follow_nvtx(self._mode != "native" or not _recorder.loaded_library(SDK_ROCTX))
        if tool := gpu_libraries.other_tool():
            loss, self.source = "gpu_other_profiler", f"the job runs under {tool}"
        elif self._mode == "auto" and not self._library and gpu_libraries.is_rocprofiler(library):
            self.source = "rocprofiler-sdk is left to it; `--gpu native` takes it over"
            self._fall_back()
            return
        else:
            may_force = self._mode == "native" or bool(self._library)
            loss, self.source = _recorder.start_gpu(os.fsencode(library), may_force)
        self._is_native = not loss
        if not loss:
            return
        _recorder.count_loss(loss)
        # A subscriber that we cannot name is most likely torch.profiler, from an earlier session.
        in_the_way = tool or "triton.profiler" in sys.modules
        if (
            self._mode == "auto"
            and "torch" in sys.modules
            and not (in_the_way or loss in LOSSES_WITHOUT_FALLBACK)
        ):
            self._fall_back()
        else:
            notice(f"GPU activity is not recorded: {self.source}")

    def _fall_back(self) -> None:
        notice(f"GPU activity comes from torch.profiler, at a higher cost: {self.source}")
        self._start_profiler("cuda")

    def _start_profiler(self, device: str) -> None:
        is_running = not self._job_is_profiling and self._use_profiler(device)
        _recorder.count_loss("gpu_from_torch" if is_running else "gpu_left_to_profiler")

    def _export(self, variable: str, joins_others: bool = False) -> None:
        """Sets a variable for this process's libraries, but not in the job's `os.environ`."""
        others = os.environ.get(variable, "")
        if INJECTED not in others and (joins_others or not others):
            os.putenv(variable, f"{others}:{INJECTED}".lstrip(":"))
            self._exported.append(variable)

    def _withdraw(self, variable: str) -> None:
        if variable in self._exported:
            self._exported.remove(variable)
            if variable in os.environ:
                os.putenv(variable, os.environ[variable])
            else:
                os.unsetenv(variable)

    def forget_in_child(self) -> None:
        """No vendor call is safe in a fork, and CUDA itself does not work there."""
        self._is_native = self._is_paused = False


def uses_own_monitor(profile: object) -> bool:
    """Whether a `torch.profiler.profile` uses torch's own back end for CUPTI."""
    return any(getattr(profile, name, False) for name in TORCH_MONITORS)


def follow_nvtx(on: bool) -> None:
    """Takes the ranges of `torch.cuda.nvtx` from its Python functions."""
    _recorder.set_role(NVTX, "range_push", "range push" if on else "none")
    _recorder.set_role(NVTX, "range_pop", "range pop" if on else "none")


def once_initialised(module: Any, begin: Callable[[], None]) -> None:
    """Calls `begin` once the device is initialised. `module` is like `torch.cuda`, or None."""
    if module is not None and module.is_initialized():
        begin()
    elif hasattr(module, "_queued_calls"):
        # `_lazy_call` does the same, but would also read the source of the whole stack.
        module._queued_calls.append((begin, []))


def is_capturing_graph() -> bool:
    """Whether a CUDA graph is being captured. Waiting for the device would spoil that graph."""
    if graphs.is_building():
        return True
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    try:
        return bool(cuda and cuda.is_initialized() and cuda.is_current_stream_capturing())
    except RuntimeError:
        return False


def current() -> Capture | None:
    return _current


def install(mode: str, use_profiler: Callable[[str], bool]) -> None:
    """`use_profiler(device)` has torch.profiler record that device, and says whether it does."""
    global _current
    # This declares the function early enough for a later recording too.
    _recorder.set_callbacks(*PROFILER_STOP)
    follow_nvtx(False)
    graphs.install()
    if mode == "off":
        return
    graphs.listeners.append(_recorder.set_building_graphs)
    capture = _current = Capture(mode, use_profiler)
    os.register_at_fork(after_in_child=capture.forget_in_child)
    process.before_abrupt_exit.append(capture.before_exit)
    process.after_failed_exit.append(capture.after_failed_exit)
    _recorder.set_callbacks(*PROFILER_STOP, on_return=capture.resume)
    capture.begin_early()


def remove() -> None:
    global _current
    capture, _current = _current, None
    if capture is not None:
        graphs.listeners.remove(_recorder.set_building_graphs)
        process.before_abrupt_exit.remove(capture.before_exit)
        process.after_failed_exit.remove(capture.after_failed_exit)
        _recorder.set_callbacks(*PROFILER_STOP)
        capture.end()

"""Has the recorder follow tensors' memory: a GPU's totals always, and each block on request."""

from __future__ import annotations

import os

from tracewick import _recorder
from tracewick.job.hooks import gpu
from tracewick.notice import notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from ctypes import PyDLL
    from typing import Any

_undo: list[Callable[[], object]] = []


def _give_up(message: str) -> None:
    notice(message)
    _recorder.count_loss("source_failed")


def load_gpu_adapter(torch: Any) -> PyDLL:
    """Raises `adapters.Unavailable`."""
    from pathlib import Path

    from tracewick.job.hooks import adapters

    if torch.version.hip:
        folders = [Path(os.environ.get("ROCM_PATH", "/opt/rocm")) / "include"]
        flags = ["-DUSE_ROCM", "-D__HIP_PLATFORM_AMD__", "-lc10_hip"]
    else:
        packages = Path(torch.__file__).parent.parent
        folders = sorted(packages.glob("nvidia/*/include"))
        # Before CUDA 13, only Triton's package has some headers that the CUDA runtime's headers
        # include.
        folders += [packages / "triton/backends/nvidia/include"]
        folders += [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"]
        flags = ["-lc10_cuda"]
    return adapters.load("gpu_allocations", [*(f"-isystem{one}" for one in folders), *flags])


def _follow_gpus(torch: Any, wants_all: bool) -> None:
    from tracewick.job.hooks import adapters

    devices = range(torch._C._cuda_getDeviceCount())
    describe = getattr(torch.cuda, "_get_device_properties", None)
    if describe and devices:
        _recorder.note_fact(0, "gpu", describe(0).name)
    # Other allocators ask the driver for their statistics, which may be forbidden while a graph is
    # captured.
    if torch._C._cuda_getAllocatorBackend() != "native":
        if wants_all:
            _give_up("allocations on GPUs are not recorded: that needs torch's native allocator")
        return
    capacities = [describe(device).total_memory if describe else 0 for device in devices]
    _recorder.sample_device_memory(torch._C._cuda_memoryStats, capacities)
    try:
        library = load_gpu_adapter(torch)
    except adapters.Unavailable as reason:
        if wants_all:
            _give_up(f"allocations on GPUs are not recorded: {reason}")
        return
    library.tracewick_attach(len(devices))
    _undo.append(library.tracewick_detach)


def _count_devices() -> None:
    from tracewick.job.hooks import adapters

    library = adapters.load("memory")
    library.tracewick_detach()  # The job may use two kinds of device.
    if library.tracewick_attach_devices():
        _undo.append(library.tracewick_detach)
    else:
        _give_up("the counters of GPUs' memory are not recorded: they need torch 2.9 or later")


def attach(torch: Any, wants_all: bool, wants_gpus: bool, is_fresh: bool) -> None:
    """Call this after attaching to the operators.

    `is_fresh` says that no tensor can exist yet, so that all memory will be counted.
    """
    is_on = True

    def stop() -> None:
        nonlocal is_on
        is_on = False
        _recorder.take_census()
        _recorder.follow_all_allocations(False, False)

    def on_first_use(kind: str, begin: Callable[[], None]) -> None:
        def begin_safely() -> None:
            try:
                if is_on:
                    begin()
            except Exception as error:  # torch would raise it in the job.
                _give_up(f"the memory of GPUs is not recorded: {error!r}")

        gpu.once_initialised(getattr(torch, kind, None), begin_safely)

    _undo.append(stop)
    if wants_all:
        if not _recorder.follow_all_allocations(True, is_fresh):
            _give_up(
                "tensor memory on the CPU is not recorded: that needs a C++ compiler for the "
                "operators adapter, and torch's own allocator"
            )
        for kind in ("cuda", "xpu"):
            on_first_use(kind, _count_devices)
    if (wants_all or wants_gpus) and hasattr(torch._C, "_cuda_memoryStats"):
        on_first_use("cuda", lambda: _follow_gpus(torch, wants_all))


def remove() -> None:
    while _undo:
        _undo.pop()()

"""Has the history sample what torch's allocator holds on the GPUs, once the job uses one."""

from __future__ import annotations

from tracewick import _recorder
from tracewick.job.hooks import gpu
from tracewick.notice import notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def attach(torch: Any) -> None:
    def begin() -> None:
        try:
            # Other back ends ask the driver, which a graph's capture may not allow.
            if torch._C._cuda_getAllocatorBackend() == "native":
                devices = torch._C._cuda_getDeviceCount()
                _recorder.sample_device_memory(torch._C._cuda_memoryStats, devices)
        except Exception as error:  # torch would hand it to the job.
            notice(f"the memory of GPUs is not recorded: {error!r}")
            _recorder.count_loss("source_failed")

    if hasattr(torch._C, "_cuda_memoryStats"):
        gpu.once_initialised(torch.cuda, begin)

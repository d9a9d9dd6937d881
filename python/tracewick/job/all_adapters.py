"""Builds the adapters ahead of time, so that no job waits for one."""

import torch

from tracewick.job.guard import groups
from tracewick.job.hooks import adapters, memory

DISTRIBUTED = ("collectives", "guard")


def _obstacle_to(name: str) -> str:
    if name in DISTRIBUTED and not torch.distributed.is_available():
        return "this torch has no torch.distributed"
    try:
        if name == "guard":
            groups.load()
        elif name == "gpu_allocations":
            memory.load_gpu_adapter(torch)
        else:
            adapters.load(name)
    except adapters.Unavailable as reason:
        return str(reason)
    return ""


def build_all() -> dict[str, str]:
    """Builds every adapter, including those that failed before.

    Returns for each adapter the reason why it is not built, or an empty text.
    """
    adapters.forget_failures()
    has_gpus = bool(torch.version.cuda or torch.version.hip)
    wanted = (name for name in adapters.names() if has_gpus or name != "gpu_allocations")
    return {name: _obstacle_to(name) for name in wanted}

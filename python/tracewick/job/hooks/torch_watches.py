"""Tells the recorder which of torch's functions matter, and attaches to torch once it is there."""

from __future__ import annotations

import os
import sys

from tracewick import _recorder
from tracewick.job.hooks import collectives, gpu, memory, process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    from tracewick.job.hooks.torch_fallback import Fallback
    from tracewick.settings.recording import Settings

LOADER = "/torch/utils/data/dataloader.py"
OPTIMIZER = "/torch/optim/optimizer.py"
PROFILER = "/torch/autograd/profiler.py"
MODULE_CALL = ("/torch/nn/modules/module.py", "_call_impl")
NEXT_BATCH = (LOADER, "__next__")
OPTIMIZER_STEP = (OPTIMIZER, "wrapper")
BACKWARDS = [("/torch/autograd/__init__.py", name) for name in ("backward", "grad")]
MANAGER_ENTERED = (PROFILER, "__enter__")
PROFILER_START = (PROFILER, "_prepare_trace")
PROFILE_PREPARED = ("/torch/profiler/profiler.py", "prepare_trace")
# These start Proton's and JAX's profilers. Each needs CUPTI, which allows only one subscriber.
OTHER_PROFILERS = (
    ("/triton/profiler/profile.py", "start"),
    ("/jax/_src/profiler.py", "start_trace"),
)

_is_attached = False
_detach: Callable[[], None] | None = None
_fallback: Fallback | None = None


def install(settings: Settings) -> None:
    _recorder.set_role(*NEXT_BATCH, "data wait", "DataLoader wait")
    _recorder.set_role(LOADER, "_get_iterator", "data wait", "DataLoader start")
    _recorder.set_role(*OPTIMIZER_STEP, "optimizer step")
    _recorder.set_role("/amp/grad_scaler.py", "_maybe_opt_step", "scaled step")
    _recorder.set_role(OPTIMIZER, "__init__", "new optimizer")
    _recorder.set_role("/torch/autograd/graph.py", "_engine_run_backward", "backward")
    _recorder.set_role(OPTIMIZER, "zero_grad", "loop sign")
    _recorder.set_role(*MODULE_CALL, "module call")
    _recorder.set_callbacks("/torch/utils/data/_utils/worker.py", "_worker_loop", _name_worker)
    # A function must be declared before its first call, and the fallback may need these.
    for watch in (MANAGER_ENTERED, *BACKWARDS):
        _recorder.set_callbacks(*watch)
    _recorder.set_callbacks(*PROFILER_START, on_enter=_make_way_for_profiler)
    _recorder.set_callbacks(*PROFILE_PREPARED, on_enter=_make_way_for_monitor)
    for watch in OTHER_PROFILERS:
        _recorder.set_callbacks(*watch, on_enter=_make_way_for_good)
    wants_gpu = not settings.annotations_only or settings.gpu != "auto"
    gpu.install(settings.gpu if wants_gpu else "off", _record_device)

    def before_import(frame: FrameType) -> None:
        if frame.f_globals.get("__name__") == "torch" and (capture := gpu.current()):
            capture.before_torch(os.path.dirname(frame.f_code.co_filename))

    def on_import(frame: FrameType) -> None:
        if frame.f_globals.get("__name__") == "torch":
            _attach(settings, is_fresh=True)

    _recorder.set_callbacks("/torch/__init__.py", "<module>", before_import, on_import)
    if hasattr(sys.modules.get("torch"), "autograd"):
        _attach(settings, is_fresh=False)
    collectives.install()


def remove() -> None:
    global _is_attached, _detach, _fallback
    memory.remove()
    gpu.remove()
    collectives.remove()
    detach, fallback = _detach, _fallback
    _is_attached, _detach, _fallback = False, None, None
    if detach is not None:
        detach()
    if fallback is not None:
        fallback.stop()


def _make_way_for_profiler(_: FrameType) -> None:
    if _fallback is not None:
        _fallback.step_aside()
    if capture := gpu.current():
        capture.step_aside()


def _make_way_for_monitor(frame: FrameType) -> None:
    """Handles torch's own back end for CUPTI, which starts before `PROFILER_START`."""
    if gpu.uses_own_monitor(frame.f_locals.get("self")):
        _make_way_for_good(frame)


def _make_way_for_good(frame: FrameType) -> None:
    _make_way_for_profiler(frame)
    if capture := gpu.current():
        capture.leave_for_good()


def _record_device(device: str) -> bool:
    """Records a device through torch.profiler, of which a process can have only one."""
    global _fallback
    from tracewick.job.hooks.torch_fallback import Fallback

    if _fallback is None:
        _fallback = Fallback(device)
        return _fallback.is_running
    return _fallback.add_device(device)


def _name_worker(frame: FrameType) -> None:
    process.rename(f"DataLoader worker {frame.f_locals.get('worker_id', '')}".rstrip())


def _attach(settings: Settings, is_fresh: bool) -> None:
    """`is_fresh` says that torch has only just been imported."""
    global _is_attached, _detach
    if _is_attached:
        return
    _is_attached = True
    from tracewick.job.hooks import operators

    _detach = operators.attach(settings)
    memory.attach(
        sys.modules["torch"], "memory" in settings.extras, settings.gpu != "off", is_fresh
    )
    if capture := gpu.current():
        capture.after_torch(sys.modules["torch"])

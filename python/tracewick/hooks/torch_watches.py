"""Tells the recorder which of torch's functions matter, and attaches to torch once it is there."""

from __future__ import annotations

import os
import sys

from tracewick import _recorder
from tracewick.hooks import collectives, extras, gpu, process
from tracewick.notice import notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    from tracewick.hooks.torch_fallback import Fallback
    from tracewick.settings import Settings

LOADER = "/torch/utils/data/dataloader.py"
OPTIMIZER = "/torch/optim/optimizer.py"
PROFILER = "/torch/autograd/profiler.py"
MODULE_CALL = ("/torch/nn/modules/module.py", "_call_impl")
NEXT_BATCH = (LOADER, "__next__")
OPTIMIZER_STEP = (OPTIMIZER, "wrapper")
RANGE_BEGIN = (PROFILER, "__enter__")
RANGE_END = (PROFILER, "__exit__")
PROFILER_START = (PROFILER, "_prepare_trace")

_is_attached = False
_detach: Callable[[], None] | None = None
_fallback: Fallback | None = None


def install(settings: Settings) -> None:
    _recorder.set_role(*NEXT_BATCH, "data wait", "DataLoader wait")
    _recorder.set_role(LOADER, "_get_iterator", "data wait", "DataLoader start")
    _recorder.set_role(*OPTIMIZER_STEP, "optimizer step")
    _recorder.set_role(OPTIMIZER, "zero_grad", "loop sign")
    _recorder.set_role(*MODULE_CALL, "loop sign")
    _recorder.set_callbacks("/torch/utils/data/_utils/worker.py", "_worker_loop", _name_worker)
    # A function must be declared before its first call, and the fallback may need these.
    for watch in (RANGE_BEGIN, RANGE_END):
        _recorder.set_callbacks(*watch)
    _recorder.set_callbacks(*PROFILER_START, on_enter=_make_way_for_profiler)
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


def _record_device(device: str) -> bool:
    """Through torch.profiler, of which a process can have only one."""
    global _fallback
    from tracewick.hooks.torch_fallback import Fallback

    if _fallback is None:
        _fallback = Fallback(operators=False, device=device)
        return _fallback.is_running
    return _fallback.add_device(device)


def _name_worker(frame: FrameType) -> None:
    process.rename(f"DataLoader worker {frame.f_locals.get('worker_id', '')}".rstrip())


def _attach(settings: Settings, is_fresh: bool) -> None:
    """`is_fresh` if torch has only just been imported."""
    global _is_attached
    if _is_attached:
        return
    _is_attached = True
    _attach_operators(settings)
    if "memory" in settings.extras:
        extras.attach_memory(is_fresh)
    if capture := gpu.current():
        capture.after_torch(sys.modules["torch"])


def _attach_operators(settings: Settings) -> None:
    global _detach, _fallback
    from tracewick.hooks import adapters

    try:
        library = adapters.load("operators")
        if settings.annotations_only:
            library.tracewick_attach_ranges()
        else:
            library.tracewick_attach(settings.shapes)
        _detach = library.tracewick_detach
        return
    except adapters.Unavailable as reason:
        if settings.annotations_only:
            notice(f"record_function ranges are not recorded: {reason}")
            _recorder.count_loss("operators_missing")
            return
        notice(f"operators come from torch.profiler, at a higher cost and without shapes: {reason}")
    try:
        from tracewick.hooks.torch_fallback import Fallback

        _fallback = Fallback(operators=True)
        _recorder.count_loss("operators_from_fallback")
    except Exception as error:
        notice(f"operators are not recorded, as torch.profiler failed too: {error!r}")
        _recorder.count_loss("operators_missing")

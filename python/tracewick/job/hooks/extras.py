"""Switches on and off what `--extras`, `--watch` and `--annotations-only` ask for."""

from __future__ import annotations

import os
import sys

from tracewick import _recorder
from tracewick.notice import notice
from tracewick.settings import folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from tracewick.settings.recording import Settings

_samples_resources = False
_follows_forks = False
_detach_memory: Callable[[], None] | None = None


def install(settings: Settings) -> None:
    """Before the hooks on calls, which depend on it."""
    sources = os.fsencode(os.path.join(settings.folder, folder.SOURCES))
    _recorder.set_extras(list(settings.extras), settings.watch, settings.annotations_only, sources)
    if settings.annotations_only:
        _recorder.count_loss("annotations_only")
    if "print" in settings.extras and not _recorder.record_prints(True):
        notice("print is not recorded, since something has replaced the built-in function")
        _recorder.count_loss("source_failed")
    if "resources" in settings.extras:
        _sample_resources()


def remove() -> None:
    global _samples_resources, _detach_memory
    _samples_resources = False
    _recorder.sample_resources(False)
    _recorder.record_prints(False)
    for pattern in _recorder.finish_watching():
        notice(f"--watch {pattern} found no such variable in process {os.getpid()}")
    detach, _detach_memory = _detach_memory, None
    if detach is not None:
        detach()


def _sample_resources() -> None:
    global _samples_resources, _follows_forks
    _samples_resources = True
    _resume_sampling()
    if not _follows_forks:
        _follows_forks = True
        # Python warns of a fork in a process with threads.
        os.register_at_fork(
            before=lambda: _recorder.sample_resources(False),
            after_in_parent=_resume_sampling,
            after_in_child=_resume_sampling,
        )


def _resume_sampling() -> None:
    _recorder.sample_resources(_samples_resources)


def attach_memory(is_fresh: bool) -> None:
    """`is_fresh` if no tensor can exist yet, so that the count is of all memory."""
    global _detach_memory
    from tracewick.job.hooks import adapters

    try:
        library = adapters.load("memory")
    except adapters.Unavailable as reason:
        _give_up(f"tensor memory is not recorded: {reason}")
        return
    if not library.tracewick_attach_cpu(is_fresh):
        _give_up("tensor memory on the CPU is not recorded: its allocator cannot be wrapped")
    sees_devices = library.tracewick_attach_devices()

    def detach() -> None:
        library.tracewick_detach()
        # Only now is it known whether the job used one.
        if not sees_devices and sys.modules["torch"].cuda.is_initialized():
            _give_up("tensor memory on GPUs was not recorded: that needs torch 2.9 or later")

    _detach_memory = detach


def _give_up(message: str) -> None:
    notice(message)
    _recorder.count_loss("source_failed")

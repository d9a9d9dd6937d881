"""Switches on and off what `--extras`, `--watch` and `--annotations-only` ask for."""

from __future__ import annotations

import os

from tracewick import _recorder
from tracewick.notice import notice
from tracewick.settings import folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.settings.recording import Settings

_samples_resources = False
_follows_forks = False


def install(settings: Settings) -> None:
    """Call this before installing the hooks on calls, which depend on it."""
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
    global _samples_resources
    _samples_resources = False
    _recorder.sample_resources(False)
    _recorder.record_prints(False)
    for pattern in _recorder.finish_watching():
        notice(f"--watch {pattern} found no such variable in process {os.getpid()}")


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

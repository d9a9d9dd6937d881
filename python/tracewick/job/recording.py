"""Starts and stops this process's recording."""

from __future__ import annotations

import atexit
import gc
import os

from tracewick import _recorder
from tracewick.job import compiling
from tracewick.job.hooks import (
    children,
    endings,
    extras,
    greenlets,
    pausing,
    process,
    torch_watches,
)
from tracewick.notice import notice
from tracewick.settings import folder
from tracewick.settings.options import RECORDING
from tracewick.settings.recording import VARIABLE, Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tracewick.settings.options import Options

_current: Settings | None = None
_last_tried = ""


def _start(settings: Settings) -> bool:
    """Starts the recording. On failure it warns, and the job runs untraced."""
    global _current
    _current = settings
    try:
        process.install()
        if settings.owner:
            from tracewick.job import pruning

            pruning.install(settings)
        _recorder.start(
            os.fsencode(settings.folder),
            settings.max_bytes,
            settings.min_duration_ns,
            settings.max_depth,
            settings.include,
            settings.exclude,
            settings.snapshot_bytes,
            settings.budget,
            settings.steps,
        )
        endings.install()
        children.install(settings.folder)
        greenlets.install()
        extras.install(settings)
        torch_watches.install(settings)
        compiling.install()
        compiling.LEDGER.folds = not settings.show_compiler
        if not settings.annotations_only:
            gc.callbacks.append(_recorder.on_collection)
        # Exit handlers run in reverse order, so the job's own are still recorded.
        atexit.register(_stop_at_exit)
        if settings.show_compiler or not process.is_compile_worker():
            _recorder.hook_calls(os.path.dirname(_recorder.__file__) + os.sep, settings.c_calls)
        pausing.install()
        if settings.budget:
            from tracewick.job.hooks import pacing

            pacing.install()
    except Exception as error:
        notice(f"process {os.getpid()} is not recorded: {error}")
        _stop()
    return _current is not None


def _stop_at_exit() -> None:
    _recorder.expect_exit(False)
    _stop()


def _stop(raised: BaseException | None = None) -> None:
    """`raised` is the exception that ended a `with trace()` block, if any."""
    global _current
    if _current is None:
        return
    settings, _current = _current, None
    try:
        if raised is not None:
            endings.note_end_of_block(raised)
        endings.note_uncaught_exception()
        children.check_running()
        extras.remove()
        torch_watches.remove()
    except Exception as error:
        notice(f"the last operators may be missing: {error!r}")
    _recorder.stop()
    atexit.unregister(_stop_at_exit)
    if _recorder.on_collection in gc.callbacks:
        gc.callbacks.remove(_recorder.on_collection)
    if settings.owner:
        from tracewick.job import pruning

        pruning.finish()


def start_as_owner(settings: Settings) -> bool:
    """Records this process, and the children that it starts from now on, without a launcher."""
    from tracewick.job import pruning

    settings.owner, settings.owner_adopts = os.getpid(), pruning.adopts_orphans()
    os.environ[VARIABLE] = settings.encode()
    if _start(settings):
        return True
    del os.environ[VARIABLE]
    return False


def start_from_environment() -> None:
    """tracewick.pth calls this at start-up: in a venv twice, and again in each subinterpreter."""
    global _last_tried
    if _recorder.is_recording() or _last_tried == os.environ[VARIABLE]:
        return
    _last_tried = os.environ[VARIABLE]
    try:
        settings = Settings.decode(os.environ[VARIABLE])
    except ValueError as error:
        notice(f"process {os.getpid()} is not recorded: {error}")
        return
    _start(settings)


class trace:
    """Records the `with` block, on every thread, and the child processes started in it.

    The options are those of `tracewick run`. If `path` already holds something, the trace goes to
    the next free name beside it. Inside another recording, the block does nothing new.
    """

    path: str | None
    """The trace folder, once the block has begun; None if recording could not start."""

    def __init__(
        self, path: str | os.PathLike[str] | None = None, **given: Unpack[Options]
    ) -> None:
        from tracewick.settings.defaults import defaults

        self._wanted = None if path is None else os.fspath(path)
        try:
            usual = defaults(RECORDING)
        except ValueError as error:
            notice(f"the defaults are ignored: {error}")
            usual = {}
        self._settings = Settings(**{**usual, **given})
        self._started: list[bool] = []
        self.path = None

    def __enter__(self) -> trace:
        self._started.append(self._begin())
        return self

    def __exit__(
        self, kind: object = None, error: BaseException | None = None, traceback: object = None
    ) -> None:
        if self._started.pop():
            try:
                _stop(error)
            finally:  # The wait for the last pruning can be interrupted.
                os.environ.pop(VARIABLE, None)

    def _begin(self) -> bool:
        if _current is not None:
            self.path = _current.folder
            if self._wanted is not None:
                notice(f"already recording to {self.path}, so {self._wanted} is not written")
            return False
        self.path = None
        try:
            chosen = folder.claim_free_name(self._wanted or f"trace{folder.SUFFIX}")
            self._settings.use_folder(chosen)
        except OSError as error:
            notice(f"nothing is recorded: {error}. Give trace() a folder that you can write to.")
            return False
        if self._wanted not in (None, chosen):
            notice(f"{self._wanted} is taken, so this trace goes to {chosen}")
        if start_as_owner(self._settings):
            self.path = self._settings.folder
        return self.path is not None

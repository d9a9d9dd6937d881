"""Starts a pruner where there is no launcher to do it: under `trace()` and `attach`.

The *owner* is the process that began the recording. Its first worker process starts a pruner, which
detaches from its parent and lasts as long as the owner records. The worker does this because it has
only just begun, and so has no children or threads that could notice.

An owner that adopts orphans, such as a container's first process, would get that pruner as its
child. In that case, and once the owner has ended, a new worker process that finds the folder too
large runs one pass instead, and waits for it.

Like `settings.limit`, this module calls only built-in functions.
"""

from __future__ import annotations

import os
import sys
import time

from tracewick.job import unseen_child
from tracewick.job.hooks import threads
from tracewick.notice import notice
from tracewick.settings import limit, pruner_log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.settings.recording import Settings

# The pruner runs with -S, so that it is not recorded itself. It gets the package's folder as an
# argument, since under `attach` this Python need not have tracewick installed.
PROGRAM = """\
import sys
sys.path[:] = [*filter(None, sys.path), sys.argv[1]]
from tracewick.cli.pruning import without_launcher
without_launcher(*sys.argv[2:])"""
NEEDED_VARIABLES = ("PYTHONHOME", "LD_LIBRARY_PATH")
POLL_SECONDS = 0.01
PR_GET_CHILD_SUBREAPER = 37

_current: FolderKeeper | None = None
_installed = False


def adopts_orphans() -> bool:
    if os.getpid() == 1:
        return True
    # Importing ctypes takes milliseconds. A job without it cannot have become a subreaper.
    if (ctypes := sys.modules.get("ctypes")) is None:
        return False
    flag = ctypes.c_int()
    ctypes.CDLL(None).prctl(PR_GET_CHILD_SUBREAPER, ctypes.byref(flag), 0, 0, 0)
    return bool(flag.value)


def install(settings: Settings) -> None:
    global _current, _installed
    _current = FolderKeeper(settings)
    if not _installed:
        _installed = True
        os.register_at_fork(after_in_child=_after_fork)
    if os.getpid() != settings.owner:
        _current.on_new_worker(after_fork=False)


def finish() -> None:
    """Call this after the recording has stopped.

    The stop tells the pruner to make its last pass.
    """
    global _current
    keeper, _current = _current, None
    if keeper is not None and os.getpid() == keeper.owner:
        keeper.on_end()


def _after_fork() -> None:
    if _current is not None:
        _current.on_new_worker(after_fork=True)


class FolderKeeper:
    def __init__(self, settings: Settings) -> None:
        self.owner = settings.owner
        self._may_detach = not settings.owner_adopts
        self._limit = limit.Limit(settings.folder, settings.max_bytes)
        self._log_path = pruner_log.path_for(settings.folder, settings.owner)
        self._environment = {key: os.environ[key] for key in NEEDED_VARIABLES if key in os.environ}

    def on_new_worker(self, after_fork: bool) -> None:
        try:
            log = os.open(self._log_path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        except OSError:  # This process cannot record either, and reports that itself.
            return
        try:
            self._ensure_pruner(log, after_fork)
        except Exception as error:
            self._fail(log, error)
        try:
            if self._shares_stderr():
                self._relay(log, is_last_chance=False)
        except OSError:
            pass
        finally:
            os.close(log)

    def on_end(self) -> None:
        try:
            log = os.open(self._log_path, os.O_RDWR | os.O_APPEND)
        except OSError:  # No worker process was started.
            return
        try:
            if self._limit.may_be_passed() or self._limit.has_been_pruned():
                self._ensure_last_pass(log)
            self._relay(log, is_last_chance=True)
        except Exception as error:
            self._limit.count_failure()
            if self._limit.is_first_to_say(limit.FAILED, if_unknown=True):
                notice(self._limit.failure(error))
        finally:
            os.close(log)

    def _ensure_pruner(self, log: int, after_fork: bool) -> None:
        words = [word for word, _ in pruner_log.read(log)]
        if limit.FAILED in words or not pruner_log.try_lock(log):
            return
        if self._may_detach and self._limit.file_of(self.owner) is not None:
            if words.count(pruner_log.STARTED) - words.count(pruner_log.DONE) >= limit.MOST_STARTS:
                raise OSError(limit.KEEPS_ENDING)
            self._run(log, self.owner, after_fork)
        elif abs(time.time() - os.fstat(log).st_mtime) > self._limit.interval_seconds:
            if self._limit.may_be_passed():
                self._run(log, 0, after_fork)
            os.utime(log)

    def _ensure_last_pass(self, log: int) -> None:
        deadline = time.monotonic() + limit.WAITING_SECONDS
        while not pruner_log.try_lock(log):
            if time.monotonic() > deadline:
                raise OSError(limit.TOO_LONG)
            threads.sleep(POLL_SECONDS)
        is_done = pruner_log.DONE in [word for word, _ in pruner_log.read(log)[-1:]]
        if not is_done and self._limit.may_be_passed():
            self._run(log, 0, after_fork=False)

    def _run(self, log: int, owner: int, after_fork: bool) -> None:
        """Starts a pruner that follows `owner`. Raises OSError.

        If `owner` is 0, the pruner makes one pass, and this call waits for it.
        """
        python = sys.executable or ""
        if hasattr(sys, "frozen") or not python.rpartition("/")[2].startswith("python"):
            raise OSError(f"that needs a Python to run, and sys.executable is {python!r}")
        packages = __file__.rsplit("/", 3)[0]
        arguments = [packages, self._limit.folder, str(self._limit.max_bytes), str(owner)]
        command = [python, "-S", "-c", PROGRAM, *arguments]
        if owner:
            pruner_log.add(log, pruner_log.STARTED)
            self._limit.room.begin()
        seconds = limit.WAITING_SECONDS
        if status := unseen_child.run(command, self._environment, log, seconds, after_fork):
            raise OSError(limit.ended_with(status))

    def _fail(self, log: int, cause: Exception) -> None:
        """Logs the failure if the folder may be too large. Otherwise the next worker retries."""
        if self._limit.may_be_passed():
            pruner_log.add(log, limit.FAILED, self._limit.failure(cause))
            self._limit.count_failure()

    def _shares_stderr(self) -> bool:
        """Whether our stderr is the owner's. If not, it may be output that the job reads."""
        own, owners = os.fstat(2), os.stat(f"/proc/{self.owner}/fd/2")
        return (own.st_dev, own.st_ino) == (owners.st_dev, owners.st_ino)

    def _relay(self, log: int, is_last_chance: bool) -> None:
        for word, message in dict(pruner_log.read(log)).items():
            if message and self._limit.is_first_to_say(word, is_last_chance):
                notice(message)

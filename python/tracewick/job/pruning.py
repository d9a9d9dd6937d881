"""Has the folder pruned where there is no launcher to do it: under `trace()` and `attach`.

The *owner* is the process that began the recording. Its first helper starts a pruner, which is
then nobody's child, and lasts as long as the owner records. A helper that has only just begun has
no children or threads of its own that could notice.

An owner that adopts orphans, such as a container's first process, would get that pruner as its
child. There, and once the owner has gone, a new helper that finds the folder too large waits for
one pass instead.

Like `settings.limit`, this calls only built-in functions.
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

# With -S it is not recorded itself, and under `attach` this Python need not have tracewick.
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
    # Importing it takes milliseconds, and a job needs it to become a subreaper.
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
        _current.on_new_helper(after_fork=False)


def finish() -> None:
    """Call it once the recording has stopped, which is the pruner's sign for its last pass."""
    global _current
    keeper, _current = _current, None
    if keeper is not None and os.getpid() == keeper.owner:
        keeper.on_end()


def _after_fork() -> None:
    if _current is not None:
        _current.on_new_helper(after_fork=True)


class FolderKeeper:
    def __init__(self, settings: Settings) -> None:
        self.owner = settings.owner
        self._may_detach = not settings.owner_adopts
        self._limit = limit.Limit(settings.folder, settings.max_bytes)
        self._log_path = pruner_log.path_for(settings.folder, settings.owner)
        self._environment = {key: os.environ[key] for key in NEEDED_VARIABLES if key in os.environ}

    def on_new_helper(self, after_fork: bool) -> None:
        try:
            log = os.open(self._log_path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        except OSError:  # Then it cannot record either, and says so.
            return
        try:
            self._see_to_pruner(log, after_fork)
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
        except OSError:  # No helper was started.
            return
        try:
            if self._limit.may_be_passed() or self._limit.has_been_pruned():
                self._see_to_last_pass(log)
            self._relay(log, is_last_chance=True)
        except Exception as error:
            self._limit.count_failure()
            if self._limit.is_first_to_say(limit.FAILED, if_unknown=True):
                notice(self._limit.failure(error))
        finally:
            os.close(log)

    def _see_to_pruner(self, log: int, after_fork: bool) -> None:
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

    def _see_to_last_pass(self, log: int) -> None:
        deadline = time.monotonic() + limit.WAITING_SECONDS
        while not pruner_log.try_lock(log):
            if time.monotonic() > deadline:
                raise OSError(limit.TOO_LONG)
            threads.sleep(POLL_SECONDS)
        is_done = pruner_log.DONE in [word for word, _ in pruner_log.read(log)[-1:]]
        if not is_done and self._limit.may_be_passed():
            self._run(log, 0, after_fork=False)

    def _run(self, log: int, owner: int, after_fork: bool) -> None:
        """Starts a pruner that follows `owner`, or for 0 waits for one pass. Raises OSError."""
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
        """While the folder is small nothing is lost, and the next helper tries again."""
        if self._limit.may_be_passed():
            pruner_log.add(log, limit.FAILED, self._limit.failure(cause))
            self._limit.count_failure()

    def _shares_stderr(self) -> bool:
        """If not, ours may be output that the job reads."""
        own, owners = os.fstat(2), os.stat(f"/proc/{self.owner}/fd/2")
        return (own.st_dev, own.st_ino) == (owners.st_dev, owners.st_ino)

    def _relay(self, log: int, is_last_chance: bool) -> None:
        for word, message in dict(pruner_log.read(log)).items():
            if message and self._limit.is_first_to_say(word, is_last_chance):
                notice(message)

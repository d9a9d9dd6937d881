"""The pruner: a process beside the job that keeps the trace folder within its limit."""

from __future__ import annotations

import os
import time

from tracewick import _recorder
from tracewick.notice import notice
from tracewick.settings import folder, limit

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable

    from tracewick import _core
else:
    import _signal as signal  # The public module only adds enums, which are slow to import.

# The launcher sends this signal when the job has ended. It does no harm if it arrives before the
# pruner waits for it.
LAST_PASS = signal.SIGURG
POLL_SECONDS = 0.1
RETRY_SECONDS = 5
# Listing a large network folder is slow, so it may take at most 1/LISTING_SHARE of the time.
LISTING_SHARE = 5
# A listing's time is the quickest of this many rounds, since the others may have waited for a core.
TIMED_ROUNDS = 8
BEHIND = (
    "the job writes faster than its ended processes can be reduced to totals, so some are deleted"
    " unread to keep the folder's limit; raise --max-size, or record less with --budget"
)
HAVE_STEPS = "those with steps are always kept; lower --max-size, or give each its own trace"


class Pruning:
    def __init__(self, bound: limit.Limit, tell: Callable[[str, str], None]) -> None:
        """`tell` is called once for each problem, with its name and its message."""
        self._limit = bound
        self._tell = tell
        self._told: set[str] = set()
        self._pruner: _core.Pruner | None = None
        self._round_seconds = [0.0] * TIMED_ROUNDS

    def follow(self, has_ended_within: Callable[[float], bool]) -> None:
        """Prunes until the job has ended, and then once more.

        `has_ended_within(seconds)` waits up to that long for the job to end.
        """
        pause = self._limit.interval_seconds
        while not has_ended_within(pause):
            pause = self._round()
        self._limit.room.withdraw()
        self.last_pass()

    def last_pass(self) -> None:
        try:
            if self._limit.may_be_passed():
                self._loaded().prune_all(limit.LAST_PASS_SECONDS)
        except Exception as error:
            self._fail(error)
        self._tell_shortfalls()

    def _round(self) -> float:
        """Prunes once, and returns the seconds to wait before the next round."""
        began = time.monotonic()
        try:
            if self._prune_some():
                return 0
        except Exception as error:
            self._fail(error)
            return RETRY_SECONDS
        finally:
            self._tell_shortfalls()
        self._round_seconds = [*self._round_seconds[1:], time.monotonic() - began]
        return max(self._limit.interval_seconds, (LISTING_SHARE - 1) * min(self._round_seconds))

    def _prune_some(self) -> bool:
        room = self._limit.room
        left = room.left()
        # Most jobs stay under half of the limit, and so never have to load `_core`.
        if not self._pruner and (size := sum(self._limit.sizes().values())) < self._limit.bytes / 2:
            room.renew(size, left)
            return False
        has_pruned = self._loaded().prune_some()
        room.renew(self._loaded().ended_bytes, left)
        return has_pruned

    def _loaded(self) -> _core.Pruner:
        if self._pruner is None:
            from tracewick import _core

            bound = self._limit
            self._pruner = _core.Pruner(bound.folder, bound.bytes, bound.interval_seconds)
        return self._pruner

    def _tell_shortfalls(self) -> None:
        if self._pruner and self._pruner.dropped and limit.BEHIND not in self._told:
            self._told.add(limit.BEHIND)
            self._tell(limit.BEHIND, BEHIND)
        if self._pruner and self._pruner.ended_loop_bytes > self._limit.bytes:
            self._fail(HAVE_STEPS)

    def _fail(self, error: Exception | str) -> None:
        if limit.FAILED not in self._told and self._limit.may_be_passed():
            self._told.add(limit.FAILED)
            self._limit.count_failure()
            self._tell(limit.FAILED, self._limit.failure(error))


class LaunchersPruner:
    """Prunes in a child process, so that the launcher stays free to forward signals."""

    def __init__(self, path: str, max_bytes: int) -> None:
        self._limit = limit.Limit(os.path.abspath(path), max_bytes)
        self._child = 0
        self._starts = 0

    def keep_running(self) -> None:
        """Call it when the job has begun, and when any child may have ended."""
        if self._is_running():
            return
        self._starts += 1
        try:
            if self._starts > limit.MOST_STARTS:
                raise OSError(limit.KEEPS_ENDING)
            self._limit.room.begin()
            self._start(lambda pruning: pruning.follow(_is_told_within))
        except OSError as error:
            if self._starts <= limit.MOST_STARTS + 1:
                self._fail(error)

    def finish(self) -> None:
        try:
            if not self._limit.may_be_passed() and not self._limit.has_been_pruned():
                return
            if not self._is_running():
                self._start(Pruning.last_pass)
            os.kill(self._child, LAST_PASS)
            self._wait()
        except OSError as error:
            self._fail(error)
        finally:
            if self._child:
                os.kill(self._child, signal.SIGKILL)
                os.waitpid(self._child, 0)
            self._limit.room.withdraw()

    def _is_running(self) -> bool:
        if self._child and os.waitpid(self._child, os.WNOHANG)[0] != 0:
            self._child = 0
        return self._child != 0

    def _start(self, work: Callable[[Pruning], None]) -> None:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {LAST_PASS})
        try:
            self._child = os.fork() or self._become(work)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _become(self, work: Callable[[Pruning], None]) -> int:
        status = 1
        try:
            _recorder.die_with_parent()
            _close_all_but_standard()
            work(Pruning(self._limit, self._say))
            status = 0
        finally:
            os._exit(status)

    def _wait(self) -> None:
        deadline = time.monotonic() + limit.WAITING_SECONDS
        while (ended := os.waitpid(self._child, os.WNOHANG))[0] == 0:
            if time.monotonic() > deadline:
                raise OSError(limit.TOO_LONG)
            signal.sigtimedwait({signal.SIGCHLD}, POLL_SECONDS)
        self._child = 0
        if ended[1]:
            raise OSError(limit.ended_with(os.waitstatus_to_exitcode(ended[1])))

    def _fail(self, error: OSError) -> None:
        self._limit.count_failure()
        self._say(limit.FAILED, self._limit.failure(error))

    def _say(self, problem: str, message: str) -> None:
        if self._limit.is_first_to_say(problem, if_unknown=True):
            notice(message)


def _is_told_within(seconds: float) -> bool:
    received = signal.sigtimedwait({LAST_PASS}, seconds)
    return received is not None and received.si_pid == os.getppid()


def _close_all_but_standard() -> None:
    try:
        last = max(map(int, os.listdir("/proc/self/fd")))
    except OSError:
        last = os.sysconf("SC_OPEN_MAX")
    os.closerange(3, last + 1)


def without_launcher(path: str, max_bytes: str, owner: str) -> None:
    """The pruner that `job.pruning` starts. Its standard input is the locked pruner log.

    If `owner` is 0, it makes one pass instead of following a process.
    """
    from tracewick.settings import pruner_log

    def tell(problem: str, message: str) -> None:
        pruner_log.add(0, problem, message)

    def has_ended_within(seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while owners_file is not None and folder.is_being_written(owners_file):
            if (left := deadline - time.monotonic()) <= 0:
                return False
            time.sleep(min(left, POLL_SECONDS))
        return True

    _close_all_but_standard()
    os.chdir("/")
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    bound = limit.Limit(path, int(max_bytes))
    if owner == "0":
        Pruning(bound, tell).last_pass()
    elif os.fork() == 0:
        os.setsid()
        owners_file = bound.file_of(int(owner))
        Pruning(bound, tell).follow(has_ended_within)
        pruner_log.add(0, pruner_log.DONE)
    os._exit(0)

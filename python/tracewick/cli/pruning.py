"""Bounds the folder of a running job, from the launcher and at no cost to the job."""

from __future__ import annotations

import os

from tracewick import _recorder
from tracewick.notice import notice
from tracewick.settings import folder

RINGS_OF_HELPERS = 4
LEAST_LIMIT = 32 * 2**20
SIGKILL = 9


class Pruner:
    """Works in a child, so that the launcher stays free to pass signals on."""

    def __init__(self, path: str, max_bytes: int) -> None:
        self._path = path
        self._limit = max(RINGS_OF_HELPERS * max_bytes, LEAST_LIMIT)
        self._child = 0
        self._failed = False

    def run_if_due(self) -> None:
        if self._child:
            pid, status = os.waitpid(self._child, os.WNOHANG)
            if pid == 0:
                return
            self._child, self._failed = 0, status != 0
        try:
            files = [] if self._failed else folder.process_files(self._path)
            if sum(map(os.path.getsize, files)) > self._limit:
                self._child = os.fork() or self._prune()
        except OSError:
            pass  # The job or another launcher has removed something. The next round will see.

    def stop(self) -> None:
        if self._child:
            os.kill(self._child, SIGKILL)
            os.waitpid(self._child, 0)

    def _prune(self) -> int:
        status = 0
        try:
            import fcntl

            from tracewick import _core

            _recorder.die_with_parent()
            os.nice(19)
            lock = os.path.join(self._path, f".{os.uname().nodename.replace('/', '_')}.lock")
            fcntl.flock(
                os.open(lock, os.O_WRONLY | os.O_CREAT, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB
            )
            _core.prune(folder.process_files(self._path), self._limit)
        except BlockingIOError:
            pass  # Another launcher on this host is at it.
        except Exception as error:
            notice(f"the files of ended processes are no longer pruned: {error}")
            status = 1
        finally:
            os._exit(status)

"""The limit on the files of ended helpers, and how a job's processes tell that it is not kept.

Most of this runs inside the job, where a call of Python's own library, such as `os.path.join`,
would be recorded as the job's. So it calls only built-in functions.
"""

from __future__ import annotations

import os

from tracewick.settings import folder
from tracewick.settings.room import Room

RINGS_OF_HELPERS = 4
LEAST_BYTES = 32 * 2**20
MOST_BYTES = 2**62
# The folder is looked at often enough for a job that writes this much.
BYTES_PER_SECOND = 2**30
LONGEST_INTERVAL_SECONDS = 1.0
# For how long a last pass reads files. It drops the rest.
LAST_PASS_SECONDS = 5
# For how long it is waited for, since it finishes the files that it has begun.
WAITING_SECONDS = 30

# What can go wrong. Each is said once for a folder.
FAILED = "failed"
BEHIND = "behind"
LOSS = b"folder_over_limit"

# A pruner that was killed is started again, up to this many times in all.
MOST_STARTS = 3
KEEPS_ENDING = "the process that does it keeps being ended"
TOO_LONG = "the last pass takes too long"


def ended_with(status: int) -> str:
    return f"the process that does it ended with status {status}"


class Limit:
    def __init__(self, path: str, max_bytes: int) -> None:
        """`max_bytes` is the limit on one process's events."""
        self.folder = path
        self.max_bytes = max_bytes
        self.bytes = min(max(RINGS_OF_HELPERS * max_bytes, LEAST_BYTES), MOST_BYTES)
        self.interval_seconds = min(self.bytes / BYTES_PER_SECOND, LONGEST_INTERVAL_SECONDS)
        self.room = Room(path, self.bytes)

    def sizes(self) -> dict[str, int]:
        """Of this host's files, by path."""
        found = {}
        for _, path in self._files():
            try:
                found[path] = os.stat(path).st_size
            except OSError:  # It has just been pruned.
                continue
        return found

    def may_be_passed(self) -> bool:
        """Only a pruner can tell for sure, since it knows which processes are helpers."""
        sizes = self.sizes()
        if sum(sizes.values()) <= self.bytes:
            return False
        ended = (size for path, size in sizes.items() if not folder.is_being_written(path))
        return sum(ended) > self.bytes

    def has_been_pruned(self) -> bool:
        """If so, a pruner may be in the middle of replacing files. Its lock is the sign."""
        try:
            return any(name.startswith(".retired-") for name in os.listdir(self.folder))
        except OSError:
            return False

    def file_of(self, pid: int) -> str | None:
        """The file that this process is recording to."""
        own = [path for writer, path in self._files() if writer == pid]
        return own[-1] if own and folder.is_being_written(own[-1]) else None

    def count_failure(self) -> None:
        """Once, in an ended process's file, which needs neither room nor a writable folder."""
        ended = [path for _, path in self._files() if not folder.is_being_written(path)]
        if any(folder.has_loss(path, LOSS) for path in ended):
            return
        for path in reversed(ended):
            if folder.add_loss(path, LOSS):
                return

    def is_first_to_say(self, problem: str, if_unknown: bool) -> bool:
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            os.close(os.open(f"{self.folder}/.pruning-{problem}", flags, 0o600))
        except FileExistsError:
            return False
        except OSError:
            return if_unknown
        return True

    def failure(self, cause: object) -> str:
        return (
            f"{self.folder} may pass its size limit, because the files of ended processes cannot be"
            f" pruned: {cause}"
        )

    def _files(self) -> list[tuple[int, str]]:
        try:
            return folder.files_of_this_host(self.folder, 0)
        except OSError:  # The job has removed the folder.
            return []

"""The size limit on the files of ended worker processes, and how a failure to keep it is reported.

Most of this runs inside the job, where a call of Python's own library, such as `os.path.join`,
would be recorded as the job's. So it calls only built-in functions.
"""

from __future__ import annotations

import os

from tracewick.settings import folder
from tracewick.settings.room import Room

RINGS_FOR_WORKERS = 4  # The limit is this many times `--max-size`.
LEAST_BYTES = 32 * 2**20
MOST_BYTES = 2**62
# The pruner checks the folder often enough for a job that writes this much.
BYTES_PER_SECOND = 2**30
LONGEST_INTERVAL_SECONDS = 1.0
# The last pass reads files for this long, and deletes the rest unread.
LAST_PASS_SECONDS = 5
# The last pass is waited for longer, since it finishes the files that it has begun.
WAITING_SECONDS = 30

# The problems that can occur. Each is reported once for a folder.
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
        self.bytes = min(max(RINGS_FOR_WORKERS * max_bytes, LEAST_BYTES), MOST_BYTES)
        self.interval_seconds = min(self.bytes / BYTES_PER_SECOND, LONGEST_INTERVAL_SECONDS)
        self.room = Room(path, self.bytes)

    def sizes(self) -> dict[str, int]:
        """The sizes of this host's files, by path."""
        found = {}
        for _, path in self._files():
            try:
                found[path] = os.stat(path).st_size
            except OSError:  # The file has just been pruned.
                continue
        return found

    def may_be_passed(self) -> bool:
        """Whether the files of ended processes may exceed the limit.

        Only a pruner can tell for sure, since it knows which of them are worker processes.
        """
        sizes = self.sizes()
        if sum(sizes.values()) <= self.bytes:
            return False
        ended = (size for path, size in sizes.items() if not folder.is_being_written(path))
        return sum(ended) > self.bytes

    def has_been_pruned(self) -> bool:
        """Whether a pruner's lock file exists. If so, that pruner may be replacing files now."""
        try:
            return any(name.startswith(".retired-") for name in os.listdir(self.folder))
        except OSError:
            return False

    def file_of(self, pid: int) -> str | None:
        """The file that the process `pid` is recording to."""
        own = [path for writer, path in self._files() if writer == pid]
        return own[-1] if own and folder.is_being_written(own[-1]) else None

    def count_failure(self) -> None:
        """Counts the failure once, in the file of an ended process.

        Writing there needs neither free space nor a writable folder.
        """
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

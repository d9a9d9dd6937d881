"""How many bytes the ring buffers of this host's worker processes may still grow by.

The number is kept in a file. The pruner renews it, and the recorder subtracts from it; see
src/recorder/room.hpp.

Like `limit`, this module calls only built-in functions. Its failures are ignored: without the file,
each ring grows to its own limit.
"""

from __future__ import annotations

import os

from tracewick.settings import folder

NUMBER_BYTES = 8
# Running workers may add an eighth of the limit when the ended ones have already reached it.
SLACK_DIVISOR = 8


class Room:
    def __init__(self, path: str, limit_bytes: int) -> None:
        self._path = f"{path}/.{folder.host_name()}.room"
        self._most = limit_bytes + limit_bytes // SLACK_DIVISOR

    def left(self) -> int | None:
        try:
            with open(self._path, "rb", buffering=0) as file:
                return int.from_bytes(file.read(NUMBER_BYTES), "little", signed=True)
        except OSError:
            return None

    def begin(self) -> None:
        """Creates the file. Call this before starting a pruner, which may take a while."""
        if self.left() is None:
            self.renew(0, None)

    def renew(self, ended_bytes: int, left_before: int | None) -> None:
        """Sets the room to what the files of ended processes leave free.

        `left_before` is the room before `ended_bytes` was counted. Counting can take long, so the
        room that was taken meanwhile is subtracted too.
        """
        left = self.left()
        taken = 0 if left is None or left_before is None else max(0, left_before - left)
        if (room := self._most - ended_bytes - taken) == left:
            return
        number = room.to_bytes(NUMBER_BYTES, "little", signed=True)
        try:
            file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            try:
                os.write(file, number)
            finally:
                os.close(file)
        except OSError:
            return

    def withdraw(self) -> None:
        try:
            os.unlink(self._path)
        except OSError:
            return

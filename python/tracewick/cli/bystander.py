"""Finds out whether a signal went to our whole process group or to us alone.

The kernel does not tell the receiver which it was.
"""

from __future__ import annotations

import os
import time

# A sender that goes through a job's processes one by one needs a moment to reach them all.
SPREAD_SECONDS = 0.02


class Bystander:
    """An idle process in our group. It inherits our blocked signals, so they stay pending there.

    It is `cat` and not a fork of us, so that `pkill tracewick` does not match it. Where there is no
    `cat` or no /proc, it never reports a signal.
    """

    def __init__(self) -> None:
        self._pid = 0
        self._unclaimed: set[int] = set()
        self._start()

    def got(self, number: int) -> bool:
        """Whether the bystander was sent this signal too. Each signal is reported only once."""
        if number not in self._unclaimed | self._pending():
            time.sleep(SPREAD_SECONDS)
        sent = self._unclaimed | self._take_pending()
        self._unclaimed = sent - {number}
        return number in sent

    def forget(self) -> None:
        """Discards the signals that were sent to the bystander alone."""
        self._take_pending()
        self._unclaimed.clear()

    def close(self) -> None:
        if self._pid:
            os.kill(self._pid, 9)
            os.waitpid(self._pid, 0)
            os.close(self._lifeline)
            self._pid = 0

    def _start(self) -> None:
        # `cat` reads from a pipe that only we hold, so it ends even if we are killed.
        reading, self._lifeline = os.pipe()
        try:
            actions = [(os.POSIX_SPAWN_DUP2, reading, 0)]
            self._pid = os.posix_spawnp("cat", ["cat"], {}, file_actions=actions)
        except OSError:
            os.close(self._lifeline)
        finally:
            os.close(reading)

    def _take_pending(self) -> set[int]:
        if pending := self._pending():
            self.close()
            self._start()
        return pending

    def _pending(self) -> set[int]:
        try:
            with open(f"/proc/{self._pid}/status", "rb") as status:
                bits = int(status.read().partition(b"ShdPnd:")[2].split()[0], 16)
        except (OSError, IndexError):
            return set()
        return {number for number in range(1, 32) if bits >> (number - 1) & 1}

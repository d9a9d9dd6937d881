"""Writes the exit status of the launcher's child into the trace. A killed process cannot."""

from __future__ import annotations

import contextlib
import os

from tracewick import _recorder
from tracewick.settings import folder

# A shell, `timeout` or `uv run` exits with this plus the signal that ended its child.
SIGNAL_BASE = 128
LAST_SIGNAL = 64


def _name_of(command: list[str]) -> str:
    """The name of the script or else the program. Other arguments may be secret."""
    return os.path.basename(next(filter(os.path.isfile, command[1:2]), command[0]))


def write(path: str, command: list[str], child: int, status: int, started_ns: int) -> None:
    """`started_ns` is a monotonic time from before the child began."""
    with contextlib.suppress(OSError):  # The job may have removed the folder.
        files = folder.files_of_this_host(path, started_ns)
        if own := [file for pid, file in files if pid == child]:
            if status:
                _recorder.write_exit_status(os.fsencode(own[-1]), status)
            return
        if files:  # The first file is never pruned.
            folder.note_command(files[0][1], _name_of(command), status)
        if SIGNAL_BASE < status <= SIGNAL_BASE + LAST_SIGNAL:
            below = (file for _, file in reversed(files) if folder.parent_in(file) == child)
            if (last := next(below, None)) and not folder.has_ended(last):
                _recorder.write_exit_status(os.fsencode(last), SIGNAL_BASE - status)

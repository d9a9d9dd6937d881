"""The file through which a pruner that has no launcher talks with the job.

The active pruner locks the file. Each line is a word, such as a problem's name, and a message.
Like `limit`, this calls only built-in functions.
"""

from __future__ import annotations

import fcntl
import os

from tracewick.settings import folder

STARTED = "started"
DONE = "done"
MOST_BYTES = 65536


def path_for(path: str, owner: int) -> str:
    return f"{path}/.{folder.host_name()}-{owner}.pruner"


def try_lock(log: int) -> bool:
    try:
        fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def add(log: int, word: str, message: str = "") -> None:
    try:
        os.write(log, f"{word} {message}".replace("\n", " ").encode(errors="replace") + b"\n")
    except OSError:  # The disk is full.
        return


def read(log: int) -> list[tuple[str, str]]:
    lines = os.pread(log, MOST_BYTES, 0).decode(errors="replace").split("\n")[:-1]
    return [line.partition(" ")[::2] for line in lines]

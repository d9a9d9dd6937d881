"""`tracewick pause`, `resume` and `snapshot`: commands that a job finds as files in its folder."""

import contextlib
import os
import sys
import time

from tracewick.cli import COMMANDS, parser_for
from tracewick.notice import notice
from tracewick.settings import folder
from tracewick.wording import printable

SNAPSHOT_SECONDS = 10


def _resume(path: str) -> str:
    with contextlib.suppress(FileNotFoundError):
        os.remove(os.path.join(path, folder.PAUSED))
        return "resumed"
    return "was not paused from outside"


def _pause(path: str) -> str:
    folder.touch(path, folder.PAUSED)
    return "paused"


def _snapshot(path: str) -> str:
    now = time.time_ns()
    os.utime(folder.touch(path, folder.SNAPSHOT), ns=(now - SNAPSHOT_SECONDS * 10**9, now))
    return f"keeps its last {SNAPSHOT_SECONDS} s"


def main(command: str, arguments: list[str]) -> int:
    parser = parser_for(command, f"{COMMANDS[command].capitalize()}.")
    parser.add_argument("trace", metavar="TRACE", help="the folder that the job is recording to")
    path = parser.parse_args(arguments).trace
    if not folder.is_trace(path):
        sys.exit(printable(f"tracewick: {path} is not a trace folder. Give the one that -o named."))
    try:
        outcome = {"pause": _pause, "resume": _resume, "snapshot": _snapshot}[command](path)
    except OSError as error:
        sys.exit(printable(f"tracewick: {path}: {error.strerror}. Run this as the job's user."))
    notice(printable(f"{path} {outcome}"))
    return 0

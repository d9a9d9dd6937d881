"""What the commands that read traces share: arguments, progress, errors and output."""

from __future__ import annotations

import argparse
import signal
import sys

from tracewick import _core
from tracewick.report.text.layout import loss_line
from tracewick.wording import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import TypeVar

    from tracewick.report.model.tables import LossRow, RunLossRow

    Result = TypeVar("Result")

TRACE_HELP = "a trace folder, a trace file in any supported format, or a folder of such files"
HTML_HELP = "also write one self-contained page"
QUIET_SECONDS = 0.3
ROWS_AT_ONCE = 1000
BAR_WIDTH = 30


def argument_type(parse: Callable[[str], Result]) -> Callable[[str], Result]:
    """Wraps `parse` to keep the text of its ValueError, which argparse would replace."""

    def checked(text: str) -> Result:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


def read(activity: str, work: Callable[[_core.Progress], Result]) -> Result:
    """Runs native work, with a progress bar on a terminal. Exits with 1 on unusable input."""
    # Native code does not poll Python's handlers, and `| head` should end us quietly.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    progress = _core.Progress()
    try:
        return _with_bar(activity, work, progress) if sys.stderr.isatty() else work(progress)
    except _core.FileError as error:
        sys.exit(f"tracewick: {printable(str(error))}")
    except MemoryError:
        sys.exit(
            "tracewick: the trace does not fit in memory. Give fewer files, or raise `ulimit -v`."
        )


def _with_bar(
    activity: str, work: Callable[[_core.Progress], Result], progress: _core.Progress
) -> Result:
    import threading

    finished = threading.Event()

    def draw() -> None:
        if finished.wait(QUIET_SECONDS):
            return
        while True:
            done = min(progress.fraction, 1.0)
            bar = "#" * round(done * BAR_WIDTH)
            print(
                f"\r{activity} [{bar:{BAR_WIDTH}}] {done:4.0%}", end="", file=sys.stderr, flush=True
            )
            if finished.wait(0.1):
                break
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    drawer = threading.Thread(target=draw)
    drawer.start()
    try:
        return work(progress)
    finally:
        finished.set()
        drawer.join()


def warn_of_losses(losses: Sequence[LossRow | RunLossRow]) -> None:
    """Prints the losses to stderr, since nobody may see them in output to a program or file."""
    for loss in losses:
        print(printable(f"tracewick: {loss_line(loss)}"), file=sys.stderr)


def print_json(document: Mapping[str, object]) -> None:
    """Prints in pieces, so that a large document is never also held whole as text."""
    import json

    write = sys.stdout.write
    write("{")
    for at, (key, value) in enumerate(document.items()):
        write(f"{', ' if at else ''}{json.dumps(key)}: ")
        if not isinstance(value, list):
            write(json.dumps(value))
            continue
        write("[")
        for first in range(0, len(value), ROWS_AT_ONCE):
            write((", " if first else "") + json.dumps(value[first : first + ROWS_AT_ONCE])[1:-1])
        write("]")
    write("}\n")


def print_text(text: str) -> None:
    """Prints the text, escaping any character that the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))

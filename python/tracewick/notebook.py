"""`%%tracewick`: records a cell, and shows its report below it."""

import html
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from tracewick.job.recording import trace
from tracewick.settings import options
from tracewick.settings.recording import VARIABLE

NOTEBOOKS_OWN = ("IPython", "ipykernel", "traitlets", "jupyter_client", "zmq", "tornado")
FRAME = (
    '<iframe sandbox="allow-scripts" title="tracewick report"'
    ' style="width:100%;height:640px;border:0" srcdoc="{}"></iframe>'
)


def _report(path: str) -> dict[str, str]:
    """Runs the report in a child process, since reading takes over signals and much memory."""
    environment = {name: value for name, value in os.environ.items() if name != VARIABLE}
    command = [sys.executable, "-m", "tracewick", "report", path]
    with tempfile.TemporaryDirectory() as scratch:
        page = Path(scratch, "report.html")
        result = subprocess.run(
            [*command, "--html", page], capture_output=True, text=True, env=environment
        )
        shown = {"text/plain": result.stdout or result.stderr}
        if result.returncode == 0:
            shown["text/html"] = FRAME.format(html.escape(page.read_text(encoding="utf-8")))
    return shown


def register(shell: Any) -> None:
    from IPython.core.error import UsageError
    from IPython.display import display

    def magic(line: str, cell: str) -> None:
        try:
            given, rest = options.parse(shlex.split(line), options.RECORDING)
            if given.pop("help", False):
                print(magic.__doc__)
                return
            if rest:
                raise ValueError(f"{rest[0]!r} is not an option")
            given["exclude"] = [*given.get("exclude", ()), *NOTEBOOKS_OWN]
            recording = trace(given.pop("output", None), **given)
        except ValueError as error:
            raise UsageError(str(error)) from None
        with recording:
            shell.run_cell(cell)
        if recording.path is not None:
            display(_report(recording.path), raw=True)
            print(f"The timeline: tracewick view {shlex.quote(recording.path)}")

    magic.__doc__ = (
        f"Records the cell, and shows its report.\n\n{options.help_for(options.RECORDING)}"
    )
    shell.register_magic_function(magic, "cell", "tracewick")

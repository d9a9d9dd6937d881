"""`tracewick run`"""

from __future__ import annotations

import os
import sys
import time

from tracewick.cli import exit_status, launch, pruning
from tracewick.job import guard
from tracewick.notice import notice
from tracewick.settings import folder, options
from tracewick.settings.defaults import defaults
from tracewick.settings.recording import VARIABLE, Settings
from tracewick.wording import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

USAGE = "usage: tracewick run [-o DIR] [OPTIONS] (SCRIPT.py | -m MODULE | -- COMMAND) [ARGS...]"
HELP = f"""{USAGE}

Record a program and every Python process that it starts. Exits as the program does.

{options.help_for(options.ALL)}

examples:
  tracewick run train.py --epochs 3
  tracewick run --min-duration 100us -m pytest
  tracewick run -o job.wick -- torchrun --nproc-per-node 8 train.py"""


def _command(target: list[str]) -> tuple[list[str], str]:
    """Returns the command to run, and a name for its trace. Raises ValueError."""
    if target in ([], ["--"], ["-m"]):
        raise ValueError("give a script, -m MODULE or -- COMMAND")
    if target[0] == "-m":
        return [sys.executable, *target], target[1]
    if target[0] == "--":
        script = next((word for word in target[1:] if word.endswith(".py")), target[1])
        return target[1:], os.path.basename(script).removesuffix(".py")
    if not os.path.exists(target[0]):
        raise ValueError(f"there is no script {target[0]}; to run a command, put -- before it")
    return [sys.executable, *target], os.path.basename(target[0].rstrip("/")).removesuffix(".py")


def _move_to_environment(chosen: dict[str, Any], given: dict[str, Any]) -> None:
    """Moves the options that work without a recording out of `chosen`. Raises ValueError."""
    for name in ("log_compile", "guard_timeouts"):
        os.environ.pop(options.variable_of(name), None)
    if chosen.pop("log_compile", False):
        os.environ[options.variable_of("log_compile")] = "1"
    limits = {
        key: chosen.pop(f"guard_{key}") for key in ("cap", "fudge") if f"guard_{key}" in chosen
    }
    if chosen.pop("guard_timeouts", False):
        guard.hand_on(**limits)
    elif idle := [key for key in limits if f"guard_{key}" in given]:
        raise ValueError(f"--guard-{idle[0]} needs --guard-timeouts")


def claim(output: str | None, name: str) -> str:
    """Claims the trace folder, or exits if it holds something else. Raises OSError."""
    if output is None:
        return folder.claim_free_name(name + folder.SUFFIX)
    if folder.claim(output):
        return output
    content = "holds an earlier trace" if folder.is_trace(output) else "is not an empty folder"
    sys.exit(
        printable(f"tracewick: {output} {content}. Remove it, or choose another folder with -o.")
    )


def _prepare_summary() -> None:
    """Imports while the job runs what would otherwise delay its exit."""
    try:
        from tracewick import _core  # noqa: F401
        from tracewick.report.text import summary  # noqa: F401
    except Exception:  # `_summarize` will meet the error again, and report it.
        return


def _summarize(path: str) -> None:
    try:
        from tracewick import _core
        from tracewick.report.text.summary import summary

        files = folder.process_files(path)
        lines = summary(_core.outline(files), path, sum(map(os.path.getsize, files)))
    except Exception as error:  # No error here may hide the job's exit status.
        lines = [f"the trace cannot be read: {error}"]
    for line in lines:
        notice(line)


def main(arguments: list[str]) -> int:
    try:
        given, target = options.parse(arguments, options.ALL)
        if given.pop("help", False):
            print(HELP)
            return 0
        command, name = _command(target)
        chosen = defaults(options.ALL) | given
        output = chosen.pop("output", None)
        _move_to_environment(chosen, given)
        settings = Settings(**chosen)
    except ValueError as error:
        print(f"{USAGE}\ntracewick run: {printable(str(error))}", file=sys.stderr)
        return 2
    try:
        path = claim(output, name)
        settings.use_folder(path)
    except NotADirectoryError as error:
        sys.exit(printable(f"tracewick: {folder.cannot_write(error)}"))
    except OSError as error:  # The job must run even if the disk is full or unwritable.
        notice(f"nothing is recorded: {folder.cannot_write(error)}")
        return launch.exit_like(launch.run_to_end(command, dict(os.environ), lambda: None)[1])
    started_ns = time.monotonic_ns()
    pruner = pruning.LaunchersPruner(path, settings.max_bytes)
    pid, status = launch.run_to_end(
        command, {**os.environ, VARIABLE: settings.encode()}, pruner.keep_running, _prepare_summary
    )
    exit_status.write(path, command, pid, status, started_ns)
    pruner.finish()
    _summarize(path)
    return launch.exit_like(status)

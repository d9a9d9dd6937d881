"""`tracewick run`. It parses by hand: importing argparse would add a quarter to its start-up."""

from __future__ import annotations

import os
import sys

from tracewick import compiling, folder, guard
from tracewick.cli import launch, pruning
from tracewick.notice import notice
from tracewick.settings import VARIABLE, Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

USAGE = "usage: tracewick run [-o DIR] [OPTIONS] (SCRIPT.py | -m MODULE | -- COMMAND) [ARGS...]"
HELP = f"""{USAGE}

Record a program and every Python process that it starts. Exits as the program does.

  -o, --output DIR      where the trace goes (default: NAME.wick, or the next free name)
  --c-calls             also record calls from Python into C
  --shapes              also record the shapes and dtypes of operator inputs
  --show-compiler       also record the calls and operators inside torch.compile's compiler
  --log-compile         log each compilation, and the running total, as it happens
  --guard-timeouts      keep collectives from timing out while other ranks compile
  --guard-cap TIME      the most that compilation may add to a time-out (default: 30min)
  --guard-fudge N%      what to add to the time that a cache hit saved (default: 20%)
  --min-duration TIME   leave out calls and operators shorter than this, such as 100us
  --max-depth N         leave out Python calls nested deeper than this
  --include PATTERN     record only the Python functions that match; may be repeated
  --exclude PATTERN     leave out the functions and operators that match; may be repeated
  --gpu HOW             record GPU activity: auto (default), native, torch or off
  --max-size SIZE       keep the latest SIZE of events for each process (default: 256M)
  --budget SHARE        keep the cost under this share of the time, such as 2%
  --snapshot-size SIZE  the limit on events saved around slow steps (default: max-size / 4)
  --paused              start paused, until `tracewick resume`
  --steps N-M           pause outside these steps

A PATTERN is a glob for a name ('Model.*', 'aten::as_*'), a module (torch.nn) or a part of a
path (train.py, ./src).

examples:
  tracewick run train.py --epochs 3
  tracewick run --min-duration 100us -m pytest
  tracewick run -o job.wick -- torchrun --nproc-per-node 8 train.py"""

GUARD_LIMITS = ("--guard-cap", "--guard-fudge")
SWITCHES = (
    "--c-calls",
    "--shapes",
    "--show-compiler",
    "--log-compile",
    "--guard-timeouts",
    "--paused",
)
SINGLE = (
    "--output",
    "--min-duration",
    "--max-depth",
    "--max-size",
    "--gpu",
    "--budget",
    "--snapshot-size",
    "--steps",
    *GUARD_LIMITS,
)
REPEATED = ("--include", "--exclude")


def parse(arguments: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The options, and what follows them. Raises ValueError."""
    options: dict[str, Any] = {}
    rest = list(arguments)
    while rest and rest[0].startswith("-") and rest[0] not in ("--", "-m"):
        given, equals, value = rest.pop(0).partition("=")
        flag = {"-o": "--output", "-h": "--help"}.get(given, given)
        key = flag[2:].replace("-", "_")
        if flag in (*SWITCHES, "--help") and not equals:
            options[key] = True
            continue
        if flag not in SINGLE + REPEATED:
            raise ValueError(f"there is no option {given}{equals}{value}")
        if not equals and rest:
            value = rest.pop(0)
        if not value:
            raise ValueError(f"{given} needs a value")
        options[key] = [*options.get(key, ()), value] if flag in REPEATED else value
    return options, rest


def _command(target: list[str]) -> tuple[list[str], str]:
    """What to run, and a name for its trace. Raises ValueError."""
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


def _guard(options: dict[str, Any]) -> None:
    """Takes the guard's options out. Raises ValueError."""
    given = {
        key: options.pop(f"guard_{key}") for key in ("cap", "fudge") if f"guard_{key}" in options
    }
    if options.pop("guard_timeouts", False):
        os.environ[guard.VARIABLE] = guard.Limits(**given).encode()
    elif given:
        raise ValueError(f"--guard-{next(iter(given))} needs --guard-timeouts")


def claim(output: str | None, name: str) -> str:
    try:
        if output is None:
            return folder.claim_free_name(name + folder.SUFFIX)
        if folder.claim(output):
            return output
    except OSError as error:
        sys.exit(f"tracewick: {error.filename}: {error.strerror}. Choose another folder with -o.")
    content = "holds an earlier trace" if folder.is_trace(output) else "is not an empty folder"
    sys.exit(f"tracewick: {output} {content}. Remove it, or choose another folder with -o.")


def _summarize(path: str) -> None:
    from tracewick import _core
    from tracewick.text.summary import summary

    try:
        files = folder.process_files(path)
        lines = summary(_core.outline(files), path, sum(map(os.path.getsize, files)))
    except (OSError, _core.FileError) as error:
        lines = [f"the trace cannot be read: {error}"]
    for line in lines:
        notice(line)


def main(arguments: list[str]) -> int:
    try:
        options, target = parse(arguments)
        if options.pop("help", False):
            print(HELP)
            return 0
        command, name = _command(target)
        output = options.pop("output", None)
        if options.pop("log_compile", False):
            os.environ[compiling.LOG_VARIABLE] = "1"
        _guard(options)
        settings = Settings(**options)
    except ValueError as error:
        print(f"{USAGE}\ntracewick run: {error}", file=sys.stderr)
        return 2
    path = claim(output, name)
    settings.use_folder(path)
    pruner = pruning.Pruner(path, settings.max_bytes)
    status = launch.run_to_end(
        command, {**os.environ, VARIABLE: settings.encode()}, pruner.run_if_due
    )
    pruner.stop()
    _summarize(path)
    return launch.exit_like(status)

"""The `tracewick` command. Each subcommand is a module with `main(arguments) -> exit status`.

Start-up time is part of the product's cost, so a subcommand imports only what it uses.
"""

from __future__ import annotations

import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser

HELP_WIDTH = 78
COMMANDS = {
    "run": "record a program and all its child processes",
    "report": "say where the time went",
    "status": "say what a live or dead job is doing, and which rank hangs",
    "metrics": "print a job's figures for Prometheus, or keep a file of them current",
    "view": "explore the report and a timeline of every event in a browser",
    "export": "convert a trace for Perfetto, Chrome's viewer or flame graphs",
    "diff": "compare two runs",
    "query": "run SQL on a trace's tables",
    "pause": "pause the recording of a running job",
    "resume": "resume the recording of a paused job",
    "snapshot": "save a running job's last seconds from being overwritten",
    "attach": "record a Python 3.14 process that is already running",
    "doctor": "say which sources of events work here, and why not",
    "completion": "print the completion script for a shell",
}


def usage() -> str:
    commands = "".join(f"  {name:12}{purpose}\n" for name, purpose in COMMANDS.items())
    return (
        "usage: tracewick COMMAND [ARGS...]\n\n"
        "A flight recorder and profiler for Python and PyTorch jobs.\n\n"
        f"{commands}\n`tracewick COMMAND --help` explains one command."
    )


def parser_for(command: str, description: str, epilog: str | None = None) -> ArgumentParser:
    from argparse import ArgumentParser, HelpFormatter

    # A script that abbreviates a flag would break when a later release adds a similar one.
    return ArgumentParser(
        f"tracewick {command}",
        description=description,
        epilog=epilog,
        allow_abbrev=False,
        # Asking for the terminal's width would import shutil, and with it every compressor.
        formatter_class=lambda prog: HelpFormatter(prog, width=HELP_WIDTH),
    )


def main() -> int:
    command = sys.argv[1] if len(sys.argv) > 1 else ""
    if command in ("pause", "resume", "snapshot"):
        from tracewick.cli import control

        return control.main(command, sys.argv[2:])
    if command == "report":
        gc.disable()  # The report's tables hold no cycles, and the process exits soon.
    if command in COMMANDS:
        module = __import__(f"tracewick.cli.{command}", fromlist=["main"])
        status: int = module.main(sys.argv[2:])
        return status
    if command in ("-h", "--help"):
        print(usage())
        return 0
    if command == "--version":
        from importlib.metadata import version

        print("tracewick", version("tracewick"))
        return 0
    if command:
        print(f"tracewick: there is no command {command!r}\n", file=sys.stderr)
    print(usage(), file=sys.stderr)
    return 2

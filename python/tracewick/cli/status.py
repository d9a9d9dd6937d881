"""`tracewick status`"""

from __future__ import annotations

import sys
import time

from tracewick import _core
from tracewick.cli import parser_for, reading
from tracewick.report import documents
from tracewick.report.findings.progress import JobProgress, job_progress, recent_shares
from tracewick.report.model.tables import StatusRow
from tracewick.report.text.progress import figures
from tracewick.report.text.status import render

CLEAR_SCREEN = "\x1b[H\x1b[2J"
WATCH_SECONDS = 1.0


def main(arguments: list[str]) -> int:
    parser = parser_for(
        "status",
        "Say what each process of a live or dead job is doing, from its files alone.",
    )
    parser.add_argument("traces", nargs="+", metavar="TRACE", help=reading.TRACE_HELP)
    parser.add_argument("--json", action="store_true", help="print every process, whole, as JSON")
    parser.add_argument(
        "--watch",
        action="store_true",
        help="add each rank's figures, and refresh every second until the job has ended",
    )
    options = parser.parse_args(arguments)
    if options.watch and options.json:
        parser.error("--json prints one document; to watch, call it in a loop")

    before: JobProgress | None = None
    while True:
        tables = reading.read("Reading", lambda progress: _core.status(options.traces, progress))
        if options.json:
            reading.print_json(documents.of_status(tables))
            return 0
        if options.watch:
            job = job_progress(tables)
            text = render(tables, figures(job, recent_shares(job, before), is_first=before is None))
            before = job
            clear = CLEAR_SCREEN if sys.stdout.isatty() else "\n"
            text = f"{clear}{time.strftime('%X')}  {text}"
        else:
            text = render(tables)
        reading.print_text(text)
        sys.stdout.flush()
        if not options.watch or not any(map(_may_change, tables["processes"])):
            return 0
        time.sleep(WATCH_SECONDS)


def _may_change(process: StatusRow) -> bool:
    return process["state"] in ("running", "unknown") and process["silent_ns"] is not None

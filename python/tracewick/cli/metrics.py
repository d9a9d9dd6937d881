"""`tracewick metrics`"""

from __future__ import annotations

import os
import signal
import sys
import time

from tracewick import _core
from tracewick.cli import parser_for, reading
from tracewick.notice import notice
from tracewick.report.findings.metrics import samples_of
from tracewick.report.findings.progress import JobProgress, job_progress
from tracewick.report.text.prometheus import render
from tracewick.settings.units import parse_duration

DEFAULT_INTERVAL_SECONDS = 5.0
SHORTEST_INTERVAL_SECONDS = 0.01


def _interval(text: str) -> float:
    seconds = parse_duration(text) / 1e9
    if seconds < SHORTEST_INTERVAL_SECONDS:
        raise ValueError(f"{text!r} is shorter than 10ms")
    return seconds


def main(arguments: list[str]) -> int:
    parser = parser_for(
        "metrics",
        "Print a job's step time, split, waiting, memory, stalled seconds and missing ranks as"
        " Prometheus text, from its files alone.",
    )
    parser.add_argument("trace", metavar="TRACE", help=reading.TRACE_HELP)
    parser.add_argument(
        "--textfile",
        metavar="FILE.prom",
        help="keep this file current for node_exporter, until the job has ended",
    )
    parser.add_argument(
        "--interval",
        metavar="TIME",
        type=reading.argument_type(_interval),
        help=f"between two updates of that file (default {DEFAULT_INTERVAL_SECONDS:.0f}s)",
    )
    parser.add_argument(
        "--name", help="the label `trace` of every series (default: the trace's absolute path)"
    )
    options = parser.parse_args(arguments)
    name = options.name or os.path.abspath(options.trace)
    if options.textfile is not None:
        if not options.textfile.endswith(".prom"):
            parser.error("--textfile needs a name that ends in .prom; node_exporter reads no other")
        interval = options.interval or DEFAULT_INTERVAL_SECONDS
        return _keep_current(options.trace, name, options.textfile, interval)
    if options.interval is not None:
        parser.error("--interval needs --textfile")
    tables = reading.read("Reading", lambda progress: _core.status([options.trace], progress))
    job = job_progress(tables) if tables["processes"] else None
    sys.stdout.buffer.write(render(samples_of(job, name, time.time_ns())))
    return 0


def _read(trace: str) -> tuple[JobProgress | None, str | None]:
    """Returns the job's progress, or else the reason why it cannot be read."""
    try:
        tables = _core.status([trace], _core.Progress())
    except _core.FileError as error:
        return None, str(error)
    if not tables["processes"]:
        return None, f"{trace}: it holds no process."
    return job_progress(tables), None


def _keep_current(trace: str, name: str, path: str, interval: float) -> int:
    from tracewick.cli.output import Textfile

    # Native code does not poll Python's handlers.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A scheduler sends SIGTERM to us and the job together. The file should still show the job's
    # end.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    textfile = Textfile(path, trace)
    was_read = had_ended = is_last = False
    told: str | None = None
    while True:
        job, problem = _read(trace)
        samples = samples_of(job, name, time.time_ns())
        problem = textfile.replace(render(samples)) or problem
        has_ended = job is not None and not job["running"]
        is_gone = was_read and job is None and not os.path.exists(trace)
        # The job must look ended twice in a row, since no process is alive between two programs of
        # a script.
        if is_last or is_gone or (has_ended and had_ended):
            if problem:
                notice(problem)
            return 1 if problem else 0
        if problem and problem != told:
            notice(f"{problem} Trying again every {interval:g} s.")
        told, had_ended, was_read = problem, has_ended, was_read or job is not None
        is_last = signal.sigtimedwait({signal.SIGTERM}, interval) is not None

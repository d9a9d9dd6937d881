"""`tracewick report --ray`"""

from __future__ import annotations

import os
import re
import sys
import tempfile
from pathlib import Path

from tracewick import _core
from tracewick.cli import reading
from tracewick.findings import with_findings
from tracewick.on_ray import ClusterError, connection, report, sample
from tracewick.on_ray.pool import Pool
from tracewick.text.layout import counted, duration, printable
from tracewick.text.overview import time_covered
from tracewick.text.ranks import ranks_named
from tracewick.text.report import render
from tracewick.web import page
from tracewick.web.report import standalone

ADDRESS = re.compile(r"auto|local|\w+://.+|[^/]+:\d+")


def with_address(arguments: list[str]) -> list[str]:
    """In `--ray run.wick`, what follows the option is not its value."""
    return [
        "--ray="
        if argument == "--ray" and (not ADDRESS.fullmatch(after) or os.path.exists(after))
        else argument
        for argument, after in zip(arguments, [*arguments[1:], ""], strict=True)
    ]


def _mark_as_sampled(document: _core.Row, tables: _core.Tables, seen: list[_core.Row]) -> None:
    """For a page whose timeline and flame graph were made of the processes `seen` only."""
    rows = tables["processes"]
    if len(seen) == len(rows):
        return
    shown = document["report"]
    shown["tiles"][0]["value"] = duration(time_covered(rows))
    ranks = {row["rank"] for row in seen} - {None}
    which = f"{len(seen)} of {counted(len(rows), 'process')}"
    which += f" ({ranks_named(ranks)})" if ranks else ""
    note = f"With --ray, the timeline and the flame graph show {which}."
    shown["notes"].append(f"{note} All else covers the whole job.")
    shown["flame"]["note"] = f"{note} {shown['flame']['note']}".strip()


def _write_page(output: str, title: str, tables: _core.Tables, files: list[str]) -> None:
    viewer = reading.read("Opening", lambda _: _core.Viewer(files))
    seen = reading.read("Drawing", viewer.read)["processes"]
    document = standalone(viewer, tables, title)
    _mark_as_sampled(document, tables, seen)
    reading.write_page(output, page.page(title, document, render(tables)))


def read(traces: list[str], address: str, output: str | None) -> _core.Tables:
    """Also writes a page to `output`, if there is one."""
    if output is not None:
        reading.check_output(output, traces)
    with tempfile.TemporaryDirectory(prefix="tracewick-") as folder:

        def work(progress: _core.Progress) -> tuple[_core.Tables, list[str]]:
            with connection.connected(address) as ray:
                pool = Pool(ray)
                tables, owners = report.read(pool, traces, progress)
                tables = with_findings(tables)
                return tables, sample.fetch(pool, tables, owners, Path(folder)) if output else []

        try:
            tables, files = reading.read("Reading", work)
        except ClusterError as error:
            sys.exit(f"tracewick: {printable(str(error))}")
        if output is not None:
            _write_page(output, page.title_of(traces), tables, files)
    return tables

"""`tracewick report --ray`"""

from __future__ import annotations

import os
import re
import sys
import tempfile
from pathlib import Path

from tracewick import _core
from tracewick.cli import reading
from tracewick.cli.output import PAGE, check_output, write_page
from tracewick.report.findings import with_findings
from tracewick.report.ray import ClusterError, connection, report, sample
from tracewick.report.ray.pool import Pool
from tracewick.report.text.report import render
from tracewick.report.web import page
from tracewick.report.web.report import sampled
from tracewick.wording import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report

ADDRESS = re.compile(r"auto|local|\w+://.+|[^/]+:\d+")


def with_address(arguments: list[str]) -> list[str]:
    """Keeps argparse from taking the trace in `--ray run.wick` for an address."""
    return [
        "--ray="
        if argument == "--ray" and (not ADDRESS.fullmatch(after) or os.path.exists(after))
        else argument
        for argument, after in zip(arguments, [*arguments[1:], ""], strict=True)
    ]


def _write_page(output: str, title: str, tables: Report, files: list[str]) -> None:
    viewer = reading.read("Opening", lambda _: _core.Viewer(files))
    seen = reading.read("Drawing", viewer.read)["processes"]
    document = sampled(viewer, seen, tables, title)
    write_page(output, page.page(title, document, render(tables)))


def read(traces: list[str], address: str, output: str | None, is_brief: bool) -> Report:
    """Returns the report's tables. It also writes a page to `output`, unless that is None."""
    if output is not None:
        check_output(output, PAGE, traces)
    with tempfile.TemporaryDirectory(prefix="tracewick-") as folder:

        def work(progress: _core.Progress) -> tuple[Report, list[str]]:
            with connection.connected(address) as ray:
                pool = Pool(ray)
                tables, found = report.read(pool, traces, progress, is_brief)
                tables = with_findings(tables)
                return tables, sample.fetch(pool, tables, found, Path(folder)) if output else []

        try:
            tables, files = reading.read("Reading", work)
        except ClusterError as error:
            sys.exit(f"tracewick: {printable(str(error))}")
        if output is not None:
            _write_page(output, page.title_of(traces), tables, files)
    return tables

"""`tracewick report`"""

from __future__ import annotations

import gc
import sys

from tracewick import _core
from tracewick.cli import parser_for, reading
from tracewick.report.findings import with_findings
from tracewick.report.model.layers import set_peak
from tracewick.report.text import brief, unreadable
from tracewick.report.text.report import render

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report


def teraflops(text: str) -> float:
    if not 0 < float(text) < 1e9:
        raise ValueError(text)
    return float(text) * 1e12


def _read_into_page(traces: list[str], output: str, peak: float | None) -> Report:
    from tracewick.cli.output import PAGE, check_output, write_page
    from tracewick.report.web import page, report

    check_output(output, PAGE, traces)
    viewer = reading.read("Opening", lambda _: _core.Viewer(traces))
    tables = set_peak(with_findings(reading.read("Reading", viewer.read)), peak)
    title = page.title_of(traces)
    document = report.standalone(viewer, tables, title)
    write_page(output, page.page(title, document, render(tables)))
    return tables


def main(arguments: list[str]) -> int:
    parser = parser_for("report", "Say where the time went.")
    parser.add_argument("traces", nargs="+", metavar="TRACE", help=reading.TRACE_HELP)
    parser.add_argument("--all", action="store_true", help="print every section of the text")
    parser.add_argument("--json", action="store_true", help="print every table, whole, as JSON")
    parser.add_argument("--html", metavar="FILE", help=reading.HTML_HELP)
    parser.add_argument(
        "--peak-tflops",
        type=teraflops,
        metavar="N",
        dest="peak",
        help="one device's peak, for the model's FLOPs utilisation; known GPUs need none",
    )
    parser.add_argument(
        "--ray",
        nargs="?",
        const="",
        metavar="ADDRESS",
        help="read each file on a Ray node that has it; without ADDRESS, use the running cluster "
        "or start one here",
    )
    if "--ray" in arguments:
        from tracewick.cli.on_ray import with_address

        arguments = with_address(arguments)
    options = parser.parse_args(arguments)

    if options.ray is not None:
        from tracewick.cli.on_ray import read

        gc.enable()
        tables = read(
            options.traces, options.ray, options.html, not options.json and options.html is None
        )
    elif options.html is None:
        analyse = _core.report if options.json else _core.brief_report
        tables = with_findings(
            reading.read("Reading", lambda progress: analyse(options.traces, progress))
        )
    else:
        tables = _read_into_page(options.traces, options.html, options.peak)
    set_peak(tables, options.peak)
    if options.json:
        from tracewick.report import documents

        reading.print_json(documents.of_report(tables))
        reading.warn_of_losses(tables["losses"])
        for line in filter(None, unreadable.unreadable(tables)):
            print(f"tracewick: {line}", file=sys.stderr)
    else:
        reading.print_text(render(tables) if options.all else brief.render(tables))
    gc.freeze()  # Otherwise Python would run a full garbage collection as it exits.
    return 0

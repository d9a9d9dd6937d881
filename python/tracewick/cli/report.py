"""`tracewick report`"""

import argparse

from tracewick import _core, findings
from tracewick.cli import reading
from tracewick.findings import compile_ranks
from tracewick.text.report import render


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tracewick report", description="Say where the time went."
    )
    parser.add_argument("traces", nargs="+", metavar="TRACE", help=reading.TRACE_HELP)
    parser.add_argument("--json", action="store_true", help="print every table, whole, as JSON")
    options = parser.parse_args(arguments)

    tables = reading.read("Reading", lambda progress: _core.report(options.traces, progress))
    tables["compile_differences"] = compile_ranks.differences(tables)
    tables = {"findings": findings.find(tables), **tables}
    if options.json:
        most = max((row["total_ns"] for row in tables["compile_totals"]), default=0)
        reading.print_json({**tables, "compile_total_ns": most})
        reading.warn_of_losses(tables["losses"])
    else:
        reading.print_text(render(tables))
    return 0

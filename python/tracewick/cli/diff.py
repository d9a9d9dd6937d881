"""`tracewick diff`"""

from __future__ import annotations

import argparse
import sys

from tracewick import _core
from tracewick.cli import parser_for, reading
from tracewick.report import documents
from tracewick.report.findings.comparison import fails_gate, fails_peak_gate
from tracewick.report.text import memory_diff
from tracewick.report.text.diff import are_snapshots, gate_sentence, render
from tracewick.settings.units import parse_numbers, parse_percentage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Diff


def _with_steps(title: str, steps: tuple[int, int] | None) -> str:
    return title if steps is None else f"{title}, steps {steps[0]:,} to {steps[1]:,}"


def _write_page(options: argparse.Namespace, tables: Diff) -> None:
    from tracewick.cli.output import write_page
    from tracewick.report.web import diff, page

    titles = page.title_of([options.before]), page.title_of([options.after])
    if titles[0] == titles[1]:
        titles = options.before, options.after
    titles = (
        _with_steps(titles[0], options.before_steps),
        _with_steps(titles[1], options.after_steps),
    )
    document = diff.document(tables, options.fail_above, titles)
    write_page(options.html, page.page(document["title"], document, render(tables)))


def main(arguments: list[str]) -> int:
    parser = parser_for("diff", "Say what changed between two runs, beyond noise.")
    parser.add_argument("before", metavar="BEFORE", help=reading.TRACE_HELP)
    parser.add_argument(
        "after", metavar="AFTER", nargs="?", help="another, in any format; by default the same"
    )
    for side in ("before", "after"):
        parser.add_argument(
            f"--{side}-steps",
            type=reading.argument_type(parse_numbers),
            metavar="N-M",
            help=f"take only these steps of {side.upper()}",
        )
    parser.add_argument("--json", action="store_true", help="print every table, whole, as JSON")
    parser.add_argument("--html", metavar="FILE", help=reading.HTML_HELP)
    parser.add_argument(
        "--fail-above",
        type=reading.argument_type(parse_percentage),
        metavar="PERCENT",
        help="exit with 1 if the loop got slower by more than this, such as 5%%, and the noise",
    )
    parser.add_argument(
        "--fail-above-peak",
        type=reading.argument_type(parse_percentage),
        metavar="PERCENT",
        help="exit with 1 if the peak of memory grew by more than this",
    )
    options = parser.parse_intermixed_args(arguments)
    ranges = options.before_steps, options.after_steps
    if options.after is None and None in ranges:
        parser.error("give AFTER, or --before-steps and --after-steps to compare parts of one run")
    options.after = options.after or options.before

    if options.html is not None:
        from tracewick.cli.output import PAGE, check_output

        check_output(options.html, PAGE, [options.before, options.after])
    tables = reading.read(
        "Comparing",
        lambda progress: _core.diff([options.before], [options.after], progress, *ranges),
    )
    (summary,) = tables["summary"]
    for path, time in (
        (options.before, summary["before_ns"]),
        (options.after, summary["after_ns"]),
    ):
        # Otherwise a job that recorded nothing would pass the gate.
        if not time and (options.fail_above is not None or not are_snapshots(tables)):
            sys.exit(f"tracewick: {path!r} covers no time. Compare traces that hold events.")
    limit: float | None = options.fail_above

    if options.html is not None:
        _write_page(options, tables)
    if options.json:
        reading.print_json(documents.of_diff(tables, limit, options.fail_above_peak))
        reading.warn_of_losses(tables["losses"])
    else:
        reading.print_text(render(tables))
    sys.stdout.flush()
    failed = False
    if limit is not None:
        print(f"tracewick: {gate_sentence(tables, limit)}", file=sys.stderr)
        failed = fails_gate(summary, limit)
    if (limit := options.fail_above_peak) is not None:
        print(f"tracewick: {memory_diff.gate_sentence(tables, limit)}", file=sys.stderr)
        failed |= fails_peak_gate(tables, limit)
    return int(failed)

"""`tracewick diff`"""

from __future__ import annotations

import argparse
import sys

from tracewick import _core
from tracewick.cli import parser_for, reading
from tracewick.text.diff import gate_sentence, render
from tracewick.units import parse_percentage


def _fails(summary: _core.Row, limit: float) -> bool:
    beyond_noise = summary["changed"] or summary["noise_ns"] is None
    return bool(beyond_noise and summary["change_ns"] > limit * summary["before_ns"])


def _payoff(summary: _core.Row) -> _core.Row | None:
    """When the run that compiled more has earned that time back."""
    before, after = summary["before_compile_ns"], summary["after_compile_ns"]
    saved = -summary["change_ns"] if after > before else summary["change_ns"]
    faster = summary["changed"] and saved > 0
    # Two runs that both compile always differ in that; it is an investment only if steps gain.
    if summary["basis"] != "step" or before == after or (before and after and not faster):
        return None
    extra = abs(after - before)
    return {
        "run": "after" if after > before else "before",
        "extra_compile_ns": extra,
        "saved_per_step_ns": saved,
        "steps": -(-extra // saved) if faster else None,
    }


def _write_page(options: argparse.Namespace, tables: _core.Tables, gate: str) -> None:
    from tracewick.web import diff, page

    payoff = _payoff(tables["summary"][0])
    titles = page.title_of([options.before]), page.title_of([options.after])
    if titles[0] == titles[1]:
        titles = options.before, options.after
    document = diff.document(tables, payoff, gate and f"The {gate}.", titles)
    reading.write_page(options.html, page.page(document["title"], document, render(tables, payoff)))


def main(arguments: list[str]) -> int:
    parser = parser_for("diff", "Say what changed between two runs, beyond noise.")
    parser.add_argument("before", metavar="BEFORE", help=reading.TRACE_HELP)
    parser.add_argument("after", metavar="AFTER", help="another, in any format")
    parser.add_argument("--json", action="store_true", help="print every table, whole, as JSON")
    parser.add_argument("--html", metavar="FILE", help=reading.HTML_HELP)
    parser.add_argument(
        "--fail-above",
        type=reading.argument_type(parse_percentage),
        metavar="PERCENT",
        help="exit with 1 if a step got slower by more than this, such as 5%%, and than the noise",
    )
    options = parser.parse_args(arguments)

    if options.html is not None:
        reading.check_output(options.html, [options.before, options.after])
    tables = reading.read(
        "Comparing", lambda progress: _core.diff([options.before], [options.after], progress)
    )
    (summary,) = tables["summary"]
    for path, key in ((options.before, "before_ns"), (options.after, "after_ns")):
        # Otherwise a job that recorded nothing would pass the gate.
        if not summary[key]:
            sys.exit(f"tracewick: {path!r} covers no time. Compare traces that hold events.")
    limit: float | None = options.fail_above
    failed = limit is not None and _fails(summary, limit)
    if options.html is not None:
        _write_page(options, tables, "" if limit is None else gate_sentence(summary, limit, failed))
    if options.json:
        gate = None if limit is None else {"limit": limit, "failed": failed}
        reading.print_json({**tables, "summary": summary, "payoff": _payoff(summary), "gate": gate})
        reading.warn_of_losses(tables["losses"])
    else:
        reading.print_text(render(tables, _payoff(summary)))
    if limit is not None:
        sys.stdout.flush()
        print(f"tracewick: {gate_sentence(summary, limit, failed)}", file=sys.stderr)
    return int(failed)

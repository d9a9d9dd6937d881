"""The section that opens the report."""

from __future__ import annotations

from tracewick.report.text.layout import WIDTH, section, wrapped
from tracewick.wording import counted, duration, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report

SHOWN = 5
MARGIN = 9


def _wrapped(label: str, text: str) -> list[str]:
    first, *rest = wrapped(text, WIDTH - MARGIN - 3)
    return [f"{label:>{MARGIN - 1}}  {first}", *(f"{'':{MARGIN}} {line}" for line in rest)]


def failure(tables: Report) -> list[str]:
    """One line, however long, for those who search the output."""
    failures = [row for row in tables["findings"] if row["failure"]]
    return [printable(failures[0]["text"]), ""] if failures else []


def findings(tables: Report) -> list[str]:
    rows = tables["findings"]
    lines = []
    for row in rows[:SHOWN]:
        lines += _wrapped(duration(row["at_stake_ns"]) if row["at_stake_ns"] else "!", row["text"])
        lines += _wrapped("", f"Evidence: {row['evidence']}.")
    if len(rows) > SHOWN:
        lines.append(f"... and {counted(len(rows) - SHOWN, 'smaller finding')}; see --json")
    return section("Findings, by time at stake", lines)

"""The section that opens the report."""

from __future__ import annotations

from tracewick.text.layout import WIDTH, counted, duration, printable, section

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Tables

SHOWN = 5
MARGIN = 9


def _wrapped(label: str, text: str) -> list[str]:
    lines = [label.rjust(MARGIN - 1) + " "]
    for word in printable(text).split(" "):
        if len(lines[-1]) + len(word) >= WIDTH - 2 and len(lines[-1]) > MARGIN:
            lines.append(" " * MARGIN)
        lines[-1] += f" {word}"
    return lines


def findings(tables: Tables) -> list[str]:
    rows = tables["findings"]
    lines = []
    for row in rows[:SHOWN]:
        lines += _wrapped(duration(row["at_stake_ns"]), row["text"])
        lines += _wrapped("", f"Evidence: {row['evidence']}.")
    if len(rows) > SHOWN:
        lines.append(f"... and {counted(len(rows) - SHOWN, 'smaller finding')}; see --json")
    return section("Findings, by time at stake", lines)

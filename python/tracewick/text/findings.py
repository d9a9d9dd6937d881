"""The section that opens the report."""

from __future__ import annotations

from tracewick.text.layout import WIDTH, counted, duration, section, wrapped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Tables

SHOWN = 5
MARGIN = 9


def _wrapped(label: str, text: str) -> list[str]:
    first, *rest = wrapped(text, WIDTH - MARGIN - 3)
    return [f"{label:>{MARGIN - 1}}  {first}", *(f"{'':{MARGIN}} {line}" for line in rest)]


def findings(tables: Tables) -> list[str]:
    rows = tables["findings"]
    lines = []
    for row in rows[:SHOWN]:
        lines += _wrapped(duration(row["at_stake_ns"]), row["text"])
        lines += _wrapped("", f"Evidence: {row['evidence']}.")
    if len(rows) > SHOWN:
        lines.append(f"... and {counted(len(rows) - SHOWN, 'smaller finding')}; see --json")
    return section("Findings, by time at stake", lines)

"""The section that opens the report."""

from __future__ import annotations

from tracewick.text.layout import WIDTH, counted, duration, printable, section

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Tables

SHOWN = 5
INDENT = " " * 3


def _wrapped(text: str) -> list[str]:
    lines = [INDENT[1:]]
    for word in printable(text).split(" "):
        if len(lines[-1]) + len(word) >= WIDTH - 2 and lines[-1].strip():
            lines.append(INDENT[1:])
        lines[-1] += f" {word}"
    return lines


def findings(tables: Tables) -> list[str]:
    rows = tables["findings"]
    lines = []
    for place, row in enumerate(rows[:SHOWN], 1):
        lines.append(f"{place}. {row['text']}")
        lines += _wrapped(f"{duration(row['at_stake_ns'])} at stake: {row['evidence']}.")
    if len(rows) > SHOWN:
        lines.append(f"... and {counted(len(rows) - SHOWN, 'smaller finding')}; see --json")
    return section("Findings", lines)

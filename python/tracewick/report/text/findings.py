"""The lines that open the report."""

from __future__ import annotations

from tracewick.report.text.layout import WIDTH, section, wrapped
from tracewick.wording import counted, duration, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import FindingRow, Report

SHOWN = 5
SHOWN_IN_BRIEF = 2
MOST_EVIDENCE_LINES = 3
MOST_LINES_IN_BRIEF = 4
MARGIN = 9


def _wrapped(label: str, text: str) -> list[str]:
    first, *rest = wrapped(text, WIDTH - MARGIN - 3)
    return [f"{label:>{MARGIN - 1}}  {first}", *(f"{'':{MARGIN}} {line}" for line in rest)]


def _stake(row: FindingRow) -> str:
    return duration(row["at_stake_ns"]) if row["at_stake_ns"] else "!"


def first(tables: Report) -> list[str]:
    """The top finding is never wrapped, so that a search of the output finds all of it."""
    for row in tables["findings"][:1]:
        stake = f"{duration(row['at_stake_ns'])} at stake. " if row["at_stake_ns"] else ""
        evidence = wrapped(f"{stake}Evidence: {row['evidence']}.")[:MOST_EVIDENCE_LINES]
        return [printable(row["text"]), *(f"  {line}" for line in evidence), ""]
    return []


def _others(tables: Report, most: int, with_evidence: bool) -> list[str]:
    rows = tables["findings"][1:]
    lines = []
    for row in rows[:most]:
        own = _wrapped(_stake(row), row["text"])
        if not with_evidence and len(own) > MOST_LINES_IN_BRIEF:
            own[MOST_LINES_IN_BRIEF - 1 :] = [f"{own[MOST_LINES_IN_BRIEF - 1]} ..."]
        lines += own
        if with_evidence:
            lines += _wrapped("", f"Evidence: {row['evidence']}.")
    if len(rows) > most:
        lines.append(f"... and {counted(len(rows) - most, 'smaller finding')}; see --json")
    return section("Other findings, by time at stake", lines)


def others(tables: Report) -> list[str]:
    return _others(tables, SHOWN, with_evidence=True)


def others_in_brief(tables: Report) -> list[str]:
    return _others(tables, SHOWN_IN_BRIEF, with_evidence=False)

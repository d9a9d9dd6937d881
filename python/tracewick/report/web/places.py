"""Finds the place on the timeline that a table's row refers to."""

from __future__ import annotations

from tracewick.report.findings import stakes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tracewick.report.model.rows import Owned, Timed
    from tracewick.report.model.tables import CompilationRow, FindingRow, Report

    # What Python sends to the page. `static/types.js` declares its shapes.
    Document = dict[str, Any]


def place_at(owner: Owned, start: int | None, length: int, origin: int) -> Document | None:
    if start is None:
        return None
    return {
        "process": owner["process"],
        "rank": owner["rank"],
        "start": start - origin,
        "end": start - origin + length,
    }


def place_of(row: Timed, origin: int) -> Document | None:
    return place_at(*stakes.place_of(row), origin)


def place_of_compilation(row: CompilationRow, origin: int) -> Document | None:
    return place_at(row, row["start_ns"], row["total_ns"], origin)


def place_of_finding(finding: FindingRow, tables: Report, origin: int) -> Document | None:
    """The place of the finding's worst instance, or else the whole of its process."""
    for row in tables["processes"]:
        if row["process"] == finding["process"]:
            place = place_at(row, finding["start_ns"], finding["duration_ns"] or 0, origin)
            return place or place_at(row, row["start_ns"], row["duration_ns"], origin)
    return None

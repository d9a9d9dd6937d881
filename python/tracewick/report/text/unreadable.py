"""What the report says about the files that it had to do without."""

from __future__ import annotations

from tracewick.report.model.ranks import ranks_in, ranks_named
from tracewick.report.model.rows import grouped, ranks_of
from tracewick.report.text.layout import TOP, section
from tracewick.wording import counted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report, UnreadableRow

MOST_RANKS = 1 << 20


def _absent_ranks(tables: Report) -> set[int]:
    """Infers the missing ranks from the other files, since an unreadable one names no rank."""
    present = ranks_of(tables["processes"])
    members = {rank for row in tables["groups"] for rank in ranks_in(row["absent_ranks"])}
    if not tables["groups"]:
        members = set(range(min(max(present, default=0), MOST_RANKS)))
    return members - present


def headline(tables: Report) -> str:
    text = f"{counted(len(tables['unreadable']), 'file')} could not be read"
    absent = _absent_ranks(tables)
    return f"{text}, and the report lacks {ranks_named(absent)}" if absent else text


def lines(rows: list[UnreadableRow]) -> list[str]:
    """Files with one cause share a line."""
    alike = grouped(rows, lambda row: row["error"])
    if len(rows) <= TOP:
        alike = [[row] for row in rows]
    shown = []
    for first, *rest in alike[:TOP]:
        more = f" and {len(rest):,} more" if rest else ""
        shown.append(f"{first['file']}{more}: {first['error']}")
    if left := sum(map(len, alike[TOP:])):
        shown.append(f"... and {counted(left, 'more file')}; see --json")
    return shown


def unreadable(tables: Report) -> list[str]:
    return section(headline(tables), lines(tables["unreadable"])) if tables["unreadable"] else []

"""The sentence that leads the report of a distributed job, and the section behind it."""

from __future__ import annotations

from tracewick.report.findings.ranks import consistency, over_all_windows, period, with_running_line
from tracewick.report.model.ranks import list_named, ranks_in, ranks_named
from tracewick.report.model.rows import grouped, ranks_of
from tracewick.report.text.layout import TOP, section, wrapped
from tracewick.wording import duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report


def _without_straggler(tables: Report) -> str:
    if compared := [row for row in tables["history"] if row["wait_ns"] is not None]:
        if all(row["warm_up"] for row in compared):
            return "No straggler can be named: the trace has no step beyond the warm-up."
        if any(row["absent_ranks"] for row in tables["groups"]):
            return "No straggler among the ranks in the trace, but some ranks are not in it."
        return "No straggler: no rank is later for its collectives than chance explains."
    if len({rank for row in tables["groups"] for rank in ranks_in(row["ranks"])}) < 2:
        return ""
    return "No straggler can be named: the ranks' collectives could not be compared; see below."


def verdict(tables: Report) -> list[str]:
    """Says why no straggler is named, and warns if the job is still running."""
    if tables["stragglers"] or any(row["failure"] for row in tables["findings"]):
        texts = []
    else:
        texts = [_without_straggler(tables)]
    is_live = any(row["state"] == "running" for row in tables["processes"])
    if is_live and (tables["stragglers"] or any(texts)):
        texts.append("That is so far: `tracewick status` says whether the job is stuck now.")
    return [text for text in texts if text]


def stragglers(tables: Report) -> list[str]:
    alike = grouped(over_all_windows(tables), lambda row: row["cause"])
    lines = []
    for rows in alike[:TOP]:
        first = with_running_line(rows[0], tables)
        up_to = "up to " if len(rows) > 1 else ""
        late = f"{up_to}{duration(first['delay_ns'])} a {first['per']}"
        cause = first["cause"] if first["cause_kind"] == "unknown" else f"in {first['cause']}"
        lines += wrapped(f"{ranks_named(ranks_of(rows))}: {late} late{period(first)}; {cause}")
        details = consistency(first)
        if first["through_ranks"]:
            details += f"; {list_named(first['through_ranks'])} passed the delay on"
        lines += (f"  {line}" for line in wrapped(details))
    if rest := sum(map(len, alike[TOP:])):
        lines.append(f"... and {rest:,} more; see --json")
    return section("Stragglers", lines)

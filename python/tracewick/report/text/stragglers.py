"""The sentence that leads the report of a distributed job, and the section behind it."""

from __future__ import annotations

from tracewick.report.findings.ranks import consistency, over_all_windows, period
from tracewick.report.model.ranks import list_named, ranks_in, ranks_named
from tracewick.report.model.rows import are_dumps, grouped, ranks_of
from tracewick.report.text.layout import TOP, section, wrapped
from tracewick.wording import capitalized, counted, duration, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report, StragglerRow


def _because(row: StragglerRow) -> str:
    return (
        f"; {row['cause']}" if row["cause_kind"] == "unknown" else f", which was in {row['cause']}"
    )


def sentence(row: StragglerRow) -> str:
    """`ranks 0 to 6 waited 38.0 ms a step for rank 7, which was in decode_images (data.py:41)`"""
    delay = f"{duration(row['delay_ns'])} a {row['per']}"
    if 0 < 2 * row["late_rounds"] < row["rounds"]:  # A mean would make a rare delay look steady.
        rounds = counted(row["rounds"], row["per"])
        delay = f"{duration(row['total_ns'])} in {row['late_rounds']:,} of {rounds}"
    delay += period(row)
    if not row["waiting_ranks"]:
        return f"the job lost {delay} to rank {row['rank']}{_because(row)}"
    waiting = list_named(row["waiting_ranks"]).replace("-", " to ")
    return f"{waiting} waited {delay} for rank {row['rank']}{_because(row)}"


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
    texts = [f"{sentence(row)}." for row in over_all_windows(tables)[:1]]
    if are_dumps(tables["processes"]) and not tables["findings"]:
        return ["No rank waits for another in these Flight Recorder dumps.", ""]
    if not texts and any(row["failure"] for row in tables["findings"]):
        return []
    texts = texts or [_without_straggler(tables)]
    if texts[0] and any(row["state"] == "running" for row in tables["processes"]):
        texts.append("That is so far: `tracewick status` says whether the job is stuck now.")
    # One line each, however long, for those who search the output.
    return [*(printable(capitalized(text)) for text in texts), ""] if texts[0] else []


def stragglers(tables: Report) -> list[str]:
    alike = grouped(over_all_windows(tables), lambda row: row["cause"])
    lines = []
    for rows in alike[:TOP]:
        first = rows[0]
        late = f"{'up to ' * (len(rows) > 1)}{duration(first['delay_ns'])} a {first['per']}"
        cause = first["cause"] if first["cause_kind"] == "unknown" else f"in {first['cause']}"
        lines += wrapped(f"{ranks_named(ranks_of(rows))}: {late} late{period(first)}; {cause}")
        details = consistency(first)
        if first["through_ranks"]:
            details += f"; {list_named(first['through_ranks'])} passed the delay on"
        lines += (f"  {line}" for line in wrapped(details))
    if rest := sum(map(len, alike[TOP:])):
        lines.append(f"... and {rest:,} more; see --json")
    return section("Stragglers", lines)

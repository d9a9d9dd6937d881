"""The report's section on how a long run went, from its start to its end."""

from __future__ import annotations

from tracewick.report.findings import changes
from tracewick.report.model.parts import PARTS
from tracewick.report.model.rows import owner_of, steady
from tracewick.report.model.steps import busiest_process, main_loops, run_time
from tracewick.report.text.layout import columns, section, wrapped
from tracewick.wording import byte_size, clock_time, duration, percent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.parts import Part
    from tracewick.report.model.tables import HistoryRow, Report

PERIODS = 8
LONG_RUN_NS = 600 * 10**9
LEAST_SHARE = 0.01
HEADINGS: dict[Part, str] = {
    "data_ns": "data",
    "python_ns": "Python",
    "operator_ns": "operators",
    "sync_ns": "GPU wait",
    "collective_ns": "collectives",
    "gc_ns": "gc",
    "compile_ns": "compile",
    "tracing_ns": "tracing",
}


def _cells(rows: list[HistoryRow], tables: Report) -> dict[str, str]:
    """Returns one period's cells by heading. A cell with nothing notable is empty."""
    first, steps = rows[0], sum(row["steps"] for row in rows)
    time, split = (sum(row[key] for row in rows) for key in ("duration_ns", "split_ns"))
    parts = {key: sum(row[key] or 0 for row in rows) for key in PARTS}
    longest = max(row["max_ns"] or 0 for row in rows)
    busy = sum(row["gpu_busy_ns"] or 0 for row in rows)
    resident = max(row["resident_bytes"] or 0 for row in rows)
    allocated = max(row["allocated_bytes"] or 0 for row in rows)
    return {
        "at": clock_time(first["start_ns"], run_time(tables)),
        "from step": f"{first['first_step']:,}" if steps else "",
        "mean": duration(time / steps) if steps else "",
        "slowest": duration(longest) if longest else "",
        **{
            HEADINGS[key]: percent(part, split) if part > LEAST_SHARE * split else ""
            for key, part in parts.items()
        },
        "GPU busy": percent(busy, time) if busy else "",
        "resident": byte_size(resident) if resident else "",
        "allocated": byte_size(allocated) if allocated else "",
    }


def history(tables: Report) -> list[str]:
    """The history is shown only for a run that was long, changed its pace or lost old events."""
    distinct = changes.distinct(tables)
    has_wrapped = any(row["kind"].endswith("_overwritten") for row in tables["losses"])
    if not tables["history"] or not (distinct or has_wrapped or run_time(tables) > LONG_RUN_NS):
        return []
    if distinct or tables["loops"]:
        process = (distinct or main_loops(tables))[0]["process"]
    elif tables["time_split"]:
        process = busiest_process(tables)["process"]
    else:
        return []
    rows = steady([row for row in tables["history"] if row["process"] == process])
    if len(rows) < PERIODS:
        return []
    cuts = [len(rows) * at // PERIODS for at in range(PERIODS + 1)]
    periods = [_cells(rows[cuts[at] : cuts[at + 1]], tables) for at in range(PERIODS)]
    shown = [heading for heading in periods[0] if any(cells[heading] for cells in periods)]
    lines = columns(
        (*shown, ""), ([*(cells[key] or "-" for key in shown), ""] for cells in periods)
    )
    # Slowdowns are reported as findings, so only the other changes are listed here.
    for change in distinct:
        if changes.stake_of(change) <= 0:
            lines += wrapped(changes.sentence(change, tables))
    several = len({row["process"] for row in tables["history"]}) > 1
    return section(f"History of {owner_of(rows[0], tables)}" if several else "History", lines)

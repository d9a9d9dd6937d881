"""Where on the timeline a row or a finding is."""

from __future__ import annotations

from tracewick.text.steps import steady

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Row, Tables

# For a kind of finding: the table and the column whose largest value shows it best.
WORST_STEPS = {
    "data_wait": ("steps", "data_ns"),
    "garbage_collection": ("steps", "gc_ns"),
    "slow_step": ("steps", "duration_ns"),
    "host_bound": ("gpu_steps", "idle_host_ns"),
    "gpu_sync": ("gpu_steps", "idle_sync_ns"),
    "kernel_gaps": ("gpu_steps", "idle_queued_ns"),
    "exposed_communication": ("gpu_steps", "exposed_comm_ns"),
    "exposed_copies": ("gpu_steps", "exposed_copy_ns"),
}
# The column that marks the compilations which it is about.
COMPILATIONS = {
    "recompiles": "recompile_reason",
    "recompile_limit": "hit_recompile_limit",
    "compile_failure": "failure",
    "graph_breaks": "total_ns",
    "ranks_compile_differently": "total_ns",
}


def place_of(row: Row, origin: int) -> Row | None:
    if row.get("start_ns") is None:
        return None
    start = row["start_ns"] - origin
    length = row.get("duration_ns") or row.get("span_ns") or row.get("total_ns") or 0
    return {"pid": row["pid"], "rank": row["rank"], "start": start, "end": start + length}


def _worst(rows: list[Row], rank: int | None, column: str) -> Row | None:
    own = [row for row in rows if rank in (None, row["rank"]) and row[column] is not None]
    if own and "warm_up" in own[0]:
        own = steady(own)
    return max(own, key=lambda row: row[column], default=None)


def _most_awaited_step(tables: Tables, rank: int | None) -> Row | None:
    """The steady step of a rank in which the others waited longest."""
    waits: dict[int, int] = {}
    for row in tables["rank_waits"]:
        if row["rank"] != rank:
            waits[row["step"]] = waits.get(row["step"], 0) + (row["wait_ns"] or 0)
    own = steady([row for row in tables["steps"] if rank in (None, row["rank"])])
    return max(own, key=lambda row: (waits.get(row["step"], 0), row["duration_ns"]), default=None)


def _row_for(finding: Row, tables: Tables) -> Row | None:
    kind, rank = finding["kind"], finding["rank"]
    if kind in COMPILATIONS:
        rows = tables["compilations"]
        return _worst([row for row in rows if row[COMPILATIONS[kind]]] or rows, rank, "total_ns")
    if kind == "straggler":
        return _most_awaited_step(tables, rank)
    if kind not in WORST_STEPS:
        return None
    table, column = WORST_STEPS[kind]
    if kind == "slow_step" and (window := _worst(tables["critical_path"], rank, column)):
        return window
    whole = tables["gpu"] if table == "gpu_steps" else []
    return _worst(tables[table], rank, column) or _worst(whole, rank, column)


def place_of_finding(finding: Row, tables: Tables, origin: int) -> Row | None:
    """Its worst instance, or else the whole of its process."""
    row = _row_for(finding, tables) or _worst(tables["processes"], finding["rank"], "duration_ns")
    return place_of(row, origin) if row else None
